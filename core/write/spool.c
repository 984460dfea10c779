#include "write/spool.h"

#include "codec/codec.h"

/* Beyond this, fresh pages cost as much as the file's copy. */
#define MOST_IN_MEMORY (256 * SFS_MIB)
#define JOIN_BUFFER_SIZE (256 * SFS_KIB)
enum { JOIN_FRAMES = 256 };
_Static_assert(JOIN_BUFFER_SIZE >= SFS_MAX_STORED_FRAME, "any frame fits");

struct sfs_spooled {
    struct sfs_frame frame; /* stored_offset is in the scratch file, once `bytes` is NULL */
    const char *bytes;
};

void sfs_spool_init(struct sfs_spool *spool, struct sfs_claim *claim,
                    struct sfs_scratch_space *scratch)
{
    *spool = (struct sfs_spool){.memory.claim = claim, .file = SFS_SCRATCH(scratch)};
}

void sfs_spool_free(struct sfs_spool *spool)
{
    sfs_arena_clear(&spool->memory);
    sfs_scratch_remove(&spool->file);
    free(spool->frames);
    sfs_claim_return(spool->memory.claim, spool->capacity * sizeof *spool->frames);
}

int sfs_spool_evict(struct sfs_spool *spool, struct sfs_error *err)
{
    while (spool->in_file < spool->count && spool->frames[spool->in_file].bytes) {
        struct sfs_slice run = {spool->frames[spool->in_file].bytes, 0};
        for (struct sfs_spooled *next = &spool->frames[spool->in_file];
             spool->in_file < spool->count && next->bytes == run.bytes + run.length;
             next++, spool->in_file++) {
            next->frame.stored_offset = spool->file.size + run.length;
            next->bytes = NULL;
            run.length += next->frame.stored_length;
        }
        SFS_TRY(sfs_scratch_append(&spool->file, run, err));
    }
    spool->in_file = spool->count; /* the rest have overflowed */
    spool->overflows = false;
    sfs_arena_clear(&spool->memory);
    return sfs_scratch_close(&spool->file, err);
}

static int list_frame(struct sfs_spool *spool, struct sfs_spooled spooled, struct sfs_error *err)
{
    size_t before = spool->capacity;
    SFS_TRY(SFS_GROW(spool->frames, spool->capacity, spool->count, err));
    if (spool->capacity > before)
        sfs_claim_force(spool->memory.claim, (spool->capacity - before) * sizeof spooled);
    spool->frames[spool->count++] = spooled;
    return 0;
}

static int add_to_file(struct sfs_spool *spool, const struct sfs_frame *frames, size_t count,
                       struct sfs_slice stored, struct sfs_error *err)
{
    uint64_t offset = spool->file.size;
    for (size_t i = 0; i < count; offset += frames[i++].stored_length) {
        struct sfs_spooled spooled = {frames[i], NULL};
        spooled.frame.stored_offset = offset;
        SFS_TRY(list_frame(spool, spooled, err));
    }
    SFS_TRY(sfs_scratch_append(&spool->file, stored, err));
    return sfs_scratch_close(&spool->file, err);
}

int sfs_spool_add(struct sfs_spool *spool, const struct sfs_frame *frames, size_t count,
                  const char *stored, struct sfs_error *err)
{
    size_t length = 0;
    for (size_t i = 0; i < count; i++)
        length += frames[i].stored_length;
    if (spool->overflows)
        return add_to_file(spool, frames, count, (struct sfs_slice){stored, length}, err);
    char *kept = sfs_arena_alloc(&spool->memory, length, err);
    if (!kept)
        return -1;
    memcpy(kept, stored, length);
    for (size_t i = 0; i < count; kept += frames[i++].stored_length)
        SFS_TRY(list_frame(spool, (struct sfs_spooled){frames[i], kept}, err));
    /* A map that had to give up its memory once would again, so from then on little is kept. */
    size_t held = spool->memory.charged;
    if (spool->memory.over || (spool->in_file && held > 2 * SFS_MIB))
        return sfs_spool_evict(spool, err);
    /* Within its share it is not asked to, and what it holds is spared the way through the file. */
    spool->overflows = held > MIN(MOST_IN_MEMORY, sfs_claim_share(spool->memory.claim) / 4 * 3);
    return 0;
}

static int join_through(struct sfs_spool *spool, struct sfs_output *output, char *buffer,
                        struct sfs_error *err)
{
    for (size_t next = 0; next < spool->count;) {
        struct sfs_frame frames[JOIN_FRAMES];
        const char *stored[JOIN_FRAMES];
        size_t count = 0;
        for (size_t used = 0; next < spool->count && count < JOIN_FRAMES; next++, count++) {
            const struct sfs_spooled *spooled = &spool->frames[next];
            frames[count] = spooled->frame;
            if ((stored[count] = spooled->bytes))
                continue;
            size_t length = spooled->frame.stored_length;
            if (used + length > JOIN_BUFFER_SIZE)
                break;
            SFS_TRY(sfs_scratch_read(&spool->file, buffer + used, length,
                                     spooled->frame.stored_offset, err));
            stored[count] = buffer + used;
            used += length;
        }
        SFS_TRY(sfs_output_append(output, frames, stored, count, err));
    }
    return 0;
}

int sfs_spool_join(struct sfs_spool *spool, struct sfs_output *output, struct sfs_error *err)
{
    if (spool->count == 0)
        return 0;
    qsort(spool->frames, spool->count, sizeof *spool->frames, sfs_frame_compare);
    char *buffer = sfs_claim_alloc(spool->memory.claim, JOIN_BUFFER_SIZE, err);
    int result = buffer ? join_through(spool, output, buffer, err) : -1;
    sfs_claim_free(spool->memory.claim, buffer, JOIN_BUFFER_SIZE);
    return result;
}
