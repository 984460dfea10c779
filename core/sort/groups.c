/* Open addressing over 8-byte slots, each 32 bits of hash and a 32-bit place in the arena. A
 * record costs two cache misses, its slot and its group, so a batch takes one loop for each,
 * which fetches ahead of itself. */
#include "sort/groups.h"

#include "base/hash.h"
#include "record/format.h"
#include "sort/folding.h"

enum {
    FIRST_BITS = 12,
    OFFSET_BITS = 18, /* of a place, in units of 8 bytes; the rest count chunks from 1 */
    MOST_CHUNKS = (1 << (32 - OFFSET_BITS)) - SFS_BATCH_SIZE - 1,
    MOST_BITS = 30,
    LONG_KEY = 128 << 10,
    KEY_COPIES = 3,
    LOOK_AHEAD = 32, /* records between fetching a slot or group and using it */
};
_Static_assert(SFS_ARENA_CHUNK_LIMIT <= (size_t)8 << OFFSET_BITS, "every offset has a place");

/* Marks a group whose label is its key, which is then stored once. */
#define LABEL_IS_KEY 0

struct slot {
    uint32_t hash, place; /* place is 0 in a free slot */
};

struct sfs_groups {
    const struct sfs_recipe *recipe;
    struct sfs_arena *arena;
    struct sfs_folding folding;
    struct slot *slots;
    int bits;
    size_t count;
    size_t longest_key; /* of those whose copies the arena is charged for */
    struct sfs_buffer label;
};

struct sfs_groups *sfs_groups_new(const struct sfs_recipe *recipe, struct sfs_arena *arena,
                                  struct sfs_error *err)
{
    struct sfs_groups *groups = sfs_calloc(1, sizeof *groups, err);
    if (groups) {
        groups->recipe = recipe;
        groups->arena = arena;
        sfs_folding_init(&groups->folding, recipe, arena->claim);
    }
    return groups;
}

void sfs_groups_drop_table(struct sfs_groups *groups)
{
    sfs_claim_free(groups->arena->claim, SFS_TAKE(groups->slots),
                   sizeof(struct slot) << groups->bits);
    groups->bits = 0;
}

void sfs_groups_clear(struct sfs_groups *groups)
{
    sfs_groups_drop_table(groups);
    sfs_arena_clear(&groups->folding.overflow);
    sfs_release_if_large(&groups->folding.record);
    groups->count = groups->longest_key = 0;
}

void sfs_groups_free(struct sfs_groups *groups)
{
    if (!groups)
        return;
    sfs_groups_drop_table(groups);
    sfs_folding_free(&groups->folding);
    sfs_buffer_free(&groups->label);
    free(groups);
}

size_t sfs_groups_lead(const struct sfs_groups *groups)
{
    return groups->folding.state_size;
}

size_t sfs_groups_count(const struct sfs_groups *groups)
{
    return groups->count;
}

bool sfs_groups_over(const struct sfs_groups *groups)
{
    return groups->folding.overflow.over;
}

/* The top bits choose the slot, so growing walks both tables from start to end. */
static void rehash(const struct sfs_groups *groups, struct slot *slots, int bits)
{
    size_t mask = ((size_t)1 << bits) - 1;
    memset(slots, 0, sizeof *slots << bits);
    for (size_t i = 0; groups->slots && i < (size_t)1 << groups->bits; i++) {
        if (!groups->slots[i].place)
            continue;
        size_t at = groups->slots[i].hash >> (32 - bits);
        while (slots[at].place)
            at = (at + 1) & mask;
        slots[at] = groups->slots[i];
    }
}

int sfs_groups_make_room(struct sfs_groups *groups, struct sfs_error *err)
{
    if (groups->arena->count >= MOST_CHUNKS)
        return 0;
    if (groups->slots && 2 * (groups->count + SFS_BATCH_SIZE) <= (size_t)1 << groups->bits)
        return 1;
    struct sfs_claim *claim = groups->arena->claim;
    int bits = groups->slots ? groups->bits + 1 : FIRST_BITS;
    size_t size = sizeof(struct slot) << bits;
    if (!groups->slots)
        sfs_claim_force(claim, size);
    else if (bits > MOST_BITS || !sfs_claim_try(claim, size))
        return 0;
    struct slot *slots = sfs_pages_alloc(claim->budget, size, err);
    if (!slots) {
        sfs_claim_return(claim, size);
        return -1;
    }
    rehash(groups, slots, bits);
    sfs_groups_drop_table(groups);
    groups->slots = slots;
    groups->bits = bits;
    return 1;
}

static inline char *group_at(const struct sfs_groups *groups, uint32_t place)
{
    return groups->arena->chunks[(place >> OFFSET_BITS) - 1].bytes +
           (size_t)(place & ((1U << OFFSET_BITS) - 1)) * 8;
}

static char *add_group(struct sfs_groups *groups, const struct sfs_batch *batch, size_t record,
                       struct slot *slot, struct sfs_error *err)
{
    const struct sfs_recipe *recipe = groups->recipe;
    struct sfs_slice key = batch->keys[record], label = {"", LABEL_IS_KEY};
    bool spelled_as_key = recipe->settings.format != SFS_JSONL &&
                          key.bytes == sfs_batch_fields(batch, record)->source.bytes;
    if (recipe->aggregate_count > 0 && !spelled_as_key) {
        /* A leading byte tells an empty label from LABEL_IS_KEY. */
        groups->label.length = 0;
        sfs_buffer_put(&groups->label, ' ');
        recipe->format->put_label(recipe, batch, record, &groups->label);
        if (sfs_buffer_check(&groups->label, err) < 0)
            return NULL;
        label = sfs_buffer_slice(&groups->label);
    }
    struct sfs_arena *arena = groups->arena;
    /* Printing a group and writing it to a run each copy its key. */
    if (key.length > LONG_KEY && key.length > groups->longest_key) {
        sfs_arena_charge(arena, KEY_COPIES * (key.length - groups->longest_key));
        groups->longest_key = key.length;
    }
    size_t lead = groups->folding.state_size;
    char *group =
        sfs_arena_alloc(arena, lead + sizeof(struct sfs_entry) + key.length + label.length, err);
    if (!group)
        return NULL;
    memset(group, 0, lead);
    sfs_entry_fill((void *)(group + lead), batch->partitions[record], key, label);
    sfs_release_if_large(&groups->label);
    size_t offset = (size_t)(group - arena->chunks[arena->count - 1].bytes);
    *slot = (struct slot){(uint32_t)(batch->hashes[record] >> 32),
                          (uint32_t)(arena->count << OFFSET_BITS | offset / 8)};
    groups->count++;
    return group;
}

/* Short keys are the common case, and two overlapping words cover them without a call. */
static inline bool same_bytes(const char *a, const char *b, size_t length)
{
    if (length - 8 <= 8)
        return ((sfs_load_le64(a) ^ sfs_load_le64(b)) |
                (sfs_load_le64(a + length - 8) ^ sfs_load_le64(b + length - 8))) == 0;
    if (length - 4 < 4)
        return ((sfs_load_le32(a) ^ sfs_load_le32(b)) |
                (sfs_load_le32(a + length - 4) ^ sfs_load_le32(b + length - 4))) == 0;
    return memcmp(a, b, length) == 0;
}

static inline bool is_group_of(const struct sfs_entry *entry, const struct sfs_batch *batch,
                               size_t record)
{
    struct sfs_slice key = batch->keys[record];
    return entry->key_length == key.length && entry->partition == batch->partitions[record] &&
           same_bytes(entry->bytes, key.bytes, key.length);
}

static __attribute__((noinline)) char *find_or_add(struct sfs_groups *groups,
                                                   const struct sfs_batch *batch, size_t record,
                                                   struct sfs_error *err)
{
    uint32_t hash = (uint32_t)(batch->hashes[record] >> 32);
    size_t mask = ((size_t)1 << groups->bits) - 1;
    for (size_t at = hash >> (32 - groups->bits);; at = (at + 1) & mask) {
        struct slot *slot = &groups->slots[at];
        if (!slot->place)
            return add_group(groups, batch, record, slot, err);
        if (slot->hash != hash)
            continue;
        char *group = group_at(groups, slot->place);
        if (is_group_of((const void *)(group + groups->folding.state_size), batch, record))
            return group;
    }
}

/* Finds the first group with each record's hash, or NULL. */
static void guess_groups(const struct sfs_groups *groups, const struct sfs_batch *batch,
                         char **restrict guesses)
{
    const struct slot *slots = groups->slots;
    const size_t count = batch->count, mask = ((size_t)1 << groups->bits) - 1;
    const int shift = 64 - groups->bits;
    for (size_t i = 0; i < MIN(count, (size_t)LOOK_AHEAD); i++)
        __builtin_prefetch(&slots[batch->hashes[i] >> shift]);
    for (size_t i = 0; i < count; i++) {
        if (i + LOOK_AHEAD < count)
            __builtin_prefetch(&slots[batch->hashes[i + LOOK_AHEAD] >> shift]);
        size_t at = batch->hashes[i] >> shift;
        while (slots[at].hash != batch->hashes[i] >> 32 && slots[at].place)
            at = (at + 1) & mask;
        guesses[i] = slots[at].place ? group_at(groups, slots[at].place) : NULL;
    }
}

static inline void fetch_group(const char *group, size_t lead)
{
    if (group) {
        __builtin_prefetch(group);
        __builtin_prefetch(group + lead + sizeof(struct sfs_entry) + 8);
    }
}

int sfs_groups_add(struct sfs_groups *groups, struct sfs_batch *batch, bool combined,
                   struct sfs_error *err)
{
    const size_t count = batch->count, lead = groups->folding.state_size;
    for (size_t i = 0; !batch->hashed && i < count; i++)
        batch->hashes[i] =
            sfs_hash(batch->keys[i].bytes, batch->keys[i].length) + sfs_mix(batch->partitions[i]);
    char *found[SFS_BATCH_SIZE];
    guess_groups(groups, batch, found);
    for (size_t i = 0; i < MIN(count, (size_t)LOOK_AHEAD); i++)
        fetch_group(found[i], lead);
    for (size_t i = 0; i < count; i++) {
        if (i + LOOK_AHEAD < count)
            fetch_group(found[i + LOOK_AHEAD], lead);
        if ((!found[i] || !is_group_of((const void *)(found[i] + lead), batch, i)) &&
            !(found[i] = find_or_add(groups, batch, i, err)))
            return -1;
    }
    groups->folding.merges = combined;
    return sfs_folding_add(&groups->folding, batch, found, err);
}

int sfs_groups_print(struct sfs_groups *groups, const struct sfs_entry *entry, bool finished,
                     struct sfs_slice *record, struct sfs_error *err)
{
    groups->folding.finishes = finished;
    struct sfs_slice label = entry->body_length == LABEL_IS_KEY
                                 ? sfs_entry_key(entry)
                                 : sfs_slice_after(sfs_entry_body(entry), 1);
    return sfs_folding_print(&groups->folding, (const char *)entry - groups->folding.state_size,
                             label, record, err);
}
