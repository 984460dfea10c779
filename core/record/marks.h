/* Walks the occurrences of a few byte values, testing 64 bytes at a time. */
#pragma once

#include "base/bytes.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { SFS_MARK_BLOCK = 64, SFS_MOST_MARKS = 5 };

struct sfs_marks {
    const char *block, *end;
    uint64_t pending; /* a bit for each mark in the block that has not been returned */
    char values[SFS_MOST_MARKS];
    int value_count;
};

/* Forced inline, so that value_count is a constant and the comparisons unroll. */
#define SFS_MARKS_INLINE static inline __attribute__((always_inline))

SFS_MARKS_INLINE uint64_t sfs_marks_in_block(const struct sfs_marks *marks, const char *block)
{
    uint64_t found = 0;
#ifdef __SSE2__
#pragma GCC unroll 4
    for (int at = 0; at < SFS_MARK_BLOCK; at += 16) {
        __m128i bytes = _mm_loadu_si128((const void *)(block + at)), hits = _mm_setzero_si128();
#pragma GCC unroll 5
        for (int i = 0; i < marks->value_count; i++)
            hits = _mm_or_si128(hits, _mm_cmpeq_epi8(bytes, _mm_set1_epi8(marks->values[i])));
        found |= (uint64_t)(unsigned)_mm_movemask_epi8(hits) << at;
    }
#else
    for (int at = 0; at < SFS_MARK_BLOCK; at++)
        for (int i = 0; i < marks->value_count; i++)
            found |= (uint64_t)(block[at] == marks->values[i]) << at;
#endif
    return found;
}

SFS_MARKS_INLINE void sfs_marks_load(struct sfs_marks *marks)
{
    size_t left = (size_t)(marks->end - marks->block);
    if (left >= SFS_MARK_BLOCK) {
        marks->pending = sfs_marks_in_block(marks, marks->block);
        return;
    }
    char tail[SFS_MARK_BLOCK] = {0};
    memcpy(tail, marks->block, left);
    marks->pending = sfs_marks_in_block(marks, tail) & ((UINT64_C(1) << left) - 1);
}

/* Set `values` and `value_count` first. */
SFS_MARKS_INLINE void sfs_marks_start(struct sfs_marks *marks, struct sfs_slice data)
{
    marks->block = data.bytes;
    marks->end = data.bytes + data.length;
    sfs_marks_load(marks);
}

/* NULL at the end. */
SFS_MARKS_INLINE const char *sfs_marks_next(struct sfs_marks *marks)
{
    while (marks->pending == 0) {
        if (marks->end - marks->block <= SFS_MARK_BLOCK)
            return NULL;
        marks->block += SFS_MARK_BLOCK;
        sfs_marks_load(marks);
    }
    const char *mark = marks->block + __builtin_ctzll(marks->pending);
    marks->pending &= marks->pending - 1;
    return mark;
}
