/* The audit's checks of a pool of items. */
#include <string.h>

#include "audit.h"
#include "engine.h"
#include "harness.h"

void audit_item_counts(const anp_core *core)
{
    const anp_items *all = core->features.items;
    anp_item_tally tally = {0};
    for (anp_link *link = core->keys.known.first; link; link = link->next) {
        const anp_item *item = anp_key_of(link)->features.item;
        anp_add_to_tally(&tally, item->tally, 1);
        uint32_t leases = 0;
        for (uint32_t index = 0; index < core->head.slots_made; index++) {
            const anp_slot *slot = anp_slot_at(core, index);
            leases += slot->key == item->key && (anp_word(slot) & ANP_WORD_LENT);
        }
        CHECK_EQUAL(item->borrowers, leases);
        CHECK(!item->key->waiters.first || item->is_listed);
    }
    CHECK(memcmp(&tally, &all->tally, sizeof tally) == 0);
    CHECK(!core->needs_dispatch || all->list.count > 100); /* or it is going round in circles */
    CHECK_EQUAL(tally.listed, all->list.count);
    CHECK_EQUAL(all->waiters.count, core->waiters.count);
}

static bool is_named(const anp_key_name *names, uint32_t count, const anp_key *key)
{
    ANP_EACH (const anp_key_name, name, names, count) {
        if (anp_key_has_name(key, name)) {
            return true;
        }
    }
    return false;
}

static bool could_serve(const anp_core *core, const anp_key *key)
{
    bool has_resource = key->idle.first || key->features.shares.open.first;
    bool could_create = anp_fit_of(core, key, ANP_NOW) == ANP_FITS &&
                        anp_admission_of(core, key) == ANP_ADMITTED && !core->line.first &&
                        core->now >= anp_backoff_ends(key) &&
                        anp_more_creates_allowed(core, key) > 0 && !anp_is_blocked(core, key);
    return !key->waiters.first && (has_resource || could_create);
}

/* A waiter for one item has none chosen only if none that suits it has room. */
static void audit_waiter(const anp_core *core, const anp_choice *choice)
{
    bool any_is_healthy = false;
    bool failing_could_serve = false;
    for (anp_link *link = core->features.items->list.first; link; link = link->next) {
        const anp_item *item = anp_item_at(link);
        const anp_key *key = item->key;
        if (anp_is_resting(key) || anp_most_resources(core, key) == 0 ||
            is_named(choice->avoid, choice->avoid_count, key) ||
            (choice->among && !is_named(choice->among, choice->among_count, key))) {
            continue;
        }
        any_is_healthy = any_is_healthy || !item->is_failing;
        failing_could_serve = failing_could_serve || could_serve(core, key);
        CHECK(item->is_failing || !could_serve(core, key));
        CHECK(!item->is_failing || anp_has(core, ANP_HAS_VALIDATE) || !key->idle.first ||
              item->is_probed || core->now < item->probe_at || key->waiters.first);
    }
    CHECK(any_is_healthy || !failing_could_serve);
}

void audit_item_liveness(const anp_core *core)
{
    for (anp_link *link = core->waiters.first; link; link = link->next) {
        const anp_ticket *waiter = anp_ticket_of(link);
        const anp_choice *choice = waiter->waiter.item.choice;
        CHECK(waiter->job || !anp_is_resting(waiter->key));
        if (waiter->key == core->any_key && (!choice || choice->count <= 1) &&
            !waiter->waiter.item.awaits_preferred) {
            audit_waiter(core, choice ? choice : &(anp_choice){0});
        }
    }
}
