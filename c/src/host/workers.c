/* The threads that run a C factory's callbacks. */
#include "runner.h"
#include "seats.h"

static void deliver(const anp_runner *runner, const anp_event *event)
{
    anypool_error named;
    anp_name_holder(&event->report, &named);
    anypool_event shown = {
        .kind = event->kind,
        .reason = event->reason,
        .pool = runner->core->name,
        .message = named.message,
        .error = event->has_cause ? &event->cause : NULL,
    };
    runner->recipe.on_event(runner->recipe.on_event_context, &shown);
}

static bool run_job(const anp_runner *runner, anp_job *job, anypool_error *error)
{
    const anypool_factory *factory = &runner->recipe.factory;
    switch (job->kind) {
    case ANP_JOB_CREATE:
        if (factory->create_keyed) {
            return factory->create_keyed(factory->context, job->key.bytes, job->key.size,
                                         &job->resource, error);
        }
        return factory->create(factory->context, &job->resource, error);
    case ANP_JOB_VALIDATE:
        return factory->validate(factory->context, job->resource, error);
    case ANP_JOB_DESTROY:
        factory->destroy(factory->context, job->resource);
        return true;
    default:
        deliver(runner, &job->event);
        return true;
    }
}

/* False when the core has let the worker go. */
static bool wait_for_job(anp_core *core, anp_ticket *ticket, anp_job *job)
{
    anp_lock(core);
    while (anp_worker_next(core, ticket, job) == ANP_PENDING && job->kind == ANP_JOB_NONE) {
        anp_ticket_sleep(core, ticket, ANYPOOL_NEVER);
    }
    anp_unlock(core);
    return job->kind != ANP_JOB_NONE;
}

typedef struct worker {
    anp_runner *runner;
    anp_ticket ticket;
} worker;

static void run_jobs(worker *self)
{
    anp_core *core = self->runner->core;
    anp_job job;
    while (wait_for_job(core, &self->ticket, &job)) {
        anypool_error error = {0};
        bool succeeded = run_job(self->runner, &job, &error);
        if (anp_is_inherited(core)) {
            return;
        }
        error.message[sizeof error.message - 1] = '\0';
        anp_job_finish(core, &self->ticket, job.resource, succeeded ? NULL : &error);
    }
}

/* Also runs if the thread is cancelled or a callback ends it. Its job then counts as failed. */
static void leave(void *argument)
{
    worker *self = argument;
    if (anp_is_inherited(self->runner->core)) {
        return; /* a callback forked, and this is the child */
    }
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    anp_ticket_cancel(self->runner->core, &self->ticket);
    anp_runner_leave(self->runner);
}

static void *work(void *argument)
{
    worker self = {.runner = argument};
    anp_core *core = self.runner->core;
    /* Until its ticket is queued, the hire is under way and the core cannot finish. */
    anp_runner_retain(self.runner);
    anp_thread_set_name(core->name, "work");
    /* A subprocess inherits the mask of the thread that starts it. */
    pthread_sigmask(SIG_SETMASK, &self.runner->recipe.signal_mask, NULL);

    anp_ticket_queue(core, &self.ticket, ANP_WAIT_WORK, NULL, anp_this_thread()->id, false);
    pthread_cleanup_push(leave, &self);
    run_jobs(&self);
    pthread_cleanup_pop(1);
    return NULL;
}

int anp_start_worker(void *runner)
{
    pthread_t thread;
    return anp_thread_start(&thread, work, runner); /* joined after its anp_runner_leave */
}
