#include "tracker/sight/shuffles.h"

#include "tracker/effects.h"
#include "tracker/placement.h"

enum { ROWS_PER_PAGE = 50, MOST_GROUPS = 50, RUN_DIGITS = 8 };
enum urgency { IS_COMPLETE, IS_OPEN, IS_RUNNING, LACKS_COPIES, IS_HELD_UP, HAS_LOST_MAPS };

struct entry {
    const struct sfs_shuffle_state *shuffle;
    struct sfs_slice application;
    enum urgency urgency;
    /* Once the entries are in order of groups: the most urgent of each stands for it. */
    size_t group_start, group_size;
};

/* The Spark plug-in names a shuffle APPLICATION-RUN-NUMBER. Empty for any other name. */
static struct sfs_slice application_of(const char *name)
{
    const char *number = strrchr(name, '-');
    size_t before = number ? (size_t)(number - name) : 0;
    if (before < RUN_DIGITS + 2 || !number[1] || number[1 + strspn(number + 1, "0123456789")])
        return sfs_slice_of("");
    const char *run = number - RUN_DIGITS;
    bool fits = run[-1] == '-' && strspn(run, "0123456789abcdef") == RUN_DIGITS;
    return (struct sfs_slice){name, fits ? before - RUN_DIGITS - 1 : 0};
}

static enum urgency urgency_of(const struct sfs_shuffle_state *shuffle)
{
    bool is_complete = sfs_state_is_complete(shuffle);
    if (shuffle->lost > 0)
        return HAS_LOST_MAPS;
    if (!is_complete && (shuffle->failures || shuffle->failed_drafts > 0 ||
                         shuffle->longest_idle_ms >= SFS_STALLED_MS))
        return IS_HELD_UP;
    if (shuffle->under_replicated > 0)
        return LACKS_COPIES;
    return is_complete ? IS_COMPLETE : shuffle->running > 0 ? IS_RUNNING : IS_OPEN;
}

static void add_counts(Sfs__Sight__Counts *counts, const struct sfs_shuffle_state *shuffle)
{
    counts->committed += shuffle->maps.count;
    counts->bytes += shuffle->bytes;
    counts->running += shuffle->running;
    counts->failed += HASH_COUNT(shuffle->failures) + shuffle->failed_drafts;
    counts->lost += shuffle->lost;
    counts->under_replicated += shuffle->under_replicated;
    counts->longest_idle_ms = MAX(counts->longest_idle_ms, shuffle->longest_idle_ms);
}

static char *text_of(struct sfs_slice application, struct sfs_region *region)
{
    char *text = sfs_region_copy(region, application.bytes, application.length + 1);
    if (text)
        text[application.length] = '\0';
    return text;
}

Sfs__Sight__Row *sfs_sight_row(const struct sfs_shuffle_state *shuffle, struct sfs_region *region)
{
    Sfs__Shuffle made = sfs_shuffle_message(shuffle);
    made.name = sfs_region_text(region, made.name);
    Sfs__Sight__Counts counts = {SFS_IS(sight__counts)};
    add_counts(&counts, shuffle);
    Sfs__Sight__Row row = {SFS_IS(sight__row),
                           .id = shuffle->id,
                           .shuffle = SFS_KEEP(region, made),
                           .application = text_of(application_of(shuffle->name), region),
                           .partitions = shuffle->settings.partitions,
                           .maps_expected = shuffle->settings.maps_expected,
                           .replicas = (uint32_t)sfs_replicas_of(shuffle),
                           .is_complete = sfs_state_is_complete(shuffle),
                           .warned = HASH_COUNT(shuffle->warnings),
                           .counts = SFS_KEEP(region, counts)};
    return SFS_KEEP(region, row);
}

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int urgent_and_new_first(const void *first, const void *second)
{
    const struct entry *a = first, *b = second;
    return compare(b->urgency, a->urgency) ?: compare(b->shuffle->created_ns, a->shuffle->created_ns) ?: compare(a->shuffle->id, b->shuffle->id);
}

static int compare_groups(const struct entry *a, const struct entry *b)
{
    return compare(a->application.length, b->application.length)
        ?: memcmp(a->application.bytes, b->application.bytes, a->application.length)
        ?: a->application.length ? 0 : compare(a->shuffle->user, b->shuffle->user);
}

static int by_group(const void *first, const void *second)
{
    return compare_groups(first, second) ?: urgent_and_new_first(first, second);
}

static Sfs__Sight__Group *sum_up(const struct entry *members, size_t count,
                                 struct sfs_region *region)
{
    Sfs__Sight__Counts counts = {SFS_IS(sight__counts)};
    Sfs__Sight__Group group = {SFS_IS(sight__group),
                               .application = text_of(members->application, region),
                               .owner = members->shuffle->user, .shuffles = (uint32_t)count};
    for (size_t i = 0; i < count; i++) {
        add_counts(&counts, members[i].shuffle);
        group.complete += sfs_state_is_complete(members[i].shuffle);
    }
    group.counts = SFS_KEEP(region, counts);
    return SFS_KEEP(region, group);
}

/* `heads` has room for as many as there are entries. */
static void add_groups(struct entry *entries, size_t count, struct entry *heads, Sfs__Sight *sight,
                       struct sfs_region *region)
{
    qsort(entries, count, sizeof *entries, by_group);
    size_t groups = 0;
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || compare_groups(&entries[i - 1], &entries[i]) != 0) {
            heads[groups] = entries[i];
            heads[groups++].group_start = i;
        }
        heads[groups - 1].group_size++;
    }
    qsort(heads, groups, sizeof *heads, urgent_and_new_first);
    sight->group_count = (uint32_t)groups;
    for (size_t i = 0; i < MIN(groups, (size_t)MOST_GROUPS); i++)
        SFS_PUSH(region, sight->groups, sight->n_groups,
                 sum_up(entries + heads[i].group_start, heads[i].group_size, region));
}

static bool passes(const struct entry *entry, const Sfs__Watch *watch)
{
    return (!watch->application[0] || sfs_slice_is(entry->application, watch->application)) &&
           (!watch->has_owner ||
            (entry->shuffle->user == watch->owner && entry->application.length == 0)) &&
           strstr(entry->shuffle->name, watch->search);
}

void sfs_sight_add_shuffles(const struct sfs_lookout *from, const Sfs__Watch *watch,
                            Sfs__Sight *sight)
{
    struct sfs_region *region = from->region;
    size_t room = HASH_COUNT(from->state->shuffles) + 1, count = 0;
    SFS_AUTO_FREE struct entry *entries = calloc(2 * room, sizeof *entries);
    if (!entries) {
        region->failed = true;
        return;
    }
    for (const struct sfs_shuffle_state *each = from->state->shuffles; each; each = each->hh.next) {
        entries[count] = (struct entry){each, application_of(each->name), urgency_of(each)};
        count += passes(&entries[count], watch);
    }
    add_groups(entries, count, entries + room, sight, region);
    qsort(entries, count, sizeof *entries, urgent_and_new_first);
    sight->row_count = (uint32_t)count;
    for (size_t i = watch->offset; i < MIN(count, (size_t)watch->offset + ROWS_PER_PAGE); i++)
        SFS_PUSH(region, sight->rows, sight->n_rows, sfs_sight_row(entries[i].shuffle, region));
}
