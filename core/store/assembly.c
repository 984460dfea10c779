#include "store/assembly.h"

#include "base/io.h"
#include "base/log.h"
#include "store/paths.h"

#include <sys/file.h>
#include <sys/stat.h>

/* In the home: the paths of the further disks at the last mount, each ending with a NUL. */
#define LIST_FILE "disks"
enum { LOCK_WAIT_MS = 2000 };

/* What a directory turned out to be. */
struct finding {
    struct sfs_identity identity; /* its node is 0 if the directory is new */
    struct sfs_error failure;
};

struct assembly {
    struct sfs_store *store;
    struct finding findings[SFS_MOST_DISKS]; /* in the order of the disks */
    struct sfs_buffer listed;
};

static int make_directories(const char *path, struct sfs_error *err)
{
    SFS_AUTO_FREE char *partial = sfs_slice_copy(sfs_slice_of(path), err);
    if (!partial)
        return -1;
    for (char *slash = partial; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(partial, 0777) < 0 && errno != EEXIST)
            return SFS_FAIL_ERRNO(err, "cannot make the directory %s", partial);
        *slash = '/';
    }
    return sfs_make_directory(AT_FDCWD, path, err);
}

/* A daemon that has just been killed or unmounted takes a moment to let go. */
static int lock(const struct sfs_disks *disks, const struct sfs_disk *disk, struct sfs_error *err)
{
    for (struct sfs_disk *const *other = disks->each; *other != disk; other++)
        if ((*other)->device == disk->device && (*other)->inode == disk->inode)
            return SFS_FAIL_FINALLY(err, EINVAL, "it is given twice, also as %s", (*other)->path);
    struct sfs_wait wait = sfs_wait_for(LOCK_WAIT_MS);
    for (int delay_ms = 0; flock(disk->fd, LOCK_EX | LOCK_NB) < 0;) {
        if (errno != EWOULDBLOCK)
            return SFS_FAIL_ERRNO(err, "cannot lock it");
        if (!sfs_wait_back_off(&wait, &delay_ms))
            return SFS_FAIL_FINALLY(err, EBUSY, "it is in use by another shufflefs");
    }
    return 0;
}

static int identify(const struct sfs_store *store, struct sfs_disk *disk,
                    struct sfs_identity *identity, struct sfs_error *err)
{
    if (!store->options.read_only)
        SFS_TRY(make_directories(disk->path, err));
    SFS_TRY(sfs_disk_open(disk, store->options.reserve, err));
    SFS_TRY(lock(&store->disks, disk, err));
    if (sfs_identity_load(disk->fd, identity, err) == 0)
        return 0;
    *identity = (struct sfs_identity){0};
    if (err->code != ENOENT)
        return -1;
    /* These would be emptied, and they may be somebody else's. */
    if (store->options.read_only || sfs_disk_has(disk, SFS_SHUFFLES_DIRECTORY) ||
        sfs_disk_has(disk, SFS_SCRATCH_DIRECTORY))
        return SFS_FAIL(err, EINVAL, "it is not a store: it has no file '%s'", SFS_IDENTITY_FILE);
    return 0;
}

static int name_disk(const struct sfs_store *store, const struct sfs_disk *disk,
                     struct sfs_error *err)
{
    return strcmp(disk->path, store->options.path) == 0
               ? -1
               : SFS_FAIL_WITHIN(err, "the disk %s", disk->path);
}

static int add_disk(struct assembly *assembly, const char *path, struct sfs_error *err)
{
    struct sfs_store *store = assembly->store;
    struct sfs_disk *disk = sfs_disks_add(&store->disks, path, err);
    if (!disk)
        return -1;
    struct finding *finding = &assembly->findings[store->disks.count - 1];
    if (identify(store, disk, &finding->identity, err) == 0)
        return 0;
    finding->failure = *err;
    return err->is_final ? name_disk(store, disk, err) : 0;
}

static void put_first(struct assembly *assembly, size_t index)
{
    struct sfs_disk **each = assembly->store->disks.each, *disk = each[index];
    struct finding finding = assembly->findings[index];
    each[index] = each[0];
    each[0] = disk;
    assembly->findings[index] = assembly->findings[0];
    assembly->findings[0] = finding;
}

static bool is_home(const struct finding *finding)
{
    return finding->identity.node && !finding->identity.is_further_disk;
}

/* There are two if a lost one was replaced and has come back. The first that is given counts. */
static void find_home(struct assembly *assembly)
{
    for (size_t i = 1; i < assembly->store->disks.count && !is_home(assembly->findings); i++)
        if (is_home(&assembly->findings[i]))
            put_first(assembly, i);
}

static int read_list(struct assembly *assembly, struct sfs_error *err)
{
    struct sfs_disk *home = assembly->store->disks.each[0];
    if (!is_home(assembly->findings) || !sfs_disk_has(home, LIST_FILE))
        return 0;
    SFS_TRY(sfs_volume_read_file(&home->volume, LIST_FILE, SFS_MIB, &assembly->listed, err));
    while (assembly->listed.length > 0 && assembly->listed.bytes[assembly->listed.length - 1])
        assembly->listed.length--;
    return 0;
}

/* Start with NULL. */
static const char *next_listed(const struct assembly *assembly, const char *path)
{
    struct sfs_slice list = sfs_buffer_slice(&assembly->listed);
    path = path ? path + strlen(path) + 1 : list.bytes;
    return path < list.bytes + list.length ? path : NULL;
}

static bool is_listed(const struct assembly *assembly, const char *path)
{
    const char *listed = NULL;
    while ((listed = next_listed(assembly, listed)) && strcmp(listed, path) != 0)
        continue;
    return listed != NULL;
}

static bool is_later(struct sfs_moment a, struct sfs_moment b)
{
    return a.run != b.run ? a.run > b.run : a.sequence > b.sequence;
}

/* A disk that took no writes for a while has an older one than the others. */
static int combine_identities(struct assembly *assembly, struct sfs_error *err)
{
    struct sfs_store *store = assembly->store;
    struct sfs_identity *own = &store->identity;
    const struct sfs_disk *witness = NULL;
    for (size_t i = 0; i < store->disks.count; i++) {
        const struct sfs_identity *found = &assembly->findings[i].identity;
        const struct sfs_disk *disk = store->disks.each[i];
        if (!found->node)
            continue;
        if (witness && found->node != own->node)
            return SFS_FAIL(err, EINVAL,
                            "%s and %s belong to different nodes; empty one to use it here",
                            witness->path, disk->path);
        witness = witness ?: disk;
        own->node = found->node;
        own->cluster = own->cluster ?: found->cluster;
        own->seen = is_later(found->seen, own->seen) ? found->seen : own->seen;
    }
    own->is_further_disk = assembly->findings->identity.is_further_disk;
    if (own->is_further_disk && !store->options.read_only)
        return SFS_FAIL(err, EINVAL,
                        "it is a further disk, and its node's first directory is not given; if "
                        "that is lost, give a new one as --store, and this one as --disk");
    if (witness && witness != store->disks.each[0])
        sfs_log("%s is new, and takes the place of the store to which %s belongs",
                store->disks.each[0]->path, witness->path);
    return own->node ? 0 : sfs_random_id(&own->node, err);
}

/* It is emptied and not made anew, which a full disk would refuse. */
static int prepare_scratch(const struct sfs_disk *disk, struct sfs_error *err)
{
    /* A link in its place is removed, not followed: what it leads to is not the store's. */
    if (unlinkat(disk->fd, SFS_SCRATCH_DIRECTORY, 0) < 0 && errno != EISDIR && errno != ENOENT)
        return SFS_FAIL_ERRNO(err, "cannot remove scratch");
    SFS_TRY(sfs_make_directory(disk->fd, SFS_SCRATCH_DIRECTORY, err));
    return sfs_empty_directory(disk->fd, SFS_SCRATCH_DIRECTORY, err);
}

static int prepare(struct assembly *assembly, size_t index, struct sfs_error *err)
{
    const struct sfs_disk *disk = assembly->store->disks.each[index];
    struct sfs_identity identity = assembly->store->identity;
    identity.is_further_disk = index > 0;
    if (!assembly->findings[index].identity.node) {
        if (is_listed(assembly, disk->path))
            sfs_log("the disk %s is empty; if it is only late, mount again", disk->path);
        SFS_TRY(sfs_identity_save(disk->fd, &identity, err));
        SFS_TRY(sfs_sync_path(disk->fd, "..", err));
    }
    SFS_TRY(prepare_scratch(disk, err));
    SFS_TRY(sfs_make_directory(disk->fd, SFS_SHUFFLES_DIRECTORY, err));
    return sfs_sync(disk->fd, disk->path, err);
}

static int take_into_use(struct assembly *assembly, size_t index, struct sfs_error *err)
{
    struct sfs_store *store = assembly->store;
    struct sfs_disk *disk = store->disks.each[index];
    struct finding *finding = &assembly->findings[index];
    if (!finding->failure.code &&
        (store->options.read_only || prepare(assembly, index, &finding->failure) == 0))
        return 0;
    bool is_dispensable = finding->identity.node ? store->disks.count > 1
                                                 : index > 0 && is_listed(assembly, disk->path);
    if (!is_dispensable) {
        *err = finding->failure;
        return name_disk(store, disk, err);
    }
    sfs_disk_mark(disk, finding->identity.node ? SFS_DISK_READ_ONLY : SFS_DISK_FAILED,
                  &finding->failure);
    /* Nothing is known of what it holds, so it stays out of use until the next mount. */
    if (!finding->identity.node)
        sfs_scope_close(&(int){sfs_take_fd(&disk->fd)});
    return 0;
}

static void write_list(const struct assembly *assembly)
{
    const struct sfs_disks *disks = &assembly->store->disks;
    size_t before = 1;
    for (const char *path = NULL; (path = next_listed(assembly, path));)
        before++;
    if (disks->count < before)
        sfs_log("the store had %zu disks and now has %zu; the maps on the others count as lost",
                before, disks->count);
    SFS_AUTO_BUFFER struct sfs_buffer list = {0};
    for (size_t i = 1; i < disks->count; i++)
        sfs_buffer_append(&list, disks->each[i]->path, strlen(disks->each[i]->path) + 1);
    struct sfs_error err;
    if (sfs_buffer_check(&list, &err) < 0 ||
        (!sfs_slice_equal(sfs_buffer_slice(&list), sfs_buffer_slice(&assembly->listed)) &&
         sfs_replace_file(disks->each[0]->fd, LIST_FILE, sfs_buffer_slice(&list), &err) < 0))
        sfs_log("%s", err.message);
}

static int assemble(struct assembly *assembly, struct sfs_error *err)
{
    struct sfs_store *store = assembly->store;
    const struct sfs_store_options *options = &store->options;
    SFS_TRY(add_disk(assembly, options->path, err));
    for (size_t i = 0; i < options->disk_count; i++)
        SFS_TRY(add_disk(assembly, options->disks[i], err));
    find_home(assembly);
    SFS_TRY(read_list(assembly, err));
    for (const char *path = NULL;
         options->read_only && options->disk_count == 0 && (path = next_listed(assembly, path));)
        SFS_TRY(add_disk(assembly, path, err));
    if (!assembly->findings->failure.code)
        SFS_TRY(combine_identities(assembly, err));
    for (size_t i = 0; i < store->disks.count; i++)
        SFS_TRY(take_into_use(assembly, i, err));
    if (!options->read_only)
        write_list(assembly);
    return 0;
}

int sfs_store_assemble(struct sfs_store *store, struct sfs_error *err)
{
    SFS_AUTO_FREE struct assembly *assembly = sfs_calloc(1, sizeof *assembly, err);
    if (!assembly)
        return -1;
    assembly->store = store;
    int result = assemble(assembly, err);
    sfs_buffer_free(&assembly->listed);
    return result;
}
