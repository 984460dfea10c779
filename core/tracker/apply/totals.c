#include "tracker/apply/totals.h"

static size_t bytes_of_totals(const struct sfs_totals_state *totals)
{
    const struct sfs_tally *tally = &totals->running;
    return totals->logged.length + (tally->sums ? tally->partitions * sizeof *tally->sums : 0);
}

void sfs_state_clear_totals(struct sfs_state *state, struct sfs_totals_state *totals)
{
    state->tally_bytes -= bytes_of_totals(totals);
    sfs_buffer_free(&totals->logged);
    sfs_tally_clear(&totals->running);
    totals->stamp = 0;
}

int sfs_apply_totals(const struct sfs_target *at, const Sfs__Totals *given)
{
    struct sfs_totals_state *totals = &at->shuffle->totals;
    sfs_state_clear_totals(at->state, totals);
    sfs_buffer_add(&totals->logged, sfs_slice_of_field(given->sizes));
    at->state->tally_bytes += bytes_of_totals(totals);
    SFS_TRY(sfs_buffer_check(&totals->logged, at->err));
    totals->stamp = given->stamp;
    return 0;
}

int sfs_apply_totals_added(const struct sfs_target *at, const Sfs__Totals *added)
{
    struct sfs_totals_state *totals = &at->shuffle->totals;
    at->state->tally_bytes -= bytes_of_totals(totals);
    totals->running.partitions = at->shuffle->settings.partitions;
    int result = sfs_tally_add(&totals->running, sfs_buffer_slice(&totals->logged), at->err)
                     ?: sfs_tally_add(&totals->running, sfs_slice_of_field(added->sizes), at->err);
    sfs_buffer_free(&totals->logged);
    at->state->tally_bytes += bytes_of_totals(totals);
    totals->stamp = added->stamp;
    if (result < 0)
        sfs_state_clear_totals(at->state, totals);
    return result;
}
