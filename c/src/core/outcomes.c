/* What follows when a callback succeeds, fails, or is written off. */
#include "core.h"
#include "text.h"

static void created(anp_core *core, anp_slot *slot, anp_ticket *worker, void *resource)
{
    slot->resource = resource;
    slot->maker = worker;
    worker->made++;
    slot->since = core->pool_time;
    slot->doubted = false;
    anp_trust(core, slot);
    /* Up to 5% less, so that resources made together do not all expire together. */
    int64_t lifetime = core->config.max_lifetime;
    if (lifetime != ANYPOOL_NEVER) {
        lifetime -= (int64_t)(anp_random(core) % (uint64_t)(lifetime / 20));
    }
    slot->expires_at = anp_after(core->pool_time, lifetime);

    ANP_COUNT(core, slot->key, created);
    anp_emit(core, ANYPOOL_EVENT_CREATED, NULL, "created a resource");
}

static void creation_failed(anp_core *core, anp_slot *slot, const anypool_error *failure)
{
    anp_part_from_waiter(core, slot);
    ANP_COUNT(core, slot->key, create_failures);
    anp_emit(core, ANYPOOL_EVENT_CREATE_FAILED, failure, "create failed");
    /* One begun before an invalidate says nothing about the backend as it is now. */
    if (slot->doom == ANYPOOL_REASON_NONE) {
        anp_backoff_fail(core, slot->key, failure);
    }
}

static void check_failed(anp_core *core, anp_slot *slot, const anypool_error *failure)
{
    slot->key->doubts++;
    ANP_COUNT(core, slot->key, validation_failures);
    anp_emit(core, ANYPOOL_EVENT_VALIDATION_FAILED, failure, "validate failed");
}

static void count_destroyed(anp_core *core, const anp_slot *slot)
{
    anypool_reason reason = (anypool_reason)slot->doom;
    ANP_COUNT(core, slot->key, destroyed);
    ANP_COUNT(core, slot->key, destroyed_by[reason]);
    anp_event *event = anp_emit(core, ANYPOOL_EVENT_DESTROYED, NULL, "destroyed a resource (%s)",
                                anypool_reason_name(reason));
    if (event) {
        event->reason = reason;
    }
}

static void give_up_slot(anp_core *core, anp_slot *slot)
{
    anp_release_maker(core, slot);
    anp_slot_move(core, slot, ANP_FREE, &core->free);
}

void anp_destroyed(anp_core *core, anp_slot *slot)
{
    count_destroyed(core, slot);
    give_up_slot(core, slot);
}

static void end_creation(anp_core *core, anp_slot *slot, anp_ticket *worker, void *made,
                         const anypool_error *failure)
{
    if (failure) {
        creation_failed(core, slot, failure);
        anp_slot_move(core, slot, ANP_FREE, &core->free);
        return;
    }
    anp_part_from_waiter(core, slot);
    created(core, slot, worker, made);
    slot->key->backoff.ever_succeeded = true;
    anp_backoff_reset(core, slot->key);
    anp_offer(core, slot);
}

static void end_check(anp_core *core, anp_slot *slot, const anypool_error *failure)
{
    if (failure) {
        check_failed(core, slot, failure);
        anp_retire(core, slot, ANYPOOL_REASON_INVALID);
    } else {
        slot->doubted = false;
        anp_trust(core, slot);
        anp_offer(core, slot);
    }
}

/* It has been counted as failed already. All that is left is to clean up. */
static void end_written_off(anp_core *core, anp_slot *slot, anp_ticket *worker, void *made,
                            const anypool_error *failure)
{
    if (failure) {
        anp_emit(core, ANYPOOL_EVENT_WARNING, failure, "a written-off %s failed",
                 anp_callback_name(slot));
    } else if (slot->job == ANP_JOB_CREATE) {
        created(core, slot, worker, made);
    }
    if (slot->job == ANP_JOB_DESTROY || (slot->job == ANP_JOB_CREATE && failure)) {
        give_up_slot(core, slot);
    } else {
        anp_retire(core, slot, ANYPOOL_REASON_INVALID);
    }
}

void anp_job_end(anp_core *core, anp_ticket *worker, void *made, const anypool_error *failure)
{
    if (worker == core->events.courier) {
        anp_event_end(core);
        return;
    }
    anp_slot *slot = worker->slot;
    worker->slot = NULL;
    switch (slot->state) {
    case ANP_CREATING:
        end_creation(core, slot, worker, made, failure);
        break;
    case ANP_VALIDATING:
        end_check(core, slot, failure);
        break;
    case ANP_DESTROYING:
        if (failure) {
            anp_emit(core, ANYPOOL_EVENT_WARNING, failure, "destroy failed");
        }
        anp_pace_destroys(core, slot);
        anp_destroyed(core, slot);
        break;
    default:
        end_written_off(core, slot, worker, made, failure);
    }
}

void anp_job_write_off(anp_core *core, anp_slot *slot)
{
    anypool_error failure;
    anp_say(&failure, "%s ran past callback_timeout (", anp_callback_name(slot));
    anp_add_span(&failure, core->config.callback_timeout);
    anp_add(&failure, ") and was written off");
    anp_emit(core, ANYPOOL_EVENT_CALLBACK_STUCK, NULL, "%s", failure.message);

    if (slot->state == ANP_CREATING) {
        creation_failed(core, slot, &failure);
    } else if (slot->state == ANP_VALIDATING) {
        check_failed(core, slot, &failure);
    } else {
        count_destroyed(core, slot);
    }
    anp_slot_move(core, slot, ANP_WRITTEN_OFF, NULL);
    slot->placeless = true;
}
