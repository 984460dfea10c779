/* Checks and skips JSON without building anything; jansson is too slow for every record.
 * The text must end with a newline, which stops every scan, and `end` must lie past it. */
#pragma once

#include "base/bytes.h"

static inline const char *sfs_json_skip_space(const char *at)
{
    while (*at == ' ' || *at == '\t' || *at == '\r')
        at++;
    return at;
}

/* These move *at past the item, or return false with *at where it goes wrong. */
bool sfs_json_skip_string(const char **at, const char *end, bool *has_escapes);
bool sfs_json_skip_value(const char **at, const char *end);

/* Writes the value of a valid string, given with its quotes, and returns its length. */
size_t sfs_json_unescape(struct sfs_slice string, char *out);
