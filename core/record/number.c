#include "record/number.h"

#include "base/text.h"

#include <stddef.h>
#include <stdio.h>

enum { LARGEST_MAGNITUDE = 32000, MOST_ZEROS = 40, QUOTIENT_DIGITS = 18 };

static const char *skip_digits(const char *at, const char *end)
{
    while (at < end && *at >= '0' && *at <= '9')
        at++;
    return at;
}

static bool parse_exponent(const char *at, const char *end, int64_t *exponent)
{
    *exponent = 0;
    if (at == end)
        return true;
    if (*at != 'e' && *at != 'E')
        return false;
    bool negative = ++at < end && *at == '-';
    at += at < end && (*at == '-' || *at == '+');
    if (at == end || skip_digits(at, end) != end)
        return false;
    for (; at < end; at++)
        *exponent = MIN(*exponent * 10 + (*at - '0'), INT32_MAX);
    *exponent = negative ? -*exponent : *exponent;
    return true;
}

static int fail_no_number(struct sfs_slice text, struct sfs_error *err)
{
    bool may_be_number = false;
    for (size_t i = 0; i < text.length; i++)
        may_be_number |= (text.bytes[i] >= '0' && text.bytes[i] <= '9') || text.bytes[i] & 0x80;
    if (may_be_number)
        return SFS_FAIL(err, EINVAL,
                        "'%.*s' is not a number; write it as -1234.5 or 1.2e3, with no decimal "
                        "comma, thousands separator or unit, or list it in the setting null",
                        SFS_EXCERPT(text));
    return SFS_FAIL(err, EINVAL, "'%.*s' is not a number; if it means no value, set null=%.*s",
                    SFS_EXCERPT(text), SFS_EXCERPT(text));
}

int sfs_number_parse(struct sfs_slice text, struct sfs_number *number, struct sfs_error *err)
{
    text = sfs_trim(text);
    *number =
        (struct sfs_number){.text = text, .absent = text.length == 0 || sfs_slice_is(text, "null")};
    if (number->absent)
        return 0;
    const char *end = text.bytes + text.length;
    const char *first = text.bytes + (text.bytes[0] == '-' || text.bytes[0] == '+');
    const char *point = skip_digits(first, end);
    bool has_point = point < end && *point == '.';
    const char *last = has_point ? skip_digits(point + 1, end) : point;
    int64_t exponent;
    if (last - first == has_point || !parse_exponent(last, end, &exponent))
        return fail_no_number(text, err);

    int64_t places = MAX(last - point - has_point - exponent, 0);
    while (first < last && (*first == '0' || *first == '.'))
        first++;
    while (first < last && (last[-1] == '0' || last[-1] == '.'))
        last--;
    int64_t magnitude = first == last ? 0 : point - first + (first > point) + exponent;
    if (llabs(magnitude) > LARGEST_MAGNITUDE)
        return SFS_FAIL(err, EINVAL, "the exponent of '%.*s' is beyond %d", SFS_EXCERPT(text),
                        LARGEST_MAGNITUDE);
    number->negative = text.bytes[0] == '-' && first < last;
    number->digits = sfs_slice_between(first, last);
    number->magnitude = (int32_t)magnitude;
    number->places = (int32_t)MIN(places, INT32_MAX);
    return 0;
}

/* Takes the next digit off; -1 after the last. */
static int next_digit(struct sfs_slice *digits)
{
    if (digits->length == 0)
        return -1;
    size_t skipped = digits->bytes[0] == '.';
    int digit = digits->bytes[skipped] - '0';
    *digits = sfs_slice_after(*digits, skipped + 1);
    return digit;
}

static int sign_of(const struct sfs_number *number)
{
    return number->negative ? -1 : number->digits.length > 0;
}

int sfs_number_compare(const struct sfs_number *a, const struct sfs_number *b)
{
    int sign = sign_of(a);
    if (sign != sign_of(b))
        return sign - sign_of(b);
    if (a->magnitude != b->magnitude)
        return sign * (a->magnitude - b->magnitude);
    for (struct sfs_slice left = a->digits, right = b->digits; left.length || right.length;) {
        int difference = next_digit(&left) - next_digit(&right);
        if (difference)
            return sign * difference;
    }
    return 0;
}

void sfs_number_encode(const struct sfs_number *number, struct sfs_buffer *out)
{
    sfs_buffer_put(out, (char)(number->absent ? 0 : 2 + sign_of(number)));
    if (number->digits.length == 0)
        return;
    unsigned flip = number->negative ? 0xff : 0, biased = (unsigned)(number->magnitude + 0x8000);
    sfs_buffer_put(out, (char)((biased >> 8) ^ flip));
    sfs_buffer_put(out, (char)(biased ^ flip));
    /* Two digits a byte, each plus one, so that a zero half ends them. */
    struct sfs_slice digits = number->digits;
    for (int low = 1; low > 0;) {
        int high = next_digit(&digits) + 1;
        low = next_digit(&digits) + 1;
        sfs_buffer_put(out, (char)((unsigned)(high << 4 | low) ^ flip));
    }
}

static char *put_zeros(char *out, ptrdiff_t count)
{
    for (; count > 0; count--)
        *out++ = '0';
    return out;
}

char *sfs_number_put(const struct sfs_number *number, char *out)
{
    struct sfs_slice digits = number->digits;
    if (digits.length == 0)
        return put_zeros(out, !number->absent);
    ptrdiff_t count = (ptrdiff_t)digits.length - (memchr(digits.bytes, '.', digits.length) != NULL);
    ptrdiff_t magnitude = number->magnitude;
    bool has_exponent = -magnitude > MOST_ZEROS || magnitude - count > MOST_ZEROS;
    ptrdiff_t before_point = has_exponent ? 1 : magnitude;
    if (number->negative)
        *out++ = '-';
    if (before_point <= 0)
        out = put_zeros(mempcpy(out, "0.", 2), -before_point);
    for (ptrdiff_t done = 0; done < count; done++) {
        if (done > 0 && done == before_point)
            *out++ = '.';
        *out++ = (char)('0' + next_digit(&digits));
    }
    if (has_exponent)
        return out + snprintf(out, sizeof "e-2147483648", "e%d", number->magnitude - 1);
    return put_zeros(out, before_point - count);
}

/* Adds one to the last digit. */
static void round_up(char *digits, size_t count, int32_t *magnitude)
{
    while (count > 0 && digits[count - 1] == '9')
        digits[--count] = '0';
    if (count > 0) {
        digits[count - 1]++;
    } else {
        digits[0] = '1';
        ++*magnitude;
    }
}

void sfs_number_print_quotient(const struct sfs_number *dividend, uint64_t divisor,
                               struct sfs_buffer *out)
{
    char digits[QUOTIENT_DIGITS + 1] = ""; /* the last decides the rounding */
    struct sfs_number quotient = {.negative = dividend->negative, .magnitude = dividend->magnitude};
    struct sfs_slice undivided = dividend->digits;
    uint64_t rest = 0;
    size_t count = 0;
    while (count < sizeof digits && (rest > 0 || undivided.length > 0)) {
        rest = rest * 10 + (undivided.length > 0 ? (uint64_t)next_digit(&undivided) : 0);
        if (count == 0 && rest < divisor)
            quotient.magnitude--;
        else
            digits[count++] = (char)('0' + rest / divisor);
        rest %= divisor;
    }
    if (count > QUOTIENT_DIGITS) {
        char next = digits[--count];
        bool is_half = next == '5' && rest == 0 && undivided.length == 0;
        if (is_half ? (digits[count - 1] - '0') % 2 == 1 : next >= '5')
            round_up(digits, count, &quotient.magnitude);
    }
    while (count > 0 && digits[count - 1] == '0')
        count--;
    quotient.digits = (struct sfs_slice){digits, count};
    char *room = sfs_buffer_room(out, QUOTIENT_DIGITS + SFS_MOST_PADDING);
    if (room)
        out->length = (size_t)(sfs_number_put(&quotient, room) - out->bytes);
}

/* The reverse of sfs_parse_eight_digits. It writes eight bytes, however few the digits. */
static char *put_eight_digits(uint64_t count, char *out)
{
    uint64_t fours = count / 10000 | count % 10000 << 32;
    uint64_t hundreds = (fours * 5243 >> 19) & 0x0000007f0000007fU;
    uint64_t pairs = hundreds | (fours - 100 * hundreds) << 16;
    uint64_t tens = (pairs * 103 >> 10) & 0x000f000f000f000fU;
    uint64_t digits = tens | (pairs - 10 * tens) << 8;
    int leading_zeros = __builtin_ctzll(digits | UINT64_C(1) << 56) / 8;
    sfs_store_le64(out, (digits | 0x3030303030303030U) >> 8 * leading_zeros);
    return out + 8 - leading_zeros;
}

char *sfs_small_put(struct sfs_small small, char *out)
{
    if (small.places == 0 && (uint64_t)small.units < 100000000)
        return put_eight_digits((uint64_t)small.units, out);
    char text[SFS_LONGEST_SMALL], *at = text + sizeof text;
    uint64_t rest = small.units < 0 ? -(uint64_t)small.units : (uint64_t)small.units;
    for (unsigned done = 0; rest > 0 || done <= small.places; done++, rest /= 10) {
        if (done == small.places && done > 0)
            *--at = '.';
        *--at = (char)('0' + rest % 10);
    }
    if (small.units < 0)
        *--at = '-';
    return mempcpy(out, at, (size_t)(text + sizeof text - at));
}

void sfs_small_print(struct sfs_small small, struct sfs_buffer *out)
{
    char *room = sfs_buffer_room(out, SFS_LONGEST_SMALL);
    if (room)
        out->length = (size_t)(sfs_small_put(small, room) - out->bytes);
}
