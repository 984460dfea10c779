#include "read/windows.h"

#include "codec/codec.h"

#define WINDOW_SIZE (SFS_WINDOW_STEP + SFS_FRAME_SIZE)

/* Windows that are filled together, so that a request can carry many blocks. */
struct sfs_load {
    struct sfs_task task;
    struct sfs_windows *windows;
    struct sfs_window *each[SFS_MOST_WINDOWS];
    size_t count;
    size_t expected; /* windows that it was admitted for */
    int64_t started_ms;
    struct sfs_load *prev, *next;
};

static size_t step_of(const struct sfs_plan *plan)
{
    return plan->is_bundled ? SFS_FRAME_SIZE : SFS_WINDOW_STEP;
}

static size_t room_of(const struct sfs_plan *plan)
{
    return plan->is_bundled ? SFS_FRAME_SIZE : WINDOW_SIZE;
}

static uint64_t window_start(const struct sfs_plan *plan, uint64_t index)
{
    return sfs_plan_frame_start(plan, index * step_of(plan));
}

uint64_t sfs_window_index(const struct sfs_plan *plan, uint64_t offset)
{
    uint64_t index = offset / step_of(plan);
    return index + (offset >= window_start(plan, index + 1));
}

static struct sfs_read_context *context_of(const struct sfs_windows *windows)
{
    return windows->fetcher.locator->context;
}

static struct sfs_cache_key key_of(const struct sfs_windows *windows, uint64_t index)
{
    return (struct sfs_cache_key){windows->fetcher.locator->shuffle, windows->file_id, index};
}

/* Windows being filled cannot be evicted, so their number is what bounds memory. Read-ahead gets
 * half the allowance, and does not wait for it. */
static bool try_admit(struct sfs_load *load, bool ahead)
{
    struct sfs_read_context *context = context_of(load->windows);
    size_t allowance = MAX(sfs_budget_limit(context->budget) / 4, 8 * SFS_MIB);
    SFS_LOCKED(&context->lock);
    load->started_ms = sfs_now_ms();
    size_t busy = 0;
    /* One more for each load stands for its connections' buffers. */
    for (const struct sfs_load *other = context->loads;
         other && (ahead || load->started_ms - other->started_ms < SFS_STUCK_MS);
         other = other->next)
        busy += other->expected * room_of(other->windows->plan) + WINDOW_SIZE;
    size_t wanted = load->expected * room_of(load->windows->plan);
    if (busy > 0 && busy + wanted > (ahead ? allowance / 2 : allowance)) {
        if (!ahead)
            sfs_cond_wait_ms(&context->changed, &context->lock, SFS_WAIT_SLICE_MS);
        return false;
    }
    DL_PREPEND(context->loads, load);
    return true;
}

static void leave(struct sfs_load *load)
{
    struct sfs_read_context *context = context_of(load->windows);
    SFS_LOCKED(&context->lock);
    DL_DELETE(context->loads, load);
    pthread_cond_broadcast(&context->changed);
}

static void destroy_window(struct sfs_cached *cached)
{
    struct sfs_window *window = SFS_CONTAINER(cached, struct sfs_window, cached);
    sfs_pages_free(window->budget, window->bytes, window->room);
    sfs_latch_destroy(&window->loaded);
    free(window);
}

static struct sfs_window *find_window(const struct sfs_windows *windows, uint64_t index)
{
    struct sfs_cached *cached = sfs_cache_find(context_of(windows)->memory, key_of(windows, index));
    return cached ? SFS_CONTAINER(cached, struct sfs_window, cached) : NULL;
}

/* A window that nobody had is added to the load, which holds a reference of its own. */
static struct sfs_window *find_or_add_window(struct sfs_load *load, uint64_t index,
                                             struct sfs_error *err)
{
    const struct sfs_windows *windows = load->windows;
    struct sfs_window *window = find_window(windows, index);
    if (window || !(window = sfs_calloc(1, sizeof *window, err)))
        return window;
    window->cached = (struct sfs_cached){.key = key_of(windows, index), .destroy = destroy_window};
    window->budget = context_of(windows)->budget;
    window->room = room_of(windows->plan);
    window->start = window_start(windows->plan, index);
    window->length = window_start(windows->plan, index + 1) - window->start;
    sfs_latch_init(&window->loaded);
    struct sfs_cached *cached = sfs_cache_insert(context_of(windows)->memory, &window->cached);
    if (cached == &window->cached) {
        sfs_cache_retain(cached);
        load->each[load->count++] = window;
    }
    return SFS_CONTAINER(cached, struct sfs_window, cached);
}

static int fill(struct sfs_load *load, struct sfs_pieces *pieces, struct sfs_error *err)
{
    struct sfs_windows *windows = load->windows;
    for (size_t i = 0; i < load->count; i++) {
        struct sfs_window *window = load->each[i];
        sfs_cache_charge(&window->cached, window->room);
        if (!(window->bytes = sfs_pages_alloc(window->budget, window->room, err)))
            return -1;
        SFS_TRY(
            sfs_plan_cut(windows->plan, window->start, window->length, window->bytes, pieces, err));
    }
    return sfs_pieces_fetch(pieces, err);
}

static void run_load(struct sfs_load *load, const struct sfs_wait *wait)
{
    struct sfs_pieces pieces = {&load->windows->fetcher, *wait};
    struct sfs_error err;
    bool failed = fill(load, &pieces, &err) < 0;
    free(pieces.each);
    for (size_t i = 0; i < load->count; i++) {
        if (failed)
            sfs_cache_drop_entry(&load->each[i]->cached);
        sfs_latch_finish(&load->each[i]->loaded, failed ? &err : NULL);
        sfs_cache_release(&load->each[i]->cached);
    }
    leave(load);
}

static bool is_closing(void *windows)
{
    return ((struct sfs_windows *)windows)->closing;
}

static void count_loading(struct sfs_windows *windows, bool one_more)
{
    SFS_LOCKED(&windows->fetcher.lock);
    windows->loading += one_more ? 1 : -1;
    pthread_cond_broadcast(&windows->fetcher.changed);
}

static void run_in_background(struct sfs_task *task)
{
    struct sfs_load *load = SFS_CONTAINER(task, struct sfs_load, task);
    struct sfs_windows *windows = load->windows;
    struct sfs_wait wait = sfs_wait_for(context_of(windows)->timeout_ms);
    wait.cancelled = is_closing;
    wait.context = windows;
    run_load(load, &wait);
    free(load);
    count_loading(windows, false);
}

bool sfs_windows_prefetch(struct sfs_windows *windows, uint64_t first, size_t count)
{
    struct sfs_error ignored; /* the reader will meet it again if it gets that far */
    struct sfs_load *load = sfs_calloc(1, sizeof *load, &ignored);
    if (!load)
        return false;
    *load = (struct sfs_load){.task.run = run_in_background, .windows = windows, .expected = count};
    if (!try_admit(load, true)) {
        free(load);
        return false;
    }
    for (uint64_t index = first; index < first + count; index++) {
        struct sfs_window *window = find_or_add_window(load, index, &ignored);
        if (window)
            sfs_cache_release(&window->cached);
    }
    count_loading(windows, true);
    sfs_pool_submit(context_of(windows)->waiters, &load->task);
    return true;
}

void sfs_windows_close(struct sfs_windows *windows)
{
    windows->closing = true;
    SFS_LOCKED(&windows->fetcher.lock);
    while (windows->loading > 0)
        pthread_cond_wait(&windows->fetcher.changed, &windows->fetcher.lock);
}

void sfs_window_release(struct sfs_window *window, size_t served)
{
    if (served > 0 && atomic_fetch_add(&window->served, served) + served >= window->length)
        sfs_cache_drop_entry(&window->cached);
    sfs_cache_release(&window->cached);
}

static void release_all(struct sfs_window **windows, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (windows[i])
            sfs_window_release(SFS_TAKE(windows[i]), 0);
}

/* Returns as sfs_latch_await does. */
static int try_get(struct sfs_windows *windows, uint64_t first, size_t count,
                   struct sfs_window **out, const struct sfs_wait *caller, struct sfs_error *err)
{
    struct sfs_load load = {.windows = windows};
    for (size_t i = 0; i < count; i++)
        load.expected += !(out[i] = find_window(windows, first + i));
    int result = 0;
    if (load.expected > 0) {
        if (!try_admit(&load, false))
            return sfs_wait_cancelled(caller) ? SFS_FAIL(err, EINTR, "interrupted") : 1;
        for (size_t i = 0; result == 0 && i < count; i++)
            if (!out[i] && !(out[i] = find_or_add_window(&load, first + i, err)))
                result = -1;
        /* Time spent in the queue is not the peer's. */
        struct sfs_wait wait = sfs_wait_renewed(caller, context_of(windows)->timeout_ms);
        run_load(&load, &wait);
    }
    for (size_t i = 0; result == 0 && i < count; i++)
        result = sfs_latch_await(&out[i]->loaded, caller, err);
    return result;
}

int sfs_windows_get(struct sfs_windows *windows, uint64_t first, size_t count,
                    struct sfs_window **out, const struct sfs_wait *wait, struct sfs_error *err)
{
    int result;
    do {
        result = try_get(windows, first, count, out, wait, err);
        if (result != 0)
            release_all(out, count);
    } while (result > 0);
    return result;
}
