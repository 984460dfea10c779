#include "node/partition_files.h"

#include "node/facts.h"
#include "node/locator.h"
#include "read/bundles.h"

#include <stdio.h>

enum { LEAST_DIGITS = 5, MOST_MAPS_IN_LEAST_DIGITS = 100000 };

struct source {
    struct sfs_shuffle_locator locator;
    struct sfs_bundles bundles;
    sfs_file_name_fn *visit;
    void *context;
};

static void close_source(struct source *source)
{
    sfs_roster_release(source->bundles.roster);
}

static int check_summary(const struct sfs_content *partition, const struct sfs_summary *summary,
                         struct sfs_error *err)
{
    if (summary->stamp != partition->identity || sfs_shuffle_is_gone(partition->shuffle))
        return SFS_FAIL(err, ESTALE, "the shuffle's maps have changed");
    return summary->complete ? 0 : SFS_FAIL(err, ENODATA, "the shuffle is not complete");
}

static int open_source(struct source *source, struct sfs_read_context *reading,
                       const struct sfs_content *partition, const struct sfs_wait *wait,
                       struct sfs_error *err)
{
    struct sfs_shuffle *shuffle = partition->shuffle;
    struct sfs_summary summary = sfs_shuffle_summary(shuffle);
    SFS_TRY(check_summary(partition, &summary, err));
    SFS_AUTO_RECIPE struct sfs_recipe *recipe = sfs_shuffle_recipe(shuffle, &summary, wait, err);
    struct sfs_roster *roster = recipe ? sfs_shuffle_roster(shuffle, &summary, wait, err) : NULL;
    if (!roster) {
        err->code = err->code == ENOENT ? ESTALE : err->code;
        return -1;
    }
    source->locator = sfs_locator_of(reading, shuffle, summary.maps_version);
    source->bundles =
        (struct sfs_bundles){&source->locator.base, recipe->codec, roster, partition->first};
    return check_summary(partition, &summary, err);
}

static int digits_of(const struct source *source)
{
    return LEAST_DIGITS + (source->bundles.roster->count > MOST_MAPS_IN_LEAST_DIGITS);
}

static int name_file(void *context, uint32_t map, const struct sfs_bundled_file *file,
                     struct sfs_error *err)
{
    const struct source *source = context;
    char name[2 * SFS_NAME_SIZE];
    (void)snprintf(name, sizeof name, "%0*u-%s", digits_of(source), map, file->name);
    return source->visit(source->context, name, err);
}

int sfs_partition_list_files(struct sfs_read_context *reading, const struct sfs_content *partition,
                             sfs_file_name_fn *visit, void *context, const struct sfs_wait *wait,
                             struct sfs_error *err)
{
    SFS_AUTO(close_source) struct source source = {.visit = visit, .context = context};
    SFS_TRY(open_source(&source, reading, partition, wait, err));
    return sfs_bundles_list(&source.bundles, name_file, &source, wait, err);
}

static struct sfs_slice leading_digits(const char *name)
{
    return (struct sfs_slice){name, strspn(name, "0123456789")};
}

bool sfs_is_partition_file_name(const char *name)
{
    size_t digits = leading_digits(name).length;
    return digits >= LEAST_DIGITS && name[digits] == '-';
}

int sfs_partition_find_file(struct sfs_read_context *reading, struct sfs_content *partition,
                            const char *name, const struct sfs_wait *wait, struct sfs_error *err)
{
    SFS_AUTO(close_source) struct source source = {0};
    SFS_TRY(open_source(&source, reading, partition, wait, err));
    struct sfs_slice digits = leading_digits(name);
    uint64_t map;
    struct sfs_bundled_file file;
    int found = 0;
    if (sfs_is_partition_file_name(name) && digits.length == (size_t)digits_of(&source) &&
        sfs_parse_count(digits, &map) && map < source.bundles.roster->count)
        SFS_TRY(found = sfs_bundles_find(&source.bundles, (uint32_t)map, name + digits.length + 1,
                                         &file, wait, err));
    if (!found)
        return SFS_FAIL(err, ENOENT, "the partition has no file '%s'", name);
    partition->file = (struct sfs_block_range){(uint32_t)map, file.offset, file.size};
    return 0;
}
