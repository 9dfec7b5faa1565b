/* Finds one permit for one key: a free one, or one that a donor is to give up. */
#include "planner.h"

/* A donor may be stopped, or in the middle of a long lease. So each time that a want has lasted
 * this much longer, twice as many donors are asked. */
#define WIDEN_AFTER (40 * ANP_MILLISECOND)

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

/* Marks the holders that are not active, to be woken: they have not heard that a permit is wanted,
 * so their rows may not show an idle resource. A member does that only for its own wants. */
void anp_probe_holders(const anp_planner *self, const anp_account *taker, anp_scope *scope)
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

static bool is_kept_from(const anp_account *donor, const anp_account *taker)
{
    return donor->usage->kept_since && donor->usage->kept_since < taker->need->wanted_since;
}

static donation donation_of(const anp_account *donor, const anp_account *taker, bool for_key,
                            bool idle)
{
    bool same_pool = donor->member == taker->member;
    if (donor == taker || (for_key && donor->key != taker->key) || is_kept_from(donor, taker) ||
        (same_pool && donor->holding <= donor->usage->floor) ||
        (idle ? donor->idle : donor->past_tenure) <= 0) {
        return NO_DONATION;
    }
    /* A choice may be about to get one of its member's other keys, unless it is overdue. So it
     * takes none of those away, and does not count as holding none. */
    bool has_other_keys = !idle && taker->need != taker->usage;
    if (has_other_keys && same_pool && !taker->need->overdue) {
        return NO_DONATION;
    }
    for_key = for_key && !has_other_keys;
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
    return holds_none || taker->need->overdue ? OTHER_BUSY : NO_DONATION;
}

/* The first donor is counted on. Any others are asked only in case that one is slow, and not if
 * another taker has asked them already. Otherwise each of many takers would wake every donor. */
static void ask(const anp_planner *self, anp_account *donor, const anp_account *taker, bool idle,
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
        anp_add_holding(donor, -1);
        donor->idle -= idle;
        donor->long_idle -= idle;
        donor->past_tenure -= !idle;
        donor->soon_free -= !idle;
    }
}

int64_t anp_donors_to_ask(const anp_planner *self, const anp_account *taker)
{
    int64_t widenings = anp_max(self->now - taker->need->wanted_since, 0) / WIDEN_AFTER;
    return (int64_t)(UINT64_C(1) << (uint64_t)anp_min(widenings, 30));
}

/* False if nobody can give way. */
static bool find_donors(anp_planner *self, anp_account *taker, bool for_key)
{
    int64_t enough = anp_donors_to_ask(self, taker);
    int64_t asked = 0;
    int64_t asked_for_idle = 0;
    for (donation kind = SURPLUS_IDLE; kind < NO_DONATION; kind++) {
        bool idle = kind == SURPLUS_IDLE || kind == OTHER_IDLE;
        const anp_lineup *line = idle ? &self->idle : &self->busy;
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
        anp_probe_holders(self, taker, for_key ? taker->key : &self->ledger.total);
    }
    self->plan->sought = true;
    if (asked_for_idle == 0) {
        taker->need->orders.unserved = true;
    }
    taker->member->room_on_hold += asked > 0 && asked_for_idle == 0;
    return asked > 0;
}

bool anp_serve_key(anp_planner *self, anp_account *taker)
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

bool anp_has_idle_donor(const anp_account *taker)
{
    ANP_EACH (const anp_account, donor, taker->key->accounts, taker->key->count) {
        if (donation_of(donor, taker, true, true) != NO_DONATION) {
            return true;
        }
    }
    return false;
}

/* A row does not show each lease, so it is not asked what is idle. */
void anp_ask_all_holders(anp_planner *self, const anp_account *taker)
{
    self->plan->sought = true;
    ANP_EACH (anp_account, donor, taker->key->accounts, taker->key->count) {
        anp_orders *orders = &donor->usage->orders;
        if (donor->member != taker->member && donor->usage->held > 0 &&
            !is_kept_from(donor, taker)) {
            orders->give_idle += orders->give_idle < donor->usage->held;
            orders->give_busy += orders->give_busy < donor->usage->held;
            orders->for_others = true;
            if (taker->member == self->ledger.members) {
                donor->member->row->asked = true;
            }
        }
    }
}
