/* Lending a resource, and deciding what becomes of one that is free again. */
#include "seats.h"

uint64_t anp_lease_id(const anp_slot *slot)
{
    uint64_t word = atomic_load_explicit(&slot->word, memory_order_relaxed);
    return (word & ~ANP_INDEX_MASK) | slot->index;
}

/* The words of slots that are not seated need no ordering: the lock gives it. */
void anp_lend(anp_core *core, anp_slot *slot, uint64_t caller)
{
    atomic_fetch_add_explicit(&slot->word, ANP_GENERATION + ANP_WORD_LENT, memory_order_relaxed);
    atomic_store_explicit(&slot->holder, caller, memory_order_relaxed);
    slot->since = core->pool_time;
    anp_slot_move(core, slot, ANP_LENT, &core->lent);
}

/* Only now is it a use: a grant may yet be cancelled. */
anypool_lease anp_hand_out(anp_core *core, anp_slot *slot)
{
    slot->uses++;
    core->totals.acquired++;
    return (anypool_lease){slot->resource, anp_lease_id(slot)};
}

void anp_trust(anp_core *core, anp_slot *slot)
{
    slot->trusted_at = core->pool_time;
    slot->doubts = core->doubts;
}

bool anp_needs_check(const anp_core *core, const anp_slot *slot)
{
    return anp_has(core, ANP_HAS_VALIDATE) &&
           (slot->doubts != core->doubts ||
            core->pool_time - slot->trusted_at >= core->config.validate_after);
}

/* The newest idle slot, if it can be lent as it is. */
anp_slot *anp_ready_idle(anp_core *core)
{
    anp_slot *slot = anp_slot_of(core->idle.last);
    bool ready =
        slot && anp_expiry(core, slot) == ANYPOOL_REASON_NONE && !anp_needs_check(core, slot);
    return ready ? slot : NULL;
}

static anypool_reason reason_to_retire(const anp_core *core, const anp_slot *slot)
{
    if (slot->doom != ANYPOOL_REASON_NONE) {
        return (anypool_reason)slot->doom;
    }
    if (anp_held(core) > core->config.max_size) {
        return ANYPOOL_REASON_SURPLUS;
    }
    if (slot->uses >= core->config.max_uses) {
        return ANYPOOL_REASON_USES;
    }
    return anp_expiry(core, slot);
}

/* For a resource that was just made, checked or returned. Only the last may need a check. */
void anp_offer(anp_core *core, anp_slot *slot)
{
    anypool_reason reason = reason_to_retire(core, slot);
    if (reason != ANYPOOL_REASON_NONE) {
        anp_retire(core, slot, reason);
    } else if (core->waiters.first && (slot->state != ANP_LENT || !anp_needs_check(core, slot))) {
        anp_waiter_grant(core, slot);
    } else if (slot->state == ANP_VALIDATING) {
        anp_slot_restore_idle(core, slot);
    } else {
        anp_slot_make_idle(core, slot);
    }
}

/* For a grant that nobody collected. */
void anp_take_back(anp_core *core, anp_slot *slot)
{
    atomic_fetch_and_explicit(&slot->word, ~ANP_INDEX_MASK, memory_order_relaxed);
    slot->since = core->pool_time;
    slot->leak_known = false;
    anp_offer(core, slot);
}

bool anp_lease_take(anp_core *core, uint64_t caller, anypool_lease *lease)
{
    anp_lock(core);
    anp_unseat_lapsed(core);
    bool taken = anp_seats_search(core, caller, lease);
    anp_slot *slot = taken || core->waiters.first ? NULL : anp_ready_idle(core);
    if (slot) {
        anp_lend(core, slot, caller);
        *lease = anp_hand_out(core, slot);
        taken = true;
    }
    /* No dispatch is owed. If a seat lapsed while somebody waits, that waiter is already awake. */
    anp_unlock(core);
    return taken;
}

bool anp_lease_begin_reset(anp_core *core, uint64_t caller, anypool_lease *lease)
{
    anp_slot *slot = anp_slot_for_lease(core, lease->id);
    if (!slot) {
        return false;
    }
    /* Acquire: the resource is read below. It goes round again if the slot is being unseated. */
    uint64_t word = atomic_load_explicit(&slot->word, memory_order_relaxed);
    do {
        if ((word & ~ANP_WORD_SEATED) != anp_word_for_lease(lease->id, false)) {
            return false;
        }
    } while (!atomic_compare_exchange_weak_explicit(&slot->word, &word, word | ANP_WORD_RESETTING,
                                                    memory_order_acquire, memory_order_relaxed));
    atomic_store_explicit(&slot->holder, caller, memory_order_relaxed);
    lease->resource = slot->resource;
    return true;
}

/* A swap, because a second release of the same lease may be racing with no lock. */
static bool end_lease(anp_core *core, anp_slot *slot, uint64_t id, bool resetting)
{
    if (slot->state == ANP_SEATED) {
        anp_unseat(core, slot);
    }
    uint64_t word = anp_word_for_lease(id, resetting);
    return atomic_compare_exchange_strong_explicit(&slot->word, &word, id & ~ANP_INDEX_MASK,
                                                   memory_order_relaxed, memory_order_relaxed);
}

static bool try_to_seat(anp_core *core, anp_slot *slot)
{
    anp_unseat_own(core);
    /* Counting uses takes the lock at every lease, and so does checking every time. */
    if (core->config.max_uses != ANYPOOL_NEVER || anp_needs_check(core, slot) ||
        reason_to_retire(core, slot) != ANYPOOL_REASON_NONE ||
        (core->waiters.first && !anp_waiter_yields(core))) {
        return false;
    }
    anp_seat(core, slot);
    return true;
}

static void dispose_of(anp_core *core, anp_slot *slot, anp_ending ending,
                       const anypool_error *error)
{
    switch (ending) {
    case ANP_DOUBTED:
        slot->doubts--;
        /* fall through */
    case ANP_RETURNED:
        anp_offer(core, slot);
        break;
    case ANP_DISCARDED:
        core->doubts++;
        anp_retire(core, slot, ANYPOOL_REASON_DISCARDED);
        break;
    case ANP_RESET_FAILED:
        core->doubts++;
        anp_emit(core, ANYPOOL_EVENT_WARNING, error, "reset failed");
        anp_retire(core, slot, ANYPOOL_REASON_INVALID);
        break;
    case ANP_DROPPED:
        anp_retire(core, slot, ANYPOOL_REASON_LEAKED);
        break;
    }
}

anypool_status anp_lease_end(anp_core *core, uint64_t id, bool resetting, anp_ending ending,
                             const anypool_error *error)
{
    anp_slot *slot = anp_slot_for_lease(core, id);
    if (!slot) {
        return ANYPOOL_STALE_LEASE;
    }
    anp_lock(core);
    anp_unseat_lapsed(core);
    if (!end_lease(core, slot, id, resetting)) {
        anp_unlock(core);
        return ANYPOOL_STALE_LEASE;
    }
    if (ending == ANP_DROPPED) {
        anp_report_leak(core, slot, true);
    }
    atomic_store_explicit(&slot->holder, 0, memory_order_relaxed);
    slot->leak_known = false;
    slot->since = core->pool_time;
    anp_trust(core, slot);

    if (ending == ANP_RETURNED && try_to_seat(core, slot)) {
        /* No place came free, and if somebody waits, the oldest is on its way to dispatch. */
        anp_bell_review(core);
        anp_unlock(core);
        return ANYPOOL_OK;
    }
    anp_unseat_all(core);
    dispose_of(core, slot, ending, error);
    anp_leave(core);
    return ANYPOOL_OK;
}
