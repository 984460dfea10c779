#include "store/output.h"

#include "store/deletion.h"
#include "store/holdings.h"
#include "store/merge_queue.h"
#include "store/paths.h"

/* Beyond this many files, one sync of the whole filesystem is quicker than one for each. */
enum { MOST_SEPARATE_SYNCS = 16, VECTOR_SIZE = 256 };
/* The list of frames exists twice while it is put in order, written or read. */
enum { MEMORY_PER_FRAME = 88 };
/* An index and a side file that are larger than this wait their turn, like merges. */
#define SMALL_DESCRIPTION (512 * SFS_KIB)
#define MOVING_STEP (256 * SFS_KIB)

static struct sfs_path path_of_block(const struct sfs_side_file *side, uint32_t partition)
{
    return sfs_path_of(sfs_file_of_block(NULL, side, partition));
}

static struct sfs_path path_of_own(const struct sfs_side_file *side, enum sfs_file_kind kind)
{
    return sfs_path_of(sfs_file_of_map(NULL, side, kind));
}

struct sfs_output *sfs_output_new(struct sfs_store *store, const struct sfs_side_file *side,
                                  struct sfs_claim *claim, struct sfs_footprint *footprint,
                                  struct sfs_error *err)
{
    SFS_AUTO_FREE struct sfs_output *output = sfs_calloc(1, sizeof *output, err);
    if (!output)
        return NULL;
    *output = (struct sfs_output){store, claim, footprint, .side = *side};
    size_t files = side->layout == SFS_LAYOUT_JOINED ? 1 : side->partitions;
    return (output->ends = sfs_calloc(files, sizeof *output->ends, err)) ? SFS_TAKE(output) : NULL;
}

static int charge(struct sfs_output *output, uint64_t bytes, struct sfs_error *err)
{
    SFS_TRY(sfs_footprint_add_output(output->footprint, (int64_t)bytes, err));
    output->charged += bytes;
    return 0;
}

static int copy_data(struct sfs_output *output, struct sfs_volume_file *from, uint64_t length,
                     struct sfs_error *err)
{
    SFS_AUTO_FREE char *buffer = malloc(MOVING_STEP);
    if (!buffer)
        return SFS_FAIL_MEMORY(err);
    for (uint64_t at = 0; at < length; at += MOVING_STEP) {
        struct sfs_slice part = {buffer, MIN(length - at, MOVING_STEP)};
        SFS_TRY(sfs_volume_read(from, buffer, part.length, at, err));
        SFS_TRY(sfs_volume_write(output->data, part, at, err));
    }
    return 0;
}

/* The old data file stays open, so it can be read after its name has gone. */
static int move(struct sfs_output *output, struct sfs_disk *disk, struct sfs_error *err)
{
    if (!output->left_behind && (output->left_behind = SFS_TAKE(output->data)) &&
        output->disk->state != SFS_DISK_SOUND) {
        /* A write may have seemed to succeed, and its bytes be gone, unless a sync says otherwise.
         */
        output->is_spoiled =
            sfs_volume_sync(&output->disk->volume, output->left_behind->name, err) < 0;
        if (output->is_spoiled)
            return -1;
    }
    sfs_volume_close(SFS_TAKE(output->data));
    sfs_delete_output(output->store, &output->disk->volume, &output->side, true);
    if (disk != output->disk)
        SFS_TRY(sfs_holding_move(output->store, output->side.attempt, disk, err));
    output->disk = disk;
    struct sfs_volume_file *from = output->left_behind;
    if (from && (!(output->data = sfs_volume_open(&disk->volume, from->name, SFS_OPEN_NEW, err)) ||
                 copy_data(output, from, output->data_length, err) < 0))
        return -1;
    sfs_volume_close(SFS_TAKE(output->left_behind));
    return 0;
}

static int settle_on(struct sfs_output *output, struct sfs_disk *disk, struct sfs_error *err)
{
    if (output->disk)
        return output->disk == disk && !output->left_behind ? 0 : move(output, disk, err);
    struct sfs_holding holding = {output->side.shuffle, output->side.attempt, .pending = true};
    SFS_TRY(sfs_holding_add(output->store, disk, holding, &output->side, err));
    output->disk = disk;
    return 0;
}

/* A step that writes to the output's disk, and that may be taken again. */
typedef int step_fn(struct sfs_output *output, const void *context, struct sfs_error *err);

/* An output of the joined layout goes on elsewhere if its disk fills or fails. */
static int take_step(struct sfs_output *output, step_fn *step, const void *context, uint64_t length,
                     struct sfs_error *err)
{
    struct sfs_disks *disks = &output->store->disks;
    struct sfs_placing placing = {disks, output->disk ?: sfs_disks_choose(disks, length)};
    struct sfs_error failure;
    do {
        if (settle_on(output, placing.disk, &failure) == 0 && step(output, context, &failure) == 0)
            return 0;
        placing.may_move = !output->disk || output->side.layout == SFS_LAYOUT_JOINED;
    } while (!output->is_spoiled &&
             sfs_placing_retry(&placing, output->data_length + length, &failure));
    *err = failure;
    return -1;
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

/* Frames that lie together in one file. */
struct run {
    const struct sfs_frame *frames;
    const char *const *stored;
    size_t count;
};

static int write_run(struct sfs_volume_file *file, const struct run *run, uint64_t offset,
                     struct sfs_error *err)
{
    for (size_t done = 0; done < run->count;) {
        struct iovec vector[VECTOR_SIZE];
        int used = 0;
        uint64_t start = offset;
        for (; done < run->count && used < VECTOR_SIZE; done++) {
            size_t length = run->frames[done].stored_length;
            offset += length;
            if (used > 0 &&
                run->stored[done - 1] + run->frames[done - 1].stored_length == run->stored[done])
                vector[used - 1].iov_len += length;
            else
                vector[used++] = (struct iovec){(void *)run->stored[done], length};
        }
        SFS_TRY(file->volume->kind->write_at(file, vector, used, start, err));
    }
    return 0;
}

/* Frames are listed before they are written, so that a failure leaves nothing unaccounted for. A
 * step that is taken again has listed them already. */
static int list_run(struct sfs_output *output, const struct run *run, uint64_t *end,
                    struct sfs_error *err)
{
    for (size_t i = output->side.frame_count - output->frames_written; i < run->count; i++) {
        struct sfs_frame frame = run->frames[i];
        frame.stored_offset = *end;
        SFS_TRY(list_frame(output, frame, err));
        *end += frame.stored_length;
    }
    return 0;
}

static int append_to(struct sfs_output *output, struct sfs_volume_file *file, const struct run *run,
                     uint64_t *end, struct sfs_error *err)
{
    SFS_TRY(list_run(output, run, end, err));
    SFS_TRY(write_run(file, run, output->side.frames[output->frames_written].stored_offset, err));
    output->frames_written += run->count;
    return 0;
}

static int append_to_data(struct sfs_output *output, const void *run, struct sfs_error *err)
{
    if (!output->data &&
        !(output->data = sfs_volume_open(&output->disk->volume,
                                         path_of_block(&output->side, 0).text, SFS_OPEN_NEW, err)))
        return -1;
    SFS_TRY(append_to(output, output->data, run, output->ends, err));
    output->data_length = output->ends[0];
    return 0;
}

static int finish_file(struct sfs_output *output, struct sfs_volume_file **file,
                       struct sfs_error *err)
{
    output->is_spoiled = sfs_volume_finish(file, err) < 0;
    return output->is_spoiled ? -1 : 0;
}

/* A block's file is opened for each write, so that no number of partitions runs out of them. */
static int append_to_block(struct sfs_output *output, const void *context, struct sfs_error *err)
{
    const struct run *run = context;
    uint32_t partition = run->frames->partition;
    SFS_AUTO_VOLUME_FILE struct sfs_volume_file *file =
        sfs_volume_open(&output->disk->volume, path_of_block(&output->side, partition).text,
                        SFS_OPEN_CHANGE_OR_MAKE, err);
    if (!file)
        return -1;
    uint64_t *end = &output->ends[partition];
    if (*end == 0 && output->side.layout == SFS_LAYOUT_CONSOLIDATED)
        SFS_TRY(sfs_volume_size(file, end, err));
    return append_to(output, file, run, end, err) ?: finish_file(output, &file, err);
}

int sfs_output_append(struct sfs_output *output, const struct sfs_frame *frames,
                      const char *const *stored, size_t count, struct sfs_error *err)
{
    bool is_joined = output->side.layout == SFS_LAYOUT_JOINED;
    for (size_t first = 0, end = 0; first < count; first = end) {
        uint64_t length = 0;
        for (; end < count && (is_joined || frames[end].partition == frames[first].partition);
             end++)
            length += frames[end].stored_length;
        struct run run = {frames + first, stored + first, end - first};
        SFS_TRY(charge(output, length + run.count * SFS_FRAME_RECORD_SIZE, err));
        SFS_TRY(take_step(output, is_joined ? append_to_data : append_to_block, &run, length, err));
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
    return sfs_volume_write_file(&output->disk->volume, path_of_own(&output->side, kind).text,
                                 sfs_buffer_slice(content), err);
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
    struct sfs_volume *volume = &output->disk->volume;
    size_t files = 0;
    for (size_t first = 0; first < side->frame_count;
         first = sfs_side_file_end_of_file(side, first)) {
        if (++files == MOST_SEPARATE_SYNCS)
            SFS_TRY(sfs_disk_sync_all(output->disk, err));
        /* Even after syncfs: only this reports the failure of this file's own write-back. */
        SFS_TRY(
            sfs_volume_sync(volume, path_of_block(side, side->frames[first].partition).text, err));
    }
    if (side->layout == SFS_LAYOUT_JOINED)
        SFS_TRY(sfs_volume_sync(volume, path_of_own(side, SFS_FILE_INDEX).text, err));
    SFS_TRY(sfs_volume_sync(volume, path_of_own(side, SFS_FILE_SIDE).text, err));
    SFS_TRY(sfs_volume_sync(volume, sfs_path_of_shuffle(side->shuffle).text, err));
    return sfs_volume_sync(volume, SFS_SHUFFLES_DIRECTORY, err);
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

static int write_description_in_turn(struct sfs_output *output, const void *bytes,
                                     struct sfs_error *err)
{
    size_t size = *(const size_t *)bytes;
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
    if (side->layout == SFS_LAYOUT_JOINED)
        SFS_TRY(charge(output, 8 * (side->partitions + 1), err));
    size_t size = 8 * side->partitions + side->frame_count * sizeof(struct sfs_frame);
    SFS_TRY(take_step(output, write_description_in_turn, &size, size, err));
    if (output->data)
        SFS_TRY(finish_file(output, &output->data, err));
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
    sfs_volume_close(output->data);
    sfs_volume_close(output->left_behind);
    if (keep) {
        sfs_holding_keep(output->store, output->side.attempt,
                         sfs_footprint_hand_over(output->footprint));
        if (output->is_finished && sfs_is_worth_merging(&output->side))
            sfs_holding_offer(output->store, output->side.attempt, output->is_durable);
    } else {
        order_frames(&output->side);
        sfs_holding_drop(output->store, output->side.attempt, &output->side);
        struct sfs_error never;
        (void)sfs_footprint_add_output(output->footprint, -(int64_t)output->charged, &never);
    }
    sfs_claim_return(output->claim, output->claimed);
    sfs_side_file_free(&output->side);
    free(output->ends);
    free(output);
}
