#include "spark/catalog.h"

#include "base/io.h"
#include "base/text.h"
#include "base/wait.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

enum {
    DEEPEST = 12,
    FRESH_MS = 1000,
    FRESH_SCANS = 10, /* so that walking a large tree does not go mostly into scanning it */
};

enum role { INDEX, DATA, CHECKSUMS };

struct file {
    struct sfs_spark_map_id id;
    const struct sfs_spark_checksum *algorithm;
    uint32_t folder; /* an offset in `folders` */
    enum role role;
};

struct snapshot {
    struct file *files; /* by shuffle, map and role */
    size_t count, capacity;
    struct sfs_buffer folders;
};

struct sfs_spark_catalog {
    const char *root;
    struct stat avoided;
    struct sfs_claim claim;
    _Atomic uint64_t scans_begun;
    _Atomic int64_t fresh_until_ms;

    pthread_mutex_t lock;
    struct snapshot now;
    uint64_t now_scan; /* which scan made it */
};

static size_t snapshot_cost(const struct snapshot *snapshot)
{
    return snapshot->capacity * sizeof *snapshot->files + snapshot->folders.capacity;
}

static void snapshot_free(struct snapshot *snapshot)
{
    free(snapshot->files);
    sfs_buffer_free(&snapshot->folders);
}

/* Files that Spark is still writing have a further suffix, or another prefix. */
static bool parse_name(const char *name, struct file *file)
{
    struct sfs_slice rest = sfs_slice_of(name), word, shuffle, map;
    if (!sfs_split(&rest, '_', &word) || !sfs_slice_is(word, "shuffle") ||
        !sfs_split(&rest, '_', &shuffle) || !sfs_parse_plain_count(shuffle, &file->id.shuffle) ||
        !sfs_split(&rest, '_', &map) || !sfs_parse_plain_count(map, &file->id.map) || !rest.bytes)
        return false;
    static const char checksums[] = "0.checksum.";
    if (strncmp(rest.bytes, checksums, strlen(checksums)) == 0) {
        file->role = CHECKSUMS;
        file->algorithm = sfs_spark_checksum_named(rest.bytes + strlen(checksums));
        return file->algorithm != NULL;
    }
    file->role = sfs_slice_is(rest, "0.index") ? INDEX : DATA;
    return file->role == INDEX || sfs_slice_is(rest, "0.data");
}

struct folder {
    const struct sfs_spark_catalog *catalog;
    struct snapshot *snapshot;
    const char *path;
    int depth;
    bool recorded;
    uint32_t offset; /* of its path, if so */
};

static int add_file(struct folder *folder, struct file file, struct sfs_error *err)
{
    struct snapshot *snapshot = folder->snapshot;
    if (!folder->recorded) {
        folder->offset = (uint32_t)snapshot->folders.length;
        sfs_buffer_append(&snapshot->folders, folder->path, strlen(folder->path) + 1);
        SFS_TRY(sfs_buffer_check(&snapshot->folders, err));
        folder->recorded = true;
    }
    file.folder = folder->offset;
    SFS_TRY(SFS_GROW(snapshot->files, snapshot->capacity, snapshot->count, err));
    snapshot->files[snapshot->count++] = file;
    return 0;
}

static bool is_to_be_entered(const struct sfs_spark_catalog *catalog, int fd)
{
    struct statfs filesystem;
    struct stat status;
    return fstatfs(fd, &filesystem) == 0 && filesystem.f_type != FUSE_SUPER_MAGIC &&
           fstat(fd, &status) == 0 &&
           (status.st_dev != catalog->avoided.st_dev || status.st_ino != catalog->avoided.st_ino);
}

/* Spark removes folders as it runs, and a shared directory holds other people's. */
static int unless_passed_over(const struct sfs_error *err)
{
    bool harmless = err->code == ENOENT || err->code == ENOTDIR || err->code == ELOOP ||
                    err->code == EACCES || err->code == ENOTCONN;
    return harmless ? 0 : -1;
}

static int visit(void *context, int dir_fd, const char *name, struct sfs_error *err)
{
    struct folder *folder = context;
    struct file file = {0};
    if (parse_name(name, &file))
        return add_file(folder, file, err);
    if (folder->depth == DEEPEST)
        return 0;
    SFS_AUTO_FD int fd = sfs_open(dir_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW, err);
    if (fd < 0)
        return unless_passed_over(err);
    if (!is_to_be_entered(folder->catalog, fd))
        return 0;
    SFS_AUTO_BUFFER struct sfs_buffer path = {0};
    sfs_buffer_printf(&path, "%s/%s%c", folder->path, name, '\0');
    SFS_TRY(sfs_buffer_check(&path, err));
    struct folder inner = {folder->catalog, folder->snapshot, path.bytes, folder->depth + 1};
    return sfs_list_directory(fd, ".", visit, &inner, err) < 0 ? unless_passed_over(err) : 0;
}

static int compare_ids(struct sfs_spark_map_id a, struct sfs_spark_map_id b)
{
    if (a.shuffle != b.shuffle)
        return a.shuffle < b.shuffle ? -1 : 1;
    return (a.map > b.map) - (a.map < b.map);
}

static int compare_files(const void *a, const void *b)
{
    const struct file *left = a, *right = b;
    return compare_ids(left->id, right->id) ?: (int)left->role - (int)right->role;
}

int sfs_spark_catalog_scan(struct sfs_spark_catalog *catalog, struct sfs_error *err)
{
    uint64_t too_early = catalog->scans_begun;
    SFS_LOCKED(&catalog->lock);
    if (catalog->now_scan > too_early)
        return 0;
    uint64_t scan = ++catalog->scans_begun;
    int64_t start_ms = sfs_now_ms();
    struct snapshot next = {0};
    struct folder top = {catalog, &next, catalog->root};
    struct sfs_error why;
    /* Spark removes its directories when the application ends. */
    if (sfs_list_directory(AT_FDCWD, catalog->root, visit, &top, &why) < 0 && why.code != ENOENT) {
        snapshot_free(&next);
        *err = why;
        return -1;
    }
    if (next.count > 0)
        qsort(next.files, next.count, sizeof *next.files, compare_files);
    sfs_claim_return(&catalog->claim, snapshot_cost(&catalog->now));
    snapshot_free(&catalog->now);
    sfs_claim_force(&catalog->claim, snapshot_cost(&next));
    catalog->now = next;
    catalog->now_scan = scan;
    int64_t end_ms = sfs_now_ms();
    catalog->fresh_until_ms = end_ms + MAX(FRESH_MS, FRESH_SCANS * (end_ms - start_ms));
    return 0;
}

int sfs_spark_catalog_freshen(struct sfs_spark_catalog *catalog, struct sfs_error *err)
{
    return sfs_now_ms() < catalog->fresh_until_ms ? 0 : sfs_spark_catalog_scan(catalog, err);
}

struct sfs_spark_catalog *sfs_spark_catalog_new(const char *root, int avoided_fd,
                                                struct sfs_budget *budget, struct sfs_error *err)
{
    struct stat avoided;
    if (fstat(avoided_fd, &avoided) < 0) {
        sfs_error_from_errno(err, "cannot examine the store");
        return NULL;
    }
    struct sfs_spark_catalog *catalog = sfs_calloc(1, sizeof *catalog, err);
    if (!catalog)
        return NULL;
    *catalog = (struct sfs_spark_catalog){
        .root = root, .avoided = avoided, .lock = PTHREAD_MUTEX_INITIALIZER};
    sfs_claim_open(&catalog->claim, budget);
    return catalog;
}

void sfs_spark_catalog_free(struct sfs_spark_catalog *catalog)
{
    if (!catalog)
        return;
    sfs_claim_close(&catalog->claim);
    snapshot_free(&catalog->now);
    free(catalog);
}

/* The first file at or after this map. */
static size_t search(const struct snapshot *snapshot, struct sfs_spark_map_id id)
{
    size_t low = 0, high = snapshot->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_ids(snapshot->files[middle].id, id) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool sfs_spark_catalog_has(struct sfs_spark_catalog *catalog, uint64_t shuffle)
{
    SFS_LOCKED(&catalog->lock);
    const struct snapshot *now = &catalog->now;
    for (size_t i = search(now, (struct sfs_spark_map_id){shuffle, 0});
         i < now->count && now->files[i].id.shuffle == shuffle; i++)
        if (now->files[i].role == INDEX)
            return true;
    return false;
}

static int add_id(struct sfs_spark_ids *ids, uint64_t id, struct sfs_error *err)
{
    if (ids->count > 0 && ids->items[ids->count - 1] == id)
        return 0;
    SFS_TRY(SFS_GROW(ids->items, ids->capacity, ids->count, err));
    ids->items[ids->count++] = id;
    return 0;
}

int sfs_spark_catalog_shuffles(struct sfs_spark_catalog *catalog, struct sfs_spark_ids *ids,
                               struct sfs_error *err)
{
    SFS_LOCKED(&catalog->lock);
    for (size_t i = 0; i < catalog->now.count; i++)
        if (catalog->now.files[i].role == INDEX)
            SFS_TRY(add_id(ids, catalog->now.files[i].id.shuffle, err));
    return 0;
}

int sfs_spark_catalog_maps(struct sfs_spark_catalog *catalog, uint64_t shuffle,
                           struct sfs_spark_ids *ids, struct sfs_error *err)
{
    SFS_LOCKED(&catalog->lock);
    const struct snapshot *now = &catalog->now;
    for (size_t i = search(now, (struct sfs_spark_map_id){shuffle, 0});
         i < now->count && now->files[i].id.shuffle == shuffle; i++)
        if (now->files[i].role == INDEX)
            SFS_TRY(add_id(ids, now->files[i].id.map, err));
    return 0;
}

int sfs_spark_catalog_find(struct sfs_spark_catalog *catalog, struct sfs_spark_map_id id,
                           struct sfs_spark_paths *paths, struct sfs_error *err)
{
    static const char *const endings[] = {"index", "data", "checksum."};
    char *const places[] = {paths->index, paths->data, paths->checksums};
    paths->index[0] = paths->data[0] = paths->checksums[0] = '\0';
    paths->algorithm = NULL;
    SFS_LOCKED(&catalog->lock);
    const struct snapshot *now = &catalog->now;
    for (size_t i = search(now, id); i < now->count && compare_ids(now->files[i].id, id) == 0;
         i++) {
        const struct file *file = &now->files[i];
        const char *folder = now->folders.bytes + file->folder;
        char *path = places[file->role];
        if (path[0])
            return SFS_FAIL(err, EIO, "%s is also in %s; are these two applications?", path,
                            folder);
        if (snprintf(path, PATH_MAX, "%s/shuffle_%" PRIu64 "_%" PRIu64 "_0.%s%s", folder,
                     id.shuffle, id.map, endings[file->role],
                     file->algorithm ? file->algorithm->name : "") >= PATH_MAX)
            return SFS_FAIL(err, EIO, "the path %s is too long", folder);
        paths->algorithm = file->algorithm;
    }
    return paths->index[0] ? 0 : SFS_FAIL(err, ENOENT, "Spark has no such map");
}
