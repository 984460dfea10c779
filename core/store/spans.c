#include "store/spans.h"

#include "base/io.h"
#include "base/pool.h"

#include <sys/stat.h>

struct descriptor {
    struct sfs_cached cached;
    int fd;
    struct sfs_path path;
};

static struct sfs_cache_key key_of(struct sfs_stored_file file)
{
    return (struct sfs_cache_key){file.shuffle, file.owner,
                                  (uint64_t)file.kind << 32 | file.number};
}

static void destroy_descriptor(struct sfs_cached *cached)
{
    struct descriptor *descriptor = SFS_CONTAINER(cached, struct descriptor, cached);
    sfs_scope_close(&descriptor->fd);
    free(descriptor);
}

static struct descriptor *get_descriptor(struct sfs_store *store, struct sfs_stored_file file,
                                         struct sfs_error *err)
{
    struct sfs_cached *cached = sfs_cache_find(store->descriptors, key_of(file));
    if (cached)
        return SFS_CONTAINER(cached, struct descriptor, cached);
    struct descriptor *descriptor = sfs_calloc(1, sizeof *descriptor, err);
    if (!descriptor)
        return NULL;
    descriptor->cached =
        (struct sfs_cached){.key = key_of(file), .cost = 1, .destroy = destroy_descriptor};
    descriptor->path = sfs_path_of(file);
    descriptor->fd = sfs_open(store->shuffles_fd, descriptor->path.text, O_RDONLY, err);
    if (descriptor->fd < 0) {
        free(descriptor);
        return NULL;
    }
    cached = sfs_cache_insert(store->descriptors, &descriptor->cached);
    descriptor = SFS_CONTAINER(cached, struct descriptor, cached);
    /* Had the map been dropped just now, a cached descriptor would keep its space. */
    struct stat status;
    if (fstat(descriptor->fd, &status) < 0 || status.st_nlink == 0)
        sfs_cache_drop_entry(cached);
    return descriptor;
}

int sfs_store_read(struct sfs_store *store, struct sfs_stored_file file, uint64_t offset, char *out,
                   size_t length, struct sfs_error *err)
{
    struct descriptor *descriptor = get_descriptor(store, file, err);
    if (!descriptor)
        return -1;
    int result = sfs_read_at(descriptor->fd, out, length, offset, descriptor->path.text, err);
    sfs_cache_release(&descriptor->cached);
    return result;
}

void sfs_store_close_file(struct sfs_store *store, struct sfs_stored_file file)
{
    sfs_cache_drop(store->descriptors, key_of(file));
}

static bool is_same_file(const struct sfs_stored_file *a, const struct sfs_stored_file *b)
{
    return a->owner == b->owner && a->number == b->number && a->kind == b->kind;
}

static bool adjoins(const struct sfs_span *before, const struct sfs_span *span)
{
    return before->offset + before->length == span->offset &&
           is_same_file(&before->file, &span->file);
}

static int by_place(const void *a, const void *b)
{
    const struct sfs_span *left = a, *right = b;
    if (left->file.owner != right->file.owner)
        return left->file.owner < right->file.owner ? -1 : 1;
    return (left->offset > right->offset) - (left->offset < right->offset);
}

/* Maps that commit out of name order alternate between merged files. So does a reader that takes
 * several partitions of each map in turn between the parts of one. */
static bool is_worth_sorting(const struct sfs_span *spans, size_t count)
{
    size_t jumps = 0;
    for (size_t i = 1; i < count; i++)
        jumps += spans[i].file.kind == SFS_FILE_MERGED && !adjoins(&spans[i - 1], &spans[i]);
    return jumps > count / 4;
}

/* Returns whether one call has read them all. If not, reading each by itself tells why. */
static bool read_together(struct sfs_store *store, const struct sfs_span *spans, size_t count)
{
    struct iovec vector[SFS_MOST_SPANS];
    int used = 0;
    size_t length = 0;
    for (size_t i = 0; i < count; length += spans[i++].length) {
        if (i > 0 && spans[i - 1].out + spans[i - 1].length == spans[i].out)
            vector[used - 1].iov_len += spans[i].length;
        else
            vector[used++] = (struct iovec){spans[i].out, spans[i].length};
    }
    struct sfs_error ignored;
    struct descriptor *descriptor = get_descriptor(store, spans->file, &ignored);
    if (!descriptor)
        return false;
    ssize_t got = preadv(descriptor->fd, vector, used, (off_t)spans->offset);
    sfs_cache_release(&descriptor->cached);
    return got == (ssize_t)length;
}

int sfs_spans_read(struct sfs_store *store, struct sfs_span *spans, size_t count,
                   struct sfs_error *err)
{
    if (is_worth_sorting(spans, count))
        qsort(spans, count, sizeof *spans, by_place);
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && adjoins(&spans[end - 1], &spans[end]);)
            end++;
        if (end - first > 1 && read_together(store, spans + first, end - first))
            continue;
        for (struct sfs_span *span = spans + first; span < spans + end; span++)
            if (sfs_store_read(store, span->file, span->offset, span->out, span->length, err) < 0) {
                *spans = *span;
                return -1;
            }
    }
    return 0;
}
