/* Where a core gets its time. A NULL source is the system's, and a test may give its own to run the
 * core in virtual time. The public manual clock is separate, and stands in only for ages and
 * passes.
 */
#ifndef ANP_TIME_SOURCE_H
#define ANP_TIME_SOURCE_H

#include "os.h"

/* Each stands in for the call of os.h that is used below. */
typedef struct anp_time_source {
    int64_t (*now)(void);
    int64_t (*tick)(void);
    int64_t (*suspended)(void);
    uint64_t (*seed)(void); /* so that the pool's random choices can be replayed too */
    /* If this is NULL, nothing may block. The core then has no thread and no descriptor, and its
     * host calls anp_core_run_timers. */
    void (*wait_until)(anp_cond *cond, anp_mutex *mutex, int64_t deadline);
} anp_time_source;

static inline int64_t anp_now_on(const anp_time_source *source)
{
    return source ? source->now() : anp_now();
}

static inline int64_t anp_tick_on(const anp_time_source *source)
{
    return source ? source->tick() : anp_tick();
}

static inline int64_t anp_time_suspended_on(const anp_time_source *source)
{
    return source ? source->suspended() : anp_time_suspended();
}

static inline uint64_t anp_random_seed_on(const anp_time_source *source)
{
    return source ? source->seed() : anp_random_seed();
}

static inline bool anp_may_block_on(const anp_time_source *source)
{
    return !source || source->wait_until;
}

static inline void anp_wait_on(const anp_time_source *source, anp_cond *cond, anp_mutex *mutex,
                               int64_t deadline)
{
    (source ? source->wait_until : anp_cond_wait_until)(cond, mutex, deadline);
}

#endif
