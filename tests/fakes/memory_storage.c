#include "fakes/memory_storage.h"

#include "base/pool.h"
#include "base/wire.h"

static struct memory_storage *memory_of(struct sfs_storage *storage)
{
    return SFS_CONTAINER(storage, struct memory_storage, storage);
}

static int load(struct sfs_storage *storage, sfs_change_fn *visit, void *context,
                struct sfs_error *err)
{
    struct sfs_cursor in = {sfs_buffer_slice(&memory_of(storage)->changes)};
    if (in.rest.length == 0)
        return SFS_FAIL(err, ENOENT, "nothing is stored");
    while (in.rest.length > 0)
        SFS_TRY(visit(context, sfs_get_bytes(&in), err));
    return 0;
}

static int add_change(void *changes, struct sfs_slice change, struct sfs_error *err)
{
    sfs_put_bytes(changes, change);
    return sfs_buffer_check(changes, err);
}

static int append(struct sfs_storage *storage, struct sfs_slice change, bool may_use_reserve,
                  struct sfs_error *err)
{
    if (memory_of(storage)->is_full && !may_use_reserve)
        return SFS_FAIL(err, ENOSPC, "the disk is full");
    return add_change(&memory_of(storage)->changes, change, err);
}

static int sync_changes(struct sfs_storage *storage, struct sfs_error *err)
{
    struct memory_storage *memory = memory_of(storage);
    if (memory->fails_sync)
        return SFS_FAIL(err, EIO, "the disk cannot sync");
    memory->durable_length = memory->changes.length;
    return 0;
}

static int snapshot(struct sfs_storage *storage, sfs_snapshot_fn *produce, void *source,
                    struct sfs_error *err)
{
    struct memory_storage *memory = memory_of(storage);
    if (memory->is_full)
        return SFS_FAIL(err, ENOSPC, "the disk is full");
    memory->changes.length = 0;
    SFS_TRY(produce(source, add_change, &memory->changes, err));
    memory->durable_length = memory->changes.length;
    return 0;
}

static bool wants_snapshot(struct sfs_storage *storage)
{
    (void)storage;
    return false;
}

static void keep_open(struct sfs_storage *storage)
{
    (void)storage;
}

void memory_storage_reset(struct memory_storage *memory)
{
    sfs_buffer_free(&memory->changes);
    *memory =
        (struct memory_storage){{load, append, sync_changes, snapshot, wants_snapshot, keep_open}};
}

void memory_storage_lose_power(struct memory_storage *memory)
{
    memory->changes.length = memory->durable_length;
}
