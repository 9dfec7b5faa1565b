#include "model.h"

static const int64_t bucket_ms[ANP_WAIT_BUCKETS] = {
    1, 2, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10000, 30000, 60000, ANYPOOL_NEVER};

int64_t anypool_wait_bucket_ms(size_t bucket)
{
    return bucket < ANP_WAIT_BUCKETS ? bucket_ms[bucket] : ANYPOOL_NEVER;
}

static void add_wait(anp_counts *counts, size_t bucket, int64_t span)
{
    counts->totals.wait_histogram[bucket]++;
    counts->totals.waited++;
    /* The total is in milliseconds: in nanoseconds, a long queue would overflow it in weeks. */
    counts->totals.wait_remainder += span;
    counts->totals.wait_time_ms += (uint64_t)(counts->totals.wait_remainder / ANP_MILLISECOND);
    counts->totals.wait_remainder %= ANP_MILLISECOND;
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
    const anp_totals *totals = &counts->totals;
    *stats = (anypool_stats){
        .size = anp_size(counts),
        .idle = anp_at_rest(counts),
        .in_use = counts->states[ANP_LENT],
        .creating = counts->states[ANP_CREATING],
        .validating = counts->states[ANP_VALIDATING],
        .destroying = anp_destroying(counts),
        .peak_size = totals->peak_size,
        .acquired = totals->acquired,
        .waited = totals->waited,
        .wait_time_ms = totals->wait_time_ms,
        .timeouts = totals->timeouts,
        .rejected = totals->rejected,
        .created = totals->created,
        .create_failures = totals->create_failures,
        .validation_failures = totals->validation_failures,
        .leaks = totals->leaks,
        .destroyed = totals->destroyed,
    };
    memcpy(stats->destroyed_by, totals->destroyed_by, sizeof totals->destroyed_by);
    memcpy(stats->wait_histogram, totals->wait_histogram, sizeof totals->wait_histogram);
    return ((double)totals->wait_time_ms / 1e3) + ((double)totals->wait_remainder / 1e9);
}
