#include "tracker/map_table.h"

#include "base/wire.h"

/* A value is four words (content, digest, time), a number of bytes, a number that holds the absent
 * keys above `has_header`, and for each copy these flags, its node and perhaps its attempt. */
enum { COPY_IS_DAMAGED = 1, COPY_HAS_ATTEMPT = 2 };

static void put_word(struct sfs_buffer *out, uint64_t word)
{
    sfs_buffer_append(out, &word, sizeof word);
}

static uint64_t get_word(struct sfs_cursor *in)
{
    uint64_t word;
    memcpy(&word, in->rest.bytes, sizeof word);
    in->rest = sfs_slice_after(in->rest, sizeof word);
    return word;
}

static void unpack(struct sfs_slice value, struct sfs_map *map)
{
    struct sfs_cursor in = {value};
    map->content = get_word(&in);
    map->digest[0] = get_word(&in);
    map->digest[1] = get_word(&in);
    map->committed_ns = get_word(&in);
    map->bytes = sfs_get_number(&in);
    uint64_t traits = sfs_get_number(&in);
    map->has_header = traits & 1;
    map->absent_keys = (uint32_t)(traits >> 1);
    map->copy_count = 0;
    do {
        struct sfs_copy *copy = &map->copies[map->copy_count++];
        uint64_t flags = sfs_get_number(&in);
        copy->health = flags & COPY_IS_DAMAGED ? SFS_DAMAGED : SFS_SOUND;
        copy->node = get_word(&in);
        copy->attempt = flags & COPY_HAS_ATTEMPT ? get_word(&in) : map->content;
    } while (in.rest.length > 0);
}

bool sfs_map_table_find(const struct sfs_name_table *table, const char *name, struct sfs_map *map)
{
    struct sfs_slice value;
    if ((map->name = sfs_name_table_find(table, name, &value)))
        unpack(value, map);
    return map->name != NULL;
}

bool sfs_map_table_next(struct sfs_name_cursor *cursor, struct sfs_map *map)
{
    struct sfs_slice value;
    if ((map->name = sfs_name_cursor_next(cursor, &value)))
        unpack(value, map);
    return map->name != NULL;
}

int sfs_map_table_put(struct sfs_name_table *table, const struct sfs_map *map,
                      struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer value = {0};
    put_word(&value, map->content);
    put_word(&value, map->digest[0]);
    put_word(&value, map->digest[1]);
    put_word(&value, map->committed_ns);
    sfs_put_number(&value, map->bytes);
    sfs_put_number(&value, (uint64_t)map->absent_keys << 1 | map->has_header);
    for (const struct sfs_copy *copy = map->copies; copy < map->copies + map->copy_count; copy++) {
        bool has_attempt = copy->attempt != map->content;
        sfs_put_number(&value, (copy->health == SFS_DAMAGED ? COPY_IS_DAMAGED : 0) |
                                   (has_attempt ? COPY_HAS_ATTEMPT : 0));
        put_word(&value, copy->node);
        if (has_attempt)
            put_word(&value, copy->attempt);
    }
    SFS_TRY(sfs_buffer_check(&value, err));
    return sfs_name_table_put(table, map->name, sfs_buffer_slice(&value), err);
}
