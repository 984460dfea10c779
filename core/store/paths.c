#include "store/paths.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

#define DIRECTORY SFS_SHUFFLES_DIRECTORY "/%016" PRIx64

static const char *const suffixes[] = {
    [SFS_FILE_DATA] = ".data",      [SFS_FILE_INDEX] = ".index", [SFS_FILE_SIDE] = ".meta",
    [SFS_FILE_BLOCK] = "",          [SFS_FILE_GROUP] = "",       [SFS_FILE_MERGED] = ".merged",
    [SFS_FILE_MERGING] = ".merging"};

struct sfs_stored_file sfs_file_of_block(struct sfs_volume *volume,
                                         const struct sfs_side_file *side, uint32_t partition)
{
    if (side->layout == SFS_LAYOUT_JOINED)
        return sfs_file_of_map(volume, side, SFS_FILE_DATA);
    if (side->layout == SFS_LAYOUT_CONSOLIDATED)
        return (struct sfs_stored_file){volume, side->shuffle, side->group, partition,
                                        SFS_FILE_GROUP};
    return (struct sfs_stored_file){volume, side->shuffle, side->attempt, partition,
                                    SFS_FILE_BLOCK};
}

struct sfs_stored_file sfs_file_of_table(struct sfs_table_id id)
{
    return (struct sfs_stored_file){id.volume, id.shuffle, id.attempt, id.generation,
                                    id.generation ? SFS_FILE_MERGED : SFS_FILE_SIDE};
}

struct sfs_path sfs_path_of(struct sfs_stored_file file)
{
    uint32_t spark_number = (uint32_t)(file.shuffle & INT32_MAX); /* a Java int */
    struct sfs_path path;
    if (file.kind == SFS_FILE_GROUP)
        (void)snprintf(path.text, sizeof path.text, DIRECTORY "/merged_shuffle_%u_%u_%" PRIu64,
                       file.shuffle, spark_number, file.number, file.owner);
    else
        (void)snprintf(path.text, sizeof path.text, DIRECTORY "/shuffle_%u_%" PRIu64 "_%u%s",
                       file.shuffle, spark_number, file.owner, file.number, suffixes[file.kind]);
    return path;
}

struct sfs_path sfs_path_of_shuffle(uint64_t shuffle)
{
    struct sfs_path path;
    (void)snprintf(path.text, sizeof path.text, DIRECTORY, shuffle);
    return path;
}

bool sfs_path_parse_shuffle(const char *name, uint64_t *shuffle)
{
    *shuffle = strtoull(name, NULL, 16);
    return strcmp(sfs_path_of_shuffle(*shuffle).text + sizeof SFS_SHUFFLES_DIRECTORY, name) == 0;
}

static enum sfs_file_kind kind_of_suffix(const char *suffix)
{
    for (size_t kind = 0; kind < SFS_COUNT(suffixes); kind++)
        if (strcmp(suffix, suffixes[kind]) == 0)
            return (enum sfs_file_kind)kind;
    return SFS_FILE_BLOCK;
}

bool sfs_path_parse_file(struct sfs_volume *volume, uint64_t shuffle, const char *name,
                         struct sfs_stored_file *file)
{
    const char *suffix = strchrnul(name, '.');
    bool of_group = strncmp(name, "merged_", 7) == 0;
    struct sfs_slice stem = sfs_slice_between(name + (of_group ? 7 : 0), suffix), word = {0};
    if (!sfs_split(&stem, '_', &word) || !sfs_slice_is(word, "shuffle"))
        return false;
    uint64_t numbers[3];
    for (size_t i = 0; i < SFS_COUNT(numbers); i++)
        if (!sfs_split(&stem, '_', &word) || !sfs_parse_plain_count(word, &numbers[i]))
            return false;
    uint64_t owner = numbers[of_group ? 2 : 1], number = numbers[of_group ? 1 : 2];
    *file = (struct sfs_stored_file){volume, shuffle, owner, (uint32_t)number,
                                     of_group ? SFS_FILE_GROUP : kind_of_suffix(suffix)};
    return !stem.bytes && number < SFS_MAX_PARTITIONS;
}
