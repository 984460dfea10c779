#include "command.h"
#include "destination.h"
#include "hive.h"

#include "base/pool.h"

static int write_drafts(struct sfs_result *result, const char *drafts, bool by_key,
                        struct sfs_error *err)
{
    result->job.output = result->job.drafts = drafts;
    SFS_TRY(by_key ? sfs_hive_write(result, drafts, err)
                   : sfs_job_perform_all(&result->job, &result->parts, MAX(sfs_core_count(), 2), 0,
                                         err));
    return sfs_result_check_unchanged(result, err);
}

/* Nothing shows in the folder until all is written, so after a failure it is as good as empty. */
static int export(const char *path, const char *folder, bool by_key, struct sfs_error *err)
{
    SFS_AUTO(sfs_result_close) struct sfs_result result = {0};
    SFS_AUTO(sfs_destination_close) struct sfs_destination output = SFS_NO_DESTINATION;
    SFS_TRY(sfs_result_open(&result, path, err));
    SFS_TRY(sfs_destination_open(&output, folder, &result.settings, false, err));
    int outcome = sfs_destination_make_drafts(&output, err) ?: write_drafts(&result, output.drafts, by_key, err) ?: sfs_destination_publish_drafts(&output, err) ?: sfs_destination_succeed(&output, err);
    sfs_discard(output.fd, SFS_WORK_FOLDER);
    return outcome;
}

static int run_export(const struct sfs_arguments *arguments)
{
    struct sfs_error err;
    const char *path = arguments->operands[0];
    return export(path, arguments->operands[1], sfs_flag_value(arguments, "by-key"), &err) < 0
               ? sfs_complain(path, &err)
               : SFS_EXIT_DONE;
}

const struct sfs_command_line sfs_export_command = {
    .name = "export",
    .operands = "JOB DIR [--by-key]",
    .summary = "Copy the partitions into a new folder, and then make _SUCCESS.",
    .least_operands = 2,
    .most_operands = 2,
    .flags =
        (const struct sfs_option_help[]){
            {"by-key", NULL, "write DIR/FIELD=VALUE/part.EXT for each key, as Hive does"}, {0}},
    .run = run_export};
