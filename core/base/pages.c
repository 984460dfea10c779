#include "base/pages.h"

#include "base/bytes.h"
#include "base/scope.h"
#include "base/table.h"

#include <sys/mman.h>

#define HUGE_PAGE (2 * SFS_MIB)
enum { SEARCH_LIMIT = 512 };

/* Lives in the first bytes of the mapping that it describes. */
struct sfs_spare {
    size_t size;
    bool aged;
    struct sfs_spare *prev, *next;
};

/* Eight sizes to each doubling: similar requests share mappings, and waste is bounded. */
static size_t size_class(size_t size)
{
    size_t step = 4 * SFS_KIB;
    while (step * 16 <= size)
        step *= 2;
    return roundup(MAX(size, 1), step);
}

#ifdef __SANITIZE_ADDRESS__

/* The sanitizer sees overruns and leaks only in what comes from malloc. */
void *sfs_pages_map(size_t size, struct sfs_error *err)
{
    void *pages = malloc(size_class(size));
    if (!pages)
        (void)SFS_FAIL_MEMORY(err);
    return pages;
}

static void unmap(struct sfs_spare *spare)
{
    free(spare);
}

#else

void *sfs_pages_map(size_t size, struct sfs_error *err)
{
    size = size_class(size);
    size_t slack = size >= HUGE_PAGE ? HUGE_PAGE : 0;
    char *start =
        mmap(NULL, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) {
        sfs_error_from_errno(err, "cannot map %zu bytes", size);
        return NULL;
    }
    if (!slack)
        return start;
    /* Aligned huge pages save most of the faults and TLB misses; without them it still works. */
    size_t lead = -(uintptr_t)start % HUGE_PAGE;
    if (lead)
        (void)munmap(start, lead);
    (void)munmap(start + lead + size, slack - lead);
    (void)madvise(start + lead, size, MADV_HUGEPAGE);
    return start + lead;
}

static void unmap(struct sfs_spare *spare)
{
    (void)munmap(spare, spare->size);
}

#endif

static struct sfs_spare *detach(struct sfs_spares *spares, struct sfs_spare *spare)
{
    DL_DELETE(spares->list, spare);
    spares->bytes -= spare->size;
    return spare;
}

void *sfs_spares_take(struct sfs_spares *spares, size_t size)
{
    size = size_class(size);
    SFS_LOCKED(&spares->lock);
    struct sfs_spare *spare = spares->list;
    for (int tried = 0; spare && tried < SEARCH_LIMIT; tried++, spare = spare->next)
        if (spare->size == size)
            return detach(spares, spare);
    return NULL;
}

void sfs_spares_give(struct sfs_spares *spares, void *pages, size_t size)
{
    struct sfs_spare *spare = pages;
    *spare = (struct sfs_spare){.size = size_class(size)};
    SFS_LOCKED(&spares->lock);
    DL_PREPEND(spares->list, spare);
    spares->bytes += spare->size;
}

static struct sfs_spare *detach_oldest(struct sfs_spares *spares, size_t limit, bool if_aged)
{
    SFS_LOCKED(&spares->lock);
    if (spares->bytes <= limit || (if_aged && !spares->list->prev->aged))
        return NULL;
    return detach(spares, spares->list->prev);
}

void sfs_spares_trim(struct sfs_spares *spares, size_t limit)
{
    for (struct sfs_spare *spare; (spare = detach_oldest(spares, limit, false));)
        unmap(spare);
}

void sfs_spares_age(struct sfs_spares *spares)
{
    struct sfs_spare *spare;
    while ((spare = detach_oldest(spares, 0, true)))
        unmap(spare);
    SFS_LOCKED(&spares->lock);
    DL_FOREACH (spares->list, spare)
        spare->aged = true;
}
