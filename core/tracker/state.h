/* Everything that the tracker knows, and the rules by which it changes. There is no clock, disk
 * or network here: the same commands always give the same state. Not thread-safe. */
#pragma once

#include "tracker/messages.h"
#include "tracker/shuffle.h"

struct sfs_run {
    uint64_t id, first_sequence;
};

/* Zero-initialise it. */
struct sfs_state {
    uint64_t sequence; /* of the last command applied */
    struct sfs_run *runs;
    size_t run_count, run_capacity;
    struct sfs_members members;
    struct sfs_shuffle_state *shuffles, *by_name;
    uint64_t shuffles_removed, last_removal;
};

void sfs_state_clear(struct sfs_state *state);

/* The shuffle that a command is about, or NULL. */
struct sfs_shuffle_state *sfs_state_find(const struct sfs_state *state,
                                         const struct sfs_command *command);

/* 1 if the command is to be logged and applied, 0 if it succeeds with no change. */
int sfs_state_judge(const struct sfs_state *state, const struct sfs_command *command,
                    struct sfs_error *err);
/* Of a command judged 1. Fails only for lack of memory. */
int sfs_state_apply(struct sfs_state *state, const struct sfs_command *command,
                    struct sfs_error *err);

/* Whether this history passes through that moment. */
bool sfs_state_has_seen(const struct sfs_state *state, struct sfs_moment moment);

void sfs_state_encode(const struct sfs_state *state, struct sfs_buffer *out);
int sfs_state_decode(struct sfs_slice snapshot, struct sfs_state *state, struct sfs_error *err);

/* For the rules. The first takes ownership if it succeeds. */
int sfs_state_add_shuffle(struct sfs_state *state, struct sfs_shuffle_state *shuffle,
                          struct sfs_error *err);
void sfs_state_remove_shuffle(struct sfs_state *state, struct sfs_shuffle_state *shuffle);
int sfs_state_add_run(struct sfs_state *state, struct sfs_run run, struct sfs_error *err);
int sfs_totals_add(struct sfs_shuffle_state *shuffle, struct sfs_slice encoded, uint64_t *bytes,
                   struct sfs_error *err);
void sfs_totals_encode(const struct sfs_shuffle_state *shuffle, struct sfs_buffer *out);
