/* The threads that run a C factory's callbacks. Each is a user of the host, and the last user to
 * leave frees it. */
#include <stdlib.h>

#include "c_host.h"
#include "ticket.h"

void anp_c_host_retain(anp_c_host *host)
{
    anp_mutex_lock(&host->lock);
    host->users++;
    anp_mutex_unlock(&host->lock);
}

/* A core that has no users and has not finished has jobs for which no thread could be started. The
 * evictor keeps trying, and the worker that it finally starts will release the host again. */
void anp_c_host_release(anp_c_host *host)
{
    anp_mutex_lock(&host->lock);
    bool last = --host->users == 0 && anp_core_is_finished(host->core);
    anp_cond_signal(&host->user_left);
    anp_mutex_unlock(&host->lock);
    if (!last) {
        return;
    }
    if (host->has_unjoined) {
        anp_thread_detach(host->unjoined);
    }
    anypool_factory factory = host->setup.factory;
    anp_core_free(host->core);
    anp_cond_destroy(&host->user_left);
    anp_mutex_destroy(&host->lock);
    free(host->items);
    free(host->handle);
    free(host);
    if (factory.dispose) {
        factory.dispose(factory.context);
    }
}

/* A worker's thread-local destructors run after it leaves, and must be over when anypool_free
 * returns: OpenSSL's, for example, race with its own clean-up at exit. So each worker joins the
 * worker that left before it, and anypool_free joins the last. */
static void unlock_and_join_last_worker(anp_c_host *host, bool caller_is_worker, int64_t span)
{
    bool has_unjoined = host->has_unjoined;
    anp_thread unjoined = host->unjoined;
    host->has_unjoined = caller_is_worker;
    host->unjoined = anp_thread_self();
    anp_mutex_unlock(&host->lock);
    if (has_unjoined) {
        anp_thread_join_within(unjoined, span);
    }
}

void anp_c_host_join_workers(anp_c_host *host, int64_t deadline)
{
    const anp_time_source *time = anp_head_of(host->core)->time;
    anp_mutex_lock(&host->lock);
    while (host->users > 1 && anp_now_on(time) < deadline) {
        anp_wait_on(time, &host->user_left, &host->lock, deadline);
    }
    unlock_and_join_last_worker(host, false, deadline - anp_now_on(time));
}

typedef struct worker {
    anp_c_host *host;
    anp_ticket ticket;
} worker;

static void run_jobs(void *argument)
{
    worker *self = argument;
    anp_core *core = self->host->core;
    anp_job job;
    while (anp_job_await(core, &self->ticket, &job)) {
        anypool_error error;
        anp_outcome outcome = anp_run_job(self->host, &job, &error);
        if (anp_is_inherited(core)) {
            return;
        }
        anp_job_finish(core, &self->ticket, &outcome);
    }
}

/* Also runs if the thread is cancelled, or a callback ends it. Its job then counts as failed. */
static void leave(void *argument)
{
    worker *self = argument;
    if (anp_is_inherited(self->host->core)) {
        return; /* a callback forked, and this is the child */
    }
    anp_cancellation_disable();
    anp_ticket_cancel(self->host->core, &self->ticket);
    anp_mutex_lock(&self->host->lock);
    unlock_and_join_last_worker(self->host, true, ANP_SECOND);
    anp_c_host_release(self->host);
}

static void *work(void *argument)
{
    worker self = {.host = argument};
    const anp_c_setup *setup = &self.host->setup;
    /* The host still exists: until this ticket is queued, the core cannot finish. */
    anp_c_host_retain(self.host);
    anp_thread_set_name(anp_core_name(self.host->core), "work");
    /* A subprocess inherits the mask of the thread that starts it. */
    anp_signal_mask_set(&setup->signal_mask);

    anp_request request = {
        .wait = ANP_WAIT_WORK, .caller = anp_this_thread()->id, .job_kinds = setup->job_kinds};
    anp_ticket_queue(self.host->core, &self.ticket, &request);
    anp_call_with_cleanup(run_jobs, leave, &self);
    leave(&self);
    return NULL;
}

int anp_spawn_thread(void *host)
{
    anp_thread thread;
    return anp_thread_start(&thread, work, host); /* it is joined after it has left */
}
