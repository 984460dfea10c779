#include "content.h"

#include "loop.h"

/* Non-zero, so that no tool takes the file for empty and skips it. */
enum { UNKNOWN_SIZE = 4096 };

static const struct sfs_kind real_kind, stand_in_kind;

struct content_handle {
    struct sfs_handle handle;
    struct sfs_file *file;
};

struct sfs_inode_key sfs_content_set(const struct sfs_content *content)
{
    return sfs_inode_key(&real_kind, sfs_shuffle_id(content->shuffle), content->identity,
                         content->map ? content->end - content->first : 0);
}

/* A partition's stand-in is for whatever the partition is by now. */
static struct sfs_content content_at(struct sfs_place place)
{
    const struct sfs_inode *inode = place.inode;
    uint32_t first = place.member - 1, span = (uint32_t)inode->key.extra;
    bool follows = inode->kind == &stand_in_kind && span == 0;
    return (struct sfs_content){
        inode->shuffle, span ? inode->name : NULL,
        follows ? sfs_shuffle_summary(inode->shuffle).stamp : inode->key.item, first, first + span};
}

static int examine(struct sfs_call *call, const struct sfs_content *content, bool compute,
                   const struct sfs_wait *wait, struct sfs_attributes *attributes)
{
    struct sfs_file_facts facts;
    attributes->number = sfs_inode_number(sfs_content_set(content), content->first + 1);
    attributes->size = UNKNOWN_SIZE;
    SFS_TRY(sfs_file_examine(call->fs->reading, content, compute, &facts, wait, &call->err));
    attributes->size = facts.size;
    attributes->time_ns = facts.time_ns;
    return 0;
}

int sfs_find_content(struct sfs_call *call, const struct sfs_content *content,
                     struct sfs_found *found)
{
    struct sfs_wait brief = sfs_brief_wait(&call->wait);
    struct sfs_attributes attributes = {0};
    bool known = attributes.lasting = examine(call, content, false, &brief, &attributes) == 0;
    SFS_TRY(sfs_inode_get(call, known ? &real_kind : &stand_in_kind, content->shuffle,
                          known || content->map ? content->identity : 0,
                          sfs_content_set(content).extra, content->map, found));
    found->place.member = content->first + 1;
    found->attributes = attributes;
    return 0;
}

static int examine_real(struct sfs_call *call, struct sfs_place place,
                        struct sfs_attributes *attributes)
{
    struct sfs_content content = content_at(place);
    attributes->lasting = true;
    if (examine(call, &content, true, &call->wait, attributes) == 0)
        return 0;
    if (call->err.code == ENODATA)
        call->err.code = ESTALE;
    return -1;
}

static int examine_stand_in(struct sfs_call *call, struct sfs_place place,
                            struct sfs_attributes *attributes)
{
    struct sfs_content content = content_at(place);
    int result = examine(call, &content, true, &call->wait, attributes);
    /* What cannot be opened is still a file, so that tools try to, and fail aloud. */
    return result < 0 && call->err.code != ENODATA && call->err.code != EINVAL ? -1 : 0;
}

static int read_content(struct sfs_call *call, struct sfs_handle *handle, struct sfs_read read)
{
    struct sfs_file *file = SFS_CONTAINER(handle, struct content_handle, handle)->file;
    if (sfs_file_may_block(file))
        sfs_loop_may_wait();
    return sfs_file_read(file, read, &call->err);
}

static void release_content(struct sfs_call *call, struct sfs_handle *handle)
{
    (void)call;
    struct content_handle *open = SFS_CONTAINER(handle, struct content_handle, handle);
    sfs_file_close(open->file);
    free(open);
}

static int refuse_writing(struct sfs_call *call, struct sfs_place place)
{
    struct sfs_content content = content_at(place);
    struct sfs_shuffle *shuffle = place.inode->shuffle;
    if (!content.map || content.end - content.first < sfs_shuffle_summary(shuffle).partitions)
        return SFS_FAIL(&call->err, EACCES, "the file is read-only");
    /* If the map may be written again by now, it has another inode for that. */
    struct sfs_map_facts now;
    SFS_TRY(sfs_map_ask(shuffle, content.map, true, &now, &call->wait, &call->err));
    bool stands = now.committed && !now.lost && now.map.content == content.identity;
    return SFS_FAIL(&call->err, stands ? EEXIST : ESTALE, "map '%s' has committed", content.map);
}

static int truncate_content(struct sfs_call *call, struct sfs_inode *inode, uint64_t size)
{
    (void)size;
    return refuse_writing(call, (struct sfs_place){inode, 1});
}

struct sfs_handle *sfs_open_content(struct sfs_call *call, const struct sfs_content *content)
{
    static const struct sfs_handle_kind cached = {
        .cached = true, .read = read_content, .release = release_content};
    /* The kernel's read-ahead would fetch the columns beside those that an engine asks for. */
    static const struct sfs_handle_kind direct = {.read = read_content, .release = release_content};
    struct content_handle *open = sfs_calloc(1, sizeof *open, &call->err);
    if (!open)
        return NULL;
    open->handle.kind = sfs_content_is_bundled(content) ? &direct : &cached;
    if ((open->file = sfs_file_open(call->fs->reading, content, &call->wait, &call->err)))
        return &open->handle;
    free(open);
    return NULL;
}

static struct sfs_handle *open_real(struct sfs_call *call, struct sfs_place place, int flags)
{
    struct sfs_content content = content_at(place);
    if (sfs_opens_to_write(flags) && refuse_writing(call, place) < 0)
        return NULL;
    return sfs_open_content(call, &content);
}

static struct sfs_handle *open_stand_in(struct sfs_call *call, struct sfs_place place, int flags)
{
    struct sfs_content content = content_at(place);
    struct sfs_attributes attributes;
    if (sfs_opens_to_write(flags))
        (void)refuse_writing(call, place);
    else if (examine(call, &content, true, &call->wait, &attributes) == 0)
        sfs_error_set(&call->err, ESTALE, "the file has its real inode now");
    return NULL;
}

static const struct sfs_kind real_kind = {.name = "content",
                                          .mode = S_IFREG | 0444,
                                          .examine = examine_real,
                                          .open = open_real,
                                          .truncate = truncate_content};
static const struct sfs_kind stand_in_kind = {
    .name = "stand-in", .mode = S_IFREG | 0444, .examine = examine_stand_in, .open = open_stand_in};

static int examine_unopenable(struct sfs_call *call, struct sfs_place place,
                              struct sfs_attributes *attributes)
{
    (void)call, (void)place;
    attributes->size = UNKNOWN_SIZE;
    return 0;
}

static struct sfs_handle *open_incomplete(struct sfs_call *call, struct sfs_place place, int flags)
{
    (void)place, (void)flags;
    sfs_error_set(&call->err, ENODATA, "the shuffle is not complete");
    return NULL;
}

const struct sfs_kind sfs_kind_incomplete = {.name = "incomplete",
                                             .mode = S_IFREG | 0444,
                                             .examine = examine_unopenable,
                                             .open = open_incomplete};

static struct sfs_handle *open_unreadable(struct sfs_call *call, struct sfs_place place, int flags)
{
    (void)place, (void)flags;
    sfs_error_set(&call->err, EIO, "the partition's files could not be listed");
    return NULL;
}

const struct sfs_kind sfs_kind_unreadable = {.name = "unreadable",
                                             .mode = S_IFREG | 0444,
                                             .examine = examine_unopenable,
                                             .open = open_unreadable};
