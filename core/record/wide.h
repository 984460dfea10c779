/* Exact decimal sums that do not fit 64 bits. A sum has only the digits that its terms have needed
 * so far, since a few hundred are possible and a few dozen are usual. */
#pragma once

#include "record/number.h"

enum {
    /* Every finite double is a term, even with all the digits of its exact value. */
    SFS_TERM_DIGITS = 309,
    SFS_TERM_PLACES = 1074,
    SFS_SUM_DIGITS = SFS_TERM_DIGITS + 20, /* for as many terms as can be counted */
};

struct sfs_wide {
    int16_t low,
        high;        /* limbs[0] is worth 10^(18 low); the last, 10^(18 high), takes only carries */
    int64_t limbs[]; /* each with its own sign */
};

/* The bytes that `sum`, which may be NULL, needs in order to take a term; 0 if it has them. */
size_t sfs_wide_size_for(const struct sfs_wide *sum, const struct sfs_number *term);
/* Fills so many bytes with the same sum, or with zero. */
void sfs_wide_widen(struct sfs_wide *wider, const struct sfs_wide *sum,
                    const struct sfs_number *term);

/* The sum must have been widened for the term, which must be within the limits above. */
void sfs_wide_add(struct sfs_wide *sum, const struct sfs_number *term);
/* Any sum has room for these. */
void sfs_wide_add_small(struct sfs_wide *sum, struct sfs_small small);

/* `places` is at most those of a term that it was widened for, or 18. */
void sfs_wide_print(const struct sfs_wide *sum, unsigned places, struct sfs_buffer *out);
