#include "record/json_path.h"

#include "record/json_syntax.h"

#include <ctype.h>
#include <stdio.h>

enum { DEEPEST = 32 };

struct member {
    struct sfs_slice name, value;
};

/* Starts with *at on the opening brace, and leaves it on the comma or brace after the member. A
 * value that is cut short is given as far as it goes, and is the last. */
static bool next_member(const char **at, const char *end, char room[SFS_LONGEST_JSON_NAME],
                        struct member *member)
{
    if (**at != '{' && **at != ',')
        return false;
    const char *name = *at = sfs_json_skip_space(*at + 1);
    bool has_escapes;
    if (!sfs_json_skip_string(at, end, &has_escapes))
        return false;
    member->name = sfs_json_name(sfs_slice_between(name, *at), has_escapes, room);
    if (*(*at = sfs_json_skip_space(*at)) != ':')
        return false;
    const char *value = *at = sfs_json_skip_space(*at + 1);
    bool whole = sfs_json_skip_value(at, end);
    member->value = sfs_slice_between(value, *at);
    *at = whole ? sfs_json_skip_space(*at) : end - 1;
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than DEEPEST */
static struct sfs_slice find(const char *at, const char *end, struct sfs_slice path, int depth,
                             char *room)
{
    struct sfs_slice named = {0}, nested = {0};
    if (*at != '{' || depth == DEEPEST)
        return named;
    for (struct member member; next_member(&at, end, room, &member);) {
        if (sfs_slice_equal(member.name, path)) {
            named = member.value;
        } else if (sfs_path_enters(path, member.name)) {
            struct sfs_slice found =
                find(member.value.bytes, end, sfs_slice_after(path, member.name.length + 1),
                     depth + 1, room);
            nested = found.bytes ? found : nested;
        }
    }
    return named.bytes ? named : nested;
}

struct sfs_slice sfs_json_find_path(struct sfs_slice value, const char *end, struct sfs_slice path)
{
    char room[SFS_LONGEST_JSON_NAME];
    return find(value.bytes, end, path, 0, room);
}

/* The edits that make one of the other, whatever their case. `b` is shorter than SFS_PATH_SIZE. */
static size_t edit_distance(struct sfs_slice a, struct sfs_slice b)
{
    size_t row[SFS_PATH_SIZE] = {0};
    for (size_t j = 0; j <= b.length; j++)
        row[j] = j;
    for (size_t i = 0; i < a.length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b.length; j++) {
            bool differ = tolower((unsigned char)a.bytes[i]) != tolower((unsigned char)b.bytes[j]);
            size_t best = MIN(MIN(row[j], row[j + 1]) + 1, diagonal + differ);
            diagonal = row[j + 1];
            row[j + 1] = best;
        }
    }
    return row[b.length];
}

struct search {
    struct sfs_slice wanted;
    const char *end;
    char path[SFS_PATH_SIZE], room[SFS_LONGEST_JSON_NAME], *nearest;
    size_t least_distance;
};

/* NOLINTNEXTLINE(misc-no-recursion): each level lengthens the path, which has a limit */
static void search_object(struct search *search, const char *at, size_t parent_length)
{
    if (*at != '{')
        return;
    for (struct member member; next_member(&at, search->end, search->room, &member);) {
        size_t length = parent_length + member.name.length;
        if (length + 1 >= SFS_PATH_SIZE)
            continue;
        memcpy(search->path + parent_length, member.name.bytes, member.name.length);
        /* The right name at the wrong depth is as near as one wrong letter. */
        size_t distance =
            MIN(edit_distance(search->wanted, (struct sfs_slice){search->path, length}),
                edit_distance(search->wanted, member.name) + 1);
        if (distance < search->least_distance) {
            search->least_distance = distance;
            (void)snprintf(search->nearest, SFS_PATH_SIZE, "%.*s", (int)length, search->path);
        }
        search->path[length] = '.';
        search_object(search, member.value.bytes, length + 1);
    }
}

void sfs_json_nearest_path(struct sfs_slice lines, struct sfs_slice wanted,
                           char nearest[SFS_PATH_SIZE])
{
    struct search search = {.wanted = wanted, .nearest = nearest, .least_distance = SIZE_MAX};
    for (const char *newline; (newline = memchr(lines.bytes, '\n', lines.length));
         lines = sfs_slice_between(newline + 1, lines.bytes + lines.length)) {
        search.end = newline + 1;
        search_object(&search, sfs_json_skip_space(lines.bytes), 0);
    }
}
