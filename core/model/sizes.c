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

void sfs_sums_encode(const struct sfs_block_size *sums, size_t count, struct sfs_buffer *out)
{
    uint32_t next = 0;
    for (const struct sfs_block_size *block = sums; count > 0; block++, count--) {
        if (block->bytes == 0)
            continue;
        sfs_put_number(out, block->partition - next);
        sfs_put_number(out, block->bytes);
        sfs_put_number(out, block->records);
        next = block->partition + 1;
    }
}

void sfs_sizes_encode(const struct sfs_sizes *sizes, struct sfs_buffer *out)
{
    sfs_sums_encode(sizes->blocks, sizes->count, out);
}

int sfs_sizes_decode(struct sfs_slice encoded, uint64_t partitions, struct sfs_sizes *sizes,
                     struct sfs_error *err)
{
    struct sfs_cursor in = {encoded};
    for (uint64_t next = 0; in.rest.length > 0; next++) {
        next += sfs_get_at_most(&in, partitions);
        struct sfs_block_size size = {.partition = (uint32_t)next};
        size.bytes = sfs_get_at_most(&in, INT64_MAX);
        size.records = sfs_get_at_most(&in, size.bytes);
        in.failed |= next >= partitions || size.bytes == 0;
        SFS_TRY(sfs_cursor_check(&in, "list of block sizes", err));
        SFS_TRY(sfs_sizes_add(sizes, size, err));
    }
    return 0;
}

void sfs_sizes_sum_into(const struct sfs_sizes *sizes, struct sfs_block_size *sums)
{
    for (size_t i = 0; i < sizes->count; i++) {
        struct sfs_block_size *sum = &sums[sizes->blocks[i].partition];
        sum->partition = sizes->blocks[i].partition;
        sum->bytes += sizes->blocks[i].bytes;
        sum->records += sizes->blocks[i].records;
    }
}
