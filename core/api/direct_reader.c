#include "api/direct_reader.h"

#include "node/shuffles.h"

#include <inttypes.h>

#define READ_STEP SFS_MIB

static struct sfs_wait patient_wait(struct sfs_node *node)
{
    return sfs_runtime_wait(sfs_node_runtime(node), NULL);
}

/* On success the caller releases the content's shuffle. */
static int find_content(struct sfs_node *node, const char *shuffle, const char *map,
                        uint32_t partition, struct sfs_content *content, struct sfs_error *err)
{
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
    *content =
        (struct sfs_content){SFS_TAKE(found), map, map ? map_facts.map.content : summary.stamp,
                             partition, partition + 1};
    return 0;
}

/* Without `needs_size`, a combined partition is not computed yet, and its size is not set. */
static int open_content(struct sfs_direct_reader *reader, const struct sfs_content *content,
                        bool needs_size, struct sfs_error *err)
{
    struct sfs_read_context *reading = sfs_node_reading(reader->node);
    struct sfs_file_facts facts;
    struct sfs_wait wait = patient_wait(reader->node);
    if (sfs_file_examine(reading, content, needs_size, &facts, &wait, err) == 0)
        reader->size = facts.size;
    else if (needs_size || err->code != EAGAIN)
        return -1;
    wait = patient_wait(reader->node);
    return (reader->file = sfs_file_open(reading, content, &wait, err)) ? 0 : -1;
}

int sfs_direct_open(struct sfs_direct_reader *reader, struct sfs_node *node, const char *shuffle,
                    const char *map, uint32_t partition, struct sfs_error *err)
{
    *reader = (struct sfs_direct_reader){node};
    struct sfs_content content;
    SFS_TRY(find_content(node, shuffle, map, partition, &content, err));
    int result = open_content(reader, &content, true, err);
    sfs_shuffle_release(content.shuffle);
    return result;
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

void sfs_direct_close(struct sfs_direct_reader *reader)
{
    sfs_file_close(SFS_TAKE(reader->file));
}

/* Gathers small blocks, so that each does not cost the sink a write. */
static int pour_in_steps(const struct sfs_direct_reader *reader, struct sfs_sink sink,
                         struct sfs_error *err)
{
    SFS_AUTO_FREE char *piece = malloc(READ_STEP);
    if (!piece)
        return SFS_FAIL_MEMORY(err);
    for (uint64_t offset = 0; offset < reader->size; offset += READ_STEP) {
        size_t length = MIN(reader->size - offset, READ_STEP);
        SFS_TRY(sfs_direct_read(reader, piece, length, offset, err));
        SFS_TRY(sfs_sink_write(sink, (struct sfs_slice){piece, length}, err));
    }
    return 0;
}

static int pour_content(struct sfs_node *node, const struct sfs_content *content,
                        struct sfs_sink sink, struct sfs_error *err)
{
    SFS_AUTO(sfs_direct_close) struct sfs_direct_reader reader = {node};
    SFS_TRY(open_content(&reader, content, !sink.is_prompt, err));
    struct sfs_wait wait = patient_wait(node);
    return sink.is_prompt && sfs_file_is_computed(reader.file)
               ? sfs_file_pour_computed(reader.file, sink, &wait, err)
               : pour_in_steps(&reader, sink, err);
}

int sfs_direct_pour(struct sfs_node *node, const char *shuffle, uint32_t partition,
                    struct sfs_sink sink, struct sfs_error *err)
{
    struct sfs_content content;
    SFS_TRY(find_content(node, shuffle, NULL, partition, &content, err));
    int result = pour_content(node, &content, sink, err);
    sfs_file_forget(sfs_node_reading(node), &content);
    sfs_shuffle_release(content.shuffle);
    return result;
}
