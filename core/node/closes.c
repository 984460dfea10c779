#include "node/closes.h"

struct close {
    uint64_t attempt, number;
};

static struct sfs_closable *find(const struct sfs_closes *closes, uint64_t attempt)
{
    struct sfs_closable *file;
    HASH_FIND(hh, closes->by_attempt, &attempt, sizeof attempt, file);
    return file;
}

int sfs_closes_add(struct sfs_closes *closes, struct sfs_closable *file, struct sfs_error *err)
{
    SFS_LOCKED(&closes->lock);
    HASH_ADD(hh, closes->by_attempt, attempt, sizeof file->attempt, file);
    return SFS_HASH_ADDED(file) ? 0 : SFS_FAIL_MEMORY(err);
}

void sfs_closes_remove(struct sfs_closes *closes, struct sfs_closable *file)
{
    SFS_LOCKED(&closes->lock);
    if (find(closes, file->attempt) != file)
        return;
    HASH_DEL(closes->by_attempt, file);
    pthread_cond_broadcast(&closes->changed);
}

static Sfs__Closing no_news(void)
{
    return (Sfs__Closing){SFS_IS(closing)};
}

static Sfs__Closing news_of(struct sfs_closable *file)
{
    file->announced = file->awaited = false;
    return (Sfs__Closing){SFS_IS(closing), .attempt = file->attempt, .sequence = ++file->sequence,
                          .may_commit = file->closed};
}

uint64_t sfs_closes_note(struct sfs_closes *closes, struct sfs_closable *file, bool is_empty,
                         Sfs__Closing *news)
{
    SFS_LOCKED(&closes->lock);
    file->closed = true;
    file->was_empty = is_empty;
    /* Fresh news also tells those who wait on the close before that it was not the last. */
    *news = file->announced ? no_news() : news_of(file);
    pthread_cond_broadcast(&closes->changed);
    return ++file->closes;
}

void sfs_closes_note_announced(struct sfs_closes *closes, struct sfs_closable *file,
                               uint64_t sequence)
{
    SFS_LOCKED(&closes->lock);
    file->announced = sequence == file->sequence && !file->awaited;
}

void sfs_closes_note_open(struct sfs_closes *closes, struct sfs_closable *file, uint64_t close,
                          Sfs__Closing *news)
{
    SFS_LOCKED(&closes->lock);
    *news = no_news();
    if (close != file->closes)
        return;
    file->closed = false;
    if (file->awaited)
        *news = news_of(file);
    pthread_cond_broadcast(&closes->changed);
}

void sfs_closes_review(struct sfs_closes *closes, const Sfs__News__OpenAttempt *open,
                       Sfs__Closing *news)
{
    SFS_LOCKED(&closes->lock);
    struct sfs_closable *file = find(closes, open->id);
    *news = file && !file->closed ? news_of(file) : no_news();
    if (file && file->closed && open->awaited) {
        file->awaited = true;
        file->announced = false;
    }
}

void sfs_closes_doubt(struct sfs_closes *closes, struct sfs_closable *file)
{
    SFS_LOCKED(&closes->lock);
    for (struct sfs_closable *each = file ?: closes->by_attempt; each;
         each = file ? NULL : each->hh.next)
        each->announced = false;
}

static bool matches(const struct sfs_closable *file, struct sfs_close_filter filter)
{
    return file->closed && (!filter.shuffle || file->shuffle == filter.shuffle) &&
           (!filter.map || strcmp(file->map, filter.map) == 0) &&
           !(filter.skips_empty && file->was_empty);
}

static bool is_undecided(const struct sfs_closes *closes, struct close close)
{
    const struct sfs_closable *file = find(closes, close.attempt);
    return file && file->closed && file->closes == close.number;
}

int sfs_closes_await(struct sfs_closes *closes, struct sfs_close_filter filter,
                     const struct sfs_wait *wait, struct sfs_error *err)
{
    SFS_AUTO_FREE struct close *awaited = NULL;
    size_t count = 0, capacity = 0;
    SFS_LOCKED(&closes->lock);
    for (const struct sfs_closable *file = closes->by_attempt; file; file = file->hh.next)
        if (matches(file, filter)) {
            SFS_TRY(SFS_GROW(awaited, capacity, count, err));
            awaited[count++] = (struct close){file->attempt, file->closes};
        }
    for (; count > 0; count--)
        while (is_undecided(closes, awaited[count - 1])) {
            SFS_TRY(sfs_wait_check(wait, "a closed map to commit", err));
            sfs_cond_wait_ms(&closes->changed, &closes->lock, SFS_WAIT_SLICE_MS);
        }
    return 0;
}
