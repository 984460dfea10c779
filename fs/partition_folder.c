/* JOB/reduce/part=R of format=files, and the files in it.
 *
 * Globs pass in silence over a folder that they cannot list and a file that they cannot examine,
 * which would lose rows. So those two steps do not fail here: they give a file that cannot be
 * opened. */
#include "content.h"
#include "listing.h"
#include "node/partition_files.h"

#include <stdio.h>

#define INCOMPLETE "part-incomplete."
#define UNREADABLE "part-unreadable."

/* Whatever glob would find the real files must find one of these. */
static const char *const usual_extensions[] = {"parquet", "arrow", "feather", "ipc",   "orc",
                                               "avro",    "csv",   "json",    "jsonl", "gz"};

static const struct sfs_kind folder_kind, file_kind;

/* Files: members, by partition, of an inode for each name and stamp. */

static uint64_t hash_of(const char *name)
{
    return sfs_hash(name, strlen(name));
}

static int find_file(struct sfs_call *call, struct sfs_place place, struct sfs_content *file)
{
    struct sfs_inode *inode = place.inode;
    *file = (struct sfs_content){inode->shuffle, NULL, inode->key.item, place.member - 1};
    if (sfs_partition_find_file(call->fs->reading, file, inode->name, &call->wait, &call->err) == 0)
        return 0;
    if (call->err.code == ENODATA)
        call->err.code = ESTALE;
    return -1;
}

static void describe(const struct sfs_content *file, struct sfs_attributes *attributes)
{
    attributes->size = file->file.length;
    attributes->time_ns = sfs_shuffle_summary(file->shuffle).last_commit_ns;
    attributes->lasting = true;
}

static int examine_file(struct sfs_call *call, struct sfs_place place,
                        struct sfs_attributes *attributes)
{
    struct sfs_content file;
    SFS_TRY(find_file(call, place, &file));
    describe(&file, attributes);
    return 0;
}

static int refuse_writing(struct sfs_call *call)
{
    return SFS_FAIL(&call->err, EACCES, "the file is read-only");
}

static int truncate_file(struct sfs_call *call, struct sfs_inode *inode, uint64_t size)
{
    (void)inode, (void)size;
    return refuse_writing(call);
}

static struct sfs_handle *open_file(struct sfs_call *call, struct sfs_place place, int flags)
{
    struct sfs_content file;
    if ((sfs_opens_to_write(flags) ? refuse_writing(call) : find_file(call, place, &file)) < 0)
        return NULL;
    return sfs_open_content(call, &file);
}

static const struct sfs_kind file_kind = {.name = "file of a partition",
                                          .mode = S_IFREG | 0444,
                                          .examine = examine_file,
                                          .open = open_file,
                                          .truncate = truncate_file};

/* Folders */

static uint32_t number_of(const struct sfs_inode *folder)
{
    return (uint32_t)folder->key.extra - 1;
}

static int settle(struct sfs_call *call, const struct sfs_inode *folder,
                  struct sfs_content *partition)
{
    struct sfs_shuffle *shuffle = folder->shuffle;
    SFS_TRY(sfs_shuffle_settle_partitions(call->fs->attempts, shuffle, &call->wait, &call->err));
    *partition =
        (struct sfs_content){shuffle, NULL, sfs_shuffle_summary(shuffle).stamp, number_of(folder)};
    return 0;
}

static uint64_t topic_of(const struct sfs_inode *folder)
{
    return sfs_inode_number(sfs_partition_folder_set(folder->shuffle), number_of(folder) + 1);
}

/* What stands for the files after the call's failure. NULL if the caller has gone. */
static const struct sfs_kind *stand_in_for(struct sfs_call *call, const struct sfs_inode *folder)
{
    if (call->err.code == EINTR)
        return NULL;
    if (call->err.code == ENODATA)
        return &sfs_kind_incomplete;
    sfs_shuffle_note_error(folder->shuffle, topic_of(folder), &call->err);
    return &sfs_kind_unreadable;
}

static int look_up_file(struct sfs_call *call, struct sfs_inode *folder, const char *name,
                        struct sfs_found *found)
{
    if (strncmp(name, INCOMPLETE, strlen(INCOMPLETE)) == 0)
        return sfs_inode_get(call, &sfs_kind_incomplete, folder->shuffle, 0, 0, NULL, found);
    if (strncmp(name, UNREADABLE, strlen(UNREADABLE)) == 0)
        return sfs_inode_get(call, &sfs_kind_unreadable, folder->shuffle, 0, 0, NULL, found);
    if (!sfs_is_partition_file_name(name))
        return sfs_fail_not_found(call);
    struct sfs_content file;
    if (settle(call, folder, &file) < 0 ||
        sfs_partition_find_file(call->fs->reading, &file, name, &call->wait, &call->err) < 0) {
        const struct sfs_kind *kind = call->err.code == ENOENT ? NULL : stand_in_for(call, folder);
        return kind ? sfs_inode_get(call, kind, folder->shuffle, 0, 0, NULL, found) : -1;
    }
    SFS_TRY(sfs_inode_get(call, &file_kind, folder->shuffle, file.identity, hash_of(name), name,
                          found));
    found->place.member = file.first + 1;
    found->attributes = sfs_default_attributes(call->fs, found->place);
    describe(&file, &found->attributes);
    return 0;
}

struct filling {
    struct sfs_listing *listing;
    struct sfs_content partition;
};

static int list_file(void *context, const char *name, struct sfs_error *err)
{
    const struct filling *filling = context;
    const struct sfs_content *partition = &filling->partition;
    struct sfs_inode_key key = sfs_inode_key(&file_kind, sfs_shuffle_id(partition->shuffle),
                                             partition->identity, hash_of(name));
    return sfs_listing_add(filling->listing, name, sfs_inode_number(key, partition->first + 1),
                           S_IFREG, err);
}

static int list_files(struct sfs_call *call, struct sfs_inode *folder, struct sfs_listing *listing)
{
    struct filling filling = {listing};
    if (settle(call, folder, &filling.partition) == 0 &&
        sfs_partition_list_files(call->fs->reading, &filling.partition, list_file, &filling,
                                 &call->wait, &call->err) == 0) {
        sfs_shuffle_withdraw_error(folder->shuffle, topic_of(folder));
        return 0;
    }
    sfs_listing_clear(listing);
    const struct sfs_kind *kind = stand_in_for(call, folder);
    const char *stem = kind == &sfs_kind_incomplete ? INCOMPLETE : UNREADABLE;
    for (size_t i = 0; kind && i < SFS_COUNT(usual_extensions); i++) {
        char name[SFS_NAME_SIZE];
        (void)snprintf(name, sizeof name, "%s%s", stem, usual_extensions[i]);
        SFS_TRY(sfs_listing_add_kind(listing, name, kind, folder->shuffle, &call->err));
    }
    return kind ? 0 : -1;
}

/* The kernel drops its own copy, which is the only one that lasts. */
static int forget_file(struct sfs_call *call, struct sfs_inode *folder, const char *name)
{
    (void)call, (void)folder, (void)name;
    return 0;
}

struct sfs_inode_key sfs_partition_folder_set(struct sfs_shuffle *shuffle)
{
    return sfs_inode_key(&folder_kind, sfs_shuffle_id(shuffle), 0, 0);
}

static int examine_folder(struct sfs_call *call, struct sfs_place place,
                          struct sfs_attributes *attributes)
{
    (void)call;
    const struct sfs_inode *folder = place.inode;
    attributes->number =
        sfs_inode_number(sfs_partition_folder_set(folder->shuffle), number_of(folder) + 1);
    attributes->time_ns =
        sfs_shuffle_summary(folder->shuffle).last_commit_ns ?: attributes->time_ns;
    return 0;
}

static const struct sfs_kind folder_kind = {.name = "partition's folder",
                                            .mode = S_IFDIR | 0755,
                                            .examine = examine_folder,
                                            .look_up = look_up_file,
                                            .list = list_files,
                                            .remove = forget_file};

/* The kernel lets a folder have only one name, so part=R and R are two inodes. */
static bool parse_folder(struct sfs_shuffle *shuffle, const char *name, struct sfs_inode_key *key)
{
    size_t prefix = strlen(SFS_PARTITION_PREFIX);
    bool is_listed = strncmp(name, SFS_PARTITION_PREFIX, prefix) == 0;
    uint64_t number;
    if (!sfs_parse_plain_count(sfs_slice_of(is_listed ? name + prefix : name), &number) ||
        number >= sfs_shuffle_summary(shuffle).partitions)
        return false;
    *key = sfs_inode_key(&folder_kind, sfs_shuffle_id(shuffle), is_listed, number + 1);
    return true;
}

int sfs_find_partition_folder(struct sfs_call *call, struct sfs_shuffle *shuffle, const char *name,
                              struct sfs_found *found)
{
    struct sfs_inode_key key;
    if (!parse_folder(shuffle, name, &key))
        return sfs_fail_not_found(call);
    SFS_TRY(sfs_inode_get(call, &folder_kind, shuffle, key.item, key.extra, NULL, found));
    return examine_folder(call, found->place, &found->attributes);
}

void sfs_forget_partition_folder(struct sfs_call *call, struct sfs_shuffle *shuffle,
                                 const char *name)
{
    struct sfs_inode_key key;
    if (parse_folder(shuffle, name, &key))
        sfs_inode_retire(call->fs, key);
}
