/* Borrowed byte ranges, and integers at unaligned addresses. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#define SFS_KIB ((size_t)1 << 10)
#define SFS_MIB ((size_t)1 << 20)
#define SFS_GIB ((size_t)1 << 30)

struct sfs_slice {
    const char *bytes;
    size_t length;
};

static inline struct sfs_slice sfs_slice_of(const char *text)
{
    return (struct sfs_slice){text, text ? strlen(text) : 0};
}

static inline struct sfs_slice sfs_slice_between(const char *start, const char *end)
{
    return (struct sfs_slice){start, (size_t)(end - start)};
}

static inline struct sfs_slice sfs_slice_after(struct sfs_slice slice, size_t skipped)
{
    return (struct sfs_slice){slice.bytes + skipped, slice.length - skipped};
}

static inline int sfs_slice_compare(struct sfs_slice a, struct sfs_slice b)
{
    size_t common = MIN(a.length, b.length);
    int order = common ? memcmp(a.bytes, b.bytes, common) : 0;
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

static inline bool sfs_slice_equal(struct sfs_slice a, struct sfs_slice b)
{
    return a.length == b.length && (a.length == 0 || memcmp(a.bytes, b.bytes, a.length) == 0);
}

static inline bool sfs_slice_is(struct sfs_slice slice, const char *text)
{
    return sfs_slice_equal(slice, sfs_slice_of(text));
}

static inline uint32_t sfs_load_le32(const void *from)
{
    uint32_t value;
    memcpy(&value, from, sizeof value);
    return le32toh(value);
}

static inline uint64_t sfs_load_le64(const void *from)
{
    uint64_t value;
    memcpy(&value, from, sizeof value);
    return le64toh(value);
}

static inline uint32_t sfs_load_be32(const void *from)
{
    return __builtin_bswap32(sfs_load_le32(from));
}

static inline uint64_t sfs_load_be64(const void *from)
{
    return __builtin_bswap64(sfs_load_le64(from));
}

static inline void sfs_store_le32(void *to, uint32_t value)
{
    value = htole32(value);
    memcpy(to, &value, sizeof value);
}

static inline void sfs_store_le64(void *to, uint64_t value)
{
    value = htole64(value);
    memcpy(to, &value, sizeof value);
}

static inline void sfs_store_be32(void *to, uint32_t value)
{
    sfs_store_le32(to, __builtin_bswap32(value));
}

static inline void sfs_store_be64(void *to, uint64_t value)
{
    sfs_store_le64(to, __builtin_bswap64(value));
}

/* The first eight bytes, zero-padded, as a number that orders as the bytes do. */
static inline uint64_t sfs_slice_prefix(struct sfs_slice slice)
{
    const unsigned char *bytes = (const unsigned char *)slice.bytes;
    size_t length = slice.length;
    if (length >= 8)
        return sfs_load_be64(bytes);
    if (length >= 4)
        return (uint64_t)sfs_load_be32(bytes) << 32 | (uint64_t)sfs_load_be32(bytes + length - 4)
                                                          << (64 - 8 * length);
    uint64_t prefix = 0;
    for (size_t i = 0; i < length; i++)
        prefix |= (uint64_t)bytes[i] << (56 - 8 * i);
    return prefix;
}
