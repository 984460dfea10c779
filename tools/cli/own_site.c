#include "command.h"
#include "site.h"

#include "api/direct_reader.h"
#include "node/shuffles.h"
#include "node/totals.h"

struct own_site {
    struct sfs_site site;
    struct sfs_node *node;
};

/* What each call needs. */
struct visit {
    struct sfs_node *node;
    struct sfs_attempts *attempts;
    struct sfs_wait wait;
    struct sfs_shuffle *shuffle; /* NULL if it could not be opened */
};

static struct sfs_node *node_of(struct sfs_site *site)
{
    return SFS_CONTAINER(site, struct own_site, site)->node;
}

static struct sfs_wait patient_wait(struct sfs_node *node)
{
    return sfs_runtime_wait(sfs_node_runtime(node), NULL);
}

static struct visit begin_visit(struct sfs_site *site, struct sfs_error *err)
{
    struct sfs_node *node = node_of(site);
    struct visit visit = {node, sfs_node_attempts(node), patient_wait(node)};
    visit.shuffle = sfs_shuffle_open(sfs_node_catalog(node), site->shuffle, &visit.wait, err);
    return visit;
}

static void end_visit(struct visit *visit)
{
    if (visit->shuffle)
        sfs_shuffle_release(visit->shuffle);
}

static int create(struct sfs_site *site, struct sfs_slice settings, struct sfs_error *err)
{
    struct sfs_wait wait = patient_wait(node_of(site));
    SFS_AUTO_SHUFFLE struct sfs_shuffle *shuffle =
        sfs_shuffle_create(sfs_node_catalog(node_of(site)), site->shuffle, settings,
                           (struct sfs_owner){geteuid(), getegid()}, true, &wait, err);
    return shuffle ? 0 : -1;
}

static int remove_shuffle(struct sfs_site *site, struct sfs_error *err)
{
    SFS_AUTO(end_visit) struct visit visit = begin_visit(site, err);
    return visit.shuffle
               ? sfs_shuffle_remove(visit.attempts, visit.shuffle, false, &visit.wait, err)
               : -1;
}

static int print_settings(struct sfs_site *site, struct sfs_buffer *out, struct sfs_error *err)
{
    SFS_AUTO(end_visit) struct visit visit = begin_visit(site, err);
    return visit.shuffle ? sfs_shuffle_print_settings(visit.shuffle, out, &visit.wait, err) : -1;
}

static int has_map(struct sfs_site *site, const char *map, struct sfs_error *err)
{
    SFS_AUTO(end_visit) struct visit visit = begin_visit(site, err);
    struct sfs_map_facts facts;
    if (!visit.shuffle ||
        sfs_map_settle(visit.attempts, visit.shuffle, map, &facts, &visit.wait, err) < 0)
        return -1;
    return facts.committed && !facts.lost;
}

struct writing {
    struct sfs_node *node;
    struct sfs_attempt *attempt;
};

static int write_records(void *context, struct sfs_slice bytes, struct sfs_error *err)
{
    const struct writing *writing = context;
    struct sfs_wait wait = patient_wait(writing->node);
    return sfs_attempt_write(writing->attempt, SFS_APPEND, bytes, &wait, err);
}

static int write_map(struct sfs_site *site, const char *map, struct sfs_spring records,
                     struct sfs_error *err)
{
    SFS_AUTO(end_visit) struct visit visit = begin_visit(site, err);
    struct sfs_attempt_options options = {SFS_ON_CALL, map};
    SFS_AUTO_ATTEMPT struct sfs_attempt *attempt =
        visit.shuffle ? sfs_attempt_begin(visit.attempts, visit.shuffle, options, &visit.wait, err)
                      : NULL;
    if (!attempt)
        return -1;
    int result = sfs_pour(
        records, (struct sfs_sink){write_records, &(struct writing){visit.node, attempt}}, err);
    visit.wait = patient_wait(visit.node);
    if (result == 0 && (result = sfs_attempt_commit(attempt, NULL, &visit.wait, err)) == 0)
        sfs_warn_of_map(map, sfs_attempt_warnings(attempt));
    sfs_attempt_abort(attempt, NULL);
    return result;
}

static int remove_map(struct sfs_site *site, const char *map, struct sfs_error *err)
{
    SFS_AUTO(end_visit) struct visit visit = begin_visit(site, err);
    return visit.shuffle
               ? sfs_shuffle_remove_map(visit.attempts, visit.shuffle, map, &visit.wait, err)
               : -1;
}

static int check_ready(struct sfs_site *site, struct sfs_error *err)
{
    SFS_AUTO(end_visit) struct visit visit = begin_visit(site, err);
    return visit.shuffle
               ? sfs_shuffle_await(visit.attempts, visit.shuffle, sfs_now_ms(), &visit.wait, err)
               : -1;
}

static int list_partitions(struct sfs_site *site, bool *listed, size_t count, struct sfs_error *err)
{
    SFS_AUTO(end_visit) struct visit visit = begin_visit(site, err);
    SFS_AUTO_TOTALS struct sfs_totals *totals =
        visit.shuffle
            ? sfs_totals_get(sfs_node_reading(visit.node), visit.shuffle, true, &visit.wait, err)
            : NULL;
    if (!totals)
        return -1;
    struct sfs_summary summary = sfs_shuffle_summary(visit.shuffle);
    if (!totals->exact || count != summary.partitions)
        return SFS_FAIL(err, EIO, "the sizes of the partitions cannot be told");
    bool has_records = false;
    for (uint32_t i = 0; i < count; i++) {
        listed[i] = summary.list_empty || sfs_totals_bytes(totals, i) > 0;
        has_records |= listed[i];
    }
    listed[0] |= !has_records;
    return 0;
}

static int read_partition(struct sfs_site *site, uint32_t partition, struct sfs_sink sink,
                          struct sfs_error *err)
{
    return sfs_direct_pour(node_of(site), site->shuffle, partition, sink, err);
}

static void close_site(struct sfs_site *site)
{
    sfs_node_stop(node_of(site));
    free(SFS_CONTAINER(site, struct own_site, site));
}

struct sfs_site *sfs_site_of_own_node(const struct sfs_node_options *options, struct sfs_error *err)
{
    static const struct sfs_site_kind kind = {.create = create,
                                              .remove = remove_shuffle,
                                              .print_settings = print_settings,
                                              .has_map = has_map,
                                              .write_map = write_map,
                                              .remove_map = remove_map,
                                              .check_ready = check_ready,
                                              .list_partitions = list_partitions,
                                              .read_partition = read_partition,
                                              .close = close_site};
    struct own_site *own = sfs_calloc(1, sizeof *own, err);
    if (own && (own->node = sfs_node_start(options, err))) {
        own->site.kind = &kind;
        return &own->site;
    }
    free(own);
    return NULL;
}
