/* The plug-ins that this process has loaded. Thread-safe. */
#pragma once

#include "base/error.h"
#include "shufflefs_plugin.h"

enum sfs_plugin_kind {
    SFS_PLUGIN_PARTITIONER,
    SFS_PLUGIN_COMBINER,
    SFS_PLUGIN_CODEC,
    SFS_PLUGIN_WRITER,
    SFS_PLUGIN_KINDS
};

int sfs_plugins_load(const char *path, struct sfs_error *err);

/* The table of that kind and name, or NULL. */
const void *sfs_plugins_find(enum sfs_plugin_kind kind, const char *name);
