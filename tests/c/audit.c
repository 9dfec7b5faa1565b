#include "audit.h"

#include <string.h>

#include "engine.h"
#include "handle.h"
#include "harness.h"

/* A NULL key stands for the pool. */
static void audit_counts(const anp_core *core, const anp_key *key, const anp_counts *kept)
{
    anp_counts fresh = {0};
    for (uint32_t index = 0; index < core->head.slots_made; index++) {
        const anp_slot *slot = anp_slot_at(core, index);
        if (!key || (slot->state != ANP_FREE && slot->key == key)) {
            bool destroying = slot->state == ANP_DESTROYING;
            fresh.states[slot->state]++;
            fresh.roles[slot->role]++;
            fresh.outside_cap += destroying && slot->outside_cap;
            fresh.surge_going += destroying && slot->surge;
            fresh.surge_coming += !destroying && slot->surge;
            fresh.freeing +=
                destroying && !slot->surge && !slot->outside_cap && slot->list != &core->slow;
        }
    }
    CHECK(memcmp(fresh.states, kept->states, sizeof fresh.states) == 0);
    CHECK(memcmp(fresh.roles, kept->roles, sizeof fresh.roles) == 0);
    CHECK_EQUAL(kept->outside_cap, fresh.outside_cap);
    CHECK_EQUAL(kept->surge_coming, fresh.surge_coming);
    CHECK_EQUAL(kept->surge_going, fresh.surge_going);
    CHECK_EQUAL(kept->freeing, fresh.freeing);
}

/* A key's idle list is the pool's, in the same order, less the other keys' slots. */
static void audit_idle(const anp_core *core, const anp_key *key)
{
    const anp_link *own = key->idle.first;
    uint64_t rank = 0;
    for (anp_link *link = core->idle.first; link; link = link->next) {
        const anp_slot *slot = anp_slot_of(link);
        CHECK(slot->rank > rank);
        rank = slot->rank;
        if (slot->key == key) {
            CHECK(own == &slot->key_link);
            own = slot->key_link.next;
        }
    }
    CHECK(!own);
}

static void audit_weights(const anp_core *core)
{
    anp_weights fresh = {.slow_counts_until = core->weights.slow_counts_until,
                         .stuck = core->weights.stuck};
    for (uint32_t index = 0; index < core->head.slots_made; index++) {
        const anp_slot *slot = anp_slot_at(core, index);
        int64_t weight =
            slot->state == ANP_FREE || slot->state == ANP_SHARE ? 0 : slot->key->weight;
        bool destroying = slot->state == ANP_DESTROYING;
        bool leaving = destroying || slot->state == ANP_WRITTEN_OFF ||
                       (slot->state == ANP_LENT && !anp_is_in_service(slot));
        fresh.total += weight;
        fresh.slow += destroying && slot->list == &core->slow ? weight : 0;
        fresh.written_off += slot->state == ANP_WRITTEN_OFF ? weight : 0;
        fresh.staying += leaving ? 0 : weight;
        fresh.freeing += destroying && slot->list != &core->slow ? weight : 0;
    }
    CHECK(memcmp(&fresh, &core->weights, sizeof fresh) == 0);
}

static void audit_offers(const anp_core *core)
{
    anp_room offered = {0};
    anp_room floors = {0};
    for (anp_link *link = core->keys.known.first; link; link = link->next) {
        const anp_key *key = anp_key_of(link);
        offered = (anp_room){offered.places + key->offer.offered,
                             offered.weight + (key->offer.offered * key->weight)};
        floors = (anp_room){floors.places + key->floor, floors.weight + (key->floor * key->weight)};
    }
    CHECK(memcmp(&offered, &core->offers.total, sizeof offered) == 0);
    CHECK(memcmp(&floors, &core->floors, sizeof floors) == 0);
    CHECK(floors.places <= core->config.max_size && floors.weight <= core->config.max_weight);
}

static void audit_shares(const anp_core *core)
{
    uint32_t giving_way = 0;
    for (anp_link *link = core->shared.first; link; link = link->next) {
        const anp_slot *slot = anp_slot_of(link);
        uint32_t borrowers = 0;
        for (anp_link *lease = core->lent.first; lease; lease = lease->next) {
            borrowers += anp_slot_of(lease)->shared == slot;
        }
        CHECK_EQUAL(slot->borrowers, borrowers);
        CHECK(slot->sharing != ANP_SHARING_OPEN || !slot->suspect ||
              !anp_has(core, ANP_HAS_VALIDATE));
        CHECK(borrowers >= 1 && borrowers <= core->config.max_shares);
        giving_way += slot->sharing == ANP_SHARING_GIVING_WAY;
    }
    CHECK_EQUAL(core->giving_way.count, giving_way);
}

static void audit_spread(const anp_key *key)
{
    uint32_t fewest = 0;
    for (anp_link *link = key->open.first; link; link = link->next) {
        const anp_slot *slot = ANP_CONTAINER(link, anp_slot, key_link);
        CHECK(slot->borrowers >= fewest);
        fewest = slot->borrowers;
    }
}

static void audit_partner(const anp_slot *slot)
{
    bool is_successor = slot->state == ANP_CREATING || slot->state == ANP_STANDBY;
    CHECK(slot->partner->partner == slot && slot->partner->key == slot->key);
    CHECK(is_successor !=
          (slot->partner->state == ANP_CREATING || slot->partner->state == ANP_STANDBY));
    CHECK(is_successor || (slot->state >= ANP_IDLE && slot->state <= ANP_VALIDATING));
}

static void audit_succession(const anp_core *core)
{
    anp_succession fresh = {0};
    for (uint32_t index = 0; index < core->head.slots_made; index++) {
        const anp_slot *slot = anp_slot_at(core, index);
        CHECK(slot->due + slot->has_forecast + (slot->partner != NULL) <= 1);
        CHECK(anp_is_in_service(slot) || !(slot->due || slot->has_forecast));
        /* A refresh forgets no resource. */
        CHECK(!slot->outdated || !anp_is_in_service(slot) || slot->due || slot->partner);
        if (slot->partner) {
            audit_partner(slot);
        }
        fresh.pairs += slot->partner != NULL;
        fresh.due_count += slot->due;
        fresh.forecast_count += slot->has_forecast;
    }
    CHECK_EQUAL(2 * core->succession.pairs, fresh.pairs);
    CHECK_EQUAL(core->succession.due_count, fresh.due_count);
    CHECK_EQUAL(core->succession.forecast_count, fresh.forecast_count);
    CHECK(core->succession.pairs - core->succession.standby.count <=
          anp_max(core->config.max_surge, 1));
    CHECK(anp_surge(&core->counts) <= core->config.max_surge);
}

/* A waiter is in its key's queue, or else it has an inline job of that key's, and no other has. */
static void audit_waiters(const anp_core *core, const anp_key *key)
{
    uint32_t queued = 0;
    for (anp_link *link = core->waiters.first; link; link = link->next) {
        const anp_ticket *waiter = anp_ticket_of(link);
        const anp_slot *job = waiter->job;
        queued += waiter->key == key && !job;
        CHECK(!job || (job->key == waiter->key && job->on_caller && !waiter->waiter.creation));
        CHECK(!job || waiter->job_taken == (job->list != &core->reserved));
        CHECK(!job || waiter->job_taken || waiter->woken);
    }
    CHECK_EQUAL(key->waiters.count, queued);
    uint32_t in_jobs = 0;
    for (anp_link *link = key->members.first; link; link = link->next) {
        in_jobs += ANP_CONTAINER(link, anp_slot, member_link)->on_caller;
    }
    CHECK_EQUAL(key->in_jobs, in_jobs);
}

static void audit_seats(const anp_core *core)
{
    uint32_t seated = 0;
    for (unsigned seat = 0; seat < ANP_ROWS * ANP_SEATS_IN_ROW; seat++) {
        const anp_slot *slot =
            (anp_slot *)anp_slot_in_seat(core, seat / ANP_SEATS_IN_ROW, seat % ANP_SEATS_IN_ROW);
        CHECK(!slot || slot->state == ANP_SEATED);
        seated += slot != NULL;
    }
    CHECK_EQUAL(core->counts.states[ANP_SEATED], seated);
    for (uint32_t index = 0; index < core->head.slots_made; index++) {
        const anp_slot *slot = anp_slot_at(core, index);
        uint64_t word = anp_word(slot);
        bool is_lease = slot->state == (anp_is_shared(core) ? ANP_SHARE : ANP_LENT);
        CHECK((slot->state == ANP_SEATED) == !!(word & ANP_WORD_SEATED));
        CHECK(slot->state == ANP_SEATED || !(word & ANP_WORD_BUDGET));
        CHECK(slot->state == ANP_SEATED || slot->state == ANP_WRITTEN_OFF ||
              is_lease == !!(word & ANP_WORD_LENT));
        CHECK(slot->uses <= core->config.max_uses);
    }
}

static void audit_keys(const anp_core *core)
{
    int64_t spares = 0;
    anp_demand unexplained = core->demand;
    for (anp_link *link = core->keys.known.first; link; link = link->next) {
        const anp_key *key = anp_key_of(link);
        audit_counts(core, key, &key->counts);
        CHECK_EQUAL(key->members.count,
                    anp_existing_or_creating(&key->counts) + key->counts.surge_coming +
                        key->counts.states[ANP_DESTROYING] + key->counts.states[ANP_WRITTEN_OFF]);
        audit_idle(core, key);
        audit_waiters(core, key);
        unexplained.creates -= key->demand.creates;
        unexplained.room -= key->demand.room;
        unexplained.waiters_with_room -= key->demand.waiters_with_room;
        unexplained.waiters_without_room -= key->demand.waiters_without_room;
        unexplained.optional_creates -= key->demand.optional_creates;
        unexplained.spares_missing -= key->demand.spares_missing;
        unexplained.floor_missing -= key->demand.floor_missing;
        unexplained.reserved.places -= key->demand.reserved.places;
        unexplained.reserved.weight -= key->demand.reserved.weight;
        spares += key->spares.target;
        if (core->config.spread) {
            audit_spread(key);
        }
    }
    CHECK(memcmp(&unexplained, &(anp_demand){0}, sizeof unexplained) == 0);
    CHECK_EQUAL(spares, core->spares_target);
}

static void audit_safety(const anp_core *core)
{
    audit_counts(core, NULL, &core->counts);
    CHECK_EQUAL(core->written_off.count, core->counts.states[ANP_WRITTEN_OFF]);
    audit_seats(core);
    audit_shares(core);
    audit_succession(core);
    audit_weights(core);
    audit_offers(core);
    audit_keys(core);
}

void audit(anypool *audited)
{
    anp_core *core = anp_host_of(audited)->core;
    anp_lock(core);
    audit_safety(core);
    anp_unlock(core);
}

void audit_core(anp_core *core)
{
    anp_lock(core);
    audit_safety(core);
    audit_liveness(core);
    anp_unlock(core);
}

uint32_t leases_overcounted(anypool *audited)
{
    anp_core *core = anp_host_of(audited)->core;
    anp_enter(core);
    uint32_t count = core->counts.overcounted;
    anp_unlock(core);
    return count;
}
