#include "model.h"

static const int64_t bucket_ms[] = {1,   2,    5,    10,   25,    50,    100,   250,
                                    500, 1000, 2500, 5000, 10000, 30000, 60000, ANYPOOL_NEVER};

int64_t anypool_wait_bucket_ms(size_t bucket)
{
    return bucket < sizeof bucket_ms / sizeof bucket_ms[0] ? bucket_ms[bucket] : ANYPOOL_NEVER;
}

static void add_wait(anp_counts *counts, size_t bucket, int64_t span)
{
    counts->totals.wait_histogram[bucket]++;
    counts->totals.waited++;
    /* The total is in milliseconds: in nanoseconds, a long queue would overflow it in weeks. */
    counts->wait_remainder += span;
    counts->totals.wait_time_ms += (uint64_t)(counts->wait_remainder / ANP_MILLISECOND);
    counts->wait_remainder %= ANP_MILLISECOND;
}

void anp_count_wait(anp_core *core, anp_key *key, int64_t span)
{
    size_t bucket = 0;
    while (span > anp_from_ms(anypool_wait_bucket_ms(bucket))) {
        bucket++;
    }
    add_wait(&core->counts, bucket, span);
    add_wait(&key->counts, bucket, span);
}

static void add_leases(anp_counts *counts, uint64_t leases)
{
    uint32_t counted = leases < counts->overcounted ? (uint32_t)leases : counts->overcounted;
    counts->overcounted -= counted;
    counts->totals.acquired += leases - counted;
}

void anp_count_leases(anp_core *core, anp_key *key, uint64_t leases)
{
    add_leases(&core->counts, leases);
    add_leases(&key->counts, leases);
}

void anp_uncount_lease(anp_core *core, anp_key *key)
{
    core->counts.overcounted++;
    key->counts.overcounted++;
}

void anp_count_peak(anp_counts *counts)
{
    counts->totals.peak_size = (uint32_t)anp_max(counts->totals.peak_size, anp_size(counts));
}

double anp_counts_read(const anp_counts *counts, anypool_stats *stats)
{
    *stats = counts->totals;
    stats->size = anp_size(counts);
    stats->idle = anp_at_rest(counts);
    stats->in_use = counts->states[ANP_LENT];
    stats->creating = counts->states[ANP_CREATING];
    stats->validating = counts->states[ANP_VALIDATING];
    stats->destroying = anp_destroying(counts);
    return ((double)stats->wait_time_ms / 1e3) + ((double)counts->wait_remainder / 1e9);
}
