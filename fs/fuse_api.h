#pragma once

/* The oldest interface that has all we use, so that every libfuse from 3.10 on will do. */
#define FUSE_USE_VERSION 35
#include <fuse_lowlevel.h>

extern const struct fuse_lowlevel_ops sfs_operations;

/* The most that one READ or WRITE carries. */
enum { SFS_LARGEST_TRANSFER = 1 << 20 };
