#include "store/damage.h"

#include "base/log.h"
#include "store/files.h"
#include "store/holdings.h"

#include <inttypes.h>

int sfs_blame(struct sfs_store *store, struct sfs_table_id tried, uint64_t attempt,
              enum sfs_fault fault, struct sfs_error *err)
{
    /* An object is not among the holdings: whoever reads it tells the tracker. */
    if (!sfs_is_damage(err) || tried.volume->kind->is_remote)
        return -1;
    /* Files are deleted only after their maps have moved or gone. */
    struct sfs_table_id now;
    SFS_TRY(sfs_holding_locate(store, tried.shuffle, attempt, &now, err));
    if (!sfs_same_table(now, tried))
        return 1;
    err->code = EIO;
    if (fault == SFS_FAULT_IN_TABLE)
        sfs_holding_mark_neighbours_damaged(store, attempt);
    if (sfs_holding_mark_damaged(store, attempt)) {
        sfs_log("attempt %" PRIu64 " is damaged: %s", attempt, err->message);
        if (store->options.on_damage)
            store->options.on_damage(store->options.context, tried.shuffle, attempt);
    }
    return -1;
}
