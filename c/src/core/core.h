/* The calls between the core's files.
 *
 * They expect the lock held, and nothing calls out while it is. A change is bracketed by anp_enter,
 * which empties the seats so that no slot is SEATED and the counts are exact, and anp_leave, which
 * runs the dispatch step. */
#ifndef ANP_CORE_H
#define ANP_CORE_H

#include "state.h"

/* core.c */
void anp_lock(anp_core *core); /* also reads the clocks */
void anp_unlock(anp_core *core);
void anp_enter(anp_core *core);
void anp_leave(anp_core *core);
void anp_read_clocks(anp_core *core);
anypool_status anp_start(anp_core *core, anypool_error *error);
uint64_t anp_random(anp_core *core);

/* options.c */
bool anp_configure(anp_config *config, const anypool_options *options, unsigned traits,
                   anypool_error *error);
bool anp_sizes_are_valid(int64_t min_idle, int64_t max_size, unsigned traits, anypool_error *error);

/* keys.c */
anp_key *anp_key_find(anp_core *core, const anp_key_name *name); /* a NULL name: the sole key */
anp_key *anp_key_add(anp_core *core, anp_key_name *name);        /* NULL if out of memory */
void anp_key_forget(anp_core *core, anp_key *key);
void anp_keys_free(anp_core *core);

/* demand.c */
void anp_demand_review(anp_core *core, anp_key *key); /* may forget the key */
void anp_demand_resume(anp_core *core);
int64_t anp_demand_alarm(const anp_core *core);
anp_key *anp_next_in_line(const anp_core *core);
/* How many places keys want that only another key's resource can give up. */
int64_t anp_places_short(const anp_core *core);
/* Those that other keys want, if the first is for a waiter older than any of this key's; or 0. */
int64_t anp_places_owed(const anp_core *core, const anp_key *key);
/* Whether the key's newest waiter is one more than max_waiters allows. */
bool anp_queue_overflows(const anp_core *core, const anp_key *key);

/* slots.c */
anp_slot *anp_slot_new(anp_core *core); /* FREE; NULL if out of memory */
void anp_slot_move(anp_core *core, anp_slot *slot, anp_state state, anp_list *list);
void anp_slot_make_idle(anp_core *core, anp_slot *slot);
void anp_slot_restore_idle(anp_core *core, anp_slot *slot);
void anp_slot_review_duty(anp_core *core, anp_slot *slot);
void anp_doom(anp_core *core, anp_slot *slot, anypool_reason reason); /* to go once it is free */
void anp_slot_await(anp_core *core, anp_slot *slot);
void anp_slots_free(anp_core *core);

/* seats.c */
void anp_seat(anp_core *core, anp_slot *slot);
void anp_unseat(anp_core *core, anp_slot *slot);
void anp_unseat_own(anp_core *core);
void anp_unseat_all(anp_core *core);
void anp_unseat_lapsed(anp_core *core);
/* The evictor's part: it empties every seat, and ends a patrol that no tick has prolonged. */
void anp_seats_age(anp_core *core);
int64_t anp_seats_alarm(const anp_core *core);
bool anp_seats_search(anp_core *core, uint64_t caller, anypool_lease *lease);

/* leases.c */
anp_slot *anp_ready_slot(anp_core *core, anp_key *key); /* one that can be lent as it is */
anp_slot *anp_lend(anp_core *core, anp_slot *slot, uint64_t caller); /* NULL if out of memory */
anypool_lease anp_hand_out(anp_core *core, anp_slot *lease);
uint64_t anp_lease_id(const anp_slot *lease);

/* returns.c */
void anp_take_back(anp_core *core, anp_slot *lease);
void anp_leases_abandon(anp_core *core); /* nothing waits for them any more */

/* fitness.c */
void anp_trust(anp_core *core, anp_slot *slot);
bool anp_needs_check(const anp_core *core, const anp_slot *slot);
anypool_reason anp_wear(const anp_core *core, const anp_slot *slot); /* why it takes no borrower */
anypool_reason anp_reason_to_retire(const anp_core *core, const anp_slot *slot); /* a free one */
void anp_offer(anp_core *core, anp_slot *slot);

/* shares.c */
anp_slot *anp_share_add(anp_core *core, anp_slot *slot);     /* NULL if out of memory */
anp_slot *anp_share_remove(anp_core *core, anp_slot *share); /* returns the resource's slot */
bool anp_share_must_reset(anp_core *core, anp_slot *share);  /* if so, nobody joins meanwhile */
anp_slot *anp_joinable(anp_core *core, anp_key *key);
/* Opens one resource that need no longer make way. False if there is none. */
bool anp_shares_reopen(anp_core *core);
void anp_shares_fit(anp_core *core);

/* tickets.c */
void anp_ticket_move(anp_ticket *ticket, anp_list *list);
void anp_ticket_end(anp_core *core, anp_ticket *ticket, anypool_status status);
void anp_ticket_fail(anp_core *core, anp_ticket *ticket, anypool_status status,
                     const anypool_error *cause);
void anp_ticket_sleep(anp_core *core, anp_ticket *ticket, int64_t deadline);
/* Takes the lock itself: the whole of a wait, for a thread that may block in C. */
anypool_status anp_block(anp_core *core, anp_wait wait, anp_key_name *name, int64_t timeout_ms,
                         anypool_lease *lease, anypool_error *error);

/* waiters.c */
void anp_waiter_join(anp_core *core, anp_ticket *waiter, bool impatient);
void anp_waiter_leave(anp_core *core, anp_ticket *waiter);
void anp_waiter_expire(anp_core *core, anp_ticket *waiter);
bool anp_waiter_grant(anp_core *core, anp_slot *slot);
int64_t anp_unserved_count(const anp_core *core, const anp_key *key);
anp_ticket *anp_unserved_waiter(const anp_core *core, const anp_key *key);
bool anp_waiter_yields(anp_core *core);

/* watchers.c */
void anp_watcher_join(anp_core *core, anp_ticket *watcher);
void anp_watcher_expire(anp_core *core, anp_ticket *watcher);
void anp_watchers_review(anp_core *core);
void anp_watchers_fail(anp_core *core, anp_wait wait, anypool_status status,
                       const anypool_error *cause);

/* dispatch.c */
void anp_dispatch(anp_core *core);

/* jobs.c */
void anp_start_creation(anp_core *core, anp_slot *slot, anp_key *key);
void anp_start_check(anp_core *core, anp_slot *slot, bool keepalive);
void anp_retire(anp_core *core, anp_slot *slot, anypool_reason reason);
void anp_part_from_waiter(anp_core *core, anp_slot *creation);
uint32_t anp_jobs_ready(const anp_core *core);
uint32_t anp_jobs_left(const anp_core *core); /* queued or running, and not written off */
void anp_pace_destroys(anp_core *core, const anp_slot *destroyed);
void anp_job_begin(anp_core *core, anp_ticket *worker, anp_job *job);
void anp_jobs_age(anp_core *core);
int64_t anp_jobs_alarm(const anp_core *core);
anp_slot *anp_oldest_job(const anp_core *core);
const char *anp_callback_name(const anp_slot *slot);

/* outcomes.c */
void anp_job_end(anp_core *core, anp_ticket *worker, void *made, const anypool_error *failure);
void anp_job_write_off(anp_core *core, anp_slot *slot);
void anp_destroyed(anp_core *core, anp_slot *slot);

/* backoff.c */
void anp_backoff_reset(anp_core *core, anp_key *key);
void anp_backoff_fail(anp_core *core, anp_key *key, const anypool_error *error);
int64_t anp_backoff_ends(const anp_key *key);
int64_t anp_backoff_lapses(const anp_key *key);
bool anp_backoff_note_creation(anp_core *core, anp_key *key);
void anp_backoff_cut_short(anp_core *core);
bool anp_fails_fast(const anp_core *core, const anp_key *key);

/* crew.c */
void anp_worker_join(anp_core *core, anp_ticket *worker);
void anp_worker_leave(anp_core *core, anp_ticket *worker);
int anp_worker_next(anp_core *core, anp_ticket *worker, anp_job *job);
void anp_release_maker(anp_core *core, anp_slot *slot);
void anp_crew_review(anp_core *core);
int64_t anp_crew_alarm(const anp_core *core);
bool anp_crew_begin_hire(anp_core *core);
void anp_crew_hire_failed(anp_core *core, const anypool_error *error);

/* eviction.c */
anypool_reason anp_expiry(const anp_core *core, const anp_slot *slot);
void anp_pass_begin(anp_core *core);
bool anp_pass_begin_if_due(anp_core *core);
bool anp_pass_can_go_on(const anp_core *core);
void anp_pass_go_on(anp_core *core);

/* evictor.c */
int anp_evictor_start(anp_core *core);
void anp_evictor_review(anp_core *core);
void anp_evictor_join(anp_core *core); /* takes the lock itself */

/* events.c */
anp_event *anp_emit(anp_core *core, anypool_event_kind kind, const anypool_error *cause,
                    const char *format, ...) __attribute__((format(printf, 4, 5)));
void anp_emit_report(anp_core *core, anypool_event_kind kind, const anypool_error *cause,
                     const anp_report *report);
bool anp_event_is_ready(const anp_core *core);
void anp_event_begin(anp_core *core, anp_ticket *worker, anp_event *event);
void anp_event_end(anp_core *core);
void anp_events_free(anp_core *core);

/* messenger.c */
void anp_messenger_join(anp_core *core, anp_ticket *messenger);
void anp_messenger_leave(anp_core *core, anp_ticket *messenger);
void anp_messenger_next(anp_core *core, anp_ticket *messenger, anp_job *job);
void anp_messenger_review(anp_core *core);

/* explain.c */
void anp_explain_failure(const anp_core *core, anypool_status status, const anypool_error *cause,
                         anypool_error *error);
void anp_explain_timeout(const anp_core *core, anp_ticket *ticket);
void anp_explain_rejection(const anp_core *core, anp_ticket *waiter);
void anp_report_leak(anp_core *core, anp_slot *slot, bool dropped);
void anp_name_holder(const anp_report *report, anypool_error *named); /* without the lock */

/* stats.c */
void anp_count_wait(anp_core *core, anp_key *key, int64_t span);
void anp_note_size(anp_tally *tally);

/* bell.c */
void anp_wake(anp_core *core, anp_ticket *ticket);
void anp_bell_review(anp_core *core);

#endif
