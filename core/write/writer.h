/* Turns the bytes of one attempt into its files. It remembers its first failure, and gives it
 * from every later call. One thread at a time, though the budget may make it spill on another. */
#pragma once

#include "base/pool.h"
#include "codec/digest.h"
#include "record/recipe.h"
#include "store/store.h"

struct sfs_writer_options {
    struct sfs_recipe *recipe;
    struct sfs_store *store;
    struct sfs_footprint *footprint;
    struct sfs_pool *workers;
    uint64_t shuffle, attempt;
    const char *map; /* its name; NULL or empty if only sfs_writer_finish will tell */
};

/* What a finished writer has to tell the tracker. It lives as long as the writer. */
struct sfs_written {
    struct sfs_digest digest;
    struct sfs_buffer sizes; /* encoded */
    struct sfs_slice header;
    uint64_t header_fingerprint;
    struct sfs_slice warnings; /* lines, each with its newline; under 2 KiB in all */
    uint32_t absent_keys;      /* bit i: the map has records, and none has key field i */
};

struct sfs_writer;

/* EINVAL if `writer` names none, or one that cannot do what the settings ask. */
int sfs_writer_check_settings(const struct sfs_settings *settings, struct sfs_error *err);

struct sfs_writer *sfs_writer_new(const struct sfs_writer_options *options, struct sfs_error *err);
/* Without `keep`, removes its files. Accepts NULL. */
void sfs_writer_close(struct sfs_writer *writer, bool keep);

int sfs_writer_write(struct sfs_writer *writer, struct sfs_slice bytes, struct sfs_error *err);
/* For a map of several files: what follows has a header of its own. `name` is for warnings.
 * The writer must have been made with the map's name. */
int sfs_writer_end_file(struct sfs_writer *writer, const char *name, struct sfs_error *err);

struct sfs_block_part {
    uint32_t partition;
    uint64_t offset;
    struct sfs_slice bytes;
    uint32_t records;
};

/* For format=files, in place of records. Parts come in order, and each starts a frame. */
int sfs_writer_add_part(struct sfs_writer *writer, struct sfs_block_part part,
                        struct sfs_error *err);

/* May be called again, and then gives the same; or EINVAL, if the name is another and the records'
 * partitions depend on it. */
const struct sfs_written *sfs_writer_finish(struct sfs_writer *writer, const char *name,
                                            struct sfs_error *err);

/* 0 until the header has been read. */
uint64_t sfs_writer_header_fingerprint(struct sfs_writer *writer);
/* Thread-safe. */
uint64_t sfs_writer_spills(const struct sfs_writer *writer);
