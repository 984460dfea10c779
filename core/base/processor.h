/* Which instructions the fast paths may use. Each has a portable path with the same results. */
#pragma once

#include <stdbool.h>

/* Whether this is an x86-64 processor with AVX2, BMI and BMI2. Set before `main`. A test clears it
 * to compare the two paths, while no other thread runs. */
extern bool sfs_has_avx2;

/* For a function that may be called only if sfs_has_avx2. */
#define SFS_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt")))
