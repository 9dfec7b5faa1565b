/* The pool's side of a global cap: holds creates back until they have permits.
 *
 * A key asks for a permit only when a create would otherwise start, so that no other process gives
 * way for a create that this pool has no room for. While a free permit is likely to come, the key
 * keeps its place in the line for room, so the pool serves its callers as it would without a cap.
 * Otherwise the key leaves the line and holds up no other, and the permits that come go to the keys
 * in the order of their waiters.
 *
 * A permit is released as soon as its slot is free, and is never kept for the pool's next create,
 * since another member may have waited longer.
 *
 * engine/membership.c has the thread that makes the exchanges. */
#ifndef ANP_PERMITS_H
#define ANP_PERMITS_H

#include "store.h"
#include "types.h"

/* Whether a key has a create that is held up only by the lack of a permit. */
typedef enum anp_permit_state {
    ANP_NEEDS_NO_PERMIT,
    ANP_PERMIT_ASKED,  /* one is likely to be free */
    ANP_PERMIT_REFUSED /* none is free, and the key goes on asking */
} anp_permit_state;

/* One key's permits. Each resource has one, and 'unused' counts the rest. Times are real time. */
typedef struct anp_key_permits {
    anp_link link; /* in its page, or among the newcomers, if 'serial' is not 0 */
    uint32_t page;
    anp_key *key;
    uint64_t serial;
    uint64_t hash; /* fixed; 0 if other processes cannot know the key */
    anp_entry by_hash;
    int64_t limit; /* fixed: its per_key, or 0 */
    int64_t unused;
    int64_t granted_at; /* the last permit */

    /* What it asks for. */
    anp_permit_state state;
    anp_entry entry;  /* among the keys that ask */
    bool out_of_line; /* one for a create outside the line, whatever its state */
    int64_t wanted;   /* for waiters */
    int64_t optional; /* for its other creates */
    bool may_evict;   /* other keys' resources would give up their places for it */
    int64_t wanted_since;
    int64_t asked_at;     /* the last exchange that it called for, if no permit has come since */
    int64_t defers_until; /* after giving way, it takes only unwanted permits until then */

    struct {
        int64_t wanted, optional, since;
        int64_t named_since, kept_since; /* as in anp_usage */
        bool overdue;
    } request; /* what the exchange that is beginning is to ask for */

    /* A caller that gave up early may try again. A permit is wanted for that caller until the first
     * of these times, and the new resource is kept for it until the second. */
    int64_t wanted_until, kept_until;

    /* What it is to give up. */
    anp_orders orders; /* from the last plan, less what has been done */
    int64_t retired_at;
    int64_t drained_at; /* when a resource with borrowers last began to give way */

    /* What its row said at the last exchange. */
    struct {
        bool wanted, long_idle;
        int64_t idle_since; /* 0 if it had nothing idle to offer */
        bool outdated;      /* a resource has been retired or destroyed since */
    } published;
} anp_key_permits;

/* The keys that the member's row lists, or one of its pages. A key stays in one for as long as it
 * holds a permit. If it moved, a member that read the two at different moments could miss it. */
typedef struct anp_page {
    anp_list keys;     /* by hash, and then by serial */
    bool has_news;     /* for the next exchange */
    bool to_offer;     /* that exchange is to say what its keys could give up */
    bool shows_offers; /* the last one did */
} anp_page;

#define ANP_NO_PAGE UINT32_MAX

/* The waiters that would take any of several keys. */
typedef struct anp_permit_choices {
    uint64_t changes;   /* the count of changes to them that the schedule has taken into account */
    bool are_open;      /* some waiter may have to be admitted for a key */
    bool were_open;     /* as the last exchange began */
    bool are_listed;    /* that exchange depended on them */
    int64_t first_turn; /* of those that it listed; ANYPOOL_NEVER if there were none */
    int64_t refused_at; /* the last exchange that gave them nothing */
    uint32_t round;     /* how many such there have been */
} anp_permit_choices;

typedef struct anp_permits {
    /* The keys that hold a permit or ask for one. */
    anp_page *pages; /* the first stands for the row */
    uint32_t page_count;
    uint32_t keys_in_row; /* fixed */
    anp_list newcomers;   /* get a page at the next exchange */
    uint64_t last_serial;
    anp_sorted askers;        /* in the order in which they are to get permits */
    uint32_t asking, refused; /* keys */
    int64_t released_at;      /* the last permit */

    anp_permit_choices choices;

    anp_sorted keys_by_hash;
    anp_cap_rests rests;        /* the cap's, for keys that are added later */
    anp_cap_rests rest_changes; /* for the next exchange */

    /* A plan takes the earliest offer first. So the exchange that is beginning dates the offer of
     * the longest idle resource before the pool's others. */
    struct {
        const anp_key *key;
        int64_t since;
    } first_donor;

    /* The outcome of the last exchange. */
    anp_store_status status;
    anp_cap_view view;
    bool has_plan;
    int64_t has_plan_since; /* 0 before the first */
    bool needs_none;        /* no member that it knows of has a limit */
    bool is_paused;         /* the store answered, but grants nothing for now */
    bool is_full;           /* no permit was left, and the pool has released none since */
    bool cannot_destroy;    /* as it began, a destroy was stalled */
    int64_t offers_since;   /* the earliest offer of an idle resource; 0 if it made none */
    bool sought;            /* somebody waits for a resource to give way */
    bool was_sought;        /* the same, as of the exchange before */
    bool watched;           /* the other members expect to hear of an idle resource at once */
    int64_t orders_until;   /* after that, the keys' orders are too old to act on */
    int64_t round_trip;     /* how long it took */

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

/* A key that has a tag is the host's own name for it, which means nothing to another process. */
static inline uint64_t anp_hash_in_store(const anp_key_name *name)
{
    return name->tag ? name->hash : anp_key_hash(name->bytes, name->size);
}

/* pages.c */
void anp_permits_add_to_row(anp_core *core, anp_key *key);
void anp_permits_drop_from_row(anp_core *core, anp_key *key);
anp_page *anp_page_of(const anp_core *core, const anp_key *key); /* NULL if it has none yet */
void anp_permits_note_news(anp_core *core, const anp_key *key);
bool anp_place_newcomers(anp_core *core); /* false if out of memory */

static inline anp_key *anp_key_in_page(anp_link *link)
{
    return link ? ANP_CONTAINER(link, anp_key_permits, link)->key : NULL;
}

/* requests.c */
void anp_permits_set_state(anp_core *core, anp_key *key, anp_permit_state state, bool out_of_line);
void anp_permits_remove_key(anp_core *core, anp_key *key); /* until it next asks */
void anp_permits_set_request(anp_core *core, anp_key *key, const anp_demand *demand);
bool anp_store_grants(const anp_core *core);
bool anp_permit_is_likely(const anp_core *core, const anp_key *key);
bool anp_line_awaits_permit(const anp_core *core); /* for a key that has room */
/* Whether, without a cap, a create would have started for each of the key's waiters. */
bool anp_waiters_lack_only_permits(const anp_core *core, const anp_key *key);
/* These two are for the start of an exchange. 'room' is how many more resources have places. */
void anp_ask_along_the_line(anp_core *core);
void anp_choose_requests(anp_core *core, int64_t room);

/* choices.c */
void anp_permits_note_choices(anp_core *core, uint64_t changes, bool are_open);
bool anp_list_choices(anp_core *core, anp_row *own); /* false if out of memory */
void anp_note_answer_to_choices(anp_core *core, const anp_member *member);
bool anp_choices_were_refused(const anp_core *core); /* lately */
int64_t anp_permit_expected_by(const anp_core *core, int64_t since);

/* rests.c */
void anp_announce_rest(anp_core *core, const anp_key *key, int64_t span);
void anp_announce_end_of_rests(anp_core *core, const anp_key_name *name); /* NULL for all keys */
void anp_apply_known_rest(anp_core *core, anp_key *key);
bool anp_pass_rests_to_store(anp_core *core, anp_exchange *exchange); /* false if out of memory */
void anp_take_rest_news(anp_core *core, const anp_member *member);

/* schedule.c */
int64_t anp_handover_time(const anp_core *core); /* of a permit, from one member to another */
void anp_permits_publish_request(anp_core *core, const anp_key *key);
void anp_permits_publish_by(anp_core *core, int64_t time); /* has an exchange made by then */
void anp_permits_flush(anp_core *core); /* has one made now, and a close waits for it */
void anp_permits_signal_member(anp_core *core);

/* offers.c. The first two count what the key could give up. */
/* Returns when it will have more to offer. */
int64_t anp_offer_idle(const anp_core *core, const anp_key *key, anp_usage *usage);
void anp_offer_busy(const anp_core *core, const anp_key *key, anp_usage *usage);
anp_link *anp_first_idle_to_offer(const anp_core *core); /* of any key; or NULL */
/* Whether the job, which may be NULL, had long been queued when the last exchange began. */
bool anp_job_is_stalled(const anp_core *core, const anp_slot *queued);
int64_t anp_permits_leaving(const anp_core *core, const anp_key *key);
/* A resource that has a permit, but has not entered service and is not about to. Or NULL. */
anp_slot *anp_unused_resource_of(const anp_core *core, const anp_key *key);
int64_t anp_permits_wanted(const anp_core *core, const anp_key *key); /* for others to give up */
bool anp_has_waited_too_long(const anp_core *core, const anp_key *key);
/* Why the resource must give up its permit now, if it must. */
anypool_reason anp_reason_to_give_permit(const anp_core *core, const anp_slot *slot);

/* status.c */
anp_admission anp_permit_admission(const anp_core *core, const anp_key *key);
bool anp_lacks_permit(const anp_core *core, const anp_key *key);
/* Whether the permits that the pool lacks are all in others' hands, so that it can do no more. */
bool anp_only_lacks_permits(const anp_core *core);
anypool_status anp_reason_not_to_wait_for_permit(const anp_core *core, const anp_key *key,
                                                 anypool_error *reason);
void anp_explain_permit_wait(const anp_core *core, const anp_ticket *ticket, anypool_error *text);

/* permits.c */
anp_permits *anp_permits_new(const anypool_global_cap *cap); /* NULL if out of memory */
void anp_permits_free(anp_permits *all);
void anp_permits_add_key(anp_core *core, anp_key *key, const anp_key_name *name, void *memory);
void anp_permits_forget_key(anp_core *core, anp_key *key);
void anp_permit_ask(anp_core *core, anp_key *key, bool in_line);
void anp_permits_note_change(anp_core *core, const anp_slot *slot, uint8_t was, uint8_t had);
void anp_permit_note_retired(anp_core *core, const anp_slot *slot);
/* For a waiter that is giving up, and a key that lacks a permit for it. */
void anp_permit_want_for_later(anp_core *core, anp_key *key, const anp_ticket *waiter);
void anp_permits_review(anp_core *core, anp_key *key, anp_review *review);

/* exchange.c */
void anp_exchange_give_up(anp_core *core, anp_timer *deadline);
bool anp_exchange_begin(anp_core *core, anp_member *member); /* false if out of memory */
void anp_exchange_end(anp_core *core, anp_member *member, const anp_cap_view *view);

#endif
