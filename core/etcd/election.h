/* The tracker is the node that has made the key `tracker`, for as long as the lease on that key
 * lasts. That time is its term. Thread-safe. */
#pragma once

#include "etcd/client.h"
#include "model/names.h"

struct sfs_leader {
    uint64_t node;
    char address[SFS_ADDRESS_SIZE];
    int64_t term; /* the revision at which the key was made; 0 if there is no tracker */
};

int sfs_leader_find(struct sfs_etcd *etcd, struct sfs_leader *leader, const struct sfs_wait *wait,
                    struct sfs_error *err);

struct sfs_term;

/* Gives the node in *leader a term, unless another has one: then *won is NULL. Either way *leader
 * becomes the tracker. A thread renews the term's lease. */
int sfs_term_seek(struct sfs_etcd *etcd, struct sfs_leader *leader, int64_t lease_seconds,
                  struct sfs_term **won, const struct sfs_wait *wait, struct sfs_error *err);
/* Ends it, and lets another node be elected at once. One call at most. */
void sfs_term_resign(struct sfs_term *term);
/* After sfs_term_resign. Accepts NULL. */
void sfs_term_free(struct sfs_term *term);

/* Succeeds only if no other node can have been elected yet. Once it has failed, it always does. */
int sfs_term_check(struct sfs_term *term, struct sfs_error *err);
/* A patient wait that ends with the term, and after the length of a lease. */
struct sfs_wait sfs_term_wait(struct sfs_term *term);

struct sfs_etcd_write {
    const char *key;
    struct sfs_slice value;
    /* The revision of this term's last write to the key, or 0. It keeps a try that etcd applies
     * late from undoing a newer write. The new revision takes its place. */
    int64_t revision;
    struct {
        const char *from, *before;
    } deleted[3]; /* ranges of keys; unused ones are NULL */
};

/* Does all of it or nothing, once, and only within the term. A failure leaves the outcome unknown,
 * and so ends the term. */
int sfs_term_write(struct sfs_term *term, struct sfs_etcd_write *write, struct sfs_error *err);
