/* The queue of callers who wait for a lease. */
#include "core.h"

/* How long the oldest waiter may let others take what was returned. Handing a resource to a thread
 * that is asleep costs two context switches; without this slack, a busy pool pays that at every
 * lease. Waking a task costs no switch, so a task never yields. */
#define YIELD_FOR ANP_MILLISECOND

/* Jobs whose result will go to whichever waiter is oldest by then. */
static uint32_t shared_jobs(const anp_core *core)
{
    return core->duties[ANP_DUTY_SPARE_CREATION] + core->duties[ANP_DUTY_CHECK] +
           core->duties[ANP_DUTY_KEEPALIVE];
}

static int64_t unserved_count(const anp_core *core)
{
    return (int64_t)core->waiters.count - core->duties[ANP_DUTY_OWN_CREATION] - shared_jobs(core);
}

/* The oldest waiter that no job is serving. The walk is as long as the list of jobs at most. */
anp_ticket *anp_unserved_waiter(anp_core *core)
{
    if (unserved_count(core) <= 0) {
        return NULL;
    }
    uint32_t served = shared_jobs(core);
    anp_ticket *waiter = anp_ticket_of(core->waiters.first);
    while (waiter->slot || served-- > 0) {
        waiter = anp_ticket_of(waiter->link.next);
    }
    return waiter;
}

/* A waiter for whom there is a place, or is about to be, is not queueing for a full pool. But while
 * creations fail, an empty place promises nothing. */
static bool queue_is_over_limit(const anp_core *core)
{
    int64_t room = 0;
    if (!core->backoff.delay) {
        room = (int64_t)core->config.max_size - anp_size(core) + core->doomed.count +
               core->duties[ANP_DUTY_DESTROY];
    }
    return unserved_count(core) - (room > 0 ? room : 0) > core->config.max_waiters;
}

void anp_waiter_join(anp_core *core, anp_ticket *waiter, bool impatient)
{
    anp_slot *ready = core->waiters.first ? NULL : anp_ready_idle(core);
    anp_ticket_move(waiter, &core->waiters);
    if (ready) {
        anp_waiter_grant(core, ready);
    }
    anp_dispatch(core);
    if (waiter->status != ANP_PENDING || impatient) {
        return;
    }
    if (queue_is_over_limit(core)) {
        core->totals.rejected++;
        anp_ticket_fail(core, waiter, ANYPOOL_TOO_MANY_WAITERS, NULL);
    } else {
        waiter->waited = true;
    }
}

void anp_waiter_leave(anp_core *core, anp_ticket *waiter)
{
    if (waiter->slot) {
        anp_part_from_waiter(core, waiter->slot);
    }
    if (waiter->waited) {
        anp_count_wait(core, core->now - waiter->since);
    }
}

void anp_waiter_grant(anp_core *core, anp_slot *slot)
{
    anp_ticket *waiter = anp_ticket_of(core->waiters.first);
    anp_ticket_end(core, waiter, ANYPOOL_OK);
    anp_lend(core, slot, waiter->caller);
    waiter->slot = slot;
}

void anp_waiter_expire(anp_core *core, anp_ticket *waiter)
{
    /* It was holding out for the check of a warmer resource. Now any will do. */
    anp_slot *ready;
    while (waiter->status == ANP_PENDING && (ready = anp_ready_idle(core)) != NULL) {
        anp_waiter_grant(core, ready);
    }
    if (waiter->status != ANP_PENDING) {
        return;
    }
    anp_ticket_end(core, waiter, ANYPOOL_TIMEOUT);
    anp_explain_timeout(core, waiter);
    core->totals.timeouts++;
    anp_emit_report(core, ANYPOOL_EVENT_TIMEOUT, core->backoff.delay ? &core->backoff.error : NULL,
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
        core->now - oldest->since >= YIELD_FOR || core->duties[ANP_DUTY_CHECK] > 0) {
        return false;
    }
    anp_wake(core, oldest);
    return true;
}
