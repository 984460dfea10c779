/* What the tracker shows to those who watch. The work grows with nodes, shuffles, running tasks and
 * one shuffle's partitions, but never with maps. Not thread-safe. */
#pragma once

#include "messages/watching.h"
#include "tracker/leases.h"

enum { SFS_MOST_NOTES = 50 }; /* in each list about a shuffle's maps */

/* What the parts of an answer are made from. All that goes into it is copied to the region. */
struct sfs_lookout {
    const struct sfs_state *state;
    const struct sfs_leases *leases;
    uint64_t self;
    int64_t now_ms;
    struct sfs_region *region;
};

/* NULL unless the node is running and has told them. */
static inline const struct sfs_contact *
sfs_contact_with_vitals(const struct sfs_lookout *from, const struct sfs_member_state *member)
{
    const struct sfs_contact *contact = sfs_contact_find(from->leases, member->id);
    return contact && contact->vitals && member->presence == SFS__PRESENCE__ALIVE &&
                   !member->stopped
               ? contact
               : NULL;
}

static inline Sfs__Note *sfs_sight_note(const char *map, const char *text,
                                        struct sfs_region *region)
{
    Sfs__Note note = {SFS_IS(note), .map = sfs_region_text(region, map),
                      .text = sfs_region_text(region, text)};
    return SFS_KEEP(region, note);
}
