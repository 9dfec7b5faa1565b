#include "peers.h"

#include <anypool.h>
#include <apr_general.h>
#include <apr_reslist.h>

#include "counter.h"
#include "report.h"

/* --- The floor --- */

static void *open_nothing(unsigned size)
{
    (void)size;
    return NULL;
}

static inline void swap(_Atomic uint64_t *word, uint64_t from, uint64_t to)
{
    bench_require(atomic_compare_exchange_strong(word, &from, to), "an uncontended swap failed");
}

static void swap_twice(void *nothing, bench_borrower *borrower)
{
    (void)nothing;
    _Atomic uint64_t word = 0;
    counter *own = counter_new();
    while (bench_next_cycle(borrower)) {
        swap(&word, 0, 1);
        counter_use(own, borrower);
        swap(&word, 1, 0);
    }
    counter_free(own);
}

static void close_nothing(void *nothing, uint64_t cycles)
{
    (void)nothing;
    counter_check(cycles);
}

const bench_contender two_swaps = {"Two CAS", open_nothing, swap_twice, close_nothing, NULL};

/* --- apr_reslist, full from the start --- */

/* Owns the one list that is open. */
static apr_pool_t *list_memory;

static apr_status_t create(void **resource, void *context, apr_pool_t *memory)
{
    (void)context;
    (void)memory;
    *resource = counter_new();
    return APR_SUCCESS;
}

static apr_status_t destroy(void *resource, void *context, apr_pool_t *memory)
{
    (void)context;
    (void)memory;
    counter_free(resource);
    return APR_SUCCESS;
}

static void *open_list(int size, apr_interval_time_t idle_timeout)
{
    apr_reslist_t *list = NULL;
    bench_require(apr_initialize() == APR_SUCCESS &&
                      apr_pool_create(&list_memory, NULL) == APR_SUCCESS &&
                      apr_reslist_create(&list, size, size, size, idle_timeout, create, destroy,
                                         NULL, list_memory) == APR_SUCCESS,
                  "cannot make an apr_reslist");
    return list;
}

static void *open_timeless(unsigned size)
{
    return open_list((int)size, 0);
}

static void *open_expiring(unsigned size)
{
    anypool_options defaults = ANYPOOL_OPTIONS_INIT;
    return open_list((int)size, apr_time_from_msec(defaults.idle_timeout_ms));
}

static inline void *acquire(apr_reslist_t *list)
{
    void *resource;
    bench_require(apr_reslist_acquire(list, &resource) == APR_SUCCESS, "APR's acquire failed");
    return resource;
}

static inline void release(apr_reslist_t *list, void *resource)
{
    bench_require(apr_reslist_release(list, resource) == APR_SUCCESS, "APR's release failed");
}

static void run_cycles(void *list, bench_borrower *borrower)
{
    while (bench_next_cycle(borrower)) {
        void *resource = acquire(list);
        counter_use(resource, borrower);
        release(list, resource);
    }
}

static inline void hold_several(void *list, bench_borrower *borrower, unsigned count)
{
    while (bench_next_cycle(borrower)) {
        void *held[4];
        for (unsigned i = 0; i < count; i++) {
            held[i] = acquire(list);
        }
        counter_use(held[count - 1], borrower);
        for (unsigned i = count; i > 0; i--) {
            release(list, held[i - 1]);
        }
    }
}

static void hold_two(void *list, bench_borrower *borrower)
{
    hold_several(list, borrower, 2);
}

static void hold_four(void *list, bench_borrower *borrower)
{
    hold_several(list, borrower, 4);
}

static void run_discarding_cycles(void *list, bench_borrower *borrower)
{
    while (bench_next_cycle(borrower)) {
        void *resource = acquire(list);
        counter_use(resource, borrower);
        bench_require(apr_reslist_invalidate(list, resource) == APR_SUCCESS,
                      "APR's invalidate failed");
    }
}

static void close_list(void *list, uint64_t cycles)
{
    apr_reslist_destroy(list);
    apr_pool_destroy(list_memory);
    apr_terminate();
    counter_check(cycles);
}

const bench_contender reslist = {"apr_reslist", open_timeless, run_cycles, close_list, NULL};
const bench_contender reslist_expiring = {"apr_reslist, expiring", open_expiring, run_cycles,
                                          close_list, NULL};
const bench_contender reslist_nested = {"apr_reslist", open_timeless, hold_two, close_list, NULL};
const bench_contender reslist_four_deep = {"apr_reslist", open_timeless, hold_four, close_list,
                                           NULL};
const bench_contender reslist_discarding = {"apr_reslist", open_timeless, run_discarding_cycles,
                                            close_list, NULL};
