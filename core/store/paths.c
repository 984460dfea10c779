#include "store/paths.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

#define DIRECTORY "%016" PRIx64

/* Spark's shuffle number is a Java int. */
static uint32_t spark_number(uint64_t shuffle)
{
    return (uint32_t)(shuffle & INT32_MAX);
}

struct sfs_path sfs_path_of_shuffle(uint64_t shuffle)
{
    struct sfs_path path;
    (void)snprintf(path.text, sizeof path.text, DIRECTORY, shuffle);
    return path;
}

struct sfs_path sfs_path_of_map(uint64_t shuffle, uint64_t attempt, const char *suffix)
{
    struct sfs_path path;
    (void)snprintf(path.text, sizeof path.text, DIRECTORY "/shuffle_%u_%" PRIu64 "_0.%s", shuffle,
                   spark_number(shuffle), attempt, suffix);
    return path;
}

static struct sfs_path path_of_group_file(uint64_t shuffle, uint64_t group, uint32_t partition)
{
    struct sfs_path path;
    (void)snprintf(path.text, sizeof path.text, DIRECTORY "/merged_shuffle_%u_%u_%" PRIu64, shuffle,
                   spark_number(shuffle), partition, group);
    return path;
}

struct sfs_path sfs_path_of_block(const struct sfs_side_file *side, uint32_t partition)
{
    if (side->layout == SFS_LAYOUT_JOINED)
        return sfs_path_of_map(side->shuffle, side->attempt, "data");
    if (side->layout == SFS_LAYOUT_CONSOLIDATED)
        return path_of_group_file(side->shuffle, side->group, partition);
    struct sfs_path path;
    (void)snprintf(path.text, sizeof path.text, DIRECTORY "/shuffle_%u_%" PRIu64 "_%u",
                   side->shuffle, spark_number(side->shuffle), side->attempt, partition);
    return path;
}

bool sfs_path_parse_shuffle(const char *name, uint64_t *shuffle)
{
    *shuffle = strtoull(name, NULL, 16);
    return strcmp(sfs_path_of_shuffle(*shuffle).text, name) == 0;
}

bool sfs_path_parse_file(const char *name, struct sfs_file_owner *owner)
{
    struct sfs_slice suffix = sfs_slice_of(name), stem = {0}, word = {0};
    (void)sfs_split(&suffix, '.', &stem);
    bool merged = strncmp(name, "merged_", 7) == 0;
    stem = sfs_slice_after(stem, merged ? 7 : 0);
    if (!sfs_split(&stem, '_', &word) || !sfs_slice_is(word, "shuffle"))
        return false;
    uint64_t numbers[3];
    for (size_t i = 0; i < SFS_COUNT(numbers); i++)
        if (!sfs_split(&stem, '_', &word) || !sfs_parse_plain_count(word, &numbers[i]))
            return false;
    *owner = merged ? (struct sfs_file_owner){.group = numbers[2], .partition = numbers[1]}
                    : (struct sfs_file_owner){.attempt = numbers[1],
                                              .partition = numbers[2],
                                              .is_side_file = sfs_slice_is(suffix, "meta")};
    return !stem.bytes && owner->partition < SFS_MAX_PARTITIONS;
}
