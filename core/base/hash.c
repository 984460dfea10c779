#include "base/hash.h"

#include <sys/random.h>
#ifdef __x86_64__
#include <xxh_x86dispatch.h>
#else
#include <xxhash.h>
#endif

/* The first long input picks the implementation, and that choice is not thread-safe. */
__attribute__((constructor)) static void choose_vector_unit(void)
{
    static const char long_input[1024];
    volatile uint64_t kept = XXH3_64bits(long_input, sizeof long_input);
    (void)kept;
}

uint64_t sfs_hash(const void *bytes, size_t length)
{
    return XXH3_64bits(bytes, length);
}

int sfs_random_id(uint64_t *id, struct sfs_error *err)
{
    if (getentropy(id, sizeof *id) < 0)
        return SFS_FAIL_ERRNO(err, "cannot draw a random id");
    *id = *id >> 2 | UINT64_C(1) << 60;
    return 0;
}
