/* Which blocks a virtual file is made of, and where each starts. Immutable once made. */
#pragma once

#include "read/fetcher.h"

struct sfs_segment {
    uint64_t start; /* within the file */
    uint32_t map, partition;
};

/* Zero-initialise it, and set `prefix` before filling it. */
struct sfs_plan {
    struct sfs_buffer prefix; /* a header before the blocks */
    struct sfs_roster *roster;
    struct sfs_segment *segments; /* none is empty */
    size_t count, capacity;
    uint64_t size;
    bool has_remote;
    bool is_bundled;  /* a file within one block, of which readers want only parts */
    uint64_t skipped; /* of that block, before the file */
};

void sfs_plan_free(struct sfs_plan *plan);

/* That block of every map. EIO if one that is not known to be empty is lost. */
int sfs_plan_partition(struct sfs_plan *plan, struct sfs_locator *locator,
                       struct sfs_roster *roster, uint32_t partition, const struct sfs_wait *wait,
                       struct sfs_error *err);
/* Blocks `first` up to but not including `end` of the roster's one map. */
int sfs_plan_blocks(struct sfs_plan *plan, struct sfs_locator *locator, struct sfs_roster *roster,
                    uint32_t first, uint32_t end, const struct sfs_wait *wait,
                    struct sfs_error *err);

/* Some bytes of a block of one of a roster's maps. */
struct sfs_block_range {
    uint32_t map;
    uint64_t offset, length;
};

int sfs_plan_bundled_file(struct sfs_plan *plan, struct sfs_locator *locator,
                          struct sfs_roster *roster, uint32_t partition,
                          struct sfs_block_range file, const struct sfs_wait *wait,
                          struct sfs_error *err);

/* Blocks `first` up to but not including `end` of one of a roster's maps. */
struct sfs_range {
    uint32_t map, first, end;
};

/* The ranges one after another. Adds the length of each to `lengths`. */
int sfs_plan_ranges(struct sfs_plan *plan, struct sfs_locator *locator, struct sfs_roster *roster,
                    const struct sfs_range *ranges, size_t count, uint64_t *lengths,
                    const struct sfs_wait *wait, struct sfs_error *err);

/* The nearest offset at or before this one where a frame is likely to start. */
uint64_t sfs_plan_frame_start(const struct sfs_plan *plan, uint64_t offset);

/* Pieces that are to be fetched together. Set the first two fields, and free `each`. */
struct sfs_pieces {
    struct sfs_fetcher *fetcher;
    struct sfs_wait wait;
    struct sfs_piece *each;
    size_t count, capacity;
};

/* Fetches those that it holds, and is then empty. */
int sfs_pieces_fetch(struct sfs_pieces *pieces, struct sfs_error *err);

/* Adds the pieces that put this range of the file at `out`, and copies any of the prefix. Tiny
 * blocks take less room than their pieces, so these are fetched whenever there are many. */
int sfs_plan_cut(const struct sfs_plan *plan, uint64_t offset, size_t length, char *out,
                 struct sfs_pieces *pieces, struct sfs_error *err);

/* A map's block sizes, through the memory cache. Release them with sfs_cache_release. */
struct sfs_map_sizes {
    struct sfs_cached cached;
    struct sfs_sizes sizes;
};

struct sfs_map_sizes *sfs_map_sizes_get(struct sfs_locator *locator,
                                        const struct sfs_roster_entry *map,
                                        const struct sfs_wait *wait, struct sfs_error *err);
