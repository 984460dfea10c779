/* Walks the occurrences of a few byte values. They are listed a piece at a time by vector code, so
 * that the loop which uses them has no branch that depends on where they lie. */
#pragma once

#include "base/bytes.h"

enum { SFS_MARKS_PIECE = 1024, SFS_MOST_MARKS = 5 };

struct sfs_mark_list {
    char values[SFS_MOST_MARKS];
    int value_count; /* 2, or SFS_MOST_MARKS */
    /* Within the piece. Some more are written than are found. */
    uint16_t places[SFS_MARKS_PIECE + 16];
};

/* Fills `places` for up to SFS_MARKS_PIECE bytes, and returns how many marks they have. */
size_t sfs_list_marks(struct sfs_mark_list *list, struct sfs_slice piece);

/* Apart from the list, so that it can stay in registers. */
struct sfs_marks {
    struct sfs_mark_list *list;
    const uint16_t *next, *last;
    const char *piece, *piece_end, *end;
};

#define SFS_MARKS_INLINE static inline __attribute__((always_inline))

/* `values` has two bytes, or SFS_MOST_MARKS. */
SFS_MARKS_INLINE struct sfs_marks sfs_marks_start(struct sfs_mark_list *list,
                                                  struct sfs_slice values, struct sfs_slice data)
{
    memcpy(list->values, values.bytes, values.length);
    list->value_count = (int)values.length;
    return (struct sfs_marks){list, .piece_end = data.bytes, .end = data.bytes + data.length};
}

/* NULL at the end. */
SFS_MARKS_INLINE const char *sfs_marks_next(struct sfs_marks *marks)
{
    while (__builtin_expect(marks->next == marks->last, false)) {
        if (marks->piece_end == marks->end)
            return NULL;
        marks->piece = marks->piece_end;
        marks->piece_end += MIN(marks->end - marks->piece, SFS_MARKS_PIECE);
        marks->next = marks->list->places;
        marks->last =
            marks->next +
            sfs_list_marks(marks->list, sfs_slice_between(marks->piece, marks->piece_end));
    }
    const char *mark = marks->piece + *marks->next++;
    if (!mark)
        __builtin_unreachable(); /* which spares callers their test */
    return mark;
}
