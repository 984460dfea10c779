#include "store/holdings.h"

#include "base/io.h"
#include "store/deletion.h"
#include "store/files.h"
#include "store/output_table.h"
#include "store/paths.h"

/* Outputs of one shuffle that share consolidated files or, with id 0, those that share none. */
struct sfs_output_group {
    struct directory *directory;
    uint64_t id;
    size_t outputs;
    bool lent; /* a pending output is appending to its files */
    struct sfs_output_group *next;
};

/* A shuffle's directory exists for as long as something is held in it. */
struct directory {
    uint64_t shuffle;
    size_t outputs;
    uint64_t least_attempt; /* no output of it comes earlier in the table */
    uint32_t block_files;   /* as for sfs_delete_undescribed_output */
    struct sfs_output_group ungrouped, *groups;
    struct sfs_holding *next_copied; /* while sfs_holdings_copy runs */
    UT_hash_handle hh;
};

struct sfs_holdings {
    pthread_mutex_t lock;
    struct sfs_output_table table;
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
    struct sfs_output_group *group, *following;
    LL_FOREACH_SAFE (directory->groups, group, following)
        free(group);
    HASH_DEL(holdings->directories, directory);
    free(directory);
}

void sfs_holdings_free(struct sfs_holdings *holdings)
{
    if (!holdings)
        return;
    sfs_output_table_free(&holdings->table);
    while (holdings->directories)
        free_directory(holdings, holdings->directories);
    free(holdings);
}

static struct directory *find_directory(const struct sfs_holdings *holdings, uint64_t shuffle)
{
    struct directory *directory;
    HASH_FIND(hh, holdings->directories, &shuffle, sizeof shuffle, directory);
    return directory;
}

static struct directory *make_directory(struct sfs_store *store, uint64_t shuffle,
                                        struct sfs_error *err)
{
    struct directory *directory;
    if (sfs_make_directory(store->shuffles_fd, sfs_path_of_shuffle(shuffle).text, err) < 0 ||
        !(directory = sfs_calloc(1, sizeof *directory, err)))
        return NULL;
    *directory = (struct directory){.shuffle = shuffle,
                                    .least_attempt = UINT64_MAX,
                                    .block_files = SFS_UNKNOWN_LAYOUT,
                                    .ungrouped.directory = directory};
    HASH_ADD(hh, store->holdings->directories, shuffle, sizeof shuffle, directory);
    if (SFS_HASH_ADDED(directory))
        return directory;
    free(directory);
    (void)SFS_FAIL_MEMORY(err);
    return NULL;
}

static void note_layout(struct directory *directory, const struct sfs_side_file *side)
{
    if (side->layout == SFS_LAYOUT_BLOCK_FILES)
        directory->block_files = (uint32_t)side->partitions;
    else if (directory->block_files == SFS_UNKNOWN_LAYOUT)
        directory->block_files = 0;
}

/* The output's own group, or any idle one. A new group is named after its first attempt. */
static struct sfs_output_group *join_group(struct directory *directory, struct sfs_side_file *side,
                                           struct sfs_error *err)
{
    if (!side || side->layout != SFS_LAYOUT_CONSOLIDATED)
        return &directory->ungrouped;
    struct sfs_output_group *group = directory->groups;
    while (group && (side->group ? group->id != side->group : group->lent))
        group = group->next;
    if (!group) {
        if (!(group = sfs_calloc(1, sizeof *group, err)))
            return NULL;
        *group = (struct sfs_output_group){directory, side->group ?: side->attempt};
        LL_PREPEND(directory->groups, group);
    }
    side->group = group->id;
    return group;
}

int sfs_holding_add(struct sfs_store *store, struct sfs_holding holding, struct sfs_side_file *side,
                    struct sfs_error *err)
{
    SFS_LOCKED(&store->holdings->lock);
    struct directory *directory = find_directory(store->holdings, holding.shuffle)
                                      ?: make_directory(store, holding.shuffle, err);
    struct sfs_output_group *group = directory ? join_group(directory, side, err) : NULL;
    if (!group)
        return -1;
    struct sfs_output_row row = {holding.attempt, group, holding.pending, holding.damaged};
    SFS_TRY(sfs_output_table_add(&store->holdings->table, row, err));
    if (side)
        note_layout(directory, side);
    directory->least_attempt = MIN(directory->least_attempt, holding.attempt);
    directory->outputs++;
    group->outputs++;
    group->lent |= holding.pending;
    return 0;
}

static struct sfs_output_row *find(const struct sfs_store *store, uint64_t attempt)
{
    struct sfs_output_row *row = sfs_output_table_find(&store->holdings->table, attempt);
    return row && !row->dropping ? row : NULL;
}

static struct sfs_holding holding_of(const struct sfs_output_row *row)
{
    return (struct sfs_holding){row->group->directory->shuffle, row->attempt, row->pending,
                                row->damaged};
}

bool sfs_holding_find(struct sfs_store *store, uint64_t attempt, struct sfs_holding *holding)
{
    SFS_LOCKED(&store->holdings->lock);
    const struct sfs_output_row *row = find(store, attempt);
    if (row)
        *holding = holding_of(row);
    return row != NULL;
}

static void end_pending(struct sfs_output_row *row)
{
    if (row->pending)
        row->group->lent = false;
    row->pending = false;
}

void sfs_holding_keep(struct sfs_store *store, uint64_t attempt)
{
    SFS_LOCKED(&store->holdings->lock);
    struct sfs_output_row *row = find(store, attempt);
    if (row)
        end_pending(row);
}

/* Returns whether that changed anything. */
static bool set_damaged(struct sfs_store *store, uint64_t attempt, bool damaged)
{
    SFS_LOCKED(&store->holdings->lock);
    struct sfs_output_row *row = find(store, attempt);
    if (!row || row->damaged == damaged)
        return false;
    row->damaged = damaged;
    return true;
}

bool sfs_holding_mark_damaged(struct sfs_store *store, uint64_t attempt)
{
    return set_damaged(store, attempt, true);
}

void sfs_holding_mark_sound(struct sfs_store *store, uint64_t attempt)
{
    (void)set_damaged(store, attempt, false);
}

/* The row stays, hidden, so that its directory and group outlast the deletion of its files. */
static bool begin_dropping(struct sfs_store *store, uint64_t attempt, struct sfs_holding *holding,
                           uint32_t *block_files)
{
    SFS_LOCKED(&store->holdings->lock);
    struct sfs_output_row *row = find(store, attempt);
    if (!row)
        return false;
    row->dropping = true;
    *holding = holding_of(row);
    *block_files = row->group->directory->block_files;
    return true;
}

static void end_dropping(struct sfs_store *store, uint64_t attempt)
{
    SFS_LOCKED(&store->holdings->lock);
    struct sfs_output_row *row = sfs_output_table_find(&store->holdings->table, attempt);
    struct sfs_output_group *group = row->group;
    struct directory *directory = group->directory;
    end_pending(row);
    sfs_output_table_remove(&store->holdings->table, attempt);
    if (--group->outputs == 0 && group != &directory->ungrouped) {
        sfs_delete_group(store, directory->shuffle, group->id);
        LL_DELETE(directory->groups, group);
        free(group);
    }
    if (--directory->outputs == 0) {
        sfs_discard(store->shuffles_fd, sfs_path_of_shuffle(directory->shuffle).text);
        free_directory(store->holdings, directory);
    }
}

void sfs_holding_drop(struct sfs_store *store, uint64_t attempt, const struct sfs_side_file *side)
{
    struct sfs_holding holding;
    uint32_t block_files;
    if (!begin_dropping(store, attempt, &holding, &block_files))
        return;
    SFS_AUTO(sfs_side_file_free) struct sfs_side_file loaded = {0};
    struct sfs_error unreadable;
    if (side ||
        sfs_store_read_side_file(store, holding.shuffle, attempt, &loaded, &unreadable) == 0)
        sfs_delete_output(store, side ?: &loaded, holding.pending);
    else
        sfs_delete_undescribed_output(store, holding.shuffle, attempt, block_files);
    end_dropping(store, attempt);
}

static struct sfs_holding *copy_directory(const struct sfs_holdings *holdings,
                                          const struct directory *directory, size_t *count,
                                          struct sfs_error *err)
{
    *count = directory ? directory->outputs : 0;
    struct sfs_holding *copy = sfs_calloc(*count, sizeof *copy, err);
    if (!copy || !directory)
        return copy;
    struct sfs_row_position at = sfs_output_table_seek(&holdings->table, directory->least_attempt);
    for (size_t copied = 0; copied < *count;) {
        const struct sfs_output_row *row = sfs_output_table_next(&holdings->table, &at);
        if (row->group->directory == directory)
            copy[copied++] = holding_of(row);
    }
    return copy;
}

static int by_shuffle(const struct directory *left, const struct directory *right)
{
    return (left->shuffle > right->shuffle) - (left->shuffle < right->shuffle);
}

/* Each directory is given its part of the copy, since qsort would take as much memory again. */
static struct sfs_holding *copy_all(struct sfs_holdings *holdings, size_t *count,
                                    struct sfs_error *err)
{
    HASH_SORT(holdings->directories, by_shuffle);
    *count = 0;
    for (const struct directory *each = holdings->directories; each; each = each->hh.next)
        *count += each->outputs;
    struct sfs_holding *copy = sfs_calloc(*count, sizeof *copy, err), *part = copy;
    if (!copy)
        return NULL;
    for (struct directory *each = holdings->directories; each; each = each->hh.next) {
        each->next_copied = part;
        part += each->outputs;
    }
    struct sfs_row_position at = {0};
    for (const struct sfs_output_row *row; (row = sfs_output_table_next(&holdings->table, &at));)
        *row->group->directory->next_copied++ = holding_of(row);
    return copy;
}

struct sfs_holding *sfs_holdings_copy(struct sfs_store *store, uint64_t shuffle, size_t *count,
                                      struct sfs_error *err)
{
    struct sfs_holdings *holdings = store->holdings;
    SFS_LOCKED(&holdings->lock);
    return shuffle == SFS_ALL_SHUFFLES
               ? copy_all(holdings, count, err)
               : copy_directory(holdings, find_directory(holdings, shuffle), count, err);
}
