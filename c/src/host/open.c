/* The public calls that make a pool and free it. */
#include <stdlib.h>

#include "handle.h"

static anypool_status check_for_items(const anypool_factory *factory,
                                      const anypool_options *options, anypool_error *error)
{
    if (factory->create) {
        return anp_refuse(error, "a pool of items takes factory.create_keyed, not factory.create");
    }
    if (factory->destroy && !factory->create_keyed) {
        return anp_refuse(error, "factory.destroy needs factory.create_keyed: the pool never "
                                 "destroys an item that it did not make");
    }
    /* Options that start from the other macro would quietly stop at eight items. */
    return options->max_per_key == ANYPOOL_NEVER
               ? anp_refuse(error, "max_per_key must be finite in a pool of items: start from "
                                   "ANYPOOL_ITEM_OPTIONS_INIT")
               : ANYPOOL_OK;
}

static unsigned capabilities_of(const anypool_factory *factory, const anypool_options *options,
                                bool has_items)
{
    return (factory->destroy ? ANP_HAS_DESTROY : 0U) | (factory->validate ? ANP_HAS_VALIDATE : 0U) |
           (factory->reset ? ANP_HAS_RESET : 0U) |
           (options->on_event ? ANP_HAS_EVENT_HANDLER : 0U) |
           (factory->create_keyed || has_items ? ANP_HAS_KEYS : 0U) |
           (factory->weigh ? ANP_HAS_WEIGHTS : 0U) | (has_items ? ANP_HAS_ITEMS : 0U) |
           (has_items && !factory->create_keyed ? ANP_HAS_NO_CREATE : 0U);
}

static anypool_status open_host(const anypool_factory *factory, const anypool_options *given,
                                bool has_items, const anp_time_source *time, anp_c_host **host,
                                anypool_error *error)
{
    anypool_options options = has_items ? (anypool_options)ANYPOOL_ITEM_OPTIONS_INIT
                                        : (anypool_options)ANYPOOL_OPTIONS_INIT;
    if (given && !anp_copy_shared_fields(&options, given, given->struct_size, sizeof options)) {
        return anp_refuse(error, "options.struct_size is not set: start from ANYPOOL_OPTIONS_INIT");
    }
    if (has_items && check_for_items(factory, &options, error) != ANYPOOL_OK) {
        return ANYPOOL_INVALID_ARGUMENT;
    }
    if (!has_items && !factory->create == !factory->create_keyed) {
        return anp_refuse(error,
                          "factory.create or factory.create_keyed must be set, and not both");
    }
    anp_host_options host_options = {
        .capabilities = capabilities_of(factory, &options, has_items),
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
        .has_items = has_items,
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

anypool_status anp_open(const anp_given_items *items, const anypool_factory *factory,
                        const anypool_options *options, const anp_time_source *time, anypool **pool,
                        anypool_error *error)
{
    if (pool) {
        *pool = NULL;
    }
    anypool_factory own = ANYPOOL_FACTORY_INIT;
    if (!factory && !items) {
        return anp_refuse(error, "factory must not be NULL");
    }
    if (factory && !anp_copy_shared_fields(&own, factory, factory->struct_size, sizeof own)) {
        return anp_refuse(error, "factory.struct_size is not set: start from ANYPOOL_FACTORY_INIT");
    }
    anp_c_host *host = NULL;
    anypool_status status = pool ? open_host(&own, options, items != NULL, time, &host, error)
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
    status = items ? anypool_set_items(handle, items->first, items->count, error) : ANYPOOL_OK;
    status = status != ANYPOOL_OK ? status : anp_core_start(host->core, error);
    if (status != ANYPOOL_OK) {
        *pool = NULL;
        anypool_free(handle);
    }
    return status;
}

anypool_status anypool_open_items(const anypool_item *items, size_t count,
                                  const anypool_factory *factory, const anypool_options *options,
                                  anypool **pool, anypool_error *error)
{
    return anp_open(&(anp_given_items){items, count}, factory, options, NULL, pool, error);
}

anypool_status anypool_open(const anypool_factory *factory, const anypool_options *options,
                            anypool **pool, anypool_error *error)
{
    return anp_open(NULL, factory, options, NULL, pool, error);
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
