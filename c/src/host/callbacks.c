/* Calls a C factory's callbacks, on a worker or on a caller that waits. */
#include "c_host.h"

void anp_name_holder(const anp_report *report, anypool_error *named)
{
    char name[16] = "";
    if (report->holder) {
        anp_thread_get_name(report->holder, name);
    }
    const char *message = report->error.message;
    if (name[0]) {
        anp_say(named, "%.*s '%s'%s", (int)report->holder_end, message, name,
                message + report->holder_end);
    } else {
        anp_say(named, "%s", message);
    }
    named->code = report->error.code;
}

static void deliver(const anp_c_host *host, const anp_job *job)
{
    const anp_event *event = &job->event;
    anypool_error named;
    anp_name_holder(&event->report, &named);
    anypool_event shown = {
        .kind = event->kind,
        .reason = event->reason,
        .pool = anp_core_name(host->core),
        .message = named.message,
        .error = event->has_cause ? &event->cause : NULL,
        .key = job->key.bytes,
        .key_size = job->key.size,
    };
    host->setup.on_event(host->setup.on_event_context, &shown);
}

static bool call(const anp_c_host *host, anp_job *job, anypool_error *error)
{
    const anypool_factory *factory = &host->setup.factory;
    switch (job->kind) {
    case ANP_JOB_CREATE:
        if (factory->create_keyed) {
            return factory->create_keyed(factory->context, job->key.bytes, job->key.size,
                                         &job->resource, error);
        }
        return factory->create(factory->context, &job->resource, error);
    case ANP_JOB_VALIDATE:
        return factory->validate(factory->context, job->resource, error);
    case ANP_JOB_RESET:
        return factory->reset(factory->context, job->resource, error);
    case ANP_JOB_DESTROY:
        factory->destroy(factory->context, job->resource);
        return true;
    default:
        deliver(host, job);
        return true;
    }
}

anp_outcome anp_run_job(const void *context, anp_job *job, anypool_error *error)
{
    const anp_c_host *host = context;
    const anypool_factory *factory = &host->setup.factory;
    if (job->kind != ANP_JOB_DESTROY) { /* which cannot fail */
        *error = (anypool_error){0};
    }
    if (call(host, job, error)) {
        return (anp_outcome){.made = job->resource};
    }
    error->message[sizeof error->message - 1] = '\0';
    bool may_ask = job->kind == ANP_JOB_CREATE && factory->is_permanent;
    return (anp_outcome){
        .failure = error,
        .permanent = may_ask && !anp_is_inherited(host->core) &&
                     factory->is_permanent(factory->context, error),
    };
}

anypool_status anp_wait_for(const anp_c_host *host, anp_request request, anypool_lease *lease,
                            anypool_error *error)
{
    anp_report report;
    request.caller = anp_this_thread()->id;
    anypool_status status = anp_block(host->core, &request, &(anp_runner){anp_run_job, host}, lease,
                                      error ? &report : NULL);
    if (status != ANYPOOL_OK && error) {
        anp_name_holder(&report, error);
    }
    return status;
}
