#include "store/merge.h"

#include "store/deletion.h"
#include "store/holdings.h"
#include "store/merge_queue.h"
#include "store/merge_source.h"

/* The sources share this much for their bytes: an eighth of the budget, within these limits. */
#define LEAST_BUFFERS (2 * SFS_MIB)
#define MOST_BUFFERS (8 * SFS_MIB)
#define LARGEST_BUFFER (256 * SFS_KIB)
enum { SHORT_PAUSE_MS = 500, LONG_PAUSE_MS = 30000 };

struct merge {
    struct sfs_store *store;
    const struct sfs_wait *wait;
    struct sfs_merge_order order;
    struct sfs_merge_source sources[SFS_MOST_MEMBERS];
    size_t source_count;
    int places[SFS_MOST_MEMBERS]; /* of the sources' members, one after another */
    struct sfs_merged_head head;
    struct sfs_table_id id;
};

static int by_name(const void *a, const void *b)
{
    const struct sfs_merge_source *left = a, *right = b;
    return strverscmp(left->members->name, right->members->name);
}

/* Maps that do not fit are left for the next merge. */
static int open_maps(struct merge *merge, struct sfs_error *err)
{
    const struct sfs_merge_order *order = &merge->order;
    uint64_t bytes = 0, frames = 0;
    for (size_t i = 0; i < order->count; i++) {
        struct sfs_merge_source *source = &merge->sources[i];
        struct sfs_table_id id = {&order->disk->volume, order->shuffle, order->attempts[i]};
        SFS_TRY(sfs_merge_source_open(source, merge->store, id, id.attempt, err));
        bytes += source->members->stored_bytes;
        frames += source->members->frame_count;
        if (i > 0 && (bytes > SFS_MOST_MERGED_BYTES || frames > SFS_MOST_MERGED_FRAMES)) {
            sfs_merge_source_close(source);
            break;
        }
        merge->source_count++;
    }
    qsort(merge->sources, merge->source_count, sizeof *merge->sources, by_name);
    return 0;
}

static int open_sources(struct merge *merge, struct sfs_error *err)
{
    const struct sfs_merge_order *order = &merge->order;
    if (!order->rewritten.generation)
        return open_maps(merge, err);
    SFS_TRY(sfs_merge_source_open(merge->sources, merge->store, order->rewritten,
                                  order->attempts[0], err));
    merge->source_count = 1;
    return 0;
}

static bool is_ordered(const struct sfs_merge_order *order, uint64_t attempt)
{
    for (size_t i = 0; i < order->count; i++)
        if (order->attempts[i] == attempt)
            return true;
    return false;
}

static int describe(struct merge *merge, struct sfs_error *err)
{
    struct sfs_merged_head *head = &merge->head;
    const struct sfs_table *first = merge->sources->table;
    *head =
        (struct sfs_merged_head){first->id.shuffle, first->id.generation + 1, first->partitions};
    memcpy(head->codec, first->codec, sizeof head->codec);
    if (!(head->members = sfs_calloc(SFS_MOST_MEMBERS, sizeof *head->members, err)))
        return -1;
    int *place = merge->places;
    for (size_t i = 0; i < merge->source_count; i++) {
        struct sfs_merge_source *source = &merge->sources[i];
        source->places = place;
        for (size_t member = 0; member < source->table->member_count; member++) {
            bool stays = is_ordered(&merge->order, source->members[member].attempt);
            *place++ = stays ? (int)head->member_count : SFS_LEFT_OUT;
            if (stays)
                head->members[head->member_count++] = source->members[member];
        }
    }
    if (merge->order.rewritten.generation && head->member_count != merge->order.count)
        return SFS_FAIL(err, EIO, "a merged file has been replaced");
    merge->id = (struct sfs_table_id){first->id.volume, head->shuffle, head->members->attempt,
                                      (uint32_t)head->generation};
    return 0;
}

/* A merge can wait, so it leaves writers at least as much room as it takes. */
static int check_room(const struct merge *merge, struct sfs_error *err)
{
    if (sfs_disk_space(merge->order.disk).room / 2 < sfs_merged_file_length(&merge->head))
        return SFS_FAIL(err, ENOSPC, "the disk is too full");
    return 0;
}

static int copy_partitions(struct merge *merge, struct sfs_merged_writer *writer,
                           struct sfs_error *err)
{
    for (uint32_t partition = 0, next; partition != SFS_SOURCE_ENDED; partition = next) {
        if (sfs_wait_cancelled(merge->wait))
            return SFS_FAIL(err, EINTR, "interrupted");
        next = SFS_SOURCE_ENDED;
        for (size_t i = 0; i < merge->source_count; i++) {
            struct sfs_merge_source *source = &merge->sources[i];
            if (source->partition == partition)
                SFS_TRY(sfs_merge_source_copy(source, writer, err));
            next = MIN(next, source->partition);
        }
    }
    return 0;
}

static int fill(struct merge *merge, struct sfs_volume_file *file, struct sfs_error *err)
{
    struct sfs_budget *budget = merge->store->options.budget;
    size_t share =
        MIN(MAX(sfs_budget_limit(budget) / 8, LEAST_BUFFERS), MOST_BUFFERS) / merge->source_count;
    size_t size = sizeof(struct sfs_merged_writer), for_pages = 0;
    for (size_t i = 0; i < merge->source_count; i++) {
        struct sfs_merge_source *source = &merge->sources[i];
        size += source->buffer_size = MIN(MIN(share, LARGEST_BUFFER), source->table->data_length);
        for_pages +=
            sfs_page_frames(source->table->outline.frame_count, 0) * sizeof(struct sfs_frame);
    }
    SFS_AUTO(sfs_claim_close) struct sfs_claim claim = {0};
    sfs_claim_open(&claim, budget);
    sfs_claim_force(&claim, for_pages);
    struct sfs_merged_writer *writer = sfs_claim_alloc(&claim, size, err);
    if (!writer)
        return -1;
    char *buffer = (char *)(writer + 1);
    for (size_t i = 0; i < merge->source_count; buffer += merge->sources[i++].buffer_size)
        merge->sources[i].buffer = buffer;
    bool succeeded = sfs_merged_writer_start(writer, file, &merge->head, err) == 0 &&
                     check_room(merge, err) == 0 && copy_partitions(merge, writer, err) == 0 &&
                     sfs_merged_writer_finish(writer, err) == 0;
    sfs_claim_free(&claim, writer, size);
    return succeeded ? 0 : -1;
}

static int write_and_rename(struct merge *merge, const char *temporary, const char *path,
                            struct sfs_error *err)
{
    struct sfs_volume *volume = merge->id.volume;
    SFS_AUTO_VOLUME_FILE struct sfs_volume_file *file =
        sfs_volume_open(volume, temporary, SFS_OPEN_REPLACE, err);
    if (!file || fill(merge, file, err) < 0)
        return -1;
    if (merge->order.durable)
        SFS_TRY(sfs_volume_sync(volume, temporary, err));
    SFS_TRY(sfs_volume_finish(&file, err));
    SFS_TRY(sfs_disk_rename(merge->order.disk, temporary, path, err));
    return merge->order.durable
               ? sfs_volume_sync(volume, sfs_path_of_shuffle(merge->id.shuffle).text, err)
               : 0;
}

static void delete_sources(const struct merge *merge)
{
    for (size_t i = 0; i < merge->source_count; i++) {
        const struct sfs_table *table = merge->sources[i].table;
        struct sfs_side_file side = {.frame_count = table->outline.frame_count,
                                     .shuffle = table->id.shuffle,
                                     .attempt = table->id.attempt,
                                     .layout = SFS_LAYOUT_JOINED};
        if (table->id.generation)
            sfs_delete_table(merge->store, table->id, table->outline.frame_count);
        else
            sfs_delete_output(merge->store, table->id.volume, &side, false);
    }
}

static int run(struct merge *merge, struct sfs_error *err)
{
    SFS_TRY(open_sources(merge, err));
    SFS_TRY(describe(merge, err));
    /* After a power cut, a torn file of this name may still stand for other maps. */
    struct sfs_path path = sfs_path_of(sfs_file_of_table(merge->id));
    if (sfs_disk_has(merge->order.disk, path.text))
        return SFS_FAIL(err, EEXIST, "%s is there already", path.text);
    struct sfs_stored_file unfinished = sfs_file_of_table(merge->id);
    unfinished.kind = SFS_FILE_MERGING;
    struct sfs_path temporary = sfs_path_of(unfinished);
    int in_use =
        write_and_rename(merge, temporary.text, path.text, err)
            ?: sfs_merge_order_publish(merge->store, &merge->order, merge->id, &merge->head, err);
    if (in_use <= 0)
        sfs_delete_table(merge->store, merge->id, 0);
    if (in_use < 0) {
        sfs_volume_discard(merge->id.volume, temporary.text);
        return -1;
    }
    delete_sources(merge);
    return 0;
}

/* A map that is removed or damaged spoils one merge only, but a full or failing disk lasts. */
static int64_t pause_after_failure(const struct merge *merge)
{
    for (size_t i = 0; i < merge->order.count; i++) {
        struct sfs_holding holding;
        if (!sfs_holding_find(merge->store, merge->order.attempts[i], &holding) || holding.damaged)
            return SHORT_PAUSE_MS;
    }
    return LONG_PAUSE_MS;
}

int sfs_store_merge(struct sfs_store *store, const struct sfs_wait *wait, struct sfs_error *err)
{
    SFS_AUTO_FREE struct merge *merge = sfs_calloc(1, sizeof *merge, err);
    if (!merge)
        return -1;
    merge->store = store;
    merge->wait = wait;
    if (!sfs_merge_order_take(store, &merge->order))
        return 0;
    int result = run(merge, err);
    for (size_t i = 0; i < merge->source_count; i++)
        sfs_merge_source_close(&merge->sources[i]);
    sfs_merged_head_free(&merge->head);
    sfs_merge_order_end(store, &merge->order, result == 0 ? 0 : pause_after_failure(merge));
    return result == 0 ? 1 : SFS_FAIL_WITHIN(err, "cannot merge small maps");
}
