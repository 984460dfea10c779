/* The formats pairs and framed. Both start each record with two big-endian 32-bit numbers. */
#include "record/scanner.h"

#include <inttypes.h>

enum { PREFIX_SIZE = 8 };

static ssize_t scan_pairs(struct sfs_scanner *scanner, struct sfs_slice data, struct sfs_error *err)
{
    struct sfs_batch *batch = scanner->batch;
    struct sfs_slice rest = data;
    while (batch->count < scanner->batch_limit && rest.length >= PREFIX_SIZE) {
        struct sfs_slice key = {rest.bytes + PREFIX_SIZE, sfs_load_be32(rest.bytes)};
        size_t length = key.length + sfs_load_be32(rest.bytes + 4);
        if (length > scanner->max_record)
            return sfs_scanner_fail_too_long(scanner, scanner->line, err);
        if (rest.length - PREFIX_SIZE < length)
            break;
        struct sfs_slice value = {key.bytes + key.length, length - key.length};
        struct sfs_field *fields = sfs_batch_fields(batch, batch->count);
        const struct sfs_wanted *wanted = scanner->wanted;
        if (wanted->position == 1)
            wanted = sfs_fill_columns(wanted, fields, key, key);
        if (wanted->position == 2)
            (void)sfs_fill_columns(wanted, fields, value, value);
        batch->records[batch->count] = (struct sfs_slice){rest.bytes, PREFIX_SIZE + length};
        batch->lines[batch->count++] = scanner->line++;
        rest = sfs_slice_after(rest, PREFIX_SIZE + length);
    }
    return rest.bytes - data.bytes;
}

static void put_pair_label(const struct sfs_recipe *recipe, const struct sfs_batch *batch,
                           size_t record, struct sfs_buffer *out)
{
    (void)recipe;
    sfs_buffer_add(out, sfs_batch_fields(batch, record)->source);
}

static void put_combined_pair(const struct sfs_recipe *recipe, struct sfs_slice label,
                              const struct sfs_slice *values, struct sfs_buffer *out)
{
    (void)recipe;
    char prefix[PREFIX_SIZE];
    sfs_store_be32(prefix, (uint32_t)label.length);
    sfs_store_be32(prefix + 4, (uint32_t)values->length);
    sfs_buffer_append(out, prefix, sizeof prefix);
    sfs_buffer_add(out, label);
    sfs_buffer_add(out, *values);
}

static ssize_t scan_framed(struct sfs_scanner *scanner, struct sfs_slice data,
                           struct sfs_error *err)
{
    struct sfs_batch *batch = scanner->batch;
    uint64_t partitions = scanner->recipe->settings.partitions;
    struct sfs_slice rest = data;
    while (batch->count < scanner->batch_limit && rest.length >= PREFIX_SIZE) {
        uint32_t partition = sfs_load_be32(rest.bytes), length = sfs_load_be32(rest.bytes + 4);
        if (partition >= partitions) {
            sfs_error_set(err, EINVAL, "partition %u is not below partitions=%" PRIu64, partition,
                          partitions);
            return sfs_fail_at(scanner->recipe, scanner->line, err);
        }
        if (length > scanner->max_record)
            return sfs_scanner_fail_too_long(scanner, scanner->line, err);
        if (rest.length - PREFIX_SIZE < length)
            break;
        batch->records[batch->count] = (struct sfs_slice){rest.bytes + PREFIX_SIZE, length};
        batch->partitions[batch->count] = partition;
        batch->lines[batch->count] = scanner->line++;
        batch->count += length > 0; /* only the bytes are stored, so an empty record is none */
        rest = sfs_slice_after(rest, PREFIX_SIZE + (size_t)length);
    }
    return rest.bytes - data.bytes;
}

static ssize_t refuse_stream(struct sfs_scanner *scanner, struct sfs_slice data,
                             struct sfs_error *err)
{
    (void)scanner, (void)data;
    return SFS_FAIL(err, EINVAL, "format=files has no records");
}

const struct sfs_format sfs_format_pairs = {.extension = "bin",
                                            .scan = scan_pairs,
                                            .put_label = put_pair_label,
                                            .put_combined = put_combined_pair};
const struct sfs_format sfs_format_framed = {.extension = "bin", .scan = scan_framed};
const struct sfs_format sfs_format_files = {.extension = "bin", .scan = refuse_stream};
