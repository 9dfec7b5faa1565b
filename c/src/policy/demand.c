/* How many resources a key needs to have created. */
#include "policy.h"

/* How many waiters the key's jobs will serve, besides the waiters that are assigned to creates. */
static int64_t served_by_any_job(const anp_core *core, const anp_key *key)
{
    const uint32_t *roles = key->counts.roles;
    int64_t jobs = (int64_t)roles[ANP_ROLE_ASSIGNED_CREATE] + roles[ANP_ROLE_UNASSIGNED_CREATE] +
                   roles[ANP_ROLE_CHECK] + roles[ANP_ROLE_KEEPALIVE];
    int64_t own = (int64_t)roles[ANP_ROLE_INLINE] + roles[ANP_ROLE_INLINE_DESTROY];
    return ((jobs + own) * core->config.waiters_per_resource) - roles[ANP_ROLE_ASSIGNED_CREATE] -
           own;
}

/* Negative if the jobs could serve more waiters than there are. */
static int64_t count_unserved(const anp_core *core, const anp_key *key)
{
    const uint32_t *roles = key->counts.roles;
    return (int64_t)key->waiters.count - roles[ANP_ROLE_ASSIGNED_CREATE] -
           roles[ANP_ROLE_SLOW_CREATE] - served_by_any_job(core, key);
}

bool anp_rechecks_may_serve(const anp_core *core, const anp_key *key)
{
    uint32_t rechecks = key->counts.roles[ANP_ROLE_RECHECK];
    return rechecks > 0 &&
           count_unserved(core, key) <= rechecks * core->config.waiters_per_resource;
}

/* The walk is short: it passes only waiters that a job is serving. */
anp_ticket *anp_oldest_unserved(const anp_core *core, const anp_key *key)
{
    if (count_unserved(core, key) <= 0) {
        return NULL;
    }
    int64_t served = served_by_any_job(core, key);
    anp_ticket *ticket = anp_first_waiter(key);
    while (ticket->waiter.creation || served-- > 0) {
        ticket = ANP_CONTAINER(anp_sorted_next(&ticket->waiter.turn), anp_ticket, waiter.turn);
    }
    return ticket;
}

/* That is when waiting would take longer than a create: by the length of the queue, or because no
 * resource has come free for that long. */
int64_t anp_next_copy_at(const anp_core *core, const anp_key *key)
{
    const anp_ticket *waiter = anp_oldest_unserved(core, key);
    int64_t copies = anp_existing_or_creating(&key->counts) - anp_leaving(&key->counts);
    if (!waiter || copies >= anp_most_resources(core, key)) {
        return ANYPOOL_NEVER;
    }
    if (copies == 0) {
        return core->now;
    }
    if (key->counts.states[ANP_CREATING] > 0) {
        return ANYPOOL_NEVER;
    }
    double wait = (double)key->waiters.count * (double)key->lease_time /
                  (double)(copies * core->config.waiters_per_resource);
    return wait > (double)key->create_time
               ? core->now
               : anp_max(waiter->since, key->freed_at) + key->create_time;
}

/* For how many of the resources that the key's waiters need may other keys' resources give way. */
static int64_t growth(const anp_core *core, const anp_key *key, int64_t needed)
{
    if (anp_limits_copies(core)) {
        return anp_next_copy_at(core, key) <= core->now;
    }
    if (!anp_follows(core, ANP_GROWS_SINGLY)) {
        return needed;
    }
    const uint32_t *roles = key->counts.roles;
    bool growing = roles[ANP_ROLE_ASSIGNED_CREATE] || roles[ANP_ROLE_UNASSIGNED_CREATE] ||
                   (roles[ANP_ROLE_INLINE] && key->counts.states[ANP_CREATING]);
    return !growing && needed > 0;
}

/* A seated resource is no spare, since it can be lent without the lock. */
static int64_t spares_short(const anp_core *core, const anp_key *key)
{
    if (key->spares.target == 0) {
        return 0;
    }
    const uint32_t *states = key->counts.states;
    int64_t unlent = anp_existing_or_creating(&key->counts) - states[ANP_LENT] - states[ANP_SEATED];
    int64_t waiting = anp_waiting_for(key) - key->counts.roles[ANP_ROLE_INLINE_DESTROY];
    return key->spares.target + anp_resources_for(core, waiting) - unlent;
}

static int64_t spares_missing(const anp_core *core, const anp_key *key)
{
    const uint32_t *states = key->counts.states;
    int64_t missing = key->spares.target - states[ANP_IDLE] - states[ANP_VALIDATING];
    return anp_max(anp_min(missing, anp_own_cap(core, key) - anp_existing(&key->counts)), 0);
}

static int64_t more_creates_allowed(const anp_core *core, const anp_key *key)
{
    return core->config.max_creating - key->counts.states[ANP_CREATING];
}

/* With weights the limit covers all keys, since a create may need more room than its result. */
bool anp_may_start_create(const anp_core *core)
{
    return !anp_is_weighted(core) || core->counts.states[ANP_CREATING] < core->config.max_creating;
}

bool anp_may_create_again(const anp_core *core, const anp_key *key)
{
    return more_creates_allowed(core, key) > 0 && anp_may_start_create(core) &&
           anp_has_room_to_create_again(core, key);
}

/* One of the two floors is always 0, since only a pool without keys has min_idle. */
static int64_t refill_of(const anp_core *core, const anp_key *key)
{
    return (int64_t)core->config.min_idle + key->floor - anp_existing_or_creating(&key->counts);
}

/* Without a cap, a caller who cannot wait still sets a create going. This does the same with one.
 */
static bool wants_one_for_later(const anp_core *core, const anp_key *key)
{
    return key->permits && core->now < key->permits->wanted_until;
}

bool anp_is_content(const anp_core *core, const anp_key *key)
{
    return (!key->waiters.first || count_unserved(core, key) <= 0) && !key->floor &&
           !key->spares.target && !key->owes_create_until &&
           anp_existing(&key->counts) >= core->config.min_idle && !wants_one_for_later(core, key);
}

anp_demand anp_demand_of(const anp_core *core, const anp_key *key)
{
    if (anp_is_content(core, key) || !core->started || core->closed) {
        return (anp_demand){0};
    }
    const anp_config *config = &core->config;
    int64_t unserved = anp_max(count_unserved(core, key), 0);
    bool may_refill = core->now >= key->refills.retry_at;
    int64_t refill = may_refill ? refill_of(core, key) : 0;
    int64_t spares = may_refill ? spares_short(core, key) : 0;
    int64_t needed = anp_max(anp_resources_for(core, unserved), wants_one_for_later(core, key));
    int64_t owed = key->owes_create_until && key->counts.states[ANP_CREATING] == 0;
    int64_t allowed = anp_min(anp_key_free_places(core, key), more_creates_allowed(core, key));
    int64_t usable = anp_key_coming_places(core, key) - key->counts.roles[ANP_ROLE_INLINE_DESTROY];
    /* While creates fail, only one runs at a time, and an empty place is no help to a waiter. */
    if (key->backoff.delay) {
        allowed = anp_min(allowed, 1);
        usable = 0;
    }
    /* It would wait at the head of the line, and hold up the keys that do fit. A key with only
     * optional creates is last in line, and is not reviewed when the stuck weight changes. */
    if (core->weights.stuck && (needed > 0 || refill > 0) && anp_weight_beside(core, key) < 0) {
        allowed = 0;
    }
    int64_t room = anp_max(anp_min(needed, usable), 0);
    int64_t with_room = anp_min(unserved, room * config->waiters_per_resource);
    int64_t creates = anp_max(anp_min(anp_max(growth(core, key, needed), refill), allowed), 0);
    int64_t optional = anp_max(anp_max(spares, owed), anp_limits_copies(core) ? needed : 0);
    int64_t with_optional = anp_min(optional, allowed);
    return (anp_demand){
        .creates = creates,
        .optional_creates = anp_max(with_optional - creates, 0),
        .spares_missing = spares_missing(core, key),
        .floor_missing =
            anp_max((int64_t)core->config.min_idle + key->floor - anp_existing(&key->counts), 0),
        .room = room,
        .waiters_with_room = with_room,
        .waiters_without_room = unserved - with_room,
    };
}

/* Floors come first, then waiters, then optional creates. Among those, a key whose creates fail
 * goes first, since the others leave it a place. Keys with no waiter otherwise go by weight, so
 * that one that does not fit holds up none that would. */
int64_t anp_place_in_line(const anp_core *core, const anp_key *key)
{
    if (key->demand.creates == 0) {
        return ANP_LAST_TURN + (key->backoff.delay ? 0 : 1 + key->weight);
    }
    return refill_of(core, key) > 0
               ? ANP_FIRST_TURN + key->weight
               : anp_min(anp_turn_of(anp_oldest_unserved(core, key)), ANP_LAST_TURN);
}

bool anp_needs_refill(const anp_core *core, const anp_key *key)
{
    return refill_of(core, key) > 0 ||
           (spares_short(core, key) > 0 && anp_key_has_free_place(core, key));
}

static bool has_room_for_spares(const anp_core *core)
{
    const anp_key *next = anp_next_in_line(core);
    bool out_of_room = next && !anp_has_place_for(core, next) &&
                       core->counts.states[ANP_CREATING] + anp_destroying(&core->counts) == 0;
    return !out_of_room && !anp_exceeds_cap(core, anp_existing(&core->counts) + 1);
}

bool anp_is_ready(const anp_core *core)
{
    if (core->permits && anp_only_lacks_permits(core)) {
        return true;
    }
    return core->demand.floor_missing == 0 &&
           (core->demand.spares_missing == 0 || !has_room_for_spares(core));
}

bool anp_may_start_successor(const anp_core *core, const anp_key *key)
{
    return !core->closed && more_creates_allowed(core, key) > 0;
}

/* Nothing is retired first while a create is under way or paused, since that may yet fail. */
bool anp_must_retire_first(const anp_core *core, const anp_key *key)
{
    const anp_succession *succession = &core->succession;
    bool no_place = !anp_key_has_coming_place(core, key) && anp_surge_is_stalled(core);
    bool no_permit = !anp_has_permit(core, key) && key->permits->orders.none_left &&
                     key->counts.states[ANP_DESTROYING] == 0;
    return (no_place || no_permit || !anp_has_coming_weight(core, key)) &&
           !succession->awaits_create && succession->pairs == succession->standby.count &&
           key->counts.states[ANP_CREATING] == 0 && core->now >= anp_backoff_ends(key);
}

/* Callers fail fast only during the pause. After it the error may be long out of date, so they wait
 * for the result of the next create. */
bool anp_fails_fast(const anp_core *core, const anp_key *key)
{
    int64_t option = core->config.fail_fast;
    bool wanted = option == ANYPOOL_DEFAULT ? !key->backoff.ever_succeeded : option != 0;
    bool hopeless = key->backoff.permanent && anp_existing(&key->counts) == 0;
    return (wanted || hopeless) && core->now < key->backoff.retry_at;
}
