#include "store/side_file.h"

#include <inttypes.h>

/* A table of one page needs no marks, so it is still written as the first release wrote all. */
enum { WITHOUT_MARKS = 1, WITH_MARKS = 2 };
static const char magic[] = "shufflefs map";

void sfs_side_file_free(struct sfs_side_file *side)
{
    free(SFS_TAKE(side->frames));
}

static uint64_t sum_stored_bytes(const struct sfs_side_file *side)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < side->frame_count; i++)
        bytes += side->frames[i].stored_length;
    return bytes;
}

static size_t marks_size(size_t frame_count)
{
    return sfs_page_count(frame_count) * SFS_MARK_SIZE;
}

static void encode_table(const struct sfs_side_file *side, bool with_marks, size_t start,
                         struct sfs_buffer *out)
{
    size_t count = side->frame_count, records_size = count * SFS_FRAME_RECORD_SIZE;
    size_t before_records = with_marks ? marks_size(count) + SFS_CHECKSUM_SIZE : 0;
    char *room = sfs_buffer_room(out, before_records + records_size + SFS_CHECKSUM_SIZE);
    if (!room)
        return;
    for (size_t page = 0; page < sfs_page_count(count); page++) {
        size_t first = page * SFS_PAGE_FRAMES;
        struct sfs_mark mark =
            sfs_page_encode(side->frames + first, sfs_page_frames(count, page),
                            room + before_records + first * SFS_FRAME_RECORD_SIZE);
        if (with_marks)
            sfs_mark_encode(mark, room + page * SFS_MARK_SIZE);
    }
    if (with_marks) {
        out->length += marks_size(count);
        sfs_checksum_append(out, start);
    }
    out->length += records_size;
}

void sfs_side_file_encode(const struct sfs_side_file *side, struct sfs_buffer *out)
{
    size_t start = out->length;
    bool with_marks = side->frame_count > SFS_PAGE_FRAMES;
    sfs_put_text(out, magic);
    sfs_put_number(out, with_marks ? WITH_MARKS : WITHOUT_MARKS);
    sfs_put_number(out, side->shuffle);
    sfs_put_number(out, side->attempt);
    sfs_put_text(out, side->name);
    sfs_put_text(out, side->codec);
    sfs_put_number(out, side->partitions);
    sfs_put_number(out, side->layout);
    sfs_put_number(out, side->group);
    sfs_put_number(out, side->index_hash);
    sfs_put_number(out, side->digest.lanes[0]);
    sfs_put_number(out, side->digest.lanes[1]);
    sfs_put_number(out, side->frame_count);
    if (with_marks)
        sfs_put_number(out, sum_stored_bytes(side));
    encode_table(side, with_marks, start, out);
    sfs_checksum_append(out, start);
}

/* Reads up to the marks or the frames. Returns the version, or 0 if this is no side file. */
static uint64_t decode_fields(struct sfs_cursor *in, struct sfs_side_file *side)
{
    bool ours = sfs_slice_is(sfs_get_bytes(in), magic);
    uint64_t version = sfs_get_number(in);
    if (!ours || version > WITH_MARKS)
        return ours ? version : 0;
    side->shuffle = sfs_get_number(in);
    side->attempt = sfs_get_number(in);
    sfs_get_text(in, side->name, sizeof side->name);
    sfs_get_text(in, side->codec, sizeof side->codec);
    side->partitions = sfs_get_at_most(in, SFS_MAX_PARTITIONS);
    side->layout = sfs_get_at_most(in, SFS_LAYOUT_CONSOLIDATED);
    side->group = sfs_get_number(in);
    side->index_hash = sfs_get_number(in);
    side->digest.lanes[0] = sfs_get_number(in);
    side->digest.lanes[1] = sfs_get_number(in);
    side->frame_count = sfs_get_at_most(in, UINT32_MAX);
    if (version == WITH_MARKS)
        side->stored_bytes = sfs_get_number(in);
    return in->failed ? 0 : version;
}

static bool leaves_no_gap(const struct sfs_side_file *side, size_t index)
{
    const struct sfs_frame *frame = &side->frames[index], *before = index ? frame - 1 : NULL;
    if (before && (before->partition == frame->partition || side->layout == SFS_LAYOUT_JOINED))
        return frame->stored_offset == before->stored_offset + before->stored_length;
    return frame->stored_offset == 0 || side->layout == SFS_LAYOUT_CONSOLIDATED;
}

static int decode_frames(const char *records, struct sfs_side_file *side, struct sfs_error *err)
{
    if (!(side->frames = sfs_calloc(side->frame_count, sizeof *side->frames, err)))
        return -1;
    size_t possible =
        sfs_frames_decode(records, side->frame_count, 0, side->partitions, side->frames);
    for (size_t i = 0; i < side->frame_count; i++)
        if (i == possible || !leaves_no_gap(side, i))
            return SFS_FAIL(err, EIO, "frame %zu of the side file is impossible", i);
    side->stored_bytes = sum_stored_bytes(side);
    return 0;
}

static int strip_checksum(struct sfs_slice *bytes, struct sfs_error *err)
{
    return sfs_checksum_strip(bytes)
               ? 0
               : SFS_FAIL(err, EIO, "the side file does not match its checksum");
}

int sfs_side_file_decode(struct sfs_slice bytes, struct sfs_side_file *side, struct sfs_error *err)
{
    SFS_TRY(strip_checksum(&bytes, err));
    struct sfs_cursor in = {bytes};
    uint64_t version = decode_fields(&in, side);
    if (version > WITH_MARKS)
        return SFS_FAIL(err, ENOTSUP, "the side file has the newer format %" PRIu64, version);
    size_t skipped = version == WITH_MARKS ? marks_size(side->frame_count) + SFS_CHECKSUM_SIZE : 0;
    if (!version || in.rest.length != skipped + side->frame_count * SFS_FRAME_RECORD_SIZE)
        return SFS_FAIL(err, EIO, "the side file is malformed");
    return decode_frames(in.rest.bytes + skipped, side, err);
}

uint64_t sfs_side_file_head_length(struct sfs_slice start)
{
    struct sfs_cursor in = {start};
    struct sfs_side_file side;
    if (decode_fields(&in, &side) != WITH_MARKS)
        return UINT64_MAX;
    return start.length - in.rest.length + marks_size(side.frame_count) + SFS_CHECKSUM_SIZE;
}

int sfs_side_file_decode_head(struct sfs_slice head, struct sfs_side_file *side,
                              struct sfs_outline *outline, struct sfs_error *err)
{
    if (sfs_side_file_head_length(head) != head.length) {
        SFS_TRY(sfs_side_file_decode(head, side, err));
        size_t after = side->frame_count * SFS_FRAME_RECORD_SIZE + SFS_CHECKSUM_SIZE;
        *outline = (struct sfs_outline){side->frame_count, head.length - after, side->partitions};
        return sfs_marks_compute(side->frames, outline, err);
    }
    struct sfs_cursor in = {head};
    SFS_TRY(strip_checksum(&in.rest, err));
    (void)decode_fields(&in, side); /* it has just given the length */
    *outline = (struct sfs_outline){side->frame_count, head.length, side->partitions};
    return sfs_marks_decode(&in, outline, err);
}

int sfs_side_file_sizes(const struct sfs_side_file *side, struct sfs_sizes *sizes,
                        struct sfs_error *err)
{
    for (size_t i = 0; i < side->frame_count; i++) {
        const struct sfs_frame *frame = &side->frames[i];
        SFS_TRY(sfs_sizes_add(
            sizes, (struct sfs_block_size){frame->partition, frame->raw_length, frame->records},
            err));
    }
    return 0;
}

size_t sfs_side_file_end_of_file(const struct sfs_side_file *side, size_t first)
{
    if (side->layout == SFS_LAYOUT_JOINED)
        return side->frame_count;
    struct sfs_spot end = {side->frames[first].partition, UINT64_MAX};
    return sfs_frames_search(side->frames, side->frame_count, end);
}
