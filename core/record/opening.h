/* Reads what comes before a text map's first record, and learns the map's dialect from it:
 *
 *     Sales by city       a title, since it lacks a field that the settings name
 *     sep=;               a spreadsheet's hint
 *     city;amount         the header
 *
 * What it decides depends on the bytes alone, and not on how they were cut. Not thread-safe. */
#pragma once

#include "record/dialect.h"
#include "record/header.h"

enum sfs_opening_step { SFS_AT_SIGNATURE, SFS_AT_LINE_ENDS, SFS_AT_LINES, SFS_AT_RECORDS };

struct sfs_opening {
    const struct sfs_recipe *recipe;
    enum sfs_opening_step step;
    uint64_t line; /* the number of the next one */
    struct sfs_dialect dialect;
    bool has_bom;
    bool delimiter_stated;  /* by a sep= line */
    bool delimiter_guessed; /* with no name to confirm it */

    struct sfs_buffer header_line; /* in the shuffle's dialect; empty if there is none */
    struct sfs_header header;
    uint64_t titles; /* lines that were skipped unasked */

    /* Why the skipped line with the most fields is no header, in case none follows. */
    struct sfs_error likeliest_failure;
    uint32_t likeliest_fields;
};

void sfs_opening_init(struct sfs_opening *opening, const struct sfs_recipe *recipe);
void sfs_opening_free(struct sfs_opening *opening);

/* Returns the bytes that it is done with. Call it with what follows until the step is
 * SFS_AT_RECORDS, which it always reaches if `ended`. */
ssize_t sfs_opening_read(struct sfs_opening *opening, struct sfs_slice data, bool ended,
                         struct sfs_error *err);

/* The most bytes that it may want to see at once. */
size_t sfs_opening_window(const struct sfs_opening *opening);
