/* JOB/map. A name here is a committed map, a draft, or a map that is unfinished: being written,
 * lost, or failed. Each has an inode of its own, so truncating one never touches another's pages.
 */
#include "content.h"
#include "listing.h"
#include "process.h"

static uint64_t hash_of(const char *name)
{
    return sfs_hash(name, strlen(name));
}

static struct sfs_content whole_map(struct sfs_job *job, const struct sfs_map_info *map)
{
    return (struct sfs_content){map->name, map->content, 0,
                                (uint32_t)sfs_job_summary(job).partitions};
}

static int find_unfinished(struct sfs_call *call, struct sfs_job *job, const char *name,
                           struct sfs_found *found)
{
    SFS_TRY(sfs_inode_get(call, &sfs_kind_unfinished_map, job, hash_of(name), 0, name, found));
    return sfs_examine_attempt(call, found->place, &found->attributes);
}

static int look_up_draft(struct sfs_call *call, struct sfs_job *job, const char *name,
                         struct sfs_found *found)
{
    SFS_AUTO_ATTEMPT struct sfs_attempt *draft = sfs_attempt_find(job, name);
    return draft ? sfs_find_draft(call, draft, found) : sfs_fail_not_found(call);
}

static int look_up_map(struct sfs_call *call, struct sfs_inode *directory, const char *name,
                       struct sfs_found *found)
{
    struct sfs_job *job = directory->job;
    if (sfs_is_draft_name(name))
        return look_up_draft(call, job, name, found);
    /* This node's own commits are awaited by `open`, which does not hold up the directory. */
    SFS_TRY(sfs_job_settle(job, name, SFS_SETTLE_REMOTE, &call->wait, &call->err));
    SFS_AUTO_ATTEMPT struct sfs_attempt *attempt = sfs_attempt_find(job, name);
    if (attempt && attempt->likely_to_fail) {
        sfs_attempt_release(SFS_TAKE(attempt));
        SFS_TRY(sfs_job_settle(job, name, SFS_SETTLE_ALL, &call->wait, &call->err));
        attempt = sfs_attempt_find(job, name);
    }
    struct sfs_name_state state = sfs_job_name_state(job, name);
    if (state.committed && !state.map.lost) {
        struct sfs_content content = whole_map(job, &state.map);
        return sfs_find_content(call, job, &content, found);
    }
    /* A failed map leaves no file, yet `rm` must be able to strike it off. */
    if (attempt || state.committed ||
        ((state.failed || state.being_written) && sfs_process_is_removing(call->thread, true)))
        return find_unfinished(call, job, name, found);
    return sfs_fail_not_found(call);
}

struct attempt_listing {
    struct sfs_listing *listing;
    uint64_t shuffle;
};

static int list_attempt(void *context, const char *name, uint64_t draft_id, struct sfs_error *err)
{
    const struct attempt_listing *to = context;
    struct sfs_inode_key key =
        draft_id ? sfs_inode_key(&sfs_kind_draft, to->shuffle, draft_id, 0)
                 : sfs_inode_key(&sfs_kind_unfinished_map, to->shuffle, hash_of(name), 0);
    return sfs_listing_add(to->listing, name, sfs_inode_number(key, 0), S_IFREG, err);
}

static int list_maps(struct sfs_call *call, struct sfs_inode *directory,
                     struct sfs_listing *listing)
{
    struct sfs_job *job = directory->job;
    SFS_TRY(sfs_job_settle(job, NULL, SFS_SETTLE_ALL, &call->wait, &call->err));
    /* Attempts first: one that commits between the two steps is then in both, not in neither. */
    struct attempt_listing to = {listing, directory->key.shuffle};
    SFS_TRY(sfs_attempts_list(job, list_attempt, &to, &call->err));
    SFS_AUTO_ROSTER struct sfs_roster *roster = sfs_job_roster(job, &call->err);
    if (!roster)
        return -1;
    for (const struct sfs_map_info *map = roster->maps; map < roster->maps + roster->count; map++) {
        struct sfs_content content = whole_map(job, map);
        SFS_TRY(sfs_listing_add(listing, map->name,
                                sfs_inode_number(sfs_content_set(job, &content), 1), S_IFREG,
                                &call->err));
    }
    sfs_listing_sort(listing);
    return 0;
}

static struct sfs_handle *create_map(struct sfs_call *call, struct sfs_inode *directory,
                                     const char *name, int flags, struct sfs_found *found)
{
    if (sfs_is_draft_name(name))
        return sfs_create_draft(call, directory->job, name, flags, found);
    if (find_unfinished(call, directory->job, name, found) < 0)
        return NULL;
    found->attributes.size = 0;
    struct sfs_handle *handle = sfs_open_unfinished_map(call, found->place.inode, flags);
    if (!handle)
        sfs_inode_release(call->fs, found->place.inode, 1);
    return handle;
}

static int remove_map(struct sfs_call *call, struct sfs_inode *directory, const char *name)
{
    SFS_TRY(sfs_job_remove_map(directory->job, name, &call->wait, &call->err));
    sfs_inode_retire(call->fs, sfs_inode_key(&sfs_kind_unfinished_map, directory->key.shuffle,
                                             hash_of(name), 0));
    return 0;
}

static int rename_draft(struct sfs_call *call, struct sfs_inode *directory, const char *from,
                        const char *to)
{
    if (!sfs_is_draft_name(from))
        return SFS_FAIL(&call->err, EPERM, "only drafts can be renamed");
    SFS_AUTO_ATTEMPT struct sfs_attempt *draft = sfs_attempt_find(directory->job, from);
    if (!draft)
        return sfs_fail_not_found(call);
    if (sfs_is_draft_name(to)) {
        sfs_attempt_rename(draft, to);
        return 0;
    }
    return sfs_commit_draft(call, draft, to);
}

const struct sfs_kind sfs_kind_maps = {.name = "map",
                                       .mode = S_IFDIR | 0755,
                                       .look_up = look_up_map,
                                       .list = list_maps,
                                       .create = create_map,
                                       .remove = remove_map,
                                       .rename = rename_draft};
