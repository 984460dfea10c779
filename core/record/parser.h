/* Turns a stream, cut at any bytes, into batches of records. Not thread-safe. After a failure it
 * can only be freed. */
#pragma once

#include "base/budget.h"
#include "record/recipe.h"

typedef int sfs_batch_fn(void *context, struct sfs_batch *batch, struct sfs_error *err);

enum sfs_stream {
    SFS_STREAM_MAP,      /* what a user writes: it may have a BOM, and is held to max_record */
    SFS_STREAM_STORED,   /* the maps' header, if any, then blocks of such records */
    SFS_STREAM_COMBINED, /* blocks of combined records */
};

struct sfs_parser;

/* Borrows the recipe. A record that spans pieces is charged to `claim`, which may be NULL. */
struct sfs_parser *sfs_parser_new(const struct sfs_recipe *recipe, enum sfs_stream stream,
                                  struct sfs_claim *claim, sfs_batch_fn *sink, void *context,
                                  struct sfs_error *err);
void sfs_parser_free(struct sfs_parser *parser);
SFS_DEFINE_SCOPED(sfs_parser, sfs_parser_free)
#define SFS_AUTO_PARSER SFS_AUTO(sfs_parser_free_scoped)

int sfs_parser_feed(struct sfs_parser *parser, struct sfs_slice piece, struct sfs_error *err);
int sfs_parser_finish(struct sfs_parser *parser, struct sfs_error *err);

/* The header line, empty until it has been read. *fingerprint is then 0. */
struct sfs_slice sfs_parser_header(const struct sfs_parser *parser, uint64_t *fingerprint);
