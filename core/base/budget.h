/* One memory budget for a node. Each user holds a claim on it. A claim may take whatever is
 * free; when nothing is, caches give way first, then the claim furthest above an equal share.
 * The budget is thread-safe, and so are claims. */
#pragma once

#include "base/error.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How far past the budget what cannot be spilled may go, before work is refused. */
enum { SFS_MOST_OVERDRAFT = 32 << 20 };

struct sfs_budget;

struct sfs_claim {
    /* Set by the owner before sfs_claim_open. `shrink` may be NULL. It runs on the thread of
     * whoever needs memory, so it must not wait for a lock that a claim's user can hold. */
    void (*shrink)(struct sfs_claim *claim, size_t wanted);
    bool is_cache;
    /* Raised when `shrink` is called; an owner that was busy acts on it later and lowers it. */
    atomic_bool asked;

    struct sfs_budget *budget;
    size_t held;
    unsigned visitors;
    struct sfs_claim *prev, *next;
};

struct sfs_budget *sfs_budget_new(size_t limit, struct sfs_error *err);
void sfs_budget_free(struct sfs_budget *budget);
size_t sfs_budget_limit(const struct sfs_budget *budget);
size_t sfs_budget_used(struct sfs_budget *budget);
/* Gives the system back the spare pages that nobody has reused since the last call. */
void sfs_budget_tidy(struct sfs_budget *budget);

/* Call it after freeing bytes that malloc gave and a claim held for long. Other threads cannot
 * reuse them, since malloc keeps several arenas, so now and then the system is given them back. */
void sfs_budget_note_freed(struct sfs_budget *budget, size_t bytes);

/* For memory that is held from start to end and is in no claim. The claims share what it leaves.
 * False, and nothing is taken, if all of it together would pass the overdraft. */
bool sfs_budget_pin(struct sfs_budget *budget, size_t bytes);
void sfs_budget_unpin(struct sfs_budget *budget, size_t bytes);

/* Merges need memory that cannot be spilled, so only a few run at once. */
void sfs_budget_begin_merge(struct sfs_budget *budget);
void sfs_budget_end_merge(struct sfs_budget *budget);

/* A drain is work that keeps a processor busy and ends by freeing its memory. */
void sfs_budget_begin_drain(struct sfs_budget *budget);
void sfs_budget_end_drain(struct sfs_budget *budget);
/* Filling memory is quicker than draining it, so a large claim that is growing calls this. It waits
 * while drains have every processor or the budget is nearly used up, since going on would only take
 * fresh pages and then spill. It takes the time that it waits from *patience_ms. */
void sfs_claim_await_drains(const struct sfs_claim *claim, int64_t *patience_ms);

void sfs_claim_open(struct sfs_claim *claim, struct sfs_budget *budget);
/* Waits for a running `shrink`, and gives back what is still held. */
void sfs_claim_close(struct sfs_claim *claim);

/* False means that the caller should spill. */
bool sfs_claim_try(struct sfs_claim *claim, size_t bytes);
/* For the small working set without which the caller cannot go on. May exceed the budget. */
void sfs_claim_force(struct sfs_claim *claim, size_t bytes);
void sfs_claim_return(struct sfs_claim *claim, size_t bytes);
/* What each claim would get if all that hold memory, and this one, had the same. */
size_t sfs_claim_share(const struct sfs_claim *claim);
/* Whether the budget is overdrawn and this claim holds more than its share. Nobody asks a claim to
 * shrink when shares are smaller than what is asked for, so its owner must check this. */
bool sfs_claim_is_overdrawn(const struct sfs_claim *claim);

/* Large buffers, which the caller has claimed. They bypass malloc, whose fragments would stay
 * resident, and are reused, since fresh pages cost more than the copy that fills them.
 * Their content is undefined. Pass the same size to both; sfs_pages_free accepts NULL. */
void *sfs_pages_alloc(struct sfs_budget *budget, size_t size, struct sfs_error *err);
void sfs_pages_free(struct sfs_budget *budget, void *pages, size_t size);

/* sfs_claim_force with sfs_pages_alloc, and the reverse. */
void *sfs_claim_alloc(struct sfs_claim *claim, size_t size, struct sfs_error *err);
void sfs_claim_free(struct sfs_claim *claim, void *pages, size_t size);
