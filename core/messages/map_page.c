#include "messages/map_page.h"

#include <zstd.h>

enum { EMPTY = 1, LOST = 2, HAS_OWN_CONTENT = 4, FOR_EACH_OTHER_COPY = 8, ZSTD_LEVEL = 1 };
#define FULL_TAILS SFS_MIB
#define LONGEST_COLUMNS (4 * SFS_MIB)

struct sfs_page_node {
    uint64_t id, last_attempt;
    uint32_t index;
    UT_hash_handle hh;
};

void sfs_page_writer_free(struct sfs_page_writer *writer)
{
    HASH_CLEAR(hh, writer->nodes);
    sfs_buffer_free(&writer->tails);
    sfs_region_free(&writer->region);
}

bool sfs_page_is_full(const struct sfs_page_writer *writer)
{
    return writer->columns.n_flags >= SFS_MAPS_PER_PAGE || writer->tails.length >= FULL_TAILS;
}

static struct sfs_page_node *node_in_page(struct sfs_page_writer *writer, uint64_t id)
{
    struct sfs_page_node *node, fresh = {.id = id, .index = (uint32_t)writer->columns.n_nodes};
    HASH_FIND(hh, writer->nodes, &id, sizeof id, node);
    if (node || !(node = SFS_KEEP(&writer->region, fresh)))
        return node;
    HASH_ADD(hh, writer->nodes, id, sizeof id, node);
    writer->region.failed |= !SFS_HASH_ADDED(node);
    SFS_PUSH(&writer->region, writer->columns.nodes, writer->columns.n_nodes, id);
    return node;
}

static void add_copy(struct sfs_page_writer *writer, uint64_t node_id, uint64_t attempt)
{
    Sfs__MapColumns *columns = &writer->columns;
    struct sfs_page_node *node = node_in_page(writer, node_id);
    if (!node)
        return;
    SFS_PUSH(&writer->region, columns->node, columns->n_node, node->index);
    SFS_PUSH(&writer->region, columns->attempt_step, columns->n_attempt_step,
             (int64_t)(attempt - node->last_attempt));
    node->last_attempt = attempt;
}

void sfs_page_add(struct sfs_page_writer *writer, struct sfs_roster_entry entry)
{
    struct sfs_region *region = &writer->region;
    Sfs__MapColumns *columns = &writer->columns;
    uint32_t shared = 0;
    while (entry.name[shared] && entry.name[shared] == writer->last_name[shared])
        shared++;
    size_t tail_size = strlen(entry.name + shared) + 1;
    sfs_buffer_append(&writer->tails, entry.name + shared, tail_size);
    memcpy(writer->last_name + shared, entry.name + shared, tail_size);
    SFS_PUSH(region, columns->shared, columns->n_shared, shared);
    add_copy(writer, entry.node, entry.attempt);
    uint32_t others = 0;
    for (size_t i = 0; i < entry.copy_count; i++)
        if (entry.copies[i].health == SFS_SOUND && entry.copies[i].node != entry.node) {
            add_copy(writer, entry.copies[i].node, entry.copies[i].attempt);
            others++;
        }
    bool has_own_content = entry.content != entry.attempt;
    SFS_PUSH(region, columns->flags, columns->n_flags,
             entry.empty * EMPTY + entry.lost * LOST + has_own_content * HAS_OWN_CONTENT +
                 others * FOR_EACH_OTHER_COPY);
    if (has_own_content)
        SFS_PUSH(region, columns->contents, columns->n_contents, entry.content);
}

int sfs_page_finish(struct sfs_page_writer *writer, struct sfs_buffer *out, struct sfs_error *err)
{
    SFS_TRY(sfs_region_check(&writer->region, err));
    SFS_TRY(sfs_buffer_check(&writer->tails, err));
    writer->columns.base = (Sfs__MapColumns){SFS_IS(map_columns)}.base;
    writer->columns.tails = sfs_field_of(sfs_buffer_slice(&writer->tails));
    SFS_AUTO_BUFFER struct sfs_buffer packed = {0};
    sfs_message_pack(&writer->columns.base, &packed);
    size_t bound = ZSTD_compressBound(packed.length);
    char *room = sfs_buffer_room(out, bound);
    if (!room || packed.failed)
        return SFS_FAIL_MEMORY(err);
    size_t length = ZSTD_compress(room, bound, packed.bytes, packed.length, ZSTD_LEVEL);
    if (ZSTD_isError(length))
        return SFS_FAIL(err, EIO, "cannot compress a page of maps: %s", ZSTD_getErrorName(length));
    out->length += length;
    return 0;
}

static int fail_malformed(struct sfs_error *err)
{
    return SFS_FAIL(err, EPROTO, "malformed page of maps");
}

/* `attempts` has the last one on each node, and *next is the place in the columns of copies. */
static bool read_copies(const Sfs__MapColumns *columns, uint64_t *attempts, size_t *next,
                        struct sfs_copy *copies, size_t count)
{
    if (count > SFS_MOST_COPIES || *next + count > columns->n_node)
        return false;
    for (size_t i = 0; i < count; i++, ++*next) {
        size_t node = columns->node[*next];
        if (node >= columns->n_nodes)
            return false;
        attempts[node] += (uint64_t)columns->attempt_step[*next];
        copies[i] = (struct sfs_copy){columns->nodes[node], attempts[node]};
    }
    return true;
}

static int read_columns(const Sfs__MapColumns *columns, struct sfs_roster *roster,
                        struct sfs_error *err)
{
    size_t count = columns->n_flags, contents_read = 0, copies_read = 0;
    if (columns->n_shared != count || columns->n_attempt_step != columns->n_node)
        return fail_malformed(err);
    SFS_AUTO_FREE uint64_t *attempts = sfs_calloc(columns->n_nodes, sizeof *attempts, err);
    if (!attempts)
        return -1;
    char name[SFS_NAME_SIZE] = "";
    struct sfs_slice tails = sfs_slice_of_field(columns->tails);
    for (size_t i = 0; i < count; i++) {
        size_t shared = columns->shared[i],
               copy_count = 1 + columns->flags[i] / FOR_EACH_OTHER_COPY;
        struct sfs_copy copies[SFS_MOST_COPIES] = {0};
        size_t tail_size = strnlen(tails.bytes, tails.length) + 1;
        bool has_own_content = columns->flags[i] & HAS_OWN_CONTENT;
        if (tail_size > tails.length || shared > strlen(name) || shared + tail_size > sizeof name ||
            contents_read + has_own_content > columns->n_contents ||
            !read_copies(columns, attempts, &copies_read, copies, copy_count))
            return fail_malformed(err);
        memcpy(name + shared, tails.bytes, tail_size);
        tails = sfs_slice_after(tails, tail_size);
        if (sfs_check_file_name(name, err) < 0 ||
            strverscmp(roster->count ? roster->maps[roster->count - 1].name : "", name) >= 0)
            return fail_malformed(err);
        struct sfs_roster_entry entry = {
            .name = name,
            .content = has_own_content ? columns->contents[contents_read++] : copies->attempt,
            .attempt = copies->attempt,
            .node = copies->node,
            .empty = columns->flags[i] & EMPTY,
            .lost = columns->flags[i] & LOST,
            .copy_count = copy_count > 1 ? (uint8_t)copy_count : 0,
            .copies = copies};
        SFS_TRY(sfs_roster_add(roster, entry, err));
    }
    return 0;
}

int sfs_page_read(struct sfs_slice page, struct sfs_roster *roster, struct sfs_error *err)
{
    SFS_AUTO_REGION struct sfs_region region = {0};
    unsigned long long length = ZSTD_getFrameContentSize(page.bytes, page.length);
    if (length > LONGEST_COLUMNS)
        return fail_malformed(err);
    char *packed = sfs_region_alloc(&region, length);
    SFS_TRY(sfs_region_check(&region, err));
    if (ZSTD_decompress(packed, length, page.bytes, page.length) != length)
        return fail_malformed(err);
    const Sfs__MapColumns *columns = sfs_message_unpack(
        &sfs__map_columns__descriptor, (struct sfs_slice){packed, length}, &region, err);
    return columns ? read_columns(columns, roster, err) : -1;
}
