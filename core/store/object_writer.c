/* An object is written from front to back, and its head holds the checksums of its table. So the
 * table is gone through twice: for those, and then to write it. */
#include "store/object_writer.h"

#include "store/holdings.h"
#include "store/map_reader.h"

struct writing {
    struct sfs_map_reader reader;
    struct sfs_member member;
    struct sfs_merged_head head;
    struct sfs_volume_file *file; /* NULL during the first pass */
    uint64_t written;
    bool bucket_has_failed;

    size_t frame_count;
    uint64_t frame_offset;
    struct sfs_frame page[SFS_PAGE_FRAMES];
};

static void free_writing(struct writing *writing)
{
    sfs_map_reader_close(&writing->reader);
    sfs_volume_close(writing->file);
    free(writing->head.outline.marks);
    free(writing);
}
SFS_DEFINE_SCOPED(writing, free_writing)

static int append(struct writing *writing, struct sfs_slice bytes, struct sfs_error *err)
{
    writing->bucket_has_failed = sfs_volume_write(writing->file, bytes, writing->written, err) < 0;
    writing->written += bytes.length;
    return writing->bucket_has_failed ? -1 : 0;
}

static int fail_for_wrong_frames(struct sfs_error *err)
{
    return SFS_FAIL(err, EIO, "the frames of the map are not those that its table announces");
}

static int add_record(void *context, const struct sfs_frame *frame, struct sfs_error *err)
{
    struct writing *writing = context;
    struct sfs_outline *outline = &writing->head.outline;
    if (writing->frame_count == outline->frame_count)
        return fail_for_wrong_frames(err);
    size_t page = writing->frame_count / SFS_PAGE_FRAMES,
           count = writing->frame_count++ % SFS_PAGE_FRAMES + 1;
    struct sfs_frame *listed = &writing->page[count - 1];
    *listed = *frame;
    listed->partition <<= SFS_MEMBER_BITS;
    listed->stored_offset = writing->frame_offset;
    writing->frame_offset += frame->stored_length;
    if (count < sfs_page_frames(outline->frame_count, page))
        return 0;
    char records[SFS_PAGE_FRAMES * SFS_FRAME_RECORD_SIZE];
    outline->marks[page] = sfs_page_encode(writing->page, count, records);
    return writing->file
               ? append(writing, (struct sfs_slice){records, count * SFS_FRAME_RECORD_SIZE}, err)
               : 0;
}

static int pass_over_table(struct writing *writing, struct sfs_error *err)
{
    const struct sfs_outline *outline = &writing->head.outline;
    writing->frame_count = 0;
    writing->frame_offset = outline->position + outline->frame_count * SFS_FRAME_RECORD_SIZE;
    SFS_TRY(sfs_map_reader_list(&writing->reader, add_record, writing, err));
    return writing->frame_count == outline->frame_count &&
                   writing->frame_offset == sfs_merged_file_length(&writing->head)
               ? 0
               : fail_for_wrong_frames(err);
}

static int append_frames(void *writing, const struct sfs_span *spans, size_t count,
                         struct sfs_error *err)
{
    for (size_t i = 0; i < count; i++)
        SFS_TRY(append(writing, (struct sfs_slice){spans[i].out, spans[i].length}, err));
    return 0;
}

static int describe(struct writing *writing, struct sfs_table_id object, struct sfs_buffer *encoded,
                    struct sfs_error *err)
{
    const struct sfs_table *table = writing->reader.table;
    struct sfs_merged_head *head = &writing->head;
    writing->member = writing->reader.member;
    writing->member.attempt = object.attempt;
    *head = (struct sfs_merged_head){
        object.shuffle,    object.generation,
        table->partitions, .members = &writing->member,
        .member_count = 1, .outline.frame_count = writing->member.frame_count};
    memcpy(head->codec, table->codec, sizeof head->codec);
    if (!(head->outline.marks = sfs_calloc(sfs_page_count(head->outline.frame_count),
                                           sizeof *head->outline.marks, err)))
        return -1;
    sfs_merged_head_encode(head, encoded);
    head->outline.position = encoded->length;
    SFS_TRY(sfs_buffer_check(encoded, err));
    SFS_TRY(pass_over_table(writing, err));
    encoded->length = 0;
    sfs_merged_head_encode(head, encoded);
    return sfs_buffer_check(encoded, err);
}

static int write_from(struct writing *writing, struct sfs_table_id source,
                      struct sfs_table_id object, const struct sfs_wait *wait,
                      struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer head = {0};
    SFS_TRY(sfs_map_reader_open(&writing->reader, source, err));
    SFS_TRY(describe(writing, object, &head, err));
    struct sfs_open_options opening = {SFS_OPEN_NEW, wait, sfs_merged_file_length(&writing->head)};
    writing->file = object.volume->kind->open(
        object.volume, sfs_path_of(sfs_file_of_table(object)).text, opening, err);
    if ((writing->bucket_has_failed = !writing->file))
        return -1;
    SFS_TRY(append(writing, sfs_buffer_slice(&head), err));
    SFS_TRY(pass_over_table(writing, err));
    SFS_TRY(sfs_map_reader_pour(&writing->reader, append_frames, writing, err));
    writing->bucket_has_failed = sfs_volume_finish(&writing->file, err) < 0;
    return writing->bucket_has_failed ? -1 : 0;
}

int sfs_store_write_object(struct sfs_store *store, uint64_t attempt, struct sfs_table_id object,
                           const struct sfs_wait *wait, struct sfs_error *err)
{
    for (;;) {
        struct sfs_table_id source;
        SFS_TRY(sfs_holding_locate(store, object.shuffle, attempt, &source, err));
        SFS_AUTO(free_writing_scoped) struct writing *writing = sfs_calloc(1, sizeof *writing, err);
        if (!writing)
            return -1;
        writing->reader = (struct sfs_map_reader){store, attempt};
        if (write_from(writing, source, object, wait, err) == 0)
            return 0;
        if (writing->bucket_has_failed)
            return -1;
        SFS_TRY(sfs_blame(store, source, attempt, sfs_map_reader_fault(&writing->reader), err));
    }
}
