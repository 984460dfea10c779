#include "tracker/journal.h"

#include "base/io.h"
#include "base/log.h"
#include "base/pool.h"
#include "tracker/log_file.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

#define RESERVE (64 * SFS_KIB)
#define NEW_FILE SFS_LOG_FILE ".new"
enum { FORMAT = 2 };

/* A record is a change. An empty one marks the end of the snapshot. */
struct log {
    int fd;
    const char *name;
    _Atomic uint64_t length;
    uint64_t records, snapshot_length, allocated;
};

struct journal {
    struct sfs_storage storage;
    int store_fd;
    bool read_only;
    bool may_revert; /* a power cut could bring back the log that this one replaced */
    struct log log;
};

static struct journal *journal_of(struct sfs_storage *storage)
{
    return SFS_CONTAINER(storage, struct journal, storage);
}

static int replay(struct sfs_log_reader *reader, struct log *log, sfs_change_fn *visit,
                  void *context, struct sfs_error *err)
{
    if (reader->format != FORMAT)
        return SFS_FAIL(err, EIO, "it has format %d, and this release reads %d", reader->format,
                        FORMAT);
    struct sfs_slice change;
    int found;
    while ((found = sfs_log_reader_next(reader, &change, err)) > 0) {
        if (change.length == 0)
            log->snapshot_length = reader->offset;
        else if (visit(context, change, err) < 0)
            return SFS_FAIL_WITHIN(err, "before byte %" PRIu64, reader->offset);
    }
    log->length = log->allocated = reader->offset;
    log->records = reader->number;
    return found;
}

static int load(struct sfs_storage *storage, sfs_change_fn *visit, void *context,
                struct sfs_error *err)
{
    struct journal *journal = journal_of(storage);
    SFS_AUTO_LOG_READER struct sfs_log_reader reader = SFS_NO_LOG_READER;
    SFS_TRY(sfs_log_reader_open(&reader, journal->store_fd, journal->read_only ? O_RDONLY : O_RDWR,
                                err));
    if (replay(&reader, &journal->log, visit, context, err) < 0)
        return sfs_fail_reading_log(err);
    if (journal->read_only)
        return 0;
    /* Intact records beyond a torn one must not come back to life behind new ones. */
    if (reader.offset < reader.size && ftruncate(reader.fd, (off_t)reader.offset) < 0)
        return SFS_FAIL_ERRNO(err, "cannot cut the torn end off %s", SFS_LOG_FILE);
    SFS_TRY(sfs_remove(journal->store_fd, NEW_FILE, err));
    journal->log.fd = sfs_take_fd(&reader.fd);
    return 0;
}

static int keep_reserve(struct log *log, uint64_t length, struct sfs_error *err)
{
    if (log->allocated >= length + RESERVE)
        return 0;
    uint64_t wanted = length + RESERVE + RESERVE / 2, end = log->length;
    if (fallocate(log->fd, FALLOC_FL_KEEP_SIZE, (off_t)end, (off_t)(wanted - end)) < 0 &&
        errno != EOPNOTSUPP)
        return SFS_FAIL_ERRNO(err, "cannot extend %s", log->name);
    log->allocated = wanted;
    return 0;
}

/* After a failure the next record overwrites the fragment. */
static int write_record(void *context, struct sfs_slice change, struct sfs_error *err)
{
    struct log *log = context;
    SFS_AUTO_BUFFER struct sfs_buffer record = {0};
    sfs_log_record_encode(&record, log->records + 1, change);
    SFS_TRY(sfs_buffer_check(&record, err));
    SFS_TRY(sfs_write_at(log->fd, record.bytes, record.length, log->length, log->name, err));
    log->length += record.length;
    log->records++;
    return 0;
}

static int append(struct sfs_storage *storage, struct sfs_slice change, bool may_use_reserve,
                  struct sfs_error *err)
{
    struct log *log = &journal_of(storage)->log;
    if (!may_use_reserve)
        SFS_TRY(keep_reserve(log, log->length + change.length, err));
    return write_record(log, change, err);
}

/* This write is within one sector, and either of its values is true. */
static int write_header(const struct log *log, uint64_t durable_length, struct sfs_error *err)
{
    char header[SFS_LOG_HEADER_SIZE];
    sfs_log_header_encode(header, FORMAT, durable_length);
    return sfs_write_at(log->fd, header, sizeof header, 0, log->name, err);
}

static int sync_log(struct sfs_storage *storage, struct sfs_error *err)
{
    struct journal *journal = journal_of(storage);
    uint64_t length = journal->log.length;
    if (journal->may_revert)
        return SFS_FAIL(err, EIO, "the store could not be synced");
    SFS_TRY(sfs_sync(journal->log.fd, SFS_LOG_FILE, err));
    return write_header(&journal->log, length, err);
}

static int write_snapshot(int store_fd, struct log *log, sfs_snapshot_fn *produce, void *source,
                          struct sfs_error *err)
{
    SFS_TRY(log->fd = sfs_open(store_fd, NEW_FILE, O_RDWR | O_CREAT | O_TRUNC, err));
    SFS_TRY(produce(source, write_record, log, err));
    SFS_TRY(write_record(log, sfs_slice_of(""), err));
    SFS_TRY(write_header(log, log->snapshot_length = log->length, err));
    SFS_TRY(keep_reserve(log, log->length, err));
    SFS_TRY(sfs_sync(log->fd, NEW_FILE, err));
    if (renameat(store_fd, NEW_FILE, store_fd, SFS_LOG_FILE) < 0)
        return SFS_FAIL_ERRNO(err, "cannot replace %s", SFS_LOG_FILE);
    log->name = SFS_LOG_FILE;
    return 0;
}

static int snapshot(struct sfs_storage *storage, sfs_snapshot_fn *produce, void *source,
                    struct sfs_error *err)
{
    struct journal *journal = journal_of(storage);
    struct log fresh = {.fd = -1, .name = NEW_FILE, .length = SFS_LOG_HEADER_SIZE};
    if (write_snapshot(journal->store_fd, &fresh, produce, source, err) < 0) {
        sfs_scope_close(&fresh.fd);
        sfs_discard(journal->store_fd, NEW_FILE);
        return -1;
    }
    sfs_scope_close(&journal->log.fd);
    journal->log = fresh;
    journal->may_revert = sfs_sync(journal->store_fd, "the store", err) < 0;
    return journal->may_revert ? -1 : 0;
}

static bool wants_snapshot(struct sfs_storage *storage)
{
    const struct journal *journal = journal_of(storage);
    return journal->may_revert || journal->log.length > 2 * journal->log.snapshot_length + SFS_MIB;
}

static void close_journal(struct sfs_storage *storage)
{
    sfs_scope_close(&journal_of(storage)->log.fd);
    free(journal_of(storage));
}

struct sfs_storage *sfs_journal_new(int store_fd, bool read_only, struct sfs_error *err)
{
    struct journal *journal = sfs_calloc(1, sizeof *journal, err);
    if (!journal)
        return NULL;
    *journal = (struct journal){{load, append, sync_log, snapshot, wants_snapshot, close_journal},
                                store_fd,
                                read_only,
                                .log = {.fd = -1, .name = SFS_LOG_FILE}};
    return &journal->storage;
}
