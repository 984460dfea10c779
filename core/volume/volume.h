/* Where a store's files lie: a disk, or a bucket of an object store. Names are relative, and made
 * by the store alone. A volume is thread-safe, and so are reads of one open file. */
#pragma once

#include "base/buffer.h"
#include "base/wait.h"

#include <sys/uio.h>

enum { SFS_VOLUME_NAME_SIZE = 128 };

enum sfs_open_mode {
    SFS_OPEN_READ,
    SFS_OPEN_NEW,     /* it must not exist. On a bucket it is written from front to back */
    SFS_OPEN_REPLACE, /* this and the next two are for disks only */
    SFS_OPEN_CHANGE,
    SFS_OPEN_CHANGE_OR_MAKE,
};

struct sfs_open_options {
    enum sfs_open_mode mode;
    /* These two are for a bucket. The wait may be NULL, and is borrowed until the file is closed.
     */
    const struct sfs_wait *wait;
    uint64_t size; /* that a new file will have */
};

/* Embed one in each open file. */
struct sfs_volume_file {
    struct sfs_volume *volume;
    char name[SFS_VOLUME_NAME_SIZE];
};

struct sfs_space {
    uint64_t size, used;
    uint64_t room; /* what may still be written */
};

typedef int sfs_volume_name_fn(void *context, const char *name, struct sfs_error *err);

struct sfs_volume_kind {
    struct sfs_volume_file *(*open)(struct sfs_volume *volume, const char *name,
                                    struct sfs_open_options opening, struct sfs_error *err);
    int (*size)(struct sfs_volume_file *file, uint64_t *size, struct sfs_error *err);
    /* Each uses up the vector. A file that ends early is EIO. */
    int (*read_at)(struct sfs_volume_file *file, struct iovec *vector, int count, uint64_t offset,
                   struct sfs_error *err);
    int (*write_at)(struct sfs_volume_file *file, struct iovec *vector, int count, uint64_t offset,
                    struct sfs_error *err);
    /* Ends the writing, which can fail even now. An object exists, durably, only after this. */
    int (*finish)(struct sfs_volume_file *file, struct sfs_error *err);
    void (*close)(struct sfs_volume_file *file);

    /* Makes a finished file, or the names in a directory, durable. */
    int (*sync)(struct sfs_volume *volume, const char *name, struct sfs_error *err);
    /* Succeeds if there is none. */
    int (*remove)(struct sfs_volume *volume, const char *name, const struct sfs_wait *wait,
                  struct sfs_error *err);
    /* A bucket has no directories, so it gives the paths of all that lies below this one. */
    int (*list)(struct sfs_volume *volume, const char *directory, sfs_volume_name_fn *visit,
                void *context, const struct sfs_wait *wait, struct sfs_error *err);
    struct sfs_space (*space)(struct sfs_volume *volume);

    bool is_remote; /* so each read is a request, and an open file saves nothing */
};

struct sfs_volume {
    const struct sfs_volume_kind *kind;
    const char *location; /* for people: a path, or s3://BUCKET/PREFIX */
};

static inline struct sfs_volume_file *sfs_volume_open(struct sfs_volume *volume, const char *name,
                                                      enum sfs_open_mode mode,
                                                      struct sfs_error *err)
{
    return volume->kind->open(volume, name, (struct sfs_open_options){mode}, err);
}

/* Accepts NULL. */
static inline void sfs_volume_close(struct sfs_volume_file *file)
{
    if (file)
        file->volume->kind->close(file);
}
SFS_DEFINE_SCOPED(sfs_volume_file, sfs_volume_close)
#define SFS_AUTO_VOLUME_FILE SFS_AUTO(sfs_volume_close_scoped)

static inline int sfs_volume_size(struct sfs_volume_file *file, uint64_t *size,
                                  struct sfs_error *err)
{
    return file->volume->kind->size(file, size, err);
}

static inline int sfs_volume_sync(struct sfs_volume *volume, const char *name,
                                  struct sfs_error *err)
{
    return volume->kind->sync(volume, name, err);
}

int sfs_volume_read(struct sfs_volume_file *file, void *bytes, size_t length, uint64_t offset,
                    struct sfs_error *err);
int sfs_volume_write(struct sfs_volume_file *file, struct sfs_slice bytes, uint64_t offset,
                     struct sfs_error *err);
/* Finishes and closes the file, and sets *file to NULL. */
int sfs_volume_finish(struct sfs_volume_file **file, struct sfs_error *err);

/* Appends a whole file; EFBIG if it is longer than `limit`. */
int sfs_volume_read_file(struct sfs_volume *volume, const char *name, size_t limit,
                         struct sfs_buffer *out, struct sfs_error *err);
int sfs_volume_write_file(struct sfs_volume *volume, const char *name, struct sfs_slice content,
                          struct sfs_error *err);
/* Removes what nothing depends on: a failure is only logged. */
void sfs_volume_discard(struct sfs_volume *volume, const char *name);
