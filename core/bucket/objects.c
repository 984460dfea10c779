#include "bucket/objects.h"

#include "store/blocks.h"
#include "store/files.h"

/* For one request, and for all together. Each holds a buffer and a connection. */
enum { MOST_HELPERS = 15, MOST_READERS = 32 };

/* A request whose pieces have been put in order of object. */
struct visit {
    struct sfs_objects *objects;
    enum sfs_block_operation operation;
    struct sfs_block_request *request;
    struct sfs_piece *pieces;
    size_t *places; /* of each in the request */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t next, helpers_running;
    struct sfs_error failure;
};

struct helper {
    struct sfs_task task;
    struct visit *visit;
};

static int by_object(const void *a, const void *b, void *pieces)
{
    size_t left = *(const size_t *)a, right = *(const size_t *)b;
    uint64_t left_object = ((const struct sfs_piece *)pieces)[left].attempt,
             right_object = ((const struct sfs_piece *)pieces)[right].attempt;
    if (left_object != right_object)
        return left_object < right_object ? -1 : 1;
    return (left > right) - (left < right);
}

/* The pieces of the next object. None are left after a failure. */
static size_t take_object(struct visit *visit, size_t *first)
{
    SFS_LOCKED(&visit->lock);
    *first = visit->next;
    while (!visit->failure.code && visit->next < visit->request->count &&
           visit->pieces[visit->next].attempt == visit->pieces[*first].attempt)
        visit->next++;
    return visit->next - *first;
}

static void note_failure(struct visit *visit, size_t piece, const struct sfs_error *err)
{
    struct sfs_block_request *request = visit->request;
    if (sfs_is_damage(err))
        sfs_read_ahead_forget(&visit->objects->bucket->ahead);
    SFS_LOCKED(&visit->lock);
    /* Bytes can be spoiled on the way, but hardly twice. */
    request->pieces[visit->places[piece]].is_damaged = request->suspicious && sfs_is_damage(err);
    if (visit->failure.code)
        return;
    visit->failure = *err;
    visit->failure.is_final &= !sfs_is_damage(err) || request->suspicious;
    request->culprit = visit->places[piece];
}

static void read_objects(struct visit *visit)
{
    struct sfs_objects *objects = visit->objects;
    const struct sfs_block_request *whole = visit->request;
    for (size_t first, count; (count = take_object(visit, &first));) {
        /* Time spent on the objects before it is not this one's. */
        struct sfs_wait wait = *whole->wait;
        if (first > 0 && wait.patient)
            wait = sfs_wait_renewed(&wait, objects->bucket->uploads.timeout_ms);
        struct sfs_block_request part = {.shuffle = whole->shuffle,
                                         .codec = whole->codec,
                                         .pieces = visit->pieces + first,
                                         .count = count,
                                         .wait = &wait,
                                         .sizes = whole->sizes};
        struct sfs_error err;
        if (sfs_blocks_run(objects->store, &objects->bucket->volume, visit->operation, &part,
                           &err) < 0)
            note_failure(visit, first, &err);
    }
}

static void help(struct sfs_task *task)
{
    struct visit *visit = SFS_CONTAINER(task, struct helper, task)->visit;
    read_objects(visit);
    SFS_LOCKED(&visit->lock);
    visit->helpers_running--;
    pthread_cond_broadcast(&visit->changed);
}

static void read_side_by_side(struct visit *visit)
{
    size_t count = 0, withdrawn = 0;
    for (size_t i = 1; i < visit->request->count && count < MOST_HELPERS; i++)
        count += visit->pieces[i].attempt != visit->pieces[i - 1].attempt;
    visit->helpers_running = count;
    struct helper helpers[MOST_HELPERS];
    for (size_t i = 0; i < count; i++) {
        helpers[i] = (struct helper){{help}, visit};
        sfs_pool_submit(visit->objects->readers, &helpers[i].task);
    }
    read_objects(visit);
    for (size_t i = 0; i < count; i++)
        withdrawn += sfs_pool_withdraw(visit->objects->readers, &helpers[i].task);
    SFS_LOCKED(&visit->lock);
    while (visit->helpers_running > withdrawn)
        pthread_cond_wait(&visit->changed, &visit->lock);
}

static int run(struct sfs_block_source *source, enum sfs_block_operation operation,
               struct sfs_block_request *request, struct sfs_error *err)
{
    struct sfs_objects *objects = SFS_CONTAINER(source, struct sfs_objects, blocks);
    if (!objects->bucket || objects->bucket->id != request->node) {
        char location[SFS_ADDRESS_SIZE];
        (void)objects->find_peer(objects->context, request->node, location);
        return SFS_FAIL_FINALLY(
            err, EIO, "it is in an object store; mount this node with --object-store %s", location);
    }
    size_t count = request->count;
    SFS_AUTO_FREE size_t *places = sfs_calloc(count, sizeof *places, err);
    SFS_AUTO_FREE struct sfs_piece *pieces = sfs_calloc(count, sizeof *pieces, err);
    if (!places || !pieces)
        return -1;
    for (size_t i = 0; i < count; i++)
        places[i] = i;
    qsort_r(places, count, sizeof *places, by_object, request->pieces);
    for (size_t i = 0; i < count; i++)
        pieces[i] = request->pieces[places[i]];
    if (request->wait->before_waiting)
        request->wait->before_waiting();
    struct visit visit = {objects,
                          operation,
                          request,
                          pieces,
                          places,
                          PTHREAD_MUTEX_INITIALIZER,
                          PTHREAD_COND_INITIALIZER};
    read_side_by_side(&visit);
    for (size_t i = 0; i < count; i++)
        request->pieces[places[i]].length = pieces[i].length;
    if (visit.failure.code)
        *err = visit.failure;
    return visit.failure.code ? -1 : 0;
}

int sfs_objects_open(struct sfs_objects *objects, struct sfs_error *err)
{
    objects->blocks.run = run;
    return (objects->readers = sfs_pool_new(MOST_READERS, err)) ? 0 : -1;
}

void sfs_objects_close(struct sfs_objects *objects)
{
    sfs_pool_free(SFS_TAKE(objects->readers));
}
