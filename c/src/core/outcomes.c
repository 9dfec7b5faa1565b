/* What follows when a callback succeeds, fails, or is written off. */
#include "core.h"

/* A destroy this brief spends its time on the lock, not in the callback. More workers would not get
 * through such destroys sooner, but would queue ahead of borrowers at the lock. So after a brief
 * destroy they run one at a time, though only for a moment, since the next one may get stuck. */
#define BRIEF_DESTROY (ANP_MILLISECOND / 50)
#define SERIAL_FOR ANP_MILLISECOND

static void created(anp_core *core, anp_slot *slot, anp_ticket *maker, void *resource)
{
    slot->head.resource = resource;
    if (maker && maker->wait == ANP_WAIT_WORK) {
        slot->owner = maker;
        maker->worker.owned++;
    }
    slot->since = core->pool_time;
    slot->suspect = false;
    anp_slot_trust(core, slot);
    /* Up to 5% less, so that resources created together do not all expire together. */
    int64_t lifetime = core->config.max_lifetime;
    if (lifetime != ANYPOOL_NEVER) {
        lifetime -= (int64_t)(anp_random(core) % (uint64_t)(lifetime / 20));
    }
    slot->expires_at = anp_after(core->pool_time, lifetime);

    ANP_COUNT(core, slot->key, created);
    anp_emit(core, ANYPOOL_EVENT_CREATED, slot->key, NULL, "created a resource");
}

static void create_failed(anp_core *core, anp_slot *slot, const anp_outcome *outcome)
{
    anp_key *key = slot->key;
    anp_slot_unassign(core, slot);
    if (outcome->interrupted) {
        key->backoff.probe_until = 0; /* if it was the probe, another may start */
        return;
    }
    ANP_COUNT(core, key, create_failures);
    anp_emit(core, ANYPOOL_EVENT_CREATE_FAILED, slot->key, outcome->failure, "create failed");
    /* A create from before an invalidate or a refresh says nothing of the backend now. */
    if (slot->retire_reason == ANYPOOL_REASON_NONE && !slot->outdated) {
        anp_backoff_fail(core, key, outcome->failure);
        if (outcome->permanent) {
            anp_backoff_make_permanent(core, key);
        }
        anp_on_tested(core, key, false);
    }
}

static void end_create(anp_core *core, anp_slot *slot, anp_ticket *ticket,
                       const anp_outcome *outcome)
{
    if (outcome->failure) {
        create_failed(core, slot, outcome);
        anp_free_slot(core, slot);
        return;
    }
    if (slot->waiter) {
        anp_slot_unassign(core, slot);
    }
    created(core, slot, ticket, outcome->made);
    slot->key->freed_at = core->now;
    slot->key->backoff.ever_succeeded = true;
    anp_backoff_reset(core, slot->key);
    if (!anp_on_created(core, slot)) {
        anp_find_use(core, slot);
    }
}

void anp_create_at_once(anp_core *core, anp_slot *slot)
{
    end_create(core, slot, NULL, &(anp_outcome){.made = anp_given_resource(slot->key)});
}

static void end_check(anp_core *core, anp_slot *slot, const anp_outcome *outcome)
{
    if (outcome->failure) {
        anp_check_failed(core, slot, outcome);
        anp_retire(core, slot, ANYPOOL_REASON_INVALID);
    } else {
        anp_check_passed(core, slot);
        anp_find_use(core, slot);
    }
}

static void end_destroy(anp_core *core, anp_slot *slot, const anp_ticket *ticket,
                        const anypool_error *failure)
{
    if (failure) {
        anp_emit(core, ANYPOOL_EVENT_WARNING, slot->key, failure, "destroy failed");
    }
    if (ticket->wait == ANP_WAIT_WORK) {
        core->serial_destroy_running = false;
        if (core->now - slot->started_at < BRIEF_DESTROY) {
            core->serial_destroys_until = core->now + SERIAL_FOR;
        }
    }
    anp_count_destroyed(core, slot);
    anp_free_slot(core, slot);
}

/* The call has already been counted as failed, so this only cleans up. */
static void end_written_off(anp_core *core, anp_slot *slot, anp_ticket *ticket,
                            const anp_outcome *outcome)
{
    const anypool_error *failure = outcome->failure;
    if (failure && !outcome->interrupted) {
        anp_emit(core, ANYPOOL_EVENT_WARNING, slot->key, failure, "a written-off %s failed",
                 anp_callback_name(slot));
    } else if (!failure && slot->job == ANP_JOB_CREATE) {
        created(core, slot, ticket, outcome->made);
    }
    if (slot->job == ANP_JOB_DESTROY || (slot->job == ANP_JOB_CREATE && failure)) {
        anp_free_slot(core, slot);
    } else {
        anp_retire(core, slot, ANYPOOL_REASON_INVALID);
    }
}

static void end_reset(anp_core *core, anp_worker *worker, const anypool_error *failure)
{
    anp_slot *lease = worker->reset;
    worker->reset = NULL;
    core->running_resets--;
    anp_lease_clear(core, lease, anp_lease_id(lease), true);
    anp_lease_return(core, lease, failure ? ANP_RESET_FAILED : ANP_RETURNED, failure);
    anp_cache_clear(core); /* or it would stay in the worker's set, where no borrower looks */
}

void anp_job_end(anp_core *core, anp_ticket *ticket, const anp_outcome *outcome)
{
    if (ticket == core->events.delivering) {
        anp_event_end(core);
        return;
    }
    if (!ticket->job) {
        end_reset(core, &ticket->worker, outcome->failure);
        return;
    }
    anp_slot *slot = anp_return_from_job(ticket);
    if (!outcome->failure && slot->state != ANP_WRITTEN_OFF) {
        anp_note_call_time(core, slot);
    }
    switch (slot->state) {
    case ANP_CREATING:
        end_create(core, slot, ticket, outcome);
        break;
    case ANP_VALIDATING:
        end_check(core, slot, outcome);
        break;
    case ANP_DESTROYING:
        end_destroy(core, slot, ticket, outcome->failure);
        break;
    default:
        end_written_off(core, slot, ticket, outcome);
    }
    if (ticket->wait == ANP_WAIT_DESTROY) {
        anp_ticket_end(core, ticket, ANYPOOL_OK);
    } else if (slot->state == ANP_DESTROYING) {
        anp_give_job_to_caller(core, ticket, slot);
    }
}

/* The lease stays valid, so that it can end when the reset returns, but is no longer listed.
 * Returns the resource's slot. */
static anp_slot *give_up_on_reset(anp_core *core, anp_slot *lease)
{
    anp_stop_timing_lease(core, lease);
    lease->key->suspect_epoch++;
    anp_slot_move(core, lease, (anp_state)lease->state, NULL);
    anp_slot *slot = anp_resource_of(lease);
    anp_set_holder(slot, anp_holder(lease));
    return slot;
}

void anp_write_off(anp_core *core, anp_slot *call, int64_t limit)
{
    anypool_error failure;
    anp_say(&failure, "%s ran past callback_timeout (", anp_callback_name(call));
    anp_add_span(&failure, limit);
    anp_add(&failure, ") and was written off");
    anp_emit(core, ANYPOOL_EVENT_CALLBACK_STUCK, call->key, NULL, "%s", failure.message);

    anp_slot *slot = call;
    if (slot->state == ANP_CREATING) {
        create_failed(core, slot, &(anp_outcome){.failure = &failure});
    } else if (slot->state == ANP_VALIDATING) {
        anp_check_failed(core, slot, &(anp_outcome){.failure = &failure});
    } else if (slot->state == ANP_DESTROYING) {
        anp_count_destroyed(core, slot);
    } else {
        slot = give_up_on_reset(core, call);
    }
    anp_slot_move(core, slot, ANP_WRITTEN_OFF, &core->written_off);
    slot->cancelled = false;
}
