#include "volume/scratch.h"

#include <inttypes.h>
#include <stdio.h>

/* With several disks, the next has its turn after this much. */
#define SEGMENT_SIZE (16 * SFS_MIB)

struct sfs_scratch_segment {
    struct sfs_disk *disk;
    uint64_t serial, start;
};

struct name {
    char text[48];
};

static struct name name_of(const struct sfs_scratch_segment *segment)
{
    struct name name;
    (void)snprintf(name.text, sizeof name.text, SFS_SCRATCH_DIRECTORY "/scratch-%" PRIu64,
                   segment->serial);
    return name;
}

int sfs_scratch_close(struct sfs_scratch *file, struct sfs_error *err)
{
    if (file->open && file->open_is_written)
        return sfs_volume_finish(&file->open, err);
    sfs_volume_close(SFS_TAKE(file->open));
    return 0;
}

static int open_segment(struct sfs_scratch *file, size_t index, enum sfs_open_mode mode,
                        struct sfs_error *err)
{
    if (file->open && file->open_index == index && (file->open_is_written || mode == SFS_OPEN_READ))
        return 0;
    SFS_TRY(sfs_scratch_close(file, err));
    const struct sfs_scratch_segment *segment = &file->segments[index];
    file->open_index = index;
    file->open_is_written = mode != SFS_OPEN_READ;
    file->open = sfs_volume_open(&segment->disk->volume, name_of(segment).text, mode, err);
    return file->open ? 0 : -1;
}

static bool ends_on(const struct sfs_scratch *file, const struct sfs_disk *disk)
{
    return file->count > 0 && file->segments[file->count - 1].disk == disk;
}

static int write_to(struct sfs_scratch *file, struct sfs_disk *disk, struct sfs_slice bytes,
                    struct sfs_error *err)
{
    static _Atomic uint64_t last_serial;
    if (!ends_on(file, disk)) {
        SFS_TRY(SFS_GROW(file->segments, file->capacity, file->count, err));
        file->segments[file->count++] =
            (struct sfs_scratch_segment){disk, ++last_serial, file->size};
    }
    uint64_t offset = file->size - file->segments[file->count - 1].start;
    SFS_TRY(open_segment(file, file->count - 1, offset ? SFS_OPEN_CHANGE : SFS_OPEN_REPLACE, err));
    return sfs_volume_write(file->open, bytes, offset, err);
}

static struct sfs_disk *disk_for(const struct sfs_scratch *file, size_t length)
{
    bool goes_on =
        file->count > 0 && (file->size + length) / SEGMENT_SIZE == file->size / SEGMENT_SIZE;
    return goes_on ? file->segments[file->count - 1].disk
                   : sfs_disks_choose(file->space->disks, length);
}

static void refund(struct sfs_scratch_space *space, uint64_t bytes)
{
    struct sfs_error never;
    if (bytes > 0 && space->charge)
        (void)space->charge(space, -(int64_t)bytes, &never);
}

int sfs_scratch_append(struct sfs_scratch *file, struct sfs_slice bytes, struct sfs_error *err)
{
    struct sfs_scratch_space *space = file->space;
    if (space->charge)
        SFS_TRY(space->charge(space, (int64_t)bytes.length, err));
    struct sfs_placing placing = {space->disks, disk_for(file, bytes.length), true};
    struct sfs_error failure;
    do {
        /* This failure may be that of an earlier append, so no other try can make it good. */
        if (!ends_on(file, placing.disk) && sfs_scratch_close(file, &failure) < 0)
            break;
        if (write_to(file, placing.disk, bytes, &failure) == 0) {
            file->size += bytes.length;
            return 0;
        }
    } while (sfs_placing_retry(&placing, bytes.length, &failure));
    refund(space, bytes.length);
    *err = failure;
    return -1;
}

/* The last that starts by the offset, since a write that failed may have left an empty one. */
static size_t segment_at(const struct sfs_scratch *file, uint64_t offset)
{
    size_t low = 0;
    for (size_t high = file->count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        if (file->segments[middle].start <= offset)
            low = middle;
        else
            high = middle;
    }
    return low;
}

int sfs_scratch_read(struct sfs_scratch *file, void *bytes, size_t length, uint64_t offset,
                     struct sfs_error *err)
{
    if (offset > file->size || length > file->size - offset)
        return SFS_FAIL(err, EIO, "a temporary file is damaged: it is read past its end");
    for (size_t done = 0, part; done < length; done += part) {
        size_t index = segment_at(file, offset + done);
        uint64_t end = index + 1 < file->count ? file->segments[index + 1].start : file->size;
        part = MIN(length - done, end - offset - done);
        SFS_TRY(open_segment(file, index, SFS_OPEN_READ, err));
        SFS_TRY(sfs_volume_read(file->open, (char *)bytes + done, part,
                                offset + done - file->segments[index].start, err));
    }
    return 0;
}

int sfs_scratch_read_shared(const struct sfs_scratch *file, void *bytes, size_t length,
                            uint64_t offset, struct sfs_error *err)
{
    struct sfs_scratch own = {.segments = file->segments, .count = file->count, .size = file->size};
    int result = sfs_scratch_read(&own, bytes, length, offset, err);
    sfs_volume_close(own.open);
    return result;
}

void sfs_scratch_remove(struct sfs_scratch *file)
{
    sfs_volume_close(file->open);
    for (size_t i = 0; i < file->count; i++)
        sfs_volume_discard(&file->segments[i].disk->volume, name_of(&file->segments[i]).text);
    free(file->segments);
    refund(file->space, file->size);
    *file = SFS_SCRATCH(file->space);
}
