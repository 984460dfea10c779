/* JOB/status at one moment. Thread-safe. */
#pragma once

#include "node/attempts.h"
#include "read/fetcher.h"

struct sfs_report;

/* Settles first. ENOMEM if the reports that are open already fill the budget. */
struct sfs_report *sfs_report_new(struct sfs_attempts *attempts, struct sfs_read_context *reading,
                                  struct sfs_shuffle *shuffle, const struct sfs_wait *wait,
                                  struct sfs_error *err);
void sfs_report_free(struct sfs_report *report);

uint64_t sfs_report_length(const struct sfs_report *report);
/* Appends that part of its JSON. */
int sfs_report_read(struct sfs_report *report, uint64_t offset, size_t length,
                    struct sfs_buffer *out, struct sfs_error *err);
