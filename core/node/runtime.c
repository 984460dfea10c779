#include "node/runtime.h"

#include "base/buffer.h"
#include "base/log.h"

enum { MOST_WAITING_THREADS = 4096 };
#define LARGEST_DEFAULT_DISK_CACHE (4 * SFS_GIB)
#define LARGEST_SMALL_FACT (64 * SFS_KIB)

struct sfs_chores {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool woken, reconcile;
    uint64_t *retire;
    size_t retire_count, retire_capacity;
};

static void on_damage(void *runtime, uint64_t shuffle, uint64_t attempt)
{
    (void)shuffle, (void)attempt;
    sfs_runtime_request_reconciling(runtime);
}

static int open_store(struct sfs_runtime *runtime, const struct sfs_runtime_options *options,
                      struct sfs_error *err)
{
    struct sfs_store_options store = {.path = options->store,
                                      .budget = runtime->budget,
                                      .memory = runtime->memory,
                                      .on_damage = on_damage,
                                      .context = runtime,
                                      .merge_maps = options->merge_maps,
                                      .disks = options->disks,
                                      .reserve = options->reserve,
                                      .user_quota = options->user_quota};
    while (store.disks && store.disks[store.disk_count])
        store.disk_count++;
    if (!(runtime->store = sfs_store_open(&store, err)))
        return -1;
    runtime->self = runtime->store->identity.node;
    size_t size =
        options->disk_cache
            ?: MIN(sfs_disks_space(&runtime->store->disks).room / 4, LARGEST_DEFAULT_DISK_CACHE);
    return (runtime->disk = sfs_cache_new(size, NULL, err)) ? 0 : -1;
}

/* Wrong credentials should show at once, but an outage must not keep the node from serving. */
static int open_bucket(struct sfs_runtime *runtime, const struct sfs_bucket_options *options,
                       struct sfs_error *err)
{
    if (!(runtime->bucket = sfs_bucket_new(options, runtime->budget, runtime->timeout_ms, err)))
        return -1;
    struct sfs_wait wait = sfs_brief_wait(NULL);
    return sfs_bucket_check(runtime->bucket, &wait, err) < 0 && err->is_final ? -1 : 0;
}

static int start(struct sfs_runtime *runtime, const struct sfs_runtime_options *options,
                 struct sfs_error *err)
{
    size_t memory = options->memory;
    if (!(runtime->chores = sfs_calloc(1, sizeof *runtime->chores, err)))
        return -1;
    *runtime->chores = (struct sfs_chores){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    if (!(runtime->budget = sfs_budget_new(memory, err)) ||
        !(runtime->memory =
              sfs_cache_new(MAX(memory - memory / 4, 8 * SFS_MIB), runtime->budget, err)) ||
        !(runtime->facts =
              sfs_cache_new(MIN(2 * SFS_MIB + memory / 32, 12 * SFS_MIB), NULL, err)) ||
        !(runtime->workers = sfs_pool_new(sfs_core_count(), err)) ||
        !(runtime->waiters = sfs_pool_new(MOST_WAITING_THREADS, err)))
        return -1;
    if (options->bucket.location)
        SFS_TRY(open_bucket(runtime, &options->bucket, err));
    if (options->store)
        return open_store(runtime, options, err);
    return (runtime->disk = sfs_cache_new(0, NULL, err)) ? 0 : -1;
}

struct sfs_runtime *sfs_runtime_new(const struct sfs_runtime_options *options,
                                    struct sfs_error *err)
{
    struct sfs_runtime *runtime = sfs_calloc(1, sizeof *runtime, err);
    if (!runtime)
        return NULL;
    runtime->self = options->id;
    runtime->can_hold_maps = true;
    runtime->makes_private = options->makes_private;
    runtime->zone = options->zone ?: "";
    runtime->timeout_ms = options->timeout_ms;
    runtime->bad_sources.term_ms = runtime->bad_targets.term_ms = options->timeout_ms;
    if (start(runtime, options, err) == 0)
        return runtime;
    sfs_runtime_free(runtime);
    return NULL;
}

void sfs_runtime_free(struct sfs_runtime *runtime)
{
    if (!runtime)
        return;
    sfs_pool_free(runtime->waiters);
    sfs_pool_free(runtime->workers);
    sfs_cache_free(runtime->disk);
    sfs_cache_free(runtime->facts);
    sfs_cache_free(runtime->memory);
    sfs_store_close(runtime->store);
    sfs_bucket_free(runtime->bucket);
    sfs_budget_free(runtime->budget);
    if (runtime->chores)
        free(runtime->chores->retire);
    free(runtime->chores);
    free(runtime);
}

struct sfs_wait sfs_runtime_wait(const struct sfs_runtime *runtime, const struct sfs_wait *caller)
{
    return caller ? sfs_wait_renewed(caller, runtime->timeout_ms)
                  : sfs_wait_for(runtime->timeout_ms);
}

int64_t sfs_runtime_longest_wait_ms(const struct sfs_runtime *runtime)
{
    return MAX(20 * runtime->timeout_ms, 600000);
}

struct sfs_cache *sfs_runtime_cache_for(const struct sfs_runtime *runtime, size_t cost)
{
    return cost <= LARGEST_SMALL_FACT ? runtime->facts : runtime->memory;
}

struct sfs_cached *sfs_runtime_recall(const struct sfs_runtime *runtime, struct sfs_cache_key key)
{
    return sfs_cache_find(runtime->facts, key) ?: sfs_cache_find(runtime->memory, key);
}

static void wake(struct sfs_chores *chores)
{
    chores->woken = true;
    pthread_cond_broadcast(&chores->changed);
}

void sfs_runtime_wake(struct sfs_runtime *runtime)
{
    SFS_LOCKED(&runtime->chores->lock);
    wake(runtime->chores);
}

void sfs_runtime_request_reconciling(struct sfs_runtime *runtime)
{
    SFS_LOCKED(&runtime->chores->lock);
    runtime->chores->reconcile = true;
    wake(runtime->chores);
}

void sfs_runtime_request_retiring(struct sfs_runtime *runtime, uint64_t shuffle)
{
    struct sfs_chores *chores = runtime->chores;
    struct sfs_error err;
    SFS_LOCKED(&chores->lock);
    if (SFS_GROW(chores->retire, chores->retire_capacity, chores->retire_count, &err) < 0) {
        sfs_log("cannot free what belonged to a removed shuffle: %s", err.message);
        return;
    }
    chores->retire[chores->retire_count++] = shuffle;
    wake(chores);
}

bool sfs_runtime_take_reconciling(struct sfs_runtime *runtime)
{
    SFS_LOCKED(&runtime->chores->lock);
    bool requested = runtime->chores->reconcile;
    runtime->chores->reconcile = false;
    return requested;
}

uint64_t sfs_runtime_take_retiring(struct sfs_runtime *runtime)
{
    struct sfs_chores *chores = runtime->chores;
    SFS_LOCKED(&chores->lock);
    return chores->retire_count > 0 ? chores->retire[--chores->retire_count] : 0;
}

void sfs_runtime_await_request(struct sfs_runtime *runtime, int64_t milliseconds)
{
    struct sfs_chores *chores = runtime->chores;
    SFS_LOCKED(&chores->lock);
    if (!chores->woken)
        sfs_cond_wait_ms(&chores->changed, &chores->lock, milliseconds);
    chores->woken = false;
}
