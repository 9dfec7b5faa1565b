/* The pool's own thread. It does whatever falls due with time, sleeps in between, and runs none of
 * the user's code. */
#include "core.h"
#include "text.h"

/* A mutex is not fair, so between the batches of a long pass others are given time to take it. */
#define BETWEEN_BATCHES (ANP_MILLISECOND / 10)

/* With a manual clock, it is the clock's advance that begins a pass. */
static bool schedules_passes(const anp_core *core)
{
    return !core->config.clock && !core->closed && !core->pass_cursor;
}

static int64_t next_alarm(const anp_core *core)
{
    if (core->finished) {
        return core->now;
    }
    int64_t alarm = anp_min(core->refill_retry_at, anp_demand_alarm(core));
    alarm = anp_min(alarm, anp_seats_alarm(core));
    alarm = anp_min(alarm, anp_jobs_alarm(core));
    alarm = anp_min(alarm, anp_crew_alarm(core));
    if (anp_pass_can_go_on(core)) {
        return anp_min(alarm, core->now + BETWEEN_BATCHES);
    }
    return schedules_passes(core) ? anp_min(alarm, core->next_pass) : alarm;
}

void anp_evictor_review(anp_core *core)
{
    int64_t alarm = next_alarm(core);
    if (alarm < core->evictor_alarm) {
        core->evictor_alarm = alarm;
        pthread_cond_signal(&core->evictor_cond);
    }
}

static void hire(anp_core *core)
{
    anp_unlock(core);
    int failure = core->crew.start_worker(core->crew.context);
    anp_enter(core);
    if (failure) {
        char text[128];
        anypool_error error;
        anp_say(&error, "cannot start a thread: %s", anp_errno_text(failure, text, sizeof text));
        anp_crew_hire_failed(core, &error);
    }
    anp_dispatch(core);
}

static void do_what_is_due(anp_core *core)
{
    anp_seats_age(core);
    anp_jobs_age(core);
    if (!schedules_passes(core) || !anp_pass_begin_if_due(core)) {
        anp_pass_go_on(core);
    }
    anp_dispatch(core);
    if (core->crew.start_worker && anp_crew_begin_hire(core)) {
        hire(core);
    }
}

static void *run(void *argument)
{
    anp_core *core = argument;
    anp_thread_set_name(core->name, "evict");
    anp_lock(core);
    while (!core->finished) {
        if (core->now >= core->evictor_alarm) {
            do_what_is_due(core);
            core->evictor_alarm = next_alarm(core);
        } else {
            anp_cond_wait_until(&core->evictor_cond, &core->lock, core->evictor_alarm);
            anp_read_clocks(core);
        }
    }
    anp_unlock(core);
    return NULL;
}

int anp_evictor_start(anp_core *core)
{
    int failure = anp_thread_start(&core->evictor, run, core);
    core->evictor_to_join = !failure;
    return failure;
}

/* Also stops it, for a host that gives up on a core that has not finished. */
void anp_evictor_join(anp_core *core)
{
    anp_lock(core);
    bool to_join = core->evictor_to_join;
    core->evictor_to_join = false;
    core->finished = true;
    pthread_cond_signal(&core->evictor_cond);
    anp_unlock(core);
    if (to_join) {
        pthread_join(core->evictor, NULL);
    }
}
