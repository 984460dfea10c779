/* The node's client of the tracker: it says who is asking, sends a request until it is answered,
 * and keeps what the node has seen of the tracker's history. Thread-safe. */
#pragma once

#include "model/tracker.h"
#include "node/membership.h"
#include "node/runtime.h"

/* One request and its reply. */
struct sfs_exchange {
    Sfs__Request request;
    Sfs__Reply *reply; /* NULL if none came, so that the outcome is unknown */
    Sfs__RefusalKind refusal;
    int64_t sent_ms; /* when it was sent for the last time */
    bool was_resent; /* so an earlier sending may have taken effect */
    struct sfs_region region;
};

/* `SFS_ASKING(exchange, SEAL, seal, &nothing);` declares an exchange with that operation. */
#define SFS_ASKING(name, OPERATION, field, message)                                                \
    SFS_AUTO(sfs_exchange_free)                                                                    \
    struct sfs_exchange name = {.request = {SFS_IS(request),                                       \
                                            .operation_case = SFS__REQUEST__OPERATION_##OPERATION, \
                                            .field = (message)}}
#define SFS_NOTHING (&(Sfs__Nothing){SFS_IS(nothing)})

void sfs_exchange_free(struct sfs_exchange *exchange);
/* For a request that must take effect only once, although the state cannot tell that it has. */
int sfs_exchange_identify(struct sfs_exchange *exchange, struct sfs_error *err);
/* EPROTO unless the reply has this kind of answer. */
int sfs_exchange_expect(const struct sfs_exchange *exchange, Sfs__Reply__AnswerCase answer,
                        struct sfs_error *err);

struct sfs_link;

/* Borrows all three. A local tracker is in this process, so a failure is not tried again. */
struct sfs_link *sfs_link_new(struct sfs_runtime *runtime, struct sfs_membership *membership,
                              struct sfs_tracker *tracker, bool is_local, struct sfs_error *err);
/* Accepts NULL. */
void sfs_link_free(struct sfs_link *link);

/* A refusal is a failure with its errno. With no reply the failure is EIO or EINTR. */
int sfs_link_ask(struct sfs_link *link, struct sfs_exchange *exchange,
                 const struct sfs_wait *caller, struct sfs_error *err);

bool sfs_link_is_local(const struct sfs_link *link);
/* Tells this start of the node from every other. */
uint64_t sfs_link_incarnation(const struct sfs_link *link);
struct sfs_identity sfs_link_identity(struct sfs_link *link);
/* Writes that to the store if it has changed, by which the node knows a tracker that has lost
 * some of its history. Without `durably` it outlasts the process, but not a power cut. */
int sfs_link_save_identity(struct sfs_link *link, bool durably, struct sfs_error *err);
