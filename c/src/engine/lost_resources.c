/* For a host that learns by itself, and not from a callback, that one resource is ending. That is
 * rare, so the slot is searched for, and no resource pays for an index. */
#include "engine.h"

/* A slot that is being created, or whose create was written off, may still hold the pointer of its
 * last resource. */
static anp_slot *slot_holding(const anp_core *core, const void *resource)
{
    uint32_t count = atomic_load_explicit(&core->head.slots_made, memory_order_relaxed);
    for (uint32_t index = 0; index < count; index++) {
        anp_slot *slot = anp_slot_at(core, index);
        if (anp_is_resource((anp_state)slot->state) && slot->state != ANP_CREATING &&
            slot->state != ANP_WRITTEN_OFF && slot->head.resource == resource) {
            return slot;
        }
    }
    return NULL;
}

static void note_failure(anp_core *core, const anp_slot *slot)
{
    slot->key->suspect_epoch++;
    if (slot->uses == 0 && !slot->passed_check && anp_refills_fail(core, slot)) {
        anp_emit(core, ANYPOOL_EVENT_WARNING, slot->key, NULL,
                 "new resources keep ending before their first use, so refills back off");
    }
}

void anp_core_retire(anp_core *core, const void *resource, bool failed)
{
    anp_enter(core);
    anp_slot *slot = slot_holding(core, resource);
    if (slot && slot->retire_reason == ANYPOOL_REASON_NONE) {
        if (failed) {
            note_failure(core, slot);
        }
        anp_withdraw(core, slot, failed ? ANYPOOL_REASON_INVALID : ANYPOOL_REASON_INVALIDATED);
    }
    anp_leave(core);
}

void anp_core_report_loss(anp_core *core, const void *resource, const anypool_error *cause)
{
    anp_enter(core);
    const anp_slot *slot = slot_holding(core, resource);
    anp_emit(core, ANYPOOL_EVENT_WARNING, slot ? slot->key : NULL, cause, "a resource ended early");
    anp_leave(core);
}
