#include "core.h"

static const int64_t bucket_ms[] = {1,   2,    5,    10,   25,    50,    100,   250,
                                    500, 1000, 2500, 5000, 10000, 30000, 60000, ANYPOOL_NEVER};

int64_t anypool_wait_bucket_ms(size_t bucket)
{
    return bucket < sizeof bucket_ms / sizeof bucket_ms[0] ? bucket_ms[bucket] : ANYPOOL_NEVER;
}

void anp_count_wait(anp_core *core, int64_t span)
{
    size_t bucket = 0;
    while (span > anp_from_ms(anypool_wait_bucket_ms(bucket))) {
        bucket++;
    }
    core->totals.wait_histogram[bucket]++;
    core->totals.waited++;
    /* Whole milliseconds are carried over: in nanoseconds, a long queue would overflow in weeks. */
    core->wait_time_rest += span;
    core->totals.wait_time_ms += (uint64_t)(core->wait_time_rest / ANP_MILLISECOND);
    core->wait_time_rest %= ANP_MILLISECOND;
}

double anp_core_stats(anp_core *core, anypool_stats *stats)
{
    anp_enter(core);
    anp_dispatch(core);
    *stats = core->totals;
    stats->size = anp_size(core);
    stats->idle = core->count[ANP_IDLE];
    stats->in_use = core->count[ANP_LENT];
    stats->creating = core->count[ANP_CREATING];
    stats->validating = core->count[ANP_VALIDATING];
    stats->destroying = core->count[ANP_DESTROYING] - core->placeless;
    stats->waiting = core->waiters.count;
    stats->min_idle = core->config.min_idle;
    stats->max_size = core->config.max_size;
    int64_t rest = core->wait_time_rest;
    anp_unlock(core);
    return ((double)stats->wait_time_ms / 1e3) + ((double)rest / 1e9);
}
