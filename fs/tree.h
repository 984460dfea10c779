/* What the files of fs/ share: each kind of inode, and of open handle, is a table of functions
 * that operations.c calls. They report failure in the call's `err`. */
#pragma once

#include "base/pool.h"
#include "base/table.h"
#include "filesystem.h"
#include "node/file.h"
#include "node/shuffles.h"
#include "node/totals.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Inodes that only the kernel remembers. */
struct sfs_idle_inodes {
    struct sfs_inode *oldest;
    size_t count;
};

enum { SFS_MOST_COMMITTERS = 128 }; /* request threads, and as many again in the pool */

struct sfs_filesystem {
    struct sfs_node *node;
    struct sfs_runtime *runtime; /* these four are the node's */
    struct sfs_catalog *catalog;
    struct sfs_attempts *attempts;
    struct sfs_read_context *reading;
    struct sfs_mount_options options;
    struct sfs_spark_view *spark; /* NULL without --spark-dir */
    struct fuse_session *session;
    struct sfs_loop *loop;
    struct sfs_pool *watchers;     /* of closed maps */
    struct sfs_pool *committers;   /* of those that request threads leave to them */
    atomic_uint closes_committing; /* on request threads */
    struct sfs_inode *root;
    _Atomic dev_t device;
    uint64_t mounted_ns;
    _Atomic int64_t lookup_failed_ms; /* when one last waited for the tracker in vain */
    size_t most_idle_inodes;          /* in each list */
    atomic_bool stopping;
    bool is_mounted;

    pthread_mutex_t lock; /* for the rest, and inodes' counts; never taken to read or write */
    struct sfs_inode *by_key, *by_serial;
    struct sfs_idle_inodes idle_folders, idle_files;
    uint64_t last_serial;
    struct sfs_handle *handles;
};

/* One request from the kernel. */
struct sfs_call {
    struct sfs_filesystem *fs;
    struct fuse_req *request;
    struct sfs_owner caller;
    bool wants_privacy;      /* a mkdir whose mode, the umask aside, shuts others out */
    pid_t thread;            /* 0 if it is outside our PID namespace */
    struct sfs_inode *inode; /* that it is about, held until it ends; NULL if it has a handle */
    struct sfs_wait wait;
    struct sfs_error err;
};

/* Equal keys mean equal content, so no inode is ever reused for other bytes. */
struct sfs_inode_key {
    uint64_t kind; /* the hash of its kind's name */
    uint64_t shuffle, item, extra;
};

struct sfs_inode {
    struct sfs_inode_key key;
    uint64_t serial; /* by which the kernel knows it; never used twice */
    const struct sfs_kind *kind;
    struct sfs_shuffle *shuffle;   /* NULL outside one */
    uint64_t lookups, users;       /* the kernel's references, and ours */
    bool retired;                  /* no look-up finds it any more */
    struct sfs_inode *prev, *next; /* while it is idle */
    UT_hash_handle hh, by_serial;

    /* For maps being written. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct sfs_attempt *attempt; /* the newest, while the inode is in use */
    uint64_t writers, opens;
    uint64_t verdicts;                 /* writers that have left with records or a failure */
    struct sfs_attempt *first_written; /* while there are writers */
    bool reopened_as_output;           /* by a process whose standard output it is */

    char name[];
};

/* A shuffle can have billions of blocks, and the kernel forgets inodes late. So numbered files
 * have no inode of their own here: they are members, from 1, of one that stands for the set. */
struct sfs_place {
    struct sfs_inode *inode;
    uint32_t member; /* 0 for the inode itself */
};

struct sfs_attributes {
    uint64_t number; /* st_ino; preset from the place */
    uint64_t size, time_ns;
    bool lasting; /* the kernel may keep them */
};

/* The result of a look-up. It holds a reference to the inode. */
struct sfs_found {
    struct sfs_place place;
    struct sfs_attributes attributes;
    bool name_lasts; /* the kernel need not ask about this name again */
};

struct sfs_listing;

/* Any function may be NULL. */
struct sfs_kind {
    const char *name;
    mode_t mode;
    int (*examine)(struct sfs_call *call, struct sfs_place place,
                   struct sfs_attributes *attributes);
    struct sfs_handle *(*open)(struct sfs_call *call, struct sfs_place place, int flags);
    /* By name; a handle has its own. */
    int (*truncate)(struct sfs_call *call, struct sfs_inode *inode, uint64_t size);

    int (*look_up)(struct sfs_call *call, struct sfs_inode *directory, const char *name,
                   struct sfs_found *found);
    int (*list)(struct sfs_call *call, struct sfs_inode *directory, struct sfs_listing *listing);
    struct sfs_handle *(*create)(struct sfs_call *call, struct sfs_inode *directory,
                                 const char *name, int flags, struct sfs_found *found);
    int (*make_directory)(struct sfs_call *call, struct sfs_inode *directory, const char *name,
                          struct sfs_found *found);
    /* Both unlink and rmdir; the kernel has checked which fits. */
    int (*remove)(struct sfs_call *call, struct sfs_inode *directory, const char *name);
    int (*rename)(struct sfs_call *call, struct sfs_inode *directory, const char *from,
                  const char *to);
    /* A rename to another directory of the same kind. */
    int (*move)(struct sfs_call *call, struct sfs_inode *directory, const char *from,
                struct sfs_inode *destination, const char *to);
};

/* Embed one in each open file's state. Any function but `release` may be NULL. */
struct sfs_handle {
    const struct sfs_handle_kind *kind;
    struct sfs_inode *inode; /* held while it is open */
    atomic_uint reads; /* that are running, which they still are for a moment after their reply */
    struct sfs_handle *prev, *next;
};

struct sfs_handle_kind {
    bool cached;  /* through the page cache; others are direct */
    bool changes; /* so its pages last only until the next open */
    int (*read)(struct sfs_call *call, struct sfs_handle *handle, struct sfs_read read);
    int (*write)(struct sfs_call *call, struct sfs_handle *handle, uint64_t offset,
                 struct sfs_slice bytes);
    int (*ioctl)(struct sfs_call *call, struct sfs_handle *handle, unsigned command,
                 struct sfs_slice argument);
    int (*truncate)(struct sfs_call *call, struct sfs_handle *handle, uint64_t size);
    int (*sync)(struct sfs_call *call, struct sfs_handle *handle);
    int (*flush)(struct sfs_call *call, struct sfs_handle *handle);
    /* Without call->request the file was not closed: its open failed, or the daemon is ending. */
    void (*release)(struct sfs_call *call, struct sfs_handle *handle);
};

extern const struct sfs_kind sfs_kind_root, sfs_kind_node_file, sfs_kind_control, sfs_kind_shuffle,
    sfs_kind_config, sfs_kind_status, sfs_kind_maps, sfs_kind_blocks, sfs_kind_reduce,
    sfs_kind_fetch, sfs_kind_draft, sfs_kind_unfinished_map;

#define SFS_VIEW_PREFIX "map@"

static inline bool sfs_opens_to_write(int flags)
{
    return (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC);
}

/* operations.c */
void sfs_handle_release(struct sfs_call *call, struct sfs_handle *handle);

/* inode.c */
struct sfs_inode_key sfs_inode_key(const struct sfs_kind *kind, uint64_t shuffle, uint64_t item,
                                   uint64_t extra);
uint64_t sfs_inode_number(struct sfs_inode_key key, uint32_t member);
/* Finds or makes the inode, and fills `found` with it and its default attributes. */
int sfs_inode_get(struct sfs_call *call, const struct sfs_kind *kind, struct sfs_shuffle *shuffle,
                  uint64_t item, uint64_t extra, const char *name, struct sfs_found *found);
struct sfs_inode *sfs_inode_retain(struct sfs_filesystem *fs, struct sfs_inode *inode);
void sfs_inode_release(struct sfs_filesystem *fs, struct sfs_inode *inode);
void sfs_inode_count_lookups(struct sfs_filesystem *fs, uint64_t node_id, int64_t change);
/* The kernel takes a removed directory's inode for dead, so the next look-up needs another. */
void sfs_inode_retire(struct sfs_filesystem *fs, struct sfs_inode_key key);
void sfs_inodes_free(struct sfs_filesystem *fs);
struct sfs_attributes sfs_default_attributes(const struct sfs_filesystem *fs,
                                             struct sfs_place place);
uint64_t sfs_node_id(const struct sfs_filesystem *fs, struct sfs_place place);
/* Its inode is for the caller to release, or NULL if it has been dropped. */
struct sfs_place sfs_place_get(struct sfs_filesystem *fs, uint64_t node_id);

/* EACCES unless the caller is the shuffle's owner or root. */
int sfs_check_owner(struct sfs_call *call, struct sfs_shuffle *shuffle);
/* The same, but only if it is private. Accepts NULL. */
int sfs_check_may_see(struct sfs_call *call, struct sfs_shuffle *shuffle);
int sfs_fail_not_found(struct sfs_call *call);

/* text_file.c: a handle that reads the text, which it takes. */
struct sfs_handle *sfs_text_handle(struct sfs_call *call, struct sfs_buffer *text, int flags);
int sfs_deliver_text(struct sfs_call *call, struct sfs_slice text, struct sfs_read read);
int sfs_ignore_truncation(struct sfs_call *call, struct sfs_inode *inode, uint64_t size);

/* spark.c. The look-up returns 1 if the name is one of Spark's shuffles, and 0 if not. */
int sfs_look_up_spark_shuffle(struct sfs_call *call, const char *name, struct sfs_found *found);
int sfs_list_spark_shuffles(struct sfs_call *call, struct sfs_listing *listing);

/* draft.c and closing.c */
struct sfs_handle *sfs_create_draft(struct sfs_call *call, struct sfs_shuffle *shuffle,
                                    const char *name, int flags, struct sfs_found *found);
struct sfs_handle *sfs_open_unfinished_map(struct sfs_call *call, struct sfs_inode *inode,
                                           int flags);
int sfs_find_draft(struct sfs_call *call, struct sfs_attempt *draft, struct sfs_found *found);
int sfs_commit_draft(struct sfs_call *call, struct sfs_attempt *draft, const char *name);

/* draft_folder.c. `maps` is the view of map/ that the draft is seen in. */
struct sfs_inode_key sfs_draft_folder_key(const struct sfs_inode *maps,
                                          const struct sfs_entry *draft);
int sfs_find_draft_folder(struct sfs_call *call, const struct sfs_inode *maps,
                          struct sfs_attempt *draft, struct sfs_found *found);
/* EBUSY while the kernel may hold bytes of a folder that were written through mmap. */
int sfs_check_draft_is_unmapped(struct sfs_call *call, const struct sfs_inode *maps,
                                struct sfs_attempt *draft);
/* ENOTEMPTY for a folder that holds anything. */
int sfs_check_draft_is_empty(struct sfs_call *call, struct sfs_attempt *draft);

/* partition_folder.c. The folder of partition R is member R + 1 of the set. */
#define SFS_PARTITION_PREFIX "part="
struct sfs_inode_key sfs_partition_folder_set(struct sfs_shuffle *shuffle);
int sfs_find_partition_folder(struct sfs_call *call, struct sfs_shuffle *shuffle, const char *name,
                              struct sfs_found *found);
void sfs_forget_partition_folder(struct sfs_call *call, struct sfs_shuffle *shuffle,
                                 const char *name);

/* attempt_file.c: what drafts and unfinished maps share. */
struct sfs_attempt *sfs_begin_attempt(struct sfs_call *call, struct sfs_shuffle *shuffle,
                                      struct sfs_attempt_options options);
/* Waits for this node's closes of the map that have records, and renews the call's wait. */
int sfs_await_own_closes(struct sfs_call *call, struct sfs_shuffle *shuffle, const char *map);
void sfs_inode_set_attempt(struct sfs_inode *inode, struct sfs_attempt *attempt);
/* For the caller to release; NULL if there is none. */
struct sfs_attempt *sfs_inode_attempt(struct sfs_filesystem *fs, struct sfs_inode *inode);
int sfs_examine_attempt(struct sfs_call *call, struct sfs_place place,
                        struct sfs_attributes *attributes);
/* For a size that is neither 0 nor the present one. */
int sfs_fail_truncation(struct sfs_call *call, struct sfs_attempt *attempt, uint64_t size);
