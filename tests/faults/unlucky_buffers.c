/* Preloaded into a daemon, this puts each of libfuse's request buffers just before a 64 KiB
 * boundary, so that rounding an address down to one reaches into the request. */
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

#define EXPORT __attribute__((visibility("default")))

enum { LARGEST_TRANSFER = 1 << 20, BOUNDARY = 64 << 10, LEAD = 64, SLOTS = 512 };
enum { SLOT_SIZE = LARGEST_TRANSFER + 3 * BOUNDARY };

void *glibc_malloc(size_t size) __asm__("__libc_malloc");
void glibc_free(void *pointer) __asm__("__libc_free");

static char slots[SLOTS][SLOT_SIZE];
static atomic_uint slots_taken;

EXPORT void *malloc(size_t size)
{
    if (size <= LARGEST_TRANSFER || size > LARGEST_TRANSFER + BOUNDARY)
        return glibc_malloc(size);
    unsigned slot = slots_taken++;
    if (slot >= SLOTS)
        return glibc_malloc(size);
    return slots[slot] + BOUNDARY - ((uintptr_t)slots[slot] + LEAD) % BOUNDARY;
}

EXPORT void free(void *ptr)
{
    if ((uintptr_t)ptr - (uintptr_t)slots >= sizeof slots)
        glibc_free(ptr);
}
