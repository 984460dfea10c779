/* Settings, checked against each other and turned into what the record path runs on.
 * A recipe is immutable, and shared by counting references. */
#pragma once

#include "record/recipe_parts.h"

/* EINVAL names the setting that does not fit. */
struct sfs_recipe *sfs_recipe_new(struct sfs_slice settings_text, struct sfs_error *err);
struct sfs_recipe *sfs_recipe_retain(struct sfs_recipe *recipe);
/* Accepts NULL. */
void sfs_recipe_release(struct sfs_recipe *recipe);
SFS_DEFINE_SCOPED(sfs_recipe, sfs_recipe_release)
#define SFS_AUTO_RECIPE SFS_AUTO(sfs_recipe_release_scoped)

/* Only what is wrong whatever the other settings come to be: field lists and unknown names. */
int sfs_recipe_check_values(const struct sfs_settings *settings, struct sfs_error *err);

/* Fails with EINVAL, saying that no record of the shuffle has this key field. */
int sfs_recipe_refuse_absent_key(const struct sfs_recipe *recipe, size_t key_index,
                                 struct sfs_error *err);
