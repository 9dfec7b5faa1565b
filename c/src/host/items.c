/* The host's copies of what a user says about items: the pool's list, and a request's choice. */
#include <stdlib.h>
#include <string.h>

#include "handle.h"

#define MOST_ITEMS 1000000

static anp_key_name name_of(const anypool_item *item)
{
    return (anp_key_name){.bytes = item->key, .size = item->key_size, .item = item->resource};
}

/* Adds what copy_name needs for these items to '*size'. */
static anypool_status measure(const anp_core *core, const char *what, const anypool_item *items,
                              size_t count, uint64_t *size, anypool_error *error)
{
    if (count > MOST_ITEMS) {
        anp_say(error, "%s may have at most %d keys, not %zu", what, MOST_ITEMS, count);
        return ANYPOOL_INVALID_ARGUMENT;
    }
    if (count && !items) {
        anp_say(error, "%s must not be NULL, since its count is %zu", what, count);
        return ANYPOOL_INVALID_ARGUMENT;
    }
    for (size_t i = 0; i < count; i++) {
        anp_key_name name = name_of(&items[i]);
        if (anp_check_key(core, &name, error) != ANYPOOL_OK) {
            return ANYPOOL_INVALID_ARGUMENT;
        }
        *size += sizeof name + name.size;
    }
    return ANYPOOL_OK;
}

/* One block has names at its start, and their bytes at its end. 'size' is the whole block's. */
static void *allocate(uint64_t size, char **end)
{
    char *block = size <= PTRDIFF_MAX ? malloc((size_t)size) : NULL;
    *end = block ? block + size : NULL;
    return block;
}

static anp_key_name copy_name(anp_key_name name, char **end)
{
    *end -= name.size;
    name.bytes = name.size ? memcpy(*end, name.bytes, name.size) : "";
    return name;
}

/* Returns the place after the last name. */
static anp_key_name *copy_items(anp_key_name *to, const anypool_item *items, size_t count,
                                char **end)
{
    for (size_t i = 0; i < count; i++) {
        *to++ = copy_name(name_of(&items[i]), end);
    }
    return to;
}

anypool_status anp_copy_items(const anp_core *core, const anypool_item *items, size_t count,
                              anp_item_list **list, anypool_error *error)
{
    uint64_t size = sizeof(anp_item_list);
    if (measure(core, "items", items, count, &size, error) != ANYPOOL_OK) {
        return ANYPOOL_INVALID_ARGUMENT;
    }
    char *end;
    *list = allocate(size, &end);
    if (!*list) {
        return anp_lack_memory(error);
    }
    (*list)->size = size;
    (*list)->count = (uint32_t)count;
    copy_items((*list)->names, items, count, &end);
    return ANYPOOL_OK;
}

/* The lock keeps the host's list the same as the core's. */
anypool_status anp_install_items(anp_c_host *host, anp_item_list *list, anypool_error *error)
{
    anp_mutex_lock(&host->lock);
    anypool_status status = anp_core_set_items(host->core, list->names, list->count, error);
    anp_item_list *spent = status == ANYPOOL_OK ? atomic_exchange(&host->items, list) : list;
    anp_mutex_unlock(&host->lock);
    free(spent);
    return status;
}

bool anp_inherit_items(anp_c_host *host, const anp_c_host *inherited)
{
    const anp_item_list *old = inherited->items;
    if (!old) {
        return true;
    }
    char *end;
    anp_item_list *list = allocate(old->size, &end);
    if (!list) {
        return false;
    }
    *list = *old;
    for (uint32_t i = 0; i < old->count; i++) {
        list->names[i] = copy_name(old->names[i], &end);
    }
    return anp_install_items(host, list, NULL) != ANYPOOL_NO_MEMORY;
}

static anypool_status check_choice(const anp_c_host *host, const anypool_request *request,
                                   anypool_error *error)
{
    if (!host->setup.has_items) {
        return anp_refuse(error, "among, avoid, prefer and count are only for a pool of items");
    }
    if ((request->key || request->key_size) && (request->among || request->among_count)) {
        return anp_refuse(error, "request.key and request.among cannot both be set");
    }
    if (!request->leases != !request->count || request->count > MOST_ITEMS) {
        anp_say(error, "request.leases goes with a request.count from 1 to %d", MOST_ITEMS);
        return ANYPOOL_INVALID_ARGUMENT;
    }
    return ANYPOOL_OK;
}

anypool_status anp_copy_choice(const anp_c_host *host, const anypool_request *request,
                               anp_choice **choice, anypool_error *error)
{
    bool has_key = request->key || request->key_size;
    const anypool_item only = {request->key, request->key_size, NULL};
    const anypool_item *among = has_key ? &only : request->among;
    size_t among_count = has_key ? 1 : request->among_count;
    size_t prefer_count = request->prefer != NULL;
    uint64_t size = sizeof(anp_choice);
    const anp_core *core = host->core;
    if (check_choice(host, request, error) != ANYPOOL_OK ||
        measure(core, "among", among, among_count, &size, error) != ANYPOOL_OK ||
        measure(core, "avoid", request->avoid, request->avoid_count, &size, error) != ANYPOOL_OK ||
        measure(core, "prefer", request->prefer, prefer_count, &size, error) != ANYPOOL_OK) {
        return ANYPOOL_INVALID_ARGUMENT;
    }
    for (size_t i = 0; i < request->count; i++) {
        request->leases[i] = (anypool_lease){0};
    }
    char *end;
    *choice = allocate(size, &end);
    if (!*choice) {
        return anp_lack_memory(error);
    }
    anp_key_name *names = (anp_key_name *)(*choice + 1);
    anp_key_name *avoid = copy_items(names, among, among_count, &end);
    anp_key_name *prefer = copy_items(avoid, request->avoid, request->avoid_count, &end);
    copy_items(prefer, request->prefer, prefer_count, &end);
    **choice = (anp_choice){
        .among = among ? names : NULL,
        .avoid = avoid,
        .among_count = (uint32_t)among_count,
        .avoid_count = (uint32_t)request->avoid_count,
        .prefer = request->prefer ? prefer : NULL,
        .count = (uint32_t)request->count,
        .leases = request->leases,
    };
    return ANYPOOL_OK;
}
