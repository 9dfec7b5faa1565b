/* Replaces resources while they go on serving.
 *
 * A resource becomes *due* when its forecast says so, or when a refresh marks it *outdated*. It
 * then gets a successor, and the two are *partners*.
 *
 * A successor takes a free place if there is one. Otherwise it counts against max_surge, and cannot
 * be lent: once ready, it waits on *standby*. When its predecessor is retired the two swap, so that
 * the successor has the place, and the predecessor counts against max_surge until it is destroyed.
 * Only resources with a place are ever lent, so no more than max_size are. If the predecessor's
 * lease is long, the successor is *stalled*, and replaces any other resource of its key that is due
 * and free.
 *
 * If there is no room for a successor at all, an outdated resource is retired first. Its key then
 * *owes* a create, and the pool retires no other that way until some create has succeeded. */
#include "steps.h"

void anp_successor_ready(anp_core *core, anp_slot *slot)
{
    anp_slot *predecessor = slot->partner;
    bool awaited = slot->awaited;
    slot->started_at = core->now;
    anp_slot_move(core, slot, ANP_STANDBY, &core->succession.standby);
    if (!predecessor || !slot->surge) {
        anp_list_to_front(&core->succession.standby, &slot->link);
    }
    if (predecessor && predecessor->state == ANP_IDLE) {
        anp_retire(core, predecessor, ANYPOOL_REASON_REPLACED);
        if (awaited) {
            anp_slot_await(core, predecessor);
        }
    }
}

static void enter_service(anp_core *core, anp_slot *slot)
{
    if (slot->partner && anp_is_in_service(slot->partner)) {
        anp_slot_retire_when_free(core, slot->partner, ANYPOOL_REASON_REPLACED);
    }
    anp_leave_partner(core, slot, false);
    anp_slot_set_surge(core, slot, false);
    slot->since = core->pool_time;
    anp_forecast_new(core, slot);
    anp_offer(core, slot);
}

bool anp_place_a_successor(anp_core *core)
{
    for (anp_link *link = core->succession.standby.first; link; link = link->next) {
        anp_slot *slot = anp_slot_of(link);
        anp_slot *other = anp_first_due(slot->key);
        if (!slot->surge || anp_has_unwanted_place(core, slot->key)) {
            enter_service(core, slot);
            return true;
        }
        if (!slot->partner) { /* its predecessor's place went to another key, or to a resize */
            anp_retire(core, slot, ANYPOOL_REASON_SURPLUS);
            return true;
        }
        if (other && other->state == ANP_IDLE && core->now >= anp_stalls_at(slot)) {
            return anp_retire_if_replaceable(core, other);
        }
        anp_dispatch_at(core, anp_stalls_at(slot));
    }
    return false;
}

static bool try_to_replace(anp_core *core, anp_key *key)
{
    anp_slot *predecessor = anp_first_due(key);
    bool has_place = anp_key_has_free_place(core, key);
    bool has_permit = anp_has_permit(core, key);
    bool fits =
        anp_has_weight_to_spare(core, key) && (has_permit || !key->permits->orders.none_left);
    if (!fits && !predecessor->outdated) {
        anp_succession_withdraw(core, predecessor); /* or it would hold up keys that do fit */
        return true;
    }
    if (fits && (has_place || anp_may_surge(core))) {
        if (!has_permit) {
            anp_permit_ask_for_successor(core, key);
            return false;
        }
        anp_slot *slot = anp_slot_new(core);
        if (!slot) {
            anp_dispatch_at(core, core->now + ANP_RETRY_AFTER);
            return false;
        }
        anp_start_successor(core, slot, predecessor, !has_place);
        return true;
    }
    if (predecessor->state == ANP_IDLE) {
        return anp_retire_if_replaceable(core, predecessor);
    }
    /* If none is idle, anp_offer takes the first to come back. A shared one might never come back.
     */
    const anp_list *lists = core->succession.due_keys;
    bool drain = predecessor->borrowers > 0 && predecessor->outdated &&
                 !lists[ANP_IDLE_UNDER_CAP].first && !lists[ANP_IDLE_AT_CAP].first &&
                 anp_must_retire_first(core, key);
    if (drain) {
        anp_drain_first(core, predecessor);
    }
    return drain;
}

/* What holds up the first key of a list holds up the rest too, or soon passes. */
bool anp_replace_a_resource(anp_core *core)
{
    bool may_start = anp_may_add_successor(core) && anp_may_start_create(core);
    for (int list = 0; list < ANP_DUE_KEY_LISTS && may_start; list++) {
        anp_key *key = ANP_CONTAINER(core->succession.due_keys[list].first, anp_key, due_link);
        if (key && try_to_replace(core, key)) {
            return true;
        }
    }
    return false;
}
