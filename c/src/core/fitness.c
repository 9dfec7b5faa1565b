/* Whether a resource is fit to lend and to keep. The numbered rules are Druid's, as
 * docs/reference/eviction.md lists them. Rule 4, the refill, is in demand.c. */
#include "core.h"

bool anp_needs_check(const anp_core *core, const anp_slot *slot)
{
    return anp_has(core, ANP_HAS_VALIDATE) &&
           (slot->suspect || slot->suspect_epoch != slot->key->suspect_epoch ||
            core->pool_time - slot->trusted_at >= core->config.validate_after);
}

/* Rule 3. */
bool anp_needs_keepalive(const anp_core *core, const anp_slot *slot)
{
    return core->pool_time - slot->trusted_at >= core->config.keepalive_interval;
}

/* Rule 2. */
anypool_reason anp_reason_to_expire(const anp_core *core, const anp_slot *idle)
{
    if (core->closed) {
        return ANYPOOL_REASON_CLOSED;
    }
    if (core->pool_time - idle->since > core->config.hard_idle_timeout) {
        return ANYPOOL_REASON_HARD_IDLE;
    }
    bool expired = core->pool_time >= idle->expires_at && !anp_follows(core, ANP_EXPIRES_ON_RETURN);
    return expired ? ANYPOOL_REASON_LIFETIME : ANYPOOL_REASON_NONE;
}

anp_verdict anp_verdict_on(const anp_core *core, const anp_slot *slot)
{
    if (anp_reason_to_expire(core, slot) != ANYPOOL_REASON_NONE) {
        return ANP_EXPIRED;
    }
    if (anp_is_resting(slot->key)) {
        return ANP_WITHHOLD;
    }
    if (slot->state == ANP_CREATING || slot->state == ANP_VALIDATING) {
        return ANP_LEND; /* it has just been seen to work, and was made ready for a waiter */
    }
    if (anp_is_withheld(core, slot)) {
        return ANP_WITHHOLD;
    }
    return anp_needs_check(core, slot) ? ANP_CHECK_FIRST : ANP_LEND;
}

anypool_reason anp_reason_to_stop_lending(const anp_core *core, const anp_slot *lent)
{
    if (lent->retire_reason != ANYPOOL_REASON_NONE) {
        return (anypool_reason)lent->retire_reason;
    }
    if (core->closed) { /* a close that is still working through a large pool */
        return ANYPOOL_REASON_CLOSED;
    }
    if (anp_is_replaced(lent)) {
        return ANYPOOL_REASON_REPLACED;
    }
    if (lent->uses >= core->config.max_uses) {
        return ANYPOOL_REASON_USES;
    }
    return core->pool_time >= lent->expires_at ? ANYPOOL_REASON_LIFETIME : ANYPOOL_REASON_NONE;
}

anypool_reason anp_reason_to_retire(const anp_core *core, const anp_slot *just_freed)
{
    anypool_reason reason = anp_reason_to_stop_lending(core, just_freed);
    if (reason != ANYPOOL_REASON_NONE) {
        return reason;
    }
    if (anp_is_surplus(core, just_freed)) {
        return ANYPOOL_REASON_SURPLUS;
    }
    reason =
        just_freed->state == ANP_LENT ? anp_feature_reason_to_retire(core, just_freed) : reason;
    return reason != ANYPOOL_REASON_NONE ? reason : anp_reason_to_expire(core, just_freed);
}

/* Rules 1 and 2. For number i of n idle resources, Druid asks whether i < n - min_idle. Rule 1
 * takes slots from the front without a gap, so while it applies, n - i is the number still idle. */
anypool_reason anp_reason_to_evict(const anp_core *core, const anp_slot *idle)
{
    const anp_key *key = idle->key;
    if (key->idle.count > anp_max(anp_floor_of(core, key), anp_idle_target(key)) &&
        core->pool_time - idle->since >= core->config.idle_timeout) {
        return ANYPOOL_REASON_IDLE;
    }
    return anp_reason_to_expire(core, idle);
}
