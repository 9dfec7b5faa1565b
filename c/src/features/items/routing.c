/* Moves each waiter to the item that is to serve it, in the order of their turns. A waiter that no
 * item can serve now holds up nobody.
 *
 * A request for several items may hold some while it waits for others only if no earlier one could
 * want the same items or room, so no two can deadlock. Otherwise it goes ahead only if all that it
 * needs has room. */
#include "core.h"

static anp_item *choose(anp_core *core, const anp_search *search, anp_ticket *waiter)
{
    if (!core->features.items->unadmitted.first) {
        return anp_choose_item(core, search);
    }
    anp_item *item =
        anp_awaits_preferred(core, search, waiter) ? NULL : anp_choose_item(core, search);
    if (item) {
        anp_wish_for_better(core, search, item);
    }
    return item;
}

anp_key *anp_choose_at_once(anp_core *core, const anp_choice *choice)
{
    anp_items *all = core->features.items;
    all->asked_at = core->now;
    if (all->waiters.first || (choice && choice->count > 0) || core->closed) {
        return NULL;
    }
    if (all->probes.first && all->probes.first->order <= core->now) {
        core->needs_dispatch = true;
    }
    anp_search search = anp_search_begin(core, choice, 0);
    const anp_item *item = choose(core, &search, NULL);
    return item ? item->key : NULL;
}

void anp_item_wait_begin(anp_core *core, anp_ticket *waiter)
{
    anp_items *all = core->features.items;
    anp_item_waiter *own = &waiter->waiter.item;
    all->asked_at = core->now;
    all->changes++;
    all->particular += anp_is_particular(own->choice);
    all->must_recheck |=
        anp_wants_several(own->choice); /* it may go before one that is gathering */
    anp_sorted_insert(&all->waiters, &own->entry, anp_turn_of(waiter));
    anp_search search = anp_search_begin(core, own->choice, 0);
    anp_refuse_if_hopeless(core, waiter, &search);
}

void anp_item_wait_end(anp_core *core, anp_ticket *waiter, anypool_status status)
{
    anp_items *all = core->features.items;
    anp_sorted_remove(&all->waiters, &waiter->waiter.item.entry);
    all->changes++;
    all->particular -= anp_is_particular(waiter->waiter.item.choice);
    if (status != ANYPOOL_OK) {
        anp_give_back_gathered(core, waiter);
    }
}

bool anp_choose_again(anp_core *core, anp_ticket *waiter)
{
    const anp_key *key = waiter->key;
    if (anp_seems_ready(key) && anp_most_resources(core, key) > 0) {
        return false; /* it would only come back to this item */
    }
    anp_waiter_move(core, waiter, core->any_key);
    anp_recheck_waiters(core->features.items);
    return true;
}

static bool move_to(anp_core *core, anp_ticket *waiter, anp_item *item)
{
    if (!item || item->key == waiter->key) {
        return false;
    }
    core->features.items->changes++;
    waiter->waiter.item.awaits_preferred = false;
    waiter->waiter.item.chosen_at = core->now;
    waiter->waiter.item.chosen_after = core->features.items->freed;
    anp_item_chosen(core, item);
    anp_waiter_move(core, waiter, item->key);
    return true;
}

/* For a waiter that has an item, and waits for a create or a check. It takes a resource that has
 * come free meanwhile, unless it has the item that it prefers. Once it is late, it takes any. */
static bool move_on(anp_core *core, anp_ticket *waiter, anp_search *search)
{
    const anp_item_waiter *own = &waiter->waiter.item;
    anp_item *item = waiter->key->features.item;
    const anp_key_name *prefer = search->choice->prefer;
    int64_t patience = anp_min((waiter->waiter.gives_up_at - own->chosen_at) / 2, ANP_SLOW_AFTER);
    bool is_late = core->now >= own->chosen_at + patience;
    bool has_no_job = anp_oldest_unserved(core, item->key) && item->key->demand.creates == 0;
    anp_dispatch_at(core, own->chosen_at + patience);
    if (!is_late && !has_no_job && prefer && anp_key_has_name(item->key, prefer)) {
        return false;
    }
    search->needs_no_wait = true;
    search->freed_after = is_late || has_no_job ? 0 : own->chosen_after + 1;
    anp_item *other = anp_choose_item(core, search);
    int64_t waited = core->now - own->chosen_at;
    if (!other && waited >= ANP_SLOW_AFTER &&
        (has_no_job || !search->suitable.stocked || anp_oldest_unserved(core, item->key))) {
        search->needs_no_wait = search->may_queue = false;
        other = anp_choose_item(core, search);
    }
    if (other && other != item && waited >= ANP_SLOW_AFTER && !has_no_job) {
        anp_item_kept_waiting(core, item, waited);
    }
    return move_to(core, waiter, other);
}

/* An earlier request may have taken the room of the item that the waiter was given. That one could
 * keep the room until it had the items that this one holds. */
static bool has_item_with_room(const anp_core *core, const anp_ticket *waiter)
{
    const anp_key *key = waiter->key;
    return key != core->any_key && (waiter->job || !anp_oldest_unserved(core, key) ||
                                    anp_seems_ready(key) || anp_fits_own_limits(core, key));
}

/* Whether a request for several may go on gathering. */
static bool may_gather(anp_core *core, const anp_ticket *waiter, const anp_search *search,
                       bool is_first)
{
    return anp_may_keep_gathered(core, waiter) && search->suitable.awake >= search->missing &&
           (is_first ||
            anp_has_room_for_all(core, search, search->missing - has_item_with_room(core, waiter)));
}

/* Returns whether it changed anything. */
static bool route(anp_core *core, anp_ticket *waiter, anp_claims *made)
{
    const anp_item_waiter *own = &waiter->waiter.item;
    anp_search search = anp_search_begin(core, own->choice, own->gathered);
    search.is_impatient =
        core->now >= waiter->waiter.gives_up_at && !anp_has(core, ANP_HAS_NO_CREATE);
    bool has_item = waiter->key != core->any_key;
    if (anp_wants_several(own->choice)) {
        search.may_queue =
            search.suitable.awake >= search.missing && anp_claim(core, &search, made);
        bool goes_on = may_gather(core, waiter, &search, search.may_queue);
        if (!goes_on && own->gathered > 0) {
            anp_give_back_gathered(core, waiter);
            return true;
        }
        if (!goes_on && !has_item) {
            return core->features.items->must_recheck &&
                   anp_refuse_if_hopeless(core, waiter, &search);
        }
    }
    if (waiter->job) {
        return false;
    }
    if (has_item) {
        return move_on(core, waiter, &search);
    }
    return move_to(core, waiter, choose(core, &search, waiter)) ||
           (core->features.items->must_recheck && anp_refuse_if_hopeless(core, waiter, &search));
}

bool anp_route_a_waiter(anp_core *core)
{
    anp_items *all = core->features.items;
    anp_claims made = {.after = all->searches};
    bool any_item_is_no_use = false; /* so a later waiter that takes any would find none either */
    uint32_t particular = all->particular;
    /* Under a global cap, a waiter may also have to stop waiting for an item, or give one back. */
    bool may_help = all->ready.first || all->creatable.first || all->must_recheck ||
                    anp_options_of(core)->global_cap;
    for (anp_entry *entry = may_help && !core->closed ? all->waiters.first : NULL;
         entry && (particular > 0 || !any_item_is_no_use); entry = anp_sorted_next(entry)) {
        anp_ticket *waiter = anp_item_waiter_at(entry);
        bool takes_any = !anp_is_particular(waiter->waiter.item.choice);
        particular -= !takes_any;
        if (takes_any && any_item_is_no_use) {
            continue;
        }
        if (route(core, waiter, &made)) {
            return true;
        }
        if (takes_any && waiter->key == core->any_key && !all->must_recheck &&
            !waiter->waiter.item.awaits_preferred) {
            any_item_is_no_use = true;
        }
    }
    all->must_recheck = false;
    return false;
}
