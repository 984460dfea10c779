#include "bucket/upload.h"

#include <inttypes.h>
#include <stdio.h>

/* S3 wants at least 5 MiB in every part but the last, and takes 10,000 parts. */
#define USUAL_PART_SIZE (8 * SFS_MIB)
enum { MOST_PARTS = 10000 };
#define LEAST_BUFFERED (2 * USUAL_PART_SIZE)

struct sfs_upload {
    struct sfs_upload_pool *pool;
    const char *key;
    struct sfs_wait wait;
    uint64_t size, appended;
    char *part; /* NULL until it is this upload's turn */
    size_t part_size, filled;
    unsigned parts_sent;
    char *id;                /* of a multipart upload, once it has begun */
    struct sfs_buffer parts; /* as the request that completes it lists them */
};

/* The memory is pinned and not claimed: a claim can make a writer spill on this thread, and that
 * writer may be waiting for this very upload to free its disk. */
static int take_turn(struct sfs_upload *upload, struct sfs_error *err)
{
    struct sfs_upload_pool *pool = upload->pool;
    size_t most = MAX(sfs_budget_limit(pool->budget) / 8, LEAST_BUFFERED);
    struct sfs_wait wait = sfs_wait_renewed(&upload->wait, pool->timeout_ms);
    SFS_LOCKED(&pool->lock);
    for (uint64_t seen = pool->progress;
         pool->buffered > 0 && pool->buffered + upload->part_size > most; seen = pool->progress) {
        SFS_TRY(sfs_wait_check(&wait, "other uploads to the object store", err));
        sfs_cond_wait_ms(&pool->changed, &pool->lock, SFS_WAIT_SLICE_MS);
        if (pool->progress != seen)
            wait = sfs_wait_renewed(&wait, pool->timeout_ms);
    }
    if (!sfs_budget_pin(pool->budget, upload->part_size))
        return SFS_FAIL(err, ENOMEM, "the memory budget has no room for a part of an upload");
    if (!(upload->part = sfs_pages_alloc(pool->budget, upload->part_size, err))) {
        sfs_budget_unpin(pool->budget, upload->part_size);
        return -1;
    }
    pool->buffered += upload->part_size;
    return 0;
}

struct sfs_upload *sfs_upload_new(struct sfs_upload_pool *pool, const char *key, uint64_t size,
                                  const struct sfs_wait *wait, struct sfs_error *err)
{
    SFS_AUTO_FREE struct sfs_upload *upload = sfs_calloc(1, sizeof *upload, err);
    if (!upload)
        return NULL;
    *upload = (struct sfs_upload){pool, key, wait ? *wait : sfs_wait_for(0), size,
                                  .part_size =
                                      MIN(size, MAX(USUAL_PART_SIZE, howmany(size, MOST_PARTS)))};
    upload->wait.patient = true;
    return take_turn(upload, err) == 0 ? SFS_TAKE(upload) : NULL;
}

void sfs_upload_free(struct sfs_upload *upload)
{
    if (!upload)
        return;
    struct sfs_upload_pool *pool = upload->pool;
    sfs_budget_unpin(pool->budget, upload->part_size);
    sfs_pages_free(pool->budget, upload->part, upload->part_size);
    SFS_LOCKED(&pool->lock);
    pool->buffered -= upload->part_size;
    pthread_cond_broadcast(&pool->changed);
    sfs_buffer_free(&upload->parts);
    free(upload->id);
    free(upload);
}

static int ask(struct sfs_upload *upload, struct sfs_s3_request *request, struct sfs_error *err)
{
    struct sfs_upload_pool *pool = upload->pool;
    struct sfs_wait wait = sfs_wait_renewed(&upload->wait, pool->timeout_ms);
    request->key = upload->key;
    SFS_TRY(sfs_s3_ask(pool->s3, request, &wait, err));
    SFS_LOCKED(&pool->lock);
    pool->progress++;
    return 0;
}

static int take_id(void *context, const char *name, const char *text, struct sfs_error *err)
{
    struct sfs_upload *upload = context;
    if (upload->id || strcmp(name, "UploadId") != 0)
        return 0;
    return (upload->id = sfs_slice_copy(sfs_slice_of(text), err)) ? 0 : -1;
}

static int begin_parts(struct sfs_upload *upload, struct sfs_error *err)
{
    struct sfs_s3_request request = {"POST", .query = (const char *[]){"uploads", "", NULL},
                                     .root = "InitiateMultipartUploadResult", .visit = take_id,
                                     .context = upload};
    SFS_TRY(ask(upload, &request, err));
    sfs_buffer_printf(&upload->parts, "<CompleteMultipartUpload>");
    return upload->id ? 0 : SFS_FAIL(err, EPROTO, "the object store gave an upload no id");
}

static int send_part(struct sfs_upload *upload, struct sfs_error *err)
{
    if (!upload->id)
        SFS_TRY(begin_parts(upload, err));
    char number[16];
    (void)snprintf(number, sizeof number, "%u", ++upload->parts_sent);
    struct sfs_s3_request request = {
        "PUT", .query = (const char *[]){"partNumber", number, "uploadId", upload->id, NULL},
        .body = {upload->part, upload->filled}};
    SFS_TRY(ask(upload, &request, err));
    upload->filled = 0;
    sfs_buffer_printf(&upload->parts, "<Part>");
    sfs_xml_put(&upload->parts, "PartNumber", number);
    sfs_xml_put(&upload->parts, "ETag", request.etag);
    sfs_buffer_printf(&upload->parts, "</Part>");
    return 0;
}

int sfs_upload_append(struct sfs_upload *upload, struct sfs_slice bytes, struct sfs_error *err)
{
    if ((upload->appended += bytes.length) > upload->size)
        return SFS_FAIL(err, EINVAL, "an object is longer than was announced");
    while (bytes.length > 0) {
        if (upload->filled == upload->part_size)
            SFS_TRY(send_part(upload, err));
        size_t length = MIN(bytes.length, upload->part_size - upload->filled);
        memcpy(upload->part + upload->filled, bytes.bytes, length);
        upload->filled += length;
        bytes = sfs_slice_after(bytes, length);
    }
    return 0;
}

/* Nothing else ever has this key, so an object of the right size is the one that was sent. */
static bool exists_whole(struct sfs_upload *upload)
{
    struct sfs_s3_range range = {.vector = &(struct iovec){&(char){0}, 1}, .count = 1};
    struct sfs_error ignored;
    return ask(upload, &(struct sfs_s3_request){"GET", .range = &range}, &ignored) == 0 &&
           range.object_size == upload->size;
}

int sfs_upload_finish(struct sfs_upload *upload, struct sfs_error *err)
{
    if (upload->appended != upload->size)
        return SFS_FAIL(err, EINVAL, "an object is shorter than was announced");
    if (!upload->id)
        return ask(upload, &(struct sfs_s3_request){"PUT", .body = {upload->part, upload->filled}},
                   err);
    SFS_TRY(send_part(upload, err));
    sfs_buffer_printf(&upload->parts, "</CompleteMultipartUpload>");
    SFS_TRY(sfs_buffer_check(&upload->parts, err));
    struct sfs_s3_request request = {
        "POST", .query = (const char *[]){"uploadId", upload->id, NULL},
        .body = sfs_buffer_slice(&upload->parts), .root = "CompleteMultipartUploadResult"};
    /* If the answer to an earlier try was lost, the upload is gone because it is complete. */
    return ask(upload, &request, err) == 0 || (err->code == ENOENT && exists_whole(upload)) ? 0
                                                                                            : -1;
}
