#include "harness.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdlib.h>
#include <time.h>

#include "report.h"

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define CACHE_LINE 64
#define MAX_THREADS 64
#define MAX_ROUNDS 31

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
    uint64_t turns;
    int64_t worst_wait;
    int64_t began_at, ended_at;
} runner;

/* One figure, round by round. */
typedef double series[MAX_ROUNDS];

int64_t bench_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (time.tv_sec * SECOND) + time.tv_nsec;
}

static void sleep_for(int64_t span)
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
    sleep_for(borrower->hold_us * MICROSECOND);
}

static void *run(void *argument)
{
    runner *self = argument;
    race *race = self->race;
    /* On this thread's stack, where its writes disturb no other. */
    bench_borrower borrower = {.round_over = &race->over, .hold_us = race->load->hold_us};

    pthread_barrier_wait(&race->start);
    self->began_at = bench_now();
    race->contender->take_turns(race->pool, &borrower);
    self->ended_at = bench_now();
    self->turns = borrower.turns;
    self->worst_wait = borrower.worst_wait;
    return NULL;
}

static void run_threads(race *race, runner *runners)
{
    unsigned threads = race->load->threads;
    bench_require(pthread_barrier_init(&race->start, NULL, threads + 1) == 0, "no barrier");
    for (runner *each = runners; each < runners + threads; each++) {
        each->race = race;
        bench_require(pthread_create(&each->thread, NULL, run, each) == 0, "cannot start a thread");
    }
    pthread_barrier_wait(&race->start);
    sleep_for(race->load->round_ms * MILLISECOND);
    atomic_store(&race->over, true);
    for (runner *each = runners; each < runners + threads; each++) {
        pthread_join(each->thread, NULL);
    }
    pthread_barrier_destroy(&race->start);
}

static void run_round(const bench_contender *contender, const bench_load *load, unsigned round,
                      series figures[BENCH_FIGURES])
{
    race race = {.contender = contender, .load = load, .pool = contender->open(load->resources)};
    runner runners[MAX_THREADS] = {0};
    run_threads(&race, runners);

    /* Timed by the runners: this thread may get a core long after they have begun. */
    int64_t began_at = INT64_MAX;
    int64_t ended_at = 0;
    int64_t fewest_turns = INT64_MAX;
    int64_t most_turns = 0;
    int64_t worst_wait = 0;
    uint64_t turns = 0;
    for (const runner *each = runners; each < runners + load->threads; each++) {
        began_at = least(began_at, each->began_at);
        ended_at = most(ended_at, each->ended_at);
        fewest_turns = least(fewest_turns, (int64_t)each->turns);
        most_turns = most(most_turns, (int64_t)each->turns);
        worst_wait = most(worst_wait, each->worst_wait);
        turns += each->turns;
    }
    contender->close(race.pool, turns);
    bench_require(turns > 0, "no thread took a turn in a whole round");

    figures[BENCH_THROUGHPUT][round] = (double)turns * SECOND / (double)(ended_at - began_at);
    figures[BENCH_FAIRNESS][round] = (double)fewest_turns / (double)most_turns;
    figures[BENCH_WORST_WAIT][round] = (double)worst_wait / SECOND;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Sorts the values, of which there is an odd number. */
static double median(double *values, unsigned count)
{
    qsort(values, count, sizeof *values, ascending);
    return values[count / 2];
}

bench_comparison bench_compare(const bench_contender *ours, const bench_contender *peer,
                               const bench_load *load)
{
    bench_require(load->threads >= 1 && load->threads <= MAX_THREADS, "threads is out of range");
    bench_require(load->rounds % 2 == 1 && load->rounds <= MAX_ROUNDS,
                  "rounds is even or too large");

    series our_figures[BENCH_FIGURES];
    series peer_figures[BENCH_FIGURES];
    for (unsigned round = 0; round < load->rounds; round++) {
        /* Each goes first in turn, so that a steady drift favours neither. */
        if (round % 2 == 0) {
            run_round(ours, load, round, our_figures);
            run_round(peer, load, round, peer_figures);
        } else {
            run_round(peer, load, round, peer_figures);
            run_round(ours, load, round, our_figures);
        }
    }

    bench_comparison comparison;
    for (unsigned figure = 0; figure < BENCH_FIGURES; figure++) {
        series ratios;
        for (unsigned round = 0; round < load->rounds; round++) {
            double theirs = peer_figures[figure][round];
            ratios[round] = theirs > 0 ? our_figures[figure][round] / theirs : 0;
        }
        comparison.ours[figure] = median(our_figures[figure], load->rounds);
        comparison.peer[figure] = median(peer_figures[figure], load->rounds);
        comparison.ratio[figure] = median(ratios, load->rounds);
    }
    return comparison;
}
