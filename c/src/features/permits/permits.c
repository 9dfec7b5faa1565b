/* Asks for permits, uses them and releases them. */
#include <stdlib.h>

#include "core.h"

/* A caller that gives up leaves its request standing until this long after it arrived. */
#define WANTED_FOR_LATER (2 * ANP_SECOND)

anp_permits *anp_permits_new(const anypool_global_cap *cap)
{
    anp_permits *all = calloc(1, sizeof *all);
    if (all) {
        all->view.limit = cap->limit;
        all->keys_in_row = ANP_KEYS_IN_ROW;
        all->deadline.fire = anp_exchange_give_up;
    }
    return all;
}

void anp_permits_free(anp_permits *all)
{
    if (all) {
        free(all->pages);
        free(all->rests.entries);
        free(all->rest_changes.entries);
    }
    free(all);
}

void anp_permits_add_key(anp_core *core, anp_key *key, const anp_key_name *name, void *memory)
{
    int64_t per_key = anp_options_of(core)->global_cap->per_key;
    anp_key_permits *own = key->features.permits = memory;
    own->key = key;
    if (name) {
        own->hash = anp_hash_in_store(name);
        own->limit = per_key == ANYPOOL_AUTO ? name->per_key : per_key;
    }
    if (own->hash) {
        anp_sorted_insert(&core->features.permits->keys_by_hash, &own->by_hash, (int64_t)own->hash);
    }
}

void anp_permits_forget_key(anp_core *core, anp_key *key)
{
    anp_permits_remove_key(core, key);
    anp_sorted_set(&core->features.permits->keys_by_hash, &key->features.permits->by_hash,
                   ANYPOOL_NEVER);
}

/* A floor always gets a fresh answer, since wait_ready goes by that. An optional create may be
 * wanted at every lease, so if the last plan left no permit, it waits for the next heartbeat. */
static void ask_in_line(anp_core *core, anp_key *key)
{
    anp_key_permits *own = key->features.permits;
    const anp_demand *demand = &key->demand;
    bool refused = anp_permit_admission(core, key) == ANP_REFUSED && !demand->floor_missing;
    anp_permits_add_to_row(core, key);
    anp_permits_set_state(core, key, refused ? ANP_PERMIT_REFUSED : ANP_PERMIT_ASKED,
                          own->out_of_line);
    if (!refused || demand->creates > 0 || key->waiters.first) {
        anp_permits_publish_request(core, key);
    }
    anp_key_touch(core, key);
}

void anp_permit_ask(anp_core *core, anp_key *key, bool in_line)
{
    anp_key_permits *own = key->features.permits;
    if (in_line && own->state == ANP_NEEDS_NO_PERMIT) {
        ask_in_line(core, key);
    } else if (in_line && own->asked_at > core->now && core->line.count > 1) {
        own->asked_at = core->now; /* it holds up other keys, so it cannot wait for a poll */
        anp_permits_publish_by(core, core->now);
    } else if (!in_line && !own->out_of_line) {
        anp_permits_set_state(core, key, own->state, true);
        anp_permits_publish_request(core, key);
    }
}

static void use_permit(anp_core *core, anp_key *key)
{
    anp_key_permits *own = key->features.permits;
    anp_permits_add_to_row(core, key);
    own->unused -= own->unused > 0; /* with fail_open it may have none */
    own->kept_until = own->wanted_until;
    own->wanted_until = own->asked_at = 0;
}

/* A busy key may give way to an overdue member that holds more. If the key asked for the permit
 * back at once it would be first in line, so it defers for as long as a hand-over takes. */
static void release_permit(anp_core *core, anp_key *key)
{
    anp_key_permits *own = key->features.permits;
    own->defers_until = anp_min(own->defers_until, core->now + anp_handover_time(core));
    own->published.outdated = true;
    own->orders.key_is_full = core->features.permits->is_full = false;
    core->features.permits->released_at = core->now;
    if (own->state == ANP_PERMIT_REFUSED) {
        anp_permits_set_state(core, key, ANP_PERMIT_ASKED, own->out_of_line);
    }
    anp_permits_flush(core);
}

/* The resource still has borrowers, but counts now among those that were to give way. */
static void note_draining(anp_core *core, anp_key_permits *own)
{
    if (own->orders.shed + own->orders.give_busy > 0) {
        --*(own->orders.shed > 0 ? &own->orders.shed : &own->orders.give_busy);
        own->drained_at = core->now;
    }
}

void anp_permits_note_change(anp_core *core, const anp_slot *slot, uint8_t was, uint8_t had)
{
    anp_key *key = slot->key;
    if (!anp_is_resource((anp_state)was) != !anp_is_resource((anp_state)slot->state) ||
        slot->state == ANP_DESTROYING) {
        anp_permits_note_news(core, key);
    }
    if (was == ANP_FREE && slot->state == ANP_CREATING) {
        use_permit(core, key);
    } else if (slot->state == ANP_FREE && anp_is_resource((anp_state)was)) {
        release_permit(core, key);
    } else if (slot->state == ANP_IDLE && was != ANP_IDLE && was != ANP_CACHED) {
        key->features.permits->wanted_until = 0; /* a caller that tries again will find this one */
    } else if (slot->borrowers > 0 && had == ANP_ROLE_NONE && slot->role != ANP_ROLE_NONE &&
               slot->retire_reason == anp_reason_to_give_permit(core, slot)) {
        note_draining(core, key->features.permits);
    }
}

/* Whatever the resource is retired for, it counts among those that were to give way. If it was in
 * demand, its key defers to the other members, until release_permit shortens that time. */
void anp_permit_note_retired(anp_core *core, const anp_slot *slot)
{
    anp_key_permits *own = slot->key->features.permits;
    anp_orders *orders = &own->orders;
    bool has_drained = slot->retire_reason == ANYPOOL_REASON_GAVE_WAY;
    own->published.outdated = true;
    own->retired_at = core->now;
    if (!has_drained && !anp_gives_way(orders)) {
        return;
    }
    if (has_drained) {
        own->defers_until = core->now + ANP_SLOW_AFTER;
    } else if (orders->shed > 0) {
        orders->shed--;
    } else if (orders->give_busy > 0 && (slot->state == ANP_LENT || orders->give_idle == 0)) {
        orders->give_busy--;
        own->defers_until = core->now + ANP_SLOW_AFTER;
    } else {
        orders->give_idle--;
    }
    anp_permits_publish_by(core, core->now);
}

void anp_permit_want_for_later(anp_core *core, anp_key *key, const anp_ticket *waiter)
{
    anp_key_permits *own = key->features.permits;
    if (key->counts.states[ANP_CREATING] == 0) {
        own->wanted_until = anp_max(own->wanted_until, waiter->since + WANTED_FOR_LATER);
        anp_key_touch(core, key);
    }
}

/* Unless a permit is likely to come, takes the key's creates out of its demand for room. */
static void hold_back(anp_core *core, anp_key *key, anp_review *review)
{
    anp_key_permits *own = key->features.permits;
    anp_demand *demand = &review->demand;
    if (demand->creates + demand->optional_creates == 0 ||
        anp_permit_admission(core, key) == ANP_ADMITTED) {
        anp_permits_set_state(core, key, ANP_NEEDS_NO_PERMIT, own->out_of_line);
        return;
    }
    anp_permits_set_request(core, key, demand);
    if (anp_permit_is_likely(core, key)) {
        return;
    }
    demand->held_back = own->orders.unserved ? 0 : demand->creates;
    demand->creates = demand->optional_creates = 0;
    if (own->orders.unserved) { /* so its waiters are queueing, as for a full pool */
        demand->waiters_without_room += demand->waiters_with_room;
        demand->for_waiters = demand->waiters_with_room = 0;
    }
}

/* A key that has resources and has ceased to want more leaves that news to the next poll. */
static void review_request(anp_core *core, const anp_key *key)
{
    bool wanted = anp_permits_wanted(core, key) > 0;
    if (wanted != key->features.permits->published.wanted && (wanted || !key->members.first)) {
        anp_permits_publish_request(core, key);
    }
}

/* Returns when the key may next have more to offer. */
static int64_t review_offer(anp_core *core, const anp_key *key)
{
    const anp_key_permits *own = key->features.permits;
    anp_usage offer = {0};
    int64_t next = anp_offer_idle(core, key, &offer);
    anp_page *page = anp_page_of(core, key);
    bool is_news = (offer.idle && !own->published.idle_since) ||
                   (offer.long_idle && !own->published.long_idle);
    if (is_news && (!page || page->shows_offers || !core->features.permits->offers_since)) {
        if (page) {
            page->to_offer = true;
        }
        anp_permits_publish_by(core, core->now);
    }
    return next;
}

void anp_permits_review(anp_core *core, anp_key *key, anp_review *review)
{
    anp_key_permits *own = key->features.permits;
    anp_review_again_at(core, review, own->wanted_until);
    if (!own->serial) {
        return;
    }
    if (own->out_of_line && !review->wants_out_of_line) {
        anp_permits_set_state(core, key, own->state, false);
    }
    if (own->state != ANP_NEEDS_NO_PERMIT) {
        hold_back(core, key, review);
    }
    review_request(core, key);
    if (core->features.permits->watched) {
        anp_review_again_at(core, review, review_offer(core, key));
    }
    anp_review_again_at(core, review, own->defers_until);
}
