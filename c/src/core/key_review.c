/* Works out what a key wants, and keeps the keys that want room in line.
 *
 * A key is reviewed only when something has touched it. So a dispatch costs the same however many
 * keys there are, and a key that cannot use a place holds up no other. */
#include "core.h"

static void set_demand(anp_core *core, anp_key *key, const anp_demand *demand)
{
    anp_demand *sum = &core->demand;
    sum->creates += demand->creates - key->demand.creates;
    sum->held_back += demand->held_back - key->demand.held_back;
    sum->for_waiters += demand->for_waiters - key->demand.for_waiters;
    sum->waiters_with_room += demand->waiters_with_room - key->demand.waiters_with_room;
    sum->waiters_without_room += demand->waiters_without_room - key->demand.waiters_without_room;
    sum->floor_missing += demand->floor_missing - key->demand.floor_missing;
    anp_room_add(&sum->reserved, key->demand.reserved, -1);
    anp_room_add(&sum->reserved, demand->reserved, 1);
    key->demand = *demand;
    int64_t order = ANYPOOL_NEVER;
    if (demand->creates + demand->optional_creates > 0) {
        order = anp_order_in_line(core, key, anp_turn_of(anp_oldest_unserved(core, key)));
    }
    anp_sorted_set(&core->line, &key->line_entry, order);
}

static bool is_unused(const anp_core *core, const anp_key *key)
{
    return key != core->sole_key && !key->waiters.first && !key->members.first &&
           (core->closed || anp_is_content(core, key)) && !anp_has_own_limits(key) &&
           !anp_is_resting(key) && !anp_is_kept(core, key);
}

static void review_in_full(anp_core *core, anp_key *key, anp_review *review)
{
    anp_demand *demand = &review->demand;
    *demand = anp_demand_of(core, key);
    anp_review_again_at(core, review, key->refills.retry_at);
    if (demand->creates + demand->optional_creates > 0 && core->now < anp_backoff_ends(key)) {
        demand->creates = demand->optional_creates = 0;
        anp_review_again_at(core, review, anp_backoff_ends(key));
    } else if (core->config.limits_copies && demand->creates == 0 && demand->optional_creates > 0) {
        review->again_at = anp_min(review->again_at, anp_next_copy_at(core, key));
    }
    review->wants_out_of_line = false;
    anp_on_key_review(core, key, review);
    demand->reserved = key->floor ? anp_room_to_reserve(key, demand->creates) : (anp_room){0};
    set_demand(core, key, demand);
    if (is_unused(core, key)) {
        if (core->closed || core->now >= anp_backoff_expires(key)) {
            anp_key_forget(core, key);
            return;
        }
        anp_review_again_at(core, review, anp_backoff_expires(key));
    }
    anp_timer_set(core, &key->timer, review->again_at);
}

/* Most leases leave a key as quiet as it was, and then only its offer can have changed. */
void anp_key_review(anp_core *core, anp_key *key, bool in_full)
{
    anp_review review;
    review.again_at = ANYPOOL_NEVER;
    anp_offer_review(core, key, &review.again_at);
    bool was_quiet = key->quiet;
    key->quiet =
        key->members.first && !in_full && !core->config.limits_copies && anp_is_content(core, key);
    if (!key->quiet || !was_quiet) {
        review_in_full(core, key, &review);
    }
}
