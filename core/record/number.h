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

void sfs_small_print(struct sfs_small small, struct sfs_buffer *out);
