/* Decides when a worker is woken, spawned or dismissed. A worker is anything that takes certain
 * kinds of job: the host decides whether it is a thread or a task. */
#include "core.h"

#define IDLE_WORKER_STAYS ANP_SECOND

static void set_arriving(anp_worker *worker, bool arriving)
{
    worker->group->arriving -= worker->arriving;
    worker->group->arriving += arriving;
    worker->arriving = arriving;
}

void anp_worker_join(anp_core *core, anp_ticket *ticket, unsigned job_kinds)
{
    bool by_evictor = job_kinds & core->workers[ANP_EVICTOR_SPAWNS].job_kinds;
    ticket->worker.group = &core->workers[by_evictor ? ANP_EVICTOR_SPAWNS : ANP_HOST_SPAWNS];
    ticket->worker.group->spawning = ANP_SPAWN_NONE;
    set_arriving(&ticket->worker, true);
}

/* If no job is ready, the worker is listed as asleep. */
void anp_worker_take_job(anp_core *core, anp_ticket *ticket, anp_job *job)
{
    ticket->woken = false;
    set_arriving(&ticket->worker, false);
    if (anp_jobs_ready(core, ticket->worker.group->job_kinds) > 0) {
        anp_ticket_move(ticket, NULL);
        anp_job_begin(core, ticket, job);
    } else if (!ticket->list) {
        anp_worker_sleep(core, ticket);
    }
}

void anp_worker_comes_back(anp_worker *worker)
{
    set_arriving(worker, true);
}

/* A worker that is dismissed has no job and no resources. One that is cancelled may have both. */
void anp_worker_leave(anp_core *core, anp_ticket *ticket, anypool_status status)
{
    anp_ticket_end(core, ticket, status);
    if (ticket->job || ticket->worker.reset || ticket == core->events.delivering) {
        anypool_error failure;
        anp_say(&failure, "its worker was stopped");
        anp_job_end(core, ticket, &(anp_outcome){.failure = &failure});
    }
    for (uint32_t index = 0; ticket->worker.owned > 0; index++) {
        anp_slot *slot = anp_slot_at(core, index);
        if (slot->owner == ticket) {
            anp_release_owner(core, slot);
        }
    }
    set_arriving(&ticket->worker, false);
}

/* No worker is dismissed during a spawn. If the spawn fails, the C host still needs one last worker
 * to free the pool as it leaves. */
static int64_t dismissal_at(const anp_core *core, const anp_worker_group *group)
{
    const anp_ticket *longest_idle = anp_ticket_of(group->idle.first);
    if (!longest_idle || group->spawning == ANP_SPAWN_UNDER_WAY) {
        return ANYPOOL_NEVER;
    }
    return core->finished ? core->now : longest_idle->since + IDLE_WORKER_STAYS;
}

/* Workers are spawned one at a time, and only if none is arriving, so quick jobs need few. */
static bool needs_worker(const anp_core *core, const anp_worker_group *group)
{
    return group->arriving == 0 && anp_jobs_ready(core, group->job_kinds) > 0;
}

static void review_group(anp_core *core, anp_worker_group *group)
{
    /* Owners are woken first, since they have to stay anyway. */
    uint32_t ready = anp_jobs_ready(core, group->job_kinds);
    while (ready > group->arriving && (group->owners.last || group->idle.last)) {
        anp_ticket *ticket =
            anp_ticket_of(group->owners.last ? group->owners.last : group->idle.last);
        anp_ticket_move(ticket, NULL);
        set_arriving(&ticket->worker, true);
        anp_ticket_wake(core, ticket);
    }
    if (group->spawning != ANP_SPAWN_UNDER_WAY) {
        bool wanted = ready > 0 && needs_worker(core, group) && core->now >= group->retry_at;
        group->spawning = wanted ? ANP_SPAWN_WANTED : ANP_SPAWN_NONE;
    }
    while (core->now >= dismissal_at(core, group)) {
        anp_worker_leave(core, anp_ticket_of(group->idle.first), ANYPOOL_OK);
    }
    anp_dispatch_at(core, dismissal_at(core, group));
    if (ready > 0) {
        anp_dispatch_at(core, group->retry_at);
    }
}

static bool needs_no_review(const anp_worker_group *group)
{
    return !group->idle.first && group->spawning != ANP_SPAWN_WANTED;
}

static ANP_NOINLINE void review_groups(anp_core *core)
{
    ANP_EACH (anp_worker_group, group, core->workers, ANP_WORKER_GROUPS) {
        if (group->job_kinds) {
            review_group(core, group);
        }
    }
    if (core->workers[ANP_EVICTOR_SPAWNS].spawning == ANP_SPAWN_WANTED) {
        anp_wake_evictor_by(core, core->now);
    }
    if (core->queued_destroys.first) {
        anp_dispatch_at(core, core->serial_destroys_until);
    }
}

/* After most dispatches there is no job, and no worker that is waiting to be dismissed. */
void anp_workers_review(anp_core *core)
{
    if (core->queued.first || core->queued_destroys.first || core->queued_resets.first ||
        core->events.delivered < core->events.emitted || !needs_no_review(&core->workers[0]) ||
        !needs_no_review(&core->workers[1])) {
        review_groups(core);
    }
}

bool anp_spawn_begin(anp_worker_group *group)
{
    if (group->spawning != ANP_SPAWN_WANTED) {
        return false;
    }
    group->spawning = ANP_SPAWN_UNDER_WAY;
    return true;
}

static void fail_waiter(anp_core *core, anp_ticket *ticket, const anypool_error *error)
{
    if (ticket) {
        anp_waiter_fail(core, ticket, ANYPOOL_NO_MEMORY, error);
    }
}

/* The jobs stay queued. The callers that wait for them fail, unless a worker will soon be free. */
void anp_spawn_fail(anp_core *core, anp_worker_group *group, const anypool_error *error)
{
    group->spawning = ANP_SPAWN_NONE;
    group->retry_at = core->now + ANP_RETRY_AFTER;
    if (group->job_kinds == ANP_EVENT_JOBS || core->running.first || core->running_resets ||
        !needs_worker(core, group)) {
        return;
    }
    if (core->queued.first || core->queued_destroys.first) {
        anp_state_waiters_fail(core, ANP_WAIT_READY, ANYPOOL_NO_MEMORY, error);
    }
    for (anp_link *link = core->queued.first; link && core->waiters.first; link = link->next) {
        fail_waiter(core, anp_first_waiter(anp_slot_of(link)->key), error);
    }
    for (uint32_t left = core->queued_destroys.count; left > 0 && core->waiters.first; left--) {
        fail_waiter(core, anp_ticket_of(core->waiters.first), error);
    }
    anp_state_waiters_fail(core, ANP_WAIT_PASS, ANYPOOL_NO_MEMORY, error);
    anp_state_waiters_fail(core, ANP_WAIT_DUE_PASS, ANYPOOL_NO_MEMORY, error);
}
