#include "sources.h"

#include "command.h"
#include "destination.h"

#include "base/hash.h"
#include "base/io.h"
#include "base/text.h"
#include "model/settings.h"

#include <inttypes.h>
#include <strings.h>
#include <sys/stat.h>

enum {
    USUAL_PACKING = 4, /* how much larger a compressed file's content is taken to be */
    FEW_PARTITIONS = 16,
    MOST_PARTITIONS = 1 << 16,
    LONGEST_NAME_START = NAME_MAX - 17,
};
#define SMALL_PARTITION (8 * SFS_MIB)
#define LARGE_PARTITION (128 * SFS_MIB)

struct search {
    struct sfs_sources *sources;
    const char *output, *place; /* resolved; NULL if it does not exist yet */
    const char *folder;
};

void sfs_spell_path(const char *path, struct sfs_buffer *out)
{
    bool is_first = true;
    for (struct sfs_slice rest = sfs_slice_of(path), part; sfs_split(&rest, '/', &part);) {
        if (sfs_slice_is(part, ".") || (part.length == 0 && !is_first))
            continue;
        bool is_draft = is_first && rest.bytes && sfs_is_draft_name(part.bytes);
        for (size_t i = 0; i < part.length; i++) {
            char byte = part.bytes[i];
            bool escaped = byte == '+' || byte == '%' || (i == 0 && is_draft);
            sfs_buffer_printf(out, escaped ? "%%%02X" : "%c", (unsigned char)byte);
        }
        if (rest.bytes)
            sfs_buffer_put(out, '+');
        is_first = false;
    }
}

/* Any file can be an input, even one with a draft's name or a very long path. */
static char *name_map(const char *path, struct sfs_error *err)
{
    SFS_AUTO_BUFFER struct sfs_buffer spelled = {0};
    SFS_AUTO_BUFFER struct sfs_buffer name = {0};
    sfs_spell_path(path, &spelled);
    sfs_buffer_put(&spelled, '\0');
    if (sfs_buffer_check(&spelled, err) < 0)
        return NULL;
    const char *text = spelled.bytes;
    size_t length = spelled.length - 1;
    if (sfs_is_draft_name(text))
        sfs_buffer_printf(&name, "%%%02X%s%%", (unsigned char)text[0], text + 1);
    else
        sfs_buffer_append(&name, text, length);
    if (name.length > NAME_MAX) {
        name.length = LONGEST_NAME_START;
        sfs_buffer_printf(&name, "%%%016" PRIx64, sfs_hash(text, length));
    }
    return sfs_buffer_check(&name, err) < 0 ? NULL : sfs_slice_copy(sfs_buffer_slice(&name), err);
}

/* The time of the last change of status gives away a rewrite that has put the other time back. */
static uint64_t stamp_of(const struct stat *status)
{
    int64_t facts[] = {status->st_size, status->st_mtim.tv_sec, status->st_mtim.tv_nsec,
                       status->st_ctim.tv_sec, status->st_ctim.tv_nsec};
    return sfs_hash(facts, sizeof facts);
}

uint64_t sfs_stamp_of_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? stamp_of(&status) : 0;
}

static int add_file(struct sfs_sources *sources, const char *path, const struct stat *status,
                    struct sfs_error *err)
{
    if (!S_ISREG(status->st_mode))
        return SFS_FAIL(err, EINVAL, "%s is not a file or a folder, so it could not be read again",
                        path);
    if (access(path, R_OK) < 0)
        return SFS_FAIL_ERRNO(err, "cannot read %s", path);
    if (sources->count == SFS_MAX_MAPS)
        return SFS_FAIL(err, EINVAL, "a job has at most %d input files", SFS_MAX_MAPS);
    SFS_TRY(SFS_GROW(sources->files, sources->capacity, sources->count, err));
    struct sfs_source *file = &sources->files[sources->count++];
    *file = (struct sfs_source){sfs_slice_copy(sfs_slice_of(path), err),
                                name_map(path, err),
                                (uint64_t)status->st_size,
                                stamp_of(status),
                                status->st_dev,
                                status->st_ino};
    return file->path && file->map ? 0 : -1;
}

static bool lies_in_output(const struct search *search, const char *path)
{
    SFS_AUTO_FREE char *resolved = search->output ? realpath(path, NULL) : NULL;
    size_t length = resolved ? strlen(search->output) : 0;
    return resolved && strncmp(resolved, search->output, length) == 0 &&
           (!resolved[length] || resolved[length] == '/');
}

static bool is_place(const struct search *search, const char *path)
{
    SFS_AUTO_FREE char *resolved = search->place ? realpath(path, NULL) : NULL;
    return resolved && strcmp(resolved, search->place) == 0;
}

static int add_entry(void *context, int dir_fd, const char *name, struct sfs_error *err);

static int add_path(const struct search *search, const char *path, struct sfs_error *err)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return SFS_FAIL_ERRNO(err, "cannot read %s", path);
    if (!S_ISDIR(status.st_mode))
        return add_file(search->sources, path, &status, err);
    if (sfs_destination_is_unfinished(path))
        return SFS_FAIL(err, ENODATA, "%s is the output of a job that has not finished", path);
    struct search below = {search->sources, search->output, search->place, path};
    return sfs_list_directory(AT_FDCWD, path, add_entry, &below, err);
}

static int add_entry(void *context, int dir_fd, const char *name, struct sfs_error *err)
{
    (void)dir_fd;
    const struct search *search = context;
    /* As in Spark, `_id=7` is a folder of a Hive table. */
    if (name[0] == '.' || (name[0] == '_' && !strchr(name, '=')))
        return 0;
    SFS_AUTO_BUFFER struct sfs_buffer path = {0};
    bool has_slash = search->folder[strlen(search->folder) - 1] == '/';
    sfs_buffer_printf(&path, "%s%s%s%c", search->folder, has_slash ? "" : "/", name, '\0');
    SFS_TRY(sfs_buffer_check(&path, err));
    return lies_in_output(search, path.bytes) || is_place(search, path.bytes)
               ? 0
               : add_path(search, path.bytes, err);
}

static int by_map(const void *a, const void *b)
{
    return strverscmp(((const struct sfs_source *)a)->map, ((const struct sfs_source *)b)->map);
}

static int by_file(const void *a, const void *b)
{
    const struct sfs_source *left = a, *right = b;
    if (left->device != right->device)
        return left->device < right->device ? -1 : 1;
    return (left->inode > right->inode) - (left->inode < right->inode);
}

/* Not refused, since caches link equal files to one copy. It reorders the files. */
static void warn_of_links(struct sfs_sources *sources)
{
    qsort(sources->files, sources->count, sizeof *sources->files, by_file);
    for (const struct sfs_source *file = sources->files + 1; file < sources->files + sources->count;
         file++) {
        if (file->size > 0 && by_file(file - 1, file) == 0 && by_map(file - 1, file) != 0) {
            sfs_tell("warning: %s and %s are one file, so its records count twice", file[-1].path,
                     file->path);
            return;
        }
    }
}

int sfs_sources_find(struct sfs_sources *sources, char *const *paths, size_t path_count,
                     const char *output, const char *place, struct sfs_error *err)
{
    SFS_AUTO_FREE char *resolved = realpath(output, NULL);
    SFS_AUTO_FREE char *resolved_place = place ? realpath(place, NULL) : NULL;
    struct search search = {sources, resolved, resolved_place};
    for (size_t i = 0; i < path_count; i++) {
        if (lies_in_output(&search, paths[i]))
            return SFS_FAIL(err, EINVAL, "the input %s lies within the output folder", paths[i]);
        SFS_TRY(add_path(&search, paths[i], err));
    }
    if (sources->count == 0)
        return SFS_FAIL(err, ENOENT, "there is no input file in %s", paths[0]);
    warn_of_links(sources);
    qsort(sources->files, sources->count, sizeof *sources->files, by_map);
    for (size_t i = 1; i < sources->count; i++)
        if (by_map(&sources->files[i - 1], &sources->files[i]) == 0)
            return SFS_FAIL(err, EINVAL, "the input %s is given twice", sources->files[i].path);
    return 0;
}

void sfs_sources_free(struct sfs_sources *sources)
{
    for (size_t i = 0; i < sources->count; i++) {
        free(sources->files[i].path);
        free(sources->files[i].map);
    }
    free(sources->files);
}

static bool strip_suffix(struct sfs_slice *name, const char *suffix)
{
    size_t length = strlen(suffix);
    bool has_it = name->length >= length &&
                  strncasecmp(name->bytes + name->length - length, suffix, length) == 0;
    name->length -= has_it ? length : 0;
    return has_it;
}

static struct sfs_slice without_packing(const char *path)
{
    static const char *const packings[] = {".gz",   ".zst", ".zstd", ".xz", ".bz2", ".lz4", ".lz",
                                           ".lzma", ".z",   ".zip",  ".7z", ".tgz", ".tar"};
    struct sfs_slice name = sfs_slice_of(path);
    for (size_t i = 0; i < SFS_COUNT(packings); i++)
        (void)strip_suffix(&name, packings[i]);
    return name;
}

static const char *format_of(const char *path)
{
    struct sfs_slice name = without_packing(path);
    if (strip_suffix(&name, ".csv"))
        return "csv";
    return strip_suffix(&name, ".jsonl") || strip_suffix(&name, ".ndjson") ||
                   strip_suffix(&name, ".json")
               ? "jsonl"
               : "tsv";
}

const char *sfs_sources_format(const struct sfs_sources *sources, struct sfs_error *err)
{
    const char *first = sources->files[0].path, *format = format_of(first);
    for (size_t i = 1; i < sources->count; i++) {
        const char *path = sources->files[i].path;
        if (strcmp(format_of(path), format) != 0) {
            sfs_error_set(err, EINVAL,
                          "by their names, %s is %s but %s is %s; leave one out, or give --format",
                          first, format, path, format_of(path));
            return NULL;
        }
    }
    return format;
}

uint64_t sfs_sources_partitions(const struct sfs_sources *sources)
{
    uint64_t bytes = 0;
    for (const struct sfs_source *file = sources->files; file < sources->files + sources->count;
         file++)
        bytes += file->size *
                 (without_packing(file->path).length < strlen(file->path) ? USUAL_PACKING : 1);
    uint64_t for_cores = MIN(bytes / SMALL_PARTITION + 1, (uint64_t)FEW_PARTITIONS);
    return MAX(for_cores, MIN(bytes / LARGE_PARTITION + 1, (uint64_t)MOST_PARTITIONS));
}

int sfs_sources_check_unchanged(const struct sfs_sources *sources, struct sfs_error *err)
{
    for (const struct sfs_source *file = sources->files; file < sources->files + sources->count;
         file++)
        if (sfs_stamp_of_file(file->path) != file->stamp)
            return SFS_FAIL(err, ESTALE, "%s has changed while the job ran", file->path);
    return 0;
}
