/* Starts successors, and puts each in its predecessor's place. successors.h describes the process.
 */
#include "core.h"

void anp_successors_note_change(anp_core *core, anp_slot *slot, bool was_on_the_way)
{
    anp_stage stage = slot->succession.stage;
    if (stage == ANP_HAS_PARTNER) {
        bool is_lost = slot->state == ANP_FREE || slot->state == ANP_WRITTEN_OFF;
        if (is_lost && was_on_the_way) {
            anp_lose_successor(core, slot);
        } else if (is_lost) {
            anp_lose_predecessor(core, slot, true);
        }
    } else if (!anp_is_in_service(slot)) {
        anp_leave_stage(core, slot);
    } else if (stage == ANP_DUE) {
        anp_mark_due(core, slot); /* to keep the idle ones first */
    }
}

void anp_successors_note_retired(anp_core *core, anp_slot *slot, anypool_reason reason)
{
    if (anp_partner_of(slot) && anp_is_on_the_way((anp_state)slot->state)) {
        anp_lose_successor(core, slot);
    } else if (anp_partner_of(slot)) {
        /* If successors always got the place, a busy key could keep it from others for ever. */
        bool place_is_needed = reason == ANYPOOL_REASON_SURPLUS ||
                               anp_places_owed(core, slot->key) > 0 ||
                               anp_key_exceeds_cap(core, slot->key);
        anp_lose_predecessor(core, slot, !place_is_needed);
    }
}

bool anp_successors_take_created(anp_core *core, anp_slot *slot)
{
    anp_successors *all = &core->features.successors;
    anp_slot *predecessor = anp_partner_of(slot);
    slot->key->features.successors.owes_create_until = 0;
    all->awaits_create = false;
    if (!(predecessor || slot->placeless) || slot->retire_reason != ANYPOOL_REASON_NONE) {
        anp_forecast_new(core, slot);
        return false;
    }
    bool awaited = slot->awaited;
    slot->started_at = core->now;
    anp_slot_move(core, slot, ANP_STANDBY, &all->standby);
    if (!predecessor || !slot->placeless) {
        anp_list_to_front(&all->standby, &slot->link);
    }
    if (predecessor && predecessor->state == ANP_IDLE) {
        anp_retire(core, predecessor, ANYPOOL_REASON_REPLACED);
        if (awaited) {
            anp_slot_await(core, predecessor);
        }
    }
    return true;
}

static anp_slot *stalled_successor(const anp_core *core, const anp_key *key)
{
    for (anp_link *link = core->features.successors.standby.first; link; link = link->next) {
        anp_slot *slot = anp_slot_of(link);
        if (slot->key == key && anp_partner_of(slot) && core->now >= anp_stalls_at(slot)) {
            return slot;
        }
    }
    return NULL;
}

/* Retires a free resource that is due, if a stalled successor can take its place, or if a refresh
 * has no other room. */
bool anp_successors_take_free(anp_core *core, anp_slot *slot)
{
    if (slot->succession.stage != ANP_DUE || slot->state == ANP_CREATING) {
        return false;
    }
    anp_slot *successor = stalled_successor(core, slot->key);
    if (successor) {
        anp_lose_successor(core, successor);
        anp_pair(core, slot, successor);
    } else if (!anp_refresh_retires_first(core, slot)) {
        return false;
    }
    anp_retire(core, slot, ANYPOOL_REASON_REPLACED);
    if (core->refills_to_await > 0) {
        anp_slot_await(core, slot);
    }
    return true;
}

static void enter_service(anp_core *core, anp_slot *slot)
{
    anp_slot *predecessor = anp_partner_of(slot);
    if (predecessor && anp_is_in_service(predecessor)) {
        anp_slot_retire_when_free(core, predecessor, ANYPOOL_REASON_REPLACED);
    }
    anp_leave_stage(core, slot);
    anp_slot_set_placeless(core, slot, false);
    slot->since = core->pool_time;
    anp_forecast_new(core, slot);
    anp_find_use(core, slot);
}

bool anp_place_a_successor(anp_core *core)
{
    for (anp_link *link = core->features.successors.standby.first; link; link = link->next) {
        anp_slot *slot = anp_slot_of(link);
        anp_slot *other = anp_first_due(slot->key);
        if (!slot->placeless || anp_has_unwanted_place(core, slot->key)) {
            enter_service(core, slot);
            return true;
        }
        if (!anp_partner_of(slot)) { /* that one's place went to another key, or to a resize */
            anp_retire(core, slot, ANYPOOL_REASON_SURPLUS);
            return true;
        }
        if (other && other->state == ANP_IDLE && core->now >= anp_stalls_at(slot)) {
            return anp_successors_take_free(core, other);
        }
        anp_dispatch_at(core, anp_stalls_at(slot));
    }
    return false;
}

static anp_list *due_keys_for(anp_core *core, const anp_key *key)
{
    anp_list *lists = core->features.successors.due_keys;
    bool under_cap = anp_key_free_places(core, key, ANP_NOW) > 0;
    if (anp_first_due(key)->state == ANP_IDLE) {
        return &lists[under_cap ? ANP_IDLE_UNDER_CAP : ANP_IDLE_AT_CAP];
    }
    return &lists[under_cap ? ANP_BUSY_UNDER_CAP : ANP_BUSY_AT_CAP];
}

void anp_successors_review(anp_core *core, anp_key *key, anp_review *review)
{
    anp_key_successors *own = &key->features.successors;
    anp_list *list = NULL;
    review->wants_out_of_line = own->due.first != NULL;
    if (own->due.first && !core->closed && anp_more_creates_allowed(core, key) > 0) {
        list = core->now < anp_backoff_ends(key) ? NULL : due_keys_for(core, key);
        anp_review_again_at(core, review, anp_backoff_ends(key));
    }
    if (own->due_keys && own->due_keys != list) {
        anp_list_remove(own->due_keys, &own->due_link);
    }
    if (list && own->due_keys != list) {
        anp_list_append(list, &own->due_link);
    }
    own->due_keys = list;
}

static bool try_to_replace(anp_core *core, anp_key *key)
{
    anp_slot *predecessor = anp_first_due(key);
    anp_fit fit = anp_fit_of(core, key, ANP_NOW);
    if (fit == ANP_DOES_NOT_FIT && !predecessor->outdated) {
        anp_leave_stage(core, predecessor); /* or it would hold up keys that do fit */
        return true;
    }
    if (fit == ANP_FITS || (fit == ANP_LACKS_ONLY_A_PLACE && anp_may_surge(core))) {
        anp_slot *successor = anp_start_create(core, key, false);
        if (successor) {
            anp_slot_set_placeless(core, successor, fit != ANP_FITS);
            anp_pair(core, predecessor, successor);
        }
        return successor != NULL;
    }
    if (predecessor->state == ANP_IDLE) {
        return anp_successors_take_free(core, predecessor);
    }
    /* The first to come back is taken then. One with several borrowers might never come back. */
    const anp_list *lists = core->features.successors.due_keys;
    bool drain = predecessor->borrowers > 0 && !lists[ANP_IDLE_UNDER_CAP].first &&
                 !lists[ANP_IDLE_AT_CAP].first && anp_refresh_retires_first(core, predecessor);
    if (drain) {
        anp_slot_retire_when_free(core, predecessor, ANYPOOL_REASON_REPLACED);
    }
    return drain;
}

/* What holds up the first key of a list holds up the rest too, or soon passes. */
bool anp_replace_a_resource(anp_core *core)
{
    bool may_start = anp_may_add_successor(core) && anp_may_start_create(core);
    for (int list = 0; list < ANP_DUE_KEY_LISTS && may_start; list++) {
        anp_key *key = ANP_CONTAINER(core->features.successors.due_keys[list].first, anp_key,
                                     features.successors.due_link);
        if (key && try_to_replace(core, key)) {
            return true;
        }
    }
    return false;
}
