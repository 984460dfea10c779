#include "model/roster.h"

#include "base/pool.h"

struct sfs_roster_entry sfs_roster_entry_of(const struct sfs_map *map, uint64_t reader)
{
    const struct sfs_copy *copy = sfs_map_best_copy(map, reader);
    bool has_choice = sfs_count_sound(map->copies, map->copy_count) > 1;
    return (struct sfs_roster_entry){.name = map->name,
                                     .content = map->content,
                                     .attempt = copy->attempt,
                                     .node = copy->node,
                                     .empty = map->bytes == 0,
                                     .lost = copy->health != SFS_SOUND,
                                     .copy_count = has_choice ? (uint8_t)map->copy_count : 0,
                                     .copies = map->copies};
}

static int by_name(const void *name, const void *map)
{
    return strverscmp(name, ((const struct sfs_roster_entry *)map)->name);
}

const struct sfs_roster_entry *sfs_roster_find(const struct sfs_roster *roster, const char *name)
{
    return bsearch(name, roster->maps, roster->count, sizeof *roster->maps, by_name);
}

size_t sfs_roster_entry_copies(const struct sfs_roster_entry *entry, struct sfs_copy *copies)
{
    size_t count = 0;
    if (entry->copy_count == 0 && !entry->lost)
        copies[count++] = (struct sfs_copy){entry->node, entry->attempt};
    for (size_t i = 0; i < entry->copy_count; i++)
        if (entry->copies[i].health == SFS_SOUND)
            copies[count++] = entry->copies[i];
    return count;
}

static void destroy(struct sfs_cached *cached)
{
    sfs_roster_discard(SFS_CONTAINER(cached, struct sfs_roster, cached));
}

struct sfs_roster *sfs_roster_new(size_t expected_count, struct sfs_error *err)
{
    struct sfs_roster *roster = sfs_calloc(1, sizeof *roster, err);
    if (!roster || !(roster->maps = sfs_calloc(expected_count, sizeof *roster->maps, err))) {
        free(roster);
        return NULL;
    }
    roster->capacity = expected_count;
    roster->cached = (struct sfs_cached){.cost = sizeof *roster + 4 * SFS_KIB, .destroy = destroy};
    return roster;
}

int sfs_roster_add(struct sfs_roster *roster, struct sfs_roster_entry entry, struct sfs_error *err)
{
    SFS_TRY(SFS_GROW(roster->maps, roster->capacity, roster->count, err));
    size_t copies_size = entry.copy_count * sizeof *entry.copies;
    entry.name = sfs_region_text(&roster->names, entry.name);
    entry.copies = copies_size ? sfs_region_copy(&roster->names, entry.copies, copies_size) : NULL;
    SFS_TRY(sfs_region_check(&roster->names, err));
    roster->maps[roster->count++] = entry;
    roster->cached.cost +=
        sizeof entry + copies_size + roundup(strlen(entry.name) + 1, sizeof(void *));
    return 0;
}

void sfs_roster_discard(struct sfs_roster *roster)
{
    sfs_region_free(&roster->names);
    free(roster->maps);
    free(roster);
}

struct sfs_roster *sfs_roster_share(struct sfs_roster *roster, struct sfs_cache *cache,
                                    struct sfs_cache_key key)
{
    roster->cached.key = key;
    return SFS_CONTAINER(sfs_cache_insert(cache, &roster->cached), struct sfs_roster, cached);
}

struct sfs_roster *sfs_roster_lend(struct sfs_roster *roster, struct sfs_cache *cache)
{
    sfs_cache_lend(cache, &roster->cached);
    return roster;
}

struct sfs_roster *sfs_roster_retain(struct sfs_roster *roster)
{
    sfs_cache_retain(&roster->cached);
    return roster;
}

void sfs_roster_release(struct sfs_roster *roster)
{
    if (roster)
        sfs_cache_release(&roster->cached);
}
