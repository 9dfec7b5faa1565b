/* The calls that change the whole pool. In a large pool they work in batches, and other calls may
 * come in between. Such a call overlaps with the change, so it may see the pool from before it. */
#include "engine.h"

typedef void slot_visitor(anp_core *core, anp_slot *slot);

void anp_repeat(anp_core *core, bool (*step)(anp_core *))
{
    for (unsigned steps = 1; step(core); steps++) {
        if (steps % ANP_BATCH == 0) {
            anp_end_batch(core);
        }
    }
}

/* Visits every resource that exists or is being created, of one key or, with a NULL name, of all.
 * Slots move from list to list between batches, but keep their index, so the walk goes by that. */
static void visit_resources(anp_core *core, const anp_key_name *name, slot_visitor *visit)
{
    const anp_key *key = anp_key_find(core, name);
    if (key && key->members.count <= ANP_BATCH) {
        anp_link *next;
        for (anp_link *link = key->members.first; link; link = next) {
            next = link->next;
            visit(core, anp_member_of(link));
        }
        return;
    }
    uint32_t count = atomic_load_explicit(&core->head.slots_made, memory_order_relaxed);
    for (uint32_t index = 0; index < count && (key || !name); index++) {
        anp_slot *slot = anp_slot_at(core, index);
        if (anp_is_resource((anp_state)slot->state) && (!name || slot->key == key)) {
            visit(core, slot);
        }
        if ((index + 1) % ANP_BATCH == 0) {
            anp_end_batch(core);
            key = anp_key_find(core, name); /* it may have been forgotten */
        }
    }
}

static void end_backoff(anp_core *core, const anp_key_name *name)
{
    anp_key *key = anp_key_find(core, name);
    anp_on_fresh_start(core, name);
    if (key) {
        anp_end_backoffs_of(core, key);
    } else if (!name) {
        anp_repeat(core, anp_end_a_backoff);
    }
}

anypool_status anp_core_invalidate(anp_core *core, const anp_key_name *name, anypool_error *error)
{
    anp_enter(core);
    anypool_status status = anp_check_open(core, error);
    if (status == ANYPOOL_OK) {
        visit_resources(core, name, anp_invalidate_slot);
        end_backoff(core, name);
    }
    anp_leave(core);
    return status;
}

anypool_status anp_core_refresh(anp_core *core, const anp_key_name *name, anypool_error *error)
{
    anp_enter(core);
    anypool_status status = anp_check_open(core, error);
    if (status == ANYPOOL_OK) {
        anp_refresh_begin(core);
        end_backoff(core, name);
        visit_resources(core, name, anp_refresh_slot);
    }
    anp_leave(core);
    return status;
}

void anp_core_fail_permanently(anp_core *core)
{
    anp_enter(core);
    anp_backoff_make_permanent(core, core->sole_key);
    anp_leave(core);
}

void anp_core_check_idle(anp_core *core)
{
    anp_enter(core);
    visit_resources(core, NULL, anp_check_if_idle);
    anp_leave(core);
}

void anp_core_stop_evicting(anp_core *core)
{
    anp_enter(core);
    anp_config *config = &core->config;
    bool had_lifetime = config->max_lifetime != ANYPOOL_NEVER;
    config->idle_timeout = config->hard_idle_timeout = config->max_lifetime = ANYPOOL_NEVER;
    if (had_lifetime) {
        visit_resources(core, NULL, anp_clear_lifetime);
    }
    anp_leave(core);
}

void anp_core_warn(anp_core *core, const char *message)
{
    anp_enter(core);
    anp_emit(core, ANYPOOL_EVENT_WARNING, NULL, NULL, "%s", message);
    anp_leave(core);
}

void anp_core_close(anp_core *core)
{
    anp_enter(core);
    if (!core->closed) {
        core->closed = true;
        anp_on_close(core);
        anp_state_waiters_fail(core, ANP_WAIT_READY, ANYPOOL_CLOSED, NULL);
        anp_state_waiters_fail(core, ANP_WAIT_PASS, ANYPOOL_CLOSED, NULL);
        anp_repeat(core, anp_fail_a_waiter);
        anp_repeat(core, anp_clear_a_keys_limits);
        visit_resources(core, NULL, anp_invalidate_slot);
        end_backoff(core, NULL);
    }
    anp_leave(core);
}

void anp_core_abandon_leases(anp_core *core)
{
    anp_enter(core);
    anp_repeat(core, anp_abandon_lease);
    anp_leave(core);
}
