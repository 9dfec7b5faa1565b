/* The life of a runner, which may outlast anypool_free for as long as a callback is stuck. */
#include "runner.h"

#include <stdlib.h>

#define SHUT_DOWN_WITHIN ANP_SECOND

anp_runner *anp_runner_new(anp_core *core, const anp_recipe *recipe)
{
    anp_runner *runner = malloc(sizeof *runner);
    if (runner) {
        *runner = (anp_runner){.core = core, .recipe = *recipe, .users = 1};
        anp_cond_init(&runner->crew_changed);
        core->crew.start_worker = anp_start_worker;
        core->crew.context = runner;
        core->crew.hire_ended = &runner->crew_changed;
        if (anp_clock_attach(runner)) {
            return runner;
        }
        pthread_cond_destroy(&runner->crew_changed);
    }
    free(runner);
    return NULL;
}

void anp_runner_retain(anp_runner *runner)
{
    anp_lock(runner->core);
    runner->users++;
    anp_unlock(runner->core);
}

/* With no users and an unfinished core, there are jobs for which no thread could be started. The
 * evictor keeps trying, and the worker that it gets in the end comes through here again. */
void anp_runner_release(anp_runner *runner)
{
    anp_core *core = runner->core;
    anp_lock(core);
    bool last = --runner->users == 0 && core->finished;
    pthread_cond_signal(&runner->crew_changed);
    anp_unlock(core);
    if (!last) {
        return;
    }
    if (runner->has_leaver) {
        pthread_detach(runner->leaver);
    }
    anypool_factory factory = runner->recipe.factory;
    anp_core_free(core);
    pthread_cond_destroy(&runner->crew_changed);
    free(runner->handle);
    free(runner);
    if (factory.dispose) {
        factory.dispose(factory.context);
    }
}

/* Expects the lock, and lets go of it. */
static void join_leaver(anp_runner *runner, bool take_its_place, int64_t patience)
{
    bool had_leaver = runner->has_leaver;
    pthread_t leaver = runner->leaver;
    runner->has_leaver = take_its_place;
    runner->leaver = pthread_self();
    anp_unlock(runner->core);
    if (had_leaver) {
        anp_thread_join_within(leaver, patience);
    }
}

/* A worker's thread-local destructors run after this, and must be over when anypool_free returns:
 * OpenSSL's, for one, race with its own clean-up at exit. So each worker joins the one that left
 * before it, and anypool_free joins the last. */
void anp_runner_leave(anp_runner *runner)
{
    anp_lock(runner->core);
    join_leaver(runner, true, SHUT_DOWN_WITHIN);
    anp_runner_release(runner);
}

void anp_runner_wind_down(anp_runner *runner)
{
    anp_core *core = runner->core;
    anp_core_close(core);

    anp_enter(core);
    /* Only a callback can end these now, and their holders may still be using them. */
    anp_leases_abandon(core);
    anp_dispatch(core);
    int64_t deadline = core->now + SHUT_DOWN_WITHIN;
    while ((!core->finished || runner->users > 1) && core->now < deadline) {
        anp_cond_wait_until(&runner->crew_changed, &core->lock, deadline);
        anp_read_clocks(core);
    }
    /* If this hire fails, the core may finish with no worker left to free it. The wait is for the
     * system alone, never for a callback. */
    while (core->crew.hiring == ANP_HIRE_UNDER_WAY && runner->users == 1) {
        anp_cond_wait_until(&runner->crew_changed, &core->lock, ANYPOOL_NEVER);
    }
    join_leaver(runner, false, deadline - core->now);
}

void anp_runner_shut_down(anp_runner *runner)
{
    anp_clock_detach(runner);
    anp_runner_wind_down(runner);
    anp_runner_release(runner);
}
