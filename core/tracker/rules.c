/* For each operation, a judge that says whether it may be done and a function that does it. */
#include "tracker/state.h"

#include "base/text.h"
#include "model/settings.h"

#include <inttypes.h>

enum { UNCHANGED = 0, CHANGES = 1, SPARE_TOMBSTONES = 1024 };

/* A command and what it is about. */
struct subject {
    const struct sfs_command *command;
    const struct sfs_state *state;
    struct sfs_state *writable; /* the same, when applying */
    struct sfs_shuffle_state *shuffle;
    struct sfs_map_state *map;
};

struct rule {
    int (*judge)(const struct subject *at, struct sfs_error *err);
    int (*apply)(struct subject *at, struct sfs_error *err);
    enum { ABOUT_NOTHING, ABOUT_SHUFFLE, ABOUT_MAP } about;
    bool durable; /* under sync=true, before anyone hears of it */
};

static bool is_lost(const struct subject *at)
{
    return sfs_map_describe(at->map, &at->state->members, 0).lost;
}

static bool is_committed(const struct subject *at)
{
    return at->map && at->map->attempt;
}

static int judge_heartbeat(const struct subject *at, struct sfs_error *err)
{
    struct sfs_slice address = at->command->text;
    if (address.length >= SFS_ADDRESS_SIZE || memchr(address.bytes, '\0', address.length))
        return SFS_FAIL(err, EINVAL, "'%.*s' is not an address", SFS_EXCERPT(address));
    const struct sfs_member *member = sfs_members_find(&at->state->members, at->command->node);
    return !member || member->silent || !sfs_slice_is(address, member->address);
}

static void touch_member(struct subject *at, struct sfs_member *member, bool silent)
{
    member->silent = silent;
    member->version = at->writable->members.version = at->state->sequence;
}

static int apply_heartbeat(struct subject *at, struct sfs_error *err)
{
    struct sfs_member *member = sfs_members_ensure(&at->writable->members, at->command->node, err);
    if (!member)
        return -1;
    memcpy(member->address, at->command->text.bytes, at->command->text.length);
    member->address[at->command->text.length] = '\0';
    touch_member(at, member, false);
    return 0;
}

static int check_settings(struct sfs_slice text, struct sfs_error *err)
{
    SFS_AUTO_SETTINGS struct sfs_settings settings;
    sfs_settings_init(&settings);
    return sfs_settings_apply(&settings, text, err) < 0 ? -1 : CHANGES;
}

static int judge_create(const struct subject *at, struct sfs_error *err)
{
    SFS_TRY(sfs_check_shuffle_name(at->command->name, err));
    if (!at->shuffle)
        return check_settings(at->command->text, err);
    if (at->shuffle->created_by == at->command->token)
        return UNCHANGED;
    return SFS_FAIL(err, EEXIST, "the shuffle '%s' exists", at->command->name);
}

static int apply_configure(struct subject *at, struct sfs_error *err)
{
    SFS_TRY(sfs_shuffle_set_settings(at->shuffle, at->command->text, err));
    at->shuffle->settings_version = at->state->sequence;
    return 0;
}

static int apply_create(struct subject *at, struct sfs_error *err)
{
    struct sfs_shuffle_state *shuffle = at->shuffle = sfs_calloc(1, sizeof *shuffle, err);
    if (!shuffle)
        return -1;
    shuffle->id = at->command->shuffle;
    shuffle->created_by = at->command->token;
    shuffle->owner = at->command->number;
    shuffle->created_ns = at->command->time_ns;
    shuffle->totals_version = at->state->sequence;
    sfs_name_copy(shuffle->name, at->command->name);
    if (apply_configure(at, err) == 0 && sfs_state_add_shuffle(at->writable, shuffle, err) == 0)
        return 0;
    sfs_shuffle_clear(shuffle);
    free(SFS_TAKE(at->shuffle));
    return -1;
}

static int check_settings_version(const struct subject *at, struct sfs_error *err)
{
    if (at->command->number != at->shuffle->settings_version)
        return SFS_FAIL(err, EAGAIN, "the settings changed meanwhile");
    return 0;
}

static int judge_configure(const struct subject *at, struct sfs_error *err)
{
    if (at->shuffle->started)
        return SFS_FAIL(err, EBUSY, "the settings are fixed, since a map has been opened");
    SFS_TRY(check_settings_version(at, err));
    return check_settings(at->command->text, err);
}

static int judge_start(const struct subject *at, struct sfs_error *err)
{
    SFS_TRY(check_settings_version(at, err));
    return !at->shuffle->started;
}

static int apply_start(struct subject *at, struct sfs_error *err)
{
    (void)err;
    at->shuffle->started = true;
    return 0;
}

static int check_room(const struct subject *at, struct sfs_error *err)
{
    if (sfs_shuffle_is_complete(at->shuffle))
        return SFS_FAIL(err, EROFS, "the shuffle is complete, so it takes no new map '%s'",
                        at->command->name);
    if (at->shuffle->committed >= SFS_MAX_MAPS)
        return SFS_FAIL(err, EMLINK, "a shuffle has at most %d maps", SFS_MAX_MAPS);
    return CHANGES;
}

static int judge_begin(const struct subject *at, struct sfs_error *err)
{
    const struct sfs_command *command = at->command;
    SFS_TRY(check_settings_version(at, err));
    if (!command->token)
        return SFS_FAIL(err, EINVAL, "an attempt needs an id");
    if (sfs_map_find_open(at->map, command->token) ||
        (is_committed(at) && at->map->attempt == command->token))
        return UNCHANGED;
    if (at->map && at->map->open_count >= SFS_MOST_OPEN_ATTEMPTS)
        return SFS_FAIL(err, EBUSY, "map '%s' has too many open attempts", command->name);
    if (!is_committed(at))
        return check_room(at, err);
    if (!(command->flags & SFS_EVEN_IF_COMMITTED) && !is_lost(at))
        return SFS_FAIL(err, EEXIST, "map '%s' has committed; remove it to write it again",
                        command->name);
    return CHANGES;
}

static int apply_begin(struct subject *at, struct sfs_error *err)
{
    struct sfs_map_state *map = at->map =
        sfs_shuffle_ensure_map(at->shuffle, at->command->name, err);
    if (!map)
        return -1;
    SFS_TRY(SFS_GROW(map->open, map->open_capacity, map->open_count, err));
    map->open[map->open_count++] =
        (struct sfs_open_attempt){at->command->token, at->command->node, 0};
    return apply_start(at, err);
}

static int check_open(const struct subject *at, struct sfs_error *err)
{
    if (!sfs_map_find_open(at->map, at->command->token))
        return SFS_FAIL(err, ESTALE,
                        "the attempt at map '%s' was removed, or its node was silent too long",
                        at->command->name);
    return CHANGES;
}

static int judge_closing(const struct subject *at, struct sfs_error *err)
{
    SFS_TRY(check_open(at, err));
    return at->command->number > sfs_map_find_open(at->map, at->command->token)->closing;
}

static int apply_closing(struct subject *at, struct sfs_error *err)
{
    (void)err;
    sfs_map_find_open(at->map, at->command->token)->closing = at->command->number;
    return 0;
}

static int check_sizes(const struct subject *at, struct sfs_error *err)
{
    SFS_AUTO_SIZES struct sfs_sizes sizes = {0};
    return sfs_sizes_decode(at->command->data, at->shuffle->partitions, &sizes, err);
}

static int judge_commit(const struct subject *at, struct sfs_error *err)
{
    const struct sfs_command *command = at->command;
    SFS_TRY(check_sizes(at, err));
    if (is_committed(at) && !sfs_digest_equal(at->map->digest, command->digest))
        return SFS_FAIL(err, EEXIST, "map '%s' has committed with other records", command->name);
    SFS_TRY(sfs_shuffle_check_header(at->shuffle, command->number, err));
    if (is_committed(at))
        return sfs_map_find_open(at->map, command->token) != NULL;
    SFS_TRY(check_open(at, err));
    return check_room(at, err);
}

static void close_attempt(struct sfs_map_state *map, struct sfs_open_attempt *open)
{
    *open = map->open[--map->open_count];
    if (map->open_count == 0) {
        free(SFS_TAKE(map->open));
        map->open_capacity = 0;
    }
}

static void tell_holders(const struct subject *at)
{
    for (size_t i = 0; i < at->map->location_count; i++) {
        struct sfs_member *member = sfs_members_find(&at->state->members, at->map->locations[i]);
        if (member)
            member->removals++;
    }
}

static int count_new_map(struct subject *at, struct sfs_error *err)
{
    const struct sfs_command *command = at->command;
    struct sfs_shuffle_state *shuffle = at->shuffle;
    struct sfs_map_state *map = at->map;
    if (command->number && !shuffle->maps_with_header) {
        sfs_buffer_free(&shuffle->header);
        sfs_buffer_add(&shuffle->header, command->text);
        SFS_TRY(sfs_buffer_check(&shuffle->header, err));
        shuffle->header_fingerprint = command->number;
        shuffle->header_version = at->state->sequence;
    }
    SFS_TRY(sfs_totals_add(shuffle, command->data, &map->bytes, err));
    if (shuffle->totals_version)
        shuffle->totals_version = at->state->sequence;
    map->content = command->token;
    map->digest = command->digest;
    map->time_ns = command->time_ns;
    map->has_header = command->number != 0;
    shuffle->maps_with_header += map->has_header;
    shuffle->stamp += sfs_mix(map->content);
    shuffle->committed++;
    free(SFS_TAKE(map->failure));
    return 0;
}

static int apply_commit(struct subject *at, struct sfs_error *err)
{
    struct sfs_map_state *map = at->map;
    bool counts = !is_committed(at) || is_lost(at);
    if (!is_committed(at))
        SFS_TRY(count_new_map(at, err));
    else if (counts)
        tell_holders(at);
    if (counts) {
        map->attempt = at->command->token;
        map->locations[0] = at->command->node;
        map->location_count = 1;
        map->damaged = false;
    }
    at->shuffle->spills += at->command->spills;
    close_attempt(map, sfs_map_find_open(map, at->command->token));
    return 0;
}

static void note_error(struct subject *at, const struct sfs_map_state *map, struct sfs_slice reason)
{
    sfs_error_set(&at->shuffle->last_error, EIO, "map '%s': %.*s", map->name, (int)reason.length,
                  reason.bytes);
    at->shuffle->last_error_ns = at->command->time_ns;
}

static int end_attempt(struct subject *at, struct sfs_map_state *map, struct sfs_open_attempt *open,
                       struct sfs_slice reason, struct sfs_error *err)
{
    reason.length = strnlen(reason.bytes, MIN(reason.length, sizeof err->message));
    if (reason.length > 0 && !map->attempt) {
        char *copy = sfs_slice_copy(reason, err);
        if (!copy)
            return -1;
        free(map->failure);
        map->failure = copy;
    }
    if (reason.length > 0)
        note_error(at, map, reason);
    close_attempt(map, open);
    at->shuffle->removed_since_purge += sfs_map_is_tombstone(map);
    return 0;
}

static int judge_end(const struct subject *at, struct sfs_error *err)
{
    (void)err;
    return sfs_map_find_open(at->map, at->command->token) != NULL;
}

static int apply_end(struct subject *at, struct sfs_error *err)
{
    at->shuffle->spills += at->command->spills;
    return end_attempt(at, at->map, sfs_map_find_open(at->map, at->command->token),
                       at->command->text, err);
}

static int judge_remove_map(const struct subject *at, struct sfs_error *err)
{
    if (at->map && at->map->removed_by == at->command->token)
        return UNCHANGED;
    if (!at->map || sfs_map_is_tombstone(at->map))
        return SFS_FAIL(err, ENOENT, "there is no map '%s'", at->command->name);
    return CHANGES;
}

static void uncount_map(struct subject *at)
{
    struct sfs_shuffle_state *shuffle = at->shuffle;
    struct sfs_map_state *map = at->map;
    tell_holders(at);
    shuffle->stamp -= sfs_mix(map->content);
    shuffle->committed--;
    shuffle->generation++;
    shuffle->sealed = false;
    if (map->has_header && --shuffle->maps_with_header == 0) {
        sfs_buffer_free(&shuffle->header);
        shuffle->header_fingerprint = 0;
        shuffle->header_version = at->state->sequence;
    }
    if (map->bytes > 0 || shuffle->committed == 0) {
        free(SFS_TAKE(shuffle->totals));
        shuffle->totals_version = shuffle->committed == 0 ? at->state->sequence : 0;
    }
    map->attempt = map->location_count = 0;
}

static int apply_remove_map(struct subject *at, struct sfs_error *err)
{
    (void)err;
    if (is_committed(at))
        uncount_map(at);
    free(SFS_TAKE(at->map->failure));
    at->map->open_count = 0;
    at->map->removed_by = at->command->token;
    at->shuffle->removed_since_purge++;
    return 0;
}

static int judge_seal(const struct subject *at, struct sfs_error *err)
{
    const struct sfs_shuffle_state *shuffle = at->shuffle;
    if (shuffle->sealed)
        return UNCHANGED;
    for (const struct sfs_map_state *map = shuffle->maps; map; map = map->hh.next) {
        if (!map->attempt && map->open_count > 0)
            return SFS_FAIL(err, EBUSY, "map '%s' is still being written", map->name);
        if (map->failure)
            return SFS_FAIL(err, EBUSY, "map '%s' failed (%s); write it again or remove it",
                            map->name, map->failure);
    }
    if (shuffle->committed < shuffle->maps_expected)
        return SFS_FAIL(err, EBUSY, "only %" PRIu64 " of %" PRIu64 " maps have committed",
                        shuffle->committed, shuffle->maps_expected);
    return CHANGES;
}

static int judge_unseal(const struct subject *at, struct sfs_error *err)
{
    (void)err;
    return at->shuffle->sealed;
}

static int apply_sealing(struct subject *at, struct sfs_error *err)
{
    (void)err;
    at->shuffle->sealed = at->command->operation == SFS_OP_SEAL;
    at->shuffle->generation += !at->shuffle->sealed;
    return 0;
}

static int judge_remove(const struct subject *at, struct sfs_error *err)
{
    if ((at->command->flags & SFS_ONLY_IF_EMPTY) && at->shuffle->committed > 0)
        return SFS_FAIL(err, ENOTEMPTY, "the shuffle still has maps");
    return CHANGES;
}

static int apply_remove(struct subject *at, struct sfs_error *err)
{
    (void)err;
    at->writable->shuffles_removed++;
    if (at->shuffle->sync)
        at->writable->last_removal = at->state->sequence;
    sfs_state_remove_shuffle(at->writable, SFS_TAKE(at->shuffle));
    return 0;
}

static struct sfs_map_state *find_by_attempt(const struct subject *at)
{
    struct sfs_map_state *map = at->shuffle->maps;
    while (map && (!map->attempt || map->attempt != at->command->token))
        map = map->hh.next;
    return map;
}

static int judge_damaged(const struct subject *at, struct sfs_error *err)
{
    (void)err;
    const struct sfs_map_state *map = find_by_attempt(at);
    return map && !map->damaged;
}

static int apply_damaged(struct subject *at, struct sfs_error *err)
{
    (void)err;
    at->map = find_by_attempt(at);
    at->map->damaged = true;
    note_error(at, at->map, sfs_slice_of("its files are missing or damaged"));
    return 0;
}

static int judge_recount(const struct subject *at, struct sfs_error *err)
{
    SFS_TRY(check_sizes(at, err));
    return !at->shuffle->totals_version && at->shuffle->stamp == at->command->number;
}

static int apply_recount(struct subject *at, struct sfs_error *err)
{
    uint64_t bytes;
    free(SFS_TAKE(at->shuffle->totals));
    SFS_TRY(sfs_totals_add(at->shuffle, at->command->data, &bytes, err));
    at->shuffle->totals_version = at->state->sequence;
    return 0;
}

static int judge_silent(const struct subject *at, struct sfs_error *err)
{
    (void)err;
    const struct sfs_member *member = sfs_members_find(&at->state->members, at->command->node);
    return member && !member->silent;
}

static int fail_attempts_of(struct subject *at, const struct sfs_member *member,
                            struct sfs_error *err)
{
    struct sfs_error reason;
    sfs_error_set(&reason, EIO, "its node %s fell silent before it committed", member->address);
    for (struct sfs_map_state *map = at->shuffle->maps; map; map = map->hh.next)
        for (size_t i = map->open_count; i-- > 0;) {
            if (map->open[i].node != member->id)
                continue;
            SFS_TRY(end_attempt(at, map, &map->open[i], sfs_slice_of(reason.message), err));
            sfs_shuffle_touch_map(at->shuffle, map, at->state->sequence);
            at->shuffle->version = at->state->sequence;
        }
    return 0;
}

static int apply_silent(struct subject *at, struct sfs_error *err)
{
    struct sfs_member *member = sfs_members_find(&at->state->members, at->command->node);
    touch_member(at, member, true);
    for (at->shuffle = at->state->shuffles; at->shuffle; at->shuffle = at->shuffle->hh.next)
        SFS_TRY(fail_attempts_of(at, member, err));
    return 0;
}

static int apply_run(struct subject *at, struct sfs_error *err)
{
    return sfs_state_add_run(at->writable,
                             (struct sfs_run){at->command->token, at->state->sequence}, err);
}

static const struct rule rules[SFS_OPERATIONS] = {
    [SFS_OP_LOOK] = {.about = ABOUT_SHUFFLE},
    [SFS_OP_LIST] = {.about = ABOUT_NOTHING},
    [SFS_OP_HEARTBEAT] = {judge_heartbeat, apply_heartbeat, ABOUT_NOTHING},
    [SFS_OP_CREATE] = {judge_create, apply_create, ABOUT_NOTHING, true},
    [SFS_OP_CONFIGURE] = {judge_configure, apply_configure, ABOUT_SHUFFLE, true},
    [SFS_OP_START] = {judge_start, apply_start, ABOUT_SHUFFLE},
    [SFS_OP_BEGIN] = {judge_begin, apply_begin, ABOUT_MAP},
    [SFS_OP_CLOSING] = {judge_closing, apply_closing, ABOUT_MAP},
    [SFS_OP_COMMIT] = {judge_commit, apply_commit, ABOUT_MAP, true},
    [SFS_OP_END] = {judge_end, apply_end, ABOUT_MAP},
    [SFS_OP_REMOVE_MAP] = {judge_remove_map, apply_remove_map, ABOUT_MAP, true},
    [SFS_OP_SEAL] = {judge_seal, apply_sealing, ABOUT_SHUFFLE, true},
    [SFS_OP_UNSEAL] = {judge_unseal, apply_sealing, ABOUT_SHUFFLE, true},
    [SFS_OP_REMOVE] = {judge_remove, apply_remove, ABOUT_SHUFFLE},
    [SFS_OP_DAMAGED] = {judge_damaged, apply_damaged, ABOUT_SHUFFLE},
    [SFS_OP_RECOUNT] = {judge_recount, apply_recount, ABOUT_SHUFFLE},
    [SFS_OP_SILENT] = {judge_silent, apply_silent, ABOUT_NOTHING},
    [SFS_OP_RUN] = {NULL, apply_run, ABOUT_NOTHING},
};

static struct subject find_subject(const struct sfs_state *state, const struct sfs_command *command)
{
    const struct rule *rule = &rules[command->operation];
    struct subject at = {.command = command, .state = state};
    if (rule->about != ABOUT_NOTHING || command->operation == SFS_OP_CREATE)
        at.shuffle = sfs_state_find(state, command);
    if (rule->about == ABOUT_MAP && at.shuffle)
        at.map = sfs_shuffle_find_map(at.shuffle, command->name);
    return at;
}

int sfs_state_judge(const struct sfs_state *state, const struct sfs_command *command,
                    struct sfs_error *err)
{
    const struct rule *rule = &rules[command->operation];
    struct subject at = find_subject(state, command);
    if (rule->about != ABOUT_NOTHING && !at.shuffle)
        return SFS_FAIL(err, ENOENT,
                        command->shuffle ? "the shuffle has been removed"
                                         : "there is no such shuffle");
    if (rule->about == ABOUT_MAP)
        SFS_TRY(sfs_check_map_name(command->name, err));
    return rule->judge ? rule->judge(&at, err) : rule->apply != NULL;
}

int sfs_state_apply(struct sfs_state *state, const struct sfs_command *command,
                    struct sfs_error *err)
{
    const struct rule *rule = &rules[command->operation];
    struct subject at = find_subject(state, command);
    at.writable = state;
    state->sequence++;
    int result = rule->apply(&at, err);
    if (!at.shuffle)
        return result;
    at.shuffle->version = state->sequence;
    if (at.map)
        sfs_shuffle_touch_map(at.shuffle, at.map, state->sequence);
    if (rule->durable && at.shuffle->sync)
        at.shuffle->must_be_durable = state->sequence;
    if (at.shuffle->removed_since_purge > at.shuffle->committed + SPARE_TOMBSTONES)
        sfs_shuffle_purge_tombstones(at.shuffle);
    return result;
}
