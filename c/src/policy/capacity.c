/* What the caps, the floors and the budget allow. No other file compares a count with a cap. */
#include "policy.h"

int64_t anp_own_cap(const anp_core *core, const anp_key *key)
{
    return key->cap ? key->cap : core->config.max_per_key;
}

uint32_t anp_key_cap(const anp_core *core, const anp_key *key)
{
    return (uint32_t)anp_min(anp_own_cap(core, key), core->config.max_size);
}

int64_t anp_most_resources(const anp_core *core, const anp_key *key)
{
    int64_t most = core->config.max_size - core->floors.places;
    if (key->weight) {
        most = anp_min(most, (core->config.max_weight - core->floors.weight) / key->weight);
    }
    return key->floor + most;
}

bool anp_floors_fit_sizes(const anp_core *core, anp_sizes sizes, anypool_error *error)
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

bool anp_key_limits_fit(const anp_core *core, const anp_key *key, int64_t floor, int64_t cap,
                        anypool_error *error)
{
    if (floor < 0 || floor > cap) {
        anp_say(error, "min_idle must be from 0 to the key's cap (%lld), not %lld", (long long)cap,
                (long long)floor);
    } else if (floor > anp_most_resources(core, key)) {
        bool for_places = floor - key->floor > core->config.max_size - core->floors.places;
        anp_say(error,
                "min_idle is %lld, but %s has room for only %lld beside other keys' min_idle",
                (long long)floor, for_places ? "max_size" : "max_weight",
                (long long)anp_most_resources(core, key));
    } else {
        return true;
    }
    return false;
}

bool anp_weight_fits(const anp_core *core, int64_t weight, int64_t limit, anypool_error *error)
{
    if (anp_is_weighted(core) && (weight < 1 || weight > limit)) {
        anp_say(error, "%sthe key's weight must be from 1 to max_weight (%lld), not %lld%s",
                core->label, (long long)core->config.max_weight, (long long)weight,
                weight == INT64_MAX ? " or more" : "");
        return false;
    }
    return true;
}

static bool counts_on_slow_destroys(const anp_core *core)
{
    return core->now < core->weights.slow_counts_until;
}

int64_t anp_stuck_weight(const anp_core *core)
{
    return core->weights.written_off + (counts_on_slow_destroys(core) ? 0 : core->weights.slow);
}

/* The stuck calls may be those that were to fill the floors, so the two are not added up. */
int64_t anp_weight_beside(const anp_core *core, const anp_key *key)
{
    bool fills_floor = anp_existing_or_creating(&key->counts) < key->floor;
    int64_t floors = core->floors.weight - (fills_floor ? key->weight : 0);
    return core->config.max_weight - anp_max(floors, core->weights.stuck) - key->weight;
}

int64_t anp_excess_places(const anp_core *core)
{
    const anp_counts *counts = &core->counts;
    return (int64_t)anp_existing_or_creating(counts) - counts->roles[ANP_ROLE_DRAINING] -
           core->config.max_size;
}

anp_room anp_excess(const anp_core *core)
{
    return (anp_room){anp_excess_places(core), core->weights.staying - core->config.max_weight};
}

bool anp_key_exceeds_cap(const anp_core *core, const anp_key *key)
{
    return anp_existing_or_creating(&key->counts) - anp_leaving(&key->counts) >
           anp_own_cap(core, key);
}

/* These leave out the room that is reserved for floors, and may be negative. */
static int64_t free_places(const anp_core *core)
{
    return (int64_t)core->config.max_size - anp_places_taken(&core->counts) -
           core->demand.reserved.places;
}

static int64_t free_weight(const anp_core *core)
{
    return core->config.max_weight - core->weights.total - core->demand.reserved.weight;
}

bool anp_key_is_full(const anp_core *core, const anp_key *key)
{
    return anp_existing_or_creating(&key->counts) >= anp_key_cap(core, key);
}

bool anp_exceeds_cap(const anp_core *core, uint32_t resources)
{
    return resources > core->config.max_size;
}

int64_t anp_key_free_places(const anp_core *core, const anp_key *key)
{
    return anp_own_cap(core, key) - anp_places_taken(&key->counts);
}

int64_t anp_key_coming_places(const anp_core *core, const anp_key *key)
{
    return anp_key_free_places(core, key) + key->counts.freeing;
}

static int64_t coming_places(const anp_core *core)
{
    return free_places(core) + core->counts.freeing;
}

static int64_t coming_weight(const anp_core *core)
{
    return free_weight(core) + core->weights.freeing +
           (counts_on_slow_destroys(core) ? core->weights.slow : 0);
}

anp_key *anp_next_in_line(const anp_core *core)
{
    return ANP_CONTAINER(core->wanting.first, anp_key, wanting_node);
}

int64_t anp_places_short(const anp_core *core)
{
    if (core->sole_key || core->demand.creates == 0 || anp_is_weighted(core)) {
        return 0;
    }
    return core->demand.creates - coming_places(core);
}

anp_room anp_shortfall(const anp_core *core)
{
    if (!anp_is_weighted(core) || core->demand.creates == 0) {
        return (anp_room){.places = anp_places_short(core)};
    }
    const anp_counts *counts = &core->counts;
    int64_t places = counts_on_slow_destroys(core)
                         ? free_places(core) + anp_destroying(counts) - counts->surge_going
                         : coming_places(core);
    return (anp_room){1 - places, anp_next_in_line(core)->weight - coming_weight(core)};
}

bool anp_has_weight_to_spare(const anp_core *core, const anp_key *key)
{
    bool wanted = core->demand.creates > 0 && anp_shortfall(core).weight + key->weight > 0;
    return !key->weight || (free_weight(core) >= key->weight && !wanted);
}

static bool is_refused(const anp_core *core, const anp_key *key)
{
    return !anp_has_permit(core, key) && key->permits->orders.none_left;
}

bool anp_has_coming_weight(const anp_core *core, const anp_key *key)
{
    return coming_weight(core) >= key->weight;
}

/* The key's own demand is left out: a resource destroyed for that would only be created again. */
int64_t anp_places_owed(const anp_core *core, const anp_key *key)
{
    int64_t owed = anp_places_short(core) - key->demand.creates;
    bool outranked = owed > 0 && anp_next_in_line(core) != key &&
                     core->wanting.first->order < anp_turn_of(anp_first_waiter(key));
    return outranked ? owed : 0;
}

bool anp_key_has_free_place(const anp_core *core, const anp_key *key)
{
    return free_places(core) > 0 && anp_key_free_places(core, key) > 0;
}

bool anp_key_has_coming_place(const anp_core *core, const anp_key *key)
{
    return coming_places(core) > 0 && anp_key_coming_places(core, key) > 0;
}

bool anp_has_unwanted_place(const anp_core *core, const anp_key *key)
{
    return anp_key_has_free_place(core, key) &&
           coming_places(core) > core->demand.creates - key->demand.creates;
}

/* It takes nothing from another key, and leaves others about as many places as it has taken. */
bool anp_has_room_to_create_again(const anp_core *core, const anp_key *key)
{
    return anp_has_unwanted_place(core, key) && anp_has_weight_to_spare(core, key) &&
           !is_refused(core, key) &&
           (core->sole_key || free_places(core) >= key->counts.states[ANP_CREATING]);
}

/* If a spare took the last place while another key's creates fail, each of that key's retries would
 * have a resource destroyed to make room. With weights, that key may need all that is free. */
bool anp_has_place_for(const anp_core *core, const anp_key *key)
{
    bool leave_one = key->demand.creates == 0 && core->failing.count > (key->backoff.delay != 0) &&
                     core->now < core->retries_until;
    return free_places(core) > leave_one && free_weight(core) >= key->weight &&
           !(leave_one && key->weight);
}

/* Even with fail_open, nothing is created beside rows that can be seen but not understood. */
bool anp_has_permit(const anp_core *core, const anp_key *key)
{
    const anp_permits *all = core->permits;
    return !all || key->permits->unused > 0 ||
           (core->config.global_cap->fail_open &&
            (all->status == ANP_STORE_UNREACHABLE || all->status == ANP_STORE_UNUSABLE));
}

int64_t anp_room_for_permits(const anp_core *core)
{
    return anp_max(coming_places(core) + core->demand.reserved.places, 0);
}

/* A refresh needs successors even without max_surge, and then builds one at a time. */
bool anp_may_add_successor(const anp_core *core)
{
    const anp_succession *succession = &core->succession;
    return (int64_t)succession->pairs - succession->standby.count <
           anp_max(core->config.max_surge, 1);
}

bool anp_may_surge(const anp_core *core)
{
    return anp_surge(&core->counts) < core->config.max_surge;
}

/* A seated resource counts as idle, since it can come back without the lock. */
bool anp_has_enough_idle(const anp_core *core)
{
    uint32_t max_idle = core->config.host.max_idle;
    return !core->waiters.first &&
           anp_existing(&core->counts) - core->counts.states[ANP_LENT] >=
               anp_max(anp_max(max_idle, core->config.min_idle), core->spares_target);
}

static int64_t idle_that_may_give_way(const anp_core *core)
{
    return core->offers.total.places;
}

/* An idle resource of another key would give way, unless copies are limited. */
bool anp_key_can_grow(const anp_core *core, const anp_key *key)
{
    bool can_evict = !anp_limits_copies(core) && idle_that_may_give_way(core) > key->idle.count;
    return anp_key_coming_places(core, key) > 0 && anp_has_weight_to_spare(core, key) &&
           !is_refused(core, key) && (coming_places(core) > 0 || can_evict);
}

/* A written-off resource stays outside the cap until its destroy has ended, and at most max_size
 * may be. Past that, a stuck call keeps its place. Otherwise a backend that answers nothing could
 * use up every thread, or be left with any number of sessions. */
bool anp_may_write_off(const anp_core *core, const anp_slot *slot)
{
    uint32_t outside = core->counts.states[ANP_WRITTEN_OFF] + core->counts.outside_cap;
    return slot->outside_cap || outside < core->config.max_size;
}

/* A waiter for whom there is a place, or soon will be, is not queueing for a full pool. */
bool anp_queue_overflows(const anp_core *core, const anp_key *key)
{
    const anp_demand *all = &core->demand;
    /* Other keys' idle resources give way, and so will their spares that are being created. */
    int64_t giving_way = core->sole_key ? 0 : idle_that_may_give_way(core);
    if (core->config.spares) {
        giving_way += core->counts.roles[ANP_ROLE_UNASSIGNED_CREATE] -
                      key->counts.roles[ANP_ROLE_UNASSIGNED_CREATE];
    }
    int64_t spoken_for = core->counts.roles[ANP_ROLE_INLINE_DESTROY];
    int64_t places = anp_max(coming_places(core) + giving_way - spoken_for, 0);
    if (anp_is_weighted(core)) {
        places = anp_min(places, core->offers.claim.turn == ANYPOOL_NEVER ? all->creates : 0);
    }
    /* Keys cannot share a resource, so each missing place leaves at least one waiter out. */
    int64_t left_out = all->waiters_with_room - (places * core->config.waiters_per_resource);
    left_out = anp_max(anp_max(left_out, all->room - places), 0);
    bool queueing =
        key->demand.waiters_without_room > 0 || (key->demand.waiters_with_room > 0 && left_out > 0);
    return queueing && all->waiters_without_room + left_out > core->config.max_waiters;
}
