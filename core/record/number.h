/* Decimal numbers as text: an optional sign, digits with an optional point, an optional exponent.
 * Nothing goes through floating point. */
#pragma once

#include "base/buffer.h"

struct sfs_number {
    struct sfs_slice text;   /* without outer spaces */
    bool absent;             /* empty or `null`; nothing else is set */
    bool negative;           /* never for zero */
    struct sfs_slice digits; /* from the first to the last non-zero one; may hold the point */
    int32_t magnitude;       /* the first of them is worth 10^(magnitude - 1) */
    int32_t places;          /* decimal places as written, the exponent taken into account */
};

/* EINVAL if it is no number. */
int sfs_number_parse(struct sfs_slice text, struct sfs_number *number, struct sfs_error *err);

int sfs_number_compare(const struct sfs_number *a, const struct sfs_number *b);

/* Appends bytes that compare as the numbers do, with absent ones first. No encoding is the start
 * of another. */
void sfs_number_encode(const struct sfs_number *number, struct sfs_buffer *out);

/* The most that sfs_number_put adds to a number's digits. */
enum { SFS_MOST_PADDING = 48 };

/* Writes the one spelling that all equal numbers have, such as 1200 or -0.5, and returns its end.
 * It has an exponent only where it would need more than 40 zeros. */
char *sfs_number_put(const struct sfs_number *number, char *out);

#define SFS_MOST_DIVISOR UINT64_C(1000000000000000000)

/* Appends the quotient so spelled, rounded to 18 significant digits; a half goes to the even one.
 */
void sfs_number_print_quotient(const struct sfs_number *dividend, uint64_t divisor,
                               struct sfs_buffer *out);

/* A number as units / 10^places. */
struct sfs_small {
    int64_t units;
    uint8_t places;
};

/* The common case: at most 18 digits, perhaps a minus and a point. False for all else. */
static inline bool sfs_small_parse(struct sfs_slice text, struct sfs_small *small)
{
    if (text.length - 1 >= 18)
        return false;
    bool negative = text.bytes[0] == '-';
    size_t point = 0; /* one past it */
    int64_t units = 0;
    for (size_t i = negative; i < text.length; i++) {
        unsigned digit = (unsigned)(text.bytes[i] - '0');
        if (digit <= 9)
            units = units * 10 + digit;
        else if (text.bytes[i] == '.' && point == 0)
            point = i + 1;
        else
            return false;
    }
    *small = (struct sfs_small){negative ? -units : units, point ? text.length - point : 0};
    return text.length > (size_t)negative + (point > 0);
}

/* Parses one to eight digits all at once, without a branch on their number. Eight bytes must be
 * readable. False for all else. */
static inline bool sfs_parse_eight_digits(struct sfs_slice text, uint64_t *count)
{
    const uint64_t each_byte = 0x0101010101010101U;
    if (text.length - 1 >= 8)
        return false;
    /* The shift drops what follows the digits, and puts zeros before them. */
    uint64_t digits = (sfs_load_le64(text.bytes) ^ '0' * each_byte) << (64 - 8 * text.length);
    if ((digits | (digits + 6 * each_byte)) & 0xf0 * each_byte)
        return false;
    uint64_t pairs = (digits * (10 << 8 | 1) >> 8) & 0x00ff00ff00ff00ffU;
    uint64_t fours = (pairs * (100 << 16 | 1) >> 16) & 0x0000ffff0000ffffU;
    *count = fours * (UINT64_C(10000) << 32 | 1) >> 32;
    return true;
}

enum { SFS_LONGEST_SMALL = UINT8_MAX + 8 };

/* Writes it, and returns its end. There must be room for SFS_LONGEST_SMALL bytes. */
char *sfs_small_put(struct sfs_small small, char *out);
void sfs_small_print(struct sfs_small small, struct sfs_buffer *out);
