/* A dialect is how one map spells its text. A map in another dialect than its shuffle's is mended
 * as it is written, so that everything after the parser knows only one. */
#pragma once

#include "record/recipe_parts.h"

#include <sys/types.h>

struct sfs_dialect {
    char delimiter;
    bool quoted;        /* quotes mean what they do in csv */
    bool cr_ends_lines; /* also where no LF follows */
};

/* The delimiters that a header is tried with, and how a setting spells each. */
enum { SFS_USUAL_DELIMITERS = 5 };
extern const char *const sfs_usual_delimiters[SFS_USUAL_DELIMITERS][2];

/* The one that the settings describe. */
struct sfs_dialect sfs_dialect_of(const struct sfs_recipe *recipe);
bool sfs_dialect_needs_mending(const struct sfs_recipe *recipe, struct sfs_dialect dialect);

/* A line or a record at the start of some text. */
struct sfs_line {
    struct sfs_slice content;
    size_t length;   /* with its line end; 0 if more text is needed to find that */
    bool ends_in_cr; /* with no LF right after it */
};

/* The first line, whatever quotes it has. `ended` says that no more text follows. */
struct sfs_line sfs_dialect_line(struct sfs_dialect dialect, struct sfs_slice text, bool ended);
bool sfs_is_comment(const struct sfs_recipe *recipe, struct sfs_slice text);

/* Finds the first record and, unless `out` is NULL, appends it in the shuffle's own dialect. */
int sfs_dialect_mend(const struct sfs_recipe *recipe, struct sfs_dialect dialect,
                     struct sfs_slice text, bool ended, struct sfs_line *record,
                     struct sfs_buffer *out, struct sfs_error *err);

/* Appends a value as a field of the shuffle's dialect, in quotes if it needs them. */
void sfs_dialect_put_value(const struct sfs_recipe *recipe, struct sfs_slice value,
                           struct sfs_buffer *out);
