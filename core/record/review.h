/* Finds what is odd about a text map that was accepted: what may be meant, but more often is a
 * mistake. To stay cheap, it looks closely only at the first records and the last one. */
#pragma once

#include "record/opening.h"
#include "record/scanner.h"

/* Zero-initialise it. */
struct sfs_review {
    uint64_t records;
    struct sfs_buffer first_records; /* the last of them may be cut short */
    bool cut_short;
    uint64_t repeated_header_line, repeated_bom_line; /* the first; 0 if there is none */
    uint64_t last_line;
    const char *last_record_oddity; /* NULL if it has none */

    struct sfs_buffer warnings; /* lines; under 2 KiB in all */
    uint32_t absent_keys;
};

void sfs_review_free(struct sfs_review *review);

/* Call it with each batch that has records. */
void sfs_review_note(struct sfs_review *review, const struct sfs_opening *opening,
                     const struct sfs_scanner *scanner);
/* Fills `warnings` and `absent_keys`. */
int sfs_review_finish(struct sfs_review *review, const struct sfs_opening *opening,
                      const struct sfs_scanner *scanner, struct sfs_error *err);
