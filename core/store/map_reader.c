#include "store/map_reader.h"

#include "codec/codec.h"

#include <inttypes.h>

#define DISK_READ_SIZE (192 * SFS_KIB)
#define BUCKET_READ_SIZE (4 * SFS_MIB)

struct pouring {
    struct sfs_map_reader *reader;
    sfs_spans_fn *take;
    void *context;
    size_t count, used, capacity;
    struct sfs_span spans[SFS_MOST_SPANS], reordered[SFS_MOST_SPANS];
    uint64_t hashes[SFS_MOST_SPANS];
    char stored[];
};

int sfs_map_reader_open(struct sfs_map_reader *reader, struct sfs_table_id id,
                        struct sfs_error *err)
{
    SFS_AUTO_FREE struct sfs_member *members = NULL;
    if (!(reader->table = sfs_table_load(reader->store, id, &members, reader->wait, err)))
        return -1;
    reader->index = sfs_table_member(reader->table, reader->attempt);
    if (reader->index == reader->table->member_count)
        return SFS_FAIL(err, EIO, "its merged file has been replaced");
    reader->member = members[reader->index];
    return 0;
}

void sfs_map_reader_close(struct sfs_map_reader *reader)
{
    sfs_table_release_scoped(&reader->table);
}

int sfs_map_reader_list(struct sfs_map_reader *reader, sfs_frame_fn *visit, void *context,
                        struct sfs_error *err)
{
    return sfs_table_visit(reader->table, reader->index, visit, context, reader->wait, err);
}

static int pour_batch(struct pouring *pouring, struct sfs_error *err)
{
    struct sfs_map_reader *reader = pouring->reader;
    size_t count = pouring->count;
    pouring->count = pouring->used = 0;
    memcpy(pouring->reordered, pouring->spans, count * sizeof *pouring->spans);
    reader->frames_have_failed = true;
    SFS_TRY(sfs_spans_read(reader->store, pouring->reordered, count, reader->wait, err));
    for (size_t i = 0; i < count; i++) {
        const struct sfs_span *span = &pouring->spans[i];
        if (sfs_hash(span->out, span->length) != pouring->hashes[i])
            return SFS_FAIL(err, EIO, "%s at byte %" PRIu64 ": a frame does not match its checksum",
                            sfs_path_of(span->file).text, span->offset);
    }
    reader->frames_have_failed = false;
    return pouring->take(pouring->context, pouring->spans, count, err);
}

static int add_frame(void *context, const struct sfs_frame *frame, struct sfs_error *err)
{
    struct pouring *pouring = context;
    if (pouring->count == SFS_MOST_SPANS ||
        pouring->used + frame->stored_length > pouring->capacity)
        SFS_TRY(pour_batch(pouring, err));
    pouring->hashes[pouring->count] = frame->hash;
    pouring->spans[pouring->count++] = (struct sfs_span){
        sfs_table_file_of_block(pouring->reader->table, frame->partition), frame->stored_offset,
        frame->stored_length, pouring->stored + pouring->used};
    pouring->used += frame->stored_length;
    return 0;
}

int sfs_map_reader_pour(struct sfs_map_reader *reader, sfs_spans_fn *take, void *context,
                        struct sfs_error *err)
{
    _Static_assert(DISK_READ_SIZE >= SFS_MAX_STORED_FRAME, "any frame fits");
    size_t capacity = reader->table->id.volume->kind->is_remote ? BUCKET_READ_SIZE : DISK_READ_SIZE;
    SFS_AUTO_FREE struct pouring *pouring = malloc(sizeof *pouring + capacity);
    if (!pouring)
        return SFS_FAIL_MEMORY(err);
    *pouring = (struct pouring){reader, take, context, .capacity = capacity};
    return sfs_map_reader_list(reader, add_frame, pouring, err) ?: pour_batch(pouring, err);
}
