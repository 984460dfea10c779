#include "fakes/recovery.h"

#include "tracker/apply.h"
#include "tracker/snapshot.h"

#define HOLDS(condition) SFS_TRY(check(condition, #condition, err))
#define SAME(field) HOLDS(live->field == loaded->field)

static int check(bool holds, const char *condition, struct sfs_error *err)
{
    return holds ? 0 : SFS_FAIL(err, EIO, "after a restart it is not so that %s", condition);
}

static bool same_field(ProtobufCBinaryData a, ProtobufCBinaryData b)
{
    return sfs_slice_equal(sfs_slice_of_field(a), sfs_slice_of_field(b));
}

static bool same_message(const ProtobufCMessage *a, const ProtobufCMessage *b)
{
    SFS_AUTO_BUFFER struct sfs_buffer left = {0};
    SFS_AUTO_BUFFER struct sfs_buffer right = {0};
    sfs_message_pack(a, &left);
    sfs_message_pack(b, &right);
    return sfs_slice_equal(sfs_buffer_slice(&left), sfs_buffer_slice(&right));
}

static int compare_members(const struct sfs_member_state *live,
                           const struct sfs_member_state *loaded, struct sfs_error *err)
{
    if (!loaded)
        return check(live->presence == SFS__PRESENCE__LEFT, "every member is there", err);
    SAME(incarnation);
    SAME(home);
    SAME(presence);
    SAME(protocol);
    SAME(stopped);
    SAME(copies);
    HOLDS(strcmp(live->address, loaded->address) == 0);
    return 0;
}

static int compare_attempts(const struct sfs_open_attempt *live,
                            const struct sfs_open_attempt *loaded, struct sfs_error *err)
{
    for (; live && loaded; live = live->next, loaded = loaded->next) {
        SAME(id);
        SAME(member->id);
        SAME(restates_closing);
        HOLDS(strcmp(live->map, loaded->map) == 0);
        HOLDS(loaded->may_commit == (live->may_commit || live->restates_closing));
        HOLDS(live->restates_closing || live->closing_sequence == loaded->closing_sequence);
    }
    return check(!live && !loaded, "the same attempts are open", err);
}

static int compare_notes(const struct sfs_note *live, const struct sfs_note *loaded,
                         struct sfs_error *err)
{
    for (; live && loaded; live = live->hh.next, loaded = loaded->hh.next) {
        SAME(time_ns);
        HOLDS(strcmp(live->map, loaded->map) == 0 && strcmp(live->text, loaded->text) == 0);
    }
    return check(!live && !loaded, "the notes are the same", err);
}

static int compare_maps(const struct sfs_name_table *live, const struct sfs_name_table *loaded,
                        struct sfs_error *err)
{
    SAME(count);
    struct sfs_name_cursor cursor = {live};
    struct sfs_slice value, other;
    for (const char *name; (name = sfs_name_cursor_next(&cursor, &value));)
        HOLDS(sfs_name_table_find(loaded, name, &other) && sfs_slice_equal(value, other));
    return 0;
}

static int compare_shuffles(const struct sfs_shuffle_state *live,
                            const struct sfs_shuffle_state *loaded, struct sfs_error *err)
{
    SAME(id);
    SAME(created_ns);
    SAME(user);
    SAME(group);
    SAME(stamp);
    SAME(lost);
    SAME(with_header);
    SAME(with_records);
    SAME(holder_count);
    SAME(header.fingerprint);
    HOLDS(strcmp(live->name, loaded->name) == 0);
    HOLDS(same_field(live->header.line, loaded->header.line));
    HOLDS(same_message(&live->settings.base, &loaded->settings.base));
    HOLDS(same_message(&live->progress.base, &loaded->progress.base));
    HOLDS(memcmp(live->lacking_key, loaded->lacking_key, sizeof live->lacking_key) == 0);
    SFS_TRY(compare_maps(&live->maps, &loaded->maps, err));
    SFS_TRY(compare_attempts(live->attempts, loaded->attempts, err));
    SFS_TRY(compare_notes(live->failures, loaded->failures, err));
    SFS_TRY(compare_notes(live->warnings, loaded->warnings, err));
    return compare_notes(live->last_error, loaded->last_error, err);
}

static int compare_states(const struct sfs_state *live, const struct sfs_state *loaded,
                          struct sfs_error *err)
{
    SAME(sequence);
    SAME(run_count);
    for (size_t i = 0; i < live->run_count; i++) {
        SAME(runs[i].id);
        SAME(runs[i].first_sequence);
        SAME(runs[i].lease_ms);
    }
    for (size_t i = 0; i < MIN(live->request_count, (size_t)SFS_REMEMBERED_REQUESTS); i++)
        HOLDS(sfs_state_has_done(loaded, live->requests[i]));
    for (const struct sfs_member_state *each = live->members; each; each = each->hh.next)
        SFS_TRY(compare_members(each, sfs_state_member(loaded, each->id), err));
    const struct sfs_shuffle_state *shuffle = live->shuffles, *twin = loaded->shuffles;
    for (; shuffle && twin; shuffle = shuffle->hh.next, twin = twin->hh.next)
        SFS_TRY(compare_shuffles(shuffle, twin, err));
    return check(!shuffle && !twin, "the same shuffles exist", err);
}

int check_recovery_from_log(const struct sfs_state *live, struct sfs_storage *storage,
                            struct sfs_error *err)
{
    SFS_AUTO(sfs_state_clear) struct sfs_state loaded = {0};
    SFS_TRY(storage->load(storage, sfs_replay, &loaded, err));
    return compare_states(live, &loaded, err);
}

static int compare_totals(const struct sfs_shuffle_state *live,
                          const struct sfs_shuffle_state *loaded, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer before = {0};
    SFS_AUTO_BUFFER struct sfs_buffer after = {0};
    if (sfs_state_encode_totals(live, &before))
        HOLDS(sfs_state_encode_totals(loaded, &after) &&
              sfs_slice_equal(sfs_buffer_slice(&before), sfs_buffer_slice(&after)));
    return 0;
}

/* Unlike the log, a snapshot also keeps the totals. */
int check_recovery_from_snapshot(const struct sfs_state *live, struct sfs_error *err)
{
    SFS_AUTO(sfs_state_clear) struct sfs_state loaded = {0};
    SFS_TRY(sfs_snapshot((void *)live, sfs_replay, &loaded, err));
    SFS_TRY(compare_states(live, &loaded, err));
    for (const struct sfs_shuffle_state *each = live->shuffles; each; each = each->hh.next)
        SFS_TRY(compare_totals(each, sfs_state_shuffle(&loaded, each->id), err));
    return 0;
}
