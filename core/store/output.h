/* The files of one attempt, as they are written. Not thread-safe. */
#pragma once

#include "store/handle.h"
#include "store/side_file.h"

struct sfs_output {
    struct sfs_store *store;
    struct sfs_claim *claim;
    struct sfs_footprint *footprint;
    struct sfs_disk *disk; /* NULL until the first write */
    struct sfs_side_file side;
    size_t frame_capacity, frames_written, claimed;
    uint64_t charged;             /* to the footprint */
    struct sfs_volume_file *data; /* the joined layout's */
    uint64_t *ends;       /* of each partition's file; for the joined layout, of its one file */
    uint64_t data_length; /* that has been written to `data` */
    struct sfs_volume_file *left_behind; /* the data file on its last disk, while it moves */
    bool is_finished, is_durable;
    bool is_spoiled; /* no other try can mend it */
};

/* `side` gives the ids, codec, partitions and layout. From its first write the output is a
 * pending holding. It borrows the claim and the footprint. */
struct sfs_output *sfs_output_new(struct sfs_store *store, const struct sfs_side_file *side,
                                  struct sfs_claim *claim, struct sfs_footprint *footprint,
                                  struct sfs_error *err);

/* ENOMEM if the list of so many frames would not fit this node's memory. */
int sfs_output_check_frames(const struct sfs_output *output, uint64_t frames,
                            struct sfs_error *err);

/* `stored[i]` holds the bytes of `frames[i]`. A block's frames come in order, and for the joined
 * layout so do the blocks. */
int sfs_output_append(struct sfs_output *output, const struct sfs_frame *frames,
                      const char *const *stored, size_t count, struct sfs_error *err);

/* Writes the index and the side file; with `sync`, everything is then durable. */
int sfs_output_finish(struct sfs_output *output, const char *name, struct sfs_digest digest,
                      bool sync, struct sfs_error *err);

/* Frees the output. Files that are kept stay until the node learns that they do not count. */
void sfs_output_close(struct sfs_output *output, bool keep);
