/* The limits that can be set while the pool runs: its sizes, and each key's floor and cap. Together
 * the floors must always fit. */
#include "capacity.h"

int64_t anp_most_resources(const anp_core *core, const anp_key *key)
{
    int64_t most = core->config.max_size - core->floors.places;
    if (key->room.weight) {
        int64_t weight = anp_options_of(core)->max_weight - core->floors.weight;
        most = anp_min(most, weight / key->room.weight);
    }
    return key->floor + most;
}

bool anp_floors_fit(const anp_core *core, anp_room floors)
{
    return floors.places <= core->config.max_size &&
           floors.weight <= anp_options_of(core)->max_weight;
}

/* Without this, other keys would take a floor's room during each back-off, and lose it again. */
anp_room anp_room_to_reserve(const anp_key *key, int64_t creates)
{
    int64_t wanted = key->floor - creates;
    return (anp_room){anp_max(wanted - anp_places_taken(&key->counts), 0),
                      anp_max(wanted - key->members.count, 0) * key->room.weight};
}

anp_room anp_room_of_new_key(const anp_core *core, const anp_key_name *name)
{
    return (anp_room){1, anp_options_of(core)->max_weight ? name->weight : 0};
}

void anp_recall_room(const anp_key *key, anp_key_name *name)
{
    name->weight = key ? key->room.weight : 0;
}

bool anp_key_may_enter(const anp_core *core, const anp_key *key, const anp_key_name *name,
                       bool needs_room, anypool_error *error)
{
    int64_t max_weight = anp_options_of(core)->max_weight;
    int64_t weight = key ? key->room.weight : name->weight;
    if (max_weight && (weight < 1 || weight > (needs_room ? max_weight : ANP_MAX_WEIGHT))) {
        anp_say(error, "%sthe key's weight must be from 1 to max_weight (%lld), not %lld%s",
                core->label, (long long)max_weight, (long long)weight,
                weight == INT64_MAX ? " or more" : "");
        return false;
    }
    return true;
}

void anp_touch_unfilled_floors(anp_core *core)
{
    for (anp_link *link = core->floors.places ? core->limited.first : NULL; link;
         link = link->next) {
        anp_key *key = ANP_CONTAINER(link, anp_key, limits_link);
        if (anp_existing(&key->counts) < key->floor) {
            anp_key_touch(core, key);
        }
    }
}

void anp_limits_changed(anp_core *core, bool less_room)
{
    for (anp_link *link = core->sole_key ? NULL : core->waiters.first; link; link = link->next) {
        anp_key_touch(core, anp_ticket_of(link)->key);
    }
    anp_on_limits_changed(core, less_room);
    if (core->features.weights.stuck) {
        anp_touch_unfilled_floors(core); /* one of them may have been blocked, or be so now */
    }
}

bool anp_set_key_limits(anp_core *core, anp_key *key, int64_t floor, int64_t cap,
                        anypool_error *error)
{
    bool has_cap = cap != ANYPOOL_DEFAULT;
    cap = has_cap ? anp_min(cap, ANP_MAX_SIZE) : core->config.max_per_key;
    if (cap < 1) {
        anp_say(error, "max_size must be at least 1, not %lld", (long long)cap);
    } else if (floor < 0 || floor > cap) {
        anp_say(error, "min_idle must be from 0 to the key's cap (%lld), not %lld", (long long)cap,
                (long long)floor);
    } else if (floor > anp_most_resources(core, key)) {
        bool for_places = floor - key->floor > core->config.max_size - core->floors.places;
        anp_say(error,
                "min_idle is %lld, but %s has room for only %lld beside other keys' min_idle",
                (long long)floor, for_places ? "max_size" : "max_weight",
                (long long)anp_most_resources(core, key));
    } else {
        anp_key_set_limits(core, key, (uint32_t)floor, has_cap ? (uint32_t)cap : 0);
        anp_limits_changed(core, false);
        return true;
    }
    return false;
}

static bool floors_fit(const anp_core *core, anp_sizes sizes, anypool_error *error)
{
    if (sizes.max_size < core->floors.places) {
        anp_say(error, "max_size must be at least the sum of the keys' min_idle (%lld), not %lld",
                (long long)core->floors.places, (long long)sizes.max_size);
    } else if (sizes.max_weight < core->floors.weight) {
        anp_say(error, "max_weight must be at least what the keys' min_idle weigh (%lld), not %lld",
                (long long)core->floors.weight, (long long)sizes.max_weight);
    } else {
        return true;
    }
    return false;
}

static int64_t or_else(int64_t given, int64_t fallback)
{
    return given == ANYPOOL_DEFAULT ? fallback : given;
}

bool anp_set_sizes(anp_core *core, anp_sizes sizes, bool *lowered, anypool_error *error)
{
    anp_config *config = &core->config;
    int64_t *max_weight = &config->features.max_weight;
    sizes = (anp_sizes){or_else(sizes.min_idle, config->min_idle),
                        or_else(sizes.max_size, config->max_size),
                        or_else(sizes.max_weight, *max_weight ? *max_weight : ANYPOOL_NEVER)};
    if (!anp_sizes_are_valid(sizes, config->host, error) || !floors_fit(core, sizes, error)) {
        return false;
    }
    bool lighter = sizes.max_weight < *max_weight;
    *lowered = lighter || sizes.max_size < config->max_size;
    config->min_idle = (uint32_t)sizes.min_idle;
    config->max_size = (uint32_t)sizes.max_size;
    *max_weight = *max_weight ? sizes.max_weight : 0;
    bool is_full = anp_existing_or_creating(&core->counts) >= config->max_size;
    anp_limits_changed(core, lighter || (*lowered && is_full));
    return true;
}

void anp_add_room_stats(const anp_core *core, const anp_key *key, anypool_stats *stats)
{
    stats->min_idle = key ? key->floor : core->config.min_idle;
    stats->max_size = key ? anp_key_cap(core, key) : core->config.max_size;
    stats->max_weight = (uint64_t)anp_options_of(core)->max_weight;
    stats->weight =
        (uint64_t)(key ? key->room.weight * key->members.count : core->features.weights.total);
}

void anp_explain_no_room(const anp_core *core, const anp_key *key, anypool_error *reason)
{
    if (core->floors.places == core->config.max_size) {
        anp_say(reason, "the key cannot fit: other keys' min_idle take all of max_size (%u)",
                core->config.max_size);
    } else {
        anp_say(reason,
                "the key cannot fit: it weighs %lld, max_weight is %lld, and other keys' min_idle "
                "take %lld",
                (long long)key->room.weight, (long long)anp_options_of(core)->max_weight,
                (long long)core->floors.weight);
    }
    reason->code = 0;
}

void anp_explain_room_of(const anp_core *core, const anp_key *key, anypool_error *text)
{
    if (key->room.weight) {
        anp_add(text, "; it weighs %lld, and %lld of max_weight %lld is taken",
                (long long)key->room.weight, (long long)core->features.weights.total,
                (long long)anp_options_of(core)->max_weight);
    }
}
