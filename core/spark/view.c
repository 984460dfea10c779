#include "spark/view.h"

#include "base/log.h"
#include "base/text.h"
#include "model/status_text.h"
#include "spark/output.h"

#include <inttypes.h>

enum { CACHE_SHARE = 4 /* of the budget */ };

struct sfs_spark_view {
    struct sfs_budget *budget;
    struct sfs_spark_catalog *catalog;
    struct sfs_cache *layouts;
    struct sfs_claim reads;
    struct sfs_scratch_space *scratch;
};

struct sfs_spark_file {
    struct sfs_spark_view *view;
    struct sfs_spark_layout *layout;
    struct sfs_scratch decoded;
};

struct sfs_spark_view *sfs_spark_view_new(struct sfs_scratch_space *scratch,
                                          struct sfs_budget *budget, const char *directory,
                                          struct sfs_error *err)
{
    struct sfs_spark_view *view = sfs_calloc(1, sizeof *view, err);
    if (!view)
        return NULL;
    view->budget = budget;
    view->scratch = scratch;
    sfs_claim_open(&view->reads, budget);
    if ((view->layouts = sfs_cache_new(sfs_budget_limit(budget) / CACHE_SHARE, budget, err)) &&
        (view->catalog =
             sfs_spark_catalog_new(directory, scratch->disks->each[0]->fd, budget, err)) &&
        sfs_spark_catalog_scan(view->catalog, err) == 0)
        return view;
    sfs_spark_view_free(view);
    return NULL;
}

void sfs_spark_view_free(struct sfs_spark_view *view)
{
    if (!view)
        return;
    sfs_spark_catalog_free(view->catalog);
    sfs_cache_free(view->layouts);
    sfs_claim_close(&view->reads);
    free(view);
}

static int open_as_scanned(struct sfs_spark_view *view, struct sfs_spark_map_id id,
                           struct sfs_spark_output *output, struct sfs_error *err)
{
    sfs_spark_output_close(output);
    output->budget = view->budget;
    SFS_TRY(sfs_spark_catalog_find(view->catalog, id, &output->paths, err));
    return sfs_spark_output_open(output, view->layouts, err);
}

/* Only a new scan tells a missing or damaged map from one that the last scan saw half made. */
static int open_output(struct sfs_spark_view *view, struct sfs_spark_map_id id,
                       struct sfs_spark_output *output, struct sfs_error *err)
{
    struct sfs_error ignored;
    SFS_TRY(sfs_spark_catalog_freshen(view->catalog, err));
    if (open_as_scanned(view, id, output, &ignored) == 0)
        return 0;
    SFS_TRY(sfs_spark_catalog_scan(view->catalog, err));
    return open_as_scanned(view, id, output, err);
}

static int open_version(struct sfs_spark_view *view, struct sfs_spark_block_id id,
                        struct sfs_spark_output *output, struct sfs_error *err)
{
    if (open_output(view, id.map, output, err) < 0) {
        if (err->code == ENOENT)
            err->code = ESTALE;
        return -1;
    }
    if (output->layout->version != id.version)
        return SFS_FAIL(err, ESTALE, "%s has been replaced", output->paths.index);
    return id.partition < output->layout->partitions
               ? 0
               : SFS_FAIL(err, ENOENT, "the shuffle has no such partition");
}

/* The reader sees only EIO. */
static int log_damage(const struct sfs_error *err)
{
    if (err->code == EIO)
        sfs_log("%s", err->message);
    return -1;
}

int sfs_spark_list_shuffles(struct sfs_spark_view *view, struct sfs_spark_ids *ids,
                            struct sfs_error *err)
{
    SFS_TRY(sfs_spark_catalog_scan(view->catalog, err));
    return sfs_spark_catalog_shuffles(view->catalog, ids, err);
}

int sfs_spark_list_maps(struct sfs_spark_view *view, uint64_t shuffle, sfs_spark_map_fn *visit,
                        void *context, struct sfs_error *err)
{
    SFS_AUTO_SPARK_IDS struct sfs_spark_ids maps = {0};
    SFS_TRY(sfs_spark_catalog_scan(view->catalog, err));
    SFS_TRY(sfs_spark_catalog_maps(view->catalog, shuffle, &maps, err));
    SFS_AUTO_SPARK_OUTPUT struct sfs_spark_output output = SFS_SPARK_NO_OUTPUT;
    for (size_t i = 0; i < maps.count; i++) {
        struct sfs_spark_map_id id = {shuffle, maps.items[i]};
        struct sfs_error why;
        if (open_as_scanned(view, id, &output, &why) == 0 || why.code != ENOENT)
            SFS_TRY(visit(context, id.map, output.layout ? output.layout->version : 0, err));
    }
    return 0;
}

int sfs_spark_find_shuffle(struct sfs_spark_view *view, uint64_t shuffle, struct sfs_error *err)
{
    SFS_TRY(sfs_spark_catalog_freshen(view->catalog, err));
    if (sfs_spark_catalog_has(view->catalog, shuffle))
        return 0;
    SFS_TRY(sfs_spark_catalog_scan(view->catalog, err));
    return sfs_spark_catalog_has(view->catalog, shuffle)
               ? 0
               : SFS_FAIL(err, ENOENT, "Spark has no shuffle %" PRIu64, shuffle);
}

int sfs_spark_examine_map(struct sfs_spark_view *view, struct sfs_spark_map_id id,
                          struct sfs_spark_map_facts *facts, struct sfs_error *err)
{
    SFS_AUTO_SPARK_OUTPUT struct sfs_spark_output output = SFS_SPARK_NO_OUTPUT;
    if (open_output(view, id, &output, err) < 0)
        return log_damage(err);
    *facts = (struct sfs_spark_map_facts){output.layout->version, output.layout->partitions};
    return 0;
}

int sfs_spark_examine_block(struct sfs_spark_view *view, struct sfs_spark_block_id id,
                            uint64_t *size, uint64_t *time_ns, const struct sfs_wait *wait,
                            struct sfs_error *err)
{
    SFS_AUTO_SPARK_OUTPUT struct sfs_spark_output output = SFS_SPARK_NO_OUTPUT;
    output.layout = sfs_spark_layout_find(view->layouts, id.version);
    bool measured = output.layout && id.partition < output.layout->partitions &&
                    output.layout->blocks[id.partition].size > 0;
    if ((!measured && open_version(view, id, &output, err) < 0) ||
        sfs_spark_output_measure(&output, id.partition, size, wait, err) < 0)
        return log_damage(err);
    *time_ns = output.layout->time_ns;
    return 0;
}

struct sfs_spark_file *sfs_spark_file_open(struct sfs_spark_view *view,
                                           struct sfs_spark_block_id id,
                                           const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_spark_file *file = sfs_calloc(1, sizeof *file, err);
    if (!file)
        return NULL;
    *file = (struct sfs_spark_file){.view = view, .decoded = SFS_SCRATCH(view->scratch)};
    SFS_AUTO_SPARK_OUTPUT struct sfs_spark_output output = SFS_SPARK_NO_OUTPUT;
    if (open_version(view, id, &output, err) < 0 ||
        sfs_spark_output_decode(&output, id.partition, &file->decoded, wait, err) < 0 ||
        sfs_scratch_close(&file->decoded, err) < 0) {
        (void)log_damage(err);
        sfs_spark_file_close(file);
        return NULL;
    }
    file->layout = SFS_TAKE(output.layout);
    return file;
}

int sfs_spark_file_read(struct sfs_spark_file *file, struct sfs_read read, struct sfs_error *err)
{
    /* Once the bytes are delivered, another thread may close the file. */
    struct sfs_claim *reads = &file->view->reads;
    const struct sfs_scratch *decoded = &file->decoded;
    struct iovec part = {NULL, MIN(read.length, decoded->size - MIN(read.offset, decoded->size))};
    if (part.iov_len == 0)
        return read.deliver(read.context, &part, 0, err);
    if (!(part.iov_base = sfs_claim_alloc(reads, read.length, err)))
        return -1;
    int result = sfs_scratch_read_shared(decoded, part.iov_base, part.iov_len, read.offset, err)
                     ?: read.deliver(read.context, &part, 1, err);
    sfs_claim_free(reads, part.iov_base, read.length);
    return result;
}

void sfs_spark_file_close(struct sfs_spark_file *file)
{
    sfs_scratch_remove(&file->decoded);
    if (file->layout)
        sfs_cache_release(&file->layout->cached);
    free(file);
}

struct tally {
    struct sfs_sizes sums; /* with a place for every partition */
    uint64_t maps, stored_bytes;
    json_t *lost;
    struct sfs_error last_error;
};

static void tally_free(struct tally *tally)
{
    sfs_sizes_free(&tally->sums);
    json_decref(tally->lost);
}

/* Adds all of a map or nothing. */
static int add_map(struct tally *tally, struct sfs_spark_output *output,
                   const struct sfs_wait *wait, struct sfs_error *err)
{
    const struct sfs_spark_layout *layout = output->layout;
    struct sfs_sizes *sums = &tally->sums;
    if (layout->damaged)
        return SFS_FAIL(err, EIO, "the map of %s has a damaged block", output->paths.index);
    if (sums->count == 0) {
        if (!(sums->blocks = sfs_calloc(layout->partitions, sizeof *sums->blocks, err)))
            return -1;
        for (; sums->count < layout->partitions; sums->count++)
            sums->blocks[sums->count].partition = (uint32_t)sums->count;
    }
    if (layout->partitions != sums->count)
        return SFS_FAIL(err, EIO, "%s has %u partitions, and other maps have %zu",
                        output->paths.index, layout->partitions, sums->count);
    uint64_t size;
    for (uint32_t partition = 0; partition < layout->partitions; partition++)
        SFS_TRY(sfs_spark_output_measure(output, partition, &size, wait, err));
    for (uint32_t partition = 0; partition < layout->partitions; partition++)
        sums->blocks[partition].bytes += layout->blocks[partition].size - 1;
    tally->stored_bytes += layout->blocks[layout->partitions].start;
    return 0;
}

static int count_map(struct sfs_spark_view *view, struct sfs_spark_map_id id, struct tally *tally,
                     const struct sfs_wait *wait, struct sfs_error *err)
{
    SFS_AUTO_SPARK_OUTPUT struct sfs_spark_output output = SFS_SPARK_NO_OUTPUT;
    struct sfs_error why;
    if (open_as_scanned(view, id, &output, &why) < 0 || add_map(tally, &output, wait, &why) < 0) {
        if (why.code == ENOENT)
            return 0;
        if (why.code != EIO) {
            *err = why;
            return -1;
        }
        tally->last_error = why;
        if (json_array_append_new(tally->lost, json_sprintf("%" PRIu64, id.map)) < 0)
            return SFS_FAIL_MEMORY(err);
    }
    tally->maps++;
    return 0;
}

/* Only Spark's driver knows how many maps there will be, so the state is never `complete`. */
int sfs_spark_report(struct sfs_spark_view *view, uint64_t shuffle, struct sfs_buffer *out,
                     const struct sfs_wait *wait, struct sfs_error *err)
{
    SFS_AUTO_SPARK_IDS struct sfs_spark_ids maps = {0};
    SFS_TRY(sfs_spark_catalog_scan(view->catalog, err));
    SFS_TRY(sfs_spark_catalog_maps(view->catalog, shuffle, &maps, err));
    SFS_AUTO(tally_free) struct tally tally = {.lost = json_array()};
    for (size_t i = 0; i < maps.count; i++)
        SFS_TRY(
            count_map(view, (struct sfs_spark_map_id){shuffle, maps.items[i]}, &tally, wait, err));
    bool degraded = json_array_size(tally.lost) > 0;
    json_t *status =
        json_pack("{ss ss si sn sI s[] sO s[] si so sI}", "state", degraded ? "degraded" : "open",
                  "source", "spark", "generation", 0, "maps_expected", "maps_committed",
                  (json_int_t)tally.maps, "failed", "lost", tally.lost, "drafts", "spills", 0,
                  "last_error", degraded ? sfs_json_text(tally.last_error.message) : json_null(),
                  "stored_bytes", (json_int_t)tally.stored_bytes);
    SFS_AUTO_BUFFER struct sfs_buffer head = {0};
    SFS_AUTO_BUFFER struct sfs_buffer sizes = {0};
    SFS_TRY(sfs_json_dump(status, &head, err));
    head.length -= strlen("}\n");
    sfs_sizes_encode(&tally.sums, &sizes);
    struct sfs_status_text text = {sfs_buffer_slice(&head), sfs_buffer_slice(&sizes),
                                   (uint32_t)tally.sums.count};
    sfs_status_text_read(&text, 0, SIZE_MAX, out);
    return sfs_buffer_check(&sizes, err) ?: sfs_buffer_check(out, err);
}
