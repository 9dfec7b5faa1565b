/* Lending a resource.
 *
 * A lease is kept in a slot: its resource's own, or with max_shares, a record beside that. */
#include "seats.h"

uint64_t anp_lease_id(const anp_slot *lease)
{
    uint64_t word = atomic_load_explicit(&lease->word, memory_order_relaxed);
    return (word & ~ANP_INDEX_MASK) | lease->index;
}

/* The words of slots that are not seated need no ordering: the lock gives it. */
anp_slot *anp_lend(anp_core *core, anp_slot *slot, uint64_t caller)
{
    anp_slot *lease = anp_is_shared(core) ? anp_share_add(core, slot) : slot;
    if (!lease) {
        return NULL;
    }
    if (lease == slot) {
        anp_slot_move(core, slot, ANP_LENT, &core->lent);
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

bool anp_lease_take(anp_core *core, const anp_key_name *name, uint64_t caller, anypool_lease *lease)
{
    anp_lock(core);
    anp_unseat_lapsed(core);
    bool taken = anp_seats_search(core, caller, lease);
    anp_key *key = taken ? NULL : anp_key_find(core, name);
    anp_slot *slot = key && !key->waiters.first ? anp_ready_slot(core, key) : NULL;
    anp_slot *lent = slot ? anp_lend(core, slot, caller) : NULL;
    if (lent) {
        *lease = anp_hand_out(core, lent);
        taken = true;
    }
    /* A resource that has just begun to make way may relieve another key's. Otherwise no dispatch
     * is owed: if a seat lapsed while somebody waits, that waiter is already awake. */
    if (core->making_way.first) {
        anp_dispatch(core);
    }
    anp_unlock(core);
    return taken;
}
