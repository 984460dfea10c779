#include "cluster.h"

#include "node/reconciler.h"

struct fake_tracker tracker;
struct member writer, peer;

void beat(struct member *member)
{
    SUCCEEDS(sfs_heart_beat(&member->node.heart, ONCE, &problem));
}

static void beat_for_peer(void)
{
    beat(&peer);
}

void beat_everywhere(void)
{
    for (int round = 0; round < 2; round++) {
        beat(&writer);
        beat(&peer);
    }
}

int start_cluster(void **fixture)
{
    SFS_TRY(enter_directory(fixture));
    SUCCEEDS(fake_tracker_open(&tracker, &problem));
    SUCCEEDS(bare_node_open(&writer.node, "writer", &tracker.interface, &problem));
    SUCCEEDS(bare_node_open(&peer.node, "peer", &tracker.interface, &problem));
    beat_everywhere();
    writer.job = MADE(sfs_shuffle_create(writer.node.catalog, "job", BYTES("partitions=1"),
                                         (struct sfs_owner){0}, false, ONCE, &problem));
    peer.job = MADE(sfs_shuffle_open(peer.node.catalog, "job", ONCE, &problem));
    tracker.while_pending = beat_everywhere;
    tracker.requests = 0;
    return 0;
}

static void stop(struct member *member)
{
    sfs_shuffle_release(member->job);
    bare_node_close(&member->node);
}

int stop_cluster(void **fixture)
{
    SUCCEEDS(fake_tracker_check_recovery(&tracker, &problem));
    stop(&writer);
    stop(&peer);
    fake_tracker_close(&tracker);
    return leave_directory(fixture);
}

void silence_writer(void)
{
    fake_tracker_run(&tracker, FAKE_TIMEOUT_MS + FAKE_HEARTBEAT_MS, beat_for_peer);
    beat_everywhere();
}

bool reconcile(void)
{
    int again = sfs_reconcile(writer.node.runtime, writer.node.link, ONCE, &problem);
    SUCCEEDS(again);
    return again;
}

struct sfs_attempt *begin(struct member *member, enum sfs_attempt_kind kind, const char *name)
{
    struct sfs_attempt_options options = {kind, kind == SFS_NAMED_DRAFT ? ".draft" : name, name};
    struct sfs_attempt *attempt =
        MADE(sfs_attempt_begin(&member->node.attempts, member->job, options, PATIENTLY, &problem));
    SUCCEEDS(sfs_attempt_write(attempt, 0, BYTES("key\tvalue\n"), PATIENTLY, &problem));
    return attempt;
}

void write_map(struct member *member, const char *name)
{
    SFS_AUTO_ATTEMPT struct sfs_attempt *attempt = begin(member, SFS_ON_CALL, name);
    SUCCEEDS(sfs_attempt_commit(attempt, NULL, PATIENTLY, &problem));
}

uint64_t close_file(struct sfs_attempt *attempt)
{
    uint64_t close;
    SUCCEEDS(sfs_attempt_close(attempt, false, &close, PATIENTLY, &problem));
    return close;
}

void remove_map(struct member *member, const char *name)
{
    SUCCEEDS(
        sfs_shuffle_remove_map(&member->node.attempts, member->job, name, PATIENTLY, &problem));
}

struct sfs_map_facts facts_of(const char *name)
{
    const struct sfs_state *state = fake_tracker_state(&tracker);
    const struct sfs_shuffle_state *job = MADE(state->shuffles);
    struct sfs_map_facts facts = {.failed = sfs_note_find(job->failures, name) != NULL,
                                  .being_written = sfs_state_count_attempts(job, name) > 0};
    facts.committed = sfs_state_map(state, job, name, &facts.map);
    facts.lost = facts.committed && sfs_map_is_lost(&facts.map);
    return facts;
}

size_t count_outputs(const struct member *member)
{
    size_t count;
    free(MADE(sfs_holdings_copy(member->node.runtime->store, SFS_ALL_SHUFFLES, &count, &problem)));
    return count;
}
