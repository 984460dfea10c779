#include "bucket/location.h"

#include "base/text.h"
#include "net/address.h"

#include <ctype.h>
#include <stdio.h>

static bool take_start(struct sfs_slice *text, const char *start)
{
    size_t length = strlen(start);
    bool starts_so = text->length >= length && memcmp(text->bytes, start, length) == 0;
    *text = sfs_slice_after(*text, starts_so ? length : 0);
    return starts_so;
}

static struct sfs_slice without_last_slashes(const char *text)
{
    struct sfs_slice slice = sfs_slice_of(text);
    while (slice.length > 0 && slice.bytes[slice.length - 1] == '/')
        slice.length--;
    return slice;
}

static bool is_bucket_name(struct sfs_slice name)
{
    for (size_t i = 0; i < name.length; i++)
        if (!isalnum((unsigned char)name.bytes[i]) && !strchr("-._", name.bytes[i]))
            return false;
    return name.length >= 3 && name.length <= 63;
}

/* Servers and proxies each have their own way with these. */
static bool is_prefix(struct sfs_slice prefix)
{
    for (size_t i = 0; i < prefix.length; i++)
        if (iscntrl((unsigned char)prefix.bytes[i]))
            return false;
    for (struct sfs_slice part; sfs_split(&prefix, '/', &part);)
        if (part.length == 0 || sfs_slice_is(part, ".") || sfs_slice_is(part, ".."))
            return false;
    return true;
}

static int parse_place(const char *given, struct sfs_bucket_location *location,
                       struct sfs_error *err)
{
    struct sfs_slice whole = without_last_slashes(given), prefix = whole, bucket;
    if (whole.length >= sizeof location->text || !take_start(&prefix, "s3://") ||
        !sfs_split(&prefix, '/', &bucket) || !is_bucket_name(bucket) || !is_prefix(prefix))
        return SFS_FAIL(err, EINVAL,
                        "--object-store: '%s' is not s3://BUCKET/PREFIX, of at most %zu bytes and "
                        "without empty parts, '.' or '..'",
                        given, sizeof location->text - 1);
    (void)snprintf(location->text, sizeof location->text, "%.*s", (int)whole.length, whole.bytes);
    (void)snprintf(location->bucket, sizeof location->bucket, "%.*s", (int)bucket.length,
                   bucket.bytes);
    if (prefix.bytes)
        (void)snprintf(location->prefix, sizeof location->prefix, "%.*s/", (int)prefix.length,
                       prefix.bytes);
    return 0;
}

static int parse_endpoint(const char *given, struct sfs_bucket_location *location,
                          struct sfs_error *err)
{
    struct sfs_slice host = without_last_slashes(given);
    location->uses_tls = take_start(&host, "https://");
    bool has_scheme = location->uses_tls || take_start(&host, "http://");
    const char *colon = memrchr(host.bytes, ':', host.length);
    bool has_port = colon && host.bytes[host.length - 1] != ']';
    (void)snprintf(location->address, sizeof location->address, "%.*s%s", (int)host.length,
                   host.bytes,
                   has_port             ? ""
                   : location->uses_tls ? ":443"
                                        : ":80");
    /* The URL is not repeated, since it might hold a password. */
    if (!has_scheme || sfs_address_check(location->address, err) < 0)
        return SFS_FAIL(err, EINVAL,
                        "--s3-endpoint: expected https://HOST[:PORT] or http://HOST[:PORT], with "
                        "no user and no path");
    return 0;
}

int sfs_bucket_location_parse(const struct sfs_bucket_options *options,
                              struct sfs_bucket_location *location, struct sfs_error *err)
{
    *location = (struct sfs_bucket_location){0};
    if (!options->location || !options->endpoint)
        return SFS_FAIL(err, EINVAL,
                        "--object-store and --s3-endpoint go together; for AWS, the endpoint is "
                        "https://s3.REGION.amazonaws.com");
    return parse_place(options->location, location, err)
               ?: parse_endpoint(options->endpoint, location, err);
}
