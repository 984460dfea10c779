/* What there is to tell of a map whose records come from several files, each with a parser of its
 * own. Not thread-safe. */
#pragma once

#include "record/parser.h"

/* Zero-initialise it. */
struct sfs_joined_files {
    size_t count;
    struct sfs_buffer header; /* of the first file that has one */
    uint64_t header_fingerprint;
    struct sfs_buffer warnings; /* as many as one file could have, each with its file's name */
    bool has_records;
    uint32_t absent_keys;
};

void sfs_joined_files_free(struct sfs_joined_files *files);

/* The parser has finished. EINVAL if its header differs from the earlier files'. */
int sfs_joined_files_add(struct sfs_joined_files *files, const struct sfs_parser *parser,
                         const char *name, struct sfs_error *err);
