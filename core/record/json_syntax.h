/* Checks and skips JSON without building anything; jansson is too slow for every record.
 * NaN and Infinity count as numbers, since Python and DuckDB write them.
 * The text must end with a newline, which stops every scan, and `end` must lie past it. */
#pragma once

#include "model/settings.h"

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

/* Of a name that a setting can hold. An escape takes at most six bytes for each that it means. */
enum { SFS_LONGEST_JSON_NAME = 6 * SFS_FIELD_LIST_SIZE };

/* The value of a member's name, given with its quotes. It lies in `string` or in `room`. */
static inline struct sfs_slice sfs_json_name(struct sfs_slice string, bool has_escapes,
                                             char room[SFS_LONGEST_JSON_NAME])
{
    if (has_escapes && string.length <= SFS_LONGEST_JSON_NAME)
        return (struct sfs_slice){room, sfs_json_unescape(string, room)};
    return (struct sfs_slice){string.bytes + 1, string.length - 2};
}
