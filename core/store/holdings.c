#include "store/holdings.h"

#include "base/io.h"
#include "base/log.h"
#include "store/blocks.h"
#include "store/paths.h"

struct group {
    uint64_t id;
    size_t maps;
    bool lent;
    struct group *next;
};

/* A shuffle's directory exists for as long as something is held in it. */
struct directory {
    uint64_t shuffle;
    size_t maps;
    struct group *groups;
    UT_hash_handle hh;
};

struct held {
    struct sfs_holding holding;
    struct directory *directory;
    struct group *group;
    bool dropping;
    UT_hash_handle hh;
};

struct sfs_holdings {
    pthread_mutex_t lock;
    struct held *by_attempt;
    struct directory *directories;
};

struct sfs_holdings *sfs_holdings_new(struct sfs_error *err)
{
    struct sfs_holdings *holdings = sfs_calloc(1, sizeof *holdings, err);
    if (holdings)
        pthread_mutex_init(&holdings->lock, NULL);
    return holdings;
}

static void free_directory(struct sfs_holdings *holdings, struct directory *directory)
{
    struct group *group, *following;
    LL_FOREACH_SAFE (directory->groups, group, following)
        free(group);
    HASH_DEL(holdings->directories, directory);
    free(directory);
}

static void free_held(struct sfs_holdings *holdings, struct held *held)
{
    HASH_DEL(holdings->by_attempt, held);
    free(held);
}

void sfs_holdings_free(struct sfs_holdings *holdings)
{
    while (holdings && holdings->by_attempt)
        free_held(holdings, holdings->by_attempt);
    while (holdings && holdings->directories)
        free_directory(holdings, holdings->directories);
    free(holdings);
}

static struct directory *find_or_make_directory(struct sfs_store *store, uint64_t shuffle,
                                                struct sfs_error *err)
{
    struct directory *directory;
    HASH_FIND(hh, store->holdings->directories, &shuffle, sizeof shuffle, directory);
    if (directory)
        return directory;
    if (sfs_make_directory(store->shuffles_fd, sfs_path_of_shuffle(shuffle).text, err) < 0 ||
        !(directory = sfs_calloc(1, sizeof *directory, err)))
        return NULL;
    directory->shuffle = shuffle;
    HASH_ADD(hh, store->holdings->directories, shuffle, sizeof shuffle, directory);
    if (SFS_HASH_ADDED(directory))
        return directory;
    free(directory);
    (void)SFS_FAIL_MEMORY(err);
    return NULL;
}

/* The holding's own group, or any idle one. A new group is named after its first attempt. */
static struct group *find_or_make_group(struct directory *directory,
                                        const struct sfs_holding *holding, struct sfs_error *err)
{
    struct group *group;
    LL_FOREACH (directory->groups, group)
        if (holding->group ? group->id == holding->group : !group->lent)
            return group;
    if ((group = sfs_calloc(1, sizeof *group, err))) {
        group->id = holding->group ?: holding->attempt;
        LL_PREPEND(directory->groups, group);
    }
    return group;
}

int sfs_holding_add(struct sfs_store *store, struct sfs_holding *holding, bool wants_group,
                    struct sfs_error *err)
{
    struct held *held = sfs_calloc(1, sizeof *held, err);
    SFS_LOCKED(&store->holdings->lock);
    if (!held || !(held->directory = find_or_make_directory(store, holding->shuffle, err)) ||
        (wants_group && !(held->group = find_or_make_group(held->directory, holding, err)))) {
        free(held);
        return -1;
    }
    holding->group = held->group ? held->group->id : 0;
    held->holding = *holding;
    HASH_ADD(hh, store->holdings->by_attempt, holding.attempt, sizeof holding->attempt, held);
    if (!SFS_HASH_ADDED(held)) {
        free(held);
        return SFS_FAIL_MEMORY(err);
    }
    held->directory->maps++;
    if (held->group) {
        held->group->maps++;
        held->group->lent |= holding->pending;
    }
    return 0;
}

static struct held *find(struct sfs_store *store, uint64_t attempt)
{
    struct held *held;
    HASH_FIND(hh, store->holdings->by_attempt, &attempt, sizeof attempt, held);
    return held && !held->dropping ? held : NULL;
}

bool sfs_holding_find(struct sfs_store *store, uint64_t attempt, struct sfs_holding *holding)
{
    SFS_LOCKED(&store->holdings->lock);
    const struct held *held = find(store, attempt);
    if (held)
        *holding = held->holding;
    return held != NULL;
}

static void end_pending(struct held *held)
{
    if (held->group && held->holding.pending)
        held->group->lent = false;
    held->holding.pending = false;
}

void sfs_holding_keep(struct sfs_store *store, uint64_t attempt)
{
    SFS_LOCKED(&store->holdings->lock);
    struct held *held = find(store, attempt);
    if (held)
        end_pending(held);
}

bool sfs_holding_mark_damaged(struct sfs_store *store, uint64_t attempt)
{
    SFS_LOCKED(&store->holdings->lock);
    struct held *held = find(store, attempt);
    if (!held || held->holding.damaged)
        return false;
    held->holding.damaged = true;
    return true;
}

void sfs_holding_mark_sound(struct sfs_store *store, uint64_t attempt)
{
    SFS_LOCKED(&store->holdings->lock);
    struct held *held = find(store, attempt);
    if (held)
        held->holding.damaged = false;
}

/* Other maps share the file: a pending attempt, which is its last, is cut off, and any other
 * leaves a hole. Where holes cannot be made, the space comes back with the group. */
static void vacate(struct sfs_store *store, const char *path, uint64_t start, uint64_t end,
                   bool pending)
{
    struct sfs_error err;
    SFS_AUTO_FD int fd = sfs_open(store->shuffles_fd, path, O_WRONLY, &err);
    if (fd < 0)
        return;
    if (pending && start == 0) {
        sfs_discard(store->shuffles_fd, path);
    } else if (pending ? ftruncate(fd, (off_t)start) < 0
                       : fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)start,
                                   (off_t)(end - start)) < 0) {
        sfs_error_from_errno(&err, "cannot free space in %s", path);
        sfs_log("%s", err.message);
    }
}

static void delete_blocks(struct sfs_store *store, const struct sfs_side_file *side, bool pending)
{
    for (size_t first = 0, end; first < side->frame_count; first = end) {
        end = sfs_side_file_end_of_file(side, first);
        const struct sfs_frame *frame = &side->frames[first], *last = &side->frames[end - 1];
        struct sfs_path path = sfs_path_of_block(side, frame->partition);
        if (side->layout == SFS_LAYOUT_CONSOLIDATED)
            vacate(store, path.text, frame->stored_offset,
                   last->stored_offset + last->stored_length, pending);
        else
            sfs_discard(store->shuffles_fd, path.text);
    }
}

static int delete_if_owned(void *context, int dir_fd, const char *name, struct sfs_error *err)
{
    const struct sfs_file_owner *wanted = context;
    struct sfs_file_owner owner;
    if (sfs_path_parse_file(name, &owner) && owner.attempt == wanted->attempt &&
        owner.group == wanted->group)
        return sfs_remove(dir_fd, name, err);
    return 0;
}

static void delete_by_listing(struct sfs_store *store, uint64_t shuffle,
                              struct sfs_file_owner owner)
{
    struct sfs_error err;
    if (sfs_list_directory(store->shuffles_fd, sfs_path_of_shuffle(shuffle).text, delete_if_owned,
                           &owner, &err) < 0)
        sfs_log("%s", err.message);
}

static void delete_files(struct sfs_store *store, const struct sfs_holding *holding,
                         const struct sfs_side_file *side)
{
    uint64_t shuffle = holding->shuffle, attempt = holding->attempt;
    SFS_AUTO(sfs_side_file_free) struct sfs_side_file loaded = {0};
    struct sfs_error err;
    if (!side && sfs_store_read_side_file(store, shuffle, attempt, &loaded, &err) == 0)
        side = &loaded;
    /* The side file goes first: without it, a restart takes the rest for debris. */
    sfs_discard(store->shuffles_fd, sfs_path_of_map(shuffle, attempt, "meta").text);
    sfs_discard(store->shuffles_fd, sfs_path_of_map(shuffle, attempt, "index").text);
    if (side)
        delete_blocks(store, side, holding->pending);
    else
        delete_by_listing(store, shuffle, (struct sfs_file_owner){.attempt = attempt});
    sfs_cache_drop(store->options.memory, (struct sfs_cache_key){shuffle, attempt, SFS_TABLE_PART});
}

static void forget(struct sfs_store *store, struct held *held)
{
    SFS_LOCKED(&store->holdings->lock);
    struct directory *directory = held->directory;
    struct group *group = held->group;
    end_pending(held);
    free_held(store->holdings, held);
    if (--directory->maps == 0) {
        sfs_discard(store->shuffles_fd, sfs_path_of_shuffle(directory->shuffle).text);
        free_directory(store->holdings, directory);
    } else if (group && --group->maps == 0) {
        delete_by_listing(store, directory->shuffle, (struct sfs_file_owner){.group = group->id});
        LL_DELETE(directory->groups, group);
        free(group);
    }
}

void sfs_holding_drop(struct sfs_store *store, uint64_t attempt, const struct sfs_side_file *side)
{
    pthread_mutex_lock(&store->holdings->lock);
    struct held *held = find(store, attempt);
    if (held)
        held->dropping = true;
    pthread_mutex_unlock(&store->holdings->lock);
    if (!held)
        return;
    struct sfs_holding holding = held->holding;
    delete_files(store, &holding, side);
    forget(store, held);
    sfs_cache_drop_all(store->descriptors, holding.shuffle, holding.group ?: attempt);
}

static int by_shuffle_and_attempt(const void *a, const void *b)
{
    const struct sfs_holding *left = a, *right = b;
    if (left->shuffle != right->shuffle)
        return left->shuffle < right->shuffle ? -1 : 1;
    return (left->attempt > right->attempt) - (left->attempt < right->attempt);
}

struct sfs_holding *sfs_holdings_copy(struct sfs_store *store, size_t *count, struct sfs_error *err)
{
    SFS_LOCKED(&store->holdings->lock);
    struct sfs_holding *copy =
        sfs_calloc(HASH_COUNT(store->holdings->by_attempt), sizeof *copy, err);
    if (!copy)
        return NULL;
    *count = 0;
    for (const struct held *held = store->holdings->by_attempt; held; held = held->hh.next)
        copy[(*count)++] = held->holding;
    qsort(copy, *count, sizeof *copy, by_shuffle_and_attempt);
    return copy;
}
