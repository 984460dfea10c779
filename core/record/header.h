/* The header line of a tsv or csv map. */
#pragma once

#include "record/recipe.h"

struct sfs_header {
    uint64_t fingerprint; /* equal when the names are, whatever their case, spaces and quotes */
    uint32_t field_count;
    uint32_t positions[SFS_MAX_COLUMNS]; /* of the recipe's columns */
    bool repeats_name;                   /* why it failed: it has a wanted name twice */
};

/* `line` is one whole record. EINVAL if it lacks a field that the recipe names, or has it twice;
 * the header then has its field_count all the same. */
int sfs_header_parse(const struct sfs_recipe *recipe, struct sfs_slice line,
                     struct sfs_header *header, struct sfs_error *err);

/* Appends what a partition starts with, given the maps' header, which may be empty.
 * No name that it adds repeats another. */
int sfs_header_for_output(const struct sfs_recipe *recipe, struct sfs_slice line,
                          struct sfs_buffer *out, struct sfs_error *err);
