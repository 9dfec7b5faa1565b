/* The public calls that begin a lease and end it. The slow halves are not inlined, so that the fast
 * path need not save the registers that they use. */
#include <stdlib.h>

#include "handle.h"

static anypool_status end_lease(const anp_c_host *host, anp_lease_ending how)
{
    if (host->setup.destroys_inline) {
        return anp_lease_end_blocking(host->core, anp_this_thread()->id, &how,
                                      &(anp_runner){anp_run_job, host});
    }
    return anp_lease_end(host->core, how.id, how.resetting, how.ending, how.error);
}

typedef struct cached_check {
    const anp_c_host *host;
    anypool_lease lease;
    bool passed;
    anypool_error error;
} cached_check;

static void run_check(void *argument)
{
    cached_check *check = argument;
    const anypool_factory *factory = &check->host->setup.factory;
    check->passed = factory->validate(factory->context, check->lease.resource, &check->error);
}

static void abandon_check(void *argument)
{
    cached_check *check = argument;
    anp_say(&check->error, "it was interrupted");
    if (!anp_is_inherited(check->host->core)) {
        anp_lease_end(check->host->core, check->lease.id, false, ANP_CHECK_FAILED, &check->error);
    }
}

/* For a lease from the cache. If the check fails, the lease is ended. */
static ANP_NOINLINE bool passes_check(const anp_c_host *host, anypool_lease lease)
{
    cached_check check;
    check.host = host;
    check.lease = lease;
    check.error = (anypool_error){0};
    anp_slot_head *slot = anp_slot_head_for_lease(host->core, lease.id);
    anp_mark_checking(slot, true);
    anp_call_with_cleanup(run_check, abandon_check, &check);
    anp_mark_checking(slot, false);
    if (anp_is_inherited(host->core)) {
        return false;
    }
    if (!check.passed) {
        check.error.message[sizeof check.error.message - 1] = '\0';
        end_lease(host, (anp_lease_ending){lease.id, false, ANP_CHECK_FAILED, &check.error});
    }
    return check.passed;
}

static ANP_ALWAYS_INLINE bool acquire_quickly(anypool *pool, const anp_key_name *name,
                                              int64_t timeout_ms, anypool_lease *lease)
{
    if (!pool || !lease || !anp_is_timeout(timeout_ms)) {
        return false;
    }
    const anp_c_host *host = anp_host_of(pool);
    anp_core *core = host->core;
    const anp_thread_state *thread = anp_this_thread();
    const anp_core_head *head = anp_head_of(core);
    if (anp_is_inherited(core) || head->has_keys != (name != NULL) ||
        (head->checks_cached && timeout_ms == 0)) {
        return false;
    }
    bool taken = name ? anp_fast_acquire_keyed(core, name, thread->id, lease)
                      : anp_fast_acquire(core, thread, thread->id, lease);
    return taken && (!head->checks_cached || passes_check(host, *lease));
}

typedef struct choosing_call {
    const anp_c_host *host;
    anp_request request;
    anp_choice *choice;
    anypool_lease lease;
    anypool_error *error;
    anypool_status status;
} choosing_call;

static void borrow_chosen(void *argument)
{
    choosing_call *call = argument;
    call->request.choice = call->choice;
    if (call->choice->count || !anp_lease_take(call->host->core, &call->request, &call->lease)) {
        call->status = anp_wait_for(call->host, call->request, &call->lease, call->error);
    }
}

static void free_choice(void *argument)
{
    free(((choosing_call *)argument)->choice);
}

static ANP_NOINLINE anypool_status acquire_by_choice(anypool *pool, const anypool_request *request,
                                                     anypool_lease *lease, anypool_error *error)
{
    if (!lease && !request->leases) {
        return anp_refuse(error, "lease must not be NULL");
    }
    anp_core *core;
    anypool_status status = anp_find_core_to_wait(pool, request->timeout_ms, &core, error);
    if (status != ANYPOOL_OK) {
        return status;
    }
    choosing_call call = {.host = anp_host_of(pool),
                          .request = {.wait = ANP_WAIT_LEASE,
                                      .caller = anp_this_thread()->id,
                                      .timeout_ms = request->timeout_ms,
                                      .head_start_ms = request->head_start_ms},
                          .error = error};
    call.status = anp_copy_choice(call.host, request, &call.choice, error);
    if (call.status == ANYPOOL_OK) {
        anp_call_with_cleanup(borrow_chosen, free_choice, &call);
        free_choice(&call);
    }
    if (!request->leases) {
        *lease = call.lease;
    }
    return call.status;
}

static ANP_NOINLINE anypool_status acquire_slowly(anypool *pool, anp_key_name *name,
                                                  int64_t timeout_ms, anypool_lease *lease,
                                                  anypool_error *error, int64_t head_start_ms)
{
    if (!lease) {
        return anp_refuse(error, "lease must not be NULL");
    }
    *lease = (anypool_lease){0};
    anp_core *core;
    anypool_status status = anp_find_core_to_wait(pool, timeout_ms, &core, error);
    status = status != ANYPOOL_OK ? status : anp_check_acquire_key(anp_host_of(pool), name, error);
    if (status == ANYPOOL_OK && name && anp_host_of(pool)->setup.has_items) {
        anypool_request only = {.timeout_ms = timeout_ms,
                                .head_start_ms = head_start_ms,
                                .key = name->bytes,
                                .key_size = name->size};
        return acquire_by_choice(pool, &only, lease, error);
    }
    anp_request request = {.wait = ANP_WAIT_LEASE,
                           .key = name,
                           .caller = anp_this_thread()->id,
                           .timeout_ms = timeout_ms,
                           .head_start_ms = head_start_ms};
    if (status != ANYPOOL_OK || anp_lease_take(core, &request, lease)) {
        return status;
    }
    status = name ? anp_weigh_key(pool, name, error) : ANYPOOL_OK;
    return status != ANYPOOL_OK ? status : anp_wait_for(anp_host_of(pool), request, lease, error);
}

static ANP_ALWAYS_INLINE anypool_status acquire(anypool *pool, int64_t timeout_ms,
                                                anypool_lease *lease, anypool_error *error,
                                                anp_key_name *name, int64_t head_start_ms)
{
    bool may_be_read = !name || (name->bytes && name->size <= ANYPOOL_MAX_KEY_SIZE);
    if (may_be_read && acquire_quickly(pool, name, timeout_ms, lease)) {
        return ANYPOOL_OK;
    }
    return acquire_slowly(pool, name, timeout_ms, lease, error, head_start_ms);
}

static ANP_NOINLINE anypool_status acquire_without_key(anypool *pool, int64_t timeout_ms,
                                                       anypool_lease *lease, anypool_error *error)
{
    return acquire(pool, timeout_ms, lease, error, NULL, 0);
}

static ANP_NOINLINE anypool_status acquire_again(anypool *pool, int64_t timeout_ms,
                                                 anypool_lease *lease, anypool_error *error)
{
    if (anp_fast_acquire(anp_core_of(pool), &anp_own_thread, anp_own_thread.id, lease)) {
        return ANYPOOL_OK;
    }
    return acquire_slowly(pool, NULL, timeout_ms, lease, error, 0);
}

anypool_status anypool_acquire(anypool *pool, int64_t timeout_ms, anypool_lease *lease,
                               anypool_error *error)
{
    const anp_thread_state *thread = &anp_own_thread;
    const anp_core *core = pool && pool->acquire_is_plain ? anp_core_of(pool) : NULL;
    if (!core || !lease || !anp_is_timeout(timeout_ms) || !anp_was_last_used(core, thread)) {
        return acquire_without_key(pool, timeout_ms, lease, error);
    }
    if (anp_needs_no_clock(core) &&
        anp_take_cached(anp_find_last_slot(core, thread), thread->id, lease)) {
        return ANYPOOL_OK;
    }
    return acquire_again(pool, timeout_ms, lease, error);
}

anypool_status anypool_acquire_with(anypool *pool, const anypool_request *request,
                                    anypool_lease *lease, anypool_error *error)
{
    if (lease) {
        *lease = (anypool_lease){0};
    }
    anypool_request own = ANYPOOL_REQUEST_INIT;
    anypool_status status = anp_read_request(request, &own, error);
    if (status == ANYPOOL_OK && anp_names_items(&own)) {
        return acquire_by_choice(pool, &own, lease, error);
    }
    anp_key_name name = {.bytes = own.key, .size = own.key_size};
    return status != ANYPOOL_OK
               ? status
               : acquire(pool, own.timeout_ms, lease, error, own.key || own.key_size ? &name : NULL,
                         own.head_start_ms);
}

anypool_status anypool_acquire_keyed(anypool *pool, const void *key, size_t key_size,
                                     int64_t timeout_ms, anypool_lease *lease, anypool_error *error)
{
    return acquire(pool, timeout_ms, lease, error, &(anp_key_name){.bytes = key, .size = key_size},
                   0);
}

static ANP_ALWAYS_INLINE anypool_status give_back(const anp_c_host *host, uint64_t id,
                                                  bool resetting)
{
    if (anp_fast_release(host->core, id, resetting)) {
        return ANYPOOL_OK;
    }
    return end_lease(host, (anp_lease_ending){id, resetting, ANP_RETURNED, NULL});
}

static ANP_NOINLINE anypool_status reset_and_give_back(const anp_c_host *host, anypool_lease lease)
{
    anp_core *core = host->core;
    int status = anp_lease_begin_reset(core, anp_this_thread()->id, &lease, ANP_RETURNED);
    if (status == ANP_RUN_JOB) {
        return end_lease(host, (anp_lease_ending){lease.id, true, ANP_RETURNED, NULL});
    }
    if (status != ANP_PENDING) {
        return (anypool_status)status;
    }
    const anypool_factory *factory = &host->setup.factory;
    anypool_error error = {0};
    /* If the thread were cancelled during the reset, the place would be lost. */
    int cancellation = anp_cancellation_disable();
    bool clean = factory->reset(factory->context, lease.resource, &error);
    anp_cancellation_restore(cancellation);
    if (anp_is_inherited(core)) {
        return ANYPOOL_STALE_LEASE;
    }
    if (clean) {
        return give_back(host, lease.id, true);
    }
    error.message[sizeof error.message - 1] = '\0';
    return end_lease(host, (anp_lease_ending){lease.id, true, ANP_RESET_FAILED, &error});
}

/* Why no lease of this pool can be ended here, or OK. */
static inline anypool_status check_pool(anypool *pool)
{
    if (!pool) {
        return ANYPOOL_INVALID_ARGUMENT;
    }
    return anp_is_inherited(anp_host_of(pool)->core) ? ANYPOOL_STALE_LEASE : ANYPOOL_OK;
}

static ANP_NOINLINE anypool_status release(anypool *pool, anypool_lease lease)
{
    anypool_status status = check_pool(pool);
    if (status != ANYPOOL_OK) {
        return status;
    }
    const anp_c_host *host = anp_host_of(pool);
    return host->setup.factory.reset ? reset_and_give_back(host, lease)
                                     : give_back(host, lease.id, false);
}

anypool_status anypool_release(anypool *pool, anypool_lease lease)
{
    if (pool && pool->release_is_plain) {
        const anp_core *core = anp_core_of(pool);
        if (anp_is_last_slot(core, lease.id) && anp_evictor_clears_cache(core) &&
            anp_return_cached(anp_own_thread.last_slot, lease.id, false)) {
            return ANYPOOL_OK;
        }
    }
    return release(pool, lease);
}

anypool_status anypool_release_later(anypool *pool, anypool_lease lease)
{
    anypool_status status = check_pool(pool);
    if (status != ANYPOOL_OK) {
        return status;
    }
    const anp_c_host *host = anp_host_of(pool);
    if (host->setup.factory.reset) {
        return anp_lease_reset_later(host->core, lease.id);
    }
    return anp_fast_release(host->core, lease.id, false)
               ? ANYPOOL_OK
               : anp_lease_end(host->core, lease.id, false, ANP_RETURNED, NULL);
}

anypool_status anypool_discard(anypool *pool, anypool_lease lease)
{
    anypool_status status = check_pool(pool);
    return status != ANYPOOL_OK
               ? status
               : end_lease(anp_host_of(pool),
                           (anp_lease_ending){lease.id, false, ANP_DISCARDED, NULL});
}

/* As check_pool, for a call that reads the lease but does not end it. */
static anypool_status check_lease(anypool *pool, anypool_lease lease)
{
    anypool_status status = check_pool(pool);
    if (status != ANYPOOL_OK) {
        return status;
    }
    anp_slot_head *slot = anp_slot_head_for_lease(anp_host_of(pool)->core, lease.id);
    uint64_t word = slot ? atomic_load_explicit(&slot->word, memory_order_acquire) : 0;
    return (word & ~(ANP_WORD_CACHED | ANP_WORD_BUDGET)) == anp_word_for_lease(lease.id, false)
               ? ANYPOOL_OK
               : ANYPOOL_STALE_LEASE;
}

anypool_status anypool_get_item(anypool *pool, anypool_lease lease, anypool_item *item)
{
    bool has_keys = pool && anp_core_has_keys(anp_host_of(pool)->core);
    anypool_status status = has_keys && item ? check_lease(pool, lease) : ANYPOOL_INVALID_ARGUMENT;
    if (status == ANYPOOL_OK) {
        anp_key_name name = anp_lease_key(anp_host_of(pool)->core, lease.id);
        *item = (anypool_item){name.bytes, name.size, lease.resource};
    }
    return status;
}

anypool_status anypool_blame(anypool *pool, anypool_lease lease, bool at_fault)
{
    bool has_items = pool && anp_host_of(pool)->setup.has_items;
    anypool_status status = has_items ? check_lease(pool, lease) : ANYPOOL_INVALID_ARGUMENT;
    if (status == ANYPOOL_OK) {
        anp_lease_judge(anp_host_of(pool)->core, lease.id,
                        at_fault ? ANP_JUDGE_FAILED : ANP_JUDGE_NOTHING);
    }
    return status;
}
