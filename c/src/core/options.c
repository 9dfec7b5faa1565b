/* Checks the options and works out their defaults. */
#include "core.h"
#include "text.h"

#define LONGEST_AUTO_INTERVAL (60 * ANP_SECOND)
#define SHORTEST_AUTO_INTERVAL (10 * ANP_MILLISECOND)

static const anypool_options defaults = ANYPOOL_OPTIONS_INIT;

void anp_options_init(anypool_options *options)
{
    *options = defaults;
}

bool anp_sizes_are_valid(int64_t min_idle, int64_t max_size, unsigned traits, anypool_error *error)
{
    if (min_idle != 0 && (traits & (unsigned)ANP_HAS_KEYS)) {
        anp_say(error, "min_idle is not for a keyed pool, which could not tell what keys to fill");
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
    return true;
}

typedef enum { ZERO_OR_MORE, MORE_THAN_ZERO } range;

/* Replaces ANYPOOL_DEFAULT in 'value', and checks the rest. */
static bool settle(const char *name, int64_t *value, int64_t fallback, range allowed,
                   anypool_error *error)
{
    if (*value == ANYPOOL_DEFAULT) {
        *value = fallback;
    }
    if (*value < 0 || (*value == 0 && allowed == MORE_THAN_ZERO)) {
        anp_say(error, "%s must be %s", name,
                allowed == MORE_THAN_ZERO ? "more than zero" : "zero or more");
        return false;
    }
    return true;
}

static bool settle_all(anypool_options *options, anypool_error *error)
{
#define SETTLE(field, allowed) settle(#field, &options->field, defaults.field, allowed, error)
    return SETTLE(acquire_timeout_ms, ZERO_OR_MORE) && SETTLE(max_waiters, ZERO_OR_MORE) &&
           SETTLE(idle_timeout_ms, ZERO_OR_MORE) && SETTLE(hard_idle_timeout_ms, MORE_THAN_ZERO) &&
           SETTLE(keepalive_interval_ms, MORE_THAN_ZERO) &&
           SETTLE(validate_after_ms, ZERO_OR_MORE) && SETTLE(max_lifetime_ms, MORE_THAN_ZERO) &&
           SETTLE(max_uses, MORE_THAN_ZERO) && SETTLE(max_creating, MORE_THAN_ZERO) &&
           SETTLE(max_backoff_ms, MORE_THAN_ZERO) && SETTLE(callback_timeout_ms, MORE_THAN_ZERO) &&
           SETTLE(leak_timeout_ms, MORE_THAN_ZERO) && SETTLE(max_shares, MORE_THAN_ZERO) &&
           SETTLE(max_per_key, MORE_THAN_ZERO);
#undef SETTLE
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

bool anp_configure(anp_config *config, const anypool_options *options, unsigned traits,
                   anypool_error *error)
{
    anypool_options settled = *options;
    if (!anp_sizes_are_valid(settled.min_idle, settled.max_size, traits, error) ||
        !settle_all(&settled, error)) {
        return false;
    }
    if (settled.name && !settled.name[0]) {
        anp_say(error, "name must not be empty");
        return false;
    }
    if (settled.fail_fast != 0 && settled.fail_fast != 1 && settled.fail_fast != ANYPOOL_DEFAULT) {
        anp_say(error, "fail_fast must be true, false or ANYPOOL_DEFAULT");
        return false;
    }
    if (settled.keepalive_interval_ms != ANYPOOL_NEVER && !(traits & (unsigned)ANP_HAS_VALIDATE)) {
        anp_say(error, "keepalive_interval_ms needs a validate callback");
        return false;
    }
    if (settled.max_per_key != ANYPOOL_NEVER && !(traits & (unsigned)ANP_HAS_KEYS)) {
        anp_say(error, "max_per_key is only for a keyed pool");
        return false;
    }
    /* No more leases than this can exist, and it keeps the sums far from overflow. */
    int64_t max_shares = anp_min(settled.max_shares, (int64_t)ANP_GENERATION);
    *config = (anp_config){
        .max_per_key = anp_min(settled.max_per_key, ANP_MAX_SIZE),
        .max_shares = max_shares,
        .borrowers_each = anp_min(max_shares, settled.max_uses),
        .min_idle = settled.min_idle,
        .max_size = settled.max_size,
        .max_waiters = settled.max_waiters,
        .max_uses = settled.max_uses,
        .max_creating = settled.max_creating,
        .fail_fast = settled.fail_fast,
        .acquire_timeout_ms = settled.acquire_timeout_ms,
        .idle_timeout = anp_from_ms(settled.idle_timeout_ms),
        .hard_idle_timeout = anp_from_ms(settled.hard_idle_timeout_ms),
        .keepalive_interval = anp_from_ms(settled.keepalive_interval_ms),
        .validate_after = anp_from_ms(settled.validate_after_ms),
        .max_lifetime = anp_from_ms(settled.max_lifetime_ms),
        .max_backoff = anp_from_ms(settled.max_backoff_ms),
        .callback_timeout = anp_from_ms(settled.callback_timeout_ms),
        .leak_timeout = anp_from_ms(settled.leak_timeout_ms),
        .clock = settled.clock,
        .traits = traits,
    };
    config->eviction_interval = eviction_interval(config, settled.eviction_interval_ms);
    return true;
}
