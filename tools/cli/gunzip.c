#include "gunzip.h"

#include <zlib.h>

enum { MAGIC_LENGTH = 3, GZIP_WINDOW_BITS = 16 + MAX_WBITS, PIECE_SIZE = 256 << 10 };

struct sfs_gunzip {
    int fd;
    bool inflates, within_member;
    z_stream stream; /* its input is what has been read and not used, whether it inflates or not */
    unsigned char in[PIECE_SIZE], out[PIECE_SIZE];
};

/* Adds to the input, which must lie at the start of `in` or be empty. Returns 0 at the end. */
static ssize_t read_more(struct sfs_gunzip *gunzip, struct sfs_error *err)
{
    z_stream *stream = &gunzip->stream;
    ssize_t got = TEMP_FAILURE_RETRY(
        read(gunzip->fd, gunzip->in + stream->avail_in, PIECE_SIZE - stream->avail_in));
    if (got < 0)
        return SFS_FAIL_ERRNO(err, "cannot read it");
    stream->next_in = gunzip->in;
    stream->avail_in += (uInt)got;
    return got;
}

struct sfs_gunzip *sfs_gunzip_new(int fd, struct sfs_error *err)
{
    SFS_AUTO_FREE struct sfs_gunzip *gunzip = sfs_calloc(1, sizeof *gunzip, err);
    if (!gunzip)
        return NULL;
    gunzip->fd = fd;
    for (ssize_t got = 1; got > 0 && gunzip->stream.avail_in < MAGIC_LENGTH;)
        if ((got = read_more(gunzip, err)) < 0)
            return NULL;
    gunzip->inflates = memcmp(gunzip->in, "\x1f\x8b\x08", MAGIC_LENGTH) == 0;
    if (gunzip->inflates && inflateInit2(&gunzip->stream, GZIP_WINDOW_BITS) != Z_OK) {
        (void)SFS_FAIL_MEMORY(err);
        return NULL;
    }
    return SFS_TAKE(gunzip);
}

void sfs_gunzip_free(struct sfs_gunzip *gunzip)
{
    if (gunzip && gunzip->inflates)
        (void)inflateEnd(&gunzip->stream);
    free(gunzip);
}

bool sfs_gunzip_inflates(const struct sfs_gunzip *gunzip)
{
    return gunzip->inflates;
}

static int inflate_some(struct sfs_gunzip *gunzip, struct sfs_error *err)
{
    z_stream *stream = &gunzip->stream;
    /* Zeros may pad a file after its last member. */
    for (; !gunzip->within_member && stream->avail_in > 0 && !*stream->next_in; stream->avail_in--)
        stream->next_in++;
    if (stream->avail_in == 0)
        return 0;
    int result = inflate(stream, Z_NO_FLUSH);
    gunzip->within_member = result != Z_STREAM_END;
    if (result == Z_STREAM_END)
        result = inflateReset(stream);
    return result == Z_OK
               ? 0
               : SFS_FAIL(err, EIO, "its gzip data is damaged: %s", stream->msg ?: zError(result));
}

ssize_t sfs_gunzip_read(struct sfs_gunzip *gunzip, const void **bytes, struct sfs_error *err)
{
    z_stream *stream = &gunzip->stream;
    stream->next_out = gunzip->out;
    stream->avail_out = PIECE_SIZE;
    while (stream->avail_out == PIECE_SIZE) {
        if (stream->avail_in == 0)
            SFS_TRY(read_more(gunzip, err));
        ssize_t available = stream->avail_in;
        if (available == 0 && gunzip->within_member)
            return SFS_FAIL(err, EIO, "its gzip data is cut short");
        if (available == 0 || !gunzip->inflates) {
            *bytes = gunzip->in;
            stream->avail_in = 0;
            return available;
        }
        SFS_TRY(inflate_some(gunzip, err));
    }
    *bytes = gunzip->out;
    return PIECE_SIZE - (ssize_t)stream->avail_out;
}
