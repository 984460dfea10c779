#include "store/verify.h"

#include "codec/codec.h"
#include "store/damage.h"
#include "store/holdings.h"
#include "store/spans.h"
#include "store/tables.h"

#include <inttypes.h>

struct verifying {
    struct sfs_store *store;
    uint64_t attempt;
    char *name;
    const struct sfs_table *table;
    char *stored;
    enum sfs_fault fault;
};

static int check_frame(void *context, const struct sfs_frame *frame, struct sfs_error *err)
{
    struct verifying *verifying = context;
    struct sfs_stored_file file = sfs_table_file_of_block(verifying->table, frame->partition);
    verifying->fault = SFS_FAULT_IN_FRAMES;
    SFS_TRY(sfs_store_read(verifying->store, file, frame->stored_offset, verifying->stored,
                           frame->stored_length, err));
    if (sfs_hash(verifying->stored, frame->stored_length) != frame->hash)
        return SFS_FAIL(err, EIO, "%s at byte %" PRIu64 ": a frame does not match its checksum",
                        sfs_path_of(file).text, frame->stored_offset);
    verifying->fault = SFS_FAULT_IN_TABLE;
    return 0;
}

static int check_own_files(struct verifying *verifying, uint64_t shuffle, struct sfs_error *err)
{
    SFS_AUTO(sfs_side_file_free) struct sfs_side_file side = {0};
    SFS_TRY(sfs_store_read_side_file(verifying->store, shuffle, verifying->attempt, &side, err));
    if (verifying->name)
        sfs_name_copy(verifying->name, side.name);
    return sfs_store_check_files(verifying->store, &side, err);
}

static int check_at(struct verifying *verifying, struct sfs_table_id id, struct sfs_error *err)
{
    verifying->fault = SFS_FAULT_IN_TABLE;
    if (!id.generation)
        SFS_TRY(check_own_files(verifying, id.shuffle, err));
    SFS_AUTO_FREE struct sfs_member *members = NULL;
    SFS_AUTO_TABLE struct sfs_table *table = sfs_table_load(verifying->store, id, &members, err);
    if (!(verifying->table = table))
        return -1;
    size_t member = sfs_table_member(table, verifying->attempt);
    if (member == table->member_count)
        return SFS_FAIL(err, EIO, "its merged file has been replaced");
    if (verifying->name)
        sfs_name_copy(verifying->name, members[member].name);
    return sfs_table_visit(table, member, check_frame, verifying, err);
}

int sfs_store_verify(struct sfs_store *store, uint64_t shuffle, uint64_t attempt,
                     char name[SFS_NAME_SIZE], struct sfs_error *err)
{
    SFS_AUTO_FREE char *stored = malloc(SFS_MAX_STORED_FRAME);
    if (!stored)
        return SFS_FAIL_MEMORY(err);
    struct verifying verifying = {store, attempt, name, .stored = stored};
    for (;;) {
        struct sfs_table_id id;
        SFS_TRY(sfs_holding_locate(store, shuffle, attempt, &id, err));
        if (check_at(&verifying, id, err) == 0)
            break;
        SFS_TRY(sfs_blame(store, id, attempt, verifying.fault, err));
    }
    sfs_holding_mark_sound(store, attempt);
    return 0;
}
