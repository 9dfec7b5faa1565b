/* The public calls that make a pool and free it. */
#include <stdlib.h>

#include "handle.h"
#include "seats.h"

static anypool_status open_runner(const anypool_factory *factory, const anypool_options *given,
                                  anp_runner **runner, anypool_error *error)
{
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    if (given && !anp_copy_shared_fields(&options, given, given->struct_size, sizeof options)) {
        return anp_refuse(error, "options.struct_size is not set: start from ANYPOOL_OPTIONS_INIT");
    }
    if (!factory->create == !factory->create_keyed) {
        return anp_refuse(error,
                          "factory.create or factory.create_keyed must be set, and not both");
    }
    unsigned traits =
        (factory->destroy ? ANP_HAS_DESTROY : 0U) | (factory->validate ? ANP_HAS_VALIDATE : 0U) |
        (options.on_event ? ANP_HAS_LISTENER : 0U) | (factory->create_keyed ? ANP_HAS_KEYS : 0U);
    anp_core *core;
    anypool_status status = anp_core_new(&options, traits, &core, error);
    if (status != ANYPOOL_OK) {
        return status;
    }
    anp_recipe recipe = {.factory = *factory,
                         .on_event = options.on_event,
                         .on_event_context = options.on_event_context};
    pthread_sigmask(SIG_SETMASK, NULL, &recipe.signal_mask);
    *runner = anp_runner_new(core, &recipe);
    if (!*runner) {
        anp_core_free(core);
        return anp_lack_memory(error);
    }
    return ANYPOOL_OK;
}

anypool_status anypool_open(const anypool_factory *factory, const anypool_options *options,
                            anypool **pool, anypool_error *error)
{
    if (pool) {
        *pool = NULL;
    }
    anypool_factory own = ANYPOOL_FACTORY_INIT;
    if (!factory) {
        return anp_refuse(error, "factory must not be NULL");
    }
    if (!anp_copy_shared_fields(&own, factory, factory->struct_size, sizeof own)) {
        return anp_refuse(error, "factory.struct_size is not set: start from ANYPOOL_FACTORY_INIT");
    }
    anp_runner *runner = NULL;
    anypool_status status = pool ? open_runner(&own, options, &runner, error)
                                 : anp_refuse(error, "pool must not be NULL");
    if (status != ANYPOOL_OK) {
        if (own.dispose) {
            own.dispose(own.context);
        }
        return status;
    }
    anypool *handle = malloc(sizeof *handle);
    if (!handle) {
        anp_runner_shut_down(runner);
        return anp_lack_memory(error);
    }
    atomic_init(&handle->runner, runner);
    /* Before the start, because the first callback may want to use it. */
    *pool = handle;
    status = anp_core_start(runner->core, error);
    if (status != ANYPOOL_OK) {
        *pool = NULL;
        anypool_free(handle);
    }
    return status;
}

void anypool_free(anypool *pool)
{
    if (!pool) {
        return;
    }
    anp_runner *runner = anp_runner_of(pool);
    if (anp_is_inherited(runner->core)) {
        free(pool);
        return;
    }
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    /* The callbacks that are still to run may use the handle, so it goes when the runner does. */
    runner->handle = pool;
    anp_runner_shut_down(runner);
    pthread_setcancelstate(cancel_state, NULL);
}
