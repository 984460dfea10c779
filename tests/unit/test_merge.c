/* Merged files and paged frame tables, against the bytes that were written. */
#include "support.h"

#include "base/hash.h"
#include "base/io.h"
#include "base/pool.h"
#include "codec/codec.h"
#include "net/frame_stream.h"
#include "net/protocol.h"
#include "simulation/clock.h"
#include "store/holdings.h"
#include "store/merge.h"
#include "store/output.h"
#include "store/store.h"
#include "store/verify.h"

#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

enum { SHUFFLE = 0x2a, LONGEST_BLOCK = 600, MOST_MAPS = 300 };
#define FOLDER "shuffles/000000000000002a"

static struct sfs_store_options options = {.path = "."};
static struct sfs_store *store;
static uint32_t partitions;

static void open_store(size_t merge_maps, uint32_t partition_count)
{
    options.merge_maps = merge_maps;
    partitions = partition_count;
    options.budget = MADE(sfs_budget_new(16 * SFS_MIB, &problem));
    options.memory = MADE(sfs_cache_new(SFS_MIB, NULL, &problem));
    store = MADE(sfs_store_open(&options, &problem));
}

static void close_store(void)
{
    sfs_store_close(SFS_TAKE(store));
    sfs_cache_free(options.memory);
    assert_int_equal(sfs_budget_used(options.budget), 0);
    sfs_budget_free(options.budget);
}

static void restart(void)
{
    close_store();
    open_store(options.merge_maps, partitions);
}

/* Every seventh map is empty, as is a fifth of the other blocks. */
static size_t block_length(uint64_t attempt, uint32_t partition)
{
    uint64_t draw = sfs_mix(attempt << 32 | partition);
    return attempt % 7 == 0 || draw % 5 == 0 ? 0 : 1 + (draw >> 8) % LONGEST_BLOCK;
}

static void fill_block(uint64_t attempt, uint32_t partition, char *out)
{
    uint64_t seed = sfs_mix(attempt << 32 | partition);
    for (size_t i = 0, length = block_length(attempt, partition); i < length; i++)
        out[i] = (char)((seed >> (i % 56)) + i);
}

/* Blocks have up to three frames. The maps' names fall as their attempts rise. */
static void write_map(uint64_t attempt)
{
    SFS_AUTO(sfs_claim_close) struct sfs_claim claim = {0};
    sfs_claim_open(&claim, options.budget);
    struct sfs_side_file side = {
        .shuffle = SHUFFLE, .attempt = attempt, .codec = "none", .partitions = partitions};
    struct sfs_output *output =
        MADE(sfs_output_new(store, &side, &claim, footprint_in(store, side.shuffle), &problem));
    for (uint32_t partition = 0; partition < partitions; partition++) {
        char block[LONGEST_BLOCK];
        fill_block(attempt, partition, block);
        for (struct sfs_slice rest = {block, block_length(attempt, partition)}; rest.length > 0;) {
            struct sfs_slice bytes = take(&rest, LONGEST_BLOCK / 3);
            struct sfs_frame frame = {partition, bytes.length, bytes.length, 1,
                                      .hash = sfs_hash(bytes.bytes, bytes.length)};
            SUCCEEDS(sfs_output_append(output, &frame, &bytes.bytes, 1, &problem));
        }
    }
    char name[32];
    (void)snprintf(name, sizeof name, "m%" PRIu64, 1000 - attempt);
    SUCCEEDS(sfs_output_finish(output, name, (struct sfs_digest){0}, false, &problem));
    sfs_output_close(output, true);
}

static void write_maps(uint64_t first, uint64_t last)
{
    for (uint64_t attempt = first; attempt <= last; attempt++)
        write_map(attempt);
}

static int merge(void)
{
    return sfs_store_merge(store, &(struct sfs_wait){0}, &problem);
}

static void drop(uint64_t first, uint64_t last)
{
    for (uint64_t attempt = first; attempt <= last; attempt++)
        sfs_holding_drop(store, attempt, NULL);
}

/* The reply is cut at random, and `meanwhile` runs after its first piece. */
static int read_as_a_peer(struct sfs_block_request *request, void (*meanwhile)(void),
                          struct sfs_error *err)
{
    struct sfs_block_request served = {.shuffle = SHUFFLE, .count = request->count};
    served.pieces = MADE(sfs_calloc(request->count, sizeof *served.pieces, err));
    memcpy(served.pieces, request->pieces, request->count * sizeof *served.pieces);
    _Atomic uint64_t sent = 0;
    struct sfs_body *body = sfs_frame_stream_new(store, &served, &sent, err);
    free(served.pieces);
    if (!body)
        return -1;
    SFS_AUTO(sfs_frame_receiver_free) struct sfs_frame_receiver receiver = {request};
    int result = 0;
    while (result == 0 && sent < body->length) {
        char room[50000];
        uint64_t draw = sfs_mix(sent + body->length);
        size_t length = MIN(1 + (draw >> 8) % (draw % 2 ? 40 : sizeof room), body->length - sent);
        length = meanwhile ? MIN(length, 40) : length;
        result = body->produce(body, room, length, err)
                     ?: sfs_frame_receiver_feed(&receiver, (struct sfs_slice){room, length}, err);
        if (meanwhile)
            SFS_TAKE(meanwhile)();
    }
    body->free(body);
    return result ?: sfs_frame_receiver_finish(&receiver, err);
}

static int compare(const struct sfs_block_request *request, struct sfs_error *err)
{
    for (size_t i = 0; i < request->count; i++) {
        const struct sfs_piece *piece = &request->pieces[i];
        char expected[LONGEST_BLOCK];
        fill_block(piece->attempt, piece->partition, expected);
        if (memcmp(piece->out, expected + piece->offset, piece->length) != 0)
            return SFS_FAIL(err, EDOM, "wrong bytes");
        memset(piece->out, 0, piece->length);
    }
    return 0;
}

/* Measures that block of these maps, and reads the end of each, locally and as a peer. */
static int check_partition(uint64_t first, uint64_t last, uint32_t partition,
                           void (*meanwhile)(void), struct sfs_error *err)
{
    struct sfs_piece pieces[MOST_MAPS];
    struct sfs_block_request request = {0, SHUFFLE, &sfs_codec_none, pieces, last - first + 1};
    for (size_t i = 0; i < request.count; i++)
        pieces[i] = (struct sfs_piece){partition % 4 ? last - i : first + i, partition};
    SFS_TRY(store->source.run(&store->source, SFS_BLOCKS_MEASURE, &request, err));
    SFS_AUTO_FREE char *out = MADE(sfs_calloc(request.count, LONGEST_BLOCK, err));
    size_t count = 0;
    for (size_t i = 0; i < request.count; i++) {
        struct sfs_piece piece = pieces[i];
        if (piece.length != block_length(piece.attempt, partition))
            return SFS_FAIL(err, EDOM, "a wrong length");
        piece.offset = partition % 3 ? 0 : piece.length / 2;
        piece.length -= piece.offset;
        piece.out = out + i * LONGEST_BLOCK;
        if (piece.length > 0)
            pieces[count++] = piece;
    }
    if ((request.count = count) == 0)
        return 0;
    return store->source.run(&store->source, SFS_BLOCKS_READ, &request, err)
               ?: compare(&request, err) ?: read_as_a_peer(&request, meanwhile, err) ?: compare(&request, err);
}

static int check_maps(uint64_t first, uint64_t last)
{
    for (uint32_t partition = 0; partition < partitions; partition++)
        SFS_TRY(check_partition(first, last, partition, NULL, &problem));
    for (uint64_t attempt = first; attempt <= last; attempt++) {
        SFS_AUTO_SIZES struct sfs_sizes sizes = {0};
        struct sfs_block_request request = {.shuffle = SHUFFLE,
                                            .pieces = &(struct sfs_piece){attempt},
                                            .count = 1,
                                            .sizes = &sizes};
        SFS_TRY(store->source.run(&store->source, SFS_BLOCKS_LIST, &request, &problem));
        for (uint32_t partition = 0; partition < partitions; partition++)
            assert_int_equal(sfs_sizes_bytes(&sizes, partition, partition + 1),
                             block_length(attempt, partition));
        char name[SFS_NAME_SIZE];
        SFS_TRY(sfs_store_verify(store, SHUFFLE, attempt, name, &problem));
        assert_int_equal(strtoull(name + 1, NULL, 10), 1000 - attempt);
    }
    return 0;
}

static size_t count_damaged(void)
{
    size_t count, damaged = 0;
    SFS_AUTO_FREE struct sfs_holding *held =
        MADE(sfs_holdings_copy(store, SHUFFLE, &count, &problem));
    for (size_t i = 0; i < count; i++)
        damaged += held[i].damaged;
    return damaged;
}

static size_t size_of(const char *path)
{
    struct stat status;
    SUCCEEDS(stat(path, &status));
    return (size_t)status.st_size;
}

TEST(maps_read_the_same_before_and_after_merging_and_after_a_restart)
{
    open_store(8, 300);
    write_maps(1, 7);
    assert_int_equal(merge(), 0);
    write_maps(8, 9);
    SUCCEEDS(check_maps(1, 9));
    assert_int_equal(merge(), 1);
    assert_int_equal(count_entries(FOLDER), 1);
    write_maps(10, 17);
    assert_int_equal(merge(), 1);
    write_map(18);
    pass_time(60000);
    assert_int_equal(merge(), 0);
    assert_int_equal(count_entries(FOLDER), 2 + 3);
    SUCCEEDS(check_maps(1, 18));
    restart();
    SUCCEEDS(check_maps(1, 18));
    drop(1, 18);
    assert_int_equal(count_entries("shuffles"), 0);
    assert_int_equal(sfs_cache_cost(store->descriptors) + sfs_cache_cost(options.memory), 0);
    close_store();
}

TEST(a_backlog_is_merged_in_bounded_files_and_the_rest_once_no_more_come)
{
    open_store(128, 2);
    write_maps(1, MOST_MAPS);
    restart();
    assert_int_equal(merge(), 1);
    assert_int_equal(merge(), 0);
    pass_time(2000);
    assert_int_equal(merge(), 1);
    assert_int_equal(count_entries(FOLDER), 2);
    SUCCEEDS(check_maps(1, MOST_MAPS));
    close_store();
}

TEST(a_removed_member_is_gone_at_once_and_its_space_in_the_end)
{
    open_store(2, 100);
    write_maps(1, 6);
    assert_int_equal(merge(), 1);
    size_t before = size_of(FOLDER "/shuffle_42_6_1.merged");
    drop(6, 6);
    FAILS(check_maps(6, 6), ESTALE);
    pass_time(4000);
    assert_int_equal(merge(), 0);
    pass_time(1000);
    assert_int_equal(merge(), 1);
    assert_int_equal(count_entries(FOLDER), 1);
    assert_true(size_of(FOLDER "/shuffle_42_5_2.merged") < before * 9 / 10);
    SUCCEEDS(check_maps(1, 5));
    pass_time(1000000);
    assert_int_equal(merge(), 0);
    restart();
    FAILS(check_maps(6, 6), ESTALE);
    SUCCEEDS(check_maps(1, 5));
    close_store();
}

static void must_merge(void)
{
    pass_time(10000);
    assert_int_equal(merge(), 1);
}

TEST(a_reply_that_is_under_way_follows_its_maps)
{
    open_store(2, 5);
    write_maps(1, 6);
    SUCCEEDS(check_partition(1, 6, 1, must_merge, &problem));
    drop(6, 6);
    SUCCEEDS(check_partition(1, 5, 1, must_merge, &problem));
    assert_true(size_of(FOLDER "/shuffle_42_5_2.merged") > 0);
    close_store();
}

struct reading {
    _Atomic uint64_t last_map;
    atomic_bool stop;
    struct sfs_error failure;
};

static void *read_until_stopped(void *context)
{
    struct reading *reading = context;
    for (uint32_t turn = 0; !reading->stop; turn++) {
        uint64_t last = reading->last_map;
        struct sfs_error err;
        if (check_partition(last - 2, last, turn % partitions, NULL, &err) < 0 ||
            sfs_store_verify(store, SHUFFLE, last, NULL, &err) < 0)
            reading->failure = err;
    }
    return NULL;
}

TEST(readers_never_notice_merges_and_rewrites)
{
    open_store(2, 8);
    write_maps(1, 3);
    struct reading reading = {3};
    pthread_t thread;
    SUCCEEDS(sfs_thread_start(&thread, read_until_stopped, &reading, &problem));
    for (uint64_t first = 4; first < 400; first += 4) {
        write_maps(first, first + 3);
        reading.last_map = first + 3;
        must_merge();
        drop(first, first);
        must_merge();
    }
    reading.stop = true;
    pthread_join(thread, NULL);
    assert_string_equal(reading.failure.message, "");
    assert_int_equal(count_damaged(), 0);
    close_store();
}

TEST(damage_to_a_frame_is_one_maps_and_to_the_table_is_every_members)
{
    const char *path = FOLDER "/shuffle_42_5_1.merged";
    open_store(2, 200);
    write_maps(1, 5);
    assert_int_equal(merge(), 1);
    size_t size = size_of(path);
    /* Without its head, the file tells only of the member that it is named after. */
    const struct {
        size_t place, first_held, damaged;
    } cases[] = {{size - 1, 1, 1}, {2000, 1, 5}, {30, 5, 1}};
    for (size_t i = 0; i < SFS_COUNT(cases); i++) {
        flip_byte(path, cases[i].place);
        restart();
        FAILS(check_maps(cases[i].first_held, 5), EIO);
        assert_int_equal(count_damaged(), cases[i].damaged);
        flip_byte(path, cases[i].place);
        restart();
        SUCCEEDS(check_maps(1, 5));
    }
    SUCCEEDS(truncate(path, (off_t)size / 2));
    FAILS(check_maps(1, 5), EIO);
    assert_int_equal(count_damaged(), 5);
    restart();
    assert_int_equal(count_damaged(), 5);
    drop(1, 5);
    assert_int_equal(count_entries("shuffles"), 0);
    close_store();
}

TEST(a_damaged_map_neither_stops_a_merge_nor_spoils_it)
{
    open_store(2, 20);
    write_maps(1, 5);
    SUCCEEDS(truncate(FOLDER "/shuffle_42_1_0.data", 1));
    flip_byte(FOLDER "/shuffle_42_2_0.data", 1);
    FAILS(merge(), EIO);
    must_merge();
    assert_int_equal(count_entries(FOLDER), 3 + 1);
    SUCCEEDS(check_maps(3, 5));
    FAILS(check_maps(2, 2), EIO);
    assert_int_equal(count_damaged(), 2);
    close_store();
}

TEST(a_merge_that_cannot_write_leaves_the_maps_and_waits)
{
    open_store(2, 20);
    write_maps(1, 3);
    SUCCEEDS(symlink("/dev/full", FOLDER "/shuffle_42_3_1.merging"));
    FAILS(merge(), ENOSPC);
    assert_int_equal(count_entries(FOLDER), 3 * 3);
    SUCCEEDS(check_maps(1, 3));
    pass_time(10000);
    assert_int_equal(merge(), 0);
    pass_time(30000);
    assert_int_equal(merge(), 1);
    SUCCEEDS(check_maps(1, 3));
    close_store();
}

TEST(a_torn_merged_file_gives_way_to_the_files_that_it_was_to_replace)
{
    open_store(2, 20);
    write_maps(1, 3);
    glob_t files;
    assert_int_equal(glob(FOLDER "/*", 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++)
        SUCCEEDS(link(files.gl_pathv[i], basename(files.gl_pathv[i])));
    assert_int_equal(merge(), 1);
    for (size_t i = 0; i < files.gl_pathc; i++)
        SUCCEEDS(rename(basename(files.gl_pathv[i]), files.gl_pathv[i]));
    globfree(&files);
    SUCCEEDS(truncate(FOLDER "/shuffle_42_3_1.merged", 1000));
    restart();
    assert_int_equal(count_entries(FOLDER), 3 * 3);
    SUCCEEDS(check_maps(1, 3));
    close_store();
}

/* As the first release wrote it: version 1, and so no sum of stored bytes and no marks. */
static void strip_marks(const char *path)
{
    SFS_AUTO_BUFFER struct sfs_buffer file = {0};
    SFS_AUTO_BUFFER struct sfs_buffer old = {0};
    SFS_AUTO(sfs_side_file_free) struct sfs_side_file side = {0};
    read_file(path, &file);
    SUCCEEDS(sfs_side_file_decode(sfs_buffer_slice(&file), &side, &problem));
    assert_true(side.frame_count > SFS_PAGE_FRAMES);
    struct sfs_side_file empty = side;
    empty.frame_count = 0;
    sfs_side_file_encode(&empty, &old);
    old.length -= 1 + SFS_CHECKSUM_SIZE;
    sfs_put_number(&old, side.frame_count);
    size_t records = side.frame_count * SFS_FRAME_RECORD_SIZE;
    sfs_buffer_append(&old, file.bytes + file.length - SFS_CHECKSUM_SIZE - records, records);
    sfs_checksum_append(&old, 0);
    write_file(path, sfs_buffer_slice(&old));
}

TEST(a_long_table_is_read_only_where_it_is_needed)
{
    const char *path = FOLDER "/shuffle_42_1_0.meta";
    open_store(2, 5000);
    write_maps(1, 2);
    strip_marks(FOLDER "/shuffle_42_2_0.meta");
    flip_byte(path, size_of(path) / 4);
    SUCCEEDS(check_partition(1, 2, 4000, NULL, &problem));
    assert_true(sfs_cache_cost(options.memory) < size_of(path) / 5);
    FAILS(check_maps(1, 1), EIO);
    flip_byte(path, size_of(path) / 4);
    restart();
    SUCCEEDS(check_maps(1, 2));
    assert_int_equal(merge(), 1);
    SUCCEEDS(check_maps(1, 2));
    close_store();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_DIRECTORY(maps_read_the_same_before_and_after_merging_and_after_a_restart),
        IN_DIRECTORY(a_backlog_is_merged_in_bounded_files_and_the_rest_once_no_more_come),
        IN_DIRECTORY(a_removed_member_is_gone_at_once_and_its_space_in_the_end),
        IN_DIRECTORY(a_reply_that_is_under_way_follows_its_maps),
        IN_DIRECTORY(readers_never_notice_merges_and_rewrites),
        IN_DIRECTORY(damage_to_a_frame_is_one_maps_and_to_the_table_is_every_members),
        IN_DIRECTORY(a_damaged_map_neither_stops_a_merge_nor_spoils_it),
        IN_DIRECTORY(a_merge_that_cannot_write_leaves_the_maps_and_waits),
        IN_DIRECTORY(a_torn_merged_file_gives_way_to_the_files_that_it_was_to_replace),
        IN_DIRECTORY(a_long_table_is_read_only_where_it_is_needed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
