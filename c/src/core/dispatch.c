/* The step that follows every change: serve the oldest waiter, else start a job. It looks only at
 * the present state, so running it once more is always safe, and no change needs to know whom it
 * might help. */
#include "core.h"
#include "text.h"

/* A waiter holds out for a check that is under way, so that the warmest resource stays the one in
 * use. It does not hold out for a creation. */
static void serve_from_idle(anp_core *core)
{
    while (core->waiters.count > core->duties[ANP_DUTY_CHECK] && core->idle.last) {
        anp_slot *slot = anp_slot_of(core->idle.last);
        anypool_reason expiry = anp_expiry(core, slot);
        if (expiry != ANYPOOL_REASON_NONE) {
            anp_retire(core, slot, expiry);
        } else if (anp_needs_check(core, slot)) {
            anp_start_check(core, slot, false);
        } else {
            anp_waiter_grant(core, slot);
        }
    }
}

static void fail_unserved(anp_core *core, anypool_status status, const anypool_error *cause)
{
    anp_ticket *waiter;
    while ((waiter = anp_unserved_waiter(core)) != NULL) {
        anp_ticket_fail(core, waiter, status, cause);
    }
}

static void fail_for_want_of_memory(anp_core *core)
{
    anypool_error cause;
    anp_say(&cause, "out of memory");
    fail_unserved(core, ANYPOOL_NO_MEMORY, &cause);
    if (anp_held(core) < core->config.min_idle) {
        anp_watchers_fail(core, ANP_WAIT_READY, ANYPOOL_NO_MEMORY, &cause);
        anp_watchers_fail(core, ANP_WAIT_PASS, ANYPOOL_NO_MEMORY, &cause);
        anp_watchers_fail(core, ANP_WAIT_DUE_PASS, ANYPOOL_NO_MEMORY, &cause);
        core->creation_due = core->now + ANP_RETRY_AFTER;
    }
}

static void start_creations(anp_core *core)
{
    while (anp_size(core) < core->config.max_size &&
           core->count[ANP_CREATING] < core->config.max_creating) {
        anp_ticket *waiter = anp_unserved_waiter(core);
        if (!waiter && anp_held(core) >= core->config.min_idle) {
            return;
        }
        if (core->now < anp_backoff_ends(core)) {
            core->creation_due = anp_backoff_ends(core);
            return;
        }
        anp_slot *slot = anp_slot_new(core);
        if (!slot) {
            fail_for_want_of_memory(core);
            return;
        }
        anp_start_creation(core, slot, waiter);
    }
}

static bool has_nothing_left(const anp_core *core)
{
    return core->count[ANP_FREE] == atomic_load_explicit(&core->slots_made, memory_order_relaxed) &&
           core->events.delivered == core->events.emitted &&
           core->crew.hiring != ANP_HIRE_UNDER_WAY;
}

void anp_dispatch(anp_core *core)
{
    core->creation_due = ANYPOOL_NEVER;
    if (core->started && !core->closed) {
        serve_from_idle(core);
        if (anp_fails_fast(core) && anp_held(core) < core->config.max_size) {
            fail_unserved(core, ANYPOOL_CREATE_FAILED, &core->backoff.error);
        }
        start_creations(core);
    }
    anp_watchers_review(core);
    if (core->closed && has_nothing_left(core)) {
        core->finished = true;
    }
    anp_crew_review(core);
    anp_evictor_review(core);
    anp_bell_review(core);
}
