/* With weights, it may take several resources to make room for one, and none is destroyed until all
 * can be. Meanwhile the key that is next in line has a *reservation*: other keys' resources are
 * *withheld* from later callers, and stay idle, until enough have come back.
 *
 * A lease or a create may last for long. So the heaviest resources are withheld first. Lighter ones
 * go on serving for as long as the key would have to wait for a heavier one anyway. */
#include "capacity.h"

void anp_reservation_note_key(anp_core *core, anp_key *key)
{
    anp_weights *all = &core->features.weights;
    anp_key_weights *own = &key->features.weights;
    int64_t busy = anp_max((int64_t)anp_alive(&key->counts) - key->floor - key->offered, 0);
    anp_sorted_set(&all->busy, &own->busy_entry, busy ? -key->room.weight : ANYPOOL_NEVER);
    all->busy_weight += (busy - own->busy) * key->room.weight;
    own->busy = (uint32_t)busy;
    anp_sorted_set(&all->offering, &own->offering_entry,
                   key->offered ? (int64_t)anp_oldest_idle(key)->rank : ANYPOOL_NEVER);
    anp_sorted_set(&all->withheld, &own->withheld_entry,
                   key->idle.first || key->giving_way ? anp_turn_of(anp_first_waiter(key))
                                                      : ANYPOOL_NEVER);
}

/* The fewest of the heaviest busy resources that cannot all stay beside the next key in line. */
typedef struct obstacle {
    int64_t lightest; /* 0 if it would take too many to tell */
    int64_t weight;
} obstacle;

static obstacle find_obstacle(const anp_core *core)
{
    int64_t beside = anp_weight_beside(core, anp_next_in_line(core));
    int64_t weight = 0;
    anp_entry *entry = core->features.weights.busy.first;
    for (int left = ANP_LOOKAHEAD; entry && left > 0; left--, entry = anp_sorted_next(entry)) {
        const anp_key *key = ANP_CONTAINER(entry, anp_key, features.weights.busy_entry);
        weight += key->features.weights.busy * key->room.weight;
        if (weight > beside) {
            return (obstacle){key->room.weight, weight};
        }
    }
    return (obstacle){0};
}

anp_reservation anp_reservation_due(const anp_core *core)
{
    if (!anp_room_is_any(anp_shortfall(core))) {
        return (anp_reservation){0};
    }
    return (anp_reservation){true, core->line.first->order, find_obstacle(core).lightest};
}

bool anp_reservation_covers(const anp_core *core, const anp_key *key)
{
    const anp_reservation *reservation = &core->features.weights.reservation;
    return reservation->exists && reservation->turn < anp_turn_of(anp_first_waiter(key)) &&
           key->room.weight >= reservation->lightest;
}

/* Has the keys reviewed whose waiters come no later than this turn. Whatever should stay withheld
 * from them will be found to be so again. */
static void stop_withholding(anp_core *core, int64_t turn)
{
    bool affects_lent = turn == ANYPOOL_NEVER;
    for (anp_entry *entry = core->features.weights.withheld.first; entry && entry->order <= turn;
         entry = anp_sorted_next(entry)) {
        anp_key *key = ANP_CONTAINER(entry, anp_key, features.weights.withheld_entry);
        anp_key_touch(core, key);
        affects_lent = affects_lent || key->giving_way;
    }
    if (affects_lent) {
        anp_on_limits_changed(core, false);
    }
}

bool anp_room_review(anp_core *core)
{
    anp_weights *all = &core->features.weights;
    if (!anp_options_of(core)->max_weight) {
        return false;
    }
    anp_dispatch_at(core, all->slow_counts_until);
    if (all->stuck != anp_stuck_weight(core)) {
        all->stuck = anp_stuck_weight(core);
        anp_limits_changed(core, false);
        anp_touch_unfilled_floors(core);
        return true;
    }
    anp_reservation was = all->reservation;
    anp_reservation due = anp_reservation_due(core);
    if (due.exists == was.exists && due.turn == was.turn && due.lightest == was.lightest) {
        return false;
    }
    all->reservation = due;
    stop_withholding(core, !due.exists || due.lightest > was.lightest ? ANYPOOL_NEVER : due.turn);
    return true;
}

/* A key may go first if its new resource would never have to give way to the one that it passes. */
static bool may_pass(const anp_core *core, const anp_key *key)
{
    const anp_weights *all = &core->features.weights;
    if (key->demand.creates == 0 || key->room.weight >= all->reservation.lightest ||
        !anp_has_room_for(core, key)) {
        return false;
    }
    int64_t others = core->offers.total.weight + all->busy_weight - find_obstacle(core).weight;
    return others + key->room.weight <= anp_weight_beside(core, anp_next_in_line(core));
}

anp_key *anp_key_that_may_pass(const anp_core *core)
{
    anp_entry *entry =
        core->features.weights.reservation.lightest ? anp_sorted_next(core->line.first) : NULL;
    for (int left = ANP_LOOKAHEAD - 1; entry && left > 0; left--, entry = anp_sorted_next(entry)) {
        anp_key *key = ANP_CONTAINER(entry, anp_key, line_entry);
        if (may_pass(core, key)) {
            return key;
        }
    }
    return NULL;
}

static anp_key *offering_key(anp_entry *entry)
{
    return ANP_CONTAINER(entry, anp_key, features.weights.offering_entry);
}

/* Finds the longest idle resources that weigh enough together. Then it works back from the last of
 * them, and evicts only those that the earlier ones cannot make up for. */
void anp_evict_weight(anp_core *core, int64_t wanted, void (*evict)(anp_core *, anp_slot *))
{
    anp_entry *last = NULL;
    int64_t earlier = 0;
    anp_entry *entry = core->features.weights.offering.first;
    for (int left = ANP_BATCH; entry && left > 0 && earlier < wanted; left--) {
        earlier += offering_key(entry)->offered * offering_key(entry)->room.weight;
        last = entry;
        entry = anp_sorted_next(entry);
    }
    wanted = anp_min(wanted, earlier);
    for (int left = ANP_BATCH; last && wanted > 0; last = anp_sorted_previous(last)) {
        anp_key *key = offering_key(last);
        earlier -= key->offered * key->room.weight;
        for (; earlier < wanted && left > 0; left--) {
            wanted -= key->room.weight;
            evict(core, anp_oldest_idle(key));
        }
    }
}
