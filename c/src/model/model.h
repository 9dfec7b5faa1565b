/* The model layer: the pool's structs, and the operations that keep each of them consistent.
 *
 * Every function that takes a core needs its lock held, unless its comment says otherwise. */
#ifndef ANP_MODEL_H
#define ANP_MODEL_H

#include "core.h"

/* options.c */
bool anp_configure(anp_config *config, const anypool_options *options, anp_host_options host,
                   anypool_error *error);
bool anp_sizes_are_valid(anp_sizes sizes, anp_host_options host, anypool_error *error);

/* slots.c */
anp_slot *anp_slot_new(anp_core *core);               /* a FREE slot; NULL if out of memory */
void anp_slot_join_key(anp_slot *slot, anp_key *key); /* until it is FREE again */
void anp_slot_move(anp_core *core, anp_slot *slot, anp_state state, anp_list *list);
void anp_slot_make_idle(anp_core *core, anp_slot *slot);
void anp_slot_restore_idle(anp_core *core, anp_slot *slot); /* after a check */
void anp_slot_trust(anp_core *core, anp_slot *slot);        /* it has just been seen to work */
void anp_slot_retire_when_free(anp_core *core, anp_slot *slot, anypool_reason reason);
void anp_slot_unassign(anp_core *core, anp_slot *creation); /* from its waiter, if it has one */
void anp_slot_set_surge(anp_core *core, anp_slot *slot, bool surge);
void anp_slot_await(anp_core *core, anp_slot *slot);
void anp_recheck_from(anp_core *core, anp_key *key, anp_link *idle); /* NULL ends the recheck */
void anp_slots_free(anp_core *core);

/* succession.c. A slot has at most one of these: a forecast, being due, or a partner. */
void anp_succession_forecast(anp_core *core, anp_slot *slot, int64_t start_at);
void anp_succession_mark_due(anp_core *core, anp_slot *slot);
void anp_succession_withdraw(anp_core *core, anp_slot *slot); /* ends either of those two */
void anp_succession_pair(anp_core *core, anp_slot *predecessor, anp_slot *successor);
void anp_succession_unpair(anp_core *core, anp_slot *slot);
void anp_succession_note_state(anp_core *core, anp_slot *slot);

/* keys.c */
anp_key *anp_key_find(anp_core *core, const anp_key_name *name); /* a NULL name: the sole key */
uint64_t anp_key_name_hash(const anp_core *core, const anp_key_name *name); /* needs no lock */
anp_key *anp_key_find_hashed(anp_core *core, const anp_key_name *name, uint64_t hash);
/* In no table yet. 'name' is NULL for the sole key. Needs no lock. NULL if out of memory. */
anp_key *anp_key_new(const anp_config *config, const anp_key_name *name);
anp_key *anp_key_add(anp_core *core, anp_key_name *name); /* NULL if out of memory */
void anp_key_set_limits(anp_core *core, anp_key *key, uint32_t floor, uint32_t cap);
void anp_key_forget(anp_core *core, anp_key *key);
void anp_key_end_event(anp_core *core, anp_key *key); /* the key may be NULL */
void *anp_keys_take_tag(anp_core *core);              /* a forgotten key's, or NULL */
void anp_keys_free(anp_core *core);

/* permits.c. For a pool with a global cap. */
void anp_permits_list(anp_core *core, anp_key *key);
void anp_permits_unlist(anp_core *core, anp_key *key);
void anp_permits_set_state(anp_core *core, anp_key *key, anp_permit_state state,
                           bool for_successor);
void anp_permits_publish_by(anp_core *core, int64_t time); /* has an exchange made by then */
void anp_permits_flush(anp_core *core); /* has one made now, and a close waits for it */

/* backoff.c */
void anp_backoff_reset(anp_core *core, anp_key *key);
void anp_backoff_fail(anp_core *core, anp_key *key, const anypool_error *error);
void anp_backoff_make_permanent(anp_core *core, anp_key *key); /* after anp_backoff_fail */
/* False if the create is a routine retry, which an evict call does not wait for. */
bool anp_backoff_note_create(anp_core *core, anp_key *key);
void anp_backoff_skip_pause(anp_key *key);
int64_t anp_backoff_ends(const anp_key *key);   /* when the next create may start */
int64_t anp_backoff_lapses(const anp_key *key); /* when an unused key may be forgotten */
void anp_refills_reset(anp_core *core, anp_key *key);
/* For a resource that has failed its first check. True if refills have just begun to back off. */
bool anp_refills_fail(anp_core *core, const anp_slot *slot);

/* counts.c */
void anp_count_wait(anp_core *core, anp_key *key, int64_t span);
void anp_count_peak(anp_counts *counts);
void anp_count_leases(anp_core *core, anp_key *key, uint64_t leases);
/* For a lease from a seat that its caller never got. No total falls: a later lease goes uncounted.
 */
void anp_uncount_lease(anp_core *core, anp_key *key);
/* Returns the wait time in seconds. */
double anp_counts_read(const anp_counts *counts, anypool_stats *stats);

/* events.c. anp_emit returns the event, for the caller to add to, or NULL if it is not queued. */
anp_event *anp_emit(anp_core *core, anypool_event_kind kind, anp_key *key,
                    const anypool_error *cause, const char *format, ...) ANP_PRINTF(5, 6);
void anp_emit_report(anp_core *core, anypool_event_kind kind, anp_key *key,
                     const anypool_error *cause, const anp_report *report);
bool anp_event_is_ready(const anp_core *core);
anp_key *anp_event_begin(anp_core *core, anp_ticket *worker, anp_event *event); /* or NULL */
void anp_event_end(anp_core *core);
void anp_events_free(anp_core *core);

void anp_wake_evictor_by(anp_core *core, int64_t time);
void anp_timer_set(anp_core *core, anp_timer *timer, int64_t time);
static inline int64_t anp_timer_time(const anp_core *core, const anp_timer *timer)
{
    return anp_sorted_has(&core->timers, &timer->entry) ? timer->entry.order : ANYPOOL_NEVER;
}
static inline void anp_timer_by(anp_core *core, anp_timer *timer, int64_t time)
{
    if (time < anp_timer_time(core, timer)) {
        anp_timer_set(core, timer, time);
    }
}
static inline void anp_dispatch_at(anp_core *core, int64_t time)
{
    if (core->now < time) {
        anp_timer_by(core, &core->dispatch_timer, time);
    }
}
static inline int64_t anp_in_real_time(const anp_core *core, int64_t pool_time)
{
    return core->config.clock || pool_time == ANYPOOL_NEVER ? ANYPOOL_NEVER
                                                            : pool_time - core->suspended;
}

/* tickets.c */
void anp_ticket_move(anp_ticket *ticket, anp_list *list);
void anp_ticket_end(anp_core *core, anp_ticket *ticket, anypool_status status);
void anp_ticket_wake(anp_core *core, anp_ticket *ticket);
void *anp_ticket_take_waker(anp_core *core, anp_ticket *ticket);

#endif
