/* The description of a global cap, which any number of pools may share. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "abi.h"
#include "siphash.h"
#include "store.h"

#define SHORTEST_TTL_MS 100
#define LONGEST_TTL_MS (24 * INT64_C(3600000))

static const anypool_global_cap_options defaults = ANYPOOL_GLOBAL_CAP_OPTIONS_INIT;

static bool count_is_valid(const char *name, int64_t count, anypool_error *error)
{
    if (count < 1 || count > ANP_MAX_PERMITS) {
        anp_say(error, "%s must be from 1 to %d, not %" PRId64, name, ANP_MAX_PERMITS, count);
        return false;
    }
    return true;
}

static bool resolve(anypool_global_cap_options *options, anypool_error *error)
{
    options->ttl_ms = options->ttl_ms == ANYPOOL_DEFAULT ? defaults.ttl_ms : options->ttl_ms;
    options->fail_open = options->fail_open == ANYPOOL_DEFAULT ? false : options->fail_open;
    bool has_per_key = options->per_key != ANYPOOL_NEVER && options->per_key != ANYPOOL_DEFAULT;
    options->per_key = has_per_key ? options->per_key : ANYPOOL_NEVER;
    if (options->directory && options->store) {
        anp_say(error, "directory and store cannot both be set");
    } else if (options->directory && !options->directory[0]) {
        anp_say(error, "the store's directory must not be empty");
    } else if (options->directory && strstr(options->directory, "://")) {
        anp_say(error, "the store's directory must not be a URL: for a server, set store");
    } else if (options->ttl_ms < SHORTEST_TTL_MS || options->ttl_ms > LONGEST_TTL_MS) {
        anp_say(error, "the ttl must be from 100 ms to a day");
    } else if (options->fail_open != 0 && options->fail_open != 1) {
        anp_say(error, "fail_open must be true or false");
    } else {
        return !has_per_key || options->per_key == ANYPOOL_AUTO ||
               count_is_valid("per_key", options->per_key, error);
    }
    return false;
}

static anypool_status locate(anypool_global_cap *cap, const char *directory, const char *hosted,
                             anypool_error *error)
{
    int failure = 0;
    if (hosted || cap->transport) {
        cap->kind = hosted ? ANP_HOSTED_SERVER : ANP_SERVER;
        anp_buffer_print(&cap->address, "%s", hosted ? hosted : cap->transport->address);
    } else if (directory) {
        failure = anp_absolute_path(directory, &cap->address);
    } else {
        cap->is_default_directory = true;
    }
    if (cap->address.failed) {
        return anp_lack_memory(error);
    }
    if (failure) {
        anp_say(error, "cannot find the store's directory from the current one: %s",
                anp_errno_text(failure));
    }
    return failure ? ANYPOOL_INVALID_ARGUMENT : ANYPOOL_OK;
}

static anypool_status describe(anypool_global_cap *cap, const char *name, int64_t limit,
                               anypool_global_cap_options *options, anypool_error *error)
{
    if (!name) {
        return anp_refuse(error, "name must not be NULL");
    }
    if ((limit != ANYPOOL_NEVER && !count_is_valid("limit", limit, error)) ||
        !resolve(options, error)) {
        return ANYPOOL_INVALID_ARGUMENT;
    }
    cap->limit = limit == ANYPOOL_NEVER ? ANP_NO_LIMIT : limit;
    cap->per_key = options->per_key == ANYPOOL_NEVER ? 0 : options->per_key;
    cap->ttl = anp_from_ms(options->ttl_ms);
    cap->fail_open = options->fail_open;
    snprintf(cap->hash, sizeof cap->hash, "%016" PRIx64 "%016" PRIx64,
             anp_siphash((const uint64_t[]){1, 0}, name, strlen(name)),
             anp_siphash((const uint64_t[]){2, 0}, name, strlen(name)));
    snprintf(cap->label, sizeof cap->label, "global cap '%.*s'", anp_fitting_length(name, 80),
             name);
    return ANYPOOL_OK;
}

anypool_status anp_global_cap_open_hosted(const char *name, int64_t limit,
                                          const anypool_global_cap_options *options,
                                          const char *address, anypool_global_cap **cap,
                                          anypool_error *error)
{
    if (cap) {
        *cap = NULL;
    }
    anypool_global_cap_options own = defaults;
    if (options && !anp_copy_shared_fields(&own, options, options->struct_size, sizeof own)) {
        return anp_refuse(
            error, "options.struct_size is not set: start from ANYPOOL_GLOBAL_CAP_OPTIONS_INIT");
    }
    anypool_global_cap *made = cap ? calloc(1, sizeof *made) : NULL;
    if (!made) {
        if (own.store) {
            own.store->free(own.store);
        }
        return cap ? anp_lack_memory(error) : anp_refuse(error, "cap must not be NULL");
    }
    atomic_init(&made->references, 1);
    made->transport = own.store;
    anypool_status status = describe(made, name, limit, &own, error);
    status = status != ANYPOOL_OK ? status : locate(made, own.directory, address, error);
    if (status == ANYPOOL_OK) {
        *cap = made;
    } else {
        anypool_global_cap_free(made);
    }
    return status;
}

anypool_status anypool_global_cap_open(const char *name, int64_t limit,
                                       const anypool_global_cap_options *options,
                                       anypool_global_cap **cap, anypool_error *error)
{
    return anp_global_cap_open_hosted(name, limit, options, NULL, cap, error);
}

anypool_global_cap *anp_global_cap_retain(anypool_global_cap *cap)
{
    if (cap) {
        atomic_fetch_add(&cap->references, 1);
    }
    return cap;
}

void anp_write_store_address(const anypool_global_cap *cap, anp_buffer *address)
{
    if (cap->is_default_directory) {
        anp_runtime_folder(address);
    } else {
        anp_buffer_append(address, cap->address.text, cap->address.size);
    }
}

void anypool_global_cap_free(anypool_global_cap *cap)
{
    if (!cap || atomic_fetch_sub(&cap->references, 1) > 1) {
        return;
    }
    if (cap->transport) {
        cap->transport->free(cap->transport);
    }
    anp_buffer_free(&cap->address);
    free(cap);
}
