/* A request for several items gathers them one lease at a time, and holds those until it has all.
 */
#include "core.h"

static anp_slot *gathered_lease(const anp_core *core, const anp_ticket *waiter, uint32_t index)
{
    return anp_slot_for_lease(core, waiter->waiter.item.choice->leases[index].id);
}

bool anp_claim(anp_core *core, const anp_search *search, anp_claims *made)
{
    const anp_choice *choice = search->choice;
    bool claims_all =
        !choice->among || core->config.max_size < ANP_MAX_SIZE || anp_counts_room(core);
    bool is_first = claims_all ? !made->some : !made->all;
    for (uint32_t index = 0; !claims_all && index < choice->among_count; index++) {
        anp_item *item = anp_item_named(core, &choice->among[index]);
        if (item) {
            is_first =
                is_first && (item->claimed <= made->after || item->claimed == search->number);
            item->claimed = search->number;
        }
    }
    made->some = true;
    made->all |= claims_all;
    return is_first;
}

/* It also gives way to another process, or two that each had a part could wait for ever. */
bool anp_may_keep_gathered(anp_core *core, const anp_ticket *waiter)
{
    for (uint32_t index = 0; index < waiter->waiter.item.gathered; index++) {
        anp_slot *lease = gathered_lease(core, waiter, index);
        anypool_reason reason = (anypool_reason)anp_resource_of(lease)->retire_reason;
        if (anp_is_resting(lease->key) || !lease->key->features.item->is_listed ||
            reason == ANYPOOL_REASON_INVALIDATED || reason == ANYPOOL_REASON_DISCARDED ||
            anp_feature_reason_to_retire(core, anp_resource_of(lease)) == ANYPOOL_REASON_GAVE_WAY) {
            return false;
        }
    }
    return true;
}

bool anp_gather(anp_core *core, anp_ticket *waiter)
{
    anp_item_waiter *own = &waiter->waiter.item;
    bool may_keep = anp_may_keep_gathered(core, waiter);
    if (!own->choice || (own->gathered + 1 >= own->choice->count && may_keep)) {
        return false;
    }
    own->choice->leases[own->gathered++].id = anp_lease_id(waiter->waiter.grant);
    waiter->waiter.grant = NULL;
    anp_waiter_move(core, waiter, core->any_key);
    /* It may have to give back what it has, or may have taken what a later request counted on. */
    anp_recheck_waiters(core->features.items);
    return true;
}

void anp_give_back_gathered(anp_core *core, anp_ticket *waiter)
{
    anp_item_waiter *own = &waiter->waiter.item;
    while (own->gathered > 0) {
        anp_grant_take_back(core, gathered_lease(core, waiter, --own->gathered));
        own->choice->leases[own->gathered].id = 0;
        core->features.items->changes++;
    }
}

/* The leases begin now, and not when each was gathered. */
void anp_hand_out_gathered(anp_core *core, anp_ticket *waiter, anp_slot *last)
{
    anp_item_waiter *own = &waiter->waiter.item;
    if (!own->choice || own->choice->count == 0) {
        return;
    }
    for (uint32_t index = 0; index < own->gathered; index++) {
        anp_slot *lease = gathered_lease(core, waiter, index);
        lease->since = lease->key->features.item->moved_at = core->pool_time;
        if (lease->list == &core->lent) {
            anp_slot_move(core, lease, (anp_state)lease->state, &core->lent);
        }
        own->choice->leases[index] = anp_hand_out(core, lease);
    }
    own->choice->leases[own->gathered] = (anypool_lease){last->head.resource, anp_lease_id(last)};
    own->gathered = 0;
}
