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
static bool wait_for_job(anp_core *core, anp_ticket *worker, anp_job *job)
{
    anp_lock(core);
    while (anp_worker_next(core, worker, job) == ANP_PENDING && job->kind == ANP_JOB_NONE) {
        anp_ticket_sleep(core, worker, ANYPOOL_NEVER);
    }
    anp_unlock(core);
    return job->kind != ANP_JOB_NONE;
}

static void *work(void *argument)
{
    anp_runner *runner = argument;
    anp_core *core = runner->core;
    /* Until its ticket is queued, the hire is under way and the core cannot finish. */
    anp_runner_retain(runner);
    anp_thread_set_name(core->name, "work");
    /* A subprocess inherits the mask of the thread that starts it. */
    pthread_sigmask(SIG_SETMASK, &runner->recipe.signal_mask, NULL);

    anp_ticket worker;
    anp_job job;
    anp_ticket_queue(core, &worker, ANP_WAIT_WORK, anp_this_thread()->id, false);
    while (wait_for_job(core, &worker, &job)) {
        anypool_error error = {0};
        bool succeeded = run_job(runner, &job, &error);
        if (anp_is_inherited(core)) {
            return NULL; /* the callback forked, and this is the child */
        }
        error.message[sizeof error.message - 1] = '\0';
        anp_job_finish(core, &worker, job.resource, succeeded ? NULL : &error);
    }
    anp_runner_release(runner);
    return NULL;
}

int anp_start_worker(void *runner)
{
    pthread_t thread;
    int failure = anp_thread_start(&thread, work, runner);
    if (!failure) {
        pthread_detach(thread);
    }
    return failure;
}
