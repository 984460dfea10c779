/* A run is a series of blocks, each a header and whole entries, perhaps compressed. */
#include "sort/runs.h"

#include "base/hash.h"

#include <lz4.h>

#define BLOCK_SIZE (48 * SFS_KIB)
/* Compressing takes a second copy, which a very long record cannot afford. */
#define LARGEST_COMPRESSED SFS_MIB

struct block_header {
    uint32_t raw_length, stored_length; /* equal if not compressed */
    uint64_t hash;                      /* of the stored bytes, mixed with both lengths */
};

struct sfs_extent {
    uint64_t start, end; /* of a run, in the file */
};

/* Claimed memory that can be exchanged for more, losing its content. */
struct space {
    struct sfs_claim *claim;
    char *bytes;
    size_t size;
};

static void space_free(struct space *space)
{
    sfs_claim_free(space->claim, SFS_TAKE(space->bytes), space->size);
    space->size = 0;
}

static int space_fit(struct space *space, size_t size, struct sfs_error *err)
{
    size = MAX(size, BLOCK_SIZE) + sizeof(struct block_header);
    if (space->bytes && size <= space->size)
        return 0;
    space_free(space);
    if (!(space->bytes = sfs_claim_alloc(space->claim, size, err)))
        return -1;
    space->size = size;
    return 0;
}

static uint64_t block_hash(struct block_header header, const char *stored)
{
    return sfs_hash(stored, header.stored_length) ^
           sfs_mix((uint64_t)header.raw_length << 32 | header.stored_length);
}

void sfs_runs_init(struct sfs_runs *runs, const struct sfs_runs_options *options)
{
    *runs = (struct sfs_runs){.options = *options, .file = SFS_SCRATCH(options->scratch)};
}

void sfs_runs_clear(struct sfs_runs *runs)
{
    sfs_scratch_remove(&runs->file);
    free(SFS_TAKE(runs->each));
    runs->count = runs->capacity = 0;
}

struct run_writer {
    struct sfs_runs *runs;
    struct space raw, packed; /* each starts with room for the header */
    size_t length;
};

static void free_writer(struct run_writer *writer)
{
    space_free(&writer->raw);
    space_free(&writer->packed);
}

static int write_block(struct run_writer *writer, struct sfs_error *err)
{
    if (writer->length == 0)
        return 0;
    struct block_header header = {(uint32_t)writer->length, (uint32_t)writer->length, 0};
    char *block = writer->raw.bytes;
    if (writer->runs->options.compress && writer->length <= LARGEST_COMPRESSED) {
        SFS_TRY(space_fit(&writer->packed, writer->length, err));
        int packed =
            LZ4_compress_default(block + sizeof header, writer->packed.bytes + sizeof header,
                                 (int)writer->length, (int)writer->length - 1);
        if (packed > 0) {
            header.stored_length = (uint32_t)packed;
            block = writer->packed.bytes;
        }
    }
    header.hash = block_hash(header, block + sizeof header);
    memcpy(block, &header, sizeof header);
    writer->runs->largest_block = MAX(writer->runs->largest_block, writer->length);
    writer->length = 0;
    return sfs_scratch_append(&writer->runs->file,
                              (struct sfs_slice){block, sizeof header + header.stored_length}, err);
}

static int write_entry(void *context, uint32_t partition, struct sfs_slice key,
                       struct sfs_slice body, struct sfs_error *err)
{
    struct run_writer *writer = context;
    size_t size = sizeof(struct sfs_entry) + key.length + body.length;
    if (writer->length + size > BLOCK_SIZE)
        SFS_TRY(write_block(writer, err));
    if (writer->length == 0)
        SFS_TRY(space_fit(&writer->raw, size, err));
    sfs_entry_fill((void *)(writer->raw.bytes + sizeof(struct block_header) + writer->length),
                   partition, key, body);
    writer->length += size;
    return 0;
}

int sfs_runs_add(struct sfs_runs *runs, sfs_source_fn *produce, void *source, struct sfs_error *err)
{
    SFS_AUTO(free_writer)
    struct run_writer writer = {
        runs, {.claim = runs->options.claim}, {.claim = runs->options.claim}, 0};
    SFS_TRY(SFS_GROW(runs->each, runs->capacity, runs->count, err));
    uint64_t start = runs->file.size;
    SFS_TRY(produce(source, write_entry, &writer, err));
    SFS_TRY(write_block(&writer, err));
    runs->each[runs->count++] = (struct sfs_extent){start, runs->file.size};
    return sfs_scratch_close(&runs->file, err);
}

void sfs_runs_move_last_to_front(struct sfs_runs *runs)
{
    struct sfs_extent last = runs->each[runs->count - 1];
    memmove(runs->each + 1, runs->each, (runs->count - 1) * sizeof last);
    runs->each[0] = last;
}

struct run_reader {
    uint64_t offset, end;
    struct space block;
    struct sfs_slice rest; /* of the block, after `entry` */
    const struct sfs_entry *entry;
    uint64_t prefix;
};

/* A merge of `count` runs from `first`. */
struct merge {
    struct sfs_runs *runs;
    size_t first, count;
    struct run_reader *readers, **heap;
    struct space packed;
};

static int read_block(struct merge *merge, struct run_reader *reader, struct sfs_error *err)
{
    struct sfs_scratch *file = &merge->runs->file;
    struct block_header header;
    SFS_TRY(sfs_scratch_read(file, &header, sizeof header, reader->offset, err));
    bool intact = header.raw_length <= merge->runs->largest_block &&
                  header.stored_length <= header.raw_length;
    if (intact) {
        bool compressed = header.stored_length < header.raw_length;
        struct space *stored = compressed ? &merge->packed : &reader->block;
        SFS_TRY(space_fit(&reader->block, header.raw_length, err));
        SFS_TRY(space_fit(stored, header.stored_length, err));
        SFS_TRY(sfs_scratch_read(file, stored->bytes, header.stored_length,
                                 reader->offset + sizeof header, err));
        intact = block_hash(header, stored->bytes) == header.hash &&
                 (!compressed ||
                  LZ4_decompress_safe(stored->bytes, reader->block.bytes, (int)header.stored_length,
                                      (int)header.raw_length) == (int)header.raw_length);
    }
    if (!intact)
        return SFS_FAIL(err, EIO, "a spill file is damaged");
    reader->offset += sizeof header + header.stored_length;
    reader->rest = (struct sfs_slice){reader->block.bytes, header.raw_length};
    return 0;
}

/* Leaves `entry` NULL at the end of the run. */
static int advance(struct merge *merge, struct run_reader *reader, struct sfs_error *err)
{
    reader->entry = NULL;
    if (reader->rest.length == 0) {
        if (reader->offset == reader->end)
            return 0;
        SFS_TRY(read_block(merge, reader, err));
    }
    reader->entry = (const void *)reader->rest.bytes;
    reader->prefix = sfs_slice_prefix(sfs_entry_key(reader->entry));
    reader->rest = sfs_slice_after(reader->rest, sfs_entry_size(reader->entry));
    return 0;
}

/* Runs that have ended come last. */
static inline bool is_before(const struct run_reader *a, const struct run_reader *b)
{
    if (!a->entry || !b->entry)
        return a->entry != NULL;
    if (a->entry->partition != b->entry->partition)
        return a->entry->partition < b->entry->partition;
    if (a->prefix != b->prefix)
        return a->prefix < b->prefix;
    int order = sfs_slice_compare(sfs_entry_key(a->entry), sfs_entry_key(b->entry));
    return order ? order < 0 : a < b;
}

static void sift_down(struct merge *merge, size_t place)
{
    struct run_reader **heap = merge->heap, *sinking = heap[place];
    for (size_t child; (child = 2 * place + 1) < merge->count; place = child) {
        child += child + 1 < merge->count && is_before(heap[child + 1], heap[child]);
        if (!is_before(heap[child], sinking))
            break;
        heap[place] = heap[child];
    }
    heap[place] = sinking;
}

static int drain_heap(struct merge *merge, sfs_entry_fn *emit, void *context, struct sfs_error *err)
{
    for (size_t i = 0; i < merge->count; i++) {
        struct sfs_extent run = merge->runs->each[merge->first + i];
        merge->readers[i] = (struct run_reader){
            .offset = run.start, .end = run.end, .block.claim = merge->packed.claim};
        merge->heap[i] = &merge->readers[i];
        SFS_TRY(advance(merge, merge->heap[i], err));
    }
    for (size_t place = merge->count / 2; place-- > 0;)
        sift_down(merge, place);
    for (const struct sfs_entry *entry; merge->count > 0 && (entry = merge->heap[0]->entry);) {
        SFS_TRY(emit(context, entry->partition, sfs_entry_key(entry), sfs_entry_body(entry), err));
        SFS_TRY(advance(merge, merge->heap[0], err));
        sift_down(merge, 0);
    }
    return 0;
}

static int produce_merged(void *source, sfs_entry_fn *emit, void *context, struct sfs_error *err)
{
    struct merge *merge = source;
    SFS_AUTO_FREE struct run_reader *readers = sfs_calloc(merge->count, sizeof *readers, err);
    SFS_AUTO_FREE struct run_reader **heap = sfs_calloc(merge->count, sizeof(void *), err);
    if (!readers || !heap)
        return -1;
    merge->readers = readers;
    merge->heap = heap;
    merge->packed.claim = merge->runs->options.claim;
    int result = drain_heap(merge, emit, context, err);
    for (size_t i = 0; i < merge->count; i++)
        space_free(&readers[i].block);
    space_free(&merge->packed);
    return result;
}

static int merge_neighbours(struct sfs_runs *runs, size_t fan_in, struct sfs_error *err)
{
    SFS_AUTO(sfs_runs_clear) struct sfs_runs shorter = *runs;
    sfs_runs_init(runs, &shorter.options);
    for (size_t first = 0; first < shorter.count; first += fan_in) {
        struct merge merge = {
            .runs = &shorter, .first = first, .count = MIN(fan_in, shorter.count - first)};
        SFS_TRY(sfs_runs_add(runs, produce_merged, &merge, err));
    }
    return 0;
}

int sfs_runs_merge(struct sfs_runs *runs, sfs_entry_fn *emit, void *context, struct sfs_error *err)
{
    /* Each open run holds a block, and a block may be one very long record. */
    struct sfs_budget *budget = runs->options.claim->budget;
    size_t affordable =
        MAX(sfs_budget_limit(budget) / 8, 8 * SFS_MIB) / MAX(runs->largest_block, BLOCK_SIZE);
    size_t fan_in = MAX(MIN(runs->options.fan_in, affordable), 2);
    int result = 0;
    sfs_budget_begin_merge(budget);
    while (result == 0 && runs->count > fan_in)
        result = merge_neighbours(runs, fan_in, err);
    struct merge merge = {.runs = runs, .count = runs->count};
    if (result == 0)
        result = produce_merged(&merge, emit, context, err);
    sfs_budget_end_merge(budget);
    return result;
}
