#include "result.h"

#include "record/format.h"

#include <sys/stat.h>

/* An inode only ever has one content. */
static int find_version(const char *path, uint64_t *version, struct sfs_error *err)
{
    SFS_AUTO_FD int fd = sfs_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, err);
    SFS_TRY(fd);
    struct stat status;
    *version = fstatat(fd, "reduce/0", &status, 0) == 0 ? status.st_ino : 0;
    return 0;
}

int sfs_result_open(struct sfs_result *result, const char *path, struct sfs_error *err)
{
    sfs_settings_init(&result->settings);
    result->path = path;
    result->job.settings = &result->settings;
    if (!(result->job.site = sfs_site_of_job(path, err)))
        return -1;
    SFS_TRY(sfs_site_get_settings(result->job.site, &result->settings, err));
    SFS_TRY(find_version(path, &result->version, err));
    return sfs_job_list_parts(&result->job, &result->parts, err);
}

void sfs_result_close(struct sfs_result *result)
{
    sfs_site_close(result->job.site);
    sfs_job_tasks_free(&result->parts);
    sfs_settings_free(&result->settings);
}

int sfs_result_check_unchanged(const struct sfs_result *result, struct sfs_error *err)
{
    uint64_t version;
    SFS_TRY(find_version(result->path, &version, err));
    return version == result->version ? 0
                                      : SFS_FAIL(err, ESTALE, "its maps changed while it was read");
}

struct sfs_recipe *sfs_result_recipe(const struct sfs_result *result, const char *key,
                                     bool has_header, struct sfs_error *err)
{
    const struct sfs_settings *settings = &result->settings;
    SFS_AUTO_BUFFER struct sfs_buffer text = {0};
    sfs_buffer_printf(
        &text, "edition=%d\nformat=%s\nkey=%s\norder=key\nmax_record=1G\n", SFS_SECOND_EDITION,
        settings->format == SFS_PAIRS ? "pairs" : sfs_format_of(settings->format)->extension, key);
    if (sfs_settings_delimited(settings))
        sfs_buffer_printf(&text, "delimiter=\\x%02x\nheader=%s\n", (unsigned)settings->delimiter,
                          has_header ? "true" : "false");
    if (settings->null[0])
        sfs_buffer_printf(&text, "null=%s\n", settings->null);
    if (settings->escape)
        sfs_buffer_printf(&text, "escape=\\x%02x\n", (unsigned)settings->escape);
    return sfs_buffer_check(&text, err) < 0 ? NULL : sfs_recipe_new(sfs_buffer_slice(&text), err);
}
