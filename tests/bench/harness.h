/* Runs two pools under the same load, and compares them.
 *
 * A machine's speed drifts, so the two take short rounds in turn, and each round's figures are
 * compared with those of the round next to it. Only medians are kept. */
#ifndef BENCH_HARNESS_H
#define BENCH_HARNESS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct bench_load {
    unsigned threads;
    unsigned resources;
    unsigned hold_us; /* how long a borrower sleeps with its resource */
    unsigned rounds;  /* odd, so that one is in the middle */
    unsigned round_ms;
} bench_load;

/* One of the threads. */
typedef struct bench_borrower {
    const atomic_bool *round_over;
    unsigned hold_us;
    uint64_t turns;
    int64_t asked_at;
    int64_t worst_wait;
} bench_borrower;

typedef struct bench_contender {
    /* Returns a pool that is already full. Each round has a new one. */
    void *(*open)(unsigned resources);
    /* While bench_next_turn is true: acquires, calls bench_hold, and releases. */
    void (*take_turns)(void *pool, bench_borrower *borrower);
    /* 'turns' is how many were taken, for the contender to check against its own count. */
    void (*close)(void *pool, uint64_t turns);
} bench_contender;

typedef enum bench_figure {
    BENCH_THROUGHPUT, /* turns a second, by all threads together */
    BENCH_FAIRNESS,   /* the least-served thread's turns over the most-served one's */
    BENCH_WORST_WAIT, /* seconds; only under a load with a hold */
    BENCH_FIGURES,
} bench_figure;

typedef struct bench_comparison {
    double ours[BENCH_FIGURES];
    double peer[BENCH_FIGURES];
    double ratio[BENCH_FIGURES]; /* ours over the peer's; 0 where the peer's is 0 */
} bench_comparison;

bench_comparison bench_compare(const bench_contender *ours, const bench_contender *peer,
                               const bench_load *load);

int64_t bench_now(void); /* nanoseconds */
void bench_note_wait_and_sleep(bench_borrower *borrower);

/* These two are inline, and read no clock unless there is a hold: a fast turn takes only a few
 * nanoseconds, and whatever the harness adds to both pools blurs their ratio. */
static inline bool bench_next_turn(bench_borrower *borrower)
{
    /* Relaxed: the flag carries no data, and the results are published by the thread's end. */
    if (atomic_load_explicit(borrower->round_over, memory_order_relaxed)) {
        return false;
    }
    if (borrower->hold_us) {
        borrower->asked_at = bench_now();
    }
    borrower->turns++;
    return true;
}

static inline void bench_hold(bench_borrower *borrower)
{
    if (borrower->hold_us) {
        bench_note_wait_and_sleep(borrower);
    }
}

#endif
