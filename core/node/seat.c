#include "node/seat.h"

#include "base/log.h"
#include "net/remote.h"
#include "node/founding.h"
#include "node/office.h"

#include <stdio.h>

enum {
    LOOK_EVERY_MS = 100,
    LOOK_AFTER_FAILURE_MS = 1000, /* so that a node that cannot be the tracker lets others try */
    LONGEST_LOOK_MS = 3000,
    LAST_RESORT_MS = 2000, /* a node that is being drained stands only after such a vacancy */
    /* A tracker that answers is the tracker, so etcd is asked only after a silence this long. */
    SUSPICIOUS_SILENCE_MS = SFS_LONGEST_HOLD_MS + 250,
    SHORTEST_LEASE_SECONDS = 2,
    LONGEST_LEASE_SECONDS = 6
};

/* A node with --etcd passes a call on to the one that was elected, so that others may name any
 * such node in --join. That goes by a second path, which is not passed on, and so makes no circle.
 */
enum { OWN_DOOR, LEGACY_DOOR, ELECTED_DOOR, ELECTED_LEGACY_DOOR, DOORS };
static const char *const paths[DOORS] = {SFS_PATH_TRACKER, SFS_PATH_LEGACY_TRACKER,
                                         "/v2/elected/tracker", "/v1/elected/tracker"};

struct door {
    struct sfs_tracker tracker;
    struct sfs_seat *seat;
    bool is_legacy;
    const char *onward_path; /* NULL if a call ends here */
};

struct sfs_seat {
    struct sfs_runtime *runtime;
    struct sfs_http_client *client;
    struct sfs_keyring *keyring;
    struct sfs_etcd *etcd; /* NULL without --etcd */
    struct sfs_leader self;
    bool is_local;
    struct door doors[DOORS];
    pthread_t watcher;
    bool is_watching;
    atomic_bool is_candidate, is_leaving;
    atomic_bool yields_to_drain; /* a drain has been asked for since it was elected */
    _Atomic int64_t answered_ms; /* by a tracker elsewhere; 0 after a failure */
    int64_t vacant_since_ms;     /* 0 while there is a tracker; only the watcher uses it */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct sfs_office *office; /* NULL unless the tracker is here */
    size_t office_users;
    struct sfs_leader leader; /* as last heard of */
    int64_t last_term;
    uint64_t failovers;
    struct sfs_error trouble;
};

/* The office stays open until the end of the variable's scope. */
struct visit {
    struct sfs_seat *seat;
    struct sfs_office *office; /* NULL if the tracker is not here */
};

static struct visit begin_visit(struct sfs_seat *seat)
{
    SFS_LOCKED(&seat->lock);
    seat->office_users += seat->office != NULL;
    return (struct visit){seat, seat->office};
}

static void end_visit(struct visit *visit)
{
    struct sfs_seat *seat = visit->seat;
    SFS_LOCKED(&seat->lock);
    if (visit->office && --seat->office_users == 0 && !seat->office)
        pthread_cond_broadcast(&seat->changed);
}

#define VISIT(name, seat) SFS_AUTO(end_visit) struct visit name = begin_visit(seat)

/* By its address, since a copy of its store would have its id too. */
static bool is_self(const struct sfs_seat *seat, const struct sfs_leader *leader)
{
    return strcmp(leader->address, seat->self.address) == 0;
}

static bool is_draining(const struct sfs_seat *seat)
{
    return seat->runtime->duty != SFS__DUTY__SERVING;
}

/* A drained node may be destroyed, so it must not hear that from itself. */
static bool is_yielding(const struct sfs_seat *seat)
{
    return seat->yields_to_drain && is_draining(seat);
}

/* Calls */

struct errand {
    struct sfs_seat *seat;
    struct sfs_leader leader;
};

static bool is_deposed(void *context)
{
    struct errand *errand = context;
    SFS_LOCKED(&errand->seat->lock);
    return errand->seat->is_leaving || errand->seat->leader.term != errand->leader.term;
}

static int call_elsewhere(struct errand *errand, const char *path, struct sfs_slice request,
                          struct sfs_buffer *reply, const struct sfs_wait *wait,
                          struct sfs_error *err)
{
    struct sfs_seat *seat = errand->seat;
    /* A call that came over HTTP has no deadline. */
    struct sfs_wait bounded = wait->deadline_ms ? *wait : sfs_runtime_wait(seat->runtime, NULL);
    struct sfs_remote_tracker tracker = {seat->client, errand->leader.address, path, is_deposed,
                                         errand};
    int result = sfs_remote_tracker_call(&tracker, request, reply, &bounded, err);
    seat->answered_ms = result == 0 ? sfs_now_ms() : 0;
    return result;
}

/* What is wrong with etcd says more than the failure that followed from it. */
static int blame_etcd(struct sfs_seat *seat, struct sfs_error *err)
{
    SFS_LOCKED(&seat->lock);
    if (seat->trouble.code && !err->is_final) {
        *err = seat->trouble;
        err->code = EIO;
    }
    return -1;
}

static int call(struct sfs_tracker *tracker, struct sfs_slice request, struct sfs_buffer *reply,
                const struct sfs_wait *wait, struct sfs_error *err)
{
    const struct door *door = SFS_CONTAINER(tracker, struct door, tracker);
    struct sfs_seat *seat = door->seat;
    VISIT(visit, seat);
    if (visit.office && !is_yielding(seat))
        return sfs_office_call(visit.office, door->is_legacy, request, reply, wait, err);
    pthread_mutex_lock(&seat->lock);
    struct errand errand = {seat, seat->leader};
    pthread_mutex_unlock(&seat->lock);
    if (!door->onward_path)
        sfs_error_set(err, EIO, "it is not serving %s now", sfs_etcd_title(seat->etcd));
    else if (!errand.leader.address[0] || is_self(seat, &errand.leader))
        sfs_error_set(err, EIO,
                      "%s has no tracker; check --cluster, and that a node with --listen and "
                      "without --never-tracker is mounted",
                      sfs_etcd_title(seat->etcd));
    else if (call_elsewhere(&errand, door->onward_path, request, reply, wait, err) == 0)
        return 0;
    return blame_etcd(seat, err);
}

/* Watching etcd */

static bool is_leaving(void *seat)
{
    return ((struct sfs_seat *)seat)->is_leaving;
}

static void pause_watching(struct sfs_seat *seat, int64_t milliseconds)
{
    SFS_LOCKED(&seat->lock);
    if (!seat->is_leaving)
        sfs_cond_wait_ms(&seat->changed, &seat->lock, milliseconds);
}

/* NULL says that all is well. */
static void note_trouble(struct sfs_seat *seat, const struct sfs_error *trouble)
{
    SFS_LOCKED(&seat->lock);
    if (trouble && !seat->is_leaving &&
        (!seat->trouble.code || trouble->is_final != seat->trouble.is_final))
        sfs_log("%s", trouble->message);
    seat->trouble = trouble ? *trouble : (struct sfs_error){0};
}

static void note_leader(struct sfs_seat *seat, struct sfs_leader leader)
{
    SFS_LOCKED(&seat->lock);
    if (leader.term && leader.term != seat->leader.term)
        sfs_log("the tracker is %s", leader.address);
    seat->failovers += leader.term && seat->last_term && leader.term != seat->last_term;
    seat->last_term = leader.term ?: seat->last_term;
    seat->leader = leader;
    seat->vacant_since_ms = leader.term ? 0 : seat->vacant_since_ms ?: sfs_now_ms();
}

/* Returns when the term is over, and gives it up. */
static void serve_term(struct sfs_seat *seat, struct sfs_office *office)
{
    seat->yields_to_drain = !is_draining(seat);
    pthread_mutex_lock(&seat->lock);
    seat->office = office;
    pthread_mutex_unlock(&seat->lock);
    note_trouble(seat, NULL);
    struct sfs_error end = {0};
    while (!seat->is_leaving && !is_yielding(seat) && sfs_office_check(office, &end) == 0)
        pause_watching(seat, LOOK_EVERY_MS);
    if (end.code)
        note_trouble(seat, &end);

    pthread_mutex_lock(&seat->lock);
    seat->office = NULL;
    seat->leader = (struct sfs_leader){0};
    pthread_mutex_unlock(&seat->lock);
    sfs_service_stop_holding(office->service);
    sfs_term_resign(office->term);
    SFS_LOCKED(&seat->lock);
    while (seat->office_users > 0)
        pthread_cond_wait(&seat->changed, &seat->lock);
}

static int take_office(struct sfs_seat *seat, struct sfs_term *term, struct sfs_error *err)
{
    struct sfs_office *office = sfs_office_open_elected(seat->runtime, seat->etcd, term, err);
    int result = office ? 0 : -1;
    if (office)
        serve_term(seat, office);
    else
        sfs_term_resign(term);
    sfs_office_close(office);
    sfs_term_free(term);
    return result;
}

/* Finds the tracker, and seeks to be it if there is none. *term is NULL unless that succeeds. */
static int look(struct sfs_seat *seat, struct sfs_term **term, struct sfs_error *err)
{
    struct sfs_wait wait = {sfs_now_ms() + LONGEST_LOOK_MS, is_leaving, seat, .patient = true};
    struct sfs_leader leader;
    if (sfs_leader_find(seat->etcd, &leader, &wait, err) < 0)
        return err->is_final ? -1
                             : SFS_FAIL_WITHIN(err, "etcd is out of reach, or has lost its quorum");
    note_leader(seat, leader);
    if (leader.term || !seat->is_candidate ||
        (is_draining(seat) && sfs_now_ms() < seat->vacant_since_ms + LAST_RESORT_MS))
        return 0;
    uint64_t cluster;
    SFS_TRY(sfs_founding_check(seat->etcd, seat->runtime->store, true, &cluster, &wait, err));
    int64_t lease_seconds =
        MIN(MAX(seat->runtime->timeout_ms / 5000, SHORTEST_LEASE_SECONDS), LONGEST_LEASE_SECONDS);
    leader = seat->self;
    SFS_TRY(sfs_term_seek(seat->etcd, &leader, lease_seconds, term, &wait, err));
    note_leader(seat, leader);
    return 0;
}

static void *watch(void *context)
{
    struct sfs_seat *seat = context;
    while (!seat->is_leaving) {
        struct sfs_term *term = NULL;
        struct sfs_error err;
        bool tracker_answers = sfs_now_ms() - seat->answered_ms < SUSPICIOUS_SILENCE_MS;
        bool failed = !tracker_answers && look(seat, &term, &err) < 0;
        if (!term)
            note_trouble(seat, failed ? &err : NULL);
        else if ((failed = take_office(seat, term, &err) < 0))
            note_trouble(seat, &err);
        pause_watching(seat, failed && term ? LOOK_AFTER_FAILURE_MS : LOOK_EVERY_MS);
    }
    return NULL;
}

static int start_watching(struct sfs_seat *seat, const struct sfs_node_options *options,
                          struct sfs_error *err)
{
    if (!(seat->etcd = sfs_etcd_new(&options->etcd, seat->keyring, err)))
        return -1;
    seat->is_candidate = seat->self.address[0] && !options->never_tracker;
    struct sfs_wait wait = sfs_runtime_wait(seat->runtime, NULL);
    uint64_t cluster;
    SFS_TRY(sfs_founding_check(seat->etcd, seat->runtime->store, seat->is_candidate, &cluster,
                               &wait, err));
    SFS_TRY(sfs_thread_start(&seat->watcher, watch, seat, err));
    seat->is_watching = true;
    return 0;
}

/* A node told to join its own address is the tracker, so one command line serves every host. */
static bool is_tracker_for_good(const struct sfs_node_options *options, const char *address)
{
    return !options->join || strcmp(options->join, address) == 0 ||
           (options->listen && strcmp(options->join, options->listen) == 0);
}

static int start(struct sfs_seat *seat, const struct sfs_node_options *options,
                 struct sfs_error *err)
{
    bool uses_etcd = options->etcd.urls != NULL;
    const char *onward[DOORS] = {paths[uses_etcd ? ELECTED_DOOR : OWN_DOOR],
                                 paths[ELECTED_LEGACY_DOOR]};
    for (int i = 0; i < DOORS; i++)
        seat->doors[i] =
            (struct door){{call}, seat, i == LEGACY_DOOR || i == ELECTED_LEGACY_DOOR, onward[i]};
    if (uses_etcd)
        return start_watching(seat, options, err);
    if (!is_tracker_for_good(options, seat->self.address)) {
        (void)snprintf(seat->leader.address, sizeof seat->leader.address, "%s", options->join);
        return 0;
    }
    seat->is_local = true;
    seat->leader = seat->self;
    return (seat->office = sfs_office_open_local(seat->runtime, err)) ? 0 : -1;
}

struct sfs_seat *sfs_seat_new(const struct sfs_node_options *options, struct sfs_runtime *runtime,
                              struct sfs_http_client *client, struct sfs_keyring *keyring,
                              const char *address, struct sfs_error *err)
{
    struct sfs_seat *seat = sfs_calloc(1, sizeof *seat, err);
    if (!seat)
        return NULL;
    *seat = (struct sfs_seat){runtime,
                              client,
                              keyring,
                              .self.node = runtime->self,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
    (void)snprintf(seat->self.address, sizeof seat->self.address, "%s", address);
    if (start(seat, options, err) == 0)
        return seat;
    sfs_seat_free(seat);
    return NULL;
}

void sfs_seat_yield(struct sfs_seat *seat)
{
    seat->yields_to_drain = true;
}

void sfs_seat_stop_holding(struct sfs_seat *seat)
{
    seat->is_candidate = false;
    VISIT(visit, seat);
    if (visit.office)
        sfs_service_stop_holding(visit.office->service);
}

void sfs_seat_leave(struct sfs_seat *seat)
{
    if (!seat)
        return;
    sfs_seat_stop_holding(seat);
    pthread_mutex_lock(&seat->lock);
    seat->is_leaving = true;
    pthread_cond_broadcast(&seat->changed);
    pthread_mutex_unlock(&seat->lock);
    if (seat->is_watching)
        pthread_join(seat->watcher, NULL);
}

void sfs_seat_free(struct sfs_seat *seat)
{
    if (!seat)
        return;
    sfs_office_close(seat->office);
    sfs_etcd_free(seat->etcd);
    free(seat);
}

struct sfs_tracker *sfs_seat_tracker(struct sfs_seat *seat)
{
    return &seat->doors[OWN_DOOR].tracker;
}

bool sfs_seat_is_local(const struct sfs_seat *seat)
{
    return seat->is_local;
}

void sfs_seat_add_routes(struct sfs_seat *seat, struct sfs_server_options *server)
{
    _Static_assert(SFS_COUNT(server->trackers) >= DOORS, "each door has a route");
    int count = seat->etcd ? DOORS : seat->is_local ? ELECTED_DOOR : 0;
    for (int i = 0; i < count; i++)
        server->trackers[i] = (struct sfs_tracker_route){paths[i], &seat->doors[i].tracker};
}

void sfs_seat_tick(struct sfs_seat *seat)
{
    VISIT(visit, seat);
    if (visit.office)
        sfs_service_tick(visit.office->service);
}

void sfs_seat_tidy(struct sfs_seat *seat)
{
    VISIT(visit, seat);
    if (visit.office)
        sfs_service_tidy(visit.office->service);
}

void sfs_seat_describe(struct sfs_seat *seat, struct sfs_seat_status *status)
{
    VISIT(visit, seat);
    *status = (struct sfs_seat_status){0};
    struct sfs_error ended; /* which the watcher is about to note */
    if (visit.office && (status->is_here = sfs_office_check(visit.office, &ended) == 0))
        status->counts = sfs_service_count(visit.office->service);
    SFS_LOCKED(&seat->lock);
    status->trouble = seat->trouble;
    status->failovers = seat->failovers;
    if (is_self(seat, &seat->leader) && !status->is_here)
        return;
    status->node = seat->leader.node;
    memcpy(status->address, seat->leader.address, sizeof status->address);
}
