/* How the limit on open files is shared out, so that neither peers nor caches can take the
 * descriptors that writers need. */
#pragma once

#include <stddef.h>

struct sfs_descriptor_shares {
    size_t server; /* connections from peers, and the threads that poll them */
    size_t client; /* connections to peers */
    size_t store;  /* files of blocks that are kept open */
};

struct sfs_descriptor_shares sfs_descriptor_shares(void);
