#include "store/frame_table.h"

#include "base/hash.h"
#include "codec/codec.h"

/* Far beyond any file, and small enough that no sum of lengths can overflow it. */
#define LARGEST_OFFSET ((uint64_t)INT64_MAX / 2)

struct sfs_mark sfs_page_encode(const struct sfs_frame *frames, size_t count, char *records)
{
    for (size_t i = 0; i < count; i++) {
        char *record = records + i * SFS_FRAME_RECORD_SIZE;
        sfs_store_le32(record, frames[i].partition);
        sfs_store_le32(record + 4, frames[i].raw_length);
        sfs_store_le32(record + 8, frames[i].stored_length);
        sfs_store_le32(record + 12, frames[i].records);
        sfs_store_le64(record + 16, frames[i].stored_offset);
        sfs_store_le64(record + 24, frames[i].hash);
    }
    return (struct sfs_mark){frames->partition, frames->raw_offset,
                             sfs_hash(records, count * SFS_FRAME_RECORD_SIZE)};
}

void sfs_mark_encode(struct sfs_mark mark, char *out)
{
    sfs_store_le32(out, mark.partition);
    sfs_store_le64(out + 4, mark.raw_offset);
    sfs_store_le64(out + 12, mark.hash);
}

int sfs_marks_decode(struct sfs_cursor *in, struct sfs_outline *outline, struct sfs_error *err)
{
    size_t count = sfs_page_count(outline->frame_count);
    if (in->rest.length / SFS_MARK_SIZE < count)
        return SFS_FAIL(err, EIO, "the marks of its pages are cut short");
    struct sfs_mark *marks = outline->marks = sfs_calloc(count, sizeof *marks, err);
    if (!marks)
        return -1;
    for (size_t i = 0; i < count; i++, in->rest = sfs_slice_after(in->rest, SFS_MARK_SIZE)) {
        const char *bytes = in->rest.bytes;
        marks[i] = (struct sfs_mark){sfs_load_le32(bytes), sfs_load_le64(bytes + 4),
                                     sfs_load_le64(bytes + 12)};
        if (marks[i].raw_offset > LARGEST_OFFSET ||
            (i > 0 &&
             sfs_starts_by(marks[i].partition, marks[i].raw_offset,
                           (struct sfs_spot){marks[i - 1].partition, marks[i - 1].raw_offset})))
            return SFS_FAIL(err, EIO, "the mark of page %zu is impossible", i);
    }
    return 0;
}

int sfs_marks_compute(const struct sfs_frame *frames, struct sfs_outline *outline,
                      struct sfs_error *err)
{
    size_t count = sfs_page_count(outline->frame_count);
    if (!(outline->marks = sfs_calloc(count, sizeof *outline->marks, err)))
        return -1;
    char records[SFS_PAGE_FRAMES * SFS_FRAME_RECORD_SIZE];
    for (size_t page = 0; page < count; page++)
        outline->marks[page] = sfs_page_encode(
            frames + page * SFS_PAGE_FRAMES, sfs_page_frames(outline->frame_count, page), records);
    return 0;
}

size_t sfs_frames_decode(const char *records, size_t count, uint64_t raw_offset,
                         uint64_t partitions, struct sfs_frame *frames)
{
    for (size_t i = 0; i < count; i++) {
        const char *record = records + i * SFS_FRAME_RECORD_SIZE;
        struct sfs_frame frame = {.partition = sfs_load_le32(record),
                                  .raw_length = sfs_load_le32(record + 4),
                                  .stored_length = sfs_load_le32(record + 8),
                                  .records = sfs_load_le32(record + 12),
                                  .stored_offset = sfs_load_le64(record + 16),
                                  .hash = sfs_load_le64(record + 24)};
        uint32_t before = i > 0 ? frames[i - 1].partition : frame.partition;
        if (frame.partition < before || frame.partition >= partitions ||
            frame.raw_length - 1 >= SFS_FRAME_SIZE || frame.records > frame.raw_length ||
            frame.stored_length - 1 >= SFS_MAX_STORED_FRAME || frame.stored_offset > LARGEST_OFFSET)
            return i;
        frame.raw_offset = frame.partition == before ? raw_offset : 0;
        raw_offset = frame.raw_offset + frame.raw_length;
        frames[i] = frame;
    }
    return count;
}

int sfs_page_decode(const struct sfs_outline *outline, size_t page, const char *records,
                    struct sfs_frame *frames, struct sfs_error *err)
{
    struct sfs_mark mark = outline->marks[page];
    size_t count = sfs_page_frames(outline->frame_count, page);
    if (sfs_hash(records, count * SFS_FRAME_RECORD_SIZE) != mark.hash)
        return SFS_FAIL(err, EIO, "page %zu of the frame table does not match its checksum", page);
    if (sfs_frames_decode(records, count, mark.raw_offset, outline->partitions, frames) < count ||
        frames->partition != mark.partition)
        return SFS_FAIL(err, EIO, "page %zu of the frame table is impossible", page);
    return 0;
}

size_t sfs_marks_search(const struct sfs_outline *outline, struct sfs_spot spot)
{
    size_t low = 0;
    for (size_t high = sfs_page_count(outline->frame_count); low < high;) {
        size_t middle = low + (high - low) / 2;
        const struct sfs_mark *mark = &outline->marks[middle];
        if (sfs_starts_by(mark->partition, mark->raw_offset, spot))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t sfs_frames_search(const struct sfs_frame *frames, size_t count, struct sfs_spot spot)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (sfs_starts_by(frames[middle].partition, frames[middle].raw_offset, spot))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
