/* The pool's own thread. It does whatever falls due with time, sleeps in between, and runs none of
 * the user's code. */
#include "engine.h"

/* Releases the lock while the thread is started. */
static void spawn(anp_core *core, anp_worker_group *group)
{
    anp_unlock(core);
    int failure = core->evictor.spawner(core->evictor.spawner_context);
    anp_enter(core);
    if (failure) {
        anypool_error error;
        anp_say(&error, "cannot start a thread: %s", anp_errno_text(failure));
        anp_spawn_fail(core, group, &error);
    }
    anp_dispatch(core);
}

static void do_what_is_due(anp_core *core)
{
    anp_seats_sweep(core);
    anp_calls_age(core);
    if (core->now >= anp_waiters_alarm(core)) {
        anp_dispatch(core); /* a waiter that can still be served must not time out */
        anp_waiters_expire_due(core);
    }
    if (core->permits) {
        anp_exchange_check_deadline(core);
    }
    if (!anp_evictor_schedules_passes(core) || !anp_pass_begin_if_due(core)) {
        anp_pass_continue(core);
    }
    anp_dispatch(core);
    if (anp_spawn_begin(&core->workers[ANP_EVICTOR_SPAWNS])) {
        spawn(core, &core->workers[ANP_EVICTOR_SPAWNS]);
    }
    core->evictor.alarm = anp_next_alarm(core);
}

void anp_core_run_timers(anp_core *core)
{
    anp_lock(core);
    do_what_is_due(core);
    anp_unlock(core);
}

static void *run(void *argument)
{
    anp_core *core = argument;
    anp_evictor *evictor = &core->evictor;
    anp_thread_set_name(core->name, "evict");
    anp_lock(core);
    while (!core->finished) {
        if (core->now >= evictor->alarm) {
            do_what_is_due(core);
        } else {
            anp_wait_on(core->head.time, &evictor->cond, &core->lock, evictor->alarm);
            anp_read_clocks(core);
        }
    }
    anp_unlock(core);
    return NULL;
}

int anp_evictor_start(anp_core *core)
{
    if (!anp_may_block_on(core->head.time)) {
        return 0;
    }
    int failure = anp_thread_start(&core->evictor.thread, run, core);
    core->evictor.joinable = !failure;
    return failure;
}
