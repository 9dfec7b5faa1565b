/* Keeps the items that have room in the order in which they are to be lent. */
#include "core.h"

/* A slow item is lent as if it had this many times as many borrowers, and one more. */
#define SLOW_COUNTS_AS 8
/* An order is: whether the item is failing, then its load, then its last lease or its position. */
#define LOAD_UNIT (INT64_C(1) << 44U)
#define HIGHEST_LOAD 100000
#define FAILING (2 * LOAD_UNIT * HIGHEST_LOAD)
/* After so many leases, the earlier ones count half as much for an item's part of the load. */
#define LEASES_IN_PERIOD 256

static bool may_create(const anp_core *core, const anp_key *key)
{
    return anp_key_free_places(core, key, ANP_NOW) > 0 && anp_more_creates_allowed(core, key) > 0 &&
           core->now >= anp_backoff_ends(key) && !anp_is_blocked(core, key);
}

bool anp_seems_ready(const anp_key *key)
{
    return key->idle.first || anp_may_join_lent(key);
}

static anp_sorted *ranking_for(anp_core *core, const anp_item *item)
{
    const anp_key *key = item->key;
    if (!item->tally.awake || (key->waiters.first && anp_oldest_unserved(core, key))) {
        return NULL;
    }
    anp_items *all = core->features.items;
    if (anp_seems_ready(key)) {
        return &all->ready;
    }
    if (!may_create(core, key)) {
        return NULL;
    }
    return anp_admission_of(core, key) == ANP_ADMITTED ? &all->creatable : &all->unadmitted;
}

/* A create or a check whose waiter has moved on is still load. */
static int64_t order_of(const anp_core *core, const anp_item *item)
{
    int64_t failing = item->is_failing ? FAILING : 0;
    if (!anp_options_of(core)->spreads_items) {
        return failing + item->position;
    }
    const uint32_t *states = item->key->counts.states;
    int64_t load =
        item->borrowers +
        anp_max(anp_waiting_for(item->key), (int64_t)states[ANP_CREATING] + states[ANP_VALIDATING]);
    load = item->is_slow ? SLOW_COUNTS_AS * (load + 1) : load;
    return failing + (anp_min(load, HIGHEST_LOAD) * LOAD_UNIT) +
           (int64_t)(item->lent % (uint64_t)LOAD_UNIT);
}

bool anp_is_less_loaded(const anp_item *item, const anp_item *other)
{
    return item->rank.order / LOAD_UNIT < other->rank.order / LOAD_UNIT;
}

static void count(anp_items *all, const anp_item *item, int change)
{
    anp_add_to_tally(&all->tally, item->tally, change);
    all->places += (int64_t)item->places * change;
    all->failing += item->counts_as_failing ? change : 0;
    all->slow += item->is_slow ? change : 0;
}

static void recount(anp_core *core, anp_item *item)
{
    count(core->features.items, item, -1);
    anp_item_tally *tally = &item->tally;
    tally->listed = item->is_listed;
    tally->fitting = tally->listed && anp_most_resources(core, item->key) > 0;
    tally->awake = tally->fitting && !anp_is_resting(item->key);
    tally->healthy = tally->awake && !item->is_failing;
    tally->stocked = tally->healthy && anp_alive(&item->key->counts) > 0;
    item->places = item->is_listed ? anp_key_cap(core, item->key) : 0;
    item->counts_as_failing = item->is_listed && item->is_failing;
    item->is_slow = item->is_listed && anp_item_is_slow(core, item);
    count(core->features.items, item, 1);
}

/* They would wait for this key alone, while another process might have a different one to give. */
static void send_back_unadmitted(anp_core *core, anp_key *key)
{
    bool is_stuck = !anp_seems_ready(key) && anp_admission_of(core, key) != ANP_ADMITTED;
    for (anp_ticket *waiter; is_stuck && (waiter = anp_oldest_unserved(core, key)) != NULL;) {
        anp_waiter_move(core, waiter, core->any_key);
        anp_recheck_waiters(core->features.items);
    }
}

void anp_item_review(anp_core *core, anp_item *item)
{
    anp_items *all = core->features.items;
    recount(core, item);
    if (item->key->waiters.first && !item->tally.awake) { /* one has come back from an inline job */
        anp_item_changed(core, item);
    } else if (item->key->waiters.first) {
        send_back_unadmitted(core, item->key);
    }
    anp_sorted *ranking = ranking_for(core, item);
    all->changes += (ranking == &all->unadmitted) != (item->ranking == &all->unadmitted);
    item->wished_until = ranking == &all->ready ? 0 : item->wished_until;
    if (item->ranking && item->ranking != ranking) {
        anp_sorted_set(item->ranking, &item->rank, ANYPOOL_NEVER);
    }
    item->ranking = ranking;
    if (ranking) {
        anp_sorted_set(ranking, &item->rank, order_of(core, item));
    }
    anp_sorted_set(&all->probes, &item->probe, anp_next_probe_at(core, item, ranking != NULL));
}

static uint64_t recent_count(anp_recent recent, const anp_items *all)
{
    uint64_t periods = (all->lent / LEASES_IN_PERIOD) - recent.period;
    return periods < 64 ? recent.count >> periods : 0;
}

static void add_lease(anp_recent *recent, const anp_items *all)
{
    /* One lease counts for more than 1, so that halving loses little. */
    *recent =
        (anp_recent){recent_count(*recent, all) + LEASES_IN_PERIOD, all->lent / LEASES_IN_PERIOD};
}

double anp_recent_fraction(const anp_items *all, const anp_item *item)
{
    uint64_t total = recent_count(all->recent, all);
    return total ? (double)recent_count(item->recent, all) / (double)total : 0;
}

void anp_item_lent(anp_core *core, anp_item *item)
{
    anp_items *all = core->features.items;
    anp_item_chosen(core, item);
    item->lent = ++all->lent;
    add_lease(&item->recent, all);
    add_lease(&all->recent, all);
    if (item->borrowers++ == 0) {
        item->moved_at = core->pool_time;
    }
}

void anp_item_returned(anp_core *core, anp_item *item)
{
    item->borrowers--;
    item->moved_at = core->pool_time;
    item->freed = ++core->features.items->freed;
}
