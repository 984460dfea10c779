/* Memory for the parts of one message, freed together. A failed allocation is remembered, so
 * building a message needs one sfs_region_check at its end. Zero-initialise it. */
#pragma once

#include "base/buffer.h"

struct sfs_region {
    struct sfs_region_block *blocks;
    bool failed;
};

#define SFS_AUTO_REGION SFS_AUTO(sfs_region_free)

void sfs_region_free(struct sfs_region *region);

/* These give NULL on failure. */
void *sfs_region_alloc(struct sfs_region *region, size_t size);
void *sfs_region_copy(struct sfs_region *region, const void *bytes, size_t size);
char *sfs_region_text(struct sfs_region *region, const char *text);

/* A copy of the value in the region. */
#define SFS_KEEP(region, value)                                                                    \
    ((__typeof__(value) *)sfs_region_copy(region, &(value), sizeof(value)))

/* Makes room for one more item in an array that only this function has grown. */
bool sfs_region_grow(struct sfs_region *region, void *array, size_t count, size_t item_size);

#define SFS_PUSH(region, array, count, item)                                                       \
    (sfs_region_grow(region, &(array), count, sizeof(__typeof__(*(array))))                        \
         ? (void)((array)[(count)++] = (item))                                                     \
         : (void)0)

static inline int sfs_region_check(const struct sfs_region *region, struct sfs_error *err)
{
    return region->failed ? SFS_FAIL_MEMORY(err) : 0;
}
