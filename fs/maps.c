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

static struct sfs_attempt *find_attempt(struct sfs_call *call, struct sfs_shuffle *shuffle,
                                        const char *name)
{
    return sfs_attempts_find(call->fs->attempts,
                             (struct sfs_entry_filter){sfs_shuffle_id(shuffle), name});
}

static int find_unfinished(struct sfs_call *call, struct sfs_shuffle *shuffle, const char *name,
                           struct sfs_found *found)
{
    SFS_TRY(sfs_inode_get(call, &sfs_kind_unfinished_map, shuffle, hash_of(name), 0, name, found));
    return sfs_examine_attempt(call, found->place, &found->attributes);
}

static int look_up_draft(struct sfs_call *call, const struct sfs_inode *directory, const char *name,
                         struct sfs_found *found)
{
    SFS_AUTO_ATTEMPT struct sfs_attempt *draft = find_attempt(call, directory->shuffle, name);
    if (!draft ||
        (sfs_attempt_entry(draft)->is_hidden && !sfs_process_is_removing(call->thread, true)))
        return sfs_fail_not_found(call);
    return sfs_attempt_entry(draft)->is_folder
               ? sfs_find_draft_folder(call, directory, draft, found)
               : sfs_find_draft(call, draft, found);
}

/* The kernel will not rename a folder onto a file, but the commit is what has to judge a retry, or
 * a lost map that is written again. So such a rename is not shown its target. */
static bool may_be_renaming_folder(struct sfs_call *call, struct sfs_shuffle *shuffle)
{
    struct sfs_entry_filter folders = {sfs_shuffle_id(shuffle), .only_folders = true};
    SFS_AUTO_ATTEMPT struct sfs_attempt *folder = sfs_attempts_find(call->fs->attempts, folders);
    return folder && sfs_process_is_renaming(call->thread);
}

static int look_up_map(struct sfs_call *call, struct sfs_inode *directory, const char *name,
                       struct sfs_found *found)
{
    struct sfs_shuffle *shuffle = directory->shuffle;
    if (sfs_is_draft_name(name))
        return look_up_draft(call, directory, name, found);
    if (may_be_renaming_folder(call, shuffle))
        return sfs_fail_not_found(call);
    /* Attempts first: one that commits between the two steps is then in both, not in neither. */
    SFS_AUTO_ATTEMPT struct sfs_attempt *attempt = find_attempt(call, shuffle, name);
    struct sfs_map_facts facts;
    if (attempt && sfs_attempt_is_likely_to_fail(attempt)) {
        SFS_TRY(sfs_map_settle(call->fs->attempts, shuffle, name, &facts, &call->wait, &call->err));
    } else if (!sfs_map_recall_leased(shuffle, name, &facts)) {
        /* Beginning the attempt asks the same question, and is refused if the map is there.
         * But a tracker in this process answers faster than /proc does. */
        if (!attempt && !sfs_link_is_local(call->fs->attempts->link) &&
            !sfs_map_recall(shuffle, name, &facts) && sfs_process_is_creating(call->thread))
            return sfs_fail_not_found(call);
        /* This node's own commits are awaited by `open`, which does not hold up the directory. */
        SFS_TRY(sfs_map_ask(shuffle, name, true, &facts, &call->wait, &call->err));
    }
    if (facts.committed && !facts.lost) {
        struct sfs_content content = {shuffle, name, facts.map.content, 0,
                                      sfs_shuffle_summary(shuffle).partitions};
        return sfs_find_content(call, &content, found);
    }
    /* A failed map leaves no file, yet `rm` must be able to strike it off. */
    if ((attempt && sfs_attempt_check(attempt, &call->err) == 0) || facts.committed ||
        ((facts.failed || facts.being_written) && sfs_process_is_removing(call->thread, true)))
        return find_unfinished(call, shuffle, name, found);
    return sfs_fail_not_found(call);
}

struct filling {
    struct sfs_listing *listing;
    const struct sfs_inode *directory;
};

static int list_attempt(void *context, const struct sfs_entry *entry, const char *name,
                        const char *failure, struct sfs_error *err)
{
    (void)failure;
    const struct filling *filling = context;
    struct sfs_listing *listing = filling->listing;
    if (entry->is_folder)
        return sfs_listing_add(listing, name,
                               sfs_inode_number(sfs_draft_folder_key(filling->directory, entry), 0),
                               S_IFDIR, err);
    uint64_t shuffle = sfs_shuffle_id(entry->shuffle);
    struct sfs_inode_key key =
        sfs_entry_is_draft(entry)
            ? sfs_inode_key(&sfs_kind_draft, shuffle, entry->file_id, 0)
            : sfs_inode_key(&sfs_kind_unfinished_map, shuffle, hash_of(name), 0);
    return sfs_listing_add(listing, name, sfs_inode_number(key, 0), S_IFREG, err);
}

static int list_maps(struct sfs_call *call, struct sfs_inode *directory,
                     struct sfs_listing *listing)
{
    struct sfs_shuffle *shuffle = directory->shuffle;
    struct sfs_attempts *attempts = call->fs->attempts;
    SFS_TRY(sfs_shuffle_settle(attempts, shuffle, NULL, &call->wait, &call->err));
    /* Attempts first, as in a look-up. */
    SFS_TRY(sfs_registry_list(&attempts->registry, directory->key.shuffle, list_attempt,
                              &(struct filling){listing, directory}, &call->err));
    struct sfs_summary summary = sfs_shuffle_summary(shuffle);
    struct sfs_wait wait = sfs_runtime_wait(call->fs->runtime, &call->wait);
    SFS_AUTO_ROSTER struct sfs_roster *roster =
        sfs_shuffle_roster(shuffle, &summary, &wait, &call->err);
    if (!roster)
        return -1;
    for (const struct sfs_roster_entry *map = roster->maps; map < roster->maps + roster->count;
         map++) {
        struct sfs_content content = {shuffle, map->name, map->content, 0, summary.partitions};
        SFS_TRY(sfs_listing_add(listing, map->name, sfs_inode_number(sfs_content_set(&content), 1),
                                S_IFREG, &call->err));
    }
    sfs_listing_sort(listing);
    return 0;
}

static struct sfs_handle *create_map(struct sfs_call *call, struct sfs_inode *directory,
                                     const char *name, int flags, struct sfs_found *found)
{
    if (sfs_is_draft_name(name))
        return sfs_create_draft(call, directory->shuffle, name, flags, found);
    if (find_unfinished(call, directory->shuffle, name, found) < 0)
        return NULL;
    found->attributes.size = 0;
    struct sfs_handle *handle = sfs_open_unfinished_map(call, found->place.inode, flags);
    if (!handle)
        sfs_inode_release(call->fs, found->place.inode);
    return handle;
}

static int make_draft_folder(struct sfs_call *call, struct sfs_inode *directory, const char *name,
                             struct sfs_found *found)
{
    struct sfs_shuffle *shuffle = directory->shuffle;
    if (!sfs_is_draft_name(name)) {
        sfs_error_set(&call->err, EPERM,
                      "a folder in map/ must be a draft: write to '%s.tmp' and rename that", name);
        sfs_shuffle_note_error(shuffle, sfs_topic(SFS_TOPIC_BEGIN), &call->err);
        return -1;
    }
    SFS_AUTO_ATTEMPT struct sfs_attempt *draft = sfs_begin_attempt(
        call, shuffle, (struct sfs_attempt_options){SFS_DRAFT, name, .is_folder = true});
    return draft ? sfs_find_draft_folder(call, directory, draft, found) : -1;
}

static int check_may_go(struct sfs_call *call, const struct sfs_inode *directory, const char *name)
{
    SFS_AUTO_ATTEMPT struct sfs_attempt *attempt = find_attempt(call, directory->shuffle, name);
    return attempt ? sfs_check_draft_is_empty(call, attempt) : 0;
}

static int remove_map(struct sfs_call *call, struct sfs_inode *directory, const char *name)
{
    SFS_TRY(check_may_go(call, directory, name));
    SFS_TRY(sfs_shuffle_remove_map(call->fs->attempts, directory->shuffle, name, &call->wait,
                                   &call->err));
    sfs_inode_retire(call->fs, sfs_inode_key(&sfs_kind_unfinished_map, directory->key.shuffle,
                                             hash_of(name), 0));
    return 0;
}

static int rename_draft(struct sfs_call *call, struct sfs_inode *directory, const char *from,
                        const char *to)
{
    if (!sfs_is_draft_name(from))
        return SFS_FAIL(&call->err, EPERM, "only drafts can be renamed");
    SFS_AUTO_ATTEMPT struct sfs_attempt *draft = find_attempt(call, directory->shuffle, from);
    if (!draft)
        return sfs_fail_not_found(call);
    if (sfs_attempt_entry(draft)->kind == SFS_NAMED_DRAFT)
        return SFS_FAIL(&call->err, EBUSY, "the command that writes the draft commits it");
    if (sfs_is_draft_name(to))
        return check_may_go(call, directory, to) ?: sfs_attempt_rename(draft, to, &call->err);
    SFS_TRY(sfs_check_draft_is_unmapped(call, directory, draft));
    return sfs_commit_draft(call, draft, to);
}

const struct sfs_kind sfs_kind_maps = {.name = "map",
                                       .mode = S_IFDIR | 0755,
                                       .look_up = look_up_map,
                                       .list = list_maps,
                                       .create = create_map,
                                       .make_directory = make_draft_folder,
                                       .remove = remove_map,
                                       .rename = rename_draft};
