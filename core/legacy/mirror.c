#include "legacy/mirror.h"

#include "base/wire.h"
#include "legacy/command.h"

enum { RING_SIZE = 16384 };

struct sfs_recent_change {
    uint64_t clock, shuffle;
    char *map; /* NULL if the whole shuffle must be sent again */
};

void sfs_recent_changes_clear(struct sfs_recent_changes *recent)
{
    for (size_t i = 0; recent->ring && i < RING_SIZE; i++)
        free(recent->ring[i].map);
    free(SFS_TAKE(recent->ring));
}

void sfs_recent_changes_start(struct sfs_recent_changes *recent, uint64_t clock)
{
    if (!recent->ring)
        *recent = (struct sfs_recent_changes){calloc(RING_SIZE, sizeof *recent->ring), 0, clock};
}

static void remember(struct sfs_recent_changes *recent, uint64_t shuffle, const char *map,
                     uint64_t clock)
{
    struct sfs_recent_change *change = &recent->ring[recent->count++ % RING_SIZE];
    recent->complete_since = MAX(recent->complete_since, change->clock);
    free(change->map);
    *change = (struct sfs_recent_change){clock, shuffle, map ? strdup(map) : NULL};
}

void sfs_recent_changes_add(void *context, const Sfs__Effect *effect, uint64_t clock)
{
    struct sfs_recent_changes *recent = context;
    switch (recent->ring ? effect->kind_case : SFS__EFFECT__KIND__NOT_SET) {
    case SFS__EFFECT__KIND_SETTINGS:
    case SFS__EFFECT__KIND_PRIVACY:
    case SFS__EFFECT__KIND_HEADER:
        remember(recent, effect->shuffle, NULL, clock);
        break;
    case SFS__EFFECT__KIND_MAP:
        remember(recent, effect->shuffle, effect->map->name, clock);
        break;
    case SFS__EFFECT__KIND_MAP_REMOVED:
        remember(recent, effect->shuffle, effect->map_removed, clock);
        break;
    case SFS__EFFECT__KIND_ATTEMPT:
    case SFS__EFFECT__KIND_ATTEMPT_ENDED:
        remember(recent, effect->shuffle, effect->attempt->map, clock);
        break;
    case SFS__EFFECT__KIND_FAILURE:
        remember(recent, effect->shuffle, effect->failure->map, clock);
        break;
    default:
        break;
    }
}

bool sfs_mirror_settings(const struct sfs_shuffle_state *shuffle, struct sfs_buffer *out)
{
    SFS_AUTO_SETTINGS struct sfs_settings settings;
    sfs_settings_init(&settings);
    struct sfs_error err;
    bool understood =
        sfs_settings_apply(&settings, sfs_slice_of_field(shuffle->settings.text), &err) == 0;
    /* To hide a shuffle for lack of memory would have the node delete its maps. */
    out->failed |= !understood && err.code == ENOMEM;
    return understood && !shuffle->is_private && sfs_settings_print_first_edition(&settings, out);
}

static void put_numbers(struct sfs_buffer *out, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sfs_put_number(out, numbers[i]);
}

/* Protocol 1 has one attempt for all of a map's places, so it is given one copy. */
static void put_committed(const struct sfs_map *map, struct sfs_buffer *out)
{
    const struct sfs_copy *copy = sfs_map_best_copy(map, 0);
    const uint64_t numbers[] = {copy->attempt,
                                map->content,
                                1,
                                copy->node,
                                map->digest[0],
                                map->digest[1],
                                map->bytes,
                                map->committed_ns,
                                map->has_header,
                                copy->health == SFS_DAMAGED};
    put_numbers(out, numbers, SFS_COUNT(numbers));
}

/* A reader takes any other number than the one that it saw to mean that the close was not the last.
 * A tracker of release 0.1 may have told it, so what such nodes have said is left as it is. */
static uint64_t closing_number(const struct sfs_open_attempt *attempt)
{
    return attempt->member->protocol == SFS_LEGACY_PROTOCOL
               ? attempt->closing_sequence
               : 2 * attempt->closing_sequence + attempt->may_commit;
}

/* A name with nothing under it tells the mirror of a removal. */
static void put_name(const struct sfs_shuffle_state *shuffle, const char *name,
                     struct sfs_buffer *out)
{
    struct sfs_map map;
    sfs_put_text(out, name);
    sfs_put_number(out, shuffle->changed_at);
    sfs_put_number(out, 0); /* the request that removed it */
    if (sfs_map_table_find(&shuffle->maps, name, &map))
        put_committed(&map, out);
    else
        sfs_put_number(out, 0);
    const struct sfs_note *failure = sfs_note_find(shuffle->failures, name);
    sfs_put_text(out, failure ? failure->text : "");
    sfs_put_number(out, sfs_state_count_attempts(shuffle, name));
    for (const struct sfs_open_attempt *each = shuffle->attempts; each; each = each->next)
        if (strcmp(each->map, name) == 0)
            put_numbers(out, (uint64_t[]){each->id, each->member->id, closing_number(each)}, 3);
}

static void put_all_names(const struct sfs_shuffle_state *shuffle, struct sfs_buffer *out)
{
    struct sfs_name_cursor cursor = {&shuffle->maps};
    for (struct sfs_map map; sfs_map_table_next(&cursor, &map);)
        put_name(shuffle, map.name, out);
    for (const struct sfs_note *each = shuffle->failures; each; each = each->hh.next)
        put_name(shuffle, each->map, out);
    for (const struct sfs_open_attempt *each = shuffle->attempts; each; each = each->next)
        put_name(shuffle, each->map, out);
}

/* False if the ring cannot say what has changed. */
static bool put_recent_names(const struct sfs_recent_changes *recent,
                             const struct sfs_shuffle_state *shuffle, uint64_t since,
                             struct sfs_buffer *out)
{
    if (!recent->ring || since == 0 || since < recent->complete_since)
        return false;
    for (uint64_t back = 1; back <= MIN(recent->count, (uint64_t)RING_SIZE); back++) {
        const struct sfs_recent_change *change = &recent->ring[(recent->count - back) % RING_SIZE];
        if (change->clock <= since)
            break;
        if (change->shuffle == shuffle->id && !change->map)
            return false;
        if (change->shuffle == shuffle->id)
            put_name(shuffle, change->map, out);
    }
    return true;
}

static void put_summary(const struct sfs_shuffle_state *shuffle, uint64_t since,
                        struct sfs_buffer *out)
{
    const struct sfs_note *last = sfs_state_last_error(shuffle);
    struct sfs_error error = {0};
    if (last)
        sfs_error_set(&error, EIO, "map '%s': %s", last->map, last->text);
    sfs_put_number(out, since);
    sfs_put_number(out, shuffle->changed_at);
    sfs_put_text(out, shuffle->name);
    /* The mirror expects the settings and the header if their versions are after `since`, which
     * these are only when that is 0. */
    const uint64_t numbers[] = {shuffle->id,
                                0, /* the request that made it */
                                (uint64_t)shuffle->group << 32 | shuffle->user,
                                shuffle->created_ns,
                                shuffle->settings.version,
                                1, /* the header's version */
                                shuffle->header.fingerprint,
                                shuffle->with_header,
                                shuffle->progress.generation,
                                shuffle->maps.count,
                                shuffle->progress.spills,
                                shuffle->stamp,
                                last ? last->time_ns : 0,
                                shuffle->progress.settings_fixed != 0,
                                shuffle->progress.sealed != 0};
    put_numbers(out, numbers, SFS_COUNT(numbers));
    sfs_put_text(out, error.message);
}

bool sfs_mirror_encode(const struct sfs_recent_changes *recent,
                       const struct sfs_shuffle_state *shuffle, uint64_t since,
                       struct sfs_buffer *out)
{
    if (since >= shuffle->changed_at)
        return true;
    SFS_AUTO_BUFFER struct sfs_buffer part = {0};
    bool is_visible = true;
    if (put_recent_names(recent, shuffle, since, &part)) {
        put_summary(shuffle, since, out);
        sfs_buffer_add(out, sfs_buffer_slice(&part));
    } else {
        part.length = 0;
        if ((is_visible = sfs_mirror_settings(shuffle, &part))) {
            put_summary(shuffle, 0, out);
            sfs_put_bytes(out, sfs_buffer_slice(&part));
            sfs_put_bytes(out, sfs_slice_of_field(shuffle->header.line));
            put_all_names(shuffle, out);
        }
    }
    out->failed |= part.failed;
    return is_visible;
}
