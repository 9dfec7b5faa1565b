/* The public calls that change a running pool, or look at it. */
#include <stdlib.h>

#include "handle.h"

/* A NULL 'name' stands for the whole pool. */
static anypool_status find_core_for_key(anypool *pool, anp_key_name *name, anp_core **core,
                                        anypool_error *error)
{
    anypool_status status = anp_find_core(pool, core, error);
    return status == ANYPOOL_OK && name ? anp_check_key(*core, name, error) : status;
}

static anypool_status wait_for_state(anypool *pool, anp_wait wait, int64_t timeout_ms,
                                     anypool_error *error)
{
    anp_core *core;
    anypool_status status = anp_find_core_to_wait(pool, timeout_ms, &core, error);
    if (status != ANYPOOL_OK) {
        return status;
    }
    if (wait == ANP_WAIT_CLOSED) {
        anp_core_close(core);
    }
    return anp_wait_for(anp_host_of(pool), (anp_request){.wait = wait, .timeout_ms = timeout_ms},
                        NULL, error);
}

anypool_status anypool_wait_ready(anypool *pool, int64_t timeout_ms, anypool_error *error)
{
    return wait_for_state(pool, ANP_WAIT_READY, timeout_ms, error);
}

static anypool_status resize(anypool *pool, anp_sizes sizes, anypool_error *error)
{
    anp_core *core;
    anypool_status status = anp_find_core(pool, &core, error);
    return status != ANYPOOL_OK ? status : anp_core_resize(core, &sizes, error);
}

anypool_status anypool_resize(anypool *pool, uint32_t min_idle, uint32_t max_size,
                              anypool_error *error)
{
    return resize(pool, (anp_sizes){min_idle, max_size, ANYPOOL_DEFAULT}, error);
}

anypool_status anypool_set_max_weight(anypool *pool, int64_t max_weight, anypool_error *error)
{
    return resize(pool, (anp_sizes){ANYPOOL_DEFAULT, ANYPOOL_DEFAULT, max_weight}, error);
}

anypool_status anypool_set_key_limits(anypool *pool, const void *key, size_t key_size,
                                      uint32_t min_idle, int64_t max_size, anypool_error *error)
{
    anp_core *core;
    anp_key_name name = {.bytes = key, .size = key_size};
    anypool_status status = find_core_for_key(pool, &name, &core, error);
    status = status != ANYPOOL_OK ? status : anp_weigh_key(pool, &name, error);
    return status != ANYPOOL_OK ? status
                                : anp_core_set_key_limits(core, &name, min_idle, max_size, error);
}

anypool_status anypool_set_items(anypool *pool, const anypool_item *items, size_t count,
                                 anypool_error *error)
{
    anp_core *core;
    anypool_status status = anp_find_core(pool, &core, error);
    if (status == ANYPOOL_OK && !anp_host_of(pool)->setup.has_items) {
        return anp_refuse(error, "the pool has no items: open it with anypool_open_items");
    }
    anp_item_list *list = NULL;
    status = status != ANYPOOL_OK ? status : anp_copy_items(core, items, count, &list, error);
    /* If the thread were cancelled in 'weigh', the list would be lost. */
    int cancellation = anp_cancellation_disable();
    for (size_t i = 0; i < count && status == ANYPOOL_OK; i++) {
        status = anp_weigh_key(pool, &list->names[i], error);
    }
    if (status == ANYPOOL_OK) {
        status = anp_install_items(anp_host_of(pool), list, error);
    } else {
        free(list);
    }
    anp_cancellation_restore(cancellation);
    return status;
}

anypool_status anypool_rest(anypool *pool, const void *key, size_t key_size, int64_t span_ms,
                            anypool_error *error)
{
    if (span_ms < 0) {
        return anp_refuse(error, "span_ms must be zero or more, or ANYPOOL_NEVER");
    }
    anp_core *core;
    anp_key_name name = {.bytes = key, .size = key_size};
    anypool_status status = find_core_for_key(pool, &name, &core, error);
    if (status == ANYPOOL_OK && !anp_host_of(pool)->setup.has_items) {
        status = anp_weigh_key(pool, &name, error);
    }
    return status != ANYPOOL_OK ? status : anp_core_rest(core, &name, span_ms, error);
}

typedef anypool_status core_command(anp_core *core, const anp_key_name *name, anypool_error *error);

static anypool_status run(core_command *command, anypool *pool, anp_key_name *name)
{
    anp_core *core;
    anypool_status status = find_core_for_key(pool, name, &core, NULL);
    return status != ANYPOOL_OK ? status : command(core, name, NULL);
}

anypool_status anypool_invalidate(anypool *pool)
{
    return run(anp_core_invalidate, pool, NULL);
}

anypool_status anypool_invalidate_keyed(anypool *pool, const void *key, size_t key_size)
{
    return run(anp_core_invalidate, pool, &(anp_key_name){.bytes = key, .size = key_size});
}

anypool_status anypool_refresh(anypool *pool)
{
    return run(anp_core_refresh, pool, NULL);
}

anypool_status anypool_refresh_keyed(anypool *pool, const void *key, size_t key_size)
{
    return run(anp_core_refresh, pool, &(anp_key_name){.bytes = key, .size = key_size});
}

anypool_status anypool_evict(anypool *pool, int64_t timeout_ms)
{
    return wait_for_state(pool, ANP_WAIT_PASS, timeout_ms, NULL);
}

static anypool_status get_stats(anypool *pool, anp_key_name *name, anypool_stats *stats)
{
    anp_core *core;
    anypool_status status =
        stats ? find_core_for_key(pool, name, &core, NULL) : ANYPOOL_INVALID_ARGUMENT;
    if (status != ANYPOOL_OK) {
        return status;
    }
    anypool_stats own;
    anp_core_stats(core, name, &own);
    bool copied = anp_copy_shared_fields(stats, &own, stats->struct_size, sizeof own);
    return copied ? ANYPOOL_OK : ANYPOOL_INVALID_ARGUMENT;
}

anypool_status anypool_get_stats(anypool *pool, anypool_stats *stats)
{
    return get_stats(pool, NULL, stats);
}

anypool_status anypool_get_stats_keyed(anypool *pool, const void *key, size_t key_size,
                                       anypool_stats *stats)
{
    return get_stats(pool, &(anp_key_name){.bytes = key, .size = key_size}, stats);
}

anypool_status anypool_close(anypool *pool, int64_t timeout_ms)
{
    return wait_for_state(pool, ANP_WAIT_CLOSED, timeout_ms, NULL);
}
