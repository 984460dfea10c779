#include "listing.h"

#include <stdio.h>

struct sfs_named {
    size_t name_offset;
    uint64_t number;
    mode_t type;
};

void sfs_listing_clear(struct sfs_listing *listing)
{
    sfs_buffer_free(&listing->names);
    free(listing->named);
    sfs_totals_release(listing->numbered.only);
    *listing = (struct sfs_listing){0};
}

int sfs_listing_add(struct sfs_listing *listing, const char *name, uint64_t number, mode_t type,
                    struct sfs_error *err)
{
    SFS_TRY(SFS_GROW(listing->named, listing->capacity, listing->count, err));
    listing->named[listing->count++] =
        (struct sfs_named){listing->names.length, number, type & S_IFMT};
    sfs_buffer_append(&listing->names, name, strlen(name) + 1);
    return sfs_buffer_check(&listing->names, err);
}

int sfs_listing_add_kind(struct sfs_listing *listing, const char *name, const struct sfs_kind *kind,
                         struct sfs_shuffle *shuffle, struct sfs_error *err)
{
    struct sfs_inode_key key = sfs_inode_key(kind, shuffle ? sfs_shuffle_id(shuffle) : 0, 0, 0);
    return sfs_listing_add(listing, name, sfs_inode_number(key, 0), kind->mode, err);
}

static int by_name(const void *a, const void *b, void *names)
{
    const struct sfs_named *left = a, *right = b;
    int order = strverscmp((char *)names + left->name_offset, (char *)names + right->name_offset);
    return order
               ?: (left->name_offset > right->name_offset) -
                      (left->name_offset < right->name_offset);
}

void sfs_listing_sort(struct sfs_listing *listing)
{
    if (listing->count == 0)
        return;
    char *names = listing->names.bytes;
    qsort_r(listing->named, listing->count, sizeof *listing->named, by_name, names);
    struct sfs_named *kept = listing->named;
    for (size_t i = 1; i < listing->count; i++)
        if (strcmp(names + kept->name_offset, names + listing->named[i].name_offset) != 0)
            *++kept = listing->named[i];
    listing->count = (size_t)(kept - listing->named) + 1;
}

void sfs_numbered_name(const struct sfs_numbering *numbering, uint32_t number,
                       char name[SFS_NAME_SIZE])
{
    if (numbering->are_folders)
        (void)snprintf(name, SFS_NAME_SIZE, SFS_PARTITION_PREFIX "%u", number);
    else if (numbering->width)
        (void)snprintf(name, SFS_NAME_SIZE, "part-%0*u.%s", numbering->width, number,
                       numbering->extension);
    else
        (void)snprintf(name, SFS_NAME_SIZE, "%u", number);
}

bool sfs_listing_get(const struct sfs_listing *listing, size_t index,
                     struct sfs_listed_entry *entry)
{
    if (index < listing->count) {
        const struct sfs_named *named = &listing->named[index];
        sfs_name_copy(entry->name, listing->names.bytes + named->name_offset);
        entry->number = named->number;
        entry->type = named->type;
        return true;
    }
    const struct sfs_numbering *numbered = &listing->numbered;
    if ((index -= listing->count) >= numbered->count)
        return false;
    uint32_t number =
        numbered->only ? sfs_totals_partition(numbered->only, index) : (uint32_t)index;
    sfs_numbered_name(numbered, number, entry->name);
    entry->number = sfs_inode_number(numbered->set, number + 1);
    entry->type = numbered->are_folders ? S_IFDIR : S_IFREG;
    return true;
}
