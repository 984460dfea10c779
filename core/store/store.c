#include "store/store.h"

#include "base/descriptors.h"
#include "store/assembly.h"
#include "store/blocks.h"
#include "store/holdings.h"
#include "store/recovery.h"

enum { MOST_DESCRIPTORS = 8192 };

/* A further disk that cannot be read loses only its own maps. */
static int recover_disks(struct sfs_store *store, struct sfs_error *err)
{
    for (size_t i = 0; i < store->disks.count; i++) {
        struct sfs_disk *disk = store->disks.each[i];
        if (disk->state == SFS_DISK_FAILED || sfs_store_recover(store, disk, err) == 0)
            continue;
        if (i == 0 || err->code == ENOMEM || err->code == EMFILE || err->code == ENOTSUP)
            return -1;
        sfs_disk_mark(disk, SFS_DISK_FAILED, err);
        sfs_holdings_mark_disk(store, disk, true);
        sfs_scope_close(&(int){sfs_take_fd(&disk->fd)});
    }
    return 0;
}

static int open_store(struct sfs_store *store, struct sfs_error *err)
{
    store->descriptors =
        sfs_cache_new(MIN(sfs_descriptor_shares().store, MOST_DESCRIPTORS), NULL, err);
    if (!store->descriptors || !(store->holdings = sfs_holdings_new(err)) ||
        !(store->quotas = sfs_quotas_new(store->options.user_quota, err)))
        return -1;
    SFS_TRY(sfs_store_assemble(store, err));
    store->home = store->disks.each[0];
    return recover_disks(store, err);
}

struct sfs_store *sfs_store_open(const struct sfs_store_options *options, struct sfs_error *err)
{
    struct sfs_store *store = sfs_calloc(1, sizeof *store, err);
    if (!store)
        return NULL;
    *store = (struct sfs_store){.source = sfs_local_blocks,
                                .options = *options,
                                .disks = SFS_NO_DISKS,
                                .scratch = {&store->disks}};
    if (open_store(store, err) == 0)
        return store;
    sfs_error_prefix(err, "cannot open the store %s", options->path);
    sfs_store_close(store);
    return NULL;
}

void sfs_store_close(struct sfs_store *store)
{
    if (!store)
        return;
    sfs_holdings_free(store->holdings);
    sfs_quotas_free(store->quotas);
    sfs_cache_free(store->descriptors);
    sfs_disks_clear(&store->disks);
    free(store);
}

bool sfs_store_examine_disks(struct sfs_store *store)
{
    bool has_changed = false;
    for (size_t i = 0; i < store->disks.count; i++) {
        struct sfs_disk *disk = store->disks.each[i];
        bool was_sound = disk->state == SFS_DISK_SOUND, had_failed = disk->state == SFS_DISK_FAILED;
        sfs_disk_examine(disk, SFS_IDENTITY_FILE);
        if (!was_sound && disk->state == SFS_DISK_SOUND)
            sfs_holdings_clear_leftovers(store, disk);
        if (had_failed == (disk->state == SFS_DISK_FAILED))
            continue;
        sfs_holdings_mark_disk(store, disk, !had_failed);
        has_changed = true;
    }
    return has_changed;
}

struct saving {
    const struct sfs_store *store;
    struct sfs_identity identity;
};

static int save_identity(void *context, struct sfs_disk *disk, struct sfs_error *err)
{
    struct saving *saving = context;
    saving->identity.is_further_disk = disk != saving->store->home;
    return sfs_identity_save(disk->fd, &saving->identity, err);
}

int sfs_store_save_identity(struct sfs_store *store, struct sfs_identity identity,
                            struct sfs_error *err)
{
    return sfs_disks_write_all(&store->disks, save_identity, &(struct saving){store, identity},
                               err);
}

static int sync_identity(void *context, struct sfs_disk *disk, struct sfs_error *err)
{
    (void)context;
    return sfs_identity_sync(disk->fd, err);
}

int sfs_store_sync_identity(struct sfs_store *store, struct sfs_error *err)
{
    return sfs_disks_write_all(&store->disks, sync_identity, NULL, err);
}
