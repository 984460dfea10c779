/* What `status` adds from the document of /v1/status, which it gets through the mount. Each printer
 * accepts NULL, and then prints nothing. */
#pragma once

#include "client.h"

/* About a shuffle, or with "" the cluster. NULL if the daemon cannot tell: it is of an earlier
 * release, or the shuffle is one of --spark-dir. */
json_t *sfs_watch(struct sfs_client *client, const char *shuffle);

void sfs_print_verdict(const json_t *watched);
/* The tasks, memory, traffic and disks of the node with that id. */
void sfs_print_vitals(const json_t *watched, const char *node);
void sfs_print_holdups_and_tasks(const json_t *watched);
/* Why the map is in `list`, which is "lost" or "under_replicated", or "". */
const char *sfs_watched_reason(const json_t *watched, const char *list, const char *map);

static inline const char *sfs_text_in(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name)) ?: "";
}

static inline json_int_t sfs_number_in(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}
