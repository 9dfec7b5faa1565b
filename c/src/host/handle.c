#include "handle.h"

#include "seats.h"

static anp_runner *renew(anypool *pool, anp_runner *inherited)
{
    anp_recipe recipe = inherited->recipe;
    recipe.factory.dispose = NULL;
    anp_core *core = anp_core_renew(inherited->core);
    anp_runner *fresh = core ? anp_runner_new(core, &recipe) : NULL;
    if (core && !fresh) {
        anp_core_free(core);
    }
    if (fresh && !atomic_compare_exchange_strong(&pool->runner, &inherited, fresh)) {
        anp_runner_shut_down(fresh); /* another thread was first */
        return inherited;
    }
    return fresh;
}

anypool_status anp_find_core(anypool *pool, anp_core **core, anypool_error *error)
{
    if (!pool) {
        return anp_refuse(error, "pool must not be NULL");
    }
    anp_runner *runner = anp_runner_of(pool);
    if (anp_is_inherited(runner->core)) {
        runner = renew(pool, runner);
    }
    if (!runner) {
        return anp_lack_memory(error);
    }
    *core = runner->core;
    return ANYPOOL_OK;
}

anypool_status anp_find_core_to_wait(anypool *pool, int64_t timeout_ms, anp_core **core,
                                     anypool_error *error)
{
    if (!anp_is_timeout(timeout_ms)) {
        return anp_refuse(error,
                          "timeout_ms must be zero or more, ANYPOOL_NEVER or ANYPOOL_DEFAULT");
    }
    return anp_find_core(pool, core, error);
}

anypool_status anp_check_key(const anp_core *core, anp_key_name *name, anypool_error *error)
{
    if (core->sole_key) {
        return anp_refuse(error, "the pool has no keys: its factory has no create_keyed");
    }
    if (name->size > ANYPOOL_MAX_KEY_SIZE) {
        anp_say(error, "key_size must be at most %d, not %zu", ANYPOOL_MAX_KEY_SIZE, name->size);
        return ANYPOOL_INVALID_ARGUMENT;
    }
    if (name->size == 0) {
        name->bytes = "";
    }
    return name->bytes ? ANYPOOL_OK : anp_refuse(error, "key must not be NULL");
}
