#include "node/registry.h"

int sfs_registry_add(struct sfs_registry *registry, struct sfs_entry *entry, const char *name,
                     struct sfs_error *err)
{
    SFS_LOCKED(&registry->lock);
    sfs_name_copy(entry->name, name);
    HASH_ADD(hh, registry->entries, id, sizeof entry->id, entry);
    if (!SFS_HASH_ADDED(entry))
        return SFS_FAIL_MEMORY(err);
    entry->serial = ++registry->last_serial;
    entry->listed = true;
    entry->added_ms = entry->clocked_ms = entry->grown_ms = sfs_now_ms();
    entry->references++;
    return 0;
}

void sfs_registry_remove(struct sfs_registry *registry, struct sfs_entry *entry)
{
    SFS_LOCKED(&registry->lock);
    if (!entry->listed)
        return;
    HASH_DEL(registry->entries, entry);
    free(SFS_TAKE(entry->failure));
    entry->listed = false;
    entry->references--;
}

void sfs_registry_rename(struct sfs_registry *registry, struct sfs_entry *entry, const char *name)
{
    SFS_LOCKED(&registry->lock);
    sfs_name_copy(entry->name, name);
}

bool sfs_registry_name(struct sfs_registry *registry, const struct sfs_entry *entry,
                       char name[SFS_NAME_SIZE])
{
    SFS_LOCKED(&registry->lock);
    sfs_name_copy(name, entry->name);
    return entry->listed;
}

void sfs_registry_note_failure(struct sfs_registry *registry, struct sfs_entry *entry,
                               const char *failure)
{
    SFS_LOCKED(&registry->lock);
    if (entry->listed && !entry->failure)
        entry->failure = strdup(failure); /* without it, only `status` is the poorer */
}

static bool is_in_map_directory(const struct sfs_entry *entry, uint64_t shuffle)
{
    return (!shuffle || sfs_shuffle_id(entry->shuffle) == shuffle) &&
           (sfs_entry_is_draft(entry) || !entry->failure);
}

struct sfs_entry *sfs_registry_find(struct sfs_registry *registry, struct sfs_entry_filter filter)
{
    SFS_LOCKED(&registry->lock);
    struct sfs_entry *newest = NULL;
    for (struct sfs_entry *entry = registry->entries; entry; entry = entry->hh.next)
        if (entry != filter.except && is_in_map_directory(entry, filter.shuffle) &&
            (!filter.newest || entry->serial <= filter.newest) &&
            (!filter.file_id || entry->file_id == filter.file_id) &&
            (!filter.only_folders || entry->is_folder) &&
            (!filter.name || strcmp(entry->name, filter.name) == 0))
            newest = entry;
    if (newest)
        newest->references++;
    return newest;
}

bool sfs_registry_has_registered(struct sfs_registry *registry, uint64_t attempt)
{
    SFS_LOCKED(&registry->lock);
    const struct sfs_entry *entry;
    HASH_FIND(hh, registry->entries, &attempt, sizeof attempt, entry);
    return entry && entry->is_registered;
}

int sfs_registry_list(struct sfs_registry *registry, uint64_t shuffle, sfs_entry_fn *visit,
                      void *context, struct sfs_error *err)
{
    SFS_LOCKED(&registry->lock);
    for (const struct sfs_entry *entry = registry->entries; entry; entry = entry->hh.next)
        if (is_in_map_directory(entry, shuffle) && !entry->is_hidden)
            SFS_TRY(visit(context, entry, entry->name, entry->failure, err));
    return 0;
}

void sfs_registry_clock(struct sfs_registry *registry, sfs_pace_fn *visit, void *context)
{
    SFS_LOCKED(&registry->lock);
    int64_t now = sfs_now_ms();
    for (struct sfs_entry *entry = registry->entries; entry; entry = entry->hh.next) {
        if (!is_in_map_directory(entry, 0) || entry->is_hidden)
            continue;
        uint64_t size = entry->size, gained = size - MIN(size, entry->clocked_size);
        if (gained > 0)
            entry->grown_ms = now;
        visit(context, entry, entry->name, entry->failure,
              (struct sfs_pace){(uint64_t)(now - entry->added_ms),
                                (uint64_t)(now - entry->grown_ms),
                                gained * 1000 / (uint64_t)MAX(now - entry->clocked_ms, 1)});
        entry->clocked_ms = now;
        entry->clocked_size = size;
    }
}
