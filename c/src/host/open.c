/* The public calls that make a pool and free it. */
#include <stdlib.h>

#include "handle.h"

static anypool_status open_host(const anypool_factory *factory, const anypool_options *given,
                                const anp_time_source *time, anp_c_host **host,
                                anypool_error *error)
{
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    if (given && !anp_copy_shared_fields(&options, given, given->struct_size, sizeof options)) {
        return anp_refuse(error, "options.struct_size is not set: start from ANYPOOL_OPTIONS_INIT");
    }
    if (!factory->create == !factory->create_keyed) {
        return anp_refuse(error,
                          "factory.create or factory.create_keyed must be set, and not both");
    }
    anp_host_options host_options = {
        .capabilities =
            (factory->destroy ? ANP_HAS_DESTROY : 0U) |
            (factory->validate ? ANP_HAS_VALIDATE : 0U) | (factory->reset ? ANP_HAS_RESET : 0U) |
            (options.on_event ? ANP_HAS_EVENT_HANDLER : 0U) |
            (factory->create_keyed ? ANP_HAS_KEYS : 0U) | (factory->weigh ? ANP_HAS_WEIGHTS : 0U),
        .time = time,
    };
    anp_core *core;
    anypool_status status = anp_core_new(&options, &host_options, &core, error);
    if (status != ANYPOOL_OK) {
        return status;
    }
    anp_c_setup setup = {
        .factory = *factory,
        .job_kinds = ANP_ALL_JOBS,
        .destroys_inline = (uint64_t)options.inline_callbacks & ANYPOOL_INLINE_DESTROY,
        .on_event = options.on_event,
        .on_event_context = options.on_event_context,
        .clock = options.clock,
    };
    anp_signal_mask_get(&setup.signal_mask);
    *host = anp_c_host_new(core, &setup);
    if (!*host) {
        anp_core_free(core);
        return anp_lack_memory(error);
    }
    return ANYPOOL_OK;
}

anypool_status anp_open(const anypool_factory *factory, const anypool_options *options,
                        const anp_time_source *time, anypool **pool, anypool_error *error)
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
    anp_c_host *host = NULL;
    anypool_status status = pool ? open_host(&own, options, time, &host, error)
                                 : anp_refuse(error, "pool must not be NULL");
    if (status != ANYPOOL_OK) {
        if (own.dispose) {
            own.dispose(own.context);
        }
        return status;
    }
    anypool *handle = malloc(sizeof *handle);
    if (!handle) {
        anp_c_host_shut_down(host);
        return anp_lack_memory(error);
    }
    const anp_core_head *head = anp_head_of(host->core);
    *handle = (anypool){.host = host,
                        .core = host->core,
                        .acquire_is_plain = !head->has_keys && !head->checks_cached,
                        .release_is_plain = !own.reset};
    /* Before the start, because the first callback may want to use it. */
    *pool = handle;
    status = anp_core_start(host->core, error);
    if (status != ANYPOOL_OK) {
        *pool = NULL;
        anypool_free(handle);
    }
    return status;
}

anypool_status anypool_open(const anypool_factory *factory, const anypool_options *options,
                            anypool **pool, anypool_error *error)
{
    return anp_open(factory, options, NULL, pool, error);
}

void anypool_free(anypool *pool)
{
    if (!pool) {
        return;
    }
    anp_c_host *host = anp_host_of(pool);
    if (anp_is_inherited(host->core)) {
        free(pool);
        return;
    }
    int cancellation = anp_cancellation_disable();
    /* The callbacks that are still to run may use the handle, so it goes when the host does. */
    host->handle = pool;
    anp_c_host_shut_down(host);
    anp_cancellation_restore(cancellation);
}
