#include "workers.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/param.h>

struct crew {
    size_t count;
    bool (*work)(void *context, size_t index);
    void *context;
    atomic_size_t next;
    atomic_bool has_stopped;
};

static void *work_some(void *context)
{
    struct crew *crew = context;
    for (size_t index; !crew->has_stopped && (index = crew->next++) < crew->count;)
        if (!crew->work(crew->context, index))
            crew->has_stopped = true;
    return NULL;
}

void sfs_work_through(size_t count, size_t threads, bool (*work)(void *context, size_t index),
                      void *context)
{
    /* This thread works too, so fewer others than hoped for only make it slower. */
    struct crew crew = {count, work, context};
    pthread_t others[SFS_MOST_WORKERS];
    size_t started = 0, wanted = MIN(MIN(threads, count), (size_t)SFS_MOST_WORKERS);
    while (started + 1 < wanted && pthread_create(&others[started], NULL, work_some, &crew) == 0)
        started++;
    (void)work_some(&crew);
    while (started > 0)
        pthread_join(others[--started], NULL);
}
