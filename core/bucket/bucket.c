#include "bucket/bucket.h"

#include "base/pool.h"
#include "model/map.h"

#include <inttypes.h>
#include <stdio.h>

/* Asking for an object's size brings this much of its start, which is what is read next. */
#define START_SIZE (16 * SFS_KIB)

struct key {
    char text[SFS_ADDRESS_SIZE + SFS_VOLUME_NAME_SIZE + 24];
};

struct object {
    struct sfs_volume_file file;
    struct key key;
    const struct sfs_wait *wait;
    struct sfs_upload *upload; /* NULL if it is read */
    char *start;
    size_t start_length;
};

static struct sfs_bucket *bucket_of(struct sfs_volume *volume)
{
    return SFS_CONTAINER(volume, struct sfs_bucket, volume);
}

static struct object *object_of(struct sfs_volume_file *file)
{
    return SFS_CONTAINER(file, struct object, file);
}

static struct key key_of(const struct sfs_bucket *bucket, const char *name)
{
    struct key key;
    (void)snprintf(key.text, sizeof key.text, "%s%016" PRIx64 "/%s", bucket->location.prefix,
                   (uint64_t)bucket->cluster, name);
    return key;
}

/* For work of many requests, each of which has the whole time-out. */
static int ask_afresh(struct sfs_bucket *bucket, struct sfs_s3_request *request,
                      const struct sfs_wait *caller, struct sfs_error *err)
{
    struct sfs_wait wait = caller ? sfs_wait_renewed(caller, bucket->uploads.timeout_ms)
                                  : sfs_wait_for(bucket->uploads.timeout_ms);
    return sfs_s3_ask(bucket->s3, request, &wait, err);
}

static struct sfs_volume_file *open_object(struct sfs_volume *volume, const char *name,
                                           struct sfs_open_options opening, struct sfs_error *err)
{
    SFS_AUTO_FREE struct object *object = sfs_calloc(1, sizeof *object, err);
    if (!object)
        return NULL;
    struct sfs_bucket *bucket = bucket_of(volume);
    *object = (struct object){{volume}, key_of(bucket, name), opening.wait};
    (void)snprintf(object->file.name, sizeof object->file.name, "%s", name);
    if (opening.mode != SFS_OPEN_READ &&
        !(object->upload =
              sfs_upload_new(&bucket->uploads, object->key.text, opening.size, opening.wait, err)))
        return NULL;
    return &SFS_TAKE(object)->file;
}

static int get_size(struct sfs_volume_file *file, uint64_t *size, struct sfs_error *err)
{
    struct object *object = object_of(file);
    if (!object->start && !(object->start = malloc(START_SIZE)))
        return SFS_FAIL_MEMORY(err);
    struct sfs_s3_range range = {.vector = &(struct iovec){object->start, START_SIZE}, .count = 1};
    struct sfs_s3_request request = {"GET", object->key.text, .range = &range};
    SFS_TRY(sfs_s3_ask(bucket_of(file->volume)->s3, &request, object->wait, err));
    object->start_length = range.received;
    *size = range.object_size;
    return 0;
}

static int read_at(struct sfs_volume_file *file, struct iovec *vector, int count, uint64_t offset,
                   struct sfs_error *err)
{
    struct object *object = object_of(file);
    for (; count > 0 && offset + vector->iov_len <= object->start_length; vector++, count--) {
        memcpy(vector->iov_base, object->start + offset, vector->iov_len);
        offset += vector->iov_len;
    }
    return count == 0 ? 0
                      : sfs_read_ahead_read(&bucket_of(file->volume)->ahead, object->key.text,
                                            vector, count, offset, object->wait, err);
}

static int write_at(struct sfs_volume_file *file, struct iovec *vector, int count, uint64_t offset,
                    struct sfs_error *err)
{
    (void)offset;
    for (int i = 0; i < count; i++)
        SFS_TRY(sfs_upload_append(object_of(file)->upload,
                                  (struct sfs_slice){vector[i].iov_base, vector[i].iov_len}, err));
    return 0;
}

static int finish(struct sfs_volume_file *file, struct sfs_error *err)
{
    return sfs_upload_finish(object_of(file)->upload, err);
}

static void close_object(struct sfs_volume_file *file)
{
    struct object *object = object_of(file);
    sfs_upload_free(object->upload);
    free(object->start);
    free(object);
}

/* What has been acknowledged is durable. */
static int sync_name(struct sfs_volume *volume, const char *name, struct sfs_error *err)
{
    (void)volume, (void)name, (void)err;
    return 0;
}

static struct sfs_space get_space(struct sfs_volume *volume)
{
    (void)volume;
    return (struct sfs_space){.room = UINT64_MAX};
}

/* In quiet mode the answer lists only the objects that could not be removed. */
static int refuse_errors(void *bucket, const char *name, const char *text, struct sfs_error *err)
{
    if (strcmp(name, "Code") != 0 || strcmp(text, "NoSuchKey") == 0)
        return 0;
    return SFS_FAIL(err, EHOSTUNREACH, "the object store %s does not delete an object: %.60s",
                    ((struct sfs_bucket *)bucket)->location.text, text);
}

int sfs_bucket_remove_all(struct sfs_bucket *bucket, struct sfs_slice names,
                          const struct sfs_wait *wait, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer body = {0};
    sfs_buffer_printf(&body, "<Delete><Quiet>true</Quiet>");
    for (size_t at = 0; at < names.length; at += strlen(names.bytes + at) + 1) {
        sfs_buffer_printf(&body, "<Object>");
        sfs_xml_put(&body, "Key", key_of(bucket, names.bytes + at).text);
        sfs_buffer_printf(&body, "</Object>");
    }
    sfs_buffer_printf(&body, "</Delete>");
    SFS_TRY(sfs_buffer_check(&body, err));
    struct sfs_s3_request request = {"POST",
                                     .query = (const char *[]){"delete", "", NULL},
                                     .body = sfs_buffer_slice(&body),
                                     .needs_md5 = true,
                                     .root = "DeleteResult",
                                     .visit = refuse_errors,
                                     .context = bucket};
    return names.length > 0 ? ask_afresh(bucket, &request, wait, err) : 0;
}

static int remove_name(struct sfs_volume *volume, const char *name, const struct sfs_wait *wait,
                       struct sfs_error *err)
{
    return sfs_bucket_remove_all(bucket_of(volume), (struct sfs_slice){name, strlen(name) + 1},
                                 wait, err);
}

/* The texts of one page that are needed later. */
enum { KEY, UPLOAD_ID, NEXT_TOKEN, NEXT_KEY, NEXT_UPLOAD_ID, IS_TRUNCATED, TEXTS };

struct listing {
    struct key folder;
    sfs_volume_name_fn *visit_object;
    sfs_unfinished_fn *visit_upload;
    void *context;
    char *texts[TEXTS];
};

static void clear_listing(struct listing *listing)
{
    for (size_t i = 0; i < TEXTS; i++)
        free(SFS_TAKE(listing->texts[i]));
}

static int take_listed(void *context, const char *name, const char *text, struct sfs_error *err)
{
    static const char *const names[TEXTS] = {
        "Key",           "UploadId",           "NextContinuationToken",
        "NextKeyMarker", "NextUploadIdMarker", "IsTruncated"};
    struct listing *listing = context;
    for (size_t i = 0; i < TEXTS; i++)
        if (strcmp(name, names[i]) == 0) {
            free(listing->texts[i]);
            return (listing->texts[i] = sfs_slice_copy(sfs_slice_of(text), err)) ? 0 : -1;
        }
    const char *key = listing->texts[KEY], *upload = listing->texts[UPLOAD_ID];
    size_t length = strlen(listing->folder.text);
    if (!key || strncmp(key, listing->folder.text, length) != 0)
        return 0;
    if (listing->visit_object && strcmp(name, "Contents") == 0)
        return listing->visit_object(listing->context, key + length, err);
    if (listing->visit_upload && upload && strcmp(name, "Upload") == 0)
        return listing->visit_upload(listing->context, key + length, upload, err);
    return 0;
}

/* Returns 1 if there is another page, at which `next` must have been given. */
static int list_page(struct sfs_bucket *bucket, struct listing *listing, const char *const *query,
                     int next, const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_s3_request request = {"GET", .query = query,
                                     .root = listing->visit_object ? "ListBucketResult"
                                                                   : "ListMultipartUploadsResult",
                                     .visit = take_listed, .context = listing};
    clear_listing(listing);
    SFS_TRY(ask_afresh(bucket, &request, wait, err));
    if (strcmp(listing->texts[IS_TRUNCATED] ?: "", "true") != 0)
        return 0;
    return listing->texts[next] && listing->texts[next][0]
               ? 1
               : SFS_FAIL(err, EPROTO, "the object store does not say where its list goes on");
}

static int list(struct sfs_volume *volume, const char *directory, sfs_volume_name_fn *visit,
                void *context, const struct sfs_wait *wait, struct sfs_error *err)
{
    char below[SFS_VOLUME_NAME_SIZE];
    (void)snprintf(below, sizeof below, "%s/", directory);
    SFS_AUTO(clear_listing)
    struct listing listing = {key_of(bucket_of(volume), below), visit, .context = context};
    int more;
    do {
        SFS_AUTO_FREE char *token = SFS_TAKE(listing.texts[NEXT_TOKEN]);
        const char *query[] = {"continuation-token", token, "list-type", "2", "prefix",
                               listing.folder.text,  NULL};
        more =
            list_page(bucket_of(volume), &listing, query + (token ? 0 : 2), NEXT_TOKEN, wait, err);
    } while (more > 0);
    return more;
}

/* MinIO lists no uploads for a prefix, so those of the whole bucket are gone through. */
int sfs_bucket_list_unfinished(struct sfs_bucket *bucket, sfs_unfinished_fn *visit, void *context,
                               const struct sfs_wait *wait, struct sfs_error *err)
{
    SFS_AUTO(clear_listing)
    struct listing listing = {key_of(bucket, ""), .visit_upload = visit, .context = context};
    int more;
    do {
        SFS_AUTO_FREE char *key = SFS_TAKE(listing.texts[NEXT_KEY]);
        SFS_AUTO_FREE char *upload = SFS_TAKE(listing.texts[NEXT_UPLOAD_ID]);
        const char *query[] = {"key-marker", key, "upload-id-marker", upload ?: "", "uploads",
                               "",           NULL};
        more = list_page(bucket, &listing, query + (key ? 0 : 4), NEXT_KEY, wait, err);
    } while (more > 0);
    return more;
}

int sfs_bucket_abort(struct sfs_bucket *bucket, const char *name, const char *upload,
                     const struct sfs_wait *wait, struct sfs_error *err)
{
    struct key key = key_of(bucket, name);
    struct sfs_s3_request request = {"DELETE", key.text,
                                     (const char *[]){"uploadId", upload, NULL}};
    return ask_afresh(bucket, &request, wait, err) < 0 && err->code != ENOENT ? -1 : 0;
}

int sfs_bucket_check(struct sfs_bucket *bucket, const struct sfs_wait *wait, struct sfs_error *err)
{
    const char *query[] = {"list-type", "2", "max-keys", "1", "prefix", bucket->location.prefix,
                           NULL};
    struct sfs_s3_request request = {"GET", .query = query, .root = "ListBucketResult"};
    return sfs_s3_ask(bucket->s3, &request, wait, err);
}

struct sfs_bucket *sfs_bucket_new(const struct sfs_bucket_options *options,
                                  struct sfs_budget *budget, int64_t timeout_ms,
                                  struct sfs_error *err)
{
    static const struct sfs_volume_kind kind = {.open = open_object,
                                                .size = get_size,
                                                .read_at = read_at,
                                                .write_at = write_at,
                                                .finish = finish,
                                                .close = close_object,
                                                .sync = sync_name,
                                                .remove = remove_name,
                                                .list = list,
                                                .space = get_space,
                                                .is_remote = true};
    SFS_AUTO_FREE struct sfs_bucket *bucket = sfs_calloc(1, sizeof *bucket, err);
    if (!bucket || sfs_bucket_location_parse(options, &bucket->location, err) < 0 ||
        !(bucket->s3 = sfs_s3_new(&bucket->location, timeout_ms, err)))
        return NULL;
    bucket->volume = (struct sfs_volume){&kind, bucket->location.text};
    bucket->id = sfs_object_store_id(bucket->location.text);
    bucket->uploads = (struct sfs_upload_pool){bucket->s3, budget, timeout_ms,
                                               PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    bucket->ahead = (struct sfs_read_ahead){bucket->s3, budget, timeout_ms};
    if (sfs_read_ahead_open(&bucket->ahead, err) < 0)
        sfs_bucket_free(SFS_TAKE(bucket));
    return SFS_TAKE(bucket);
}

void sfs_bucket_free(struct sfs_bucket *bucket)
{
    if (!bucket)
        return;
    sfs_read_ahead_close(&bucket->ahead);
    sfs_s3_free(bucket->s3);
    free(bucket);
}
