#include "page/files.h"

#include "base/scope.h"

#include <string.h>

/* The assembler reads the file, and ends it with a NUL. */
#define EMBED(symbol, file)                                                                        \
    __asm__(".pushsection .rodata\n.globl " #symbol "\n.hidden " #symbol "\n" #symbol              \
            ":\n.incbin \"" SFS_PAGE_DIRECTORY "/" file "\"\n.byte 0\n.popsection");               \
    extern const char(symbol)[] __attribute__((visibility("hidden")))

EMBED(sfs_page_index, "index.html");
EMBED(sfs_page_style, "style.css");
EMBED(sfs_page_icon, "icon.svg");
EMBED(sfs_page_main, "main.js");
EMBED(sfs_page_parts, "parts.js");
EMBED(sfs_page_cluster, "cluster.js");
EMBED(sfs_page_shuffle, "shuffle.js");

#define SCRIPT "text/javascript; charset=utf-8"

static const struct sfs_page_file files[] = {
    {"/", "text/html; charset=utf-8", sfs_page_index},
    {"/page/style.css", "text/css; charset=utf-8", sfs_page_style},
    {"/page/icon.svg", "image/svg+xml", sfs_page_icon},
    {"/page/main.js", SCRIPT, sfs_page_main},
    {"/page/parts.js", SCRIPT, sfs_page_parts},
    {"/page/cluster.js", SCRIPT, sfs_page_cluster},
    {"/page/shuffle.js", SCRIPT, sfs_page_shuffle},
};

const struct sfs_page_file *sfs_page_file_at(const char *path)
{
    for (size_t i = 0; i < SFS_COUNT(files); i++)
        if (strcmp(files[i].path, path) == 0)
            return &files[i];
    return NULL;
}
