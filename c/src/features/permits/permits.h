/* The pool's side of a global cap: holds creates back until they have permits.
 *
 * A key asks for a permit only when a create would otherwise start, so that no other process gives
 * way for a create that this pool has no room for. While it asks, the key is out of the line for
 * room, and holds up no other key. A permit is released as soon as its slot is free, and is never
 * kept for the pool's next create, since another member may have waited longer.
 *
 * engine/membership.c has the thread that makes the exchanges. */
#ifndef ANP_PERMITS_H
#define ANP_PERMITS_H

#include "store.h"
#include "types.h"

/* Whether a key has a create that is held up only by the lack of a permit. */
typedef enum anp_permit_state {
    ANP_NEEDS_NO_PERMIT,
    ANP_PERMIT_ASKED,  /* the store has not answered yet */
    ANP_PERMIT_REFUSED /* none is free, and the key goes on asking */
} anp_permit_state;

/* One key's permits. Each resource has one, and 'unused' counts the rest. Times are real time. */
typedef struct anp_key_permits {
    anp_link link; /* in the core's list, if 'serial' is not 0 */
    anp_key *key;
    uint64_t serial;
    uint64_t hash; /* fixed */
    int64_t limit; /* fixed: its per_key, or 0 */
    int64_t unused;
    int64_t granted_at; /* the last permit */

    /* What it asks for. */
    anp_permit_state state;
    bool out_of_line; /* one for a create outside the line, whatever its state */
    int64_t wanted;   /* for waiters */
    int64_t optional; /* for its other creates */
    bool may_evict;   /* other keys' resources would give up their places for it */
    int64_t wanted_since;
    int64_t asked_at;     /* the last exchange that it called for, if no permit has come since */
    int64_t defers_until; /* after giving way, it takes only unwanted permits until then */

    /* A caller that gave up early may try again. A permit is wanted for that caller until the first
     * of these times, and the new resource is kept for it until the second. */
    int64_t wanted_until, kept_until;

    /* What it is to give up. */
    anp_orders orders;  /* from the last plan, less what has been done */
    int64_t drained_at; /* when a resource with borrowers last began to give way */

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
    anp_timer deadline;  /* runs while one is under way, and is not yet late */
    int64_t publish_by;  /* ANYPOOL_NEVER unless the pool has news since the last one began */
    int64_t due_at;      /* the next one */
    int64_t flush_until; /* until then, a close waits for the store to hear the news */

    anp_membership *membership;
    int64_t sleeps_until;      /* the membership's thread must be signalled for anything earlier */
    anp_descriptor descriptor; /* which signals that thread */
} anp_permits;

/* requests.c */
void anp_permits_add_to_row(anp_core *core, anp_key *key);
void anp_permits_drop_from_row(anp_core *core, anp_key *key);
void anp_permits_set_state(anp_core *core, anp_key *key, anp_permit_state state, bool out_of_line);
void anp_permits_publish_by(anp_core *core, int64_t time); /* has an exchange made by then */
void anp_permits_flush(anp_core *core); /* has one made now, and a close waits for it */
void anp_permits_signal_member(anp_core *core);

/* offers.c. The first two count what the key could give up. */
/* Returns when it will have more to offer. */
int64_t anp_offer_idle(const anp_core *core, const anp_key *key, anp_usage *usage);
void anp_offer_busy(const anp_core *core, const anp_key *key, anp_usage *usage);
int64_t anp_permits_wanted(const anp_core *core, const anp_key *key); /* for others to give up */
bool anp_has_waited_too_long(const anp_core *core, const anp_key *key);
/* Why the resource must give up its permit now, if it must. */
anypool_reason anp_reason_to_give_permit(const anp_core *core, const anp_slot *slot);

/* status.c */
anp_admission anp_permit_admission(const anp_core *core, const anp_key *key);
/* Whether the permits that the pool lacks are all in others' hands, so that it can do no more. */
bool anp_only_lacks_permits(const anp_core *core);
anypool_status anp_store_failure(const anp_core *core, const anp_key *key, anypool_error *reason);
void anp_explain_permit_wait(const anp_core *core, const anp_ticket *ticket, anypool_error *text);

/* permits.c */
void anp_permits_add_key(anp_core *core, anp_key *key, const anp_key_name *name, void *memory);
void anp_permit_ask(anp_core *core, anp_key *key, bool in_line);
void anp_permits_note_change(anp_core *core, const anp_slot *slot, uint8_t was, uint8_t had);
void anp_permit_note_retired(anp_core *core, const anp_slot *slot);
void anp_permit_want_for_later(const anp_ticket *waiter); /* which is giving up */
void anp_permits_review(anp_core *core, anp_key *key, anp_review *review);

/* exchange.c */
bool anp_exchange_begin(anp_core *core, anp_member *member); /* false if out of memory */
void anp_exchange_end(anp_core *core, const anp_member *member, const anp_cap_view *view);

#endif
