#include "support.h"

#include "base/io.h"
#include "tracker/journal.h"
#include "tracker/log_file.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { IN_SNAPSHOT = 1, DURABLE = 3, CHANGES = 5 };

/* ends[n] is the log's length with n changes. */
static size_t ends[CHANGES + 1];

static void close_storage(struct sfs_storage *storage)
{
    storage->close(storage);
}
SFS_DEFINE_SCOPED(sfs_storage, close_storage)
#define AUTO_STORAGE SFS_AUTO(close_storage_scoped)

/* The journal does not look into a change, so any bytes will do. */
static struct sfs_slice change(size_t number)
{
    static const char *const changes[CHANGES] = {"first", "second", "third", "fourth", "fifth"};
    return sfs_slice_of(changes[(number - 1) % CHANGES]);
}

static int emit_changes(void *count, sfs_change_fn *emit, void *context, struct sfs_error *err)
{
    for (size_t number = 1; number <= *(size_t *)count; number++)
        SFS_TRY(emit(context, change(number), err));
    return 0;
}

static int count_change(void *count, struct sfs_slice found, struct sfs_error *err)
{
    (void)err;
    assert_bytes(found, change(++*(size_t *)count));
    return 0;
}

static size_t log_length(void)
{
    struct stat log;
    SUCCEEDS(stat(SFS_LOG_FILE, &log));
    return (size_t)log.st_size;
}

static void make_log(struct sfs_buffer *log)
{
    SFS_AUTO_FD int directory = sfs_open(AT_FDCWD, ".", O_RDONLY, &problem);
    SUCCEEDS(directory);
    AUTO_STORAGE struct sfs_storage *journal = MADE(sfs_journal_new(directory, false, &problem));
    SUCCEEDS(journal->snapshot(journal, emit_changes, &(size_t){0}, &problem));
    for (size_t count = 1; count <= CHANGES; count++) {
        SUCCEEDS(journal->append(journal, change(count), false, &problem));
        if (count == IN_SNAPSHOT)
            SUCCEEDS(journal->snapshot(journal, emit_changes, &count, &problem));
        if (count == DURABLE)
            SUCCEEDS(journal->sync(journal, &problem));
        ends[count] = log_length();
    }
    read_file(SFS_LOG_FILE, log);
}

/* The number of changes that the log yields. */
static int load(void)
{
    AUTO_STORAGE struct sfs_storage *journal = MADE(sfs_journal_new(AT_FDCWD, true, &problem));
    size_t count = 0;
    SFS_TRY(journal->load(journal, count_change, &count, &problem));
    return (int)count;
}

/* For a log whose first wrong or missing byte is at `offset`. */
static void assert_torn_or_damaged(size_t offset)
{
    if (offset < ends[DURABLE]) {
        FAILS(load(), EIO);
        assert_problem_mentions(SFS_LOG_FILE);
        return;
    }
    int whole = CHANGES;
    while (ends[whole] > offset)
        whole--;
    assert_int_equal(load(), whole);
}

TEST(a_missing_log_is_not_an_empty_one)
{
    FAILS(load(), ENOENT);
}

TEST(a_cut_loses_only_what_was_not_durable_or_is_damage)
{
    SFS_AUTO_BUFFER struct sfs_buffer log = {0};
    make_log(&log);
    for (size_t length = 0; length <= log.length; length++) {
        write_file(SFS_LOG_FILE, (struct sfs_slice){log.bytes, length});
        assert_torn_or_damaged(length);
        assert_int_equal(log_length(), length);
    }
}

TEST(a_changed_byte_is_damage_unless_it_is_in_the_tail)
{
    SFS_AUTO_BUFFER struct sfs_buffer log = {0};
    make_log(&log);
    for (size_t offset = 0; offset < log.length; offset++) {
        flip_byte(SFS_LOG_FILE, offset);
        assert_torn_or_damaged(offset);
        flip_byte(SFS_LOG_FILE, offset);
    }
}

TEST(records_behind_a_torn_one_never_come_back)
{
    SFS_AUTO_BUFFER struct sfs_buffer log = {0};
    make_log(&log);
    flip_byte(SFS_LOG_FILE, ends[DURABLE] + 10);

    AUTO_STORAGE struct sfs_storage *journal = MADE(sfs_journal_new(AT_FDCWD, false, &problem));
    SUCCEEDS(journal->load(journal, count_change, &(size_t){0}, &problem));
    SUCCEEDS(journal->append(journal, change(DURABLE + 1), false, &problem));
    assert_int_equal(log_length(), ends[DURABLE + 1]);
    assert_int_equal(load(), DURABLE + 1);
}

static int fail_halfway(void *count, sfs_change_fn *emit, void *context, struct sfs_error *err)
{
    SFS_TRY(emit_changes(count, emit, context, err));
    return SFS_FAIL(err, ENOSPC, "the disk is full");
}

TEST(a_failed_snapshot_leaves_the_log_in_use)
{
    SFS_AUTO_BUFFER struct sfs_buffer log = {0};
    make_log(&log);
    AUTO_STORAGE struct sfs_storage *journal = MADE(sfs_journal_new(AT_FDCWD, false, &problem));
    SUCCEEDS(journal->load(journal, count_change, &(size_t){0}, &problem));
    FAILS(journal->snapshot(journal, fail_halfway, &(size_t){2}, &problem), ENOSPC);
    SUCCEEDS(journal->append(journal, change(CHANGES + 1), false, &problem));
    assert_int_equal(load(), CHANGES + 1);
    assert_int_equal(count_entries("."), 1);
}

TEST(a_later_format_is_refused_by_its_number)
{
    char header[SFS_LOG_HEADER_SIZE];
    sfs_log_header_encode(header, 3, sizeof header);
    write_file(SFS_LOG_FILE, (struct sfs_slice){header, sizeof header});
    FAILS(load(), EIO);
    assert_problem_mentions("format 3");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_DIRECTORY(a_missing_log_is_not_an_empty_one),
        IN_DIRECTORY(a_cut_loses_only_what_was_not_durable_or_is_damage),
        IN_DIRECTORY(a_changed_byte_is_damage_unless_it_is_in_the_tail),
        IN_DIRECTORY(records_behind_a_torn_one_never_come_back),
        IN_DIRECTORY(a_failed_snapshot_leaves_the_log_in_use),
        IN_DIRECTORY(a_later_format_is_refused_by_its_number),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
