/* Whether a resource is fit to lend, and so what becomes of one that is free. */
#include "core.h"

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

anypool_reason anp_reason_to_retire(const anp_core *core, const anp_slot *slot)
{
    anypool_reason reason = anp_wear(core, slot);
    if (reason != ANYPOOL_REASON_NONE) {
        return reason;
    }
    uint32_t staying = anp_held(&core->all) - core->all.duties[ANP_DUTY_DRAINING];
    /* Another key may take the place of what comes back, but not of what was just made ready. */
    if (staying > core->config.max_size ||
        (slot->state == ANP_LENT && anp_places_owed(core, slot->key) > 0)) {
        return ANYPOOL_REASON_SURPLUS;
    }
    return anp_expiry(core, slot);
}

/* For a resource that was just made, checked or returned. Only the last may need a check. */
void anp_offer(anp_core *core, anp_slot *slot)
{
    anypool_reason reason = anp_reason_to_retire(core, slot);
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
