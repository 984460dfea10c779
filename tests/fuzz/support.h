/* What the fuzz targets share. */
#pragma once

#include "base/buffer.h"
#include "base/scope.h"
#include "base/wire.h"

#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            (void)fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition);          \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* An empty directory, the same at every call, that goes when the process exits. */
const char *work_directory(void);

/* 0 once the input is used up. */
unsigned take_byte(struct sfs_slice *input);

/* At most `length` bytes. */
struct sfs_slice take_bytes(struct sfs_slice *input, size_t length);

/* Memory with no slack, so that the sanitizer sees any access past its end. Free it. */
char *exact_room(size_t length);
char *exact_copy(struct sfs_slice bytes);

bool same_bytes(const struct sfs_buffer *a, const struct sfs_buffer *b);
