/* lz4-java's LZ4Block framing, which is what Spark means by lz4. */
#pragma once

#include "base/bytes.h"

enum { SFS_LZ4_HEADER_SIZE = 21 };

/* A header with both lengths 0 ends a stream; another stream may follow. */
struct sfs_lz4_header {
    bool compressed;
    uint32_t payload_length, raw_length, checksum;
};

/* False if Spark would refuse the header. */
bool sfs_lz4_parse_header(const char *bytes, struct sfs_lz4_header *header);
/* Does not look at the header's checksum. */
bool sfs_lz4_decode_payload(const struct sfs_lz4_header *header, const char *payload, char *raw);
uint32_t sfs_lz4_checksum(const char *raw, size_t length);
