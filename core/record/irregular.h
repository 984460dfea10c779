/* The slow path of tsv and csv: lines that are blank, or have other fields than expected. */
#pragma once

#include "record/scanner.h"

/* Returns 1 if the line is a record, 0 if it is to be skipped, or EINVAL. `unfilled` is the first
 * wanted field that it lacks. The scanner's line and its batch's count must be up to date. */
__attribute__((cold)) int sfs_judge_irregular(struct sfs_scanner *scanner, struct sfs_slice line,
                                              const struct sfs_wanted *unfilled, uint32_t fields,
                                              struct sfs_error *err);
