/* The command's line to a mount's daemon. */
#pragma once

#include "base/text.h"
#include "control.h"

struct sfs_client {
    int control_fd;
    bool is_read_only;
    char *mount_point;
    char shuffle[SFS_NAME_SIZE];
    char answer[SFS_LONGEST_CONTROL_ANSWER];
};

#define SFS_NO_CLIENT ((struct sfs_client){.control_fd = -1})
#define SFS_AUTO_CLIENT SFS_AUTO(sfs_client_close)

int sfs_client_open_mount(struct sfs_client *client, const char *mount_point,
                          struct sfs_error *err);
/* `job` is a shuffle's path, which need not exist yet. */
int sfs_client_open(struct sfs_client *client, const char *job, struct sfs_error *err);
void sfs_client_close(struct sfs_client *client);

/* Fills in the shuffle, and leaves the answer's text in the client. */
int sfs_client_ask(struct sfs_client *client, struct sfs_control_request request,
                   struct sfs_error *err);

/* Appends what follows the answer to SFS_CONTROL_WATCH. */
int sfs_client_read_document(struct sfs_client *client, struct sfs_buffer *out,
                             struct sfs_error *err);

int sfs_read_in(const char *directory, const char *name, struct sfs_buffer *out,
                struct sfs_error *err);
json_t *sfs_read_json(const char *directory, const char *name, struct sfs_error *err);
