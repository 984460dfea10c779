#include "support.h"

#include "base/io.h"
#include "tracker/journal.h"

#include <fcntl.h>

enum { IN_SNAPSHOT = 1, DURABLE = 3, COMMANDS = 5 };

/* ends[n] is the log's length with n commands. */
static size_t ends[COMMANDS + 1];

static void append(struct sfs_journal *journal, struct sfs_state *state)
{
    struct sfs_command command = {SFS_OP_CREATE, .shuffle = state->sequence + 1,
                                  .text = BYTES("partitions=3"), .name = "job"};
    command.name[3] = (char)('0' + command.shuffle);
    SUCCEEDS(sfs_journal_append(journal, &command, state->sequence + 1, false, &problem));
    SUCCEEDS(sfs_state_apply(state, &command, &problem));
}

static void make_log(struct sfs_buffer *log)
{
    SFS_AUTO_FD int directory = sfs_open(AT_FDCWD, ".", O_RDONLY, &problem);
    SUCCEEDS(directory);
    SFS_AUTO(sfs_journal_close) struct sfs_journal journal = {directory, -1};
    SFS_AUTO(sfs_state_clear) struct sfs_state state = {0};
    SUCCEEDS(sfs_journal_rewrite(&journal, &state, &problem));
    for (size_t count = 1; count <= COMMANDS; count++) {
        append(&journal, &state);
        if (count == IN_SNAPSHOT)
            SUCCEEDS(sfs_journal_rewrite(&journal, &state, &problem));
        if (count == DURABLE)
            SUCCEEDS(sfs_journal_sync(&journal, journal.length, &problem));
        ends[count] = journal.length;
    }
    read_file(SFS_JOURNAL_FILE, log);
}

/* The number of commands that the log yields. */
static int load(void)
{
    SFS_AUTO(sfs_state_clear) struct sfs_state state = {0};
    SFS_TRY(sfs_journal_load(AT_FDCWD, NULL, &state, &problem));
    assert_int_equal(HASH_COUNT(state.shuffles), state.sequence);
    return (int)state.sequence;
}

/* For a log whose first wrong or missing byte is at `offset`. */
static void assert_torn_or_damaged(size_t offset)
{
    if (offset < ends[DURABLE]) {
        FAILS(load(), EIO);
        return;
    }
    int whole = COMMANDS;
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
        write_file(SFS_JOURNAL_FILE, (struct sfs_slice){log.bytes, length});
        assert_torn_or_damaged(length);
    }
}

TEST(a_changed_byte_is_damage_unless_it_is_in_the_tail)
{
    SFS_AUTO_BUFFER struct sfs_buffer log = {0};
    make_log(&log);
    for (size_t offset = 0; offset < log.length; offset++) {
        flip_byte(SFS_JOURNAL_FILE, offset);
        assert_torn_or_damaged(offset);
        flip_byte(SFS_JOURNAL_FILE, offset);
    }
}

TEST(records_behind_a_torn_one_never_come_back)
{
    SFS_AUTO_BUFFER struct sfs_buffer log = {0};
    make_log(&log);
    flip_byte(SFS_JOURNAL_FILE, ends[DURABLE] + 10);

    SFS_AUTO(sfs_journal_close) struct sfs_journal journal = {.fd = -1};
    SFS_AUTO(sfs_state_clear) struct sfs_state state = {0};
    SUCCEEDS(sfs_journal_load(AT_FDCWD, &journal, &state, &problem));
    append(&journal, &state);
    assert_int_equal(journal.length, ends[DURABLE + 1]);
    assert_int_equal(load(), DURABLE + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_DIRECTORY(a_missing_log_is_not_an_empty_one),
        IN_DIRECTORY(a_cut_loses_only_what_was_not_durable_or_is_damage),
        IN_DIRECTORY(a_changed_byte_is_damage_unless_it_is_in_the_tail),
        IN_DIRECTORY(records_behind_a_torn_one_never_come_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
