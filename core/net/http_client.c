#include "net/http_client.h"

#include "base/descriptors.h"
#include "base/text.h"
#include "net/address.h"
#include "net/lines.h"
#include "net/refusal.h"
#include "net/resolver.h"

#include <arpa/inet.h>
#include <inttypes.h>

enum {
    /* It is allocated for each request, and malloc would map fresh pages for one of 256 KiB. */
    RECEIVE_BUFFER = 192 << 10,
    SHORTEST_ADDRESS_LIFE_MS = 100,
    LONGEST_ADDRESS_LIFE_MS = 10000
};

struct sfs_http_client {
    struct sfs_buffer fields; /* that every request has */
    struct sfs_keyring *keyring;
    enum sfs_counterpart counterpart;
    char *signing, *key_id, *secret_key;
    bool uses_tls;
    int64_t timeout_ms;
    struct sfs_lines tracker_lines, block_lines;
    struct sfs_resolver *resolver;
};

/* What an unsuccessful reply says. */
struct refusal {
    const struct sfs_refusal_kind *kind; /* NULL if it names none */
    size_t piece;
    char text[512];
    size_t length;
};

/* Tells libcurl where a named host is. Connections are made to an alias that is derived from the
 * addresses, so none is reused after they change. The certificate must still name the host. */
struct directions {
    struct curl_slist *alias, *addresses_of_alias; /* NULL if the host is an IP address */
    uint64_t fingerprint;
};

struct exchange {
    const struct sfs_http_request *request;
    const struct sfs_certificates *certificates; /* may be NULL */
    struct sfs_slice secret;                     /* may be empty */
    bool is_unauthorised;
    struct sfs_endpoint endpoint;
    struct directions directions;
    struct sfs_line *line;
    struct sfs_wait wait;
    struct curl_slist *fields;
    bool progressed;
    curl_off_t sent;
    struct refusal refusal;
    struct sfs_error failure;
};

static int keep_signature(struct sfs_http_client *client, const struct sfs_http_options *options,
                          struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer signing = {0};
    sfs_buffer_printf(&signing, "aws:amz:%s:s3", options->signature.region);
    return sfs_buffer_check(&signing, err) == 0 &&
                   (client->signing = sfs_slice_copy(sfs_buffer_slice(&signing), err)) &&
                   (client->key_id =
                        sfs_slice_copy(sfs_slice_of(options->signature.key_id), err)) &&
                   (client->secret_key =
                        sfs_slice_copy(sfs_slice_of(options->signature.secret_key), err))
               ? 0
               : -1;
}

static int configure(struct sfs_http_client *client, const struct sfs_http_options *options,
                     struct sfs_error *err)
{
    client->uses_tls = options->uses_tls;
    client->keyring = options->keyring;
    client->counterpart = options->counterpart;
    /* Short enough to find a host that has moved, and try it, within the time-out. */
    int64_t address_life_ms =
        MIN(MAX(client->timeout_ms / 4, SHORTEST_ADDRESS_LIFE_MS), LONGEST_ADDRESS_LIFE_MS);
    if (!(client->resolver = sfs_resolver_new(address_life_ms, err)))
        return -1;
    sfs_buffer_printf(&client->fields, "Content-Type: application/octet-stream\n");
    /* libcurl 7.88 would sign this, though it only keeps a field from being sent. */
    if (!options->signature.region)
        sfs_buffer_printf(&client->fields, "Expect:\n");
    else
        SFS_TRY(keep_signature(client, options, err));
    return sfs_buffer_check(&client->fields, err);
}

struct sfs_http_client *sfs_http_client_new(const struct sfs_http_options *options,
                                            struct sfs_error *err)
{
    struct sfs_http_client *client = sfs_calloc(1, sizeof *client, err);
    if (!client)
        return NULL;
    CURLcode code = curl_global_init(CURL_GLOBAL_DEFAULT);
    if (code != CURLE_OK) {
        sfs_error_set(err, EIO, "cannot start libcurl: %s", curl_easy_strerror(code));
        free(client);
        return NULL;
    }
    client->timeout_ms = options->timeout_ms;
    sfs_lines_init(&client->tracker_lines, sfs_descriptor_shares().client / 2);
    sfs_lines_init(&client->block_lines, sfs_descriptor_shares().client / 2);
    if (configure(client, options, err) == 0)
        return client;
    sfs_http_client_free(client);
    return NULL;
}

void sfs_http_client_free(struct sfs_http_client *client)
{
    if (!client)
        return;
    sfs_lines_destroy(&client->tracker_lines);
    sfs_lines_destroy(&client->block_lines);
    sfs_resolver_free(client->resolver);
    sfs_buffer_free(&client->fields);
    curl_global_cleanup();
    free(client->signing);
    free(client->key_id);
    free(client->secret_key);
    free(client);
}

static long status_of(const struct sfs_line *line)
{
    long status = 0;
    (void)curl_easy_getinfo(line->easy, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t on_bytes(char *bytes, size_t size, size_t count, void *context)
{
    struct exchange *exchange = context;
    size_t length = size * count;
    exchange->progressed = true;
    long status = status_of(exchange->line);
    if (exchange->request->status)
        *exchange->request->status = status;
    if (exchange->request->status || status == 200)
        return exchange->request->receive(exchange->request->context,
                                          (struct sfs_slice){bytes, length},
                                          &exchange->failure) == 0
                   ? length
                   : 0;
    size_t kept = MIN(length, sizeof exchange->refusal.text - exchange->refusal.length);
    memcpy(exchange->refusal.text + exchange->refusal.length, bytes, kept);
    exchange->refusal.length += kept;
    return kept;
}

static size_t on_header_line(char *bytes, size_t size, size_t count, void *context)
{
    struct exchange *exchange = context;
    struct sfs_slice rest = {bytes, size * count}, name, value;
    uint64_t piece;
    if (!sfs_split(&rest, ':', &name) || !sfs_split(&rest, '\n', &value))
        return size * count;
    value = sfs_trim(value);
    if (exchange->request->take_field)
        exchange->request->take_field(exchange->request->context, name, value);
    else if (sfs_field_is(name, SFS_FIELD_REFUSAL))
        exchange->refusal.kind = sfs_refusal_by_name(value);
    else if (sfs_field_is(name, SFS_FIELD_PIECE) && sfs_parse_plain_count(value, &piece))
        exchange->refusal.piece = piece;
    return size * count;
}

/* libcurl knows IP addresses, and names under "localhost", without asking a resolver. */
static bool needs_resolving(const char *host)
{
    struct in6_addr ignored;
    return inet_pton(AF_INET, host, &ignored) != 1 && inet_pton(AF_INET6, host, &ignored) != 1 &&
           strcasecmp(strrchr(host, '.') ?: "", ".localhost") != 0;
}

static int find_directions(const struct sfs_http_client *client, struct exchange *exchange,
                           struct sfs_error *err)
{
    const struct sfs_endpoint *endpoint = &exchange->endpoint;
    struct directions *directions = &exchange->directions;
    struct sfs_ip_addresses addresses;
    if (!needs_resolving(endpoint->host))
        return 0;
    SFS_TRY(sfs_resolve(client->resolver, endpoint->host, &exchange->wait, &addresses, err));
    directions->fingerprint = addresses.fingerprint;
    char alias[128], entry[sizeof alias + sizeof addresses.list + 16];
    (void)snprintf(alias, sizeof alias, "%.80s.%016" PRIx64 ".invalid:%.5s", endpoint->host,
                   addresses.fingerprint, endpoint->port);
    (void)snprintf(entry, sizeof entry, "::%s", alias);
    directions->alias = curl_slist_append(NULL, entry);
    (void)snprintf(entry, sizeof entry, "+%s:%s", alias, addresses.list);
    directions->addresses_of_alias = curl_slist_append(NULL, entry);
    return directions->alias && directions->addresses_of_alias ? 0 : SFS_FAIL_MEMORY(err);
}

static void free_exchange(struct exchange *exchange)
{
    curl_slist_free_all(exchange->fields);
    curl_slist_free_all(exchange->directions.alias);
    curl_slist_free_all(exchange->directions.addresses_of_alias);
}

static bool is_pointless(const struct sfs_http_client *client, const struct exchange *exchange)
{
    const struct sfs_http_request *request = exchange->request;
    struct sfs_ip_addresses now;
    struct sfs_error ignored;
    return (request->is_pointless && request->is_pointless(request->context)) ||
           (exchange->directions.alias &&
            sfs_resolve(client->resolver, exchange->endpoint.host, &exchange->wait, &now,
                        &ignored) == 0 &&
            now.fingerprint != exchange->directions.fingerprint);
}

static int run_transfer(const struct sfs_http_client *client, struct exchange *exchange,
                        CURLcode *outcome, struct sfs_error *err)
{
    CURLM *multi = exchange->line->multi;
    for (int running = 1, events = 1;;) {
        CURLMcode code = curl_multi_perform(multi, &running);
        if (code == CURLM_OK && !running)
            break;
        curl_off_t sent = exchange->sent;
        (void)curl_easy_getinfo(exchange->line->easy, CURLINFO_SIZE_UPLOAD_T, &exchange->sent);
        if ((exchange->progressed || (exchange->sent > sent && exchange->request->status)) &&
            exchange->wait.patient)
            exchange->wait.deadline_ms = sfs_now_ms() + client->timeout_ms;
        exchange->progressed = false;
        SFS_TRY(sfs_wait_check(&exchange->wait, "an answer", err));
        if (!events && is_pointless(client, exchange))
            return SFS_FAIL(err, EIO, "it has fallen silent or moved");
        if (code != CURLM_OK ||
            (code = curl_multi_poll(multi, NULL, 0, SFS_WAIT_SLICE_MS, &events)))
            return SFS_FAIL(err, EIO, "%s", curl_multi_strerror(code));
    }
    const CURLMsg *message = curl_multi_info_read(multi, &(int){0});
    *outcome = message ? message->data.result : CURLE_RECV_ERROR;
    return 0;
}

static int report_refusal(const struct exchange *exchange, long status, struct sfs_error *err)
{
    if (exchange->request->refused_piece)
        *exchange->request->refused_piece = exchange->refusal.piece;
    const struct sfs_refusal_kind *kind = exchange->refusal.kind ?: sfs_refusal_by_status(status);
    struct sfs_slice rest = {exchange->refusal.text, exchange->refusal.length}, text = {0};
    (void)sfs_split(&rest, '\n', &text);
    sfs_error_set(err, EIO, "%.*s (HTTP %ld)", (int)text.length, text.bytes, status);
    err->is_final = kind->is_final;
    return -1;
}

static int interpret(const struct exchange *exchange, CURLcode outcome, struct sfs_error *err)
{
    long status = status_of(exchange->line);
    if (exchange->failure.code) {
        *err = exchange->failure;
        return -1;
    }
    if (exchange->request->status)
        *exchange->request->status = status;
    else if (status != 0 && status != 200)
        return report_refusal(exchange, status, err);
    if (outcome == CURLE_OK)
        return 0;
    sfs_error_set(err, EIO, "%s",
                  exchange->line->error[0] ? exchange->line->error : curl_easy_strerror(outcome));
    err->is_final = outcome == CURLE_PEER_FAILED_VERIFICATION ||
                    outcome == CURLE_SSL_CACERT_BADFILE || outcome == CURLE_SSL_CERTPROBLEM;
    return -1;
}

static bool add_fields(struct exchange *exchange, struct sfs_slice lines)
{
    struct sfs_error ignored;
    for (struct sfs_slice line; sfs_split(&lines, '\n', &line) && line.length > 0;) {
        SFS_AUTO_FREE char *field = sfs_slice_copy(line, &ignored);
        struct curl_slist *longer = field ? curl_slist_append(exchange->fields, field) : NULL;
        if (!longer)
            return false;
        exchange->fields = longer;
    }
    return true;
}

static bool set_method(CURL *easy, const struct sfs_http_request *request)
{
    const char *method = request->method ?: "POST";
    if (curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method) ||
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.length) ||
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body.bytes ?: ""))
        return false;
    return strcmp(method, "POST") == 0 || strcmp(method, "PUT") == 0 ||
           !curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);
}

static bool add_secret(struct exchange *exchange)
{
    struct sfs_slice secret = exchange->secret;
    if (secret.length == 0)
        return true;
    SFS_AUTO_BUFFER struct sfs_buffer field = {0};
    char *escaped = curl_easy_escape(NULL, secret.bytes, (int)secret.length);
    sfs_buffer_printf(&field, "Authorization: Bearer %s\n", escaped ?: "");
    field.failed |= !escaped;
    curl_free(escaped);
    return !field.failed && add_fields(exchange, sfs_buffer_slice(&field));
}

/* libcurl reuses no connection that was made with other ones. */
static bool set_pem(CURL *easy, CURLoption option, const struct sfs_buffer *pem)
{
    struct curl_blob blob = {pem->bytes, pem->length, CURL_BLOB_COPY};
    return pem->length == 0 || !curl_easy_setopt(easy, option, &blob);
}

static bool set_certificates(const struct sfs_http_client *client, const struct exchange *exchange)
{
    CURL *easy = exchange->line->easy;
    const struct sfs_certificates *own = exchange->certificates;
    if (!own)
        return true;
    return set_pem(easy, CURLOPT_CAINFO_BLOB, &own->ca) &&
           (own->ca.length == 0 || !curl_easy_setopt(easy, CURLOPT_CAPATH, NULL)) &&
           (client->counterpart == SFS_PEERS || (set_pem(easy, CURLOPT_SSLCERT_BLOB, &own->cert) &&
                                                 set_pem(easy, CURLOPT_SSLKEY_BLOB, &own->key)));
}

/* Whether libcurl took every option. */
static bool set_options(const struct sfs_http_client *client, struct exchange *exchange)
{
    const struct sfs_http_request *request = exchange->request;
    CURL *easy = exchange->line->easy;
    SFS_AUTO_BUFFER struct sfs_buffer url = {0};
    sfs_buffer_printf(&url, "%s://%s%s%c", client->uses_tls ? "https" : "http", request->address,
                      request->path, '\0');
    if (url.failed || !add_fields(exchange, sfs_buffer_slice(&client->fields)) ||
        !add_fields(exchange, request->fields) || !add_secret(exchange) ||
        !set_method(easy, request) || !set_certificates(client, exchange))
        return false;
    return !(curl_easy_setopt(easy, CURLOPT_URL, url.bytes) ||
             curl_easy_setopt(easy, CURLOPT_CONNECT_TO, exchange->directions.alias) ||
             curl_easy_setopt(easy, CURLOPT_RESOLVE, exchange->directions.addresses_of_alias) ||
             curl_easy_setopt(easy, CURLOPT_PROXY, "") ||
             curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L) ||
             curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) ||
             curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) ||
             curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)RECEIVE_BUFFER) ||
             curl_easy_setopt(easy, CURLOPT_HTTPHEADER, exchange->fields) ||
             curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_bytes) ||
             curl_easy_setopt(easy, CURLOPT_WRITEDATA, exchange) ||
             curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header_line) ||
             curl_easy_setopt(easy, CURLOPT_HEADERDATA, exchange) ||
             (client->signing && (curl_easy_setopt(easy, CURLOPT_AWS_SIGV4, client->signing) ||
                                  curl_easy_setopt(easy, CURLOPT_USERNAME, client->key_id) ||
                                  curl_easy_setopt(easy, CURLOPT_PASSWORD, client->secret_key))));
}

static int send_on_line(const struct sfs_http_client *client, struct exchange *exchange,
                        struct sfs_error *err)
{
    struct sfs_line *line = exchange->line;
    line->error[0] = '\0';
    if (!set_options(client, exchange) || curl_multi_add_handle(line->multi, line->easy))
        return SFS_FAIL(err, ENOMEM, "cannot set up a libcurl request");
    CURLcode outcome = CURLE_OK;
    int result = run_transfer(client, exchange, &outcome, err);
    if (result == 0)
        result = interpret(exchange, outcome, err);
    exchange->is_unauthorised = result < 0 && status_of(line) == 401;
    (void)curl_multi_remove_handle(line->multi, line->easy);
    return result;
}

static int run_exchange(struct sfs_http_client *client, struct exchange *exchange,
                        struct sfs_error *err)
{
    const struct sfs_http_request *request = exchange->request;
    SFS_TRY(sfs_address_parse(request->address, &exchange->endpoint, err));
    SFS_TRY(find_directions(client, exchange, err));
    struct sfs_lines *lines =
        request->is_for_tracker ? &client->tracker_lines : &client->block_lines;
    if (!(exchange->line = sfs_line_take(lines, &exchange->wait, client->timeout_ms, err)))
        return -1;
    int result = send_on_line(client, exchange, err);
    sfs_line_return(lines, exchange->line, result == 0);
    return result;
}

int sfs_http_send(struct sfs_http_client *client, const struct sfs_http_request *request,
                  struct sfs_error *err)
{
    if (request->wait->before_waiting)
        request->wait->before_waiting();
    SFS_AUTO_KEYS struct sfs_keys *keys =
        client->keyring ? sfs_keyring_hold(client->keyring) : NULL;
    const struct sfs_secret *secret =
        keys && client->counterpart == SFS_PEERS ? &keys->secret : &(struct sfs_secret){0};
    struct exchange fresh = {request, keys ? &keys->tls[client->counterpart] : NULL, secret->first,
                             .wait = *request->wait, .refusal.piece = SFS_UNKNOWN_PIECE};
    SFS_AUTO(free_exchange) struct exchange first = fresh;
    int result = run_exchange(client, &first, err);
    if (!first.is_unauthorised || secret->second.length == 0)
        return result;
    /* To release 0.1, a file of two lines is one secret. */
    SFS_AUTO(free_exchange) struct exchange second = fresh;
    second.secret = sfs_buffer_slice(&secret->text);
    return run_exchange(client, &second, err);
}
