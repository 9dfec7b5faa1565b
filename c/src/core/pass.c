/* The eviction pass. It reports the leases that are past leak_timeout, and applies the rules of
 * fitness.c to each idle resource in turn. */
#include "core.h"

static bool can_examine_idle(const anp_core *core)
{
    return core->pass_cursor && core->counts.roles[ANP_ROLE_KEEPALIVE] < ANP_MAX_BACKGROUND_JOBS;
}

bool anp_pass_can_continue(const anp_core *core)
{
    return core->leak_cursor || can_examine_idle(core);
}

static void examine_lease(anp_core *core, anp_slot *lease)
{
    bool overdue = core->pool_time - lease->since >= core->config.leak_timeout;
    core->leak_cursor = overdue ? anp_slot_of(lease->link.next) : NULL;
    if (overdue && !lease->leak_reported) {
        anp_report_leak(core, lease, false);
    }
}

static void examine_idle(anp_core *core, anp_slot *slot)
{
    core->pass_cursor = anp_slot_of(slot->link.next);
    anp_on_key_visit(core, slot->key); /* what is to be kept idle may fall with time alone */
    anypool_reason reason = anp_reason_to_evict(core, slot);
    if (reason != ANYPOOL_REASON_NONE) {
        anp_retire(core, slot, reason);
        anp_slot_await(core, slot);
    } else if (anp_needs_keepalive(core, slot)) {
        anp_start_check(core, slot, ANP_CHECK_KEEPALIVE);
        anp_slot_await(core, slot);
    }
}

static void continue_pass(anp_core *core)
{
    for (int left = ANP_BATCH; left > 0 && anp_pass_can_continue(core); left--) {
        if (core->leak_cursor) {
            examine_lease(core, core->leak_cursor);
        } else {
            examine_idle(core, core->pass_cursor);
        }
    }
}

void anp_pass_begin(anp_core *core)
{
    core->leak_cursor = anp_slot_of(core->lent.first);
    core->pass_cursor = anp_slot_of(core->idle.first);
    continue_pass(core);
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

/* With a manual clock, a pass begins only when the clock is advanced. */
static bool is_scheduled(const anp_core *core)
{
    return core->started && !core->config.clock && !core->closed && !anp_pass_is_running(core);
}

static void begin_or_continue(anp_core *core, anp_timer *timer)
{
    (void)timer;
    if (!is_scheduled(core) || !anp_pass_begin_if_due(core)) {
        continue_pass(core);
    }
}

void anp_pass_init(anp_core *core)
{
    core->pass_timer.fire = begin_or_continue;
}

void anp_pass_schedule(anp_core *core)
{
    if (anp_pass_can_continue(core)) {
        anp_timer_by(core, &core->pass_timer, core->now + ANP_BETWEEN_BATCHES);
    } else if (is_scheduled(core)) {
        anp_timer_by(core, &core->pass_timer, anp_in_real_time(core, core->next_pass));
    }
}
