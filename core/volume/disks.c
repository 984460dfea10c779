#include "volume/disks.h"

struct sfs_disk *sfs_disks_add(struct sfs_disks *disks, const char *path, struct sfs_error *err)
{
    if (disks->count == SFS_MOST_DISKS) {
        sfs_error_set(err, EINVAL, "a node has at most %d disks", SFS_MOST_DISKS);
        return NULL;
    }
    struct sfs_disk *disk = sfs_disk_new(path, err);
    if (disk)
        disks->each[disks->count++] = disk;
    return disk;
}

void sfs_disks_clear(struct sfs_disks *disks)
{
    while (disks->count > 0)
        sfs_disk_free(disks->each[--disks->count]);
}

static bool shares_filesystem_with_earlier(const struct sfs_disks *disks, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (disks->each[i]->device == disks->each[index]->device &&
            disks->each[i]->state != SFS_DISK_FAILED)
            return true;
    return false;
}

struct sfs_space sfs_disks_space(const struct sfs_disks *disks)
{
    struct sfs_space sum = {0};
    for (size_t i = 0; i < disks->count; i++) {
        struct sfs_disk *disk = disks->each[i];
        if (disk->state == SFS_DISK_FAILED || shares_filesystem_with_earlier(disks, i))
            continue;
        struct sfs_space space = sfs_disk_space(disk);
        sum.size += space.size;
        sum.used += space.used;
        sum.room += disk->state == SFS_DISK_SOUND ? space.room : 0;
    }
    return sum;
}

/* Each choice gives every disk its share of one turn, and the disk that is owed most takes it. */
static struct sfs_disk *choose_with_room(struct sfs_disks *disks, uint64_t needed,
                                         const struct sfs_disk *except)
{
    double rooms[SFS_MOST_DISKS] = {0}, total = 0;
    for (size_t i = 0; i < disks->count; i++) {
        struct sfs_disk *disk = disks->each[i];
        uint64_t room =
            disk != except && disk->state == SFS_DISK_SOUND ? sfs_disk_space(disk).room : 0;
        total += rooms[i] = room > needed ? (double)room : 0;
    }
    SFS_LOCKED(&disks->lock);
    struct sfs_disk *best = NULL;
    for (size_t i = 0; i < disks->count; i++) {
        if (rooms[i] == 0)
            continue;
        disks->each[i]->credit += rooms[i] / total;
        if (!best || disks->each[i]->credit > best->credit)
            best = disks->each[i];
    }
    if (best)
        best->credit -= 1;
    return best;
}

struct sfs_disk *sfs_disks_choose(struct sfs_disks *disks, uint64_t needed)
{
    struct sfs_disk *chosen = disks->count > 1 ? choose_with_room(disks, needed, NULL) : NULL;
    for (size_t i = 0; !chosen && i < disks->count; i++)
        if (disks->each[i]->state == SFS_DISK_SOUND)
            chosen = disks->each[i];
    return chosen ?: disks->each[0];
}

bool sfs_placing_retry(struct sfs_placing *placing, uint64_t needed, struct sfs_error *err)
{
    struct sfs_disks *disks = placing->disks;
    bool is_full = err->code == ENOSPC;
    if (placing->is_last_try || !(is_full || placing->disk->state != SFS_DISK_SOUND))
        return false;
    struct sfs_disk *other = placing->may_move && placing->moves < disks->count
                                 ? choose_with_room(disks, needed, placing->disk)
                                 : NULL;
    if (other) {
        placing->disk = other;
        placing->moves++;
        return true;
    }
    if (!disks->make_room)
        return false;
    /* Room that is made on another disk is no use to a file that must stay on a broken one. */
    if (!is_full && !(placing->may_move && sfs_disks_choose(disks, 0)->state == SFS_DISK_SOUND))
        return false;
    struct sfs_error why, failure = *err;
    if (disks->make_room(disks->context, &why) == 0) {
        placing->moves = 0;
        return true;
    }
    /* The last map may have moved out between the write and the asking. */
    if (is_full && sfs_disk_space(placing->disk).room > roundup(needed, 4 * SFS_KIB))
        return placing->is_last_try = true;
    sfs_error_set(err, failure.code, "%s; %s", failure.message, why.message);
    return false;
}

static int write_to_some(struct sfs_disks *disks, size_t enough, sfs_disk_write_fn *write_to,
                         void *context, struct sfs_error *err)
{
    size_t tried = 0, written = 0;
    struct sfs_error failure;
    for (size_t i = 0; i < disks->count && written < enough; i++) {
        struct sfs_disk *disk = disks->each[i];
        if (disk->state != SFS_DISK_SOUND)
            continue;
        tried++;
        if (write_to(context, disk, &failure) == 0)
            written++;
        else
            (void)sfs_disk_blame_write(disk, &failure);
    }
    if (tried == 0)
        return write_to(context, disks->each[0], err) < 0
                   ? sfs_disk_blame_write(disks->each[0], err)
                   : 0;
    if (written == 0)
        *err = failure;
    return written > 0 ? 0 : -1;
}

int sfs_disks_write_all(struct sfs_disks *disks, sfs_disk_write_fn *write_to, void *context,
                        struct sfs_error *err)
{
    return write_to_some(disks, disks->count, write_to, context, err);
}

int sfs_disks_write_any(struct sfs_disks *disks, sfs_disk_write_fn *write_to, void *context,
                        struct sfs_error *err)
{
    return write_to_some(disks, 1, write_to, context, err);
}
