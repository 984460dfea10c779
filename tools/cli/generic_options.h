/* The mount options that every filesystem takes, such as ro and noexec. */
#pragma once

#include "base/bytes.h"

/* Applies it to the flags of mount(2). False if it is not such an option. */
bool sfs_generic_option_apply(struct sfs_slice option, unsigned long *flags);
