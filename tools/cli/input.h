/* A file that the user names, read as the bytes of a map: unpacked, and in UTF-8. */
#pragma once

#include "base/stream.h"
#include "unpack.h"

#include <iconv.h>

struct sfs_input_options {
    bool is_text;         /* whether the shuffle's format is */
    const char *encoding; /* NULL leaves the bytes as they are */
};

struct sfs_input {
    int fd;
    struct sfs_unpacker *unpacker;
    const char *encoding;
    iconv_t converter;               /* if there is an encoding */
    struct sfs_buffer pending, text; /* before and after it */
    uint64_t converted;              /* bytes that it has taken */
    bool ended;
};

#define SFS_NO_INPUT ((struct sfs_input){.fd = -1})
#define SFS_AUTO_INPUT SFS_AUTO(sfs_input_close)

/* EINVAL if the encoding is unknown, or the format is binary. */
int sfs_input_check_options(struct sfs_input_options options, struct sfs_error *err);

int sfs_input_open(struct sfs_input *input, const char *path, struct sfs_input_options options,
                   struct sfs_error *err);
void sfs_input_close(struct sfs_input *input);

/* Whether it gives the file's own bytes. */
bool sfs_input_is_verbatim(const struct sfs_input *input);

/* Gives the next bytes, valid until the next call. Returns 1, or 0 at the end of a sound file. */
int sfs_input_read(struct sfs_input *input, struct sfs_slice *piece, struct sfs_error *err);

/* Gives the sink a whole file, and adds to *progress as the file's own bytes are read. */
int sfs_input_pour(const char *path, struct sfs_input_options options, struct sfs_sink sink,
                   _Atomic uint64_t *progress, struct sfs_error *err);
