/* Passes each hook on to the features that the pool uses. model/hooks.h says when each is called.
 * No feature calls another: where one depends on another, that is spelled out here. */
#include "core.h"

static bool has_shares(const anp_core *core)
{
    return anp_options_of(core)->max_shares > 1;
}

static bool has_spares(const anp_core *core)
{
    return anp_options_of(core)->spares != 0;
}

static bool has_successors(const anp_core *core)
{
    return core->features.successors.in_use;
}

static bool has_tenure(const anp_core *core)
{
    return core->features.tenure.tracks_demand;
}

static anp_permits *permits_of(const anp_core *core)
{
    return core->features.permits;
}

static anp_items *items_of(const anp_core *core)
{
    return core->features.items;
}

/* --- The pool --- */

bool anp_on_open(anp_core *core)
{
    const anp_feature_options *options = anp_options_of(core);
    anp_core_features *features = &core->features;
    features->successors.in_use = options->max_surge > 0;
    features->tenure.tracks_demand = options->tenure || options->global_cap;
    core->watches_slots = options->max_surge || options->global_cap || anp_counts_room(core);
    size_t size =
        sizeof(anp_slot) + (has_successors(core) || has_tenure(core) ? sizeof(anp_slot_extra) : 0);
    core->head.slot_size =
        (uint32_t)((size + alignof(anp_slot) - 1) / alignof(anp_slot) * alignof(anp_slot));
    bool has_items = anp_has(core, ANP_HAS_ITEMS);
    core->key_extra_size =
        (has_items ? sizeof(anp_item) : 0) + (options->global_cap ? sizeof(anp_key_permits) : 0);
    features->permits = options->global_cap ? anp_permits_new(options->global_cap) : NULL;
    return (!options->global_cap || features->permits) && (!has_items || anp_items_open(core));
}

void anp_on_free_core(anp_core *core)
{
    anp_items_free(core);
    anp_permits_free(permits_of(core));
    anypool_global_cap_free(anp_options_of(core)->global_cap);
}

void anp_on_close(anp_core *core)
{
    if (permits_of(core)) {
        anp_permits_flush(core);
    }
    if (items_of(core)) {
        anp_set_items(core, NULL, 0, NULL);
    }
}

void anp_on_limits_changed(anp_core *core, bool less_room)
{
    anp_shares_reopen_all(core);
    if (items_of(core)) {
        anp_review_all_items(core);
    }
    if (less_room) {
        core->features.successors.awaits_create = false; /* the room for that create may be gone */
    }
}

bool anp_on_shrink(anp_core *core)
{
    return anp_shares_shrink(core);
}

bool anp_is_ready(const anp_core *core, bool floors_are_filled)
{
    return (floors_are_filled && anp_spares_are_ready(core)) ||
           (permits_of(core) && anp_only_lacks_permits(core));
}

int64_t anp_feature_creates(const anp_core *core)
{
    const anp_successors *successors = &core->features.successors;
    return core->features.spares.target + anp_options_of(core)->max_surge + successors->due_count +
           successors->awaits_create;
}

bool anp_features_delay_close(const anp_core *core)
{
    return core->features.successors.standby.first ||
           (permits_of(core) && core->now < permits_of(core)->flush_until);
}

void anp_add_feature_stats(const anp_core *core, const anp_key *key, anypool_stats *stats)
{
    stats->spares_target = (uint64_t)(key ? anp_idle_target(key) : core->features.spares.target);
    if (items_of(core)) {
        anp_add_item_stats(core, key, stats);
    }
}

void anp_explain_feature_wait(const anp_core *core, const anp_ticket *ticket, anypool_error *text)
{
    if (permits_of(core)) {
        anp_explain_permit_wait(core, ticket, text);
    }
    if (items_of(core)) {
        anp_explain_item_wait(core, ticket, text);
    }
}

/* --- Dispatch --- */

bool anp_on_step_before_creates(anp_core *core)
{
    return (has_shares(core) && anp_shares_reopen(core)) ||
           (has_successors(core) && (anp_place_a_successor(core) || anp_refresh_gives_up(core))) ||
           (items_of(core) && anp_probe_an_item(core));
}

bool anp_on_step_after_creates(anp_core *core)
{
    return (has_shares(core) && anp_shares_fall_back(core)) ||
           (has_successors(core) && !(permits_of(core) && anp_line_awaits_permit(core)) &&
            (anp_replace_a_resource(core) || anp_forecasts_review(core))) ||
           (items_of(core) && anp_route_a_waiter(core));
}

void anp_on_dispatched(anp_core *core)
{
    if (permits_of(core) && items_of(core)) {
        anp_permits_note_choices(core, items_of(core)->changes, anp_has_open_choices(core));
    }
    if (permits_of(core)) {
        anp_permits_signal_member(core);
        anp_dispatch_at(core, core->closed ? permits_of(core)->flush_until : 0);
    }
}

/* --- Keys and their demand --- */

void anp_on_key_added(anp_core *core, anp_key *key, const anp_key_name *name, void *extra)
{
    key->room = anp_room_of_new_key(core, name);
    if (items_of(core)) {
        key->features.item = extra;
        key->features.item->key = key;
        extra = key->features.item + 1;
    }
    if (permits_of(core)) {
        anp_permits_add_key(core, key, name, extra);
    }
}

void anp_on_key_forgotten(anp_core *core, anp_key *key)
{
    if (permits_of(core)) {
        anp_permits_forget_key(core, key);
    }
}

bool anp_on_key_visit(anp_core *core, anp_key *key)
{
    if (has_spares(core)) {
        anp_spares_set_target(core, key);
    }
    if (has_shares(core)) {
        anp_shares_note_key(core, key);
    }
    if (items_of(core)) {
        anp_item_review(core, key->features.item);
    }
    return (has_successors(core) && anp_first_due(key)) || (items_of(core) && key->backoff.delay) ||
           (permits_of(core) && permits_of(core)->watched);
}

/* Permits come last, since they hold back whatever creates the others want. */
void anp_on_key_review(anp_core *core, anp_key *key, anp_review *review)
{
    if (has_spares(core)) {
        anp_spares_review(core, key, review);
    }
    if (has_successors(core)) {
        anp_successors_review(core, key, review);
    }
    if (permits_of(core)) {
        anp_permits_review(core, key, review);
    }
    if (items_of(core)) { /* it then has room again */
        anp_review_again_at(core, review, anp_backoff_ends(key));
        anp_review_again_at(core, review, key->features.item->wished_until);
    }
}

void anp_on_rest_changed(anp_core *core, anp_key *key)
{
    if (items_of(core)) {
        anp_item_changed(core, key->features.item);
    }
}

void anp_on_rest_asked(anp_core *core, const anp_key *key, int64_t span)
{
    if (permits_of(core)) {
        anp_announce_rest(core, key, span);
    }
}

bool anp_may_rest(const anp_core *core, const anp_key *key)
{
    return !items_of(core) || key->features.item->is_listed;
}

void anp_on_key_usable(anp_core *core, anp_key *key)
{
    if (permits_of(core)) {
        anp_apply_known_rest(core, key);
    }
}

void anp_on_fresh_start(anp_core *core, const anp_key_name *name)
{
    anp_key *key = items_of(core) ? anp_key_find(core, name) : NULL;
    if (items_of(core) && (key || !name)) {
        anp_forgive_items(core, key);
    }
    if (permits_of(core)) {
        anp_announce_end_of_rests(core, name);
    }
}

bool anp_is_kept(const anp_core *core, const anp_key *key)
{
    return items_of(core) && key->features.item->is_listed;
}

static bool wishes_item(const anp_core *core, const anp_key *key)
{
    return items_of(core) && anp_item_is_wished(core, key->features.item);
}

static bool needs_create_for_probe(const anp_core *core, const anp_key *key)
{
    return items_of(core) && anp_item_needs_create(core, key->features.item);
}

static bool wants_spares(const anp_core *core, const anp_key *key)
{
    return has_spares(core) && key->features.spares.target > 0;
}

static bool owes_create(const anp_core *core, const anp_key *key)
{
    return has_successors(core) && key->features.successors.owes_create_until;
}

/* A caller that gave up still gets a create started, as it would without a cap. */
static bool wants_one_for_later(const anp_core *core, const anp_key *key)
{
    return permits_of(core) && core->now < key->features.permits->wanted_until;
}

bool anp_has_wishes(const anp_core *core, const anp_key *key)
{
    return wants_spares(core, key) || owes_create(core, key) || wants_one_for_later(core, key) ||
           wishes_item(core, key) || needs_create_for_probe(core, key);
}

anp_wishes anp_wishes_for(const anp_core *core, const anp_key *key)
{
    return (anp_wishes){.refills = wants_spares(core, key) ? anp_spares_to_create(core, key) : 0,
                        .optional = (owes_create(core, key) || wishes_item(core, key)) &&
                                    !key->counts.states[ANP_CREATING],
                        .needed =
                            wants_one_for_later(core, key) || needs_create_for_probe(core, key)};
}

int64_t anp_idle_target(const anp_key *key)
{
    return key->features.spares.target;
}

/* --- Admission of creates --- */

anp_admission anp_admission_of(const anp_core *core, const anp_key *key)
{
    return permits_of(core) ? anp_permit_admission(core, key) : ANP_ADMITTED;
}

void anp_on_admission_wanted(anp_core *core, anp_key *key, bool in_line)
{
    anp_permit_ask(core, key, in_line);
}

bool anp_awaits_admission(const anp_core *core)
{
    const anp_permits *permits = permits_of(core);
    return permits && permits->asking > 0 && permits->status == ANP_STORE_OK;
}

bool anp_waiters_are_being_admitted(const anp_core *core, const anp_key *key)
{
    if (permits_of(core) && key == core->any_key) {
        return anp_store_grants(core) && !anp_choices_were_refused(core) &&
               anp_resources_for(core, key->waiters.count) <= items_of(core)->unadmitted.count &&
               anp_free_places(core, ANP_NOW) > 0;
    }
    return permits_of(core) && anp_waiters_lack_only_permits(core, key);
}

int64_t anp_admitted_by(const anp_core *core, int64_t since)
{
    return anp_permit_expected_by(core, since);
}

void anp_visit_open_choices(anp_core *core, uint32_t round, anp_choice_visitor *visit,
                            void *context)
{
    if (items_of(core)) {
        anp_items_visit_choices(core, round, visit, context);
    }
}

anypool_status anp_reason_not_to_wait(const anp_core *core, const anp_key *key,
                                      anypool_error *reason)
{
    return permits_of(core) ? anp_reason_not_to_wait_for_permit(core, key, reason) : ANYPOOL_OK;
}

/* --- Resources --- */

void *anp_given_resource(const anp_key *key)
{
    return key->features.item->resource;
}

void anp_on_tested(anp_core *core, anp_key *key, bool passed)
{
    if (items_of(core)) {
        (passed ? anp_item_passed_check : anp_item_failed)(core, key->features.item);
    }
}

void anp_on_slot_changed(anp_core *core, anp_slot *slot, anp_state was, anp_role had)
{
    anp_count_room(core, slot, was, had);
    if (has_successors(core)) {
        anp_successors_note_change(core, slot, anp_is_on_the_way(was));
    }
    if (permits_of(core)) {
        anp_permits_note_change(core, slot, was, had);
    }
}

bool anp_on_created(anp_core *core, anp_slot *slot)
{
    if (has_tenure(core)) {
        anp_tenure_begin(core, slot);
    }
    /* Another process may have had the item since its last check here. */
    if (permits_of(core) && anp_has(core, ANP_HAS_NO_CREATE) && anp_has(core, ANP_HAS_VALIDATE) &&
        !slot->key->features.item->is_failing) {
        slot->suspect = true;
        anp_slot_make_idle(core, slot);
        return true;
    }
    return has_successors(core) && anp_successors_take_created(core, slot);
}

bool anp_on_free(anp_core *core, anp_slot *slot)
{
    if (items_of(core)) {
        slot->key->features.item->freed = ++items_of(core)->freed;
    }
    return has_successors(core) && anp_successors_take_free(core, slot);
}

void anp_on_retire(anp_core *core, anp_slot *slot, anypool_reason reason)
{
    if (has_successors(core)) {
        anp_successors_note_retired(core, slot, reason);
    }
    if (permits_of(core)) {
        anp_permit_note_retired(core, slot);
    }
}

void anp_on_lifetime_cleared(anp_core *core, anp_slot *slot)
{
    if (!slot->outdated && !anp_partner_of(slot)) {
        anp_leave_stage(core, slot);
    }
}

anp_link *anp_first_out_of_service(const anp_core *core)
{
    return core->features.successors.standby.first;
}

bool anp_is_replaced(const anp_slot *slot)
{
    return slot->succession.stage == ANP_HAS_PARTNER &&
           slot->succession.partner->state == ANP_STANDBY;
}

anypool_reason anp_feature_reason_to_retire(const anp_core *core, const anp_slot *returned)
{
    return permits_of(core) ? anp_reason_to_give_permit(core, returned) : ANYPOOL_REASON_NONE;
}

/* The core sees no cached lease begin or end. */
bool anp_features_allow_caching(const anp_core *core, const anp_slot *returned)
{
    bool counts_uses = anp_options_of(core)->max_surge && core->config.max_uses != ANYPOOL_NEVER;
    /* How long a resource is in demand is known only from its second lease. */
    bool demand_is_unknown = has_tenure(core) && returned->uses < 2;
    return !has_shares(core) && !items_of(core) && !counts_uses && !demand_is_unknown &&
           returned->succession.stage != ANP_DUE &&
           !(has_spares(core) && anp_needs_refill(core, returned->key)) &&
           !(permits_of(core) && permits_of(core)->watched);
}

/* --- Leases and waiters --- */

anp_key *anp_on_choose_key(anp_core *core, const anp_choice *choice)
{
    return anp_choose_at_once(core, choice);
}

bool anp_may_join_lent(const anp_key *key)
{
    return key->features.shares.open.first || key->features.shares.suspects.first;
}

anp_slot *anp_on_find_lent(anp_core *core, anp_key *key, bool last_resort)
{
    return has_shares(core) ? anp_shares_find(core, key, last_resort) : NULL;
}

anp_slot *anp_on_lend(anp_core *core, anp_slot *slot)
{
    return has_shares(core) ? anp_share_add(core, slot) : slot;
}

void anp_on_lent(anp_core *core, anp_slot *slot, uint64_t caller)
{
    if (has_spares(core)) {
        anp_spares_note_lease(core, slot);
    }
    if (anp_options_of(core)->max_surge) {
        anp_forecast_lease(core, slot);
    }
    if (has_tenure(core)) {
        anp_note_borrower(core, slot->key, caller);
    }
    if (items_of(core)) {
        anp_item_lent(core, slot->key->features.item);
    }
}

void anp_on_quick_lease(anp_core *core, anp_slot *lent)
{
    if (lent && items_of(core)) {
        anp_item_review(core, lent->key->features.item);
    }
    /* If a resource has just begun to give way, another key's may no longer have to. */
    if (core->features.shares.giving_way.first) {
        core->needs_dispatch = true;
    } else if (lent && has_spares(core)) {
        anp_spares_set_target(core, lent->key);
        core->needs_dispatch |= anp_needs_refill(core, lent->key);
    }
}

anp_ending anp_on_lease_ending(anp_core *core, anp_slot *lease, anp_ending ending)
{
    return items_of(core) ? anp_judge_lease(core, lease, ending) : ending;
}

void anp_on_lease_end(anp_core *core, anp_slot *lease)
{
    if (items_of(core)) {
        anp_item_returned(core, lease->key->features.item);
    }
    if (has_tenure(core)) {
        anp_tenure_note_lease(core, lease);
    }
    if (has_shares(core)) {
        anp_share_remove(core, lease);
    }
}

void anp_on_returned(anp_core *core, anp_slot *slot, anp_ending ending)
{
    if (has_tenure(core)) {
        anp_tenure_note_return(core, slot, permits_of(core) && permits_of(core)->sought);
    }
    if (has_spares(core)) {
        anp_spares_note_return(core, slot, ending);
    }
}

void anp_on_wait_begin(anp_core *core, anp_ticket *waiter)
{
    if (has_tenure(core)) {
        anp_note_waiter(core, waiter);
    }
    if (items_of(core)) {
        anp_item_wait_begin(core, waiter);
    }
}

bool anp_on_turned_away(anp_core *core, anp_ticket *waiter)
{
    return items_of(core) && anp_choose_again(core, waiter);
}

bool anp_on_granted(anp_core *core, anp_ticket *waiter)
{
    return items_of(core) && anp_gather(core, waiter);
}

void anp_on_grant_settled(anp_core *core, anp_ticket *waiter, anp_slot *grant, bool collected)
{
    if (items_of(core) && collected) {
        anp_hand_out_gathered(core, waiter, grant);
    } else if (items_of(core)) {
        anp_give_back_gathered(core, waiter);
    }
}

static void want_for_later(anp_core *core, const anp_ticket *waiter)
{
    anp_key *key = anp_lacks_permit(core, waiter->key) ? waiter->key : NULL;
    key = key && key == core->any_key ? anp_item_for_later(core, waiter) : key;
    if (key) {
        anp_permit_want_for_later(core, key, waiter);
    }
}

void anp_on_wait_end(anp_core *core, anp_ticket *waiter, anypool_status status)
{
    if (items_of(core)) {
        anp_item_wait_end(core, waiter, status);
    }
    if (permits_of(core) && (status == ANYPOOL_TIMEOUT || status == ANYPOOL_TOO_MANY_WAITERS)) {
        want_for_later(core, waiter);
    }
    if (status != ANYPOOL_OK) {
        anp_note_failed_waiter(core);
    }
}
