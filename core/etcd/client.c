#include "etcd/client.h"

#include "base/text.h"
#include "net/address.h"
#include "net/http_client.h"

#include <inttypes.h>
#include <nettle/base64.h>
#include <stdatomic.h>
#include <stdio.h>

#define DEFAULT_CLUSTER "shufflefs"
enum { MOST_MEMBERS = 16, LONGEST_CLUSTER_NAME = 100 };
/* A member that is paused, or whose leader has just died, takes a request and says nothing. */
enum { FIRST_TRY_MS = 700 };

struct members {
    char addresses[MOST_MEMBERS][SFS_ADDRESS_SIZE];
    size_t count;
    bool use_tls;
};

struct sfs_etcd {
    const char *cluster;
    struct members members;
    struct sfs_http_client *client;
    atomic_size_t preferred; /* the member that answered last */
    atomic_bool has_answered;
    char title[320];
};

static bool strip_prefix(struct sfs_slice *text, const char *prefix)
{
    size_t length = strlen(prefix);
    if (text->length < length || memcmp(text->bytes, prefix, length) != 0)
        return false;
    *text = sfs_slice_after(*text, length);
    return true;
}

static int add_member(struct members *members, struct sfs_slice url, struct sfs_error *err)
{
    if (members->count == MOST_MEMBERS)
        return SFS_FAIL(err, EINVAL, "--etcd takes at most %d URLs", MOST_MEMBERS);
    struct sfs_slice rest = url;
    bool uses_tls = strip_prefix(&rest, "https://");
    bool has_scheme = uses_tls || strip_prefix(&rest, "http://");
    rest.length -= rest.length > 0 && rest.bytes[rest.length - 1] == '/';
    char *address = members->addresses[members->count];
    if (!has_scheme ||
        snprintf(address, SFS_ADDRESS_SIZE, "%.*s", (int)rest.length, rest.bytes) >=
            SFS_ADDRESS_SIZE ||
        sfs_address_check(address, err) < 0)
        return SFS_FAIL(err, EINVAL, "--etcd: '%.*s' is not http://HOST:PORT or https://HOST:PORT",
                        SFS_EXCERPT(url));
    if (members->count++ > 0 && uses_tls != members->use_tls)
        return SFS_FAIL(err, EINVAL, "--etcd: all URLs have https, or none has");
    members->use_tls = uses_tls;
    return 0;
}

static int parse_options(const struct sfs_etcd_options *options, struct members *members,
                         struct sfs_error *err)
{
    for (struct sfs_slice rest = sfs_slice_of(options->urls), url; sfs_split(&rest, ',', &url);)
        SFS_TRY(add_member(members, url, err));
    if (!options->urls && (options->cluster || options->ca || options->cert || options->key))
        return SFS_FAIL(err, EINVAL,
                        "--cluster, --etcd-ca, --etcd-cert and --etcd-key need --etcd");
    if (!options->cert != !options->key)
        return SFS_FAIL(err, EINVAL, "--etcd-cert and --etcd-key go together");
    if ((options->ca || options->cert) && !members->use_tls)
        return SFS_FAIL(err, EINVAL, "--etcd-ca and --etcd-cert need URLs with https");
    /* With a slash, one cluster's keys could lie among another's. */
    if (options->cluster &&
        (strchr(options->cluster, '/') || strlen(options->cluster) > LONGEST_CLUSTER_NAME))
        return SFS_FAIL(err, EINVAL, "--cluster: '%.60s' has a slash, or more than %d bytes",
                        options->cluster, LONGEST_CLUSTER_NAME);
    return 0;
}

int sfs_etcd_options_check(const struct sfs_etcd_options *options, struct sfs_error *err)
{
    return parse_options(options, &(struct members){0}, err);
}

static int configure(struct sfs_etcd *etcd, const struct sfs_etcd_options *options,
                     struct sfs_keyring *keyring, struct sfs_error *err)
{
    SFS_TRY(parse_options(options, &etcd->members, err));
    etcd->cluster = options->cluster ?: DEFAULT_CLUSTER;
    (void)snprintf(etcd->title, sizeof etcd->title, "the cluster '%s' in etcd at %s", etcd->cluster,
                   options->urls);
    struct sfs_http_options http = {SFS_BRIEF_WAIT_MS, etcd->members.use_tls, keyring, SFS_ETCD};
    return (etcd->client = sfs_http_client_new(&http, err)) ? 0 : -1;
}

struct sfs_etcd *sfs_etcd_new(const struct sfs_etcd_options *options, struct sfs_keyring *keyring,
                              struct sfs_error *err)
{
    struct sfs_etcd *etcd = sfs_calloc(1, sizeof *etcd, err);
    if (!etcd || configure(etcd, options, keyring, err) == 0)
        return etcd;
    sfs_etcd_free(etcd);
    return NULL;
}

void sfs_etcd_free(struct sfs_etcd *etcd)
{
    if (etcd)
        sfs_http_client_free(etcd->client);
    free(etcd);
}

const char *sfs_etcd_title(const struct sfs_etcd *etcd)
{
    return etcd->title;
}

static int gather(void *context, struct sfs_slice bytes, struct sfs_error *err)
{
    struct sfs_buffer *reply = context;
    if (reply->length + bytes.length > SFS_ETCD_LONGEST_REPLY)
        return SFS_FAIL(err, EFBIG, "the reply is too long");
    sfs_buffer_add(reply, bytes);
    return sfs_buffer_check(reply, err);
}

static json_t *call_member(struct sfs_etcd *etcd, struct sfs_http_request post,
                           struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer received = {0};
    post.receive = gather;
    post.context = &received;
    if (sfs_http_send(etcd->client, &post, err) < 0)
        return NULL;
    struct sfs_slice text = sfs_buffer_slice(&received);
    json_auto_t *whole = json_loadb(text.bytes, text.length, JSON_DISABLE_EOF_CHECK, NULL);
    /* A call that could stream wraps its reply, and can fail with status 200. */
    json_t *reply = json_object_get(whole, "result") ?: whole;
    if (json_is_object(json_object_get(reply, "header")))
        return json_incref(reply);
    sfs_error_set(err, EIO, "it answers '%.*s'", SFS_EXCERPT(text));
    return NULL;
}

/* Tries each member once, for so long. The failure is final if each member's is. */
static json_t *call_each(struct sfs_etcd *etcd, struct sfs_http_request post, int64_t try_ms,
                         struct sfs_error *err)
{
    const struct members *members = &etcd->members;
    const struct sfs_wait *wait = post.wait;
    bool is_final = true;
    for (size_t first = etcd->preferred, tried = 0; tried < members->count; tried++) {
        size_t member = (first + tried) % members->count;
        struct sfs_wait brief = {MIN(sfs_now_ms() + try_ms, wait->deadline_ms), wait->cancelled,
                                 wait->context, .patient = true};
        post.address = members->addresses[member];
        post.wait = &brief;
        json_t *reply = call_member(etcd, post, err);
        if (reply || err->code == EFBIG) {
            etcd->preferred = member;
            etcd->has_answered = true;
            return reply;
        }
        etcd->preferred = (member + 1) % members->count;
        sfs_error_prefix(err, "etcd at %s://%s", members->use_tls ? "https" : "http", post.address);
        is_final &= err->is_final;
        if (sfs_wait_cancelled(wait) || sfs_now_ms() >= wait->deadline_ms)
            break;
    }
    err->is_final = is_final;
    return NULL;
}

json_t *sfs_etcd_call(struct sfs_etcd *etcd, const char *path, json_t *request,
                      const struct sfs_wait *wait, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer body = {0};
    if (sfs_json_dump(request, &body, err) < 0)
        return NULL;
    struct sfs_http_request post = {.path = path, .body = sfs_buffer_slice(&body), .wait = wait};
    int delay_ms = 0;
    for (int64_t round = 1;; round++) {
        json_t *reply = call_each(etcd, post, round * FIRST_TRY_MS, err);
        if (reply || err->code == EFBIG)
            return reply;
        if (err->is_final || !sfs_wait_back_off(wait, &delay_ms))
            break;
    }
    /* A server that dislikes our certificate may just hang up. */
    if (!etcd->has_answered)
        sfs_error_prefix(err, "check --etcd%s",
                         etcd->members.use_tls ? ", --etcd-ca and the certificate of --etcd-cert"
                                               : "");
    return NULL;
}

json_t *sfs_etcd_key(const struct sfs_etcd *etcd, const char *name)
{
    SFS_AUTO_BUFFER struct sfs_buffer key = {0};
    sfs_buffer_printf(&key, "%s/%s", etcd->cluster, name);
    return key.failed ? NULL : sfs_etcd_bytes(sfs_buffer_slice(&key));
}

json_t *sfs_etcd_bytes(struct sfs_slice bytes)
{
    size_t length = BASE64_ENCODE_RAW_LENGTH(bytes.length);
    SFS_AUTO_FREE char *text = malloc(length + 1);
    if (!text)
        return NULL;
    base64_encode_raw(text, bytes.length, (const uint8_t *)bytes.bytes);
    return json_stringn_nocheck(text, length);
}

json_t *sfs_etcd_number(int64_t number)
{
    return json_sprintf("%" PRId64, number);
}

int64_t sfs_etcd_number_in(const json_t *object, const char *field)
{
    return strtoll(json_string_value(json_object_get(object, field)) ?: "", NULL, 10);
}

int sfs_etcd_bytes_in(const json_t *object, const char *field, struct sfs_buffer *out,
                      struct sfs_error *err)
{
    const json_t *text = json_object_get(object, field);
    size_t text_length = json_string_length(text), length = BASE64_DECODE_LENGTH(text_length);
    uint8_t *room = (uint8_t *)sfs_buffer_room(out, length);
    if (!room)
        return SFS_FAIL_MEMORY(err);
    struct base64_decode_ctx decoder;
    base64_decode_init(&decoder);
    if (!base64_decode_update(&decoder, &length, room, text_length, json_string_value(text)) ||
        !base64_decode_final(&decoder))
        return SFS_FAIL(err, EPROTO, "a %s from etcd is not base64", field);
    out->length += length;
    return 0;
}

const json_t *sfs_etcd_first_pair(const json_t *range)
{
    return json_array_get(json_object_get(range, "kvs"), 0);
}
