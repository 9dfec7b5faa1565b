#include <string.h>

#include "audit.h"
#include "engine.h"
#include "harness.h"

static bool a_waiter_is_about_to_poll(const anp_core *core)
{
    for (anp_link *link = core->waiters.first; link; link = link->next) {
        if (anp_ticket_of(link)->woken) {
            return true;
        }
    }
    return false;
}

/* No timer runs while the system is suspended, so one may be late by that much. */
static int64_t time_awake(const anp_core *core)
{
    return core->config.clock ? core->pool_time : core->now;
}

/* --- Keys --- */

static bool lacks_permit(const anp_key *key)
{
    return key->features.permits && key->features.permits->state != ANP_NEEDS_NO_PERMIT;
}

static bool is_exchanging(const anp_core *core)
{
    return anp_timer_time(core, &core->features.permits->deadline) != ANYPOOL_NEVER;
}

static void audit_waiters(const anp_core *core, const anp_key *key)
{
    const uint32_t *roles = key->counts.roles;
    if (anp_is_resting(key)) {
        return;
    }
    CHECK(!key->features.shares.open.first || (core->config.spread && roles[ANP_ROLE_CHECK] > 0));
    CHECK(!key->idle.first || roles[ANP_ROLE_CHECK] > 0 ||
          roles[ANP_ROLE_RECHECK] >= key->waiters.count ||
          anp_is_withheld(core, anp_next_idle(core, key)));
    CHECK(!key->features.shares.suspects.first || !anp_oldest_unserved(core, key) ||
          core->touched || anp_key_can_grow(core, key));
    CHECK(anp_most_resources(core, key) > 0);
    CHECK(anp_reason_not_to_wait(core, key, NULL) == ANYPOOL_OK);
    CHECK(!anp_oldest_unserved(core, key) || !anp_fails_fast(core, key) ||
          anp_key_is_full(core, key) || anp_rechecks_may_serve(core, key));
}

/* The demand on record is what a review would find now. */
static void audit_demand(const anp_core *core, const anp_key *key)
{
    anp_demand fresh = anp_demand_of(core, key);
    bool paused = core->now < anp_backoff_ends(key);
    int64_t creates = paused ? 0 : fresh.creates + fresh.optional_creates;
    /* A request that no waiter is left for may outlast its key's room, but soon expires. */
    bool outlasts_room = key->features.permits && !key->waiters.first && anp_is_blocked(core, key);
    if (lacks_permit(key)) {
        CHECK(anp_admission_of(core, key) != ANP_ADMITTED);
        bool may_be_stale = key->touched || outlasts_room;
        CHECK(may_be_stale || creates > 0);
        CHECK(may_be_stale ||
              key->features.permits->wanted + key->features.permits->optional == creates);
    } else if (key->touched) { /* by a lease that needed no dispatch */
        CHECK(creates <= key->demand.creates + key->demand.optional_creates ||
              !anp_has_place(core, key, ANP_NOW));
    } else if (outlasts_room && core->now < key->features.permits->wanted_until) {
        CHECK_EQUAL(key->demand.creates, 0);
    } else if (!key->features.permits || !is_exchanging(core)) {
        /* An exchange may withdraw a key's request, and has the key reviewed when it ends. */
        CHECK_EQUAL(key->demand.creates, paused ? 0 : fresh.creates);
        CHECK_EQUAL(key->demand.creates + key->demand.optional_creates, creates);
        CHECK_EQUAL(key->demand.waiters_with_room, fresh.waiters_with_room);
        CHECK_EQUAL(key->demand.waiters_without_room, fresh.waiters_without_room);
        int64_t turn = anp_turn_of(anp_oldest_unserved(core, key));
        CHECK_EQUAL(anp_sorted_has(&core->line, &key->line_entry), creates > 0);
        CHECK(creates == 0 || key->line_entry.order == anp_order_in_line(core, key, turn));
    }
}

/* A jump of the pool's time can end a tenure at any moment. The key's timer notices later. */
static bool may_have_lost_tenure(const anp_core *core)
{
    return core->pool_time != core->now && anp_options_of(core)->tenure > 0;
}

static void audit_offer(const anp_core *core, const anp_key *key)
{
    int64_t unused = ANYPOOL_NEVER;
    CHECK(key->offered <= key->idle.count);
    CHECK(!key->offered || anp_existing(&key->counts) - key->offered >= key->floor);
    CHECK(may_have_lost_tenure(core) || key->offered >= anp_offer_of(core, key, &unused));
    CHECK(!key->idle.first || !anp_key_exceeds_cap(core, key) ||
          anp_is_pinned(anp_oldest_idle(key)));
}

static void audit_news_for_store(const anp_core *core, const anp_key *key)
{
    const anp_key_permits *own = key->features.permits;
    if (core->features.permits->publish_by != ANYPOOL_NEVER || !own->serial) {
        return;
    }
    /* A key that began to ask as the exchange began is reviewed when that ends. */
    CHECK(anp_permits_wanted(core, key) == 0 || own->published.wanted ||
          (is_exchanging(core) && own->asked_at == core->features.permits->began_at));
    anp_usage offer = {0};
    anp_offer_idle(core, key, &offer);
    const anp_page *page = anp_page_of(core, key);
    const anp_permits *all = core->features.permits;
    /* Of the pages that show no offers, each exchange must find one with an offer, if any has. An
     * exchange may find that a page's keys can offer more, as when a destroy is no longer stalled.
     * They are reviewed when it ends, and no other could begin before that. */
    bool may_wait =
        page && (page->shows_offers
                     ? is_exchanging(core) && core->now > all->began_at
                     : page != all->pages && (all->offers_since || core->now > all->began_at ||
                                              !key->idle.first || all->cannot_destroy));
    CHECK(!all->watched || !offer.idle || own->published.idle_since || may_wait ||
          may_have_lost_tenure(core));
}

static void audit_key(const anp_core *core, const anp_key *key)
{
    if (key->waiters.first) {
        audit_waiters(core, key);
    }
    audit_demand(core, key);
    CHECK(!key->recheck_next || core->counts.roles[ANP_ROLE_RECHECK] >= ANP_MAX_BACKGROUND_JOBS);
    if (key->touched) {
        return;
    }
    audit_offer(core, key);
    bool may_replace = key->features.successors.due.first &&
                       anp_more_creates_allowed(core, key) > 0 &&
                       core->now >= anp_backoff_ends(key);
    CHECK_EQUAL(key->features.successors.due_keys != NULL, may_replace);
    if (key->features.permits) {
        audit_news_for_store(core, key);
    }
    bool is_needed = key == core->sole_key || key->waiters.first || key->members.first ||
                     anp_has_own_limits(key) || anp_is_resting(key) || !anp_is_content(core, key) ||
                     anp_is_kept(core, key);
    CHECK(is_needed || core->now < anp_backoff_expires(key));
}

/* --- Room --- */

static void audit_room(const anp_core *core)
{
    const anp_key *next = anp_next_in_line(core);
    CHECK(!next || !anp_may_start_create(core) || !anp_has_room_for(core, next) ||
          (lacks_permit(next) && anp_permit_is_likely(core, next)));
    anp_room wanted = anp_room_to_make(core);
    bool has_offers = core->offers.total.places > 0;
    CHECK(!has_offers || (wanted.places <= 0 && wanted.weight <= 0));
    if (anp_options_of(core)->max_weight) {
        CHECK_EQUAL(core->features.weights.stuck, anp_stuck_weight(core));
        CHECK_EQUAL(core->features.weights.reservation.turn, anp_reservation_due(core).turn);
    }
    for (anp_link *link = core->features.shares.giving_way.first; link; link = link->next) {
        const anp_slot *slot = ANP_CONTAINER(link, anp_slot, key_link);
        CHECK(anp_places_owed(core, slot->key) > 0 || anp_has_reservation(core));
    }
}

static void audit_successors(const anp_core *core)
{
    const anp_successors *all = &core->features.successors;
    for (anp_link *link = all->standby.first; link; link = link->next) {
        const anp_slot *slot = anp_slot_of(link);
        const anp_slot *other = anp_first_due(slot->key);
        CHECK(slot->placeless && anp_partner_of(slot) && anp_partner_of(slot)->state != ANP_IDLE);
        CHECK(!anp_has_unwanted_place(core, slot->key));
        CHECK(!other || other->state != ANP_IDLE || core->now < anp_stalls_at(slot));
    }
    if (!anp_may_add_successor(core) || !anp_may_start_create(core) ||
        (core->features.permits && anp_line_awaits_permit(core))) {
        return;
    }
    bool any_is_due = false;
    for (int list = 0; list < ANP_DUE_KEY_LISTS; list++) {
        const anp_key *key =
            ANP_CONTAINER(all->due_keys[list].first, anp_key, features.successors.due_link);
        any_is_due = any_is_due || key;
        anp_fit fit = key ? anp_fit_of(core, key, ANP_NOW) : ANP_DOES_NOT_FIT;
        CHECK(fit == ANP_DOES_NOT_FIT || anp_admission_of(core, key) != ANP_ADMITTED ||
              (fit == ANP_LACKS_ONLY_A_PLACE && !anp_may_surge(core)));
    }
    const anp_slot *first = ANP_CONTAINER(all->forecasts.first, anp_slot, extra);
    if (first && !any_is_due) {
        CHECK(time_awake(core) < anp_start_for_lifetime(core, first));
        CHECK(anp_slack_for_uses(core, first) > 0 ||
              anp_earliest_start(core, first) > time_awake(core) || core->suspended);
    }
}

/* --- What falls due with time --- */

static void audit_calls(const anp_core *core)
{
    CHECK(core->now < anp_next_slow_at(core));
    CHECK(core->now < anp_next_write_off_at(core));
    int64_t review_at = anp_timer_time(core, &core->watch.review);
    for (anp_link *link = core->slow.first; link; link = link->next) {
        const anp_slot *slot = anp_slot_of(link);
        CHECK(!core->config.auto_callback_timeout || slot->stuck_reported ||
              review_at != ANYPOOL_NEVER);
        CHECK(slot->state != ANP_CREATING || !slot->waiter ||
              review_at - ANP_BETWEEN_REVIEWS <= anp_max(anp_overdue_at(slot), core->now));
    }
    CHECK(!anp_searches_leases(core) || !core->lent.first ||
          anp_timer_time(core, &core->watch.search) != ANYPOOL_NEVER);
}

static void audit_workers(const anp_core *core, const anp_worker_group *group)
{
    uint32_t ready = anp_jobs_ready(core, group->job_kinds);
    CHECK(ready <= group->arriving || !(group->idle.first || group->owners.first));
    CHECK(ready == 0 || group->arriving > 0 || group->spawning == ANP_SPAWN_UNDER_WAY ||
          core->now < group->retry_at || core->wakeups.signalled);
    const anp_ticket *idle = anp_ticket_of(group->idle.first);
    CHECK(!idle || group->spawning == ANP_SPAWN_UNDER_WAY || core->now - idle->since < ANP_SECOND);
}

static void audit_time(const anp_core *core)
{
    audit_calls(core);
    ANP_EACH (const anp_worker_group, group, core->workers, ANP_WORKER_GROUPS) {
        audit_workers(core, group);
    }
    CHECK(!core->timers.first || core->evictor.alarm <= core->timers.first->order);
    CHECK(core->now < core->head.clear_at);
    CHECK(!anp_pass_can_continue(core));
    CHECK(core->closed || core->config.clock || anp_pass_is_running(core) ||
          time_awake(core) < core->next_pass);
    CHECK(!core->features.permits ||
          core->features.permits->sleeps_until <= core->features.permits->due_at);
}

static void audit_state_waiters(const anp_core *core)
{
    for (anp_link *link = core->state_waiters.first; link; link = link->next) {
        CHECK(anp_ticket_of(link)->wait != ANP_WAIT_READY || core->touched ||
              !anp_is_ready(core, core->demand.floor_missing == 0));
    }
    bool has_work = anp_jobs_left(core) > 0 || core->written_off.first || core->lent.first ||
                    core->events.delivered < core->events.emitted || core->running_resets ||
                    anp_is_spawning(core) || anp_features_delay_close(core);
    CHECK(!core->closed || has_work);
    int64_t flush_until = core->features.permits ? core->features.permits->flush_until : 0;
    CHECK(!core->closed || core->now >= flush_until ||
          anp_timer_time(core, &core->dispatch_timer) <= flush_until);
}

void audit_liveness(const anp_core *core)
{
    CHECK(!core->wakeups.tickets.first || core->wakeups.signalled);
    if (core->finished || core->now >= core->evictor.alarm || a_waiter_is_about_to_poll(core)) {
        return;
    }
    CHECK(!core->waiters.first || core->counts.states[ANP_CACHED] == 0);
    audit_time(core);
    audit_state_waiters(core);
    for (anp_link *link = core->keys.known.first; link; link = link->next) {
        const anp_key *key = anp_key_of(link);
        if (core->closed) {
            CHECK(key == core->sole_key || key->members.first || anp_has_wishes(core, key));
        } else {
            audit_key(core, key);
        }
    }
    if (core->closed) {
        return;
    }
    audit_room(core);
    audit_successors(core);
    CHECK(!core->resting.first || time_awake(core) < core->resting.first->order ||
          core->config.clock);
    if (core->any_key) {
        audit_item_liveness(core);
    }
}
