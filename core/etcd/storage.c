#include "etcd/storage.h"

#include "base/pool.h"
#include "base/wire.h"
#include "etcd/head.h"
#include "etcd/series.h"
#include "volume/scratch.h"

#include <stdatomic.h>

/* A snapshot is due when the log costs this much more than the last one. */
#define LOG_ALLOWANCE (256 * SFS_KIB)
enum { COST_OF_KEY = 256 }; /* in bytes: what etcd spends on one beside its value */

/* A snapshot that is not in etcd yet. Its file holds batches, each after its length. */
struct copy {
    struct sfs_scratch file;
    struct sfs_buffer batch;
    uint64_t log_first, log_skip, log_cost; /* of the log when it was taken */
};

struct etcd_storage {
    struct sfs_storage storage;
    uint64_t cluster;

    pthread_mutex_t lock;      /* for the next */
    struct sfs_buffer pending; /* changes for the next batch, each after its length */
    struct sfs_series log;
    _Atomic uint64_t log_cost;
    struct sfs_error failure; /* of a sync, whose batch is lost, so that none may follow it */

    struct copy copy;
    struct sfs_series snapshot;
    uint64_t snapshot_cost;
    int64_t head_revision;
};

static struct etcd_storage *own(struct sfs_storage *storage)
{
    return SFS_CONTAINER(storage, struct etcd_storage, storage);
}

struct replay {
    sfs_change_fn *visit;
    void *context;
    uint64_t skip, cost;
};

static int replay_batch(void *context, struct sfs_slice batch, struct sfs_error *err)
{
    struct replay *replay = context;
    if (replay->skip > batch.length)
        return SFS_FAIL(err, EIO, "it does not fit the snapshot");
    struct sfs_cursor in = {sfs_slice_after(batch, replay->skip)};
    replay->skip = 0;
    replay->cost += batch.length + COST_OF_KEY;
    while (in.rest.length > 0) {
        struct sfs_slice change = sfs_get_bytes(&in);
        SFS_TRY(sfs_cursor_check(&in, "batch of changes", err));
        SFS_TRY(replay->visit(replay->context, change, err));
    }
    return 0;
}

static int load(struct sfs_storage *storage, sfs_change_fn *visit, void *context,
                struct sfs_error *err)
{
    struct etcd_storage *self = own(storage);
    struct sfs_wait wait = sfs_term_wait(self->log.term);
    struct sfs_head head;
    SFS_TRY(sfs_head_read(self->log.etcd, &head, &wait, err));
    if (head.cluster != self->cluster)
        return SFS_FAIL(err, ENOENT, "the key '%s' is gone, or is another cluster's", SFS_HEAD_KEY);
    struct replay snapshot = {visit, context}, log = {visit, context, head.log_skip};
    self->head_revision = head.revision;
    self->snapshot.next = head.snapshot_first;
    self->log.next = head.log_first;
    SFS_TRY(sfs_series_read(&self->snapshot, head.snapshot_end, replay_batch, &snapshot, err));
    SFS_TRY(sfs_series_read(&self->log, SFS_SERIES_NO_END, replay_batch, &log, err));
    self->snapshot_cost = snapshot.cost;
    self->log_cost = log.cost;
    return log.skip ? SFS_FAIL(err, EIO, "the log is missing") : 0;
}

static int append(struct sfs_storage *storage, struct sfs_slice change, bool may_use_reserve,
                  struct sfs_error *err)
{
    (void)may_use_reserve;
    struct etcd_storage *self = own(storage);
    SFS_LOCKED(&self->lock);
    sfs_put_bytes(&self->pending, change);
    return sfs_buffer_check(&self->pending, err);
}

static int sync_log(struct sfs_storage *storage, struct sfs_error *err)
{
    struct etcd_storage *self = own(storage);
    pthread_mutex_lock(&self->lock);
    SFS_AUTO_BUFFER struct sfs_buffer batch = self->pending;
    self->pending = (struct sfs_buffer){0};
    pthread_mutex_unlock(&self->lock);
    self->log_cost += batch.length + COST_OF_KEY;
    if (self->failure.code)
        *err = self->failure;
    else if (sfs_buffer_check(&batch, err) == 0 &&
             sfs_series_append(&self->log, sfs_buffer_slice(&batch), err) == 0)
        return 0;
    self->failure = *err;
    return -1;
}

static void drop_copy(struct copy *copy)
{
    sfs_scratch_remove(&copy->file);
    sfs_buffer_free(&copy->batch);
}

static int save_batch(struct copy *copy, struct sfs_error *err)
{
    char header[sizeof(uint64_t)];
    sfs_store_le64(header, copy->batch.length);
    SFS_TRY(sfs_scratch_append(&copy->file, (struct sfs_slice){header, sizeof header}, err));
    SFS_TRY(sfs_scratch_append(&copy->file, sfs_buffer_slice(&copy->batch), err));
    copy->batch.length = 0;
    return 0;
}

static int copy_change(void *context, struct sfs_slice change, struct sfs_error *err)
{
    struct copy *copy = context;
    if (copy->batch.length >= SFS_SERIES_LONGEST_PIECE / 2)
        SFS_TRY(save_batch(copy, err));
    sfs_put_bytes(&copy->batch, change);
    return sfs_buffer_check(&copy->batch, err);
}

static int snapshot(struct sfs_storage *storage, sfs_snapshot_fn *produce, void *source,
                    struct sfs_error *err)
{
    struct etcd_storage *self = own(storage);
    struct copy *copy = &self->copy;
    drop_copy(copy);
    copy->log_first = self->log.next;
    copy->log_skip = self->pending.length;
    copy->log_cost = self->log_cost;
    if (produce(source, copy_change, copy, err) == 0 &&
        (copy->batch.length == 0 || save_batch(copy, err) == 0))
        return 0;
    drop_copy(copy);
    return -1;
}

static int upload(struct copy *copy, struct sfs_series *series, struct sfs_error *err)
{
    for (uint64_t offset = 0; offset < copy->file.size;) {
        char header[sizeof(uint64_t)];
        SFS_TRY(sfs_scratch_read(&copy->file, header, sizeof header, offset, err));
        size_t length = MIN(sfs_load_le64(header), copy->file.size);
        char *batch = sfs_buffer_room(&copy->batch, length);
        if (!batch)
            return SFS_FAIL_MEMORY(err);
        SFS_TRY(sfs_scratch_read(&copy->file, batch, length, offset + sizeof header, err));
        SFS_TRY(sfs_series_append(series, (struct sfs_slice){batch, length}, err));
        offset += sizeof header + length;
    }
    return 0;
}

/* In the same step it deletes what the snapshot covers, and what unfinished ones have left. */
static int write_head(struct etcd_storage *self, const struct sfs_head *head, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer value = {0};
    SFS_TRY(sfs_head_encode(head, &value, err));
    const struct sfs_series_key bounds[] = {sfs_series_key(&self->log, 0),
                                            sfs_series_key(&self->log, head->log_first),
                                            sfs_series_key(&self->snapshot, 0),
                                            sfs_series_key(&self->snapshot, head->snapshot_first),
                                            sfs_series_key(&self->snapshot, head->snapshot_end),
                                            sfs_series_key(&self->snapshot, SFS_SERIES_NO_END)};
    struct sfs_etcd_write write = {SFS_HEAD_KEY,
                                   sfs_buffer_slice(&value),
                                   self->head_revision,
                                   {{bounds[0].name, bounds[1].name},
                                    {bounds[2].name, bounds[3].name},
                                    {bounds[4].name, bounds[5].name}}};
    SFS_TRY(sfs_term_write(self->log.term, &write, err));
    self->head_revision = write.revision;
    return 0;
}

static int publish(struct sfs_storage *storage, struct sfs_error *err)
{
    struct etcd_storage *self = own(storage);
    SFS_AUTO(drop_copy) struct copy copy = self->copy;
    self->copy = (struct copy){SFS_SCRATCH(copy.file.space)};
    uint64_t first = self->snapshot.next;
    SFS_TRY(upload(&copy, &self->snapshot, err));
    struct sfs_head head = {self->cluster, first, self->snapshot.next, copy.log_first,
                            copy.log_skip};
    SFS_TRY(write_head(self, &head, err));
    self->snapshot_cost = copy.file.size;
    self->log_cost -= copy.log_cost;
    return 0;
}

static bool wants_snapshot(struct sfs_storage *storage)
{
    return own(storage)->log_cost > own(storage)->snapshot_cost + LOG_ALLOWANCE;
}

static void close_storage(struct sfs_storage *storage)
{
    drop_copy(&own(storage)->copy);
    sfs_buffer_free(&own(storage)->pending);
    free(own(storage));
}

struct sfs_storage *sfs_etcd_storage_new(struct sfs_etcd *etcd, struct sfs_term *term,
                                         uint64_t cluster, struct sfs_scratch_space *scratch,
                                         struct sfs_error *err)
{
    struct etcd_storage *self = sfs_calloc(1, sizeof *self, err);
    if (!self)
        return NULL;
    *self = (struct etcd_storage){
        {load, append, sync_log, snapshot, wants_snapshot, close_storage, publish},
        cluster,
        PTHREAD_MUTEX_INITIALIZER,
        .log = {etcd, term, "log"},
        .copy.file = SFS_SCRATCH(scratch),
        .snapshot = {etcd, term, "snapshot"}};
    return &self->storage;
}
