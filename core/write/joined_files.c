#include "write/joined_files.h"

enum { MOST_WARNING_BYTES = 2000 };

void sfs_joined_files_free(struct sfs_joined_files *files)
{
    sfs_buffer_free(&files->header);
    sfs_buffer_free(&files->warnings);
}

static int add_header(struct sfs_joined_files *files, const struct sfs_parser *parser,
                      struct sfs_error *err)
{
    uint64_t fingerprint;
    struct sfs_slice header = sfs_parser_header(parser, &fingerprint);
    if (!fingerprint || fingerprint == files->header_fingerprint)
        return 0;
    if (files->header_fingerprint) {
        struct sfs_slice rest = sfs_buffer_slice(&files->header), line = {0};
        (void)sfs_split(&rest, '\n', &line);
        line = sfs_trim(line);
        return SFS_FAIL(err, EINVAL,
                        "the header differs from the earlier files' '%.*s'; give all the same "
                        "columns, or set header=false if they have none",
                        SFS_EXCERPT(line));
    }
    files->header_fingerprint = fingerprint;
    sfs_buffer_add(&files->header, header);
    return sfs_buffer_check(&files->header, err);
}

static void add_warnings(struct sfs_buffer *out, struct sfs_slice lines, const char *name)
{
    for (struct sfs_slice line; sfs_split(&lines, '\n', &line) && line.length > 0;) {
        size_t before = out->length;
        sfs_buffer_printf(out, "file '");
        sfs_text_printable(out, sfs_slice_of(name));
        sfs_buffer_printf(out, "': %.*s\n", (int)line.length, line.bytes);
        if (out->length > MOST_WARNING_BYTES)
            out->length = before;
    }
}

int sfs_joined_files_add(struct sfs_joined_files *files, const struct sfs_parser *parser,
                         const char *name, struct sfs_error *err)
{
    SFS_TRY(add_header(files, parser, err));
    files->count++;
    if (sfs_parser_has_text_records(parser)) {
        uint32_t absent = sfs_parser_absent_keys(parser);
        files->absent_keys = files->has_records ? files->absent_keys & absent : absent;
        files->has_records = true;
    }
    add_warnings(&files->warnings, sfs_parser_warnings(parser), name);
    return sfs_buffer_check(&files->warnings, err);
}
