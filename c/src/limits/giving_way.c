/* Which resources give way when another key needs their room, and when.
 *
 * A resource is *protected* while its key's floor or its tenure keeps it. A key *offers* its other
 * idle resources, and the longest idle go first.
 *
 * Without weights, any one resource makes room for any one create, so a returned resource is also
 * destroyed at once if an older waiter needs its place. With weights, see reservation.c. */
#include "capacity.h"

/* A create may yet fail, so it fills no floor. */
static int64_t above_floor(const anp_key *key)
{
    return (int64_t)anp_existing(&key->counts) - anp_leaving(&key->counts) - key->giving_way -
           key->floor;
}

bool anp_is_pinned(const anp_slot *slot)
{
    bool uncounted = anp_is_on_the_way((anp_state)slot->state) || slot->giving_way;
    return slot->key->floor && above_floor(slot->key) + uncounted <= 0;
}

bool anp_is_protected(const anp_core *core, const anp_slot *slot)
{
    return anp_is_pinned(slot) || anp_protected_for(core, slot) > 0;
}

static bool exceeds(const anp_core *core, const anp_slot *slot, anp_room excess)
{
    return (anp_room_is_any(excess) || anp_key_exceeds_cap(core, slot->key)) &&
           !anp_is_pinned(slot);
}

bool anp_exceeds_limits(const anp_core *core, const anp_slot *slot)
{
    return exceeds(core, slot, (anp_room){.weight = anp_excess(core).weight});
}

/* For a host with a max_idle. A cached resource counts as idle, since it can come back unseen. */
static bool has_enough_idle(const anp_core *core, const anp_key *key)
{
    int64_t most = anp_max(core->config.host.max_idle, core->config.min_idle);
    return !core->waiters.first && anp_existing(&core->counts) - core->counts.states[ANP_LENT] >=
                                       anp_max(most, anp_idle_target(key));
}

bool anp_is_surplus(const anp_core *core, const anp_slot *slot)
{
    if (exceeds(core, slot, anp_excess(core))) {
        return true;
    }
    /* Only a resource that a borrower returns gives way. One just created or checked is kept. */
    return slot->state == ANP_LENT &&
           ((core->demand.creates && anp_places_owed(core, slot->key) > 0 &&
             !anp_is_protected(core, slot)) ||
            (core->config.host.max_idle && has_enough_idle(core, slot->key)));
}

bool anp_has_reservation(const anp_core *core)
{
    return core->features.weights.reservation.exists;
}

bool anp_is_withheld(const anp_core *core, const anp_slot *slot)
{
    const anp_key *key = slot->key;
    return anp_has_reservation(core) && anp_reservation_covers(core, key) &&
           anp_tenure_left(core, slot) <= 0 &&
           key->idle.count + (slot->state != ANP_IDLE) <= above_floor(key);
}

static uint32_t count_unprotected(const anp_core *core, const anp_key *key, uint32_t most,
                                  int64_t *again_at)
{
    anp_link *link = key->idle.first;
    for (uint32_t count = 0; count < anp_min(most, ANP_LOOKAHEAD); count++, link = link->next) {
        int64_t left = anp_protected_for(core, anp_slot_of_key_link(link));
        if (left > 0) {
            *again_at = anp_min(*again_at, anp_after(core->now, left));
            return count;
        }
    }
    return most;
}

uint32_t anp_offer_of(const anp_core *core, const anp_key *key, int64_t *again_at)
{
    uint32_t most = key->idle.count;
    if (key->floor) {
        most = (uint32_t)anp_max(anp_min(most, above_floor(key)), 0);
    }
    bool may_protect = core->config.limits_copies && most && !anp_room_is_any(anp_excess(core));
    return may_protect ? count_unprotected(core, key, most, again_at) : most;
}

void anp_offer_review(anp_core *core, anp_key *key, int64_t *again_at)
{
    anp_offers *offers = &core->offers;
    uint32_t offered = anp_offer_of(core, key, again_at);
    anp_room_add(&offers->total, key->room, (int64_t)offered - key->offered);
    key->offered = offered;
    if (offered && (!offers->from || anp_oldest_idle(key)->rank < offers->from->rank)) {
        offers->from = anp_oldest_idle(key);
    }
    if (key->room.weight) {
        anp_reservation_note_key(core, key);
    }
}

anp_slot *anp_first_offered(anp_core *core)
{
    anp_offers *offers = &core->offers;
    while (offers->from && !offers->from->key->offered) {
        offers->from = anp_slot_of(offers->from->link.next);
    }
    return offers->from;
}

anp_room anp_room_to_make(const anp_core *core)
{
    anp_room excess = anp_excess(core);
    if (anp_room_is_any(excess) || core->demand.creates == 0) {
        return excess;
    }
    anp_room wanted = anp_shortfall(core);
    anp_room offered = core->offers.total;
    bool can_be_had = !anp_options_of(core)->max_weight ||
                      (offered.places >= wanted.places && offered.weight >= wanted.weight);
    return can_be_had ? wanted : (anp_room){0};
}

bool anp_make_room(anp_core *core, void (*evict)(anp_core *core, anp_slot *idle))
{
    anp_room wanted = core->offers.total.places ? anp_room_to_make(core) : (anp_room){0};
    if (!anp_room_is_any(wanted)) {
        return false;
    }
    if (wanted.weight > 0) {
        anp_evict_weight(core, wanted.weight, evict);
        return true;
    }
    evict(core, anp_first_offered(core));
    return true;
}
