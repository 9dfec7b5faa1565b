/* The steps of a resize, an invalidate and a close. Each takes constant time, and the
 * engine repeats it in batches. */
#include "core.h"

static bool is_queued_create(const anp_core *core, const anp_slot *slot)
{
    return slot && slot->state == ANP_CREATING && slot->list == &core->queued;
}

/* Dispatch starts another create if one is still wanted. */
void anp_cancel_create(anp_core *core, anp_slot *slot)
{
    anp_slot_unassign(core, slot);
    anp_free_slot(core, slot);
}

bool anp_shrink(anp_core *core)
{
    anp_slot *newest_job = anp_slot_of(core->queued.last);
    if (is_queued_create(core, newest_job) &&
        anp_exceeds_max_size(core, anp_places_taken(&core->counts))) {
        anp_cancel_create(core, newest_job);
        return true;
    }
    /* Dispatch would count on resources that are draining, which may take hours. It is left to
     * choose only where a floor or the pool's other limits have a say. */
    anp_slot *idle = anp_slot_of(core->idle.first);
    if (idle && !anp_is_pinned(idle) && !core->config.limits_copies &&
        anp_exceeds_max_size(core, anp_existing_or_creating(&core->counts))) {
        anp_retire(core, idle, ANYPOOL_REASON_SURPLUS);
        return true;
    }
    return anp_on_shrink(core);
}

void anp_end_backoffs_of(anp_core *core, anp_key *key)
{
    anp_end_rest(core, key);
    anp_refills_reset(core, key);
    anp_backoff_reset(core, key);
}

bool anp_end_a_backoff(anp_core *core)
{
    anp_key *key = core->failing.first
                       ? ANP_CONTAINER(core->failing.first, anp_key, failing_link)
                       : ANP_CONTAINER(core->failing_refills.first, anp_key, refills.link);
    key = key ? key : anp_resting_key(core->resting.first);
    if (key) {
        anp_end_backoffs_of(core, key);
    }
    return key != NULL;
}

bool anp_fail_a_waiter(anp_core *core)
{
    anp_ticket *ticket = anp_ticket_of(core->waiters.first);
    if (ticket) {
        anp_waiter_fail(core, ticket, ANYPOOL_CLOSED, NULL);
    }
    return ticket != NULL;
}

bool anp_clear_a_keys_limits(anp_core *core)
{
    anp_key *key = ANP_CONTAINER(core->limited.first, anp_key, limits_link);
    if (key) {
        anp_key_set_limits(core, key, 0, 0);
    }
    return key != NULL;
}

void anp_withdraw(anp_core *core, anp_slot *slot, anypool_reason reason)
{
    if (is_queued_create(core, slot)) {
        anp_cancel_create(core, slot);
    } else if (anp_awaits_borrower(slot) || slot->list == &core->queued) {
        anp_retire(core, slot, reason);
    } else if (slot->retire_reason == ANYPOOL_REASON_NONE) {
        anp_slot_retire_when_free(core, slot, reason);
        if (slot->state == ANP_CREATING) {
            anp_slot_unassign(core, slot);
        }
    }
}

void anp_invalidate_slot(anp_core *core, anp_slot *slot)
{
    anp_withdraw(core, slot, core->closed ? ANYPOOL_REASON_CLOSED : ANYPOOL_REASON_INVALIDATED);
}

void anp_check_if_idle(anp_core *core, anp_slot *slot)
{
    if (slot->state == ANP_IDLE && anp_has(core, ANP_HAS_VALIDATE)) {
        anp_start_check(core, slot, ANP_CHECK_KEEPALIVE);
    }
}

void anp_clear_lifetime(anp_core *core, anp_slot *slot)
{
    slot->expires_at = ANYPOOL_NEVER;
    anp_on_lifetime_cleared(core, slot);
}
