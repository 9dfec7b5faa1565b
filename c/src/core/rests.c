/* A key that rests gets no new borrower. Its resources stay, and so do its waiters, unless they
 * would give up first. */
#include <math.h>

#include "core.h"

void anp_rest(anp_core *core, anp_key *key, int64_t span)
{
    int64_t until = anp_after(core->pool_time, span);
    anp_key_touch(core, key);
    if (span == 0 || until <= key->rests_until) {
        return;
    }
    key->rests_until = until;
    anp_sorted_set(&core->resting, &key->rest_entry, anp_min(until, ANYPOOL_NEVER - 1));
    anp_on_rest_changed(core, key);
    for (anp_entry *entry = key->waiters.first, *next; entry; entry = next) {
        next = anp_sorted_next(entry);
        anp_ticket *waiter = ANP_CONTAINER(entry, anp_ticket, waiter.turn);
        if (anp_rest_outlasts(core, key, waiter)) {
            anp_waiter_expire(core, waiter);
        }
    }
}

void anp_end_rest(anp_core *core, anp_key *key)
{
    if (anp_is_resting(key)) {
        key->rests_until = 0;
        anp_sorted_remove(&core->resting, &key->rest_entry);
        anp_key_touch(core, key);
        anp_on_rest_changed(core, key);
    }
}

bool anp_end_a_due_rest(anp_core *core)
{
    anp_key *key = anp_resting_key(core->resting.first);
    if (core->pool_time < key->rests_until) {
        anp_dispatch_at(core, anp_in_real_time(core, key->rests_until));
        return false;
    }
    anp_end_rest(core, key);
    return true;
}

double anp_rest_left(const anp_core *core, const anp_key *key)
{
    if (key->rests_until == ANYPOOL_NEVER) {
        return INFINITY;
    }
    return anp_is_resting(key) ? (double)anp_max(key->rests_until - core->pool_time, 1) / 1e9 : 0;
}
