#include "spark/output.h"

#include "base/io.h"
#include "base/pool.h"
#include "model/settings.h"

#include <inttypes.h>
#include <sys/stat.h>

enum { ENTRY_SIZE = 8, ENTRIES_AT_ONCE = 512 };

/* Spark renames the index into place before the data, so a young one may still be alone. */
#define COMMIT_NS (10 * UINT64_C(1000000000))

static uint64_t nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static int open_regular(const char *path, struct stat *status, struct sfs_error *err)
{
    SFS_AUTO_FD int fd = sfs_open(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW, err);
    SFS_TRY(fd);
    if (fstat(fd, status) < 0)
        return SFS_FAIL_ERRNO(err, "cannot examine %s", path);
    if (!S_ISREG(status->st_mode))
        return SFS_FAIL(err, EIO, "%s is not a regular file", path);
    return sfs_take_fd(&fd);
}

static uint64_t identity_of(const struct stat *status)
{
    uint64_t facts[] = {status->st_dev, status->st_ino, (uint64_t)status->st_size,
                        nanoseconds(status->st_mtim), nanoseconds(status->st_ctim)};
    return sfs_hash(facts, sizeof facts);
}

static int read_offsets(struct sfs_spark_layout *layout, int fd, const char *path,
                        struct sfs_error *err)
{
    char entries[ENTRIES_AT_ONCE * ENTRY_SIZE];
    for (size_t i = 0, count = (size_t)layout->partitions + 1; i < count; i++) {
        if (i % ENTRIES_AT_ONCE == 0)
            SFS_TRY(sfs_read_at(fd, entries, MIN(count - i, ENTRIES_AT_ONCE) * ENTRY_SIZE,
                                i * ENTRY_SIZE, path, err));
        uint64_t start = sfs_load_be64(entries + i % ENTRIES_AT_ONCE * ENTRY_SIZE);
        if (i == 0 ? start != 0 : start < layout->blocks[i - 1].start)
            return SFS_FAIL(err, EIO, "%s is damaged: its offsets do not ascend from 0", path);
        layout->blocks[i].start = start;
    }
    return 0;
}

static struct sfs_spark_block block_at(const struct sfs_spark_output *output,
                                       const struct sfs_spark_layout *layout, uint32_t partition)
{
    return (struct sfs_spark_block){.fd = output->data_fd,
                                    .name = output->paths.data[0] ? output->paths.data
                                                                  : output->paths.index,
                                    .start = layout->blocks[partition].start,
                                    .end = layout->blocks[partition + 1].start,
                                    .encoding = layout->encoding,
                                    .budget = output->budget};
}

/* All blocks have one encoding. A second is asked in case the first has a damaged start. */
static int recognise(const struct sfs_spark_output *output, struct sfs_spark_layout *layout,
                     struct sfs_error *err)
{
    for (uint32_t partition = 0, asked = 0;
         partition < layout->partitions && asked < 2 && layout->encoding == SFS_SPARK_OTHER;
         partition++) {
        struct sfs_spark_block block = block_at(output, layout, partition);
        if (block.start == block.end)
            continue;
        SFS_TRY(sfs_spark_block_recognise(&block, &layout->encoding, err));
        asked++;
    }
    return 0;
}

static int check_data_size(const struct sfs_spark_paths *paths,
                           const struct sfs_spark_layout *layout, uint64_t size,
                           struct sfs_error *err)
{
    uint64_t expected = layout->blocks[layout->partitions].start;
    if (size == expected)
        return 0;
    if (!paths->data[0])
        return SFS_FAIL(err, sfs_wall_ns() - layout->time_ns < COMMIT_NS ? ENOENT : EIO,
                        "%s has no data file", paths->index);
    return SFS_FAIL(err, EIO, "%s has %" PRIu64 " bytes, but its index says %" PRIu64, paths->data,
                    size, expected);
}

static void destroy_layout(struct sfs_cached *entry)
{
    free(SFS_CONTAINER(entry, struct sfs_spark_layout, cached));
}

struct sfs_spark_layout *sfs_spark_layout_find(struct sfs_cache *layouts, uint64_t version)
{
    struct sfs_cached *entry = sfs_cache_find(layouts, (struct sfs_cache_key){.item = version});
    return entry ? SFS_CONTAINER(entry, struct sfs_spark_layout, cached) : NULL;
}

static struct sfs_spark_layout *new_layout(const char *path, const struct stat *index,
                                           uint64_t version, struct sfs_error *err)
{
    uint64_t entries = (uint64_t)index->st_size / ENTRY_SIZE;
    if (index->st_size % ENTRY_SIZE != 0 || entries < 2 || entries - 1 > SFS_MAX_PARTITIONS) {
        sfs_error_set(err, EIO, "%s is not an index of 1 to %d partitions", path,
                      SFS_MAX_PARTITIONS);
        return NULL;
    }
    struct sfs_spark_layout *layout;
    size_t cost = sizeof *layout + entries * sizeof layout->blocks[0];
    if (!(layout = sfs_calloc(1, cost, err)))
        return NULL;
    layout->cached =
        (struct sfs_cached){.key = {.item = version}, .cost = cost, .destroy = destroy_layout};
    layout->version = version;
    layout->time_ns = nanoseconds(index->st_mtim);
    layout->partitions = (uint32_t)entries - 1;
    return layout;
}

int sfs_spark_output_open(struct sfs_spark_output *output, struct sfs_cache *layouts,
                          struct sfs_error *err)
{
    const struct sfs_spark_paths *paths = &output->paths;
    struct stat index = {0}, data = {0}, checksums = {0};
    SFS_AUTO_FD int index_fd = open_regular(paths->index, &index, err);
    SFS_TRY(index_fd);
    if (paths->data[0])
        SFS_TRY(output->data_fd = open_regular(paths->data, &data, err));
    if (paths->checksums[0])
        SFS_TRY(output->checksums_fd = open_regular(paths->checksums, &checksums, err));
    /* An index that is cut among its trailing empty blocks is otherwise still valid. */
    if (paths->checksums[0] && checksums.st_size + ENTRY_SIZE != index.st_size)
        return SFS_FAIL(err, EIO, "%s and its checksum file differ in length", paths->index);

    uint64_t version = sfs_mix(identity_of(&index)) ^ identity_of(&data);
    if ((output->layout = sfs_spark_layout_find(layouts, version)))
        return 0;
    SFS_AUTO_FREE struct sfs_spark_layout *layout = new_layout(paths->index, &index, version, err);
    if (!layout)
        return -1;
    SFS_TRY(read_offsets(layout, index_fd, paths->index, err));
    SFS_TRY(check_data_size(paths, layout, (uint64_t)data.st_size, err));
    SFS_TRY(recognise(output, layout, err));
    struct sfs_cached *entry = sfs_cache_insert(layouts, &SFS_TAKE(layout)->cached);
    output->layout = SFS_CONTAINER(entry, struct sfs_spark_layout, cached);
    return 0;
}

void sfs_spark_output_close(struct sfs_spark_output *output)
{
    sfs_scope_close(&output->data_fd);
    sfs_scope_close(&output->checksums_fd);
    output->data_fd = output->checksums_fd = -1;
    if (output->layout)
        sfs_cache_release(&SFS_TAKE(output->layout)->cached);
}

/* LZ4 frames carry checksums. Spark's zstd frames do not, nor does an empty block. */
static int add_checksum(const struct sfs_spark_output *output, uint32_t partition,
                        struct sfs_spark_block *block, struct sfs_error *err)
{
    if (output->checksums_fd < 0 || (block->encoding == SFS_SPARK_LZ4 && block->start < block->end))
        return 0;
    char entry[ENTRY_SIZE];
    SFS_TRY(sfs_read_at(output->checksums_fd, entry, sizeof entry, (uint64_t)partition * ENTRY_SIZE,
                        output->paths.checksums, err));
    block->algorithm = output->paths.algorithm;
    block->checksum = sfs_load_be64(entry);
    return 0;
}

int sfs_spark_output_measure(struct sfs_spark_output *output, uint32_t partition, uint64_t *size,
                             const struct sfs_wait *wait, struct sfs_error *err)
{
    _Atomic uint64_t *known = &output->layout->blocks[partition].size;
    if (*known == 0) {
        struct sfs_spark_block block = block_at(output, output->layout, partition);
        block.wait = wait;
        if (block.encoding == SFS_SPARK_ZSTD && block.start < block.end)
            SFS_TRY(add_checksum(output, partition, &block, err));
        SFS_TRY(sfs_spark_block_measure(&block, size, err));
        *known = *size + 1;
    }
    *size = *known - 1;
    return 0;
}

int sfs_spark_output_decode(struct sfs_spark_output *output, uint32_t partition,
                            struct sfs_scratch *out, const struct sfs_wait *wait,
                            struct sfs_error *err)
{
    struct sfs_spark_block block = block_at(output, output->layout, partition);
    block.wait = wait;
    uint64_t size;
    SFS_TRY(sfs_spark_output_measure(output, partition, &size, wait, err));
    SFS_TRY(add_checksum(output, partition, &block, err));
    if (sfs_spark_block_decode(&block, out, err) < 0) {
        if (err->code == EIO)
            output->layout->damaged = true;
        return -1;
    }
    return out->size == size ? 0 : SFS_FAIL(err, EIO, "%s has changed in place", block.name);
}
