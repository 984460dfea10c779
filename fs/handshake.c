/* Without FUSE_PARALLEL_DIROPS, one look-up that waits for the tracker holds up all others in its
 * directory, and they cannot even be killed. libfuse before 3.17 accepts the capability but leaves
 * it out of its reply, so the reply is caught in a pipe and completed here. */
#include "handshake.h"

#include "base/io.h"
#include "fuse_api.h"

#include <linux/fuse.h>
#include <stddef.h>

struct init_request {
    struct fuse_in_header header;
    struct fuse_init_in init;
};

struct init_reply {
    struct fuse_out_header header;
    struct fuse_init_out init;
    char later_fields[256];
};

/* Returns the reply's length. */
static ssize_t catch_reply(struct fuse_session *session, const struct fuse_buf *request,
                           struct init_reply *reply, struct sfs_error *err)
{
    int session_fd = fuse_session_fd(session), ends[2] = {-1, -1};
    /* ThreadSanitizer follows dup, and not fcntl. It has to know the device to see that a reply
     * comes before the request that it leads to. */
    SFS_AUTO_FD int device = dup(session_fd);
    if (device < 0 || pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return SFS_FAIL_ERRNO(err, "cannot answer the kernel");
    SFS_AUTO_FD int read_end = ends[0];
    SFS_AUTO_FD int write_end = ends[1];
    if (dup3(write_end, session_fd, O_CLOEXEC) < 0)
        return SFS_FAIL_ERRNO(err, "cannot answer the kernel");
    fuse_session_process_buf(session, request);
    ssize_t length = -1;
    if (dup3(device, session_fd, O_CLOEXEC) < 0 ||
        (length = read(read_end, reply, sizeof *reply)) < 0)
        return SFS_FAIL_ERRNO(err, "cannot answer the kernel");
    return length;
}

static void free_request(struct fuse_buf *request)
{
    free(request->mem);
}

int sfs_handshake(struct fuse_session *session, struct sfs_error *err)
{
    SFS_AUTO(free_request) struct fuse_buf received = {0};
    int length;
    do
        length = fuse_session_receive_buf(session, &received);
    while (length == -EINTR || length == -EAGAIN);
    const struct init_request *request = received.mem;
    if (length < (int)offsetof(struct init_request, init.flags) + (int)sizeof request->init.flags ||
        request->header.opcode != FUSE_INIT)
        return SFS_FAIL(err, EIO, "the kernel did not start the FUSE session");
    struct init_reply reply = {0};
    ssize_t reply_length = catch_reply(session, &received, &reply, err);
    SFS_TRY(reply_length);
    reply.init.flags |= request->init.flags & FUSE_PARALLEL_DIROPS;
    return sfs_write_all(fuse_session_fd(session),
                         (struct sfs_slice){(const char *)&reply, (size_t)reply_length},
                         "the FUSE device", err);
}
