#include "tracker/sight/tasks.h"

enum { MOST_TASKS = 100, OVERDUE_MS = 3 * SFS_LONGEST_HOLD_MS };

/* Its strings are borrowed from the state. */
struct shortlist {
    Sfs__Task tasks[MOST_TASKS];
    size_t count;
};

/* False if it has ended since its node told of it. */
static bool bring_up_to_date(const struct sfs_lookout *from, const struct sfs_contact *contact,
                             const Sfs__Task *told, Sfs__Task *task)
{
    struct sfs_open_attempt *open = sfs_state_attempt(from->state, told->attempt);
    uint64_t since_ms = (uint64_t)MAX(from->now_ms - contact->vitals_ms, 0);
    bool is_overdue = since_ms > OVERDUE_MS;
    *task = (Sfs__Task){SFS_IS(task),
                        .attempt = told->attempt,
                        .name = open ? open->map : told->name,
                        .age_ms = told->age_ms + since_ms,
                        .idle_ms = told->idle_ms + (is_overdue ? since_ms : 0),
                        .bytes = told->bytes,
                        .rate = is_overdue ? 0 : told->rate,
                        .is_measured = true};
    return task->name[0];
}

static void count_work(const struct sfs_lookout *from, const struct sfs_contact *contact,
                       const Sfs__Vitals__Work *work)
{
    struct sfs_shuffle_state *shuffle = sfs_state_shuffle(from->state, work->shuffle);
    if (!shuffle)
        return;
    shuffle->running += work->drafts;
    shuffle->failed_drafts += work->failed_drafts;
    Sfs__Task task;
    for (size_t i = 0; i < work->n_tasks; i++)
        if (bring_up_to_date(from, contact, work->tasks[i], &task))
            shuffle->longest_idle_ms = MAX(shuffle->longest_idle_ms, task.idle_ms);
}

void sfs_sight_count_tasks(const struct sfs_lookout *from)
{
    for (struct sfs_shuffle_state *each = from->state->shuffles; each; each = each->hh.next)
        each->running = each->failed_drafts = each->longest_idle_ms = 0;
    for (const struct sfs_open_attempt *each = from->state->attempts; each; each = each->hh.next)
        each->shuffle->running++;
    for (const struct sfs_member_state *each = from->state->members; each; each = each->hh.next) {
        const struct sfs_contact *contact = sfs_contact_with_vitals(from, each);
        for (size_t i = 0; contact && i < contact->vitals->n_work; i++)
            count_work(from, contact, contact->vitals->work[i]);
    }
}

static bool comes_before(const Sfs__Task *a, const Sfs__Task *b)
{
    bool has_stalled = a->idle_ms >= SFS_STALLED_MS;
    return has_stalled != (b->idle_ms >= SFS_STALLED_MS) ? has_stalled : a->age_ms > b->age_ms;
}

static void offer(struct shortlist *list, Sfs__Task task, struct sfs_member_state *member)
{
    if (list->count == MOST_TASKS && !comes_before(&task, &list->tasks[MOST_TASKS - 1]))
        return;
    task.node = member->id;
    task.address = member->address;
    size_t place = list->count < MOST_TASKS ? list->count++ : MOST_TASKS - 1;
    for (; place > 0 && comes_before(&task, &list->tasks[place - 1]); place--)
        list->tasks[place] = list->tasks[place - 1];
    list->tasks[place] = task;
}

static bool is_listed(const struct shortlist *list, uint64_t attempt)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->tasks[i].attempt == attempt)
            return true;
    return false;
}

void sfs_sight_add_tasks(const struct sfs_lookout *from, const struct sfs_shuffle_state *shuffle,
                         Sfs__Sight__Detail *detail)
{
    struct shortlist list = {0};
    for (struct sfs_member_state *each = from->state->members; each; each = each->hh.next) {
        const struct sfs_contact *contact = sfs_contact_with_vitals(from, each);
        for (size_t i = 0; contact && i < contact->vitals->n_work; i++) {
            const Sfs__Vitals__Work *work = contact->vitals->work[i];
            if (work->shuffle != shuffle->id)
                continue;
            for (size_t j = 0; j < work->n_failures && detail->n_failures < SFS_MOST_NOTES; j++)
                SFS_PUSH(
                    from->region, detail->failures, detail->n_failures,
                    sfs_sight_note(work->failures[j]->map, work->failures[j]->text, from->region));
            Sfs__Task task;
            for (size_t j = 0; j < work->n_tasks; j++)
                if (bring_up_to_date(from, contact, work->tasks[j], &task))
                    offer(&list, task, each);
        }
    }
    for (struct sfs_open_attempt *each = shuffle->attempts; each && list.count < MOST_TASKS;
         each = each->next)
        if (!is_listed(&list, each->id))
            offer(&list, (Sfs__Task){SFS_IS(task), .attempt = each->id, .name = each->map},
                  each->member);
    for (Sfs__Task *task = list.tasks; task < list.tasks + list.count; task++) {
        task->name = sfs_region_text(from->region, task->name);
        task->address = sfs_region_text(from->region, task->address);
        SFS_PUSH(from->region, detail->tasks, detail->n_tasks, SFS_KEEP(from->region, *task));
    }
}
