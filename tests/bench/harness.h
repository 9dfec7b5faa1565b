/* Runs several pools under the same load, and compares them.
 *
 * A machine's speed drifts, so they take short rounds in rotation, and a pool's figures are
 * compared with those of the others in the same round. Only medians are kept. */
#ifndef BENCH_HARNESS_H
#define BENCH_HARNESS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BENCH_COUNT(array) (sizeof(array) / sizeof(array)[0])

typedef struct bench_load {
    unsigned threads;
    unsigned hold_us; /* how long a borrower sleeps with its resource */
    unsigned rounds;  /* odd, so that one is in the middle */
    unsigned round_ms;
} bench_load;

/* One of the threads. */
typedef struct bench_borrower {
    const atomic_bool *round_over;
    unsigned hold_us;
    uint64_t cycles;
    int64_t asked_at;
    int64_t worst_wait;
} bench_borrower;

/* What one thread did in a round. Times are nanoseconds. */
typedef struct bench_record {
    int64_t cycles;
    int64_t worst_wait;
    int64_t began_at, ended_at;
} bench_record;

typedef struct bench_contender {
    const char *name;
    /* Returns a pool that is already full. Each round has a new one. */
    void *(*open)(unsigned size);
    /* While bench_next_cycle is true: acquires, calls bench_hold, and releases. */
    void (*run_cycles)(void *pool, bench_borrower *borrower);
    /* 'cycles' is how many were taken, for the contender to check against its own count. */
    void (*close)(void *pool, uint64_t cycles);
    /* In place of those three, for a pool in another process. */
    struct bench_jvm *jvm;
} bench_contender;

typedef enum bench_figure {
    BENCH_THROUGHPUT, /* cycles a second, by all threads together */
    BENCH_FAIRNESS,   /* the least-served thread's cycles over the most-served one's */
    BENCH_WORST_WAIT, /* seconds; only under a load with a hold */
    BENCH_FIGURES,
} bench_figure;

typedef struct bench_entry {
    const bench_contender *contender;
    unsigned size;
    double figure[BENCH_FIGURES];
    double ratio[BENCH_FIGURES]; /* the first entry's over this one's; 0 where this one's is 0 */
} bench_entry;

/* Fills in each entry's figures and ratios. One more round comes first, and is not counted. */
void bench_compare(const bench_load *load, bench_entry *entries, size_t count);

static inline double bench_nanoseconds_a_cycle(const bench_entry *entry)
{
    return 1e9 / entry->figure[BENCH_THROUGHPUT];
}

/* Sorts the values, of which there is an odd number. */
double bench_median(double *values, unsigned count);

/* Nanoseconds. */
int64_t bench_now(void);
void bench_sleep(int64_t span);

void bench_note_wait_and_sleep(bench_borrower *borrower);

/* These two are inline, and read no clock unless there is a hold: a fast cycle takes only a few
 * nanoseconds, and whatever the harness adds to every pool blurs their ratios. */
static inline bool bench_next_cycle(bench_borrower *borrower)
{
    /* Relaxed: the flag carries no data, and the results are published by the thread's end. */
    if (atomic_load_explicit(borrower->round_over, memory_order_relaxed)) {
        return false;
    }
    if (borrower->hold_us) {
        borrower->asked_at = bench_now();
    }
    borrower->cycles++;
    return true;
}

static inline void bench_hold(bench_borrower *borrower)
{
    if (borrower->hold_us) {
        bench_note_wait_and_sleep(borrower);
    }
}

#endif
