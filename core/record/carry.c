#include "record/carry.h"

#include "record/long_records.h"

enum { FIRST_EXTENSION = 256, LONG_RECORD = 4096, LONGEST_HELD_SHARE = 8 };
#define LARGEST_IDLE_BUFFER (256 * SFS_KIB)
/* Sorting keeps the budget full, which alone should not send every long record to disk. */
#define OVERDRAFT (8 * SFS_MIB)

static void free_held(struct sfs_carry *carry)
{
    sfs_buffer_free(&carry->held);
    if (carry->claimed)
        sfs_claim_return(carry->claim, carry->claimed);
    carry->claimed = 0;
}

void sfs_carry_free(struct sfs_carry *carry)
{
    free_held(carry);
    sfs_scratch_remove(&carry->parked);
}

static bool claim_memory(struct sfs_carry *carry, size_t length)
{
    if (!carry->claim || length <= MAX(carry->claimed, (size_t)LONG_RECORD))
        return true;
    struct sfs_budget *budget = carry->claim->budget;
    size_t more = length + length / 4 - carry->claimed;
    /* The rest of the budget is for the copies that sorting it will make. */
    if (length > MAX(sfs_budget_limit(budget) / LONGEST_HELD_SHARE, SFS_MIB))
        return false;
    if (!sfs_claim_try(carry->claim, more)) {
        if (sfs_budget_used(budget) + more > sfs_budget_limit(budget) + OVERDRAFT)
            return false;
        sfs_claim_force(carry->claim, more);
    }
    carry->claimed += more;
    return true;
}

static int keep(struct sfs_carry *carry, struct sfs_slice bytes, struct sfs_error *err)
{
    if (carry->parked.size == 0 && claim_memory(carry, carry->held.length + bytes.length)) {
        sfs_buffer_add(&carry->held, bytes);
        return sfs_buffer_check(&carry->held, err);
    }
    SFS_TRY(sfs_scratch_append(&carry->parked, sfs_buffer_slice(&carry->held), err));
    free_held(carry);
    SFS_TRY(sfs_scratch_append(&carry->parked, bytes, err));
    return sfs_scratch_close(&carry->parked, err);
}

static void drop_held(struct sfs_carry *carry, size_t length)
{
    struct sfs_buffer *held = &carry->held;
    held->length -= length;
    if (held->length == 0 && held->capacity > LARGEST_IDLE_BUFFER)
        free_held(carry);
    else if (length > 0)
        memmove(held->bytes, held->bytes + length, held->length);
}

static void plan_retry(struct sfs_carry *carry)
{
    size_t waiting = sfs_carry_length(carry);
    carry->retry_at = waiting < LONG_RECORD ? 0 : MIN(waiting + waiting / 4, carry->longest + 1);
}

static int consume_copy(struct sfs_carry *carry, char *bytes, size_t length, bool ended,
                        struct sfs_error *err)
{
    SFS_TRY(sfs_scratch_read(&carry->parked, bytes, length, 0, err));
    SFS_TRY(sfs_scratch_close(&carry->parked, err));
    ssize_t used = carry->consume(carry->context, (struct sfs_slice){bytes, length}, ended, err);
    if (used <= 0)
        return (int)used;
    sfs_scratch_remove(&carry->parked);
    return keep(carry, sfs_slice_between(bytes + used, bytes + length), err);
}

static int consume_parked(struct sfs_carry *carry, bool ended, struct sfs_error *err)
{
    size_t length = carry->parked.size;
    SFS_AUTO_LONG_TURN struct sfs_long_turn turn = sfs_long_turn_begin(carry->claim, length);
    char *bytes = sfs_claim_alloc(carry->claim, length, err);
    if (!bytes)
        return -1;
    int result = consume_copy(carry, bytes, length, ended, err);
    sfs_claim_free(carry->claim, bytes, length);
    plan_retry(carry);
    return result;
}

static ssize_t consume_held(struct sfs_carry *carry, bool ended, struct sfs_error *err)
{
    SFS_AUTO_LONG_TURN struct sfs_long_turn turn =
        sfs_long_turn_begin(carry->claim, carry->held.length);
    return carry->consume(carry->context, sfs_buffer_slice(&carry->held), ended, err);
}

/* Adds the start of *piece to what waits, and gives back what that turns out not to need. */
static int extend(struct sfs_carry *carry, struct sfs_slice *piece, struct sfs_error *err)
{
    size_t before = sfs_carry_length(carry);
    struct sfs_slice whole = *piece;
    size_t taken = MIN(whole.length, MAX(before, (size_t)FIRST_EXTENSION));
    SFS_TRY(keep(carry, (struct sfs_slice){whole.bytes, taken}, err));
    *piece = sfs_slice_after(whole, taken);
    if (before + taken < carry->retry_at)
        return 0;
    if (carry->parked.size > 0)
        return consume_parked(carry, false, err);
    ssize_t used = consume_held(carry, false, err);
    SFS_TRY(used);
    bool caught_up = (size_t)used >= before;
    if (caught_up)
        *piece = sfs_slice_after(whole, (size_t)used - before);
    drop_held(carry, caught_up ? carry->held.length : (size_t)used);
    plan_retry(carry);
    return 0;
}

int sfs_carry_feed(struct sfs_carry *carry, struct sfs_slice piece, struct sfs_error *err)
{
    while (piece.length > 0 && sfs_carry_length(carry) > 0)
        SFS_TRY(extend(carry, &piece, err));
    if (piece.length == 0)
        return 0;
    ssize_t used = carry->consume(carry->context, piece, false, err);
    SFS_TRY(used);
    SFS_TRY(keep(carry, sfs_slice_after(piece, (size_t)used), err));
    plan_retry(carry);
    return 0;
}

int sfs_carry_end(struct sfs_carry *carry, struct sfs_error *err)
{
    if (carry->parked.size > 0)
        return consume_parked(carry, true, err);
    ssize_t used = consume_held(carry, true, err);
    SFS_TRY(used);
    drop_held(carry, (size_t)used);
    return 0;
}
