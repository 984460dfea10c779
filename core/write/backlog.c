/* The file is a series of frames, each after a header. Decoded, a frame holds parts of records,
 * each after a header of its own. Only the process that wrote it reads it. */
#include "write/backlog.h"

#include "base/hash.h"
#include "codec/codec.h"

struct frame_header {
    uint32_t raw_length, stored_length;
    uint64_t hash;
};

struct __attribute__((packed)) part_header {
    uint32_t partition : 31, starts_record : 1;
    uint16_t length;
};
_Static_assert(SFS_FRAME_SIZE - sizeof(struct part_header) <= UINT16_MAX, "any part has a length");

#define STORED_SIZE (sizeof(struct frame_header) + SFS_MAX_STORED_FRAME)

void sfs_backlog_init(struct sfs_backlog *backlog, struct sfs_claim *claim, bool compress,
                      struct sfs_scratch_space *scratch)
{
    *backlog = (struct sfs_backlog){claim, compress ? &sfs_codec_lz4 : &sfs_codec_none,
                                    SFS_SCRATCH(scratch)};
}

static void free_buffer(struct sfs_backlog *backlog)
{
    sfs_claim_free(backlog->claim, SFS_TAKE(backlog->buffer), SFS_FRAME_SIZE);
}

void sfs_backlog_clear(struct sfs_backlog *backlog)
{
    free_buffer(backlog);
    sfs_scratch_remove(&backlog->file);
    backlog->buffered = backlog->record_bytes = 0;
}

static int write_frame_through(struct sfs_backlog *backlog, char *stored, struct sfs_error *err)
{
    struct frame_header header = {.raw_length = (uint32_t)backlog->buffered};
    size_t length =
        backlog->codec->encode(backlog->buffer, backlog->buffered, stored + sizeof header);
    if (length == 0)
        return SFS_FAIL(err, EIO, "the %s codec failed to encode", backlog->codec->name);
    header.stored_length = (uint32_t)length;
    header.hash = sfs_hash(stored + sizeof header, length);
    memcpy(stored, &header, sizeof header);
    backlog->buffered = 0;
    SFS_TRY(sfs_scratch_append(&backlog->file, (struct sfs_slice){stored, sizeof header + length},
                               err));
    return sfs_scratch_close(&backlog->file, err);
}

static int write_frame(struct sfs_backlog *backlog, struct sfs_error *err)
{
    char *stored = sfs_claim_alloc(backlog->claim, STORED_SIZE, err);
    int result = stored ? write_frame_through(backlog, stored, err) : -1;
    sfs_claim_free(backlog->claim, stored, STORED_SIZE);
    return result;
}

static int add_record(struct sfs_backlog *backlog, uint32_t partition, struct sfs_slice record,
                      struct sfs_error *err)
{
    struct part_header header = {partition, .starts_record = true};
    backlog->record_bytes += record.length;
    do {
        if (backlog->buffered + sizeof header >= SFS_FRAME_SIZE)
            SFS_TRY(write_frame(backlog, err));
        header.length =
            (uint16_t)MIN(record.length, SFS_FRAME_SIZE - backlog->buffered - sizeof header);
        memcpy(mempcpy(backlog->buffer + backlog->buffered, &header, sizeof header), record.bytes,
               header.length);
        backlog->buffered += sizeof header + header.length;
        record = sfs_slice_after(record, header.length);
        header.starts_record = false;
    } while (record.length > 0);
    return 0;
}

static int take_buffer(struct sfs_backlog *backlog, struct sfs_error *err)
{
    if (!backlog->buffer)
        backlog->buffer = sfs_claim_alloc(backlog->claim, SFS_FRAME_SIZE, err);
    return backlog->buffer ? 0 : -1;
}

int sfs_backlog_add(struct sfs_backlog *backlog, const struct sfs_batch *batch,
                    struct sfs_error *err)
{
    SFS_TRY(take_buffer(backlog, err));
    for (size_t i = 0; i < batch->count; i++)
        SFS_TRY(add_record(backlog, batch->partitions[i], batch->records[i], err));
    return 0;
}

int sfs_backlog_add_unplaced(struct sfs_backlog *backlog, const struct sfs_batch *batch,
                             struct sfs_error *err)
{
    SFS_TRY(take_buffer(backlog, err));
    for (size_t i = 0; i < batch->count;) {
        struct sfs_slice run = batch->records[i++];
        while (i < batch->count && batch->records[i].bytes == run.bytes + run.length)
            run.length += batch->records[i++].length;
        SFS_TRY(add_record(backlog, 0, run, err));
    }
    return 0;
}

int sfs_backlog_flush(struct sfs_backlog *backlog, struct sfs_error *err)
{
    if (backlog->buffered > 0)
        SFS_TRY(write_frame(backlog, err));
    free_buffer(backlog);
    return 0;
}

/* Decodes the frame at *offset into the start of `room`, and moves on. Returns its length. */
static ssize_t read_frame(struct sfs_backlog *backlog, uint64_t *offset, char *room,
                          struct sfs_error *err)
{
    struct sfs_scratch *file = &backlog->file;
    struct frame_header header;
    SFS_TRY(sfs_scratch_read(file, &header, sizeof header, *offset, err));
    if (header.raw_length > SFS_FRAME_SIZE || header.stored_length > SFS_MAX_STORED_FRAME)
        return SFS_FAIL(err, EIO, "a spill file is damaged");
    char *stored = room + SFS_FRAME_SIZE;
    SFS_TRY(sfs_scratch_read(file, stored, header.stored_length, *offset + sizeof header, err));
    *offset += sizeof header + header.stored_length;
    if (sfs_frame_decode(backlog->codec, (struct sfs_slice){stored, header.stored_length},
                         header.hash, room, header.raw_length, err) < 0)
        return SFS_FAIL_WITHIN(err, "a spill file is damaged");
    return header.raw_length;
}

static int replay_through(struct sfs_backlog *backlog, char *room, sfs_record_part_fn *visit,
                          void *context, struct sfs_error *err)
{
    for (uint64_t offset = 0; offset < backlog->file.size;) {
        ssize_t length = read_frame(backlog, &offset, room, err);
        SFS_TRY(length);
        struct part_header header;
        for (const char *at = room; at < room + length; at += sizeof header + header.length) {
            memcpy(&header, at, sizeof header);
            SFS_TRY(visit(context, header.partition,
                          (struct sfs_slice){at + sizeof header, header.length},
                          header.starts_record, err));
        }
    }
    return 0;
}

int sfs_backlog_replay(struct sfs_backlog *backlog, sfs_record_part_fn *visit, void *context,
                       struct sfs_error *err)
{
    char *room = sfs_claim_alloc(backlog->claim, SFS_FRAME_SIZE + STORED_SIZE, err);
    int result = room ? replay_through(backlog, room, visit, context, err) : -1;
    sfs_claim_free(backlog->claim, room, SFS_FRAME_SIZE + STORED_SIZE);
    return result;
}
