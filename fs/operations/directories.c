#include "operations/directories.h"

#include "listing.h"
#include "operations/files.h"

struct open_directory {
    struct sfs_handle handle;
    struct sfs_listing listing;
    bool has_been_read;
};

static void release_directory(struct sfs_call *call, struct sfs_handle *handle)
{
    (void)call;
    struct open_directory *directory = SFS_CONTAINER(handle, struct open_directory, handle);
    sfs_listing_clear(&directory->listing);
    free(directory);
}

void sfs_on_opendir(fuse_req_t request, fuse_ino_t node_id, struct fuse_file_info *file)
{
    static const struct sfs_handle_kind kind = {.release = release_directory};
    SFS_BEGIN(request, node_id);
    struct sfs_inode *inode = place.inode;
    struct open_directory *directory = sfs_check_may_see(&call, inode->shuffle) == 0
                                           ? sfs_calloc(1, sizeof *directory, &call.err)
                                           : NULL;
    if (directory) {
        directory->handle.kind = &kind;
        if (inode->kind->list(&call, inode, &directory->listing) < 0)
            release_directory(&call, &SFS_TAKE(directory)->handle);
    }
    sfs_reply_open(&call, directory ? &directory->handle : NULL, file);
}

static bool directory_entry(const struct sfs_inode *inode, const struct sfs_listing *listing,
                            size_t index, struct sfs_listed_entry *entry)
{
    if (index >= 2)
        return sfs_listing_get(listing, index - 2, entry);
    sfs_name_copy(entry->name, index == 0 ? "." : "..");
    entry->number = sfs_inode_number(inode->key, (uint32_t)index);
    entry->type = S_IFDIR;
    return true;
}

void sfs_on_readdir(fuse_req_t request, fuse_ino_t node_id, size_t room, off_t offset,
                    struct fuse_file_info *file)
{
    SFS_BEGIN(request, node_id);
    struct sfs_inode *inode = place.inode;
    struct open_directory *directory =
        SFS_CONTAINER(sfs_handle_of(file), struct open_directory, handle);
    SFS_AUTO_FREE char *reply = sfs_calloc(room, 1, &call.err);
    bool rewound = offset == 0 && directory->has_been_read;
    if (rewound)
        sfs_listing_clear(&directory->listing);
    if (!reply || (rewound && inode->kind->list(&call, inode, &directory->listing) < 0)) {
        sfs_reply_status(&call, -1);
        return;
    }
    directory->has_been_read = true;
    size_t used = 0;
    for (struct sfs_listed_entry entry;
         directory_entry(inode, &directory->listing, (size_t)offset, &entry);) {
        struct stat status = {.st_ino = entry.number, .st_mode = entry.type};
        size_t needed =
            fuse_add_direntry(request, reply + used, room - used, entry.name, &status, ++offset);
        if (needed > room - used)
            break;
        used += needed;
    }
    (void)fuse_reply_buf(request, reply, used);
}
