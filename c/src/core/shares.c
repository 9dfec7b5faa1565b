/* Resources with several borrowers. Each lease then has a slot of its own, as a record that holds
 * its generation, its holder and its age, and takes no place. */
#include "core.h"

static void set_open(anp_slot *slot, bool open)
{
    if (open && !slot->open) {
        anp_list_append(&slot->key->open, &slot->key_link);
    } else if (!open && slot->open) {
        anp_list_remove(&slot->key->open, &slot->key_link);
    }
    slot->open = open;
}

static void count_borrowers(anp_core *core, anp_slot *slot, int change)
{
    slot->borrowers += (uint32_t)change;
    set_open(slot, slot->borrowers > 0 && slot->borrowers < core->config.max_shares);
}

anp_slot *anp_share_add(anp_core *core, anp_slot *slot)
{
    anp_slot *share = anp_slot_new(core);
    if (!share) {
        return NULL;
    }
    share->key = slot->key;
    share->shared = slot;
    share->resource = slot->resource;
    if (slot->borrowers == 0) {
        anp_slot_move(core, slot, ANP_LENT, &core->shared);
    }
    count_borrowers(core, slot, 1);
    anp_slot_move(core, share, ANP_SHARE, &core->lent);
    return share;
}

anp_slot *anp_share_remove(anp_core *core, anp_slot *share)
{
    anp_slot *slot = share->shared;
    anp_slot_move(core, share, ANP_FREE, &core->free);
    count_borrowers(core, slot, -1);
    /* Its last share ended with nobody there to run the reset that the others were spared. */
    if (slot->borrowers == 0 && slot->unreset && slot->doom == ANYPOOL_REASON_NONE) {
        anp_doom(core, slot, ANYPOOL_REASON_INVALID);
    }
    return slot;
}

bool anp_share_must_reset(anp_slot *share)
{
    anp_slot *slot = share->shared;
    bool condemned = slot->doom == ANYPOOL_REASON_DISCARDED || slot->doom == ANYPOOL_REASON_LEAKED;
    slot->unreset = slot->borrowers > 1 || condemned;
    if (!slot->unreset) {
        set_open(slot, false);
    }
    return !slot->unreset;
}

static anypool_reason reason_to_refuse(const anp_core *core, const anp_slot *slot)
{
    anypool_reason reason = anp_wear(core, slot);
    /* A resource that always has a borrower would otherwise keep its place from other keys. */
    if (reason == ANYPOOL_REASON_NONE &&
        anp_places_owed(core, slot->key) > core->all.duties[ANP_DUTY_DRAINING]) {
        return ANYPOOL_REASON_SURPLUS;
    }
    return reason;
}

/* Always the one that has had room for longest, so that under a light load the others go idle. */
anp_slot *anp_joinable(anp_core *core, anp_key *key)
{
    anp_slot *slot;
    while ((slot = ANP_OWNER(key->open.first, anp_slot, key_link)) != NULL) {
        anypool_reason reason = reason_to_refuse(core, slot);
        if (reason == ANYPOOL_REASON_NONE) {
            return slot;
        }
        anp_doom(core, slot, reason);
        set_open(slot, false);
    }
    return NULL;
}

/* An unshared resource is judged when it comes back. These might never, so some are picked now. */
void anp_shares_fit(anp_core *core)
{
    uint32_t kept = 0;
    for (anp_link *link = core->shared.first; link; link = link->next) {
        anp_slot *slot = anp_slot_of(link);
        if (slot->doom == ANYPOOL_REASON_NONE && ++kept > core->config.max_size) {
            anp_doom(core, slot, ANYPOOL_REASON_SURPLUS);
        }
    }
}
