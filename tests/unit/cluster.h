/* Two nodes around a fake tracker, and the shuffle "job" with one partition. */
#pragma once

#include "support.h"

#include "fakes/node.h"
#include "fakes/tracker.h"
#include "node/shuffles.h"

struct member {
    struct bare_node node;
    struct sfs_shuffle *job;
};

extern struct fake_tracker tracker;
extern struct member writer, peer;

#define IN_CLUSTER(test) cmocka_unit_test_setup_teardown(test, start_cluster, stop_cluster)
int start_cluster(void **fixture);
int stop_cluster(void **fixture);

/* The first sends a request again until the time-out, and the second sends it once. */
#define PATIENTLY (&(struct sfs_wait){sfs_now_ms() + FAKE_TIMEOUT_MS, .patient = true})
#define ONCE (&(struct sfs_wait){sfs_now_ms() + FAKE_TIMEOUT_MS})

/* `MISHAP(COMMIT, 1, .loses_reply = true)` */
#define MISHAP(OPERATION, ...)                                                                     \
    (tracker.mishap = (struct mishap){SFS__REQUEST__OPERATION_##OPERATION, __VA_ARGS__})

void beat(struct member *member);
/* Twice each, which is how long news takes to get there and back. */
void beat_everywhere(void);
/* Lets the tracker find the writer silent, and then has it return. */
void silence_writer(void);
/* Returns whether the writer should do so again soon. */
bool reconcile(void);

/* It has been given a record. */
struct sfs_attempt *begin(struct member *member, enum sfs_attempt_kind kind, const char *name);
void write_map(struct member *member, const char *name);
/* Returns the number of the close. */
uint64_t close_file(struct sfs_attempt *attempt);
void remove_map(struct member *member, const char *name);

/* As the tracker sees it now. */
struct sfs_map_facts facts_of(const char *name);
size_t count_outputs(const struct member *member);
