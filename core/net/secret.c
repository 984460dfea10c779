#include "net/secret.h"

#include "base/io.h"
#include "base/text.h"

#include <ctype.h>

/* Where base64 and its kin wrap a long secret, and a rest that would be too easy to guess. */
enum { WRAPPED_LINE = 60, WEAK_REST = 16 };

static struct sfs_slice without_line_ends(struct sfs_slice text)
{
    while (text.length > 0 &&
           (text.bytes[text.length - 1] == '\n' || text.bytes[text.length - 1] == '\r'))
        text.length--;
    return text;
}

static bool is_line_of_text(struct sfs_slice line)
{
    for (size_t i = 0; i < line.length; i++)
        if (!isascii((unsigned char)line.bytes[i]) || iscntrl((unsigned char)line.bytes[i]))
            return false;
    return line.length > 0;
}

/* Random bytes may hold a line end too, and a piece of those must not pass for the secret. */
static void find_lines(struct sfs_secret *secret)
{
    struct sfs_slice rest = sfs_buffer_slice(&secret->text), first;
    secret->first = rest;
    const char *end = memchr(rest.bytes, '\n', rest.length);
    if (!end)
        return;
    first = without_line_ends((struct sfs_slice){rest.bytes, (size_t)(end - rest.bytes)});
    rest = sfs_slice_after(rest, (size_t)(end + 1 - rest.bytes));
    if (is_line_of_text(first) && is_line_of_text(rest) &&
        !(first.length >= WRAPPED_LINE && rest.length < WEAK_REST)) {
        secret->first = first;
        secret->second = rest;
    }
}

int sfs_secret_read(const char *path, struct sfs_secret *secret, struct sfs_error *err)
{
    SFS_TRY(sfs_read_file(AT_FDCWD, path, 4 * SFS_KIB, &secret->text, err));
    secret->text.length = without_line_ends(sfs_buffer_slice(&secret->text)).length;
    if (secret->text.length == 0)
        return SFS_FAIL(err, EINVAL, "the secret file %s is empty", path);
    find_lines(secret);
    return 0;
}

void sfs_secret_free(struct sfs_secret *secret)
{
    sfs_buffer_free(&secret->text);
}

static bool matches(struct sfs_slice secret, struct sfs_slice offered)
{
    if (secret.length == 0)
        return false;
    volatile unsigned difference = offered.length != secret.length;
    for (size_t i = 0; i < offered.length; i++)
        difference |= (unsigned char)(offered.bytes[i] ^ secret.bytes[i % secret.length]);
    return difference == 0;
}

bool sfs_secret_accepts(const struct sfs_secret *secret, struct sfs_slice offered)
{
    return matches(secret->first, offered) || matches(secret->second, offered) ||
           matches(sfs_buffer_slice(&secret->text), offered);
}
