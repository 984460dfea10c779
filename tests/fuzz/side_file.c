/* Input: a side file without its checksum, or else the parts of a merged file. What is accepted
 * must be safe to search. */
#include "support.h"

#include "base/hash.h"
#include "codec/codec.h"
#include "store/merged_file.h"
#include "store/paths.h"

static void check_searches(const struct sfs_frame *frames, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct sfs_frame *frame = &frames[i];
        struct sfs_spot first = {frame->partition, frame->raw_offset},
                        last = {frame->partition, frame->raw_offset + frame->raw_length - 1};
        REQUIRE(frame->raw_length <= SFS_FRAME_SIZE);
        REQUIRE(frame->stored_length <= SFS_MAX_STORED_FRAME);
        REQUIRE(frame->stored_offset + frame->stored_length <= INT64_MAX);
        REQUIRE(sfs_frames_search(frames, count, first) == i + 1);
        REQUIRE(sfs_frames_search(frames, count, last) == i + 1);
    }
}

/* Takes the last page's records from the input, and vouches for them, as no fuzzer could. */
static void check_outline(struct sfs_outline *outline, struct sfs_slice input)
{
    size_t pages = sfs_page_count(outline->frame_count);
    for (size_t i = 0; i < pages; i++) {
        struct sfs_spot start = {outline->marks[i].partition, outline->marks[i].raw_offset};
        REQUIRE(sfs_marks_search(outline, start) == i + 1);
    }
    size_t count = pages ? sfs_page_frames(outline->frame_count, pages - 1) : 0;
    if (count == 0 || input.length < count * SFS_FRAME_RECORD_SIZE)
        return;
    SFS_AUTO_FREE char *records = exact_copy(take_bytes(&input, count * SFS_FRAME_RECORD_SIZE));
    struct sfs_mark *mark = &outline->marks[pages - 1];
    mark->hash = sfs_hash(records, count * SFS_FRAME_RECORD_SIZE);
    struct sfs_frame frames[SFS_PAGE_FRAMES];
    struct sfs_error err;
    if (sfs_page_decode(outline, pages - 1, records, frames, &err) < 0)
        return;
    REQUIRE(frames->partition == mark->partition && frames->raw_offset == mark->raw_offset);
    check_searches(frames, count);
}

/* The head, as long as it claims to be, with a right checksum. */
static char *take_head(struct sfs_slice *input, uint64_t length)
{
    if (length < SFS_CHECKSUM_SIZE || length - SFS_CHECKSUM_SIZE > input->length)
        return NULL;
    SFS_AUTO_BUFFER struct sfs_buffer head = {0};
    sfs_buffer_add(&head, take_bytes(input, length - SFS_CHECKSUM_SIZE));
    sfs_checksum_append(&head, 0);
    return exact_copy(sfs_buffer_slice(&head));
}

static void check_side_head(struct sfs_slice input)
{
    struct sfs_error err;
    uint64_t length = sfs_side_file_head_length(input);
    SFS_AUTO_FREE char *bytes = take_head(&input, length);
    SFS_AUTO(sfs_side_file_free) struct sfs_side_file side = {0};
    struct sfs_outline outline = {0};
    if (bytes &&
        sfs_side_file_decode_head((struct sfs_slice){bytes, length}, &side, &outline, &err) == 0)
        check_outline(&outline, input);
    free(outline.marks);
}

static void check_merged_head(struct sfs_slice input)
{
    struct sfs_error err;
    uint64_t length = sfs_merged_head_length(input);
    SFS_AUTO_FREE char *bytes = take_head(&input, length);
    SFS_AUTO(sfs_merged_head_free) struct sfs_merged_head head = {0};
    if (!bytes || sfs_merged_head_decode((struct sfs_slice){bytes, length}, &head, &err) < 0)
        return;
    REQUIRE(head.member_count - 1 < SFS_MOST_MEMBERS && sfs_merged_file_length(&head) <= INT64_MAX);
    SFS_AUTO_BUFFER struct sfs_buffer encoded = {0};
    SFS_AUTO(sfs_merged_head_free) struct sfs_merged_head again = {0};
    sfs_merged_head_encode(&head, &encoded);
    REQUIRE(sfs_merged_head_decode(sfs_buffer_slice(&encoded), &again, &err) == 0);
    REQUIRE(memcmp(again.members, head.members, head.member_count * sizeof *head.members) == 0);
    check_outline(&head.outline, input);
}

static void check_files(const struct sfs_side_file *side)
{
    for (size_t i = 0; i < side->frame_count; i++) {
        REQUIRE(sfs_side_file_end_of_file(side, i) > i);
        REQUIRE(!strstr(sfs_path_of(sfs_file_of_block(NULL, side, side->frames[i].partition)).text,
                        ".."));
    }
}

static void check_sizes(const struct sfs_side_file *side)
{
    struct sfs_error err;
    SFS_AUTO_SIZES struct sfs_sizes sizes = {0};
    SFS_AUTO_SIZES struct sfs_sizes decoded = {0};
    SFS_AUTO_BUFFER struct sfs_buffer encoded = {0};
    REQUIRE(sfs_side_file_sizes(side, &sizes, &err) == 0);
    sfs_sizes_encode(&sizes, &encoded);
    REQUIRE(sfs_sizes_decode(sfs_buffer_slice(&encoded), side->partitions, &decoded, &err) == 0);
    REQUIRE(decoded.count == sizes.count);
    for (size_t i = 0; i < decoded.count; i++) {
        struct sfs_spot end = {decoded.blocks[i].partition, UINT64_MAX};
        const struct sfs_frame *last =
            &side->frames[sfs_frames_search(side->frames, side->frame_count, end) - 1];
        REQUIRE(last->raw_offset + last->raw_length == decoded.blocks[i].bytes);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_side_head((struct sfs_slice){(const char *)data, size});
    check_merged_head((struct sfs_slice){(const char *)data, size});

    struct sfs_error err;
    SFS_AUTO_BUFFER struct sfs_buffer file = {0};
    sfs_buffer_append(&file, data, size);
    sfs_checksum_append(&file, 0);
    SFS_AUTO_FREE char *bytes = exact_copy(sfs_buffer_slice(&file));

    SFS_AUTO(sfs_side_file_free) struct sfs_side_file side = {0};
    if (sfs_side_file_decode((struct sfs_slice){bytes, file.length}, &side, &err) < 0) {
        REQUIRE(err.code == EIO || err.code == ENOTSUP);
        return 0;
    }
    check_searches(side.frames, side.frame_count);
    check_files(&side);
    check_sizes(&side);

    SFS_AUTO(sfs_side_file_free) struct sfs_side_file again = {0};
    file.length = 0;
    sfs_side_file_encode(&side, &file);
    REQUIRE(sfs_side_file_decode(sfs_buffer_slice(&file), &again, &err) == 0);
    REQUIRE(again.frame_count == side.frame_count);
    REQUIRE(memcmp(again.frames, side.frames, side.frame_count * sizeof *side.frames) == 0);
    return 0;
}
