/* SELECT 1 through the pool, beside connections held by each thread and a connection per query.
 *
 *     python3 tests/integration/servers.py postgres -- bench_pq
 */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include <anypool_pq.h>

#include "harness.h"
#include "report.h"

static const char *conninfo;

static void select_one(PGconn *connection)
{
    PGresult *result = PQexec(connection, "SELECT 1");
    bench_require(PQntuples(result) == 1, PQerrorMessage(connection));
    PQclear(result);
}

/* --- Through the pool: with the defaults, and with reset_session off --- */

static void *open_with(const anypool_pq_options *pq_options, unsigned resources)
{
    anypool_factory factory = ANYPOOL_FACTORY_INIT;
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    options.min_idle = options.max_size = resources;
    anypool *pool = NULL;
    anypool_error error;
    bench_require(anypool_pq_factory(conninfo, pq_options, &factory, &error) == ANYPOOL_OK &&
                      anypool_open(&factory, &options, &pool, &error) == ANYPOOL_OK &&
                      anypool_wait_ready(pool, ANYPOOL_DEFAULT, &error) == ANYPOOL_OK,
                  error.message);
    return pool;
}

static void *restoring_open(unsigned resources)
{
    return open_with(NULL, resources);
}

static void *pooled_open(unsigned resources)
{
    anypool_pq_options pq_options = ANYPOOL_PQ_OPTIONS_INIT;
    pq_options.reset_session = false;
    return open_with(&pq_options, resources);
}

static void pooled_run_cycles(void *pool, bench_borrower *borrower)
{
    anypool_lease lease;
    anypool_error error;
    while (bench_next_cycle(borrower)) {
        bench_require(anypool_acquire(pool, ANYPOOL_DEFAULT, &lease, &error) == ANYPOOL_OK,
                      error.message);
        select_one(lease.resource);
        anypool_release(pool, lease);
    }
}

static void pooled_close(void *pool, uint64_t cycles)
{
    anypool_stats stats = ANYPOOL_STATS_INIT;
    anypool_get_stats(pool, &stats);
    bench_require(stats.acquired == cycles, "the pool's count of leases is not the threads'");
    bench_require(stats.destroyed == 0, "the pool lost a connection");
    anypool_free(pool);
}

/* --- A connection held by each thread --- */

typedef struct held {
    atomic_uint taken;
    unsigned count;
    PGconn *connections[];
} held;

static void *held_open(unsigned resources)
{
    held *self = calloc(1, sizeof *self + (resources * sizeof(PGconn *)));
    bench_require(self, "out of memory");
    for (; self->count < resources; self->count++) {
        PGconn *connection = self->connections[self->count] = PQconnectdb(conninfo);
        bench_require(PQstatus(connection) == CONNECTION_OK, PQerrorMessage(connection));
    }
    return self;
}

static void held_run_cycles(void *state, bench_borrower *borrower)
{
    held *self = state;
    PGconn *own = self->connections[atomic_fetch_add(&self->taken, 1)];
    while (bench_next_cycle(borrower)) {
        select_one(own);
    }
}

static void held_close(void *state, uint64_t cycles)
{
    (void)cycles;
    held *self = state;
    for (unsigned i = 0; i < self->count; i++) {
        PQfinish(self->connections[i]);
    }
    free(self);
}

/* --- A connection per query, which holds none in between --- */

static void *fresh_open(unsigned resources)
{
    (void)resources;
    return held_open(0);
}

static void fresh_run_cycles(void *state, bench_borrower *borrower)
{
    (void)state;
    while (bench_next_cycle(borrower)) {
        PGconn *connection = PQconnectdb(conninfo);
        select_one(connection);
        PQfinish(connection);
    }
}

static void compare(unsigned threads)
{
    static const bench_contender pooled = {
        .open = pooled_open, .run_cycles = pooled_run_cycles, .close = pooled_close};
    static const bench_contender restoring = {
        .open = restoring_open, .run_cycles = pooled_run_cycles, .close = pooled_close};
    static const bench_contender held_by_thread = {
        .open = held_open, .run_cycles = held_run_cycles, .close = held_close};
    static const bench_contender per_query = {
        .open = fresh_open, .run_cycles = fresh_run_cycles, .close = held_close};

    bench_load load = {.threads = threads, .rounds = 3, .round_ms = 150};
    bench_entry fresh = {.contender = &per_query};
    bench_compare(&load, &fresh, 1);
    load.rounds = 21;
    bench_entry kept[] = {{.contender = &pooled, .size = threads},
                          {.contender = &held_by_thread, .size = threads},
                          {.contender = &restoring, .size = threads}};
    bench_compare(&load, kept, BENCH_COUNT(kept));
    printf("| %u | %.0f | %.0f | %.0f | %.0f |", threads, fresh.figure[BENCH_THROUGHPUT],
           kept[2].figure[BENCH_THROUGHPUT], kept[0].figure[BENCH_THROUGHPUT],
           kept[1].figure[BENCH_THROUGHPUT]);
    bench_print_verdict(kept[1].ratio[BENCH_THROUGHPUT], "x", BENCH_AT_LEAST, 0.95);
}

int main(void)
{
    /* NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread so far */
    conninfo = getenv("ANYPOOL_TEST_POSTGRES");
    bench_require(conninfo, "run this under: tests/integration/servers.py postgres --");
    bench_begin_table("libpq: SELECT 1, queries a second",
                      "Threads | A connection per query | Pooled | With reset_session off | "
                      "Held by each thread | Off, over held | Target");
    compare(1);
    compare(8);
    bench_print_tally();
    return EXIT_SUCCESS;
}
