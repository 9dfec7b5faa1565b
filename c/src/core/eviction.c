/* Druid's eviction rules, and the pass that applies them. */
#include "core.h"

/* Slots judged in one hold of the lock. */
#define BATCH 1024

/* Rule 2, which also applies when a resource is lent or returned. */
anypool_reason anp_expiry(const anp_core *core, const anp_slot *slot)
{
    if (core->pool_time - slot->since > core->config.hard_idle_timeout) {
        return ANYPOOL_REASON_HARD_IDLE;
    }
    bool expired = core->pool_time >= slot->expires_at &&
                   !(core->config.habits & (unsigned)ANP_EXPIRES_ON_RETURN);
    return expired ? ANYPOOL_REASON_LIFETIME : ANYPOOL_REASON_NONE;
}

/* Rules 1 and 2. Druid asks whether i < n - min_idle, for number i of n. Rule 1 takes slots from
 * the front without a gap, so while it does, n - i is simply how many are idle. */
static anypool_reason reason_to_evict(const anp_core *core, const anp_slot *slot)
{
    if (core->idle.count > core->config.min_idle &&
        core->pool_time - slot->since >= core->config.idle_timeout) {
        return ANYPOOL_REASON_IDLE;
    }
    return anp_expiry(core, slot);
}

/* Rule 3. Rule 4, the refill, is part of every dispatch. */
static bool needs_keepalive(const anp_core *core, const anp_slot *slot)
{
    return core->pool_time - slot->trusted_at >= core->config.keepalive_interval;
}

bool anp_pass_can_go_on(const anp_core *core)
{
    return core->pass_cursor && core->all.duties[ANP_DUTY_KEEPALIVE] < ANP_MAX_CHORES;
}

void anp_pass_go_on(anp_core *core)
{
    for (int judged = 0; judged < BATCH && anp_pass_can_go_on(core); judged++) {
        anp_slot *slot = core->pass_cursor;
        core->pass_cursor = anp_slot_of(slot->link.next);
        anypool_reason reason = reason_to_evict(core, slot);
        if (reason != ANYPOOL_REASON_NONE) {
            anp_retire(core, slot, reason);
            anp_slot_await(core, slot);
        } else if (needs_keepalive(core, slot)) {
            anp_start_check(core, slot, true);
            anp_slot_await(core, slot);
        }
    }
}

static void report_leaks(anp_core *core)
{
    for (anp_link *link = core->lent.first; link; link = link->next) {
        anp_slot *slot = anp_slot_of(link);
        if (core->pool_time - slot->since < core->config.leak_timeout) {
            return;
        }
        if (!slot->leak_known) {
            anp_report_leak(core, slot, false);
        }
    }
}

void anp_pass_begin(anp_core *core)
{
    report_leaks(core);
    core->pass_cursor = anp_slot_of(core->idle.first);
    anp_pass_go_on(core);
}

bool anp_pass_begin_if_due(anp_core *core)
{
    if (!core->started || core->closed || core->pool_time < core->next_pass) {
        return false;
    }
    core->next_pass = anp_after(core->pool_time, core->config.eviction_interval);
    anp_pass_begin(core);
    return true;
}

void anp_core_check_idle(anp_core *core)
{
    anp_enter(core);
    while (core->idle.first && anp_has(core, ANP_HAS_VALIDATE)) {
        anp_start_check(core, anp_slot_of(core->idle.first), true);
    }
    anp_leave(core);
}
