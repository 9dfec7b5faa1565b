/* The speed and fairness of anypool beside apr_reslist, each through its shared library. */
#include <stdalign.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <anypool.h>
#include <apr_general.h>
#include <apr_reslist.h>

#include "harness.h"
#include "report.h"

/* --- The resource, the same for both pools --- */

/* A borrower adds to it with no lock, so a pool that lent it twice at once would lose uses. */
typedef struct counter {
    alignas(64) uint64_t uses;
} counter;

/* Of the counters that have been freed. */
static _Atomic uint64_t total_uses;

static counter *counter_new(void)
{
    counter *made = aligned_alloc(alignof(counter), sizeof *made);
    bench_require(made != NULL, "out of memory");
    made->uses = 0;
    return made;
}

static inline void counter_use(counter *self, bench_borrower *borrower)
{
    uint64_t uses = self->uses;
    bench_hold(borrower);
    self->uses = uses + 1;
}

static void counter_free(counter *self)
{
    atomic_fetch_add(&total_uses, self->uses);
    free(self);
}

static void check_uses(uint64_t turns)
{
    bench_require(atomic_exchange(&total_uses, 0) == turns, "a resource had two holders at once");
}

/* --- anypool, with every option but the size at its default --- */

static bool our_create(void *context, void **resource, anypool_error *error)
{
    (void)context;
    (void)error;
    *resource = counter_new();
    return true;
}

static void our_destroy(void *context, void *resource)
{
    (void)context;
    counter_free(resource);
}

static void *our_open(unsigned resources)
{
    anypool_factory factory = ANYPOOL_FACTORY_INIT;
    factory.create = our_create;
    factory.destroy = our_destroy;
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    options.min_idle = options.max_size = resources;

    anypool *pool;
    anypool_error error;
    if (anypool_open(&factory, &options, &pool, &error) != ANYPOOL_OK ||
        anypool_wait_ready(pool, ANYPOOL_DEFAULT, &error) != ANYPOOL_OK) {
        bench_fail(error.message);
    }
    return pool;
}

static void our_turns(void *pool, bench_borrower *borrower)
{
    anypool_lease lease;
    anypool_error error;
    while (bench_next_turn(borrower)) {
        if (anypool_acquire(pool, ANYPOOL_DEFAULT, &lease, &error) != ANYPOOL_OK) {
            bench_fail(error.message);
        }
        counter_use(lease.resource, borrower);
        bench_require(anypool_release(pool, lease) == ANYPOOL_OK, "anypool_release failed");
    }
}

static void our_close(void *pool, uint64_t turns)
{
    bench_require(anypool_close(pool, ANYPOOL_DEFAULT) == ANYPOOL_OK, "anypool_close failed");
    anypool_free(pool);
    check_uses(turns);
}

static const bench_contender ours = {our_open, our_turns, our_close};

/* --- apr_reslist, full from the start and with no timeout --- */

/* Owns the one list that is open. */
static apr_pool_t *peer_memory;

static apr_status_t peer_create(void **resource, void *context, apr_pool_t *memory)
{
    (void)context;
    (void)memory;
    *resource = counter_new();
    return APR_SUCCESS;
}

static apr_status_t peer_destroy(void *resource, void *context, apr_pool_t *memory)
{
    (void)context;
    (void)memory;
    counter_free(resource);
    return APR_SUCCESS;
}

static void *open_list(unsigned resources, apr_interval_time_t idle_timeout)
{
    int size = (int)resources;
    apr_reslist_t *list;
    bench_require(apr_pool_create(&peer_memory, NULL) == APR_SUCCESS, "apr_pool_create failed");
    apr_status_t status = apr_reslist_create(&list, size, size, size, idle_timeout, peer_create,
                                             peer_destroy, NULL, peer_memory);
    bench_require(status == APR_SUCCESS, "apr_reslist_create failed");
    return list;
}

/* APR at its fastest: with no idle timeout it never reads a clock. anypool always does. */
static void *peer_open(unsigned resources)
{
    return open_list(resources, 0);
}

/* APR doing the same work as anypool. */
static void *expiring_peer_open(unsigned resources)
{
    anypool_options defaults = ANYPOOL_OPTIONS_INIT;
    return open_list(resources, apr_time_from_msec(defaults.idle_timeout_ms));
}

static void peer_turns(void *list, bench_borrower *borrower)
{
    void *resource;
    while (bench_next_turn(borrower)) {
        bench_require(apr_reslist_acquire(list, &resource) == APR_SUCCESS, "APR's acquire failed");
        counter_use(resource, borrower);
        bench_require(apr_reslist_release(list, resource) == APR_SUCCESS, "APR's release failed");
    }
}

static void peer_close(void *list, uint64_t turns)
{
    apr_reslist_destroy(list);
    apr_pool_destroy(peer_memory);
    check_uses(turns);
}

static const bench_contender fastest_peer = {peer_open, peer_turns, peer_close};
static const bench_contender expiring_peer = {expiring_peer_open, peer_turns, peer_close};

/* --- The loads --- */

static void print_heading(const char *first_column)
{
    printf("  %-22s%10s%13s%9s\n", first_column, "anypool", "apr_reslist", "ratio");
}

static void compare_speed(const bench_contender *peer, unsigned threads, unsigned resources,
                          double target)
{
    bench_load load = {.threads = threads, .resources = resources, .rounds = 21, .round_ms = 100};
    bench_comparison result = bench_compare(&ours, peer, &load);

    char name[32];
    (void)snprintf(name, sizeof name, "%u/%u", threads, resources);
    printf("  %-22s%10.1f%13.1f", name, 1e9 / result.ours[BENCH_THROUGHPUT],
           1e9 / result.peer[BENCH_THROUGHPUT]);
    bench_print_ratio(result.ratio[BENCH_THROUGHPUT], BENCH_AT_LEAST, target);
}

static void compare_fairness(void)
{
    /* Long rounds, so that each thread has some hundreds of turns. */
    bench_load load = {
        .threads = 32,
        .resources = 4,
        .hold_us = 200,
        .rounds = 7,
        .round_ms = 1000,
    };
    printf("\n%u threads, %u resources, each held for %u us\n", load.threads, load.resources,
           load.hold_us);
    print_heading("");
    bench_comparison result = bench_compare(&ours, &fastest_peer, &load);

    printf("  %-22s%10.2f%13.2f%9s", "least / most served", result.ours[BENCH_FAIRNESS],
           result.peer[BENCH_FAIRNESS], "");
    bench_print_verdict(result.ours[BENCH_FAIRNESS], BENCH_AT_LEAST, 0.9);
    printf("  %-22s%10.1f%13.1f", "worst wait, ms", 1e3 * result.ours[BENCH_WORST_WAIT],
           1e3 * result.peer[BENCH_WORST_WAIT]);
    bench_print_ratio(result.ratio[BENCH_WORST_WAIT], BENCH_UNDER, 0.2);
    printf("  %-22s%10.0f%13.0f", "turns a second", result.ours[BENCH_THROUGHPUT],
           result.peer[BENCH_THROUGHPUT]);
    bench_print_ratio(result.ratio[BENCH_THROUGHPUT], BENCH_AT_LEAST, 0.85);
}

int main(void)
{
    bench_require(apr_initialize() == APR_SUCCESS, "apr_initialize failed");
    printf("Medians of interleaved rounds on %ld cores. APR has no idle timeout unless stated.\n",
           sysconf(_SC_NPROCESSORS_ONLN));

    printf("\nNanoseconds for an acquire and a release, and the ratio of throughputs\n");
    print_heading("threads/resources");
    compare_speed(&fastest_peer, 1, 8, 2);
    compare_speed(&fastest_peer, 2, 8, 6);
    compare_speed(&fastest_peer, 8, 8, 6);
    compare_speed(&fastest_peer, 2, 10000, 6);
    compare_speed(&fastest_peer, 32, 4, 3);

    printf("\nThe same, with anypool's default idle timeout set on APR too\n");
    compare_speed(&expiring_peer, 1, 8, 2);

    compare_fairness();

    bench_print_tally();
    apr_terminate();
    return EXIT_SUCCESS;
}
