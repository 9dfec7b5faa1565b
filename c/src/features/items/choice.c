/* Which item a request gets. */
#include "core.h"

static const anp_choice any_one;

/* Returns what the item had added to the tally, or nothing if it was excluded already. */
static anp_item_tally exclude(anp_item *item, uint64_t search)
{
    if (!item || item->excluded == search) {
        return (anp_item_tally){0};
    }
    item->excluded = search;
    return item->tally;
}

anp_search anp_search_begin(anp_core *core, const anp_choice *choice, uint32_t gathered)
{
    anp_items *all = core->features.items;
    choice = choice ? choice : &any_one;
    uint64_t number = ++all->searches;
    anp_item_tally suitable = all->tally;
    for (uint32_t index = 0; index < choice->avoid_count; index++) {
        anp_item *avoided = anp_item_named(core, &choice->avoid[index]);
        anp_add_to_tally(&suitable, exclude(avoided, number), -1);
    }
    for (uint32_t index = 0; index < gathered; index++) {
        anp_item *held = anp_slot_for_lease(core, choice->leases[index].id)->key->features.item;
        anp_add_to_tally(&suitable, exclude(held, number), -1);
    }
    if (choice->among) {
        suitable = (anp_item_tally){0};
        for (uint32_t index = 0; index < choice->among_count; index++) {
            anp_item *item = anp_item_named(core, &choice->among[index]);
            if (item && item->named != number && item->excluded != number) {
                item->named = number;
                anp_add_to_tally(&suitable, item->tally, 1);
            }
        }
    }
    /* Built last: filling it in and then copying it out would stall the processor at each lease. */
    return (anp_search){.choice = choice,
                        .suitable = suitable,
                        .missing = anp_max(choice->count, 1) - gathered,
                        .number = number,
                        .may_queue = true};
}

bool anp_suits(const anp_search *search, const anp_item *item)
{
    return item->is_listed && item->excluded != search->number &&
           (!search->choice->among || item->named == search->number);
}

bool anp_is_passed_over(const anp_search *search, const anp_item *item)
{
    return item->is_failing && search->suitable.healthy > 0;
}

static bool will_do(anp_core *core, const anp_search *search, anp_item *item)
{
    if (!anp_suits(search, item) || anp_is_passed_over(search, item) ||
        (search->must_fit && !anp_fits_own_limits(core, item->key))) {
        return false;
    }
    return !search->needs_no_wait || (item->freed >= search->freed_after && !item->is_slow &&
                                      !item->key->waiters.first && anp_ready_slot(core, item->key));
}

anp_item *anp_best_in(anp_core *core, const anp_search *search, const anp_sorted *ranking)
{
    const anp_choice *choice = search->choice;
    anp_item *best = NULL;
    if (choice->among) {
        for (uint32_t index = 0; ranking->first && index < choice->among_count; index++) {
            anp_item *item = anp_item_named(core, &choice->among[index]);
            if (item && item->ranking == ranking &&
                (!best || item->rank.order < best->rank.order) && will_do(core, search, item)) {
                best = item;
            }
        }
        return best;
    }
    for (anp_entry *entry = ranking->first; entry && !best; entry = anp_sorted_next(entry)) {
        if (anp_is_passed_over(search, anp_ranked_item(entry))) {
            break; /* failing items come last */
        }
        best = will_do(core, search, anp_ranked_item(entry)) ? anp_ranked_item(entry) : NULL;
    }
    return best;
}

/* Whether the item can serve the request without waiting for room. */
static bool has_room(const anp_core *core, const anp_search *search, const anp_item *item)
{
    const anp_items *all = core->features.items;
    return item->ranking == &all->ready ||
           (item->ranking == &all->creatable && !search->is_impatient &&
            anp_fits_own_limits(core, item->key));
}

static anp_item *item_to_probe(const anp_core *core, const anp_search *search)
{
    for (anp_entry *entry = core->features.items->probes.first; entry && entry->order <= core->now;
         entry = anp_sorted_next(entry)) {
        anp_item *item = ANP_CONTAINER(entry, anp_item, probe);
        bool may_evict = item->ranking == &core->features.items->creatable && item->is_failing &&
                         !search->is_impatient && core->offers.total.places > core->demand.creates;
        if (anp_suits(search, item) && !anp_probes_by_check(core, item) &&
            (has_room(core, search, item) || may_evict)) {
            return item;
        }
    }
    return NULL;
}

/* In a full pool a waiter takes the next resource that comes free. It has one destroyed only if
 * that is idle, and so of no use to it, or if no item that suits it has any. */
bool anp_may_evict_for(const anp_core *core, const anp_search *search)
{
    return search->suitable.stocked == 0 || core->offers.total.places > core->demand.creates;
}

static anp_item *best_item(anp_core *core, const anp_search *search)
{
    const anp_items *all = core->features.items;
    anp_item *ready = anp_best_in(core, search, &all->ready);
    if (search->needs_no_wait || (ready && search->is_impatient)) {
        return ready;
    }
    anp_item *creatable = anp_best_in(core, search, &all->creatable);
    if (!creatable || (ready && ready->rank.order < creatable->rank.order)) {
        return ready;
    }
    if (anp_fits_own_limits(core, creatable->key)) {
        return creatable;
    }
    anp_search lighter = *search;
    lighter.must_fit = true;
    anp_item *other = !ready && anp_free_places(core, ANP_NOW) > 0
                          ? anp_best_in(core, &lighter, &all->creatable)
                          : NULL;
    if (other) {
        return other;
    }
    return ready || !(anp_may_evict_for(core, search) && search->may_queue) ? ready : creatable;
}

anp_item *anp_preferred_item(anp_core *core, const anp_search *search)
{
    const anp_key_name *prefer = search->choice->prefer;
    anp_item *item = prefer ? anp_item_named(core, prefer) : NULL;
    return item && anp_suits(search, item) && !item->is_failing && !anp_item_is_slow(core, item)
               ? item
               : NULL;
}

anp_item *anp_choose_item(anp_core *core, const anp_search *search)
{
    if (!search->needs_no_wait) {
        anp_item *item = anp_preferred_item(core, search);
        if (item && has_room(core, search, item)) {
            return item;
        }
        /* A request for several would hold a probe for as long as it gathers the rest. */
        item = search->suitable.healthy > 0 && search->missing == 1 ? item_to_probe(core, search)
                                                                    : NULL;
        if (item) {
            return item;
        }
    }
    /* An item becomes slow with time alone if its leases hang. */
    anp_item *best;
    while ((best = best_item(core, search)) != NULL &&
           best->is_slow != anp_item_is_slow(core, best)) {
        anp_item_review(core, best);
    }
    return best;
}

static int64_t count_in(anp_core *core, const anp_search *search, const anp_sorted *ranking,
                        int64_t most)
{
    int64_t count = 0;
    for (anp_entry *entry = ranking->first; entry && count < most; entry = anp_sorted_next(entry)) {
        count += will_do(core, search, anp_ranked_item(entry));
    }
    return count;
}

/* If resources take more room than a place, places do not tell whether several would fit. */
bool anp_has_room_for_all(anp_core *core, const anp_search *search, int64_t count)
{
    const anp_items *all = core->features.items;
    int64_t places =
        anp_counts_room(core) ? 0 : anp_free_places(core, ANP_NOW) - core->demand.creates;
    count -= count_in(core, search, &all->ready, count);
    return count <= 0 ||
           (count <= places && count_in(core, search, &all->creatable, count) == count);
}
