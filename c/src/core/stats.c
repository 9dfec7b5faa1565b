#include "core.h"

static const int64_t bucket_ms[] = {1,   2,    5,    10,   25,    50,    100,   250,
                                    500, 1000, 2500, 5000, 10000, 30000, 60000, ANYPOOL_NEVER};

int64_t anypool_wait_bucket_ms(size_t bucket)
{
    return bucket < sizeof bucket_ms / sizeof bucket_ms[0] ? bucket_ms[bucket] : ANYPOOL_NEVER;
}

static void add_wait(anp_tally *tally, size_t bucket, int64_t span)
{
    tally->totals.wait_histogram[bucket]++;
    tally->totals.waited++;
    /* Whole milliseconds are carried over: in nanoseconds, a long queue would overflow in weeks. */
    tally->wait_time_rest += span;
    tally->totals.wait_time_ms += (uint64_t)(tally->wait_time_rest / ANP_MILLISECOND);
    tally->wait_time_rest %= ANP_MILLISECOND;
}

void anp_count_wait(anp_core *core, anp_key *key, int64_t span)
{
    size_t bucket = 0;
    while (span > anp_from_ms(anypool_wait_bucket_ms(bucket))) {
        bucket++;
    }
    add_wait(&core->all, bucket, span);
    add_wait(&key->tally, bucket, span);
}

void anp_note_size(anp_tally *tally)
{
    if (anp_size(tally) > tally->totals.peak_size) {
        tally->totals.peak_size = anp_size(tally);
    }
}

static double read_tally(const anp_tally *tally, uint32_t waiting, anypool_stats *stats)
{
    *stats = tally->totals;
    stats->size = anp_size(tally);
    stats->idle = tally->count[ANP_IDLE];
    stats->in_use = tally->count[ANP_LENT];
    stats->creating = tally->count[ANP_CREATING];
    stats->validating = tally->count[ANP_VALIDATING];
    stats->destroying = tally->count[ANP_DESTROYING] - tally->placeless;
    stats->waiting = waiting;
    return ((double)stats->wait_time_ms / 1e3) + ((double)tally->wait_time_rest / 1e9);
}

double anp_core_stats(anp_core *core, const anp_key_name *name, anypool_stats *stats)
{
    anp_enter(core);
    anp_dispatch(core);
    const anp_key *key = name ? anp_key_find(core, name) : NULL;
    double wait_time = 0;
    if (key) {
        wait_time = read_tally(&key->tally, key->waiters.count, stats);
    } else if (name) {
        *stats = (anypool_stats){0};
    } else {
        wait_time = read_tally(&core->all, core->waiters.count, stats);
    }
    stats->min_idle = core->config.min_idle;
    stats->max_size = name ? anp_key_cap(core) : core->config.max_size;
    anp_unlock(core);
    return wait_time;
}

uint32_t anp_core_leases(anp_core *core, anp_lease_info *leases, uint32_t room)
{
    anp_enter(core);
    anp_dispatch(core);
    anp_link *link = core->lent.first;
    for (uint32_t i = 0; link && i < room; link = link->next, i++) {
        const anp_slot *lease = anp_slot_of(link);
        int64_t held = core->pool_time - lease->since;
        leases[i] = (anp_lease_info){
            .id = anp_lease_id(lease),
            .holder = anp_holder(lease),
            .held = (double)held / 1e9,
            .overdue = held >= core->config.leak_timeout,
        };
    }
    uint32_t count = core->lent.count;
    anp_unlock(core);
    return count;
}

double anp_core_longest_wait(anp_core *core)
{
    anp_lock(core);
    const anp_ticket *oldest = anp_ticket_of(core->waiters.first);
    int64_t waited = oldest ? core->now - oldest->since : 0;
    anp_unlock(core);
    return (double)waited / 1e9;
}
