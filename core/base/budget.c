#include "base/budget.h"

#include "base/buffer.h"
#include "base/pages.h"
#include "base/pool.h"
#include "base/table.h"
#include "base/wait.h"

#include <malloc.h>

enum { SHRINK_ROUNDS = 4 };
#define FREED_BETWEEN_TRIMS (8 * SFS_MIB)
#define MEMORY_PER_MERGE (32 * SFS_MIB)
#define LARGE_CLAIM (16 * SFS_MIB)

struct sfs_budget {
    pthread_mutex_t lock;
    pthread_cond_t visit_ended, merge_ended, drain_ended;
    size_t limit, used;
    size_t pinned;    /* a part of `used` */
    unsigned holders; /* claims, caches aside, that hold something */
    unsigned free_merges, cores;
    atomic_uint drains;  /* changed under the lock */
    atomic_size_t freed; /* in all, as told to sfs_budget_note_freed */
    /* Apart, so that the search for a cache does not pass thousands of writers. */
    struct sfs_claim *caches, *others;
    struct sfs_spares spares; /* at most limit - used, so that they never add to the peak */
};

struct sfs_budget *sfs_budget_new(size_t limit, struct sfs_error *err)
{
    struct sfs_budget *budget = sfs_calloc(1, sizeof *budget, err);
    if (budget)
        *budget = (struct sfs_budget){
            .lock = PTHREAD_MUTEX_INITIALIZER,
            .visit_ended = PTHREAD_COND_INITIALIZER,
            .merge_ended = PTHREAD_COND_INITIALIZER,
            .drain_ended = PTHREAD_COND_INITIALIZER,
            .limit = limit,
            .cores = sfs_core_count(),
            .free_merges = (unsigned)MIN(MAX(limit / MEMORY_PER_MERGE, 2), sfs_core_count() + 1),
            .spares = SFS_SPARES_INITIALIZER};
    return budget;
}

void sfs_budget_free(struct sfs_budget *budget)
{
    if (budget)
        sfs_spares_trim(&budget->spares, 0);
    free(budget);
}

size_t sfs_budget_limit(const struct sfs_budget *budget)
{
    return budget->limit;
}

size_t sfs_budget_used(struct sfs_budget *budget)
{
    SFS_LOCKED(&budget->lock);
    return budget->used;
}

void sfs_budget_tidy(struct sfs_budget *budget)
{
    sfs_spares_age(&budget->spares);
}

void sfs_budget_note_freed(struct sfs_budget *budget, size_t bytes)
{
    size_t before = atomic_fetch_add(&budget->freed, bytes);
    if ((before + bytes) / FREED_BETWEEN_TRIMS != before / FREED_BETWEEN_TRIMS)
        (void)malloc_trim(0);
}

bool sfs_budget_pin(struct sfs_budget *budget, size_t bytes)
{
    SFS_LOCKED(&budget->lock);
    if (budget->pinned + bytes > budget->limit + SFS_MOST_OVERDRAFT)
        return false;
    budget->pinned += bytes;
    budget->used += bytes;
    return true;
}

void sfs_budget_unpin(struct sfs_budget *budget, size_t bytes)
{
    SFS_LOCKED(&budget->lock);
    budget->pinned -= bytes;
    budget->used -= bytes;
}

void sfs_budget_begin_merge(struct sfs_budget *budget)
{
    SFS_LOCKED(&budget->lock);
    while (budget->free_merges == 0)
        pthread_cond_wait(&budget->merge_ended, &budget->lock);
    budget->free_merges--;
}

void sfs_budget_end_merge(struct sfs_budget *budget)
{
    SFS_LOCKED(&budget->lock);
    budget->free_merges++;
    pthread_cond_signal(&budget->merge_ended);
}

void sfs_budget_begin_drain(struct sfs_budget *budget)
{
    SFS_LOCKED(&budget->lock);
    budget->drains++;
}

void sfs_budget_end_drain(struct sfs_budget *budget)
{
    SFS_LOCKED(&budget->lock);
    budget->drains--;
    pthread_cond_broadcast(&budget->drain_ended);
}

static bool should_await_drains(const struct sfs_claim *claim)
{
    const struct sfs_budget *budget = claim->budget;
    /* A table that grows asks for as much again as it has. */
    return budget->drains > 0 && claim->held >= LARGE_CLAIM &&
           (budget->drains >= budget->cores || budget->used + claim->held > budget->limit);
}

void sfs_claim_await_drains(const struct sfs_claim *claim, int64_t *patience_ms)
{
    struct sfs_budget *budget = claim->budget;
    if (budget->drains == 0)
        return;
    SFS_LOCKED(&budget->lock);
    while (*patience_ms > 0 && should_await_drains(claim)) {
        int64_t start = sfs_now_ms();
        sfs_cond_wait_ms(&budget->drain_ended, &budget->lock, *patience_ms);
        *patience_ms -= sfs_now_ms() - start;
    }
}

static void set_held(struct sfs_claim *claim, size_t held)
{
    struct sfs_budget *budget = claim->budget;
    if (!claim->is_cache)
        budget->holders = budget->holders - (claim->held > 0) + (held > 0);
    budget->used = budget->used - claim->held + held;
    claim->held = held;
}

static struct sfs_claim **list_of(struct sfs_budget *budget, bool caches)
{
    return caches ? &budget->caches : &budget->others;
}

void sfs_claim_open(struct sfs_claim *claim, struct sfs_budget *budget)
{
    claim->budget = budget;
    SFS_LOCKED(&budget->lock);
    DL_APPEND(*list_of(budget, claim->is_cache), claim);
}

void sfs_claim_close(struct sfs_claim *claim)
{
    struct sfs_budget *budget = claim->budget;
    SFS_LOCKED(&budget->lock);
    DL_DELETE(*list_of(budget, claim->is_cache), claim);
    while (claim->visitors > 0)
        pthread_cond_wait(&budget->visit_ended, &budget->lock);
    set_held(claim, 0);
}

static size_t share_of(const struct sfs_claim *claim)
{
    const struct sfs_budget *budget = claim->budget;
    size_t shared = budget->limit - MIN(budget->pinned, budget->limit);
    return shared / MAX(budget->holders + (claim->held == 0), 1);
}

size_t sfs_claim_share(const struct sfs_claim *claim)
{
    SFS_LOCKED(&claim->budget->lock);
    return share_of(claim);
}

bool sfs_claim_is_overdrawn(const struct sfs_claim *claim)
{
    SFS_LOCKED(&claim->budget->lock);
    return claim->budget->used > claim->budget->limit && claim->held > share_of(claim);
}

/* The largest cache, or else the largest claim above `share`. */
static struct sfs_claim *choose_victim(const struct sfs_claim *needy, bool cache, size_t share)
{
    struct sfs_claim *victim = NULL, *claim;
    DL_FOREACH (*list_of(needy->budget, cache), claim)
        if (claim->shrink && (cache || claim != needy) &&
            claim->held > (victim ? victim->held : share))
            victim = claim;
    return victim;
}

/* Called and returns with the lock held. True if the victim gave something up. */
static bool shrink(struct sfs_claim *victim, size_t wanted)
{
    if (!victim)
        return false;
    struct sfs_budget *budget = victim->budget;
    size_t before = victim->held;
    victim->visitors++;
    victim->asked = true;
    pthread_mutex_unlock(&budget->lock);
    victim->shrink(victim, wanted);
    pthread_mutex_lock(&budget->lock);
    victim->visitors--;
    pthread_cond_broadcast(&budget->visit_ended);
    return victim->held < before;
}

static bool take(struct sfs_claim *claim, size_t bytes, bool forced)
{
    struct sfs_budget *budget = claim->budget;
    SFS_LOCKED(&budget->lock);
    for (int round = 0; round < SHRINK_ROUNDS && budget->used + bytes > budget->limit; round++) {
        size_t missing = budget->used + bytes - budget->limit;
        if (shrink(choose_victim(claim, true, 0), missing))
            continue;
        /* A forced claim may come from within a spill, which must not start another. */
        size_t share = share_of(claim);
        if (forced || claim->held + bytes > share ||
            !shrink(choose_victim(claim, false, share), missing))
            break;
    }
    if (!forced && budget->used + bytes > budget->limit)
        return false;
    set_held(claim, claim->held + bytes);
    return true;
}

bool sfs_claim_try(struct sfs_claim *claim, size_t bytes)
{
    return take(claim, bytes, false);
}

void sfs_claim_force(struct sfs_claim *claim, size_t bytes)
{
    (void)take(claim, bytes, true);
}

void sfs_claim_return(struct sfs_claim *claim, size_t bytes)
{
    SFS_LOCKED(&claim->budget->lock);
    set_held(claim, claim->held - bytes);
}

static size_t room_for_spares(struct sfs_budget *budget)
{
    /* A little beyond the budget, or a full one would map and unmap on every request. */
    size_t ceiling = budget->limit + 4 * SFS_MIB;
    size_t used = sfs_budget_used(budget);
    return ceiling - MIN(used, budget->limit);
}

void *sfs_pages_alloc(struct sfs_budget *budget, size_t size, struct sfs_error *err)
{
    void *pages = sfs_spares_take(&budget->spares, size);
    sfs_spares_trim(&budget->spares, room_for_spares(budget));
    return pages ? pages : sfs_pages_map(size, err);
}

void sfs_pages_free(struct sfs_budget *budget, void *pages, size_t size)
{
    if (!pages)
        return;
    sfs_spares_give(&budget->spares, pages, size);
    sfs_spares_trim(&budget->spares, room_for_spares(budget) + size);
}

void *sfs_claim_alloc(struct sfs_claim *claim, size_t size, struct sfs_error *err)
{
    sfs_claim_force(claim, size);
    void *pages = sfs_pages_alloc(claim->budget, size, err);
    if (!pages)
        sfs_claim_return(claim, size);
    return pages;
}

void sfs_claim_free(struct sfs_claim *claim, void *pages, size_t size)
{
    if (!pages)
        return;
    sfs_pages_free(claim->budget, pages, size);
    sfs_claim_return(claim, size);
}
