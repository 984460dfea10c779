#include "tracker/service/watching.h"

#include "tracker/sight/detail.h"
#include "tracker/sight/nodes.h"
#include "tracker/sight/shuffles.h"
#include "tracker/sight/tasks.h"

#define LONGEST_VITALS (64 * SFS_KIB) /* more than a node ever sends */

void sfs_keep_vitals(struct sfs_visit *visit)
{
    const Sfs__Vitals *told = visit->request->heartbeat->vitals;
    struct sfs_contact *contact = visit->contact;
    if (!told)
        return;
    SFS_AUTO_BUFFER struct sfs_buffer packed = {0};
    sfs_message_pack(&told->base, &packed);
    sfs_contact_forget_vitals(contact);
    contact->vitals_ms = contact->heard_ms;
    if (!packed.failed && packed.length <= LONGEST_VITALS)
        contact->vitals = sfs__vitals__unpack(NULL, packed.length, (const uint8_t *)packed.bytes);
}

int sfs_serve_watch(struct sfs_visit *visit)
{
    const Sfs__Watch *watch = visit->request->watch;
    const struct sfs_service *service = visit->service;
    struct sfs_lookout from = {visit->state, &service->leases, service->options.self, sfs_now_ms(),
                               visit->region};
    visit->must_be_durable = service->ledger.must_be_durable;
    Sfs__Sight sight = {SFS_IS(sight), .census = sfs_sight_census(&from)};
    sfs_sight_count_tasks(&from);
    if (watch->name[0] || watch->id) {
        const struct sfs_shuffle_state *shuffle =
            watch->id ? sfs_state_shuffle(visit->state, watch->id)
                      : sfs_state_shuffle_named(visit->state, watch->name);
        if (!shuffle)
            return SFS_REFUSE(&visit->refusal, NO_SHUFFLE, "there is no such shuffle");
        sight.detail = sfs_sight_detail(&from, shuffle);
    } else {
        sfs_sight_add_nodes(&from, watch->node_offset, &sight);
        if (!watch->only_nodes)
            sfs_sight_add_shuffles(&from, watch, &sight);
    }
    visit->reply->answer_case = SFS__REPLY__ANSWER_SIGHT;
    visit->reply->sight = SFS_KEEP(visit->region, sight);
    return 0;
}
