/* Every waiter, and every slot that is not FREE, belongs to a key. A pool without keys has a single
 * key, with no name. */
#ifndef ANP_KEY_H
#define ANP_KEY_H

#include <string.h>

#include "counts.h"
#include "permits.h"
#include "ticket.h"

typedef struct anp_backoff {
    int64_t delay;       /* 0 while creates succeed */
    int64_t retry_at;    /* the end of the pause */
    int64_t probe_until; /* while one create probes the backend, no other starts before this */
    bool ever_succeeded;
    bool permanent; /* the pause follows an error that a retry will not cure */
    anypool_error error;
} anp_backoff;

/* Paces refills and spares while new resources fail their first check. */
typedef struct anp_refill_backoff {
    int64_t failures;    /* in a row, each of a resource that came after the failure before */
    uint64_t after_rank; /* the core's last_rank at the latest of them */
    int64_t delay;       /* 0 until there have been enough of them */
    int64_t retry_at;
    anp_link link; /* in the core's failing_refills, while it has a delay */
} anp_refill_backoff;

/* An amount of room. In a pool without weights, the weight is always 0. */
typedef struct anp_room {
    int64_t places, weight;
} anp_room;

/* What a key wants, as of the last dispatch. The core keeps the sum over all keys too. */
typedef struct anp_demand {
    int64_t creates; /* how many it would start now, given the places */
    int64_t room;    /* how many its waiters need and its own cap allows, now or soon */
    /* The waiters that no job is serving: those whom 'room' would serve, and the rest. */
    int64_t waiters_with_room, waiters_without_room;
    /* Creates that it would also start, but for which no other key's resource gives way: spares,
     * the create that a refresh owes and, with weights, most second copies. */
    int64_t optional_creates;
    int64_t spares_missing; /* those that are not ready yet, as far as its own cap allows */
    int64_t floor_missing;  /* the same for its floor */
    anp_room reserved;      /* for the part of its floor that it cannot ask for now */
} anp_demand;

/* The highest value in this window of time and in the one before. */
typedef struct anp_peak {
    double current, previous;
} anp_peak;

/* See steps/spares.c. */
typedef struct anp_spares {
    int64_t target;
    int64_t used_at; /* pool time */
    /* The rest is for spares="auto". */
    int64_t used_up; /* resources used up since the last review */
    double draw;     /* how many new resources were needed in about the time that a create takes */
    int64_t draw_at; /* real time as of which 'draw' holds */
    anp_peak peak_draw, peak_busy;
    int64_t window_ends; /* pool time */
} anp_spares;

/* A key's part in the core's anp_offers. Its resources above its floor are offered or busy. */
typedef struct anp_offer_state {
    uint32_t offered, busy;
    bool held;
    anp_entry offered_entry, busy_entry, held_entry;
} anp_offer_state;

/* Among many keys, a lease's time goes on cache misses. So the fields that a lease touches come
 * last, next to the name. */
struct anp_key {
    anp_backoff backoff;
    anp_link failing_link; /* while the back-off has a delay */
    anp_refill_backoff refills;
    anp_link recheck_link; /* while it has a recheck_next */
    anp_list members;      /* all its slots, apart from shares */
    anp_list suspects;     /* slots that are ANP_SHARING_SUSPECT */
    int64_t create_time;   /* how long its creates have lately taken; 0 before the first success */
    anp_list due;          /* slots whose successors should be started, with the idle ones first */
    uint32_t renewing;     /* slots that have a forecast, are due, or have a successor */
    anp_link due_link;
    anp_list *due_keys; /* the list that 'due_link' is in, or NULL */
    /* Not 0 if a refresh has retired a resource before creating its replacement. That create is
     * retried until this pool time. */
    int64_t owes_create_until;
    anp_spares spares;
    /* These two are kept only with weights or a tenure. */
    int64_t lease_time; /* how long its leases have lately lasted */
    int64_t freed_at;   /* real time at which a resource last became free for its waiters */
    /* These two are kept only with a tenure or a global cap. */
    uint64_t borrower;           /* the last caller that took one of its resources under the lock */
    int64_t borrower_changed_at; /* real time; 0 if it has had only one */
    anp_offer_state offer;
    anp_link limits_link; /* while it has a floor or a cap */
    anp_entry wanting_node;
    anp_timer timer;
    anp_link link;
    void *tag;
    anp_key_permits *permits; /* fixed; NULL without a global cap */
    int64_t weight;           /* fixed: of each resource; 0 in a pool without weights */
    uint32_t floor, cap;      /* its own limits; a cap of 0 stands for max_per_key */
    uint32_t giving_way;      /* slots that are ANP_SHARING_GIVING_WAY */
    uint32_t events;          /* about this key, and not yet delivered */
    uint32_t in_jobs;         /* waiters that have left the queue to run an inline job */
    bool forgotten;           /* only those events still refer to it */
    anp_counts counts;
    anp_demand demand;
    anp_key *next_touched;
    bool wanting; /* whether each node is in its heap */
    bool quiet;   /* its last review found it in use, and with nothing to ask for or offer */
    bool touched; /* the next dispatch must review this key */
    uint32_t suspect_epoch; /* grows with each discard, and each failed check or reset */
    uint32_t seat_hash;     /* fixed; 0 for the sole key */
    uint64_t hot_until;     /* by the core's locked_returns: see steps/seats.c */
    anp_list open;          /* slots that are ANP_SHARING_OPEN */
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
    return ANP_CONTAINER(key->idle.last, anp_slot, key_link);
}

static inline anp_slot *anp_oldest_idle(const anp_key *key)
{
    return ANP_CONTAINER(key->idle.first, anp_slot, key_link);
}

static inline bool anp_has_own_limits(const anp_key *key)
{
    return key->floor || key->cap;
}

static inline anp_slot *anp_first_due(const anp_key *key)
{
    return ANP_CONTAINER(key->due.first, anp_slot, due_link);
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
