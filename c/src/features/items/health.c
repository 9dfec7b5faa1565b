/* What the pool learns about an item from its leases, creates and checks.
 *
 * A *failing* item gets one probe at a time, with the pauses of the create back-off. A *slow* one
 * gets a lease now and then, to measure it again. */
#include "core.h"

/* A lease is long if it lasts this many times the typical one, and a little more. */
#define LONG_LEASE 3
/* An item that seems to hang gets no other lease that could show it to be well. So a single lease
 * must be out for this many times the typical one. */
#define HUNG_LEASE 20
#define NOISE ANP_MILLISECOND
/* Lease times vary, so an item is slow only once its long leases outnumber the others by this. */
#define LONG_LEASES_TO_BE_SLOW 6
#define LEASES_IN_MEAN 8
/* The typical lease comes from so many items, and is worked out this often. */
#define ITEMS_SAMPLED 31
#define SAMPLE_EVERY (50 * ANP_MILLISECOND)
#define FIRST_LEASES 64
/* A slow item's probes take up about a tenth of its time at most. */
#define SHORTEST_PROBE_PAUSE ANP_SECOND
#define LONGEST_PROBE_PAUSE (30 * ANP_SECOND)
#define PAUSE_IN_LEASES 10

static bool is_over(const anp_items *all, int64_t span, int64_t typical_leases)
{
    return all->typical_lease && (span - NOISE) / typical_leases > all->typical_lease;
}

bool anp_item_is_slow(const anp_core *core, const anp_item *item)
{
    const anp_items *all = core->features.items;
    bool hangs = item->borrowers > 0 && is_over(all, core->pool_time - item->moved_at,
                                                item->borrowers > 1 ? LONG_LEASE : HUNG_LEASE);
    return (hangs && all->list.count > 1) || (item->long_leases == LONG_LEASES_TO_BE_SLOW &&
                                              item->mean_lease > 2 * all->typical_lease);
}

/* An item that has hung since its last review has one of the oldest leases. */
int64_t anp_count_slow_items(const anp_core *core)
{
    const anp_item *hung[ITEMS_SAMPLED];
    int count = 0;
    anp_link *link = core->lent.first;
    for (int left = ITEMS_SAMPLED; link && left > 0; left--, link = link->next) {
        const anp_item *item = anp_slot_of(link)->key->features.item;
        bool is_new = item->is_listed && !item->is_slow && anp_item_is_slow(core, item);
        for (int index = 0; is_new && index < count; index++) {
            is_new = hung[index] != item;
        }
        hung[count] = item;
        count += is_new;
    }
    return core->features.items->slow + count;
}

/* Takes the lower median, so that of two items the faster is typical. */
static void find_typical_lease(anp_core *core)
{
    anp_items *all = core->features.items;
    int64_t means[ITEMS_SAMPLED];
    int count = 0;
    anp_link *link = all->list.first;
    for (int left = ITEMS_SAMPLED; link && left > 0; left--, link = link->next) {
        const anp_item *item = anp_item_at(link);
        if (item->is_slow != anp_item_is_slow(core, item)) {
            anp_key_touch(core, item->key);
        }
        if (item->mean_lease) {
            int position = count++;
            for (; position > 0 && means[position - 1] > item->mean_lease; position--) {
                means[position] = means[position - 1];
            }
            means[position] = item->mean_lease;
        }
    }
    all->typical_lease = count ? means[(count - 1) / 2] : 0;
    all->typical_at = core->pool_time;
}

static void pause_probes_of_slow(const anp_core *core, anp_item *item)
{
    int64_t pause =
        SHORTEST_PROBE_PAUSE + (anp_min(item->mean_lease, LONGEST_PROBE_PAUSE) * PAUSE_IN_LEASES);
    if (!item->is_failing) {
        item->probe_at = core->now + anp_min(pause, LONGEST_PROBE_PAUSE);
    }
}

static void note_span(anp_core *core, anp_item *item, int64_t span)
{
    anp_items *all = core->features.items;
    bool was_unknown = item->mean_lease == 0;
    item->mean_lease += (span - item->mean_lease) / (was_unknown ? 1 : LEASES_IN_MEAN);
    item->mean_lease = anp_max(item->mean_lease, 1);
    if (all->lent - all->list.count < FIRST_LEASES ||
        core->pool_time - all->typical_at >= SAMPLE_EVERY) {
        find_typical_lease(core);
    }
    if (is_over(all, span, LONG_LEASE)) {
        item->long_leases += item->long_leases < LONG_LEASES_TO_BE_SLOW;
        pause_probes_of_slow(core, item);
    } else {
        item->long_leases -= item->long_leases > 0;
    }
}

void anp_item_kept_waiting(anp_core *core, anp_item *item, int64_t span)
{
    item->mean_lease = anp_max(item->mean_lease, span);
    item->long_leases = LONG_LEASES_TO_BE_SLOW;
    pause_probes_of_slow(core, item);
}

/* --- Failing --- */

void anp_item_changed(anp_core *core, anp_item *item)
{
    while (item->key->waiters.first) {
        anp_waiter_move(core, anp_first_waiter(item->key), core->any_key);
    }
    anp_recheck_waiters(core->features.items);
}

/* Only a failed probe lengthens the pause. So when every item fails, as with a bug in the caller,
 * all are soon back once that is over. */
void anp_item_failed(anp_core *core, anp_item *item)
{
    if (!item->is_listed) {
        return;
    }
    if (!item->is_failing || item->is_probed) {
        item->probe_at = anp_next_pause(core, &item->delay);
    }
    item->is_failing = true;
    item->is_probed = false;
    anp_item_changed(core, item);
}

/* The delay stays until a lease is clean, in case the check does not see what is wrong. */
void anp_item_passed_check(anp_core *core, anp_item *item)
{
    item->is_failing = item->is_probed = false;
    anp_key_touch(core, item->key);
}

static void forgive(anp_core *core, anp_item *item)
{
    item->delay = item->long_leases = 0;
    anp_item_passed_check(core, item);
}

void anp_forgive_items(anp_core *core, anp_key *key)
{
    if (key) {
        forgive(core, key->features.item);
    }
    for (anp_link *link = key ? NULL : core->features.items->list.first; link; link = link->next) {
        forgive(core, anp_item_at(link));
    }
}

anp_ending anp_judge_lease(anp_core *core, anp_slot *lease, anp_ending ending)
{
    anp_item *item = lease->key->features.item;
    bool by_ending = lease->judgement == ANP_JUDGE_BY_ENDING;
    bool is_clean = by_ending && ending == ANP_RETURNED;
    bool failed = lease->judgement == ANP_JUDGE_FAILED || ending == ANP_RESET_FAILED ||
                  (by_ending && ending == ANP_DISCARDED);
    lease->judgement = ANP_JUDGE_BY_ENDING;
    /* A lease that was cut short shows only how long it would have lasted at least. */
    int64_t span = core->pool_time - lease->since;
    if (is_clean || (item->mean_lease && span > item->mean_lease)) {
        note_span(core, item, span);
    }
    bool predates_probe = item->is_probed && lease->since < item->probed_at;
    if (failed && !predates_probe) {
        anp_item_failed(core, item);
    } else if (is_clean) {
        item->is_failing = false;
        item->delay = 0;
    }
    item->is_probed =
        item->is_probed && item->is_failing && (predates_probe || anp_probes_by_check(core, item));
    bool would_be_lost = ending == ANP_DISCARDED || ending == ANP_DROPPED;
    return would_be_lost && anp_has(core, ANP_HAS_NO_CREATE) ? ANP_SUSPECT : ending;
}

/* --- Probes --- */

bool anp_probes_by_check(const anp_core *core, const anp_item *item)
{
    return item->is_failing && anp_has(core, ANP_HAS_VALIDATE);
}

int64_t anp_next_probe_at(const anp_core *core, const anp_item *item, bool has_room)
{
    const anp_key *key = item->key;
    bool may_begin;
    if (anp_probes_by_check(core, item)) {
        may_begin = item->tally.awake && key->counts.states[ANP_VALIDATING] == 0 &&
                    (key->idle.first || !item->is_probed);
    } else if (item->is_failing) {
        may_begin = has_room && !(item->is_probed && item->borrowers + anp_waiting_for(key) > 0);
    } else {
        may_begin = has_room && item->is_slow && anp_options_of(core)->spreads_items &&
                    item->borrowers + anp_waiting_for(key) + key->counts.states[ANP_CREATING] == 0;
    }
    return may_begin ? item->probe_at : ANYPOOL_NEVER;
}

void anp_item_chosen(anp_core *core, anp_item *item)
{
    if (core->now < item->probe_at || anp_probes_by_check(core, item)) {
        return;
    }
    if (item->is_failing && core->features.items->tally.healthy > 0) {
        item->is_probed = true;
        item->probed_at = core->pool_time;
        item->probe_at = core->now + item->delay; /* in case the lease says nothing */
    } else if (item->is_slow) {
        pause_probes_of_slow(core, item);
    }
}

/* For the check that is to probe it. */
bool anp_item_needs_create(const anp_core *core, const anp_item *item)
{
    const anp_key *key = item->key;
    const uint32_t *states = key->counts.states;
    return item->is_listed && item->is_probed && anp_probes_by_check(core, item) &&
           states[ANP_IDLE] + states[ANP_CREATING] + states[ANP_VALIDATING] == 0;
}

/* A pool that nobody uses makes no probe. */
bool anp_probe_an_item(anp_core *core)
{
    anp_items *all = core->features.items;
    all->asked_at = all->waiters.first ? core->now : all->asked_at;
    if (!all->waiters.first && !anp_has(core, ANP_HAS_VALIDATE)) {
        return false; /* or each dispatch would walk through all the failing items */
    }
    for (anp_entry *entry = all->probes.first; entry; entry = anp_sorted_next(entry)) {
        anp_item *item = ANP_CONTAINER(entry, anp_item, probe);
        if (entry->order > all->asked_at) {
            anp_dispatch_at(core, all->waiters.first ? entry->order : 0);
            break;
        }
        if (anp_probes_by_check(core, item)) {
            item->is_probed = true;
            anp_key_touch(core, item->key);
            if (item->key->idle.first) {
                anp_start_check(core, anp_newest_idle(item->key), ANP_CHECK_KEEPALIVE);
            }
            return true;
        }
    }
    return false;
}
