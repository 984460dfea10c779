#include "tracker/messages.h"

enum { LARGEST_ERRNO = 4095 };

void sfs_command_encode(const struct sfs_command *command, struct sfs_buffer *out)
{
    const uint64_t numbers[] = {command->operation,      command->flags,  command->node,
                                command->shuffle,        command->token,  command->number,
                                command->time_ns,        command->spills, command->digest.lanes[0],
                                command->digest.lanes[1]};
    for (size_t i = 0; i < SFS_COUNT(numbers); i++)
        sfs_put_number(out, numbers[i]);
    sfs_put_text(out, command->name);
    sfs_put_bytes(out, command->text);
    sfs_put_bytes(out, command->data);
}

void sfs_command_decode(struct sfs_cursor *in, struct sfs_command *command)
{
    command->operation = sfs_get_at_most(in, SFS_OPERATIONS - 1);
    uint64_t *const numbers[] = {
        &command->flags,          &command->node,    &command->shuffle, &command->token,
        &command->number,         &command->time_ns, &command->spills,  &command->digest.lanes[0],
        &command->digest.lanes[1]};
    for (size_t i = 0; i < SFS_COUNT(numbers); i++)
        *numbers[i] = sfs_get_number(in);
    sfs_get_text(in, command->name, sizeof command->name);
    command->text = sfs_get_bytes(in);
    command->data = sfs_get_bytes(in);
}

int sfs_listed_decode(struct sfs_cursor *in, struct sfs_listed *listed, struct sfs_error *err)
{
    listed->id = sfs_get_number(in);
    listed->version = sfs_get_number(in);
    sfs_get_text(in, listed->name, sizeof listed->name);
    SFS_TRY(sfs_cursor_check(in, "list of shuffles", err));
    return sfs_check_shuffle_name(listed->name, err);
}

static void put_moment(struct sfs_buffer *out, struct sfs_moment moment)
{
    sfs_put_number(out, moment.run);
    sfs_put_number(out, moment.run_id);
    sfs_put_number(out, moment.sequence);
}

static void get_moment(struct sfs_cursor *in, struct sfs_moment *moment)
{
    moment->run = sfs_get_number(in);
    moment->run_id = sfs_get_number(in);
    moment->sequence = sfs_get_number(in);
}

void sfs_request_encode(const struct sfs_request *request, struct sfs_buffer *out)
{
    sfs_put_number(out, request->cluster);
    put_moment(out, request->seen);
    sfs_put_number(out, request->members_version);
    sfs_put_number(out, request->known.shuffle);
    sfs_put_number(out, request->known.run);
    sfs_put_number(out, request->known.version);
    sfs_put_number(out, request->known.totals_version);
    sfs_put_number(out, request->known.wants_totals);
    sfs_command_encode(&request->command, out);
}

int sfs_request_decode(struct sfs_slice message, struct sfs_request *request, struct sfs_error *err)
{
    struct sfs_cursor in = {message};
    request->cluster = sfs_get_number(&in);
    get_moment(&in, &request->seen);
    request->members_version = sfs_get_number(&in);
    request->known.shuffle = sfs_get_number(&in);
    request->known.run = sfs_get_number(&in);
    request->known.version = sfs_get_number(&in);
    request->known.totals_version = sfs_get_number(&in);
    request->known.wants_totals = sfs_get_at_most(&in, 1);
    sfs_command_decode(&in, &request->command);
    return sfs_cursor_check(&in, "request to the tracker", err);
}

void sfs_reply_encode(const struct sfs_reply *reply, struct sfs_buffer *out)
{
    sfs_put_number(out, (uint64_t)reply->refusal.code);
    sfs_put_text(out, reply->refusal.code ? reply->refusal.message : "");
    sfs_put_number(out, reply->cluster);
    put_moment(out, reply->now);
    sfs_put_number(out, reply->heartbeat_ms);
    sfs_put_number(out, reply->removals);
    sfs_put_number(out, reply->shuffle);
    sfs_put_bytes(out, reply->members);
    sfs_put_bytes(out, reply->changes);
    sfs_put_number(out, reply->totals_version);
    sfs_put_number(out, reply->totals_stamp);
    sfs_put_bytes(out, reply->totals);
}

int sfs_reply_decode(struct sfs_slice message, struct sfs_reply *reply, struct sfs_error *err)
{
    struct sfs_cursor in = {message};
    reply->refusal.code = (int)sfs_get_at_most(&in, LARGEST_ERRNO);
    sfs_get_text(&in, reply->refusal.message, sizeof reply->refusal.message);
    reply->cluster = sfs_get_number(&in);
    get_moment(&in, &reply->now);
    reply->heartbeat_ms = sfs_get_at_most(&in, INT32_MAX);
    reply->removals = sfs_get_number(&in);
    reply->shuffle = sfs_get_number(&in);
    reply->members = sfs_get_bytes(&in);
    reply->changes = sfs_get_bytes(&in);
    reply->totals_version = sfs_get_number(&in);
    reply->totals_stamp = sfs_get_number(&in);
    reply->totals = sfs_get_bytes(&in);
    return sfs_cursor_check(&in, "reply from the tracker", err);
}
