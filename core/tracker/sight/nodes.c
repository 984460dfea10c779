#include "tracker/sight/nodes.h"

enum { NODES_PER_PAGE = 100 };

struct entry {
    const struct sfs_member_state *member;
    bool is_well;
};

static bool is_shown(const struct sfs_member_state *member)
{
    return !sfs_is_object_store(member->id) &&
           (member->presence != SFS__PRESENCE__LEFT || member->copies > 0);
}

/* Returns whether the node is well. */
static bool count_node(const struct sfs_lookout *from, const struct sfs_member_state *member,
                       Sfs__Sight__Census *census)
{
    census->nodes++;
    if (member->duty == SFS__DUTY__DRAINED)
        return true;
    if (member->stopped || member->presence != SFS__PRESENCE__ALIVE) {
        *(member->stopped ? &census->stopped_nodes : &census->silent_nodes) += 1;
        return false;
    }
    const struct sfs_contact *contact = sfs_contact_with_vitals(from, member);
    if (!contact)
        return true;
    uint32_t before = census->broken_disks + census->full_disks;
    census->stored_bytes += contact->vitals->stored_bytes;
    for (size_t i = 0; i < contact->vitals->n_disks; i++) {
        census->broken_disks += contact->vitals->disks[i]->state != 0;
        census->full_disks += sfs_disk_vitals_are_full(contact->vitals->disks[i]);
    }
    return census->broken_disks + census->full_disks == before;
}

Sfs__Sight__Census *sfs_sight_census(const struct sfs_lookout *from)
{
    const struct sfs_state *state = from->state;
    Sfs__Sight__Census census = {SFS_IS(sight__census), .shuffles = HASH_COUNT(state->shuffles),
                                 .lost = state->lost, .under_replicated = state->under_replicated};
    for (const struct sfs_member_state *each = state->members; each; each = each->hh.next)
        if (is_shown(each))
            (void)count_node(from, each, &census);
    return SFS_KEEP(from->region, census);
}

static Sfs__Vitals *copy_without_work(const Sfs__Vitals *told, struct sfs_region *region)
{
    Sfs__Vitals vitals = *told;
    vitals.base = (Sfs__Vitals){SFS_IS(vitals)}.base;
    vitals.n_work = vitals.n_disks = 0;
    vitals.work = NULL;
    vitals.disks = NULL;
    for (size_t i = 0; i < told->n_disks; i++) {
        const Sfs__Vitals__Disk *each = told->disks[i];
        Sfs__Vitals__Disk disk = {SFS_IS(vitals__disk), .state = each->state, .size = each->size,
                                  .free = each->free,
                                  .trouble = sfs_region_text(region, each->trouble)};
        SFS_PUSH(region, vitals.disks, vitals.n_disks, SFS_KEEP(region, disk));
    }
    return SFS_KEEP(region, vitals);
}

static Sfs__Sight__Node *describe(const struct sfs_lookout *from,
                                  const struct sfs_member_state *state)
{
    struct sfs_region *region = from->region;
    const struct sfs_contact *contact = sfs_contact_find(from->leases, state->id);
    Sfs__Member member = {SFS_IS(member),
                          .id = state->id,
                          .address = sfs_region_text(region, state->address),
                          .presence = state->presence,
                          .protocol = state->protocol,
                          .stopped = state->stopped,
                          .zone = sfs_region_text(region, state->zone),
                          .duty = state->duty};
    Sfs__Sight__Node node = {SFS_IS(sight__node), .member = SFS_KEEP(region, member),
                             .is_tracker = state->id == from->self, .copies = state->copies,
                             .unheard_ms =
                                 contact ? (uint64_t)MAX(from->now_ms - contact->heard_ms, 0) : 0};
    for (const struct sfs_open_attempt *each = state->attempts; each; each = each->member_next)
        node.running++;
    if ((contact = sfs_contact_with_vitals(from, state))) {
        node.vitals = copy_without_work(contact->vitals, region);
        for (size_t i = 0; i < contact->vitals->n_work; i++)
            node.running += contact->vitals->work[i]->drafts;
    }
    return SFS_KEEP(region, node);
}

static int unwell_first(const void *first, const void *second)
{
    const struct entry *a = first, *b = second;
    return a->is_well - b->is_well ?: strverscmp(a->member->address, b->member->address) ?: (a->member->id > b->member->id) - (a->member->id < b->member->id);
}

void sfs_sight_add_nodes(const struct sfs_lookout *from, size_t offset, Sfs__Sight *sight)
{
    SFS_AUTO_FREE struct entry *entries =
        calloc(HASH_COUNT(from->state->members) + 1, sizeof *entries);
    if (!entries) {
        from->region->failed = true;
        return;
    }
    size_t count = 0;
    Sfs__Sight__Census unused = {SFS_IS(sight__census)};
    for (const struct sfs_member_state *each = from->state->members; each; each = each->hh.next)
        if (is_shown(each))
            entries[count++] = (struct entry){each, count_node(from, each, &unused)};
    qsort(entries, count, sizeof *entries, unwell_first);
    for (size_t i = offset; i < MIN(count, offset + NODES_PER_PAGE); i++)
        SFS_PUSH(from->region, sight->nodes, sight->n_nodes, describe(from, entries[i].member));
}
