/* Input: a letter that picks the settings, a byte that picks the cuts, and a map's bytes.
 * Parsing, sorting and combining must give the same, warnings too, whatever the cuts and spills. */
#include "support.h"

#include "base/io.h"
#include "record/header.h"
#include "record/keys.h"
#include "record/lots.h"
#include "record/parser.h"
#include "record/partitioner.h"
#include "sort/sorter.h"
#include "store/store.h"

#include <fcntl.h>

enum { MOST_SPILLS = 3 };

static const char *const configs[] = {
    "key=2,1\norder=key\nmax_record=40",
    "combine=count,sum:2,min:2,max:2",
    "header=true\nkey=k\ncombine=first\npartitioner=spark",
    "key=0\ncombine=count",
    "order=numeric-desc\norder_by=2:desc\npartitions=3\npartitioner=range\nbound=5\nbound=-1e3",
    "format=csv\nkey=k\norder_by=v:numeric",
    "format=csv\nheader=false\nescape=\\\nkey=1,2\ncombine=count,max:3",
    "format=csv\nheader=false\nkey=0\ncombine=count\nmax_record=40",
    "format=csv\ndelimiter=;\npartitioner=field:2",
    "format=jsonl\nkey=k\ncombine=sum:v,min:v",
    "format=jsonl\nkey=1,2\ncombine=count",
    "format=jsonl\nkey=0\ncombine=count",
    "format=pairs\ncombine=sum:2",
    "format=pairs\nkey=2\norder=key-desc\nmax_record=40",
    "format=framed",
    "edition=2\nformat=csv\nkey=k\ncombine=count,sum:v\nnull=NA,-1",
    "edition=2\nformat=csv\ncombine=first\nmax_record=40",
    "edition=2\nheader=true\nkey=k\nskip=1\ncomment=#\norder=numeric\nnull=NA",
    "edition=2\nformat=csv\nheader=false\nescape=\\\ncomment=//\nmax_record=40",
    "edition=2\nformat=jsonl\nkey=a.b,k\ncombine=count,sum:a.c.v\npartitioner=spark",
    "edition=2\nformat=jsonl\nkey=k\ncombine=first\ncomment=#\nmax_record=40",
    "edition=2\nkey=1:numeric:desc\ncombine=avg:2,min:3:text,max:3:text\nnull=NA,-1",
    "edition=2\nformat=csv\nkey=k:desc,n:numeric\ncombine=max:d:text,avg:n\npartitioner=spark",
    "edition=2\nformat=jsonl\nkey=k\ncombine=top:2\norder_by=d:desc,n:numeric",
    "edition=2\nformat=jsonl\nkey=k:numeric\ncombine=avg:n,min:d:text",
    "edition=2\nformat=csv\npartitioner=random\norder=random\nseed=7\npartitions=3",
};

struct run {
    const struct sfs_recipe *recipe;
    struct sfs_sorter *sorter;
    unsigned spills_left;
    struct sfs_buffer *out;
    struct sfs_lots lots;
};

static struct sfs_budget *budget;
static struct sfs_store *store;

static int add_batch(void *context, struct sfs_batch *batch, struct sfs_error *err)
{
    struct run *run = context;
    for (size_t i = 0; i < batch->count; i++)
        batch->lots[i] = sfs_lots_draw(&run->lots);
    if (run->recipe->settings.format != SFS_FRAMED)
        SFS_TRY(run->recipe->partitioner->assign(run->recipe, batch, err));
    SFS_TRY(sfs_batch_check_numbers(run->recipe, batch, err));
    REQUIRE(sfs_sorter_add(run->sorter, batch, err) == 0);
    if (run->spills_left > 0) {
        run->spills_left--;
        REQUIRE(sfs_sorter_shrink(run->sorter, err) == 0);
    }
    return 0;
}

static int collect(void *context, uint32_t partition, struct sfs_slice key, struct sfs_slice body,
                   struct sfs_error *err)
{
    (void)key;
    struct run *run = context;
    REQUIRE(partition < run->recipe->settings.partitions);
    sfs_put_number(run->out, partition);
    sfs_put_bytes(run->out, body);
    return sfs_buffer_check(run->out, err);
}

static int feed(struct sfs_parser *parser, struct sfs_slice map, size_t step, struct sfs_error *err)
{
    while (map.length > 0) {
        struct sfs_slice piece = take_bytes(&map, step);
        SFS_AUTO_FREE char *copy = exact_copy(piece);
        SFS_TRY(sfs_parser_feed(parser, (struct sfs_slice){copy, piece.length}, err));
    }
    return sfs_parser_finish(parser, err);
}

/* Whether the map is accepted. */
static bool shuffle(struct run run, struct sfs_slice map, size_t step)
{
    struct sfs_error err;
    struct sfs_claim claim = {0};
    sfs_claim_open(&claim, budget);
    struct sfs_sorter_options options = {run.recipe, SFS_SORT_BY_PARTITION, &claim, &store->scratch,
                                         .finishes = true};
    if (sfs_recipe_computes(run.recipe))
        options.mode = run.recipe->combiner_count ? SFS_SORT_COMBINING : SFS_SORT_BY_KEY;
    run.sorter = sfs_sorter_new(&options, &err);
    struct sfs_parser_options parsing = {run.recipe, SFS_STREAM_MAP, add_batch,
                                         &run,       &claim,         &store->scratch};
    struct sfs_parser *parser = sfs_parser_new(&parsing, &err);
    REQUIRE(run.sorter && parser);

    bool accepted = feed(parser, map, step, &err) == 0;
    REQUIRE(accepted ? sfs_sorter_drain(run.sorter, collect, &run, &err) == 0 : err.code == EINVAL);

    if (accepted) {
        struct sfs_slice warnings = sfs_parser_warnings(parser);
        REQUIRE(warnings.length < 2 * SFS_KIB);
        sfs_put_bytes(run.out, warnings);
        uint64_t fingerprint;
        REQUIRE(sfs_header_for_output(run.recipe, sfs_parser_header(parser, &fingerprint), run.out,
                                      &err) == 0);
    }

    sfs_parser_free(parser);
    sfs_sorter_free(run.sorter);
    REQUIRE(claim.held == 0);
    sfs_claim_close(&claim);
    return accepted;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct sfs_error err;
    if (!budget) {
        budget = sfs_budget_new(64 * SFS_MIB, &err);
        store = sfs_store_open(&(struct sfs_store_options){work_directory()}, &err);
        REQUIRE(budget && store);
    }

    struct sfs_slice input = {(const char *)data, size};
    const char *config = configs[(take_byte(&input) - 'a') % SFS_COUNT(configs)];
    unsigned cuts = take_byte(&input);
    SFS_AUTO_RECIPE struct sfs_recipe *recipe = sfs_recipe_new(sfs_slice_of(config), &err);
    REQUIRE(recipe);

    SFS_AUTO_BUFFER struct sfs_buffer whole = {0};
    SFS_AUTO_BUFFER struct sfs_buffer cut = {0};
    bool accepted = shuffle((struct run){recipe, NULL, 0, &whole}, input, SIZE_MAX);
    struct run spilling = {recipe, NULL, accepted ? MOST_SPILLS : 0, &cut};
    REQUIRE(shuffle(spilling, input, cuts % 32 + 1) == accepted);
    REQUIRE(same_bytes(&whole, &cut));
    return 0;
}
