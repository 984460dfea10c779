#include "model/field_list.h"

#include "base/text.h"

/* The length of the quoted name that `text` starts with, or 0. */
static size_t quoted_length(struct sfs_slice text)
{
    if (text.length == 0 || text.bytes[0] != '"')
        return 0;
    for (size_t i = 1; i < text.length; i++) {
        if (text.bytes[i] != '"')
            continue;
        if (i + 1 == text.length || text.bytes[i + 1] != '"')
            return i + 1;
        i++;
    }
    return 0;
}

bool sfs_list_next(struct sfs_slice *rest, struct sfs_slice *item)
{
    if (!rest->bytes)
        return false;
    bool name_may_start = true;
    for (size_t i = 0; i < rest->length; i++) {
        char byte = rest->bytes[i];
        if (byte == ',') {
            *item = (struct sfs_slice){rest->bytes, i};
            *rest = sfs_slice_after(*rest, i + 1);
            return true;
        }
        size_t quoted = name_may_start ? quoted_length(sfs_slice_after(*rest, i)) : 0;
        i += quoted ? quoted - 1 : 0;
        name_may_start = byte == ':' || (name_may_start && byte == ' ');
    }
    *item = *rest;
    *rest = (struct sfs_slice){0};
    return true;
}

void sfs_name_unquote(struct sfs_slice spelled, struct sfs_buffer *out)
{
    if (quoted_length(spelled) != spelled.length) {
        sfs_buffer_add(out, spelled);
        return;
    }
    for (size_t i = 1; i + 1 < spelled.length; i += 1 + (spelled.bytes[i] == '"'))
        sfs_buffer_put(out, spelled.bytes[i]);
}

struct sfs_order_item sfs_order_item_parse(struct sfs_slice item)
{
    struct sfs_order_item parsed = {item};
    for (const char *colon; (colon = memrchr(item.bytes, ':', parsed.field.length));) {
        struct sfs_slice option =
            sfs_trim(sfs_slice_between(colon + 1, item.bytes + parsed.field.length));
        if (sfs_slice_is(option, "numeric"))
            parsed.numeric = true;
        else if (sfs_slice_is(option, "desc"))
            parsed.descending = true;
        else
            break;
        parsed.field = sfs_slice_between(item.bytes, colon);
    }
    return parsed;
}

struct sfs_combine_item sfs_combine_item_parse(struct sfs_slice item, bool has_options)
{
    struct sfs_combine_item parsed = {.operand = item};
    (void)sfs_split(&parsed.operand, ':', &parsed.name);
    parsed.name = sfs_trim(parsed.name);
    if (!has_options || !parsed.operand.bytes ||
        !(sfs_slice_is(parsed.name, "min") || sfs_slice_is(parsed.name, "max")))
        return parsed;
    const char *colon = memrchr(parsed.operand.bytes, ':', parsed.operand.length);
    parsed.as_text =
        colon &&
        sfs_slice_is(sfs_trim(sfs_slice_between(colon + 1, item.bytes + item.length)), "text");
    if (parsed.as_text)
        parsed.operand = sfs_slice_between(parsed.operand.bytes, colon);
    return parsed;
}
