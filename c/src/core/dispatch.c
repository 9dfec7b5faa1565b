/* The step that follows every change: serve the oldest waiter, else start a job. It looks only at
 * the present state, so running it once more is always safe, and no change needs to know whom it
 * might help. */
#include "core.h"
#include "text.h"

/* A waiter holds out for a check that is under way, so that the warmest resource stays the one in
 * use. It does not hold out for a creation. */
static bool serve_from_idle(anp_core *core, anp_key *key)
{
    anp_slot *slot = anp_newest_idle(key);
    int64_t holding_out = key->tally.duties[ANP_DUTY_CHECK] * core->config.borrowers_each;
    if (!slot || key->waiters.count <= holding_out) {
        return false;
    }
    anypool_reason expiry = anp_expiry(core, slot);
    if (expiry != ANYPOOL_REASON_NONE) {
        anp_retire(core, slot, expiry);
    } else if (anp_needs_check(core, slot)) {
        anp_start_check(core, slot, false);
    } else {
        anp_waiter_grant(core, slot);
    }
    return true;
}

static void fail_unserved(anp_core *core, anp_key *key, anypool_status status,
                          const anypool_error *cause)
{
    anp_ticket *waiter;
    while ((waiter = anp_unserved_waiter(core, key)) != NULL) {
        anp_ticket_fail(core, waiter, status, cause);
    }
}

static void serve(anp_core *core, anp_key *key)
{
    while (key->waiters.first) {
        anp_slot *slot = anp_joinable(core, key);
        if (slot) {
            anp_waiter_grant(core, slot);
        } else if (!serve_from_idle(core, key)) {
            break;
        }
    }
    if (key->waiters.first && anp_fails_fast(core, key) &&
        anp_held(&key->tally) < anp_key_cap(core)) {
        fail_unserved(core, key, ANYPOOL_CREATE_FAILED, &key->backoff.error);
    }
}

static void review_touched_keys(anp_core *core)
{
    while (core->touched) {
        anp_key *key = core->touched;
        core->touched = key->next_touched;
        serve(core, key);
        key->touched = false;
        anp_demand_review(core, key);
    }
}

static void fail_for_want_of_memory(anp_core *core, anp_key *key)
{
    fail_unserved(core, key, ANYPOOL_NO_MEMORY, &anp_out_of_memory);
    if (anp_held(&core->all) < core->config.min_idle) {
        anp_watchers_fail(core, ANP_WAIT_READY, ANYPOOL_NO_MEMORY, &anp_out_of_memory);
        anp_watchers_fail(core, ANP_WAIT_PASS, ANYPOOL_NO_MEMORY, &anp_out_of_memory);
        anp_watchers_fail(core, ANP_WAIT_DUE_PASS, ANYPOOL_NO_MEMORY, &anp_out_of_memory);
        core->refill_retry_at = core->now + ANP_RETRY_AFTER;
    }
}

/* Gives a place to the key that is next in line, or makes room for it. False if it cannot. */
static bool meet_demand(anp_core *core)
{
    anp_key *key = anp_next_in_line(core);
    if (!key || core->refill_retry_at != ANYPOOL_NEVER) {
        return false;
    }
    if (anp_size(&core->all) < core->config.max_size) {
        anp_slot *slot = anp_slot_new(core);
        if (slot) {
            anp_start_creation(core, slot, key);
        } else {
            fail_for_want_of_memory(core, key);
        }
        return true;
    }
    if (core->idle.first && anp_places_short(core) > 0) {
        anp_retire(core, anp_slot_of(core->idle.first), ANYPOOL_REASON_SURPLUS);
        return true;
    }
    return false;
}

static bool has_nothing_left(const anp_core *core)
{
    return anp_jobs_left(core) == 0 && core->all.count[ANP_WRITTEN_OFF] == 0 && !core->lent.first &&
           core->events.delivered == core->events.emitted &&
           core->crew.hiring != ANP_HIRE_UNDER_WAY;
}

void anp_dispatch(anp_core *core)
{
    core->refill_retry_at = ANYPOOL_NEVER;
    if (core->sole_key) {
        anp_key_touch(core, core->sole_key); /* its wants also follow from min_idle */
    }
    anp_demand_resume(core);
    do {
        review_touched_keys(core);
    } while (anp_shares_reopen(core) || meet_demand(core));

    anp_watchers_review(core);
    if (core->closed && has_nothing_left(core)) {
        core->finished = true;
    }
    anp_crew_review(core);
    anp_messenger_review(core);
    anp_evictor_review(core);
    anp_bell_review(core);
}
