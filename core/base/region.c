#include "base/region.h"

enum { BLOCK_SIZE = 4000, FIRST_ITEMS = 4, ALIGNMENT = 8 };

struct sfs_region_block {
    struct sfs_region_block *next;
    size_t used, size;
    _Alignas(ALIGNMENT) char bytes[];
};

void sfs_region_free(struct sfs_region *region)
{
    while (region->blocks) {
        struct sfs_region_block *block = region->blocks;
        region->blocks = block->next;
        free(block);
    }
    region->failed = false;
}

void *sfs_region_alloc(struct sfs_region *region, size_t size)
{
    size = roundup(size, ALIGNMENT);
    struct sfs_region_block *block = region->blocks;
    if (!block || block->size - block->used < size) {
        size_t room = MAX(size, (size_t)BLOCK_SIZE);
        if (!(block = malloc(sizeof *block + room))) {
            region->failed = true;
            return NULL;
        }
        *block = (struct sfs_region_block){.next = region->blocks, .size = room};
        region->blocks = block;
    }
    block->used += size;
    return block->bytes + block->used - size;
}

void *sfs_region_copy(struct sfs_region *region, const void *bytes, size_t size)
{
    void *copy = sfs_region_alloc(region, size);
    return copy && size > 0 ? memcpy(copy, bytes, size) : copy;
}

char *sfs_region_text(struct sfs_region *region, const char *text)
{
    return sfs_region_copy(region, text, strlen(text) + 1);
}

bool sfs_region_grow(struct sfs_region *region, void *array, size_t count, size_t item_size)
{
    /* The capacity doubles, so the count alone says when the array is full. */
    if (count > 0 && (count < FIRST_ITEMS || !powerof2(count)))
        return true;
    void **items = array;
    void *grown = sfs_region_alloc(region, MAX(2 * count, (size_t)FIRST_ITEMS) * item_size);
    if (grown)
        *items = count > 0 ? memcpy(grown, *items, count * item_size) : grown;
    return grown != NULL;
}
