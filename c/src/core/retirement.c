/* Takes a resource out of service, and frees its slot once it is destroyed. */
#include "core.h"

void anp_count_destroyed(anp_core *core, const anp_slot *slot)
{
    anypool_reason reason = (anypool_reason)slot->retire_reason;
    ANP_COUNT(core, slot->key, destroyed);
    ANP_COUNT(core, slot->key, destroyed_by[reason]);
    anp_event *event = anp_emit(core, ANYPOOL_EVENT_DESTROYED, slot->key, NULL,
                                "destroyed a resource (%s)", anypool_reason_name(reason));
    if (event) {
        event->reason = reason;
    }
}

void anp_free_slot(anp_core *core, anp_slot *slot)
{
    anp_release_owner(core, slot);
    anp_slot_move(core, slot, ANP_FREE, &core->free);
}

void anp_retire(anp_core *core, anp_slot *slot, anypool_reason reason)
{
    anp_on_retire(core, slot, reason);
    slot->retire_reason = (int8_t)reason;
    if (anp_has(core, ANP_HAS_DESTROY)) {
        slot->job = ANP_JOB_DESTROY;
        slot->started_at = core->now;
        anp_slot_move(core, slot, ANP_DESTROYING, &core->queued_destroys);
    } else {
        anp_count_destroyed(core, slot);
        anp_free_slot(core, slot);
    }
}
