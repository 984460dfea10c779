/* The tracker's log: a snapshot, then the commands since. Its header says how much is durable, so
 * that damage there is told from a tail that a crash tore. Not thread-safe, but see `sync`. */
#pragma once

#include "tracker/state.h"

#define SFS_JOURNAL_FILE "tracker.log"

struct sfs_journal {
    int dir_fd, fd;
    uint64_t length, snapshot_length;
    uint64_t allocated;
};

/* Fills an empty state from the log. ENOENT if there is none; EIO if it is damaged. The journal
 * may be NULL, to read only. */
int sfs_journal_load(int dir_fd, struct sfs_journal *journal, struct sfs_state *state,
                     struct sfs_error *err);
/* Replaces the log with a durable snapshot. Set dir_fd, and fd to -1, if none was loaded. */
int sfs_journal_rewrite(struct sfs_journal *journal, const struct sfs_state *state,
                        struct sfs_error *err);
void sfs_journal_close(struct sfs_journal *journal);

/* Some space is kept in reserve, so that things can still fail and be removed on a full disk;
 * only a command that `may_use_reserve` gets it. */
int sfs_journal_append(struct sfs_journal *journal, const struct sfs_command *command,
                       uint64_t sequence, bool may_use_reserve, struct sfs_error *err);
/* Makes the first `length` bytes durable. It may run beside sfs_journal_append. */
int sfs_journal_sync(const struct sfs_journal *journal, uint64_t length, struct sfs_error *err);

bool sfs_journal_is_bloated(const struct sfs_journal *journal);
