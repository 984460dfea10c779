#include "support.h"

#include "base/budget.h"
#include "base/cache.h"
#include "base/pool.h"

#include <semaphore.h>

static atomic_int alive;

static void destroy_entry(struct sfs_cached *entry)
{
    alive--;
    free(entry);
}

static struct sfs_cached *insert(struct sfs_cache *cache, struct sfs_cache_key key, size_t cost)
{
    struct sfs_cached *entry = MADE(malloc(sizeof *entry));
    *entry = (struct sfs_cached){.key = key, .cost = cost, .destroy = destroy_entry};
    alive++;
    return sfs_cache_insert(cache, entry);
}

static bool has(struct sfs_cache *cache, struct sfs_cache_key key)
{
    struct sfs_cached *entry = sfs_cache_find(cache, key);
    if (entry)
        sfs_cache_release(entry);
    return entry != NULL;
}

#define KEY(owner, item) ((struct sfs_cache_key){owner, item, 0})

TEST(the_least_recently_used_entry_goes_first)
{
    struct sfs_cache *cache = MADE(sfs_cache_new(3, NULL, &problem));
    for (uint64_t item = 1; item <= 3; item++)
        sfs_cache_release(insert(cache, KEY(1, item), 1));
    assert_true(has(cache, KEY(1, 1)));
    sfs_cache_release(insert(cache, KEY(1, 4), 1));
    assert_false(has(cache, KEY(1, 2)));
    assert_true(has(cache, KEY(1, 1)) && has(cache, KEY(1, 3)) && has(cache, KEY(1, 4)));
    sfs_cache_free(cache);
    assert_int_equal(alive, 0);
}

TEST(an_entry_in_use_outlives_eviction_and_dropping)
{
    struct sfs_cache *cache = MADE(sfs_cache_new(1, NULL, &problem));
    struct sfs_cached *held = insert(cache, KEY(1, 1), 5);
    assert_ptr_equal(insert(cache, KEY(1, 1), 5), held);
    sfs_cache_release(held);
    sfs_cache_trim(cache);
    sfs_cache_drop(cache, KEY(1, 1));
    assert_false(has(cache, KEY(1, 1)));
    assert_int_equal(alive, 1);
    sfs_cache_release(held);
    assert_int_equal(alive, 0);
    assert_int_equal(sfs_cache_cost(cache), 0);
    sfs_cache_free(cache);
}

TEST(eviction_passes_over_an_entry_in_use_and_takes_it_later)
{
    struct sfs_cache *cache = MADE(sfs_cache_new(2, NULL, &problem));
    for (uint64_t item = 1; item <= 2; item++)
        sfs_cache_release(insert(cache, KEY(1, item), 1));
    struct sfs_cached *held = MADE(sfs_cache_find(cache, KEY(1, 1)));
    sfs_cache_release(insert(cache, KEY(1, 3), 1));
    assert_false(has(cache, KEY(1, 2)));
    assert_int_equal(alive, 2);
    sfs_cache_release(held);
    sfs_cache_free(cache);
    assert_int_equal(alive, 0);
}

TEST(dropping_an_owner_spares_the_others)
{
    struct sfs_cache *cache = MADE(sfs_cache_new(100, NULL, &problem));
    for (uint64_t i = 0; i < 60; i++)
        sfs_cache_release(insert(cache, (struct sfs_cache_key){i % 2, i % 3 + 1, i}, 1));
    sfs_cache_drop_all(cache, 0, 2);
    assert_int_equal(alive, 50);
    sfs_cache_drop_all(cache, 1, 0);
    assert_int_equal(alive, 20);
    sfs_cache_free(cache);
}

static void give_up_all(struct sfs_claim *claim, size_t wanted)
{
    (void)wanted;
    sfs_claim_return(claim, claim->held);
}

TEST(only_a_forced_claim_exceeds_the_budget)
{
    struct sfs_budget *budget = MADE(sfs_budget_new(100, &problem));
    struct sfs_claim claim = {0};
    sfs_claim_open(&claim, budget);
    assert_true(sfs_claim_try(&claim, 100));
    assert_false(sfs_claim_try(&claim, 1));
    sfs_claim_force(&claim, 1);
    assert_int_equal(sfs_budget_used(budget), 101);
    sfs_claim_close(&claim);
    assert_int_equal(sfs_budget_used(budget), 0);
    sfs_budget_free(budget);
}

TEST(caches_give_way_first_and_then_the_claim_above_its_share)
{
    struct sfs_budget *budget = MADE(sfs_budget_new(100, &problem));
    struct sfs_cache *cache = MADE(sfs_cache_new(100, budget, &problem));
    struct sfs_claim greedy = {.shrink = give_up_all}, modest = {.shrink = give_up_all};
    sfs_claim_open(&greedy, budget);
    sfs_claim_open(&modest, budget);
    sfs_cache_release(insert(cache, KEY(1, 1), 20));
    assert_true(sfs_claim_try(&greedy, 80));

    assert_true(sfs_claim_try(&modest, 20));
    assert_int_equal(alive, 0);
    assert_int_equal(greedy.held, 80);

    assert_false(sfs_claim_try(&greedy, 1));
    assert_int_equal(modest.held, 20);
    assert_int_equal(sfs_claim_share(&modest), 50);
    assert_true(sfs_claim_try(&modest, 30));
    assert_int_equal(greedy.held, 0);

    sfs_claim_close(&greedy);
    sfs_claim_close(&modest);
    sfs_cache_free(cache);
    sfs_budget_free(budget);
}

struct churn {
    struct sfs_task task;
    struct sfs_cache *cache;
    struct sfs_budget *budget;
    uint64_t rounds;
};

static void run_churn(struct sfs_task *task)
{
    struct churn *churn = SFS_CONTAINER(task, struct churn, task);
    struct sfs_claim claim = {0};
    sfs_claim_open(&claim, churn->budget);
    for (; churn->rounds < 1000; churn->rounds++) {
        struct sfs_cache_key key = KEY(churn->rounds % 3, sfs_mix(churn->rounds) % 20 + 1);
        sfs_cache_release(sfs_cache_find(churn->cache, key) ?: insert(churn->cache, key, 10));
        if (sfs_claim_try(&claim, 50))
            sfs_claim_return(&claim, 50);
        if (churn->rounds % 100 == 0)
            sfs_cache_drop_all(churn->cache, key.owner, 0);
    }
    sfs_claim_close(&claim);
}

TEST(a_pool_runs_every_task_and_their_shared_cache_keeps_its_books)
{
    struct sfs_budget *budget = MADE(sfs_budget_new(300, &problem));
    struct sfs_cache *cache = MADE(sfs_cache_new(250, budget, &problem));
    struct sfs_pool *pool = MADE(sfs_pool_new(4, &problem));
    struct churn churns[16];
    for (size_t i = 0; i < SFS_COUNT(churns); i++) {
        churns[i] = (struct churn){{run_churn}, cache, budget};
        sfs_pool_submit(pool, &churns[i].task);
    }
    sfs_pool_free(pool);

    for (size_t i = 0; i < SFS_COUNT(churns); i++)
        assert_int_equal(churns[i].rounds, 1000);
    assert_int_equal(sfs_cache_cost(cache), 10 * alive);
    assert_int_equal(sfs_budget_used(budget), 10 * alive);
    sfs_cache_free(cache);
    assert_int_equal(alive, 0);
    sfs_budget_free(budget);
}

static sem_t started, released;

static void block(struct sfs_task *task)
{
    (void)task;
    if (sem_post(&started) < 0 || sem_wait(&released) < 0)
        abort();
}

TEST(only_a_task_that_has_not_started_can_be_withdrawn)
{
    SUCCEEDS(sem_init(&started, 0, 0));
    SUCCEEDS(sem_init(&released, 0, 0));
    struct sfs_pool *pool = MADE(sfs_pool_new(1, &problem));
    struct sfs_task running = {block}, queued = {block};
    sfs_pool_submit(pool, &running);
    SUCCEEDS(sem_wait(&started));
    sfs_pool_submit(pool, &queued);
    assert_false(sfs_pool_withdraw(pool, &running));
    assert_true(sfs_pool_withdraw(pool, &queued));
    SUCCEEDS(sem_post(&released));
    sfs_pool_free(pool);
    assert_int_equal(sem_trywait(&started), -1);
}

static pthread_key_t slow_to_free;
static _Atomic int threads_with_state;

static void free_slowly(void *unused)
{
    (void)unused;
    (void)usleep(20000);
    threads_with_state--;
}

static void keep_state_and_block(struct sfs_task *task)
{
    threads_with_state += pthread_setspecific(slow_to_free, task) == 0;
    block(task);
}

TEST(a_freed_pools_threads_have_freed_their_own_state)
{
    SUCCEEDS(sem_init(&started, 0, 0));
    SUCCEEDS(sem_init(&released, 0, 0));
    assert_int_equal(pthread_key_create(&slow_to_free, free_slowly), 0);
    struct sfs_task tasks[3];
    struct sfs_pool *pool = MADE(sfs_pool_new(SFS_COUNT(tasks), &problem));
    for (size_t i = 0; i < SFS_COUNT(tasks); i++) {
        tasks[i] = (struct sfs_task){keep_state_and_block};
        sfs_pool_submit(pool, &tasks[i]);
        SUCCEEDS(sem_wait(&started));
    }
    assert_int_equal(threads_with_state, SFS_COUNT(tasks));
    for (size_t i = 0; i < SFS_COUNT(tasks); i++)
        SUCCEEDS(sem_post(&released));
    sfs_pool_free(pool);
    assert_int_equal(threads_with_state, 0);
}

static void *end_drain(void *budget)
{
    sfs_budget_end_drain(budget);
    return NULL;
}

TEST(a_large_claim_waits_for_a_drain_until_that_or_its_patience_ends)
{
    struct sfs_budget *budget = MADE(sfs_budget_new(48 * SFS_MIB, &problem));
    struct sfs_claim claim = {0};
    sfs_claim_open(&claim, budget);
    sfs_budget_begin_drain(budget);
    int64_t patience_ms = 20;
    sfs_claim_force(&claim, SFS_MIB);
    sfs_claim_await_drains(&claim, &patience_ms);
    assert_int_equal(patience_ms, 20);

    sfs_claim_force(&claim, 32 * SFS_MIB);
    sfs_claim_await_drains(&claim, &patience_ms);
    assert_true(patience_ms <= 0);

    pthread_t thread;
    patience_ms = 100000;
    SUCCEEDS(sfs_thread_start(&thread, end_drain, budget, &problem));
    sfs_claim_await_drains(&claim, &patience_ms);
    assert_true(patience_ms > 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    sfs_claim_close(&claim);
    sfs_budget_free(budget);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_least_recently_used_entry_goes_first),
        cmocka_unit_test(an_entry_in_use_outlives_eviction_and_dropping),
        cmocka_unit_test(eviction_passes_over_an_entry_in_use_and_takes_it_later),
        cmocka_unit_test(dropping_an_owner_spares_the_others),
        cmocka_unit_test(only_a_forced_claim_exceeds_the_budget),
        cmocka_unit_test(caches_give_way_first_and_then_the_claim_above_its_share),
        cmocka_unit_test(a_pool_runs_every_task_and_their_shared_cache_keeps_its_books),
        cmocka_unit_test(only_a_task_that_has_not_started_can_be_withdrawn),
        cmocka_unit_test(a_freed_pools_threads_have_freed_their_own_state),
        cmocka_unit_test(a_large_claim_waits_for_a_drain_until_that_or_its_patience_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
