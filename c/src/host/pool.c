/* The public calls on a pool: they check their arguments and pass them to the core. */
#include <stdlib.h>
#include <string.h>

#include "abi.h"
#include "runner.h"
#include "seats.h"
#include "text.h"

/* Only a pointer, so that a forked child can put a new runner in place of the parent's without
 * touching a lock that some thread of the parent may have held. */
struct anypool {
    anp_runner *_Atomic runner;
};

/* Acquire: pairs with the swap in renew. */
static anp_runner *runner_of(anypool *pool)
{
    return atomic_load_explicit(&pool->runner, memory_order_acquire);
}

static anp_runner *renew(anypool *pool, anp_runner *inherited)
{
    anp_recipe recipe = inherited->recipe;
    recipe.factory.dispose = NULL;
    anp_core *core = anp_core_renew(inherited->core);
    anp_runner *fresh = core ? anp_runner_new(core, &recipe) : NULL;
    if (fresh && !atomic_compare_exchange_strong(&pool->runner, &inherited, fresh)) {
        anp_runner_shut_down(fresh); /* another thread was first */
        return inherited;
    }
    return fresh;
}

static anypool_status refuse(anypool_error *error, const char *why)
{
    anp_say(error, "%s", why);
    return ANYPOOL_INVALID_ARGUMENT;
}

static anypool_status out_of_memory(anypool_error *error)
{
    anp_say(error, "out of memory");
    return ANYPOOL_NO_MEMORY;
}

/* Finds this process's core. */
static anypool_status find_core(anypool *pool, anp_core **core, anypool_error *error)
{
    if (!pool) {
        return refuse(error, "pool must not be NULL");
    }
    anp_runner *runner = runner_of(pool);
    if (anp_is_inherited(runner->core)) {
        runner = renew(pool, runner);
    }
    if (!runner) {
        return out_of_memory(error);
    }
    *core = runner->core;
    return ANYPOOL_OK;
}

static bool is_timeout(int64_t timeout_ms)
{
    return timeout_ms >= 0 || timeout_ms == ANYPOOL_DEFAULT;
}

static anypool_status find_core_to_wait(anypool *pool, int64_t timeout_ms, anp_core **core,
                                        anypool_error *error)
{
    if (!is_timeout(timeout_ms)) {
        return refuse(error, "timeout_ms must be zero or more, ANYPOOL_NEVER or ANYPOOL_DEFAULT");
    }
    return find_core(pool, core, error);
}

static anypool_status check_key(const anp_core *core, anp_key_name *name, anypool_error *error)
{
    if (core->sole_key) {
        return refuse(error, "the pool has no keys: its factory has no create_keyed");
    }
    if (name->size > ANYPOOL_MAX_KEY_SIZE) {
        anp_say(error, "key_size must be at most %d, not %zu", ANYPOOL_MAX_KEY_SIZE, name->size);
        return ANYPOOL_INVALID_ARGUMENT;
    }
    if (name->size == 0) {
        name->bytes = "";
    }
    return name->bytes ? ANYPOOL_OK : refuse(error, "key must not be NULL");
}

/* A NULL 'name' stands for the whole pool. */
static anypool_status find_core_for_key(anypool *pool, anp_key_name *name, anp_core **core)
{
    anypool_status status = find_core(pool, core, NULL);
    return status == ANYPOOL_OK && name ? check_key(*core, name, NULL) : status;
}

static anypool_status open_runner(const anypool_factory *factory, const anypool_options *given,
                                  anp_runner **runner, anypool_error *error)
{
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    if (given && !anp_copy_shared_fields(&options, given, given->struct_size, sizeof options)) {
        return refuse(error, "options.struct_size is not set: start from ANYPOOL_OPTIONS_INIT");
    }
    if (!factory->create == !factory->create_keyed) {
        return refuse(error, "factory.create or factory.create_keyed must be set, and not both");
    }
    unsigned callbacks =
        (factory->destroy ? ANP_HAS_DESTROY : 0U) | (factory->validate ? ANP_HAS_VALIDATE : 0U) |
        (options.on_event ? ANP_HAS_LISTENER : 0U) | (factory->create_keyed ? ANP_HAS_KEYS : 0U);
    anp_core *core;
    anypool_status status = anp_core_new(&options, callbacks, &core, error);
    if (status != ANYPOOL_OK) {
        return status;
    }
    anp_recipe recipe = {.factory = *factory,
                         .on_event = options.on_event,
                         .on_event_context = options.on_event_context};
    pthread_sigmask(SIG_SETMASK, NULL, &recipe.signal_mask);
    *runner = anp_runner_new(core, &recipe);
    return *runner ? ANYPOOL_OK : out_of_memory(error);
}

anypool_status anypool_open(const anypool_factory *factory, const anypool_options *options,
                            anypool **pool, anypool_error *error)
{
    if (pool) {
        *pool = NULL;
    }
    anypool_factory own = ANYPOOL_FACTORY_INIT;
    if (!factory) {
        return refuse(error, "factory must not be NULL");
    }
    if (!anp_copy_shared_fields(&own, factory, factory->struct_size, sizeof own)) {
        return refuse(error, "factory.struct_size is not set: start from ANYPOOL_FACTORY_INIT");
    }
    anp_runner *runner = NULL;
    anypool_status status =
        pool ? open_runner(&own, options, &runner, error) : refuse(error, "pool must not be NULL");
    if (status != ANYPOOL_OK) {
        if (own.dispose) {
            own.dispose(own.context);
        }
        return status;
    }
    anypool *handle = malloc(sizeof *handle);
    if (!handle) {
        anp_runner_shut_down(runner);
        return out_of_memory(error);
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

anypool_status anypool_wait_ready(anypool *pool, int64_t timeout_ms, anypool_error *error)
{
    anp_core *core;
    anypool_status status = find_core_to_wait(pool, timeout_ms, &core, error);
    return status != ANYPOOL_OK ? status
                                : anp_block(core, ANP_WAIT_READY, NULL, timeout_ms, NULL, error);
}

/* Not inlined, so that the fast path need not save the registers that this uses. */
__attribute__((noinline)) static anypool_status acquire_slowly(anypool *pool, anp_key_name *name,
                                                               int64_t timeout_ms,
                                                               anypool_lease *lease,
                                                               anypool_error *error)
{
    if (!lease) {
        return refuse(error, "lease must not be NULL");
    }
    *lease = (anypool_lease){0};
    anp_core *core;
    anypool_status status = find_core_to_wait(pool, timeout_ms, &core, error);
    if (status == ANYPOOL_OK && name) {
        status = check_key(core, name, error);
    } else if (status == ANYPOOL_OK && !core->sole_key) {
        status = refuse(error, "the pool has keys: use anypool_acquire_keyed");
    }
    if (status != ANYPOOL_OK || anp_lease_take(core, name, anp_this_thread()->id, lease)) {
        return status;
    }
    return anp_block(core, ANP_WAIT_LEASE, name, timeout_ms, lease, error);
}

anypool_status anypool_acquire(anypool *pool, int64_t timeout_ms, anypool_lease *lease,
                               anypool_error *error)
{
    if (pool && lease && is_timeout(timeout_ms)) {
        anp_core *core = runner_of(pool)->core;
        const anp_thread *thread = anp_this_thread();
        if (!anp_is_inherited(core) && anp_fast_acquire(core, thread, thread->id, lease)) {
            return ANYPOOL_OK;
        }
    }
    return acquire_slowly(pool, NULL, timeout_ms, lease, error);
}

anypool_status anypool_acquire_keyed(anypool *pool, const void *key, size_t key_size,
                                     int64_t timeout_ms, anypool_lease *lease, anypool_error *error)
{
    return acquire_slowly(pool, &(anp_key_name){key, key_size, NULL}, timeout_ms, lease, error);
}

static anypool_status give_back(anp_core *core, uint64_t id, bool resetting)
{
    if (anp_fast_release(core, id, resetting)) {
        return ANYPOOL_OK;
    }
    return anp_lease_end(core, id, resetting, ANP_RETURNED, NULL);
}

/* A thread cancelled in the middle of a reset would take the place with it. */
__attribute__((noinline)) static anypool_status reset_and_give_back(const anp_runner *runner,
                                                                    anypool_lease lease)
{
    anp_core *core = runner->core;
    int status = anp_lease_begin_reset(core, anp_this_thread()->id, &lease, ANP_RETURNED);
    if (status != ANP_PENDING) {
        return (anypool_status)status;
    }
    const anypool_factory *factory = &runner->recipe.factory;
    anypool_error error = {0};
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    bool clean = factory->reset(factory->context, lease.resource, &error);
    pthread_setcancelstate(cancel_state, NULL);
    if (anp_is_inherited(core)) {
        return ANYPOOL_STALE_LEASE;
    }
    if (clean) {
        return give_back(core, lease.id, true);
    }
    error.message[sizeof error.message - 1] = '\0';
    return anp_lease_end(core, lease.id, true, ANP_RESET_FAILED, &error);
}

anypool_status anypool_release(anypool *pool, anypool_lease lease)
{
    if (!pool) {
        return ANYPOOL_INVALID_ARGUMENT;
    }
    const anp_runner *runner = runner_of(pool);
    if (anp_is_inherited(runner->core)) {
        return ANYPOOL_STALE_LEASE;
    }
    if (runner->recipe.factory.reset) {
        return reset_and_give_back(runner, lease);
    }
    return give_back(runner->core, lease.id, false);
}

anypool_status anypool_discard(anypool *pool, anypool_lease lease)
{
    if (!pool) {
        return ANYPOOL_INVALID_ARGUMENT;
    }
    anp_core *core = runner_of(pool)->core;
    if (anp_is_inherited(core)) {
        return ANYPOOL_STALE_LEASE;
    }
    return anp_lease_end(core, lease.id, false, ANP_DISCARDED, NULL);
}

anypool_status anypool_resize(anypool *pool, uint32_t min_idle, uint32_t max_size,
                              anypool_error *error)
{
    anp_core *core;
    anypool_status status = find_core(pool, &core, error);
    return status != ANYPOOL_OK ? status : anp_core_resize(core, min_idle, max_size, error);
}

static anypool_status invalidate(anypool *pool, anp_key_name *name)
{
    anp_core *core;
    anypool_status status = find_core_for_key(pool, name, &core);
    return status != ANYPOOL_OK ? status : anp_core_invalidate(core, name, NULL);
}

anypool_status anypool_invalidate(anypool *pool)
{
    return invalidate(pool, NULL);
}

anypool_status anypool_invalidate_keyed(anypool *pool, const void *key, size_t key_size)
{
    return invalidate(pool, &(anp_key_name){key, key_size, NULL});
}

anypool_status anypool_evict(anypool *pool, int64_t timeout_ms)
{
    anp_core *core;
    anypool_status status = find_core_to_wait(pool, timeout_ms, &core, NULL);
    return status != ANYPOOL_OK ? status
                                : anp_block(core, ANP_WAIT_PASS, NULL, timeout_ms, NULL, NULL);
}

static anypool_status get_stats(anypool *pool, anp_key_name *name, anypool_stats *stats)
{
    anp_core *core;
    anypool_status status = stats ? find_core_for_key(pool, name, &core) : ANYPOOL_INVALID_ARGUMENT;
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
    return get_stats(pool, &(anp_key_name){key, key_size, NULL}, stats);
}

anypool_status anypool_close(anypool *pool, int64_t timeout_ms)
{
    anp_core *core;
    anypool_status status = find_core_to_wait(pool, timeout_ms, &core, NULL);
    if (status != ANYPOOL_OK) {
        return status;
    }
    anp_core_close(core);
    return anp_block(core, ANP_WAIT_CLOSED, NULL, timeout_ms, NULL, NULL);
}

void anypool_free(anypool *pool)
{
    if (!pool) {
        return;
    }
    anp_runner *runner = runner_of(pool);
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
