#include "node/uploader.h"

#include "store/object_writer.h"

static int open_ticket(struct sfs_uploader *uploader, struct sfs_uploaded *uploaded,
                       struct sfs_error *err)
{
    SFS_LOCKED(&uploader->lock);
    uploaded->ticket = ++uploader->last_ticket;
    HASH_ADD(hh, uploader->open, ticket, sizeof uploaded->ticket, uploaded);
    if (SFS_HASH_ADDED(uploaded))
        return 0;
    uploaded->ticket = 0;
    return SFS_FAIL_MEMORY(err);
}

void sfs_uploader_end(struct sfs_uploader *uploader, struct sfs_uploaded *uploaded)
{
    if (!uploaded->ticket)
        return;
    SFS_LOCKED(&uploader->lock);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the table
    HASH_DEL(uploader->open, uploaded);
    *uploaded = (struct sfs_uploaded){0};
}

int sfs_uploader_upload(struct sfs_uploader *uploader, struct sfs_original original,
                        struct sfs_uploaded *uploaded, const struct sfs_wait *caller,
                        struct sfs_error *err)
{
    struct sfs_runtime *runtime = uploader->runtime;
    sfs_uploader_end(uploader, uploaded);
    /* Before the tracker hears of it, or a heartbeat would take it for abandoned. */
    SFS_TRY(open_ticket(uploader, uploaded, err));
    Sfs__BeginUpload begin = {SFS_IS(begin_upload), .ticket = uploaded->ticket,
                              .location = runtime->bucket->location.text};
    SFS_ASKING(exchange, BEGIN_UPLOAD, begin_upload, &begin);
    struct sfs_wait wait = sfs_runtime_wait(runtime, caller);
    SFS_TRY(sfs_link_ask(uploader->link, &exchange, &wait, err));
    SFS_TRY(sfs_exchange_expect(&exchange, SFS__REPLY__ANSWER_UPLOAD, err));
    struct sfs_table_id object = sfs_object_id(&runtime->bucket->volume, original.payer.shuffle,
                                               exchange.reply->upload->object);
    if (sfs_store_write_object(runtime->store, original.attempt, object, &wait, err) == 0) {
        uploaded->object = object.attempt;
        return 0;
    }
    if (err->code != ESTALE && err->code != EINTR && err->code != ENOMEM)
        err->code = EIO;
    return -1;
}

void sfs_uploader_review(struct sfs_uploader *uploader, const Sfs__News *news,
                         Sfs__Heartbeat *heartbeat, struct sfs_region *region)
{
    SFS_LOCKED(&uploader->lock);
    for (size_t i = 0; i < news->n_uploads; i++) {
        const struct sfs_uploaded *open;
        HASH_FIND(hh, uploader->open, &news->uploads[i], sizeof *news->uploads, open);
        if (!open)
            SFS_PUSH(region, heartbeat->abandoned_uploads, heartbeat->n_abandoned_uploads,
                     news->uploads[i]);
    }
}
