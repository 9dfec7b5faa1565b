/* Advances a manual clock for the C pools that use it. */
#include <stdlib.h>

#include "runner.h"

/* Every runner in this process that has a manual clock. Taken before any core's lock. */
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static anp_runner *runners;

static void forget_in_child(void)
{
    pthread_mutex_init(&list_lock, NULL);
    runners = NULL;
}

bool anp_clock_attach(anp_runner *runner)
{
    static atomic_bool watching_forks;
    if (!runner->core->config.clock) {
        return true;
    }
    if (!atomic_load(&watching_forks) && pthread_atfork(NULL, NULL, forget_in_child) != 0) {
        return false;
    }
    atomic_store(&watching_forks, true);
    pthread_mutex_lock(&list_lock);
    runner->next_on_clock = runners;
    runners = runner;
    pthread_mutex_unlock(&list_lock);
    return true;
}

void anp_clock_detach(anp_runner *runner)
{
    if (!runner->core->config.clock) {
        return;
    }
    pthread_mutex_lock(&list_lock);
    anp_runner **link = &runners;
    while (*link != runner) {
        link = &(*link)->next_on_clock;
    }
    *link = runner->next_on_clock;
    pthread_mutex_unlock(&list_lock);
}

/* The clock's runners, retained, and then NULL. They are copied out because the passes run
 * callbacks, which may open and free pools. */
static anp_runner **retain_runners(const anypool_clock *clock)
{
    pthread_mutex_lock(&list_lock);
    size_t count = 0;
    for (anp_runner *runner = runners; runner; runner = runner->next_on_clock) {
        count++;
    }
    anp_runner **retained = (anp_runner **)calloc(count + 1, sizeof *retained);
    count = 0;
    for (anp_runner *runner = runners; runner && retained; runner = runner->next_on_clock) {
        if (runner->core->config.clock == clock) {
            anp_runner_retain(runner);
            retained[count++] = runner;
        }
    }
    pthread_mutex_unlock(&list_lock);
    return retained;
}

anypool_status anypool_clock_advance(anypool_clock *clock, int64_t ms)
{
    if (!clock) {
        return ANYPOOL_INVALID_ARGUMENT;
    }
    anp_runner **retained = retain_runners(clock);
    if (!retained) {
        return ANYPOOL_NO_MEMORY;
    }
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    bool moved = anp_clock_move(clock, ms);
    anypool_status result = moved ? ANYPOOL_OK : ANYPOOL_INVALID_ARGUMENT;
    for (anp_runner **runner = retained; *runner; runner++) {
        if (moved) {
            anypool_status status =
                anp_block((*runner)->core, ANP_WAIT_DUE_PASS, NULL, ANYPOOL_DEFAULT, NULL, NULL);
            result = result == ANYPOOL_OK ? status : result;
        }
        anp_runner_release(*runner);
    }
    free((void *)retained);
    pthread_setcancelstate(cancel_state, NULL);
    return result;
}
