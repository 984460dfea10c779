/* How settings spell lists of fields: `city,sum:amount,"weight, kg":desc`. A name in double quotes
 * may hold anything, with a quote written twice. */
#pragma once

#include "base/buffer.h"

/* As sfs_split at commas, but not at those within a quoted name. */
bool sfs_list_next(struct sfs_slice *rest, struct sfs_slice *item);

/* Appends the name that `spelled` stands for. */
void sfs_name_unquote(struct sfs_slice spelled, struct sfs_buffer *out);

struct sfs_order_item {
    struct sfs_slice field;
    bool numeric, descending;
};

/* Splits F[:numeric][:desc]. Any other colon is part of the name. */
struct sfs_order_item sfs_order_item_parse(struct sfs_slice item);

struct sfs_combine_item {
    struct sfs_slice name;
    struct sfs_slice operand; /* NULL if there is none */
    bool as_text;
};

/* Splits NAME[:OPERAND], and with `has_options` also min:F:text and max:F:text. */
struct sfs_combine_item sfs_combine_item_parse(struct sfs_slice item, bool has_options);
