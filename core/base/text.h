/* Numbers, sizes and names as people write and read them. */
#pragma once

#include "base/buffer.h"

#include <jansson.h>

/* Digits only. */
static inline bool sfs_parse_count(struct sfs_slice text, uint64_t *count)
{
    uint64_t value = 0;
    for (size_t i = 0; i < text.length; i++) {
        unsigned digit = (unsigned)(text.bytes[i] - '0');
        if (digit > 9 || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, digit, &value))
            return false;
    }
    *count = value;
    return text.length > 0;
}

/* Digits as a path spells them: no leading zero. */
bool sfs_parse_plain_count(struct sfs_slice text, uint64_t *count);
/* "512M", "1.5G", "64KiB", "100": powers of 1024. */
bool sfs_parse_size(struct sfs_slice text, uint64_t *bytes);
/* "90", "1.5s", "250ms", "10m", "2h", "7d". */
bool sfs_parse_duration(struct sfs_slice text, uint64_t *milliseconds);

/* "512 B", "1.5 MiB". */
struct sfs_size_text {
    char text[24];
};

struct sfs_size_text sfs_size_text(uint64_t bytes);

/* Without outer spaces, tabs and CRs. */
struct sfs_slice sfs_trim(struct sfs_slice text);
/* Cuts *rest at the first separator into *item. Returns false when nothing is left; after the
 * last item, rest->bytes is NULL. */
bool sfs_split(struct sfs_slice *rest, char separator, struct sfs_slice *item);

/* For messages: `"%.*s", SFS_EXCERPT(slice)`. */
#define SFS_EXCERPT(slice) (int)MIN((slice).length, 60), (slice).bytes

/* Appends text with each control character as \xHH. */
void sfs_text_printable(struct sfs_buffer *out, struct sfs_slice text);

/* A JSON string. JSON must be UTF-8 and file names need not be: other bytes show as \xHH. */
json_t *sfs_json_text(const char *text);
/* Appends the value and a newline, and releases it. A NULL value counts as lack of memory. */
int sfs_json_dump(json_t *value, struct sfs_buffer *out, struct sfs_error *err);
