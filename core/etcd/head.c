#include "etcd/head.h"

#include "base/text.h"

#include <inttypes.h>

enum { FORMAT = 1 };

static int decode(const struct sfs_etcd *etcd, struct sfs_slice text, struct sfs_head *head,
                  struct sfs_error *err)
{
    json_auto_t *value = json_loadb(text.bytes, text.length, 0, NULL);
    json_int_t format = json_integer_value(json_object_get(value, "shufflefs"));
    if (format > FORMAT)
        return SFS_FAIL_FINALLY(err, ENOTSUP,
                                "%s has format %lld, newer than the %d that this release reads; "
                                "upgrade shufflefs",
                                sfs_etcd_title(etcd), format, FORMAT);
    const char *cluster;
    json_int_t snapshot_first, snapshot_end, log_first, log_skip;
    if (format != FORMAT ||
        json_unpack(value, "{ss sI sI sI sI}", "cluster", &cluster, "snapshot_first",
                    &snapshot_first, "snapshot_end", &snapshot_end, "log_first", &log_first,
                    "log_skip", &log_skip) < 0 ||
        !(head->cluster = strtoull(cluster, NULL, 16)))
        return SFS_FAIL_FINALLY(err, EIO, "the key '%s' of %s is not shufflefs's; check --cluster",
                                SFS_HEAD_KEY, sfs_etcd_title(etcd));
    *head = (struct sfs_head){head->cluster, (uint64_t)snapshot_first, (uint64_t)snapshot_end,
                              (uint64_t)log_first, (uint64_t)log_skip};
    return 0;
}

int sfs_head_read(struct sfs_etcd *etcd, struct sfs_head *head, const struct sfs_wait *wait,
                  struct sfs_error *err)
{
    *head = (struct sfs_head){0};
    json_auto_t *reply =
        sfs_etcd_call(etcd, "/v3/kv/range",
                      json_pack("{so}", "key", sfs_etcd_key(etcd, SFS_HEAD_KEY)), wait, err);
    if (!reply)
        return -1;
    if (!sfs_etcd_first_pair(reply))
        return 0;
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    SFS_TRY(sfs_etcd_bytes_in(sfs_etcd_first_pair(reply), "value", &text, err));
    SFS_TRY(decode(etcd, sfs_buffer_slice(&text), head, err));
    head->revision = sfs_etcd_number_in(sfs_etcd_first_pair(reply), "mod_revision");
    return 0;
}

int sfs_head_encode(const struct sfs_head *head, struct sfs_buffer *out, struct sfs_error *err)
{
    return sfs_json_dump(
        json_pack("{si so sI sI sI sI}", "shufflefs", FORMAT, "cluster",
                  json_sprintf("%016" PRIx64, head->cluster), "snapshot_first",
                  (json_int_t)head->snapshot_first, "snapshot_end", (json_int_t)head->snapshot_end,
                  "log_first", (json_int_t)head->log_first, "log_skip", (json_int_t)head->log_skip),
        out, err);
}
