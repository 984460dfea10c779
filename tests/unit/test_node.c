/* A whole node, through the C API and with no mount. */
#include "support.h"

#include "node/check.h"
#include "shufflefs.h"

#include <glob.h>
#include <stdio.h>

static struct shufflefs_node *node;
static struct shufflefs_error failure;

static void start(void)
{
    node = MADE(shufflefs_start("store", (const char *[]){"memory=32M", NULL}, &failure));
}

static void stop(void)
{
    shufflefs_stop(SFS_TAKE(node));
}

/* These give 0 or an errno. */
static int create(const char *settings)
{
    return shufflefs_register(node, "job", settings, &failure) < 0 ? failure.code : 0;
}

static int commit(const char *map, struct sfs_slice bytes)
{
    struct shufflefs_writer *writer = shufflefs_get_writer(node, "job", map, &failure);
    while (writer && bytes.length > 0) {
        struct sfs_slice piece = take(&bytes, 1 + random_below(50000));
        if (shufflefs_write(writer, piece.bytes, piece.length, &failure) < 0)
            shufflefs_abort(SFS_TAKE(writer));
    }
    return !writer || shufflefs_commit(writer, &failure) < 0 ? failure.code : 0;
}

static int check_partition(uint32_t partition, struct sfs_slice expected)
{
    struct shufflefs_reader *reader = shufflefs_get_reader(node, "job", partition, &failure);
    if (!reader)
        return failure.code;
    assert_int_equal(shufflefs_size(reader), expected.length);
    static char room[70001];
    int64_t length = 1;
    for (uint64_t offset = 0; length > 0; offset += sizeof room) {
        length = shufflefs_read(reader, room, sizeof room, offset, &failure);
        if (length >= 0)
            assert_bytes((struct sfs_slice){room, (size_t)length}, take(&expected, sizeof room));
    }
    shufflefs_close_reader(reader);
    return length < 0 ? failure.code : 0;
}

#define GIVES(code, call) assert_int_equal(call, code)

TEST(every_writer_and_codec_gives_the_same_partitions_also_after_a_restart)
{
    static const char *const writers[] = {"writer=sort", "bypass_threshold=0", "writer=hash",
                                          "writer=hash\nconsolidate=true"};
    static const char *const codecs[] = {"lz4", "zstd", "none"};
    struct sfs_buffer maps[2] = {0}, partitions[4] = {0};
    for (unsigned i = 0; i < 20000; i++) {
        struct sfs_buffer *map = &maps[i / 10000];
        size_t before = map->length, partition = random_below(3);
        sfs_buffer_printf(map, "%zu\tthe record numbered %u\n", partition, i);
        sfs_buffer_add(&partitions[partition], sfs_slice_after(sfs_buffer_slice(map), before));
    }

    start();
    for (size_t i = 0; i < SFS_COUNT(writers) * SFS_COUNT(codecs); i++) {
        SFS_AUTO_BUFFER struct sfs_buffer settings = {0};
        sfs_buffer_printf(&settings, "partitions=4\nmaps=2\npartitioner=field:1\nsync=false\n");
        sfs_buffer_printf(&settings, "%s\ncompress=%s%c", writers[i / 3], codecs[i % 3], '\0');
        GIVES(0, create(settings.bytes));
        GIVES(0, commit("map10", sfs_buffer_slice(&maps[1])));
        GIVES(ENODATA, check_partition(0, BYTES("")));
        GIVES(0, commit("map9", sfs_buffer_slice(&maps[0])));
        if (i % 3 == 0) {
            stop();
            start();
        }
        for (uint32_t partition = 0; partition < SFS_COUNT(partitions); partition++)
            GIVES(0, check_partition(partition, sfs_buffer_slice(&partitions[partition])));
        GIVES(0, shufflefs_unregister(node, "job", &failure));
    }
    stop();

    for (size_t i = 0; i < SFS_COUNT(maps); i++)
        sfs_buffer_free(&maps[i]);
    for (size_t i = 0; i < SFS_COUNT(partitions); i++)
        sfs_buffer_free(&partitions[i]);
}

TEST(a_partition_is_the_same_wherever_it_is_combined)
{
    static const char *const settings[] = {
        "partitions=1\nformat=csv\nkey=user\ncombine=count,sum:paid",
        "partitions=1\nformat=csv\nkey=user\ncombine=count,sum:paid\nmap_side_combine=false"};
    start();
    for (size_t i = 0; i < SFS_COUNT(settings); i++) {
        GIVES(0, create(settings[i]));
        GIVES(0, commit("a", BYTES("paid,user\n1.5,bo\n2,al\n0.25,bo\n")));
        GIVES(0, commit("b", BYTES("paid,user\r\n,al\r\n1,bo")));
        GIVES(0, commit("empty", BYTES("")));
        GIVES(0, shufflefs_seal(node, "job", &failure));
        GIVES(0, check_partition(0, BYTES("user,count,sum_paid\nal,2,2\nbo,3,2.75\n")));
        GIVES(0, shufflefs_unregister(node, "job", &failure));
    }
    stop();
}

TEST(refused_attempts_change_nothing)
{
    start();
    GIVES(0, create("partitions=1\nmaps=1\norder=numeric"));
    GIVES(EEXIST, create("partitions=2"));
    GIVES(EINVAL, commit("a", BYTES("3\nthree\n")));
    GIVES(0, commit("a", BYTES("10\n9\n")));
    GIVES(0, commit("a", BYTES("10\n9")));
    GIVES(EEXIST, commit("a", BYTES("9\n10\n")));
    GIVES(EROFS, commit("b", BYTES("1\n")));
    GIVES(0, check_partition(0, BYTES("9\n10\n")));
    stop();
}

TEST(a_partition_of_more_maps_than_one_fetch_takes_is_read_whole_here_and_on_a_peer)
{
    enum { MAPS = 8192 + 100 };
    char listen[80], join[64];
    unsigned pid = (unsigned)getpid(); /* gives this process a loopback address of its own */
    (void)snprintf(join, sizeof join, "join=127.%u.%u.%u:19000", 64 + (pid >> 16), pid >> 8 & 255,
                   pid & 255);
    (void)snprintf(listen, sizeof listen, "listen=%s", join + strlen("join="));
    node = MADE(shufflefs_start("store", (const char *[]){"memory=32M", listen, NULL}, &failure));
    GIVES(0, create("partitions=1\nsync=false"));
    SFS_AUTO_BUFFER struct sfs_buffer all = {0};
    for (unsigned i = 0; i < MAPS; i++) {
        char name[16];
        size_t before = all.length;
        (void)snprintf(name, sizeof name, "%u", i);
        sfs_buffer_printf(&all, "%u\n", i);
        GIVES(0, commit(name, sfs_slice_after(sfs_buffer_slice(&all), before)));
    }
    GIVES(0, shufflefs_seal(node, "job", &failure));
    GIVES(0, check_partition(0, sfs_buffer_slice(&all)));
    struct shufflefs_node *owner = node;
    node = MADE(shufflefs_start("peer", (const char *[]){"memory=32M", join, NULL}, &failure));
    GIVES(0, check_partition(0, sfs_buffer_slice(&all)));
    stop();
    shufflefs_stop(owner);
}

static void note_damage(void *out, const char *shuffle, const char *map, const char *why)
{
    (void)why;
    sfs_buffer_printf(out, "%s %s", shuffle, map);
}

TEST(a_damaged_map_is_named_fails_reads_and_can_be_written_again)
{
    start();
    GIVES(0, create("partitions=1\nmaps=1\ncompress=none"));
    GIVES(0, commit("a", BYTES("record\n")));
    stop();
    glob_t data;
    assert_int_equal(glob("store/shuffles/*/*.data", 0, NULL, &data), 0);
    flip_byte(data.gl_pathv[0], 2);
    globfree(&data);

    SFS_AUTO_BUFFER struct sfs_buffer named = {0};
    struct sfs_check check = {"store", .on_damage = note_damage, .context = &named};
    SUCCEEDS(sfs_check_store(&check, &problem));
    assert_text(&named, "'job' 'a'");

    start();
    GIVES(EIO, check_partition(0, BYTES("record\n")));
    GIVES(0, commit("a", BYTES("record\n")));
    GIVES(0, check_partition(0, BYTES("record\n")));
    stop();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_DIRECTORY(every_writer_and_codec_gives_the_same_partitions_also_after_a_restart),
        IN_DIRECTORY(a_partition_is_the_same_wherever_it_is_combined),
        IN_DIRECTORY(refused_attempts_change_nothing),
        IN_DIRECTORY(
            a_partition_of_more_maps_than_one_fetch_takes_is_read_whole_here_and_on_a_peer),
        IN_DIRECTORY(a_damaged_map_is_named_fails_reads_and_can_be_written_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
