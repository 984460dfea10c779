/* A table of frames as it lies in a file: records of one size, in order of block and offset. It is
 * read a page at a time, so a look-up costs the same however long the table is.
 *
 * In a side file a frame's `partition` is just that. In a merged file it also tells the map. */
#pragma once

#include "base/wire.h"
#include "codec/frame.h"

enum { SFS_PAGE_FRAMES = 256, SFS_FRAME_RECORD_SIZE = 32, SFS_MARK_SIZE = 20 };

/* Where a page starts, and the XXH3 of its records. */
struct sfs_mark {
    uint32_t partition;
    uint64_t raw_offset, hash;
};

/* All that is needed to find and check any page of a table. */
struct sfs_outline {
    size_t frame_count;
    uint64_t position;      /* of the first record in its file */
    uint64_t partitions;    /* every frame's is less */
    struct sfs_mark *marks; /* one for each page */
};

static inline size_t sfs_page_count(size_t frame_count)
{
    return howmany(frame_count, SFS_PAGE_FRAMES);
}

static inline size_t sfs_page_frames(size_t frame_count, size_t page)
{
    return MIN(frame_count - page * SFS_PAGE_FRAMES, SFS_PAGE_FRAMES);
}

/* Writes the records of one page, and returns its mark. */
struct sfs_mark sfs_page_encode(const struct sfs_frame *frames, size_t count, char *records);
void sfs_mark_encode(struct sfs_mark mark, char *out);

/* Takes the marks off `in`, for an outline whose `frame_count` is set. The caller frees them. */
int sfs_marks_decode(struct sfs_cursor *in, struct sfs_outline *outline, struct sfs_error *err);
/* The marks of a table that has none on disk. */
int sfs_marks_compute(const struct sfs_frame *frames, struct sfs_outline *outline,
                      struct sfs_error *err);

/* Decodes records whose first frame starts at `raw_offset`. Returns how many are possible. */
size_t sfs_frames_decode(const char *records, size_t count, uint64_t raw_offset,
                         uint64_t partitions, struct sfs_frame *frames);
/* EIO unless the records are that page's. */
int sfs_page_decode(const struct sfs_outline *outline, size_t page, const char *records,
                    struct sfs_frame *frames, struct sfs_error *err);

/* A byte of a block. */
struct sfs_spot {
    uint32_t partition;
    uint64_t offset;
};

static inline bool sfs_starts_by(uint32_t partition, uint64_t raw_offset, struct sfs_spot spot)
{
    return partition != spot.partition ? partition < spot.partition : raw_offset <= spot.offset;
}

/* How many pages, or frames, start at or before the spot. */
size_t sfs_marks_search(const struct sfs_outline *outline, struct sfs_spot spot);
size_t sfs_frames_search(const struct sfs_frame *frames, size_t count, struct sfs_spot spot);
