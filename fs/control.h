/* How the `shufflefs` command asks its mount for what file operations cannot give: a step that
 * is atomic, or a reason in words. It writes a request to the unlisted file .control, and reads
 * the answer. It is no public interface, but the Spark plug-in sends CREATE and REMOVE too, and is
 * upgraded apart from the daemon: those two keep their numbers and their encoding. */
#pragma once

#include "base/wire.h"
#include "model/names.h"

#include <sys/ioctl.h>

#define SFS_CONTROL_FILE ".control"

/* On a read-only mount this takes the place of the write, for requests that change no shuffle. It
 * holds the request, and then zeros. */
struct sfs_control_note {
    uint32_t length;
    char bytes[1020];
};
#define SFS_CONTROL_IOCTL _IOW('s', 0x66, struct sfs_control_note)

enum sfs_control_operation {
    SFS_CONTROL_CREATE,
    SFS_CONTROL_REMOVE,
    SFS_CONTROL_SEAL,
    SFS_CONTROL_WAIT,
    SFS_CONTROL_HAS_MAP, /* ENODATA unless `map` has committed and is not lost */
    SFS_CONTROL_ADOPT,   /* starts `draft` for `map`, which fails if .control closes first */
    SFS_CONTROL_COMMIT,  /* that draft */
    SFS_CONTROL_FAIL,    /* that draft */
    SFS_CONTROL_SETTLE,  /* every closed map of this node */
    SFS_CONTROL_DRAIN,   /* begins one */
    SFS_CONTROL_CANCEL_DRAIN,
    SFS_CONTROL_AWAIT_DRAIN, /* for a moment; EINPROGRESS or EAGAIN, with words, until it is done */
    SFS_CONTROL_WATCH,       /* a shuffle, or without one the nodes; further reads give the JSON */
    SFS_CONTROL_RELOAD,
    SFS_CONTROL_OPERATIONS
};

struct sfs_control_request {
    uint64_t operation;
    char shuffle[SFS_NAME_SIZE], map[SFS_NAME_SIZE];
    uint64_t timeout_ms;                       /* for WAIT */
    struct sfs_slice settings, draft, failure; /* for CREATE, ADOPT and FAIL */
};

/* No operation has more than one of those three, so a request carries one. */
static inline struct sfs_slice *sfs_control_bytes(struct sfs_control_request *request)
{
    return request->operation == SFS_CONTROL_ADOPT  ? &request->draft
           : request->operation == SFS_CONTROL_FAIL ? &request->failure
                                                    : &request->settings;
}

static inline void sfs_control_encode(struct sfs_control_request *request, struct sfs_buffer *out)
{
    sfs_put_number(out, request->operation);
    sfs_put_number(out, request->timeout_ms);
    sfs_put_text(out, request->shuffle);
    sfs_put_text(out, request->map);
    sfs_put_bytes(out, *sfs_control_bytes(request));
}

static inline int sfs_control_decode(struct sfs_slice message, struct sfs_control_request *request,
                                     struct sfs_error *err)
{
    struct sfs_cursor in = {message};
    *request = (struct sfs_control_request){0};
    request->operation = sfs_get_at_most(&in, SFS_CONTROL_OPERATIONS - 1);
    request->timeout_ms = sfs_get_at_most(&in, INT64_MAX / 2);
    sfs_get_text(&in, request->shuffle, sizeof request->shuffle);
    sfs_get_text(&in, request->map, sizeof request->map);
    *sfs_control_bytes(request) = sfs_get_bytes(&in);
    return sfs_cursor_check(&in, "request; is the mount of another release?", err);
}

/* The answer is an errno, 0 for success, a message, and a text: for ADOPT the folder in which to
 * open the draft, and for COMMIT the map's warnings. A daemon that has been running since before
 * an upgrade sends no text. */
enum { SFS_LONGEST_CONTROL_ANSWER = 8192 };
