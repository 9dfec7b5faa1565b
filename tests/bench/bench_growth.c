/* What a large pool costs, beside a small one.
 *
 * Cycles that keep to a few waiters or keys show what the algorithm costs. Those that pick any also
 * pay for the processor's cache misses. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "handle.h"
#include "ours.h"
#include "report.h"
#include "ticket.h"

#define FEW 10U
#define SOME 1000U
#define LARGE 100000U
#define PASSES 7U

/* From 0 to just under 'limit', by a linear congruential generator: no cache can foresee it. */
static uint32_t pick(uint64_t *state, uint32_t limit)
{
    *state = (*state * 6364136223846793005U) + 1442695040888963407U;
    return (uint32_t)(((*state >> 32U) * limit) >> 32U);
}

/* --- A queue of waiters. They are tickets, as AsyncPool's are, and so need no thread each. --- */

typedef struct queue {
    anypool *pool;
    anp_core *core;
    anypool_lease only_lease;
    uint32_t length;
    anp_ticket waiters[];
} queue;

static void join(queue *self, anp_ticket *waiter, int64_t head_start_ms)
{
    anp_request request = {.wait = ANP_WAIT_LEASE,
                           .caller = 1,
                           .timeout_ms = ANYPOOL_NEVER,
                           .head_start_ms = head_start_ms};
    bench_require(anp_ticket_queue(self->core, waiter, &request) == ANP_PENDING,
                  "a waiter did not have to wait");
}

static void *open_queue(unsigned length)
{
    queue *self = calloc(1, sizeof *self + (length * sizeof(anp_ticket)));
    bench_require(self, "out of memory");
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    options.max_size = 1;
    self->pool = bench_open_counters(&options);
    self->core = anp_host_of(self->pool)->core;
    self->only_lease = bench_acquire(self->pool);
    for (; self->length < length; self->length++) {
        join(self, &self->waiters[self->length], 0);
    }
    return self;
}

static void requeue(queue *self, uint32_t choices, uint32_t head_starts, bench_borrower *borrower)
{
    uint64_t random = 0;
    while (bench_next_cycle(borrower)) {
        anp_ticket *waiter = &self->waiters[pick(&random, choices)];
        anp_ticket_cancel(self->core, waiter);
        join(self, waiter, pick(&random, head_starts));
    }
}

static void requeue_few(void *self, bench_borrower *borrower)
{
    requeue(self, FEW, 1, borrower);
}

static void requeue_any(void *self, bench_borrower *borrower)
{
    requeue(self, ((queue *)self)->length, 1, borrower);
}

static void requeue_anywhere(void *self, bench_borrower *borrower)
{
    requeue(self, ((queue *)self)->length, 60000, borrower);
}

static void close_queue(void *state, uint64_t cycles)
{
    (void)cycles;
    queue *self = state;
    for (uint32_t i = 0; i < self->length; i++) {
        anp_ticket_cancel(self->core, &self->waiters[i]);
    }
    bench_release(self->pool, self->only_lease);
    anypool_free(self->pool);
    free(self);
}

static const bench_contender few_waiters = {
    .open = open_queue, .run_cycles = requeue_few, .close = close_queue};
static const bench_contender any_waiter = {
    .open = open_queue, .run_cycles = requeue_any, .close = close_queue};

static const bench_contender head_starts = {
    .open = open_queue, .run_cycles = requeue_anywhere, .close = close_queue};

/* --- Timeouts in a pool whose resources are all lent. Freeing the pool abandons the leases. --- */

static void *open_exhausted(unsigned leases)
{
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    options.min_idle = options.max_size = leases;
    anypool_factory factory = bench_factory_of_nothing();
    anypool *pool = bench_open(&factory, &options);
    for (unsigned i = 0; i < leases; i++) {
        bench_acquire(pool);
    }
    return pool;
}

static void time_out(void *pool, bench_borrower *borrower)
{
    anypool_lease lease;
    while (bench_next_cycle(borrower)) {
        bench_require(anypool_acquire(pool, 0, &lease, NULL) == ANYPOOL_TIMEOUT, "no timeout");
    }
}

static void close_exhausted(void *pool, uint64_t cycles)
{
    (void)cycles;
    anypool_free(pool);
}

static const bench_contender timeouts = {
    .open = open_exhausted, .run_cycles = time_out, .close = close_exhausted};

/* --- Keys, each with one idle resource. Filling is slow, so a pool serves every round. --- */

typedef struct keyed {
    anypool *pool;
    uint32_t keys;
} keyed;

static keyed small_keyed, medium_keyed, large_keyed;

static void *open_keys(unsigned keys)
{
    keyed *self = keys == FEW ? &small_keyed : &medium_keyed;
    self = keys == LARGE ? &large_keyed : self;
    if (!self->pool) {
        self->pool = bench_open_keyed(keys);
    }
    for (; self->keys < keys; self->keys++) {
        bench_cycle_key(self->pool, self->keys);
    }
    return self;
}

static void cycle_keys(const keyed *self, uint32_t choices, bench_borrower *borrower)
{
    uint64_t random = (uint64_t)bench_now();
    while (bench_next_cycle(borrower)) {
        bench_cycle_key(self->pool, pick(&random, choices));
    }
}

static void cycle_few_keys(void *self, bench_borrower *borrower)
{
    cycle_keys(self, FEW, borrower);
}

static void cycle_any_key(void *self, bench_borrower *borrower)
{
    cycle_keys(self, ((keyed *)self)->keys, borrower);
}

static void check_keys(void *state, uint64_t cycles)
{
    (void)cycles;
    const keyed *self = state;
    anypool_stats stats = ANYPOOL_STATS_INIT;
    anypool_get_stats(self->pool, &stats);
    bench_require(stats.created == self->keys, "a key's resource was made twice");
}

static const bench_contender few_keys = {
    .open = open_keys, .run_cycles = cycle_few_keys, .close = check_keys};
static const bench_contender any_key = {
    .open = open_keys, .run_cycles = cycle_any_key, .close = check_keys};

/* --- A full budget, where each lease is for a new key, and so evicts the oldest. --- */

static keyed small_budget, large_budget;

static void *open_budget(unsigned keys)
{
    keyed *self = keys == LARGE ? &large_budget : &small_budget;
    if (!self->pool) {
        self->pool = bench_open_weighted(keys);
    }
    while (self->keys < keys) {
        bench_cycle_key(self->pool, self->keys++);
    }
    return self;
}

static void cycle_new_keys(void *state, bench_borrower *borrower)
{
    keyed *self = state;
    while (bench_next_cycle(borrower)) {
        bench_cycle_key(self->pool, self->keys++);
    }
}

static const bench_contender evictions = {
    .open = open_budget, .run_cycles = cycle_new_keys, .close = check_keys};

/* --- An event loop with requests waiting for one resource --- */

typedef struct served_loop {
    anypool *pool;
    anypool_loop *loop;
} served_loop;

static void ask(served_loop *self);

static void release_and_ask_again(void *context, anypool_status status, anypool_lease lease,
                                  const anypool_error *error)
{
    served_loop *self = context;
    bench_require(status == ANYPOOL_OK, error ? error->message : "");
    ask(self);
    bench_release(self->pool, lease);
}

static void ask(served_loop *self)
{
    bench_require(anypool_loop_acquire(self->loop, NULL, release_and_ask_again, self, NULL) ==
                      ANYPOOL_OK,
                  "anypool_loop_acquire failed");
}

static void *open_loop(unsigned waiting)
{
    static served_loop self;
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    options.min_idle = options.max_size = 1;
    self.pool = bench_open_counters(&options);
    bench_require(anypool_loop_open(self.pool, &self.loop, NULL) == ANYPOOL_OK,
                  "cannot open a loop");
    for (unsigned request = 0; request <= waiting; request++) {
        ask(&self);
    }
    return &self;
}

/* Each run delivers one lease, whose release makes the next one due. */
static void run_loop(void *context, bench_borrower *borrower)
{
    const served_loop *self = context;
    while (bench_next_cycle(borrower)) {
        anypool_loop_run(self->loop);
    }
}

static void close_loop(void *context, uint64_t cycles)
{
    const served_loop *self = context;
    anypool_loop_free(self->loop);
    anypool_stats stats = ANYPOOL_STATS_INIT;
    anypool_get_stats(self->pool, &stats);
    bench_require(stats.acquired == cycles, "a run did not deliver one lease");
    anypool_free(self->pool);
}

static const bench_contender loop_leases = {
    .open = open_loop, .run_cycles = run_loop, .close = close_loop};

static void compare(const char *name, const bench_contender *contender, unsigned small,
                    unsigned large, double target)
{
    bench_load load = {.threads = 1, .rounds = 9, .round_ms = 50};
    bench_entry entries[] = {{.contender = contender, .size = small},
                             {.contender = contender, .size = large}};
    bench_compare(&load, entries, BENCH_COUNT(entries));
    printf("| %s | %.0f ns at %u | %.0f ns at %u |", name, bench_nanoseconds_a_cycle(&entries[0]),
           small, bench_nanoseconds_a_cycle(&entries[1]), large);
    bench_print_verdict(entries[1].ratio[BENCH_THROUGHPUT], "x", BENCH_AT_MOST, target);
}

/* --- A borrower beside a pass --- */

typedef struct probe {
    anypool *pool;
    atomic_bool over;
    int64_t longest;
} probe;

/* The pool has 'spread', so every lease needs the lock that the pass takes. Releases are timed too:
 * they need it as much. */
static void *borrow_two_at_a_time(void *argument)
{
    probe *self = argument;
    while (!atomic_load(&self->over)) {
        anypool_lease leases[2];
        for (unsigned call = 0; call < 4; call++) {
            int64_t began_at = bench_now();
            if (call < 2) {
                leases[call] = bench_acquire(self->pool);
            } else {
                bench_release(self->pool, leases[call - 2]);
            }
            self->longest = anp_max(self->longest, bench_now() - began_at);
        }
        bench_sleep(ANP_MILLISECOND / 10);
    }
    return NULL;
}

/* Milliseconds. */
static double longest_call_beside_a_pass(void)
{
    enum { STAYING = 8 };
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    options.min_idle = options.max_size = LARGE + STAYING;
    options.idle_timeout_ms = 0;
    options.eviction_interval_ms = ANYPOOL_NEVER;
    options.spread = true;
    probe probe = {.pool = bench_open_counters(&options)};
    anypool_resize(probe.pool, STAYING, options.max_size, NULL);

    pthread_t thread;
    bench_require(pthread_create(&thread, NULL, borrow_two_at_a_time, &probe) == 0,
                  "cannot start a thread");
    anypool_status status = anypool_evict(probe.pool, ANYPOOL_DEFAULT);
    atomic_store(&probe.over, true);
    pthread_join(thread, NULL);

    anypool_stats stats = ANYPOOL_STATS_INIT;
    anypool_get_stats(probe.pool, &stats);
    anypool_free(probe.pool);
    bench_require(status == ANYPOOL_OK && stats.size <= STAYING + 2, "the pass left a surplus");
    return (double)probe.longest / ANP_MILLISECOND;
}

static void measure_passes(void)
{
    double longest[PASSES];
    for (unsigned pass = 0; pass < PASSES; pass++) {
        longest[pass] = longest_call_beside_a_pass();
    }
    double median = bench_median(longest, PASSES);
    bench_begin_table("C: the longest acquire or release during a pass",
                      "Evicted | Best pass | Worst pass | Median pass | Target");
    printf("| %u | %.2f ms | %.2f ms |", LARGE, longest[0], longest[PASSES - 1]);
    bench_print_verdict(median, " ms", BENCH_AT_MOST, 5);
}

int main(void)
{
    bench_begin_table("C: growth", "Operation | Small | Large | Ratio | Target");
    compare("A lease, by resources", &ours, 8, LARGE, 1.5);
    compare("Two leases at once, by resources", &ours_nested, 8, LARGE, 1.5);
    compare("Cancelling and queueing one of ten, by waiters", &few_waiters, FEW, 10000, 1.2);
    compare("Cancelling and queueing any one, by waiters", &any_waiter, FEW, 10000, 1.2);
    compare("The same with head starts", &head_starts, FEW, 10000, 3);
    compare("A lease through an event loop, by requests waiting", &loop_leases, FEW, 10000, 2);
    compare("A timeout, by leases", &timeouts, FEW, LARGE, 1.5);
    compare("A lease of one of ten keys, by keys", &few_keys, FEW, LARGE, 3);
    compare("A lease of any key, by keys", &any_key, FEW, LARGE, 3);
    compare("The same, from too many keys for the lock-free cache", &any_key, SOME, LARGE, 3);
    compare("A lease that evicts for weight, by keys", &evictions, FEW, LARGE, 3);
    anypool_free(small_budget.pool);
    anypool_free(large_budget.pool);
    anypool_free(small_keyed.pool);
    anypool_free(medium_keyed.pool);
    anypool_free(large_keyed.pool);
    measure_passes();
    bench_print_tally();
    return EXIT_SUCCESS;
}
