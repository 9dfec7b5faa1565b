/* Lends a resource. A lease is kept in a slot, which is usually the resource's own. */
#include "core.h"

static anp_slot *if_ready(const anp_core *core, anp_slot *idle)
{
    return idle && anp_verdict_on(core, idle) == ANP_LEND ? idle : NULL;
}

anp_slot *anp_any_ready_slot(anp_core *core, anp_key *key)
{
    anp_slot *slot = anp_on_find_lent(core, key, false);
    return slot ? slot : if_ready(core, anp_newest_idle(key));
}

bool anp_spreads_to_idle(const anp_core *core, const anp_key *key)
{
    return core->config.spread && key->idle.first &&
           !anp_is_withheld(core, anp_next_idle(core, key));
}

anp_slot *anp_ready_slot(anp_core *core, anp_key *key)
{
    return anp_spreads_to_idle(core, key) ? if_ready(core, anp_next_idle(core, key))
                                          : anp_any_ready_slot(core, key);
}

anp_slot *anp_lend(anp_core *core, anp_slot *slot, uint64_t caller)
{
    anp_slot *lease = anp_on_lend(core, slot);
    if (!lease) {
        return NULL;
    }
    if (lease == slot) {
        anp_slot_move(core, slot, ANP_LENT, &core->lent);
    }
    /* Relaxed: the slot is not cached, so the lock orders this. */
    atomic_fetch_add_explicit(&lease->head.word, ANP_GENERATION + ANP_WORD_LENT,
                              memory_order_relaxed);
    anp_set_holder(lease, caller);
    lease->since = core->pool_time;
    slot->uses++;
    anp_on_lent(core, slot, caller);
    if (anp_searches_leases(core)) {
        anp_timer_by(core, &core->watch.search, core->now + ANP_SLOW_AFTER);
    }
    return lease;
}

/* The lease counts in the stats only now, because until now a grant could be cancelled. */
anypool_lease anp_hand_out(anp_core *core, anp_slot *lease)
{
    anp_count_leases(core, lease->key, 1);
    return (anypool_lease){lease->head.resource, anp_lease_id(lease)};
}

void anp_report_leak(anp_core *core, anp_slot *lease, bool dropped)
{
    if (!lease->leak_reported) {
        ANP_COUNT(core, lease->key, leaks);
    }
    lease->leak_reported = true;
    anp_event *event = anp_emit(core, ANYPOOL_EVENT_LEAK, lease->key, NULL, "a lease %s for ",
                                dropped ? "was dropped after being held" : "has been held");
    if (event) {
        anp_add_span(&event->report.error, core->pool_time - lease->since);
        anp_mention_holder(&event->report, lease);
    }
}

/* A resource that was going to be destroyed anyway does not count. */
void anp_note_spoiled(anp_core *core, anp_slot *lease, const char *error_class)
{
    anp_spoiled *spoiled = &core->spoiled;
    const anp_slot *slot = anp_resource_of(lease);
    if (spoiled->reported || anp_reason_to_stop_lending(core, slot) != ANYPOOL_REASON_NONE) {
        return;
    }
    spoiled->at[spoiled->count++ % ANP_MANY_SPOILED] = core->pool_time;
    int64_t oldest = spoiled->at[spoiled->count % ANP_MANY_SPOILED];
    if (spoiled->count >= ANP_MANY_SPOILED && core->pool_time - oldest <= 60 * ANP_SECOND) {
        spoiled->reported = true;
        anp_emit(core, ANYPOOL_EVENT_WARNING, NULL, NULL,
                 "errors that left a block have destroyed %d resources within a minute, and the "
                 "last was %s: if it does the resource no harm, name it in keep_on",
                 ANP_MANY_SPOILED, error_class);
    }
}
