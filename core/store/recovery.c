#include "store/recovery.h"

#include "base/io.h"
#include "base/log.h"
#include "store/files.h"
#include "store/holdings.h"
#include "store/paths.h"

#include <inttypes.h>

/* How much of a consolidated file belongs to finished maps. */
struct extent {
    uint64_t group, partition, end;
};

struct recovery {
    struct sfs_store *store;
    uint64_t shuffle;
    size_t maps;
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

static int check_files(struct recovery *recovery, const struct sfs_side_file *side,
                       struct sfs_error *err)
{
    int result = sfs_store_check_index(recovery->store, side, err);
    for (size_t first = 0, end; first < side->frame_count; first = end) {
        end = sfs_side_file_end_of_file(side, first);
        const struct sfs_frame *last = &side->frames[end - 1];
        struct extent extent = {side->group, last->partition,
                                last->stored_offset + last->stored_length};
        if (side->group)
            SFS_TRY(add_extent(recovery, extent, err));
        if (result == 0)
            result = sfs_store_check_length(recovery->store, side, last, err);
    }
    return result;
}

static int adopt_output(void *context, int dir_fd, const char *name, struct sfs_error *err)
{
    (void)dir_fd;
    struct recovery *recovery = context;
    struct sfs_file_owner owner;
    if (!sfs_path_parse_file(name, &owner) || !owner.is_side_file)
        return 0;
    SFS_AUTO(sfs_side_file_free) struct sfs_side_file side = {0};
    bool readable = sfs_store_read_side_file(recovery->store, recovery->shuffle, owner.attempt,
                                             &side, err) == 0;
    struct sfs_holding holding = {.shuffle = recovery->shuffle,
                                  .attempt = owner.attempt,
                                  .damaged = !readable || check_files(recovery, &side, err) < 0};
    if (holding.damaged && !sfs_is_damage(err))
        return -1;
    if (holding.damaged)
        sfs_log("attempt %" PRIu64 " is damaged: %s", owner.attempt, err->message);
    recovery->maps++;
    return sfs_holding_add(recovery->store, holding, readable ? &side : NULL, err);
}

static int remove_debris(void *context, int dir_fd, const char *name, struct sfs_error *err)
{
    struct recovery *recovery = context;
    struct sfs_file_owner owner;
    struct sfs_holding holding;
    if (!sfs_path_parse_file(name, &owner) ||
        sfs_holding_find(recovery->store, owner.attempt, &holding))
        return 0;
    struct extent wanted = {owner.group, owner.partition, 0};
    const struct extent *extent =
        recovery->extent_count
            ? bsearch(&wanted, recovery->extents, recovery->extent_count, sizeof wanted, by_file)
            : NULL;
    if (!extent)
        return sfs_remove(dir_fd, name, err);
    /* A file that was cut is lengthened again, so that new maps do not overlap the damaged one. */
    SFS_AUTO_FD int fd = sfs_open(dir_fd, name, O_WRONLY, err);
    SFS_TRY(fd);
    return ftruncate(fd, (off_t)extent->end) < 0 ? SFS_FAIL_ERRNO(err, "cannot cut %s", name) : 0;
}

static int recover_shuffle(void *store, int dir_fd, const char *name, struct sfs_error *err)
{
    struct recovery recovery = {.store = store};
    if (!sfs_path_parse_shuffle(name, &recovery.shuffle))
        return 0;
    int result = sfs_list_directory(dir_fd, name, adopt_output, &recovery, err);
    merge_extents(&recovery);
    if (result == 0 && !recovery.store->options.read_only)
        result = recovery.maps ? sfs_list_directory(dir_fd, name, remove_debris, &recovery, err)
                               : sfs_remove(dir_fd, name, err);
    free(recovery.extents);
    return result;
}

int sfs_store_recover(struct sfs_store *store, struct sfs_error *err)
{
    return sfs_list_directory(store->shuffles_fd, ".", recover_shuffle, store, err);
}
