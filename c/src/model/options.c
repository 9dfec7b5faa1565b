/* Checks the options and works out their defaults. */
#include "model.h"

#define LONGEST_AUTO_INTERVAL (60 * ANP_SECOND)
#define SHORTEST_AUTO_INTERVAL (10 * ANP_MILLISECOND)
#define RESOURCES_PER_ITEM 8
#define ALL_INLINE (ANYPOOL_INLINE_CREATE | ANYPOOL_INLINE_VALIDATE | ANYPOOL_INLINE_DESTROY)

static const anypool_options defaults = ANYPOOL_OPTIONS_INIT;

/* A max_weight of ANYPOOL_NEVER means that there is none. */
static bool max_weight_is_valid(int64_t max_weight, anp_host_options host, anypool_error *error)
{
    bool given = max_weight != ANYPOOL_NEVER;
    if (given != anp_host_has(host, ANP_HAS_WEIGHTS)) {
        anp_say(error, "max_weight and %s must be set together",
                anp_host_has(host, ANP_HAS_DURATION_TYPE) ? "weight" : "factory.weigh");
    } else if (given && !anp_host_has(host, ANP_HAS_KEYS)) {
        anp_say(error, "max_weight is only for a keyed pool");
    } else if (given && (max_weight < 1 || max_weight > ANP_MAX_WEIGHT)) {
        anp_say(error, "max_weight must be from 1 to 10^18, not %lld", (long long)max_weight);
    } else {
        return true;
    }
    return false;
}

bool anp_sizes_are_valid(anp_sizes sizes, anp_host_options host, anypool_error *error)
{
    int64_t min_idle = sizes.min_idle;
    int64_t max_size = sizes.max_size;
    if (min_idle != 0 && anp_host_has(host, ANP_HAS_KEYS)) {
        anp_say(error,
                anp_host_has(host, ANP_HAS_ITEMS)
                    ? "min_idle is for each item, so change it with set_key_limits, not resize"
                    : "min_idle is not for a keyed pool, which could not tell what keys to fill");
        return false;
    }
    if (max_size < 1 || max_size > ANP_MAX_SIZE) {
        anp_say(error, "max_size must be from 1 to %d, not %lld", ANP_MAX_SIZE,
                (long long)max_size);
        return false;
    }
    if (min_idle < 0 || min_idle > max_size) {
        anp_say(error, "min_idle must be from 0 to max_size (%lld), not %lld", (long long)max_size,
                (long long)min_idle);
        return false;
    }
    return max_weight_is_valid(sizes.max_weight, host, error);
}

/* What follows the name of a duration in this host's options. */
static const char *duration_suffix(anp_host_options host)
{
    return anp_host_has(host, ANP_HAS_DURATION_TYPE) ? "" : "_ms";
}

typedef enum { ZERO_OR_MORE, MORE_THAN_ZERO } range;

/* Replaces ANYPOOL_DEFAULT in 'value', and checks any other number. */
static bool resolve(const char *name, const char *suffix, int64_t *value, int64_t fallback,
                    range allowed, anypool_error *error)
{
    if (*value == ANYPOOL_DEFAULT) {
        *value = fallback;
    }
    if (*value < 0 || (*value == 0 && allowed == MORE_THAN_ZERO)) {
        anp_say(error, "%s%s must be %s", name, suffix,
                allowed == MORE_THAN_ZERO ? "more than zero" : "zero or more");
        return false;
    }
    return true;
}

static bool resolve_all(anypool_options *options, const char *suffix, anypool_error *error)
{
#define COUNT(name, allowed) resolve(#name, "", &options->name, defaults.name, allowed, error)
#define DURATION(name, allowed)                                                                    \
    resolve(#name, suffix, &options->name##_ms, defaults.name##_ms, allowed, error)
    return DURATION(acquire_timeout, ZERO_OR_MORE) && COUNT(max_waiters, ZERO_OR_MORE) &&
           DURATION(idle_timeout, ZERO_OR_MORE) && DURATION(hard_idle_timeout, MORE_THAN_ZERO) &&
           DURATION(keepalive_interval, MORE_THAN_ZERO) && DURATION(validate_after, ZERO_OR_MORE) &&
           DURATION(max_lifetime, MORE_THAN_ZERO) && COUNT(max_uses, MORE_THAN_ZERO) &&
           COUNT(max_creating, MORE_THAN_ZERO) && DURATION(max_backoff, MORE_THAN_ZERO) &&
           DURATION(callback_timeout, MORE_THAN_ZERO) && DURATION(leak_timeout, MORE_THAN_ZERO) &&
           COUNT(max_shares, MORE_THAN_ZERO) && COUNT(max_per_key, MORE_THAN_ZERO);
#undef COUNT
#undef DURATION
}

/* For the options that count extra resources, and so cannot be unlimited. */
static bool resolve_extra(const char *name, int64_t *value, anypool_error *error)
{
    *value = *value == ANYPOOL_DEFAULT ? 0 : *value;
    if (*value < 0 || *value > ANP_MAX_SIZE) {
        anp_say(error, "%s must be from 0 to %d, not %lld", name, ANP_MAX_SIZE, (long long)*value);
        return false;
    }
    return true;
}

static bool resolve_tenure(anypool_options *options, anp_host_options host, anypool_error *error)
{
    int64_t *tenure_ms = &options->tenure_ms;
    if (*tenure_ms == ANYPOOL_DEFAULT) {
        *tenure_ms = anp_host_has(host, ANP_HAS_WEIGHTS) ||
                             (options->global_cap && !anp_host_has(host, ANP_HAS_NO_CREATE))
                         ? ANYPOOL_AUTO
                         : 0;
    }
    if (*tenure_ms != 0 && !anp_host_has(host, ANP_HAS_KEYS) && !options->global_cap) {
        anp_say(error, "tenure%s is only for a keyed pool, or one with a global_cap",
                duration_suffix(host));
    } else if (*tenure_ms != ANYPOOL_AUTO && (*tenure_ms < 0 || *tenure_ms == ANYPOOL_NEVER)) {
        anp_say(error, "tenure%s must be zero or more, and finite", duration_suffix(host));
    } else {
        return true;
    }
    return false;
}

static bool are_consistent(const anypool_options *options, anp_host_options host,
                           anypool_error *error)
{
    int64_t fail_fast = options->fail_fast;
    if (options->name && !options->name[0]) {
        anp_say(error, "name must not be empty");
    } else if (fail_fast != 0 && fail_fast != 1 && fail_fast != ANYPOOL_DEFAULT) {
        anp_say(error, "fail_fast must be true, false or ANYPOOL_DEFAULT");
    } else if (options->keepalive_interval_ms != ANYPOOL_NEVER &&
               !anp_host_has(host, ANP_HAS_VALIDATE)) {
        anp_say(error, "keepalive_interval%s needs a validate callback", duration_suffix(host));
    } else if (options->max_per_key != ANYPOOL_NEVER && !anp_host_has(host, ANP_HAS_KEYS)) {
        anp_say(error, "max_per_key is only for a keyed pool");
    } else if (options->global_cap && options->global_cap->per_key &&
               !anp_host_has(host, ANP_HAS_KEYS)) {
        anp_say(error, "a global_cap with per_key is only for a keyed pool");
    } else if ((uint64_t)options->inline_callbacks > ALL_INLINE) {
        anp_say(error, "inline_callbacks must be a sum of ANYPOOL_INLINE_ flags");
    } else if (options->spread != 0 && options->spread != 1) {
        anp_say(error, "spread must be true or false");
    } else if (options->spread && options->spares && options->max_shares > 1) {
        anp_say(error, "spread cannot be used with both spares and max_shares: each new borrower "
                       "would take a spare, and so cause a create");
    } else {
        return true;
    }
    return false;
}

/* In a pool of items, spread and min_idle are about the items, so they are taken out of 'options'.
 */
static bool resolve_items(anypool_options *options, anp_host_options host,
                          anp_feature_options *features, anypool_error *error)
{
    bool creates = !anp_host_has(host, ANP_HAS_NO_CREATE);
    if (options->max_per_key == ANYPOOL_DEFAULT) {
        options->max_per_key = creates ? RESOURCES_PER_ITEM : 1;
    }
    if (!creates && options->max_per_key != 1) {
        anp_say(error, "max_per_key needs a create: to lend an item to several borrowers at once, "
                       "set max_shares");
    } else if (!creates && options->max_surge > 0) {
        anp_say(error, "max_surge needs a create, since an item itself is never replaced");
    } else if (options->max_per_key > 0 && options->min_idle > options->max_per_key) {
        anp_say(error,
                "min_idle is for each item, so it must be at most max_per_key (%lld), not %u",
                (long long)options->max_per_key, options->min_idle);
    } else {
        features->spreads_items = options->spread != 0;
        features->item_floor = options->min_idle;
        options->spread = options->spread == 1 ? 0 : options->spread;
        options->min_idle = 0;
        return true;
    }
    return false;
}

static int64_t eviction_interval(const anp_config *config, int64_t given_ms)
{
    if (given_ms != ANYPOOL_DEFAULT) {
        return given_ms > 0 ? anp_from_ms(given_ms) : ANP_SECOND; /* as in Druid */
    }
    int64_t shortest = anp_min(config->idle_timeout, config->hard_idle_timeout);
    shortest = anp_min(shortest, anp_min(config->keepalive_interval, config->max_lifetime));
    shortest = anp_min(shortest, config->leak_timeout);
    return anp_max(anp_min(shortest / 4, LONGEST_AUTO_INTERVAL), SHORTEST_AUTO_INTERVAL);
}

bool anp_configure(anp_config *config, const anypool_options *options, anp_host_options host,
                   anypool_error *error)
{
    anypool_options resolved = *options;
    anp_feature_options items = {0};
    if (anp_host_has(host, ANP_HAS_ITEMS) && !resolve_items(&resolved, host, &items, error)) {
        return false;
    }
    resolved.spread = resolved.spread == ANYPOOL_DEFAULT ? false : resolved.spread;
    if (resolved.inline_callbacks == ANYPOOL_DEFAULT) {
        resolved.inline_callbacks = 0;
    }
    bool auto_callback_timeout = resolved.callback_timeout_ms == ANYPOOL_DEFAULT ||
                                 resolved.callback_timeout_ms == ANYPOOL_AUTO;
    if (auto_callback_timeout) {
        resolved.callback_timeout_ms = ANYPOOL_NEVER;
    }
    anp_sizes sizes = {resolved.min_idle, resolved.max_size, resolved.max_weight};
    sizes.max_weight = sizes.max_weight == ANYPOOL_DEFAULT ? ANYPOOL_NEVER : sizes.max_weight;
    if (!anp_sizes_are_valid(sizes, host, error) || !resolve_tenure(&resolved, host, error) ||
        !resolve_all(&resolved, duration_suffix(host), error) ||
        !(resolved.spares == ANYPOOL_AUTO || resolve_extra("spares", &resolved.spares, error)) ||
        !resolve_extra("max_surge", &resolved.max_surge, error) ||
        !are_consistent(&resolved, host, error)) {
        return false;
    }
    /* No more leases than this can exist, and the limit keeps sums far from overflow. */
    int64_t max_shares = anp_min(resolved.max_shares, (int64_t)ANP_GENERATION);
    *config = (anp_config){
        .max_per_key = anp_min(resolved.max_per_key, ANP_MAX_SIZE),
        .waiters_per_resource = anp_min(max_shares, resolved.max_uses),
        .spread = resolved.spread,
        .limits_copies = anp_host_has(host, ANP_HAS_WEIGHTS) ||
                         (resolved.tenure_ms && anp_host_has(host, ANP_HAS_KEYS)),
        .inline_callbacks = (unsigned)resolved.inline_callbacks,
        .min_idle = resolved.min_idle,
        .max_size = resolved.max_size,
        .max_waiters = resolved.max_waiters,
        .max_uses = resolved.max_uses,
        .max_creating = resolved.max_creating,
        .fail_fast = resolved.fail_fast,
        .acquire_timeout_ms = resolved.acquire_timeout_ms,
        .idle_timeout = anp_from_ms(resolved.idle_timeout_ms),
        .hard_idle_timeout = anp_from_ms(resolved.hard_idle_timeout_ms),
        .keepalive_interval = anp_from_ms(resolved.keepalive_interval_ms),
        .validate_after = anp_from_ms(resolved.validate_after_ms),
        .max_lifetime = anp_from_ms(resolved.max_lifetime_ms),
        .max_backoff = anp_from_ms(resolved.max_backoff_ms),
        .callback_timeout = anp_from_ms(resolved.callback_timeout_ms),
        .auto_callback_timeout = auto_callback_timeout,
        .leak_timeout = anp_from_ms(resolved.leak_timeout_ms),
        .clock = resolved.clock,
        .host = host,
    };
    config->features = (anp_feature_options){
        .max_shares = max_shares,
        .max_surge = resolved.max_surge,
        .spares = resolved.spares,
        .tenure =
            resolved.tenure_ms == ANYPOOL_AUTO ? ANYPOOL_AUTO : anp_from_ms(resolved.tenure_ms),
        .max_weight = anp_host_has(host, ANP_HAS_WEIGHTS) ? sizes.max_weight : 0,
        .global_cap = resolved.global_cap,
        .spreads_items = items.spreads_items,
        .item_floor = items.item_floor,
    };
    if (anp_host_has(host, ANP_HAS_NO_CREATE)) {
        config->inline_callbacks &= ~(unsigned)ANYPOOL_INLINE_CREATE;
        /* An item that was evicted would come back as new, and so be lent with no check. */
        config->idle_timeout = config->hard_idle_timeout = ANYPOOL_NEVER;
    }
    config->eviction_interval = eviction_interval(config, resolved.eviction_interval_ms);
    return true;
}
