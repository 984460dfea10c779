#include "base/descriptors.h"

#include <limits.h>
#include <sys/param.h>
#include <sys/resource.h>

/* The standard streams, the log, the FUSE device, the store's directories and the like. */
enum { ALWAYS_OPEN = 16, FEWEST_SHARED = 12 };

struct sfs_descriptor_shares sfs_descriptor_shares(void)
{
    struct rlimit files = {0};
    (void)getrlimit(RLIMIT_NOFILE, &files); /* fails only for an unknown resource */
    size_t shared = MAX(MIN(files.rlim_cur, INT_MAX), ALWAYS_OPEN + FEWEST_SHARED) - ALWAYS_OPEN;
    /* The sixth that is left is for the files that are being written. */
    return (struct sfs_descriptor_shares){
        .server = shared / 3, .client = shared / 4, .store = shared / 4};
}
