#include "base/pool.h"

#include "base/buffer.h"
#include "base/table.h"
#include "base/wait.h"

#include <sched.h>
#include <signal.h>

enum { IDLE_LIFE_MS = 5000 };

struct sfs_pool {
    pthread_mutex_t lock;
    pthread_cond_t work, ended;
    struct sfs_task *queue;
    unsigned queued, threads, idle, max_threads;
    struct sfs_leaver last_leaver;
    bool stopping;
};

struct sfs_pool *sfs_pool_new(unsigned max_threads, struct sfs_error *err)
{
    struct sfs_pool *pool = sfs_calloc(1, sizeof *pool, err);
    if (pool)
        *pool = (struct sfs_pool){.lock = PTHREAD_MUTEX_INITIALIZER,
                                  .work = PTHREAD_COND_INITIALIZER,
                                  .ended = PTHREAD_COND_INITIALIZER,
                                  .max_threads = max_threads};
    return pool;
}

void sfs_pool_free(struct sfs_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->work);
    while (pool->threads > 0)
        pthread_cond_wait(&pool->ended, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
    sfs_leaver_join(pool->last_leaver);
    free(pool);
}

static void dequeue(struct sfs_pool *pool, struct sfs_task *task)
{
    DL_DELETE(pool->queue, task);
    task->prev = NULL;
    pool->queued--;
}

static struct sfs_leaver work_until_idle(struct sfs_pool *pool)
{
    SFS_LOCKED(&pool->lock);
    for (int64_t idle_until = sfs_now_ms() + IDLE_LIFE_MS;;) {
        struct sfs_task *task = pool->queue;
        if (task) {
            dequeue(pool, task);
            pthread_mutex_unlock(&pool->lock);
            task->run(task);
            pthread_mutex_lock(&pool->lock);
            idle_until = sfs_now_ms() + IDLE_LIFE_MS;
        } else if (pool->stopping || sfs_now_ms() >= idle_until) {
            break;
        } else {
            pool->idle++;
            sfs_cond_wait_ms(&pool->work, &pool->lock, IDLE_LIFE_MS);
            pool->idle--;
        }
    }
    pool->threads--;
    pthread_cond_broadcast(&pool->ended);
    return sfs_leaver_succeed(&pool->last_leaver);
}

static void *work(void *pool)
{
    sfs_leaver_join(work_until_idle(pool));
    return NULL;
}

static bool enqueue(struct sfs_pool *pool, struct sfs_task *task)
{
    SFS_LOCKED(&pool->lock);
    struct sfs_error ignored;
    if (pool->idle <= pool->queued && pool->threads < pool->max_threads &&
        sfs_thread_start(&(pthread_t){0}, work, pool, &ignored) == 0)
        pool->threads++;
    if (pool->threads == 0)
        return false;
    DL_APPEND(pool->queue, task);
    pool->queued++;
    pthread_cond_signal(&pool->work);
    return true;
}

void sfs_pool_submit(struct sfs_pool *pool, struct sfs_task *task)
{
    task->prev = NULL;
    if (!enqueue(pool, task))
        task->run(task);
}

bool sfs_pool_withdraw(struct sfs_pool *pool, struct sfs_task *task)
{
    SFS_LOCKED(&pool->lock);
    if (!task->prev)
        return false;
    dequeue(pool, task);
    return true;
}

int sfs_thread_start(pthread_t *thread, void *(*run)(void *), void *argument, struct sfs_error *err)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_attr_t attributes;
    pthread_t started;
    int code = pthread_attr_init(&attributes);
    if (code == 0) {
        pthread_attr_setstacksize(&attributes, 2 * SFS_MIB);
        pthread_attr_setdetachstate(&attributes,
                                    thread ? PTHREAD_CREATE_JOINABLE : PTHREAD_CREATE_DETACHED);
        code = pthread_create(thread ? thread : &started, &attributes, run, argument);
        pthread_attr_destroy(&attributes);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = code;
    return code ? SFS_FAIL_ERRNO(err, "cannot start a thread") : 0;
}

struct sfs_leaver sfs_leaver_succeed(struct sfs_leaver *last)
{
    struct sfs_leaver before = *last;
    *last = (struct sfs_leaver){pthread_self(), true};
    return before;
}

void sfs_leaver_join(struct sfs_leaver leaver)
{
    if (leaver.exists)
        pthread_join(leaver.thread, NULL);
}

unsigned sfs_core_count(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return CPU_SETSIZE; /* the mask is too small for this machine */
    return (unsigned)CPU_COUNT(&allowed);
}
