/* Who gets each permit, and who gives way.
 *
 * Permits are handed out one at a time, each to the member that then holds fewest. It gets one that
 * is free, or else one that is about to be, or else a *donor* is asked to give one up. Where a
 * key's own limit is what is short, only the permits for that key are counted and compared. */
#include <stdlib.h>

#include "ledger.h"

/* A donor may be stopped, or in the middle of a long lease. So each time that a want has lasted
 * this much longer, twice as many donors are asked. */
#define WIDEN_AFTER (40 * ANP_MILLISECOND)
/* An overdue member that has been passed over for this long counts as holding none. Otherwise one
 * whose permits are all in long leases would starve beside members that keep swapping permits. */
#define PASSED_OVER_FOR (2 * ANP_SECOND)
/* The most donors that one plan considers, over all wants. The first in line have been served by
 * then, and the rest have a later plan. */
#define EFFORT 50000

/* What a donor can give to a taker, in the order in which donors are asked. A member that lost its
 * only resource would soon take another's, so a busy resource of a member that holds many goes
 * first. */
typedef enum donation {
    SURPLUS_IDLE, /* its member can do without it */
    SURPLUS_BUSY, /* its member holds at least two more, and is about to release it */
    OTHER_IDLE,
    OTHER_BUSY,
    NO_DONATION
} donation;

typedef struct lineup {
    anp_account **accounts;
    size_t count;
} lineup;

typedef struct planner {
    anp_ledger ledger;
    anp_plan *plan;
    int64_t now;
    lineup idle, busy; /* the donors, in the order in which they are asked */
    int64_t effort;
} planner;

static int by_wanted_since(const void *left, const void *right)
{
    const anp_account *a = *(anp_account *const *)left;
    const anp_account *b = *(anp_account *const *)right;
    return anp_compare_accounts(a, a->usage->wanted_since, b, b->usage->wanted_since);
}

/* The earliest offer comes first. So of several members that hear of one want together, each sees
 * that an earlier one is giving way already. */
static int by_idle_since(const void *left, const void *right)
{
    const anp_account *a = *(anp_account *const *)left;
    const anp_account *b = *(anp_account *const *)right;
    return anp_compare_accounts(a, a->usage->idle_since, b, b->usage->idle_since);
}

static int by_most_held(const void *left, const void *right)
{
    const anp_account *a = *(anp_account *const *)left;
    const anp_account *b = *(anp_account *const *)right;
    return anp_compare_accounts(a, -a->member->holding, b, -b->member->holding);
}

static bool wants(const anp_account *account)
{
    return account->wanted > 0 && account->member->room > 0;
}

/* A lease may last for hours, so a key that waits for one keeps no free permit from another. */
static bool may_be_served(const planner *self, const anp_account *taker)
{
    bool is_free = taker->key->free > 0 && self->ledger.total.free > 0;
    const anp_party *member = taker->member;
    return taker->wanted > 0 && member->room + (is_free ? member->room_on_hold : 0) > 0;
}

static bool has_idle(const anp_account *account)
{
    return account->idle > 0;
}

static bool has_busy(const anp_account *account)
{
    return account->past_tenure > 0;
}

static lineup line_up(const anp_scope *total, anp_account **room,
                      bool (*belongs)(const anp_account *),
                      int (*compare)(const void *, const void *))
{
    lineup line = {.accounts = room};
    ANP_EACH (anp_account, each, total->accounts, total->count) {
        if (belongs(each)) {
            line.accounts[line.count++] = each;
        }
    }
    qsort((void *)line.accounts, line.count, sizeof *line.accounts, compare);
    return line;
}

static void add_holding(anp_account *account, int64_t change)
{
    account->holding += change;
    account->member->holding += change;
}

/* Marks the holders that are not active, to be woken: they have not heard that a permit is wanted,
 * so their rows may not show an idle resource. A member does that only for its own wants. */
static void probe(const planner *self, const anp_account *taker, anp_scope *scope)
{
    if (scope->probed || (taker && taker->member != self->ledger.members)) {
        return;
    }
    scope->probed = true;
    ANP_EACH (const anp_account, each, scope->accounts, scope->count) {
        if (each->usage->held > 0 && !each->member->active) {
            each->member->row->to_probe = true;
        }
    }
}

/* How many more the donor holds than the taker. */
static int64_t lead_of(const anp_account *donor, const anp_account *taker, bool for_key)
{
    return for_key || donor->member == taker->member
               ? donor->holding - taker->holding
               : donor->member->holding - taker->member->holding;
}

static donation donation_of(const anp_account *donor, const anp_account *taker, bool for_key,
                            bool idle)
{
    bool same_pool = donor->member == taker->member;
    if (donor == taker || (for_key && donor->key != taker->key) ||
        (same_pool && donor->holding <= donor->usage->floor) ||
        (idle ? donor->idle : donor->past_tenure) <= 0) {
        return NO_DONATION;
    }
    int64_t lead = lead_of(donor, taker, for_key);
    if (idle && (same_pool || lead >= 2 || donor->long_idle > 0)) {
        return SURPLUS_IDLE;
    }
    if (idle) {
        return lead >= 0 ? OTHER_IDLE : NO_DONATION;
    }
    if (lead >= 2) {
        return donor->soon_free > 0 ? SURPLUS_BUSY : OTHER_BUSY;
    }
    bool holds_none = (for_key || same_pool ? taker->holding : taker->member->holding) <= 0;
    return holds_none || taker->usage->overdue ? OTHER_BUSY : NO_DONATION;
}

/* The first donor is counted on. Any others are asked only in case that one is slow, and not if
 * another taker has asked them already. Otherwise each of many takers would wake every donor. */
static void ask(const planner *self, anp_account *donor, const anp_account *taker, bool idle,
                bool first)
{
    anp_orders *orders = &donor->usage->orders;
    int64_t *to_give = idle ? &orders->give_idle : &orders->give_busy;
    orders->for_others = orders->for_others || donor->member != taker->member;
    if (!first && *to_give > 0) {
        return;
    }
    ++*to_give;
    if (taker->member == self->ledger.members) {
        donor->member->row->asked = true;
    }
    if (first) {
        add_holding(donor, -1);
        donor->idle -= idle;
        donor->long_idle -= idle;
        donor->past_tenure -= !idle;
        donor->soon_free -= !idle;
    }
}

static int64_t donors_to_ask(const planner *self, const anp_account *taker)
{
    int64_t widenings = anp_max(self->now - taker->usage->wanted_since, 0) / WIDEN_AFTER;
    return (int64_t)(UINT64_C(1) << (uint64_t)anp_min(widenings, 30));
}

/* False if nobody can give way. */
static bool find_donors(planner *self, anp_account *taker, bool for_key)
{
    int64_t enough = donors_to_ask(self, taker);
    int64_t asked = 0;
    int64_t asked_for_idle = 0;
    for (donation kind = SURPLUS_IDLE; kind < NO_DONATION; kind++) {
        bool idle = kind == SURPLUS_IDLE || kind == OTHER_IDLE;
        const lineup *line = idle ? &self->idle : &self->busy;
        for (size_t index = 0; index < line->count && asked < enough && self->effort > 0; index++) {
            anp_account *donor = line->accounts[index];
            self->effort -= !for_key || donor->key == taker->key;
            if (donation_of(donor, taker, for_key, idle) == kind) {
                ask(self, donor, taker, idle, asked++ == 0);
                asked_for_idle += idle;
            }
        }
    }
    if (asked_for_idle < enough) {
        probe(self, taker, for_key ? taker->key : &self->ledger.total);
    }
    self->plan->sought = true;
    if (asked_for_idle == 0) {
        taker->usage->orders.unserved = true;
    }
    taker->member->room_on_hold += asked > 0 && asked_for_idle == 0;
    return asked > 0;
}

/* Finds the taker one permit. False if there is none to be had. */
static bool serve(planner *self, anp_account *taker)
{
    anp_scope *total = &self->ledger.total;
    anp_scope *key = taker->key;
    if (key->free <= 0) {
        if (key->free + key->coming <= 0) {
            return find_donors(self, taker, true);
        }
        key->coming--;
        total->coming--;
        return true;
    }
    if (total->free > 0) {
        total->free--;
        taker->usage->orders.grant++;
    } else if (total->free + total->coming > 0) {
        total->coming--;
    } else if (!find_donors(self, taker, false)) {
        return false;
    }
    key->free--;
    return true;
}

/* By fewest held, and then by arrival. */
static int64_t place_in_line(const planner *self, const anp_account *taker)
{
    const anp_usage *usage = taker->usage;
    bool passed_over = usage->overdue && self->now - usage->wanted_since > PASSED_OVER_FOR;
    int64_t holding = taker->key->contested ? taker->holding : taker->member->holding;
    holding = passed_over && taker->wanted == usage->wanted ? 0 : holding;
    return (anp_min(anp_max(holding, 0), INT32_MAX) * (INT64_C(1) << 32U)) + taker->arrival;
}

static void serve_all(planner *self, lineup takers)
{
    anp_sorted line = {0};
    for (size_t index = 0; index < takers.count; index++) {
        anp_account *taker = takers.accounts[index];
        taker->arrival = (int64_t)index;
        anp_sorted_insert(&line, &taker->entry, place_in_line(self, taker));
    }
    while (line.first) {
        anp_account *taker = ANP_CONTAINER(line.first, anp_account, entry);
        anp_sorted_remove(&line, line.first);
        /* Its member may have been served for another key since it took its place. */
        bool is_next = place_in_line(self, taker) <= taker->entry.order;
        if (!may_be_served(self, taker) || (is_next && !serve(self, taker))) {
            continue;
        }
        if (is_next) {
            add_holding(taker, 1);
            taker->wanted--;
            taker->member->room--;
        }
        anp_sorted_insert(&line, &taker->entry, place_in_line(self, taker));
    }
}

static bool sheds_before(const anp_account *a, const anp_account *b)
{
    return has_idle(a) != has_idle(b) ? has_idle(a) : a->member->holding > b->member->holding;
}

/* For a limit that is passed: idle resources go first, and then those of whoever holds most. */
static void shed(planner *self, anp_scope *scope)
{
    int64_t excess = scope->surely_held - scope->coming - scope->limit;
    if (excess > 0) {
        self->plan->sought = true;
        probe(self, NULL, scope);
    }
    for (; excess > 0 && self->effort > 0; excess--, self->effort -= (int64_t)scope->count) {
        anp_account *donor = NULL;
        ANP_EACH (anp_account, each, scope->accounts, scope->count) {
            if (each->member->active && each->holding > 0 &&
                (!donor || sheds_before(each, donor))) {
                donor = each;
            }
        }
        if (!donor) {
            return;
        }
        donor->usage->orders.shed++;
        donor->usage->orders.for_others = donor->member->row->asked = true;
        add_holding(donor, -1);
        donor->idle--;
        donor->key->coming++;
        self->ledger.total.coming++;
    }
}

/* What is still free is what nobody waits for. */
static void grant_optional(planner *self)
{
    anp_scope *total = &self->ledger.total;
    ANP_EACH (anp_account, each, total->accounts, total->count) {
        anp_usage *usage = each->usage;
        int64_t grant = anp_max(anp_min(usage->optional, anp_min(total->free, each->key->free)), 0);
        usage->orders.grant += grant;
        total->free -= grant;
        each->key->free -= grant;
        usage->orders.key_is_full = each->key->free <= 0;
    }
    self->plan->is_full = total->free <= 0;
}

static bool give_orders(planner *self)
{
    anp_scope *total = &self->ledger.total;
    anp_account **room = (anp_account **)malloc(((3 * total->count) + 1) * sizeof *room);
    if (!room) {
        return false;
    }
    for (size_t index = 0; index < self->ledger.key_count; index++) {
        shed(self, &self->ledger.keys[index]);
    }
    shed(self, total);
    lineup takers = line_up(total, room, wants, by_wanted_since);
    if (takers.count > 0) {
        self->idle = line_up(total, room + total->count, has_idle, by_idle_since);
        self->busy = line_up(total, room + (2 * total->count), has_busy, by_most_held);
        serve_all(self, takers);
    }
    grant_optional(self);
    anp_ledger_sum_orders(&self->ledger);
    free((void *)room);
    return true;
}

bool anp_make_plan(anp_row *own, anp_exchange *exchange, int64_t now, bool whole, anp_plan *plan)
{
    planner self = {.plan = plan, .now = now, .effort = EFFORT};
    bool made = anp_ledger_open(&self.ledger, own, exchange, now, whole, plan) &&
                (plan->unreadable || give_orders(&self));
    anp_ledger_free(&self.ledger);
    return made;
}
