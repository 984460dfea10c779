/* The node's side of every exchange with the tracker. */
#include "node/internal.h"

struct sfs_wait sfs_brief_wait(const struct sfs_wait *caller)
{
    struct sfs_wait wait = caller ? *caller : (struct sfs_wait){0};
    wait.deadline_ms = sfs_now_ms() + SFS_BRIEF_WAIT_MS;
    wait.patient = false;
    return wait;
}

bool sfs_node_find_peer(void *context, uint64_t peer, char address[SFS_ADDRESS_SIZE])
{
    struct sfs_node *node = context;
    SFS_LOCKED(&node->lock);
    const struct sfs_member *member = sfs_members_find(&node->members, peer);
    const char *found = member ? member->address : "";
    memcpy(address, found, strlen(found) + 1);
    return member && !member->silent && found[0];
}

static struct sfs_request compose(struct sfs_node *node, const struct sfs_question *question)
{
    struct sfs_request request = {.command = question->command,
                                  .known.wants_totals = question->wants_totals};
    request.command.node = node->reading.self;
    struct sfs_job *job = question->job;
    if (job) {
        SFS_LOCKED(&job->lock);
        request.known = (struct sfs_known){job->id, job->run, job->state.version,
                                           job->totals_version, question->wants_totals};
    }
    SFS_LOCKED(&node->lock);
    request.cluster = node->cluster;
    request.seen = node->seen;
    request.members_version = node->members.version;
    return request;
}

static int absorb_cluster(struct sfs_node *node, const struct sfs_reply *reply,
                          struct sfs_error *err)
{
    SFS_LOCKED(&node->lock);
    if (reply->now.run < node->seen.run)
        return SFS_FAIL(err, EIO, "an answer came from before the tracker's restart");
    bool restarted = reply->now.run > node->seen.run;
    if (restarted)
        sfs_members_clear(&node->members);
    if (restarted || reply->now.sequence > node->seen.sequence)
        node->seen = reply->now;
    node->wants_reconciling |= restarted || reply->removals > node->removals;
    node->removals = restarted ? reply->removals : MAX(node->removals, reply->removals);
    node->cluster = reply->cluster;
    node->heartbeat_ms = (int64_t)MAX(reply->heartbeat_ms, 1);
    return sfs_members_merge(&node->members, reply->members, err);
}

static int absorb_shuffle(struct sfs_node *node, struct sfs_question *question,
                          const struct sfs_request *request, const struct sfs_reply *reply,
                          struct sfs_error *err)
{
    struct sfs_job *asked = question->job;
    if (asked && reply->shuffle != asked->id)
        asked->gone = true;
    if (!reply->shuffle || (!asked && !question->wants_job))
        return 0;
    SFS_AUTO_JOB struct sfs_job *job = asked && asked->id == reply->shuffle
                                           ? sfs_job_retain(asked)
                                           : sfs_job_by_id(node, reply->shuffle, true, err);
    if (!job || sfs_job_absorb(job, reply, &request->known, err) < 0)
        return -1;
    if (question->wants_job)
        question->found = SFS_TAKE(job);
    return 0;
}

static int exchange(struct sfs_node *node, struct sfs_question *question,
                    const struct sfs_wait *wait, struct sfs_error *refusal, struct sfs_error *err)
{
    struct sfs_request request = compose(node, question);
    SFS_AUTO_BUFFER struct sfs_buffer sent = {0};
    SFS_AUTO_BUFFER struct sfs_buffer received = {0};
    sfs_request_encode(&request, &sent);
    SFS_TRY(sfs_buffer_check(&sent, err));
    SFS_TRY(node->tracker->call(node->tracker, sfs_buffer_slice(&sent), &received, wait, err));
    struct sfs_reply reply;
    SFS_TRY(sfs_reply_decode(sfs_buffer_slice(&received), &reply, err));
    /* Nothing that a foreign or forgetful tracker says may be acted on. */
    if (reply.now.run == 0 || (request.cluster && reply.cluster != request.cluster))
        return SFS_FAIL_FINALLY(err, EIO, "%s", reply.refusal.message);
    SFS_TRY(absorb_cluster(node, &reply, err));
    SFS_TRY(absorb_shuffle(node, question, &request, &reply, err));
    *refusal = reply.refusal;
    if (!question->list)
        return 0;
    sfs_buffer_add(question->list, reply.changes);
    return sfs_buffer_check(question->list, err);
}

int sfs_ask(struct sfs_node *node, struct sfs_question *question, const struct sfs_wait *wait,
            struct sfs_error *err)
{
    struct sfs_error refusal;
    question->answered = false;
    for (int delay_ms = 0; exchange(node, question, wait, &refusal, err) < 0;)
        if (err->is_final || node->local_tracker || !sfs_wait_back_off(wait, &delay_ms)) {
            err->code = sfs_wait_cancelled(wait) ? EINTR : EIO;
            return -1;
        }
    question->answered = true;
    if (!refusal.code)
        return 0;
    *err = refusal;
    return -1;
}

int sfs_job_command(struct sfs_job *job, struct sfs_command command, const struct sfs_wait *wait,
                    struct sfs_error *err)
{
    command.shuffle = job->id;
    return sfs_ask(job->node, &(struct sfs_question){.command = command, .job = job}, wait, err);
}
