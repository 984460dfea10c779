/* Release at scope exit. Initialise these variables where they are declared. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define SFS_AUTO(cleanup_function) __attribute__((cleanup(cleanup_function)))
#define SFS_AUTO_FREE SFS_AUTO(sfs_scope_free)
#define SFS_AUTO_FD SFS_AUTO(sfs_scope_close)

/* Declares `release##_scoped`, for SFS_AUTO on a pointer that may be NULL. */
#define SFS_DEFINE_SCOPED(tag, release)                                                            \
    static inline void release##_scoped(struct tag **pointer)                                      \
    {                                                                                              \
        if (*pointer)                                                                              \
            release(*pointer);                                                                     \
    }

/* Moves a pointer out of a variable, leaving NULL. */
#define SFS_TAKE(variable)                                                                         \
    ({                                                                                             \
        __typeof__(variable) taken = (variable);                                                   \
        (variable) = NULL;                                                                         \
        taken;                                                                                     \
    })

/* Holds the mutex until the end of the block. */
#define SFS_LOCKED(mutex)                                                                          \
    SFS_AUTO(sfs_scope_unlock)                                                                     \
    __attribute__((unused)) pthread_mutex_t *held_mutex = sfs_scope_lock(mutex)

#define SFS_COUNT(array) (sizeof(array) / sizeof((array)[0]))

static inline void sfs_scope_free(void *pointer_to_pointer)
{
    free(*(void **)pointer_to_pointer);
}

static inline void sfs_scope_close(const int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        (void)close(*fd);
    errno = saved;
}

static inline int sfs_take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

static inline pthread_mutex_t *sfs_scope_lock(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void sfs_scope_unlock(pthread_mutex_t *const *mutex)
{
    pthread_mutex_unlock(*mutex);
}
