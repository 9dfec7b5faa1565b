/* A thread that blocks in the core: it sleeps on its ticket, and runs its own inline jobs. It may
 * be cancelled at either, and then loses nothing. */
#include "engine.h"

typedef struct sleeper {
    anp_core *core;
    anp_ticket *ticket;
    int64_t deadline;
    anp_cond cond;
} sleeper;

static void sleep_on_cond(void *argument)
{
    sleeper *self = argument;
    anp_wait_on(self->core->head.time, &self->cond, &self->core->lock, self->deadline);
}

static void stop_sleeping(sleeper *self, anp_ticket *ticket)
{
    ticket->cond = NULL;
    anp_cond_destroy(&self->cond);
    anp_read_clocks(self->core);
}

/* The thread was cancelled in its sleep, and has the lock again. */
static void cancel_sleeper(void *argument)
{
    sleeper *self = argument;
    stop_sleeping(self, self->ticket);
    anp_ticket_give_up(self->core, self->ticket);
    anp_unlock(self->core);
}

void anp_ticket_sleep(anp_core *core, anp_ticket *ticket, int64_t deadline)
{
    /* The ticket's own last dispatch may have woken it, and no second signal would come. */
    if (ticket->woken) {
        return;
    }
    sleeper self = {.core = core, .ticket = ticket, .deadline = deadline};
    anp_cond_init(&self.cond);
    ticket->cond = &self.cond;
    anp_call_with_cleanup(sleep_on_cond, cancel_sleeper, &self);
    stop_sleeping(&self, ticket);
}

void anp_take_inline_job(anp_core *core, anp_ticket *ticket, anp_job *job)
{
    ticket->woken = false;
    anp_job_run(core, ticket, ticket->job, job);
}

typedef struct inline_call {
    anp_core *core;
    anp_ticket *ticket;
    const anp_runner *runner;
    anp_job job;
    anp_outcome outcome;
    anypool_error error;
} inline_call;

static void make_call(void *argument)
{
    inline_call *call = argument;
    call->outcome = call->runner->run(call->runner->context, &call->job, &call->error);
}

static void cancel_call(void *argument)
{
    const inline_call *call = argument;
    if (!anp_is_inherited(call->core)) {
        anp_ticket_cancel(call->core, call->ticket);
    }
}

bool anp_run_inline_job(anp_core *core, anp_ticket *ticket, const anp_runner *runner)
{
    /* Not zeroed: it has room for two messages, and this runs at every such lease. */
    inline_call call;
    call.core = core;
    call.ticket = ticket;
    call.runner = runner;
    anp_take_inline_job(core, ticket, &call.job);
    anp_unlock(core);
    anp_call_with_cleanup(make_call, cancel_call, &call);
    if (anp_is_inherited(core)) {
        return false;
    }
    anp_enter(core);
    anp_job_end(core, ticket, &call.outcome);
    anp_dispatch(core);
    return true;
}

static anypool_status forked_in_callback(anp_report *report)
{
    if (report) {
        report->holder = 0;
        anp_say(&report->error, "the process forked in an inline callback, and this is the child");
    }
    return ANYPOOL_INVALID_ARGUMENT;
}

anypool_status anp_block(anp_core *core, const anp_request *request, const anp_runner *runner,
                         anypool_lease *lease, anp_report *report)
{
    anp_request resolved = *request;
    resolved.runs_inline = runner != NULL;
    if (resolved.timeout_ms == ANYPOOL_DEFAULT) {
        resolved.timeout_ms = core->config.acquire_timeout_ms;
    }
    anp_ticket ticket;
    anp_enter_and_queue(core, &ticket, &resolved);
    int64_t deadline = anp_after(core->now, anp_from_ms(resolved.timeout_ms));
    while (ticket.status == ANP_PENDING) {
        if (!ticket.job) {
            anp_ticket_sleep(core, &ticket, deadline);
            anp_ticket_review(core, &ticket);
        } else if (!anp_run_inline_job(core, &ticket, runner)) {
            return forked_in_callback(report);
        }
        if (core->now >= deadline) {
            anp_ticket_time_out(core, &ticket);
        }
    }
    if (ticket.wait == ANP_WAIT_LEASE && ticket.status == ANYPOOL_OK) {
        *lease = anp_ticket_hand_out(core, &ticket);
    }
    anp_unlock(core);
    if (ticket.status != ANYPOOL_OK && report) {
        *report = ticket.report;
    }
    return (anypool_status)ticket.status;
}
