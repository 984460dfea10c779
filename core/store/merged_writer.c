#include "store/merged_writer.h"

int sfs_merged_writer_start(struct sfs_merged_writer *writer, struct sfs_volume_file *file,
                            struct sfs_merged_head *head, struct sfs_error *err)
{
    struct sfs_outline *outline = &head->outline;
    for (size_t i = 0; i < head->member_count; i++)
        outline->frame_count += head->members[i].frame_count;
    outline->marks = sfs_calloc(sfs_page_count(outline->frame_count), sizeof *outline->marks, err);
    if (!outline->marks)
        return -1;
    SFS_AUTO_BUFFER struct sfs_buffer encoded = {0};
    sfs_merged_head_encode(head, &encoded);
    outline->position = encoded.length;
    writer->file = file;
    writer->head = head;
    writer->frame_count = 0;
    writer->written = writer->position =
        outline->position + outline->frame_count * SFS_FRAME_RECORD_SIZE;
    return sfs_buffer_check(&encoded, err);
}

static int fail_for_wrong_frames(struct sfs_error *err)
{
    return SFS_FAIL(err, EIO, "the frames of the maps are not those that their tables announce");
}

int sfs_merged_writer_list(struct sfs_merged_writer *writer, struct sfs_frame frame,
                           struct sfs_error *err)
{
    struct sfs_outline *outline = &writer->head->outline;
    if (writer->frame_count == outline->frame_count)
        return fail_for_wrong_frames(err);
    size_t page = writer->frame_count / SFS_PAGE_FRAMES,
           count = writer->frame_count++ % SFS_PAGE_FRAMES + 1;
    frame.stored_offset = writer->position;
    writer->page[count - 1] = frame;
    if (count < sfs_page_frames(outline->frame_count, page))
        return 0;
    char records[SFS_PAGE_FRAMES * SFS_FRAME_RECORD_SIZE];
    outline->marks[page] = sfs_page_encode(writer->page, count, records);
    return sfs_volume_write(writer->file,
                            (struct sfs_slice){records, count * SFS_FRAME_RECORD_SIZE},
                            outline->position + page * sizeof records, err);
}

static int flush(struct sfs_merged_writer *writer, struct sfs_error *err)
{
    SFS_TRY(sfs_volume_write(writer->file,
                             (struct sfs_slice){writer->bytes, writer->position - writer->written},
                             writer->written, err));
    writer->written = writer->position;
    return 0;
}

int sfs_merged_writer_append(struct sfs_merged_writer *writer, struct sfs_slice bytes,
                             struct sfs_error *err)
{
    while (bytes.length > 0) {
        size_t room = SFS_MERGED_WRITE_SIZE - writer->position % SFS_MERGED_WRITE_SIZE;
        size_t length = MIN(bytes.length, room);
        memcpy(writer->bytes + (writer->position - writer->written), bytes.bytes, length);
        writer->position += length;
        bytes = sfs_slice_after(bytes, length);
        if (length == room)
            SFS_TRY(flush(writer, err));
    }
    return 0;
}

int sfs_merged_writer_finish(struct sfs_merged_writer *writer, struct sfs_error *err)
{
    if (writer->frame_count != writer->head->outline.frame_count ||
        writer->position != sfs_merged_file_length(writer->head))
        return fail_for_wrong_frames(err);
    SFS_TRY(flush(writer, err));
    SFS_AUTO_BUFFER struct sfs_buffer encoded = {0};
    sfs_merged_head_encode(writer->head, &encoded);
    SFS_TRY(sfs_buffer_check(&encoded, err));
    return sfs_volume_write(writer->file, sfs_buffer_slice(&encoded), 0, err);
}
