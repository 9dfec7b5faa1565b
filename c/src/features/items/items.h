/* A pool of items: a keyed pool whose keys are given, and which picks the key for each request.
 *
 * All waiters are in one queue. When an item that suits a waiter has room, the waiter also joins
 * that key's queue, and the core serves it there as in any keyed pool. If it must wait for a create
 * or a check, it moves to another item when that would serve it sooner, or when its own fails or
 * rests.
 *
 * The items that have room are kept in the order in which they are to be lent, so the cost of a
 * lease does not grow with their number. */
#ifndef ANP_ITEMS_H
#define ANP_ITEMS_H

#include "types.h"

/* Counts of items. Each is a part of the one before. */
typedef struct anp_item_tally {
    int64_t listed;
    int64_t fitting; /* beside the others' floors, and within the pool's limits */
    int64_t awake;   /* not resting */
    int64_t healthy; /* not failing */
    int64_t stocked; /* with a resource */
} anp_item_tally;

/* A count in which older leases count for less. */
typedef struct anp_recent {
    uint64_t count, period;
} anp_recent;

typedef struct anp_item {
    anp_key *key;
    void *resource; /* what is lent if the pool has no create */
    anp_link link;
    bool is_listed;
    uint32_t position;
    uint32_t borrowers;
    uint64_t lent, freed; /* the pool's counts when it last had a lease, and a free resource */
    anp_recent recent;
    uint64_t excluded, named; /* the last search that left it out, and that had it in 'among' */
    uint64_t claimed;         /* the last search of a request for several that had it in 'among' */

    /* As of its last review. */
    anp_item_tally tally;
    uint32_t places; /* its cap, or 0 if it is not listed */
    bool counts_as_failing, is_slow;
    anp_sorted *ranking; /* the one that 'rank' is in, or NULL */
    anp_entry rank, probe;

    /* See health.c. */
    bool is_failing, is_probed;
    int64_t delay, probe_at; /* real time */
    int64_t probed_at;       /* pool time at which a lease last became its probe */
    int64_t mean_lease;
    int64_t moved_at; /* pool time at which a lease last ended, or it ceased to be idle */
    int long_leases;

    /* See admission.c. Both are real time. */
    int64_t wished_until, elsewhere_until;
} anp_item;

typedef struct anp_items {
    anp_list list;
    anp_item_tally tally;
    int64_t places, failing, slow;
    anp_sorted ready;      /* those with a resource that has room, best first */
    anp_sorted creatable;  /* those that have room only for a create, in the same order */
    anp_sorted unadmitted; /* those that would be creatable, if they were admitted */
    anp_sorted probes;     /* failing or slow ones that may have a probe, by when */
    uint64_t lent, freed, searches;
    anp_recent recent;
    int64_t typical_lease; /* the median of the items' means; 0 if unknown */
    int64_t typical_at;    /* pool time */
    int64_t asked_at;      /* real time of the last request */

    anp_sorted waiters;
    uint32_t particular; /* waiters that not every item suits, or that want several */
    uint64_t changes;    /* to what the waiters lack */
    bool must_recheck;   /* some waiter may no longer be served */
} anp_items;

/* One request's view of the items. It is valid until the next search begins. */
typedef struct anp_search {
    const anp_choice *choice;
    anp_item_tally suitable;
    int64_t missing; /* how many more leases the request needs */
    uint64_t number;
    bool is_impatient; /* it takes a resource that exists before one that must be created */
    bool may_queue;    /* for the pool's own room */
    bool must_fit;     /* that room, now */
    /* With this, only an item that can be lent at once will do, and that has had a resource come
     * free since that count. */
    bool needs_no_wait;
    uint64_t freed_after;
} anp_search;

/* What the requests for several have claimed so far, in one round through the waiters. */
typedef struct anp_claims {
    uint64_t after; /* the last search before the round */
    bool some, all;
} anp_claims;

static inline anp_ticket *anp_item_waiter_at(anp_entry *entry)
{
    return ANP_CONTAINER(entry, anp_ticket, waiter.item.entry);
}

static inline bool anp_wants_several(const anp_choice *choice)
{
    return choice && choice->count > 1;
}

static inline bool anp_is_particular(const anp_choice *choice)
{
    return choice && (choice->among || choice->avoid_count > 0 || choice->count > 1);
}

static inline anp_item *anp_ranked_item(anp_entry *entry)
{
    return ANP_CONTAINER(entry, anp_item, rank);
}

/* list.c */
bool anp_items_open(anp_core *core); /* false if out of memory */
void anp_items_free(anp_core *core);
anp_item *anp_item_named(anp_core *core, const anp_key_name *name); /* NULL unless it is listed */
/* The core must know every name. If it fails, it changes nothing. */
bool anp_set_items(anp_core *core, const anp_key_name *names, uint32_t count, anypool_error *error);
bool anp_item_may_have_cap(anp_core *core, const anp_key_name *name, int64_t cap,
                           anypool_error *error);
void anp_review_all_items(anp_core *core);

static inline anp_item *anp_item_at(anp_link *link)
{
    return ANP_CONTAINER(link, anp_item, link);
}

/* Some waiter may have to be given another item, or may no longer be served. */
static inline void anp_recheck_waiters(anp_items *all)
{
    all->must_recheck = true;
    all->changes++;
}

static inline void anp_add_to_tally(anp_item_tally *sum, anp_item_tally each, int count)
{
    sum->listed += count * each.listed;
    sum->fitting += count * each.fitting;
    sum->awake += count * each.awake;
    sum->healthy += count * each.healthy;
    sum->stocked += count * each.stocked;
}

/* ranking.c */
bool anp_seems_ready(const anp_key *key);
void anp_item_review(anp_core *core, anp_item *item);
bool anp_is_less_loaded(const anp_item *item, const anp_item *other); /* both have a ranking */
void anp_item_lent(anp_core *core, anp_item *item);
void anp_item_returned(anp_core *core, anp_item *item);
double anp_recent_fraction(const anp_items *all, const anp_item *item);

/* health.c */
bool anp_item_is_slow(const anp_core *core, const anp_item *item);
int64_t anp_count_slow_items(const anp_core *core);
int64_t anp_next_probe_at(const anp_core *core, const anp_item *item, bool has_room);
bool anp_probes_by_check(const anp_core *core, const anp_item *item);
bool anp_item_needs_create(const anp_core *core, const anp_item *item);
bool anp_probe_an_item(anp_core *core); /* one step; false if there is none */
void anp_item_chosen(anp_core *core, anp_item *item);
void anp_item_changed(anp_core *core, anp_item *item); /* it may have ceased to suit its waiters */
void anp_item_failed(anp_core *core, anp_item *item);
void anp_item_passed_check(anp_core *core, anp_item *item);
void anp_item_kept_waiting(anp_core *core, anp_item *item, int64_t span);
anp_ending anp_judge_lease(anp_core *core, anp_slot *lease, anp_ending ending);
void anp_forgive_items(anp_core *core, anp_key *key); /* NULL for all */

/* choice.c. 'choice' may be NULL. */
anp_search anp_search_begin(anp_core *core, const anp_choice *choice, uint32_t gathered);
bool anp_suits(const anp_search *search, const anp_item *item);
bool anp_is_passed_over(const anp_search *search, const anp_item *item); /* since it is failing */
anp_item *anp_best_in(anp_core *core, const anp_search *search, const anp_sorted *ranking);
anp_item *anp_preferred_item(anp_core *core, const anp_search *search); /* if healthy; or NULL */
bool anp_may_evict_for(const anp_core *core, const anp_search *search);
anp_item *anp_choose_item(anp_core *core, const anp_search *search); /* or NULL */
bool anp_has_room_for_all(anp_core *core, const anp_search *search, int64_t count);

/* admission.c: items that another process may have. */
bool anp_has_open_choices(const anp_core *core);
void anp_items_visit_choices(anp_core *core, uint32_t round, anp_choice_visitor *visit,
                             void *context);
/* Without a waiter, for a caller that has just come. */
bool anp_awaits_preferred(anp_core *core, const anp_search *search, anp_ticket *waiter);
void anp_wish_for_better(anp_core *core, const anp_search *search, const anp_item *chosen);
bool anp_item_is_wished(const anp_core *core, const anp_item *item);
/* For a waiter that has no item, and is giving up: one to have ready for its next try, or NULL. */
anp_key *anp_item_for_later(anp_core *core, const anp_ticket *waiter);

/* gathering.c: requests for several items. */
/* Returns whether no earlier request has claimed what this one may need. */
bool anp_claim(anp_core *core, const anp_search *search, anp_claims *made);
bool anp_gather(anp_core *core, anp_ticket *waiter); /* true if it needs more */
bool anp_may_keep_gathered(anp_core *core, const anp_ticket *waiter);
void anp_give_back_gathered(anp_core *core, anp_ticket *waiter);
void anp_hand_out_gathered(anp_core *core, anp_ticket *waiter, anp_slot *last);

/* routing.c */
anp_key *anp_choose_at_once(anp_core *core, const anp_choice *choice);
void anp_item_wait_begin(anp_core *core, anp_ticket *waiter);
void anp_item_wait_end(anp_core *core, anp_ticket *waiter, anypool_status status);
bool anp_choose_again(anp_core *core, anp_ticket *waiter); /* false if that would not help */
bool anp_route_a_waiter(anp_core *core);                   /* one step; false if there is none */

/* status.c */
bool anp_refuse_if_hopeless(anp_core *core, anp_ticket *waiter, const anp_search *search);
void anp_explain_item_wait(const anp_core *core, const anp_ticket *ticket, anypool_error *text);
void anp_add_item_stats(const anp_core *core, const anp_key *key, anypool_stats *stats);
uint32_t anp_describe_items(const anp_core *core, anp_item_info *infos, uint32_t room);

#endif
