#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

/* XXH3-64 with seed 0, on the widest vector unit that this processor has. */
uint64_t sfs_hash(const void *bytes, size_t length);

/* A random, non-zero id that also fits a signed 64-bit integer. */
int sfs_random_id(uint64_t *id, struct sfs_error *err);

/* SplitMix64's finaliser: spreads a number's bits. */
static inline uint64_t sfs_mix(uint64_t value)
{
    value += 0x9e3779b97f4a7c15U;
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9U;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebU;
    return value ^ (value >> 31);
}
