/* The points at which features take part in the core's work. These are the only calls that go up
 * the layers. features/hooks.c passes each on to the features that the pool uses.
 *
 * An anp_on_ hook may change the pool. The others only answer a question. */
#ifndef ANP_HOOKS_H
#define ANP_HOOKS_H

#include "state.h"

/* --- The pool --- */

bool anp_on_open(anp_core *core);      /* needs no lock; false if out of memory */
void anp_on_free_core(anp_core *core); /* needs no lock */
void anp_on_close(anp_core *core);
/* The room for any key may have changed. With 'less_room', a lowered limit now binds. */
void anp_on_limits_changed(anp_core *core, bool less_room);
bool anp_on_shrink(anp_core *core); /* one step towards a lowered max_size; false if none is left */
bool anp_is_ready(const anp_core *core, bool floors_are_filled);
/* How many creates the features may want. An evict call waits for no more than that. */
int64_t anp_feature_creates(const anp_core *core);
bool anp_features_delay_close(const anp_core *core);
/* For these two, no key stands for the whole pool. */
void anp_add_feature_stats(const anp_core *core, const anp_key *key, anypool_stats *stats);
void anp_explain_feature_wait(const anp_core *core, const anp_ticket *ticket, anypool_error *text);

/* --- Dispatch. The first two take one step, and return false if there is none to take. --- */

bool anp_on_step_before_creates(anp_core *core);
bool anp_on_step_after_creates(anp_core *core);
void anp_on_dispatched(anp_core *core);

/* --- Keys and their demand --- */

/* 'name' is NULL for the sole key. 'extra' is the core's key_extra_size, in zeroed bytes. */
void anp_on_key_added(anp_core *core, anp_key *key, const anp_key_name *name, void *extra);
void anp_on_key_forgotten(anp_core *core, anp_key *key);
/* Comes before each review, and in a pass. Returns whether the key needs a full review even if it
 * has no demand. */
bool anp_on_key_visit(anp_core *core, anp_key *key);
void anp_on_key_review(anp_core *core, anp_key *key, anp_review *review);
/* A rest has begun or ended. */
void anp_on_rest_changed(anp_core *core, anp_key *key);
void anp_on_rest_asked(anp_core *core, const anp_key *key, int64_t span); /* by this pool's user */
bool anp_may_rest(const anp_core *core, const anp_key *key);
void anp_on_key_usable(anp_core *core, anp_key *key); /* it has just become one that may rest */
/* An invalidate or a refresh: what went wrong before no longer counts. NULL stands for all keys. */
void anp_on_fresh_start(anp_core *core, const anp_key_name *name);
bool anp_is_kept(const anp_core *core, const anp_key *key); /* although nothing uses it */
bool anp_has_wishes(const anp_core *core, const anp_key *key);
anp_wishes anp_wishes_for(const anp_core *core, const anp_key *key);
int64_t anp_idle_target(const anp_key *key); /* so many of its resources are to be kept idle */

/* --- Admission of creates --- */

anp_admission anp_admission_of(const anp_core *core, const anp_key *key);
void anp_on_admission_wanted(anp_core *core, anp_key *key, bool in_line);
bool anp_awaits_admission(const anp_core *core); /* an answer will come soon */
/* Whether a create will start for each of the key's waiters as soon as that answer comes. */
bool anp_waiters_are_being_admitted(const anp_core *core, const anp_key *key);
/* When a key that was asked for at 'since' will have been admitted, if it has room anywhere. */
int64_t anp_admitted_by(const anp_core *core, int64_t since);
/* By turn. If a waiter has too many keys to list, each 'round' lists others. */
void anp_visit_open_choices(anp_core *core, uint32_t round, anp_choice_visitor *visit,
                            void *context);
/* Why the key's waiters, or with a NULL key those of wait_ready, should fail now. Otherwise OK. */
anypool_status anp_reason_not_to_wait(const anp_core *core, const anp_key *key,
                                      anypool_error *reason);

/* --- Resources --- */

void *anp_given_resource(const anp_key *key); /* with ANP_HAS_NO_CREATE */
/* A create or a check has failed, or a check has passed. */
void anp_on_tested(anp_core *core, anp_key *key, bool passed);
/* Its state or its role may have changed. */
void anp_on_slot_changed(anp_core *core, anp_slot *slot, anp_state was, anp_role had);
/* For these two, true means that a feature has dealt with the resource, so it is not to be lent. */
bool anp_on_created(anp_core *core, anp_slot *slot);
bool anp_on_free(anp_core *core, anp_slot *slot);
void anp_on_retire(anp_core *core, anp_slot *slot, anypool_reason reason); /* just before */
void anp_on_lifetime_cleared(anp_core *core, anp_slot *slot);
anp_link *anp_first_out_of_service(const anp_core *core); /* of those that are ready; or NULL */
bool anp_is_replaced(const anp_slot *slot);
anypool_reason anp_feature_reason_to_retire(const anp_core *core, const anp_slot *returned);
bool anp_features_allow_caching(const anp_core *core, const anp_slot *returned);

/* --- Leases and waiters --- */

/* For a request with no key: the key to lend from at once, or NULL. */
anp_key *anp_on_choose_key(anp_core *core, const anp_choice *choice);
bool anp_may_join_lent(const anp_key *key); /* whether anp_on_find_lent is likely to find one */
/* A lent resource that takes another borrower, or NULL. */
anp_slot *anp_on_find_lent(anp_core *core, anp_key *key, bool last_resort);
anp_slot *anp_on_lend(anp_core *core, anp_slot *slot); /* the lease's slot; NULL if no memory */
void anp_on_lent(anp_core *core, anp_slot *slot, uint64_t caller);
/* After an attempt to lend with no dispatch. 'lent' may be NULL. It may set needs_dispatch. */
void anp_on_quick_lease(anp_core *core, anp_slot *lent);
/* Before a lease ends. Returns the ending that is to apply to its resource. */
anp_ending anp_on_lease_ending(anp_core *core, anp_slot *lease, anp_ending ending);
void anp_on_lease_end(anp_core *core, anp_slot *lease); /* also for one that was never collected */
void anp_on_returned(anp_core *core, anp_slot *slot, anp_ending ending);
void anp_on_wait_begin(anp_core *core, anp_ticket *waiter);
/* Its key has no room, or fails fast. True if it is to wait for another key. */
bool anp_on_turned_away(anp_core *core, anp_ticket *waiter);
bool anp_on_granted(anp_core *core, anp_ticket *waiter); /* true if it is to wait for more */
/* Its grant is being collected, or else taken back. */
void anp_on_grant_settled(anp_core *core, anp_ticket *waiter, anp_slot *grant, bool collected);
void anp_on_wait_end(anp_core *core, anp_ticket *waiter, anypool_status status);

#endif
