/* An object's id tells at which point of the tracker's history it was begun. So a tracker that runs
 * from an older copy of its state does not take the objects that it has forgotten for litter.
 *
 * From the top: 16 bits of the run's random id, 32 of the changes that the run had made durable,
 * and 16 that tell apart the uploads of one such point. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SFS_OBJECT_RUN_SHIFT = 48, SFS_OBJECT_CHANGES_SHIFT = 16 };

/* Never 0. */
static inline uint64_t sfs_object_id_at(uint64_t run_id, uint32_t changes, uint16_t serial)
{
    uint64_t run = run_id % UINT16_MAX + 1;
    return run << SFS_OBJECT_RUN_SHIFT | (uint64_t)changes << SFS_OBJECT_CHANGES_SHIFT | serial;
}

/* The highest id that a run of so many changes can have given. */
static inline uint64_t sfs_object_horizon(uint64_t run_id, uint64_t changes)
{
    return sfs_object_id_at(run_id, changes < UINT32_MAX ? (uint32_t)changes : UINT32_MAX,
                            UINT16_MAX);
}

static inline bool sfs_object_is_within(const uint64_t *horizons, size_t count, uint64_t object)
{
    while (count-- > 0)
        if ((horizons[count] ^ object) >> SFS_OBJECT_RUN_SHIFT == 0 && object <= horizons[count])
            return true;
    return false;
}
