/* The model layer: the pool's structs, and the operations that keep each of them consistent.
 *
 * Every function that takes a core needs its lock held, unless its comment says otherwise. */
#ifndef ANP_MODEL_H
#define ANP_MODEL_H

#include "hooks.h"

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
/* Drains a resource: it takes no new borrower, and goes when its borrowers or its job are done. */
void anp_slot_retire_when_free(anp_core *core, anp_slot *slot, anypool_reason reason);
void anp_slot_unassign(anp_core *core, anp_slot *creation); /* from its waiter, if it has one */
void anp_slot_set_placeless(anp_core *core, anp_slot *slot, bool placeless);
void anp_slot_await(anp_core *core, anp_slot *slot);
void anp_recheck_from(anp_core *core, anp_key *key, anp_link *idle); /* NULL ends the recheck */
void anp_slots_free(anp_core *core);

/* keys.c */
anp_key *anp_key_find(anp_core *core, const anp_key_name *name); /* a NULL name: the sole key */
uint64_t anp_key_name_hash(const anp_core *core, const anp_key_name *name); /* needs no lock */
anp_key *anp_key_find_hashed(anp_core *core, const anp_key_name *name, uint64_t hash);
anp_key *anp_key_add(anp_core *core, anp_key_name *name); /* NULL if out of memory */
void anp_key_set_limits(anp_core *core, anp_key *key, uint32_t floor, uint32_t cap);
void anp_key_forget(anp_core *core, anp_key *key);
void anp_key_end_event(anp_core *core, anp_key *key); /* the key may be NULL */
void *anp_keys_take_tag(anp_core *core);              /* a forgotten key's, or NULL */
void anp_keys_free(anp_core *core);

/* backoff.c */
int64_t anp_next_pause(anp_core *core, int64_t *delay); /* doubles it, and returns when it ends */
void anp_backoff_reset(anp_core *core, anp_key *key);
void anp_backoff_fail(anp_core *core, anp_key *key, const anypool_error *error);
void anp_backoff_make_permanent(anp_core *core, anp_key *key); /* after anp_backoff_fail */
/* False if the create is a routine retry, which an evict call does not wait for. */
bool anp_backoff_note_create(anp_core *core, anp_key *key);
void anp_backoff_skip_pause(anp_key *key);
int64_t anp_backoff_ends(const anp_key *key);    /* when the next create may start */
int64_t anp_backoff_expires(const anp_key *key); /* when an unused key may be forgotten */
void anp_refills_reset(anp_core *core, anp_key *key);
/* For a resource that has failed its first check. True if refills have just begun to back off. */
bool anp_refills_fail(anp_core *core, const anp_slot *slot);

/* counts.c */
void anp_count_wait(anp_core *core, anp_key *key, int64_t span);
void anp_count_peak(anp_counts *counts);
void anp_count_leases(anp_core *core, anp_key *key, uint64_t leases);
/* For a cached lease that its caller never got. No total may fall, so the next is not counted. */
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

/* timers.c. Times are real time, and ANYPOOL_NEVER stops a timer. */
void anp_timer_set(anp_core *core, anp_timer *timer, int64_t time);
void anp_wake_evictor_by(anp_core *core, int64_t time);

static inline int64_t anp_timer_time(const anp_core *core, const anp_timer *timer)
{
    return anp_sorted_has(&core->timers, &timer->entry) ? timer->entry.order : ANYPOOL_NEVER;
}

/* Only ever brings the timer forward, which is usually no work. So it may fire early, and whatever
 * needs it must then set it again. */
static inline void anp_timer_by(anp_core *core, anp_timer *timer, int64_t time)
{
    if (time < anp_timer_time(core, timer)) {
        anp_timer_set(core, timer, time);
    }
}

/* For a step of dispatch that waits for a time. It asks again at each dispatch until then. */
static inline void anp_dispatch_at(anp_core *core, int64_t time)
{
    if (core->now < time) {
        anp_timer_by(core, &core->dispatch_timer, time);
    }
}

/* The same for the review of a key. */
static inline void anp_review_again_at(const anp_core *core, anp_review *review, int64_t time)
{
    review->again_at = core->now < time ? anp_min(review->again_at, time) : review->again_at;
}

/* A manual clock needs no timer, since advancing it dispatches. */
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
