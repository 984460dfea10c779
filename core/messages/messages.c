#include "messages/messages.h"

#include "base/text.h"
#include "model/names.h"

_Static_assert((int)SFS_DAMAGED == SFS__HEALTH__DAMAGED &&
                   (int)SFS_UNREACHABLE == SFS__HEALTH__UNREACHABLE,
               "one is cast to the other");

void sfs_message_pack(const ProtobufCMessage *message, struct sfs_buffer *out)
{
    char *room = sfs_buffer_room(out, protobuf_c_message_get_packed_size(message));
    if (room)
        out->length += protobuf_c_message_pack(message, (uint8_t *)room);
}

static void *allocate(void *region, size_t size)
{
    return sfs_region_alloc(region, size);
}

static void leave_to_region(void *region, void *pointer)
{
    (void)region, (void)pointer;
}

void *sfs_message_unpack(const ProtobufCMessageDescriptor *type, struct sfs_slice packed,
                         struct sfs_region *region, struct sfs_error *err)
{
    ProtobufCAllocator allocator = {allocate, leave_to_region, region};
    void *message =
        protobuf_c_message_unpack(type, &allocator, packed.length, (const uint8_t *)packed.bytes);
    if (!message && sfs_region_check(region, err) == 0)
        sfs_error_set(err, EPROTO, "malformed %s message", type->short_name);
    return message;
}

Sfs__Map *sfs_map_message(struct sfs_region *region, const struct sfs_map *map)
{
    Sfs__Digest digest = {SFS_IS(digest), .lane0 = map->digest[0], .lane1 = map->digest[1]};
    Sfs__Map message = {SFS_IS(map),
                        .name = sfs_region_text(region, map->name),
                        .content = map->content,
                        .digest = SFS_KEEP(region, digest),
                        .bytes = map->bytes,
                        .committed_ns = map->committed_ns,
                        .has_header = map->has_header,
                        .absent_keys = map->absent_keys};
    for (const struct sfs_copy *each = map->copies; each < map->copies + map->copy_count; each++) {
        Sfs__Copy copy = {SFS_IS(copy), .node = each->node, .attempt = each->attempt,
                          .health = (Sfs__Health)each->health};
        SFS_PUSH(region, message.copies, message.n_copies, SFS_KEEP(region, copy));
    }
    return SFS_KEEP(region, message);
}

int sfs_map_from_message(const Sfs__Map *message, struct sfs_map *map, struct sfs_error *err)
{
    SFS_TRY(sfs_check_map_name(message->name, err));
    if (!message->digest || message->n_copies == 0 || message->n_copies > SFS_MOST_COPIES ||
        message->bytes > INT64_MAX)
        return SFS_FAIL(err, EPROTO, "malformed description of map '%s'", message->name);
    *map = (struct sfs_map){.name = message->name,
                            .content = message->content,
                            .digest = {message->digest->lane0, message->digest->lane1},
                            .bytes = message->bytes,
                            .committed_ns = message->committed_ns,
                            .has_header = message->has_header,
                            .absent_keys = message->absent_keys,
                            .copy_count = message->n_copies};
    for (size_t i = 0; i < map->copy_count; i++) {
        const Sfs__Copy *copy = message->copies[i];
        map->copies[i] = (struct sfs_copy){copy->node, copy->attempt,
                                           MIN((unsigned)copy->health, (unsigned)SFS_UNREACHABLE)};
    }
    return 0;
}

const char *sfs_request_shuffle_name(const Sfs__Request *request)
{
    if (request->operation_case == SFS__REQUEST__OPERATION_CREATE)
        return request->create->name;
    bool is_look = request->operation_case == SFS__REQUEST__OPERATION_LOOK;
    return is_look && !request->shuffle ? request->look->name : NULL;
}

int sfs_check_header_fits(const Sfs__Header *header, uint64_t fingerprint, struct sfs_error *err)
{
    if (!fingerprint || !header->fingerprint || fingerprint == header->fingerprint)
        return 0;
    struct sfs_slice rest = sfs_slice_of_field(header->line), line = {0};
    (void)sfs_split(&rest, '\n', &line);
    line = sfs_trim(line);
    return SFS_FAIL(err, EINVAL,
                    "line 1: the header differs from the other maps' '%.*s'; give all the same "
                    "columns, or set header=false if they have none",
                    SFS_EXCERPT(line));
}

int sfs_refusal_errno(Sfs__RefusalKind kind)
{
    static const int codes[] = {[SFS__REFUSAL_KIND__OTHER_CLUSTER] = EXDEV,
                                [SFS__REFUSAL_KIND__FORGETFUL_TRACKER] = EXDEV,
                                [SFS__REFUSAL_KIND__DUPLICATE_NODE] = EXDEV,
                                [SFS__REFUSAL_KIND__MALFORMED] = EPROTO,
                                [SFS__REFUSAL_KIND__INVALID] = EINVAL,
                                [SFS__REFUSAL_KIND__NO_SHUFFLE] = ENOENT,
                                [SFS__REFUSAL_KIND__NO_MAP] = ENOENT,
                                [SFS__REFUSAL_KIND__EXISTS] = EEXIST,
                                [SFS__REFUSAL_KIND__SETTINGS_CHANGED] = EAGAIN,
                                [SFS__REFUSAL_KIND__BUSY] = EBUSY,
                                [SFS__REFUSAL_KIND__COMPLETE] = EROFS,
                                [SFS__REFUSAL_KIND__TOO_MANY_MAPS] = EMLINK,
                                [SFS__REFUSAL_KIND__NOT_OPEN] = ESTALE,
                                [SFS__REFUSAL_KIND__NOT_EMPTY] = ENOTEMPTY,
                                [SFS__REFUSAL_KIND__NO_MEMORY] = ENOMEM,
                                [SFS__REFUSAL_KIND__NO_SPACE] = ENOSPC};
    return (size_t)kind < SFS_COUNT(codes) && codes[kind] ? codes[kind] : EIO;
}

int sfs_refuse_as(struct sfs_refusal *refusal, Sfs__RefusalKind kind)
{
    refusal->kind = refusal->error.code == ENOMEM ? SFS__REFUSAL_KIND__NO_MEMORY : kind;
    refusal->error.code = sfs_refusal_errno(refusal->kind);
    return -1;
}
