/* A record format: how to find records and fields, and how to write a combined record. */
#pragma once

#include "record/recipe_parts.h"

#include <sys/types.h>

struct sfs_scanner;

struct sfs_format {
    const char *extension;
    bool text;
    /* Adds whole records from the start of `data` to the scanner's batch until that is full.
     * Returns the bytes that it is done with. */
    ssize_t (*scan)(struct sfs_scanner *scanner, struct sfs_slice data, struct sfs_error *err);
    /* Writes the value of a field that `scan` left NULL; it is never longer than its source. */
    size_t (*unescape)(const struct sfs_recipe *recipe, struct sfs_slice source, char *out);
    /* A combined record is a label, made of the key fields of the key's first record, and one
     * value for each aggregate. An empty value stands for none. */
    void (*put_label)(const struct sfs_recipe *recipe, const struct sfs_batch *batch, size_t record,
                      struct sfs_buffer *out);
    void (*put_combined)(const struct sfs_recipe *recipe, struct sfs_slice label,
                         const struct sfs_slice *values, struct sfs_buffer *out);
};

extern const struct sfs_format sfs_format_tsv, sfs_format_csv, sfs_format_jsonl, sfs_format_pairs,
    sfs_format_framed, sfs_format_files;

/* The ways in which quoting goes wrong. Both return -1. */
int sfs_fail_open_quote(struct sfs_error *err);
int sfs_fail_after_quote(char follower, struct sfs_error *err);

static inline const struct sfs_format *sfs_format_of(uint64_t id)
{
    static const struct sfs_format *const formats[] = {
        [SFS_TSV] = &sfs_format_tsv,       [SFS_CSV] = &sfs_format_csv,
        [SFS_JSONL] = &sfs_format_jsonl,   [SFS_PAIRS] = &sfs_format_pairs,
        [SFS_FRAMED] = &sfs_format_framed, [SFS_FILES] = &sfs_format_files};
    return formats[id];
}
