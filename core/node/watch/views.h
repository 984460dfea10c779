/* Answers the routes that only show something. Thread-safe. */
#pragma once

#include "net/routes.h"
#include "node/link.h"
#include "node/status.h"

int sfs_answer_view(const struct sfs_node_status *status, struct sfs_link *link,
                    const struct sfs_view_request *request, struct sfs_view_reply *reply,
                    struct sfs_error *err);
