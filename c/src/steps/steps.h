/* The steps layer: the changes to the pool's state.
 *
 * Every function needs the core's lock held, and none releases it or calls out of the core. None
 * dispatches either: the engine does that after the last step of a change. */
#ifndef ANP_STEPS_H
#define ANP_STEPS_H

#include "policy.h"

/* owners.c */
void anp_worker_sleep(anp_core *core, anp_ticket *ticket);
void anp_release_owner(anp_core *core, anp_slot *slot);

/* permits.c. For a pool with a global cap. */
void anp_permit_ask(anp_core *core, anp_key *key); /* for a create that could start otherwise */
void anp_permit_ask_for_successor(anp_core *core, anp_key *key);
void anp_permit_use(anp_core *core, anp_key *key);
void anp_permit_release(anp_core *core, anp_key *key);
void anp_permit_note_retired(anp_core *core, const anp_slot *slot);
void anp_permit_want_for_later(const anp_ticket *waiter); /* which is giving up */
/* Takes out of 'demand' what lacks a permit. Returns when to review the key again. */
int64_t anp_permits_review(anp_core *core, anp_key *key, anp_demand *demand);

anypool_reason anp_permit_drains(anp_core *core, const anp_slot *slot);
/* jobs.c */
void anp_start_create(anp_core *core, anp_slot *slot, anp_key *key);
void anp_start_successor(anp_core *core, anp_slot *slot, anp_slot *predecessor, bool surge);
void anp_start_check(anp_core *core, anp_slot *slot, anp_check_kind kind);
void anp_job_run(anp_core *core, anp_ticket *ticket, anp_slot *slot, anp_job *job); /* this one */
void anp_job_begin(anp_core *core, anp_ticket *ticket, anp_job *job); /* the next, for a worker */

/* checks.c */
void anp_check_passed(anp_core *core, anp_slot *slot);
/* Each of these leaves the slot as it is. */
void anp_check_failed(anp_core *core, anp_slot *slot, const anp_outcome *outcome);
void anp_check_is_slow(anp_core *core, const anp_slot *slot);
bool anp_recheck_a_resource(anp_core *core); /* one step; false if there is none */

/* call_times.c */
/* Each review goes through all slow jobs, so reviews are no closer together than this. */
#define ANP_BETWEEN_REVIEWS (50 * ANP_MILLISECOND)
void anp_review_slow_jobs_soon(anp_core *core);
void anp_note_call_time(anp_core *core, const anp_slot *call); /* it has just succeeded */
void anp_time_lease_call(anp_core *core, anp_slot *lease, anp_job_kind kind);
void anp_stop_timing_lease(anp_core *core, anp_slot *lease); /* if it is being timed */

/* resets.c. Each takes a lease that is marked as resetting. */
void anp_time_reset(anp_core *core, anp_slot *lease); /* if callback_timeout is a number */
void anp_queue_reset(anp_core *core, anp_slot *lease);
void anp_begin_queued_reset(anp_core *core, anp_ticket *worker, anp_job *job);

/* lone_caller.c. For a pool that tracks demand. */
void anp_note_borrower(anp_core *core, anp_key *key, uint64_t caller);
void anp_note_waiter(anp_core *core, const anp_ticket *waiter); /* which has just joined */

/* inline_jobs.c */
/* Gives a queued job to the ticket's caller, if that runs such jobs. Returns whether it did. */
bool anp_reserve_job(anp_core *core, anp_ticket *ticket, anp_slot *slot);
void anp_unreserve_job(anp_core *core, anp_ticket *ticket); /* one that is not taken, to a worker */
anp_slot *anp_return_from_job(anp_core *core, anp_ticket *ticket);

/* retirement.c */
void anp_retire(anp_core *core, anp_slot *slot, anypool_reason reason);
/* For a free resource that is due. Retires it if a stalled successor can take its place, or if a
 * refresh has no other room. Returns whether it did. */
bool anp_retire_if_replaceable(anp_core *core, anp_slot *slot);
void anp_drain_first(anp_core *core, anp_slot *shared); /* for a refresh that has no other room */
/* For a successor or a predecessor that is lost. With 'hand_over', a predecessor's place goes to
 * its successor, if that has none. */
void anp_leave_partner(anp_core *core, anp_slot *slot, bool hand_over);
void anp_count_destroyed(anp_core *core, const anp_slot *slot);
void anp_free_slot(anp_core *core, anp_slot *slot);

/* spares.c. For a pool with spares. */
void anp_spares_review(anp_core *core, anp_key *key);

/* forecast.c */
void anp_forecast_new(anp_core *core, anp_slot *slot);   /* it is about to enter service */
void anp_forecast_lease(anp_core *core, anp_slot *slot); /* with max_surge: it has been lent */
bool anp_forecasts_review(anp_core *core);               /* one step; false if there is none */

/* room.c. Those that return a bool take one step, and return false if there is none to take. */
int64_t anp_offer_review(anp_core *core, anp_key *key); /* returns when to review it again */
void anp_reconsider_waiters(anp_core *core);    /* after a change to what any key may have */
anp_key *anp_key_to_pass_claim(anp_core *core); /* NULL if none may */
bool anp_claim_review(anp_core *core);
bool anp_make_room(anp_core *core);

/* demand_queue.c */
void anp_demand_review(anp_core *core, anp_key *key); /* may forget the key */
void anp_demand_resume(anp_core *core);               /* touches the keys whose alarm is due */
int64_t anp_demand_alarm(const anp_core *core);

/* shares.c */
anp_slot *anp_share_add(anp_core *core, anp_slot *slot);     /* NULL if out of memory */
anp_slot *anp_share_remove(anp_core *core, anp_slot *share); /* returns the resource's slot */
bool anp_share_must_reset(anp_core *core, anp_slot *share);  /* if so, nobody joins meanwhile */
anp_slot *anp_joinable(anp_core *core, anp_key *key); /* a lent resource with room, or NULL */
anp_slot *anp_joinable_suspect(anp_core *core, anp_key *key); /* the same, as a last resort */
void anp_share_suspect(anp_core *core, anp_slot *slot);
/* Opens one resource that need no longer give way. False if there is none. */
bool anp_shares_reopen(anp_core *core);
void anp_shares_reopen_all(anp_core *core);
/* One step towards a lowered cap. False if no more shared resources need go. */
bool anp_shares_shrink(anp_core *core);

/* leases.c */
/* Whether 'spread' puts an idle resource before the shared ones. A held one does not count. */
bool anp_spreads_to_idle(const anp_core *core, const anp_key *key);
/* The resource that is next to be lent, if it can be as it is. Otherwise NULL. */
anp_slot *anp_ready_slot(anp_core *core, anp_key *key);
anp_slot *anp_any_ready_slot(anp_core *core, anp_key *key); /* the same, whatever 'spread' says */
anp_slot *anp_lend(anp_core *core, anp_slot *slot, uint64_t caller); /* NULL if out of memory */
anypool_lease anp_hand_out(anp_core *core, anp_slot *lease);
void anp_report_leak(anp_core *core, anp_slot *lease, bool dropped);
void anp_note_spoiled(anp_core *core, const anp_slot *lease, const char *error_class);

/* seats.c */
bool anp_note_locked_return(anp_core *core, anp_key *key); /* whether the key is worth a seat */
bool anp_seat(anp_core *core, anp_slot *slot); /* false if no seat or no use is left for it */
void anp_unseat(anp_core *core, anp_slot *slot);
bool anp_unseat_a_free_slot(anp_core *core, const anp_key *key); /* false if it has none */
void anp_unseat_all_now(anp_core *core);
void anp_unseat_lapsed(anp_core *core); /* true if that has changed anp_seats_alarm */
void anp_seats_sweep(anp_core *core);
int64_t anp_seats_alarm(const anp_core *core);

static inline void anp_unseat_all(anp_core *core)
{
    if (core->counts.states[ANP_SEATED] > 0) {
        anp_unseat_all_now(core);
    }
}

/* waiters.c */
void anp_waiter_join(anp_core *core, anp_ticket *ticket, int64_t head_start_ms);
bool anp_waiter_admit(anp_core *core, anp_ticket *ticket); /* false if max_waiters rejects it */
bool anp_waiter_grant(anp_core *core, anp_slot *slot);
void anp_waiter_fail(anp_core *core, anp_ticket *ticket, anypool_status status,
                     const anypool_error *cause);
void anp_waiter_set_deadline(anp_core *core, anp_ticket *ticket, int64_t deadline);
void anp_waiter_expire(anp_core *core, anp_ticket *ticket);
void anp_waiters_expire_due(anp_core *core);
int64_t anp_waiters_alarm(const anp_core *core);
bool anp_waiter_yields(anp_core *core);

/* returns.c */
void anp_offer(anp_core *core, anp_slot *slot);
bool anp_lease_clear(anp_core *core, anp_slot *lease, uint64_t id, bool resetting);
/* For a lease that has just been cleared. True if the resource was seated, and so no dispatch is
 * needed. */
bool anp_lease_return(anp_core *core, anp_slot *lease, anp_ending ending,
                      const anypool_error *error);
void anp_grant_take_back(anp_core *core, anp_slot *lease);
bool anp_abandon_lease(anp_core *core); /* false if there is none */

/* successors.c. The last two take one step, and return false if there is none to take. */
void anp_successor_ready(anp_core *core, anp_slot *slot);
bool anp_place_a_successor(anp_core *core);
bool anp_replace_a_resource(anp_core *core);

/* outcomes.c */
void anp_job_end(anp_core *core, anp_ticket *ticket, const anp_outcome *outcome);
void anp_write_off(anp_core *core, anp_slot *call, int64_t limit);

/* slow_calls.c */
void anp_calls_init(anp_core *core);
void anp_watch_calls(anp_core *core);
void anp_pass_schedule(anp_core *core);

/* pass.c */
void anp_pass_begin(anp_core *core);
bool anp_pass_begin_if_due(anp_core *core);
bool anp_pass_can_continue(const anp_core *core);
void anp_pass_continue(anp_core *core);

/* state_waiters.c */
void anp_state_waiter_join(anp_core *core, anp_ticket *ticket, uint32_t enclosing_resets);
void anp_state_waiter_fail(anp_core *core, anp_ticket *ticket, anypool_status status,
                           const anypool_error *cause);
void anp_state_waiter_expire(anp_core *core, anp_ticket *ticket);
void anp_state_waiters_review(anp_core *core);
void anp_state_waiters_fail(anp_core *core, anp_wait wait, anypool_status status,
                            const anypool_error *cause);

/* workers.c */
void anp_worker_join(anp_core *core, anp_ticket *ticket, unsigned job_kinds);
void anp_worker_take_job(anp_core *core, anp_ticket *ticket, anp_job *job);
void anp_worker_comes_back(anp_worker *worker); /* from a job, and is about to ask for another */
void anp_worker_leave(anp_core *core, anp_ticket *ticket, anypool_status status);
void anp_workers_review(anp_core *core);
int64_t anp_workers_alarm(const anp_core *core);
bool anp_spawn_begin(anp_worker_group *group); /* false if no worker is wanted */
void anp_spawn_fail(anp_core *core, anp_worker_group *group, const anypool_error *error);

/* exchange.c. For a pool with a global cap. */
bool anp_exchange_begin(anp_core *core, anp_member *member); /* false if out of memory */
void anp_exchange_end(anp_core *core, const anp_member *member, const anp_cap_view *view);
void anp_exchange_check_deadline(anp_core *core);
int64_t anp_exchange_alarm(const anp_core *core);

/* control.c. Those that return a bool take one step, and return false if none was left to take. */
bool anp_shrink(anp_core *core);
void anp_end_backoffs_of(anp_core *core, anp_key *key);
bool anp_end_a_backoff(anp_core *core);
bool anp_fail_a_waiter(anp_core *core);
bool anp_clear_a_keys_limits(anp_core *core);
void anp_invalidate_slot(anp_core *core, anp_slot *slot);
void anp_refresh_slot(anp_core *core, anp_slot *slot);
void anp_check_if_idle(anp_core *core, anp_slot *slot);
void anp_clear_lifetime(anp_core *core, anp_slot *slot);

#endif
