/* Each test gets the fake factory, a manual clock, and options to adjust before open_pool. After
 * it, the fixture releases what is still lent and frees the pool. It then checks that every
 * resource was destroyed and that the factory was disposed of, once.
 *
 * The manual clock, which 'advance' moves, drives ages and passes. All else goes by the suite's own
 * time, which for most is that of paused_time.h. */
#ifndef FIXTURE_H
#define FIXTURE_H

#include <pthread.h>

#include "fake.h"
#include "harness.h"
#include "timing.h"

#define CHECK_OK(call) CHECK_EQUAL(call, ANYPOOL_OK)
#define ALL_INLINE (ANYPOOL_INLINE_CREATE | ANYPOOL_INLINE_VALIDATE | ANYPOOL_INLINE_DESTROY)
#define CALLBACK_TIMEOUT 500

extern anypool_factory factory;
extern anypool_options options;
extern anypool *pool;
extern anypool_error error; /* for the test's own thread */

void set_up(void);
void tear_down(void);

/* These fail the test unless the call succeeds. */
void open_pool(void);
void open_pool_of(uint32_t max_size);
resource *acquire(void);
/* Of a shared resource's leases, these two end the newest. */
void release(resource *held);
void discard(resource *held);
void advance(int64_t ms);
void evict(void);
anypool_stats stats(void);
/* Leaves resources 0 to count - 1 idle, with 0 the coldest. In real time the pool needs a max_size
 * of 'count', or a create that the machine holds up would get another beside it. */
void make_idle(int count);
/* With max_shares of 2, leaves resources 0 and 1 with one borrower each. */
void half_fill_two(const char *key);

/* For a lease that a test gets or ends in some other way. Borrowers count from 0. */
resource *hold(const char *key, anypool_lease lease);
anypool_lease *lease_of(resource *held, int borrower);

/* For an acquire that should fail. It leaves the reason in 'error'. */
anypool_status refusal(int64_t timeout_ms);
void free_pool(void);
/* Fails unless all of max_size can be held at once. */
void check_full_capacity(void);
/* After make_idle(4). Holds up to four at once, returns them in an order that changes with each
 * round, and fails unless the last to be returned is the first to be lent. */
void check_order_of_lending(int rounds);

/* A thread that makes one acquire. */
typedef struct borrower {
    pthread_t thread;
    pid_t id; /* as gettid gives it */
    const char *key;
    int64_t timeout_ms, head_start_ms;
    resource *held;
    anypool_status status;
    atomic_bool done;
} borrower;

/* Returns once it is in the queue, or has its answer. */
void start_waiting(borrower *self, int64_t timeout_ms);
anypool_status outcome(borrower *self);
resource *served(borrower *self);

/* The same for a pool with keys. A NULL key gives the call for a pool without. */
void use_keys(void);
void open_keyed_pool_of(uint32_t max_size);
anypool_status try_acquire(const char *key, int64_t timeout_ms, anypool_lease *lease,
                           anypool_error *reason);
resource *acquire_for(const char *key);
anypool_status refusal_for(const char *key, int64_t timeout_ms);
anypool_stats stats_for(const char *key);
void start_waiting_for(borrower *self, const char *key, int64_t timeout_ms);

void start_waiting_ahead(borrower *self, const char *key, int64_t head_start_ms);
/* With no tenure, unless one is set. See fake_weigh. */
void open_weighted_pool_of(int64_t max_weight);

/* Runs 'count' threads to their end, each with a pointer to its own index, an int. */
void run_threads(int count, void *(*run)(void *));

/* In the child, the fake fails any callback on a resource that another process made. */
void run_in_child(void (*run)(void));
void check_succeeds(pid_t child);

#endif
