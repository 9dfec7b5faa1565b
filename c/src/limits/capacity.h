/* The limits layer: how much room there is, and which resources give way when there is too little.
 * No other layer compares a count with max_size or a cap. Every function needs the core's lock
 * held. */
#ifndef ANP_CAPACITY_H
#define ANP_CAPACITY_H

#include "model.h"

/* Room that is free now, or that will be when the destroys under way have ended. */
typedef enum anp_when { ANP_NOW, ANP_SOON } anp_when;

/* Whether one more resource would fit every limit, without any other giving way. */
typedef enum anp_fit { ANP_DOES_NOT_FIT, ANP_LACKS_ONLY_A_PLACE, ANP_FITS } anp_fit;

/* The key's own cap, which may exceed max_size. */
static inline int64_t anp_own_cap(const anp_core *core, const anp_key *key)
{
    return key->cap ? key->cap : core->config.max_per_key;
}

static inline bool anp_key_exceeds_cap(const anp_core *core, const anp_key *key)
{
    int64_t cap = anp_own_cap(core, key);
    return key->members.count > cap &&
           anp_existing_or_creating(&key->counts) - anp_leaving(&key->counts) > cap;
}

/* capacity.c */
uint32_t anp_key_cap(const anp_core *core, const anp_key *key);
bool anp_key_is_full(const anp_core *core, const anp_key *key);
bool anp_exceeds_max_size(const anp_core *core, uint32_t resources);
/* By how much the resources that are staying exceed limits that have been lowered. */
anp_room anp_excess(const anp_core *core);
/* These two may be negative. The first leaves out the places that are reserved for floors. */
int64_t anp_free_places(const anp_core *core, anp_when when);
int64_t anp_key_free_places(const anp_core *core, const anp_key *key, anp_when when);
anp_room anp_free_room(const anp_core *core);
bool anp_has_place(const anp_core *core, const anp_key *key, anp_when when); /* under both caps */
/* Whether the key may have a free place, and leave enough for the waiters of other keys. */
bool anp_has_unwanted_place(const anp_core *core, const anp_key *key);
bool anp_fits_own_limits(const anp_core *core,
                         const anp_key *key); /* now, whether admitted or not */
anp_fit anp_fit_of(const anp_core *core, const anp_key *key, anp_when when);
/* Whether the key that is next in line may start a create now. */
bool anp_has_room_for(const anp_core *core, const anp_key *key);
bool anp_may_start_create(const anp_core *core); /* as far as the whole pool's creates go */
/* Whether stuck calls take so much room that the key could not have a resource at all. */
bool anp_is_blocked(const anp_core *core, const anp_key *key);
/* The room that must be made by other keys' resources. */
anp_room anp_shortfall(const anp_core *core);
/* How many places other keys want from this one. It is 0 unless the first of them is for a waiter
 * that is older than all of this key's. */
int64_t anp_places_owed(const anp_core *core, const anp_key *key);
/* Whether the key could have another resource without waiting for a borrower. */
bool anp_key_can_grow(const anp_core *core, const anp_key *key);
/* For a key that has a demand. 'turn' is that of its oldest unserved waiter. */
int64_t anp_order_in_line(const anp_core *core, const anp_key *key, int64_t turn);
/* Whether the key's newest waiter is one more than max_waiters allows. */
bool anp_queue_overflows(const anp_core *core, const anp_key *key);

/* For anp_on_slot_changed. */
bool anp_counts_room(const anp_core *core);
void anp_count_room(anp_core *core, const anp_slot *slot, anp_state was, anp_role had);

/* settings.c */
/* How many resources the key could have beside the other keys' floors, whatever its own cap. */
int64_t anp_most_resources(const anp_core *core, const anp_key *key);
bool anp_floors_fit(const anp_core *core, anp_room floors);        /* if there were no others */
anp_room anp_room_to_reserve(const anp_key *key, int64_t creates); /* for its floor */
/* 'key' is NULL if it is new. Unless it 'needs_room', it may be too large for the pool. */
bool anp_key_may_enter(const anp_core *core, const anp_key *key, const anp_key_name *name,
                       bool needs_room, anypool_error *error);
/* Tells the name how much room the key's resources take. The key may be NULL. */
void anp_recall_room(const anp_key *key, anp_key_name *name);
/* These two change nothing if they fail. A 'cap' of ANYPOOL_DEFAULT stands for max_per_key. */
bool anp_set_key_limits(anp_core *core, anp_key *key, int64_t floor, int64_t cap,
                        anypool_error *error);
bool anp_set_sizes(anp_core *core, anp_sizes sizes, bool *lowered, anypool_error *error);
void anp_limits_changed(anp_core *core, bool less_room); /* see anp_on_limits_changed */
void anp_touch_unfilled_floors(anp_core *core);
anp_room anp_room_of_new_key(const anp_core *core, const anp_key_name *name);
void anp_add_room_stats(const anp_core *core, const anp_key *key, anypool_stats *stats);
void anp_explain_no_room(const anp_core *core, const anp_key *key, anypool_error *reason);
void anp_explain_room_of(const anp_core *core, const anp_key *key, anypool_error *text);

/* giving_way.c */
bool anp_is_pinned(const anp_slot *slot);                          /* by its key's floor */
bool anp_is_protected(const anp_core *core, const anp_slot *slot); /* from giving way */
/* Whether it must go because a limit other than max_size has been lowered. */
bool anp_exceeds_limits(const anp_core *core, const anp_slot *slot);
/* Whether there is no room to keep a resource that has just become free. */
bool anp_is_surplus(const anp_core *core, const anp_slot *slot);
/* Whether the key that is next in line has a reservation, which keeps resources from later callers.
 */
bool anp_has_reservation(const anp_core *core);
bool anp_is_withheld(const anp_core *core, const anp_slot *slot);
/* How many of the key's idle resources may give way now. Lowers 'again_at' to when more may. */
uint32_t anp_offer_of(const anp_core *core, const anp_key *key, int64_t *again_at);
void anp_offer_review(anp_core *core, anp_key *key, int64_t *again_at);
anp_slot *anp_first_offered(anp_core *core); /* the longest idle of all keys' offers, or NULL */
/* The room that idle resources should give up now. */
anp_room anp_room_to_make(const anp_core *core);
/* One step; false if there is none to take. */
bool anp_make_room(anp_core *core, void (*evict)(anp_core *core, anp_slot *idle));

/* reservation.c */
bool anp_room_review(anp_core *core); /* one step, as above */
/* A key that may start a create ahead of the next in line, or NULL. */
anp_key *anp_key_that_may_pass(const anp_core *core);

#endif
