/* What there is to know of a shuffle beyond its summary, from the caches or else from the tracker.
 * Thread-safe. */
#pragma once

#include "model/roster.h"
#include "node/catalog.h"
#include "record/recipe.h"

/* For the caller to release. It is as of *summary, which a newer one may replace. */
struct sfs_recipe *sfs_shuffle_recipe(struct sfs_shuffle *shuffle, struct sfs_summary *summary,
                                      const struct sfs_wait *wait, struct sfs_error *err);

/* What there is under one name in map/. */
struct sfs_map_facts {
    bool committed, lost, failed, being_written;
    struct sfs_map map; /* if committed; its name is the caller's string */
    uint64_t maps_version;
};

/* These two give only a committed map, and never ask. The second gives only one that is known to
 * stand, and not to be lost. */
bool sfs_map_recall(struct sfs_shuffle *shuffle, const char *name, struct sfs_map_facts *facts);
bool sfs_map_recall_leased(struct sfs_shuffle *shuffle, const char *name,
                           struct sfs_map_facts *facts);
/* With `settle`, it takes into account the closes that have returned on other nodes. */
int sfs_map_ask(struct sfs_shuffle *shuffle, const char *name, bool settle,
                struct sfs_map_facts *facts, const struct sfs_wait *wait, struct sfs_error *err);

/* The maps as of *summary, for the caller to release. If they have to be asked for, a newer summary
 * replaces that, whose stamp is 0 if they changed while their pages came. */
struct sfs_roster *sfs_shuffle_roster(struct sfs_shuffle *shuffle, struct sfs_summary *summary,
                                      const struct sfs_wait *caller, struct sfs_error *err);

/* Maps that were there when they were last listed, whether or not more have come since. Each gives
 * a roster for the caller to release, and sets its version. The first gives NULL unless a lease
 * shows that they all still stand; the second lists them anew. */
struct sfs_roster *sfs_known_maps_recall(struct sfs_shuffle *shuffle, uint64_t *maps_version);
struct sfs_roster *sfs_known_maps_renew(struct sfs_shuffle *shuffle, uint64_t *maps_version,
                                        const struct sfs_wait *caller, struct sfs_error *err);
