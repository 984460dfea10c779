#include "base/processor.h"

bool sfs_has_avx2;

#ifdef __x86_64__
__attribute__((constructor)) static void examine_processor(void)
{
    __builtin_cpu_init();
    sfs_has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
                   __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("popcnt");
}
#endif
