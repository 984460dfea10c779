#include "tree.h"

enum { ROOT_NODE_ID = 1, MEMBER_BITS = 21, ALIGNMENT_BITS = 6 };
_Static_assert(SFS_MAX_PARTITIONS < 1 << MEMBER_BITS, "every partition can be a member");
_Static_assert(_Alignof(struct sfs_inode) == 1 << ALIGNMENT_BITS, "the low bits are free");

/* User-space addresses have at most 48 bits, so an address and a member fit in 64. */
uint64_t sfs_node_id(const struct sfs_filesystem *fs, struct sfs_place place)
{
    if (place.inode == fs->root)
        return ROOT_NODE_ID;
    return (uint64_t)(uintptr_t)place.inode >> ALIGNMENT_BITS << MEMBER_BITS | place.member;
}

struct sfs_place sfs_place_of(const struct sfs_filesystem *fs, uint64_t node_id)
{
    if (node_id == ROOT_NODE_ID)
        return (struct sfs_place){fs->root, 0};
    uintptr_t address = node_id >> MEMBER_BITS << ALIGNMENT_BITS;
    return (struct sfs_place){(struct sfs_inode *)address, node_id & ((1U << MEMBER_BITS) - 1)};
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
    struct sfs_job *job = place.inode->job;
    return (struct sfs_attributes){.number = sfs_inode_number(place.inode->key, place.member),
                                   .time_ns =
                                       job ? sfs_job_summary(job).created_ns : fs->mounted_ns,
                                   .lasting = !place.inode->kind->examine};
}

static struct sfs_inode *find_or_make(struct sfs_filesystem *fs, const struct sfs_kind *kind,
                                      struct sfs_job *job, struct sfs_inode_key key,
                                      const char *name)
{
    SFS_LOCKED(&fs->lock);
    struct sfs_inode *inode;
    HASH_FIND(hh, fs->inodes, &key, sizeof key, inode);
    if (inode) {
        inode->references++;
        return inode;
    }
    size_t alignment = _Alignof(struct sfs_inode), name_size = strlen(name) + 1;
    if (!(inode = aligned_alloc(alignment, roundup(sizeof *inode + name_size, alignment))))
        return NULL;
    *inode = (struct sfs_inode){.key = key,
                                .kind = kind,
                                .references = 1,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .changed = PTHREAD_COND_INITIALIZER};
    memcpy(inode->name, name, name_size);
    HASH_ADD(hh, fs->inodes, key, sizeof key, inode);
    if (!SFS_HASH_ADDED(inode)) {
        free(inode);
        return NULL;
    }
    inode->job = job ? sfs_job_retain(job) : NULL;
    return inode;
}

int sfs_inode_get(struct sfs_call *call, const struct sfs_kind *kind, struct sfs_job *job,
                  uint64_t item, uint64_t extra, const char *name, struct sfs_found *found)
{
    struct sfs_inode_key key = sfs_inode_key(kind, job ? sfs_job_id(job) : 0, item, extra);
    struct sfs_place place = {find_or_make(call->fs, kind, job, key, name ?: ""), 0};
    if (!place.inode)
        return SFS_FAIL_MEMORY(&call->err);
    *found = (struct sfs_found){place, sfs_default_attributes(call->fs, place), false};
    return 0;
}

struct sfs_inode *sfs_inode_retain(struct sfs_filesystem *fs, struct sfs_inode *inode)
{
    SFS_LOCKED(&fs->lock);
    inode->references++;
    return inode;
}

static void destroy(struct sfs_inode *inode)
{
    sfs_attempt_release_scoped(&inode->attempt);
    sfs_job_release_scoped(&inode->job);
    free(inode);
}

void sfs_inode_release(struct sfs_filesystem *fs, struct sfs_inode *inode, uint64_t count)
{
    {
        SFS_LOCKED(&fs->lock);
        if (inode == fs->root || (inode->references -= count) > 0)
            return;
        if (inode->retired)
            DL_DELETE(fs->retired, inode);
        else
            HASH_DEL(fs->inodes, inode);
    }
    destroy(inode);
}

void sfs_inode_retire(struct sfs_filesystem *fs, struct sfs_inode_key key)
{
    SFS_LOCKED(&fs->lock);
    struct sfs_inode *inode;
    HASH_FIND(hh, fs->inodes, &key, sizeof key, inode);
    if (!inode)
        return;
    HASH_DEL(fs->inodes, inode);
    inode->retired = true;
    DL_APPEND(fs->retired, inode);
}

void sfs_inodes_free(struct sfs_filesystem *fs)
{
    while (fs->inodes)
        sfs_inode_retire(fs, fs->inodes->key);
    struct sfs_inode *inode, *following;
    DL_FOREACH_SAFE (fs->retired, inode, following)
        destroy(inode);
}

int sfs_check_owner(struct sfs_call *call, struct sfs_job *job)
{
    uid_t owner = sfs_job_summary(job).owner.user;
    if (call->caller.user != 0 && call->caller.user != owner)
        return SFS_FAIL(&call->err, EACCES, "the shuffle belongs to user %u", owner);
    return 0;
}

int sfs_fail_not_found(struct sfs_call *call)
{
    return SFS_FAIL(&call->err, ENOENT, "there is no such file");
}
