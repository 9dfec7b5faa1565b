/* Picks the key for a choice, one permit at a time.
 *
 * A choice of several keys keeps the permits that it has got while it waits for the rest. No two
 * can deadlock, since such choices go in turn, and a later one gives way to an earlier one. */
#include "planner.h"

/* How soon a key could have a permit, the soonest first. */
typedef enum prospect {
    CLAIMED_BY_OTHER, /* the choice's member, which is not this one, is taking it now */
    CLAIMED,          /* it is free, and this member's row has claimed it */
    FREE,
    COMING,
    HELD_IDLE,
    TOTAL_IS_FULL,
    HELD_BUSY
} prospect;

static prospect prospect_of(const anp_planner *self, const anp_account *candidate)
{
    const anp_scope *key = candidate->key;
    const anp_scope *total = &self->ledger.total;
    if (candidate->claims_for_choices > 0) {
        return CLAIMED_BY_OTHER;
    }
    if (key->free > 0 && total->free > 0) {
        const anp_usage *usage = candidate->usage;
        return usage->claimed > usage->orders.grant ? CLAIMED : FREE;
    }
    if (key->free > 0) {
        return total->free + total->coming > 0 ? COMING : TOTAL_IS_FULL;
    }
    if (key->free + key->coming > 0) {
        return COMING;
    }
    return anp_has_idle_donor(candidate) ? HELD_IDLE : HELD_BUSY;
}

/* The next of the choice's keys that has no permit for it yet, or NULL. */
static anp_account *next_candidate(anp_planner *self, const anp_account *taker, uint32_t *index)
{
    while (*index < taker->choice->length) {
        uint64_t hash = taker->row->named[taker->choice->first + (*index)++];
        anp_account *candidate = anp_ledger_find(&self->ledger, taker->member, hash);
        self->effort--;
        if (candidate && candidate->served != taker) {
            candidate->need = taker->need;
            return candidate;
        }
    }
    return NULL;
}

#define EACH_CANDIDATE(each, self, taker)                                                          \
    for (uint32_t index = 0; ((each) = next_candidate(self, taker, &index)) != NULL;)

static int64_t permits_taken(const anp_account *candidate)
{
    return candidate->key->limit - candidate->key->free;
}

static anp_account *best_candidate(anp_planner *self, const anp_account *taker, prospect *soonest)
{
    anp_account *best = NULL;
    anp_account *each;
    EACH_CANDIDATE(each, self, taker)
    {
        prospect own = prospect_of(self, each);
        bool spreads = taker->choice->spreads && own == *soonest;
        if (!best || own < *soonest || (spreads && permits_taken(each) < permits_taken(best))) {
            best = each;
            *soonest = own;
        }
    }
    return best;
}

/* For a timeout's message. */
static void note_holders(anp_planner *self, const anp_account *taker)
{
    anp_account *each;
    EACH_CANDIDATE(each, self, taker)
    {
        const anp_scope *key = each->key;
        for (size_t holder = 0; key->free <= 0 && holder < key->count; holder++) {
            key->accounts[holder].is_blocking = true;
        }
    }
}

static void ask_all_holders(anp_planner *self, const anp_account *taker)
{
    anp_account *each;
    EACH_CANDIDATE(each, self, taker)
    {
        if (each->key->free <= 0) {
            anp_ask_all_holders(self, each);
        }
    }
}

/* Any lease may be a long one, so more of the keys are asked for as the wait goes on. */
static bool ask_busy_holders(anp_planner *self, const anp_account *taker)
{
    int64_t enough = anp_donors_to_ask(self, taker);
    int64_t asked = 0;
    anp_account *each;
    EACH_CANDIDATE(each, self, taker)
    {
        self->effort -= (int64_t)(self->idle.count + self->busy.count) / 8;
        if (asked < enough && self->effort > 0 && anp_serve_key(self, each)) {
            if (asked == 0) {
                each->served = taker;
            }
            asked++;
        }
    }
    return asked > 0;
}

bool anp_serve_choice(anp_planner *self, anp_account *taker)
{
    prospect soonest = HELD_BUSY;
    anp_account *best = self->effort > 0 ? best_candidate(self, taker, &soonest) : NULL;
    if (!best) {
        return false;
    }
    if (soonest >= HELD_IDLE && taker->member == self->ledger.members) {
        note_holders(self, taker);
    }
    if (soonest >= HELD_IDLE && taker->choice->in_turn) {
        ask_all_holders(self, taker);
        if (best->key->free <= 0) {
            return false;
        }
    }
    if (soonest == HELD_BUSY) {
        return ask_busy_holders(self, taker);
    }
    best->served = taker;
    if (soonest == CLAIMED_BY_OTHER) {
        best->claims_for_choices--;
        taker->member->holding--; /* it has been counted already */
        return true;
    }
    return anp_serve_key(self, best);
}
