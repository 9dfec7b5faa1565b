#include "audit.h"

#include <string.h>

#include "handle.h"
#include "harness.h"
#include "seats.h"

/* A NULL key stands for the pool. */
static void audit_tally(const anp_core *core, const anp_key *key, const anp_tally *kept)
{
    anp_tally fresh = {0};
    for (uint32_t index = 0; index < core->slots_made; index++) {
        const anp_slot *slot = anp_slot_at(core, index);
        if (!key || (slot->state != ANP_FREE && slot->key == key)) {
            bool destroying = slot->state == ANP_DESTROYING;
            fresh.count[slot->state]++;
            fresh.duties[slot->duty]++;
            fresh.placeless += destroying && slot->placeless;
            fresh.vacating += destroying && !slot->placeless && slot->list != &core->slow;
        }
    }
    CHECK(memcmp(fresh.count, kept->count, sizeof fresh.count) == 0);
    CHECK(memcmp(fresh.duties, kept->duties, sizeof fresh.duties) == 0);
    CHECK_EQUAL(kept->placeless, fresh.placeless);
    CHECK_EQUAL(kept->vacating, fresh.vacating);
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

static void audit_shares(const anp_core *core)
{
    uint32_t making_way = 0;
    for (anp_link *link = core->shared.first; link; link = link->next) {
        const anp_slot *slot = anp_slot_of(link);
        uint32_t borrowers = 0;
        for (anp_link *lease = core->lent.first; lease; lease = lease->next) {
            borrowers += anp_slot_of(lease)->shared == slot;
        }
        CHECK_EQUAL(slot->borrowers, borrowers);
        CHECK(borrowers >= 1 && borrowers <= core->config.max_shares);
        CHECK(slot->entry != ANP_ENTRY_MAKING_WAY || anp_places_owed(core, slot->key) > 0);
        making_way += slot->entry == ANP_ENTRY_MAKING_WAY;
    }
    CHECK_EQUAL(core->making_way.count, making_way);
}

/* Nothing has touched the key since its last review, so another must change nothing. */
static void audit_demand(anp_core *core, anp_key *key)
{
    anp_key before = *key;
    uint32_t known = core->keys.known.count;
    anp_demand_review(core, key);
    CHECK_EQUAL(core->keys.known.count, known);
    CHECK(memcmp(&key->demand, &before.demand, sizeof before.demand) == 0);
    CHECK(key->heap == before.heap);
    CHECK(!key->heap || key->node.priority == before.node.priority);
}

static void audit_nobody_waits_needlessly(const anp_core *core, const anp_key *key)
{
    CHECK(!key->waiters.first || !key->open.first);
    CHECK(!key->waiters.first || !key->idle.first || key->tally.duties[ANP_DUTY_CHECK] > 0);
    if (key->demand.places > 0) {
        CHECK(anp_size(&core->all) >= core->config.max_size);
        CHECK(!core->idle.first || anp_places_short(core) <= 0);
        CHECK(anp_next_in_line(core)->node.priority <= key->node.priority);
    }
}

void audit(anypool *audited)
{
    anp_core *core = anp_runner_of(audited)->core;
    anp_enter(core);
    anp_dispatch(core);
    audit_tally(core, NULL, &core->all);
    audit_shares(core);
    anp_demand unexplained = core->demand;
    uint32_t waiters = 0;
    for (anp_link *link = core->keys.known.first; link; link = link->next) {
        anp_key *key = anp_key_of(link);
        audit_tally(core, key, &key->tally);
        audit_idle(core, key);
        audit_demand(core, key);
        audit_nobody_waits_needlessly(core, key);
        unexplained.places -= key->demand.places;
        unexplained.room -= key->demand.room;
        unexplained.hopeful -= key->demand.hopeful;
        unexplained.blocked -= key->demand.blocked;
        waiters += key->waiters.count;
    }
    CHECK(memcmp(&unexplained, &(anp_demand){0}, sizeof unexplained) == 0);
    CHECK_EQUAL(waiters, core->waiters.count);
    anp_unlock(core);
}
