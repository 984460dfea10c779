/* Format 1's one message: a command, which was both a request to the tracker and a record of its
 * log. What its fields mean depends on the operation; docs/protocol.md has the table. */
#pragma once

#include "base/wire.h"
#include "messages/messages.h"
#include "model/names.h"

enum { SFS_LEGACY_PROTOCOL = 1 };

enum sfs_legacy_operation {
    SFS_LEGACY_LOOK,
    SFS_LEGACY_LIST,
    SFS_LEGACY_HEARTBEAT,
    SFS_LEGACY_CREATE,
    SFS_LEGACY_CONFIGURE,
    SFS_LEGACY_START,
    SFS_LEGACY_BEGIN,
    SFS_LEGACY_CLOSING,
    SFS_LEGACY_COMMIT,
    SFS_LEGACY_END,
    SFS_LEGACY_REMOVE_MAP,
    SFS_LEGACY_SEAL,
    SFS_LEGACY_UNSEAL,
    SFS_LEGACY_REMOVE,
    SFS_LEGACY_DAMAGED,
    SFS_LEGACY_RECOUNT,
    SFS_LEGACY_SILENT, /* these two are only in logs */
    SFS_LEGACY_RUN,
};

/* Its slices borrow from the message. */
struct sfs_legacy_command {
    uint64_t operation, flags, node, shuffle, token, number, time_ns, spills, digest[2];
    char name[SFS_NAME_SIZE];
    struct sfs_slice text, data;
};

void sfs_legacy_command_decode(struct sfs_cursor *in, struct sfs_legacy_command *command);

/* The request that means the same, which borrows from the command and the region. */
int sfs_legacy_command_translate(struct sfs_legacy_command *command, Sfs__Request *request,
                                 struct sfs_region *region, struct sfs_error *err);

/* Format 1 counts an attempt's closes with one number, which is odd while it may commit. */
static inline bool sfs_legacy_may_commit(uint64_t closing)
{
    return closing % 2 == 1;
}
