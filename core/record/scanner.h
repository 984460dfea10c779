/* Finds whole records and the recipe's fields in a range of bytes. Not thread-safe. */
#pragma once

#include "record/format.h"

#define SFS_NO_POSITION UINT32_MAX

struct sfs_wanted {
    uint32_t position; /* counted from 1 */
    uint32_t column;   /* where it goes among a record's fields */
};

enum sfs_shape {
    SFS_SHAPE_INPUT,    /* as users write them */
    SFS_SHAPE_COMBINED, /* the key fields, then the aggregates */
};

struct sfs_scanner {
    const struct sfs_recipe *recipe;
    enum sfs_shape shape;
    struct sfs_wanted *wanted; /* by position, ending with SFS_NO_POSITION */
    uint64_t whole_columns;    /* a bit for each column that is the whole record */
    uint64_t named_columns;    /* a bit for each that is found by its JSON name */
    uint64_t name_initials;    /* of their names, to pass over most other members quickly */
    uint64_t path_columns;     /* a bit for each named column that may be a path */
    uint64_t seen_columns;     /* a bit for each that some JSON record has had */
    bool clears_nulls;         /* whether numbers may be markers of the setting `null` */
    bool unifies_keys;
    size_t batch_limit;
    uint64_t max_record, max_key;
    uint64_t line;    /* the number of the next one */
    bool has_scanned; /* whether an earlier batch had records */

    /* Of delimited records. */
    uint32_t least_fields, most_fields; /* any other count is irregular */
    uint32_t header_fields;             /* 0 with no header */
    uint32_t trailing_fields;           /* empty ones that each has beyond the header's */
    bool fields_optional; /* a record may lack wanted fields, which are left as they are */
    bool delimiter_guessed;
    uint64_t short_records, first_short_line;

    size_t columns, batch_room;
    struct sfs_batch *batch; /* NULL while it rests */
};

/* A scanner that wants no fields yet. It borrows the recipe. */
struct sfs_scanner *sfs_scanner_new(const struct sfs_recipe *recipe, size_t columns,
                                    size_t batch_limit, struct sfs_error *err);
void sfs_scanner_free(struct sfs_scanner *scanner);
SFS_DEFINE_SCOPED(sfs_scanner, sfs_scanner_free)
#define SFS_AUTO_SCANNER SFS_AUTO(sfs_scanner_free_scoped)

/* Wants the recipe's columns. `positions` gives those that are header names, else is NULL. */
void sfs_scanner_want(struct sfs_scanner *scanner, enum sfs_shape shape, const uint32_t *positions);

/* Refills the batch. Returns the bytes that it is done with; 0 if it needs more. */
ssize_t sfs_scanner_scan(struct sfs_scanner *scanner, struct sfs_slice data, struct sfs_error *err);

/* Frees the batch until the next scan, since most open maps are idle and the budget counts them. */
void sfs_scanner_rest(struct sfs_scanner *scanner);

/* Adds "line N" or "record N" to an error, and returns -1. */
int sfs_fail_at(const struct sfs_recipe *recipe, uint64_t line, struct sfs_error *err);
int sfs_fail_too_long(const struct sfs_recipe *recipe, struct sfs_error *err);
int sfs_scanner_fail_too_long(const struct sfs_scanner *scanner, uint64_t line,
                              struct sfs_error *err);

static inline uint64_t sfs_initial_bit(char initial)
{
    return UINT64_C(1) << (initial & 63);
}

/* A text record without its line end. */
static inline struct sfs_slice sfs_line_content(struct sfs_slice record)
{
    record.length--;
    if (record.length > 0 && record.bytes[record.length - 1] == '\r')
        record.length--;
    return record;
}

/* For formats: fills every column that wants this position, and returns the next wanted. */
static inline const struct sfs_wanted *sfs_fill_columns(const struct sfs_wanted *wanted,
                                                        struct sfs_field *fields,
                                                        struct sfs_slice value,
                                                        struct sfs_slice source)
{
    uint32_t position = wanted->position;
    do {
        fields[wanted->column].value = value;
        fields[wanted->column].source = source;
    } while ((++wanted)->position == position);
    return wanted;
}
