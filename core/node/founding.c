#include "node/founding.h"

#include "base/hash.h"
#include "base/io.h"
#include "base/log.h"
#include "etcd/head.h"
#include "etcd/storage.h"
#include "legacy/old_log.h"
#include "tracker/journal.h"
#include "tracker/log_file.h"

#include <inttypes.h>
#include <stdio.h>

#define MOVED_FOLDER "moved"
#define MOVED_LOG MOVED_FOLDER "/" SFS_LOG_FILE

static bool has(const struct sfs_store *store, const char *name)
{
    return faccessat(store->home->fd, name, F_OK, 0) == 0;
}

bool sfs_store_has_moved(const struct sfs_store *store)
{
    return has(store, MOVED_FOLDER) && !has(store, SFS_LOG_FILE);
}

static bool has_state_to_move(const struct sfs_store *store)
{
    return store->identity.cluster == store->identity.node &&
           (has(store, SFS_LOG_FILE) || has(store, MOVED_LOG));
}

static int check_may_found(struct sfs_etcd *etcd, const struct sfs_store *store, uint64_t joined,
                           bool is_candidate, struct sfs_error *err)
{
    if (has_state_to_move(store) && !is_candidate)
        return SFS_FAIL_FINALLY(err, EINVAL,
                                "the store %s is a tracker's; to move its state to etcd, mount it "
                                "with --listen and without --never-tracker",
                                store->options.path);
    if (joined && !has_state_to_move(store))
        return SFS_FAIL_FINALLY(
            err, EXDEV,
            "%s is empty, but the store %s belongs to the cluster %016" PRIx64
            "; check --cluster and --etcd, or first mount that cluster's tracker with --etcd",
            sfs_etcd_title(etcd), store->options.path, joined);
    return 0;
}

static int check_may_join(struct sfs_etcd *etcd, const struct sfs_store *store, uint64_t joined,
                          uint64_t cluster, struct sfs_error *err)
{
    if (joined && joined != cluster)
        return SFS_FAIL_FINALLY(err, EXDEV,
                                "%s is %016" PRIx64 ", but the store %s belongs to another cluster "
                                "(%016" PRIx64 "); check --cluster, or use a new store",
                                sfs_etcd_title(etcd), cluster, store->options.path, joined);
    if (!has_state_to_move(store))
        return 0;
    if (has(store, SFS_LOG_FILE))
        return SFS_FAIL_FINALLY(err, EEXIST,
                                "%s has been moved there from a copy of the store %s; if the "
                                "store's %s has nothing newer, remove that file",
                                sfs_etcd_title(etcd), store->options.path, SFS_LOG_FILE);
    SFS_TRY(sfs_remove(store->home->fd, MOVED_LOG, err));
    return sfs_sync_path(store->home->fd, MOVED_FOLDER, err);
}

int sfs_founding_check(struct sfs_etcd *etcd, const struct sfs_store *store, bool is_candidate,
                       uint64_t *cluster, const struct sfs_wait *wait, struct sfs_error *err)
{
    /* The node may have joined since the store was opened. */
    struct sfs_identity identity;
    struct sfs_head head;
    SFS_TRY(sfs_identity_load(store->home->fd, &identity, err));
    SFS_TRY(sfs_head_read(etcd, &head, wait, err));
    *cluster = head.cluster;
    return head.cluster ? check_may_join(etcd, store, identity.cluster, head.cluster, err)
                        : check_may_found(etcd, store, identity.cluster, is_candidate, err);
}

static int produce_nothing(void *source, sfs_change_fn *emit, void *context, struct sfs_error *err)
{
    (void)source, (void)emit, (void)context, (void)err;
    return 0;
}

static int produce_log(void *folder_fd, sfs_change_fn *emit, void *context, struct sfs_error *err)
{
    struct sfs_storage *journal = sfs_journal_new(*(int *)folder_fd, true, err);
    if (!journal)
        return -1;
    int result = journal->load(journal, emit, context, err);
    journal->close(journal);
    return result;
}

static int set_log_aside(int store_fd, struct sfs_error *err)
{
    SFS_TRY(sfs_make_directory(store_fd, MOVED_FOLDER, err));
    SFS_TRY(sfs_sync(store_fd, "the store", err));
    if (renameat(store_fd, SFS_LOG_FILE, store_fd, MOVED_LOG) < 0)
        return SFS_FAIL_ERRNO(err, "cannot move %s", SFS_LOG_FILE);
    SFS_TRY(sfs_sync_path(store_fd, MOVED_FOLDER, err));
    return sfs_sync(store_fd, "the store", err);
}

/* A log that cannot be read stays where it is. */
static int copy_log(const struct sfs_store *store, struct sfs_storage *storage,
                    struct sfs_error *err)
{
    bool is_aside = !has(store, SFS_LOG_FILE);
    SFS_AUTO_FD int folder_fd =
        sfs_open(store->home->fd, is_aside ? MOVED_FOLDER : ".", O_RDONLY | O_DIRECTORY, err);
    if (folder_fd >= 0 && sfs_old_log_upgrade(folder_fd, err) == 0 &&
        storage->snapshot(storage, produce_log, &folder_fd, err) == 0 &&
        (is_aside || set_log_aside(store->home->fd, err) == 0))
        return 0;
    err->is_final = true;
    return SFS_FAIL_WITHIN(err, "cannot move the state of the store %s", store->options.path);
}

static int found(struct sfs_etcd *etcd, struct sfs_term *term, struct sfs_store *store,
                 struct sfs_error *err)
{
    bool moves = has_state_to_move(store);
    uint64_t cluster = store->identity.cluster;
    if (!moves)
        SFS_TRY(sfs_random_id(&cluster, err));
    struct sfs_storage *storage = sfs_etcd_storage_new(etcd, term, cluster, &store->scratch, err);
    if (!storage)
        return -1;
    int result = (moves ? copy_log(store, storage, err)
                        : storage->snapshot(storage, produce_nothing, NULL, err))
                     ?: storage->publish(storage, err);
    storage->close(storage);
    if (result == 0)
        sfs_log("%s %s", moves ? "moved the tracker's state to" : "founded", sfs_etcd_title(etcd));
    return result;
}

int sfs_founding_ensure(struct sfs_etcd *etcd, struct sfs_term *term, struct sfs_store *store,
                        uint64_t *cluster, struct sfs_error *err)
{
    struct sfs_wait wait = sfs_term_wait(term);
    SFS_TRY(sfs_founding_check(etcd, store, true, cluster, &wait, err));
    if (*cluster)
        return 0;
    SFS_TRY(found(etcd, term, store, err));
    wait = sfs_term_wait(term);
    return sfs_founding_check(etcd, store, true, cluster, &wait, err);
}
