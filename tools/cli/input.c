#include "input.h"

#include "base/io.h"

#include <inttypes.h>
#include <strings.h>

enum { MOST_GROWTH = 12 }; /* bytes of UTF-8 for one byte: TSCII has one for four letters */

static int open_converter(const char *encoding, iconv_t *converter, struct sfs_error *err)
{
    /* The usual spelling, and Python's, is not among glibc's. */
    *converter = iconv_open("UTF-8", strcasecmp(encoding, "latin-1") == 0 ? "latin1" : encoding);
    if ((intptr_t)*converter != -1)
        return 0;
    return SFS_FAIL(err, EINVAL, "--encoding %s is unknown; iconv -l lists the names", encoding);
}

int sfs_input_check_options(struct sfs_input_options options, struct sfs_error *err)
{
    if (!options.encoding)
        return 0;
    if (!options.is_text)
        return SFS_FAIL(err, EINVAL, "--encoding needs format=tsv, csv or jsonl");
    if (!options.encoding[0])
        return SFS_FAIL(err, EINVAL, "--encoding needs a value");
    iconv_t converter;
    SFS_TRY(open_converter(options.encoding, &converter, err));
    (void)iconv_close(converter);
    return 0;
}

int sfs_input_open(struct sfs_input *input, const char *path, struct sfs_input_options options,
                   struct sfs_error *err)
{
    if (options.encoding)
        SFS_TRY(open_converter(options.encoding, &input->converter, err));
    input->encoding = options.encoding;
    SFS_TRY(input->fd = sfs_open(AT_FDCWD, path, O_RDONLY, err));
    return (input->unpacker = sfs_unpacker_new(input->fd, options.is_text, err)) ? 0 : -1;
}

void sfs_input_close(struct sfs_input *input)
{
    sfs_unpacker_free(input->unpacker);
    sfs_scope_close(&input->fd);
    if (input->encoding)
        (void)iconv_close(input->converter);
    sfs_buffer_free(&input->pending);
    sfs_buffer_free(&input->text);
    *input = SFS_NO_INPUT;
}

bool sfs_input_is_verbatim(const struct sfs_input *input)
{
    return !input->encoding && !sfs_unpacker_unpacks(input->unpacker);
}

/* Leaves the start of a character that is not whole in `pending`. */
static int convert(struct sfs_input *input, bool ended, struct sfs_error *err)
{
    struct sfs_buffer *pending = &input->pending;
    SFS_TRY(sfs_buffer_check(pending, err));
    size_t left = pending->length, room = (left + 1) * MOST_GROWTH;
    input->text.length = 0;
    char *from = pending->bytes, *to = sfs_buffer_room(&input->text, room);
    if (!to)
        return SFS_FAIL_MEMORY(err);
    /* With no input, iconv gives up a letter that it held back for a combining accent. */
    size_t result = iconv(input->converter, left > 0 ? &from : NULL, &left, &to, &room);
    input->converted += pending->length - left;
    if (result == (size_t)-1 && (ended || errno != EINVAL))
        return SFS_FAIL(err, EINVAL, "byte %" PRIu64 " starts no whole character of --encoding %s",
                        input->converted + 1, input->encoding);
    if (left > 0)
        memmove(pending->bytes, from, left);
    pending->length = left;
    input->text.length = (size_t)(to - input->text.bytes);
    return 0;
}

int sfs_input_read(struct sfs_input *input, struct sfs_slice *piece, struct sfs_error *err)
{
    int more = input->ended ? 0 : sfs_unpacker_read(input->unpacker, piece, err);
    if (more < 0 || input->ended || !input->encoding)
        return more;
    input->ended = !more;
    sfs_buffer_add(&input->pending, *piece);
    SFS_TRY(convert(input, input->ended, err));
    *piece = sfs_buffer_slice(&input->text);
    return 1;
}

int sfs_input_pour(const char *path, struct sfs_input_options options, struct sfs_sink sink,
                   _Atomic uint64_t *progress, struct sfs_error *err)
{
    SFS_AUTO_INPUT struct sfs_input input = SFS_NO_INPUT;
    SFS_TRY(sfs_input_open(&input, path, options, err));
    struct sfs_slice piece;
    int more;
    for (off_t counted = 0; (more = sfs_input_read(&input, &piece, err)) > 0;) {
        SFS_TRY(sfs_sink_write(sink, piece, err));
        /* A pipe cannot tell its position. */
        off_t position = lseek(input.fd, 0, SEEK_CUR);
        position = position < 0 ? counted + (off_t)piece.length : MAX(position, counted);
        *progress += (uint64_t)(position - counted);
        counted = position;
    }
    return more;
}
