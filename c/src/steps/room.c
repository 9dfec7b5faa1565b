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
    move_in(&offers->keys, &own->offered_entry, own->offered, offered,
            offered ? (int64_t)anp_oldest_idle(key)->rank : 0);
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
    /* A heap can be read in order only by emptying it. */
    anp_key *in_line[LOOKAHEAD];
    int count = 0;
    for (; count < LOOKAHEAD && core->wanting.top; count++) {
        in_line[count] = anp_next_in_line(core);
        anp_heap_remove(&core->wanting, core->wanting.top);
    }
    for (int index = 0; index < count; index++) {
        anp_node *node = &in_line[index]->wanting_node;
        anp_heap_insert(&core->wanting, node, node->priority);
    }
    for (int index = 1; index < count; index++) {
        if (anp_may_pass_claim(core, in_line[index])) {
            return in_line[index];
        }
    }
    return NULL;
}

static anp_key *offerer(anp_entry *entry)
{
    return ANP_CONTAINER(entry, anp_key, offer.offered_entry);
}

/* Finds the longest idle resources that weigh enough together. Then it works back from the last of
 * them, and retires only those that the earlier ones cannot make up for. */
static void free_weight(anp_core *core, int64_t wanted)
{
    anp_entry *last = NULL;
    int64_t earlier = 0;
    anp_entry *entry = core->offers.keys.first;
    for (int left = ANP_BATCH; entry && left > 0 && earlier < wanted; left--) {
        earlier += offerer(entry)->offer.offered * offerer(entry)->weight;
        last = entry;
        entry = anp_sorted_next(entry);
    }
    wanted = anp_min(wanted, earlier);
    for (int left = ANP_BATCH; last && wanted > 0; last = anp_sorted_previous(last)) {
        anp_key *key = offerer(last);
        earlier -= key->offer.offered * key->weight;
        for (; earlier < wanted && left > 0; left--) {
            wanted -= key->weight;
            anp_retire(core, anp_oldest_idle(key), ANYPOOL_REASON_SURPLUS);
        }
    }
}

bool anp_make_room(anp_core *core)
{
    const anp_key *first = offerer(core->offers.keys.first);
    anp_slot *longest_idle = first ? anp_oldest_idle(first) : NULL;
    longest_idle = core->offers.tracked ? longest_idle : anp_slot_of(core->idle.first);
    anp_room wanted = longest_idle && !core->closed ? anp_room_to_make(core) : (anp_room){0};
    if (wanted.weight > 0) {
        free_weight(core, wanted.weight);
    } else if (wanted.places > 0) {
        anp_retire(core, longest_idle, ANYPOOL_REASON_SURPLUS);
    }
    return wanted.weight > 0 || wanted.places > 0;
}
