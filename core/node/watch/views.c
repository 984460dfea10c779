#include "node/watch/views.h"

#include "base/text.h"
#include "node/watch/document.h"
#include "node/watch/metrics.h"
#include "node/watch/verdicts.h"
#include "page/files.h"

enum { OK = 200, UNAVAILABLE = 503, ID_DIGITS = 16 };

static char *text_argument(const struct sfs_view_request *request, const char *name)
{
    return (char *)(request->argument(request->query, name) ?: "");
}

static int number_argument(const struct sfs_view_request *request, const char *name,
                           uint32_t *number, struct sfs_error *err)
{
    const char *text = text_argument(request, name);
    uint64_t value = 0;
    if (text[0] && (!sfs_parse_count(sfs_slice_of(text), &value) || value > UINT32_MAX))
        return SFS_FAIL(err, EINVAL, "%s takes a whole number", name);
    *number = (uint32_t)value;
    return 0;
}

static int parse_query(const struct sfs_view_request *request, Sfs__Watch *watch,
                       struct sfs_error *err)
{
    const char *id = text_argument(request, "id");
    *watch = (Sfs__Watch){SFS_IS(watch),
                          .name = text_argument(request, "shuffle"),
                          .id = strtoull(id, NULL, 16),
                          .application = text_argument(request, "application"),
                          .search = text_argument(request, "search"),
                          .has_owner = text_argument(request, "uid")[0] != '\0'};
    if (id[0] && (!watch->id || strspn(id, "0123456789abcdef") != ID_DIGITS || id[ID_DIGITS]))
        return SFS_FAIL(err, EINVAL, "id takes a shuffle's 16 hexadecimal digits");
    SFS_TRY(number_argument(request, "uid", &watch->owner, err));
    SFS_TRY(number_argument(request, "offset", &watch->offset, err));
    return number_argument(request, "node_offset", &watch->node_offset, err);
}

int sfs_answer_view(const struct sfs_node_status *status, struct sfs_link *link,
                    const struct sfs_view_request *request, struct sfs_view_reply *reply,
                    struct sfs_error *err)
{
    const char *path = request->path;
    if (strcmp(path, SFS_PATH_STATUS) == 0) {
        Sfs__Watch watch;
        SFS_TRY(parse_query(request, &watch, err));
        /* A node without a secret serves anybody the blocks of all but private shuffles. */
        struct sfs_clearance clearance = {
            .may_read_records = request->credential != SFS_SHOWED_VIEW_TOKEN,
            .may_see_private = request->credential == SFS_SHOWED_SECRET};
        *reply = (struct sfs_view_reply){OK, "application/json"};
        return sfs_watch_print(status, link, &watch, clearance, NULL, &reply->body, err);
    }
    if (strcmp(path, SFS_PATH_METRICS) == 0) {
        *reply = (struct sfs_view_reply){OK, "text/plain; version=0.0.4; charset=utf-8"};
        sfs_metrics_print(status, &reply->body);
    } else if (strcmp(path, SFS_PATH_HEALTH) == 0) {
        const char *ailment = sfs_node_ailment(status);
        *reply = (struct sfs_view_reply){ailment ? UNAVAILABLE : OK, "text/plain; charset=utf-8"};
        sfs_buffer_printf(&reply->body, "%s\n", ailment ?: "ok");
    } else {
        const struct sfs_page_file *file = sfs_page_file_at(path);
        if (!file)
            return SFS_FAIL(err, ENOENT, "no such route");
        *reply = (struct sfs_view_reply){OK, file->type};
        sfs_buffer_add(&reply->body, sfs_slice_of(file->text));
    }
    return sfs_buffer_check(&reply->body, err);
}
