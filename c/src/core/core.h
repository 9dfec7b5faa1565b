/* The core layer: the pool's rules, and the steps that change its state.
 *
 * Every function needs the core's lock held, and none releases it or calls the user's code. Only
 * anp_dispatch dispatches: the engine calls it after the last step of a change. A function that
 * takes a const core only decides, and changes nothing. */
#ifndef ANP_CORE_H
#define ANP_CORE_H

#include "capacity.h"

/* demand.c. A waiter is "unserved" if no job under way will give it a resource. */
anp_ticket *anp_oldest_unserved(const anp_core *core, const anp_key *key);
/* Whether all the key's unserved waiters would be served if its rechecks passed. */
bool anp_rechecks_may_serve(const anp_core *core, const anp_key *key);
bool anp_is_content(const anp_core *core, const anp_key *key); /* if so, it has no demand */
anp_demand anp_demand_of(const anp_core *core, const anp_key *key);
/* If copies are limited: from when the key's waiters may evict other keys' resources for another
 * copy. */
int64_t anp_next_copy_at(const anp_core *core, const anp_key *key);
/* Whether fewer resources exist or are being created than its floor and the features ask for. */
bool anp_needs_refill(const anp_core *core, const anp_key *key);
int64_t anp_more_creates_allowed(const anp_core *core, const anp_key *key); /* by max_creating */
/* Whether a waiter whose create seems to be stuck may have another. */
bool anp_may_create_again(const anp_core *core, const anp_key *key);
bool anp_fails_fast(const anp_core *core, const anp_key *key);

/* fitness.c. A reason of ANYPOOL_REASON_NONE means that there is none. */
typedef enum anp_verdict { ANP_LEND, ANP_CHECK_FIRST, ANP_WITHHOLD, ANP_EXPIRED } anp_verdict;
/* Whether a resource with no borrower may be lent. Every path to a lease asks this. */
anp_verdict anp_verdict_on(const anp_core *core, const anp_slot *slot);
bool anp_needs_check(const anp_core *core, const anp_slot *slot);
bool anp_needs_keepalive(const anp_core *core, const anp_slot *slot);
anypool_reason anp_reason_to_expire(const anp_core *core, const anp_slot *idle);
anypool_reason anp_reason_to_stop_lending(const anp_core *core, const anp_slot *lent);
anypool_reason anp_reason_to_retire(const anp_core *core, const anp_slot *just_freed);
anypool_reason anp_reason_to_evict(const anp_core *core, const anp_slot *idle);

/* schedule.c */
uint32_t anp_jobs_ready(const anp_core *core, unsigned job_kinds);
uint32_t anp_jobs_left(const anp_core *core);    /* queued or running, and not written off */
anp_slot *anp_oldest_call(const anp_core *core); /* of a job, or of a lease that is timed */
bool anp_may_write_off(const anp_core *core, const anp_slot *slot);
int64_t anp_next_slow_at(const anp_core *core);
int64_t anp_next_write_off_at(const anp_core *core);
int64_t anp_check_limit(const anp_core *core); /* with an automatic callback_timeout */
int64_t anp_stuck_at(const anp_core *core, const anp_slot *call); /* when it is reported as stuck */
int64_t anp_overdue_at(const anp_slot *create); /* when its waiter should have another */
bool anp_is_spawning(const anp_core *core);

/* messages.c */
const char *anp_callback_name(const anp_slot *slot);
void anp_mention_holder(anp_report *report, const anp_slot *lease);
void anp_explain_failure(const anp_core *core, anypool_status status, const anypool_error *cause,
                         anypool_error *error);
/* Returns ANYPOOL_NO_MEMORY. 'number' is an errno value. */
anypool_status anp_explain_shortage(const anp_core *core, const char *what, int number,
                                    anypool_error *error);
void anp_add_rest_left(const anp_core *core, const anp_key *key, anypool_error *text);
void anp_explain_timeout(const anp_core *core, anp_ticket *ticket);
void anp_explain_rejection(const anp_core *core, anp_ticket *waiter);

/* owners.c */
void anp_worker_sleep(anp_core *core, anp_ticket *ticket);
void anp_release_owner(anp_core *core, anp_slot *slot);

/* call_times.c */
/* Each review goes through all slow jobs, so reviews are no closer together than this. */
#define ANP_BETWEEN_REVIEWS (50 * ANP_MILLISECOND)
void anp_watch_calls(anp_core *core); /* sets the timer for the next that is slow or written off */
void anp_review_slow_jobs_soon(anp_core *core);
void anp_note_call_time(anp_core *core, const anp_slot *call); /* it has just succeeded */
void anp_time_lease_call(anp_core *core, anp_slot *lease, anp_job_kind kind);
void anp_stop_timing_lease(anp_core *core, anp_slot *lease); /* if it is being timed */

/* resets.c. Each takes a lease that is marked as resetting. */
void anp_time_reset(anp_core *core, anp_slot *lease); /* if callback_timeout is a number */
void anp_queue_reset(anp_core *core, anp_slot *lease);
void anp_begin_queued_reset(anp_core *core, anp_ticket *worker, anp_job *job);

/* inline_jobs.c */
/* Gives a queued job to the ticket's caller, if that runs such jobs. Returns whether it did. */
bool anp_give_job_to_caller(anp_core *core, anp_ticket *ticket, anp_slot *slot);
void anp_give_job_to_workers(anp_core *core, anp_ticket *ticket); /* one that it has not taken */
anp_slot *anp_return_from_job(anp_ticket *ticket);

/* jobs.c */
/* For a key that has the room. Returns the new slot, or NULL if the key must first be admitted, or
 * if the core now lacks_memory. Unless it is 'in_line', the create is for no waiter. */
anp_slot *anp_start_create(anp_core *core, anp_key *key, bool in_line);
void anp_start_check(anp_core *core, anp_slot *slot, anp_check_kind kind);
void anp_job_run(anp_core *core, anp_ticket *ticket, anp_slot *slot, anp_job *job); /* this one */
void anp_job_begin(anp_core *core, anp_ticket *ticket, anp_job *job); /* the next, for a worker */

/* checks.c */
void anp_check_passed(anp_core *core, anp_slot *slot);
/* Each of these leaves the slot as it is. */
void anp_check_failed(anp_core *core, anp_slot *slot, const anp_outcome *outcome);
void anp_doubt_the_others(anp_core *core, const anp_slot *slot);
bool anp_recheck_a_resource(anp_core *core); /* one step; false if there is none */

/* retirement.c */
void anp_retire(anp_core *core, anp_slot *slot, anypool_reason reason);
void anp_count_destroyed(anp_core *core, const anp_slot *slot);
void anp_free_slot(anp_core *core, anp_slot *slot);

/* rests.c */
void anp_rest(anp_core *core, anp_key *key, int64_t span); /* never shortens a rest */
void anp_end_rest(anp_core *core, anp_key *key);           /* if it has one */
bool anp_end_a_due_rest(anp_core *core);                   /* one step, while some key rests */
/* In seconds: 0 if it is not resting, and INFINITY if it rests for good. */
double anp_rest_left(const anp_core *core, const anp_key *key);

static inline anp_key *anp_resting_key(anp_entry *entry)
{
    return ANP_CONTAINER(entry, anp_key, rest_entry);
}

/* key_review.c. It may forget the key. */
void anp_key_review(anp_core *core, anp_key *key, bool in_full);

/* leases.c */
/* Whether 'spread' puts an idle resource before the lent ones. A withheld one does not count. */
bool anp_spreads_to_idle(const anp_core *core, const anp_key *key);
/* The resource that is next to be lent, if it can be as it is. Otherwise NULL. */
anp_slot *anp_ready_slot(anp_core *core, anp_key *key);
anp_slot *anp_any_ready_slot(anp_core *core, anp_key *key); /* the same, whatever 'spread' says */
anp_slot *anp_lend(anp_core *core, anp_slot *slot, uint64_t caller); /* NULL if out of memory */
anypool_lease anp_hand_out(anp_core *core, anp_slot *lease);
void anp_report_leak(anp_core *core, anp_slot *lease, bool dropped);
void anp_note_spoiled(anp_core *core, anp_slot *lease, const char *error_class);

/* cache.c */
void anp_cache_init(anp_core *core); /* needs no lock */
/* Whether a resource that has just been returned may be lent again without the lock. */
bool anp_cache_admits(anp_core *core, const anp_slot *slot);
bool anp_cache_put(anp_core *core, anp_slot *slot); /* false if no entry or no use is left for it */
void anp_cache_remove(anp_core *core, anp_slot *slot);
/* Makes one of the key's cached resources idle. False if none is free. */
bool anp_cache_yield_free_slot(anp_core *core, const anp_key *key);
void anp_cache_expire(anp_core *core); /* clears it if the tick has changed */
void anp_cache_clear_now(anp_core *core);

static inline void anp_cache_clear(anp_core *core)
{
    if (core->counts.states[ANP_CACHED] > 0) {
        anp_cache_clear_now(core);
    }
}

/* waiters.c */
void anp_waiter_join(anp_core *core, anp_ticket *ticket, const anp_request *request);
/* To the queue of another key, with the same turn. It must have no inline job. */
void anp_waiter_move(anp_core *core, anp_ticket *ticket, anp_key *key);
void anp_waiter_enter_queue(anp_core *core, anp_ticket *ticket, int64_t turn); /* of its key */
bool anp_waiter_admit(anp_core *core, anp_ticket *ticket); /* false if max_waiters rejects it */
bool anp_waiter_grant(anp_core *core, anp_slot *slot);
void anp_waiter_fail(anp_core *core, anp_ticket *ticket, anypool_status status,
                     const anypool_error *cause);
void anp_waiter_set_deadline(anp_core *core, anp_ticket *ticket, int64_t deadline);
void anp_waiter_expire(anp_core *core, anp_ticket *ticket);
bool anp_waiter_yields(anp_core *core);

/* returns.c */
/* For a resource that has just been created, checked or returned: lends it, makes it idle, or
 * retires it. */
void anp_find_use(anp_core *core, anp_slot *slot);
bool anp_lease_clear(anp_core *core, anp_slot *lease, uint64_t id, bool resetting);
/* For a lease that has just been cleared. True if the resource was cached, and so no dispatch is
 * needed. */
bool anp_lease_return(anp_core *core, anp_slot *lease, anp_ending ending,
                      const anypool_error *error);
void anp_grant_take_back(anp_core *core, anp_slot *lease);
bool anp_take_back_if_resting(anp_core *core, anp_ticket *ticket); /* whether it did */
bool anp_abandon_lease(anp_core *core);                            /* false if there is none */

/* outcomes.c */
void anp_job_end(anp_core *core, anp_ticket *ticket, const anp_outcome *outcome);
void anp_create_at_once(anp_core *core, anp_slot *slot); /* with ANP_HAS_NO_CREATE */
void anp_write_off(anp_core *core, anp_slot *call, int64_t limit);

/* slow_calls.c */
void anp_calls_init(anp_core *core);

/* pass.c */
void anp_pass_init(anp_core *core);
void anp_pass_begin(anp_core *core);
bool anp_pass_begin_if_due(anp_core *core);
bool anp_pass_can_continue(const anp_core *core);
void anp_pass_schedule(anp_core *core);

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
bool anp_spawn_begin(anp_worker_group *group); /* false if no worker is wanted */
void anp_spawn_fail(anp_core *core, anp_worker_group *group, const anypool_error *error);

/* control.c. Those that return a bool take one step, and return false if none was left to take. */
void anp_cancel_create(anp_core *core, anp_slot *slot); /* one that no worker has taken */
bool anp_shrink(anp_core *core);
void anp_end_backoffs_of(anp_core *core, anp_key *key);
bool anp_end_a_backoff(anp_core *core);
bool anp_fail_a_waiter(anp_core *core);
bool anp_clear_a_keys_limits(anp_core *core);
/* Retires a resource now if it awaits a borrower, and otherwise once it is free. */
void anp_withdraw(anp_core *core, anp_slot *slot, anypool_reason reason);
void anp_invalidate_slot(anp_core *core, anp_slot *slot);
void anp_check_if_idle(anp_core *core, anp_slot *slot);
void anp_clear_lifetime(anp_core *core, anp_slot *slot);

/* dispatch.c */
void anp_dispatch(anp_core *core);
void anp_wakeups_review(anp_core *core); /* signals the host's descriptor if it has work */

#endif
