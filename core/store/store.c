#include "store/store.h"

#include "base/descriptors.h"
#include "base/io.h"
#include "store/blocks.h"
#include "store/holdings.h"
#include "store/recovery.h"

#include <sys/file.h>
#include <sys/stat.h>

enum { MOST_DESCRIPTORS = 8192, LOCK_WAIT_MS = 2000 };

static int make_directories(const char *path, struct sfs_error *err)
{
    SFS_AUTO_FREE char *partial = sfs_slice_copy(sfs_slice_of(path), err);
    if (!partial)
        return -1;
    for (char *slash = partial; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(partial, 0777) < 0 && errno != EEXIST)
            return SFS_FAIL_ERRNO(err, "cannot make the directory %s", partial);
        *slash = '/';
    }
    return sfs_make_directory(AT_FDCWD, path, err);
}

static int load_or_make_identity(struct sfs_store *store, struct sfs_error *err)
{
    if (sfs_identity_load(store->root_fd, &store->identity, err) == 0)
        return 0;
    if (err->code != ENOENT)
        return -1;
    /* These would be emptied, and they may be somebody else's. */
    if (store->options.read_only || faccessat(store->root_fd, "shuffles", F_OK, 0) == 0 ||
        faccessat(store->root_fd, "scratch", F_OK, 0) == 0)
        return SFS_FAIL(err, EINVAL, "it is not a store: it has no file '%s'", SFS_IDENTITY_FILE);
    SFS_TRY(sfs_random_id(&store->identity.node, err));
    SFS_TRY(sfs_identity_save(store->root_fd, &store->identity, err));
    return sfs_sync_path(store->root_fd, "..", err);
}

/* A daemon that has just been killed or unmounted takes a moment to let go. */
static int lock(int root_fd, struct sfs_error *err)
{
    struct sfs_wait wait = sfs_wait_for(LOCK_WAIT_MS);
    for (int delay_ms = 0; flock(root_fd, LOCK_EX | LOCK_NB) < 0;) {
        if (errno != EWOULDBLOCK)
            return SFS_FAIL_ERRNO(err, "cannot lock it");
        if (!sfs_wait_back_off(&wait, &delay_ms))
            return SFS_FAIL(err, EBUSY, "it is in use by another shufflefs");
    }
    return 0;
}

/* It is emptied and not made anew, which a full disk would refuse. */
static int open_scratch(struct sfs_store *store, struct sfs_error *err)
{
    /* A link in its place is removed, not followed: what it leads to is not the store's. */
    if (unlinkat(store->root_fd, "scratch", 0) < 0 && errno != EISDIR && errno != ENOENT)
        return SFS_FAIL_ERRNO(err, "cannot remove scratch");
    SFS_TRY(sfs_make_directory(store->root_fd, "scratch", err));
    SFS_TRY(sfs_empty_directory(store->root_fd, "scratch", err));
    store->scratch_fd = sfs_open(store->root_fd, "scratch", O_RDONLY | O_DIRECTORY, err);
    return store->scratch_fd < 0 ? -1 : 0;
}

static int open_directories(struct sfs_store *store, struct sfs_error *err)
{
    const struct sfs_store_options *options = &store->options;
    if (!options->read_only)
        SFS_TRY(make_directories(options->path, err));
    SFS_TRY(store->root_fd = sfs_open(AT_FDCWD, options->path, O_RDONLY | O_DIRECTORY, err));
    SFS_TRY(lock(store->root_fd, err));
    SFS_TRY(load_or_make_identity(store, err));
    if (!options->read_only) {
        SFS_TRY(open_scratch(store, err));
        SFS_TRY(sfs_make_directory(store->root_fd, "shuffles", err));
        SFS_TRY(sfs_sync(store->root_fd, options->path, err));
    }
    store->shuffles_fd = sfs_open(store->root_fd, "shuffles", O_RDONLY | O_DIRECTORY, err);
    return store->shuffles_fd < 0 ? -1 : 0;
}

static int open_store(struct sfs_store *store, struct sfs_error *err)
{
    store->descriptors =
        sfs_cache_new(MIN(sfs_descriptor_shares().store, MOST_DESCRIPTORS), NULL, err);
    if (!store->descriptors || !(store->holdings = sfs_holdings_new(err)))
        return -1;
    SFS_TRY(open_directories(store, err));
    return sfs_store_recover(store, err);
}

struct sfs_store *sfs_store_open(const struct sfs_store_options *options, struct sfs_error *err)
{
    struct sfs_store *store = sfs_calloc(1, sizeof *store, err);
    if (!store)
        return NULL;
    *store = (struct sfs_store){.source = sfs_local_blocks,
                                .options = *options,
                                .root_fd = -1,
                                .shuffles_fd = -1,
                                .scratch_fd = -1};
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
    sfs_cache_free(store->descriptors);
    sfs_scope_close(&store->scratch_fd);
    sfs_scope_close(&store->shuffles_fd);
    sfs_scope_close(&store->root_fd);
    free(store);
}
