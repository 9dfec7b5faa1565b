/* The queue of callers who wait for a lease. Each is also in its own key's queue. */
#include "core.h"
#include "text.h"

/* How long the oldest waiter may let others take what was returned. Handing a resource to a thread
 * that is asleep costs two context switches; without this slack, a busy pool pays that at every
 * lease. Waking a task costs no switch, so a task never yields. */
#define YIELD_FOR ANP_MILLISECOND

/* How many waiters the key's jobs will serve, beyond those that they were started for. */
static int64_t served_by_any_job(const anp_core *core, const anp_key *key)
{
    const uint32_t *duties = key->tally.duties;
    int64_t jobs = (int64_t)duties[ANP_DUTY_OWN_CREATION] + duties[ANP_DUTY_SPARE_CREATION] +
                   duties[ANP_DUTY_CHECK] + duties[ANP_DUTY_KEEPALIVE];
    return (jobs * core->config.borrowers_each) - duties[ANP_DUTY_OWN_CREATION];
}

int64_t anp_unserved_count(const anp_core *core, const anp_key *key)
{
    const uint32_t *duties = key->tally.duties;
    return (int64_t)key->waiters.count - duties[ANP_DUTY_OWN_CREATION] -
           duties[ANP_DUTY_SLOW_CREATION] - served_by_any_job(core, key);
}

/* The oldest waiter that no job is serving. The walk passes only those that one is. */
anp_ticket *anp_unserved_waiter(const anp_core *core, const anp_key *key)
{
    if (anp_unserved_count(core, key) <= 0) {
        return NULL;
    }
    int64_t served = served_by_any_job(core, key);
    anp_ticket *waiter = anp_first_waiter(key);
    while (waiter->slot || served-- > 0) {
        waiter = ANP_OWNER(waiter->key_link.next, anp_ticket, key_link);
    }
    return waiter;
}

void anp_waiter_join(anp_core *core, anp_ticket *waiter, bool impatient)
{
    anp_key *key = waiter->key;
    anp_slot *ready = key->waiters.first ? NULL : anp_ready_slot(core, key);
    waiter->turn = ++core->last_turn;
    anp_ticket_move(waiter, &core->waiters);
    anp_list_append(&key->waiters, &waiter->key_link);
    anp_key_touch(core, key);
    if (ready) {
        anp_waiter_grant(core, ready);
    }
    anp_dispatch(core);
    if (waiter->status != ANP_PENDING || impatient) {
        return;
    }
    if (anp_queue_overflows(core, key)) {
        ANP_COUNT(core, key, rejected);
        anp_ticket_end(core, waiter, ANYPOOL_TOO_MANY_WAITERS);
        anp_explain_rejection(core, waiter);
        anp_dispatch(core);
    } else {
        waiter->waited = true;
    }
}

void anp_waiter_leave(anp_core *core, anp_ticket *waiter)
{
    anp_list_remove(&waiter->key->waiters, &waiter->key_link);
    anp_key_touch(core, waiter->key);
    if (waiter->slot) {
        anp_part_from_waiter(core, waiter->slot);
    }
    if (waiter->waited) {
        anp_count_wait(core, waiter->key, core->now - waiter->since);
    }
}

/* To the oldest waiter of the slot's key. False if memory is short: that waiter has then failed. */
bool anp_waiter_grant(anp_core *core, anp_slot *slot)
{
    anp_ticket *waiter = anp_first_waiter(slot->key);
    anp_slot *lease = anp_lend(core, slot, waiter->caller);
    if (!lease) {
        anp_ticket_fail(core, waiter, ANYPOOL_NO_MEMORY, &anp_out_of_memory);
        return false;
    }
    anp_ticket_end(core, waiter, ANYPOOL_OK);
    waiter->slot = lease;
    return true;
}

void anp_waiter_expire(anp_core *core, anp_ticket *waiter)
{
    anp_key *key = waiter->key;
    /* It was holding out for the check of a warmer resource. Now any will do. */
    anp_slot *ready;
    while (waiter->status == ANP_PENDING && (ready = anp_ready_slot(core, key)) != NULL) {
        anp_waiter_grant(core, ready);
    }
    if (waiter->status != ANP_PENDING) {
        return;
    }
    anp_ticket_end(core, waiter, ANYPOOL_TIMEOUT);
    anp_explain_timeout(core, waiter);
    ANP_COUNT(core, key, timeouts);
    anp_emit_report(core, ANYPOOL_EVENT_TIMEOUT, key->backoff.delay ? &key->backoff.error : NULL,
                    &waiter->report);
}

/* Whether a returned resource may be seated although somebody waits. If so, the oldest waiter is
 * woken to come for it: its poll empties the seats and dispatches, and that is what keeps a seat
 * from hiding a resource from the queue. A waiter that is holding out for a check would not take
 * it, and so must be handed it. */
bool anp_waiter_yields(anp_core *core)
{
    anp_ticket *oldest = anp_ticket_of(core->waiters.first);
    if (anp_has(core, ANP_HAS_TASKS) || oldest->overtaken ||
        core->now - oldest->since >= YIELD_FOR || core->all.duties[ANP_DUTY_CHECK] > 0) {
        return false;
    }
    anp_wake(core, oldest);
    return true;
}
