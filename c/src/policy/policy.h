/* The policy layer: the pool's decisions. No function here changes the pool.
 *
 * Every function needs the core's lock held. */
#ifndef ANP_POLICY_H
#define ANP_POLICY_H

#include "model.h"

/* capacity.c */
int64_t anp_own_cap(const anp_core *core, const anp_key *key); /* whatever max_size is */
uint32_t anp_key_cap(const anp_core *core, const anp_key *key);
/* How many resources the key could have beside the other keys' floors, whatever its own cap. */
int64_t anp_most_resources(const anp_core *core, const anp_key *key);
/* Whether the floors would still fit with these sizes, or with the key's floor changed. */
bool anp_floors_fit_sizes(const anp_core *core, anp_sizes sizes, anypool_error *error);
bool anp_key_limits_fit(const anp_core *core, const anp_key *key, int64_t floor, int64_t cap,
                        anypool_error *error);
bool anp_weight_fits(const anp_core *core, int64_t weight, int64_t limit, anypool_error *error);
int64_t anp_stuck_weight(const anp_core *core); /* of the calls that the pool no longer waits for */
/* How much can stay, apart from the floors, if the key is to have one more resource. Negative if
 * stuck calls leave it no room at all. */
int64_t anp_weight_beside(const anp_core *core, const anp_key *key);
/* By how much the resources that are staying exceed limits that have been lowered. */
anp_room anp_excess(const anp_core *core);
int64_t anp_excess_places(const anp_core *core);
bool anp_key_exceeds_cap(const anp_core *core, const anp_key *key);
/* The room that must be made by other keys' resources. With weights, that is for one create of the
 * key that is next in line. */
anp_room anp_shortfall(const anp_core *core);
/* Whether a successor would fit the budget now, without keeping a waiter from it. */
bool anp_has_weight_to_spare(const anp_core *core, const anp_key *key);
bool anp_has_coming_weight(const anp_core *core, const anp_key *key);
bool anp_key_is_full(const anp_core *core, const anp_key *key);
/* Whether so many resources would be more than max_size. */
bool anp_exceeds_cap(const anp_core *core, uint32_t resources);
/* Places that are empty now, and those that are empty or soon will be. Either may be negative. */
int64_t anp_key_free_places(const anp_core *core, const anp_key *key);
int64_t anp_key_coming_places(const anp_core *core, const anp_key *key);
/* How many places keys want that only another key's resource can give up. With weights it is 0,
 * since a place alone may be no use. */
int64_t anp_places_short(const anp_core *core);
/* How many places other keys want from this one. It is 0 unless the first of them is for a waiter
 * that is older than all of this key's. */
int64_t anp_places_owed(const anp_core *core, const anp_key *key);
anp_key *anp_next_in_line(const anp_core *core); /* for a place */
bool anp_has_enough_idle(const anp_core *core);  /* for a host that has a max_idle */
/* Whether the key could have another resource without waiting for a borrower. */
bool anp_key_can_grow(const anp_core *core, const anp_key *key);
bool anp_key_has_free_place(const anp_core *core, const anp_key *key); /* under both caps */
bool anp_key_has_coming_place(const anp_core *core, const anp_key *key);
/* Whether the key may have a free place, and leave enough for the waiters of other keys. */
bool anp_has_unwanted_place(const anp_core *core, const anp_key *key);
bool anp_has_room_to_create_again(const anp_core *core, const anp_key *key);
/* Whether the key that is next in line may start a create now. */
bool anp_has_place_for(const anp_core *core, const anp_key *key);
bool anp_has_permit(const anp_core *core, const anp_key *key); /* or needs none */
int64_t anp_room_for_permits(const anp_core *core); /* how many more the pool could use at once */
bool anp_may_add_successor(const anp_core *core);
bool anp_may_surge(const anp_core *core);
bool anp_may_write_off(const anp_core *core, const anp_slot *slot);
/* Whether the key's newest waiter is one more than max_waiters allows. */
bool anp_queue_overflows(const anp_core *core, const anp_key *key);

/* giving_way.c */
int64_t anp_tenure_for(const anp_core *core, int64_t create_duration);
int64_t anp_tenure_left(const anp_core *core, const anp_slot *slot);
/* Until when a resource that has just been returned is in demand. */
int64_t anp_in_demand_until(const anp_core *core, const anp_slot *slot);
bool anp_is_pinned(const anp_slot *slot); /* by its key's floor */
/* Whether its key's floor or its tenure keeps it from giving way. */
bool anp_is_protected(const anp_core *core, const anp_slot *slot);
/* Whether it must go because its key's cap or max_weight has been lowered. */
bool anp_exceeds_limits(const anp_core *core, const anp_slot *slot);
/* Whether there is no room to keep a resource that has just become free. */
bool anp_is_surplus(const anp_core *core, const anp_slot *slot);
/* Whether the claim keeps the resource from its key's next borrower. */
bool anp_is_held(const anp_core *core, const anp_slot *slot);
anp_claim anp_claim_due(const anp_core *core);
/* Whether the key may start a create ahead of the claimant, because it need never give way to it.
 */
bool anp_may_pass_claim(const anp_core *core, const anp_key *key);
/* How many of the key's idle resources may give way now. Lowers 'alarm' to when more may. */
uint32_t anp_offer_of(const anp_core *core, const anp_key *key, int64_t *alarm);
/* The room that idle resources should give up now. Neither part is positive if there is none. */
anp_room anp_room_to_make(const anp_core *core);

/* permit_rules.c. For a pool with a global cap. */
/* These count what the key could give up. The first returns when it will have more to offer. */
int64_t anp_offer_idle(const anp_core *core, const anp_key *key, anp_usage *usage);
void anp_offer_busy(const anp_core *core, const anp_key *key, anp_usage *usage);
int64_t anp_permits_wanted(const anp_core *core, const anp_key *key); /* for others to give up */
bool anp_is_overdue(const anp_core *core, const anp_key *key);
/* Why the resource must give up its permit now, if it must. */
anypool_reason anp_reason_to_give_permit(const anp_core *core, const anp_slot *slot);
/* Whether the permits that the pool lacks are all in others' hands, so that it can do no more. */
bool anp_only_lacks_permits(const anp_core *core);
bool anp_awaits_store(const anp_core *core); /* for a permit, or for the news that there is none */
bool anp_awaits_flush(const anp_core *core); /* a release that the store has not heard of */
bool anp_store_has_failed(const anp_core *core, const anp_key *key); /* so that waiting is no use */

/* demand.c. A waiter is "unserved" if no job under way will give it a resource. */
anp_ticket *anp_oldest_unserved(const anp_core *core, const anp_key *key);
/* Whether all the key's unserved waiters would be served if its rechecks passed. */
bool anp_rechecks_may_serve(const anp_core *core, const anp_key *key);
bool anp_is_content(const anp_core *core, const anp_key *key); /* if so, it has no demand */
anp_demand anp_demand_of(const anp_core *core, const anp_key *key);
/* If copies are limited: from when the key's waiters may evict other keys' resources for another
 * copy. */
int64_t anp_next_copy_at(const anp_core *core, const anp_key *key);
int64_t anp_place_in_line(const anp_core *core, const anp_key *key); /* as of its demand */
/* Whether fewer resources exist or are being created than the floor and the spares ask for. */
bool anp_needs_refill(const anp_core *core, const anp_key *key);
bool anp_is_ready(const anp_core *core);
bool anp_may_start_create(const anp_core *core); /* as far as the whole pool's creates go */
/* Whether a waiter whose create seems to be stuck may have another. */
bool anp_may_create_again(const anp_core *core, const anp_key *key);
bool anp_may_start_successor(const anp_core *core, const anp_key *key);
/* Whether a refresh can go on only by retiring one of the key's resources before it is replaced. */
bool anp_must_retire_first(const anp_core *core, const anp_key *key);
bool anp_fails_fast(const anp_core *core, const anp_key *key);

/* fitness.c. A reason of ANYPOOL_REASON_NONE means that there is none. */
bool anp_needs_check(const anp_core *core, const anp_slot *slot);
bool anp_needs_keepalive(const anp_core *core, const anp_slot *slot);
anypool_reason anp_reason_not_to_lend(const anp_core *core, const anp_slot *idle);
anypool_reason anp_reason_not_to_share(const anp_core *core, const anp_slot *lent);
anypool_reason anp_reason_to_retire(const anp_core *core, const anp_slot *just_freed);
anypool_reason anp_reason_to_evict(const anp_core *core, const anp_slot *idle);

/* seating.c. The first two are for the fields of anp_core_head, and need no lock. */
bool anp_checks_seated(const anp_config *config);
bool anp_trusts_sweep(const anp_config *config);
bool anp_may_seat(const anp_core *core, const anp_slot *slot); /* which has just been returned */

/* lead_time.c. For a pool with max_surge. */
int64_t anp_build_time(const anp_key *key); /* the time to allow for one create */
/* The pool time at which the resource's successor must start, to be ready before max_lifetime. */
int64_t anp_start_for_lifetime(const anp_core *core, const anp_slot *slot);
/* How much longer it can wait, to be ready before max_uses. Negative if it is late. */
int64_t anp_slack_for_uses(const anp_core *core, const anp_slot *slot);
/* The pool time before which it must not start, or too much of the resource would be wasted. */
int64_t anp_earliest_start(const anp_core *core, const anp_slot *slot);
bool anp_deserves_successor(const anp_core *core, const anp_slot *slot);

/* When a successor on standby counts as stalled, because its predecessor's lease is a long one. */
int64_t anp_stalls_at(const anp_slot *successor);
int64_t anp_next_stall_at(const anp_core *core);
/* Whether successors that are stalled hold all of max_surge. True too if that is 0. */
bool anp_surge_is_stalled(const anp_core *core);

/* schedule.c */
uint32_t anp_jobs_ready(const anp_core *core, unsigned job_kinds);
uint32_t anp_jobs_left(const anp_core *core);    /* queued or running, and not written off */
anp_slot *anp_oldest_call(const anp_core *core); /* of a job, or of a lease that is timed */
int64_t anp_next_slow_at(const anp_core *core);
int64_t anp_next_write_off_at(const anp_core *core);
int64_t anp_check_limit(const anp_core *core); /* with an automatic callback_timeout */
int64_t anp_stuck_at(const anp_core *core, const anp_slot *call); /* when it is reported as stuck */
int64_t anp_overdue_at(const anp_slot *create); /* when its waiter should have another */
int64_t anp_jobs_alarm(const anp_core *core);
bool anp_is_spawning(const anp_core *core);

/* messages.c */
const char *anp_callback_name(const anp_slot *slot);
void anp_mention_holder(anp_report *report, const anp_slot *lease);
void anp_explain_failure(const anp_core *core, anypool_status status, const anypool_error *cause,
                         anypool_error *error);
/* Returns ANYPOOL_NO_MEMORY. 'number' is an errno value. */
anypool_status anp_explain_shortage(const anp_core *core, const char *what, int number,
                                    anypool_error *error);
void anp_explain_timeout(const anp_core *core, anp_ticket *ticket);
void anp_explain_store(const anp_core *core, anypool_error *reason);
void anp_explain_no_room(const anp_core *core, const anp_key *key, anypool_error *reason);
void anp_explain_rejection(const anp_core *core, anp_ticket *waiter);

#endif
