/* Who gets each permit, and who gives way.
 *
 * Permits are handed out one at a time, each to the member that then holds fewest. It gets one that
 * is free, or else one that is about to be, or else a *donor* is asked to give one up. Where a
 * key's own limit is what is short, only the permits for that key are counted and compared.
 *
 * This file has the order of the takers. donors.c and choices.c serve each one. */
#include <stdlib.h>

#include "planner.h"

/* An overdue member that has been passed over for this long counts as holding none. Otherwise one
 * whose permits are all in long leases would starve beside members that keep swapping permits. */
#define PASSED_OVER_FOR (2 * ANP_SECOND)
/* The most donors that one plan considers, over all wants. The first in line have been served by
 * then, and the rest have a later plan. */
#define EFFORT 50000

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
    return account->wanted > 0 && (account->choice || account->member->room > 0);
}

/* A lease may last for hours, so a key that waits for one keeps no free permit from another. */
static bool may_be_served(const anp_planner *self, const anp_account *taker)
{
    bool is_free = taker->key->free > 0 && self->ledger.total.free > 0;
    const anp_party *member = taker->member;
    return taker->wanted > 0 &&
           (taker->choice || member->room + (is_free ? member->room_on_hold : 0) > 0);
}

static bool has_idle(const anp_account *account)
{
    return account->idle > 0;
}

static bool has_busy(const anp_account *account)
{
    return account->past_tenure > 0;
}

static anp_lineup line_up(const anp_ledger *ledger, anp_account **room,
                          bool (*belongs)(const anp_account *),
                          int (*compare)(const void *, const void *))
{
    anp_lineup line = {.accounts = room};
    /* The choices follow the other accounts. */
    ANP_EACH (anp_account, each, ledger->total.accounts,
              ledger->total.count + ledger->choice_count) {
        if (belongs(each)) {
            line.accounts[line.count++] = each;
        }
    }
    qsort((void *)line.accounts, line.count, sizeof *line.accounts, compare);
    return line;
}

static bool serve(anp_planner *self, anp_account *taker)
{
    taker->need = taker->usage;
    return taker->choice ? anp_serve_choice(self, taker) : anp_serve_key(self, taker);
}

static bool goes_by_arrival_alone(const anp_planner *self, const anp_account *taker)
{
    const anp_usage *usage = taker->usage;
    bool is_passed_over = usage->overdue && self->now - usage->wanted_since > PASSED_OVER_FOR &&
                          taker->wanted == usage->wanted;
    return is_passed_over || (taker->choice && taker->choice->in_turn);
}

/* By fewest held, and then by arrival. */
static int64_t place_in_line(const anp_planner *self, const anp_account *taker)
{
    int64_t holding = taker->key->contested ? taker->holding : taker->member->holding;
    holding = goes_by_arrival_alone(self, taker) ? 0 : holding;
    return (anp_min(anp_max(holding, 0), INT32_MAX) * (INT64_C(1) << 32U)) + taker->arrival;
}

static void enter_line(const anp_planner *self, anp_sorted *line, anp_account *taker)
{
    if (taker) {
        anp_sorted_insert(line, &taker->entry, place_in_line(self, taker));
    }
}

/* Keys that are placed by what their member holds would all move back whenever one is served. They
 * stay in order of arrival, so each enters the line only when the one before it has left. */
static void form_line(const anp_planner *self, anp_lineup takers, anp_sorted *line)
{
    for (size_t index = 0; index < takers.count; index++) {
        anp_account *taker = takers.accounts[index];
        taker->arrival = (int64_t)index;
        anp_account *before = NULL;
        if (!taker->key->contested && !goes_by_arrival_alone(self, taker)) {
            before = taker->member->last_taker;
            taker->member->last_taker = taker;
        }
        if (before) {
            before->follower = taker;
        } else {
            enter_line(self, line, taker);
        }
    }
}

static void serve_all(anp_planner *self, anp_lineup takers)
{
    anp_sorted line = {0};
    form_line(self, takers, &line);
    while (line.first) {
        anp_account *taker = ANP_CONTAINER(line.first, anp_account, entry);
        anp_sorted_remove(&line, line.first);
        /* Its member may have been served for another key since it took its place. */
        bool is_next = place_in_line(self, taker) <= taker->entry.order;
        if (!may_be_served(self, taker) || (is_next && !serve(self, taker))) {
            enter_line(self, &line, taker->follower);
            continue;
        }
        if (is_next) {
            anp_add_holding(taker, 1);
            taker->wanted--;
            taker->member->room--;
        }
        enter_line(self, &line, taker);
    }
}

static bool sheds_before(const anp_account *a, const anp_account *b)
{
    return has_idle(a) != has_idle(b) ? has_idle(a) : a->member->holding > b->member->holding;
}

/* For a limit that is passed: idle resources go first, and then those of whoever holds most. */
static void shed(anp_planner *self, anp_scope *scope)
{
    int64_t excess = scope->surely_held - scope->coming - scope->limit;
    if (excess > 0) {
        self->plan->sought = true;
        anp_probe_holders(self, NULL, scope);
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
        anp_add_holding(donor, -1);
        donor->idle--;
        donor->key->coming++;
        self->ledger.total.coming++;
    }
}

/* What is still free is what nobody waits for. */
static void grant_optional(anp_planner *self)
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

static bool give_orders(anp_planner *self)
{
    anp_ledger *ledger = &self->ledger;
    size_t count = ledger->total.count + ledger->choice_count;
    anp_account **room = (anp_account **)malloc(((3 * count) + 1) * sizeof *room);
    if (!room) {
        return false;
    }
    for (size_t index = 0; index < ledger->key_count; index++) {
        shed(self, &ledger->keys[index]);
    }
    shed(self, &ledger->total);
    anp_lineup takers = line_up(ledger, room, wants, by_wanted_since);
    if (takers.count > 0) {
        self->idle = line_up(ledger, room + count, has_idle, by_idle_since);
        self->busy = line_up(ledger, room + (2 * count), has_busy, by_most_held);
        serve_all(self, takers);
    }
    grant_optional(self);
    anp_ledger_sum_orders(ledger);
    free((void *)room);
    return true;
}

bool anp_make_plan(anp_row *own, anp_exchange *exchange, int64_t now, bool whole, anp_plan *plan)
{
    anp_planner self = {.plan = plan, .now = now, .effort = EFFORT};
    bool made = anp_ledger_open(&self.ledger, own, exchange, now, whole, plan) &&
                (plan->unreadable || give_orders(&self));
    anp_ledger_free(&self.ledger);
    return made;
}
