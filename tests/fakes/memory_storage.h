/* The tracker's storage in memory. It outlives being closed, so that a tracker can start again. */
#pragma once

#include "base/buffer.h"
#include "tracker/storage.h"

struct memory_storage {
    struct sfs_storage storage;
    struct sfs_buffer changes; /* each after its length */
    size_t durable_length;
    bool is_full; /* but for its reserve, so there is no room for a snapshot either */
    bool fails_sync;
};

/* Frees what it holds, if anything, and leaves it empty. Zero-initialise it first. */
void memory_storage_reset(struct memory_storage *memory);
void memory_storage_lose_power(struct memory_storage *memory);
