#include "record/wide.h"

#include <stddef.h>

enum {
    LIMB_DIGITS = 18,
    USUAL_LIMBS = 2, /* on each side of the point */
    MOST_LIMBS = (SFS_SUM_DIGITS + SFS_TERM_PLACES) / LIMB_DIGITS + 3,
};
#define LIMB_BASE INT64_C(1000000000000000000)

static int limbs_for(int digits)
{
    return (digits + LIMB_DIGITS - 1) / LIMB_DIGITS;
}

static int lowest_for(const struct sfs_wide *sum, const struct sfs_number *term)
{
    return MIN(sum ? sum->low : -USUAL_LIMBS, -limbs_for(term->places));
}

static int highest_for(const struct sfs_wide *sum, const struct sfs_number *term)
{
    return MAX(sum ? sum->high : USUAL_LIMBS, limbs_for(term->magnitude));
}

static size_t limb_count(int low, int high)
{
    return (size_t)(high - low) + 1;
}

size_t sfs_wide_size_for(const struct sfs_wide *sum, const struct sfs_number *term)
{
    int low = lowest_for(sum, term), high = highest_for(sum, term);
    if (sum && low == sum->low && high == sum->high)
        return 0;
    return sizeof *sum + limb_count(low, high) * sizeof *sum->limbs;
}

void sfs_wide_widen(struct sfs_wide *wider, const struct sfs_wide *sum,
                    const struct sfs_number *term)
{
    wider->low = (int16_t)lowest_for(sum, term);
    wider->high = (int16_t)highest_for(sum, term);
    memset(wider->limbs, 0, limb_count(wider->low, wider->high) * sizeof *wider->limbs);
    if (sum)
        memcpy(wider->limbs + (sum->low - wider->low), sum->limbs,
               limb_count(sum->low, sum->high) * sizeof *sum->limbs);
}

static void add_digit(struct sfs_wide *sum, int64_t digit, int power)
{
    static const int64_t tens[LIMB_DIGITS] = {1,
                                              10,
                                              100,
                                              1000,
                                              10000,
                                              100000,
                                              1000000,
                                              10000000,
                                              100000000,
                                              1000000000,
                                              10000000000,
                                              100000000000,
                                              1000000000000,
                                              10000000000000,
                                              100000000000000,
                                              1000000000000000,
                                              10000000000000000,
                                              100000000000000000};
    unsigned place = (unsigned)(power - sum->low * LIMB_DIGITS);
    sum->limbs[place / LIMB_DIGITS] += digit * tens[place % LIMB_DIGITS];
}

static void carry_over(struct sfs_wide *sum)
{
    for (int i = 0; i < sum->high - sum->low; i++) {
        sum->limbs[i + 1] += sum->limbs[i] / LIMB_BASE;
        sum->limbs[i] %= LIMB_BASE;
    }
}

void sfs_wide_add(struct sfs_wide *sum, const struct sfs_number *term)
{
    int power = term->magnitude, sign = term->negative ? -1 : 1;
    for (size_t i = 0; i < term->digits.length; i++)
        if (term->digits.bytes[i] != '.')
            add_digit(sum, (int64_t)sign * (term->digits.bytes[i] - '0'), --power);
    carry_over(sum);
}

void sfs_wide_add_small(struct sfs_wide *sum, struct sfs_small small)
{
    for (int power = -small.places; small.units != 0; power++, small.units /= 10)
        add_digit(sum, small.units % 10, power);
    carry_over(sum);
}

void sfs_wide_print(const struct sfs_wide *sum, unsigned places, struct sfs_buffer *out)
{
    int count = sum->high - sum->low + 1, top = count - 1;
    while (top > 0 && sum->limbs[top] == 0)
        top--;
    bool negative = sum->limbs[top] < 0;
    char digits[MOST_LIMBS * LIMB_DIGITS] = "", *at = digits + sizeof digits;
    const char *point = at + (ptrdiff_t)sum->low * LIMB_DIGITS;
    bool borrowed = false;
    for (int i = 0; i < count; i++) {
        int64_t limb = (negative ? -sum->limbs[i] : sum->limbs[i]) - borrowed;
        borrowed = limb < 0;
        limb += borrowed ? LIMB_BASE : 0;
        for (int digit = 0; digit < LIMB_DIGITS; digit++, limb /= 10)
            *--at = (char)('0' + limb % 10);
    }
    while (at + 1 < point && *at == '0')
        at++;
    if (negative)
        sfs_buffer_put(out, '-');
    sfs_buffer_add(out, sfs_slice_between(at, point));
    if (places > 0)
        sfs_buffer_put(out, '.');
    sfs_buffer_append(out, point, places);
}
