/* JOB/reduce. */
#include "base/text.h"
#include "content.h"
#include "listing.h"
#include "process.h"
#include "record/format.h"

#include <stdio.h>

struct reduce_view {
    struct sfs_summary summary;
    struct sfs_numbering names;
    char incomplete_name[32];
};

static struct reduce_view view_of(struct sfs_shuffle *shuffle)
{
    struct sfs_summary summary = sfs_shuffle_summary(shuffle);
    struct reduce_view view = {
        .summary = summary,
        .names = {.set = sfs_content_set(&(struct sfs_content){shuffle, .identity = summary.stamp}),
                  .count = summary.partitions,
                  .width = 5 + (summary.partitions > 100000) + (summary.partitions > 1000000),
                  .extension = sfs_format_of(summary.format)->extension}};
    (void)snprintf(view.incomplete_name, sizeof view.incomplete_name, "part-incomplete.%s",
                   view.names.extension);
    view.names.are_folders = summary.format == SFS_FILES;
    if (view.names.are_folders)
        view.names.set = sfs_partition_folder_set(shuffle);
    return view;
}

static bool parse_partition(const struct reduce_view *view, const char *name, uint32_t *partition)
{
    uint64_t number;
    if (sfs_parse_plain_count(sfs_slice_of(name), &number)) {
        *partition = (uint32_t)number;
        return number < view->summary.partitions;
    }
    if (strncmp(name, "part-", 5) != 0)
        return false;
    char expected[SFS_NAME_SIZE];
    *partition = (uint32_t)strtoul(name + 5, NULL, 10);
    sfs_numbered_name(&view->names, *partition, expected);
    return *partition < view->summary.partitions && strcmp(expected, name) == 0;
}

static int look_up_partition(struct sfs_call *call, struct sfs_inode *directory, const char *name,
                             struct sfs_found *found)
{
    struct sfs_shuffle *shuffle = directory->shuffle;
    /* A glob would pass over a folder whose look-up fails, and these need no tracker. */
    struct sfs_summary known = sfs_shuffle_summary(shuffle);
    if (known.format != SFS_FILES || !known.settings_fixed)
        SFS_TRY(
            sfs_shuffle_settle_partitions(call->fs->attempts, shuffle, &call->wait, &call->err));
    struct reduce_view view = view_of(shuffle);
    if (view.names.are_folders)
        return sfs_find_partition_folder(call, shuffle, name, found);
    struct sfs_content content = {shuffle, .identity = view.summary.stamp};
    if (parse_partition(&view, name, &content.first))
        return sfs_find_content(call, &content, found);
    if (strcmp(name, view.incomplete_name) != 0 ||
        (view.summary.complete && !sfs_process_is_removing(call->thread, false)))
        return sfs_fail_not_found(call);
    return sfs_inode_get(call, &sfs_kind_incomplete, shuffle, 0, 0, NULL, found);
}

static int list_partitions(struct sfs_call *call, struct sfs_inode *directory,
                           struct sfs_listing *listing)
{
    struct sfs_shuffle *shuffle = directory->shuffle;
    SFS_TRY(sfs_shuffle_settle_partitions(call->fs->attempts, shuffle, &call->wait, &call->err));
    struct reduce_view view = view_of(shuffle);
    /* Each folder has a file that cannot be opened, so that no filter on `part` avoids them all. */
    if (!view.summary.complete && !view.names.are_folders)
        return sfs_listing_add_kind(listing, view.incomplete_name, &sfs_kind_incomplete, shuffle,
                                    &call->err);
    listing->numbered = view.names;
    if (view.summary.list_empty || !view.summary.complete)
        return 0;
    struct sfs_wait wait = sfs_runtime_wait(call->fs->runtime, &call->wait);
    SFS_AUTO_TOTALS struct sfs_totals *totals =
        sfs_totals_get(call->fs->reading, shuffle, true, &wait, &call->err);
    if (!totals)
        return -1;
    /* Where it is not known which are empty, all are listed, and reading them fails. */
    if (!totals->exact || totals->stamp != view.summary.stamp)
        return 0;
    listing->numbered.count = MAX(totals->count, 1);
    if (totals->count > 0)
        listing->numbered.only = SFS_TAKE(totals);
    return 0;
}

static int forget_partition(struct sfs_call *call, struct sfs_inode *directory, const char *name)
{
    struct reduce_view view = view_of(directory->shuffle);
    struct sfs_content content = {directory->shuffle, .identity = view.summary.stamp};
    if (view.names.are_folders)
        sfs_forget_partition_folder(call, directory->shuffle, name);
    else if (parse_partition(&view, name, &content.first))
        sfs_file_forget(call->fs->reading, &content);
    return 0;
}

const struct sfs_kind sfs_kind_reduce = {.name = "reduce",
                                         .mode = S_IFDIR | 0755,
                                         .look_up = look_up_partition,
                                         .list = list_partitions,
                                         .remove = forget_partition};
