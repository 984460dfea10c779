#include "support.h"

#include "base/io.h"

#include <fcntl.h>

static char directory[] = P_tmpdir "/shufflefs-fuzz-XXXXXX";

static void remove_directory(void)
{
    sfs_discard(AT_FDCWD, directory);
}

const char *work_directory(void)
{
    static bool made;
    if (!made)
        REQUIRE(mkdtemp(directory) && atexit(remove_directory) == 0);
    made = true;
    return directory;
}

struct sfs_slice take_bytes(struct sfs_slice *input, size_t length)
{
    struct sfs_slice taken = {input->bytes, MIN(length, input->length)};
    *input = sfs_slice_after(*input, taken.length);
    return taken;
}

unsigned take_byte(struct sfs_slice *input)
{
    struct sfs_slice taken = take_bytes(input, 1);
    return taken.length ? (unsigned char)taken.bytes[0] : 0;
}

char *exact_room(size_t length)
{
    char *room = calloc(MAX(length, 1), 1);
    REQUIRE(room);
    return room;
}

char *exact_copy(struct sfs_slice bytes)
{
    return memcpy(exact_room(bytes.length), bytes.bytes, bytes.length);
}

bool same_bytes(const struct sfs_buffer *a, const struct sfs_buffer *b)
{
    return !a->failed && !b->failed && sfs_slice_equal(sfs_buffer_slice(a), sfs_buffer_slice(b));
}
