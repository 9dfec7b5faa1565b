/* How many resources a key needs to have created. */
#include "core.h"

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
    if (!waiter || anp_is_resting(key) || copies >= anp_most_resources(core, key)) {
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
    if (core->config.limits_copies) {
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

int64_t anp_more_creates_allowed(const anp_core *core, const anp_key *key)
{
    return core->config.max_creating - key->counts.states[ANP_CREATING];
}

/* It takes nothing from another key, and leaves others about as many places as it has taken. */
bool anp_may_create_again(const anp_core *core, const anp_key *key)
{
    return anp_more_creates_allowed(core, key) > 0 && anp_may_start_create(core) &&
           anp_fit_of(core, key, ANP_NOW) == ANP_FITS && anp_has_unwanted_place(core, key) &&
           (core->sole_key || anp_free_places(core, ANP_NOW) >= key->counts.states[ANP_CREATING]);
}

static int64_t refill_of(const anp_core *core, const anp_key *key)
{
    return anp_floor_of(core, key) - anp_existing_or_creating(&key->counts);
}

/* A key with a floor of its own is never content, since it may have to reserve room for that. */
bool anp_is_content(const anp_core *core, const anp_key *key)
{
    return (!key->waiters.first || count_unserved(core, key) <= 0) && !key->floor &&
           anp_existing(&key->counts) >= anp_floor_of(core, key) && !anp_has_wishes(core, key);
}

anp_demand anp_demand_of(const anp_core *core, const anp_key *key)
{
    if (anp_is_content(core, key) || !core->started || core->closed) {
        return (anp_demand){0};
    }
    anp_wishes wishes = anp_wishes_for(core, key);
    int64_t unserved = anp_max(count_unserved(core, key), 0);
    int64_t needed =
        anp_is_resting(key) ? 0 : anp_max(anp_resources_for(core, unserved), wishes.needed);
    bool may_refill = core->now >= key->refills.retry_at;
    int64_t refill = may_refill ? refill_of(core, key) : 0;
    int64_t optional = anp_max(anp_max(may_refill ? wishes.refills : 0, wishes.optional),
                               core->config.limits_copies ? needed : 0);
    int64_t allowed =
        anp_min(anp_key_free_places(core, key, ANP_NOW), anp_more_creates_allowed(core, key));
    int64_t usable =
        anp_key_free_places(core, key, ANP_SOON) - key->counts.roles[ANP_ROLE_INLINE_DESTROY];
    /* While creates fail, only one runs at a time, and an empty place is no help to a waiter. */
    if (key->backoff.delay) {
        allowed = anp_min(allowed, 1);
        usable = 0;
    }
    /* A blocked key would wait at the head of the line, and hold up the keys that do fit. One with
     * only optional creates is last in line anyway. */
    if ((needed > 0 || refill > 0) && anp_is_blocked(core, key)) {
        allowed = 0;
    }
    int64_t for_waiters = anp_max(anp_min(needed, usable), 0);
    int64_t with_room = anp_min(unserved, for_waiters * core->config.waiters_per_resource);
    int64_t creates = anp_max(anp_min(anp_max(growth(core, key, needed), refill), allowed), 0);
    return (anp_demand){
        .creates = creates,
        .optional_creates = anp_max(anp_min(optional, allowed) - creates, 0),
        .for_waiters = for_waiters,
        .waiters_with_room = with_room,
        .waiters_without_room = unserved - with_room,
        .floor_missing = anp_max(anp_floor_of(core, key) - anp_existing(&key->counts), 0),
    };
}

bool anp_needs_refill(const anp_core *core, const anp_key *key)
{
    return refill_of(core, key) > 0 ||
           (anp_wishes_for(core, key).refills > 0 && anp_has_place(core, key, ANP_NOW));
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
