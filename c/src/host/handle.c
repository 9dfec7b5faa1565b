#include "handle.h"

#include <string.h>

static anp_c_host *renew(anypool *pool, anp_c_host *inherited)
{
    anp_c_setup setup = inherited->setup;
    setup.factory.dispose = NULL;
    anp_core *core = anp_core_renew(inherited->core, false);
    anp_c_host *fresh = core ? anp_c_host_new(core, &setup) : NULL;
    if (core && !fresh) {
        anp_core_free(core);
    }
    if (fresh && !(anp_inherit_items(fresh, inherited) &&
                   anp_core_inherit_key_limits(core, inherited->core))) {
        anp_c_host_shut_down(fresh);
        return NULL;
    }
    if (fresh && !atomic_compare_exchange_strong(&pool->host, &inherited, fresh)) {
        anp_c_host_shut_down(fresh); /* another thread was first */
        return inherited;
    }
    if (fresh) {
        atomic_store(&pool->core, core);
    }
    return fresh;
}

anypool_status anp_find_core(anypool *pool, anp_core **core, anypool_error *error)
{
    if (!pool) {
        return anp_refuse(error, "pool must not be NULL");
    }
    anp_c_host *host = anp_host_of(pool);
    if (anp_is_inherited(host->core)) {
        host = renew(pool, host);
    }
    if (!host) {
        return anp_lack_memory(error);
    }
    *core = host->core;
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

anypool_status anp_check_acquire_key(const anp_c_host *host, anp_key_name *name,
                                     anypool_error *error)
{
    if (name) {
        return anp_check_key(host->core, name, error);
    }
    return anp_core_has_keys(host->core) && !host->setup.has_items
               ? anp_refuse(error,
                            "the pool has keys: use anypool_acquire_keyed, or set request.key")
               : ANYPOOL_OK;
}

anypool_status anp_read_request(const anypool_request *request, anypool_request *own,
                                anypool_error *error)
{
    if (!request || !anp_copy_shared_fields(own, request, request->struct_size, sizeof *own)) {
        return anp_refuse(error, "request is NULL or unset: start from ANYPOOL_REQUEST_INIT");
    }
    own->head_start_ms = own->head_start_ms == ANYPOOL_DEFAULT ? 0 : own->head_start_ms;
    return own->head_start_ms == ANYPOOL_NEVER ? anp_refuse(error, "head_start_ms must be finite")
                                               : ANYPOOL_OK;
}

anypool_status anp_weigh_key(anypool *pool, anp_key_name *name, anypool_error *error)
{
    const anp_c_host *host = anp_host_of(pool);
    const anypool_factory *factory = &host->setup.factory;
    if (!factory->weigh || anp_core_knows_key(host->core, name)) {
        return ANYPOOL_OK;
    }
    char key[ANYPOOL_MAX_KEY_SIZE + 1];
    memcpy(key, name->bytes, name->size);
    key[name->size] = '\0';
    uint64_t weight = 0;
    anypool_error failure = {0};
    bool weighed = factory->weigh(factory->context, key, name->size, &weight, &failure);
    if (anp_is_inherited(host->core)) {
        return anp_refuse(error, "the process forked in weigh, and this is the child");
    }
    if (!weighed && error) {
        failure.message[sizeof failure.message - 1] = '\0';
        anp_say(error, "%s", failure.message[0] ? failure.message : "weigh refused the key");
        error->code = failure.code;
    }
    name->weight = weight > INT64_MAX ? INT64_MAX : (int64_t)weight;
    return weighed ? ANYPOOL_OK : ANYPOOL_INVALID_ARGUMENT;
}
