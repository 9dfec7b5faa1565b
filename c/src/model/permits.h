/* With a global cap: the pool's side of it. steps/permits.c describes the whole process. */
#ifndef ANP_PERMITS_H
#define ANP_PERMITS_H

#include "store.h"
#include "timer.h"

/* Whether a key has a create that is held up only by the lack of a permit. */
typedef enum anp_permit_state {
    ANP_NEEDS_NO_PERMIT,
    ANP_PERMIT_ASKED,  /* the store has not answered yet */
    ANP_PERMIT_REFUSED /* none is free, and the key goes on asking */
} anp_permit_state;

/* One key's permits. Each of its slots has one, and 'unused' counts the rest. Times are real time.
 */
typedef struct anp_key_permits {
    anp_link link; /* in the core's list, if 'serial' is not 0 */
    struct anp_key *key;
    uint64_t serial;
    uint64_t hash; /* fixed */
    int64_t limit; /* fixed: its per_key, or 0 */
    int64_t unused;
    int64_t granted_at; /* the last permit */

    /* What it asks for. */
    anp_permit_state state;
    bool for_successor; /* one for a successor, whatever its state */
    int64_t wanted;     /* for waiters */
    int64_t optional;   /* for a floor, spares or a refresh */
    bool may_evict;     /* other keys' resources would give up their places for it */
    int64_t wanted_since;
    int64_t asked_at;     /* the last exchange that it called for, if no permit has come since */
    int64_t silent_until; /* it has just given way, and claims only unwanted permits until then */

    /* A caller that gave up early may try again. A permit is wanted for that caller until the first
     * of these times, and the new resource is kept for it until the second. */
    int64_t wanted_until, kept_until;

    /* What it is to give up. */
    anp_orders orders;  /* from the last plan, less what has been done */
    int64_t drained_at; /* when a shared resource last began to give way */

    /* What its row said at the last exchange. */
    struct {
        bool wanted, long_idle;
        int64_t idle_since; /* 0 if it had nothing idle to offer */
        bool outdated;      /* a resource has been retired or destroyed since */
    } published;
} anp_key_permits;

typedef struct anp_permits {
    anp_list keys; /* those that hold a permit or ask for one, by serial */
    uint64_t last_serial;
    uint32_t asking, refused; /* keys */

    /* The outcome of the last exchange. */
    anp_store_status status;
    anp_cap_view view;
    bool has_plan;
    bool sought;          /* somebody waits for a resource to give way */
    bool watched;         /* the other members expect to hear of an idle resource at once */
    int64_t orders_until; /* after that, the keys' orders are too old to act on */
    int64_t round_trip;   /* how long it took */

    /* The schedule of exchanges. */
    int64_t began_at;    /* the last one */
    anp_timer deadline;  /* ANYPOOL_NEVER unless one is under way, and is not yet late */
    int64_t publish_by;  /* ANYPOOL_NEVER unless the pool has news since the last one began */
    int64_t due_at;      /* the next one */
    int64_t flush_until; /* until then, a close waits for the store to hear the news */

    anp_membership *membership;
    int64_t sleeps_until;      /* the membership's thread must be signalled for anything earlier */
    anp_descriptor descriptor; /* which signals that thread */
} anp_permits;

#endif
