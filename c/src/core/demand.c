/* What each key wants of the pool's places, and so which key is next to get one.
 *
 * A key's wants are worked out again only when something has touched it. So a step costs the same
 * however many keys there are, and one that cannot use a place is in nobody's way. */
#include "core.h"

static int64_t at_least_zero(int64_t number)
{
    return anp_max(number, 0);
}

/* Places that are empty or soon will be. Negative after a resize downwards. */
static int64_t places_to_come(const anp_tally *tally, int64_t cap)
{
    return cap - anp_size(tally) + tally->vacating;
}

/* How many of the resources that its waiters need may be begun now. */
static int64_t growth(const anp_core *core, const anp_key *key, int64_t needed)
{
    if (!(core->config.habits & (unsigned)ANP_GROWS_SINGLY)) {
        return needed;
    }
    const uint32_t *duties = key->tally.duties;
    return duties[ANP_DUTY_OWN_CREATION] || duties[ANP_DUTY_SPARE_CREATION] ? 0 : needed > 0;
}

static anp_demand demand_of(const anp_core *core, const anp_key *key)
{
    const anp_config *config = &core->config;
    const anp_tally *tally = &key->tally;
    int64_t unserved = at_least_zero(anp_unserved_count(core, key));
    int64_t refill =
        core->started && !core->closed ? (int64_t)config->min_idle - anp_held(tally) : 0;
    if (unserved == 0 && refill <= 0) {
        return (anp_demand){0};
    }
    int64_t needed = (unserved + config->borrowers_each - 1) / config->borrowers_each;
    int64_t allowed = anp_min(config->max_per_key - anp_size(tally),
                              config->max_creating - tally->count[ANP_CREATING]);
    int64_t usable = places_to_come(tally, config->max_per_key);
    /* While creations fail, one tests the water, and an empty place promises nothing. */
    if (key->backoff.delay) {
        allowed = anp_min(allowed, 1);
        usable = 0;
    }
    int64_t room = at_least_zero(anp_min(needed, usable));
    int64_t hopeful = anp_min(unserved, room * config->borrowers_each);
    return (anp_demand){
        .places = at_least_zero(anp_min(anp_max(growth(core, key, needed), refill), allowed)),
        .room = room,
        .hopeful = hopeful,
        .blocked = unserved - hopeful,
    };
}

static void set_demand(anp_core *core, anp_key *key, anp_demand demand)
{
    core->demand.places += demand.places - key->demand.places;
    core->demand.room += demand.room - key->demand.room;
    core->demand.hopeful += demand.hopeful - key->demand.hopeful;
    core->demand.blocked += demand.blocked - key->demand.blocked;
    key->demand = demand;
}

static void put_in(anp_key *key, anp_heap *heap, int64_t priority)
{
    if (key->heap) {
        anp_heap_remove(key->heap, &key->node);
    }
    if (heap) {
        anp_heap_insert(heap, &key->node, priority);
    }
    key->heap = heap;
}

static bool is_unused(const anp_core *core, const anp_key *key)
{
    const uint32_t *count = key->tally.count;
    return key != core->sole_key && !key->waiters.first &&
           anp_held(&key->tally) + count[ANP_DESTROYING] + count[ANP_WRITTEN_OFF] == 0;
}

static int64_t turn_of(const anp_ticket *waiter)
{
    return waiter ? waiter->turn : ANYPOOL_NEVER;
}

void anp_demand_review(anp_core *core, anp_key *key)
{
    anp_demand demand = demand_of(core, key);
    if (demand.places > 0 && core->now < anp_backoff_ends(key)) {
        demand.places = 0;
        put_in(key, &core->paused, anp_backoff_ends(key));
    } else if (demand.places > 0) {
        put_in(key, &core->wanting, turn_of(anp_unserved_waiter(core, key)));
    } else {
        put_in(key, NULL, 0);
    }
    set_demand(core, key, demand);
    if (is_unused(core, key)) {
        if (core->now < anp_backoff_lapses(key) && !core->closed) {
            put_in(key, &core->paused, anp_backoff_lapses(key));
        } else {
            anp_key_forget(core, key);
        }
    }
}

static anp_key *top_of(const anp_heap *heap)
{
    return heap->top ? (anp_key *)((char *)heap->top - offsetof(anp_key, node)) : NULL;
}

int64_t anp_demand_alarm(const anp_core *core)
{
    return core->paused.top ? core->paused.top->priority : ANYPOOL_NEVER;
}

void anp_demand_resume(anp_core *core)
{
    while (core->now >= anp_demand_alarm(core)) {
        anp_key *key = top_of(&core->paused);
        put_in(key, NULL, 0);
        anp_key_touch(core, key);
    }
}

anp_key *anp_next_in_line(const anp_core *core)
{
    return top_of(&core->wanting);
}

int64_t anp_places_short(const anp_core *core)
{
    if (core->sole_key || core->demand.places == 0) {
        return 0;
    }
    return core->demand.places - places_to_come(&core->all, core->config.max_size);
}

/* The key's own wants are left out: a resource that gave way to them would only be made again. */
int64_t anp_places_owed(const anp_core *core, const anp_key *key)
{
    int64_t owed = anp_places_short(core) - key->demand.places;
    bool outranked = owed > 0 && anp_next_in_line(core) != key &&
                     core->wanting.top->priority < turn_of(anp_first_waiter(key));
    return outranked ? owed : 0;
}

/* A waiter for whom there is a place, or is about to be, is not queueing for a full pool. */
bool anp_queue_overflows(const anp_core *core, const anp_key *key)
{
    const anp_demand *demand = &core->demand;
    int64_t idle = core->sole_key ? 0 : core->idle.count;
    int64_t places = at_least_zero(places_to_come(&core->all, core->config.max_size) + idle);
    /* Keys cannot share a resource, so each missing place leaves at least one waiter out. */
    int64_t left_out = at_least_zero(
        anp_max(demand->hopeful - (places * core->config.borrowers_each), demand->room - places));
    bool queueing = key->demand.blocked > 0 || (key->demand.hopeful > 0 && left_out > 0);
    return queueing && demand->blocked + left_out > core->config.max_waiters;
}
