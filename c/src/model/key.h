/* Every waiter, and every slot that is not FREE, belongs to a key. A pool without keys has a single
 * key, with no name. */
#ifndef ANP_KEY_H
#define ANP_KEY_H

#include <string.h>

#include "counts.h"

typedef struct anp_backoff {
    int64_t delay;       /* 0 while creates succeed */
    int64_t retry_at;    /* the end of the pause */
    int64_t probe_until; /* while one create probes the backend, no other starts before this */
    bool ever_succeeded;
    bool permanent;       /* the pause follows an error that a retry will not cure */
    anypool_error *error; /* allocated at the first failure, since it is a third of a key's size */
} anp_backoff;

/* Paces refills while new resources fail their first check. */
typedef struct anp_refill_backoff {
    int64_t failures;    /* in a row, each of a resource that came after the failure before */
    uint64_t after_rank; /* the core's last_rank at the latest of them */
    int64_t delay;       /* 0 until there have been enough of them */
    int64_t retry_at;
    anp_link link; /* in the core's failing_refills, while it has a delay */
} anp_refill_backoff;

/* Among many keys, a lease's time goes on cache misses. So the fields that a lease touches come
 * last, next to the name. */
struct anp_key {
    anp_backoff backoff;
    anp_link failing_link; /* while the back-off has a delay */
    anp_refill_backoff refills;
    anp_link recheck_link; /* while it has a recheck_next */
    anp_key_features features;
    int64_t create_time; /* how long its creates have lately taken; 0 before the first success */
    /* These two are kept only if the pool limits copies. */
    int64_t lease_time;   /* how long its leases have lately lasted */
    int64_t freed_at;     /* real time at which a resource last became free for its waiters */
    anp_link limits_link; /* while it has a floor or a cap */
    anp_entry line_entry, rest_entry;
    anp_timer timer; /* has it reviewed when time alone may have changed what it wants */
    anp_link link;
    void *tag;
    uint32_t events; /* about this key, and not yet delivered */
    bool forgotten;  /* only those events still refer to it */
    anp_counts counts;
    anp_demand demand;
    anp_list members;    /* its resources */
    anp_room room;       /* fixed: what each of them takes */
    uint32_t floor, cap; /* its own limits; a cap of 0 stands for max_per_key */
    uint32_t offered;    /* how many of its idle resources may give way */
    uint32_t giving_way; /* how many of its lent ones are giving way */
    uint32_t in_jobs;    /* waiters that have left the queue to run an inline job */
    bool quiet;          /* its last review found it in use, and with no demand */
    bool touched;        /* the next dispatch must review it */
    anp_key *next_touched;
    uint32_t suspect_epoch; /* grows with each discard, and each failed check or reset */
    uint32_t cache_hash;    /* fixed; 0 for the sole key */
    uint64_t hot_until;     /* by the core's locked_returns: see core/cache.c */
    int64_t rests_until;    /* pool time; 0 unless it is resting */
    anp_sorted waiters;     /* by turn */
    anp_list idle;          /* longest idle first */
    anp_slot *recheck_next; /* in 'idle', while those are being checked again; otherwise NULL */
    anp_key *next_in_bucket;
    uint64_t hash;
    size_t size;
    char bytes[]; /* and a NUL */
};

typedef struct anp_key_table {
    anp_key **buckets;
    size_t capacity;     /* of 'buckets'; a power of two */
    size_t bucket_count; /* those in use: at least half of them */
    anp_list known;
    anp_list forgotten; /* until the host has taken their tags back */
} anp_key_table;

static inline anp_key *anp_key_of(anp_link *link)
{
    return ANP_CONTAINER(link, anp_key, link);
}

static inline bool anp_key_has_name(const anp_key *key, const anp_key_name *name)
{
    return key->size == name->size && memcmp(key->bytes, name->bytes, name->size) == 0;
}

static inline anp_slot *anp_newest_idle(const anp_key *key)
{
    return anp_slot_of_key_link(key->idle.last);
}

static inline anp_slot *anp_oldest_idle(const anp_key *key)
{
    return anp_slot_of_key_link(key->idle.first);
}

/* For a key whose creates have failed. */
static inline const anypool_error *anp_create_error(const anp_key *key)
{
    return key->backoff.error ? key->backoff.error : &anp_out_of_memory;
}

static inline bool anp_is_resting(const anp_key *key)
{
    return key->rests_until != 0;
}

static inline bool anp_has_own_limits(const anp_key *key)
{
    return key->floor || key->cap;
}

static inline uint32_t anp_waiting_for(const anp_key *key)
{
    return key->waiters.count + key->in_jobs;
}

static inline anp_ticket *anp_first_waiter(const anp_key *key)
{
    return ANP_CONTAINER(key->waiters.first, anp_ticket, waiter.turn);
}

/* A lower turn is served first. With no waiter, the turn comes after every waiter's. */
static inline int64_t anp_turn_of(const anp_ticket *waiter)
{
    return waiter ? waiter->waiter.turn.order : ANYPOOL_NEVER;
}

#endif
