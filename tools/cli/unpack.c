/* Two readers are stacked: the outer one undoes compression, ZIP and 7-Zip, and the inner one tar.
 * One could do it all, but would stop at the end of a tar, before the checksum around it. */
#include "unpack.h"

#include "gunzip.h"

#include "base/text.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

#define BLOCK_SIZE (256 * SFS_KIB)

struct sfs_unpacker {
    struct sfs_gunzip *gunzip;
    struct archive *outer, *inner;
    bool outer_ended, unpacks, reads_fd;
    int64_t offered;          /* to the outer reader: the whole file if it reads_fd, else so far */
    struct sfs_error failure; /* of the lowest layer that has failed */
};

static int fail(struct sfs_unpacker *unpacker, struct archive *archive)
{
    if (!unpacker->failure.code)
        sfs_error_set(&unpacker->failure, EIO, "it is cut short, damaged or cannot be unpacked: %s",
                      archive_error_string(archive) ?: "no reason is given");
    return -1;
}

static la_ssize_t read_file(struct archive *archive, void *context, const void **bytes)
{
    (void)archive;
    struct sfs_unpacker *unpacker = context;
    ssize_t length = sfs_gunzip_read(unpacker->gunzip, bytes, &unpacker->failure);
    unpacker->offered += MAX(length, 0);
    return length;
}

/* Returns the length, which is 0 at the end of the entry. */
static ssize_t read_block(struct sfs_unpacker *unpacker, struct archive *archive,
                          const void **bytes)
{
    size_t length = 0;
    la_int64_t offset;
    int result = ARCHIVE_OK;
    while (result == ARCHIVE_OK && length == 0)
        result = archive_read_data_block(archive, bytes, &length, &offset);
    if (result == ARCHIVE_EOF)
        return 0;
    return result == ARCHIVE_OK ? (ssize_t)length : fail(unpacker, archive);
}

static la_ssize_t read_outer(struct archive *archive, void *context, const void **bytes)
{
    (void)archive;
    struct sfs_unpacker *unpacker = context;
    ssize_t length = unpacker->outer_ended ? 0 : read_block(unpacker, unpacker->outer, bytes);
    unpacker->outer_ended = length == 0;
    return length;
}

/* Folders, and what macOS adds to an archive, are passed over. Returns 0 if no file is left. */
static int next_file(struct sfs_unpacker *unpacker, struct archive *archive, const char **name)
{
    struct archive_entry *entry;
    int result;
    /* A warning is about the entry's name or owner. */
    while ((result = archive_read_next_header(archive, &entry)) == ARCHIVE_OK ||
           result == ARCHIVE_WARN) {
        *name = archive_entry_pathname(entry) ?: "";
        const char *slash = strrchr(*name, '/'), *base = slash ? slash + 1 : *name;
        if (archive_entry_filetype(entry) != AE_IFDIR && strncmp(base, "._", 2) != 0 &&
            strcmp(base, ".DS_Store") != 0)
            return 1;
    }
    return result == ARCHIVE_EOF ? 0 : fail(unpacker, archive);
}

static bool is_container(struct archive *archive)
{
    return archive_format(archive) != ARCHIVE_FORMAT_RAW &&
           archive_format(archive) != ARCHIVE_FORMAT_EMPTY;
}

static bool is_part_of_workbook(const char *name)
{
    static const char *const starts[] = {"[Content_Types].xml", "_rels/", "docProps/", "xl/",
                                         "mimetype"};
    for (size_t i = 0; i < SFS_COUNT(starts); i++)
        if (strncmp(name, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

/* Returns 0 for empty input. */
static int enter_file(struct sfs_unpacker *unpacker, struct archive *archive)
{
    const char *name;
    int found = next_file(unpacker, archive, &name);
    SFS_TRY(found);
    unpacker->unpacks |= is_container(archive) || archive_filter_count(archive) > 1;
    if (!found && is_container(archive))
        return SFS_FAIL(&unpacker->failure, EINVAL, "the archive holds no file");
    if (found && is_part_of_workbook(name))
        return SFS_FAIL(&unpacker->failure, EINVAL, "it is a workbook; save it as CSV");
    return found;
}

static int check_no_more_files(struct sfs_unpacker *unpacker, struct archive *archive)
{
    const char *name;
    int found = is_container(archive) ? next_file(unpacker, archive, &name) : 0;
    if (found <= 0)
        return found;
    return SFS_FAIL(&unpacker->failure, EINVAL,
                    "the archive holds several files, such as %.200s; extract them first", name);
}

static int enable(struct sfs_unpacker *unpacker, struct archive *archive,
                  int (*const *features)(struct archive *))
{
    for (; *features; features++)
        if ((*features)(archive) < ARCHIVE_WARN)
            return fail(unpacker, archive);
    return 0;
}

/* Not all that libarchive has: it would take text that quotes a uuencoded file for that file. */
static int enable_packings(struct sfs_unpacker *unpacker, bool is_text)
{
    static int (*const plain[])(struct archive *) = {archive_read_support_format_raw,
                                                     archive_read_support_format_empty, NULL};
    static int (*const sure[])(struct archive *) = {
        archive_read_support_filter_zstd,  archive_read_support_filter_xz,
        archive_read_support_filter_bzip2, archive_read_support_filter_lz4,
        archive_read_support_filter_lzip,  NULL};
    static int (*const around_text[])(struct archive *) = {
        archive_read_support_filter_lzma, archive_read_support_filter_compress,
        archive_read_support_format_zip_seekable, archive_read_support_format_7zip, NULL};
    static int (*const tar[])(struct archive *) = {archive_read_support_format_tar, NULL};
    SFS_TRY(enable(unpacker, unpacker->outer, plain));
    SFS_TRY(enable(unpacker, unpacker->inner, plain));
    SFS_TRY(enable(unpacker, unpacker->outer, sure));
    if (!is_text)
        return 0;
    SFS_TRY(enable(unpacker, unpacker->outer, around_text));
    return enable(unpacker, unpacker->inner, tar);
}

static int open_outer(struct sfs_unpacker *unpacker, int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0 ||
        (unpacker->gunzip = sfs_gunzip_new(fd, &unpacker->failure)) == NULL)
        return unpacker->failure.code ? -1 : SFS_FAIL_ERRNO(&unpacker->failure, "cannot read it");
    unpacker->unpacks = sfs_gunzip_inflates(unpacker->gunzip);
    /* ZIP and 7-Zip are read from their end, so libarchive needs the file itself. */
    unpacker->reads_fd = !unpacker->unpacks && S_ISREG(status.st_mode) &&
                         lseek(fd, 0, SEEK_CUR) > 0 && lseek(fd, 0, SEEK_SET) == 0;
    unpacker->offered = unpacker->reads_fd ? status.st_size : 0;
    int result = unpacker->reads_fd
                     ? archive_read_open_fd(unpacker->outer, fd, BLOCK_SIZE)
                     : archive_read_open(unpacker->outer, unpacker, NULL, read_file, NULL);
    return result == ARCHIVE_OK ? 0 : fail(unpacker, unpacker->outer);
}

static int open_both(struct sfs_unpacker *unpacker, int fd, bool is_text)
{
    if (!(unpacker->outer = archive_read_new()) || !(unpacker->inner = archive_read_new()))
        return SFS_FAIL_MEMORY(&unpacker->failure);
    SFS_TRY(enable_packings(unpacker, is_text));
    SFS_TRY(open_outer(unpacker, fd));
    int found = enter_file(unpacker, unpacker->outer);
    SFS_TRY(found);
    unpacker->outer_ended = !found;
    if (archive_read_open(unpacker->inner, unpacker, NULL, read_outer, NULL) != ARCHIVE_OK)
        return fail(unpacker, unpacker->inner);
    return enter_file(unpacker, unpacker->inner) < 0 || unpacker->failure.code ? -1 : 0;
}

struct sfs_unpacker *sfs_unpacker_new(int fd, bool is_text, struct sfs_error *err)
{
    struct sfs_unpacker *unpacker = sfs_calloc(1, sizeof *unpacker, err);
    if (!unpacker || open_both(unpacker, fd, is_text) == 0)
        return unpacker;
    *err = unpacker->failure;
    sfs_unpacker_free(unpacker);
    return NULL;
}

void sfs_unpacker_free(struct sfs_unpacker *unpacker)
{
    if (!unpacker)
        return;
    (void)archive_read_free(unpacker->inner);
    (void)archive_read_free(unpacker->outer);
    sfs_gunzip_free(unpacker->gunzip);
    free(unpacker);
}

bool sfs_unpacker_unpacks(const struct sfs_unpacker *unpacker)
{
    return unpacker->unpacks;
}

/* Some filters stop quietly at bytes that start no member, as those of a damaged one do not. */
static int check_all_was_used(struct sfs_unpacker *unpacker)
{
    const void *more;
    if (!unpacker->reads_fd)
        SFS_TRY(read_file(NULL, unpacker, &more));
    if (archive_filter_bytes(unpacker->outer, -1) >= unpacker->offered)
        return 0;
    return SFS_FAIL(&unpacker->failure, EIO,
                    "it is cut short or damaged: bytes follow its last whole member");
}

static int check_rest(struct sfs_unpacker *unpacker)
{
    SFS_TRY(check_no_more_files(unpacker, unpacker->inner));
    for (const void *padding; !unpacker->outer_ended;)
        SFS_TRY(read_outer(NULL, unpacker, &padding));
    if (archive_filter_count(unpacker->outer) > 1)
        SFS_TRY(check_all_was_used(unpacker));
    return check_no_more_files(unpacker, unpacker->outer);
}

int sfs_unpacker_read(struct sfs_unpacker *unpacker, struct sfs_slice *piece, struct sfs_error *err)
{
    const void *bytes = NULL;
    bool is_empty = archive_format(unpacker->inner) == ARCHIVE_FORMAT_EMPTY;
    ssize_t length = is_empty ? 0 : read_block(unpacker, unpacker->inner, &bytes);
    if (length == 0)
        (void)check_rest(unpacker);
    if (unpacker->failure.code) {
        *err = unpacker->failure;
        return -1;
    }
    *piece = (struct sfs_slice){bytes, (size_t)length};
    return length > 0;
}
