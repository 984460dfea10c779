#include "node/heartbeat.h"

void sfs_heart_clear(struct sfs_heart *heart)
{
    sfs_region_free(&heart->region);
    heart->next = (Sfs__Heartbeat){0};
}

static void take_news(struct sfs_heart *heart, const struct sfs_exchange *exchange)
{
    const Sfs__News *news = exchange->reply->news;
    uint64_t run = exchange->reply->now->run;
    /* A node that has just started reconciles anyway, and knows no shuffle. */
    bool is_first = heart->run == 0, restarted = !is_first && run != heart->run;
    sfs_catalog_take_news(heart->catalog, exchange);
    sfs_attempts_review(heart->attempts, news, &heart->next, &heart->region);
    if (restarted || (!is_first && news->copies_released != heart->copies_released)) {
        heart->attempts->releases++;
        sfs_runtime_request_reconciling(heart->attempts->runtime);
    }
    heart->asks_what_is_gone =
        restarted || (!is_first && news->shuffles_removed != heart->shuffles_removed);
    heart->run = run;
    heart->clock = exchange->reply->clock;
    heart->shuffles_removed = news->shuffles_removed;
    heart->copies_released = news->copies_released;
    heart->sweep = news->sweep;
    heart->interval_ms = news->interval_ms;
}

static int send_heartbeat(struct sfs_heart *heart, struct sfs_exchange *exchange,
                          const struct sfs_wait *wait, struct sfs_error *err)
{
    Sfs__Heartbeat *heartbeat = exchange->request.heartbeat;
    heartbeat->base = (Sfs__Heartbeat){SFS_IS(heartbeat)}.base;
    heartbeat->address = (char *)heart->address;
    heartbeat->protocol = SFS_PROTOCOL;
    heartbeat->home = heart->home;
    heartbeat->zone = (char *)heart->attempts->runtime->zone;
    const struct sfs_bucket *bucket = heart->attempts->runtime->bucket;
    heartbeat->object_store = bucket ? bucket->id : 0;
    heartbeat->heard_run = heart->run;
    heartbeat->heard_clock = heart->clock;
    heartbeat->vitals = heart->vitals ? sfs_vitals_tell(heart->vitals, &heart->region) : NULL;
    sfs_catalog_describe(heart->catalog, heart->asks_what_is_gone, heartbeat, &heart->region);
    SFS_TRY(sfs_region_check(&heart->region, err));
    SFS_TRY(sfs_link_ask(heart->attempts->link, exchange, wait, err));
    return sfs_exchange_expect(exchange, SFS__REPLY__ANSWER_NEWS, err);
}

int sfs_heart_beat(struct sfs_heart *heart, const struct sfs_wait *wait, struct sfs_error *err)
{
    SFS_ASKING(exchange, HEARTBEAT, heartbeat, &heart->next);
    struct sfs_drain_moment sent =
        heart->drain ? sfs_drain_before_heartbeat(heart->drain) : (struct sfs_drain_moment){0};
    heart->next.duty = sent.duty;
    int result = send_heartbeat(heart, &exchange, wait, err);
    /* If that was lost, the next news calls for the same again. */
    sfs_heart_clear(heart);
    if (result == 0)
        take_news(heart, &exchange);
    if (result == 0 && heart->drain)
        sfs_drain_take_news(heart->drain, sent, exchange.reply->news);
    return result;
}

int sfs_heart_leave(struct sfs_heart *heart, const struct sfs_wait *wait, struct sfs_error *err)
{
    SFS_ASKING(exchange, LEAVE, leave, SFS_NOTHING);
    return sfs_link_ask(heart->attempts->link, &exchange, wait, err);
}
