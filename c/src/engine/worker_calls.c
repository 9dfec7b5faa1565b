/* The calls by which a host starts workers, and by which they take and finish jobs. */
#include "engine.h"

bool anp_spawn_take(anp_core *core)
{
    anp_lock(core);
    bool wanted = anp_spawn_begin(&core->workers[ANP_HOST_SPAWNS]);
    anp_unlock(core);
    return wanted;
}

void anp_spawn_failed(anp_core *core, const anypool_error *error)
{
    anp_enter(core);
    anp_spawn_fail(core, &core->workers[ANP_HOST_SPAWNS], error);
    anp_leave(core);
}

static int take_job(anp_core *core, anp_ticket *worker, anp_job *job)
{
    job->kind = ANP_JOB_NONE;
    if (anp_ticket_status(worker) == ANP_RUN_JOB) {
        anp_take_inline_job(core, worker, job);
    } else if (worker->status == ANP_PENDING && worker->wait == ANP_WAIT_WORK) {
        anp_worker_take_job(core, worker, job);
        anp_cache_clear(core);
        anp_dispatch(core);
    }
    return worker->status;
}

int anp_job_take(anp_core *core, anp_ticket *worker, anp_job *job)
{
    anp_lock(core);
    int status = take_job(core, worker, job);
    anp_unlock(core);
    return status;
}

bool anp_job_await(anp_core *core, anp_ticket *worker, anp_job *job)
{
    anp_lock(core);
    while (take_job(core, worker, job) == ANP_PENDING && job->kind == ANP_JOB_NONE) {
        anp_ticket_sleep(core, worker, ANYPOOL_NEVER);
    }
    anp_unlock(core);
    return job->kind != ANP_JOB_NONE;
}

void anp_job_finish(anp_core *core, anp_ticket *worker, const anp_outcome *outcome)
{
    anp_enter(core);
    anp_job_end(core, worker, outcome);
    if (worker->wait == ANP_WAIT_WORK) {
        anp_worker_comes_back(&worker->worker);
    }
    anp_leave(core);
}

uint64_t anp_next_call_to_cancel(anp_core *core)
{
    anp_mutex_lock(&core->lock);
    anp_slot *slot = anp_call_to_cancel(core);
    if (slot) {
        slot->cancelled = true;
        anp_list_to_front(&core->written_off, &slot->link);
    }
    uint64_t caller = slot ? anp_holder(slot) : 0;
    anp_unlock(core);
    return caller;
}
