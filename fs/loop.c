#include "loop.h"

#include "base/buffer.h"
#include "base/log.h"
#include "base/pool.h"
#include "base/table.h"
#include "base/wait.h"
#include "fuse_api.h"

#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

enum { MOST_THREADS = 4096, WAKING_SIGNAL = SIGUSR1 };
/* Every request but a WRITE fits in this much of the buffer. */
#define KEPT_BUFFER (64 * SFS_KIB)

struct worker {
    struct sfs_loop *loop;
    pthread_t thread;
    struct fuse_buf buffer;
    bool listening, waiting;
    bool buffer_is_resident;
    struct worker *prev, *next;
};

struct sfs_loop {
    struct fuse_session *session;
    int ended_fd;
    unsigned wanted;
    pthread_mutex_t lock;
    pthread_cond_t left;
    struct worker *workers;
    unsigned threads, listening, waiting;
    struct sfs_leaver last_leaver;
    bool stopping;
};

static _Thread_local struct worker *current;

static void *serve(void *loop);

/* Called with the lock held. A new thread counts as listening from the start. */
static int add_listener_if_needed(struct sfs_loop *loop, struct sfs_error *err)
{
    if (loop->listening > 0 || loop->stopping || loop->threads - loop->waiting >= loop->wanted ||
        loop->threads >= MOST_THREADS)
        return 0;
    SFS_TRY(sfs_thread_start(&(pthread_t){0}, serve, loop, err));
    loop->threads++;
    loop->listening++;
    return 0;
}

static void keep_listening(struct sfs_loop *loop)
{
    struct sfs_error err;
    if (add_listener_if_needed(loop, &err) < 0)
        sfs_log("%s", err.message);
}

/* Only whole pages past the kept part, which holds the request that is being served. */
static void give_back_buffer(struct worker *worker)
{
    uintptr_t page = (uintptr_t)getpagesize(), buffer = (uintptr_t)worker->buffer.mem;
    uintptr_t start = roundup(buffer + KEPT_BUFFER, page);
    uintptr_t end = (buffer + SFS_LARGEST_TRANSFER) / page * page;
    (void)madvise((void *)start, end - start, MADV_DONTNEED); /* at worst it stays resident */
    worker->buffer_is_resident = false;
}

void sfs_loop_may_wait(void)
{
    struct worker *worker = current;
    if (!worker || worker->waiting)
        return;
    struct sfs_loop *loop = worker->loop;
    pthread_mutex_lock(&loop->lock);
    worker->waiting = true;
    bool crowded = ++loop->waiting > loop->wanted;
    keep_listening(loop);
    pthread_mutex_unlock(&loop->lock);
    if (crowded && worker->buffer_is_resident)
        give_back_buffer(worker);
}

/* Called with the lock held, which it drops meanwhile. False when the session is over. */
static bool serve_one(struct worker *worker)
{
    struct sfs_loop *loop = worker->loop;
    worker->listening = true;
    pthread_mutex_unlock(&loop->lock);
    int length = fuse_session_receive_buf(loop->session, &worker->buffer);
    pthread_mutex_lock(&loop->lock);
    worker->listening = false;
    loop->listening--;
    if (length <= 0)
        return length == -EINTR || length == -EAGAIN;
    keep_listening(loop);
    pthread_mutex_unlock(&loop->lock);
    worker->buffer_is_resident |= (size_t)length > KEPT_BUFFER;
    fuse_session_process_buf(loop->session, &worker->buffer);
    pthread_mutex_lock(&loop->lock);
    loop->waiting -= worker->waiting;
    worker->waiting = false;
    return true;
}

static struct sfs_leaver serve_while_needed(struct sfs_loop *loop)
{
    struct worker worker = {.loop = loop, .thread = pthread_self()};
    current = &worker;
    sigset_t waking;
    sigemptyset(&waking);
    sigaddset(&waking, WAKING_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &waking, NULL);

    SFS_LOCKED(&loop->lock);
    DL_APPEND(loop->workers, &worker);
    for (;; loop->listening++) {
        if (!serve_one(&worker)) {
            loop->stopping = true;
            (void)eventfd_write(loop->ended_fd, 1);
        }
        if (loop->stopping || loop->threads - loop->waiting > loop->wanted)
            break;
    }
    DL_DELETE(loop->workers, &worker);
    free(worker.buffer.mem);
    current = NULL;
    loop->threads--;
    pthread_cond_broadcast(&loop->left);
    return sfs_leaver_succeed(&loop->last_leaver);
}

static void *serve(void *loop)
{
    sfs_leaver_join(serve_while_needed(loop));
    return NULL;
}

static void interrupt_read(int signal_number)
{
    (void)signal_number;
}

struct sfs_loop *sfs_loop_start(struct fuse_session *session, unsigned workers,
                                struct sfs_error *err)
{
    struct sfs_loop *loop = sfs_calloc(1, sizeof *loop, err);
    if (!loop)
        return NULL;
    *loop = (struct sfs_loop){.session = session,
                              .ended_fd = eventfd(0, EFD_CLOEXEC),
                              .wanted = workers,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .left = PTHREAD_COND_INITIALIZER};
    int result;
    pthread_mutex_lock(&loop->lock);
    if (loop->ended_fd < 0 ||
        sigaction(WAKING_SIGNAL, &(struct sigaction){.sa_handler = interrupt_read}, NULL) < 0)
        result = SFS_FAIL_ERRNO(err, "cannot start serving");
    else
        result = add_listener_if_needed(loop, err);
    pthread_mutex_unlock(&loop->lock);
    if (result == 0)
        return loop;
    sfs_loop_free(loop);
    return NULL;
}

int sfs_loop_ended_fd(const struct sfs_loop *loop)
{
    return loop->ended_fd;
}

bool sfs_loop_stop(struct sfs_loop *loop, int64_t patience_ms)
{
    SFS_LOCKED(&loop->lock);
    loop->stopping = true;
    for (int64_t until = sfs_now_ms() + patience_ms; loop->threads > 0 && sfs_now_ms() < until;) {
        /* Again and again, since a signal just before the read is lost. */
        const struct worker *worker;
        DL_FOREACH (loop->workers, worker)
            if (worker->listening)
                pthread_kill(worker->thread, WAKING_SIGNAL);
        sfs_cond_wait_ms(&loop->left, &loop->lock, 5);
    }
    return loop->threads == 0;
}

void sfs_loop_free(struct sfs_loop *loop)
{
    sfs_leaver_join(loop->last_leaver);
    sfs_scope_close(&loop->ended_fd);
    free(loop);
}
