/* The stages that a slot passes through on its way to being replaced, and the lists of each. */
#include "core.h"

anp_slot *anp_partner_of(const anp_slot *slot)
{
    return slot->succession.stage == ANP_HAS_PARTNER ? slot->succession.partner : NULL;
}

anp_slot *anp_first_due(const anp_key *key)
{
    return ANP_CONTAINER(key->features.successors.due.first, anp_slot, succession.due_link);
}

void anp_leave_stage(anp_core *core, anp_slot *slot)
{
    anp_successors *all = &core->features.successors;
    anp_key_successors *own = &slot->key->features.successors;
    switch (slot->succession.stage) {
    case ANP_HAS_FORECAST:
        anp_sorted_remove(&all->forecasts, &slot->extra->forecast.entry);
        break;
    case ANP_DUE:
        anp_list_remove(&own->due, &slot->succession.due_link);
        all->due_count--;
        anp_key_touch(core, slot->key);
        break;
    case ANP_HAS_PARTNER:
        slot->succession.partner->succession.stage = ANP_NO_STAGE;
        all->pairs--;
        break;
    default:
        return;
    }
    own->renewing--;
    slot->succession.stage = ANP_NO_STAGE;
}

static void enter_stage(anp_core *core, anp_slot *slot, anp_stage stage)
{
    anp_leave_stage(core, slot);
    slot->succession.stage = (uint8_t)stage;
    slot->key->features.successors.renewing += stage != ANP_NO_STAGE;
}

void anp_set_forecast(anp_core *core, anp_slot *slot, int64_t start_at)
{
    enter_stage(core, slot, start_at == ANYPOOL_NEVER ? ANP_NO_STAGE : ANP_HAS_FORECAST);
    anp_sorted_set(&core->features.successors.forecasts, &slot->extra->forecast.entry, start_at);
}

void anp_mark_due(anp_core *core, anp_slot *slot)
{
    enter_stage(core, slot, ANP_DUE);
    anp_list *due = &slot->key->features.successors.due;
    anp_list_insert(due, slot->state == ANP_IDLE ? NULL : due->last, &slot->succession.due_link);
    core->features.successors.due_count++;
    anp_key_touch(core, slot->key);
}

void anp_pair(anp_core *core, anp_slot *predecessor, anp_slot *successor)
{
    enter_stage(core, predecessor, ANP_HAS_PARTNER);
    predecessor->succession.partner = successor;
    successor->succession = (anp_slot_succession){.partner = predecessor, .stage = ANP_HAS_PARTNER};
    core->features.successors.pairs++;
}

void anp_lose_successor(anp_core *core, anp_slot *successor)
{
    anp_slot *predecessor = successor->succession.partner;
    anp_leave_stage(core, successor);
    if (anp_is_in_service(predecessor)) {
        anp_mark_due(core, predecessor);
    }
}

void anp_lose_predecessor(anp_core *core, anp_slot *predecessor, bool hand_over)
{
    anp_slot *successor = predecessor->succession.partner;
    anp_leave_stage(core, predecessor);
    if (successor->placeless && hand_over) {
        anp_slot_set_placeless(core, successor, false);
        anp_slot_set_placeless(core, predecessor, true);
    }
    if (successor->state == ANP_STANDBY) {
        anp_list_to_front(&core->features.successors.standby, &successor->link);
    }
}
