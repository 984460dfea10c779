/* Building, packing and unpacking the messages of the .proto files. */
#pragma once

#include "base/region.h"
#include "copies.pb-c.h"
#include "model/map.h"
#include "tracker.pb-c.h"

enum {
    SFS_PROTOCOL = 2,
    SFS_SHUFFLE_LEASE_MS = 60000, /* from the sending of the request that a summary answers */
    SFS_LONGEST_HOLD_MS = 1000,   /* the tracker answers by then, if only with PENDING */
};

/* Starts a message's initialiser: `Sfs__End end = {SFS_IS(end), .attempt = 7}`. */
#define SFS_IS(message) .base = PROTOBUF_C_MESSAGE_INIT(&sfs__##message##__descriptor)

void sfs_message_pack(const ProtobufCMessage *message, struct sfs_buffer *out);
/* The message lives in the region. EPROTO if it is malformed. */
void *sfs_message_unpack(const ProtobufCMessageDescriptor *type, struct sfs_slice packed,
                         struct sfs_region *region, struct sfs_error *err);

static inline struct sfs_slice sfs_slice_of_field(ProtobufCBinaryData field)
{
    return (struct sfs_slice){field.len ? (const char *)field.data : "", field.len};
}

static inline ProtobufCBinaryData sfs_field_of(struct sfs_slice bytes)
{
    return (ProtobufCBinaryData){bytes.length, (uint8_t *)bytes.bytes};
}

static inline ProtobufCBinaryData sfs_field_copy(struct sfs_region *region, struct sfs_slice bytes)
{
    return (ProtobufCBinaryData){bytes.length, sfs_region_copy(region, bytes.bytes, bytes.length)};
}

static inline bool sfs_is_among(const uint64_t *ids, size_t count, uint64_t id)
{
    while (count > 0 && ids[count - 1] != id)
        count--;
    return count > 0;
}

Sfs__Map *sfs_map_message(struct sfs_region *region, const struct sfs_map *map);
/* The map borrows its name. */
int sfs_map_from_message(const Sfs__Map *message, struct sfs_map *map, struct sfs_error *err);

/* The name by which a request picks its shuffle, or NULL if it does so by id or has none. */
const char *sfs_request_shuffle_name(const Sfs__Request *request);

/* EINVAL if a map with this fingerprint cannot join those that have `header`. */
int sfs_check_header_fits(const Sfs__Header *header, uint64_t fingerprint, struct sfs_error *err);

/* Why the tracker will not do as it was asked. */
struct sfs_refusal {
    Sfs__RefusalKind kind;
    struct sfs_error error;
};

/* What the kernel is told of it. */
int sfs_refusal_errno(Sfs__RefusalKind kind);

/* Like SFS_FAIL: `return SFS_REFUSE(refusal, BUSY, "...")`. */
#define SFS_REFUSE(refusal, KIND, ...)                                                             \
    ((refusal)->kind = SFS__REFUSAL_KIND__##KIND,                                                  \
     SFS_FAIL(&(refusal)->error, sfs_refusal_errno(SFS__REFUSAL_KIND__##KIND), __VA_ARGS__))

/* Gives a kind to a failure that refusal->error already describes. Returns -1. */
int sfs_refuse_as(struct sfs_refusal *refusal, Sfs__RefusalKind kind);
