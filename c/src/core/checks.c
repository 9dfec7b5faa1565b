/* What a check says about its key's other resources.
 *
 * Resources tend to die together, as in a failover. If a waiter checked them one by one, its wait
 * would grow with the pool. So once a check has failed a waiter, or has kept one for a second, the
 * key's idle resources are all *rechecked* in the background. No waiter counts on a recheck, so
 * each gets a create if there is room, and takes whichever resource is ready first. */
#include "core.h"

/* A keep-alive check that holds nobody up starts no recheck, so that a pass validates only what
 * Druid's would. */
void anp_doubt_the_others(anp_core *core, const anp_slot *slot)
{
    anp_key *key = slot->key;
    bool was_awaited = slot->state != ANP_VALIDATING || slot->check_kind == ANP_CHECK_FOR_WAITER ||
                       (slot->check_kind == ANP_CHECK_KEEPALIVE && key->waiters.first);
    if (was_awaited) {
        key->suspect_epoch++;
        anp_recheck_from(core, key, key->idle.first);
    }
}

void anp_check_passed(anp_core *core, anp_slot *slot)
{
    if (!slot->passed_check) {
        anp_refills_reset(core, slot->key);
    }
    slot->passed_check = true;
    slot->suspect = false;
    anp_slot_trust(core, slot);
    anp_on_tested(core, slot->key, true);
}

void anp_check_failed(anp_core *core, anp_slot *slot, const anp_outcome *outcome)
{
    anp_key *key = slot->key;
    key->suspect_epoch++;
    ANP_COUNT(core, key, validation_failures);
    anp_emit(core, ANYPOOL_EVENT_VALIDATION_FAILED, key, outcome->failure, "validate failed");
    if (outcome->interrupted) {
        return;
    }
    if (slot->list != &core->slow) { /* a slow check has cast that doubt already */
        anp_doubt_the_others(core, slot);
    }
    if (slot->uses == 0 && !slot->passed_check && anp_refills_fail(core, slot)) {
        anp_emit(core, ANYPOOL_EVENT_WARNING, key, outcome->failure,
                 "new resources keep failing their first check, so refills and spares back off");
    }
    anp_on_tested(core, key, false);
}

bool anp_recheck_a_resource(anp_core *core)
{
    anp_key *key = ANP_CONTAINER(core->rechecking.first, anp_key, recheck_link);
    if (!key || core->counts.roles[ANP_ROLE_RECHECK] >= ANP_MAX_BACKGROUND_JOBS) {
        return false;
    }
    anp_slot *slot = key->recheck_next;
    anp_recheck_from(core, key, slot->key_link.next);
    if (anp_needs_check(core, slot) && !core->closed) {
        anp_start_check(core, slot, ANP_CHECK_AGAIN);
    }
    return true;
}
