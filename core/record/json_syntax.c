#include "record/json_syntax.h"

#include <ctype.h>
#include <stdlib.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { DEEPEST = 2048 }; /* as jansson */

static inline const char *find_special(const char *at, const char *end)
{
#ifdef __SSE2__
    for (; end - at >= 16; at += 16) {
        __m128i bytes = _mm_loadu_si128((const void *)at);
        __m128i control = _mm_cmpeq_epi8(_mm_min_epu8(bytes, _mm_set1_epi8(0x1f)), bytes);
        __m128i quote = _mm_cmpeq_epi8(bytes, _mm_set1_epi8('"'));
        __m128i backslash = _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\'));
        int found = _mm_movemask_epi8(_mm_or_si128(control, _mm_or_si128(quote, backslash)));
        if (found)
            return at + __builtin_ctz((unsigned)found);
    }
#else
    (void)end;
#endif
    while ((unsigned char)*at >= ' ' && *at != '"' && *at != '\\')
        at++;
    return at;
}

static bool is_hex_quad(const char *at)
{
    for (int i = 0; i < 4; i++)
        if (!isxdigit((unsigned char)at[i]))
            return false;
    return true;
}

bool sfs_json_skip_string(const char **at, const char *end, bool *has_escapes)
{
    *has_escapes = false;
    if (**at != '"')
        return false;
    for (const char *next = *at + 1;; next += 2) {
        *at = next = find_special(next, end);
        if (*next == '"') {
            ++*at;
            return true;
        }
        if (*next != '\\' || !next[1] ||
            !(next[1] == 'u' ? is_hex_quad(next + 2) : strchr("\"\\/bfnrt", next[1]) != NULL))
            return false;
        *has_escapes = true;
    }
}

static bool skip_digits(const char **at)
{
    const char *start = *at;
    while (**at >= '0' && **at <= '9')
        ++*at;
    return *at > start;
}

static bool skip_word(const char **at, const char *word)
{
    for (; *word && **at == *word; word++)
        ++*at;
    return !*word;
}

static bool skip_number(const char **at)
{
    *at += **at == '-';
    if (**at == '0')
        ++*at;
    else if (!skip_digits(at))
        return skip_word(at, "Infinity");
    if (**at == '.' && (++*at, !skip_digits(at)))
        return false;
    if (**at != 'e' && **at != 'E')
        return true;
    ++*at;
    *at += **at == '+' || **at == '-';
    return skip_digits(at);
}

static bool skip_scalar(const char **at, const char *end)
{
    bool has_escapes;
    switch (**at) {
    case '"':
        return sfs_json_skip_string(at, end, &has_escapes);
    case 't':
        return skip_word(at, "true");
    case 'f':
        return skip_word(at, "false");
    case 'n':
        return skip_word(at, "null");
    case 'N':
        return skip_word(at, "NaN");
    default:
        return skip_number(at);
    }
}

static bool skip_member_name(const char **at, const char *end)
{
    bool has_escapes;
    if (!sfs_json_skip_string(at, end, &has_escapes))
        return false;
    *at = sfs_json_skip_space(*at);
    if (**at != ':')
        return false;
    *at = sfs_json_skip_space(*at + 1);
    return true;
}

bool sfs_json_skip_value(const char **at, const char *end)
{
    char closers[DEEPEST];
    size_t depth = 0;
    for (;;) {
        bool opened = **at == '{' || **at == '[';
        if (opened) {
            if (depth == DEEPEST)
                return false;
            closers[depth++] = **at == '{' ? '}' : ']';
            ++*at;
        } else if (!skip_scalar(at, end)) {
            return false;
        }
        for (; depth > 0 && *(*at = sfs_json_skip_space(*at)) == closers[depth - 1]; depth--) {
            ++*at;
            opened = false;
        }
        if (depth == 0)
            return true;
        if (!opened) {
            if (**at != ',')
                return false;
            *at = sfs_json_skip_space(*at + 1);
        }
        if (closers[depth - 1] == '}' && !skip_member_name(at, end))
            return false;
    }
}

static uint32_t hex_quad(const char *at)
{
    char digits[] = {at[0], at[1], at[2], at[3], '\0'};
    return (uint32_t)strtoul(digits, NULL, 16);
}

static size_t put_utf8(uint32_t code, char *out)
{
    static const unsigned char leads[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t length = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = length - 1; i > 0; i--, code >>= 6)
        out[i] = (char)(0x80 | (code & 0x3f));
    out[0] = (char)(leads[length] | code);
    return length;
}

size_t sfs_json_unescape(struct sfs_slice string, char *out)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    size_t length = 0;
    for (const char *at = string.bytes + 1; at < string.bytes + string.length - 1;) {
        if (*at != '\\') {
            out[length++] = *at++;
        } else if (at[1] != 'u') {
            out[length++] = meanings[strchr(letters, at[1]) - letters];
            at += 2;
        } else {
            uint32_t code = hex_quad(at + 2);
            at += 6;
            /* A lone surrogate is encoded as if it were a character, so that keys stay apart. */
            if (code >> 10 == 0x36 && at[0] == '\\' && at[1] == 'u' &&
                hex_quad(at + 2) >> 10 == 0x37) {
                code = 0x10000 + ((code & 0x3ff) << 10 | (hex_quad(at + 2) & 0x3ff));
                at += 6;
            }
            length += put_utf8(code, out + length);
        }
    }
    return length;
}
