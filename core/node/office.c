#include "node/office.h"

#include "etcd/storage.h"
#include "legacy/old_log.h"
#include "node/founding.h"
#include "tracker/journal.h"

#include <inttypes.h>

/* Takes the storage, where NULL stands for a failure to make it. */
static struct sfs_office *open_office(const struct sfs_runtime *runtime,
                                      struct sfs_service_options options, struct sfs_term *term,
                                      struct sfs_error *err)
{
    options.self = runtime->self;
    options.timeout_ms = runtime->timeout_ms;
    options.budget = runtime->budget;
    struct sfs_service *service = options.storage ? sfs_service_open(&options, err) : NULL;
    struct sfs_adapter *adapter = service ? sfs_adapter_new(service, err) : NULL;
    struct sfs_office *office = adapter ? sfs_calloc(1, sizeof *office, err) : NULL;
    if (office) {
        *office = (struct sfs_office){service, adapter, term};
        return office;
    }
    sfs_adapter_free(adapter);
    sfs_service_close(service);
    return NULL;
}

static int check_store_is_tracker(const struct sfs_store *store, struct sfs_error *err)
{
    uint64_t cluster = store->identity.cluster;
    if (cluster && cluster != store->identity.node)
        return SFS_FAIL(err, EXDEV,
                        "the store %s belongs to the cluster %016" PRIx64
                        "; give --join with its tracker or --etcd, or use a new store",
                        store->options.path, cluster);
    if (sfs_store_has_moved(store))
        return SFS_FAIL(err, EXDEV, "the tracker's state has moved from the store %s; give --etcd",
                        store->options.path);
    return 0;
}

struct sfs_office *sfs_office_open_local(const struct sfs_runtime *runtime, struct sfs_error *err)
{
    const struct sfs_store *store = runtime->store;
    if (check_store_is_tracker(store, err) < 0)
        return NULL;
    struct sfs_service_options options = {.is_new = !store->identity.cluster};
    if (sfs_old_log_upgrade(store->home->fd, err) == 0)
        options.storage = sfs_journal_new(store->home->fd, false, err);
    struct sfs_office *office = open_office(runtime, options, NULL, err);
    if (!office)
        sfs_error_prefix(err, "cannot open the store %s", store->options.path);
    return office;
}

struct sfs_office *sfs_office_open_elected(const struct sfs_runtime *runtime, struct sfs_etcd *etcd,
                                           struct sfs_term *term, struct sfs_error *err)
{
    struct sfs_service_options options = {0};
    if (sfs_founding_ensure(etcd, term, runtime->store, &options.cluster, err) < 0)
        return NULL;
    options.storage =
        sfs_etcd_storage_new(etcd, term, options.cluster, &runtime->store->scratch, err);
    struct sfs_office *office = open_office(runtime, options, term, err);
    if (!office)
        sfs_error_prefix(err, "cannot load %s", sfs_etcd_title(etcd));
    return office;
}

void sfs_office_close(struct sfs_office *office)
{
    if (!office)
        return;
    sfs_adapter_free(office->adapter);
    sfs_service_close(office->service);
    free(office);
}

int sfs_office_check(const struct sfs_office *office, struct sfs_error *err)
{
    if (office->term)
        SFS_TRY(sfs_term_check(office->term, err));
    return sfs_service_is_spent(office->service)
               ? SFS_FAIL(err, EIO, "the tracker could not store a change in etcd")
               : 0;
}

int sfs_office_call(const struct sfs_office *office, bool is_legacy, struct sfs_slice request,
                    struct sfs_buffer *reply, const struct sfs_wait *wait, struct sfs_error *err)
{
    struct sfs_tracker *tracker =
        is_legacy ? sfs_adapter_interface(office->adapter) : sfs_service_interface(office->service);
    SFS_TRY(tracker->call(tracker, request, reply, wait, err));
    return sfs_office_check(office, err);
}
