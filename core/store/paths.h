/* File names below the store's shuffles/ directory. They are made of numbers alone. */
#pragma once

#include "store/side_file.h"

struct sfs_path {
    char text[112];
};

struct sfs_path sfs_path_of_shuffle(uint64_t shuffle);
/* The suffix is "data", "index" or "meta". */
struct sfs_path sfs_path_of_map(uint64_t shuffle, uint64_t attempt, const char *suffix);
/* The file that holds this block. */
struct sfs_path sfs_path_of_block(const struct sfs_side_file *side, uint32_t partition);

/* What a file in a shuffle's directory belongs to. Of `attempt` and `group`, one is set. */
struct sfs_file_owner {
    uint64_t attempt, group, partition;
    bool is_side_file;
};

bool sfs_path_parse_shuffle(const char *name, uint64_t *shuffle);
bool sfs_path_parse_file(const char *name, struct sfs_file_owner *owner);
