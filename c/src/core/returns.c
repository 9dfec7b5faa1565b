/* Ends a lease, and finds the next use for a resource that has become free. */
#include "core.h"

void anp_find_use(anp_core *core, anp_slot *slot)
{
    anypool_reason reason = anp_reason_to_retire(core, slot);
    if (reason != ANYPOOL_REASON_NONE) {
        anp_retire(core, slot, reason);
        return;
    }
    if (anp_on_free(core, slot) ||
        (slot->key->waiters.first && anp_verdict_on(core, slot) == ANP_LEND &&
         anp_waiter_grant(core, slot))) {
        return;
    }
    if (slot->state == ANP_VALIDATING) {
        anp_slot_restore_idle(core, slot);
    } else {
        anp_slot_make_idle(core, slot);
    }
}

static void find_use_if_free(anp_core *core, anp_slot *slot)
{
    if (slot->state == ANP_WRITTEN_OFF) {
        anp_retire(core, slot, ANYPOOL_REASON_INVALID);
    } else if (slot->borrowers == 0) {
        anp_find_use(core, slot);
    }
}

/* Marks the lease's word as no longer lent. False if the lease is stale. It is a swap, because a
 * second release of the same lease may be beginning its reset, which takes no lock. */
bool anp_lease_clear(anp_core *core, anp_slot *lease, uint64_t id, bool resetting)
{
    uint64_t word = anp_word_for_lease(id, resetting);
    /* Only for a live lease: a free slot that left the cache alone would be out of LIFO order. */
    if ((anp_word(lease) & ~ANP_WORD_BUDGET) == (word | ANP_WORD_CACHED)) {
        anp_cache_remove(core, lease);
    }
    return atomic_compare_exchange_strong_explicit(&lease->head.word, &word, id & ~ANP_INDEX_MASK,
                                                   memory_order_relaxed, memory_order_relaxed);
}

/* Returns the resource's slot. */
static anp_slot *remove_borrower(anp_core *core, anp_slot *lease)
{
    anp_set_holder(lease, 0);
    anp_stop_timing_lease(core, lease);
    lease->leak_reported = false;
    anp_slot *slot = anp_resource_of(lease);
    anp_on_lease_end(core, lease);
    slot->since = core->pool_time;
    return slot;
}

static bool try_to_cache(anp_core *core, anp_slot *slot)
{
    return anp_cache_admits(core, slot) && (!core->waiters.first || anp_waiter_yields(core)) &&
           anp_cache_put(core, slot);
}

static void note_ending(anp_core *core, anp_slot *slot, anp_ending ending,
                        const anypool_error *error)
{
    switch (ending) {
    case ANP_RETURNED:
    case ANP_SUSPECT:
        break;
    case ANP_DISCARDED:
        slot->key->suspect_epoch++;
        anp_slot_retire_when_free(core, slot, ANYPOOL_REASON_DISCARDED);
        break;
    case ANP_RESET_FAILED:
        slot->key->suspect_epoch++;
        anp_emit(core, ANYPOOL_EVENT_WARNING, slot->key, error, "reset failed");
        anp_slot_retire_when_free(core, slot, ANYPOOL_REASON_INVALID);
        break;
    case ANP_DROPPED:
        anp_slot_retire_when_free(core, slot, ANYPOOL_REASON_LEAKED);
        break;
    case ANP_CHECK_FAILED:
        anp_check_failed(core, slot, &(anp_outcome){.failure = error});
        anp_slot_retire_when_free(core, slot, ANYPOOL_REASON_INVALID);
        break;
    }
}

static void note_lease_time(anp_core *core, const anp_slot *lease)
{
    anp_key *key = lease->key;
    key->lease_time += (core->pool_time - lease->since - key->lease_time) / 4;
    key->freed_at = core->now;
}

bool anp_lease_return(anp_core *core, anp_slot *lease, anp_ending ending,
                      const anypool_error *error)
{
    if (ending == ANP_DROPPED) {
        anp_report_leak(core, lease, true);
    }
    ending = anp_on_lease_ending(core, lease, ending);
    if (core->config.limits_copies) {
        note_lease_time(core, lease);
    }
    if (ending == ANP_SUSPECT) {
        anp_resource_of(lease)->suspect = true;
    }
    anp_slot *slot = remove_borrower(core, lease);
    anp_slot_trust(core, slot);
    if (slot->uses == 1 && slot->key->refills.failures && !anp_has(core, ANP_HAS_VALIDATE)) {
        anp_refills_reset(core, slot->key); /* the first lease stands in for the first check */
    }
    anp_on_returned(core, slot, ending);
    if (ending == ANP_RETURNED && slot->state == ANP_LENT && try_to_cache(core, slot)) {
        return true;
    }
    anp_cache_clear(core);
    note_ending(core, slot, ending, error);
    find_use_if_free(core, slot);
    return false;
}

/* For a grant that its waiter never collected. That is not a use. */
void anp_grant_take_back(anp_core *core, anp_slot *lease)
{
    atomic_fetch_and_explicit(&lease->head.word, ~ANP_INDEX_MASK, memory_order_relaxed);
    anp_slot *slot = remove_borrower(core, lease);
    slot->uses--;
    find_use_if_free(core, slot);
}

/* A key may begin to rest between a grant and the moment when its waiter runs again. That waiter
 * gives the lease back, and keeps its turn. */
bool anp_take_back_if_resting(anp_core *core, anp_ticket *ticket)
{
    anp_slot *grant = ticket->waiter.grant;
    if (!grant || !anp_is_resting(grant->key) || ticket->job || core->closed) {
        return false;
    }
    ticket->waiter.grant = NULL;
    ticket->waiter.counted = false; /* its wait is in the stats already */
    ticket->status = ANP_PENDING;
    ticket->key = core->any_key ? core->any_key : grant->key;
    anp_on_grant_settled(core, ticket, grant, false);
    anp_grant_take_back(core, grant);
    anp_waiter_enter_queue(core, ticket, ticket->waiter.turn.order);
    return true;
}

/* The core stops waiting for the oldest lease. It stays valid, since a callback may yet end it. */
bool anp_abandon_lease(anp_core *core)
{
    anp_slot *lease = anp_slot_of(core->lent.first);
    if (lease) {
        anp_release_owner(core, anp_resource_of(lease));
        anp_slot_move(core, lease, (anp_state)lease->state, NULL);
    }
    return lease != NULL;
}
