#include "node/locator.h"

#include "node/facts.h"
#include "store/holdings.h"

enum { MOST_TRIES = 4 };
/* Once so many maps have had to be asked about, a list of all is cheaper. */
enum { MOST_QUESTIONS = 8 };

static int blame(uint64_t content, struct sfs_error *err)
{
    err->culprit = content;
    return -1;
}

int sfs_locate(struct sfs_shuffle *shuffle, const struct sfs_map *map, struct sfs_piece *piece,
               struct sfs_error *err)
{
    for (const struct sfs_copy *copy = map->copies; copy < map->copies + map->copy_count; copy++)
        if (copy->health == SFS_SOUND && copy->node == piece->node &&
            copy->attempt == piece->attempt)
            return 0;
    uint64_t self = sfs_shuffle_runtime(shuffle)->self;
    const struct sfs_copy *best = sfs_map_best_copy(map, self);
    if (best->health == SFS_SOUND) {
        piece->is_damaged = false;
        piece->attempt = best->attempt;
        piece->node = best->node;
        return 0;
    }
    char address[SFS_ADDRESS_SIZE];
    (void)sfs_membership_find(sfs_catalog_membership(sfs_shuffle_catalog(shuffle)), best->node,
                              address);
    sfs_error_set(err, EIO, "map '%s' is lost: %s %s%s; write it again", map->name,
                  best->health == SFS_DAMAGED ? "its files are damaged on"
                                              : "nothing is heard from",
                  best->node == self                ? "this node"
                  : sfs_is_object_store(best->node) ? ""
                                                    : "peer ",
                  best->node == self ? "" : address);
    return blame(map->content, err);
}

/* The reconciler reports damage too, but `status` should name the map by the time that the read
 * fails. This also brings the summary up to date. Damaged objects go first, since nobody else may
 * notice them. */
static int report_own_damage(struct sfs_shuffle *shuffle, const struct sfs_piece *pieces,
                             size_t count, const struct sfs_wait *wait, struct sfs_error *err)
{
    const struct sfs_runtime *runtime = sfs_shuffle_runtime(shuffle);
    SFS_AUTO_REGION struct sfs_region region = {0};
    Sfs__ReportCopies report = {SFS_IS(report_copies)};
    for (const struct sfs_piece *piece = pieces; piece < pieces + count; piece++)
        report.is_of_objects |= piece->is_damaged;
    for (const struct sfs_piece *piece = pieces; piece < pieces + count; piece++) {
        struct sfs_holding holding;
        if (report.is_of_objects
                ? piece->is_damaged
                : piece->node == runtime->self && !piece->map->lost &&
                      (!sfs_holding_find(runtime->store, piece->attempt, &holding) ||
                       holding.damaged))
            SFS_PUSH(&region, report.damaged, report.n_damaged, piece->attempt);
    }
    SFS_ASKING(exchange, REPORT_COPIES, report_copies, &report);
    return sfs_shuffle_ask(shuffle, &exchange, wait, err);
}

/* What has been learnt of where maps are now. */
struct inquiry {
    struct sfs_shuffle *shuffle;
    const struct sfs_wait *caller;
    bool tracker_answers;
    int questions;
    struct sfs_roster *listed;
};

static void end_inquiry(struct inquiry *inquiry)
{
    sfs_roster_release(inquiry->listed);
}

/* False if the tracker is away. */
static bool inquire(struct inquiry *inquiry, const struct sfs_roster_entry *map,
                    struct sfs_map_facts *facts)
{
    if (sfs_map_recall(inquiry->shuffle, map->name, facts))
        return true;
    struct sfs_wait wait = sfs_brief_wait(inquiry->caller);
    struct sfs_error away;
    uint64_t version;
    inquiry->listed = inquiry->listed ?: sfs_known_maps_recall(inquiry->shuffle, &version);
    if (!inquiry->listed && inquiry->tracker_answers && inquiry->questions == MOST_QUESTIONS)
        inquiry->listed = sfs_known_maps_renew(inquiry->shuffle, &version, &wait, &away);
    const struct sfs_roster_entry *now =
        inquiry->listed ? sfs_roster_find(inquiry->listed, map->name) : NULL;
    if (now && now->content == map->content && !now->lost) {
        *facts = (struct sfs_map_facts){.committed = true, .map = {map->name, map->content}};
        facts->map.copy_count = sfs_roster_entry_copies(now, facts->map.copies);
        return true;
    }
    inquiry->questions++;
    return inquiry->tracker_answers =
               inquiry->tracker_answers &&
               sfs_map_ask(inquiry->shuffle, map->name, false, facts, &wait, &away) == 0;
}

static int try_relocating(const struct sfs_shuffle_locator *locator, struct sfs_piece *pieces,
                          size_t count, bool *tracker_answers, const struct sfs_wait *caller,
                          struct sfs_error *err)
{
    struct sfs_shuffle *shuffle = locator->shuffle;
    /* Without the tracker, readers go on with the copies that they know. */
    struct sfs_wait wait = sfs_brief_wait(caller);
    struct sfs_error away;
    *tracker_answers = report_own_damage(shuffle, pieces, count, &wait, &away) == 0;
    bool any_changed = sfs_shuffle_summary(shuffle).maps_version != locator->maps_version;
    SFS_AUTO(end_inquiry) struct inquiry inquiry = {shuffle, caller, *tracker_answers};
    bool moved = false;
    for (struct sfs_piece *piece = pieces; piece < pieces + count; piece++) {
        const char *name = piece->map->name;
        struct sfs_map_facts facts = {0};
        bool is_gone = sfs_shuffle_is_gone(shuffle);
        if (!is_gone && !any_changed && !piece->map->lost) {
            sfs_piece_pass_on(piece, piece->map->copies, piece->map->copy_count);
            continue;
        }
        if (!is_gone && !inquire(&inquiry, piece->map, &facts)) {
            *tracker_answers = false;
            sfs_piece_pass_on(piece, piece->map->copies, piece->map->copy_count);
            continue;
        }
        if (!facts.committed || facts.map.content != piece->map->content) {
            sfs_error_set(err, ESTALE, "map '%s' has been removed", name);
            return blame(piece->map->content, err);
        }
        struct sfs_piece before = *piece;
        SFS_TRY(sfs_locate(shuffle, &facts.map, piece, err));
        bool has_moved = piece->attempt != before.attempt || piece->node != before.node;
        /* To go round the same copies again is no news, and earns no more time. */
        piece->needs_other_copy &= !has_moved;
        sfs_piece_pass_on(piece, facts.map.copies, facts.map.copy_count);
        moved |= has_moved;
    }
    return moved;
}

/* One lost reply must not make a removed map look like a damaged one. */
static int relocate(struct sfs_locator *base, struct sfs_piece *pieces, size_t count,
                    const struct sfs_wait *caller, struct sfs_error *err)
{
    const struct sfs_shuffle_locator *locator =
        SFS_CONTAINER(base, struct sfs_shuffle_locator, base);
    int64_t deadline_ms = sfs_brief_wait(caller).deadline_ms;
    for (int tries = 1;; tries++) {
        bool tracker_answers;
        int moved = try_relocating(locator, pieces, count, &tracker_answers, caller, err);
        if (moved != 0 || tracker_answers || tries == MOST_TRIES || sfs_now_ms() >= deadline_ms)
            return moved;
    }
}

struct sfs_shuffle_locator sfs_locator_of(struct sfs_read_context *reading,
                                          struct sfs_shuffle *shuffle, uint64_t maps_version)
{
    return (struct sfs_shuffle_locator){
        {reading, sfs_shuffle_id(shuffle), relocate}, shuffle, maps_version};
}
