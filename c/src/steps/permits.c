/* With a global cap: holds creates back until they have permits.
 *
 * A key asks for a permit only when a create would otherwise start, so that no other process gives
 * way for a create that this pool has no room for. While it asks, the key is out of the line for
 * places, and holds up no other key. A permit is released as soon as its slot is free, and is never
 * kept for the pool's next create: that might be another member's turn.
 *
 * steps/exchange.c passes the counts to the store, and the answers back. */
#include "steps.h"

/* A caller that gives up leaves its request standing until this long after it arrived. */
#define WANTED_FOR_LATER (2 * ANP_SECOND)
/* A busy key may give way to an overdue member that holds more. If the key asked for the permit
 * back at once it would be first in line, so it is silent for as long as a hand-over takes. */
#define HANDOVER_TIME (20 * ANP_MILLISECOND)
#define HANDOVER_EXCHANGES 5

/* A key that has resources may begin and cease to want another with every lease. So until it gets
 * a permit, it calls for exchanges no more often than the member polls. */
static void publish_request(anp_core *core, const anp_key *key)
{
    anp_key_permits *own = key->permits;
    if (!key->members.first) {
        own->asked_at = core->now;
    } else if (own->asked_at <= core->permits->began_at) {
        own->asked_at = anp_max(own->asked_at + ANP_POLL, core->now);
    }
    anp_permits_publish_by(core, own->asked_at);
}

void anp_permit_ask(anp_core *core, anp_key *key)
{
    anp_permits_list(core, key);
    anp_permits_set_state(core, key, ANP_PERMIT_ASKED, key->permits->for_successor);
    publish_request(core, key);
    anp_key_touch(core, key);
}

void anp_permit_ask_for_successor(anp_core *core, anp_key *key)
{
    if (!key->permits->for_successor) {
        anp_permits_set_state(core, key, key->permits->state, true);
        publish_request(core, key);
    }
}

void anp_permit_use(anp_core *core, anp_key *key)
{
    anp_key_permits *own = key->permits;
    anp_permits_list(core, key);
    own->unused -= own->unused > 0; /* with fail_open it may have none */
    own->kept_until = own->wanted_until;
    own->wanted_until = own->asked_at = 0;
}

void anp_permit_release(anp_core *core, anp_key *key)
{
    anp_key_permits *own = key->permits;
    int64_t handover = HANDOVER_TIME + (HANDOVER_EXCHANGES * core->permits->round_trip);
    own->silent_until = anp_min(own->silent_until, core->now + handover);
    own->published.outdated = true;
    own->orders.none_left = false;
    if (own->state == ANP_PERMIT_REFUSED) {
        anp_permits_set_state(core, key, ANP_PERMIT_ASKED, own->for_successor);
    }
    anp_permits_flush(core);
}

/* Whatever the resource is retired for, it counts towards those that were to give way. A silence
 * that begins here is cut short when the permit is released. */
void anp_permit_note_retired(anp_core *core, const anp_slot *slot)
{
    anp_key_permits *own = slot->key->permits;
    anp_orders *orders = &own->orders;
    bool has_drained = slot->retire_reason == ANYPOOL_REASON_GAVE_WAY;
    own->published.outdated = true;
    if (!has_drained && !anp_gives_way(orders)) {
        return;
    }
    if (has_drained) {
        own->silent_until = core->now + ANP_SLOW_AFTER;
    } else if (orders->shed > 0) {
        orders->shed--;
    } else if (orders->give_busy > 0 && (slot->state == ANP_LENT || orders->give_idle == 0)) {
        orders->give_busy--;
        own->silent_until = core->now + ANP_SLOW_AFTER;
    } else {
        orders->give_idle--;
    }
    anp_permits_publish_by(core, core->now);
}

void anp_permit_want_for_later(const anp_ticket *waiter)
{
    anp_key *key = waiter->key;
    if (key->permits->state != ANP_NEEDS_NO_PERMIT && key->counts.states[ANP_CREATING] == 0) {
        key->permits->wanted_until =
            anp_max(key->permits->wanted_until, waiter->since + WANTED_FOR_LATER);
    }
}

/* Moves the key's creates from its demand for places to its demand for permits. */
static void hold_back(anp_core *core, anp_key *key, anp_demand *demand)
{
    anp_key_permits *own = key->permits;
    int64_t creates = demand->creates + demand->optional_creates;
    if (creates == 0 || anp_has_permit(core, key)) {
        anp_permits_set_state(core, key, ANP_NEEDS_NO_PERMIT, own->for_successor);
        return;
    }
    int64_t waiters = demand->waiters_with_room + demand->waiters_without_room;
    int64_t wanted = anp_max(anp_resources_for(core, waiters), core->now < own->wanted_until);
    /* A want may lapse with every lease. If that cost it its place in line, a member would always
     * come after the row that another had published a moment before, and so would the other. */
    own->wanted_since = own->wanted || own->published.wanted ? own->wanted_since : core->now;
    own->wanted = anp_min(wanted, creates);
    own->optional = creates - own->wanted;
    own->may_evict = demand->creates > 0 && !core->sole_key;
    demand->creates = demand->optional_creates = 0;
    if (own->orders.unserved) { /* so its waiters are queueing, as for a full pool */
        demand->waiters_without_room = waiters;
        demand->room = demand->waiters_with_room = 0;
    }
}

/* A key that has resources and has ceased to want more leaves that news to the next poll. */
static void review_request(anp_core *core, const anp_key *key)
{
    bool wanted = anp_permits_wanted(core, key) > 0;
    if (wanted != key->permits->published.wanted && (wanted || !key->members.first)) {
        publish_request(core, key);
    }
}

/* Returns when the key may next have more to offer. */
static int64_t review_offer(anp_core *core, const anp_key *key)
{
    const anp_key_permits *own = key->permits;
    anp_usage offer = {0};
    int64_t next = anp_offer_idle(core, key, &offer);
    if ((offer.idle && !own->published.idle_since) ||
        (offer.long_idle && !own->published.long_idle)) {
        anp_permits_publish_by(core, core->now);
    }
    return next;
}

static int64_t sooner_if_ahead(const anp_core *core, int64_t alarm, int64_t time)
{
    return core->now < time ? anp_min(alarm, time) : alarm;
}

int64_t anp_permits_review(anp_core *core, anp_key *key, anp_demand *demand)
{
    anp_key_permits *own = key->permits;
    if (!own->serial) {
        return sooner_if_ahead(core, ANYPOOL_NEVER, own->wanted_until);
    }
    if (own->for_successor && !key->due.first) {
        anp_permits_set_state(core, key, own->state, false);
    }
    if (own->state != ANP_NEEDS_NO_PERMIT) {
        hold_back(core, key, demand);
    }
    review_request(core, key);
    int64_t alarm = core->permits->watched ? review_offer(core, key) : ANYPOOL_NEVER;
    alarm = sooner_if_ahead(core, alarm, own->silent_until);
    return sooner_if_ahead(core, alarm, own->wanted_until);
}

anypool_reason anp_permit_drains(anp_core *core, const anp_slot *slot)
{
    anp_key_permits *own = slot->key->permits;
    anypool_reason reason = anp_reason_to_give_permit(core, slot);
    if (reason != ANYPOOL_REASON_NONE) {
        --*(own->orders.shed > 0 ? &own->orders.shed : &own->orders.give_busy);
        own->drained_at = core->now;
    }
    return reason;
}
