#include "harness.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdlib.h>
#include <time.h>

#include "jvm.h"
#include "report.h"

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define CACHE_LINE 64
#define MAX_THREADS 64
#define MAX_ROUNDS 31
#define MAX_ENTRIES 8

/* One contender's round. Its cache line holds nothing that is written while the threads run. */
typedef struct race {
    alignas(CACHE_LINE) atomic_bool over;
    const bench_contender *contender;
    const bench_load *load;
    void *pool;
    pthread_barrier_t start;
} race;

typedef struct runner {
    race *race;
    pthread_t thread;
    bench_record *record;
} runner;

/* One figure, round by round. */
typedef double series[MAX_ROUNDS];

int64_t bench_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (time.tv_sec * SECOND) + time.tv_nsec;
}

void bench_sleep(int64_t span)
{
    nanosleep(&(struct timespec){span / SECOND, span % SECOND}, NULL);
}

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t most(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

void bench_note_wait_and_sleep(bench_borrower *borrower)
{
    borrower->worst_wait = most(borrower->worst_wait, bench_now() - borrower->asked_at);
    bench_sleep(borrower->hold_us * MICROSECOND);
}

static void *run(void *argument)
{
    runner *self = argument;
    race *race = self->race;
    /* On this thread's stack, where its writes disturb no other. */
    bench_borrower borrower = {.round_over = &race->over, .hold_us = race->load->hold_us};

    pthread_barrier_wait(&race->start);
    self->record->began_at = bench_now();
    race->contender->run_cycles(race->pool, &borrower);
    self->record->ended_at = bench_now();
    self->record->cycles = (int64_t)borrower.cycles;
    self->record->worst_wait = borrower.worst_wait;
    return NULL;
}

static void *end_in_time(void *argument)
{
    race *race = argument;
    pthread_barrier_wait(&race->start);
    bench_sleep(race->load->round_ms * MILLISECOND);
    atomic_store(&race->over, true);
    return NULL;
}

/* The calling thread is the first runner. New threads tend to take the cores in rotation, so with
 * one for each round, a contender could have the slower core in most rounds. */
static void run_threads(const bench_entry *entry, const bench_load *load, bench_record *records)
{
    const bench_contender *contender = entry->contender;
    race race = {.contender = contender, .load = load, .pool = contender->open(entry->size)};
    runner runners[MAX_THREADS];
    bench_require(pthread_barrier_init(&race.start, NULL, load->threads + 1) == 0, "no barrier");
    pthread_t timer;
    bench_require(pthread_create(&timer, NULL, end_in_time, &race) == 0, "cannot start a thread");
    for (unsigned i = 1; i < load->threads; i++) {
        runners[i] = (runner){.race = &race, .record = &records[i]};
        bench_require(pthread_create(&runners[i].thread, NULL, run, &runners[i]) == 0,
                      "cannot start a thread");
    }
    run(&(runner){.race = &race, .record = &records[0]});
    pthread_join(timer, NULL);

    uint64_t cycles = (uint64_t)records[0].cycles;
    for (unsigned i = 1; i < load->threads; i++) {
        pthread_join(runners[i].thread, NULL);
        cycles += (uint64_t)records[i].cycles;
    }
    pthread_barrier_destroy(&race.start);
    contender->close(race.pool, cycles);
}

static void run_round(const bench_entry *entry, const bench_load *load, unsigned round,
                      series figures[BENCH_FIGURES])
{
    bench_record records[MAX_THREADS] = {0};
    if (entry->contender->jvm) {
        bench_jvm_run(entry->contender->jvm, entry->size, load, records);
    } else {
        run_threads(entry, load, records);
    }

    /* Timed by the runners: the timer may get a core long after they have begun. */
    int64_t began_at = INT64_MAX;
    int64_t ended_at = INT64_MIN;
    int64_t fewest_cycles = INT64_MAX;
    int64_t most_cycles = 0;
    int64_t worst_wait = 0;
    int64_t cycles = 0;
    for (const bench_record *each = records; each < records + load->threads; each++) {
        began_at = least(began_at, each->began_at);
        ended_at = most(ended_at, each->ended_at);
        fewest_cycles = least(fewest_cycles, each->cycles);
        most_cycles = most(most_cycles, each->cycles);
        worst_wait = most(worst_wait, each->worst_wait);
        cycles += each->cycles;
    }
    bench_require(cycles > 0, "no thread finished a cycle in a whole round");

    figures[BENCH_THROUGHPUT][round] = (double)cycles * SECOND / (double)(ended_at - began_at);
    figures[BENCH_FAIRNESS][round] = (double)fewest_cycles / (double)most_cycles;
    figures[BENCH_WORST_WAIT][round] = (double)worst_wait / SECOND;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

double bench_median(double *values, unsigned count)
{
    qsort(values, count, sizeof *values, ascending);
    return values[count / 2];
}

static double median_ratio(const series first, const series other, unsigned rounds)
{
    series ratios;
    for (unsigned round = 0; round < rounds; round++) {
        ratios[round] = other[round] > 0 ? first[round] / other[round] : 0;
    }
    return bench_median(ratios, rounds);
}

void bench_compare(const bench_load *load, bench_entry *entries, size_t count)
{
    bench_require(load->threads >= 1 && load->threads <= MAX_THREADS, "threads is out of range");
    bench_require(load->rounds % 2 == 1 && load->rounds <= MAX_ROUNDS,
                  "rounds is even or too large");
    bench_require(count <= MAX_ENTRIES, "there are too many entries");

    series figures[MAX_ENTRIES][BENCH_FIGURES];
    for (size_t i = 0; i < count; i++) {
        run_round(&entries[i], load, 0, figures[i]);
    }
    for (unsigned round = 0; round < load->rounds; round++) {
        for (size_t step = 0; step < count; step++) {
            /* There and back, so that a steady drift favours none. */
            size_t i = round % 2 ? count - 1 - step : step;
            run_round(&entries[i], load, round, figures[i]);
        }
    }

    for (unsigned figure = 0; figure < BENCH_FIGURES; figure++) {
        /* The ratios first, while the rounds are still in order. */
        for (size_t i = 0; i < count; i++) {
            entries[i].ratio[figure] =
                median_ratio(figures[0][figure], figures[i][figure], load->rounds);
        }
        for (size_t i = 0; i < count; i++) {
            entries[i].figure[figure] = bench_median(figures[i][figure], load->rounds);
        }
    }
}
