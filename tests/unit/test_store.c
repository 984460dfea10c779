#include "support.h"

#include "base/hash.h"
#include "base/io.h"
#include "base/wire.h"
#include "codec/codec.h"
#include "store/blocks.h"
#include "store/holdings.h"
#include "store/output.h"
#include "store/paths.h"
#include "store/store.h"
#include "store/verify.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

enum { SHUFFLE = 0x2a, LAYOUTS = 3 };
#define FOLDER "shuffles/000000000000002a"

static struct sfs_store_options options = {.path = "."};
static struct sfs_store *store;

static void open_store(void)
{
    options.budget = MADE(sfs_budget_new(16 * SFS_MIB, &problem));
    options.memory = MADE(sfs_cache_new(SFS_MIB, NULL, &problem));
    store = MADE(sfs_store_open(&options, &problem));
}

static void close_store(void)
{
    sfs_store_close(SFS_TAKE(store));
    sfs_cache_free(options.memory);
    sfs_budget_free(options.budget);
}

/* Block 0 is "abcde", in two frames; block 1 is empty; block 2 is "xy". */
static void write_map(enum sfs_layout layout, uint64_t attempt, bool finished)
{
    const char *const bytes[] = {"abc", "de", "xy"};
    struct sfs_frame frames[] = {{0, 3, 3, 1, 0}, {0, 2, 2, 1, 3}, {2, 2, 2, 1, 0}};
    for (size_t i = 0; i < SFS_COUNT(frames); i++)
        frames[i].hash = sfs_hash(bytes[i], frames[i].stored_length);

    struct sfs_claim claim = {0};
    sfs_claim_open(&claim, options.budget);
    struct sfs_side_file side = {
        .shuffle = SHUFFLE, .attempt = attempt, .codec = "none", .partitions = 3, .layout = layout};
    struct sfs_output *output =
        MADE(sfs_output_new(store, &side, &claim, footprint_in(store, side.shuffle), &problem));
    SUCCEEDS(sfs_output_append(output, frames, bytes, SFS_COUNT(frames), &problem));
    if (finished)
        SUCCEEDS(sfs_output_finish(output, "map", (struct sfs_digest){{5, 6}}, false, &problem));
    sfs_output_close(output, true);
    sfs_claim_close(&claim);
}

static int read_map(uint64_t attempt)
{
    char out[7] = "";
    struct sfs_piece pieces[] = {{attempt, 0, 1, 4, out}, {attempt, 2, 0, 2, out + 4}};
    struct sfs_block_request request = {0, SHUFFLE, &sfs_codec_none, pieces, SFS_COUNT(pieces)};
    SFS_TRY(store->source.run(&store->source, SFS_BLOCKS_READ, &request, &problem));
    assert_string_equal(out, "bcdexy");
    return 0;
}

static bool is_damaged(uint64_t attempt)
{
    struct sfs_holding holding = {0};
    assert_true(sfs_holding_find(store, attempt, &holding));
    return holding.damaged;
}

static void assert_file(const char *path, struct sfs_slice expected)
{
    SFS_AUTO_BUFFER struct sfs_buffer content = {0};
    read_file(path, &content);
    assert_bytes(sfs_buffer_slice(&content), expected);
}

static int decode(const struct sfs_buffer *encoded, size_t length)
{
    SFS_AUTO(sfs_side_file_free) struct sfs_side_file side = {0};
    return sfs_side_file_decode((struct sfs_slice){encoded->bytes, length}, &side, &problem);
}

TEST(a_side_file_has_the_documented_bytes)
{
    struct sfs_frame frame = {1, 2, 3, 1, 0, 0, 0x0807060504030201};
    struct sfs_side_file side = {&frame, 1, 42, 300, 4, 2, 7, 8, {{9, 10}}, "m", "lz4"};
    SFS_AUTO_BUFFER struct sfs_buffer encoded = {0};
    sfs_side_file_encode(&side, &encoded);
    struct sfs_slice bytes = sfs_buffer_slice(&encoded);
    assert_true(sfs_checksum_strip(&bytes));
    assert_bytes(bytes,
                 BYTES("\x0dshufflefs map\1\x2a\xac\2\1m\3lz4\4\2\7\x08\x09\x0a\1"
                       "\1\0\0\0\2\0\0\0\3\0\0\0\1\0\0\0\0\0\0\0\0\0\0\0\1\2\3\4\5\6\7\x08"));

    SUCCEEDS(decode(&encoded, encoded.length));
    for (size_t at = 0; at < encoded.length; at++) {
        FAILS(decode(&encoded, at), EIO);
        encoded.bytes[at] ^= 1;
        FAILS(decode(&encoded, encoded.length), EIO);
        encoded.bytes[at] ^= 1;
    }

    encoded.bytes[sizeof "shufflefs map"] = 3;
    encoded.length -= SFS_CHECKSUM_SIZE;
    sfs_checksum_append(&encoded, 0);
    FAILS(decode(&encoded, encoded.length), ENOTSUP);
}

TEST(impossible_frames_are_refused_despite_a_right_checksum)
{
    const struct sfs_frame seconds[] = {
        {0, 5, 5, 1, 0, 5},                        /* an earlier partition */
        {4, 5, 5, 1, 0, 5},                        /* past the last */
        {1, 0, 5, 0, 0, 5},                        /* empty */
        {1, SFS_FRAME_SIZE + 1, 5, 1, 0, 5},       /* too long decoded */
        {1, 5, SFS_MAX_STORED_FRAME + 1, 1, 0, 5}, /* too long stored */
        {1, 5, 5, 6, 0, 5},                        /* more records than bytes */
        {2, 5, 5, 1, 0, 4},                        /* overlapping */
    };
    for (size_t i = 0; i < SFS_COUNT(seconds); i++) {
        struct sfs_frame frames[] = {{1, 5, 5, 1}, seconds[i]};
        struct sfs_side_file side = {.partitions = 4, .frames = frames, .frame_count = 2};
        SFS_AUTO_BUFFER struct sfs_buffer encoded = {0};
        sfs_side_file_encode(&side, &encoded);
        FAILS(decode(&encoded, encoded.length), EIO);
        assert_problem_mentions("frame 1");
    }
}

TEST(many_small_blocks_read_right_in_any_order)
{
    enum { BLOCKS = 600, BLOCK = 333 };
    SFS_AUTO_BUFFER struct sfs_buffer all = {0};
    append_random(&all, (size_t)BLOCKS * BLOCK, 26);
    open_store();
    struct sfs_claim claim = {0};
    sfs_claim_open(&claim, options.budget);
    struct sfs_side_file side = {
        .shuffle = SHUFFLE, .attempt = 1, .codec = "none", .partitions = BLOCKS};
    struct sfs_output *output =
        MADE(sfs_output_new(store, &side, &claim, footprint_in(store, side.shuffle), &problem));
    for (uint32_t partition = 0; partition < BLOCKS; partition++) {
        const char *bytes = all.bytes + (size_t)partition * BLOCK;
        struct sfs_frame frame = {partition, BLOCK, BLOCK, 1, .hash = sfs_hash(bytes, BLOCK)};
        SUCCEEDS(sfs_output_append(output, &frame, &bytes, 1, &problem));
    }
    SUCCEEDS(sfs_output_finish(output, "map", (struct sfs_digest){0}, false, &problem));
    sfs_output_close(output, true);
    sfs_claim_close(&claim);

    for (uint32_t step = 0; step < 3 * BLOCKS; step++) {
        uint32_t forwards = step % BLOCKS;
        uint32_t orders[] = {forwards, BLOCKS - 1 - forwards, (uint32_t)random_below(BLOCKS)};
        char out[BLOCK];
        struct sfs_piece piece = {1, orders[step / BLOCKS], 0, BLOCK, out};
        struct sfs_block_request request = {0, SHUFFLE, &sfs_codec_none, &piece, 1};
        SUCCEEDS(store->source.run(&store->source, SFS_BLOCKS_READ, &request, &problem));
        assert_memory_equal(out, all.bytes + (size_t)piece.partition * BLOCK, BLOCK);
    }
    close_store();
}

TEST(each_layout_has_sparks_files_and_survives_a_restart)
{
    open_store();
    write_map(SFS_LAYOUT_JOINED, 1, true);
    write_map(SFS_LAYOUT_BLOCK_FILES, 2, true);
    write_map(SFS_LAYOUT_CONSOLIDATED, 3, true);
    write_map(SFS_LAYOUT_CONSOLIDATED, 4, true);
    close_store();
    assert_file(FOLDER "/shuffle_42_1_0.data", BYTES("abcdexy"));
    assert_file(FOLDER "/shuffle_42_1_0.index",
                BYTES("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\5\0\0\0\0\0\0\0\5\0\0\0\0\0\0\0\7"));
    assert_file(FOLDER "/shuffle_42_2_2", BYTES("xy"));
    assert_file(FOLDER "/merged_shuffle_42_2_3", BYTES("xyxy"));

    open_store();
    for (uint64_t attempt = 1; attempt <= 4; attempt++) {
        SUCCEEDS(read_map(attempt));
        sfs_holding_drop(store, attempt, NULL);
        FAILS(read_map(attempt), ESTALE);
    }
    assert_int_equal(count_entries("shuffles"), 0);
    close_store();
}

TEST(a_restart_removes_what_unfinished_attempts_left)
{
    open_store();
    for (int layout = 0; layout < LAYOUTS; layout++)
        write_map(layout, 1 + layout, true);
    size_t files = count_entries(FOLDER);
    for (int layout = 0; layout < LAYOUTS; layout++)
        write_map(layout, 11 + layout, false);
    write_file("scratch/scratch-1", BYTES("a spill"));
    close_store();

    options.read_only = true;
    open_store();
    close_store();
    options.read_only = false;
    assert_true(count_entries(FOLDER) > files);

    open_store();
    assert_int_equal(count_entries(FOLDER), files);
    assert_int_equal(count_entries("scratch"), 0);
    assert_file(FOLDER "/merged_shuffle_42_0_3", BYTES("abcde"));
    for (int layout = 0; layout < LAYOUTS; layout++)
        SUCCEEDS(read_map(1 + layout));
    close_store();
}

TEST(damage_to_any_file_fails_its_map_and_no_other)
{
    static const struct {
        enum sfs_layout layout;
        const char *path;
    } cases[] = {{SFS_LAYOUT_JOINED, FOLDER "/shuffle_42_1_0.data"},
                 {SFS_LAYOUT_JOINED, FOLDER "/shuffle_42_1_0.index"},
                 {SFS_LAYOUT_JOINED, FOLDER "/shuffle_42_1_0.meta"},
                 {SFS_LAYOUT_BLOCK_FILES, FOLDER "/shuffle_42_1_2"},
                 {SFS_LAYOUT_CONSOLIDATED, FOLDER "/merged_shuffle_42_2_1"}};
    for (size_t i = 0; i < 2 * SFS_COUNT(cases); i++) {
        bool cut = i % 2;
        open_store();
        write_map(cases[i / 2].layout, 1, true);
        write_map(SFS_LAYOUT_JOINED, 2, true);
        close_store();
        if (cut)
            SUCCEEDS(truncate(cases[i / 2].path, 1));
        else
            flip_byte(cases[i / 2].path, 1);

        open_store();
        assert_true(!cut || is_damaged(1));
        FAILS(read_map(1), EIO);
        assert_true(is_damaged(1));
        SUCCEEDS(read_map(2));
        sfs_holding_drop(store, 1, NULL);
        assert_int_equal(count_entries(FOLDER), 3);
        sfs_holding_drop(store, 2, NULL);
        close_store();
    }
}

TEST(verifying_sees_past_the_caches_and_clears_mended_damage)
{
    static const char *const paths[] = {FOLDER "/shuffle_42_1_0.data",
                                        FOLDER "/shuffle_42_1_0.index",
                                        FOLDER "/shuffle_42_1_0.meta"};
    open_store();
    write_map(SFS_LAYOUT_JOINED, 1, true);
    SUCCEEDS(read_map(1));
    for (size_t i = 0; i < SFS_COUNT(paths); i++) {
        flip_byte(paths[i], 1);
        FAILS(sfs_store_verify(store, SHUFFLE, 1, NULL, &problem), EIO);
        assert_true(is_damaged(1));
        flip_byte(paths[i], 1);
        SUCCEEDS(sfs_store_verify(store, SHUFFLE, 1, NULL, &problem));
        assert_false(is_damaged(1));
    }
    FAILS(sfs_store_verify(store, SHUFFLE, 2, NULL, &problem), ESTALE);
    close_store();
}

TEST(an_output_is_deleted_whole_even_without_its_side_file)
{
    for (int layout = SFS_LAYOUT_JOINED; layout <= SFS_LAYOUT_BLOCK_FILES; layout++)
        for (int restarts = 0; restarts < 2; restarts++) {
            open_store();
            write_map(layout, 2, true);
            size_t files = count_entries(FOLDER);
            write_map(layout, 1, true);
            SUCCEEDS(read_map(1));
            flip_byte(FOLDER "/shuffle_42_1_0.meta", 1);
            flip_byte(FOLDER "/shuffle_42_2_0.meta", 1);
            if (restarts) {
                close_store();
                open_store();
            }
            sfs_holding_drop(store, 1, NULL);
            assert_int_equal(count_entries(FOLDER), files);
            assert_int_equal(sfs_cache_cost(store->descriptors), 0);
            sfs_holding_drop(store, 2, NULL);
            close_store();
        }
}

static ino_t inode_of(const char *path)
{
    struct stat status;
    SUCCEEDS(stat(path, &status));
    return status.st_ino;
}

TEST(a_store_on_a_full_disk_opens_serves_and_deletes)
{
    SUCCEEDS(mkdir("disk", 0700));
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("small", "disk", "tmpfs", 0, "size=1M") < 0)
        skip();
    options.path = "disk";
    open_store();
    for (int layout = 0; layout < LAYOUTS; layout++)
        write_map(layout, 1 + layout, true);
    close_store();
    ino_t scratch = inode_of("disk/scratch");
    int filler = sfs_open(AT_FDCWD, "disk/filler", O_WRONLY | O_CREAT, &problem);
    while (sfs_write_all(filler, (struct sfs_slice){problem.message, 512}, "it", &problem) == 0)
        continue;
    assert_int_equal(problem.code, ENOSPC);
    SUCCEEDS(close(filler));

    open_store();
    assert_int_equal(inode_of("disk/scratch"), scratch);
    for (int layout = 0; layout < LAYOUTS; layout++) {
        SUCCEEDS(read_map(1 + layout));
        sfs_holding_drop(store, 1 + layout, NULL);
    }
    assert_int_equal(count_entries("disk/shuffles"), 0);
    close_store();
    options.path = ".";
    SUCCEEDS(umount("disk"));
}

static void assert_store_refused(int code)
{
    assert_null(sfs_store_open(&options, &problem));
    assert_int_equal(problem.code, code);
}

TEST(a_foreign_damaged_or_newer_store_is_refused_and_left_alone)
{
    SUCCEEDS(sfs_make_directory(AT_FDCWD, "scratch", &problem));
    write_file("scratch/thesis", BYTES("somebody's"));
    assert_store_refused(EINVAL);

    SFS_AUTO_BUFFER struct sfs_buffer identity = {0};
    sfs_buffer_add(&identity, BYTES("\x0fshufflefs store\3"));
    sfs_checksum_append(&identity, 0);
    write_file("identity", sfs_buffer_slice(&identity));
    assert_store_refused(ENOTSUP);

    flip_byte("identity", 16);
    assert_store_refused(EIO);
    assert_int_equal(count_entries("scratch"), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_DIRECTORY(a_side_file_has_the_documented_bytes),
        IN_DIRECTORY(impossible_frames_are_refused_despite_a_right_checksum),
        IN_DIRECTORY(many_small_blocks_read_right_in_any_order),
        IN_DIRECTORY(each_layout_has_sparks_files_and_survives_a_restart),
        IN_DIRECTORY(a_restart_removes_what_unfinished_attempts_left),
        IN_DIRECTORY(damage_to_any_file_fails_its_map_and_no_other),
        IN_DIRECTORY(verifying_sees_past_the_caches_and_clears_mended_damage),
        IN_DIRECTORY(an_output_is_deleted_whole_even_without_its_side_file),
        IN_DIRECTORY(a_store_on_a_full_disk_opens_serves_and_deletes),
        IN_DIRECTORY(a_foreign_damaged_or_newer_store_is_refused_and_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
