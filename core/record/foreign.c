#include "record/foreign.h"

#include "record/utf8.h"

enum { TWO_LETTERS_16 = 4, TWO_LETTERS_32 = 8, TAR_MAGIC_OFFSET = 257 };

struct signature {
    struct sfs_slice magic;
    const char *name, *advice;
    bool could_be_text; /* so it counts only with control characters after it */
    size_t offset;
};

static const char unpack[] = "shufflefs put unpacks such a file, if it is whole and packed once";
static const char extract[] = "unpack it first";
static const char export_table[] = "export it as CSV or JSON Lines, for example with DuckDB";
static const char no_records[] = "it holds no lines of text";

#define MAGIC(text)                                                                                \
    {                                                                                              \
        text, sizeof(text) - 1                                                                     \
    }

static const struct signature signatures[] = {
    {MAGIC("\x1f\x8b\x08"), "compressed with gzip",
     "shufflefs put unpacks such a file, or pipe it through zcat"},
    {MAGIC("\x28\xb5\x2f\xfd"), "compressed with zstd", unpack},
    {MAGIC("\x50\x2a\x4d\x18"), "compressed with zstd", unpack},
    {MAGIC("\xfd"
           "7zXZ\0"),
     "compressed with xz", unpack},
    {MAGIC("\x5d\0\0"), "compressed with lzma", unpack},
    {MAGIC("LZIP\1"), "compressed with lzip", unpack, true},
    {MAGIC("\x04\x22\x4d\x18"), "compressed with lz4", unpack},
    {MAGIC("\x02\x21\x4c\x18"), "compressed with lz4", unpack},
    {MAGIC("1AY&SY"), "compressed with bzip2", unpack, false, 4},
    {MAGIC("BZh"), "compressed with bzip2", unpack, true},
    {MAGIC("\x1f\x9d\x90"), "packed by compress (.Z)", unpack},
    {MAGIC("PK\3\4"), "a ZIP archive or a workbook",
     "shufflefs put unpacks a whole archive of one file; save a workbook as CSV"},
    {MAGIC("PK\5\6"), "an empty ZIP archive", no_records},
    {MAGIC("7z\xbc\xaf\x27\x1c"), "a 7-Zip archive", unpack},
    {MAGIC("ustar"), "a tar archive", unpack, true, TAR_MAGIC_OFFSET},
    {MAGIC("Rar!\x1a\x07"), "a RAR archive", extract},
    {MAGIC("\x89LZO"), "compressed with lzop", extract},
    {MAGIC("\xff\6\0\0sNaPpY"), "compressed with Snappy", extract},
    {MAGIC("\x82SNAPPY\0"), "compressed with Snappy", extract},
    {MAGIC("LZ4Block"), "compressed with lz4-java", extract, true},
    {MAGIC("\x78\x9c"), "compressed with zlib", extract, true},
    {MAGIC("\x78\xda"), "compressed with zlib", extract, true},
    {MAGIC("PAR1"), "a Parquet file", export_table, true},
    {MAGIC("PARE"), "an encrypted Parquet file", export_table, true},
    {MAGIC("ORC"), "an ORC file", export_table, true},
    {MAGIC("Obj\1"), "an Avro file", export_table, true},
    {MAGIC("ARROW1\0\0"), "an Arrow (Feather) file", export_table},
    {MAGIC("FEA1"), "a Feather file", export_table, true},
    {MAGIC("\xff\xff\xff\xff"), "an Arrow stream", export_table, true},
    {MAGIC("SEQ\6"), "a Hadoop SequenceFile", export_table},
    {MAGIC("SQLite format 3\0"), "an SQLite database", export_table},
    {MAGIC("DUCK"), "a DuckDB database", export_table, true, 8},
    {MAGIC("\xd0\xcf\x11\xe0"), "an Excel workbook or another Office file", "save it as CSV"},
    {MAGIC("\x89HDF"), "an HDF5 file", export_table},
    {MAGIC("\x93NUMPY"), "a NumPy array", export_table},
    {MAGIC("PGCOPY\n"), "a binary COPY file of PostgreSQL", "use COPY with FORMAT csv", true},
    {MAGIC("\x80\2"), "a Python pickle", export_table},
    {MAGIC("\x80\3"), "a Python pickle", export_table},
    {MAGIC("\x80\4\x95"), "a Python pickle", export_table},
    {MAGIC("\x80\5\x95"), "a Python pickle", export_table},
    {MAGIC("%PDF-1."), "a PDF document", no_records},
    {MAGIC("\x89PNG"), "a PNG image", no_records},
    {MAGIC("\xff\xd8\xff"), "a JPEG image", no_records},
    {MAGIC("\x7f"
           "ELF"),
     "an ELF program", no_records},
};

static bool has_magic(struct sfs_slice head, const struct signature *signature)
{
    return head.length >= signature->offset + signature->magic.length &&
           memcmp(head.bytes + signature->offset, signature->magic.bytes,
                  signature->magic.length) == 0;
}

static const struct signature *find_signature(struct sfs_slice head)
{
    for (size_t i = 0; i < SFS_COUNT(signatures); i++)
        if (has_magic(head, &signatures[i]))
            return &signatures[i];
    return NULL;
}

static int refuse(const struct signature *signature, struct sfs_error *err)
{
    return SFS_FAIL(err, EINVAL, "the input is %s; %s", signature->name, signature->advice);
}

static bool has_control_bytes(struct sfs_slice text, char delimiter)
{
    for (const char *at = text.bytes; at < text.bytes + text.length; at++)
        if ((unsigned char)*at < ' ' && *at != delimiter && (*at < '\t' || *at > '\r'))
            return true;
    return false;
}

/* By its BOM, or by the zeros between the bytes of two Latin letters. */
static const char *wide_encoding(struct sfs_slice head)
{
    char at[TWO_LETTERS_32] = "\n\n\n\n\n\n\n\n";
    memcpy(at, head.bytes, MIN(head.length, sizeof at));
    if (memcmp(at, "\xff\xfe\0\0", 4) == 0 || memcmp(at, "\0\0\xfe\xff", 4) == 0)
        return "UTF-32";
    if (memcmp(at, "\xff\xfe", 2) == 0 || memcmp(at, "\xfe\xff", 2) == 0)
        return "UTF-16";
    unsigned zeros = 0;
    for (unsigned i = 0; i < sizeof at; i++)
        zeros |= (unsigned)!at[i] << i;
    if ((zeros & 0xf) == 0xa || (zeros & 0xf) == 0x5)
        return zeros & 1 ? "UTF-16BE" : "UTF-16LE";
    if (head.length >= sizeof at && (zeros == 0xee || zeros == 0x77))
        return zeros & 1 ? "UTF-32BE" : "UTF-32LE";
    return NULL;
}

/* Whether it is too early to tell. In UTF-16 and UTF-32, the byte of an LF ends no line. */
static bool may_become_wide(struct sfs_slice start)
{
    if (start.length < 2)
        return true;
    bool has_zero = !start.bytes[0] || !start.bytes[1];
    if (start.length < TWO_LETTERS_16)
        return has_zero || (unsigned char)start.bytes[0] >= 0xfe;
    return has_zero && start.length < TWO_LETTERS_32 && !wide_encoding(start);
}

/* Such as PARENT or ORCHID. A byte or two may still be a length, with an LF for its next byte. */
static bool goes_on_as_text(struct sfs_slice line, const struct signature *signature,
                            char delimiter)
{
    return line.length > signature->offset + signature->magic.length + 2 &&
           !has_control_bytes(line, delimiter) && sfs_is_utf8(line);
}

int sfs_check_is_text(struct sfs_slice start, bool ended, char delimiter, struct sfs_error *err)
{
    start.length = MIN(start.length, (size_t)SFS_FOREIGN_BYTES);
    bool has_all = ended || start.length == SFS_FOREIGN_BYTES;
    if (!has_all && may_become_wide(start))
        return 0;
    /* The first line is enough, so that a writer hears of a fault in the write that brings it. */
    const char *newline = start.length > 0 ? memchr(start.bytes, '\n', start.length) : NULL;
    struct sfs_slice head = newline ? sfs_slice_between(start.bytes, newline + 1) : start;
    const struct signature *signature = find_signature(head);
    if (signature && !signature->could_be_text)
        return refuse(signature, err);
    const char *encoding = wide_encoding(start);
    if (encoding)
        return SFS_FAIL(err, EINVAL,
                        "the input is %s; use shufflefs put --encoding %s, or iconv -t UTF-8",
                        encoding, encoding);
    if (signature && !goes_on_as_text(head, signature, delimiter))
        return has_control_bytes(start, delimiter) ? refuse(signature, err) : has_all;
    return newline || has_all;
}

void sfs_name_foreign_file(struct sfs_slice start, struct sfs_error *err)
{
    const struct signature *signature = find_signature(start);
    if (signature)
        sfs_error_prefix(err, "the input may be %s", signature->name);
}
