/* The speed and fairness of anypool beside other pools. Those in C run through their shared
 * libraries.
 *
 *     CLASSPATH=... bench_speed CHART.svg
 */
#include <stdio.h>
#include <stdlib.h>

#include "chart.h"
#include "jvm.h"
#include "ours.h"
#include "peers.h"
#include "report.h"

static bench_contender hikari = {.name = "HikariCP"};
static bench_contender commons = {.name = "Commons Pool 2"};
static bench_contender commons_fair = {.name = "Commons Pool 2, fair"};

static bench_load short_rounds(unsigned threads)
{
    return (bench_load){.threads = threads, .rounds = 11, .round_ms = 100};
}

static void compare(const bench_load *load, unsigned size, const bench_contender *const *contenders,
                    bench_entry *entries, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        entries[i] = (bench_entry){.contender = contenders[i], .size = size};
    }
    bench_compare(load, entries, count);
}

/* --- Speed --- */

enum { OURS, FLOOR, APR, APR_EXPIRING, HIKARI, COMMONS, RACERS };

typedef struct race {
    unsigned threads, resources;
    double targets[RACERS]; /* anypool's throughput over each one's; 0 for none */
    bench_entry entries[RACERS];
} race;

static void run_race(race *self)
{
    static const bench_contender *const racers[RACERS] = {
        &ours, &two_swaps, &reslist, &reslist_expiring, &hikari, &commons,
    };
    bench_load load = short_rounds(self->threads);
    compare(&load, self->resources, racers, self->entries, RACERS);

    printf("| %u/%u | %.1f |", self->threads, self->resources,
           bench_nanoseconds_a_cycle(&self->entries[OURS]));
    for (const bench_entry *peer = &self->entries[FLOOR]; peer < self->entries + RACERS; peer++) {
        printf(" %.1f (%.1fx) |", bench_nanoseconds_a_cycle(peer), peer->ratio[BENCH_THROUGHPUT]);
    }
    printf("\n");
    (void)fflush(stdout);
}

static void judge_race(const race *self, size_t peer)
{
    if (self->targets[peer] > 0) {
        const bench_entry *entry = &self->entries[peer];
        printf("| Throughput over %s's at %u/%u |", entry->contender->name, self->threads,
               self->resources);
        bench_print_verdict(entry->ratio[BENCH_THROUGHPUT], "x", BENCH_AT_LEAST,
                            self->targets[peer]);
    }
}

/* --- Fairness. Returns anypool's. --- */

static double compare_fairness(const char *chart_path)
{
    static const bench_contender *const pools[] = {&ours, &reslist, &hikari, &commons,
                                                   &commons_fair};
    enum { POOLS = BENCH_COUNT(pools), THREADS = 32, RESOURCES = 4 };
    bench_entry racing[POOLS];
    bench_load load = short_rounds(THREADS);
    compare(&load, RESOURCES, pools, racing, POOLS);
    bench_entry holding[POOLS];
    /* Long rounds, so that each thread has some hundreds of cycles. */
    load = (bench_load){.threads = THREADS, .hold_us = 200, .rounds = 5, .round_ms = 1000};
    compare(&load, RESOURCES, pools, holding, POOLS);

    bench_begin_table("C: 32 threads and 4 resources",
                      "Pool | Fairness | Worst wait | Leases a second | The same with no hold");
    chart_point points[POOLS];
    for (size_t i = 0; i < POOLS; i++) {
        const double *held = holding[i].figure;
        points[i] =
            (chart_point){pools[i]->name, racing[i].figure[BENCH_THROUGHPUT], held[BENCH_FAIRNESS]};
        printf("| %s | %.2f | %.1f ms | %.0f | %.2f million |\n", pools[i]->name,
               held[BENCH_FAIRNESS], 1e3 * held[BENCH_WORST_WAIT], held[BENCH_THROUGHPUT],
               points[i].throughput / 1e6);
    }
    chart_draw(chart_path, points, POOLS);
    return points[0].fairness;
}

int main(int count, char **arguments)
{
    bench_require(count == 2, "give the path of the chart to draw");
    hikari.jvm = bench_jvm_start("hikari");
    commons.jvm = bench_jvm_start("commons");
    commons_fair.jvm = bench_jvm_start("commons-fair");

    race races[] = {
        {.threads = 1, .resources = 8, .targets = {[APR] = 2.5, [HIKARI] = 2}},
        {.threads = 2, .resources = 8, .targets = {[APR] = 12}},
        {.threads = 8, .resources = 8, .targets = {[APR] = 12, [HIKARI] = 2}},
        {.threads = 2, .resources = 10000, .targets = {[APR] = 12}},
        {.threads = 32, .resources = 4, .targets = {[APR] = 6, [HIKARI] = 2}},
    };
    bench_begin_table("C: nanoseconds a lease, and anypool's throughput over each one's",
                      "Threads/resources | anypool | Two CAS | apr_reslist | apr_reslist, expiring "
                      "| HikariCP | Commons Pool 2");
    for (size_t i = 0; i < BENCH_COUNT(races); i++) {
        run_race(&races[i]);
    }
    double fairness = compare_fairness(arguments[1]);

    bench_begin_table("C: targets", "Measure | Reached | Target");
    for (size_t peer = 0; peer < RACERS; peer++) {
        for (size_t i = 0; i < BENCH_COUNT(races); i++) {
            judge_race(&races[i], peer);
        }
    }
    printf("| Fairness at 32/4, with a 200 µs hold |");
    bench_print_verdict(fairness, "", BENCH_AT_LEAST, 0.98);
    bench_print_tally();

    bench_jvm_stop(hikari.jvm);
    bench_jvm_stop(commons.jvm);
    bench_jvm_stop(commons_fair.jvm);
    return EXIT_SUCCESS;
}
