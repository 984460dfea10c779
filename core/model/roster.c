#include "model/roster.h"

static int by_name(const void *a, const void *b)
{
    const struct sfs_map_info *left = a, *right = b;
    return strverscmp(left->name, right->name);
}

struct sfs_roster *sfs_roster_new(const struct sfs_map_info *maps, size_t count,
                                  struct sfs_error *err)
{
    size_t size = sizeof(struct sfs_roster) + count * sizeof *maps;
    for (size_t i = 0; i < count; i++)
        size += strlen(maps[i].name) + 1;
    struct sfs_roster *roster = sfs_calloc(1, size, err);
    if (!roster)
        return NULL;
    roster->references = 1;
    roster->count = count;
    char *names = (char *)(roster->maps + count);
    for (size_t i = 0; i < count; i++) {
        roster->maps[i] = maps[i];
        roster->maps[i].name = names;
        names = stpcpy(names, maps[i].name) + 1;
        roster->lost_count += maps[i].lost;
        roster->time_ns = MAX(roster->time_ns, maps[i].time_ns);
    }
    qsort(roster->maps, count, sizeof *maps, by_name);
    return roster;
}

struct sfs_roster *sfs_roster_retain(struct sfs_roster *roster)
{
    roster->references++;
    return roster;
}

void sfs_roster_release(struct sfs_roster *roster)
{
    if (roster && --roster->references == 0)
        free(roster);
}
