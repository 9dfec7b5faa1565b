/* A resource stays in demand for a while after its release, because its borrower may come back. But
 * a borrower that is now waiting for another key cannot, and would only be waiting for itself. */
#include "capacity.h"

void anp_note_borrower(anp_core *core, anp_key *key, uint64_t caller)
{
    key->features.tenure.lent_at = core->now;
    if (caller != key->features.tenure.borrower) {
        key->features.tenure.borrower_changed_at = key->features.tenure.borrower ? core->now : 0;
        key->features.tenure.borrower = caller;
    }
    if (core->lent.count > 1 || core->waiters.count > anp_waiting_for(key)) {
        core->features.tenure.has_lone_caller = false;
    }
}

static bool is_only_borrower(const anp_core *core, const anp_key *key, uint64_t caller)
{
    return key->features.tenure.borrower == caller &&
           core->now - key->features.tenure.borrower_changed_at >= anp_time_to_replace(core, key);
}

/* If so, those that were released before it are no longer in demand either. */
static bool was_released_long_ago(const anp_core *core, const anp_slot *idle)
{
    return core->now - idle->extra->tenure.in_demand_until > core->features.tenure.longest_demand;
}

/* A server gives each request a new task or thread, so one client may look like many callers. The
 * pool takes them for one if a waiter had it to itself while a resource was kept for others, and no
 * two callers have overlapped since. */
void anp_note_waiter(anp_core *core, const anp_ticket *waiter)
{
    bool is_alone = core->waiters.count == 1 && !core->lent.first;
    bool was_alone = core->features.tenure.has_lone_caller && is_alone;
    core->features.tenure.has_lone_caller = was_alone;
    anp_link *link = anp_existing(&waiter->key->counts) == 0 ? core->idle.last : NULL;
    for (int left = ANP_BATCH; link && left > 0; left--, link = link->prev) {
        anp_slot *idle = anp_slot_of(link);
        if (was_released_long_ago(core, idle)) {
            break;
        }
        if (core->now >= idle->extra->tenure.in_demand_until) {
            continue;
        }
        if (was_alone || is_only_borrower(core, idle->key, waiter->caller)) {
            idle->extra->tenure.in_demand_until = core->now;
            anp_key_touch(core, idle->key);
        } else {
            core->features.tenure.has_lone_caller = is_alone;
        }
    }
}

/* It may have left before any other caller could come. */
void anp_note_failed_waiter(anp_core *core)
{
    core->features.tenure.has_lone_caller = false;
}
