/* JOB/blocks, and each map's directory in it. */
#include "content.h"
#include "listing.h"
#include "node/block_list.h"

/* The directory's own look-up has just found the map, and its blocks never change. */
static int look_up_block(struct sfs_call *call, struct sfs_inode *directory, const char *name,
                         struct sfs_found *found)
{
    struct sfs_range range;
    if (!sfs_parse_block_range(sfs_slice_of(name),
                               sfs_shuffle_summary(directory->shuffle).partitions, &range))
        return sfs_fail_not_found(call);
    struct sfs_content content = {directory->shuffle, directory->name, directory->key.item,
                                  range.first, range.end};
    SFS_TRY(sfs_find_content(call, &content, found));
    found->name_lasts = found->attributes.lasting;
    return 0;
}

static int list_blocks(struct sfs_call *call, struct sfs_inode *directory,
                       struct sfs_listing *listing)
{
    (void)call;
    struct sfs_content block = {directory->shuffle, directory->name, directory->key.item, 0, 1};
    listing->numbered =
        (struct sfs_numbering){.set = sfs_content_set(&block),
                               .count = sfs_shuffle_summary(directory->shuffle).partitions};
    return 0;
}

/* The kernel drops its own copy, which is the only one that lasts. */
static int forget_block(struct sfs_call *call, struct sfs_inode *directory, const char *name)
{
    (void)call, (void)directory, (void)name;
    return 0;
}

static const struct sfs_kind map_kind = {.name = "map's blocks",
                                         .mode = S_IFDIR | 0755,
                                         .look_up = look_up_block,
                                         .list = list_blocks,
                                         .remove = forget_block};

static int look_up_map(struct sfs_call *call, struct sfs_inode *directory, const char *name,
                       struct sfs_found *found)
{
    struct sfs_map_facts facts;
    SFS_TRY(sfs_map_look_up(call->fs->attempts, directory->shuffle, name, &facts, &call->wait,
                            &call->err));
    if (!facts.committed)
        return sfs_fail_not_found(call);
    return sfs_inode_get(call, &map_kind, directory->shuffle, facts.map.content, 0, name, found);
}

static int list_maps(struct sfs_call *call, struct sfs_inode *directory,
                     struct sfs_listing *listing)
{
    SFS_TRY(
        sfs_shuffle_settle(call->fs->attempts, directory->shuffle, NULL, &call->wait, &call->err));
    struct sfs_summary summary = sfs_shuffle_summary(directory->shuffle);
    struct sfs_wait wait = sfs_runtime_wait(call->fs->runtime, &call->wait);
    SFS_AUTO_ROSTER struct sfs_roster *roster =
        sfs_shuffle_roster(directory->shuffle, &summary, &wait, &call->err);
    if (!roster)
        return -1;
    for (const struct sfs_roster_entry *map = roster->maps; map < roster->maps + roster->count;
         map++) {
        struct sfs_inode_key key =
            sfs_inode_key(&map_kind, directory->key.shuffle, map->content, 0);
        SFS_TRY(sfs_listing_add(listing, map->name, sfs_inode_number(key, 0), S_IFDIR, &call->err));
    }
    return 0;
}

static int forget_map(struct sfs_call *call, struct sfs_inode *directory, const char *name)
{
    struct sfs_map_facts facts;
    SFS_TRY(sfs_map_look_up(call->fs->attempts, directory->shuffle, name, &facts, &call->wait,
                            &call->err));
    sfs_inode_retire(call->fs,
                     sfs_inode_key(&map_kind, directory->key.shuffle, facts.map.content, 0));
    return 0;
}

const struct sfs_kind sfs_kind_blocks = {.name = "blocks",
                                         .mode = S_IFDIR | 0755,
                                         .look_up = look_up_map,
                                         .list = list_maps,
                                         .remove = forget_map};
