/* anypool as a contender. Every option that is not named is at its default. */
#ifndef BENCH_OURS_H
#define BENCH_OURS_H

#include <anypool.h>

#include "harness.h"
#include "report.h"

extern const bench_contender ours;
extern const bench_contender ours_nested;     /* a cycle holds two resources at once */
extern const bench_contender ours_discarding; /* a cycle ends in a discard */
extern const bench_contender ours_validating; /* every lease is validated first */
extern const bench_contender ours_four_deep;  /* a cycle holds four */
extern const bench_contender ours_discarding_inline, ours_validating_inline;
extern const bench_contender ours_counting_uses; /* with a max_uses that is never reached */
extern const bench_contender ours_keyed;         /* every cycle is for the same key */
extern const bench_contender ours_resetting, ours_spreading, ours_sharing, ours_of_items;
extern const bench_contender ours_of_two_items; /* a cycle is one request for two items */
extern const bench_contender ours_through_loop; /* a cycle asks through an anypool_loop */

/* All of these fail the benchmark if the pool fails. */
anypool *bench_open(const anypool_factory *factory, const anypool_options *options);
anypool *bench_open_counters(const anypool_options *options);

anypool_factory bench_factory_of_nothing(void); /* its resources are NULL pointers */

/* Its resources are NULL pointers, and it starts empty. */
anypool *bench_open_keyed(uint32_t max_size);
anypool *bench_open_weighted(uint32_t max_weight); /* the same, and each key weighs 1 */
void bench_cycle_key(anypool *pool, uint32_t key);

static inline anypool_lease bench_acquire(anypool *pool)
{
    anypool_lease lease;
    anypool_error error;
    bench_require(anypool_acquire(pool, ANYPOOL_DEFAULT, &lease, &error) == ANYPOOL_OK,
                  error.message);
    return lease;
}

static inline void bench_release(anypool *pool, anypool_lease lease)
{
    bench_require(anypool_release(pool, lease) == ANYPOOL_OK, "anypool_release failed");
}

#endif
