#include "node/facts.h"

#include "messages/map_page.h"

struct cached_recipe {
    struct sfs_cached cached;
    struct sfs_recipe *recipe;
};

struct cached_map {
    struct sfs_cached cached;
    struct sfs_map map;
    char name[];
};

static struct sfs_cache_key key_of(struct sfs_shuffle *shuffle, enum sfs_fact kind,
                                   uint64_t version, uint64_t item)
{
    return (struct sfs_cache_key){sfs_shuffle_id(shuffle), kind, sfs_mix(version) + item};
}

static void remember(struct sfs_shuffle *shuffle, struct sfs_cached *cached)
{
    struct sfs_cache *cache = sfs_runtime_cache_for(sfs_shuffle_runtime(shuffle), cached->cost);
    sfs_cache_release(sfs_cache_insert(cache, cached));
}

static struct sfs_cache_key recipe_key(struct sfs_shuffle *shuffle,
                                       const struct sfs_summary *summary)
{
    return key_of(shuffle, SFS_FACT_RECIPE, summary->run, summary->settings_version);
}

static void destroy_recipe(struct sfs_cached *cached)
{
    struct cached_recipe *entry = SFS_CONTAINER(cached, struct cached_recipe, cached);
    sfs_recipe_release(entry->recipe);
    free(entry);
}

struct sfs_recipe *sfs_shuffle_recipe(struct sfs_shuffle *shuffle, struct sfs_summary *summary,
                                      const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_recipe *recipe;
    struct sfs_cached *cached =
        sfs_runtime_recall(sfs_shuffle_runtime(shuffle), recipe_key(shuffle, summary));
    if (cached) {
        recipe = sfs_recipe_retain(SFS_CONTAINER(cached, struct cached_recipe, cached)->recipe);
        sfs_cache_release(cached);
        return recipe;
    }
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    if (sfs_shuffle_settings_text(shuffle, summary, &text, wait, err) < 0 ||
        !(recipe = sfs_recipe_new(sfs_buffer_slice(&text), err)))
        return NULL;
    struct cached_recipe *entry = malloc(sizeof *entry);
    if (entry) {
        /* Bounds are what makes a text long, and a recipe holds them in three forms. */
        *entry = (struct cached_recipe){{.key = recipe_key(shuffle, summary),
                                         .cost = sizeof *recipe + 3 * text.length,
                                         .destroy = destroy_recipe},
                                        sfs_recipe_retain(recipe)};
        remember(shuffle, &entry->cached);
    }
    return recipe;
}

static struct sfs_cache_key map_key(struct sfs_shuffle *shuffle, const char *name,
                                    uint64_t maps_version)
{
    return key_of(shuffle, SFS_FACT_MAP, maps_version, sfs_hash(name, strlen(name)));
}

static void describe_committed(struct sfs_map_facts *facts, const struct sfs_map *map,
                               const char *name)
{
    facts->committed = true;
    facts->lost = sfs_map_is_lost(map);
    facts->map = *map;
    facts->map.name = name;
}

bool sfs_map_recall(struct sfs_shuffle *shuffle, const char *name, struct sfs_map_facts *facts)
{
    *facts = (struct sfs_map_facts){.maps_version = sfs_shuffle_summary(shuffle).maps_version};
    struct sfs_cached *cached = sfs_cache_find(sfs_shuffle_runtime(shuffle)->facts,
                                               map_key(shuffle, name, facts->maps_version));
    if (!cached)
        return false;
    const struct cached_map *entry = SFS_CONTAINER(cached, struct cached_map, cached);
    if (strcmp(entry->name, name) == 0)
        describe_committed(facts, &entry->map, name);
    sfs_cache_release(cached);
    return facts->committed;
}

bool sfs_map_recall_leased(struct sfs_shuffle *shuffle, const char *name,
                           struct sfs_map_facts *facts)
{
    return sfs_shuffle_is_leased(shuffle) && sfs_map_recall(shuffle, name, facts) && !facts->lost;
}

static void destroy_map(struct sfs_cached *cached)
{
    free(SFS_CONTAINER(cached, struct cached_map, cached));
}

static void remember_map(struct sfs_shuffle *shuffle, const struct sfs_map_facts *facts)
{
    size_t name_size = strlen(facts->map.name) + 1;
    struct cached_map *entry = malloc(sizeof *entry + name_size);
    if (!entry)
        return;
    *entry = (struct cached_map){{.key = map_key(shuffle, facts->map.name, facts->maps_version),
                                  .cost = sizeof *entry + name_size,
                                  .destroy = destroy_map},
                                 facts->map};
    entry->map.name = memcpy(entry->name, facts->map.name, name_size);
    remember(shuffle, &entry->cached);
}

int sfs_map_ask(struct sfs_shuffle *shuffle, const char *name, bool settle,
                struct sfs_map_facts *facts, const struct sfs_wait *wait, struct sfs_error *err)
{
    Sfs__FindMap find = {SFS_IS(find_map), .map = (char *)name};
    Sfs__Settle closes = {SFS_IS(settle), .map = (char *)name};
    SFS_ASKING(exchange, FIND_MAP, find_map, &find);
    exchange.request.settle = settle ? &closes : NULL;
    SFS_TRY(sfs_shuffle_ask(shuffle, &exchange, wait, err));
    SFS_TRY(sfs_exchange_expect(&exchange, SFS__REPLY__ANSWER_FOUND, err));
    const Sfs__Found *found = exchange.reply->found;
    *facts = (struct sfs_map_facts){.failed = found->failed,
                                    .being_written = found->being_written,
                                    .maps_version = sfs_summary_of(exchange.reply).maps_version};
    if (!found->map)
        return 0;
    struct sfs_map map;
    SFS_TRY(sfs_map_from_message(found->map, &map, err));
    describe_committed(facts, &map, name);
    remember_map(shuffle, facts);
    return 0;
}

/* Returns 1 if there are more. */
static int add_page(struct sfs_shuffle *shuffle, struct sfs_roster *roster,
                    struct sfs_summary *summary, const struct sfs_wait *wait, struct sfs_error *err)
{
    size_t count = roster->count;
    Sfs__ListMaps list = {SFS_IS(list_maps),
                          .after = count ? (char *)roster->maps[count - 1].name : ""};
    SFS_ASKING(exchange, LIST_MAPS, list_maps, &list);
    SFS_TRY(sfs_shuffle_ask(shuffle, &exchange, wait, err));
    SFS_TRY(sfs_exchange_expect(&exchange, SFS__REPLY__ANSWER_PAGE, err));
    SFS_TRY(sfs_page_read(sfs_slice_of_field(exchange.reply->page->columns), roster, err));
    /* The first page's summary stays: it is the older, so what has moved since is noticed. */
    struct sfs_summary now = sfs_summary_of(exchange.reply);
    if (count == 0)
        *summary = now;
    else if (now.stamp != summary->stamp || now.generation != summary->generation)
        summary->stamp = 0;
    return exchange.reply->page->more && roster->count > count;
}

static struct sfs_roster *list_maps(struct sfs_shuffle *shuffle, struct sfs_summary *summary,
                                    const struct sfs_wait *caller, struct sfs_error *err)
{
    struct sfs_roster *roster = sfs_roster_new(summary->committed, err);
    int more = roster ? 1 : 0;
    for (struct sfs_wait wait = *caller; more > 0;
         wait = sfs_runtime_wait(sfs_shuffle_runtime(shuffle), caller))
        more = add_page(shuffle, roster, summary, &wait, err);
    if (more == 0)
        return roster;
    sfs_roster_discard(roster);
    return NULL;
}

struct sfs_roster *sfs_shuffle_roster(struct sfs_shuffle *shuffle, struct sfs_summary *summary,
                                      const struct sfs_wait *caller, struct sfs_error *err)
{
    struct sfs_runtime *runtime = sfs_shuffle_runtime(shuffle);
    struct sfs_cached *cached = sfs_runtime_recall(
        runtime, key_of(shuffle, SFS_FACT_ROSTER, summary->maps_version, summary->stamp));
    if (cached)
        return SFS_CONTAINER(cached, struct sfs_roster, cached);
    struct sfs_roster *roster =
        summary->committed > 0 ? list_maps(shuffle, summary, caller, err) : sfs_roster_new(0, err);
    if (!roster)
        return NULL;
    /* Only a complete shuffle's maps stay the same for long enough to be worth keeping. */
    struct sfs_cache_key key =
        key_of(shuffle, SFS_FACT_ROSTER, summary->maps_version, summary->stamp);
    if (!summary->complete || summary->stamp == 0)
        return sfs_roster_lend(roster, runtime->memory);
    return sfs_roster_share(roster, sfs_runtime_cache_for(runtime, roster->cached.cost), key);
}

struct sfs_roster *sfs_known_maps_recall(struct sfs_shuffle *shuffle, uint64_t *maps_version)
{
    if (!sfs_shuffle_is_leased(shuffle))
        return NULL;
    *maps_version = sfs_shuffle_summary(shuffle).maps_version;
    struct sfs_cached *cached = sfs_runtime_recall(
        sfs_shuffle_runtime(shuffle), key_of(shuffle, SFS_FACT_KNOWN_MAPS, *maps_version, 0));
    return cached ? SFS_CONTAINER(cached, struct sfs_roster, cached) : NULL;
}

struct sfs_roster *sfs_known_maps_renew(struct sfs_shuffle *shuffle, uint64_t *maps_version,
                                        const struct sfs_wait *caller, struct sfs_error *err)
{
    struct sfs_runtime *runtime = sfs_shuffle_runtime(shuffle);
    struct sfs_summary summary = sfs_shuffle_summary(shuffle);
    struct sfs_roster *roster = list_maps(shuffle, &summary, caller, err);
    if (!roster)
        return NULL;
    *maps_version = summary.maps_version;
    struct sfs_cache_key key = key_of(shuffle, SFS_FACT_KNOWN_MAPS, summary.maps_version, 0);
    sfs_cache_drop(runtime->facts, key); /* where a shorter list may lie */
    roster->cached.key = key;
    sfs_cache_replace(sfs_runtime_cache_for(runtime, roster->cached.cost), &roster->cached);
    return roster;
}
