#include "api/direct_reader.h"

#include "node/shuffles.h"

#include <inttypes.h>

#define READ_STEP SFS_MIB

static struct sfs_wait patient_wait(struct sfs_node *node)
{
    return sfs_runtime_wait(sfs_node_runtime(node), NULL);
}

int sfs_direct_open(struct sfs_direct_reader *reader, struct sfs_node *node, const char *shuffle,
                    const char *map, uint32_t partition, struct sfs_error *err)
{
    *reader = (struct sfs_direct_reader){node};
    struct sfs_wait wait = patient_wait(node);
    SFS_AUTO_SHUFFLE struct sfs_shuffle *found =
        sfs_shuffle_open(sfs_node_catalog(node), shuffle, &wait, err);
    struct sfs_attempts *attempts = sfs_node_attempts(node);
    struct sfs_map_facts map_facts;
    if (!found || (map ? sfs_map_look_up(attempts, found, map, &map_facts, &wait, err)
                       : sfs_shuffle_settle_partitions(attempts, found, &wait, err)) < 0)
        return -1;
    struct sfs_summary summary = sfs_shuffle_summary(found);
    if (partition >= summary.partitions)
        return SFS_FAIL(err, ENOENT, "the shuffle has %" PRIu32 " partitions", summary.partitions);
    if (map && !map_facts.committed)
        return SFS_FAIL(err, ENOENT, "no map '%s' has committed", map);
    struct sfs_content content = {found, map, map ? map_facts.map.content : summary.stamp,
                                  partition, partition + 1};
    struct sfs_read_context *reading = sfs_node_reading(node);
    struct sfs_file_facts facts;
    wait = patient_wait(node);
    SFS_TRY(sfs_file_examine(reading, &content, true, &facts, &wait, err));
    reader->size = facts.size;
    if (!map)
        reader->partition = content;
    wait = patient_wait(node);
    return (reader->file = sfs_file_open(reading, &content, &wait, err)) ? 0 : -1;
}

static int copy_out(void *context, const struct iovec *parts, int count, struct sfs_error *err)
{
    (void)err;
    char **out = context;
    for (int i = 0; i < count; i++)
        *out = mempcpy(*out, parts[i].iov_base, parts[i].iov_len);
    return 0;
}

int sfs_direct_read(const struct sfs_direct_reader *reader, void *bytes, size_t length,
                    uint64_t offset, struct sfs_error *err)
{
    char *out = bytes;
    for (size_t done = 0; done < length; done += READ_STEP) {
        struct sfs_wait wait = patient_wait(reader->node);
        struct sfs_read read = {offset + done, MIN(length - done, READ_STEP), &wait, copy_out,
                                &out};
        SFS_TRY(sfs_file_read(reader->file, read, err));
        if (out != (char *)bytes + done + read.length)
            return SFS_FAIL(err, EIO, "the partition or block is shorter than its size");
    }
    return 0;
}

void sfs_direct_forget(const struct sfs_direct_reader *reader)
{
    if (reader->partition.shuffle)
        sfs_file_forget(sfs_node_reading(reader->node), &reader->partition);
}

void sfs_direct_close(struct sfs_direct_reader *reader)
{
    sfs_file_close(SFS_TAKE(reader->file));
}
