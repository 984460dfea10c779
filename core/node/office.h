/* The tracker while it runs on this node, from the store's own log or from etcd. Thread-safe. */
#pragma once

#include "etcd/election.h"
#include "legacy/adapter.h"
#include "node/runtime.h"

struct sfs_office {
    struct sfs_service *service;
    struct sfs_adapter *adapter;
    struct sfs_term *term; /* NULL with the store's own log */
};

struct sfs_office *sfs_office_open_local(const struct sfs_runtime *runtime, struct sfs_error *err);
/* Borrows the term. */
struct sfs_office *sfs_office_open_elected(const struct sfs_runtime *runtime, struct sfs_etcd *etcd,
                                           struct sfs_term *term, struct sfs_error *err);
/* Accepts NULL. */
void sfs_office_close(struct sfs_office *office);

/* Fails once it can no longer answer. */
int sfs_office_check(const struct sfs_office *office, struct sfs_error *err);
/* As sfs_tracker's call. No reply comes from a time when another node could be the tracker. */
int sfs_office_call(const struct sfs_office *office, bool is_legacy, struct sfs_slice request,
                    struct sfs_buffer *reply, const struct sfs_wait *wait, struct sfs_error *err);
