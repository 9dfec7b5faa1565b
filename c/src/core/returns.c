/* The ways in which a lease ends. */
#include "seats.h"

/* Clears a lease whose word is no longer lent, and returns its resource's slot. */
static anp_slot *vacate(anp_core *core, anp_slot *lease)
{
    atomic_store_explicit(&lease->holder, 0, memory_order_relaxed);
    lease->leak_known = false;
    anp_slot *slot = anp_is_shared(core) ? anp_share_remove(core, lease) : lease;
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
    if (!core->sole_key || anp_is_shared(core) || core->config.max_uses != ANYPOOL_NEVER) {
        return false;
    }
    anp_unseat_own(core);
    if (anp_needs_check(core, slot) || anp_reason_to_retire(core, slot) != ANYPOOL_REASON_NONE ||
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
    if (!slot || !anp_is_shared(core)) {
        return slot && mark_resetting(slot, caller, lease) ? ANP_PENDING : ANYPOOL_STALE_LEASE;
    }
    /* In one hold of the lock, or two last borrowers could each leave the reset to the other. */
    anp_lock(core);
    bool live = mark_resetting(slot, caller, lease);
    if (live && !anp_share_must_reset(core, slot)) {
        end_lease(core, slot, lease->id, true);
        settle(core, slot, ending, NULL);
        return ANYPOOL_OK;
    }
    anp_unlock(core);
    return live ? ANP_PENDING : ANYPOOL_STALE_LEASE;
}

/* They leave the list of leases and nothing else, since a callback may yet end one. */
void anp_leases_abandon(anp_core *core)
{
    while (core->lent.first) {
        anp_slot *lease = anp_slot_of(core->lent.first);
        anp_release_maker(core, anp_is_shared(core) ? lease->shared : lease);
        anp_slot_move(core, lease, (anp_state)lease->state, NULL);
    }
}
