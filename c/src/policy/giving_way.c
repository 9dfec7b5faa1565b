/* Which resources give way when another key needs their room, and when.
 *
 * A resource is *protected* while its key's floor needs it, or while it is in demand during its
 * tenure. Any other idle resource is *offered*, and the longest idle go first.
 *
 * Without weights, any one resource makes room for any one create, so a returned resource is
 * destroyed at once if an older waiter needs its place. With weights it may take several, and none
 * is destroyed until all can be. Meanwhile the key that is next in line has a *claim*: unprotected
 * resources are *held* idle, and not lent to later callers, until enough have come back.
 *
 * A lease or a create may last for long. So a claim holds the heaviest resources first, and leaves
 * lighter ones to serve for as long as it could not be met without a heavier one anyway. */
#include "policy.h"

#define AUTO_TENURE_IN_CREATES 10
/* A caller in a loop comes back this soon. See anp_in_demand_until. */
#define LONGEST_FIRST_GRACE (20 * ANP_MILLISECOND)
/* How many keys, or resources of one key, a decision looks through. */
#define LOOKAHEAD 16

int64_t anp_tenure_for(const anp_core *core, int64_t create_duration)
{
    if (core->config.tenure != ANYPOOL_AUTO) {
        return core->config.tenure;
    }
    int64_t timeout = anp_from_ms(core->config.acquire_timeout_ms);
    return anp_min(AUTO_TENURE_IN_CREATES * create_duration, timeout ? timeout / 4 : ANYPOOL_NEVER);
}

int64_t anp_tenure_left(const anp_core *core, const anp_slot *slot)
{
    return core->config.tenure ? slot->extra->tenure_ends - anp_tenure_time(core) : 0;
}

/* If a first lease gave no grace at all, a key with one busy caller would lose each new resource
 * before it could show its demand. */
int64_t anp_in_demand_until(const anp_core *core, const anp_slot *slot)
{
    const anp_key *key = slot->key;
    int64_t grace = key->create_time;
    if (slot->uses <= 1) {
        bool contested =
            core->demand.creates > key->demand.creates || (core->permits && core->permits->sought);
        grace = contested ? anp_min(grace / 10, LONGEST_FIRST_GRACE) : 0;
    }
    return core->now + grace;
}

/* A create may yet fail, so it fills no floor. */
static int64_t above_floor(const anp_key *key)
{
    return (int64_t)anp_existing(&key->counts) - anp_leaving(&key->counts) - key->giving_way -
           key->floor;
}

bool anp_is_pinned(const anp_slot *slot)
{
    bool uncounted = slot->state == ANP_CREATING || slot->state == ANP_STANDBY ||
                     slot->sharing == ANP_SHARING_GIVING_WAY;
    return slot->key->floor && above_floor(slot->key) + uncounted <= 0;
}

bool anp_is_protected(const anp_core *core, const anp_slot *slot)
{
    return anp_is_pinned(slot) ||
           (anp_tenure_left(core, slot) > 0 && (slot->borrowers > 0 || slot->key->waiters.first ||
                                                core->now < slot->extra->in_demand_until));
}

bool anp_exceeds_limits(const anp_core *core, const anp_slot *slot)
{
    return !anp_is_pinned(slot) &&
           (anp_excess(core).weight > 0 || anp_key_exceeds_cap(core, slot->key));
}

bool anp_is_surplus(const anp_core *core, const anp_slot *slot)
{
    if ((anp_excess_places(core) > 0 && !anp_is_pinned(slot)) || anp_exceeds_limits(core, slot)) {
        return true;
    }
    /* Only a resource that a borrower returns gives way. One just created or checked is kept. */
    return slot->state == ANP_LENT &&
           ((core->demand.creates && anp_places_owed(core, slot->key) > 0 &&
             !anp_is_protected(core, slot)) ||
            (core->config.host.max_idle && anp_has_enough_idle(core)));
}

bool anp_is_held(const anp_core *core, const anp_slot *slot)
{
    const anp_claim *claim = &core->offers.claim;
    const anp_key *key = slot->key;
    return claim->turn < anp_turn_of(anp_first_waiter(key)) && key->weight >= claim->lightest &&
           anp_tenure_left(core, slot) <= 0 &&
           key->idle.count + (slot->state != ANP_IDLE) <= above_floor(key);
}

static bool is_any(anp_room room)
{
    return room.places > 0 || room.weight > 0;
}

/* The fewest of the heaviest busy resources that cannot all stay beside the claimant. */
typedef struct obstacle {
    int64_t lightest; /* 0 if it would take too many to tell */
    int64_t weight;
} obstacle;

static obstacle find_obstacle(const anp_core *core)
{
    int64_t beside = anp_weight_beside(core, anp_next_in_line(core));
    int64_t weight = 0;
    anp_entry *entry = core->offers.busy.first;
    for (int left = LOOKAHEAD; entry && left > 0; left--, entry = anp_sorted_next(entry)) {
        const anp_key *key = ANP_CONTAINER(entry, anp_key, offer.busy_entry);
        weight += key->offer.busy * key->weight;
        if (weight > beside) {
            return (obstacle){key->weight, weight};
        }
    }
    return (obstacle){0};
}

anp_claim anp_claim_due(const anp_core *core)
{
    if (!is_any(anp_shortfall(core))) {
        return (anp_claim){.turn = ANYPOOL_NEVER};
    }
    return (anp_claim){anp_next_in_line(core)->wanting_node.order, find_obstacle(core).lightest};
}

bool anp_may_pass_claim(const anp_core *core, const anp_key *key)
{
    const anp_offers *offers = &core->offers;
    if (key->demand.creates == 0 || key->weight >= offers->claim.lightest ||
        !anp_has_place_for(core, key)) {
        return false;
    }
    int64_t others = offers->total.weight + offers->busy_weight - find_obstacle(core).weight;
    return others + key->weight <= anp_weight_beside(core, anp_next_in_line(core));
}

uint32_t anp_offer_of(const anp_core *core, const anp_key *key, int64_t *alarm)
{
    int64_t most = anp_max(anp_min(key->idle.count, above_floor(key)), 0);
    if (!core->config.tenure || core->sole_key || is_any(anp_excess(core))) {
        return (uint32_t)most;
    }
    const anp_link *link = key->idle.first;
    for (uint32_t count = 0; count < anp_min(most, LOOKAHEAD); count++, link = link->next) {
        const anp_slot *slot = ANP_CONTAINER((anp_link *)link, anp_slot, key_link);
        int64_t left =
            anp_min((key->waiters.first ? ANYPOOL_NEVER : slot->extra->in_demand_until) - core->now,
                    anp_tenure_left(core, slot));
        if (left > 0) {
            *alarm = anp_min(*alarm, core->now + left);
            return count;
        }
    }
    return (uint32_t)most;
}

anp_room anp_room_to_make(const anp_core *core)
{
    const anp_offers *offers = &core->offers;
    if (is_any(anp_excess(core))) {
        return anp_excess(core);
    }
    anp_room wanted = anp_shortfall(core);
    bool can_be_had = !anp_is_weighted(core) || (offers->total.places >= wanted.places &&
                                                 offers->total.weight >= wanted.weight);
    return can_be_had ? wanted : (anp_room){0};
}
