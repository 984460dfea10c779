/* Input: a side file without its checksum. What is accepted must be safe to search. */
#include "support.h"

#include "codec/codec.h"
#include "store/paths.h"
#include "store/side_file.h"

static void check_searches(const struct sfs_side_file *side)
{
    for (size_t i = 0; i < side->frame_count; i++) {
        const struct sfs_frame *frame = &side->frames[i];
        uint64_t end = frame->raw_offset + frame->raw_length;
        REQUIRE(frame->raw_length <= SFS_FRAME_SIZE);
        REQUIRE(frame->stored_length <= SFS_MAX_STORED_FRAME);
        REQUIRE(frame->stored_offset + frame->stored_length <= INT64_MAX);
        REQUIRE(sfs_side_file_search(side, frame->partition, frame->raw_offset) == i);
        REQUIRE(sfs_side_file_search(side, frame->partition, end - 1) == i);
        REQUIRE(sfs_side_file_search(side, frame->partition, end) == i + 1);
        REQUIRE(sfs_side_file_end_of_file(side, i) > i);
        REQUIRE(!strstr(sfs_path_of_block(side, frame->partition).text, ".."));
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
    for (size_t i = 0; i < decoded.count; i++)
        REQUIRE(sfs_side_file_block_size(side, decoded.blocks[i].partition) ==
                decoded.blocks[i].bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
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
    check_searches(&side);
    check_sizes(&side);

    SFS_AUTO(sfs_side_file_free) struct sfs_side_file again = {0};
    file.length = 0;
    sfs_side_file_encode(&side, &file);
    REQUIRE(sfs_side_file_decode(sfs_buffer_slice(&file), &again, &err) == 0);
    REQUIRE(again.frame_count == side.frame_count);
    REQUIRE(memcmp(again.frames, side.frames, side.frame_count * sizeof *side.frames) == 0);
    return 0;
}
