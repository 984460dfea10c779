#include "draft.h"
#include "site.h"

#include "base/pool.h"

#include <inttypes.h>
#include <stdio.h>

#define READ_SIZE SFS_MIB

struct mount_site {
    struct sfs_site site;
    char *mount_point;
};

struct path {
    char text[PATH_MAX + 2 * SFS_NAME_SIZE + 16];
};

static struct mount_site *mount_of(struct sfs_site *site)
{
    return SFS_CONTAINER(site, struct mount_site, site);
}

static const char *path_of(struct sfs_site *site, const char *folder, const char *name,
                           struct path *path)
{
    (void)snprintf(path->text, sizeof path->text, "%s/%s%s%s", mount_of(site)->mount_point,
                   site->shuffle, folder, name);
    return path->text;
}

/* A line carries one request at a time, so each call has its own. */
static int ask(struct sfs_site *site, struct sfs_control_request request, struct sfs_error *err)
{
    SFS_AUTO_CLIENT struct sfs_client client = SFS_NO_CLIENT;
    SFS_TRY(sfs_client_open_mount(&client, mount_of(site)->mount_point, err));
    sfs_name_copy(client.shuffle, site->shuffle);
    return sfs_client_ask(&client, request, err);
}

static int create(struct sfs_site *site, struct sfs_slice settings, struct sfs_error *err)
{
    return ask(site,
               (struct sfs_control_request){.operation = SFS_CONTROL_CREATE, .settings = settings},
               err);
}

static int remove_shuffle(struct sfs_site *site, struct sfs_error *err)
{
    return ask(site, (struct sfs_control_request){.operation = SFS_CONTROL_REMOVE}, err);
}

static int print_settings(struct sfs_site *site, struct sfs_buffer *out, struct sfs_error *err)
{
    struct path job;
    return sfs_read_in(path_of(site, "", "", &job), "config", out, err);
}

static int has_map(struct sfs_site *site, const char *map, struct sfs_error *err)
{
    struct sfs_control_request request = {.operation = SFS_CONTROL_HAS_MAP};
    sfs_name_copy(request.map, map);
    return ask(site, request, err) == 0 ? 1 : err->code == ENODATA ? 0 : -1;
}

static int write_map(struct sfs_site *site, const char *map, struct sfs_spring records,
                     struct sfs_error *err)
{
    struct path job;
    SFS_AUTO(sfs_own_draft_close) struct sfs_own_draft draft = SFS_NO_DRAFT;
    SFS_TRY(sfs_own_draft_open(&draft, path_of(site, "", "", &job), map, false, err));
    struct sfs_named_fd file = {draft.fd, "the map"};
    return sfs_pour(records, sfs_file_sink(&file), err) < 0 ? sfs_own_draft_fail(&draft, err)
                                                            : sfs_own_draft_commit(&draft, err);
}

static int remove_map(struct sfs_site *site, const char *map, struct sfs_error *err)
{
    struct path path;
    if (unlink(path_of(site, "/map/", map, &path)) < 0)
        return SFS_FAIL_ERRNO(err, "cannot remove %s", path.text);
    return 0;
}

static int check_ready(struct sfs_site *site, struct sfs_error *err)
{
    return ask(site, (struct sfs_control_request){.operation = SFS_CONTROL_WAIT}, err);
}

struct listing {
    bool *listed;
    size_t count;
};

static int note_partition(void *context, int dir_fd, const char *name, struct sfs_error *err)
{
    (void)dir_fd;
    const struct listing *listing = context;
    const char *dash = strchr(name, '-'), *dot = dash ? strchr(dash, '.') : NULL;
    uint64_t number;
    if (!dot || !sfs_parse_count(sfs_slice_between(dash + 1, dot), &number) ||
        number >= listing->count)
        return SFS_FAIL(err, ESTALE, "the shuffle has changed: it lists %s", name);
    listing->listed[number] = true;
    return 0;
}

static int list_partitions(struct sfs_site *site, bool *listed, size_t count, struct sfs_error *err)
{
    struct path path;
    return sfs_list_directory(AT_FDCWD, path_of(site, "/reduce", "", &path), note_partition,
                              &(struct listing){listed, count}, err);
}

/* The kernel passes on only the errno. */
static int explain(struct sfs_site *site, struct sfs_error *err)
{
    struct path job;
    struct sfs_error ignored;
    json_auto_t *status = sfs_read_json(path_of(site, "", "", &job), "status", &ignored);
    const char *cause = json_string_value(json_object_get(status, "last_error"));
    struct sfs_error plain = *err;
    return cause ? SFS_FAIL(err, plain.code, "%s: %s", plain.message, cause) : -1;
}

static int read_partition(struct sfs_site *site, uint32_t partition, struct sfs_sink sink,
                          struct sfs_error *err)
{
    char number[16];
    struct path path;
    (void)snprintf(number, sizeof number, "%" PRIu32, partition);
    SFS_AUTO_FD int fd =
        sfs_open(AT_FDCWD, path_of(site, "/reduce/", number, &path), O_RDONLY, err);
    if (fd < 0)
        return explain(site, err);
    SFS_AUTO_FREE char *piece = malloc(READ_SIZE);
    if (!piece)
        return SFS_FAIL_MEMORY(err);
    for (ssize_t length; (length = TEMP_FAILURE_RETRY(read(fd, piece, READ_SIZE))) != 0;) {
        if (length < 0) {
            sfs_error_from_errno(err, "cannot read %s", path.text);
            return explain(site, err);
        }
        SFS_TRY(sfs_sink_write(sink, (struct sfs_slice){piece, (size_t)length}, err));
    }
    return 0;
}

static void close_site(struct sfs_site *site)
{
    free(mount_of(site)->mount_point);
    free(mount_of(site));
}

static struct sfs_site *site_of_client(struct sfs_client *client, struct sfs_error *err)
{
    static const struct sfs_site_kind kind = {.create = create,
                                              .remove = remove_shuffle,
                                              .print_settings = print_settings,
                                              .has_map = has_map,
                                              .write_map = write_map,
                                              .remove_map = remove_map,
                                              .check_ready = check_ready,
                                              .list_partitions = list_partitions,
                                              .read_partition = read_partition,
                                              .close = close_site};
    struct mount_site *mount = sfs_calloc(1, sizeof *mount, err);
    if (!mount)
        return NULL;
    *mount = (struct mount_site){{&kind}, SFS_TAKE(client->mount_point)};
    sfs_name_copy(mount->site.shuffle, client->shuffle);
    return &mount->site;
}

struct sfs_site *sfs_site_of_mount(const char *mount_point, struct sfs_error *err)
{
    SFS_AUTO_CLIENT struct sfs_client client = SFS_NO_CLIENT;
    return sfs_client_open_mount(&client, mount_point, err) < 0 ? NULL
                                                                : site_of_client(&client, err);
}

struct sfs_site *sfs_site_of_job(const char *job, struct sfs_error *err)
{
    SFS_AUTO_CLIENT struct sfs_client client = SFS_NO_CLIENT;
    return sfs_client_open(&client, job, err) < 0 ? NULL : site_of_client(&client, err);
}
