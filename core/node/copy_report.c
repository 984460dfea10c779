#include "node/copy_report.h"

#include "store/files.h"

enum { COPIES_PER_REPORT = 8192 };

void sfs_copy_report_free(struct sfs_copy_report *report)
{
    sfs_region_free(&report->region);
    report->copies = (Sfs__ReportCopies){0};
}

int sfs_copy_report_send(struct sfs_copy_report *report, struct sfs_error *err)
{
    report->copies.base = (Sfs__ReportCopies){SFS_IS(report_copies)}.base;
    report->copies.is_of_objects = report->is_of_objects;
    SFS_ASKING(exchange, REPORT_COPIES, report_copies, &report->copies);
    exchange.request.shuffle = report->shuffle;
    struct sfs_wait wait = sfs_runtime_wait(report->runtime, report->wait);
    int result = sfs_region_check(&report->region, err);
    if (result == 0 && report->copies.n_sound + report->copies.n_damaged > 0)
        result = sfs_link_ask(report->link, &exchange, &wait, err);
    sfs_copy_report_free(report);
    return exchange.refusal == SFS__REFUSAL_KIND__NO_SHUFFLE ? 0 : result;
}

int sfs_copy_report_add(struct sfs_copy_report *report, uint64_t shuffle, uint64_t attempt,
                        enum sfs_health health, struct sfs_error *err)
{
    Sfs__ReportCopies *copies = &report->copies;
    if (shuffle != report->shuffle || copies->n_sound + copies->n_damaged == COPIES_PER_REPORT)
        SFS_TRY(sfs_copy_report_send(report, err));
    report->shuffle = shuffle;
    if (health == SFS_SOUND)
        SFS_PUSH(&report->region, copies->sound, copies->n_sound, attempt);
    else
        SFS_PUSH(&report->region, copies->damaged, copies->n_damaged, attempt);
    return 0;
}

int sfs_copy_report_check_object(struct sfs_copy_report *report, uint64_t shuffle, uint64_t object,
                                 struct sfs_error *err)
{
    SFS_AUTO(sfs_merged_head_free) struct sfs_merged_head head = {0};
    struct sfs_wait wait = sfs_runtime_wait(report->runtime, report->wait);
    struct sfs_table_id id = sfs_object_id(&report->runtime->bucket->volume, shuffle, object);
    if (sfs_read_merged_head(id, &head, &(bool){0}, &wait, err) == 0)
        return true;
    if (sfs_is_damage(err))
        return sfs_copy_report_add(report, shuffle, object, SFS_DAMAGED, err);
    err->code = err->code == EINTR ? EINTR : EIO;
    return -1;
}
