/* --spark-dir: shuffle_<S>/status and shuffle_<S>/blocks/<M>/<R>, all read-only. */
#include "base/text.h"
#include "listing.h"
#include "spark/view.h"

#include <inttypes.h>
#include <stdio.h>

static const char shuffle_prefix[] = "shuffle_";

/* An inode's item is S. For a map and its set of blocks it is the files' version instead, the
 * extra is M, and the name is S. */
static struct sfs_spark_block_id block_id(const struct sfs_inode *inode, uint32_t partition)
{
    struct sfs_spark_block_id id = {{.map = inode->key.extra}, inode->key.item, partition};
    (void)sfs_parse_count(sfs_slice_of(inode->name), &id.map.shuffle);
    return id;
}

struct block_handle {
    struct sfs_handle handle;
    struct sfs_spark_file *file;
};

static int read_block(struct sfs_call *call, struct sfs_handle *handle, struct sfs_read read)
{
    return sfs_spark_file_read(SFS_CONTAINER(handle, struct block_handle, handle)->file, read,
                               &call->err);
}

static void release_block(struct sfs_call *call, struct sfs_handle *handle)
{
    (void)call;
    struct block_handle *open = SFS_CONTAINER(handle, struct block_handle, handle);
    sfs_spark_file_close(open->file);
    free(open);
}

static struct sfs_handle *open_block(struct sfs_call *call, struct sfs_place place, int flags)
{
    static const struct sfs_handle_kind kind = {
        .cached = true, .read = read_block, .release = release_block};
    if (sfs_opens_to_write(flags)) {
        sfs_error_set(&call->err, EACCES, "the file is read-only");
        return NULL;
    }
    struct block_handle *open = sfs_calloc(1, sizeof *open, &call->err);
    if (!open)
        return NULL;
    open->handle.kind = &kind;
    open->file = sfs_spark_file_open(call->fs->spark, block_id(place.inode, place.member - 1),
                                     &call->wait, &call->err);
    if (open->file)
        return &open->handle;
    free(open);
    return NULL;
}

static int examine_block(struct sfs_call *call, struct sfs_place place,
                         struct sfs_attributes *attributes)
{
    attributes->lasting = true;
    return sfs_spark_examine_block(call->fs->spark, block_id(place.inode, place.member - 1),
                                   &attributes->size, &attributes->time_ns, &call->wait,
                                   &call->err);
}

static const struct sfs_kind block_kind = {
    .name = "Spark's block", .mode = S_IFREG | 0444, .examine = examine_block, .open = open_block};

static struct sfs_inode_key block_set(const struct sfs_inode *map)
{
    return sfs_inode_key(&block_kind, 0, map->key.item, map->key.extra);
}

static int look_up_block(struct sfs_call *call, struct sfs_inode *map, const char *name,
                         struct sfs_found *found)
{
    uint64_t partition;
    if (!sfs_parse_plain_count(sfs_slice_of(name), &partition) || partition >= SFS_MAX_PARTITIONS)
        return sfs_fail_not_found(call);
    uint32_t member = (uint32_t)partition + 1;
    struct sfs_attributes attributes = {.number = sfs_inode_number(block_set(map), member)};
    SFS_TRY(examine_block(call, (struct sfs_place){map, member}, &attributes));
    SFS_TRY(
        sfs_inode_get(call, &block_kind, NULL, map->key.item, map->key.extra, map->name, found));
    *found = (struct sfs_found){{found->place.inode, member}, attributes, true};
    return 0;
}

static int list_blocks(struct sfs_call *call, struct sfs_inode *map, struct sfs_listing *listing)
{
    struct sfs_spark_map_facts facts;
    SFS_TRY(sfs_spark_examine_map(call->fs->spark, block_id(map, 0).map, &facts, &call->err));
    if (facts.version != map->key.item)
        return SFS_FAIL(&call->err, ESTALE, "the map has been replaced");
    listing->numbered = (struct sfs_numbering){.set = block_set(map), .count = facts.partitions};
    return 0;
}

static const struct sfs_kind map_kind = {
    .name = "Spark's map", .mode = S_IFDIR | 0555, .look_up = look_up_block, .list = list_blocks};

static int look_up_map(struct sfs_call *call, struct sfs_inode *blocks, const char *name,
                       struct sfs_found *found)
{
    struct sfs_spark_map_id id = {.shuffle = blocks->key.item};
    if (!sfs_parse_plain_count(sfs_slice_of(name), &id.map))
        return sfs_fail_not_found(call);
    struct sfs_spark_map_facts facts;
    SFS_TRY(sfs_spark_examine_map(call->fs->spark, id, &facts, &call->err));
    char shuffle[24];
    (void)snprintf(shuffle, sizeof shuffle, "%" PRIu64, id.shuffle);
    return sfs_inode_get(call, &map_kind, NULL, facts.version, id.map, shuffle, found);
}

static int list_numbered(struct sfs_listing *listing, const char *prefix, uint64_t id,
                         struct sfs_inode_key key, struct sfs_error *err)
{
    char name[SFS_NAME_SIZE];
    (void)snprintf(name, sizeof name, "%s%" PRIu64, prefix, id);
    return sfs_listing_add(listing, name, sfs_inode_number(key, 0), S_IFDIR, err);
}

static int list_map(void *listing, uint64_t map, uint64_t version, struct sfs_error *err)
{
    return list_numbered(listing, "", map, sfs_inode_key(&map_kind, 0, version, map), err);
}

static int list_maps(struct sfs_call *call, struct sfs_inode *blocks, struct sfs_listing *listing)
{
    return sfs_spark_list_maps(call->fs->spark, blocks->key.item, list_map, listing, &call->err);
}

static const struct sfs_kind blocks_kind = {
    .name = "Spark's blocks", .mode = S_IFDIR | 0555, .look_up = look_up_map, .list = list_maps};

static int render_status(struct sfs_call *call, struct sfs_place place, struct sfs_buffer *text)
{
    return sfs_spark_report(call->fs->spark, place.inode->key.item, text, &call->wait, &call->err);
}

static int examine_status(struct sfs_call *call, struct sfs_place place,
                          struct sfs_attributes *attributes)
{
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    SFS_TRY(render_status(call, place, &text));
    attributes->size = text.length;
    return 0;
}

static struct sfs_handle *open_status(struct sfs_call *call, struct sfs_place place, int flags)
{
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    return render_status(call, place, &text) < 0 ? NULL : sfs_text_handle(call, &text, flags);
}

static const struct sfs_kind status_kind = {.name = "Spark's status",
                                            .mode = S_IFREG | 0444,
                                            .examine = examine_status,
                                            .open = open_status};

static const struct {
    const char *name;
    const struct sfs_kind *kind;
} entries[] = {{"status", &status_kind}, {"blocks", &blocks_kind}};

static int look_up_entry(struct sfs_call *call, struct sfs_inode *shuffle, const char *name,
                         struct sfs_found *found)
{
    for (size_t i = 0; i < SFS_COUNT(entries); i++)
        if (strcmp(entries[i].name, name) == 0) {
            SFS_TRY(sfs_inode_get(call, entries[i].kind, NULL, shuffle->key.item, 0, NULL, found));
            found->name_lasts = true;
            return 0;
        }
    return sfs_fail_not_found(call);
}

static int list_entries(struct sfs_call *call, struct sfs_inode *shuffle,
                        struct sfs_listing *listing)
{
    for (size_t i = 0; i < SFS_COUNT(entries); i++) {
        struct sfs_inode_key key = sfs_inode_key(entries[i].kind, 0, shuffle->key.item, 0);
        SFS_TRY(sfs_listing_add(listing, entries[i].name, sfs_inode_number(key, 0),
                                entries[i].kind->mode, &call->err));
    }
    return 0;
}

static const struct sfs_kind shuffle_kind = {.name = "Spark's shuffle",
                                             .mode = S_IFDIR | 0555,
                                             .look_up = look_up_entry,
                                             .list = list_entries};

int sfs_look_up_spark_shuffle(struct sfs_call *call, const char *name, struct sfs_found *found)
{
    uint64_t shuffle;
    if (!call->fs->spark || strncmp(name, shuffle_prefix, strlen(shuffle_prefix)) != 0 ||
        !sfs_parse_plain_count(sfs_slice_of(name + strlen(shuffle_prefix)), &shuffle))
        return 0;
    if (sfs_spark_find_shuffle(call->fs->spark, shuffle, &call->err) < 0)
        return call->err.code == ENOENT ? 0 : -1;
    return sfs_inode_get(call, &shuffle_kind, NULL, shuffle, 0, NULL, found) < 0 ? -1 : 1;
}

int sfs_list_spark_shuffles(struct sfs_call *call, struct sfs_listing *listing)
{
    SFS_AUTO_SPARK_IDS struct sfs_spark_ids ids = {0};
    SFS_TRY(sfs_spark_list_shuffles(call->fs->spark, &ids, &call->err));
    for (size_t i = 0; i < ids.count; i++)
        SFS_TRY(list_numbered(listing, shuffle_prefix, ids.items[i],
                              sfs_inode_key(&shuffle_kind, 0, ids.items[i], 0), &call->err));
    return 0;
}
