/* What the files of node/ share. Lock order: an attempt's, its job's, the node's. */
#pragma once

#include "net/remote.h"
#include "net/server.h"
#include "node/attempt.h"
#include "node/node.h"
#include "read/fetcher.h"
#include "tracker/local.h"
#include "tracker/messages.h"
#include "tracker/shuffle.h"

/* How long to give the tracker or a peer where there is another way on. */
enum { SFS_BRIEF_WAIT_MS = 2000 };

struct sfs_node {
    const struct sfs_node_options *options;
    struct sfs_access access;
    char address[SFS_ADDRESS_SIZE]; /* empty if it does not listen */
    struct sfs_store *store;
    struct sfs_read_context reading; /* also holds the budget, caches and pools */
    struct sfs_local_tracker *local_tracker;
    struct sfs_tracker *tracker;
    struct sfs_remote remote;
    struct sfs_server *server;
    struct sfs_server_counters served;
    _Atomic uint64_t next_attempt, commits, failures, written_bytes;
    atomic_bool stopping;

    pthread_mutex_t lock;
    pthread_cond_t wake;
    uint64_t cluster;
    struct sfs_moment seen;
    struct sfs_members members;
    int64_t heartbeat_ms;
    uint64_t removals;
    bool wants_reconciling;
    bool tracker_answers;
    struct sfs_job *jobs;

    pthread_t threads[2];
    size_t thread_count;
};

struct sfs_job {
    struct sfs_origin origin;
    struct sfs_node *node;
    uint64_t id;
    char name[SFS_NAME_SIZE]; /* under the node's lock; empty until it is known */
    atomic_uint references;
    atomic_bool gone;
    atomic_uint users; /* open files and attempts, which hold off the ttl */
    atomic_bool used;
    _Atomic uint64_t read_spills;
    UT_hash_handle hh;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct sfs_shuffle_state state;
    uint64_t run; /* of the tracker, to which the state's versions belong */
    uint64_t reconciled_version;
    struct sfs_recipe *recipe;
    uint64_t recipe_version;
    struct sfs_roster *roster;
    uint64_t roster_version, roster_members_version;
    struct sfs_totals *totals;
    uint64_t totals_version;
    uint64_t *combined_sizes, combined_stamp; /* each plus one, so that 0 is unknown */
    struct sfs_attempt *attempts;
    struct sfs_error local_error;
    uint64_t local_error_ns;
};

/* A command on its way to the tracker. */
struct sfs_question {
    struct sfs_command command;
    struct sfs_job *job; /* whose mirror the answer updates; may be NULL */
    bool wants_totals;
    /* Results. */
    bool answered;           /* a failure is then a refusal; otherwise the outcome is unknown */
    bool wants_job;          /* asks for `found` */
    struct sfs_job *found;   /* the shuffle that the answer is about, for the caller to release */
    struct sfs_buffer *list; /* if set, receives the answer to LIST */
};

/* link.c */
int sfs_ask(struct sfs_node *node, struct sfs_question *question, const struct sfs_wait *wait,
            struct sfs_error *err);
/* About a job, where only success matters. */
int sfs_job_command(struct sfs_job *job, struct sfs_command command, const struct sfs_wait *wait,
                    struct sfs_error *err);
bool sfs_node_find_peer(void *node, uint64_t peer, char address[SFS_ADDRESS_SIZE]);

/* mirror.c */
struct sfs_job *sfs_job_by_id(struct sfs_node *node, uint64_t id, bool make, struct sfs_error *err);
struct sfs_job *sfs_job_by_name(struct sfs_node *node, const char *name);
/* Each for the caller to release. */
struct sfs_job **sfs_jobs_copy(struct sfs_node *node, size_t *count, struct sfs_error *err);
int sfs_job_absorb(struct sfs_job *job, const struct sfs_reply *reply,
                   const struct sfs_known *known, struct sfs_error *err);
/* Forgets a job, and drops its attempts and cached bytes. */
void sfs_job_retire(struct sfs_job *job);
/* These need the job's lock. */
struct sfs_map_info sfs_job_describe_map(struct sfs_job *job, const struct sfs_map_state *map);
struct sfs_roster *sfs_job_roster_locked(struct sfs_job *job, struct sfs_error *err);
struct sfs_recipe *sfs_job_recipe_locked(struct sfs_job *job, struct sfs_error *err);

/* attempt.c */
/* Of this name, or with NULL all, but only those begun up to the moment of `newest`. */
void sfs_job_abort_attempts(struct sfs_job *job, const char *name, uint64_t newest);
/* Needs the job's lock. */
struct sfs_attempt *sfs_job_attempt_by_id(struct sfs_job *job, uint64_t id);

/* upkeep.c */
int sfs_upkeep_start(struct sfs_node *node, struct sfs_error *err);
void sfs_upkeep_stop(struct sfs_node *node);
/* Soon, in the background. */
void sfs_job_request_reconciling(struct sfs_job *job);

/* reconcile.c */
/* Makes the store and the tracker agree on what this node holds. */
int sfs_node_reconcile(struct sfs_node *node, bool everything, const struct sfs_wait *wait,
                       struct sfs_error *err);
/* Deletes a removed shuffle's outputs. */
void sfs_node_drop_shuffle(struct sfs_node *node, uint64_t shuffle);

/* metrics.c */
void sfs_node_print_metrics(void *context, struct sfs_buffer *out);
