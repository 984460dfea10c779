#include "codec/digest.h"

#include "base/hash.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { WORDS = 1024, WINDOW = 4 * WORDS };

static uint32_t weights[2][WORDS];

__attribute__((constructor)) static void draw_weights(void)
{
    for (size_t i = 0; i < WORDS; i++) {
        weights[0][i] = (uint32_t)sfs_mix(i) | 1;
        weights[1][i] = (uint32_t)(sfs_mix(i) >> 32) | 1;
    }
}

static uint64_t weigh_words(const char *bytes, const uint32_t *weight, size_t count)
{
    uint64_t sum = 0;
    size_t i = 0;
#ifdef __SSE2__
    __m128i even = _mm_setzero_si128(), odd = _mm_setzero_si128();
    /* The loads for odd words reach one word further. */
    for (; i + 5 <= count; i += 4) {
        even = _mm_add_epi64(even, _mm_mul_epu32(_mm_loadu_si128((const void *)(bytes + 4 * i)),
                                                 _mm_loadu_si128((const void *)(weight + i))));
        odd = _mm_add_epi64(odd, _mm_mul_epu32(_mm_loadu_si128((const void *)(bytes + 4 * i + 4)),
                                               _mm_loadu_si128((const void *)(weight + i + 1))));
    }
    uint64_t halves[2];
    _mm_storeu_si128((void *)halves, _mm_add_epi64(even, odd));
    sum = halves[0] + halves[1];
#endif
    for (; i < count; i++)
        sum += (uint64_t)sfs_load_le32(bytes + 4 * i) * weight[i];
    return sum;
}

/* The sum of little-endian words times their weights, for bytes from `start` in one window. */
static uint64_t weigh(const uint32_t *weight, size_t start, struct sfs_slice bytes)
{
    uint64_t sum = 0;
    for (size_t done = 0; done < bytes.length;) {
        size_t at = start + done, words = at % 4 == 0 ? (bytes.length - done) / 4 : 0;
        if (words)
            sum += weigh_words(bytes.bytes + done, weight + at / 4, words);
        else
            sum += ((uint64_t)(unsigned char)bytes.bytes[done] << (at % 4 * 8)) * weight[at / 4];
        done += words ? 4 * words : 1;
    }
    return sum;
}

void sfs_digest_add(struct sfs_digest *digest, uint32_t partition, uint64_t offset,
                    struct sfs_slice bytes)
{
    while (bytes.length > 0) {
        size_t start = offset % WINDOW;
        struct sfs_slice piece = {bytes.bytes, MIN(bytes.length, WINDOW - start)};
        uint64_t factor = sfs_mix(partition) + offset / WINDOW;
        for (int lane = 0; lane < 2; lane++) {
            factor = sfs_mix(factor);
            /* The length counts too, or trailing zero bytes would weigh nothing. */
            digest->lanes[lane] +=
                (weigh(weights[lane], start, piece) + piece.length) * (factor | 1);
        }
        offset += piece.length;
        bytes = sfs_slice_after(bytes, piece.length);
    }
}
