/* The linker's --wrap sends each call of f to __wrap_f, and names the true one __real_f. */
#include "heap_meter.h"

#include <malloc.h>
#include <stdatomic.h>

void *real_malloc(size_t size) __asm__("__real_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__real_calloc");
void *real_realloc(void *block, size_t size) __asm__("__real_realloc");
void *real_aligned_alloc(size_t alignment, size_t size) __asm__("__real_aligned_alloc");
void real_free(void *block) __asm__("__real_free");

/* NOLINTBEGIN(misc-use-internal-linkage): other objects call them by their labels */
void *metered_malloc(size_t size) __asm__("__wrap_malloc");
void *metered_calloc(size_t count, size_t size) __asm__("__wrap_calloc");
void *metered_realloc(void *block, size_t size) __asm__("__wrap_realloc");
void *metered_aligned_alloc(size_t alignment, size_t size) __asm__("__wrap_aligned_alloc");
void metered_free(void *block) __asm__("__wrap_free");
/* NOLINTEND(misc-use-internal-linkage) */

static atomic_size_t bytes, allocations;

size_t heap_bytes(void)
{
    return atomic_load(&bytes);
}

size_t heap_allocations(void)
{
    return atomic_load(&allocations);
}

static void *note(void *block)
{
    atomic_fetch_add(&allocations, 1);
    atomic_fetch_add(&bytes, malloc_usable_size(block));
    return block;
}

void *metered_malloc(size_t size)
{
    return note(real_malloc(size));
}

void *metered_calloc(size_t count, size_t size)
{
    return note(real_calloc(count, size));
}

void *metered_realloc(void *block, size_t size)
{
    atomic_fetch_sub(&bytes, malloc_usable_size(block));
    return note(real_realloc(block, size));
}

void *metered_aligned_alloc(size_t alignment, size_t size)
{
    return note(real_aligned_alloc(alignment, size));
}

void metered_free(void *block)
{
    atomic_fetch_sub(&bytes, malloc_usable_size(block));
    real_free(block);
}
