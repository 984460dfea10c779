/* Short ways to write the operation of a request: `(Sfs__Request){SEAL, .node = 1}`. Further
 * arguments set more fields of the operation. */
#pragma once

#include "messages/messages.h"

#define OPERATION(KIND, field, Type, type, ...)                                                    \
    SFS_IS(request), .operation_case = SFS__REQUEST__OPERATION_##KIND, .field = &(Sfs__##Type)     \
    {                                                                                              \
        SFS_IS(type), __VA_ARGS__                                                                  \
    }

#define TEXT(string) sfs_field_of(sfs_slice_of(string))
/* Ten bytes in two records, in partition 1. */
#define SOME_SIZES TEXT("\1\x0a\2")
#define NO_HEADER (&(Sfs__Header){SFS_IS(header)})
#define HEADER(text, hash)                                                                         \
    (&(Sfs__Header){SFS_IS(header), .line = TEXT(text), .fingerprint = (hash)})
#define SETTLE(name) (&(Sfs__Settle){SFS_IS(settle), .map = (name)})

#define HEARTBEAT(...)                                                                             \
    OPERATION(HEARTBEAT, heartbeat, Heartbeat, heartbeat, .protocol = SFS_PROTOCOL, __VA_ARGS__)
#define LEAVE OPERATION(LEAVE, leave, Nothing, nothing, )
#define LIST_ASSIGNED OPERATION(LIST_ASSIGNED, list_assigned, Nothing, nothing, )
#define LOOK(...) OPERATION(LOOK, look, Look, look, __VA_ARGS__)
#define FIND_MAP(name) OPERATION(FIND_MAP, find_map, FindMap, find_map, .map = (name))
#define GET_REPORT OPERATION(GET_REPORT, get_report, Nothing, nothing, )
#define CREATE(shuffle, text)                                                                      \
    OPERATION(CREATE, create, Create, create, .name = (shuffle), .settings = TEXT(text))
#define CONFIGURE(text, version)                                                                   \
    OPERATION(CONFIGURE, configure, Configure, configure, .settings = TEXT(text),                  \
              .replaces_version = (version))
#define SEAL OPERATION(SEAL, seal, Nothing, nothing, )
#define UNSEAL OPERATION(UNSEAL, unseal, Nothing, nothing, )
#define REMOVE(...) OPERATION(REMOVE, remove, Remove, remove, __VA_ARGS__)
#define BEGIN_UNDER(version, name, id, ...)                                                        \
    OPERATION(BEGIN, begin, Begin, begin, .map = (name), .attempt = (id),                          \
              .settings_version = (version), __VA_ARGS__)
#define CLOSING(id, number, closed)                                                                \
    OPERATION(CLOSING, closing, Closing, closing, .attempt = (id), .sequence = (number),           \
              .may_commit = (closed))
/* Maps with the same `records` are twins. */
#define COMMIT_WITH(name, id, records, ...)                                                        \
    OPERATION(COMMIT, commit, Commit, commit, .map = (name), .attempt = (id),                      \
              .digest = &(Sfs__Digest){SFS_IS(digest), .lane0 = (records)}, __VA_ARGS__)
#define COMMIT(name, id, records)                                                                  \
    COMMIT_WITH(name, id, records, .sizes = SOME_SIZES, .header = NO_HEADER)
#define END(id, why) OPERATION(END, end, End, end, .attempt = (id), .failure = (why))
#define FAIL_MAP(name, why)                                                                        \
    OPERATION(FAIL_MAP, fail_map, FailMap, fail_map, .map = (name), .failure = (why))
#define REMOVE_MAP(name) OPERATION(REMOVE_MAP, remove_map, RemoveMap, remove_map, .map = (name))
#define REPORT(health, id)                                                                         \
    OPERATION(REPORT_COPIES, report_copies, ReportCopies, report_copies,                           \
              .health = &(uint64_t){id}, .n_##health = 1)
#define RECOUNT(given, of)                                                                         \
    OPERATION(RECOUNT, recount, Totals, totals, .sizes = (given), .stamp = (of))
