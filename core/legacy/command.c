#include "legacy/command.h"

enum { EVEN_IF_COMMITTED = 1, ONLY_IF_EMPTY = 2, LONGEST_TEXT = 767 };

void sfs_legacy_command_decode(struct sfs_cursor *in, struct sfs_legacy_command *command)
{
    command->operation = sfs_get_at_most(in, SFS_LEGACY_RUN);
    uint64_t *const numbers[] = {&command->flags,  &command->node,      &command->shuffle,
                                 &command->token,  &command->number,    &command->time_ns,
                                 &command->spills, &command->digest[0], &command->digest[1]};
    for (size_t i = 0; i < SFS_COUNT(numbers); i++)
        *numbers[i] = sfs_get_number(in);
    sfs_get_text(in, command->name, sizeof command->name);
    command->text = sfs_get_bytes(in);
    command->data = sfs_get_bytes(in);
}

static char *text_of(const struct sfs_legacy_command *command, struct sfs_region *region)
{
    char text[LONGEST_TEXT + 1] = "";
    memcpy(text, command->text.bytes, MIN(command->text.length, (size_t)LONGEST_TEXT));
    return sfs_region_text(region, text);
}

#define ASK(OPERATION, field, Type, ...)                                                           \
    (request->operation_case = SFS__REQUEST__OPERATION_##OPERATION,                                \
     request->field = sfs_region_copy(region, &(Type){__VA_ARGS__}, sizeof(Type)))

static void translate_heartbeat(const struct sfs_legacy_command *command, Sfs__Request *request,
                                struct sfs_region *region)
{
    uint64_t *used = NULL;
    size_t count = 0;
    for (struct sfs_cursor in = {command->data}; in.rest.length > 0 && !region->failed;)
        SFS_PUSH(region, used, count, sfs_get_number(&in));
    ASK(HEARTBEAT, heartbeat, Sfs__Heartbeat, SFS_IS(heartbeat),
        .address = text_of(command, region), .protocol = SFS_LEGACY_PROTOCOL, .zone = "",
        .used = used, .n_used = count);
}

static void translate_commit(struct sfs_legacy_command *command, Sfs__Request *request,
                             struct sfs_region *region)
{
    Sfs__Digest digest = {SFS_IS(digest), .lane0 = command->digest[0], .lane1 = command->digest[1]};
    Sfs__Header header = {SFS_IS(header), .line = sfs_field_of(command->text),
                          .fingerprint = command->number};
    ASK(COMMIT, commit, Sfs__Commit, SFS_IS(commit), .map = command->name,
        .attempt = command->token, .digest = SFS_KEEP(region, digest),
        .sizes = sfs_field_of(command->data), .header = SFS_KEEP(region, header),
        .spills = command->spills, .warnings = "");
}

int sfs_legacy_command_translate(struct sfs_legacy_command *command, Sfs__Request *request,
                                 struct sfs_region *region, struct sfs_error *err)
{
    *request = (Sfs__Request){SFS_IS(request), .node = command->node, .shuffle = command->shuffle};
    switch (command->operation) {
    case SFS_LEGACY_LOOK:
        ASK(LOOK, look, Sfs__Look, SFS_IS(look), .name = command->name);
        break;
    case SFS_LEGACY_LIST:
        ASK(LIST_SHUFFLES, list_shuffles, Sfs__Nothing, SFS_IS(nothing));
        break;
    case SFS_LEGACY_HEARTBEAT:
        translate_heartbeat(command, request, region);
        break;
    case SFS_LEGACY_CREATE:
        request->id = command->token;
        ASK(CREATE, create, Sfs__Create, SFS_IS(create), .name = command->name,
            .settings = sfs_field_of(command->text), .user = (uint32_t)command->number,
            .group = (uint32_t)(command->number >> 32));
        break;
    case SFS_LEGACY_CONFIGURE:
        ASK(CONFIGURE, configure, Sfs__Configure, SFS_IS(configure),
            .settings = sfs_field_of(command->text), .replaces_version = command->number);
        break;
    case SFS_LEGACY_START:
        ASK(FIX_SETTINGS, fix_settings, Sfs__FixSettings, SFS_IS(fix_settings),
            .settings_version = command->number);
        break;
    case SFS_LEGACY_BEGIN:
        ASK(BEGIN, begin, Sfs__Begin, SFS_IS(begin), .map = command->name,
            .attempt = command->token, .settings_version = command->number,
            .even_if_committed = (command->flags & EVEN_IF_COMMITTED) != 0);
        break;
    case SFS_LEGACY_CLOSING:
        ASK(CLOSING, closing, Sfs__Closing, SFS_IS(closing), .attempt = command->token,
            .sequence = command->number, .may_commit = sfs_legacy_may_commit(command->number));
        break;
    case SFS_LEGACY_COMMIT:
        translate_commit(command, request, region);
        break;
    case SFS_LEGACY_END:
        ASK(END, end, Sfs__End, SFS_IS(end), .attempt = command->token,
            .failure = text_of(command, region), .spills = command->spills);
        break;
    case SFS_LEGACY_REMOVE_MAP:
        request->id = command->token;
        ASK(REMOVE_MAP, remove_map, Sfs__RemoveMap, SFS_IS(remove_map), .map = command->name);
        break;
    case SFS_LEGACY_SEAL:
        ASK(SEAL, seal, Sfs__Nothing, SFS_IS(nothing));
        break;
    case SFS_LEGACY_UNSEAL:
        ASK(UNSEAL, unseal, Sfs__Nothing, SFS_IS(nothing));
        break;
    case SFS_LEGACY_REMOVE:
        ASK(REMOVE, remove, Sfs__Remove, SFS_IS(remove),
            .only_if_empty = (command->flags & ONLY_IF_EMPTY) != 0);
        break;
    case SFS_LEGACY_DAMAGED:
        ASK(REPORT_COPIES, report_copies, Sfs__ReportCopies, SFS_IS(report_copies),
            .damaged = &command->token, .n_damaged = 1);
        break;
    case SFS_LEGACY_RECOUNT:
        ASK(RECOUNT, recount, Sfs__Totals, SFS_IS(totals), .sizes = sfs_field_of(command->data),
            .stamp = command->number);
        break;
    default:
        return SFS_FAIL(err, EPROTO, "only the tracker gives that command");
    }
    return sfs_region_check(region, err);
}
