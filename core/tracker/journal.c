#include "tracker/journal.h"

#include "base/io.h"

#include <stdio.h>

#define RESERVE (64 * SFS_KIB)
#define NEW_FILE SFS_JOURNAL_FILE ".new"
enum { HEADER_SIZE = 32, LENGTH_SIZE = 8 };
static const char magic[16] = "shufflefs log 1\n";

static void encode_header(char header[HEADER_SIZE], uint64_t durable_length)
{
    memcpy(header, magic, sizeof magic);
    sfs_store_le64(header + 16, durable_length);
    sfs_store_le64(header + 24, sfs_hash(header, 24));
}

/* A record is its length, its sequence number and body, and a checksum of those. */
static size_t start_record(struct sfs_buffer *out, uint64_t sequence)
{
    size_t start = out->length;
    sfs_buffer_append(out, &(uint64_t){0}, LENGTH_SIZE);
    sfs_put_number(out, sequence);
    return start;
}

static void end_record(struct sfs_buffer *out, size_t start)
{
    if (out->failed)
        return;
    sfs_store_le64(out->bytes + start, out->length - start + SFS_CHECKSUM_SIZE);
    sfs_checksum_append(out, start);
}

/* Returns the record's whole length, or 0 if there is no intact one. */
static size_t read_record(struct sfs_slice rest, uint64_t *sequence, struct sfs_cursor *body)
{
    uint64_t length = rest.length >= LENGTH_SIZE ? sfs_load_le64(rest.bytes) : 0;
    struct sfs_slice record = {rest.bytes, length};
    if (length < LENGTH_SIZE + SFS_CHECKSUM_SIZE || length > rest.length ||
        !sfs_checksum_strip(&record))
        return 0;
    *body = (struct sfs_cursor){sfs_slice_after(record, LENGTH_SIZE)};
    *sequence = sfs_get_number(body);
    return length;
}

static int replay(struct sfs_cursor *body, struct sfs_state *state, struct sfs_error *err)
{
    struct sfs_command command;
    sfs_command_decode(body, &command);
    SFS_TRY(sfs_cursor_check(body, "command", err));
    int verdict = sfs_state_judge(state, &command, err);
    if (verdict == 0)
        sfs_error_set(err, EIO, "a command changes nothing");
    return verdict > 0 ? sfs_state_apply(state, &command, err) : -1;
}

static int read_log(struct sfs_slice log, struct sfs_journal *journal, struct sfs_state *state,
                    struct sfs_error *err)
{
    uint64_t sequence;
    struct sfs_cursor body;
    struct sfs_slice header = {log.bytes, MIN(log.length, (size_t)HEADER_SIZE)};
    if (log.length < HEADER_SIZE || !sfs_checksum_strip(&header) ||
        memcmp(header.bytes, magic, sizeof magic) != 0)
        return SFS_FAIL(err, EIO, "its header is damaged");
    size_t at = HEADER_SIZE, length = read_record(sfs_slice_after(log, at), &sequence, &body);
    if (length == 0)
        return SFS_FAIL(err, EIO, "its snapshot is damaged");
    SFS_TRY(sfs_state_decode(body.rest, state, err));
    journal->snapshot_length = at += length;
    while ((length = read_record(sfs_slice_after(log, at), &sequence, &body)) &&
           sequence == state->sequence + 1) {
        if (replay(&body, state, err) < 0)
            return SFS_FAIL_WITHIN(err, "at byte %zu", at);
        at += length;
    }
    if (at < sfs_load_le64(log.bytes + 16))
        return SFS_FAIL(err, EIO, "it is damaged or cut at byte %zu", at);
    journal->length = journal->allocated = at;
    return 0;
}

int sfs_journal_load(int dir_fd, struct sfs_journal *journal, struct sfs_state *state,
                     struct sfs_error *err)
{
    struct sfs_journal loaded = {.dir_fd = dir_fd};
    SFS_AUTO_BUFFER struct sfs_buffer log = {0};
    SFS_AUTO_FD int fd = sfs_open(dir_fd, SFS_JOURNAL_FILE, journal ? O_RDWR : O_RDONLY, err);
    SFS_TRY(fd);
    SFS_TRY(sfs_read_rest(fd, SIZE_MAX / 2, &log, SFS_JOURNAL_FILE, err));
    if (read_log(sfs_buffer_slice(&log), &loaded, state, err) < 0) {
        err->code = err->code == ENOMEM ? ENOMEM : EIO;
        return SFS_FAIL_WITHIN(err, "cannot read %s", SFS_JOURNAL_FILE);
    }
    if (!journal)
        return 0;
    /* Intact records beyond a torn one must not come back to life behind new ones. */
    if (loaded.length < log.length && ftruncate(fd, (off_t)loaded.length) < 0)
        return SFS_FAIL_ERRNO(err, "cannot cut the torn end off %s", SFS_JOURNAL_FILE);
    SFS_TRY(sfs_remove(dir_fd, NEW_FILE, err));
    loaded.fd = sfs_take_fd(&fd);
    *journal = loaded;
    return 0;
}

static int reserve(struct sfs_journal *journal, uint64_t length, struct sfs_error *err)
{
    if (journal->allocated >= length + RESERVE)
        return 0;
    uint64_t wanted = length + RESERVE + RESERVE / 2;
    if (fallocate(journal->fd, FALLOC_FL_KEEP_SIZE, (off_t)journal->length,
                  (off_t)(wanted - journal->length)) < 0 &&
        errno != EOPNOTSUPP)
        return SFS_FAIL_ERRNO(err, "cannot extend %s", SFS_JOURNAL_FILE);
    journal->allocated = wanted;
    return 0;
}

static int write_new_log(struct sfs_journal *fresh, struct sfs_slice log, struct sfs_error *err)
{
    SFS_TRY(fresh->fd = sfs_open(fresh->dir_fd, NEW_FILE, O_RDWR | O_CREAT | O_TRUNC, err));
    SFS_TRY(sfs_write_at(fresh->fd, log.bytes, log.length, 0, NEW_FILE, err));
    fresh->length = fresh->snapshot_length = log.length;
    SFS_TRY(reserve(fresh, fresh->length, err));
    SFS_TRY(sfs_sync(fresh->fd, NEW_FILE, err));
    if (renameat(fresh->dir_fd, NEW_FILE, fresh->dir_fd, SFS_JOURNAL_FILE) < 0)
        return SFS_FAIL_ERRNO(err, "cannot replace %s", SFS_JOURNAL_FILE);
    return 0;
}

int sfs_journal_rewrite(struct sfs_journal *journal, const struct sfs_state *state,
                        struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer log = {0};
    sfs_buffer_append(&log, (char[HEADER_SIZE]){0}, HEADER_SIZE);
    size_t start = start_record(&log, state->sequence);
    sfs_state_encode(state, &log);
    end_record(&log, start);
    SFS_TRY(sfs_buffer_check(&log, err));
    encode_header(log.bytes, log.length);

    struct sfs_journal fresh = {.dir_fd = journal->dir_fd, .fd = -1};
    if (write_new_log(&fresh, sfs_buffer_slice(&log), err) < 0) {
        sfs_journal_close(&fresh);
        sfs_discard(journal->dir_fd, NEW_FILE);
        return -1;
    }
    sfs_journal_close(journal);
    *journal = fresh;
    return sfs_sync(journal->dir_fd, "the store", err);
}

void sfs_journal_close(struct sfs_journal *journal)
{
    sfs_scope_close(&journal->fd);
    journal->fd = -1;
}

int sfs_journal_append(struct sfs_journal *journal, const struct sfs_command *command,
                       uint64_t sequence, bool may_use_reserve, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer record = {0};
    size_t start = start_record(&record, sequence);
    sfs_command_encode(command, &record);
    end_record(&record, start);
    SFS_TRY(sfs_buffer_check(&record, err));
    if (!may_use_reserve)
        SFS_TRY(reserve(journal, journal->length + record.length, err));
    /* After a failure the next record overwrites the fragment. */
    SFS_TRY(sfs_write_at(journal->fd, record.bytes, record.length, journal->length,
                         SFS_JOURNAL_FILE, err));
    journal->length += record.length;
    return 0;
}

int sfs_journal_sync(const struct sfs_journal *journal, uint64_t length, struct sfs_error *err)
{
    SFS_TRY(sfs_sync(journal->fd, SFS_JOURNAL_FILE, err));
    /* This write is within one sector, and either of its values is true. */
    char header[HEADER_SIZE];
    encode_header(header, length);
    return sfs_write_at(journal->fd, header, sizeof header, 0, SFS_JOURNAL_FILE, err);
}

bool sfs_journal_is_bloated(const struct sfs_journal *journal)
{
    return journal->length > 2 * journal->snapshot_length + SFS_MIB;
}
