#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

void sfs_buffer_free(struct sfs_buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct sfs_buffer){0};
}

bool sfs_buffer_grow(struct sfs_buffer *buffer, size_t extra)
{
    char *grown = NULL;
    size_t capacity = MAX(buffer->length + extra + 64, buffer->capacity + buffer->capacity / 2);
    if (extra < SIZE_MAX / 4)
        grown = realloc(buffer->bytes, capacity);
    if (!grown) {
        buffer->failed = true;
        return false;
    }
    buffer->bytes = grown;
    buffer->capacity = capacity;
    return true;
}

void sfs_buffer_printf(struct sfs_buffer *buffer, const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) {
        buffer->failed = true;
        return;
    }
    sfs_buffer_append(buffer, text, (size_t)length);
    free(text);
}

int sfs_array_grow(void *array, size_t *capacity, size_t count, size_t item_size,
                   struct sfs_error *err)
{
    size_t wanted = count + count / 2 + 8;
    void *items;
    memcpy(&items, array, sizeof items);
    items = reallocarray(items, wanted, item_size);
    if (!items)
        return SFS_FAIL_MEMORY(err);
    memcpy(array, &items, sizeof items);
    *capacity = wanted;
    return 0;
}

void *sfs_calloc(size_t count, size_t size, struct sfs_error *err)
{
    void *items = calloc(count ? count : 1, size);
    if (!items)
        (void)SFS_FAIL_MEMORY(err);
    return items;
}

char *sfs_slice_copy(struct sfs_slice slice, struct sfs_error *err)
{
    char *copy = sfs_calloc(slice.length + 1, 1, err);
    if (copy && slice.length)
        memcpy(copy, slice.bytes, slice.length);
    return copy;
}
