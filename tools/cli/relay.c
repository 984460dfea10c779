#include "relay.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

enum {
    PIPE_SIZE = 1 << 20,
    WORTH_SENDING = 256 << 10,
    GATHERING_US = 500,
    EXIT_CHECK_MS = 20, /* matters only if the child has left the pipe open in another process */
};

int sfs_relay_open(struct sfs_relay *relay, struct sfs_error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return SFS_FAIL_ERRNO(err, "cannot make a pipe");
    /* A user with many large pipes is refused another. */
    *relay = (struct sfs_relay){ends[0], ends[1], fcntl(ends[0], F_SETPIPE_SZ, PIPE_SIZE) >= 0};
    return 0;
}

void sfs_relay_close(struct sfs_relay *relay)
{
    sfs_scope_close(&relay->read_end);
    sfs_scope_close(&relay->write_end);
    *relay = SFS_NO_RELAY;
}

static bool has_exited(pid_t child)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid != 0;
}

/* Copies what the pipe holds now, and returns how much that was. */
static int copy_waiting(const struct sfs_relay *relay, char *buffer, struct sfs_sink output,
                        struct sfs_error *err)
{
    int waiting;
    if (ioctl(relay->read_end, FIONREAD, &waiting) < 0)
        return SFS_FAIL_ERRNO(err, "cannot read the command's output");
    for (ssize_t left = waiting, length; left > 0; left -= length) {
        length = TEMP_FAILURE_RETRY(read(relay->read_end, buffer, (size_t)MIN(left, PIPE_SIZE)));
        if (length <= 0)
            return SFS_FAIL(err, EIO, "cannot read the command's output");
        SFS_TRY(sfs_sink_write(output, (struct sfs_slice){buffer, (size_t)length}, err));
    }
    return waiting;
}

static int copy_all(const struct sfs_relay *relay, pid_t child, struct sfs_sink output,
                    struct sfs_error *err)
{
    SFS_AUTO_FREE char *buffer = malloc(PIPE_SIZE);
    if (!buffer)
        return SFS_FAIL_MEMORY(err);
    for (;;) {
        struct pollfd pipe = {.fd = relay->read_end, .events = POLLIN};
        if (poll(&pipe, 1, EXIT_CHECK_MS) < 0 && errno != EINTR)
            return SFS_FAIL_ERRNO(err, "cannot wait for the command's output");
        /* Decided before copying, so that the copy takes the last bytes. */
        bool is_over = (pipe.revents & POLLHUP) || (child && has_exited(child));
        int copied = copy_waiting(relay, buffer, output, err);
        if (copied < 0 || is_over)
            return MIN(copied, 0);
        /* Waiting on the pipe instead would wake this process for every write. */
        if (relay->is_roomy && copied > 0 && copied < WORTH_SENDING)
            (void)usleep(GATHERING_US);
    }
}

int sfs_relay_run(struct sfs_relay *relay, pid_t child, struct sfs_sink output,
                  struct sfs_error *err)
{
    sfs_scope_close(&relay->write_end);
    relay->write_end = -1;
    int result = copy_all(relay, child, output, err);
    sfs_relay_close(relay);
    return result;
}
