/* What the state of the items means for a caller, and how it is reported. */
#include "core.h"

/* How many of the suitable items will be back from their rests while the waiter is still there. */
static int64_t count_returning(const anp_core *core, const anp_ticket *waiter,
                               const anp_search *search)
{
    int64_t count = 0;
    for (anp_entry *entry = core->resting.first;
         entry && count < search->missing &&
         !anp_rest_outlasts(core, anp_resting_key(entry), waiter);
         entry = anp_sorted_next(entry)) {
        count += anp_suits(search, anp_resting_key(entry)->features.item);
    }
    return count;
}

/* If too few items are left whose creates do not fail fast, returns one of those that do. */
static const anp_key *key_that_fails_fast(const anp_core *core, const anp_search *search)
{
    const anp_key *last = NULL;
    int64_t left = search->suitable.fitting;
    anp_link *link = left - core->failing.count < search->missing ? core->failing.first : NULL;
    for (; link; link = link->next) {
        const anp_key *key = ANP_CONTAINER(link, anp_key, failing_link);
        if (anp_suits(search, key->features.item) && anp_fails_fast(core, key) &&
            !anp_key_is_full(core, key) && !key->features.item->ranking) {
            left--;
            last = key;
        }
    }
    return left < search->missing ? last : NULL;
}

static anypool_status reason_not_to_wait_for_admission(anp_core *core, const anp_search *search,
                                                       anypool_error *reason)
{
    const anp_item *item = search->suitable.stocked < search->missing
                               ? anp_best_in(core, search, &core->features.items->unadmitted)
                               : NULL;
    return item ? anp_reason_not_to_wait(core, item->key, reason) : ANYPOOL_OK;
}

static bool can_never_be_met(const anp_core *core, const anp_ticket *waiter,
                             const anp_search *search, anypool_error *reason)
{
    const anp_choice *choice = search->choice;
    const anypool_global_cap *cap = anp_options_of(core)->global_cap;
    long long suitable = search->suitable.listed + waiter->waiter.item.gathered;
    if (anp_exceeds_max_size(core, choice->count)) {
        anp_say(reason, "count is %u, but max_size is %u", choice->count, core->config.max_size);
    } else if (cap && choice->count > cap->limit) {
        anp_say(reason, "count is %u, but the limit of %s is %lld", choice->count, cap->label,
                (long long)cap->limit);
    } else if (search->suitable.listed >= search->missing ||
               (!choice->among && !core->features.items->list.first)) {
        return false;
    } else if (suitable > 0) {
        anp_say(reason, "count is %u, but only %lld of its items will do", choice->count, suitable);
    } else {
        anp_say(reason,
                choice->avoid_count ? "no item is left to try" : "among names none of its items");
    }
    return true;
}

bool anp_refuse_if_hopeless(anp_core *core, anp_ticket *waiter, const anp_search *search)
{
    anypool_error reason;
    const anp_key *failing = key_that_fails_fast(core, search);
    anypool_status refusal = reason_not_to_wait_for_admission(core, search, &reason);
    int64_t short_by = search->missing - search->suitable.awake;
    if (can_never_be_met(core, waiter, search, &reason)) {
        anp_waiter_fail(core, waiter, ANYPOOL_INVALID_ARGUMENT, &reason);
    } else if (search->suitable.listed > 0 && search->suitable.fitting < search->missing) {
        anp_say(&reason,
                "too few of its items can fit within its limits, beside the others' min_idle");
        anp_waiter_fail(core, waiter, ANYPOOL_NO_ROOM, &reason);
    } else if (failing) {
        anp_waiter_fail(core, waiter, ANYPOOL_CREATE_FAILED, anp_create_error(failing));
    } else if (refusal != ANYPOOL_OK) {
        anp_waiter_fail(core, waiter, refusal, &reason);
    } else if (short_by > 0 && search->suitable.listed > 0 &&
               count_returning(core, waiter, search) < short_by) {
        anp_waiter_expire(core, waiter);
    }
    return waiter->status != ANP_PENDING;
}

static bool is_among(const anp_choice *choice, const anp_key *key)
{
    bool found = !choice || !choice->among;
    for (uint32_t index = 0; !found && index < choice->among_count; index++) {
        found = anp_key_has_name(key, &choice->among[index]);
    }
    return found;
}

void anp_explain_item_wait(const anp_core *core, const anp_ticket *ticket, anypool_error *text)
{
    const anp_items *all = core->features.items;
    if (!all->list.first) {
        anp_add(text, "; it has no items");
        return;
    }
    anp_add(text, "; items: %u in all, %u resting, %lld failing, %lld slow", all->list.count,
            core->resting.count, (long long)all->failing, (long long)anp_count_slow_items(core));
    const anp_choice *choice = ticket->wait == ANP_WAIT_LEASE ? ticket->waiter.item.choice : NULL;
    anp_entry *entry = core->resting.first;
    while (entry && !is_among(choice, anp_resting_key(entry))) {
        entry = anp_sorted_next(entry);
    }
    if (entry) {
        anp_add(text, "; the first returns ");
        anp_add_rest_left(core, anp_resting_key(entry), text);
    }
}

void anp_add_item_stats(const anp_core *core, const anp_key *key, anypool_stats *stats)
{
    const anp_items *all = core->features.items;
    const anp_item *item = key ? key->features.item : NULL;
    if (item) {
        stats->failing = item->is_failing;
        stats->slow = anp_item_is_slow(core, item);
    } else if (!key) {
        stats->failing = (uint64_t)all->failing;
        stats->slow = (uint64_t)anp_count_slow_items(core);
        stats->max_size = (uint32_t)anp_min(stats->max_size, all->places);
        stats->min_idle = (uint32_t)core->floors.places;
    }
}

static anp_item_info describe(const anp_core *core, const anp_item *item)
{
    const anp_key *key = item->key;
    return (anp_item_info){.tag = key->tag,
                           .borrowers = item->borrowers,
                           .acquired = key->counts.totals.acquired,
                           .recent_fraction = anp_recent_fraction(core->features.items, item),
                           .rests_for = anp_rest_left(core, key),
                           .failing = item->is_failing,
                           .slow = anp_item_is_slow(core, item)};
}

uint32_t anp_describe_items(const anp_core *core, anp_item_info *infos, uint32_t room)
{
    const anp_list *list = &core->features.items->list;
    uint32_t count = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (anp_link *link = list->first; link && count < room; link = link->next) {
            const anp_item *item = anp_item_at(link);
            bool goes_first = list->count <= room || !item->tally.healthy || item->is_slow;
            if (goes_first == (pass == 0)) {
                infos[count++] = describe(core, item);
            }
        }
    }
    return list->count;
}
