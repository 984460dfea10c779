#include "store/spans.h"

#include "store/files.h"

struct descriptor {
    struct sfs_cached cached;
    struct sfs_volume_file *file;
};

static struct sfs_cache_key key_of(struct sfs_stored_file file)
{
    return (struct sfs_cache_key){file.shuffle, file.owner,
                                  (uint64_t)file.kind << 32 | file.number};
}

static void destroy_descriptor(struct sfs_cached *cached)
{
    struct descriptor *descriptor = SFS_CONTAINER(cached, struct descriptor, cached);
    sfs_volume_close(descriptor->file);
    free(descriptor);
}

static struct descriptor *get_descriptor(struct sfs_store *store, struct sfs_stored_file file,
                                         struct sfs_error *err)
{
    struct sfs_cached *cached = sfs_cache_find(store->descriptors, key_of(file));
    if (cached)
        return SFS_CONTAINER(cached, struct descriptor, cached);
    struct descriptor *descriptor = sfs_calloc(1, sizeof *descriptor, err);
    if (!descriptor || !(descriptor->file = sfs_open_stored(file, NULL, err))) {
        free(descriptor);
        return NULL;
    }
    descriptor->cached =
        (struct sfs_cached){.key = key_of(file), .cost = 1, .destroy = destroy_descriptor};
    cached = sfs_cache_insert(store->descriptors, &descriptor->cached);
    descriptor = SFS_CONTAINER(cached, struct descriptor, cached);
    /* Had the map been dropped just now, a cached descriptor would keep its space. */
    if (sfs_disk_file_is_removed(descriptor->file))
        sfs_cache_drop_entry(cached);
    return descriptor;
}

static int read_vector(struct sfs_store *store, struct sfs_stored_file stored, uint64_t offset,
                       struct iovec *vector, int count, const struct sfs_wait *wait,
                       struct sfs_error *err)
{
    const struct sfs_volume_kind *kind = stored.volume->kind;
    if (kind->is_remote) {
        SFS_AUTO_VOLUME_FILE struct sfs_volume_file *file = sfs_open_stored(stored, wait, err);
        return file ? kind->read_at(file, vector, count, offset, err) : -1;
    }
    struct descriptor *descriptor = get_descriptor(store, stored, err);
    if (!descriptor)
        return -1;
    int result = kind->read_at(descriptor->file, vector, count, offset, err);
    sfs_cache_release(&descriptor->cached);
    return result;
}

int sfs_span_read(struct sfs_store *store, struct sfs_span span, const struct sfs_wait *wait,
                  struct sfs_error *err)
{
    return read_vector(store, span.file, span.offset, &(struct iovec){span.out, span.length},
                       span.length > 0, wait, err);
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

static int read_together(struct sfs_store *store, const struct sfs_span *spans, size_t count,
                         const struct sfs_wait *wait, struct sfs_error *err)
{
    struct iovec vector[SFS_MOST_SPANS];
    int used = 0;
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && spans[i - 1].out + spans[i - 1].length == spans[i].out)
            vector[used - 1].iov_len += spans[i].length;
        else
            vector[used++] = (struct iovec){spans[i].out, spans[i].length};
    }
    return read_vector(store, spans->file, spans->offset, vector, used, wait, err);
}

/* For spans that could not be read together. Returns the one that is to blame, or NULL if each can
 * be read by itself. */
static const struct sfs_span *find_unreadable(struct sfs_store *store, const struct sfs_span *spans,
                                              size_t count, struct sfs_error *err)
{
    if (count == 1 || spans->file.volume->kind->is_remote)
        return spans;
    for (const struct sfs_span *span = spans; span < spans + count; span++)
        if (sfs_span_read(store, *span, NULL, err) < 0)
            return span;
    return NULL;
}

int sfs_spans_read(struct sfs_store *store, struct sfs_span *spans, size_t count,
                   const struct sfs_wait *wait, struct sfs_error *err)
{
    if (is_worth_sorting(spans, count))
        qsort(spans, count, sizeof *spans, by_place);
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && adjoins(&spans[end - 1], &spans[end]);)
            end++;
        const struct sfs_span *unreadable;
        if (read_together(store, spans + first, end - first, wait, err) < 0 &&
            (unreadable = find_unreadable(store, spans + first, end - first, err))) {
            *spans = *unreadable;
            return -1;
        }
    }
    return 0;
}
