/* A growing byte string. A failed allocation is remembered, so a series of appends needs one
 * sfs_buffer_check at its end. Zero-initialise it. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "base/scope.h"

struct sfs_buffer {
    char *bytes;
    size_t length, capacity;
    bool failed;
};

#define SFS_AUTO_BUFFER SFS_AUTO(sfs_buffer_free)

void sfs_buffer_free(struct sfs_buffer *buffer);
bool sfs_buffer_grow(struct sfs_buffer *buffer, size_t extra);
void sfs_buffer_printf(struct sfs_buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Room for `extra` more bytes, which the caller then adds to `length`; NULL on failure. */
static inline char *sfs_buffer_room(struct sfs_buffer *buffer, size_t extra)
{
    if (buffer->capacity - buffer->length <= extra && !sfs_buffer_grow(buffer, extra))
        return NULL;
    return buffer->bytes + buffer->length;
}

static inline void sfs_buffer_append(struct sfs_buffer *buffer, const void *bytes, size_t length)
{
    char *room = sfs_buffer_room(buffer, length);
    if (room && length) {
        memcpy(room, bytes, length);
        buffer->length += length;
    }
}

static inline void sfs_buffer_add(struct sfs_buffer *buffer, struct sfs_slice slice)
{
    sfs_buffer_append(buffer, slice.bytes, slice.length);
}

static inline void sfs_buffer_put(struct sfs_buffer *buffer, char byte)
{
    sfs_buffer_append(buffer, &byte, 1);
}

static inline struct sfs_slice sfs_buffer_slice(const struct sfs_buffer *buffer)
{
    return (struct sfs_slice){buffer->bytes ? buffer->bytes : "", buffer->length};
}

static inline int sfs_buffer_check(const struct sfs_buffer *buffer, struct sfs_error *err)
{
    return buffer->failed ? SFS_FAIL_MEMORY(err) : 0;
}

/* Makes room for one more item in an array that holds `count`. `array` points at the pointer. */
int sfs_array_grow(void *array, size_t *capacity, size_t count, size_t item_size,
                   struct sfs_error *err);

#define SFS_GROW(array, capacity, count, err)                                                      \
    ((count) < (capacity)                                                                          \
         ? 0                                                                                       \
         : sfs_array_grow(&(array), &(capacity), count, sizeof(__typeof__(*(array))), err))

/* calloc that reports its failure, and gives a real pointer for no items. */
void *sfs_calloc(size_t count, size_t size, struct sfs_error *err) __attribute__((malloc));

/* A NUL-terminated copy. */
char *sfs_slice_copy(struct sfs_slice slice, struct sfs_error *err);
