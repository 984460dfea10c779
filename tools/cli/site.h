/* Where a command finds a shuffle: behind a mount, or in a node of its own. Thread-safe. */
#pragma once

#include "base/stream.h"
#include "model/names.h"
#include "model/settings.h"
#include "node/options.h"

struct sfs_site {
    const struct sfs_site_kind *kind;
    char shuffle[SFS_NAME_SIZE]; /* the one that the calls are about */
};

/* ENOENT means that there is no such shuffle. */
struct sfs_site_kind {
    int (*create)(struct sfs_site *site, struct sfs_slice settings, struct sfs_error *err);
    int (*remove)(struct sfs_site *site, struct sfs_error *err);
    int (*print_settings)(struct sfs_site *site, struct sfs_buffer *out, struct sfs_error *err);

    /* 1 if it has committed and is not lost, else 0. */
    int (*has_map)(struct sfs_site *site, const char *map, struct sfs_error *err);
    /* Commits it only if the spring gives all that it has, and prints its warnings. */
    int (*write_map)(struct sfs_site *site, const char *map, struct sfs_spring records,
                     struct sfs_error *err);
    int (*remove_map)(struct sfs_site *site, const char *map, struct sfs_error *err);

    /* ETIMEDOUT unless the shuffle is complete and has lost no map. */
    int (*check_ready)(struct sfs_site *site, struct sfs_error *err);
    /* Of a shuffle that is ready: marks the partitions that reduce/ lists, among `count`. */
    int (*list_partitions)(struct sfs_site *site, bool *listed, size_t count,
                           struct sfs_error *err);
    int (*read_partition)(struct sfs_site *site, uint32_t partition, struct sfs_sink sink,
                          struct sfs_error *err);

    void (*close)(struct sfs_site *site);
};

struct sfs_site *sfs_site_of_mount(const char *mount_point, struct sfs_error *err);
/* The same, given a shuffle's path. */
struct sfs_site *sfs_site_of_job(const char *job, struct sfs_error *err);
/* Starts a node, which borrows the options. */
struct sfs_site *sfs_site_of_own_node(const struct sfs_node_options *options,
                                      struct sfs_error *err);

static inline void sfs_site_close(struct sfs_site *site)
{
    if (site)
        site->kind->close(site);
}
SFS_DEFINE_SCOPED(sfs_site, sfs_site_close)
#define SFS_AUTO_SITE SFS_AUTO(sfs_site_close_scoped)

static inline int sfs_check_has_records(const struct sfs_settings *settings, struct sfs_error *err)
{
    return settings->format <= SFS_FRAMED
               ? 0
               : SFS_FAIL(err, EINVAL, "this command needs a format of records, and not of files");
}

/* Applies the shuffle's settings to these. */
static inline int sfs_site_get_settings(struct sfs_site *site, struct sfs_settings *settings,
                                        struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    SFS_TRY(site->kind->print_settings(site, &text, err));
    SFS_TRY(sfs_settings_apply(settings, sfs_buffer_slice(&text), err));
    return sfs_check_has_records(settings, err);
}
