/* The lists that a slot passes through on its way to being replaced. */
#include "model.h"

void anp_succession_withdraw(anp_core *core, anp_slot *slot)
{
    anp_succession *succession = &core->succession;
    if (slot->has_forecast) {
        anp_sorted_remove(&succession->forecasts, &slot->extra->forecast.node);
        succession->forecast_count--;
    } else if (slot->due) {
        anp_list_remove(&slot->key->due, &slot->due_link);
        succession->due_count--;
        anp_key_touch(core, slot->key);
    }
    slot->key->renewing -= slot->has_forecast || slot->due;
    slot->has_forecast = slot->due = false;
}

void anp_succession_forecast(anp_core *core, anp_slot *slot, int64_t start_at)
{
    anp_succession_withdraw(core, slot);
    if (start_at != ANYPOOL_NEVER) {
        anp_sorted_insert(&core->succession.forecasts, &slot->extra->forecast.node, start_at);
        core->succession.forecast_count++;
        slot->key->renewing++;
        slot->has_forecast = true;
    }
}

void anp_succession_mark_due(anp_core *core, anp_slot *slot)
{
    anp_succession_withdraw(core, slot);
    anp_list *due = &slot->key->due;
    anp_list_insert(due, slot->state == ANP_IDLE ? NULL : due->last, &slot->due_link);
    core->succession.due_count++;
    slot->key->renewing++;
    slot->due = true;
    anp_key_touch(core, slot->key);
}

void anp_succession_note_state(anp_core *core, anp_slot *slot)
{
    if (!anp_is_in_service(slot)) {
        anp_succession_withdraw(core, slot);
    } else if (slot->due) {
        anp_succession_mark_due(core, slot); /* to keep the idle ones first */
    }
}

void anp_succession_pair(anp_core *core, anp_slot *predecessor, anp_slot *successor)
{
    anp_succession_withdraw(core, predecessor);
    predecessor->partner = successor;
    successor->partner = predecessor;
    predecessor->key->renewing++;
    core->succession.pairs++;
}

void anp_succession_unpair(anp_core *core, anp_slot *slot)
{
    slot->partner->partner = NULL;
    slot->partner = NULL;
    slot->key->renewing--;
    core->succession.pairs--;
}
