#include "record/marks.h"

#include "base/processor.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

enum { BLOCK = 64 };

/* A bit for each of BLOCK bytes that is one of the values. */
typedef uint64_t find_fn(const char *block, const char *values, int value_count);

/* Compilers make vector code of the comparisons, for whatever unit every such processor has. */
SFS_MARKS_INLINE uint64_t find_portably(const char *block, const char *values, int value_count)
{
    typedef char bytes16 __attribute__((vector_size(16)));
    uint64_t found = 0;
#pragma GCC unroll 4
    for (int at = 0; at < BLOCK; at += 16) {
        bytes16 bytes, hits = {0};
        memcpy(&bytes, block + at, sizeof bytes);
#pragma GCC unroll 5
        for (int i = 0; i < value_count; i++)
            hits |= (bytes16)(bytes == values[i]);
        /* The product gathers the low bit of each byte in its top byte. */
        for (int half = 0; half < 16; half += 8)
            found |= ((sfs_load_le64((const char *)&hits + half) & 0x0101010101010101U) *
                          0x0102040810204080U >>
                      56)
                     << (at + half);
    }
    return found;
}

SFS_MARKS_INLINE uint16_t *put_some(uint16_t *out, uint64_t *found, size_t start, int count)
{
#pragma GCC unroll 8
    for (int i = 0; i < count; i++, *found &= *found - 1)
        out[i] = (uint16_t)(start + (size_t)__builtin_ctzll(*found | UINT64_C(1) << 63));
    return out + count;
}

/* Writes more places than there are, since a loop over just those would end unpredictably. */
SFS_MARKS_INLINE uint16_t *put_places(uint16_t *out, uint64_t found, size_t start)
{
    uint16_t *end = out + __builtin_popcountll(found);
    for (out = put_some(out, &found, start, 3); found;)
        out = put_some(out, &found, start, 8);
    return end;
}

SFS_MARKS_INLINE size_t list_with(find_fn *find, int value_count, struct sfs_mark_list *list,
                                  struct sfs_slice piece)
{
    char values[SFS_MOST_MARKS];
    memcpy(values, list->values, (size_t)value_count);
    uint16_t *out = list->places;
    size_t at = 0;
    for (; at + BLOCK <= piece.length; at += BLOCK)
        out = put_places(out, find(piece.bytes + at, values, value_count), at);
    if (at < piece.length) {
        char tail[BLOCK] = {0};
        memcpy(tail, piece.bytes + at, piece.length - at);
        uint64_t within = (UINT64_C(1) << (piece.length - at)) - 1;
        out = put_places(out, find(tail, values, value_count) & within, at);
    }
    return (size_t)(out - list->places);
}

#ifdef __x86_64__
SFS_AVX2 SFS_MARKS_INLINE uint64_t find_with_avx2(const char *block, const char *values,
                                                  int value_count)
{
    uint64_t found = 0;
#pragma GCC unroll 2
    for (int at = 0; at < BLOCK; at += 32) {
        __m256i bytes = _mm256_loadu_si256((const void *)(block + at)),
                hits = _mm256_setzero_si256();
#pragma GCC unroll 5
        for (int i = 0; i < value_count; i++)
            hits = _mm256_or_si256(hits, _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(values[i])));
        found |= (uint64_t)(unsigned)_mm256_movemask_epi8(hits) << at;
    }
    return found;
}

SFS_AVX2 static size_t list_with_avx2(struct sfs_mark_list *list, struct sfs_slice piece)
{
    return list->value_count == 2 ? list_with(find_with_avx2, 2, list, piece)
                                  : list_with(find_with_avx2, SFS_MOST_MARKS, list, piece);
}
#endif

size_t sfs_list_marks(struct sfs_mark_list *list, struct sfs_slice piece)
{
#ifdef __x86_64__
    if (sfs_has_avx2)
        return list_with_avx2(list, piece);
#endif
    return list->value_count == 2 ? list_with(find_portably, 2, list, piece)
                                  : list_with(find_portably, SFS_MOST_MARKS, list, piece);
}
