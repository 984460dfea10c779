/* How much of the disks each shuffle and each user takes, and the limits on that. Thread-safe. */
#pragma once

#include "volume/scratch.h"

/* Whose bytes they are. */
struct sfs_payer {
    uint64_t shuffle;
    uint32_t user;  /* its owner */
    uint64_t quota; /* the shuffle's; 0 for none */
};

struct sfs_quotas;

/* A user quota of 0 is none. */
struct sfs_quotas *sfs_quotas_new(uint64_t user_quota, struct sfs_error *err);
/* Accepts NULL. */
void sfs_quotas_free(struct sfs_quotas *quotas);

/* For what is on the disks already, so no limit applies. */
int sfs_quotas_count(struct sfs_quotas *quotas, uint64_t shuffle, uint64_t bytes,
                     struct sfs_error *err);
void sfs_quotas_refund(struct sfs_quotas *quotas, uint64_t shuffle, uint64_t bytes);
/* The store does not know who owns what it finds at a start. */
int sfs_quotas_name_owner(struct sfs_quotas *quotas, uint64_t shuffle, uint32_t user,
                          struct sfs_error *err);
uint64_t sfs_quotas_total(struct sfs_quotas *quotas);

/* What one attempt, or one copy that is being made, takes. Its temporary files become its output,
 * so only the larger of the two counts: otherwise a map that spills could use only half a quota. */
struct sfs_footprint {
    struct sfs_scratch_space scratch;
    struct sfs_quotas *quotas;
    struct sfs_payer payer;
    /* Under the lock of the quotas. */
    uint64_t temporary, output;
    bool is_handed_over;
};

void sfs_footprint_init(struct sfs_footprint *footprint, struct sfs_quotas *quotas,
                        struct sfs_disks *disks, struct sfs_payer payer);
/* EDQUOT, naming the limit and the use, if the output may not grow so. It may always shrink. */
int sfs_footprint_add_output(struct sfs_footprint *footprint, int64_t bytes, struct sfs_error *err);
/* Returns the output's bytes, which the caller now has to refund one day. Nothing more counts. */
uint64_t sfs_footprint_hand_over(struct sfs_footprint *footprint);
