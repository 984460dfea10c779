#include "node/replicator.h"

#include "store/finder.h"

#include <stdio.h>

/* So many nodes are tried before any is tried again. */
enum { MOST_FAILED_TARGETS = 8 };

struct spreading {
    const struct sfs_replicator *replicator;
    Sfs__CopyOrder order;
    Sfs__Copy source;
    Sfs__Digest digest;
    char codec[SFS_PLUGIN_NAME_SIZE];
    uint64_t holders[SFS_MOST_COPIES + 1], failed[MOST_FAILED_TARGETS];
    size_t holder_count, failed_count;
};

static int prepare(struct spreading *spreading, struct sfs_original original, struct sfs_error *err)
{
    struct sfs_runtime *runtime = spreading->replicator->runtime;
    SFS_AUTO_FINDER struct sfs_finder finder = {runtime->store, original.payer.shuffle};
    SFS_TRY(sfs_finder_open(&finder, original.attempt, err));
    memcpy(spreading->codec, finder.table->codec, sizeof spreading->codec);
    spreading->source =
        (Sfs__Copy){SFS_IS(copy), .node = runtime->self, .attempt = original.attempt};
    spreading->digest = (Sfs__Digest){SFS_IS(digest), .lane0 = original.digest.lanes[0],
                                      .lane1 = original.digest.lanes[1]};
    spreading->order = (Sfs__CopyOrder){SFS_IS(copy_order),
                                        .shuffle = original.payer.shuffle,
                                        .map = (char *)original.map,
                                        .source = &spreading->source,
                                        .digest = &spreading->digest,
                                        .codec = spreading->codec,
                                        .partitions = (uint32_t)finder.table->partitions,
                                        .sync = original.sync,
                                        .user = original.payer.user,
                                        .quota = original.payer.quota};
    return 0;
}

/* The target answers each second, however long the copy takes, so a stalled one soon shows. */
static int await_copy(struct spreading *spreading, const struct sfs_wait *caller,
                      struct sfs_error *err)
{
    const struct sfs_replicator *replicator = spreading->replicator;
    SFS_AUTO_BUFFER struct sfs_buffer order = {0};
    SFS_TRY(sfs_random_id(&spreading->order.id, err));
    sfs_message_pack(&spreading->order.base, &order);
    SFS_TRY(sfs_buffer_check(&order, err));
    for (;;) {
        SFS_AUTO_BUFFER struct sfs_buffer reply = {0};
        SFS_AUTO_REGION struct sfs_region region = {0};
        struct sfs_wait wait = sfs_wait_renewed(caller, SFS_LONGEST_HOLD_MS + SFS_BRIEF_WAIT_MS);
        SFS_TRY(sfs_remote_order_copy(replicator->remote, spreading->order.target,
                                      sfs_buffer_slice(&order), &reply, &wait, err));
        const Sfs__CopyOutcome *outcome = sfs_message_unpack(
            &sfs__copy_outcome__descriptor, sfs_buffer_slice(&reply), &region, err);
        if (!outcome)
            return -1;
        if (outcome->failure[0]) {
            char address[SFS_ADDRESS_SIZE];
            (void)sfs_membership_find(replicator->membership, spreading->order.target, address);
            return SFS_FAIL(err, EIO, "the copy on %s failed: %s", address, outcome->failure);
        }
        if (outcome->is_done)
            return 0;
        if (sfs_wait_cancelled(caller))
            return SFS_FAIL(err, EINTR, "interrupted");
    }
}

static uint64_t choose(const struct spreading *spreading)
{
    struct sfs_choice choice = {sfs_mix(spreading->source.attempt),
                                spreading->holders,
                                spreading->holder_count,
                                spreading->failed,
                                spreading->failed_count,
                                &spreading->replicator->runtime->bad_targets};
    return sfs_membership_choose(spreading->replicator->membership, &choice);
}

/* Returns 0 if no node is left to try; `err` then has the failure of the last that was. */
static int add_holder(struct spreading *spreading, const struct sfs_wait *wait,
                      struct sfs_error *err)
{
    for (spreading->failed_count = 0; spreading->failed_count < MOST_FAILED_TARGETS;) {
        uint64_t target = spreading->order.target = choose(spreading);
        if (!target)
            break;
        if (await_copy(spreading, wait, err) == 0) {
            spreading->holders[spreading->holder_count++] = target;
            return 1;
        }
        if (err->code == EINTR)
            return -1;
        sfs_suspects_add(&spreading->replicator->runtime->bad_targets, target);
        spreading->failed[spreading->failed_count++] = target;
    }
    return 0;
}

int sfs_replicate_for_commit(const struct sfs_replicator *replicator, struct sfs_original original,
                             size_t replicas, const struct sfs_wait *wait, struct sfs_error *err)
{
    struct spreading spreading = {replicator, .holders = {replicator->runtime->self},
                                  .holder_count = 1};
    SFS_TRY(prepare(&spreading, original, err));
    spreading.order.is_for_commit = true;
    for (int delay_ms = 0; spreading.holder_count < replicas;) {
        int added = add_holder(&spreading, wait, err);
        SFS_TRY(added);
        if (!added && spreading.failed_count == 0)
            return SFS_FAIL(err, EIO,
                            "replicas=%zu needs as many nodes that are alive, listen and are not "
                            "being drained, and there %s only %zu",
                            replicas, spreading.holder_count == 1 ? "is" : "are",
                            spreading.holder_count);
        if (!added && !sfs_wait_back_off(wait, &delay_ms))
            return SFS_FAIL_WITHIN(err, "replicas=%zu, but too few nodes took a copy", replicas);
    }
    return 0;
}

int sfs_replicate_map(const struct sfs_replicator *replicator, struct sfs_original original,
                      const struct sfs_map *map, const struct sfs_wait *wait, struct sfs_error *err)
{
    struct spreading spreading = {replicator};
    for (const struct sfs_copy *copy = map->copies; copy < map->copies + map->copy_count; copy++)
        if (copy->health == SFS_SOUND)
            spreading.holders[spreading.holder_count++] = copy->node;
    /* This can hold for every map, time after time, so it is asked before the disk is. */
    if (!choose(&spreading))
        return SFS_FAIL(err, EHOSTUNREACH, "no other node that is alive can take a copy");
    SFS_TRY(prepare(&spreading, original, err));
    sfs_error_set(err, EHOSTUNREACH, "the node that could take a copy has gone");
    return add_holder(&spreading, wait, err) > 0 ? 0 : -1;
}
