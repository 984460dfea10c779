/* The names of outputs' files on a volume. They are made of numbers alone. */
#pragma once

#include "store/side_file.h"
#include "volume/volume.h"

#define SFS_SHUFFLES_DIRECTORY "shuffles"

/* Names the table that lists a map's frames. */
struct sfs_table_id {
    struct sfs_volume *volume;
    uint64_t shuffle;
    uint64_t attempt;    /* the map's own, or that of a merged file's first member */
    uint32_t generation; /* 0 for a side file; for a merged file 1, and one more for each rewrite */
};

/* An object is a merged file of one member. */
static inline struct sfs_table_id sfs_object_id(struct sfs_volume *bucket, uint64_t shuffle,
                                                uint64_t attempt)
{
    return (struct sfs_table_id){bucket, shuffle, attempt, 1};
}

static inline bool sfs_same_table(struct sfs_table_id a, struct sfs_table_id b)
{
    return a.attempt == b.attempt && a.generation == b.generation && a.shuffle == b.shuffle;
}

enum sfs_file_kind {
    SFS_FILE_DATA,
    SFS_FILE_INDEX,
    SFS_FILE_SIDE,
    SFS_FILE_BLOCK,
    SFS_FILE_GROUP,
    SFS_FILE_MERGED,
    SFS_FILE_MERGING, /* a merged file until it is whole */
};

struct sfs_stored_file {
    struct sfs_volume *volume;
    uint64_t shuffle;
    uint64_t owner;  /* an attempt or a group */
    uint32_t number; /* the partition of a file of one block; the generation of a merged file */
    enum sfs_file_kind kind;
};

/* The file that holds this block. */
struct sfs_stored_file sfs_file_of_block(struct sfs_volume *volume,
                                         const struct sfs_side_file *side, uint32_t partition);
struct sfs_stored_file sfs_file_of_table(struct sfs_table_id id);

static inline struct sfs_stored_file sfs_file_of_map(struct sfs_volume *volume,
                                                     const struct sfs_side_file *side,
                                                     enum sfs_file_kind kind)
{
    return (struct sfs_stored_file){volume, side->shuffle, side->attempt, 0, kind};
}

struct sfs_path {
    char text[SFS_VOLUME_NAME_SIZE];
};

struct sfs_path sfs_path_of(struct sfs_stored_file file);
struct sfs_path sfs_path_of_shuffle(uint64_t shuffle);

bool sfs_path_parse_shuffle(const char *name, uint64_t *shuffle);
/* `name` is that of a file in the shuffle's directory. */
bool sfs_path_parse_file(struct sfs_volume *volume, uint64_t shuffle, const char *name,
                         struct sfs_stored_file *file);
