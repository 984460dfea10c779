/* A page of a roster, to and from its compressed columns. */
#pragma once

#include "messages/messages.h"
#include "model/names.h"
#include "model/roster.h"

enum { SFS_MAPS_PER_PAGE = 32768 };

/* Zero-initialise it. */
struct sfs_page_writer {
    struct sfs_region region;
    Sfs__MapColumns columns;
    struct sfs_page_node *nodes;
    struct sfs_buffer tails;
    char last_name[SFS_NAME_SIZE];
};

void sfs_page_writer_free(struct sfs_page_writer *writer);
bool sfs_page_is_full(const struct sfs_page_writer *writer);
/* A failure shows in sfs_page_finish. */
void sfs_page_add(struct sfs_page_writer *writer, struct sfs_roster_entry entry);
int sfs_page_finish(struct sfs_page_writer *writer, struct sfs_buffer *out, struct sfs_error *err);

/* Appends the page's maps, which must follow on from the roster's. */
int sfs_page_read(struct sfs_slice page, struct sfs_roster *roster, struct sfs_error *err);
