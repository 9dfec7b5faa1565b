/* Under a global cap, an item gets a resource only once it is admitted.
 *
 * A caller takes an item that the pool has, if one has room, so that a lease needs no word with the
 * other processes. Any better item is asked for in the background. Otherwise the waiter keeps no
 * key, and is listed as an *open choice* until one of its items is admitted. */
#include <stdlib.h>

#include "core.h"

/* How many waiters are listed at once: of those that take any item, and of the others. */
#define PLAIN_CHOICES 16
#define PARTICULAR_CHOICES 48
#define WAITERS_LOOKED_AT 1024
#define PROBES_LOOKED_AT 8
#define WISH_LASTS ANP_SECOND
/* For this long after a preferred item was not to be had, nobody waits for it. */
#define KNOWN_TO_BE_ELSEWHERE (100 * ANP_MILLISECOND)

/* --- For a caller who could be served now --- */

bool anp_awaits_preferred(anp_core *core, const anp_search *search, anp_ticket *waiter)
{
    anp_items *all = core->features.items;
    anp_item *item = anp_preferred_item(core, search);
    bool may_wait = item && item->ranking == &all->unadmitted &&
                    core->now >= item->elsewhere_until && anp_fits_own_limits(core, item->key);
    if (!waiter) {
        return may_wait;
    }
    int64_t half_of_timeout = (waiter->waiter.gives_up_at - waiter->since) / 2;
    int64_t until = anp_min(anp_admitted_by(core, waiter->since), waiter->since + half_of_timeout);
    bool waits = may_wait && core->now < until;
    bool *waited = &waiter->waiter.item.awaits_preferred;
    if (waits) {
        anp_dispatch_at(core, until);
    } else if (may_wait && *waited) {
        item->elsewhere_until = core->now + KNOWN_TO_BE_ELSEWHERE;
    }
    all->changes += waits != *waited;
    *waited = waits;
    return waits;
}

bool anp_item_is_wished(const anp_core *core, const anp_item *item)
{
    return item->is_listed && core->now < item->wished_until;
}

static void wish_for(anp_core *core, anp_item *item)
{
    if (!anp_item_is_wished(core, item)) {
        item->wished_until = core->now + WISH_LASTS;
        anp_key_touch(core, item->key);
        core->needs_dispatch = true;
    }
}

/* Items that are themselves lent do not take turns, or one process would collect them all. */
void anp_wish_for_better(anp_core *core, const anp_search *search, const anp_item *chosen)
{
    anp_items *all = core->features.items;
    anp_item *best = anp_best_in(core, search, &all->unadmitted);
    bool by_load_alone = anp_options_of(core)->spreads_items && anp_has(core, ANP_HAS_NO_CREATE);
    if (best && chosen != anp_preferred_item(core, search) &&
        (by_load_alone ? anp_is_less_loaded(best, chosen)
                       : best->rank.order < chosen->rank.order)) {
        wish_for(core, best);
    }
    anp_entry *entry = all->probes.first;
    for (int left = PROBES_LOOKED_AT; entry && entry->order <= core->now && left > 0; left--) {
        anp_item *item = ANP_CONTAINER(entry, anp_item, probe);
        if (item->ranking == &all->unadmitted && !anp_probes_by_check(core, item)) {
            wish_for(core, item);
        }
        entry = anp_sorted_next(entry);
    }
}

/* --- Open choices --- */

bool anp_has_open_choices(const anp_core *core)
{
    const anp_items *all = core->features.items;
    return all->unadmitted.first && (core->any_key->waiters.first || all->particular > 0);
}

/* One pass over the items that a request may take. */
typedef struct survey {
    const anp_search *search;
    anp_open_choice *choice;
    int64_t to_skip; /* lacking items, if there are too many to list */
    int64_t ready;
} survey;

static bool would_take(const anp_core *core, const anp_search *search, const anp_item *item)
{
    bool is_probe = search->missing == 1 && !anp_probes_by_check(core, item) &&
                    anp_sorted_has(&core->features.items->probes, &item->probe) &&
                    item->probe.order <= core->now;
    return anp_suits(search, item) && item->tally.awake &&
           (is_probe || !anp_is_passed_over(search, item));
}

static void add_held(anp_open_choice *choice, anp_key *key)
{
    if (key->members.first && choice->held_count < ANP_MOST_KEYS_IN_CHOICE) {
        choice->held[choice->held_count++] = key;
    }
}

/* An item that is creatable is about to lose its admission, since no waiter has taken it. */
static void look_at(anp_core *core, survey *self, anp_item *item)
{
    const anp_items *all = core->features.items;
    anp_open_choice *choice = self->choice;
    if (!item || !would_take(core, self->search, item)) {
        return;
    }
    item->excluded = self->search->number; /* it may come up again */
    add_held(choice, item->key);
    self->ready += item->ranking == &all->ready;
    bool is_lacking =
        item->ranking && item->ranking != &all->ready &&
        (anp_fits_own_limits(core, item->key) || anp_may_evict_for(core, self->search));
    if (is_lacking && self->to_skip-- <= 0 && choice->lacking_count < ANP_MOST_KEYS_IN_CHOICE) {
        choice->lacking[choice->lacking_count++] = item->key;
    }
}

static void look_at_ranking(anp_core *core, survey *self, const anp_sorted *ranking, int64_t most)
{
    for (anp_entry *entry = ranking->first; entry && most-- > 0; entry = anp_sorted_next(entry)) {
        look_at(core, self, anp_ranked_item(entry));
    }
}

static void look_at_unranked(anp_core *core, survey *self, const anp_list *slots)
{
    anp_link *link = slots->first;
    for (int left = ANP_MOST_KEYS_IN_CHOICE; link && left > 0; left--, link = link->next) {
        anp_item *item = anp_slot_of(link)->key->features.item;
        if (!item->ranking) {
            look_at(core, self, item);
        }
    }
}

static int64_t items_to_skip(int64_t count, uint32_t round)
{
    int64_t parts = anp_max((count + ANP_MOST_KEYS_IN_CHOICE - 1) / ANP_MOST_KEYS_IN_CHOICE, 1);
    return (round % parts) * ANP_MOST_KEYS_IN_CHOICE;
}

static void look_at_all(anp_core *core, survey *self, uint32_t round)
{
    const anp_items *all = core->features.items;
    look_at_ranking(core, self, &all->ready, ANP_MOST_KEYS_IN_CHOICE);
    look_at_ranking(core, self, &all->creatable, ANP_MOST_KEYS_IN_CHOICE);
    self->to_skip = items_to_skip(all->unadmitted.count, round);
    look_at_ranking(core, self, &all->unadmitted, self->to_skip + ANP_MOST_KEYS_IN_CHOICE);
    look_at_unranked(core, self, &core->lent);
    /* A create whose waiter has moved on would otherwise give way as soon as it ended. */
    look_at_unranked(core, self, &core->queued);
    look_at_unranked(core, self, &core->running);
    look_at_unranked(core, self, &core->slow);
}

static void look_at_named(anp_core *core, survey *self, uint32_t round)
{
    const anp_choice *named = self->search->choice;
    uint32_t first = (uint32_t)items_to_skip(named->among_count, round);
    for (uint32_t index = 0; index < named->among_count; index++) {
        look_at(core, self,
                anp_item_named(core, &named->among[(first + index) % named->among_count]));
    }
}

static int by_rank(const void *left, const void *right)
{
    const anp_item *a = (*(anp_key *const *)left)->features.item;
    const anp_item *b = (*(anp_key *const *)right)->features.item;
    return (a->rank.order > b->rank.order) - (a->rank.order < b->rank.order);
}

static void describe_choice(anp_core *core, const anp_search *search, uint32_t round,
                            anp_open_choice *choice)
{
    const anp_ticket *waiter = choice->waiter;
    const anp_item_waiter *own = &waiter->waiter.item;
    survey self = {.search = search, .choice = choice};
    choice->lacking_count = choice->held_count = 0;
    for (uint32_t index = 0; index < own->gathered; index++) {
        add_held(choice, anp_slot_for_lease(core, own->choice->leases[index].id)->key);
    }
    choice->gathered_count = choice->held_count;
    add_held(choice, waiter->key);
    anp_item *preferred = anp_preferred_item(core, search);
    look_at(core, &self, preferred);
    uint32_t sorted_from = choice->lacking_count;
    if (!own->awaits_preferred) {
        (search->choice->among ? look_at_named : look_at_all)(core, &self, round);
    }
    qsort((void *)&choice->lacking[sorted_from], choice->lacking_count - sorted_from,
          sizeof *choice->lacking, by_rank);
    bool is_itself_lent = anp_has(core, ANP_HAS_NO_CREATE);
    bool wants_several = anp_wants_several(own->choice);
    choice->count = search->missing - (wants_several ? self.ready : 0);
    choice->in_turn = is_itself_lent || wants_several;
    choice->spreads = is_itself_lent && anp_options_of(core)->spreads_items && !preferred &&
                      core->features.items->slow == 0;
}

/* For a request for several, the item that it is being served from is as good as gathered. */
static anp_search search_for(anp_core *core, const anp_ticket *waiter)
{
    const anp_item_waiter *own = &waiter->waiter.item;
    anp_search search = anp_search_begin(core, own->choice, own->gathered);
    if (waiter->key != core->any_key) {
        waiter->key->features.item->excluded = search.number;
        search.missing--;
    }
    return search;
}

void anp_items_visit_choices(anp_core *core, uint32_t round, anp_choice_visitor *visit,
                             void *context)
{
    anp_items *all = core->features.items;
    anp_claims made = {.after = all->searches};
    anp_open_choice choice;
    int64_t plain = 0;
    int64_t particular = 0;
    int64_t most_plain = PLAIN_CHOICES * core->config.waiters_per_resource;
    anp_entry *entry = all->waiters.first;
    for (int left = WAITERS_LOOKED_AT; entry && left > 0; left--, entry = anp_sorted_next(entry)) {
        choice.waiter = anp_item_waiter_at(entry);
        const anp_item_waiter *own = &choice.waiter->waiter.item;
        bool wants_several = anp_wants_several(own->choice);
        if (choice.waiter->key != core->any_key && !wants_several) {
            continue;
        }
        /* One new resource serves several of those that take any. */
        bool is_particular = anp_is_particular(own->choice) || own->awaits_preferred;
        bool is_listed = is_particular
                             ? particular < PARTICULAR_CHOICES
                             : plain < most_plain && plain % core->config.waiters_per_resource == 0;
        *(is_particular ? &particular : &plain) += 1;
        if (!is_listed) {
            continue;
        }
        anp_search search = search_for(core, choice.waiter);
        if (!wants_several ||
            (search.suitable.awake >= search.missing && anp_claim(core, &search, &made))) {
            describe_choice(core, &search, round, &choice);
            visit(core, &choice, context);
        }
    }
}

anp_key *anp_item_for_later(anp_core *core, const anp_ticket *waiter)
{
    anp_search search = anp_search_begin(core, waiter->waiter.item.choice, 0);
    anp_item *item;
    while ((item = anp_best_in(core, &search, &core->features.items->unadmitted)) != NULL &&
           anp_has_wishes(core, item->key)) {
        item->excluded = search.number;
    }
    return item ? item->key : NULL;
}
