/* The threads that take jobs from the core. */
#include <errno.h>

#include "world.h"

static void take_job(actor *running);

static void finish_job(task *self, bool interrupted)
{
    anp_outcome outcome = end_job(self, interrupted);
    anp_job_finish(self->member->core, &self->ticket, &outcome);
    then(self, take_job, 0);
}

static void end_call(actor *running)
{
    finish_job(task_of(running), false);
}

static void interrupt_call(actor *running)
{
    finish_job(task_of(running), true);
}

static void take_job(actor *running)
{
    task *self = task_of(running);
    if (anp_job_take(self->member->core, &self->ticket, &self->job) != ANP_PENDING) {
        record(self, "is dismissed");
    } else if (self->job.kind == ANP_JOB_NONE) {
        sleep_on_ticket(self);
    } else {
        then(self, end_call, begin_job(self));
    }
}

static void join(actor *running)
{
    task *self = task_of(running);
    anp_request request = {
        .wait = ANP_WAIT_WORK, .caller = self->number, .job_kinds = ANP_ALL_JOBS};
    anp_ticket_queue(self->member->core, &self->ticket, &request);
    then(self, take_job, 0);
}

bool is_worker(const task *self)
{
    return self->actor.step == join || self->actor.step == take_job;
}

int spawn_worker(void *owner)
{
    if (meets_trouble()) {
        return EAGAIN;
    }
    wake(&add_task(owner, join)->actor);
    return 0;
}

void cancel_call(member *owner, uint64_t caller)
{
    for (anp_link *link = owner->tasks.first; link; link = link->next) {
        task *each = ANP_CONTAINER(link, task, link);
        if (each->number == caller && each->actor.step == end_call) {
            then(each, interrupt_call, 0);
        }
    }
}
