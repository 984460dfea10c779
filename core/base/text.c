#include "base/text.h"

#include <strings.h>

struct unit {
    const char *suffix;
    uint64_t factor;
};

bool sfs_parse_plain_count(struct sfs_slice text, uint64_t *count)
{
    return sfs_parse_count(text, count) && (text.length == 1 || text.bytes[0] != '0');
}

static bool parse_with_unit(struct sfs_slice text, const struct unit *units, uint64_t *result)
{
    char copy[40], *suffix;
    if (text.length == 0 || text.length >= sizeof copy)
        return false;
    memcpy(copy, text.bytes, text.length);
    copy[text.length] = '\0';
    double value = strtod(copy, &suffix);
    if (strlen(copy) != text.length || suffix == copy ||
        suffix != copy + strspn(copy, "0123456789."))
        return false;
    for (; units->suffix; units++)
        if (strcasecmp(suffix, units->suffix) == 0 && value * (double)units->factor < 0x1p53) {
            *result = (uint64_t)(value * (double)units->factor + 1e-6);
            return true;
        }
    return false;
}

bool sfs_parse_size(struct sfs_slice text, uint64_t *bytes)
{
    static const struct unit units[] = {{"", 1},
                                        {"B", 1},
                                        {"K", SFS_KIB},
                                        {"KB", SFS_KIB},
                                        {"KiB", SFS_KIB},
                                        {"M", SFS_MIB},
                                        {"MB", SFS_MIB},
                                        {"MiB", SFS_MIB},
                                        {"G", SFS_GIB},
                                        {"GB", SFS_GIB},
                                        {"GiB", SFS_GIB},
                                        {"T", 1ULL << 40},
                                        {"TB", 1ULL << 40},
                                        {"TiB", 1ULL << 40},
                                        {NULL, 0}};
    return parse_with_unit(text, units, bytes);
}

bool sfs_parse_duration(struct sfs_slice text, uint64_t *milliseconds)
{
    static const struct unit units[] = {{"", 1000},      {"ms", 1},      {"s", 1000},
                                        {"m", 60000},    {"min", 60000}, {"h", 3600000},
                                        {"d", 86400000}, {NULL, 0}};
    return parse_with_unit(text, units, milliseconds);
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r';
}

struct sfs_slice sfs_trim(struct sfs_slice text)
{
    while (text.length > 0 && is_blank(text.bytes[0]))
        text = sfs_slice_after(text, 1);
    while (text.length > 0 && is_blank(text.bytes[text.length - 1]))
        text.length--;
    return text;
}

bool sfs_split(struct sfs_slice *rest, char separator, struct sfs_slice *item)
{
    if (!rest->bytes)
        return false;
    const char *found = memchr(rest->bytes, separator, rest->length);
    *item = found ? sfs_slice_between(rest->bytes, found) : *rest;
    *rest = found ? sfs_slice_after(*rest, item->length + 1) : (struct sfs_slice){0};
    return true;
}

void sfs_text_printable(struct sfs_buffer *out, struct sfs_slice text)
{
    for (size_t i = 0; i < text.length; i++) {
        unsigned char byte = (unsigned char)text.bytes[i];
        if (byte < ' ' || byte == 0x7f)
            sfs_buffer_printf(out, "\\x%02x", byte);
        else
            sfs_buffer_put(out, (char)byte);
    }
}

/* The length of the valid character at the start of `text`, or 0. jansson is the judge. */
static size_t character_length(const char *text)
{
    unsigned char lead = (unsigned char)*text;
    if (lead < 0x80)
        return 1;
    size_t length = strnlen(text, lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2);
    json_t *accepted = json_stringn(text, length);
    size_t valid = accepted ? length : 0;
    json_decref(accepted);
    return valid;
}

json_t *sfs_json_text(const char *text)
{
    SFS_AUTO_BUFFER struct sfs_buffer shown = {0};
    while (*text) {
        size_t length = character_length(text);
        if (length)
            sfs_buffer_append(&shown, text, length);
        else
            sfs_buffer_printf(&shown, "\\x%02x", (unsigned char)*text);
        text += MAX(length, 1);
    }
    return shown.failed ? NULL : json_stringn(sfs_buffer_slice(&shown).bytes, shown.length);
}

static int append_dumped(const char *bytes, size_t length, void *out)
{
    sfs_buffer_append(out, bytes, length);
    return 0;
}

int sfs_json_dump(json_t *value, struct sfs_buffer *out, struct sfs_error *err)
{
    if (!value || json_dump_callback(value, append_dumped, out, JSON_ENCODE_ANY) < 0)
        out->failed = true;
    json_decref(value);
    sfs_buffer_put(out, '\n');
    return sfs_buffer_check(out, err);
}

struct sfs_size_text sfs_size_text(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1024 && unit + 1 < SFS_COUNT(units); unit++)
        value /= 1024;
    struct sfs_size_text size;
    (void)snprintf(size.text, sizeof size.text, "%.*f %s", unit > 0, value, units[unit]);
    return size;
}
