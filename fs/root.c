/* The mount's top directory, and each shuffle's. */
#include "listing.h"
#include "process.h"

static int find_shuffle(struct sfs_call *call, struct sfs_shuffle *shuffle, struct sfs_found *found)
{
    return shuffle ? sfs_inode_get(call, &sfs_kind_shuffle, shuffle, 0, 0, NULL, found) : -1;
}

static int find_fixed(struct sfs_call *call, const struct sfs_kind *kind,
                      struct sfs_shuffle *shuffle, struct sfs_found *found)
{
    SFS_TRY(sfs_inode_get(call, kind, shuffle, 0, 0, NULL, found));
    found->name_lasts = true;
    return 0;
}

static int look_up_in_root(struct sfs_call *call, struct sfs_inode *root, const char *name,
                           struct sfs_found *found)
{
    (void)root;
    if (strcmp(name, ".node") == 0)
        return find_fixed(call, &sfs_kind_node_file, NULL, found);
    if (strcmp(name, ".control") == 0)
        return find_fixed(call, &sfs_kind_control, NULL, found);
    int is_spark = sfs_look_up_spark_shuffle(call, name, found);
    if (is_spark)
        return is_spark < 0 ? -1 : 0;
    SFS_AUTO_SHUFFLE struct sfs_shuffle *shuffle =
        sfs_shuffle_open(call->fs->catalog, name, &call->wait, &call->err);
    return find_shuffle(call, shuffle, found);
}

static int list_shuffle(void *listing, const char *name, uint64_t id, struct sfs_error *err)
{
    uint64_t number = sfs_inode_number(sfs_inode_key(&sfs_kind_shuffle, id, 0, 0), 0);
    return sfs_listing_add(listing, name, number, S_IFDIR, err);
}

static int list_root(struct sfs_call *call, struct sfs_inode *root, struct sfs_listing *listing)
{
    (void)root;
    SFS_TRY(sfs_listing_add_kind(listing, ".node", &sfs_kind_node_file, NULL, &call->err));
    if (call->fs->spark)
        SFS_TRY(sfs_list_spark_shuffles(call, listing));
    SFS_TRY(sfs_catalog_list(call->fs->catalog, list_shuffle, listing, &call->wait, &call->err));
    if (call->fs->spark)
        sfs_listing_sort(listing); /* Spark's shuffle hides one of ours that has its name */
    return 0;
}

static int make_shuffle(struct sfs_call *call, struct sfs_inode *root, const char *name,
                        struct sfs_found *found)
{
    (void)root;
    SFS_AUTO_SHUFFLE struct sfs_shuffle *shuffle = sfs_shuffle_create(
        call->fs->catalog, name, sfs_slice_of(call->wants_privacy ? "private=true" : ""),
        call->caller, false, &call->wait, &call->err);
    return find_shuffle(call, shuffle, found);
}

static int remove_shuffle(struct sfs_call *call, struct sfs_inode *root, const char *name)
{
    (void)root;
    struct sfs_found found;
    int is_spark = sfs_look_up_spark_shuffle(call, name, &found);
    SFS_TRY(is_spark);
    if (is_spark)
        sfs_inode_release(call->fs, found.place.inode);
    if (is_spark || sfs_check_shuffle_name(name, &call->err) < 0)
        return SFS_FAIL(&call->err, EPERM, "%s cannot be removed", name);
    SFS_AUTO_SHUFFLE struct sfs_shuffle *shuffle =
        sfs_shuffle_open(call->fs->catalog, name, &call->wait, &call->err);
    if (!shuffle || sfs_check_owner(call, shuffle) < 0)
        return -1;
    return sfs_shuffle_remove(call->fs->attempts, shuffle, true, &call->wait, &call->err);
}

const struct sfs_kind sfs_kind_root = {.name = "root",
                                       .mode = S_IFDIR | 0755,
                                       .look_up = look_up_in_root,
                                       .list = list_root,
                                       .make_directory = make_shuffle,
                                       .remove = remove_shuffle};

static int discard_bytes(struct sfs_call *call, struct sfs_handle *handle, uint64_t offset,
                         struct sfs_slice bytes)
{
    (void)call, (void)handle, (void)offset, (void)bytes;
    return 0;
}

static int read_nothing(struct sfs_call *call, struct sfs_handle *handle, struct sfs_read read)
{
    (void)handle;
    return sfs_deliver_text(call, sfs_slice_of(""), read);
}

static void free_handle(struct sfs_call *call, struct sfs_handle *handle)
{
    (void)call;
    free(handle);
}

static struct sfs_handle *open_seal(struct sfs_call *call, struct sfs_place place, int flags)
{
    (void)place, (void)flags;
    static const struct sfs_handle_kind kind = {
        .read = read_nothing, .write = discard_bytes, .release = free_handle};
    struct sfs_handle *handle = sfs_calloc(1, sizeof *handle, &call->err);
    if (handle)
        handle->kind = &kind;
    return handle;
}

/* Having an `examine` keeps the kernel from believing the size that `echo >` gave it. */
static int examine_seal(struct sfs_call *call, struct sfs_place place,
                        struct sfs_attributes *attributes)
{
    (void)call, (void)place;
    attributes->size = 0;
    return 0;
}

static const struct sfs_kind seal_kind = {.name = "sealed",
                                          .mode = S_IFREG | 0644,
                                          .examine = examine_seal,
                                          .open = open_seal,
                                          .truncate = sfs_ignore_truncation};

/* In the order that suits `rm -r`: once map/ is empty, blocks/ and reduce/ nearly are. */
static const struct sfs_kind *const shuffle_entries[] = {
    &sfs_kind_config, &sfs_kind_status, &sfs_kind_maps, &sfs_kind_blocks, &sfs_kind_reduce};

static const struct sfs_kind *entry_named(const char *name)
{
    for (size_t i = 0; i < SFS_COUNT(shuffle_entries); i++)
        if (strcmp(shuffle_entries[i]->name, name) == 0)
            return shuffle_entries[i];
    return NULL;
}

/* The kernel locks a directory for as long as a rename in it takes, which is the whole commit. So
 * `map@ANYTHING` is map/ again, under an inode and a lock of its own. */
static bool is_private_view(const char *name)
{
    return strncmp(name, SFS_VIEW_PREFIX, strlen(SFS_VIEW_PREFIX)) == 0;
}

static int look_up_in_shuffle(struct sfs_call *call, struct sfs_inode *directory, const char *name,
                              struct sfs_found *found)
{
    struct sfs_shuffle *shuffle = directory->shuffle;
    if (entry_named(name))
        return find_fixed(call, entry_named(name), shuffle, found);
    if (strcmp(name, sfs_kind_fetch.name) == 0)
        return find_fixed(call, &sfs_kind_fetch, shuffle, found);
    if (is_private_view(name))
        return sfs_inode_get(call, &sfs_kind_maps, shuffle, sfs_hash(name, strlen(name)), 0, NULL,
                             found);
    if (strcmp(name, seal_kind.name) != 0)
        return sfs_fail_not_found(call);
    SFS_TRY(sfs_shuffle_refresh(shuffle, &call->wait, &call->err));
    struct sfs_summary summary = sfs_shuffle_summary(shuffle);
    /* Removing the maps unseals, so a recursive removal that listed `sealed` would miss it. */
    bool just_emptied = summary.committed == 0 && summary.generation > 0;
    if (!summary.sealed && !(just_emptied && sfs_process_is_removing(call->thread, false)))
        return sfs_fail_not_found(call);
    return sfs_inode_get(call, &seal_kind, shuffle, 0, 0, NULL, found);
}

static int list_in_shuffle(struct sfs_call *call, struct sfs_inode *directory,
                           struct sfs_listing *listing)
{
    struct sfs_shuffle *shuffle = directory->shuffle;
    SFS_TRY(sfs_shuffle_refresh(shuffle, &call->wait, &call->err));
    if (sfs_shuffle_summary(shuffle).sealed)
        SFS_TRY(sfs_listing_add_kind(listing, seal_kind.name, &seal_kind, shuffle, &call->err));
    for (size_t i = 0; i < SFS_COUNT(shuffle_entries); i++)
        SFS_TRY(sfs_listing_add_kind(listing, shuffle_entries[i]->name, shuffle_entries[i], shuffle,
                                     &call->err));
    return 0;
}

static struct sfs_handle *create_seal(struct sfs_call *call, struct sfs_inode *directory,
                                      const char *name, int flags, struct sfs_found *found)
{
    if (strcmp(name, seal_kind.name) != 0) {
        sfs_error_set(&call->err, EPERM, "maps go in map/");
        return NULL;
    }
    if (sfs_shuffle_seal(call->fs->attempts, directory->shuffle, &call->wait, &call->err) < 0) {
        sfs_shuffle_note_error(directory->shuffle, sfs_topic(SFS_TOPIC_SEAL), &call->err);
        return NULL;
    }
    if (sfs_inode_get(call, &seal_kind, directory->shuffle, 0, 0, NULL, found) < 0)
        return NULL;
    struct sfs_handle *handle = open_seal(call, found->place, flags);
    if (!handle)
        sfs_inode_release(call->fs, found->place.inode);
    return handle;
}

static int remove_in_shuffle(struct sfs_call *call, struct sfs_inode *directory, const char *name)
{
    const struct sfs_kind *kind =
        strcmp(name, sfs_kind_fetch.name) == 0 ? &sfs_kind_fetch : entry_named(name);
    if (is_private_view(name))
        return SFS_FAIL(&call->err, EPERM, "%s is only another name for map", name);
    if (!kind)
        return sfs_shuffle_unseal(directory->shuffle, &call->wait, &call->err);
    sfs_inode_retire(call->fs, sfs_inode_key(kind, directory->key.shuffle, 0, 0));
    return 0;
}

/* Having an `examine` keeps the kernel from believing a mode that another node may change. */
static int examine_shuffle(struct sfs_call *call, struct sfs_place place,
                           struct sfs_attributes *attributes)
{
    (void)call, (void)place, (void)attributes;
    return 0;
}

const struct sfs_kind sfs_kind_shuffle = {.name = "shuffle",
                                          .mode = S_IFDIR | 0755,
                                          .examine = examine_shuffle,
                                          .look_up = look_up_in_shuffle,
                                          .list = list_in_shuffle,
                                          .create = create_seal,
                                          .remove = remove_in_shuffle};
