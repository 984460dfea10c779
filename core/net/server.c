#include "net/server.h"

#include "base/descriptors.h"
#include "base/io.h"
#include "base/log.h"
#include "base/pool.h"
#include "base/wire.h"
#include "net/refusal.h"

#include <microhttpd.h>
#include <signal.h>
#include <stdio.h>

#define BINARY_TYPE "application/octet-stream"
#define TLS_VERSIONS "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"
#define CONTENT_POLICY                                                                             \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "                    \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "            \
    "require-trusted-types-for 'script'"
/* It is allocated for each reply, and malloc would map fresh pages for one of 256 KiB. */
#define SEND_BUFFER (192 * SFS_KIB)
#define SMALL_SEND_BUFFER (16 * SFS_KIB)
#define MOST_BODY_BYTES (2 * SFS_LONGEST_TRACKER_BODY) /* of all requests together */
enum { MOST_CONNECTIONS = 8192, MOST_EVENT_THREADS = 64, IDLE_SECONDS = 120 };

struct sfs_server {
    struct sfs_server_options options;
    struct MHD_Daemon *daemon;
    bool uses_tls;
    struct sfs_claim claim; /* for send buffers */
    atomic_size_t sending, body_bytes, connections;
    size_t most_connections;
    pthread_mutex_t lock;          /* guards `held_threads` */
    struct sfs_pool *held_threads; /* NULL with a thread for each connection, and when stopping */
};

/* A request to the tracker, an order for a copy, or a view. Its answer may take a while. */
struct held_call {
    struct sfs_task task;
    const struct sfs_server_options *options;
    struct sfs_tracker *tracker; /* NULL for the other two */
    struct sfs_slice request;
    struct sfs_view_request view; /* its path is NULL for the other two */
    struct sfs_view_reply shown;
    struct MHD_Connection *suspended;
    atomic_bool has_returned;
    struct sfs_buffer reply;
    struct sfs_error failure; /* its code is 0 after a success */
};

struct request {
    char *target; /* as it was sent, still escaped */
    bool admitted, is_view;
    enum sfs_credential credential;
    struct sfs_buffer body;
    struct held_call call;
};

struct sending {
    struct sfs_server *server;
    struct sfs_body *stream;
    size_t buffer_size;
};

/* The token as it was meant, for the caller to free, or NULL. */
static char *bearer_token(struct MHD_Connection *connection, size_t *length)
{
    static const char scheme[] = "Bearer ";
    const char *header =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_AUTHORIZATION);
    if (!header || strncasecmp(header, scheme, strlen(scheme)) != 0)
        return NULL;
    char *token = strdup(header + strlen(scheme));
    *length = token ? MHD_http_unescape(token) : 0;
    return token;
}

static char *basic_password(struct MHD_Connection *connection, size_t *length)
{
    char *password = NULL;
    MHD_free(MHD_basic_auth_get_username_password(connection, &password));
    char *copy = password ? strdup(password) : NULL;
    MHD_free(password);
    *length = copy ? strlen(copy) : 0;
    return copy;
}

/* A browser sends its password unasked, also for another site's form, so that opens only views. */
static enum sfs_credential credential_of(const struct sfs_keys *keys,
                                         struct MHD_Connection *connection, bool is_view)
{
    size_t length = 0;
    SFS_AUTO_FREE char *token = bearer_token(connection, &length);
    if (!token && is_view)
        token = basic_password(connection, &length);
    struct sfs_slice offered = {token, length};
    if (sfs_secret_accepts(&keys->secret, offered))
        return SFS_SHOWED_SECRET;
    return is_view && sfs_secret_accepts(&keys->view_token, offered) ? SFS_SHOWED_VIEW_TOKEN
                                                                     : SFS_SHOWED_NOTHING;
}

/* Takes the response, and gives NULL if it is NULL or memory is short. */
static struct MHD_Response *with_field(struct MHD_Response *response, const char *name,
                                       const char *value)
{
    if (!response || MHD_add_response_header(response, name, value) == MHD_YES)
        return response;
    MHD_destroy_response(response);
    return NULL;
}

static enum MHD_Result respond(const struct sfs_server *server, struct MHD_Connection *connection,
                               unsigned status, struct MHD_Response *response, const char *field,
                               const char *value)
{
    /* Near the limit, connections that only wait to be reused would keep new peers out. */
    if (server->connections > server->most_connections * 3 / 4)
        response = with_field(response, MHD_HTTP_HEADER_CONNECTION, "close");
    if (!(response = with_field(response, field, value)))
        return MHD_NO;
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static struct MHD_Response *response_of(struct sfs_buffer *body)
{
    return body->failed
               ? NULL
               : MHD_create_response_from_buffer(body->length, body->bytes, MHD_RESPMEM_MUST_COPY);
}

static struct MHD_Response *for_browsers(struct MHD_Response *response)
{
    response = with_field(response, "Content-Security-Policy", CONTENT_POLICY);
    response = with_field(response, "X-Content-Type-Options", "nosniff");
    return with_field(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
}

/* `piece` is NULL unless one piece of a request for blocks is the cause. */
static enum MHD_Result refuse(struct sfs_server *server, struct MHD_Connection *connection,
                              const struct request *request, const struct sfs_error *err,
                              const size_t *piece)
{
    server->options.counters->refused++;
    const struct sfs_refusal_kind *kind = sfs_refusal_for_code(err->code);
    char number[24] = "";
    SFS_AUTO_BUFFER struct sfs_buffer body = {0};
    if (piece) {
        (void)snprintf(number, sizeof number, "%zu", *piece);
        sfs_buffer_printf(&body, "piece %s: ", number); /* where release 0.1 looks for it */
    }
    sfs_buffer_printf(&body, "%s\n", err->message);
    struct MHD_Response *response = with_field(response_of(&body), SFS_FIELD_REFUSAL, kind->name);
    if (piece)
        response = with_field(response, SFS_FIELD_PIECE, number);
    if (request->is_view)
        response = for_browsers(response);
    if (kind->status == MHD_HTTP_UNAUTHORIZED && request->is_view)
        response = with_field(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE,
                              "Basic realm=\"shufflefs\", charset=\"UTF-8\"");
    if (kind->status == MHD_HTTP_UNAUTHORIZED)
        response = with_field(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    return respond(server, connection, kind->status, response, MHD_HTTP_HEADER_CONTENT_TYPE,
                   "text/plain; charset=utf-8");
}

static ssize_t send_more(void *context, uint64_t position, char *out, size_t room)
{
    struct sfs_body *stream = ((struct sending *)context)->stream;
    size_t length = MIN(room, stream->length - position);
    struct sfs_error err;
    if (length == 0)
        return MHD_CONTENT_READER_END_OF_STREAM;
    if (stream->produce(stream, out, length, &err) == 0)
        return (ssize_t)length;
    sfs_log("a reply to a peer ends early: %s", err.message);
    return MHD_CONTENT_READER_END_WITH_ERROR;
}

static void end_sending(void *context)
{
    struct sending *sending = context;
    sending->stream->free(sending->stream);
    sending->server->sending -= sending->buffer_size;
    sfs_claim_return(&sending->server->claim, sending->buffer_size);
    free(sending);
}

static struct MHD_Response *streaming_response(struct sfs_server *server, struct sfs_body *stream)
{
    struct sending *sending = malloc(sizeof *sending);
    if (!sending) {
        stream->free(stream);
        return NULL;
    }
    bool crowded = server->sending > MAX(sfs_budget_limit(server->claim.budget) / 8, 4 * SFS_MIB);
    *sending = (struct sending){server, stream,
                                MIN(crowded ? SMALL_SEND_BUFFER : SEND_BUFFER, stream->length + 1)};
    server->sending += sending->buffer_size;
    sfs_claim_force(&server->claim, sending->buffer_size);
    struct MHD_Response *response = MHD_create_response_from_callback(
        stream->length, sending->buffer_size, send_more, sending, end_sending);
    if (!response)
        end_sending(sending);
    return response;
}

static int strip_checksum(struct sfs_slice *body, struct sfs_error *err)
{
    return sfs_checksum_strip(body)
               ? 0
               : SFS_FAIL(err, EPROTO, "the request does not match its checksum");
}

static int fail_for_unknown_route(struct sfs_error *err)
{
    return SFS_FAIL(err, ENOENT, "no such route; this node speaks another version of the protocol");
}

static bool is_tracker_path(const char *path)
{
    return strcmp(strrchr(path, '/') ?: "", "/tracker") == 0;
}

static bool is_view_path(const char *path)
{
    return strcmp(path, "/") == 0 || strncmp(path, SFS_PATH_PAGE, strlen(SFS_PATH_PAGE)) == 0 ||
           strcmp(path, SFS_PATH_STATUS) == 0 || strcmp(path, SFS_PATH_METRICS) == 0 ||
           strcmp(path, SFS_PATH_HEALTH) == 0;
}

static bool is_get(const char *method)
{
    return strcmp(method, MHD_HTTP_METHOD_GET) == 0 || strcmp(method, MHD_HTTP_METHOD_HEAD) == 0;
}

static int find_tracker(struct held_call *call, const char *path, struct sfs_error *err)
{
    const struct sfs_server_options *options = call->options;
    bool is_tracker = false;
    for (size_t i = 0; i < SFS_COUNT(options->trackers); i++) {
        const struct sfs_tracker_route *route = &options->trackers[i];
        is_tracker |= route->path != NULL;
        if (route->path && strcmp(route->path, path) == 0)
            call->tracker = route->tracker;
    }
    if (!is_tracker)
        return SFS_FAIL(err, ENOENT, "this node is not the tracker");
    return call->tracker ? 0 : fail_for_unknown_route(err);
}

static const char *find_argument(void *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, name);
}

static int prepare_held_call(const struct sfs_server_options *options,
                             struct MHD_Connection *connection, const char *path,
                             struct request *request, struct sfs_error *err)
{
    struct held_call *call = &request->call;
    call->options = options;
    if (request->is_view) {
        call->view =
            (struct sfs_view_request){path, request->credential, find_argument, connection};
        return 0;
    }
    if (is_tracker_path(path))
        SFS_TRY(find_tracker(call, path, err));
    call->request = sfs_buffer_slice(&request->body);
    return strip_checksum(&call->request, err);
}

static int make_call(struct held_call *call, struct sfs_error *err)
{
    const struct sfs_server_options *options = call->options;
    struct sfs_wait wait = {0};
    if (call->view.path)
        return options->answer_view(options->context, &call->view, &call->shown, err);
    SFS_TRY(call->tracker
                ? call->tracker->call(call->tracker, call->request, &call->reply, &wait, err)
                : options->take_order(options->context, call->request, &call->reply, err));
    sfs_checksum_append(&call->reply, 0);
    return 0;
}

static void run_held_call(struct sfs_task *task)
{
    struct held_call *call = SFS_CONTAINER(task, struct held_call, task);
    struct sfs_error err;
    if (make_call(call, &err) < 0)
        call->failure = err;
    struct MHD_Connection *suspended = call->suspended;
    call->has_returned = true;
    if (suspended)
        MHD_resume_connection(suspended);
}

/* An epoll thread serves many connections, so it must not be the one that is held. */
static int start_held_call(struct sfs_server *server, struct MHD_Connection *connection,
                           struct held_call *call, struct sfs_error *err)
{
    SFS_LOCKED(&server->lock);
    if (!server->held_threads)
        return SFS_FAIL(err, ESHUTDOWN, "the node is stopping");
    call->task.run = run_held_call;
    call->suspended = connection;
    MHD_suspend_connection(connection);
    sfs_pool_submit(server->held_threads, &call->task);
    return 0;
}

/* libmicrohttpd comes here a second time when a suspended connection is resumed. */
static enum MHD_Result answer_held(struct sfs_server *server, struct MHD_Connection *connection,
                                   const char *path, struct request *request)
{
    struct held_call *call = &request->call;
    if (!call->has_returned &&
        prepare_held_call(&server->options, connection, path, request, &call->failure) == 0) {
        if (server->options.thread_per_connection)
            run_held_call(&call->task);
        else if (start_held_call(server, connection, call, &call->failure) == 0)
            return MHD_YES;
    }
    if (call->failure.code)
        return refuse(server, connection, request, &call->failure, NULL);
    if (request->is_view)
        return respond(server, connection, call->shown.status,
                       for_browsers(response_of(&call->shown.body)), MHD_HTTP_HEADER_CONTENT_TYPE,
                       call->shown.type);
    struct MHD_Response *response = response_of(&call->reply);
    sfs_buffer_free(&call->reply);
    return respond(server, connection, MHD_HTTP_OK, response, MHD_HTTP_HEADER_CONTENT_TYPE,
                   BINARY_TYPE);
}

static int answer_post(const struct sfs_server_options *server, const char *path,
                       struct sfs_slice body, struct sfs_answer *answer, struct sfs_error *err)
{
    int operation = 0;
    while (operation < SFS_BLOCK_OPERATIONS && strcmp(path, sfs_block_paths[operation]) != 0)
        operation++;
    if (operation == SFS_BLOCK_OPERATIONS)
        return fail_for_unknown_route(err);
    SFS_TRY(strip_checksum(&body, err));
    return sfs_answer_blocks(server, operation, body, answer, err);
}

static enum MHD_Result answer_request(struct sfs_server *server, struct MHD_Connection *connection,
                                      const char *path, const char *method, struct request *request)
{
    const struct sfs_server_options *options = &server->options;
    struct sfs_answer answer = {0};
    struct sfs_error err;
    int result = 0;
    if (request->is_view)
        return answer_held(server, connection, path, request);
    if (strcmp(method, MHD_HTTP_METHOD_POST) == 0) {
        if (is_tracker_path(path) || strcmp(path, SFS_PATH_COPY) == 0)
            return answer_held(server, connection, path, request);
        result = answer_post(options, path, sfs_buffer_slice(&request->body), &answer, &err);
    } else if (is_get(method) && strncmp(path, SFS_PATH_BLOCK, strlen(SFS_PATH_BLOCK)) == 0) {
        result = sfs_answer_named_block(options, path + strlen(SFS_PATH_BLOCK), &answer, &err);
    } else {
        result = SFS_FAIL(&err, ENOENT, "no such route");
    }
    SFS_AUTO_BUFFER struct sfs_buffer body = answer.body;
    if (result < 0)
        return refuse(server, connection, request, &err,
                      answer.has_culprit ? &answer.culprit : NULL);
    if (answer.moved_to[0]) {
        sfs_buffer_printf(&body, "%s://%s%s%c", server->uses_tls ? "https" : "http",
                          answer.moved_to, request->target, '\0');
        return respond(server, connection, MHD_HTTP_TEMPORARY_REDIRECT,
                       body.failed ? NULL : response_of(&(struct sfs_buffer){0}),
                       MHD_HTTP_HEADER_LOCATION, body.bytes);
    }
    return respond(server, connection, MHD_HTTP_OK,
                   answer.stream ? streaming_response(server, answer.stream) : response_of(&body),
                   MHD_HTTP_HEADER_CONTENT_TYPE, BINARY_TYPE);
}

static size_t longest_body(const char *path)
{
    return is_view_path(path)      ? 0
           : is_tracker_path(path) ? SFS_LONGEST_TRACKER_BODY
                                   : SFS_LONGEST_BLOCKS_BODY;
}

/* Judges a request by its headers, before any of its body is read. */
static int admit(const struct sfs_server *server, struct MHD_Connection *connection,
                 const char *path, struct request *request, struct sfs_error *err)
{
    SFS_AUTO_KEYS struct sfs_keys *keys = sfs_keyring_hold(server->options.keyring);
    request->credential = credential_of(keys, connection, request->is_view);
    bool is_open =
        keys->secret.text.length == 0 || (request->is_view && strcmp(path, SFS_PATH_HEALTH) == 0);
    if (request->credential == SFS_SHOWED_NOTHING && !is_open)
        return SFS_FAIL(err, EACCES, "the secret is wrong or missing; check --secret-file");
    const char *length =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_CONTENT_LENGTH);
    if (length && strtoull(length, NULL, 10) > longest_body(path))
        return SFS_FAIL(err, E2BIG, "a body for this route has at most %zu bytes",
                        longest_body(path));
    return 0;
}

static enum MHD_Result handle(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_length, void **state)
{
    (void)version;
    struct sfs_server *server = context;
    struct request *request = *state;
    struct sfs_error err;
    if (!request)
        return MHD_NO;
    if (!request->admitted) {
        request->admitted = true;
        request->is_view = is_get(method) && is_view_path(path);
        return admit(server, connection, path, request, &err) == 0
                   ? MHD_YES
                   : refuse(server, connection, request, &err, NULL);
    }
    if (*upload_length == 0)
        return answer_request(server, connection, path, method, request);
    /* No reply can be given in the middle of a body, so the connection is closed. */
    size_t before = request->body.length;
    if (before + *upload_length > longest_body(path) ||
        (before > SFS_LONGEST_BLOCKS_BODY && server->body_bytes > MOST_BODY_BYTES))
        return MHD_NO;
    sfs_buffer_append(&request->body, upload, *upload_length);
    server->body_bytes += request->body.length - before;
    *upload_length = 0;
    return request->body.failed ? MHD_NO : MHD_YES;
}

static void *begin_request(void *context, const char *target, struct MHD_Connection *connection)
{
    (void)context;
    (void)connection;
    struct request *request = calloc(1, sizeof *request);
    if (request && !(request->target = strdup(target)))
        free(SFS_TAKE(request));
    return request;
}

static void end_request(void *context, struct MHD_Connection *connection, void **state,
                        enum MHD_RequestTerminationCode how)
{
    (void)connection;
    (void)how;
    struct request *request = SFS_TAKE(*state);
    if (!request)
        return;
    ((struct sfs_server *)context)->body_bytes -= request->body.length;
    sfs_buffer_free(&request->body);
    sfs_buffer_free(&request->call.reply);
    sfs_buffer_free(&request->call.shown.body);
    free(request->target);
    free(request);
}

static void note_connection(void *context, struct MHD_Connection *connection, void **state,
                            enum MHD_ConnectionNotificationCode event)
{
    (void)state;
    struct sfs_server *server = context;
    if (event != MHD_CONNECTION_NOTIFY_STARTED) {
        server->connections--;
        return;
    }
    server->connections++;
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);
    /* choose_certificate is given no context, and libmicrohttpd has taken the session's usual one.
     */
    if (info && info->tls_session)
        gnutls_db_set_ptr(info->tls_session, server);
}

/* At each handshake, so that a reload needs no new listener. */
static int choose_certificate(gnutls_session_t session, const struct gnutls_cert_retr_st *request,
                              gnutls_pcert_st **chain, unsigned *length, gnutls_ocsp_data_st **ocsp,
                              unsigned *ocsp_length, gnutls_privkey_t *key, unsigned *flags)
{
    (void)request;
    const struct sfs_server *server = gnutls_db_get_ptr(session);
    SFS_AUTO_KEYS struct sfs_keys *keys = sfs_keyring_hold(server->options.keyring);
    *ocsp = NULL;
    *ocsp_length = 0;
    *flags = GNUTLS_CERT_RETR_DEINIT_ALL;
    return sfs_certificates_export(&keys->tls[SFS_PEERS], chain, length, key);
}

static int start(struct sfs_server *server, const struct sfs_listener *listener,
                 struct sfs_error *err)
{
    SFS_AUTO_FD int fd = listener->fd;
    SFS_AUTO_KEYS struct sfs_keys *keys = sfs_keyring_hold(server->options.keyring);
    server->uses_tls = keys->tls[SFS_PEERS].cert.length > 0;
    if (keys->secret.text.length == 0 && !listener->is_loopback)
        return SFS_FAIL(err, EINVAL,
                        "listening beyond loopback needs a secret; give --secret-file");
    size_t descriptors = sfs_descriptor_shares().server;
    /* More threads than cores, since a handler can wait for the disk. Each takes two descriptors.
     */
    size_t event_threads =
        server->options.thread_per_connection
            ? 0
            : MIN(MIN(2 * sfs_core_count() + 4, MOST_EVENT_THREADS), descriptors / 8);
    server->most_connections = MIN(descriptors - 2 * event_threads, MOST_CONNECTIONS);

    struct MHD_OptionItem items[8] = {
        {MHD_OPTION_LISTEN_SOCKET, fd, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, (intptr_t)server->most_connections, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, NULL}};
    struct MHD_OptionItem *item = items + 3;
    unsigned flags = MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_ITC;
    if (server->options.thread_per_connection) {
        flags |= MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL;
    } else {
        flags |= MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME;
        /* No call may queue, since those that run may be waiting for it. */
        if (!(server->held_threads = sfs_pool_new(MOST_CONNECTIONS, err)))
            return -1;
        if (event_threads > 1)
            *item++ =
                (struct MHD_OptionItem){MHD_OPTION_THREAD_POOL_SIZE, (intptr_t)event_threads, NULL};
    }
    if (server->uses_tls) {
        flags |= MHD_USE_TLS;
        *item++ = (struct MHD_OptionItem){MHD_OPTION_HTTPS_CERT_CALLBACK2, 0, choose_certificate};
        *item++ = (struct MHD_OptionItem){MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_VERSIONS};
    }
    *item = (struct MHD_OptionItem){MHD_OPTION_END, 0, NULL};
    /* Its threads inherit this mask, and signals are the program's to handle. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    server->daemon = MHD_start_daemon(
        flags, 0, NULL, NULL, handle, server, MHD_OPTION_ARRAY, items, MHD_OPTION_URI_LOG_CALLBACK,
        begin_request, server, MHD_OPTION_NOTIFY_COMPLETED, end_request, server,
        MHD_OPTION_NOTIFY_CONNECTION, note_connection, server, MHD_OPTION_END);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    (void)sfs_take_fd(&fd); /* libmicrohttpd may have closed it even if it failed */
    if (!server->daemon)
        return SFS_FAIL(err, EINVAL, "cannot serve on %s", listener->address);
    return 0;
}

struct sfs_server *sfs_server_start(const struct sfs_server_options *options,
                                    const struct sfs_listener *listener, struct sfs_error *err)
{
    struct sfs_server *server = sfs_calloc(1, sizeof *server, err);
    if (!server) {
        sfs_scope_close(&listener->fd);
        return NULL;
    }
    server->options = *options;
    pthread_mutex_init(&server->lock, NULL);
    sfs_claim_open(&server->claim, options->store->options.budget);
    if (start(server, listener, err) == 0)
        return server;
    sfs_server_stop(server);
    return NULL;
}

void sfs_server_stop(struct sfs_server *server)
{
    if (!server)
        return;
    /* libmicrohttpd must not be stopped while a connection is suspended. */
    pthread_mutex_lock(&server->lock);
    struct sfs_pool *held_threads = SFS_TAKE(server->held_threads);
    pthread_mutex_unlock(&server->lock);
    sfs_pool_free(held_threads);
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
    sfs_claim_close(&server->claim);
    free(server);
}
