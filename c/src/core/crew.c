/* Decides when a worker is woken, hired or let go. What a worker is, is up to the host. */
#include "seats.h"
#include "text.h"

#define SPARE_STAYS_FOR ANP_SECOND

static void set_called(anp_crew *crew, anp_ticket *worker, bool called)
{
    crew->called -= worker->called;
    crew->called += called;
    worker->called = called;
}

static void end_hire(anp_crew *crew)
{
    crew->hiring = ANP_HIRE_NONE;
    if (crew->hire_ended) {
        pthread_cond_signal(crew->hire_ended);
    }
}

void anp_worker_join(anp_core *core, anp_ticket *worker)
{
    end_hire(&core->crew);
    set_called(&core->crew, worker, true);
}

/* A worker that is let go has no job and no resources. One that is cancelled may have both. */
void anp_worker_leave(anp_core *core, anp_ticket *worker)
{
    if (worker->slot || worker == core->events.courier) {
        anypool_error failure;
        anp_say(&failure, "its worker was stopped");
        anp_job_end(core, worker, NULL, &failure);
    }
    for (uint32_t index = 0; worker->made > 0; index++) {
        anp_slot *slot = anp_slot_at(core, index);
        if (slot->maker == worker) {
            anp_release_maker(core, slot);
        }
    }
    set_called(&core->crew, worker, false);
}

static void put_to_sleep(anp_core *core, anp_ticket *worker)
{
    worker->since = core->now;
    anp_ticket_move(worker, worker->made ? &core->crew.makers : &core->crew.spares);
}

void anp_release_maker(anp_core *core, anp_slot *slot)
{
    anp_ticket *maker = slot->maker;
    slot->maker = NULL;
    if (maker && --maker->made == 0 && maker->list) {
        put_to_sleep(core, maker);
    }
}

int anp_worker_next(anp_core *core, anp_ticket *worker, anp_job *job)
{
    job->kind = ANP_JOB_NONE;
    if (worker == core->events.messenger) {
        anp_messenger_next(core, worker, job);
    } else if (worker->status == ANP_PENDING) {
        worker->woken = false;
        set_called(&core->crew, worker, false);
        if (anp_jobs_ready(core) > 0) {
            anp_ticket_move(worker, NULL);
            anp_job_begin(core, worker, job);
        } else if (!worker->list) {
            put_to_sleep(core, worker);
        }
        anp_unseat_all(core);
        anp_dispatch(core);
    }
    return worker->status;
}

int anp_job_take(anp_core *core, anp_ticket *worker, anp_job *job)
{
    anp_lock(core);
    int status = anp_worker_next(core, worker, job);
    anp_unlock(core);
    return status;
}

void anp_job_finish(anp_core *core, anp_ticket *worker, void *made, const anypool_error *failure)
{
    anp_enter(core);
    anp_job_end(core, worker, made, failure);
    set_called(&core->crew, worker, worker != core->events.messenger);
    anp_leave(core);
}

/* Nobody is let go during a hire, so that if it fails there is still a last worker to leave. */
static int64_t dismissal_at(const anp_core *core)
{
    const anp_ticket *spare = anp_ticket_of(core->crew.spares.first);
    if (!spare || core->crew.hiring == ANP_HIRE_UNDER_WAY) {
        return ANYPOOL_NEVER;
    }
    return core->finished ? core->now : spare->since + SPARE_STAYS_FOR;
}

/* One at a time, and only when no worker is on its way: quick jobs then need few threads. */
static bool is_short_handed(const anp_core *core)
{
    return core->crew.called == 0 && anp_jobs_ready(core) > 0;
}

void anp_crew_review(anp_core *core)
{
    anp_crew *crew = &core->crew;
    /* Makers first, since they have to stay anyway. */
    while (anp_jobs_ready(core) > crew->called && (crew->makers.last || crew->spares.last)) {
        anp_ticket *worker =
            anp_ticket_of(crew->makers.last ? crew->makers.last : crew->spares.last);
        anp_ticket_move(worker, NULL);
        set_called(crew, worker, true);
        anp_wake(core, worker);
    }
    if (crew->hiring != ANP_HIRE_UNDER_WAY) {
        bool wanted = is_short_handed(core) && core->now >= crew->retry_at;
        crew->hiring = wanted ? ANP_HIRE_WANTED : ANP_HIRE_NONE;
    }
    while (core->now >= dismissal_at(core)) {
        anp_ticket_end(core, anp_ticket_of(crew->spares.first), ANYPOOL_OK);
    }
}

int64_t anp_crew_alarm(const anp_core *core)
{
    const anp_crew *crew = &core->crew;
    if (crew->hiring == ANP_HIRE_WANTED && crew->start_worker) {
        return core->now;
    }
    bool to_retry = crew->hiring == ANP_HIRE_NONE && is_short_handed(core);
    return anp_min(dismissal_at(core), to_retry ? crew->retry_at : ANYPOOL_NEVER);
}

bool anp_crew_begin_hire(anp_core *core)
{
    if (core->crew.hiring != ANP_HIRE_WANTED) {
        return false;
    }
    core->crew.hiring = ANP_HIRE_UNDER_WAY;
    return true;
}

static void fail_waiter(anp_core *core, anp_ticket *waiter, const anypool_error *error)
{
    if (waiter) {
        anp_ticket_fail(core, waiter, ANYPOOL_NO_MEMORY, error);
    }
}

/* The jobs stay queued. Those who wait for them are told, unless a worker will soon be free. */
void anp_crew_hire_failed(anp_core *core, const anypool_error *error)
{
    end_hire(&core->crew);
    core->crew.retry_at = core->now + ANP_RETRY_AFTER;
    if (core->running.first || !is_short_handed(core)) {
        return;
    }
    if (core->queued.first || core->doomed.first) {
        anp_watchers_fail(core, ANP_WAIT_READY, ANYPOOL_NO_MEMORY, error);
    }
    for (anp_link *link = core->queued.first; link; link = link->next) {
        fail_waiter(core, anp_first_waiter(anp_slot_of(link)->key), error);
    }
    for (uint32_t left = core->doomed.count; left > 0 && core->waiters.first; left--) {
        fail_waiter(core, anp_ticket_of(core->waiters.first), error);
    }
    anp_watchers_fail(core, ANP_WAIT_PASS, ANYPOOL_NO_MEMORY, error);
    anp_watchers_fail(core, ANP_WAIT_DUE_PASS, ANYPOOL_NO_MEMORY, error);
}

bool anp_hire_take(anp_core *core)
{
    anp_lock(core);
    bool wanted = !core->crew.start_worker && anp_crew_begin_hire(core);
    anp_unlock(core);
    return wanted;
}

void anp_hire_failed(anp_core *core, const anypool_error *error)
{
    anp_enter(core);
    anp_crew_hire_failed(core, error);
    anp_leave(core);
}
