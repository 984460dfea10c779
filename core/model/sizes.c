#include "model/sizes.h"

void sfs_sizes_free(struct sfs_sizes *sizes)
{
    free(sizes->blocks);
    *sizes = (struct sfs_sizes){0};
}

int sfs_sizes_add(struct sfs_sizes *sizes, struct sfs_block_size size, struct sfs_error *err)
{
    if (sizes->count > 0 && sizes->blocks[sizes->count - 1].partition == size.partition) {
        struct sfs_block_size *last = &sizes->blocks[sizes->count - 1];
        last->bytes += size.bytes;
        last->records += size.records;
        return 0;
    }
    SFS_TRY(SFS_GROW(sizes->blocks, sizes->capacity, sizes->count, err));
    sizes->blocks[sizes->count++] = size;
    return 0;
}

size_t sfs_sizes_search(const struct sfs_sizes *sizes, uint32_t partition)
{
    size_t low = 0;
    for (size_t high = sizes->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (sizes->blocks[middle].partition < partition)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint64_t sfs_sizes_bytes(const struct sfs_sizes *sizes, uint32_t first, uint32_t end)
{
    uint64_t bytes = 0;
    for (size_t i = sfs_sizes_search(sizes, first);
         i < sizes->count && sizes->blocks[i].partition < end; i++)
        bytes += sizes->blocks[i].bytes;
    return bytes;
}

static void encode_size(struct sfs_block_size size, uint32_t *next_partition,
                        struct sfs_buffer *out)
{
    if (size.bytes == 0)
        return;
    sfs_put_number(out, size.partition - *next_partition);
    sfs_put_number(out, size.bytes);
    sfs_put_number(out, size.records);
    *next_partition = size.partition + 1;
}

void sfs_sizes_encode(const struct sfs_sizes *sizes, struct sfs_buffer *out)
{
    uint32_t next_partition = 0;
    for (size_t i = 0; i < sizes->count; i++)
        encode_size(sizes->blocks[i], &next_partition, out);
}

bool sfs_sizes_next(struct sfs_size_reader *reader, struct sfs_block_size *size)
{
    struct sfs_cursor *in = &reader->in;
    if (in->rest.length == 0 || in->failed)
        return false;
    uint64_t partition = reader->next_partition + sfs_get_at_most(in, INT32_MAX);
    size->partition = (uint32_t)partition;
    size->bytes = sfs_get_at_most(in, INT64_MAX);
    size->records = sfs_get_at_most(in, size->bytes);
    reader->next_partition = size->partition + 1;
    in->failed |= size->bytes == 0 || partition >= INT32_MAX;
    return !in->failed;
}

int sfs_sizes_check(struct sfs_slice encoded, uint64_t partitions, uint64_t *bytes,
                    struct sfs_error *err)
{
    struct sfs_size_reader reader = {{encoded}};
    *bytes = 0;
    for (struct sfs_block_size size; sfs_sizes_next(&reader, &size);)
        reader.in.failed |= size.partition >= partitions || (*bytes += size.bytes) > INT64_MAX;
    return sfs_cursor_check(&reader.in, "list of block sizes", err);
}

int sfs_sizes_decode(struct sfs_slice encoded, uint64_t partitions, struct sfs_sizes *sizes,
                     struct sfs_error *err)
{
    SFS_TRY(sfs_sizes_check(encoded, partitions, &(uint64_t){0}, err));
    struct sfs_size_reader reader = {{encoded}};
    for (struct sfs_block_size size; sfs_sizes_next(&reader, &size);)
        SFS_TRY(sfs_sizes_add(sizes, size, err));
    return 0;
}

void sfs_tally_clear(struct sfs_tally *tally)
{
    free(SFS_TAKE(tally->sums));
}

int sfs_tally_add(struct sfs_tally *tally, struct sfs_slice encoded, struct sfs_error *err)
{
    SFS_TRY(sfs_sizes_check(encoded, tally->partitions, &(uint64_t){0}, err));
    if (encoded.length == 0)
        return 0;
    if (!tally->sums && !(tally->sums = sfs_calloc(tally->partitions, sizeof *tally->sums, err)))
        return -1;
    struct sfs_size_reader reader = {{encoded}};
    for (struct sfs_block_size size; sfs_sizes_next(&reader, &size);) {
        tally->sums[size.partition].bytes += size.bytes;
        tally->sums[size.partition].records += size.records;
    }
    return 0;
}

void sfs_tally_encode(const struct sfs_tally *tally, struct sfs_buffer *out)
{
    for (uint32_t i = 0, next_partition = 0; tally->sums && i < tally->partitions; i++)
        encode_size((struct sfs_block_size){i, tally->sums[i].bytes, tally->sums[i].records},
                    &next_partition, out);
}
