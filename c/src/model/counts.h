/* The counts that are kept both for the whole pool and for each key. */
#ifndef ANP_COUNTS_H
#define ANP_COUNTS_H

#include "slot.h"

/* How a slot counts against the limits, where its state does not say. */
typedef enum anp_place {
    ANP_USUAL_PLACE,
    ANP_SURGE_COMING,     /* a successor, which counts against max_surge */
    ANP_SURGE_GOING,      /* so does a predecessor that has lost its place */
    ANP_OUTSIDE_MAX_SIZE, /* DESTROYING after it was written off */
    ANP_FREEING,          /* DESTROYING, and not slow to free its place */
    ANP_PLACES
} anp_place;

#define ANP_WAIT_BUCKETS 16

/* As in anypool_stats, which has room to grow and is larger. Every key has a copy. */
typedef struct anp_totals {
    uint64_t acquired, waited, wait_time_ms, timeouts, rejected;
    uint64_t created, create_failures, validation_failures, leaks, destroyed;
    uint64_t destroyed_by[ANP_REASONS];
    uint64_t wait_histogram[ANP_WAIT_BUCKETS];
    int64_t wait_remainder; /* the part of a millisecond that wait_time_ms leaves out */
    uint32_t peak_size;
} anp_totals;

typedef struct anp_counts {
    uint32_t states[ANP_STATES];
    uint32_t roles[ANP_ROLES];
    uint32_t places[ANP_PLACES];
    uint32_t overcounted; /* leases in totals.acquired that no caller got */
    anp_totals totals;
} anp_counts;

#define ANP_COUNT(core, key, total) ((core)->counts.totals.total++, (key)->counts.totals.total++)

/* Resources that are idle, lent or being checked. */
static inline uint32_t anp_existing(const anp_counts *counts)
{
    const uint32_t *states = counts->states;
    return states[ANP_IDLE] + states[ANP_CACHED] + states[ANP_LENT] + states[ANP_VALIDATING];
}

/* It leaves out the successors that have no place yet. */
static inline uint32_t anp_existing_or_creating(const anp_counts *counts)
{
    const uint32_t *states = counts->states;
    return anp_existing(counts) + states[ANP_CREATING] + states[ANP_STANDBY] -
           counts->places[ANP_SURGE_COMING];
}

/* The same, with those successors. */
static inline uint32_t anp_alive(const anp_counts *counts)
{
    return anp_existing_or_creating(counts) + counts->places[ANP_SURGE_COMING];
}

static inline uint32_t anp_at_rest(const anp_counts *counts)
{
    return counts->states[ANP_IDLE] + counts->states[ANP_STANDBY];
}

/* Lent resources that will be retired when their borrowers have left. */
static inline uint32_t anp_leaving(const anp_counts *counts)
{
    return counts->roles[ANP_ROLE_DRAINING] + counts->roles[ANP_ROLE_RETIRING];
}

static inline uint32_t anp_destroying(const anp_counts *counts)
{
    return counts->states[ANP_DESTROYING] - counts->places[ANP_OUTSIDE_MAX_SIZE];
}

static inline uint32_t anp_places_in_destroys(const anp_counts *counts)
{
    return anp_destroying(counts) - counts->places[ANP_SURGE_GOING];
}

/* The places taken, which is what a cap limits. */
static inline uint32_t anp_places_taken(const anp_counts *counts)
{
    return anp_existing_or_creating(counts) + anp_places_in_destroys(counts);
}

static inline uint32_t anp_surge(const anp_counts *counts)
{
    return counts->places[ANP_SURGE_COMING] + counts->places[ANP_SURGE_GOING];
}

static inline uint32_t anp_size(const anp_counts *counts)
{
    return anp_places_taken(counts) + anp_surge(counts);
}

#endif
