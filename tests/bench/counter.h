/* The resource of the pools in C. A borrower adds to it with no lock, so a pool that lent it twice
 * at once would lose uses. */
#ifndef BENCH_COUNTER_H
#define BENCH_COUNTER_H

#include <stdalign.h>

#include "harness.h"

typedef struct counter {
    alignas(64) uint64_t uses;
} counter;

counter *counter_new(void);
void counter_free(counter *self);

/* Fails unless the counters freed since the last check were used this often in all. */
void counter_check(uint64_t uses);

static inline void counter_use(counter *self, bench_borrower *borrower)
{
    uint64_t uses = self->uses;
    bench_hold(borrower);
    self->uses = uses + 1;
}

#endif
