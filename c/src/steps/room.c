/* Makes room for one key at the cost of others, by the rules of policy/giving_way.c.
 *
 * In most pools any idle resource may give way, and the pool's idle list is all that is needed. A
 * pool with weights, a tenure or limits for a key also tracks what each key offers. */
#include "steps.h"

/* How many of the keys in line behind a claimant are asked whether they may pass it. */
#define LOOKAHEAD 16

static void move_in(anp_sorted *sorted, anp_entry *entry, bool was_in, bool is_in, int64_t order)
{
    if (was_in && is_in && entry->order == order) {
        return;
    }
    if (was_in) {
        anp_sorted_remove(sorted, entry);
    }
    if (is_in) {
        anp_sorted_insert(sorted, entry, order);
    }
}

static void set_offered(anp_offers *offers, anp_key *key, uint32_t offered)
{
    anp_offer_state *own = &key->offer;
    if (offered && (!offers->from || anp_oldest_idle(key)->rank < offers->from->rank)) {
        offers->from = anp_oldest_idle(key);
    }
    int64_t change = (int64_t)offered - own->offered;
    offers->total.places += change;
    offers->total.weight += change * key->weight;
    own->offered = offered;
}

static void update_busy(anp_offers *offers, anp_key *key)
{
    anp_offer_state *own = &key->offer;
    int64_t live = anp_existing_or_creating(&key->counts) + key->counts.surge_coming;
    uint32_t busy = (uint32_t)anp_max(live - key->floor - own->offered, 0);
    move_in(&offers->busy, &own->busy_entry, own->busy, busy, -key->weight);
    offers->busy_weight += ((int64_t)busy - own->busy) * key->weight;
    own->busy = busy;
}

static void update_held(anp_offers *offers, anp_key *key)
{
    bool held = key->waiters.first && (key->idle.first || key->giving_way);
    move_in(&offers->held, &key->offer.held_entry, key->offer.held, held,
            anp_turn_of(anp_first_waiter(key)));
    key->offer.held = held;
}

int64_t anp_offer_review(anp_core *core, anp_key *key)
{
    int64_t alarm = ANYPOOL_NEVER;
    set_offered(&core->offers, key, anp_offer_of(core, key, &alarm));
    if (anp_is_weighted(core)) {
        update_busy(&core->offers, key);
        update_held(&core->offers, key);
    }
    return alarm;
}

/* Frees what is held from waiters up to this turn. Anything that should stay held will be again. */
static void let_go(anp_core *core, int64_t turn)
{
    bool shared = turn == ANYPOOL_NEVER;
    for (anp_entry *entry = core->offers.held.first; entry && entry->order <= turn;
         entry = anp_sorted_next(entry)) {
        anp_key *key = ANP_CONTAINER(entry, anp_key, offer.held_entry);
        anp_key_touch(core, key);
        shared = shared || key->giving_way;
    }
    if (shared) {
        anp_shares_reopen_all(core);
    }
}

void anp_reconsider_waiters(anp_core *core)
{
    for (anp_link *link = core->waiters.first; link; link = link->next) {
        anp_key_touch(core, anp_ticket_of(link)->key);
    }
    anp_shares_reopen_all(core);
    for (anp_link *link = core->weights.stuck ? core->limited.first : NULL; link;
         link = link->next) {
        anp_key_touch(core, ANP_CONTAINER(link, anp_key, limits_link));
    }
}

static bool review_stuck_weight(anp_core *core)
{
    int64_t stuck = anp_stuck_weight(core);
    if (stuck == core->weights.stuck) {
        return false;
    }
    core->weights.stuck = stuck;
    anp_reconsider_waiters(core);
    for (anp_link *link = core->limited.first; link; link = link->next) {
        anp_key_touch(core, ANP_CONTAINER(link, anp_key, limits_link));
    }
    return true;
}

bool anp_claim_review(anp_core *core)
{
    anp_dispatch_at(core, core->weights.slow_counts_until);
    if (review_stuck_weight(core)) {
        return true;
    }
    anp_claim was = core->offers.claim;
    anp_claim due = anp_claim_due(core);
    if (due.turn == was.turn && due.lightest == was.lightest) {
        return false;
    }
    core->offers.claim = due;
    let_go(core, due.lightest > was.lightest ? ANYPOOL_NEVER : due.turn);
    return true;
}

anp_key *anp_key_to_pass_claim(anp_core *core)
{
    if (!core->offers.claim.lightest ||
        core->demand.creates == anp_next_in_line(core)->demand.creates) {
        return NULL;
    }
    anp_entry *entry = anp_sorted_next(core->wanting.first);
    for (int left = LOOKAHEAD - 1; entry && left > 0; left--, entry = anp_sorted_next(entry)) {
        anp_key *key = ANP_CONTAINER(entry, anp_key, wanting_node);
        if (anp_may_pass_claim(core, key)) {
            return key;
        }
    }
    return NULL;
}

static bool leads_offer(const anp_slot *slot)
{
    return slot->key->offer.offered && slot == anp_oldest_idle(slot->key);
}

static void free_weight(anp_core *core, int64_t wanted)
{
    anp_link *last = NULL;
    int64_t earlier = 0;
    anp_link *link = &core->offers.from->link;
    int64_t most = anp_min(wanted, core->offers.total.weight);
    for (int left = ANP_BATCH; left > 0 && earlier < most; link = link->next) {
        if (leads_offer(anp_slot_of(link))) {
            earlier += anp_slot_of(link)->key->offer.offered * anp_slot_of(link)->key->weight;
            last = link;
            left--;
        }
    }
    wanted = anp_min(wanted, earlier);
    for (int left = ANP_BATCH; last && wanted > 0;) {
        anp_slot *slot = anp_slot_of(last);
        anp_key *key = slot->key;
        last = last->prev;
        if (!leads_offer(slot)) {
            continue;
        }
        earlier -= key->offer.offered * key->weight;
        for (; earlier < wanted && left > 0; left--) {
            wanted -= key->weight;
            anp_retire(core, anp_oldest_idle(key), ANYPOOL_REASON_SURPLUS);
        }
    }
}

bool anp_make_room(anp_core *core)
{
    anp_offers *offers = &core->offers;
    anp_room wanted =
        offers->total.places && !core->closed ? anp_room_to_make(core) : (anp_room){0};
    if (wanted.weight <= 0 && wanted.places <= 0) {
        return false;
    }
    while (!offers->from->key->offer.offered) {
        offers->from = anp_slot_of(offers->from->link.next);
    }
    if (wanted.weight > 0) {
        free_weight(core, wanted.weight);
    } else {
        anp_retire(core, offers->from, ANYPOOL_REASON_SURPLUS);
    }
    return true;
}
