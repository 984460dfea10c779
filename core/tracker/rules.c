#include "tracker/rules.h"

#include "tracker/rules/copies.h"
#include "tracker/rules/maps.h"
#include "tracker/rules/objects.h"

static int decide_about_shuffle(const struct sfs_matter *at)
{
    const Sfs__Request *request = at->request;
    switch (request->operation_case) {
    case SFS__REQUEST__OPERATION_CONFIGURE:
        return sfs_decide_configure(at, request->configure);
    case SFS__REQUEST__OPERATION_FIX_SETTINGS:
        return sfs_rule_fix_settings(at, request->fix_settings->settings_version);
    case SFS__REQUEST__OPERATION_SET_PRIVACY:
        return sfs_decide_privacy(at, request->set_privacy);
    case SFS__REQUEST__OPERATION_SEAL:
        return sfs_decide_seal(at);
    case SFS__REQUEST__OPERATION_UNSEAL:
        return sfs_decide_unseal(at);
    case SFS__REQUEST__OPERATION_REMOVE:
        return sfs_decide_remove(at, request->remove);
    case SFS__REQUEST__OPERATION_BEGIN:
        return sfs_decide_begin(at, request->begin);
    case SFS__REQUEST__OPERATION_CLOSING:
        return sfs_decide_closing(at, request->closing);
    case SFS__REQUEST__OPERATION_COMMIT:
        return sfs_decide_commit(at, request->commit);
    case SFS__REQUEST__OPERATION_ADD_COPY:
        return sfs_decide_add_copy(at, request->add_copy);
    case SFS__REQUEST__OPERATION_ADD_OBJECT:
        return sfs_decide_add_object(at, request->add_object);
    case SFS__REQUEST__OPERATION_END:
        return sfs_decide_end(at, request->end);
    case SFS__REQUEST__OPERATION_FAIL_MAP:
        return sfs_decide_fail_map(at, request->fail_map);
    case SFS__REQUEST__OPERATION_REMOVE_MAP:
        return sfs_decide_remove_map(at, request->remove_map->map);
    case SFS__REQUEST__OPERATION_REPORT_COPIES:
        return sfs_decide_report(at, request->report_copies);
    case SFS__REQUEST__OPERATION_RECOUNT:
        return sfs_decide_recount(at, request->recount);
    default:
        return 0; /* it only asks */
    }
}

static int decide(struct sfs_matter *at)
{
    const Sfs__Request *request = at->request;
    switch (request->operation_case) {
    case SFS__REQUEST__OPERATION__NOT_SET:
        return SFS_REFUSE(at->refusal, MALFORMED,
                          "the tracker does not know this request; upgrade it first");
    case SFS__REQUEST__OPERATION_HEARTBEAT:
        return sfs_decide_heartbeat(at, request->heartbeat);
    case SFS__REQUEST__OPERATION_LEAVE:
        return sfs_decide_leave(at);
    case SFS__REQUEST__OPERATION_BEGIN_UPLOAD:
        return sfs_decide_begin_upload(at, request->begin_upload);
    case SFS__REQUEST__OPERATION_LIST_OLDEST:
    case SFS__REQUEST__OPERATION_LIST_OBJECTS:
    case SFS__REQUEST__OPERATION_LIST_SHUFFLES:
    case SFS__REQUEST__OPERATION_LIST_ASSIGNED:
    case SFS__REQUEST__OPERATION_LIST_WANTED:
        return 0;
    default:
        break;
    }
    at->shuffle = sfs_state_subject(at->state, request);
    if (request->operation_case == SFS__REQUEST__OPERATION_CREATE)
        return sfs_decide_create(at, request->create);
    if (!at->shuffle)
        return SFS_REFUSE(at->refusal, NO_SHUFFLE,
                          request->shuffle ? "the shuffle has been removed"
                                           : "there is no such shuffle");
    at->decision->shuffle = at->shuffle->id;
    return decide_about_shuffle(at);
}

int sfs_decide(const struct sfs_state *state, const Sfs__Request *request,
               struct sfs_occasion occasion, struct sfs_decision *decision,
               struct sfs_refusal *refusal)
{
    if (request->id && sfs_state_has_done(state, request->id))
        return 0;
    struct sfs_effects *effects = &decision->logged;
    SFS_TRY(
        decide(&(struct sfs_matter){state, request, NULL, occasion, decision, effects, refusal}));
    if (request->id && effects->change.n_effects > 0)
        SFS_PUSH(&effects->region, effects->change.requests, effects->change.n_requests,
                 request->id);
    return 0;
}
