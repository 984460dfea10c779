#include "tracker/answers.h"

#include "messages/map_page.h"
#include "model/object_id.h"
#include "tracker/effects.h"
#include "tracker/placement.h"

enum { WANTED_PER_PAGE = 256, OLDEST_PER_PAGE = 64 };

#define ANSWER(reply, region, KIND, field)                                                         \
    ((reply)->answer_case = SFS__REPLY__ANSWER_##KIND, (reply)->field = SFS_KEEP(region, field))

/* Versions mean something only within one run. */
static uint64_t known(const struct sfs_state *state, const Sfs__Request *request, uint64_t version)
{
    return request->seen && request->seen->run == state->run_count ? version : 0;
}

void sfs_answer_members(const struct sfs_state *state, const Sfs__Request *request,
                        Sfs__Reply *reply, struct sfs_region *region)
{
    uint64_t since = known(state, request, request->members_known);
    if (since >= state->members_changed_at)
        return;
    Sfs__Members members = {SFS_IS(members), .version = state->members_changed_at,
                            .whole = since == 0 || since < state->members_forgotten_at};
    for (const struct sfs_member_state *each = state->members; each; each = each->hh.next) {
        if (members.whole ? each->presence == SFS__PRESENCE__LEFT : each->changed_at <= since)
            continue;
        Sfs__Member member = {SFS_IS(member),
                              .id = each->id,
                              .address = sfs_region_text(region, each->address),
                              .presence = each->presence,
                              .protocol = each->protocol,
                              .zone = sfs_region_text(region, each->zone),
                              .duty = each->duty,
                              .stopped = each->stopped,
                              .object_store = each->object_store};
        SFS_PUSH(region, members.members, members.n_members, SFS_KEEP(region, member));
    }
    reply->members = SFS_KEEP(region, members);
}

static uint32_t absent_keys(const struct sfs_shuffle_state *shuffle)
{
    uint32_t absent = 0;
    for (size_t i = 0; shuffle->with_records > 0 && i < SFS_MAX_FIELDS; i++)
        absent |= (uint32_t)(shuffle->lacking_key[i] == shuffle->with_records) << i;
    return absent;
}

static ProtobufCBinaryData copy_if(bool wanted, struct sfs_region *region,
                                   ProtobufCBinaryData bytes)
{
    return wanted ? sfs_field_copy(region, sfs_slice_of_field(bytes)) : (ProtobufCBinaryData){0};
}

void sfs_answer_summary(const struct sfs_state *state, const struct sfs_shuffle_state *shuffle,
                        const Sfs__Request *request, Sfs__Reply *reply, struct sfs_region *region)
{
    Sfs__Summary summary = {SFS_IS(summary),
                            .id = shuffle->id,
                            .has_settings_text = known(state, request, request->settings_known) !=
                                                 shuffle->settings.version,
                            .has_header_line = known(state, request, request->header_known) !=
                                               shuffle->header_changed_at,
                            .header_version = shuffle->header_changed_at,
                            .committed = (uint32_t)shuffle->maps.count,
                            .lost = shuffle->lost,
                            .stamp = shuffle->stamp,
                            .placement = shuffle->placement_changed_at,
                            .absent_keys = absent_keys(shuffle),
                            .under_replicated = shuffle->under_replicated};
    Sfs__Shuffle made = sfs_shuffle_message(shuffle);
    Sfs__Progress progress = shuffle->progress;
    Sfs__Settings settings = shuffle->settings;
    Sfs__Header header = shuffle->header;
    made.name = sfs_region_text(region, made.name);
    settings.text = copy_if(summary.has_settings_text, region, settings.text);
    header.line = copy_if(summary.has_header_line, region, header.line);
    summary.shuffle = SFS_KEEP(region, made);
    summary.progress = SFS_KEEP(region, progress);
    summary.settings = SFS_KEEP(region, settings);
    summary.header = SFS_KEEP(region, header);
    reply->summary = SFS_KEEP(region, summary);
}

static void list_shuffles(const struct sfs_state *state, Sfs__Reply *reply,
                          struct sfs_region *region)
{
    Sfs__Shuffles shuffles = {SFS_IS(shuffles)};
    for (const struct sfs_shuffle_state *each = state->shuffles; each; each = each->hh.next) {
        Sfs__Shuffles__Entry entry = {SFS_IS(shuffles__entry), .id = each->id,
                                      .name = sfs_region_text(region, each->name)};
        SFS_PUSH(region, shuffles.entries, shuffles.n_entries, SFS_KEEP(region, entry));
    }
    ANSWER(reply, region, SHUFFLES, shuffles);
}

/* Sound copies fill the array from its start, and damaged ones from its end. */
static Sfs__Assignment__OfShuffle *assign(const struct sfs_shuffle_state *shuffle,
                                          const struct sfs_holder *holder,
                                          struct sfs_region *region)
{
    uint64_t *attempts = sfs_region_alloc(region, holder->copies * sizeof *attempts);
    if (!attempts)
        return NULL;
    Sfs__Assignment__OfShuffle assigned = {SFS_IS(assignment__of_shuffle), .shuffle = shuffle->id,
                                           .sound = attempts, .user = shuffle->user};
    struct sfs_name_cursor cursor = {&shuffle->maps};
    for (struct sfs_map map; sfs_map_table_next(&cursor, &map);)
        for (const struct sfs_copy *copy = map.copies; copy < map.copies + map.copy_count; copy++)
            if (copy->node == holder->node)
                attempts[copy->health == SFS_DAMAGED ? holder->copies - ++assigned.n_damaged
                                                     : assigned.n_sound++] = copy->attempt;
    assigned.damaged = attempts + assigned.n_sound;
    return SFS_KEEP(region, assigned);
}

static Sfs__Assignment assignment_of(const struct sfs_state *state, uint64_t node,
                                     struct sfs_region *region)
{
    Sfs__Assignment assignment = {SFS_IS(assignment)};
    for (const struct sfs_shuffle_state *each = state->shuffles; each; each = each->hh.next) {
        const struct sfs_holder *holder = sfs_state_holder(each, node);
        if (holder)
            SFS_PUSH(region, assignment.shuffles, assignment.n_shuffles,
                     assign(each, holder, region));
    }
    return assignment;
}

static void list_objects(const struct sfs_state *state, uint64_t node, Sfs__Reply *reply,
                         struct sfs_region *region)
{
    Sfs__Assignment assignment =
        assignment_of(state, sfs_state_member(state, node)->object_store, region);
    for (const struct sfs_member_state *each = state->members; each; each = each->hh.next)
        for (size_t i = 0; i < each->upload_count; i++)
            SFS_PUSH(region, assignment.open_attempts, assignment.n_open_attempts,
                     each->uploads[i].object);
    for (const struct sfs_run *run = state->runs; run < state->runs + state->run_count; run++) {
        uint64_t last =
            run + 1 < state->runs + state->run_count ? run[1].first_sequence - 1 : state->sequence;
        SFS_PUSH(region, assignment.horizons, assignment.n_horizons,
                 sfs_object_horizon(run->id, last - run->first_sequence));
    }
    ANSWER(reply, region, ASSIGNMENT, assignment);
}

static void list_assigned(const struct sfs_state *state, uint64_t node, Sfs__Reply *reply,
                          struct sfs_region *region)
{
    Sfs__Assignment assignment = assignment_of(state, node, region);
    for (const struct sfs_open_attempt *each = sfs_state_member(state, node)->attempts; each;
         each = each->member_next)
        SFS_PUSH(region, assignment.open_attempts, assignment.n_open_attempts, each->id);
    for (const struct sfs_open_attempt *each = state->attempts; each; each = each->hh.next)
        for (size_t i = 0; i < each->staged_count; i++)
            if (each->staged[i].node == node)
                SFS_PUSH(region, assignment.open_attempts, assignment.n_open_attempts,
                         each->staged[i].attempt);
    ANSWER(reply, region, ASSIGNMENT, assignment);
}

static Sfs__Wanted wanted_of(const struct sfs_shuffle_state *shuffle)
{
    return (Sfs__Wanted){SFS_IS(wanted),
                         .shuffle = shuffle->id,
                         .sync = shuffle->settings.sync,
                         .user = shuffle->user,
                         .quota = shuffle->settings.quota,
                         .needs_object = shuffle->settings.needs_object};
}

static void list_wanted(const struct sfs_state *state, const Sfs__Request *request,
                        Sfs__Reply *reply, struct sfs_region *region)
{
    const Sfs__ListWanted *list = request->list_wanted;
    const struct sfs_shuffle_state *resumed = sfs_state_shuffle(state, list->after_shuffle);
    Sfs__Wanted wanted = {SFS_IS(wanted)};
    for (const struct sfs_shuffle_state *each = resumed ?: state->shuffles;
         each && wanted.n_maps == 0; each = each->hh.next) {
        if (each->wanted == 0 || !sfs_state_holder(each, request->node))
            continue;
        wanted = wanted_of(each);
        struct sfs_name_cursor cursor =
            sfs_name_table_after(&each->maps, each == resumed ? list->after_map : "");
        for (struct sfs_map map;
             wanted.n_maps < WANTED_PER_PAGE && sfs_map_table_next(&cursor, &map);) {
            const struct sfs_member_state *source = sfs_placement_of(state, each, map).source;
            if (!source || source->id != request->node)
                continue;
            sfs_state_locate(state, &map);
            SFS_PUSH(region, wanted.maps, wanted.n_maps, sfs_map_message(region, &map));
        }
    }
    ANSWER(reply, region, WANTED, wanted);
}

static bool has_sound_copy_on(const struct sfs_map *map, uint64_t node)
{
    const struct sfs_copy *best = sfs_map_best_copy(map, node);
    return best->node == node && best->health == SFS_SOUND;
}

/* Fills `oldest`, oldest first, with at most `room` of the node's maps, and returns their number.
 */
static size_t find_oldest(const struct sfs_shuffle_state *shuffle, uint64_t node,
                          struct sfs_map *oldest, size_t room)
{
    size_t count = 0;
    struct sfs_name_cursor cursor = {&shuffle->maps};
    for (struct sfs_map map; sfs_map_table_next(&cursor, &map);) {
        if (!has_sound_copy_on(&map, node) ||
            (count == room && map.committed_ns >= oldest[room - 1].committed_ns))
            continue;
        size_t place = count < room ? count++ : room - 1;
        for (; place > 0 && oldest[place - 1].committed_ns > map.committed_ns; place--)
            oldest[place] = oldest[place - 1];
        oldest[place] = map;
    }
    return count;
}

/* Of the shuffle that has the node's oldest map. */
static void list_oldest(const struct sfs_state *state, uint64_t node, Sfs__Reply *reply,
                        struct sfs_region *region)
{
    struct sfs_map maps[OLDEST_PER_PAGE];
    const struct sfs_shuffle_state *shuffle = NULL;
    uint64_t oldest_ns = UINT64_MAX;
    for (const struct sfs_shuffle_state *each = state->shuffles; each; each = each->hh.next)
        if (sfs_state_holder(each, node) && find_oldest(each, node, maps, 1) &&
            maps->committed_ns < oldest_ns) {
            shuffle = each;
            oldest_ns = maps->committed_ns;
        }
    Sfs__Wanted wanted = shuffle ? wanted_of(shuffle) : (Sfs__Wanted){SFS_IS(wanted)};
    for (size_t i = 0, count = shuffle ? find_oldest(shuffle, node, maps, OLDEST_PER_PAGE) : 0;
         i < count; i++)
        SFS_PUSH(region, wanted.maps, wanted.n_maps, sfs_map_message(region, &maps[i]));
    ANSWER(reply, region, WANTED, wanted);
}

static void find_map(const struct sfs_state *state, const struct sfs_shuffle_state *shuffle,
                     const char *name, Sfs__Reply *reply, struct sfs_region *region)
{
    struct sfs_map map;
    Sfs__Found found = {SFS_IS(found), .failed = sfs_note_find(shuffle->failures, name) != NULL,
                        .being_written = sfs_state_count_attempts(shuffle, name) > 0};
    if (sfs_state_map(state, shuffle, name, &map))
        found.map = sfs_map_message(region, &map);
    ANSWER(reply, region, FOUND, found);
}

static void list_maps(const struct sfs_state *state, const struct sfs_shuffle_state *shuffle,
                      const Sfs__Request *request, Sfs__Reply *reply, struct sfs_region *region)
{
    SFS_AUTO(sfs_page_writer_free) struct sfs_page_writer writer = {0};
    struct sfs_name_cursor cursor = sfs_name_table_after(&shuffle->maps, request->list_maps->after);
    struct sfs_map map;
    while (!sfs_page_is_full(&writer) && sfs_map_table_next(&cursor, &map)) {
        sfs_state_locate(state, &map);
        sfs_page_add(&writer, sfs_roster_entry_of(&map, request->node));
    }
    SFS_AUTO_BUFFER struct sfs_buffer columns = {0};
    struct sfs_error lack_of_memory;
    region->failed |= sfs_page_finish(&writer, &columns, &lack_of_memory) < 0;
    Sfs__MapPage page = {SFS_IS(map_page), .more = sfs_map_table_next(&cursor, &map),
                         .columns = sfs_field_copy(region, sfs_buffer_slice(&columns))};
    ANSWER(reply, region, PAGE, page);
}

static void get_totals(const struct sfs_shuffle_state *shuffle, Sfs__Reply *reply,
                       struct sfs_region *region)
{
    SFS_AUTO_BUFFER struct sfs_buffer sizes = {0};
    if (!sfs_state_encode_totals(shuffle, &sizes))
        return;
    region->failed |= sizes.failed;
    Sfs__Totals totals = {SFS_IS(totals), .stamp = shuffle->stamp,
                          .sizes = sfs_field_copy(region, sfs_buffer_slice(&sizes))};
    ANSWER(reply, region, TOTALS, totals);
}

static Sfs__Note *copy_note(const struct sfs_note *note, struct sfs_region *region)
{
    Sfs__Note message = {SFS_IS(note), .map = sfs_region_text(region, note->map),
                         .text = sfs_region_text(region, note->text), .time_ns = note->time_ns};
    return SFS_KEEP(region, message);
}

static void get_report(const struct sfs_shuffle_state *shuffle, Sfs__Reply *reply,
                       struct sfs_region *region)
{
    Sfs__Report report = {SFS_IS(report)};
    const struct sfs_note *note;
    for (note = shuffle->failures; note; note = note->hh.next)
        SFS_PUSH(region, report.failures, report.n_failures, copy_note(note, region));
    for (note = shuffle->warnings; note; note = note->hh.next)
        SFS_PUSH(region, report.warnings, report.n_warnings, copy_note(note, region));
    for (const struct sfs_open_attempt *each = shuffle->attempts; each; each = each->next)
        SFS_PUSH(region, report.writing, report.n_writing, sfs_region_text(region, each->map));
    if ((note = sfs_state_last_error(shuffle)))
        report.last_error = copy_note(note, region);
    ANSWER(reply, region, REPORT, report);
}

static bool is_copy_of(const struct sfs_shuffle_state *shuffle, const char *name, uint64_t attempt)
{
    struct sfs_map map;
    return sfs_map_table_find(&shuffle->maps, name, &map) && sfs_map_has_attempt(&map, attempt);
}

static bool is_added(const struct sfs_state *state, const struct sfs_shuffle_state *shuffle,
                     const Sfs__AddCopy *add)
{
    const struct sfs_open_attempt *open = sfs_state_attempt(state, add->staged_for);
    return (open && sfs_attempt_has_staged(open, add->attempt)) ||
           is_copy_of(shuffle, add->map, add->attempt);
}

static bool has_object_instead(const struct sfs_shuffle_state *shuffle, const Sfs__AddObject *add)
{
    struct sfs_map map;
    return sfs_map_table_find(&shuffle->maps, add->map, &map) && sfs_map_has_object(&map) &&
           !sfs_map_has_attempt(&map, add->replaces);
}

static void tell_upload(const struct sfs_state *state, const Sfs__Request *request,
                        Sfs__Reply *reply, struct sfs_region *region)
{
    const struct sfs_open_upload *open =
        sfs_member_upload(sfs_state_member(state, request->node),
                          (struct sfs_open_upload){.ticket = request->begin_upload->ticket});
    if (!open)
        return;
    Sfs__Upload upload = {SFS_IS(upload), .object = open->object};
    ANSWER(reply, region, UPLOAD, upload);
}

static void tell_outcome(bool counts, Sfs__Reply *reply, struct sfs_region *region)
{
    Sfs__Committed committed = {SFS_IS(committed), .counts = counts};
    ANSWER(reply, region, COMMITTED, committed);
}

void sfs_answer(const struct sfs_state *state, const struct sfs_shuffle_state *shuffle,
                const Sfs__Request *request, Sfs__Reply *reply, struct sfs_region *region)
{
    Sfs__Request__OperationCase operation = request->operation_case;
    if (operation == SFS__REQUEST__OPERATION_LIST_SHUFFLES)
        list_shuffles(state, reply, region);
    else if (operation == SFS__REQUEST__OPERATION_LIST_ASSIGNED)
        list_assigned(state, request->node, reply, region);
    else if (operation == SFS__REQUEST__OPERATION_LIST_WANTED)
        list_wanted(state, request, reply, region);
    else if (operation == SFS__REQUEST__OPERATION_LIST_OLDEST)
        list_oldest(state, request->node, reply, region);
    else if (operation == SFS__REQUEST__OPERATION_LIST_OBJECTS)
        list_objects(state, request->node, reply, region);
    else if (operation == SFS__REQUEST__OPERATION_BEGIN_UPLOAD)
        tell_upload(state, request, reply, region);
    else if (!shuffle)
        return;
    else if (operation == SFS__REQUEST__OPERATION_FIND_MAP)
        find_map(state, shuffle, request->find_map->map, reply, region);
    else if (operation == SFS__REQUEST__OPERATION_LIST_MAPS)
        list_maps(state, shuffle, request, reply, region);
    else if (operation == SFS__REQUEST__OPERATION_GET_TOTALS)
        get_totals(shuffle, reply, region);
    else if (operation == SFS__REQUEST__OPERATION_GET_REPORT)
        get_report(shuffle, reply, region);
    else if (operation == SFS__REQUEST__OPERATION_COMMIT)
        tell_outcome(is_copy_of(shuffle, request->commit->map, request->commit->attempt), reply,
                     region);
    else if (operation == SFS__REQUEST__OPERATION_ADD_COPY)
        tell_outcome(is_added(state, shuffle, request->add_copy), reply, region);
    else if (operation == SFS__REQUEST__OPERATION_ADD_OBJECT)
        tell_outcome(has_object_instead(shuffle, request->add_object), reply, region);
}
