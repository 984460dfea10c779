#include "bucket/s3.h"

#include "base/log.h"
#include "base/text.h"
#include "net/http_client.h"

#include <ctype.h>
#include <inttypes.h>
#include <nettle/base16.h>
#include <nettle/base64.h>
#include <nettle/md5.h>
#include <nettle/sha2.h>
#include <stdio.h>

#define LONGEST_ANSWER (8 * SFS_MIB)
enum { KEY_ID, SECRET_KEY, SESSION_TOKEN, CREDENTIALS };

struct sfs_s3 {
    const struct sfs_bucket_location *location;
    struct sfs_http_client *client;
    int64_t timeout_ms;
    char *credentials[CREDENTIALS]; /* the last may be NULL */
    struct sfs_s3_counts counts;
    pthread_mutex_t lock;
    struct sfs_error trouble;
};

/* One try. */
struct answer {
    struct sfs_s3 *s3;
    struct sfs_s3_request *request;
    long status;
    struct sfs_buffer text;
    uint64_t range_start; /* as Content-Range gives it; UINT64_MAX without one */
    int part;             /* of the range's vector that is being filled, */
    size_t filled;        /* and how far */
    char root[64], code[64], message[256];
};

static int read_credentials(struct sfs_s3 *s3, struct sfs_error *err)
{
    static const char *const names[CREDENTIALS] = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY",
                                                   "AWS_SESSION_TOKEN"};
    for (size_t i = 0; i < CREDENTIALS; i++) {
        const char *value = getenv(names[i]) ?: "";
        if (!value[0] && i != SESSION_TOKEN)
            return SFS_FAIL(err, EINVAL, "--object-store needs %s in the environment", names[i]);
        for (const char *letter = value; *letter; letter++)
            if (iscntrl((unsigned char)*letter))
                return SFS_FAIL(err, EINVAL, "%s holds a line end or a control character",
                                names[i]);
        if (value[0] && !(s3->credentials[i] = sfs_slice_copy(sfs_slice_of(value), err)))
            return -1;
    }
    return 0;
}

static int configure(struct sfs_s3 *s3, struct sfs_error *err)
{
    const char *region = getenv("AWS_REGION");
    region = region && region[0] ? region : "us-east-1";
    if (!sfs_is_plugin_name(sfs_slice_of(region)))
        return SFS_FAIL(err, EINVAL, "AWS_REGION is not the name of a region");
    SFS_TRY(read_credentials(s3, err));
    struct sfs_http_options options = {
        s3->timeout_ms, .uses_tls = s3->location->uses_tls,
        .signature = {region, s3->credentials[KEY_ID], s3->credentials[SECRET_KEY]}};
    return (s3->client = sfs_http_client_new(&options, err)) ? 0 : -1;
}

struct sfs_s3 *sfs_s3_new(const struct sfs_bucket_location *location, int64_t timeout_ms,
                          struct sfs_error *err)
{
    struct sfs_s3 *s3 = sfs_calloc(1, sizeof *s3, err);
    if (!s3)
        return NULL;
    *s3 = (struct sfs_s3){location, .timeout_ms = timeout_ms, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (configure(s3, err) == 0)
        return s3;
    sfs_s3_free(s3);
    return NULL;
}

void sfs_s3_free(struct sfs_s3 *s3)
{
    if (!s3)
        return;
    sfs_http_client_free(s3->client);
    for (size_t i = 0; i < CREDENTIALS; i++)
        free(s3->credentials[i]);
    free(s3);
}

const struct sfs_s3_counts *sfs_s3_counts(const struct sfs_s3 *s3)
{
    return &s3->counts;
}

struct sfs_error sfs_s3_trouble(struct sfs_s3 *s3)
{
    SFS_LOCKED(&s3->lock);
    return s3->trouble;
}

static void put_escaped(struct sfs_buffer *out, struct sfs_slice text)
{
    char *escaped = text.length ? curl_easy_escape(NULL, text.bytes, (int)text.length) : NULL;
    sfs_buffer_printf(out, "%s", escaped ?: "");
    out->failed |= text.length && !escaped;
    curl_free(escaped);
}

/* libcurl 7.88 signs this as it is typed, so it must be in S3's canonical form already. */
static void put_target(const struct sfs_s3 *s3, const struct sfs_s3_request *request,
                       struct sfs_buffer *out)
{
    sfs_buffer_printf(out, "/%s", s3->location->bucket);
    for (struct sfs_slice rest = sfs_slice_of(request->key ?: ""), part;
         request->key && sfs_split(&rest, '/', &part);) {
        sfs_buffer_put(out, '/');
        put_escaped(out, part);
    }
    for (const char *const *pair = request->query; pair && *pair; pair += 2) {
        sfs_buffer_printf(out, "%c%s=", pair == request->query ? '?' : '&', pair[0]);
        put_escaped(out, sfs_slice_of(pair[1]));
    }
    sfs_buffer_put(out, '\0');
}

/* The service refuses a body that does not match these, so what it acknowledges is what was sent.
 */
static void put_checksums(const struct sfs_s3_request *request, struct sfs_buffer *fields)
{
    const uint8_t *body = (const uint8_t *)(request->body.bytes ?: "");
    uint8_t digest[SHA256_DIGEST_SIZE];
    char text[2 * SHA256_DIGEST_SIZE + 1] = "";
    struct sha256_ctx sha256;
    sha256_init(&sha256);
    sha256_update(&sha256, request->body.length, body);
    sha256_digest(&sha256, SHA256_DIGEST_SIZE, digest);
    base16_encode_update(text, SHA256_DIGEST_SIZE, digest);
    sfs_buffer_printf(fields, "x-amz-content-sha256: %s\n", text);
    if (!request->needs_md5)
        return;
    struct md5_ctx md5;
    md5_init(&md5);
    md5_update(&md5, request->body.length, body);
    md5_digest(&md5, MD5_DIGEST_SIZE, digest);
    base64_encode_raw(text, MD5_DIGEST_SIZE, digest);
    sfs_buffer_printf(fields, "Content-MD5: %.*s\n", BASE64_ENCODE_RAW_LENGTH(MD5_DIGEST_SIZE),
                      text);
}

static uint64_t length_of(const struct sfs_s3_range *range)
{
    uint64_t length = 0;
    for (int i = 0; i < range->count; i++)
        length += range->vector[i].iov_len;
    return length;
}

static void put_fields(const struct sfs_s3 *s3, const struct sfs_s3_request *request,
                       struct sfs_buffer *fields)
{
    put_checksums(request, fields);
    if (s3->credentials[SESSION_TOKEN])
        sfs_buffer_printf(fields, "x-amz-security-token: %s\n", s3->credentials[SESSION_TOKEN]);
    if (request->range)
        sfs_buffer_printf(fields, "Range: bytes=%" PRIu64 "-%" PRIu64 "\n", request->range->offset,
                          request->range->offset + length_of(request->range) - 1);
}

static void take_field(void *context, struct sfs_slice name, struct sfs_slice value)
{
    struct answer *answer = context;
    struct sfs_s3_request *request = answer->request;
    struct sfs_slice unit, first, last;
    if (sfs_field_is(name, "ETag"))
        (void)snprintf(request->etag, sizeof request->etag, "%.*s", (int)value.length, value.bytes);
    else if (request->range && sfs_field_is(name, "Content-Range") &&
             sfs_split(&value, ' ', &unit) && sfs_split(&value, '-', &first) &&
             sfs_split(&value, '/', &last) && sfs_parse_count(value, &request->range->object_size))
        (void)sfs_parse_count(first, &answer->range_start);
}

static int fill_range(struct answer *answer, struct sfs_slice bytes, struct sfs_error *err)
{
    struct sfs_s3_range *range = answer->request->range;
    range->received += bytes.length;
    answer->s3->counts.fetched_bytes += bytes.length;
    while (bytes.length > 0) {
        if (answer->part == range->count || answer->range_start != range->offset)
            return SFS_FAIL(err, EPROTO, "it sends another range than was asked for");
        const struct iovec *part = &range->vector[answer->part];
        size_t length = MIN(bytes.length, part->iov_len - answer->filled);
        memcpy((char *)part->iov_base + answer->filled, bytes.bytes, length);
        bytes = sfs_slice_after(bytes, length);
        answer->filled = (answer->filled + length) % part->iov_len;
        answer->part += answer->filled == 0;
    }
    return 0;
}

static int receive(void *context, struct sfs_slice bytes, struct sfs_error *err)
{
    struct answer *answer = context;
    if (answer->request->range && answer->status == 206)
        return fill_range(answer, bytes, err);
    if (answer->request->range && answer->status == 200)
        return SFS_FAIL_FINALLY(err, EPROTO, "it does not serve ranges");
    if (answer->text.length + bytes.length > LONGEST_ANSWER)
        return SFS_FAIL(err, EPROTO, "its answer is too long");
    sfs_buffer_add(&answer->text, bytes);
    return sfs_buffer_check(&answer->text, err);
}

static int note_element(void *context, const char *name, const char *text, struct sfs_error *err)
{
    (void)err;
    struct answer *answer = context;
    (void)snprintf(answer->root, sizeof answer->root, "%s", name);
    /* Other elements of an error repeat the request, and even these are the server's to fill. */
    for (size_t i = 0; i < CREDENTIALS; i++)
        if (answer->s3->credentials[i] && strstr(text, answer->s3->credentials[i]))
            return 0;
    if (strcmp(name, "Code") == 0)
        (void)snprintf(answer->code, sizeof answer->code, "%s", text);
    else if (strcmp(name, "Message") == 0)
        (void)snprintf(answer->message, sizeof answer->message, "%s", text);
    return 0;
}

static bool is_passing(const struct answer *answer)
{
    static const char *const codes[] = {"RequestTimeout", "BadDigest", "IncompleteBody",
                                        "XAmzContentSHA256Mismatch", "OperationAborted"};
    for (size_t i = 0; i < SFS_COUNT(codes); i++)
        if (strcmp(answer->code, codes[i]) == 0)
            return true;
    return answer->status == 200 || answer->status == 408 || answer->status == 429 ||
           (answer->status >= 500 && answer->status != 501);
}

static int report_refusal(const struct answer *answer, struct sfs_error *err)
{
    bool is_missing =
        strcmp(answer->code, "NoSuchKey") == 0 || strcmp(answer->code, "NoSuchUpload") == 0;
    int code = is_missing ? ENOENT : answer->status == 416 ? EIO : EHOSTUNREACH;
    sfs_error_set(err, code, "%s%s%s (HTTP %ld)", answer->code[0] ? answer->code : "it refuses",
                  answer->message[0] ? ": " : "", answer->message, answer->status);
    err->is_final = code != EHOSTUNREACH || !is_passing(answer);
    return -1;
}

/* A request that takes long is answered with 200 at once, and can still end in an error. */
static int interpret(struct answer *answer, struct sfs_error *err)
{
    const struct sfs_s3_request *request = answer->request;
    struct sfs_error malformed;
    bool is_xml = answer->text.length > 0 && sfs_xml_walk(sfs_buffer_slice(&answer->text),
                                                          note_element, answer, &malformed) == 0;
    if (answer->status / 100 != 2 || (is_xml && strcmp(answer->root, "Error") == 0))
        return report_refusal(answer, err);
    const struct sfs_s3_range *range = request->range;
    if (range && (answer->range_start != range->offset ||
                  range->received != MIN(length_of(range), range->object_size - range->offset)))
        return SFS_FAIL(err, EHOSTUNREACH, "it sends another range than was asked for");
    if (request->root && !(is_xml && strcmp(answer->root, request->root) == 0))
        return SFS_FAIL(err, EHOSTUNREACH, "its answer is not a whole %s", request->root);
    return 0;
}

static int try_once(struct answer *answer, struct sfs_http_request http, struct sfs_error *err)
{
    struct sfs_s3_request *request = answer->request;
    *answer = (struct answer){answer->s3, request, .text = answer->text, .range_start = UINT64_MAX};
    answer->text.length = 0;
    if (request->range)
        request->range->received = 0;
    http.context = answer;
    http.status = &answer->status;
    answer->s3->counts.requests++;
    if (sfs_http_send(answer->s3->client, &http, err) == 0)
        return interpret(answer, err);
    if (err->code != EINTR && err->code != ENOMEM)
        err->code = EHOSTUNREACH;
    return -1;
}

static void note_outcome(struct sfs_s3 *s3, const struct sfs_error *failure)
{
    bool is_trouble = failure && failure->code == EHOSTUNREACH;
    if (failure && (failure->code == EINTR || failure->code == ENOMEM))
        return;
    SFS_LOCKED(&s3->lock);
    if (is_trouble != (s3->trouble.code != 0))
        sfs_log("%s", is_trouble ? failure->message : "the object store answers again");
    if (is_trouble)
        s3->trouble = *failure;
    else
        s3->trouble.code = 0;
}

int sfs_s3_ask(struct sfs_s3 *s3, struct sfs_s3_request *request, const struct sfs_wait *wait,
               struct sfs_error *err)
{
    struct sfs_wait own = sfs_wait_for(s3->timeout_ms);
    SFS_AUTO_BUFFER struct sfs_buffer target = {0};
    SFS_AUTO_BUFFER struct sfs_buffer fields = {0};
    put_target(s3, request, &target);
    put_fields(s3, request, &fields);
    SFS_TRY(sfs_buffer_check(&target, err) ?: sfs_buffer_check(&fields, err));
    struct sfs_http_request http = {.method = request->method,
                                    .address = s3->location->address,
                                    .path = target.bytes,
                                    .fields = sfs_buffer_slice(&fields),
                                    .body = request->body,
                                    .receive = receive,
                                    .take_field = take_field,
                                    .wait = wait ?: &own};
    struct answer answer = {s3, request};
    struct sfs_error failure;
    int result, delay_ms = 0;
    while ((result = try_once(&answer, http, &failure)) < 0 && !failure.is_final &&
           sfs_wait_back_off(http.wait, &delay_ms))
        continue;
    SFS_AUTO_BUFFER struct sfs_buffer text = answer.text;
    if (result < 0) {
        failure.code = sfs_wait_cancelled(http.wait) ? EINTR : failure.code;
        sfs_error_prefix(&failure, "the object store %s at %s", s3->location->text, http.address);
        *err = failure;
    }
    note_outcome(s3, result < 0 ? &failure : NULL);
    s3->counts.sent_bytes += result == 0 ? request->body.length : 0;
    if (result < 0 || !request->visit)
        return result;
    return sfs_xml_walk(sfs_buffer_slice(&text), request->visit, request->context, err);
}
