#include "store/finder.h"

#include "store/damage.h"
#include "store/holdings.h"

#include <inttypes.h>

void sfs_finder_clear(struct sfs_finder *finder)
{
    if (!finder->table)
        return;
    sfs_page_release(finder->table, SFS_TAKE(finder->page));
    sfs_table_release(SFS_TAKE(finder->table));
}

static bool find_member(struct sfs_finder *finder, uint64_t attempt)
{
    const struct sfs_table *table = finder->table;
    if (finder->member + 1 < table->member_count && table->attempts[finder->member + 1] == attempt)
        finder->member++;
    else if (table->attempts[finder->member] != attempt)
        finder->member = sfs_table_member(table, attempt);
    return finder->member < table->member_count;
}

int sfs_finder_open(struct sfs_finder *finder, uint64_t attempt, struct sfs_error *err)
{
    if (finder->table && find_member(finder, attempt))
        return 0;
    for (;;) {
        sfs_finder_clear(finder);
        struct sfs_table_id id = sfs_object_id(finder->bucket, finder->shuffle, attempt);
        if (!finder->bucket)
            SFS_TRY(sfs_holding_locate(finder->store, finder->shuffle, attempt, &id, err));
        finder->member = 0;
        if ((finder->table = sfs_table_get(finder->store, id, finder->wait, err))) {
            if (find_member(finder, attempt))
                return 0;
            sfs_finder_clear(finder);
            sfs_error_set(err, EIO, "its merged file has been replaced");
        }
        SFS_TRY(sfs_blame(finder->store, id, attempt, SFS_FAULT_IN_TABLE, err));
    }
}

static bool is_on_page(const struct sfs_finder *finder, struct sfs_spot spot)
{
    const struct sfs_outline *outline = &finder->table->outline;
    const struct sfs_mark *mark = &outline->marks[finder->page_index];
    return sfs_starts_by(mark->partition, mark->raw_offset, spot) &&
           (finder->page_index + 1 == sfs_page_count(outline->frame_count) ||
            !sfs_starts_by(mark[1].partition, mark[1].raw_offset, spot));
}

static bool is_last_to_start_by(const struct sfs_page *page, size_t index, struct sfs_spot spot)
{
    const struct sfs_frame *frames = page->frames;
    return index < page->count &&
           sfs_starts_by(frames[index].partition, frames[index].raw_offset, spot) &&
           (index + 1 == page->count ||
            !sfs_starts_by(frames[index + 1].partition, frames[index + 1].raw_offset, spot));
}

/* Gives the last frame of the block that starts by the spot, or NULL. */
static int search_table(struct sfs_finder *finder, struct sfs_spot spot,
                        const struct sfs_frame **frame, struct sfs_error *err)
{
    const struct sfs_table *table = finder->table;
    *frame = NULL;
    if (spot.partition >= table->partitions)
        return 0;
    spot.partition = spot.partition << table->member_bits | (uint32_t)finder->member;
    if (!finder->page || !is_on_page(finder, spot)) {
        size_t pages = sfs_marks_search(&table->outline, spot);
        if (pages == 0)
            return 0;
        sfs_page_release(table, finder->page);
        finder->page_index = pages - 1;
        if (!(finder->page = sfs_table_page(table, finder->page_index, finder->wait, err)))
            return -1;
    }
    const struct sfs_page *page = finder->page;
    if (!is_last_to_start_by(page, ++finder->frame_index, spot))
        finder->frame_index = sfs_frames_search(page->frames, page->count, spot) - 1;
    if (page->frames[finder->frame_index].partition == spot.partition)
        *frame = &page->frames[finder->frame_index];
    return 0;
}

static int search(struct sfs_finder *finder, uint64_t attempt, struct sfs_spot spot,
                  const struct sfs_frame **frame, struct sfs_error *err)
{
    for (;;) {
        SFS_TRY(sfs_finder_open(finder, attempt, err));
        if (search_table(finder, spot, frame, err) == 0)
            return 0;
        struct sfs_table_id tried = finder->table->id;
        sfs_finder_clear(finder);
        SFS_TRY(sfs_blame(finder->store, tried, attempt, SFS_FAULT_IN_TABLE, err));
    }
}

int sfs_finder_measure(struct sfs_finder *finder, uint64_t attempt, uint32_t partition,
                       uint64_t *length, struct sfs_error *err)
{
    const struct sfs_frame *last;
    SFS_TRY(search(finder, attempt, (struct sfs_spot){partition, UINT64_MAX}, &last, err));
    *length = last ? last->raw_offset + last->raw_length : 0;
    return 0;
}

int sfs_finder_frame(struct sfs_finder *finder, struct sfs_block_request *request,
                     struct sfs_progress at, struct sfs_frame *frame, struct sfs_span *span,
                     struct sfs_error *err)
{
    const struct sfs_piece *piece = &request->pieces[request->culprit = at.piece];
    struct sfs_spot spot = {piece->partition, piece->offset + at.covered};
    const struct sfs_frame *found;
    SFS_TRY(search(finder, piece->attempt, spot, &found, err));
    if (!found || spot.offset - found->raw_offset >= found->raw_length)
        return SFS_FAIL(err, EINVAL,
                        "block %u of attempt %" PRIu64 " ends before the bytes asked for",
                        piece->partition, piece->attempt);
    *frame = *found;
    frame->partition = piece->partition;
    *span = (struct sfs_span){sfs_table_file_of_block(finder->table, piece->partition),
                              frame->stored_offset, frame->stored_length, .piece = at.piece};
    return 0;
}

int sfs_finder_blame(struct sfs_finder *finder, struct sfs_block_request *request,
                     const struct sfs_span *span, struct sfs_error *err)
{
    uint64_t attempt = request->pieces[request->culprit = span->piece].attempt;
    struct sfs_table_id tried = {span->file.volume, finder->shuffle, attempt};
    enum sfs_fault fault = SFS_FAULT_IN_FRAMES;
    if (span->file.kind == SFS_FILE_MERGED && !finder->bucket) {
        tried.attempt = span->file.owner;
        tried.generation = span->file.number;
        /* If the file is cut or gone, all its maps should be written again at once. */
        SFS_AUTO_FREE struct sfs_member *members = NULL;
        struct sfs_error why;
        SFS_AUTO_TABLE struct sfs_table *afresh =
            sfs_table_load(finder->store, tried, &members, NULL, &why);
        fault = !afresh && sfs_is_damage(&why) ? SFS_FAULT_IN_TABLE : fault;
    }
    sfs_finder_clear(finder);
    return sfs_blame(finder->store, tried, attempt, fault, err);
}

int sfs_finder_read(struct sfs_finder *finder, struct sfs_block_request *request,
                    struct sfs_span *spans, size_t count, struct sfs_error *err)
{
    return sfs_spans_read(finder->store, spans, count, finder->wait, err) == 0
               ? 0
               : sfs_finder_blame(finder, request, spans, err);
}
