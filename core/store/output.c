#include "store/output.h"

#include "base/io.h"
#include "store/holdings.h"
#include "store/merge_queue.h"
#include "store/paths.h"

/* Beyond this many files, one sync of the whole filesystem is quicker than one for each. */
enum { MOST_SEPARATE_SYNCS = 16, VECTOR_SIZE = 256 };
/* The list of frames exists twice while it is put in order, written or read. */
enum { MEMORY_PER_FRAME = 88 };
/* An index and a side file that are larger than this wait their turn, like merges. */
#define SMALL_DESCRIPTION (512 * SFS_KIB)

static struct sfs_path path_of_block(const struct sfs_side_file *side, uint32_t partition)
{
    return sfs_path_of(sfs_file_of_block(side, partition));
}

static struct sfs_path path_of_own(const struct sfs_side_file *side, enum sfs_file_kind kind)
{
    return sfs_path_of(sfs_file_of_map(side->shuffle, side->attempt, kind));
}

struct sfs_output *sfs_output_new(struct sfs_store *store, const struct sfs_side_file *side,
                                  struct sfs_claim *claim, struct sfs_error *err)
{
    struct sfs_output *output = sfs_calloc(1, sizeof *output, err);
    if (!output)
        return NULL;
    *output = (struct sfs_output){.store = store, .claim = claim, .side = *side, .data_fd = -1};
    struct sfs_holding holding = {
        .shuffle = side->shuffle, .attempt = side->attempt, .pending = true};
    size_t files = side->layout == SFS_LAYOUT_JOINED ? 1 : side->partitions;
    if (!(output->ends = sfs_calloc(files, sizeof *output->ends, err)) ||
        sfs_holding_add(store, holding, &output->side, err) < 0) {
        free(output->ends);
        free(output);
        return NULL;
    }
    return output;
}

int sfs_output_check_frames(const struct sfs_output *output, uint64_t frames, struct sfs_error *err)
{
    size_t most = (sfs_budget_limit(output->claim->budget) + SFS_MOST_OVERDRAFT) / MEMORY_PER_FRAME;
    if (frames <= most)
        return 0;
    return SFS_FAIL(
        err, ENOMEM,
        "the map has more than %zu frames (one for each 64 KiB of a block, or less), which is the "
        "limit for this memory budget; split it, or mount with more --memory",
        most);
}

static uint64_t next_offset(const struct sfs_side_file *side, uint32_t partition)
{
    if (side->frame_count == 0)
        return 0;
    const struct sfs_frame *last = &side->frames[side->frame_count - 1];
    return last->partition == partition ? last->raw_offset + last->raw_length : 0;
}

static int list_frame(struct sfs_output *output, struct sfs_frame frame, struct sfs_error *err)
{
    struct sfs_side_file *side = &output->side;
    SFS_TRY(sfs_output_check_frames(output, side->frame_count + 1, err));
    SFS_TRY(SFS_GROW(side->frames, output->frame_capacity, side->frame_count, err));
    if (side->layout == SFS_LAYOUT_JOINED)
        frame.raw_offset = next_offset(side, frame.partition);
    side->frames[side->frame_count++] = frame;
    size_t held = output->frame_capacity * sizeof frame;
    if (held > output->claimed) {
        sfs_claim_force(output->claim, held - output->claimed);
        output->claimed = held;
    }
    return 0;
}

/* Frames are listed before they are written, so that a failure leaves nothing unaccounted for. */
static int write_frames(struct sfs_output *output, int fd, const char *path, uint64_t *end,
                        const struct sfs_frame *frames, const char *const *stored, size_t count,
                        struct sfs_error *err)
{
    for (size_t done = 0; done < count;) {
        struct iovec vector[VECTOR_SIZE];
        int used = 0;
        uint64_t start = *end;
        for (; done < count && used < VECTOR_SIZE; done++) {
            struct sfs_frame frame = frames[done];
            frame.stored_offset = *end;
            SFS_TRY(list_frame(output, frame, err));
            *end += frame.stored_length;
            if (used > 0 && stored[done - 1] + frames[done - 1].stored_length == stored[done])
                vector[used - 1].iov_len += frame.stored_length;
            else
                vector[used++] = (struct iovec){(void *)stored[done], frame.stored_length};
        }
        SFS_TRY(sfs_write_vector_at(fd, vector, used, start, path, err));
    }
    return 0;
}

/* A block's file is opened for each write, so that no number of partitions runs out of them. */
static int append_to_block(struct sfs_output *output, const struct sfs_frame *frames,
                           const char *const *stored, size_t count, struct sfs_error *err)
{
    struct sfs_path path = path_of_block(&output->side, frames->partition);
    SFS_AUTO_FD int fd = sfs_open(output->store->shuffles_fd, path.text, O_WRONLY | O_CREAT, err);
    SFS_TRY(fd);
    uint64_t *end = &output->ends[frames->partition];
    if (*end == 0 && output->side.layout == SFS_LAYOUT_CONSOLIDATED)
        SFS_TRY(sfs_file_size(fd, path.text, end, err));
    SFS_TRY(write_frames(output, fd, path.text, end, frames, stored, count, err));
    return sfs_close_written(&fd, path.text, err);
}

int sfs_output_append(struct sfs_output *output, const struct sfs_frame *frames,
                      const char *const *stored, size_t count, struct sfs_error *err)
{
    if (output->side.layout == SFS_LAYOUT_JOINED && count > 0) {
        struct sfs_path path = path_of_block(&output->side, 0);
        if (output->data_fd < 0)
            SFS_TRY(output->data_fd = sfs_open(output->store->shuffles_fd, path.text,
                                               O_WRONLY | O_CREAT | O_EXCL, err));
        return write_frames(output, output->data_fd, path.text, output->ends, frames, stored, count,
                            err);
    }
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && frames[end].partition == frames[first].partition)
            end++;
        SFS_TRY(append_to_block(output, frames + first, stored + first, end - first, err));
    }
    return 0;
}

static void order_frames(struct sfs_side_file *side)
{
    if (side->layout != SFS_LAYOUT_JOINED && side->frame_count > 0)
        qsort(side->frames, side->frame_count, sizeof *side->frames, sfs_frame_compare);
}

static int write_file(struct sfs_output *output, enum sfs_file_kind kind,
                      const struct sfs_buffer *content, struct sfs_error *err)
{
    SFS_TRY(sfs_buffer_check(content, err));
    struct sfs_path path = path_of_own(&output->side, kind);
    SFS_AUTO_FD int fd =
        sfs_open(output->store->shuffles_fd, path.text, O_WRONLY | O_CREAT | O_EXCL, err);
    SFS_TRY(fd);
    SFS_TRY(sfs_write_at(fd, content->bytes, content->length, 0, path.text, err));
    return sfs_close_written(&fd, path.text, err);
}

static int write_index(struct sfs_output *output, struct sfs_error *err)
{
    struct sfs_side_file *side = &output->side;
    SFS_AUTO_BUFFER struct sfs_buffer index = {0};
    if (!sfs_buffer_room(&index, 8 * (side->partitions + 1)))
        return SFS_FAIL_MEMORY(err);
    uint64_t offset = 0;
    for (size_t partition = 0, frame = 0; partition <= side->partitions; partition++) {
        sfs_store_be64(index.bytes + 8 * partition, offset);
        for (; frame < side->frame_count && side->frames[frame].partition == partition; frame++)
            offset += side->frames[frame].stored_length;
    }
    index.length = 8 * (side->partitions + 1);
    side->index_hash = sfs_hash(index.bytes, index.length);
    return write_file(output, SFS_FILE_INDEX, &index, err);
}

static int sync_files(struct sfs_output *output, struct sfs_error *err)
{
    const struct sfs_side_file *side = &output->side;
    int directory = output->store->shuffles_fd;
    size_t files = 0;
    for (size_t first = 0; first < side->frame_count;
         first = sfs_side_file_end_of_file(side, first)) {
        if (++files == MOST_SEPARATE_SYNCS && syncfs(directory) < 0)
            return SFS_FAIL_ERRNO(err, "cannot sync the store");
        /* Even after syncfs: only this reports the failure of this file's own write-back. */
        SFS_TRY(
            sfs_sync_path(directory, path_of_block(side, side->frames[first].partition).text, err));
    }
    if (side->layout == SFS_LAYOUT_JOINED)
        SFS_TRY(sfs_sync_path(directory, path_of_own(side, SFS_FILE_INDEX).text, err));
    SFS_TRY(sfs_sync_path(directory, path_of_own(side, SFS_FILE_SIDE).text, err));
    SFS_TRY(sfs_sync_path(directory, sfs_path_of_shuffle(side->shuffle).text, err));
    return sfs_sync(directory, "shuffles", err);
}

static int write_description(struct sfs_output *output, struct sfs_error *err)
{
    struct sfs_side_file *side = &output->side;
    order_frames(side);
    if (side->layout == SFS_LAYOUT_JOINED)
        SFS_TRY(write_index(output, err));
    SFS_AUTO_BUFFER struct sfs_buffer encoded = {0};
    sfs_side_file_encode(side, &encoded);
    return write_file(output, SFS_FILE_SIDE, &encoded, err);
}

static int write_description_in_turn(struct sfs_output *output, struct sfs_error *err)
{
    size_t size = 8 * output->side.partitions + output->side.frame_count * sizeof(struct sfs_frame);
    if (size <= SMALL_DESCRIPTION)
        return write_description(output, err);
    sfs_budget_begin_merge(output->claim->budget);
    sfs_claim_force(output->claim, size);
    int result = write_description(output, err);
    sfs_claim_return(output->claim, size);
    sfs_budget_end_merge(output->claim->budget);
    return result;
}

int sfs_output_finish(struct sfs_output *output, const char *name, struct sfs_digest digest,
                      bool sync, struct sfs_error *err)
{
    struct sfs_side_file *side = &output->side;
    sfs_name_copy(side->name, name);
    side->digest = digest;
    if (output->data_fd >= 0)
        SFS_TRY(sfs_close_written(&output->data_fd, path_of_block(side, 0).text, err));
    SFS_TRY(write_description_in_turn(output, err));
    if (sync)
        SFS_TRY(sync_files(output, err));
    output->is_finished = true;
    output->is_durable = sync;
    return 0;
}

void sfs_output_close(struct sfs_output *output, bool keep)
{
    if (!output)
        return;
    sfs_scope_close(&output->data_fd);
    if (keep) {
        sfs_holding_keep(output->store, output->side.attempt);
        if (output->is_finished && sfs_is_worth_merging(&output->side))
            sfs_holding_offer(output->store, output->side.attempt, output->is_durable);
    } else {
        order_frames(&output->side);
        sfs_holding_drop(output->store, output->side.attempt, &output->side);
    }
    sfs_claim_return(output->claim, output->claimed);
    sfs_side_file_free(&output->side);
    free(output->ends);
    free(output);
}
