/* Turns a stream, cut at any bytes, into batches of records. Not thread-safe. After a failure it
 * can only be freed. */
#pragma once

#include "base/budget.h"
#include "record/recipe.h"

typedef int sfs_batch_fn(void *context, struct sfs_batch *batch, struct sfs_error *err);

enum sfs_stream {
    SFS_STREAM_MAP,      /* what a user writes: in any dialect, and held to max_record */
    SFS_STREAM_STORED,   /* the maps' header, if any, then blocks of such records */
    SFS_STREAM_COMBINED, /* blocks of combined records */
};

struct sfs_parser_options {
    const struct sfs_recipe *recipe; /* borrowed */
    enum sfs_stream stream;
    sfs_batch_fn *sink;
    void *context;
    /* A record that spans pieces is charged to the claim, or waits in the scratch directory.
     * With a NULL claim, memory has no limit. */
    struct sfs_claim *claim;
    struct sfs_scratch_space *scratch;
};

struct sfs_parser;

struct sfs_parser *sfs_parser_new(const struct sfs_parser_options *options, struct sfs_error *err);
void sfs_parser_free(struct sfs_parser *parser);
SFS_DEFINE_SCOPED(sfs_parser, sfs_parser_free)
#define SFS_AUTO_PARSER SFS_AUTO(sfs_parser_free_scoped)

int sfs_parser_feed(struct sfs_parser *parser, struct sfs_slice piece, struct sfs_error *err);
int sfs_parser_finish(struct sfs_parser *parser, struct sfs_error *err);

/* The header line, empty until it has been read. *fingerprint is then 0. */
struct sfs_slice sfs_parser_header(const struct sfs_parser *parser, uint64_t *fingerprint);
/* Whether the records so far were stored as they were written. */
bool sfs_parser_is_verbatim(const struct sfs_parser *parser);

/* Of a finished map: lines that tell what is odd about it, which live as long as the parser. */
struct sfs_slice sfs_parser_warnings(const struct sfs_parser *parser);
bool sfs_parser_has_text_records(const struct sfs_parser *parser);
/* Of a finished map that has records: a bit for each key field that none of them has. */
uint32_t sfs_parser_absent_keys(const struct sfs_parser *parser);
