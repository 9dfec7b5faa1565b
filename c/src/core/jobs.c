/* Queues jobs, hands them to workers, and watches how long they take. */
#include "core.h"

/* Destroys this brief are all lock and no callback. More workers would not get through them sooner,
 * but would stand ahead of borrowers at the lock. So after one, they go in single file, though only
 * for a moment: the next may be stuck. */
#define BRIEF_DESTROY (ANP_MILLISECOND / 50)
#define SINGLE_FILE_FOR ANP_MILLISECOND

static void queue_job(anp_core *core, anp_slot *slot, anp_job_kind kind, anp_state state,
                      anp_list *list)
{
    slot->job = (uint8_t)kind;
    anp_slot_move(core, slot, state, list);
}

/* For the key's oldest waiter that no job is serving. Without one, it is a refill. */
void anp_start_creation(anp_core *core, anp_slot *slot, anp_key *key)
{
    anp_ticket *waiter = anp_unserved_waiter(core, key);
    slot->key = key;
    slot->unreset = false;
    slot->doom = ANYPOOL_REASON_NONE;
    slot->resource = NULL;
    slot->uses = 0;
    slot->waiter = waiter;
    queue_job(core, slot, ANP_JOB_CREATE, ANP_CREATING, &core->queued);
    bool first_try = anp_backoff_note_creation(core, key);
    if (waiter) {
        waiter->slot = slot;
    } else if (first_try && core->refills_to_await > 0) {
        core->refills_to_await--;
        anp_slot_await(core, slot);
    }
    anp_note_size(&core->all);
    anp_note_size(&key->tally);
}

void anp_part_from_waiter(anp_core *core, anp_slot *creation)
{
    if (creation->waiter) {
        creation->waiter->slot = NULL;
        creation->waiter = NULL;
    }
    anp_slot_review_duty(core, creation);
}

void anp_start_check(anp_core *core, anp_slot *slot, bool keepalive)
{
    slot->keepalive = keepalive;
    queue_job(core, slot, ANP_JOB_VALIDATE, ANP_VALIDATING, &core->queued);
}

void anp_retire(anp_core *core, anp_slot *slot, anypool_reason reason)
{
    slot->doom = (int8_t)reason;
    if (anp_has(core, ANP_HAS_DESTROY)) {
        queue_job(core, slot, ANP_JOB_DESTROY, ANP_DESTROYING, &core->doomed);
    } else {
        anp_destroyed(core, slot);
    }
}

static bool in_single_file(const anp_core *core)
{
    return core->now < core->single_file.until;
}

static uint32_t destroys_ready(const anp_core *core)
{
    int64_t room = ANP_MAX_CHORES - core->all.duties[ANP_DUTY_DESTROY];
    if (in_single_file(core)) {
        room = anp_min(room, core->single_file.taken ? 0 : 1);
    }
    return (uint32_t)anp_min(core->doomed.count, room);
}

void anp_pace_destroys(anp_core *core, const anp_slot *destroyed)
{
    core->single_file.taken = false;
    if (core->now - destroyed->started_at < BRIEF_DESTROY) {
        core->single_file.until = core->now + SINGLE_FILE_FOR;
    }
}

static bool has_event_for_crew(const anp_core *core)
{
    return anp_event_is_ready(core) && !anp_has(core, ANP_HAS_MESSENGER);
}

uint32_t anp_jobs_ready(const anp_core *core)
{
    return core->queued.count + has_event_for_crew(core) + destroys_ready(core);
}

uint32_t anp_jobs_left(const anp_core *core)
{
    return core->queued.count + core->doomed.count + core->running.count + core->slow.count;
}

/* Creates and validates come first, because somebody may be waiting for them. Events come before
 * destroys, which would otherwise overflow the queue with their own. */
void anp_job_begin(anp_core *core, anp_ticket *worker, anp_job *job)
{
    if (!core->queued.first && has_event_for_crew(core)) {
        job->kind = ANP_JOB_EVENT;
        anp_event_begin(core, worker, &job->event);
        return;
    }
    anp_slot *slot = anp_slot_of(core->queued.first ? core->queued.first : core->doomed.first);
    slot->started_at = core->now;
    if (slot->job == ANP_JOB_DESTROY) {
        core->single_file.taken = true;
    }
    atomic_store_explicit(&slot->holder, worker->caller, memory_order_relaxed);
    anp_slot_move(core, slot, (anp_state)slot->state, &core->running);
    worker->slot = slot;
    job->kind = (anp_job_kind)slot->job;
    job->slot = slot->index;
    job->resource = slot->resource;
    job->key = (anp_key_name){slot->key->bytes, slot->key->size, slot->key->tag};
}

const char *anp_callback_name(const anp_slot *slot)
{
    if (slot->job == ANP_JOB_CREATE) {
        return "create";
    }
    return slot->job == ANP_JOB_VALIDATE ? "validate" : "destroy";
}

anp_slot *anp_oldest_job(const anp_core *core)
{
    return anp_slot_of(core->slow.first ? core->slow.first : core->running.first);
}

static int64_t slow_at(const anp_core *core)
{
    const anp_slot *slot = anp_slot_of(core->running.first);
    return slot ? slot->started_at + ANP_SLOW_AFTER : ANYPOOL_NEVER;
}

/* Past the limit, a stuck call keeps its place: a backend that answers nothing must not be able to
 * use up every thread. */
static int64_t write_off_at(const anp_core *core)
{
    const anp_slot *slot = anp_oldest_job(core);
    if (!slot || core->all.count[ANP_WRITTEN_OFF] >= core->config.max_size) {
        return ANYPOOL_NEVER;
    }
    return anp_after(slot->started_at, core->config.callback_timeout);
}

int64_t anp_jobs_alarm(const anp_core *core)
{
    int64_t alarm = anp_min(slow_at(core), write_off_at(core));
    bool held_back = core->doomed.first && in_single_file(core);
    return held_back ? anp_min(alarm, core->single_file.until) : alarm;
}

void anp_jobs_age(anp_core *core)
{
    while (core->now >= slow_at(core)) {
        anp_slot *slot = anp_slot_of(core->running.first);
        anp_slot_move(core, slot, (anp_state)slot->state, &core->slow);
    }
    while (core->now >= write_off_at(core)) {
        anp_job_write_off(core, anp_oldest_job(core));
    }
}
