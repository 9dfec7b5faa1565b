/* Resources with several borrowers. Each lease then has a slot of its own, as a record that holds
 * its generation, its holder and its age, and takes no place. */
#include "core.h"

static anp_list *list_of(anp_core *core, const anp_slot *slot)
{
    return slot->entry == ANP_ENTRY_OPEN ? &slot->key->open : &core->making_way;
}

static void set_entry(anp_core *core, anp_slot *slot, anp_entry entry)
{
    if (slot->entry == entry) {
        return;
    }
    if (slot->entry != ANP_ENTRY_SHUT) {
        anp_list_remove(list_of(core, slot), &slot->key_link);
    }
    slot->entry = (uint8_t)entry;
    if (entry != ANP_ENTRY_SHUT) {
        anp_list_append(list_of(core, slot), &slot->key_link);
    }
}

static void count_borrowers(anp_core *core, anp_slot *slot, int change)
{
    slot->borrowers += (uint32_t)change;
    if (slot->borrowers == 0 || slot->borrowers == core->config.max_shares) {
        set_entry(core, slot, ANP_ENTRY_SHUT);
    } else if (slot->entry == ANP_ENTRY_SHUT) {
        set_entry(core, slot, ANP_ENTRY_OPEN);
    }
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

bool anp_share_must_reset(anp_core *core, anp_slot *share)
{
    anp_slot *slot = share->shared;
    bool condemned = slot->doom == ANYPOOL_REASON_DISCARDED || slot->doom == ANYPOOL_REASON_LEAKED;
    slot->unreset = slot->borrowers > 1 || condemned;
    if (!slot->unreset) {
        set_entry(core, slot, ANP_ENTRY_SHUT);
    }
    return !slot->unreset;
}

/* A resource that always has a borrower would keep its place from other keys, so some take no new
 * one. This is how many more should, or if negative, how many too many do. Those picked may have
 * borrowers who stay for hours, so one more is picked for each second of the wait. */
static int64_t more_to_make_way(const anp_core *core, const anp_key *key)
{
    int64_t wanted = anp_places_owed(core, key);
    const anp_ticket *waiter = wanted ? anp_first_waiter(anp_next_in_line(core)) : NULL;
    if (waiter) {
        wanted += (core->now - waiter->since) / ANP_SLOW_AFTER;
    }
    return wanted - core->all.duties[ANP_DUTY_DRAINING] - core->making_way.count;
}

/* Always the one that has had room for longest, so that under a light load the others go idle. */
anp_slot *anp_joinable(anp_core *core, anp_key *key)
{
    anp_slot *slot;
    while ((slot = ANP_OWNER(key->open.first, anp_slot, key_link)) != NULL) {
        anypool_reason wear = anp_wear(core, slot);
        if (wear != ANYPOOL_REASON_NONE) {
            anp_doom(core, slot, wear);
            set_entry(core, slot, ANP_ENTRY_SHUT);
        } else if (more_to_make_way(core, key) > 0) {
            set_entry(core, slot, ANP_ENTRY_MAKING_WAY);
        } else {
            break;
        }
    }
    return slot;
}

bool anp_shares_reopen(anp_core *core)
{
    for (anp_link *link = core->making_way.last; link; link = link->prev) {
        anp_slot *slot = ANP_OWNER(link, anp_slot, key_link);
        if (more_to_make_way(core, slot->key) < 0) {
            set_entry(core, slot, ANP_ENTRY_OPEN);
            anp_key_touch(core, slot->key);
            return true;
        }
    }
    return false;
}

/* An unshared resource is judged when it comes back. These might never, so some are picked now. */
void anp_shares_fit(anp_core *core)
{
    uint32_t kept = 0;
    for (anp_link *link = core->shared.first; link; link = link->next) {
        anp_slot *slot = anp_slot_of(link);
        if (slot->doom == ANYPOOL_REASON_NONE && ++kept > core->config.max_size) {
            anp_doom(core, slot, ANYPOOL_REASON_SURPLUS);
            set_entry(core, slot, ANP_ENTRY_SHUT);
        }
    }
}
