#include "model/plugins.h"

#include "base/buffer.h"
#include "base/table.h"
#include "model/settings.h"

#include <dlfcn.h>

struct registered {
    const char *name;
    const void *table;
    struct registered *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct registered *registry[SFS_PLUGIN_KINDS];

const void *sfs_plugins_find(enum sfs_plugin_kind kind, const char *name)
{
    SFS_LOCKED(&lock);
    const struct registered *entry;
    LL_FOREACH (registry[kind], entry)
        if (strcmp(entry->name, name) == 0)
            return entry->table;
    return NULL;
}

static int add(enum sfs_plugin_kind kind, const char *name, const void *table, bool complete,
               struct sfs_error *err)
{
    if (!complete)
        return SFS_FAIL(err, EINVAL, "'%s' lacks a function", name);
    if (!sfs_is_plugin_name(sfs_slice_of(name)))
        return SFS_FAIL(err, EINVAL, "'%s' is not a valid name", name);
    const void *earlier = sfs_plugins_find(kind, name);
    if (earlier)
        return earlier == table ? 0 : SFS_FAIL(err, EEXIST, "the name '%s' is taken", name);
    struct registered *entry = sfs_calloc(1, sizeof *entry, err);
    if (!entry)
        return -1;
    *entry = (struct registered){.name = name, .table = table};
    SFS_LOCKED(&lock);
    LL_PREPEND(registry[kind], entry);
    return 0;
}

static int add_tables(const struct shufflefs_plugin *plugin, struct sfs_error *err)
{
    if (!plugin)
        return SFS_FAIL(err, EINVAL, "it exports no shufflefs_plugin");
    if (plugin->version != SHUFFLEFS_PLUGIN_VERSION)
        return SFS_FAIL(err, EINVAL, "it is for version %d of the interface, not %d",
                        plugin->version, SHUFFLEFS_PLUGIN_VERSION);
    for (const struct shufflefs_partitioner *t = plugin->partitioners; t && t->name; t++)
        SFS_TRY(add(SFS_PLUGIN_PARTITIONER, t->name, t, t->partition, err));
    for (const struct shufflefs_combiner *t = plugin->combiners; t && t->name; t++)
        SFS_TRY(add(SFS_PLUGIN_COMBINER, t->name, t, t->combine, err));
    for (const struct shufflefs_codec *t = plugin->codecs; t && t->name; t++)
        SFS_TRY(add(SFS_PLUGIN_CODEC, t->name, t, t->bound && t->encode && t->decode, err));
    for (const struct shufflefs_map_writer *t = plugin->writers; t && t->name; t++)
        SFS_TRY(
            add(SFS_PLUGIN_WRITER, t->name, t, t->open && t->add && t->finish && t->close, err));
    return 0;
}

int sfs_plugins_load(const char *path, struct sfs_error *err)
{
    /* dlopen would search the library path for a name without a slash. */
    SFS_AUTO_FREE char *absolute = realpath(path, NULL);
    if (!absolute)
        return SFS_FAIL_ERRNO(err, "cannot load the plug-in %s", path);
    void *library = dlopen(absolute, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return SFS_FAIL(err, EINVAL, "cannot load the plug-in %s", dlerror());
    if (add_tables(dlsym(library, "shufflefs_plugin"), err) < 0)
        return SFS_FAIL_WITHIN(err, "cannot load the plug-in %s", path);
    return 0;
}
