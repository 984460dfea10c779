#include "model/status_text.h"

#include <inttypes.h>
#include <stdio.h>

static const char opening[] = ", \"partitions\": [", closing[] = "]}\n";
static const char empty_entry[] = ", {\"bytes\": 0, \"records\": 0}";
enum { SEPARATOR_LENGTH = 2, LONGEST_ENTRY = 80 };

static size_t extra_digits(uint64_t number)
{
    size_t count = 0;
    while ((number /= 10) > 0)
        count++;
    return count;
}

uint64_t sfs_status_text_length(const struct sfs_status_text *text)
{
    uint64_t length = text->head.length + strlen(opening) + strlen(closing) +
                      text->partitions * strlen(empty_entry) -
                      (text->partitions > 0 ? SEPARATOR_LENGTH : 0);
    struct sfs_size_reader reader = {{text->sizes}};
    for (struct sfs_block_size size; sfs_sizes_next(&reader, &size);)
        length += extra_digits(size.bytes) + extra_digits(size.records);
    return length;
}

/* Appends what the range from `offset` to `end` has of a part that starts at `start`. */
static void append_overlap(struct sfs_slice part, uint64_t start, uint64_t offset, uint64_t end,
                           struct sfs_buffer *out)
{
    uint64_t from = MAX(start, offset), to = MIN(start + part.length, end);
    if (from < to)
        sfs_buffer_append(out, part.bytes + (from - start), to - from);
}

/* Moves the reader on if the entry is not an empty one. */
static struct sfs_slice print_entry(uint32_t partition, struct sfs_size_reader *reader,
                                    char room[LONGEST_ENTRY])
{
    struct sfs_slice entry = sfs_slice_of(empty_entry);
    struct sfs_size_reader ahead = *reader;
    struct sfs_block_size size;
    if (sfs_sizes_next(&ahead, &size) && size.partition == partition) {
        (void)snprintf(room, LONGEST_ENTRY, ", {\"bytes\": %" PRIu64 ", \"records\": %" PRIu64 "}",
                       size.bytes, size.records);
        entry = sfs_slice_of(room);
        *reader = ahead;
    }
    return sfs_slice_after(entry, partition == 0 ? SEPARATOR_LENGTH : 0);
}

void sfs_status_text_read(struct sfs_status_text *text, uint64_t offset, size_t length,
                          struct sfs_buffer *out)
{
    uint64_t end = offset + length;
    append_overlap(text->head, 0, offset, end, out);
    append_overlap(sfs_slice_of(opening), text->head.length, offset, end, out);
    if (text->offset == 0 || text->offset > offset) {
        text->offset = text->head.length + strlen(opening);
        text->partition = 0;
        text->reader = (struct sfs_size_reader){{text->sizes}};
    }
    for (; text->partition < text->partitions; text->partition++) {
        char room[LONGEST_ENTRY];
        struct sfs_size_reader after = text->reader;
        struct sfs_slice entry = print_entry(text->partition, &after, room);
        append_overlap(entry, text->offset, offset, end, out);
        if (text->offset + entry.length > end)
            return;
        text->offset += entry.length;
        text->reader = after;
    }
    append_overlap(sfs_slice_of(closing), text->offset, offset, end, out);
}
