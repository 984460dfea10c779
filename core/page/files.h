/* The files of the status page, as they are built into the binary. */
#pragma once

struct sfs_page_file {
    const char *path, *type, *text;
};

/* NULL if there is none. */
const struct sfs_page_file *sfs_page_file_at(const char *path);
