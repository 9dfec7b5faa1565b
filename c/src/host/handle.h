/* What the public calls share: the way from a handle to its core, and the checks on arguments. */
#ifndef ANP_HANDLE_H
#define ANP_HANDLE_H

#include "abi.h"
#include "c_host.h"

/* It holds no state, so that a forked child can put a new host in place of the parent's without
 * touching a lock that some thread of the parent may have held. */
struct anypool {
    anp_c_host *_Atomic host;
    /* Copies of what the host knows, which save the fast path a memory load. In a forked child,
     * 'core' may still be the parent's. */
    anp_core *_Atomic core;
    bool acquire_is_plain; /* fixed: it needs no key and no check */
    bool release_is_plain; /* fixed: it needs no reset */
};

/* Acquire: pairs with the swap in renew. */
static inline anp_c_host *anp_host_of(anypool *pool)
{
    return atomic_load_explicit(&pool->host, memory_order_acquire);
}

static inline anp_core *anp_core_of(anypool *pool)
{
    return atomic_load_explicit(&pool->core, memory_order_acquire);
}

static inline bool anp_is_timeout(int64_t timeout_ms)
{
    return timeout_ms >= 0 || timeout_ms == ANYPOOL_DEFAULT;
}

static inline bool anp_names_items(const anypool_request *request)
{
    return request->among || request->among_count || request->avoid || request->avoid_count ||
           request->prefer || request->leases || request->count;
}

/* These two find this process's core, and in a forked child they make it first. */
anypool_status anp_find_core(anypool *pool, anp_core **core, anypool_error *error);
anypool_status anp_find_core_to_wait(anypool *pool, int64_t timeout_ms, anp_core **core,
                                     anypool_error *error);

static inline anypool_status anp_check_key(const anp_core *core, anp_key_name *name,
                                           anypool_error *error)
{
    if (!anp_core_has_keys(core)) {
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

/* For an acquire. 'name' is NULL if it has no key. */
anypool_status anp_check_acquire_key(const anp_c_host *host, anp_key_name *name,
                                     anypool_error *error);
/* Copies a caller's request into 'own', which starts from ANYPOOL_REQUEST_INIT. */
anypool_status anp_read_request(const anypool_request *request, anypool_request *own,
                                anypool_error *error);
/* For a checked key that the core may have to add. In a pool with weights, sets its weight. */
anypool_status anp_weigh_key(anypool *pool, anp_key_name *name, anypool_error *error);

/* items.c */
anypool_status anp_copy_items(const anp_core *core, const anypool_item *items, size_t count,
                              anp_item_list **list, anypool_error *error);
/* Takes over the list. */
anypool_status anp_install_items(anp_c_host *host, anp_item_list *list, anypool_error *error);
/* Sets a new host's items to those of its parent's. False if out of memory. */
bool anp_inherit_items(anp_c_host *host, const anp_c_host *inherited);
/* Checks what a request says about items, and makes a copy that the caller frees. */
anypool_status anp_copy_choice(const anp_c_host *host, const anypool_request *request,
                               anp_choice **choice, anypool_error *error);

/* open.c. As anypool_open_items or, if 'items' is NULL, anypool_open, with a source of time. */
typedef struct anp_given_items {
    const anypool_item *first;
    size_t count;
} anp_given_items;

anypool_status anp_open(const anp_given_items *items, const anypool_factory *factory,
                        const anypool_options *options, const anp_time_source *time, anypool **pool,
                        anypool_error *error);

#endif
