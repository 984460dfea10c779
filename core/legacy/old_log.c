#include "legacy/old_log.h"

#include "legacy/command.h"
#include "tracker/apply.h"
#include "tracker/journal.h"
#include "tracker/log_file.h"
#include "tracker/rules.h"
#include "tracker/snapshot.h"

#include <fcntl.h>
#include <inttypes.h>

static int apply(struct sfs_state *state, struct sfs_effects *effects, struct sfs_error *err)
{
    int result = sfs_region_check(&effects->region, err)
                     ?: sfs_state_apply(state, &effects->change, NULL, err);
    sfs_effects_clear(effects);
    return result;
}

static int read_members(struct sfs_cursor in, struct sfs_effects *effects, struct sfs_error *err)
{
    while (in.rest.length > 0) {
        char address[SFS_ADDRESS_SIZE];
        Sfs__Member member = {SFS_IS(member), .id = sfs_get_number(&in), .address = address,
                              .protocol = SFS_LEGACY_PROTOCOL};
        (void)sfs_get_number(&in); /* its version */
        sfs_get_text(&in, address, sizeof address);
        member.presence = sfs_get_number(&in) ? SFS__PRESENCE__SILENT : SFS__PRESENCE__ALIVE;
        sfs_effect_member(effects, member);
    }
    return sfs_cursor_check(&in, "list of nodes", err);
}

static void read_committed(struct sfs_cursor *in, uint64_t attempt, struct sfs_map *map)
{
    map->content = sfs_get_number(in);
    map->copy_count = sfs_get_at_most(in, SFS_MOST_REPLICAS);
    for (size_t i = 0; i < map->copy_count; i++)
        map->copies[i] = (struct sfs_copy){sfs_get_number(in), attempt};
    map->digest[0] = sfs_get_number(in);
    map->digest[1] = sfs_get_number(in);
    map->bytes = sfs_get_number(in);
    map->committed_ns = sfs_get_number(in);
    map->has_header = sfs_get_number(in);
    map->copies[0].health = sfs_get_number(in) ? SFS_DAMAGED : SFS_SOUND;
}

static void read_map(struct sfs_cursor *in, uint64_t shuffle, struct sfs_effects *effects)
{
    char name[SFS_NAME_SIZE];
    sfs_get_text(in, name, sizeof name);
    (void)sfs_get_number(in); /* its version */
    uint64_t removed_by = sfs_get_number(in), attempt = sfs_get_number(in);
    if (removed_by)
        SFS_PUSH(&effects->region, effects->change.requests, effects->change.n_requests,
                 removed_by);
    if (attempt) {
        struct sfs_map map = {.name = name};
        read_committed(in, attempt, &map);
        sfs_effect_map(effects, shuffle, &map);
    }
    char failure[sizeof(struct sfs_error)];
    sfs_get_text(in, failure, sizeof failure);
    if (failure[0])
        sfs_effect_note(effects, SFS__EFFECT__KIND_FAILURE, shuffle, name, failure, 0);
    for (size_t count = sfs_get_count(in); count > 0; count--) {
        Sfs__Attempt open = {SFS_IS(attempt), .id = sfs_get_number(in), .map = name};
        open.node = sfs_get_number(in);
        open.closing_sequence = sfs_get_number(in);
        open.may_commit = sfs_legacy_may_commit(open.closing_sequence);
        sfs_effect_attempt(effects, shuffle, open);
    }
}

/* In the order in which they are stored. */
enum shuffle_number {
    ID,
    MADE_BY_REQUEST,
    OWNER,
    CREATED_NS,
    SETTINGS_VERSION,
    HEADER_VERSION,
    HEADER_FINGERPRINT,
    MAPS_WITH_HEADER,
    GENERATION,
    COMMITTED,
    SPILLS,
    STAMP,
    LAST_ERROR_NS,
    SETTINGS_FIXED,
    SEALED,
    SHUFFLE_NUMBERS
};

/* The last error is left out: it is prose, and the failures that still stand say the same. */
static int read_shuffle(struct sfs_cursor *outer, struct sfs_state *state, struct sfs_error *err)
{
    SFS_AUTO_EFFECTS struct sfs_effects effects = SFS_NO_EFFECTS;
    struct sfs_cursor in = {sfs_get_bytes(outer)};
    char name[SFS_NAME_SIZE];
    uint64_t numbers[SHUFFLE_NUMBERS];
    (void)sfs_get_number(&in), (void)sfs_get_number(&in); /* versions */
    sfs_get_text(&in, name, sizeof name);
    for (size_t i = 0; i < SHUFFLE_NUMBERS; i++)
        numbers[i] = sfs_get_number(&in);
    (void)sfs_get_bytes(&in);
    uint64_t id = numbers[ID];
    Sfs__Settings settings;
    SFS_TRY(sfs_settings_message(sfs_get_bytes(&in), numbers[SETTINGS_VERSION], &settings, err));
    SFS_PUSH(&effects.region, effects.change.requests, effects.change.n_requests,
             numbers[MADE_BY_REQUEST]);
    sfs_effect_made(&effects, id,
                    (Sfs__Shuffle){SFS_IS(shuffle), .name = name, .user = (uint32_t)numbers[OWNER],
                                   .group = (uint32_t)(numbers[OWNER] >> 32),
                                   .created_ns = numbers[CREATED_NS]});
    sfs_effect_settings(&effects, id, settings);
    if (numbers[HEADER_VERSION])
        sfs_effect_header(&effects, id,
                          (Sfs__Header){SFS_IS(header), .line = sfs_field_of(sfs_get_bytes(&in)),
                                        .fingerprint = numbers[HEADER_FINGERPRINT]});
    sfs_effect_progress(
        &effects, id,
        (Sfs__Progress){SFS_IS(progress), .settings_fixed = numbers[SETTINGS_FIXED] != 0,
                        .sealed = numbers[SEALED] != 0, .generation = numbers[GENERATION],
                        .spills = numbers[SPILLS]});
    while (in.rest.length > 0) {
        read_map(&in, id, &effects);
        SFS_TRY(sfs_cursor_check(&in, "shuffle", err) ?: apply(state, &effects, err));
    }
    bool has_totals = sfs_get_number(outer) != 0;
    struct sfs_slice sizes = sfs_get_bytes(outer);
    if (has_totals)
        sfs_effect_totals(&effects, SFS__EFFECT__KIND_TOTALS, id, sizes, numbers[STAMP]);
    return sfs_cursor_check(&in, "shuffle", err) ?: apply(state, &effects, err);
}

static int read_snapshot(struct sfs_cursor in, struct sfs_state *state, struct sfs_error *err)
{
    SFS_AUTO_EFFECTS struct sfs_effects effects = SFS_NO_EFFECTS;
    effects.change.sequence = sfs_get_number(&in);
    for (size_t count = sfs_get_count(&in); count > 0; count--) {
        struct sfs_run run = {.id = sfs_get_number(&in)};
        run.first_sequence = sfs_get_number(&in);
        sfs_effect_run(&effects, run);
    }
    SFS_TRY(read_members((struct sfs_cursor){sfs_get_bytes(&in)}, &effects, err));
    SFS_TRY(apply(state, &effects, err));
    while (in.rest.length > 0)
        SFS_TRY(read_shuffle(&in, state, err));
    return sfs_cursor_check(&in, "snapshot", err);
}

/* Format 1 logged what was asked, so this is the one place where a replay goes through the rules.
 * Rules that come to refuse what format 1 accepted must make an exception for it. */
static int decide_again(const struct sfs_state *state, struct sfs_legacy_command *command,
                        struct sfs_decision *decision, struct sfs_error *err)
{
    const struct sfs_member_state *member = sfs_state_member(state, command->node);
    if (command->operation == SFS_LEGACY_RUN) {
        sfs_decide_start(state, 0, command->token, 0, decision);
        return 0;
    }
    if (command->operation == SFS_LEGACY_SILENT && member) {
        sfs_decide_silence(member, command->time_ns, decision);
        return 0;
    }
    SFS_AUTO_REGION struct sfs_region region = {0};
    Sfs__Request request;
    SFS_TRY(sfs_legacy_command_translate(command, &request, &region, err));
    struct sfs_occasion occasion = {command->time_ns, command->shuffle, SIZE_MAX};
    struct sfs_refusal refusal;
    if (sfs_decide(state, &request, occasion, decision, &refusal) == 0 ||
        command->operation == SFS_LEGACY_CLOSING)
        return 0;
    *err = refusal.error;
    return -1;
}

/* In format 1 an attempt could be open under two names at once. Here the later one counts. */
static int reopen(struct sfs_state *state, struct sfs_legacy_command *commit, struct sfs_error *err)
{
    SFS_AUTO_EFFECTS struct sfs_effects effects = SFS_NO_EFFECTS;
    const struct sfs_open_attempt *open = sfs_state_attempt(state, commit->token);
    if (open)
        sfs_effect_attempt_ended(&effects, open);
    sfs_effect_attempt(&effects, commit->shuffle,
                       (Sfs__Attempt){SFS_IS(attempt), .id = commit->token, .node = commit->node,
                                      .map = commit->name});
    return apply(state, &effects, err);
}

static int replay_command(struct sfs_cursor in, struct sfs_state *state, struct sfs_error *err)
{
    struct sfs_legacy_command command;
    sfs_legacy_command_decode(&in, &command);
    SFS_TRY(sfs_cursor_check(&in, "command", err));
    if (command.operation == SFS_LEGACY_COMMIT)
        SFS_TRY(reopen(state, &command, err));
    SFS_AUTO_DECISION struct sfs_decision decision = SFS_NO_DECISION;
    SFS_TRY(decide_again(state, &command, &decision, err));
    decision.logged.change.sequence = state->sequence + 1;
    return apply(state, &decision.logged, err) ?: apply(state, &decision.unlogged, err);
}

static int replay(struct sfs_log_reader *reader, struct sfs_state *state, struct sfs_error *err)
{
    struct sfs_slice body;
    int found = sfs_log_reader_next(reader, &body, err);
    if (found <= 0)
        return found < 0 ? -1 : SFS_FAIL(err, EIO, "it has no snapshot");
    SFS_TRY(read_snapshot((struct sfs_cursor){body}, state, err));
    while ((found = sfs_log_reader_next(reader, &body, err)) > 0)
        if (replay_command((struct sfs_cursor){body}, state, err) < 0)
            return SFS_FAIL_WITHIN(err, "before byte %" PRIu64, reader->offset);
    return found;
}

int sfs_old_log_read(int store_fd, struct sfs_state *state, struct sfs_error *err)
{
    SFS_AUTO_LOG_READER struct sfs_log_reader reader = SFS_NO_LOG_READER;
    if (sfs_log_reader_open(&reader, store_fd, O_RDONLY, err) < 0)
        return err->code == ENOENT ? 0 : -1;
    if (reader.format != 1)
        return 0;
    return replay(&reader, state, err) < 0 ? sfs_fail_reading_log(err) : 1;
}

int sfs_old_log_upgrade(int store_fd, struct sfs_error *err)
{
    SFS_AUTO(sfs_state_clear) struct sfs_state state = {0};
    int is_old = sfs_old_log_read(store_fd, &state, err);
    if (is_old <= 0)
        return is_old;
    struct sfs_storage *journal = sfs_journal_new(store_fd, false, err);
    if (!journal)
        return -1;
    int result = journal->snapshot(journal, sfs_snapshot, &state, err);
    journal->close(journal);
    return result < 0 ? SFS_FAIL_WITHIN(err, "cannot upgrade %s", SFS_LOG_FILE) : 0;
}
