#include "shortage.h"

#include <errno.h>
#include <limits.h>

#include "os.h"
#include "paused_time.h"

supply allocations, thread_starts, fork_handlers;
atomic_long live_blocks;
int errors_seen;
atomic_size_t bytes_requested;

void refuse_requests(supply *kind, int nth, int count)
{
    kind->refuse_to = 0;
    kind->refused = 0;
    kind->refuse_from = kind->requests + nth;
    kind->refuse_to = kind->refuse_from + count - 1;
}

void refuse_all(supply *kind)
{
    refuse_requests(kind, 1, INT_MAX / 2);
}

void refuse_none(supply *kind)
{
    kind->refuse_to = 0;
}

static bool is_refused(supply *kind)
{
    int number = ++kind->requests;
    if (number > kind->refuse_to || number < kind->refuse_from) {
        return false;
    }
    kind->refused++;
    void (*hook)(void) = kind->before_refusal;
    if (hook) {
        hook();
    }
    return true;
}

static bool grants_thread(void)
{
    return !is_refused(&thread_starts);
}

__attribute__((constructor)) static void watch_thread_starts(void)
{
    may_start_thread = grants_thread;
}

static void *counted(void *block, size_t size)
{
    live_blocks += block != NULL;
    bytes_requested += size;
    return block;
}

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void __real_free(void *block);

/* NOLINTBEGIN(misc-use-internal-linkage): the linker calls for these */
void *__wrap_malloc(size_t size)
{
    return is_refused(&allocations) ? NULL : counted(__real_malloc(size), size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return is_refused(&allocations) ? NULL : counted(__real_calloc(count, size), count * size);
}

void __wrap_free(void *block)
{
    live_blocks -= block != NULL;
    __real_free(block);
}

#ifdef _WIN32

/* MinGW's start-up code has copied the arguments by now, and never frees them. */
__attribute__((constructor)) static void forget_start_up(void)
{
    live_blocks = 0;
}

void *__real_anp_aligned_alloc(size_t alignment, size_t size);
void __real_anp_aligned_free(void *block);

void *__wrap_anp_aligned_alloc(size_t alignment, size_t size)
{
    return is_refused(&allocations) ? NULL
                                    : counted(__real_anp_aligned_alloc(alignment, size), size);
}

void __wrap_anp_aligned_free(void *block)
{
    live_blocks -= block != NULL;
    __real_anp_aligned_free(block);
}

#else

void *__real_aligned_alloc(size_t alignment, size_t size);
int __real_pthread_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void));

void *__wrap_aligned_alloc(size_t alignment, size_t size)
{
    return is_refused(&allocations) ? NULL : counted(__real_aligned_alloc(alignment, size), size);
}

int __wrap_pthread_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void))
{
    return is_refused(&fork_handlers) ? ENOMEM : __real_pthread_atfork(prepare, parent, child);
}

#endif
/* NOLINTEND(misc-use-internal-linkage) */
