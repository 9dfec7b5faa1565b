/* Owns the many small copies that a factory's description needs. */
#include <stdlib.h>
#include <string.h>

#include "binding.h"

struct anp_ffi_block {
    struct anp_ffi_block *older;
    max_align_t data[];
};

void *anp_ffi_allocate(anp_ffi_arena *arena, const void *data, size_t size)
{
    struct anp_ffi_block *block = size < PTRDIFF_MAX / 2 ? calloc(1, sizeof *block + size) : NULL;
    if (!block) {
        arena->exhausted = true;
        return NULL;
    }
    block->older = arena->newest;
    arena->newest = block;
    return data ? memcpy(block->data, data, size) : block->data;
}

void anp_ffi_free_all(anp_ffi_arena *arena)
{
    while (arena->newest) {
        struct anp_ffi_block *block = arena->newest;
        arena->newest = block->older;
        free(block);
    }
}
