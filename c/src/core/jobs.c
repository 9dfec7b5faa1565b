/* Queues creates and checks, and hands jobs to workers. */
#include "core.h"

static void queue_job(anp_core *core, anp_slot *slot, anp_job_kind kind, anp_state state)
{
    slot->job = (uint8_t)kind;
    slot->started_at = core->now;
    anp_slot_move(core, slot, state, &core->queued);
}

static void queue_create(anp_core *core, anp_slot *slot, anp_key *key, anp_ticket *waiter)
{
    anp_slot_join_key(slot, key);
    slot->outdated = slot->passed_check = false;
    slot->retire_reason = ANYPOOL_REASON_NONE;
    slot->head.resource = NULL;
    slot->uses = 0;
    slot->waiter = waiter;
    queue_job(core, slot, ANP_JOB_CREATE, ANP_CREATING);
    bool first_try = anp_backoff_note_create(core, key);
    if (waiter) {
        waiter->waiter.creation = slot;
    } else if (first_try && core->refills_to_await > 0) {
        core->refills_to_await--;
        anp_slot_await(core, slot);
    }
    anp_count_peak(&core->counts);
    anp_count_peak(&key->counts);
}

anp_slot *anp_start_create(anp_core *core, anp_key *key, bool in_line)
{
    if (anp_admission_of(core, key) != ANP_ADMITTED) {
        anp_on_admission_wanted(core, key, in_line);
        return NULL;
    }
    anp_slot *slot = anp_slot_new(core);
    if (!slot) {
        core->lacks_memory = true;
        anp_dispatch_at(core, core->now + ANP_RETRY_AFTER);
        return NULL;
    }
    anp_ticket *waiter = in_line ? anp_oldest_unserved(core, key) : NULL;
    queue_create(core, slot, key, waiter);
    if (waiter) {
        anp_give_job_to_caller(core, waiter, slot);
    }
    return slot;
}

void anp_start_check(anp_core *core, anp_slot *slot, anp_check_kind kind)
{
    slot->check_kind = kind;
    queue_job(core, slot, ANP_JOB_VALIDATE, ANP_VALIDATING);
}

static void name_key(anp_job *job, const anp_key *key)
{
    job->key.bytes = key ? key->bytes : NULL;
    job->key.size = key ? key->size : 0;
    job->key.tag = key ? key->tag : NULL;
}

void anp_job_run(anp_core *core, anp_ticket *ticket, anp_slot *slot, anp_job *job)
{
    slot->started_at = core->now;
    slot->stuck_reported = false;
    anp_set_holder(slot, ticket->caller);
    anp_slot_move(core, slot, (anp_state)slot->state, &core->running);
    anp_watch_calls(core);
    ticket->job = slot;
    ticket->job_taken = true;
    job->kind = (anp_job_kind)slot->job;
    job->resource = slot->head.resource;
    name_key(job, slot->key);
}

/* Resets, creates and validates come first, because somebody may be waiting. Events come before
 * destroys, since a run of destroys would otherwise overflow the event queue. */
void anp_job_begin(anp_core *core, anp_ticket *ticket, anp_job *job)
{
    unsigned kinds = ticket->worker.group->job_kinds;
    if ((kinds & (unsigned)ANP_FACTORY_JOBS) && core->queued_resets.first) {
        anp_begin_queued_reset(core, ticket, job);
        return;
    }
    anp_link *urgent = kinds & (unsigned)ANP_FACTORY_JOBS ? core->queued.first : NULL;
    if (!urgent && anp_jobs_ready(core, kinds & (unsigned)ANP_EVENT_JOBS) > 0) {
        job->kind = ANP_JOB_EVENT;
        name_key(job, anp_event_begin(core, ticket, &job->event));
        return;
    }
    anp_slot *slot = anp_slot_of(urgent ? urgent : core->queued_destroys.first);
    uint32_t *to_await = urgent ? &core->queued_to_await : &core->destroys_to_await;
    if (*to_await > 0) {
        --*to_await;
        anp_slot_await(core, slot);
    }
    if (slot->job == ANP_JOB_DESTROY) {
        core->serial_destroy_running = true;
    }
    anp_job_run(core, ticket, slot, job);
}
