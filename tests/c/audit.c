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
            fresh.places[ANP_OUTSIDE_MAX_SIZE] += destroying && slot->outside_max_size;
            fresh.places[ANP_SURGE_GOING] += destroying && slot->placeless;
            fresh.places[ANP_SURGE_COMING] += !destroying && slot->placeless;
            fresh.places[ANP_FREEING] += destroying && !slot->placeless &&
                                         !slot->outside_max_size && slot->list != &core->slow;
        }
    }
    if (key) {
        fresh.states[ANP_FREE] = kept->states[ANP_FREE];
        fresh.roles[ANP_ROLE_NONE] = kept->roles[ANP_ROLE_NONE];
    }
    CHECK(memcmp(fresh.states, kept->states, sizeof fresh.states) == 0);
    CHECK(memcmp(fresh.roles, kept->roles, sizeof fresh.roles) == 0);
    CHECK_EQUAL(kept->places[ANP_OUTSIDE_MAX_SIZE], fresh.places[ANP_OUTSIDE_MAX_SIZE]);
    CHECK_EQUAL(kept->places[ANP_SURGE_COMING], fresh.places[ANP_SURGE_COMING]);
    CHECK_EQUAL(kept->places[ANP_SURGE_GOING], fresh.places[ANP_SURGE_GOING]);
    CHECK_EQUAL(kept->places[ANP_FREEING], fresh.places[ANP_FREEING]);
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
    anp_weights fresh = {.slow_counts_until = core->features.weights.slow_counts_until,
                         .stuck = core->features.weights.stuck};
    for (uint32_t index = 0; index < core->head.slots_made; index++) {
        const anp_slot *slot = anp_slot_at(core, index);
        int64_t weight =
            slot->state == ANP_FREE || slot->state == ANP_SHARE ? 0 : slot->key->room.weight;
        bool destroying = slot->state == ANP_DESTROYING;
        bool leaving = destroying || slot->state == ANP_WRITTEN_OFF ||
                       (slot->state == ANP_LENT && !anp_is_in_service(slot));
        fresh.total += weight;
        fresh.slow += destroying && slot->list == &core->slow ? weight : 0;
        fresh.written_off += slot->state == ANP_WRITTEN_OFF ? weight : 0;
        fresh.staying += leaving ? 0 : weight;
        fresh.freeing += destroying && slot->list != &core->slow ? weight : 0;
    }
    CHECK(memcmp(&fresh, &core->features.weights, offsetof(anp_weights, reservation)) == 0);
}

static void audit_offers(const anp_core *core)
{
    anp_room offered = {0};
    anp_room floors = {0};
    for (anp_link *link = core->keys.known.first; link; link = link->next) {
        const anp_key *key = anp_key_of(link);
        offered = (anp_room){offered.places + key->offered,
                             offered.weight + (key->offered * key->room.weight)};
        floors =
            (anp_room){floors.places + key->floor, floors.weight + (key->floor * key->room.weight)};
    }
    CHECK(memcmp(&offered, &core->offers.total, sizeof offered) == 0);
    CHECK(memcmp(&floors, &core->floors, sizeof floors) == 0);
    CHECK(floors.places <= core->config.max_size &&
          floors.weight <= anp_options_of(core)->max_weight);
}

static void audit_shares(const anp_core *core)
{
    uint32_t giving_way = 0;
    for (anp_link *link = core->features.shares.lent.first; link; link = link->next) {
        const anp_slot *slot = anp_slot_of(link);
        uint32_t borrowers = 0;
        for (anp_link *lease = core->lent.first; lease; lease = lease->next) {
            borrowers += anp_slot_of(lease)->shared == slot;
        }
        CHECK_EQUAL(slot->borrowers, borrowers);
        CHECK(slot->shares.sharing != ANP_SHARING_OPEN || !slot->suspect ||
              !anp_has(core, ANP_HAS_VALIDATE));
        CHECK(borrowers >= 1 && borrowers <= anp_options_of(core)->max_shares);
        giving_way += slot->shares.sharing == ANP_SHARING_GIVING_WAY;
    }
    CHECK_EQUAL(core->features.shares.giving_way.count, giving_way);
}

static void audit_spread(const anp_key *key)
{
    uint32_t fewest = 0;
    for (anp_link *link = key->features.shares.open.first; link; link = link->next) {
        const anp_slot *slot = ANP_CONTAINER(link, anp_slot, key_link);
        CHECK(slot->borrowers >= fewest);
        fewest = slot->borrowers;
    }
}

static void audit_partner(const anp_slot *slot, const anp_slot *partner)
{
    bool is_successor = anp_is_on_the_way((anp_state)slot->state);
    CHECK(anp_partner_of(partner) == slot && partner->key == slot->key);
    CHECK(is_successor != anp_is_on_the_way((anp_state)partner->state));
    CHECK(is_successor || (slot->state >= ANP_IDLE && slot->state <= ANP_VALIDATING));
}

static void audit_succession(const anp_core *core)
{
    const anp_successors *all = &core->features.successors;
    uint32_t in_stage[ANP_HAS_PARTNER + 1] = {0};
    for (uint32_t index = 0; index < core->head.slots_made; index++) {
        const anp_slot *slot = anp_slot_at(core, index);
        anp_stage stage = slot->succession.stage;
        in_stage[stage]++;
        CHECK(anp_is_in_service(slot) || stage == ANP_NO_STAGE || stage == ANP_HAS_PARTNER);
        /* A refresh forgets no resource. */
        CHECK(!slot->outdated || !anp_is_in_service(slot) || stage >= ANP_DUE);
        if (anp_partner_of(slot)) {
            audit_partner(slot, anp_partner_of(slot));
        }
    }
    CHECK_EQUAL(2 * all->pairs, in_stage[ANP_HAS_PARTNER]);
    CHECK_EQUAL(all->due_count, in_stage[ANP_DUE]);
    CHECK_EQUAL(all->forecasts.count, in_stage[ANP_HAS_FORECAST]);
    CHECK(all->pairs - all->standby.count <= anp_max(anp_options_of(core)->max_surge, 1));
    CHECK(anp_surge(&core->counts) <= anp_options_of(core)->max_surge);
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
        CHECK(!job || waiter->job_taken == (job->list != &core->for_callers));
        CHECK(!job || waiter->job_taken || waiter->woken);
    }
    CHECK_EQUAL(key->waiters.count, queued);
    uint32_t in_jobs = 0;
    for (anp_link *link = key->members.first; link; link = link->next) {
        in_jobs += ANP_CONTAINER(link, anp_slot, member_link)->on_caller;
    }
    CHECK_EQUAL(key->in_jobs, in_jobs);
}

static void audit_cache(const anp_core *core)
{
    uint32_t cached = 0;
    for (unsigned entry = 0; entry < ANP_CACHE_SETS * ANP_ENTRIES_IN_SET; entry++) {
        const anp_slot *slot = (anp_slot *)anp_cache_entry(core, entry / ANP_ENTRIES_IN_SET,
                                                           entry % ANP_ENTRIES_IN_SET);
        CHECK(!slot || slot->state == ANP_CACHED);
        cached += slot != NULL;
    }
    CHECK_EQUAL(core->counts.states[ANP_CACHED], cached);
    for (uint32_t index = 0; index < core->head.slots_made; index++) {
        const anp_slot *slot = anp_slot_at(core, index);
        uint64_t word = anp_word(slot);
        bool is_lease =
            slot->state == (anp_options_of(core)->max_shares > 1 ? ANP_SHARE : ANP_LENT);
        CHECK((slot->state == ANP_CACHED) == !!(word & ANP_WORD_CACHED));
        CHECK(slot->state == ANP_CACHED || !(word & ANP_WORD_BUDGET));
        CHECK(slot->state == ANP_CACHED || slot->state == ANP_WRITTEN_OFF ||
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
                    anp_existing_or_creating(&key->counts) + key->counts.places[ANP_SURGE_COMING] +
                        key->counts.states[ANP_DESTROYING] + key->counts.states[ANP_WRITTEN_OFF]);
        audit_idle(core, key);
        audit_waiters(core, key);
        unexplained.creates -= key->demand.creates;
        unexplained.held_back -= key->demand.held_back;
        unexplained.for_waiters -= key->demand.for_waiters;
        unexplained.waiters_with_room -= key->demand.waiters_with_room;
        unexplained.waiters_without_room -= key->demand.waiters_without_room;
        unexplained.floor_missing -= key->demand.floor_missing;
        unexplained.reserved.places -= key->demand.reserved.places;
        unexplained.reserved.weight -= key->demand.reserved.weight;
        spares += key->features.spares.target;
        if (core->config.spread) {
            audit_spread(key);
        }
    }
    unexplained.waiters_without_room -= core->any_key ? core->any_key->waiters.count : 0;
    CHECK(memcmp(&unexplained, &(anp_demand){0}, sizeof unexplained) == 0);
    CHECK_EQUAL(spares, core->features.spares.target);
}

static void audit_safety(const anp_core *core)
{
    audit_counts(core, NULL, &core->counts);
    CHECK_EQUAL(core->written_off.count, core->counts.states[ANP_WRITTEN_OFF]);
    audit_cache(core);
    audit_shares(core);
    audit_succession(core);
    audit_weights(core);
    audit_offers(core);
    audit_keys(core);
    if (core->any_key) {
        audit_item_counts(core);
    }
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
