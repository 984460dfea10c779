#include "progress.h"

#include "base/buffer.h"
#include "base/pool.h"
#include "base/wait.h"

#include <stdio.h>
#include <sys/ioctl.h>

#define ERASE_LINE "\r\033[K"

enum { SHOWING_MS = 200 };

static atomic_bool is_showing;

const char *sfs_progress_eraser(void)
{
    return is_showing ? ERASE_LINE : "";
}

static void print_time(struct sfs_buffer *line, double seconds)
{
    unsigned whole = (unsigned)MIN(seconds + 0.5, 1e9);
    if (whole >= 3600)
        sfs_buffer_printf(line, "%u:%02u:%02u", whole / 3600, whole / 60 % 60, whole % 60);
    else
        sfs_buffer_printf(line, "%u:%02u", whole / 60, whole % 60);
}

static void show(const struct sfs_progress *progress, bool is_last)
{
    size_t done = progress->done;
    double bytes = (double)progress->bytes, total = MAX((double)progress->total_bytes, bytes);
    double seconds = (double)MAX(sfs_now_ms() - progress->began_ms, 1) / 1e3;
    double share = progress->total_bytes ? bytes / total : (double)done / (double)progress->count;
    SFS_AUTO_BUFFER struct sfs_buffer line = {0};
    if (progress->stage)
        sfs_buffer_printf(&line, "%s: ", progress->stage);
    sfs_buffer_printf(&line, "%zu of %zu %s, %.1f", done, progress->count, progress->unit,
                      bytes / 1e6);
    if (progress->total_bytes)
        sfs_buffer_printf(&line, " of %.1f", total / 1e6);
    sfs_buffer_printf(&line, " MB, %.1f MB/s", bytes / 1e6 / seconds);
    if (is_last || (share > 0 && share < 1)) {
        sfs_buffer_printf(&line, ", ");
        print_time(&line, is_last ? seconds : seconds * (1 - share) / share);
        sfs_buffer_printf(&line, is_last ? " in all" : " left");
    }
    /* A line that wraps cannot be erased. */
    struct winsize window = {0};
    if (!is_last && ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0)
        line.length = MIN(line.length, (size_t)window.ws_col - 1);
    (void)fprintf(stderr, ERASE_LINE "%.*s%s", (int)line.length, sfs_buffer_slice(&line).bytes,
                  is_last ? "\n" : "");
}

static bool await_next_showing(struct sfs_progress *progress)
{
    SFS_LOCKED(&progress->lock);
    if (!progress->has_ended)
        sfs_cond_wait_ms(&progress->ended, &progress->lock, SHOWING_MS);
    return !progress->has_ended;
}

static void *keep_showing(void *context)
{
    struct sfs_progress *progress = context;
    while (await_next_showing(progress)) {
        if (progress->refresh)
            progress->refresh(progress->context);
        show(progress, false);
    }
    return NULL;
}

void sfs_progress_start(struct sfs_progress *progress)
{
    struct sfs_error ignored; /* the work goes on unseen */
    progress->began_ms = sfs_now_ms();
    pthread_mutex_init(&progress->lock, NULL);
    pthread_cond_init(&progress->ended, NULL);
    progress->is_running =
        progress->count > 0 && isatty(STDERR_FILENO) &&
        sfs_thread_start(&progress->thread, keep_showing, progress, &ignored) == 0;
    is_showing = progress->is_running;
}

void sfs_progress_end(struct sfs_progress *progress)
{
    if (!progress->is_running)
        return;
    pthread_mutex_lock(&progress->lock);
    progress->has_ended = true;
    pthread_cond_signal(&progress->ended);
    pthread_mutex_unlock(&progress->lock);
    pthread_join(progress->thread, NULL);
    if (progress->refresh)
        progress->refresh(progress->context);
    show(progress, true);
    is_showing = false;
}
