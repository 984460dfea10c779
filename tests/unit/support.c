#include "support.h"

#include "base/hash.h"
#include "base/io.h"

#include <fcntl.h>
#include <stdio.h>

struct sfs_error problem;

void fail_call(const char *call, const char *file, int line)
{
    print_error("%s failed: %s\n", call, problem.message);
    _fail(file, line);
    abort();
}

int enter_directory(void **fixture)
{
    char *path = *fixture = strdup(P_tmpdir "/shufflefs-unit-XXXXXX");
    return path && mkdtemp(path) ? chdir(path) : -1;
}

int leave_directory(void **fixture)
{
    SFS_AUTO_FREE char *path = *fixture;
    return chdir("/") < 0 ? -1 : sfs_remove(AT_FDCWD, path, &problem);
}

void assert_bytes(struct sfs_slice actual, struct sfs_slice expected)
{
    if (!sfs_slice_equal(actual, expected))
        fail_msg("got %zu bytes '%.*s', expected %zu bytes '%.*s'", actual.length,
                 (int)MIN(actual.length, 300), actual.bytes, expected.length,
                 (int)MIN(expected.length, 300), expected.bytes);
}

void assert_text(const struct sfs_buffer *actual, const char *expected)
{
    assert_bytes(sfs_buffer_slice(actual), sfs_slice_of(expected));
}

void assert_problem_mentions(const char *words)
{
    if (!strstr(problem.message, words))
        fail_msg("'%s' does not mention '%s'", problem.message, words);
}

uint64_t random_below(uint64_t limit)
{
    static uint64_t drawn;
    return sfs_mix(drawn++) % limit;
}

void append_random(struct sfs_buffer *out, size_t length, unsigned different_bytes)
{
    while (length-- > 0)
        sfs_buffer_put(out, (char)('a' + random_below(different_bytes)));
    SUCCEEDS(sfs_buffer_check(out, &problem));
}

struct sfs_slice take(struct sfs_slice *rest, size_t length)
{
    struct sfs_slice taken = {rest->bytes, MIN(length, rest->length)};
    *rest = sfs_slice_after(*rest, taken.length);
    return taken;
}

struct sfs_recipe *recipe_of(const char *settings)
{
    return MADE(sfs_recipe_new(sfs_slice_of(settings), &problem));
}

int parse_in_pieces(const struct sfs_recipe *recipe, struct sfs_slice map, size_t first,
                    size_t step, sfs_batch_fn *sink, void *context)
{
    SFS_AUTO_PARSER struct sfs_parser *parser = MADE(sfs_parser_new(
        &(struct sfs_parser_options){recipe, SFS_STREAM_MAP, sink, context}, &problem));
    for (size_t length = first; map.length > 0; length = step) {
        /* A copy, so that the parser cannot get away with looking outside the piece. */
        struct sfs_slice piece = take(&map, length);
        SFS_AUTO_FREE char *copy = MADE(malloc(MAX(piece.length, 1)));
        piece.bytes = memcpy(copy, piece.bytes, piece.length);
        SFS_TRY(sfs_parser_feed(parser, piece, &problem));
    }
    return sfs_parser_finish(parser, &problem);
}

void read_file(const char *path, struct sfs_buffer *out)
{
    SUCCEEDS(sfs_read_file(AT_FDCWD, path, SFS_GIB, out, &problem));
}

void write_file(const char *path, struct sfs_slice content)
{
    SFS_AUTO_FD int fd = sfs_open(AT_FDCWD, path, O_WRONLY | O_CREAT, &problem);
    SUCCEEDS(fd);
    SUCCEEDS(sfs_write_all(fd, content, path, &problem));
    /* Cutting first would make ext4 flush the file at every close. */
    SUCCEEDS(ftruncate(fd, (off_t)content.length));
}

void flip_byte(const char *path, size_t offset)
{
    SFS_AUTO_BUFFER struct sfs_buffer content = {0};
    read_file(path, &content);
    assert_true(offset < content.length);
    MADE(content.bytes)[offset] ^= 0x10;
    write_file(path, sfs_buffer_slice(&content));
}

static int count_entry(void *count, int dir_fd, const char *name, struct sfs_error *err)
{
    (void)dir_fd, (void)name, (void)err;
    ++*(size_t *)count;
    return 0;
}

size_t count_entries(const char *directory)
{
    size_t count = 0;
    SUCCEEDS(sfs_list_directory(AT_FDCWD, directory, count_entry, &count, &problem));
    return count;
}

struct sfs_store *bare_store(void)
{
    return MADE(sfs_store_open(&(struct sfs_store_options){"."}, &problem));
}

struct sfs_footprint *footprint_in(struct sfs_store *store, uint64_t shuffle)
{
    static _Thread_local struct sfs_footprint footprint;
    sfs_footprint_init(&footprint, store->quotas, &store->disks, (struct sfs_payer){shuffle});
    return &footprint;
}
