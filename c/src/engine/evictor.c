/* The pool's own thread. It fires the timers, sleeps in between, and runs none of the user's code.
 */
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

static int64_t next_timer_at(const anp_core *core)
{
    return core->timers.first ? core->timers.first->order : ANYPOOL_NEVER;
}

/* A timer may write a message, which takes several times as long as most steps. */
#define TIMERS_IN_BATCH (ANP_BATCH / 8)

static void do_what_is_due(anp_core *core)
{
    anp_cache_clear(core);
    anp_dispatch(core);
    for (int left = TIMERS_IN_BATCH;
         left > 0 && !core->needs_dispatch && core->now >= next_timer_at(core); left--) {
        anp_timer *timer = ANP_CONTAINER(core->timers.first, anp_timer, entry);
        anp_timer_set(core, timer, ANYPOOL_NEVER);
        if (timer->fire) {
            timer->fire(core, timer);
        }
        anp_dispatch(core);
    }
    anp_worker_group *group = &core->workers[ANP_EVICTOR_SPAWNS];
    if (anp_spawn_begin(group)) {
        spawn(core, group);
    }
    /* The pause between batches counts from now, since a batch may take longer than the pause. */
    anp_read_clocks(core);
    int64_t next = next_timer_at(core);
    next = next > core->now ? next : core->now + ANP_BETWEEN_BATCHES;
    core->evictor.alarm = group->spawning == ANP_SPAWN_WANTED ? core->now : next;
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
