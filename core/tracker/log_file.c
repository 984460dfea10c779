#include "tracker/log_file.h"

#include "base/hash.h"
#include "base/io.h"
#include "base/wire.h"

#include <inttypes.h>

enum { LENGTH_SIZE = 8, MAGIC_SIZE = 16, FORMAT_AT = 14 };
static const char magic[MAGIC_SIZE] = "shufflefs log 0\n";

void sfs_log_header_encode(char header[SFS_LOG_HEADER_SIZE], int format, uint64_t durable_length)
{
    memcpy(header, magic, sizeof magic);
    header[FORMAT_AT] = (char)('0' + format);
    sfs_store_le64(header + MAGIC_SIZE, durable_length);
    sfs_store_le64(header + 24, sfs_hash(header, 24));
}

void sfs_log_record_encode(struct sfs_buffer *out, uint64_t number, struct sfs_slice body)
{
    size_t start = out->length;
    sfs_buffer_append(out, &(uint64_t){0}, LENGTH_SIZE);
    sfs_put_number(out, number);
    sfs_buffer_add(out, body);
    if (out->failed)
        return;
    sfs_store_le64(out->bytes + start, out->length - start + SFS_CHECKSUM_SIZE);
    sfs_checksum_append(out, start);
}

int sfs_fail_reading_log(struct sfs_error *err)
{
    err->code = err->code == ENOMEM ? ENOMEM : EIO;
    return SFS_FAIL_WITHIN(err, "cannot read %s", SFS_LOG_FILE);
}

static int read_header(struct sfs_log_reader *reader, struct sfs_error *err)
{
    char header[SFS_LOG_HEADER_SIZE] = {0}, expected[SFS_LOG_HEADER_SIZE];
    SFS_TRY(sfs_file_size(reader->fd, SFS_LOG_FILE, &reader->size, err));
    SFS_TRY(sfs_read_at(reader->fd, header, MIN(sizeof header, reader->size), 0, "it", err));
    reader->format = header[FORMAT_AT] - '0';
    reader->durable_length = sfs_load_le64(header + MAGIC_SIZE);
    reader->offset = sizeof header;
    sfs_log_header_encode(expected, reader->format, reader->durable_length);
    if (reader->size < sizeof header || memcmp(header, expected, sizeof header) != 0)
        return SFS_FAIL(err, EIO, "its header is damaged");
    return 0;
}

int sfs_log_reader_open(struct sfs_log_reader *reader, int store_fd, int flags,
                        struct sfs_error *err)
{
    SFS_TRY(reader->fd = sfs_open(store_fd, SFS_LOG_FILE, flags, err));
    return read_header(reader, err) < 0 ? sfs_fail_reading_log(err) : 0;
}

void sfs_log_reader_close(struct sfs_log_reader *reader)
{
    sfs_scope_close(&reader->fd);
    sfs_buffer_free(&reader->record);
}

/* 0 if there is no intact record that follows on from the last. */
static int read_record(struct sfs_log_reader *reader, struct sfs_slice *body, struct sfs_error *err)
{
    char start[LENGTH_SIZE];
    uint64_t left = reader->size - reader->offset;
    if (left < sizeof start)
        return 0;
    SFS_TRY(sfs_read_at(reader->fd, start, sizeof start, reader->offset, "it", err));
    uint64_t length = sfs_load_le64(start);
    if (length < LENGTH_SIZE + SFS_CHECKSUM_SIZE || length > left)
        return 0;
    char *room = sfs_buffer_room(&reader->record, length);
    if (!room)
        return SFS_FAIL_MEMORY(err);
    SFS_TRY(sfs_read_at(reader->fd, room, length, reader->offset, "it", err));
    struct sfs_slice record = {room, length};
    if (!sfs_checksum_strip(&record))
        return 0;
    struct sfs_cursor in = {sfs_slice_after(record, LENGTH_SIZE)};
    uint64_t number = sfs_get_number(&in);
    if (in.failed || (reader->offset > SFS_LOG_HEADER_SIZE && number != reader->number + 1))
        return 0;
    reader->number = number;
    reader->offset += length;
    *body = in.rest;
    return 1;
}

int sfs_log_reader_next(struct sfs_log_reader *reader, struct sfs_slice *body,
                        struct sfs_error *err)
{
    int found = read_record(reader, body, err);
    if (found == 0 && reader->offset < reader->durable_length)
        return SFS_FAIL(err, EIO, "it is damaged or cut at byte %" PRIu64, reader->offset);
    return found;
}
