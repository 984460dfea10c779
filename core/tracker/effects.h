/* Builds a Change, one effect after another. What it is given is copied, so the change does not
 * depend on the state that it will alter. Check `region` for failure at the end. */
#pragma once

#include "tracker/state.h"

struct sfs_effects {
    struct sfs_region region;
    Sfs__Change change;
};

#define SFS_NO_EFFECTS ((struct sfs_effects){.change = {SFS_IS(change)}})
#define SFS_AUTO_EFFECTS SFS_AUTO(sfs_effects_clear)

/* Leaves it empty and usable. */
void sfs_effects_clear(struct sfs_effects *effects);

void sfs_effect_run(struct sfs_effects *effects, struct sfs_run started);
void sfs_effect_member(struct sfs_effects *effects, Sfs__Member member);
void sfs_effect_made(struct sfs_effects *effects, uint64_t shuffle, Sfs__Shuffle made);
void sfs_effect_removed(struct sfs_effects *effects, uint64_t shuffle);
void sfs_effect_settings(struct sfs_effects *effects, uint64_t shuffle, Sfs__Settings settings);
void sfs_effect_privacy(struct sfs_effects *effects, uint64_t shuffle, bool is_private);
void sfs_effect_header(struct sfs_effects *effects, uint64_t shuffle, Sfs__Header given);
void sfs_effect_progress(struct sfs_effects *effects, uint64_t shuffle, Sfs__Progress progress);
void sfs_effect_map(struct sfs_effects *effects, uint64_t shuffle, const struct sfs_map *map);
void sfs_effect_map_removed(struct sfs_effects *effects, uint64_t shuffle, const char *name);
void sfs_effect_attempt(struct sfs_effects *effects, uint64_t shuffle, Sfs__Attempt attempt);
void sfs_effect_attempt_ended(struct sfs_effects *effects, const struct sfs_open_attempt *attempt);
void sfs_effect_staged(struct sfs_effects *effects, const struct sfs_open_attempt *attempt,
                       struct sfs_copy added);
/* `kind` is UPLOAD, UPLOAD_COUNTED or UPLOAD_ABANDONED. */
void sfs_effect_upload(struct sfs_effects *effects, Sfs__Effect__KindCase kind, uint64_t node,
                       struct sfs_open_upload open);
/* `kind` is FAILURE, WARNINGS or LAST_ERROR. */
void sfs_effect_note(struct sfs_effects *effects, Sfs__Effect__KindCase kind, uint64_t shuffle,
                     const char *map, const char *text, uint64_t time_ns);
/* `kind` is TOTALS or TOTALS_ADDED. */
void sfs_effect_totals(struct sfs_effects *effects, Sfs__Effect__KindCase kind, uint64_t shuffle,
                       struct sfs_slice sizes, uint64_t stamp);
/* The shuffle's totals as they stand, if they are right. */
void sfs_effect_present_totals(struct sfs_effects *effects,
                               const struct sfs_shuffle_state *shuffle);

/* What is in the state, as the message that would put it there. These borrow its strings. */
Sfs__Member sfs_member_message(const struct sfs_member_state *member);
Sfs__Attempt sfs_attempt_message(const struct sfs_open_attempt *attempt);
Sfs__Shuffle sfs_shuffle_message(const struct sfs_shuffle_state *shuffle);

/* Parses the text, which the message borrows. */
int sfs_settings_message(struct sfs_slice text, uint64_t version, Sfs__Settings *message,
                         struct sfs_error *err);
