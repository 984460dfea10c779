#include "store/merge_source.h"

#include "store/damage.h"
#include "store/spans.h"

/* Only a merge moves maps, so this one cannot have moved. */
static int blame(struct sfs_store *store, struct sfs_table_id id, uint64_t attempt,
                 struct sfs_error *err)
{
    (void)sfs_blame(store, id, attempt, SFS_FAULT_IN_TABLE, err);
    return -1;
}

int sfs_merge_source_open(struct sfs_merge_source *source, struct sfs_store *store,
                          struct sfs_table_id id, uint64_t attempt, struct sfs_error *err)
{
    *source = (struct sfs_merge_source){.attempt = attempt};
    source->table = sfs_table_load(store, id, &source->members, NULL, err);
    return source->table ? 0 : blame(store, id, attempt, err);
}

void sfs_merge_source_close(struct sfs_merge_source *source)
{
    sfs_page_release(source->table, source->page);
    sfs_table_release(source->table);
    free(source->members);
}

static int copy_bytes(struct sfs_merge_source *source, uint64_t start, uint64_t end,
                      struct sfs_merged_writer *writer, struct sfs_error *err)
{
    const struct sfs_table *table = source->table;
    if (end > table->data_length) {
        sfs_error_set(err, EIO, "a frame lies past the end of %s", sfs_path_of(table->data).text);
        return blame(table->store, table->id, source->attempt, err);
    }
    while (start < end) {
        if (start < source->buffer_start || start >= source->buffer_end) {
            size_t length = MIN(source->buffer_size, table->data_length - start);
            /* In a merged file, the bad bytes may be those of a member that has gone. */
            if (sfs_span_read(table->store,
                              (struct sfs_span){table->data, start, length, source->buffer}, NULL,
                              err) < 0)
                return table->id.generation ? -1
                                            : blame(table->store, table->id, source->attempt, err);
            source->buffer_start = start;
            source->buffer_end = start + length;
        }
        struct sfs_slice bytes = {source->buffer + (start - source->buffer_start),
                                  MIN(end, source->buffer_end) - start};
        SFS_TRY(sfs_merged_writer_append(writer, bytes, err));
        start += bytes.length;
    }
    return 0;
}

int sfs_merge_source_copy(struct sfs_merge_source *source, struct sfs_merged_writer *writer,
                          struct sfs_error *err)
{
    const struct sfs_table *table = source->table;
    for (; source->next_frame < table->outline.frame_count; source->next_frame++) {
        size_t index = source->next_frame % SFS_PAGE_FRAMES;
        if (!source->page && !(source->page = sfs_table_page(
                                   table, source->next_frame / SFS_PAGE_FRAMES, NULL, err)))
            return blame(table->store, table->id, source->attempt, err);
        struct sfs_frame frame = source->page->frames[index];
        uint32_t partition = frame.partition >> table->member_bits,
                 member = frame.partition - (partition << table->member_bits);
        if (partition != source->partition) {
            source->partition = partition;
            return 0;
        }
        if (index + 1 == SFS_PAGE_FRAMES)
            sfs_page_release(table, SFS_TAKE(source->page));
        if (member >= table->member_count || source->places[member] == SFS_LEFT_OUT)
            continue;
        frame.partition = partition << SFS_MEMBER_BITS | (uint32_t)source->places[member];
        SFS_TRY(sfs_merged_writer_list(writer, frame, err));
        SFS_TRY(copy_bytes(source, frame.stored_offset, frame.stored_offset + frame.stored_length,
                           writer, err));
    }
    source->partition = SFS_SOURCE_ENDED;
    return 0;
}
