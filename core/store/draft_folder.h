/* What a draft folder holds. Its names are in memory, within the budget, and each file's bytes are
 * in a numbered scratch file, so no name can lead anywhere in the store. It keeps no descriptors.
 * Not thread-safe. */
#pragma once

#include "base/buffer.h"
#include "model/names.h"
#include "store/handle.h"

enum { SFS_TOP_ITEM = 1 };

/* A file or a folder. Only draft_folder.c changes one. */
struct sfs_draft_item {
    uint64_t id; /* from SFS_TOP_ITEM on, and never used twice */
    uint64_t size, modified_ns;
    bool is_folder;
    struct sfs_disk *disk; /* of its scratch file, once that exists */
    int write_error;       /* an errno, from a failed write until the file is emptied */
    unsigned opens, mappable_opens;
    char *name;
    struct sfs_draft_item *parent;   /* NULL for the top, and for a file that is open but removed */
    struct sfs_draft_item *children; /* each leads to the next by `by_name.next` */
    UT_hash_handle hh, by_name;
};

struct sfs_draft_folder;

/* Borrows the space, to which its files are charged. */
struct sfs_draft_folder *sfs_draft_folder_new(struct sfs_store *store, uint64_t attempt,
                                              struct sfs_scratch_space *space,
                                              struct sfs_error *err);
/* Removes every item, the top and open files included. */
void sfs_draft_folder_clear(struct sfs_draft_folder *folder);
/* Accepts NULL. */
void sfs_draft_folder_free(struct sfs_draft_folder *folder);

/* These two give NULL if there is none. */
struct sfs_draft_item *sfs_draft_item_find(const struct sfs_draft_folder *folder, uint64_t id);
struct sfs_draft_item *sfs_draft_item_child(const struct sfs_draft_item *parent, const char *name);

struct sfs_draft_item *sfs_draft_item_make(struct sfs_draft_folder *folder,
                                           struct sfs_draft_item *parent, const char *name,
                                           bool is_folder, struct sfs_error *err);
int sfs_draft_item_remove(struct sfs_draft_folder *folder, struct sfs_draft_item *item,
                          struct sfs_error *err);
/* As rename(2) does. */
int sfs_draft_item_move(struct sfs_draft_folder *folder, struct sfs_draft_item *item,
                        struct sfs_draft_item *parent, const char *name, struct sfs_error *err);

/* The highest name on the item's path that leaves it out of the map, or NULL. */
const struct sfs_draft_item *sfs_draft_item_hidden_by(const struct sfs_draft_item *item);

/* A file that is open outlasts its removal. A mappable open is one that mmap can write through. */
void sfs_draft_file_open(struct sfs_draft_item *file, bool is_mappable);
void sfs_draft_file_close(struct sfs_draft_folder *folder, struct sfs_draft_item *file,
                          bool is_mappable);
/* A file that counts and has a mappable open, or NULL. */
const struct sfs_draft_item *sfs_draft_folder_find_mappable(const struct sfs_draft_folder *folder);

/* The range must lie within the file. While nothing changes, any thread may call it. */
int sfs_draft_file_read(const struct sfs_draft_folder *folder, const struct sfs_draft_item *file,
                        uint64_t offset, size_t length, char *out, struct sfs_error *err);
int sfs_draft_file_write(struct sfs_draft_folder *folder, struct sfs_draft_item *file,
                         uint64_t offset, struct sfs_slice bytes, struct sfs_error *err);
/* For a write that has failed before it came here. */
void sfs_draft_file_spoil(struct sfs_draft_item *file, const struct sfs_error *why);
int sfs_draft_file_resize(struct sfs_draft_folder *folder, struct sfs_draft_item *file,
                          uint64_t size, struct sfs_error *err);

/* Every file that has not been removed, in no order. Free `each`. */
struct sfs_draft_files {
    const struct sfs_draft_folder *folder;
    const struct sfs_draft_item **each;
    size_t count;
};

int sfs_draft_folder_list(const struct sfs_draft_folder *folder, struct sfs_draft_files *files,
                          struct sfs_error *err);

/* For messages: the path below the top, or the end of a long one. */
struct sfs_item_path {
    char text[SFS_NAME_SIZE + 8];
};

struct sfs_item_path sfs_draft_item_path(const struct sfs_draft_item *item);
