/* Changes to the whole of a running pool: resize, invalidate and close. */
#include "core.h"

/* A NULL key stands for all. */
static bool is_under(const anp_slot *slot, const anp_key *key)
{
    return !key || slot->key == key;
}

static void retire_idle(anp_core *core, uint32_t down_to, anypool_reason reason)
{
    while (core->idle.first && anp_held(&core->all) > down_to) {
        anp_retire(core, anp_slot_of(core->idle.first), reason);
    }
}

/* For one that no worker has taken yet. Dispatch starts again what is wanted. */
static void call_off(anp_core *core, anp_slot *creation)
{
    anp_part_from_waiter(core, creation);
    anp_slot_move(core, creation, ANP_FREE, &core->free);
}

static void call_off_surplus(anp_core *core)
{
    anp_link *previous;
    for (anp_link *link = core->queued.last; link; link = previous) {
        previous = link->prev;
        anp_slot *slot = anp_slot_of(link);
        if (slot->state == ANP_CREATING && anp_size(&core->all) > core->config.max_size) {
            call_off(core, slot);
        }
    }
}

static void retire_queued(anp_core *core, const anp_key *key, anypool_reason reason)
{
    anp_link *next;
    for (anp_link *link = core->queued.first; link; link = next) {
        next = link->next;
        anp_slot *slot = anp_slot_of(link);
        if (is_under(slot, key) && slot->state == ANP_CREATING) {
            call_off(core, slot);
        } else if (is_under(slot, key)) {
            anp_retire(core, slot, reason);
        }
    }
}

static void doom_all(anp_core *core, anp_list *list, const anp_key *key, anypool_reason reason)
{
    for (anp_link *link = list->first; link; link = link->next) {
        anp_slot *slot = anp_slot_of(link);
        if (is_under(slot, key) && slot->doom == ANYPOOL_REASON_NONE) {
            anp_doom(core, slot, reason);
            if (slot->state == ANP_CREATING) {
                anp_part_from_waiter(core, slot);
            }
        }
    }
}

static void retire_everything(anp_core *core, anp_key *key, anypool_reason reason)
{
    if (key) {
        while (key->idle.first) {
            anp_retire(core, anp_newest_idle(key), reason);
        }
        anp_backoff_reset(core, key);
    } else {
        retire_idle(core, 0, reason);
        for (anp_link *link = core->keys.known.first; link; link = link->next) {
            anp_backoff_reset(core, anp_key_of(link));
        }
    }
    retire_queued(core, key, reason);
    doom_all(core, anp_is_shared(core) ? &core->shared : &core->lent, key, reason);
    doom_all(core, &core->running, key, reason);
    doom_all(core, &core->slow, key, reason);
}

static anypool_status resize(anp_core *core, int64_t min_idle, int64_t max_size,
                             anypool_error *error)
{
    if (core->closed) {
        anp_explain_failure(core, ANYPOOL_CLOSED, NULL, error);
        return ANYPOOL_CLOSED;
    }
    min_idle = min_idle == ANYPOOL_DEFAULT ? core->config.min_idle : min_idle;
    max_size = max_size == ANYPOOL_DEFAULT ? core->config.max_size : max_size;
    if (!anp_sizes_are_valid(min_idle, max_size, core->config.traits, error)) {
        return ANYPOOL_INVALID_ARGUMENT;
    }
    core->config.min_idle = (uint32_t)min_idle;
    core->config.max_size = (uint32_t)max_size;
    call_off_surplus(core);
    retire_idle(core, core->config.max_size, ANYPOOL_REASON_SURPLUS);
    anp_shares_fit(core);
    return ANYPOOL_OK;
}

anypool_status anp_core_resize(anp_core *core, int64_t min_idle, int64_t max_size,
                               anypool_error *error)
{
    anp_enter(core);
    anypool_status status = resize(core, min_idle, max_size, error);
    anp_leave(core);
    return status;
}

anypool_status anp_core_invalidate(anp_core *core, const anp_key_name *name, anypool_error *error)
{
    anp_enter(core);
    anypool_status status = core->closed ? ANYPOOL_CLOSED : ANYPOOL_OK;
    anp_key *key = name ? anp_key_find(core, name) : NULL;
    if (core->closed) {
        anp_explain_failure(core, ANYPOOL_CLOSED, NULL, error);
    } else if (key || !name) {
        retire_everything(core, key, ANYPOOL_REASON_INVALIDATED);
    }
    anp_leave(core);
    return status;
}

void anp_core_close(anp_core *core)
{
    anp_enter(core);
    if (!core->closed) {
        core->closed = true;
        while (core->waiters.first) {
            anp_ticket_fail(core, anp_ticket_of(core->waiters.first), ANYPOOL_CLOSED, NULL);
        }
        anp_watchers_fail(core, ANP_WAIT_READY, ANYPOOL_CLOSED, NULL);
        anp_watchers_fail(core, ANP_WAIT_PASS, ANYPOOL_CLOSED, NULL);
        retire_everything(core, NULL, ANYPOOL_REASON_CLOSED);
    }
    anp_leave(core);
}

bool anp_core_is_closed(anp_core *core)
{
    anp_lock(core);
    bool closed = core->closed;
    anp_unlock(core);
    return closed;
}

bool anp_core_is_finished(anp_core *core)
{
    anp_lock(core);
    bool finished = core->finished;
    anp_unlock(core);
    return finished;
}
