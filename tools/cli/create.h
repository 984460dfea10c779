/* Settings as flags, for the commands that make a shuffle. */
#pragma once

#include "command.h"

#include "model/settings.h"

/* Applies --like, and every flag that is not the command's own. Returns an exit status. */
int sfs_settings_from_flags(const struct sfs_arguments *arguments, struct sfs_settings *settings);
/* `follow_inputs` is for a command whose input files decide the maps, and two defaults. */
void sfs_print_setting_flags(bool follow_inputs);
