#include "spark/checksum.h"

#include "base/scope.h"

enum {
    ADLER_MODULUS = 65521,
    ADLER_RUN = 5552, /* the most bytes that cannot overflow the sums */
};

static uint32_t extend_adler32(uint32_t sum, struct sfs_slice bytes)
{
    uint32_t low = sum & 0xffff, high = sum >> 16;
    for (size_t i = 0; i < bytes.length;) {
        for (size_t end = MIN(bytes.length, i + ADLER_RUN); i < end; i++) {
            low += (unsigned char)bytes.bytes[i];
            high += low;
        }
        low %= ADLER_MODULUS;
        high %= ADLER_MODULUS;
    }
    return high << 16 | low;
}

static uint32_t crc32_table[256], crc32c_table[256];

static uint32_t crc_of_byte(uint32_t crc, uint32_t polynomial)
{
    for (int bit = 0; bit < 8; bit++)
        crc = crc >> 1 ^ (crc & 1 ? polynomial : 0);
    return crc;
}

static void fill_tables(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        crc32_table[byte] = crc_of_byte(byte, 0xedb88320);
        crc32c_table[byte] = crc_of_byte(byte, 0x82f63b78);
    }
}

static uint32_t extend_crc(const uint32_t *table, uint32_t sum, struct sfs_slice bytes)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_tables);
    uint32_t crc = ~sum;
    for (size_t i = 0; i < bytes.length; i++)
        crc = crc >> 8 ^ table[(crc ^ (unsigned char)bytes.bytes[i]) & 0xff];
    return ~crc;
}

static uint32_t extend_crc32(uint32_t sum, struct sfs_slice bytes)
{
    return extend_crc(crc32_table, sum, bytes);
}

static uint32_t extend_crc32c(uint32_t sum, struct sfs_slice bytes)
{
    return extend_crc(crc32c_table, sum, bytes);
}

const struct sfs_spark_checksum *sfs_spark_checksum_named(const char *name)
{
    static const struct sfs_spark_checksum all[] = {
        {"ADLER32", 1, extend_adler32}, {"CRC32", 0, extend_crc32}, {"CRC32C", 0, extend_crc32c}};
    for (size_t i = 0; i < SFS_COUNT(all); i++)
        if (strcmp(all[i].name, name) == 0)
            return &all[i];
    return NULL;
}
