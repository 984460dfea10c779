#include "store/side_file.h"

#include "codec/codec.h"

#include <inttypes.h>

enum { VERSION = 1, FRAME_RECORD_SIZE = 32 };
static const char magic[] = "shufflefs map";

void sfs_side_file_free(struct sfs_side_file *side)
{
    free(SFS_TAKE(side->frames));
}

void sfs_side_file_encode(const struct sfs_side_file *side, struct sfs_buffer *out)
{
    size_t start = out->length;
    sfs_put_text(out, magic);
    sfs_put_number(out, VERSION);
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
    for (size_t i = 0; i < side->frame_count; i++) {
        const struct sfs_frame *frame = &side->frames[i];
        char record[FRAME_RECORD_SIZE];
        sfs_store_le32(record, frame->partition);
        sfs_store_le32(record + 4, frame->raw_length);
        sfs_store_le32(record + 8, frame->stored_length);
        sfs_store_le32(record + 12, frame->records);
        sfs_store_le64(record + 16, frame->stored_offset);
        sfs_store_le64(record + 24, frame->hash);
        sfs_buffer_append(out, record, sizeof record);
    }
    sfs_checksum_append(out, start);
}

static bool follows(const struct sfs_side_file *side, const struct sfs_frame *before,
                    struct sfs_frame *frame)
{
    bool same_block = before && before->partition == frame->partition;
    frame->raw_offset = same_block ? before->raw_offset + before->raw_length : 0;
    uint64_t expected = 0;
    if (same_block || (before && side->layout == SFS_LAYOUT_JOINED))
        expected = before->stored_offset + before->stored_length;
    else if (side->layout == SFS_LAYOUT_CONSOLIDATED)
        expected = MIN(frame->stored_offset, (uint64_t)INT64_MAX / 2);
    return frame->partition < side->partitions &&
           (!before || before->partition <= frame->partition) &&
           frame->raw_length - 1 < SFS_FRAME_SIZE && frame->records <= frame->raw_length &&
           frame->stored_length - 1 < SFS_MAX_STORED_FRAME && frame->stored_offset == expected;
}

static int decode_frames(struct sfs_slice table, struct sfs_side_file *side, struct sfs_error *err)
{
    if (!(side->frames = sfs_calloc(side->frame_count, sizeof *side->frames, err)))
        return -1;
    for (size_t i = 0; i < side->frame_count; i++) {
        const char *record = table.bytes + i * FRAME_RECORD_SIZE;
        side->frames[i] = (struct sfs_frame){.partition = sfs_load_le32(record),
                                             .raw_length = sfs_load_le32(record + 4),
                                             .stored_length = sfs_load_le32(record + 8),
                                             .records = sfs_load_le32(record + 12),
                                             .stored_offset = sfs_load_le64(record + 16),
                                             .hash = sfs_load_le64(record + 24)};
        if (!follows(side, i ? &side->frames[i - 1] : NULL, &side->frames[i]))
            return SFS_FAIL(err, EIO, "frame %zu of the side file is impossible", i);
    }
    return 0;
}

int sfs_side_file_decode(struct sfs_slice bytes, struct sfs_side_file *side, struct sfs_error *err)
{
    if (!sfs_checksum_strip(&bytes))
        return SFS_FAIL(err, EIO, "the side file does not match its checksum");
    struct sfs_cursor in = {bytes};
    bool ours = sfs_slice_is(sfs_get_bytes(&in), magic);
    uint64_t version = sfs_get_number(&in);
    if (ours && version > VERSION)
        return SFS_FAIL(err, ENOTSUP, "the side file has the newer format %" PRIu64, version);
    side->shuffle = sfs_get_number(&in);
    side->attempt = sfs_get_number(&in);
    sfs_get_text(&in, side->name, sizeof side->name);
    sfs_get_text(&in, side->codec, sizeof side->codec);
    side->partitions = sfs_get_at_most(&in, SFS_MAX_PARTITIONS);
    side->layout = sfs_get_at_most(&in, SFS_LAYOUT_CONSOLIDATED);
    side->group = sfs_get_number(&in);
    side->index_hash = sfs_get_number(&in);
    side->digest.lanes[0] = sfs_get_number(&in);
    side->digest.lanes[1] = sfs_get_number(&in);
    side->frame_count = sfs_get_count(&in);
    if (!ours || in.failed || in.rest.length != side->frame_count * FRAME_RECORD_SIZE)
        return SFS_FAIL(err, EIO, "the side file is malformed");
    return decode_frames(in.rest, side, err);
}

static bool ends_before(const struct sfs_frame *frame, uint32_t partition, uint64_t offset)
{
    return frame->partition != partition ? frame->partition < partition
                                         : frame->raw_offset + frame->raw_length <= offset;
}

size_t sfs_side_file_search(const struct sfs_side_file *side, uint32_t partition, uint64_t offset)
{
    size_t low = 0, high = side->frame_count;
    /* With one frame for each block, as small blocks have, this guess spares ten cache misses. */
    if (partition > 0 && partition < high &&
        ends_before(&side->frames[partition - 1], partition, offset)) {
        low = partition;
        if (!ends_before(&side->frames[low], partition, offset))
            return low;
    }
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ends_before(&side->frames[middle], partition, offset))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void sfs_side_file_prefetch(const struct sfs_side_file *side, uint32_t partition)
{
    for (size_t i = partition - (partition > 0); i <= partition + 1 && i < side->frame_count; i++)
        __builtin_prefetch(&side->frames[i]);
}

uint64_t sfs_side_file_block_size(const struct sfs_side_file *side, uint32_t partition)
{
    size_t end = sfs_side_file_search(side, partition + 1, 0);
    if (end == 0 || side->frames[end - 1].partition != partition)
        return 0;
    return side->frames[end - 1].raw_offset + side->frames[end - 1].raw_length;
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
    return sfs_side_file_search(side, side->frames[first].partition + 1, 0);
}
