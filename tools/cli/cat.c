#include "command.h"
#include "result.h"

#include "record/parser.h"

struct joining {
    struct sfs_parser *parser; /* finds where the header ends, which quotes may hide; or NULL */
    size_t header_length;
    size_t to_skip; /* of this partition */
};

static int ignore_records(void *context, struct sfs_batch *batch, struct sfs_error *err)
{
    (void)context, (void)batch, (void)err;
    return 0;
}

static int print_piece(void *context, struct sfs_slice bytes, struct sfs_error *err)
{
    struct joining *joining = context;
    if (joining->parser && joining->header_length == 0) {
        uint64_t fingerprint;
        SFS_TRY(sfs_parser_feed(joining->parser, bytes, err));
        joining->header_length = sfs_parser_header(joining->parser, &fingerprint).length;
    }
    size_t skipped = MIN(joining->to_skip, bytes.length);
    joining->to_skip -= skipped;
    return sfs_write_all(STDOUT_FILENO, sfs_slice_after(bytes, skipped), "the output", err);
}

static int print_partitions(const char *path, struct sfs_error *err)
{
    SFS_AUTO(sfs_result_close) struct sfs_result result = {0};
    SFS_TRY(sfs_result_open(&result, path, err));
    SFS_AUTO_RECIPE struct sfs_recipe *recipe = NULL;
    SFS_AUTO_PARSER struct sfs_parser *parser = NULL;
    if (sfs_result_has_header(&result) &&
        (!(recipe = sfs_result_recipe(&result, "0", true, err)) ||
         !(parser = sfs_parser_new(
               &(struct sfs_parser_options){recipe, SFS_STREAM_STORED, ignore_records}, err))))
        return -1;
    struct joining joining = {parser};
    struct sfs_site *site = result.job.site;
    for (size_t i = 0; i < result.parts.count; i++) {
        joining.to_skip = joining.header_length;
        SFS_TRY(site->kind->read_partition(site, result.parts.tasks[i].partition,
                                           (struct sfs_sink){print_piece, &joining}, err));
    }
    return sfs_result_check_unchanged(&result, err);
}

static int run_cat(const struct sfs_arguments *arguments)
{
    struct sfs_error err;
    const char *path = arguments->operands[0];
    return print_partitions(path, &err) < 0 ? sfs_complain(path, &err) : SFS_EXIT_DONE;
}

const struct sfs_command_line sfs_cat_command = {
    .name = "cat",
    .operands = "JOB",
    .summary = "Print all partitions in order, with one header.",
    .least_operands = 1,
    .most_operands = 1,
    .run = run_cat};
