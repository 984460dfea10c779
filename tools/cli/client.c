#include "client.h"

#include "base/io.h"

#include <libgen.h>
#include <linux/magic.h>
#include <sys/vfs.h>

int sfs_client_open_mount(struct sfs_client *client, const char *mount_point, struct sfs_error *err)
{
    SFS_AUTO_FD int root = sfs_open(AT_FDCWD, mount_point, O_PATH | O_DIRECTORY, err);
    SFS_TRY(root);
    struct statfs filesystem;
    if (fstatfs(root, &filesystem) < 0)
        return SFS_FAIL_ERRNO(err, "cannot reach the mount %s", mount_point);
    errno = ENOENT;
    if (filesystem.f_type == FUSE_SUPER_MAGIC)
        client->control_fd = openat(root, SFS_CONTROL_FILE, O_RDWR | O_CLOEXEC);
    if ((client->is_read_only = client->control_fd < 0 && errno == EROFS))
        client->control_fd = openat(root, SFS_CONTROL_FILE, O_RDONLY | O_CLOEXEC);
    if (client->control_fd < 0)
        return errno == ENOENT
                   ? SFS_FAIL(err, EINVAL, "%s is not the top of a shufflefs mount", mount_point)
                   : SFS_FAIL_ERRNO(err, "cannot reach the mount %s", mount_point);
    return (client->mount_point = sfs_slice_copy(sfs_slice_of(mount_point), err)) ? 0 : -1;
}

int sfs_client_open(struct sfs_client *client, const char *job, struct sfs_error *err)
{
    /* Resolved if it exists, for "." and for links. */
    SFS_AUTO_FREE char *for_name = realpath(job, NULL) ?: strdup(job);
    SFS_AUTO_FREE char *for_parent = for_name ? strdup(for_name) : NULL;
    if (!for_parent)
        return SFS_FAIL_MEMORY(err);
    SFS_TRY(sfs_client_open_mount(client, dirname(for_parent), err));
    const char *name = basename(for_name);
    SFS_TRY(sfs_check_shuffle_name(name, err));
    sfs_name_copy(client->shuffle, name);
    return 0;
}

void sfs_client_close(struct sfs_client *client)
{
    sfs_scope_close(&client->control_fd);
    free(client->mount_point);
    *client = SFS_NO_CLIENT;
}

static int send_request(const struct sfs_client *client, struct sfs_slice message,
                        struct sfs_error *err)
{
    if (!client->is_read_only)
        return sfs_write_all(client->control_fd, message, "to the daemon", err);
    struct sfs_control_note note = {(uint32_t)message.length};
    errno = EROFS; /* only changes have long requests */
    if (message.length <= sizeof note.bytes) {
        memcpy(note.bytes, message.bytes, message.length);
        if (ioctl(client->control_fd, SFS_CONTROL_IOCTL, &note) == 0)
            return 0;
    }
    return SFS_FAIL_ERRNO(err, "cannot ask the daemon");
}

int sfs_client_ask(struct sfs_client *client, struct sfs_control_request request,
                   struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer message = {0};
    sfs_name_copy(request.shuffle, client->shuffle);
    sfs_control_encode(&request, &message);
    SFS_TRY(sfs_buffer_check(&message, err));
    SFS_TRY(send_request(client, sfs_buffer_slice(&message), err));
    char answer[SFS_LONGEST_CONTROL_ANSWER];
    ssize_t length = TEMP_FAILURE_RETRY(read(client->control_fd, answer, sizeof answer));
    if (length < 0)
        return SFS_FAIL_ERRNO(err, "the daemon did not answer");
    struct sfs_cursor in = {{answer, (size_t)length}};
    struct sfs_error outcome = {.code = (int)sfs_get_at_most(&in, INT_MAX)};
    sfs_get_text(&in, outcome.message, sizeof outcome.message);
    client->answer[0] = '\0';
    if (in.rest.length > 0)
        sfs_get_text(&in, client->answer, sizeof client->answer);
    SFS_TRY(sfs_cursor_check(&in, "answer from the daemon", err));
    if (outcome.code)
        *err = outcome;
    return outcome.code ? -1 : 0;
}

int sfs_client_read_document(struct sfs_client *client, struct sfs_buffer *out,
                             struct sfs_error *err)
{
    char part[SFS_LONGEST_CONTROL_ANSWER];
    ssize_t length;
    while ((length = TEMP_FAILURE_RETRY(read(client->control_fd, part, sizeof part))) > 0)
        sfs_buffer_append(out, part, (size_t)length);
    return length < 0 ? SFS_FAIL_ERRNO(err, "the daemon did not answer")
                      : sfs_buffer_check(out, err);
}

int sfs_read_in(const char *directory, const char *name, struct sfs_buffer *out,
                struct sfs_error *err)
{
    SFS_AUTO_FD int fd = sfs_open(AT_FDCWD, directory, O_PATH | O_DIRECTORY, err);
    return fd < 0 ? -1 : sfs_read_file(fd, name, SFS_GIB, out, err);
}

json_t *sfs_read_json(const char *directory, const char *name, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    if (sfs_read_in(directory, name, &text, err) < 0)
        return NULL;
    json_error_t problem;
    json_t *value = json_loadb(text.bytes, text.length, 0, &problem);
    if (!value)
        sfs_error_set(err, EINVAL, "%s is not JSON: %s", name, problem.text);
    return value;
}
