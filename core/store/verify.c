#include "store/verify.h"

#include "codec/codec.h"
#include "store/damage.h"
#include "store/holdings.h"
#include "store/map_reader.h"

static int ignore_frames(void *context, const struct sfs_span *spans, size_t count,
                         struct sfs_error *err)
{
    (void)context, (void)spans, (void)count, (void)err;
    return 0;
}

static int check_own_files(struct sfs_table_id id, char *name, struct sfs_error *err)
{
    SFS_AUTO(sfs_side_file_free) struct sfs_side_file side = {0};
    SFS_TRY(sfs_read_side_file(id, &side, err));
    if (name)
        sfs_name_copy(name, side.name);
    return sfs_check_files(id.volume, &side, err);
}

static int check_at(struct sfs_map_reader *reader, struct sfs_table_id id, char *name,
                    struct sfs_error *err)
{
    if (!id.generation)
        SFS_TRY(check_own_files(id, name, err));
    SFS_TRY(sfs_map_reader_open(reader, id, err));
    if (name)
        sfs_name_copy(name, reader->member.name);
    return sfs_map_reader_pour(reader, ignore_frames, NULL, err);
}

int sfs_store_verify(struct sfs_store *store, uint64_t shuffle, uint64_t attempt,
                     char name[SFS_NAME_SIZE], struct sfs_error *err)
{
    for (;;) {
        struct sfs_table_id id;
        SFS_TRY(sfs_holding_locate(store, shuffle, attempt, &id, err));
        SFS_AUTO_MAP_READER struct sfs_map_reader reader = {store, attempt};
        if (check_at(&reader, id, name, err) == 0)
            break;
        SFS_TRY(sfs_blame(store, id, attempt, sfs_map_reader_fault(&reader), err));
    }
    sfs_holding_mark_sound(store, attempt);
    return 0;
}

int sfs_store_verify_object(struct sfs_store *store, struct sfs_table_id object,
                            const struct sfs_wait *wait, struct sfs_error *err)
{
    SFS_AUTO_MAP_READER struct sfs_map_reader reader = {store, object.attempt, wait};
    return check_at(&reader, object, NULL, err);
}
