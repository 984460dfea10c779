/* The kernel keeps inodes until it is short of memory, and telling it to drop them can deadlock a
 * daemon that is being killed. So idle ones are dropped here alone: the kernel's next use of one
 * is ESTALE, at which it looks the path up again. */
#include "tree.h"

enum { ROOT_NODE_ID = 1, MEMBER_BITS = 21 };
_Static_assert(SFS_MAX_PARTITIONS < 1 << MEMBER_BITS, "every partition can be a member");

uint64_t sfs_node_id(const struct sfs_filesystem *fs, struct sfs_place place)
{
    return place.inode == fs->root ? ROOT_NODE_ID
                                   : place.inode->serial << MEMBER_BITS | place.member;
}

struct sfs_inode_key sfs_inode_key(const struct sfs_kind *kind, uint64_t shuffle, uint64_t item,
                                   uint64_t extra)
{
    return (struct sfs_inode_key){sfs_hash(kind->name, strlen(kind->name)), shuffle, item, extra};
}

/* The same on every node and after every restart. */
uint64_t sfs_inode_number(struct sfs_inode_key key, uint32_t member)
{
    return sfs_mix(sfs_hash(&key, sizeof key) + member) >> 1 | 2;
}

struct sfs_attributes sfs_default_attributes(const struct sfs_filesystem *fs,
                                             struct sfs_place place)
{
    struct sfs_shuffle *shuffle = place.inode->shuffle;
    return (struct sfs_attributes){.number = sfs_inode_number(place.inode->key, place.member),
                                   .time_ns = shuffle ? sfs_shuffle_summary(shuffle).created_ns
                                                      : fs->mounted_ns,
                                   .lasting = !place.inode->kind->examine};
}

/* The functions from here to sfs_place_get need the lock. */

/* A shuffle's own folders are kept apart, so that its many maps do not push out the working
 * directory of whoever writes them. */
static struct sfs_idle_inodes *idle_list_for(struct sfs_filesystem *fs,
                                             const struct sfs_inode *inode)
{
    return inode->key.item == 0 && inode->key.extra == 0 ? &fs->idle_folders : &fs->idle_files;
}

static struct sfs_inode *use(struct sfs_filesystem *fs, struct sfs_inode *inode)
{
    if (inode && inode->users++ == 0) {
        struct sfs_idle_inodes *idle = idle_list_for(fs, inode);
        DL_DELETE(idle->oldest, inode);
        idle->count--;
    }
    return inode;
}

static struct sfs_inode *find_by_node_id(const struct sfs_filesystem *fs, uint64_t node_id)
{
    uint64_t serial = node_id >> MEMBER_BITS;
    struct sfs_inode *inode = fs->root;
    if (node_id != ROOT_NODE_ID)
        HASH_FIND(by_serial, fs->by_serial, &serial, sizeof serial, inode);
    return inode;
}

static void retire(struct sfs_filesystem *fs, struct sfs_inode *inode)
{
    if (!inode->retired)
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): until then it is in the table
        HASH_DELETE(hh, fs->by_key, inode);
    inode->retired = true;
}

static void destroy(struct sfs_filesystem *fs, struct sfs_inode *inode)
{
    retire(fs, inode);
    if (inode->by_serial.tbl)
        HASH_DELETE(by_serial, fs->by_serial, inode);
    sfs_attempt_release_scoped(&inode->attempt);
    sfs_shuffle_release_scoped(&inode->shuffle);
    free(inode);
}

static void let_go(struct sfs_filesystem *fs, struct sfs_inode *inode)
{
    if (--inode->users > 0)
        return;
    if (inode->lookups == 0) {
        destroy(fs, inode);
        return;
    }
    if (inode->attempt)
        sfs_attempt_release(SFS_TAKE(inode->attempt));
    struct sfs_idle_inodes *idle = idle_list_for(fs, inode);
    DL_APPEND(idle->oldest, inode);
    if (++idle->count > fs->most_idle_inodes)
        destroy(fs, use(fs, idle->oldest));
}

static struct sfs_inode *make(struct sfs_filesystem *fs, const struct sfs_kind *kind,
                              struct sfs_shuffle *shuffle, struct sfs_inode_key key,
                              const char *name)
{
    size_t name_size = strlen(name) + 1;
    struct sfs_inode *inode = malloc(sizeof *inode + name_size);
    if (!inode)
        return NULL;
    *inode = (struct sfs_inode){.key = key,
                                .serial = ++fs->last_serial,
                                .kind = kind,
                                .shuffle = shuffle ? sfs_shuffle_retain(shuffle) : NULL,
                                .users = 1,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .changed = PTHREAD_COND_INITIALIZER};
    memcpy(inode->name, name, name_size);
    HASH_ADD(hh, fs->by_key, key, sizeof key, inode);
    inode->retired = !SFS_HASH_ADDED(inode);
    HASH_ADD(by_serial, fs->by_serial, serial, sizeof inode->serial, inode);
    if (!inode->retired && inode->by_serial.tbl)
        return inode;
    destroy(fs, inode);
    return NULL;
}

struct sfs_place sfs_place_get(struct sfs_filesystem *fs, uint64_t node_id)
{
    SFS_LOCKED(&fs->lock);
    return (struct sfs_place){use(fs, find_by_node_id(fs, node_id)),
                              node_id == ROOT_NODE_ID ? 0 : node_id & ((1U << MEMBER_BITS) - 1)};
}

int sfs_inode_get(struct sfs_call *call, const struct sfs_kind *kind, struct sfs_shuffle *shuffle,
                  uint64_t item, uint64_t extra, const char *name, struct sfs_found *found)
{
    struct sfs_filesystem *fs = call->fs;
    struct sfs_inode_key key =
        sfs_inode_key(kind, shuffle ? sfs_shuffle_id(shuffle) : 0, item, extra);
    struct sfs_inode *inode;
    pthread_mutex_lock(&fs->lock);
    HASH_FIND(hh, fs->by_key, &key, sizeof key, inode);
    struct sfs_place place = {use(fs, inode) ?: make(fs, kind, shuffle, key, name ?: "")};
    pthread_mutex_unlock(&fs->lock);
    if (!place.inode)
        return SFS_FAIL_MEMORY(&call->err);
    *found = (struct sfs_found){place, sfs_default_attributes(fs, place), false};
    return 0;
}

struct sfs_inode *sfs_inode_retain(struct sfs_filesystem *fs, struct sfs_inode *inode)
{
    SFS_LOCKED(&fs->lock);
    return use(fs, inode);
}

void sfs_inode_release(struct sfs_filesystem *fs, struct sfs_inode *inode)
{
    SFS_LOCKED(&fs->lock);
    let_go(fs, inode);
}

void sfs_inode_count_lookups(struct sfs_filesystem *fs, uint64_t node_id, int64_t change)
{
    SFS_LOCKED(&fs->lock);
    struct sfs_inode *inode = use(fs, find_by_node_id(fs, node_id));
    if (!inode)
        return;
    inode->lookups += (uint64_t)change;
    let_go(fs, inode);
}

void sfs_inode_retire(struct sfs_filesystem *fs, struct sfs_inode_key key)
{
    SFS_LOCKED(&fs->lock);
    struct sfs_inode *inode;
    HASH_FIND(hh, fs->by_key, &key, sizeof key, inode);
    if (inode)
        retire(fs, inode);
}

void sfs_inodes_free(struct sfs_filesystem *fs)
{
    while (fs->by_serial)
        destroy(fs, fs->by_serial);
}

int sfs_check_owner(struct sfs_call *call, struct sfs_shuffle *shuffle)
{
    uid_t owner = sfs_shuffle_summary(shuffle).owner.user;
    if (call->caller.user != 0 && call->caller.user != owner)
        return SFS_FAIL(&call->err, EACCES, "the shuffle belongs to user %u", owner);
    return 0;
}

int sfs_check_may_see(struct sfs_call *call, struct sfs_shuffle *shuffle)
{
    return shuffle ? sfs_shuffle_check_may_see(shuffle, call->caller.user, &call->wait, &call->err)
                   : 0;
}

int sfs_fail_not_found(struct sfs_call *call)
{
    return SFS_FAIL(&call->err, ENOENT, "there is no such file");
}
