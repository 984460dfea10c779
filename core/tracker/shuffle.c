#include "tracker/shuffle.h"

#include "base/text.h"
#include "model/settings.h"

static void free_map(struct sfs_shuffle_state *shuffle, struct sfs_map_state *map)
{
    HASH_DEL(shuffle->maps, map);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a map is in the table and the list
    DL_DELETE(shuffle->by_version, map);
    free(map->failure);
    free(map->open);
    free(map);
}

void sfs_shuffle_forget_maps(struct sfs_shuffle_state *shuffle)
{
    while (shuffle->maps)
        free_map(shuffle, shuffle->maps);
    shuffle->open_attempts = 0;
}

void sfs_shuffle_clear(struct sfs_shuffle_state *shuffle)
{
    sfs_shuffle_forget_maps(shuffle);
    sfs_buffer_free(&shuffle->settings);
    sfs_buffer_free(&shuffle->header);
    free(shuffle->totals);
    *shuffle = (struct sfs_shuffle_state){0};
}

struct sfs_map_state *sfs_shuffle_find_map(const struct sfs_shuffle_state *shuffle,
                                           const char *name)
{
    struct sfs_map_state *map;
    HASH_FIND_STR(shuffle->maps, name, map);
    return map;
}

struct sfs_map_state *sfs_shuffle_ensure_map(struct sfs_shuffle_state *shuffle, const char *name,
                                             struct sfs_error *err)
{
    struct sfs_map_state *map = sfs_shuffle_find_map(shuffle, name);
    size_t length = strlen(name);
    if (map || !(map = sfs_calloc(1, sizeof *map + length + 1, err)))
        return map;
    memcpy(map->name, name, length + 1);
    HASH_ADD_KEYPTR(hh, shuffle->maps, map->name, length, map);
    if (SFS_HASH_ADDED(map)) {
        DL_PREPEND(shuffle->by_version, map);
        return map;
    }
    free(map);
    (void)SFS_FAIL_MEMORY(err);
    return NULL;
}

void sfs_shuffle_touch_map(struct sfs_shuffle_state *shuffle, struct sfs_map_state *map,
                           uint64_t version)
{
    map->version = version;
    DL_DELETE(shuffle->by_version, map);
    DL_APPEND(shuffle->by_version, map);
}

void sfs_shuffle_purge_tombstones(struct sfs_shuffle_state *shuffle)
{
    struct sfs_map_state *map, *following;
    HASH_ITER (hh, shuffle->maps, map, following)
        if (sfs_map_is_tombstone(map))
            free_map(shuffle, map);
    shuffle->oldest_delta = shuffle->version;
    shuffle->removed_since_purge = 0;
}

int sfs_shuffle_set_settings(struct sfs_shuffle_state *shuffle, struct sfs_slice text,
                             struct sfs_error *err)
{
    SFS_AUTO_SETTINGS struct sfs_settings settings;
    sfs_settings_init(&settings);
    SFS_TRY(sfs_settings_apply(&settings, text, err));
    SFS_AUTO_BUFFER struct sfs_buffer copy = {0};
    sfs_buffer_add(&copy, text);
    SFS_TRY(sfs_buffer_check(&copy, err));
    struct sfs_buffer replaced = shuffle->settings;
    shuffle->settings = copy;
    copy = replaced;
    shuffle->partitions = settings.partitions;
    shuffle->maps_expected = settings.maps;
    shuffle->ttl_ms = settings.ttl_ms;
    shuffle->sync = settings.sync;
    shuffle->format = settings.format;
    shuffle->list_empty = settings.list_empty;
    return 0;
}

int sfs_shuffle_check_header(const struct sfs_shuffle_state *shuffle, uint64_t fingerprint,
                             struct sfs_error *err)
{
    if (!fingerprint || !shuffle->maps_with_header || fingerprint == shuffle->header_fingerprint)
        return 0;
    struct sfs_slice rest = sfs_buffer_slice(&shuffle->header), line = {0};
    (void)sfs_split(&rest, '\n', &line);
    line = sfs_trim(line);
    return SFS_FAIL(err, EINVAL,
                    "line 1: the header differs from the other maps' '%.*s'; give all the same "
                    "columns, or set header=false if they have none",
                    SFS_EXCERPT(line));
}

struct sfs_open_attempt *sfs_map_find_open(const struct sfs_map_state *map, uint64_t attempt)
{
    for (size_t i = 0; map && i < map->open_count; i++)
        if (map->open[i].attempt == attempt)
            return &map->open[i];
    return NULL;
}

bool sfs_map_is_located_at(const struct sfs_map_state *map, uint64_t node)
{
    for (size_t i = 0; map->attempt && i < map->location_count; i++)
        if (map->locations[i] == node)
            return true;
    return false;
}

struct sfs_map_info sfs_map_describe(const struct sfs_map_state *map,
                                     const struct sfs_members *members, uint64_t self)
{
    struct sfs_map_info info = {map->name,  map->content, map->attempt, map->locations[0],
                                map->bytes, map->time_ns, true};
    for (size_t i = 0; i < map->location_count; i++) {
        const struct sfs_member *member = sfs_members_find(members, map->locations[i]);
        if (member && !member->silent && (info.lost || member->id == self)) {
            info.node = member->id;
            info.lost = false;
        }
    }
    info.lost |= map->damaged;
    return info;
}

static void encode_map(const struct sfs_map_state *map, struct sfs_buffer *out)
{
    sfs_put_text(out, map->name);
    sfs_put_number(out, map->version);
    sfs_put_number(out, map->removed_by);
    sfs_put_number(out, map->attempt);
    if (map->attempt) {
        sfs_put_number(out, map->content);
        sfs_put_number(out, map->location_count);
        for (size_t i = 0; i < map->location_count; i++)
            sfs_put_number(out, map->locations[i]);
        sfs_put_number(out, map->digest.lanes[0]);
        sfs_put_number(out, map->digest.lanes[1]);
        sfs_put_number(out, map->bytes);
        sfs_put_number(out, map->time_ns);
        sfs_put_number(out, map->has_header);
        sfs_put_number(out, map->damaged);
    }
    sfs_put_text(out, map->failure);
    sfs_put_number(out, map->open_count);
    for (size_t i = 0; i < map->open_count; i++) {
        sfs_put_number(out, map->open[i].attempt);
        sfs_put_number(out, map->open[i].node);
        sfs_put_number(out, map->open[i].closing);
    }
}

static int merge_map(struct sfs_shuffle_state *shuffle, struct sfs_cursor *in,
                     struct sfs_error *err)
{
    char name[SFS_NAME_SIZE];
    sfs_get_text(in, name, sizeof name);
    SFS_TRY(sfs_check_map_name(name, err));
    struct sfs_map_state *map = sfs_shuffle_ensure_map(shuffle, name, err);
    if (!map)
        return -1;
    sfs_shuffle_touch_map(shuffle, map, sfs_get_number(in));
    map->removed_by = sfs_get_number(in);
    if ((map->attempt = sfs_get_number(in))) {
        map->content = sfs_get_number(in);
        map->location_count = sfs_get_at_most(in, SFS_MOST_LOCATIONS);
        for (size_t i = 0; i < map->location_count; i++)
            map->locations[i] = sfs_get_number(in);
        map->digest.lanes[0] = sfs_get_number(in);
        map->digest.lanes[1] = sfs_get_number(in);
        map->bytes = sfs_get_at_most(in, INT64_MAX);
        map->time_ns = sfs_get_number(in);
        map->has_header = sfs_get_at_most(in, 1);
        map->damaged = sfs_get_at_most(in, 1);
    }
    struct sfs_slice failure = sfs_get_bytes(in);
    free(SFS_TAKE(map->failure));
    if (failure.length > 0 && !(map->failure = sfs_slice_copy(failure, err)))
        return -1;
    free(SFS_TAKE(map->open));
    shuffle->open_attempts -= map->open_count;
    map->open_count = map->open_capacity = 0;
    for (size_t count = sfs_get_count(in); map->open_count < count;) {
        SFS_TRY(SFS_GROW(map->open, map->open_capacity, map->open_count, err));
        struct sfs_open_attempt *open = &map->open[map->open_count++];
        shuffle->open_attempts++;
        open->attempt = sfs_get_number(in);
        open->node = sfs_get_number(in);
        open->closing = sfs_get_number(in);
    }
    if (sfs_map_is_tombstone(map))
        free_map(shuffle, map);
    return 0;
}

#define PLAIN_NUMBERS(shuffle)                                                                     \
    {                                                                                              \
        &(shuffle)->id, &(shuffle)->created_by, &(shuffle)->owner, &(shuffle)->created_ns,         \
            &(shuffle)->settings_version, &(shuffle)->header_version,                              \
            &(shuffle)->header_fingerprint, &(shuffle)->maps_with_header, &(shuffle)->generation,  \
            &(shuffle)->committed, &(shuffle)->spills, &(shuffle)->stamp,                          \
            &(shuffle)->last_error_ns                                                              \
    }

void sfs_shuffle_encode(const struct sfs_shuffle_state *shuffle, uint64_t since,
                        struct sfs_buffer *out)
{
    if (since >= shuffle->version)
        return;
    if (since < shuffle->oldest_delta)
        since = 0;
    sfs_put_number(out, since);
    sfs_put_number(out, shuffle->version);
    sfs_put_text(out, shuffle->name);
    const uint64_t *const numbers[] = PLAIN_NUMBERS(shuffle);
    for (size_t i = 0; i < SFS_COUNT(numbers); i++)
        sfs_put_number(out, *numbers[i]);
    sfs_put_number(out, shuffle->started);
    sfs_put_number(out, shuffle->sealed);
    sfs_put_text(out, shuffle->last_error.message);
    if (shuffle->settings_version > since)
        sfs_put_bytes(out, sfs_buffer_slice(&shuffle->settings));
    if (shuffle->header_version > since)
        sfs_put_bytes(out, sfs_buffer_slice(&shuffle->header));

    const struct sfs_map_state *map = NULL;
    if (shuffle->by_version && shuffle->by_version->prev->version > since)
        for (map = shuffle->by_version->prev;
             map != shuffle->by_version && map->prev->version > since;)
            map = map->prev;
    for (; map; map = map->next)
        if (since > 0 || !sfs_map_is_tombstone(map))
            encode_map(map, out);
}

static int merge_fields(struct sfs_shuffle_state *shuffle, struct sfs_cursor *in, uint64_t since,
                        struct sfs_error *err)
{
    if (since == 0) {
        sfs_shuffle_forget_maps(shuffle);
        shuffle->header.length = 0;
    }
    sfs_get_text(in, shuffle->name, sizeof shuffle->name);
    uint64_t *const numbers[] = PLAIN_NUMBERS(shuffle);
    for (size_t i = 0; i < SFS_COUNT(numbers); i++)
        *numbers[i] = sfs_get_number(in);
    shuffle->started = sfs_get_at_most(in, 1);
    shuffle->sealed = sfs_get_at_most(in, 1);
    sfs_get_text(in, shuffle->last_error.message, sizeof shuffle->last_error.message);
    if (shuffle->settings_version > since)
        SFS_TRY(sfs_shuffle_set_settings(shuffle, sfs_get_bytes(in), err));
    if (shuffle->header_version > since) {
        sfs_buffer_free(&shuffle->header);
        sfs_buffer_add(&shuffle->header, sfs_get_bytes(in));
        SFS_TRY(sfs_buffer_check(&shuffle->header, err));
    }
    while (in->rest.length > 0)
        SFS_TRY(merge_map(shuffle, in, err));
    in->failed |= shuffle->partitions == 0;
    return sfs_cursor_check(in, "state of a shuffle", err);
}

int sfs_shuffle_merge(struct sfs_shuffle_state *shuffle, struct sfs_slice changes, bool afresh,
                      struct sfs_error *err)
{
    struct sfs_cursor in = {changes};
    uint64_t since = sfs_get_number(&in), version = sfs_get_number(&in);
    if (changes.length == 0 || (!afresh && version <= shuffle->version))
        return 0;
    uint64_t had = afresh ? 0 : shuffle->version;
    shuffle->version = 0;
    if (since > had)
        return SFS_FAIL(err, EIO, "changes to a shuffle do not follow on from what is known of it");
    SFS_TRY(merge_fields(shuffle, &in, since, err));
    shuffle->version = shuffle->oldest_delta = version;
    return 0;
}
