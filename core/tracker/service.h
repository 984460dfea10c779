/* The tracker: it admits requests, has them decided and recorded, and holds each reply until it
 * is safe to act on. Thread-safe. */
#pragma once

#include "base/budget.h"
#include "model/tracker.h"
#include "tracker/ledger.h"

struct sfs_service_options {
    struct sfs_storage *storage; /* is taken, also on failure */
    bool is_new;                 /* otherwise, having nothing stored is an error */
    uint64_t self;               /* this node's id */
    int64_t timeout_ms;          /* how long a node may be silent */
    struct sfs_budget *budget;
    uint64_t cluster; /* its id, with shared storage; otherwise 0, and the id is this node's */
};

struct sfs_service_counts {
    uint64_t requests, heartbeats; /* the first includes the second */
    size_t state_bytes;
    uint64_t shuffles, lost_maps, under_replicated_maps;
};

struct sfs_service;

struct sfs_service *sfs_service_open(const struct sfs_service_options *options,
                                     struct sfs_error *err);
/* From now on no request is held. */
void sfs_service_stop_holding(struct sfs_service *service);
/* Takes a snapshot. Accepts NULL. */
void sfs_service_close(struct sfs_service *service);

/* Call this at least once a heartbeat: it notices silent nodes and expired shuffles. */
void sfs_service_tick(struct sfs_service *service);
/* Call this now and then: it syncs and compacts what is stored, which can take long. */
void sfs_service_tidy(struct sfs_service *service);
/* Whether shared storage has failed, so that it will answer nothing more. */
bool sfs_service_is_spent(const struct sfs_service *service);
struct sfs_service_counts sfs_service_count(struct sfs_service *service);
int64_t sfs_service_heartbeat_ms(const struct sfs_service *service);

/* For packed messages. */
struct sfs_tracker *sfs_service_interface(struct sfs_service *service);
/* The reply's parts are in the region. A failure means that there is no reply. */
int sfs_service_answer(struct sfs_service *service, const Sfs__Request *request, Sfs__Reply *reply,
                       struct sfs_region *region, const struct sfs_wait *wait,
                       struct sfs_error *err);

/* Runs `read` under the lock, and then makes durable the sequence number that it returns. */
int sfs_service_inspect(struct sfs_service *service,
                        uint64_t (*read)(void *context, const struct sfs_ledger *ledger),
                        void *context, struct sfs_error *err);
/* Has each effect from now on passed to `applied`, under the lock. NULL ends that. */
void sfs_service_follow(struct sfs_service *service,
                        void (*applied)(void *context, const Sfs__Effect *effect, uint64_t clock),
                        void *context);
