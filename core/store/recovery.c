#include "store/recovery.h"

#include "base/log.h"
#include "store/deletion.h"
#include "store/files.h"
#include "store/holdings.h"
#include "store/merge_queue.h"

#include <inttypes.h>

/* How much of a consolidated file belongs to finished maps. */
struct extent {
    uint64_t group, partition, end;
};

struct merged_file {
    struct sfs_table_id id;
    bool is_damaged, is_needed;
};

struct recovery {
    struct sfs_store *store;
    struct sfs_volume *volume;
    uint64_t shuffle;
    bool holds_any;
    struct merged_file *merged;
    size_t merged_count, merged_capacity;
    struct extent *extents;
    size_t extent_count, extent_capacity;
};

static int by_file(const void *a, const void *b)
{
    const struct extent *left = a, *right = b;
    if (left->group != right->group)
        return left->group < right->group ? -1 : 1;
    return (left->partition > right->partition) - (left->partition < right->partition);
}

/* Leaves one extent for each file: its furthest. */
static void merge_extents(struct recovery *recovery)
{
    if (recovery->extent_count == 0)
        return;
    qsort(recovery->extents, recovery->extent_count, sizeof *recovery->extents, by_file);
    struct extent *kept = recovery->extents;
    for (size_t i = 1; i < recovery->extent_count; i++) {
        if (by_file(kept, &recovery->extents[i]) != 0)
            *++kept = recovery->extents[i];
        kept->end = MAX(kept->end, recovery->extents[i].end);
    }
    recovery->extent_count = (size_t)(kept - recovery->extents) + 1;
}

/* Merges before it grows, so that memory follows the number of files and not that of blocks. */
static int add_extent(struct recovery *recovery, struct extent extent, struct sfs_error *err)
{
    if (recovery->extent_count == recovery->extent_capacity) {
        merge_extents(recovery);
        SFS_TRY(SFS_GROW(recovery->extents, recovery->extent_capacity,
                         MIN(2 * recovery->extent_count, recovery->extent_capacity), err));
    }
    recovery->extents[recovery->extent_count++] = extent;
    return 0;
}

static int add_extents(struct recovery *recovery, const struct sfs_side_file *side,
                       struct sfs_error *err)
{
    for (size_t first = 0, end; side->group && first < side->frame_count; first = end) {
        end = sfs_side_file_end_of_file(side, first);
        const struct sfs_frame *last = &side->frames[end - 1];
        struct extent extent = {side->group, last->partition,
                                last->stored_offset + last->stored_length};
        SFS_TRY(add_extent(recovery, extent, err));
    }
    return 0;
}

static int adopt_output(void *context, const char *name, struct sfs_error *err)
{
    struct recovery *recovery = context;
    struct sfs_store *store = recovery->store;
    struct sfs_stored_file file;
    struct sfs_holding holding;
    if (!sfs_path_parse_file(recovery->volume, recovery->shuffle, name, &file) ||
        file.kind != SFS_FILE_SIDE || sfs_holding_find(store, file.owner, &holding))
        return 0;
    SFS_AUTO(sfs_side_file_free) struct sfs_side_file side = {0};
    bool readable = sfs_read_side_file((struct sfs_table_id){file.volume, file.shuffle, file.owner},
                                       &side, err) == 0;
    if (readable)
        SFS_TRY(add_extents(recovery, &side, err));
    holding =
        (struct sfs_holding){file.shuffle, file.owner,
                             .damaged = !readable || sfs_check_files(file.volume, &side, err) < 0};
    if (holding.damaged && !sfs_is_damage(err))
        return -1;
    if (holding.damaged)
        sfs_log("attempt %" PRIu64 " is damaged: %s", file.owner, err->message);
    recovery->holds_any = true;
    SFS_TRY(
        sfs_holding_add(store, sfs_disk_of(file.volume), holding, readable ? &side : NULL, err));
    if (readable && sfs_is_worth_merging(&side))
        sfs_holding_offer(store, file.owner, true);
    return 0;
}

static int list_merged(void *context, const char *name, struct sfs_error *err)
{
    struct recovery *recovery = context;
    struct sfs_stored_file file;
    if (!sfs_path_parse_file(recovery->volume, recovery->shuffle, name, &file) ||
        file.kind != SFS_FILE_MERGED || file.number == 0)
        return 0;
    SFS_TRY(SFS_GROW(recovery->merged, recovery->merged_capacity, recovery->merged_count, err));
    recovery->merged[recovery->merged_count++] =
        (struct merged_file){{file.volume, file.shuffle, file.owner, file.number}};
    return 0;
}

static int latest_first(const void *a, const void *b)
{
    const struct merged_file *left = a, *right = b;
    return (left->id.generation < right->id.generation) -
           (left->id.generation > right->id.generation);
}

/* Without `even_if_damaged`, a damaged file is only marked as such. */
static int adopt_merged(struct recovery *recovery, struct merged_file *merged, bool even_if_damaged,
                        struct sfs_error *err)
{
    struct sfs_store *store = recovery->store;
    SFS_AUTO(sfs_merged_head_free) struct sfs_merged_head head = {0};
    bool readable;
    merged->is_damaged = sfs_read_merged_head(merged->id, &head, &readable, NULL, err) < 0;
    if (merged->is_damaged && !sfs_is_damage(err))
        return -1;
    if (merged->is_damaged && !even_if_damaged)
        return 0;
    if (merged->is_damaged)
        sfs_log("a merged file is damaged: %s", err->message);
    /* Its name still tells of one member, so it stays until the tracker has given that one up. */
    struct sfs_merged_head named = {.members = &(struct sfs_member){merged->id.attempt},
                                    .member_count = 1};
    int added = sfs_holdings_add_merged(store, merged->id, readable ? &head : &named,
                                        merged->is_damaged, err);
    SFS_TRY(added);
    recovery->holds_any |= merged->is_needed = added;
    return 0;
}

static int list_files(struct recovery *recovery, sfs_volume_name_fn *visit, struct sfs_error *err)
{
    return recovery->volume->kind->list(
        recovery->volume, sfs_path_of_shuffle(recovery->shuffle).text, visit, recovery, NULL, err);
}

/* A crash in a merge can leave a map in two places. The later one counts, unless it is damaged. */
static int adopt_all(struct recovery *recovery, struct sfs_error *err)
{
    SFS_TRY(list_files(recovery, list_merged, err));
    if (recovery->merged_count > 0)
        qsort(recovery->merged, recovery->merged_count, sizeof *recovery->merged, latest_first);
    for (size_t i = 0; i < recovery->merged_count; i++)
        SFS_TRY(adopt_merged(recovery, &recovery->merged[i], false, err));
    SFS_TRY(list_files(recovery, adopt_output, err));
    for (size_t i = 0; i < recovery->merged_count; i++)
        if (recovery->merged[i].is_damaged)
            SFS_TRY(adopt_merged(recovery, &recovery->merged[i], true, err));
    merge_extents(recovery);
    return 0;
}

static int trim_group_file(const struct recovery *recovery, struct sfs_stored_file file,
                           const char *name, struct sfs_error *err)
{
    struct extent wanted = {file.owner, file.number, 0};
    const struct extent *extent =
        recovery->extent_count
            ? bsearch(&wanted, recovery->extents, recovery->extent_count, sizeof wanted, by_file)
            : NULL;
    if (!extent)
        return sfs_remove_listed(file, name, err);
    /* A file that was cut is lengthened again, so that new maps do not overlap the damaged one. */
    SFS_AUTO_VOLUME_FILE struct sfs_volume_file *shared =
        sfs_volume_open(file.volume, sfs_path_of(file).text, SFS_OPEN_CHANGE, err);
    return shared ? sfs_disk_resize(shared, extent->end, err) : -1;
}

static int remove_debris(void *context, const char *name, struct sfs_error *err)
{
    struct recovery *recovery = context;
    struct sfs_stored_file file;
    if (!sfs_path_parse_file(recovery->volume, recovery->shuffle, name, &file) ||
        file.kind == SFS_FILE_MERGED)
        return 0;
    if (file.kind == SFS_FILE_GROUP)
        return trim_group_file(recovery, file, name, err);
    struct sfs_table_id table;
    struct sfs_error not_held;
    if (file.kind != SFS_FILE_MERGING &&
        sfs_holding_locate(recovery->store, file.shuffle, file.owner, &table, &not_held) == 0 &&
        table.volume == file.volume && !table.generation)
        return 0;
    return sfs_remove_listed(file, name, err);
}

static int clean(struct recovery *recovery, struct sfs_error *err)
{
    struct sfs_volume *volume = recovery->volume;
    struct sfs_path directory = sfs_path_of_shuffle(recovery->shuffle);
    if (!recovery->holds_any)
        return volume->kind->remove(volume, directory.text, NULL, err);
    /* The daemon may have died before a merged file's name was durable. */
    if (recovery->merged_count > 0)
        SFS_TRY(sfs_volume_sync(volume, directory.text, err));
    for (size_t i = 0; i < recovery->merged_count; i++)
        if (!recovery->merged[i].is_needed)
            SFS_TRY(volume->kind->remove(
                volume, sfs_path_of(sfs_file_of_table(recovery->merged[i].id)).text, NULL, err));
    return list_files(recovery, remove_debris, err);
}

static int recover_shuffle(void *of_disk, const char *name, struct sfs_error *err)
{
    struct recovery recovery = *(const struct recovery *)of_disk;
    if (!sfs_path_parse_shuffle(name, &recovery.shuffle))
        return 0;
    int result = adopt_all(&recovery, err);
    if (result == 0 && !recovery.store->options.read_only &&
        sfs_disk_of(recovery.volume)->state == SFS_DISK_SOUND)
        result = clean(&recovery, err);
    free(recovery.merged);
    free(recovery.extents);
    return result;
}

int sfs_store_recover(struct sfs_store *store, struct sfs_disk *disk, struct sfs_error *err)
{
    return disk->volume.kind->list(&disk->volume, SFS_SHUFFLES_DIRECTORY, recover_shuffle,
                                   &(struct recovery){store, &disk->volume}, NULL, err);
}
