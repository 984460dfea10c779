#include "base/wire.h"

#include "base/hash.h"

enum { LONGEST_NUMBER = 10 };

void sfs_put_number(struct sfs_buffer *out, uint64_t number)
{
    char *room = sfs_buffer_room(out, LONGEST_NUMBER);
    if (!room)
        return;
    size_t used = 0;
    for (; number >= 0x80; number >>= 7)
        room[used++] = (char)(number | 0x80);
    room[used++] = (char)number;
    out->length += used;
}

void sfs_put_bytes(struct sfs_buffer *out, struct sfs_slice bytes)
{
    sfs_put_number(out, bytes.length);
    sfs_buffer_add(out, bytes);
}

void sfs_put_text(struct sfs_buffer *out, const char *text)
{
    sfs_put_bytes(out, sfs_slice_of(text));
}

static uint64_t spoil(struct sfs_cursor *in)
{
    *in = (struct sfs_cursor){.rest = {"", 0}, .failed = true};
    return 0;
}

uint64_t sfs_get_number(struct sfs_cursor *in)
{
    uint64_t number = 0;
    for (size_t i = 0; i < LONGEST_NUMBER && i < in->rest.length; i++) {
        unsigned char byte = (unsigned char)in->rest.bytes[i];
        number |= (uint64_t)(byte & 0x7f) << (7 * i);
        if (byte < 0x80) {
            in->rest = sfs_slice_after(in->rest, i + 1);
            return number;
        }
    }
    return spoil(in);
}

uint64_t sfs_get_at_most(struct sfs_cursor *in, uint64_t limit)
{
    uint64_t number = sfs_get_number(in);
    return number <= limit ? number : spoil(in);
}

size_t sfs_get_count(struct sfs_cursor *in)
{
    uint64_t count = sfs_get_number(in);
    return count <= in->rest.length ? count : spoil(in);
}

struct sfs_slice sfs_get_bytes(struct sfs_cursor *in)
{
    size_t length = sfs_get_count(in);
    struct sfs_slice bytes = {in->rest.bytes, length};
    in->rest = sfs_slice_after(in->rest, length);
    return bytes;
}

void sfs_get_text(struct sfs_cursor *in, char *text, size_t size)
{
    struct sfs_slice bytes = sfs_get_bytes(in);
    if (bytes.length >= size || memchr(bytes.bytes, '\0', bytes.length))
        bytes.length = spoil(in);
    memcpy(text, bytes.bytes, bytes.length);
    text[bytes.length] = '\0';
}

int sfs_cursor_check(const struct sfs_cursor *in, const char *what, struct sfs_error *err)
{
    return in->failed ? SFS_FAIL(err, EPROTO, "malformed %s", what) : 0;
}

void sfs_checksum_append(struct sfs_buffer *out, size_t start)
{
    char *room = sfs_buffer_room(out, SFS_CHECKSUM_SIZE);
    if (!room)
        return;
    sfs_store_le64(room, sfs_hash(out->bytes + start, out->length - start));
    out->length += SFS_CHECKSUM_SIZE;
}

bool sfs_checksum_strip(struct sfs_slice *message)
{
    if (message->length < SFS_CHECKSUM_SIZE)
        return false;
    message->length -= SFS_CHECKSUM_SIZE;
    return sfs_hash(message->bytes, message->length) ==
           sfs_load_le64(message->bytes + message->length);
}
