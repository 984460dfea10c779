#include "codec/digest.h"

#include "base/hash.h"
#include "base/processor.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

enum { LANES = 2, WORDS = 1024, WINDOW = 4 * WORDS, VECTOR_WORDS = 8 };

/* The vector loads for odd words reach one word further. */
static uint32_t weights[LANES][WORDS + 1];

__attribute__((constructor)) static void draw_weights(void)
{
    for (size_t i = 0; i < WORDS; i++) {
        weights[0][i] = (uint32_t)sfs_mix(i) | 1;
        weights[1][i] = (uint32_t)(sfs_mix(i) >> 32) | 1;
    }
}

#ifdef __x86_64__
/* Returns how many of the words it took. */
SFS_AVX2 static size_t weigh_vectors(const char *bytes, size_t first, size_t count,
                                     uint64_t sums[LANES])
{
    typedef uint64_t four_sums __attribute__((vector_size(32)));
    four_sums totals[LANES] = {0};
    size_t i = 0;
    for (; i + VECTOR_WORDS <= count; i += VECTOR_WORDS) {
        __m256i even = _mm256_loadu_si256((const void *)(bytes + 4 * i));
        __m256i odd = _mm256_srli_epi64(even, 32);
#pragma GCC unroll 2
        for (int lane = 0; lane < LANES; lane++) {
            const uint32_t *weight = weights[lane] + first + i;
            totals[lane] +=
                (four_sums)_mm256_mul_epu32(even, _mm256_loadu_si256((const void *)weight));
            totals[lane] +=
                (four_sums)_mm256_mul_epu32(odd, _mm256_loadu_si256((const void *)(weight + 1)));
        }
    }
    for (int lane = 0; lane < LANES; lane++)
        for (int part = 0; part < 4; part++)
            sums[lane] += totals[lane][part];
    return i;
}
#endif

static void weigh_words(const char *bytes, size_t first, size_t count, uint64_t sums[LANES])
{
    size_t i = 0;
#ifdef __x86_64__
    if (sfs_has_avx2)
        i = weigh_vectors(bytes, first, count, sums);
#endif
    for (; i < count; i++)
        for (int lane = 0; lane < LANES; lane++)
            sums[lane] += (uint64_t)sfs_load_le32(bytes + 4 * i) * weights[lane][first + i];
}

/* Sums little-endian words times their weights, for bytes from `start` in one window. */
static void weigh(size_t start, struct sfs_slice bytes, uint64_t sums[LANES])
{
    for (size_t done = 0; done < bytes.length;) {
        size_t at = start + done, words = at % 4 == 0 ? (bytes.length - done) / 4 : 0;
        if (words)
            weigh_words(bytes.bytes + done, at / 4, words, sums);
        else
            for (int lane = 0; lane < LANES; lane++)
                sums[lane] += ((uint64_t)(unsigned char)bytes.bytes[done] << (at % 4 * 8)) *
                              weights[lane][at / 4];
        done += words ? 4 * words : 1;
    }
}

void sfs_digest_add(struct sfs_digest *digest, uint32_t partition, uint64_t offset,
                    struct sfs_slice bytes)
{
    while (bytes.length > 0) {
        size_t start = offset % WINDOW;
        struct sfs_slice piece = {bytes.bytes, MIN(bytes.length, WINDOW - start)};
        /* The length counts too, or trailing zero bytes would weigh nothing. */
        uint64_t sums[LANES] = {piece.length, piece.length};
        weigh(start, piece, sums);
        uint64_t factor = sfs_mix(partition) + offset / WINDOW;
        for (int lane = 0; lane < LANES; lane++) {
            factor = sfs_mix(factor);
            digest->lanes[lane] += sums[lane] * (factor | 1);
        }
        offset += piece.length;
        bytes = sfs_slice_after(bytes, piece.length);
    }
}
