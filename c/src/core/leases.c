/* Lending a resource, and deciding what becomes of one that is free again.
 *
 * A lease is kept in a slot: its resource's own, or with max_shares, a record beside that. */
#include "seats.h"

static bool is_shared(const anp_core *core)
{
    return core->config.max_shares > 1;
}

uint64_t anp_lease_id(const anp_slot *lease)
{
    uint64_t word = atomic_load_explicit(&lease->word, memory_order_relaxed);
    return (word & ~ANP_INDEX_MASK) | lease->index;
}

/* The words of slots that are not seated need no ordering: the lock gives it. */
anp_slot *anp_lend(anp_core *core, anp_slot *slot, uint64_t caller)
{
    anp_slot *lease = slot;
    if (!is_shared(core)) {
        anp_slot_move(core, slot, ANP_LENT, &core->lent);
    } else if ((lease = anp_share_add(core, slot)) == NULL) {
        return NULL;
    }
    atomic_fetch_add_explicit(&lease->word, ANP_GENERATION + ANP_WORD_LENT, memory_order_relaxed);
    atomic_store_explicit(&lease->holder, caller, memory_order_relaxed);
    lease->since = core->pool_time;
    slot->uses++;
    return lease;
}

/* Only now does it count: a grant may yet be cancelled. */
anypool_lease anp_hand_out(anp_core *core, anp_slot *lease)
{
    ANP_COUNT(core, lease->key, acquired);
    return (anypool_lease){lease->resource, anp_lease_id(lease)};
}

void anp_trust(anp_core *core, anp_slot *slot)
{
    slot->trusted_at = core->pool_time;
    slot->doubts = slot->key->doubts;
}

bool anp_needs_check(const anp_core *core, const anp_slot *slot)
{
    return anp_has(core, ANP_HAS_VALIDATE) &&
           (slot->doubted || slot->doubts != slot->key->doubts ||
            core->pool_time - slot->trusted_at >= core->config.validate_after);
}

anp_slot *anp_ready_slot(anp_core *core, anp_key *key)
{
    anp_slot *slot = anp_joinable(core, key);
    if (slot) {
        return slot;
    }
    slot = anp_newest_idle(key);
    bool ready =
        slot && anp_expiry(core, slot) == ANYPOOL_REASON_NONE && !anp_needs_check(core, slot);
    return ready ? slot : NULL;
}

anypool_reason anp_wear(const anp_core *core, const anp_slot *slot)
{
    if (slot->doom != ANYPOOL_REASON_NONE) {
        return (anypool_reason)slot->doom;
    }
    if (slot->uses >= core->config.max_uses) {
        return ANYPOOL_REASON_USES;
    }
    return core->pool_time >= slot->expires_at ? ANYPOOL_REASON_LIFETIME : ANYPOOL_REASON_NONE;
}

static anypool_reason reason_to_retire(const anp_core *core, const anp_slot *slot)
{
    anypool_reason reason = anp_wear(core, slot);
    if (reason != ANYPOOL_REASON_NONE) {
        return reason;
    }
    /* Another key may take the place of what comes back, but not of what was just made ready. */
    if (anp_held(&core->all) > core->config.max_size ||
        (slot->state == ANP_LENT && anp_is_outranked(core, slot->key))) {
        return ANYPOOL_REASON_SURPLUS;
    }
    return anp_expiry(core, slot);
}

/* For a resource that was just made, checked or returned. Only the last may need a check. */
void anp_offer(anp_core *core, anp_slot *slot)
{
    anypool_reason reason = reason_to_retire(core, slot);
    if (reason != ANYPOOL_REASON_NONE) {
        anp_retire(core, slot, reason);
        return;
    }
    bool wanted =
        slot->key->waiters.first && (slot->state != ANP_LENT || !anp_needs_check(core, slot));
    if (wanted && anp_waiter_grant(core, slot)) {
        return;
    }
    if (slot->state == ANP_VALIDATING) {
        anp_slot_restore_idle(core, slot);
    } else {
        anp_slot_make_idle(core, slot);
    }
}

/* Clears a lease whose word is no longer lent, and returns its resource's slot. */
static anp_slot *vacate(anp_core *core, anp_slot *lease)
{
    atomic_store_explicit(&lease->holder, 0, memory_order_relaxed);
    lease->leak_known = false;
    anp_slot *slot = is_shared(core) ? anp_share_remove(core, lease) : lease;
    slot->since = core->pool_time;
    return slot;
}

static void offer_if_free(anp_core *core, anp_slot *slot)
{
    if (slot->borrowers == 0) {
        anp_offer(core, slot);
    }
}

/* For a grant that nobody collected. */
void anp_take_back(anp_core *core, anp_slot *lease)
{
    atomic_fetch_and_explicit(&lease->word, ~ANP_INDEX_MASK, memory_order_relaxed);
    anp_slot *slot = vacate(core, lease);
    slot->uses--;
    offer_if_free(core, slot);
}

bool anp_lease_take(anp_core *core, const anp_key_name *name, uint64_t caller, anypool_lease *lease)
{
    anp_lock(core);
    anp_unseat_lapsed(core);
    bool taken = anp_seats_search(core, caller, lease);
    anp_key *key = taken ? NULL : anp_key_find(core, name);
    anp_slot *slot = key && !key->waiters.first ? anp_ready_slot(core, key) : NULL;
    if (slot && (slot = anp_lend(core, slot, caller)) != NULL) {
        *lease = anp_hand_out(core, slot);
        taken = true;
    }
    /* No dispatch is owed. If a seat lapsed while somebody waits, that waiter is already awake. */
    anp_unlock(core);
    return taken;
}

/* A swap, because a second release of the same lease may be racing with no lock. */
static bool end_lease(anp_core *core, anp_slot *lease, uint64_t id, bool resetting)
{
    if (lease->state == ANP_SEATED) {
        anp_unseat(core, lease);
    }
    uint64_t word = anp_word_for_lease(id, resetting);
    return atomic_compare_exchange_strong_explicit(&lease->word, &word, id & ~ANP_INDEX_MASK,
                                                   memory_order_relaxed, memory_order_relaxed);
}

static bool try_to_seat(anp_core *core, anp_slot *slot)
{
    /* Keys, shares and counting uses take the lock at every lease, as does checking every time. */
    if (!core->sole_key || is_shared(core) || core->config.max_uses != ANYPOOL_NEVER) {
        return false;
    }
    anp_unseat_own(core);
    if (anp_needs_check(core, slot) || reason_to_retire(core, slot) != ANYPOOL_REASON_NONE ||
        (core->waiters.first && !anp_waiter_yields(core))) {
        return false;
    }
    anp_seat(core, slot);
    return true;
}

static void note_ending(anp_core *core, anp_slot *slot, anp_ending ending,
                        const anypool_error *error)
{
    switch (ending) {
    case ANP_RETURNED:
        break;
    case ANP_DOUBTED:
        slot->doubted = true;
        break;
    case ANP_DISCARDED:
        slot->key->doubts++;
        anp_doom(core, slot, ANYPOOL_REASON_DISCARDED);
        break;
    case ANP_RESET_FAILED:
        slot->key->doubts++;
        anp_emit(core, ANYPOOL_EVENT_WARNING, error, "reset failed");
        anp_doom(core, slot, ANYPOOL_REASON_INVALID);
        break;
    case ANP_DROPPED:
        anp_doom(core, slot, ANYPOOL_REASON_LEAKED);
        break;
    }
}

/* For a lease whose word has just been cleared. Gives up the lock. */
static void settle(anp_core *core, anp_slot *lease, anp_ending ending, const anypool_error *error)
{
    if (ending == ANP_DROPPED) {
        anp_report_leak(core, lease, true);
    }
    anp_slot *slot = vacate(core, lease);
    anp_trust(core, slot);
    if (ending == ANP_RETURNED && try_to_seat(core, slot)) {
        /* No place came free, and if somebody waits, the oldest is on its way to dispatch. */
        anp_bell_review(core);
        anp_unlock(core);
        return;
    }
    anp_unseat_all(core);
    note_ending(core, slot, ending, error);
    offer_if_free(core, slot);
    anp_leave(core);
}

anypool_status anp_lease_end(anp_core *core, uint64_t id, bool resetting, anp_ending ending,
                             const anypool_error *error)
{
    anp_slot *lease = anp_slot_for_lease(core, id);
    if (!lease) {
        return ANYPOOL_STALE_LEASE;
    }
    anp_lock(core);
    anp_unseat_lapsed(core);
    if (!end_lease(core, lease, id, resetting)) {
        anp_unlock(core);
        return ANYPOOL_STALE_LEASE;
    }
    settle(core, lease, ending, error);
    return ANYPOOL_OK;
}

static bool mark_resetting(anp_slot *slot, uint64_t caller, anypool_lease *lease)
{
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

int anp_lease_begin_reset(anp_core *core, uint64_t caller, anypool_lease *lease, anp_ending ending)
{
    anp_slot *slot = anp_slot_for_lease(core, lease->id);
    if (!slot || !is_shared(core)) {
        return slot && mark_resetting(slot, caller, lease) ? ANP_PENDING : ANYPOOL_STALE_LEASE;
    }
    /* In one hold of the lock, or two last borrowers could each leave the reset to the other. */
    anp_lock(core);
    bool live = mark_resetting(slot, caller, lease);
    if (live && !anp_share_must_reset(slot)) {
        end_lease(core, slot, lease->id, true);
        settle(core, slot, ending, NULL);
        return ANYPOOL_OK;
    }
    anp_unlock(core);
    return live ? ANP_PENDING : ANYPOOL_STALE_LEASE;
}

void anp_leases_abandon(anp_core *core)
{
    while (core->lent.first) {
        anp_slot *slot = vacate(core, anp_slot_of(core->lent.first));
        if (slot->borrowers == 0) {
            anp_release_maker(core, slot);
            anp_slot_move(core, slot, ANP_FREE, &core->free);
        }
    }
}
