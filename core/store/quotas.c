#include "store/quotas.h"

#include "base/table.h"
#include "base/text.h"

#include <inttypes.h>

/* Of a shuffle or a user. It exists only while it has bytes. */
struct account {
    uint64_t id, bytes;
    struct account *owner; /* of a shuffle, once that is known */
    UT_hash_handle hh;
};

struct sfs_quotas {
    uint64_t user_quota;
    pthread_mutex_t lock;
    struct account *shuffles, *users;
    uint64_t total;
};

struct sfs_quotas *sfs_quotas_new(uint64_t user_quota, struct sfs_error *err)
{
    struct sfs_quotas *quotas = sfs_calloc(1, sizeof *quotas, err);
    if (quotas)
        *quotas = (struct sfs_quotas){user_quota, PTHREAD_MUTEX_INITIALIZER};
    return quotas;
}

static void close_account(struct account **table, struct account *account)
{
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the account is in the table
    HASH_DEL(*table, account);
    free(account);
}

void sfs_quotas_free(struct sfs_quotas *quotas)
{
    while (quotas && quotas->shuffles)
        close_account(&quotas->shuffles, quotas->shuffles);
    while (quotas && quotas->users)
        close_account(&quotas->users, quotas->users);
    free(quotas);
}

/* The functions from here to check_limits need the lock. */

static struct account *find(struct account *table, uint64_t id)
{
    struct account *account;
    HASH_FIND(hh, table, &id, sizeof id, account);
    return account;
}

static struct account *find_or_open(struct account **table, uint64_t id, struct sfs_error *err)
{
    struct account *account = find(*table, id);
    if (account || !(account = sfs_calloc(1, sizeof *account, err)))
        return account;
    account->id = id;
    HASH_ADD(hh, *table, id, sizeof id, account);
    if (SFS_HASH_ADDED(account))
        return account;
    free(account);
    (void)SFS_FAIL_MEMORY(err);
    return NULL;
}

static int add(struct sfs_quotas *quotas, uint64_t id, uint64_t bytes, struct sfs_error *err)
{
    if (bytes == 0)
        return 0;
    struct account *shuffle = find_or_open(&quotas->shuffles, id, err);
    if (!shuffle)
        return -1;
    shuffle->bytes += bytes;
    if (shuffle->owner)
        shuffle->owner->bytes += bytes;
    quotas->total += bytes;
    return 0;
}

static void subtract(struct sfs_quotas *quotas, uint64_t id, uint64_t bytes)
{
    struct account *shuffle = find(quotas->shuffles, id);
    if (!shuffle)
        return;
    quotas->total -= bytes;
    if (shuffle->owner && (shuffle->owner->bytes -= bytes) == 0)
        close_account(&quotas->users, shuffle->owner);
    if ((shuffle->bytes -= bytes) == 0)
        close_account(&quotas->shuffles, shuffle);
}

static int name_owner(struct sfs_quotas *quotas, uint64_t id, uint32_t user, struct sfs_error *err)
{
    struct account *shuffle = find(quotas->shuffles, id);
    if (!shuffle || shuffle->owner)
        return 0;
    if (!(shuffle->owner = find_or_open(&quotas->users, user, err)))
        return -1;
    shuffle->owner->bytes += shuffle->bytes;
    return 0;
}

static bool exceeds(const struct account *account, uint64_t added, uint64_t limit)
{
    return limit && (account ? account->bytes : 0) + added > limit;
}

static int check_limits(const struct sfs_quotas *quotas, struct sfs_payer payer, uint64_t added,
                        struct sfs_error *err)
{
    const struct account *shuffle = find(quotas->shuffles, payer.shuffle),
                         *user = find(quotas->users, payer.user);
    if (exceeds(shuffle, added, payer.quota))
        return SFS_FAIL(err, EDQUOT,
                        "the shuffle's quota=%s on this node is exceeded: it uses %s, and needs %s "
                        "more",
                        sfs_size_text(payer.quota).text,
                        sfs_size_text(shuffle ? shuffle->bytes : 0).text,
                        sfs_size_text(added).text);
    if (exceeds(user, added, quotas->user_quota))
        return SFS_FAIL(err, EDQUOT,
                        "this node's --user-quota %s is exceeded: user %" PRIu32
                        " uses %s, and needs %s more",
                        sfs_size_text(quotas->user_quota).text, payer.user,
                        sfs_size_text(user ? user->bytes : 0).text, sfs_size_text(added).text);
    return 0;
}

int sfs_quotas_count(struct sfs_quotas *quotas, uint64_t shuffle, uint64_t bytes,
                     struct sfs_error *err)
{
    SFS_LOCKED(&quotas->lock);
    return add(quotas, shuffle, bytes, err);
}

void sfs_quotas_refund(struct sfs_quotas *quotas, uint64_t shuffle, uint64_t bytes)
{
    SFS_LOCKED(&quotas->lock);
    subtract(quotas, shuffle, bytes);
}

int sfs_quotas_name_owner(struct sfs_quotas *quotas, uint64_t shuffle, uint32_t user,
                          struct sfs_error *err)
{
    SFS_LOCKED(&quotas->lock);
    return name_owner(quotas, shuffle, user, err);
}

uint64_t sfs_quotas_total(struct sfs_quotas *quotas)
{
    SFS_LOCKED(&quotas->lock);
    return quotas->total;
}

/* `part` is one of the footprint's two counts, and `other` the other. */
static int change(struct sfs_footprint *footprint, uint64_t *part, const uint64_t *other,
                  int64_t bytes, struct sfs_error *err)
{
    struct sfs_quotas *quotas = footprint->quotas;
    struct sfs_payer payer = footprint->payer;
    SFS_LOCKED(&quotas->lock);
    if (footprint->is_handed_over)
        return 0;
    uint64_t before = MAX(*part, *other), after = MAX(*part + (uint64_t)bytes, *other);
    if (after <= before) {
        subtract(quotas, payer.shuffle, before - after);
    } else {
        SFS_TRY(check_limits(quotas, payer, after - before, err));
        SFS_TRY(add(quotas, payer.shuffle, after - before, err));
        if (name_owner(quotas, payer.shuffle, payer.user, err) < 0) {
            subtract(quotas, payer.shuffle, after - before);
            return -1;
        }
    }
    *part += (uint64_t)bytes;
    return 0;
}

static int add_temporary(struct sfs_scratch_space *space, int64_t bytes, struct sfs_error *err)
{
    struct sfs_footprint *footprint = SFS_CONTAINER(space, struct sfs_footprint, scratch);
    return change(footprint, &footprint->temporary, &footprint->output, bytes, err);
}

void sfs_footprint_init(struct sfs_footprint *footprint, struct sfs_quotas *quotas,
                        struct sfs_disks *disks, struct sfs_payer payer)
{
    *footprint = (struct sfs_footprint){{disks, add_temporary}, quotas, payer};
}

int sfs_footprint_add_output(struct sfs_footprint *footprint, int64_t bytes, struct sfs_error *err)
{
    return change(footprint, &footprint->output, &footprint->temporary, bytes, err);
}

uint64_t sfs_footprint_hand_over(struct sfs_footprint *footprint)
{
    SFS_LOCKED(&footprint->quotas->lock);
    subtract(footprint->quotas, footprint->payer.shuffle,
             MAX(footprint->temporary, footprint->output) - footprint->output);
    footprint->is_handed_over = true;
    return footprint->output;
}
