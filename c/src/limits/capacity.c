/* Whether there is room for a resource: a place, its weight, and admission. */
#include "capacity.h"

uint32_t anp_key_cap(const anp_core *core, const anp_key *key)
{
    return (uint32_t)anp_min(anp_own_cap(core, key), core->config.max_size);
}

bool anp_key_is_full(const anp_core *core, const anp_key *key)
{
    return anp_existing_or_creating(&key->counts) >= anp_key_cap(core, key);
}

bool anp_exceeds_max_size(const anp_core *core, uint32_t resources)
{
    return resources > core->config.max_size;
}

anp_room anp_excess(const anp_core *core)
{
    const anp_counts *counts = &core->counts;
    int64_t staying = (int64_t)anp_existing_or_creating(counts) - counts->roles[ANP_ROLE_DRAINING];
    return (anp_room){staying - core->config.max_size,
                      core->features.weights.staying - anp_options_of(core)->max_weight};
}

int64_t anp_free_places(const anp_core *core, anp_when when)
{
    return (int64_t)core->config.max_size - anp_places_taken(&core->counts) -
           core->demand.reserved.places + (when == ANP_SOON ? core->counts.places[ANP_FREEING] : 0);
}

anp_room anp_free_room(const anp_core *core)
{
    return (anp_room){anp_free_places(core, ANP_NOW), anp_free_weight(core)};
}

int64_t anp_key_free_places(const anp_core *core, const anp_key *key, anp_when when)
{
    /* A call that was written off still has the resource, and no other can be made. */
    uint32_t stuck = anp_has(core, ANP_HAS_NO_CREATE) ? key->counts.states[ANP_WRITTEN_OFF] : 0;
    return anp_own_cap(core, key) - anp_places_taken(&key->counts) - stuck +
           (when == ANP_SOON ? key->counts.places[ANP_FREEING] : 0);
}

bool anp_has_place(const anp_core *core, const anp_key *key, anp_when when)
{
    return anp_free_places(core, when) > 0 && anp_key_free_places(core, key, when) > 0;
}

bool anp_has_unwanted_place(const anp_core *core, const anp_key *key)
{
    return anp_has_place(core, key, ANP_NOW) &&
           anp_free_places(core, ANP_SOON) > core->demand.creates - key->demand.creates;
}

/* Weight that is free now does not count if a waiter needs it. */
static bool has_weight_for(const anp_core *core, int64_t weight, anp_when when)
{
    if (when == ANP_SOON) {
        return anp_coming_weight(core) >= weight;
    }
    bool wanted = core->demand.creates > 0 && anp_shortfall(core).weight + weight > 0;
    return !weight || (anp_free_weight(core) >= weight && !wanted);
}

bool anp_fits_own_limits(const anp_core *core, const anp_key *key)
{
    return has_weight_for(core, key->room.weight, ANP_NOW) && anp_has_unwanted_place(core, key);
}

anp_fit anp_fit_of(const anp_core *core, const anp_key *key, anp_when when)
{
    /* The end of one of the key's own destroys may get it admitted. */
    bool may_change = when == ANP_SOON && key->counts.states[ANP_DESTROYING] > 0;
    if ((anp_admission_of(core, key) == ANP_REFUSED && !may_change) ||
        !has_weight_for(core, key->room.weight, when)) {
        return ANP_DOES_NOT_FIT;
    }
    return anp_has_place(core, key, when) ? ANP_FITS : ANP_LACKS_ONLY_A_PLACE;
}

/* An optional create leaves one place for another key whose creates are failing, or each of that
 * key's retries would have a resource destroyed. With weights, it leaves all the free room. */
bool anp_has_room_for(const anp_core *core, const anp_key *key)
{
    bool leave_one = key->demand.creates == 0 && core->failing.count > (key->backoff.delay != 0) &&
                     core->now < core->retries_until;
    return anp_free_places(core, ANP_NOW) > leave_one &&
           anp_free_weight(core) >= key->room.weight && !(leave_one && key->room.weight);
}

/* With weights the limit covers all keys, since a create may need more room than its result. */
bool anp_may_start_create(const anp_core *core)
{
    return !anp_options_of(core)->max_weight ||
           core->counts.states[ANP_CREATING] < core->config.max_creating;
}

bool anp_is_blocked(const anp_core *core, const anp_key *key)
{
    return core->features.weights.stuck && anp_weight_beside(core, key) < 0;
}

/* With weights it is 0, since a place alone may be no use. */
static int64_t places_short(const anp_core *core)
{
    if (core->sole_key || core->demand.creates == 0 || anp_options_of(core)->max_weight) {
        return 0;
    }
    return core->demand.creates - anp_free_places(core, ANP_SOON);
}

/* With weights, it is only for one create of the key that is next in line. */
anp_room anp_shortfall(const anp_core *core)
{
    if (!anp_options_of(core)->max_weight || core->demand.creates == 0) {
        return (anp_room){.places = places_short(core)};
    }
    int64_t places = anp_counts_on_slow_destroys(core)
                         ? anp_free_places(core, ANP_NOW) + anp_places_in_destroys(&core->counts)
                         : anp_free_places(core, ANP_SOON);
    return (anp_room){1 - places, anp_next_in_line(core)->room.weight - anp_coming_weight(core)};
}

/* The key's own demand is left out: a resource destroyed for that would only be created again. */
int64_t anp_places_owed(const anp_core *core, const anp_key *key)
{
    int64_t owed = places_short(core) - key->demand.creates;
    bool outranked = owed > 0 && anp_next_in_line(core) != key &&
                     core->line.first->order < anp_turn_of(anp_first_waiter(key));
    return outranked ? owed : 0;
}

/* An idle resource of another key would give way, unless copies are limited. */
bool anp_key_can_grow(const anp_core *core, const anp_key *key)
{
    bool can_evict = !core->config.limits_copies && core->offers.total.places > key->idle.count;
    return anp_key_free_places(core, key, ANP_SOON) > 0 &&
           anp_fit_of(core, key, ANP_NOW) != ANP_DOES_NOT_FIT &&
           (anp_free_places(core, ANP_SOON) > 0 || can_evict);
}

/* Floors come first, then waiters, then optional creates. Among those, a key whose creates fail
 * goes first, since the others leave it a place. Keys with no waiter otherwise go by weight, so
 * that one that does not fit holds up none that would. */
int64_t anp_order_in_line(const anp_core *core, const anp_key *key, int64_t turn)
{
    if (key->demand.creates == 0) {
        return ANP_LAST_TURN + (key->backoff.delay ? 0 : 1 + key->room.weight);
    }
    return anp_existing_or_creating(&key->counts) < anp_floor_of(core, key)
               ? ANP_FIRST_TURN + key->room.weight
               : anp_min(turn, ANP_LAST_TURN);
}

/* A waiter for whom there is a place, or soon will be, is not queueing for a full pool. */
bool anp_queue_overflows(const anp_core *core, const anp_key *key)
{
    const anp_demand *all = &core->demand;
    /* Other keys' idle resources give way, and so will their spares that are being created. */
    int64_t giving_way = core->sole_key ? 0 : core->offers.total.places;
    if (anp_options_of(core)->spares) {
        giving_way += core->counts.roles[ANP_ROLE_UNASSIGNED_CREATE] -
                      key->counts.roles[ANP_ROLE_UNASSIGNED_CREATE];
    }
    int64_t promised = core->counts.roles[ANP_ROLE_INLINE_DESTROY];
    int64_t places = anp_max(anp_free_places(core, ANP_SOON) + giving_way - promised, 0);
    if (anp_options_of(core)->max_weight) {
        places = anp_min(
            places, core->features.weights.reservation.exists ? 0 : all->creates + all->held_back);
    }
    /* A resource serves only one key, so each missing place leaves at least one waiter out. */
    int64_t left_out = all->waiters_with_room - (places * core->config.waiters_per_resource);
    left_out = anp_max(anp_max(left_out, all->for_waiters - places), 0);
    bool queueing =
        key->demand.waiters_without_room > 0 || (key->demand.waiters_with_room > 0 && left_out > 0);
    return queueing && all->waiters_without_room + left_out > core->config.max_waiters;
}
