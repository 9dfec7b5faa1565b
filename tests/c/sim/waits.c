/* A thread that waits on a ticket, as any host's would. */
#include "world.h"

static void end_wait(task *self, int status)
{
    self->is_waiting = false;
    if (status != ANYPOOL_OK) {
        record(self, "gets status %d: %s", status, anp_ticket_report(&self->ticket)->error.message);
    }
    self->after_wait(self, status);
}

void cancel_wait(task *self)
{
    anp_ticket_disarm(self->member->core, &self->ticket);
    if (self->job.kind != ANP_JOB_NONE) {
        end_job(self, true);
    }
    anp_ticket_cancel(self->member->core, &self->ticket);
    self->is_waiting = false;
    self->after_wait(self, ANYPOOL_CLOSED);
}

static void resume(actor *running)
{
    task *self = task_of(running);
    anp_core *core = self->member->core;
    bool gives_up = virtual_now >= self->gives_up_at;
    if (gives_up && self->cancels) {
        cancel_wait(self);
        return;
    }
    anp_ticket_disarm(core, &self->ticket);
    if (self->job.kind != ANP_JOB_NONE) {
        anp_outcome outcome = end_job(self, false);
        anp_job_finish(core, &self->ticket, &outcome);
    }
    int status =
        gives_up ? anp_ticket_expire(core, &self->ticket) : anp_ticket_poll(core, &self->ticket);
    follow_ticket(self, status, self->after_wait);
}

void follow_ticket(task *self, int status, void (*after)(task *self, int status))
{
    self->is_waiting = true;
    self->after_wait = after;
    self->actor.step = resume;
    if (status == ANP_RUN_JOB) {
        anp_job_take(self->member->core, &self->ticket, &self->job);
        int64_t ends_at = virtual_now + begin_job(self);
        run_at(&self->actor, self->cancels ? anp_min(ends_at, self->gives_up_at) : ends_at);
    } else if (status == ANP_PENDING) {
        run_at(&self->actor, self->gives_up_at);
        if (!self->ticket.inbox) {
            sleep_on_ticket(self);
        }
    } else {
        end_wait(self, status);
    }
}
