/* Changes to the whole of a running pool: resize, invalidate and close. */
#include "core.h"

static void retire_idle(anp_core *core, uint32_t down_to, anypool_reason reason)
{
    while (core->idle.first && anp_held(core) > down_to) {
        anp_retire(core, anp_slot_of(core->idle.first), reason);
    }
}

/* Those that no worker has taken yet, newest first. Dispatch starts again what is wanted. */
static void call_off_creations(anp_core *core, uint32_t down_to)
{
    anp_link *previous;
    for (anp_link *link = core->queued.last; link && anp_size(core) > down_to; link = previous) {
        previous = link->prev;
        anp_slot *slot = anp_slot_of(link);
        if (slot->state == ANP_CREATING) {
            anp_part_from_waiter(core, slot);
            anp_slot_move(core, slot, ANP_FREE, &core->free);
        }
    }
}

static void doom_all(anp_core *core, anp_list *list, anypool_reason reason)
{
    for (anp_link *link = list->first; link; link = link->next) {
        anp_slot *slot = anp_slot_of(link);
        if (slot->doom == ANYPOOL_REASON_NONE) {
            slot->doom = (int8_t)reason;
            anp_part_from_waiter(core, slot);
        }
    }
}

static void retire_everything(anp_core *core, anypool_reason reason)
{
    retire_idle(core, 0, reason);
    call_off_creations(core, 0);
    while (core->queued.first) {
        anp_retire(core, anp_slot_of(core->queued.first), reason);
    }
    doom_all(core, &core->lent, reason);
    doom_all(core, &core->running, reason);
    doom_all(core, &core->slow, reason);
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
    if (!anp_sizes_are_valid(min_idle, max_size, error)) {
        return ANYPOOL_INVALID_ARGUMENT;
    }
    core->config.min_idle = (uint32_t)min_idle;
    core->config.max_size = (uint32_t)max_size;
    call_off_creations(core, core->config.max_size);
    retire_idle(core, core->config.max_size, ANYPOOL_REASON_SURPLUS);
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

anypool_status anp_core_invalidate(anp_core *core, anypool_error *error)
{
    anp_enter(core);
    anypool_status status = core->closed ? ANYPOOL_CLOSED : ANYPOOL_OK;
    if (core->closed) {
        anp_explain_failure(core, ANYPOOL_CLOSED, NULL, error);
    } else {
        retire_everything(core, ANYPOOL_REASON_INVALIDATED);
        anp_backoff_reset(core);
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
        retire_everything(core, ANYPOOL_REASON_CLOSED);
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
