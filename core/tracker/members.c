#include "tracker/members.h"

void sfs_members_clear(struct sfs_members *members)
{
    struct sfs_member *member = members->table;
    HASH_CLEAR(hh, members->table);
    for (struct sfs_member *following; member; member = following) {
        following = member->hh.next;
        free(member);
    }
    members->version = 0;
}

struct sfs_member *sfs_members_find(const struct sfs_members *members, uint64_t id)
{
    struct sfs_member *member;
    HASH_FIND(hh, members->table, &id, sizeof id, member);
    return member;
}

struct sfs_member *sfs_members_ensure(struct sfs_members *members, uint64_t id,
                                      struct sfs_error *err)
{
    struct sfs_member *member = sfs_members_find(members, id);
    if (member || !(member = sfs_calloc(1, sizeof *member, err)))
        return member;
    member->id = id;
    HASH_ADD(hh, members->table, id, sizeof id, member);
    if (SFS_HASH_ADDED(member))
        return member;
    free(member);
    (void)SFS_FAIL_MEMORY(err);
    return NULL;
}

void sfs_members_encode(const struct sfs_members *members, uint64_t since, struct sfs_buffer *out)
{
    if (members->version <= since)
        return;
    for (const struct sfs_member *member = members->table; member; member = member->hh.next) {
        if (member->version <= since)
            continue;
        sfs_put_number(out, member->id);
        sfs_put_number(out, member->version);
        sfs_put_text(out, member->address);
        sfs_put_number(out, member->silent);
    }
}

int sfs_members_merge(struct sfs_members *members, struct sfs_slice changes, struct sfs_error *err)
{
    uint64_t newest = members->version;
    for (struct sfs_cursor in = {changes}; in.rest.length > 0;) {
        struct sfs_member read;
        read.id = sfs_get_number(&in);
        read.version = sfs_get_number(&in);
        sfs_get_text(&in, read.address, sizeof read.address);
        read.silent = sfs_get_at_most(&in, 1);
        SFS_TRY(sfs_cursor_check(&in, "list of nodes", err));
        struct sfs_member *member = sfs_members_ensure(members, read.id, err);
        if (!member)
            return -1;
        /* Replies can overtake each other. */
        if (read.version > member->version) {
            member->version = read.version;
            member->silent = read.silent;
            memcpy(member->address, read.address, strlen(read.address) + 1);
        }
        newest = MAX(newest, read.version);
    }
    members->version = newest;
    return 0;
}
