/* Compiled as strict C11 and as C++11, and linked, with nothing included before the header. */
#include <anypool.h>

#include <assert.h>

#define ENDS_WITH(type, last) (offsetof(type, last) + sizeof(((type *)NULL)->last) == sizeof(type))

/* A field added in tail padding would not change struct_size. */
static_assert(ENDS_WITH(anypool_factory, weigh), "no tail padding");
/* NOLINTNEXTLINE(bugprone-sizeof-expression): it is the pointer's size that is meant */
static_assert(ENDS_WITH(anypool_options, inline_callbacks), "no tail padding");
static_assert(ENDS_WITH(anypool_global_cap_options, fail_open), "no tail padding");
static_assert(ENDS_WITH(anypool_stats, slow), "no tail padding");
static_assert(ENDS_WITH(anypool_request, count), "no tail padding");

int main(void)
{
    anypool_factory factory = ANYPOOL_FACTORY_INIT;
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    anypool_stats stats = ANYPOOL_STATS_INIT;
    anypool_request request = ANYPOOL_REQUEST_INIT;
    anypool *pool;
    bool refused = anypool_open(&factory, &options, &pool, NULL) == ANYPOOL_INVALID_ARGUMENT &&
                   anypool_acquire_with(pool, &request, NULL, NULL) == ANYPOOL_INVALID_ARGUMENT &&
                   anypool_get_stats(pool, &stats) == ANYPOOL_INVALID_ARGUMENT;
    return refused ? 0 : 1;
}
