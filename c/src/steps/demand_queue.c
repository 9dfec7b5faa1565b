/* Keeps the keys that want a place in order, so that the next in line is known.
 *
 * A key's demand is worked out again only when something has touched the key. So a dispatch costs
 * the same however many keys there are, and a key that cannot use a place holds up no other. */
#include "steps.h"

static void set_demand(anp_core *core, anp_key *key, anp_demand demand)
{
    anp_demand *sum = &core->demand;
    sum->creates += demand.creates - key->demand.creates;
    sum->room += demand.room - key->demand.room;
    sum->waiters_with_room += demand.waiters_with_room - key->demand.waiters_with_room;
    sum->waiters_without_room += demand.waiters_without_room - key->demand.waiters_without_room;
    sum->optional_creates += demand.optional_creates - key->demand.optional_creates;
    sum->spares_missing += demand.spares_missing - key->demand.spares_missing;
    sum->floor_missing += demand.floor_missing - key->demand.floor_missing;
    sum->reserved.places += demand.reserved.places - key->demand.reserved.places;
    sum->reserved.weight += demand.reserved.weight - key->demand.reserved.weight;
    key->demand = demand;
}

/* A priority of ANYPOOL_NEVER leaves the node out of the heap. */
static void move_in(anp_sorted *heap, anp_entry *node, bool *is_in, int64_t priority)
{
    if (*is_in) {
        anp_sorted_remove(heap, node);
    }
    *is_in = priority != ANYPOOL_NEVER;
    if (*is_in) {
        anp_sorted_insert(heap, node, priority);
    }
}

static void touch(anp_core *core, anp_timer *timer)
{
    anp_key_touch(core, ANP_CONTAINER(timer, anp_key, timer));
}

static void set_alarm(anp_core *core, anp_key *key, int64_t time)
{
    key->timer.fire = touch;
    anp_timer_set(core, &key->timer, time);
}

/* Without this, other keys would take a floor's room during each back-off, and lose it again. */
static anp_room reserve(const anp_key *key, int64_t creates)
{
    int64_t wanted = key->floor - creates;
    return (anp_room){anp_max(wanted - anp_places_taken(&key->counts), 0),
                      anp_max(wanted - key->members.count, 0) * key->weight};
}

static anp_list *due_keys_for(anp_core *core, const anp_key *key)
{
    anp_list *lists = core->succession.due_keys;
    bool under_cap = anp_key_free_places(core, key) > 0;
    if (anp_first_due(key)->state == ANP_IDLE) {
        return &lists[under_cap ? ANP_IDLE_UNDER_CAP : ANP_IDLE_AT_CAP];
    }
    return &lists[under_cap ? ANP_BUSY_UNDER_CAP : ANP_BUSY_AT_CAP];
}

static void list_as_due(anp_key *key, anp_list *list)
{
    if (key->due_keys && key->due_keys != list) {
        anp_list_remove(key->due_keys, &key->due_link);
    }
    if (list && key->due_keys != list) {
        anp_list_append(list, &key->due_link);
    }
    key->due_keys = list;
}

static bool is_unused(const anp_core *core, const anp_key *key)
{
    return key != core->sole_key && !key->waiters.first && !key->members.first &&
           (core->closed || anp_is_content(core, key)) && !anp_has_own_limits(key);
}

static void review(anp_core *core, anp_key *key)
{
    anp_demand demand = anp_demand_of(core, key);
    bool wants_place = demand.creates + demand.optional_creates > 0;
    bool replacing = key->due.first && anp_may_start_successor(core, key);
    bool paused = (wants_place || replacing) && core->now < anp_backoff_ends(key);
    int64_t alarm = anp_offer_review(core, key);
    if (core->now < key->refills.retry_at) {
        alarm = anp_min(alarm, key->refills.retry_at);
    }
    if (paused) {
        demand.creates = demand.optional_creates = 0;
        alarm = anp_min(alarm, anp_backoff_ends(key));
    } else if (anp_limits_copies(core) && demand.creates == 0 && demand.optional_creates > 0) {
        alarm = anp_min(alarm, anp_next_copy_at(core, key));
    }
    if (core->permits) {
        alarm = anp_min(alarm, anp_permits_review(core, key, &demand));
    }
    demand.reserved = key->floor ? reserve(key, demand.creates) : (anp_room){0};
    set_demand(core, key, demand);
    bool in_line = demand.creates + demand.optional_creates > 0;
    move_in(&core->wanting, &key->wanting_node, &key->wanting,
            in_line ? anp_place_in_line(core, key) : ANYPOOL_NEVER);
    list_as_due(key, replacing && !paused ? due_keys_for(core, key) : NULL);
    bool unused = is_unused(core, key);
    bool remembered = unused && core->now < anp_backoff_lapses(key) && !core->closed;
    if (unused && !remembered) {
        set_alarm(core, key, ANYPOOL_NEVER);
        anp_key_forget(core, key);
    } else {
        set_alarm(core, key, remembered ? anp_min(alarm, anp_backoff_lapses(key)) : alarm);
    }
}

/* Most leases leave a key as quiet as it was, and then a review would change nothing. */
void anp_demand_review(anp_core *core, anp_key *key)
{
    bool was_quiet = key->quiet;
    key->quiet = key->members.first && !key->due.first && !anp_limits_copies(core) &&
                 !(core->permits && core->permits->watched) && anp_is_content(core, key);
    if (!key->quiet || !was_quiet) {
        review(core, key);
    } else {
        anp_offer_review(core, key);
    }
}
