/* A directory's entries at one moment: named ones, then numbered ones, which take no memory. */
#pragma once

#include "tree.h"

struct sfs_listed_entry {
    char name[SFS_NAME_SIZE];
    uint64_t number;
    mode_t type;
};

struct sfs_numbering {
    struct sfs_inode_key set;
    size_t count;
    struct sfs_totals *only; /* if set, the numbers are its partitions; the listing releases it */
    int width;               /* 0 for plain numbers, else as part-RRRRR.EXT */
    const char *extension;
    bool are_folders; /* named part=R */
};

/* Zero-initialise it. */
struct sfs_listing {
    struct sfs_buffer names;
    struct sfs_named *named;
    size_t count, capacity;
    struct sfs_numbering numbered;
};

void sfs_listing_clear(struct sfs_listing *listing);
int sfs_listing_add(struct sfs_listing *listing, const char *name, uint64_t number, mode_t type,
                    struct sfs_error *err);
/* Adds the one inode of that kind that a shuffle, or with NULL the mount, has. */
int sfs_listing_add_kind(struct sfs_listing *listing, const char *name, const struct sfs_kind *kind,
                         struct sfs_shuffle *shuffle, struct sfs_error *err);
/* Orders the named entries, and keeps only the first of each name. */
void sfs_listing_sort(struct sfs_listing *listing);
/* False past the end. */
bool sfs_listing_get(const struct sfs_listing *listing, size_t index,
                     struct sfs_listed_entry *entry);

void sfs_numbered_name(const struct sfs_numbering *numbering, uint32_t number,
                       char name[SFS_NAME_SIZE]);
