/* Unless a header says otherwise, a function that takes a `struct sfs_error *` fills it and
 * returns -1 (or NULL) on failure, and leaves it alone on success. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>

struct sfs_error {
    int code;          /* a positive errno, for the kernel */
    char message[768]; /* what failed and where, for a person */
    bool is_final;     /* no other try will do better: a wrong secret, certificate or version */
    uint64_t culprit;  /* the content id of the map that could not be read, or 0 */
};

/* This and sfs_error_from_errno clear `is_final` and `culprit`. */
void sfs_error_set(struct sfs_error *err, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Takes the code from errno and appends its description. */
void sfs_error_from_errno(struct sfs_error *err, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Puts "context: " before the message. */
void sfs_error_prefix(struct sfs_error *err, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

static inline int sfs_failure(void)
{
    return -1;
}

/* The same as expressions worth -1: `return SFS_FAIL(err, EINVAL, "...")`. */
#define SFS_FAIL(...) (sfs_error_set(__VA_ARGS__), sfs_failure())
#define SFS_FAIL_ERRNO(...) (sfs_error_from_errno(__VA_ARGS__), sfs_failure())
#define SFS_FAIL_WITHIN(...) (sfs_error_prefix(__VA_ARGS__), sfs_failure())
#define SFS_FAIL_FINALLY(err, ...)                                                                 \
    (sfs_error_set(err, __VA_ARGS__), (err)->is_final = true, sfs_failure())
#define SFS_FAIL_MEMORY(err) SFS_FAIL(err, ENOMEM, "out of memory")

/* Passes a failure on to the caller. Whatever is held must be released by scope (scope.h). */
#define SFS_TRY(call)                                                                              \
    do {                                                                                           \
        if ((call) < 0)                                                                            \
            return -1;                                                                             \
    } while (0)
