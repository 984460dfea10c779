/* Makes one map of a draft folder's files. */
#pragma once

#include "store/draft_folder.h"
#include "write/writer.h"

/* Gives a new writer the files that count: as records in name order, or with format=files as
 * bundles. The folder must not change meanwhile, but the list does. An error names the file. */
int sfs_write_folder(struct sfs_writer *writer, const struct sfs_writer_options *options,
                     struct sfs_draft_files *files, const struct sfs_wait *wait,
                     struct sfs_error *err);
