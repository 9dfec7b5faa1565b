#include "capacity.h"

#define AUTO_TENURE_IN_CREATES 10
#define STALLED_AFTER_LEASES 4
/* A first lease may be long for its borrower's own reasons, so no more than this is put down to the
 * resource. */
#define LONGEST_WARM_UP ANP_SECOND
/* A caller in a loop comes back this soon. */
#define LONGEST_DEMAND_AFTER_FIRST_LEASE (20 * ANP_MILLISECOND)

/* An automatic tenure comes from the duration of a create, so like that it runs in real time. */
static int64_t tenure_time(const anp_core *core)
{
    return anp_options_of(core)->tenure == ANYPOOL_AUTO ? core->now : core->pool_time;
}

static int64_t within_timeout(const anp_core *core, int64_t span)
{
    int64_t timeout = anp_from_ms(core->config.acquire_timeout_ms);
    return anp_min(span, timeout ? timeout / 4 : ANYPOOL_NEVER);
}

static int64_t tenure_for(const anp_core *core, int64_t cost)
{
    int64_t option = anp_options_of(core)->tenure;
    return option == ANYPOOL_AUTO ? within_timeout(core, AUTO_TENURE_IN_CREATES * cost) : option;
}

/* Leases vary, so a first one shows a warm-up only if it is over twice as long as the others. */
static int64_t warm_up_of(const anp_key *key)
{
    const anp_key_tenure *own = &key->features.tenure;
    return anp_min(anp_max(own->first_lease - (2 * own->later_lease), 0), LONGEST_WARM_UP);
}

int64_t anp_time_to_replace(const anp_core *core, const anp_key *key)
{
    if (anp_has(core, ANP_HAS_NO_CREATE)) {
        return 0;
    }
    return core->watch.usual[ANP_JOB_DESTROY] + key->create_time + warm_up_of(key);
}

int64_t anp_queue_stalls_at(const anp_core *core, const anp_key *key, const anp_ticket *waiter)
{
    const anp_key_tenure *own = &key->features.tenure;
    int64_t tenure = tenure_for(core, anp_time_to_replace(core, key));
    int64_t leases = within_timeout(core, STALLED_AFTER_LEASES * own->later_lease);
    return anp_after(anp_max(waiter->since, own->lent_at), anp_max(tenure, leases));
}

int64_t anp_tenure_left(const anp_core *core, const anp_slot *slot)
{
    return anp_options_of(core)->tenure ? slot->extra->tenure.ends_at - tenure_time(core) : 0;
}

int64_t anp_in_demand_until(const anp_slot *slot)
{
    bool is_wanted = slot->borrowers > 0 || slot->key->waiters.first;
    return is_wanted ? ANYPOOL_NEVER : slot->extra->tenure.in_demand_until;
}

int64_t anp_protected_for(const anp_core *core, const anp_slot *slot)
{
    int64_t left = anp_tenure_left(core, slot);
    return left > 0 ? anp_min(left, anp_in_demand_until(slot) - core->now) : left;
}

void anp_tenure_begin(anp_core *core, anp_slot *slot)
{
    int64_t cost = anp_time_to_replace(core, slot->key) - slot->key->create_time;
    int64_t tenure = tenure_for(core, cost + core->now - slot->started_at);
    slot->extra->tenure = (anp_slot_tenure){anp_after(tenure_time(core), tenure), core->now};
}

/* An automatic tenure follows what the lease shows about the warm-up. */
void anp_tenure_note_lease(anp_core *core, anp_slot *lease)
{
    anp_slot *slot = anp_resource_of(lease);
    anp_key_tenure *own = &slot->key->features.tenure;
    if (core->config.clock) {
        return;
    }
    bool is_first = slot->uses <= core->config.waiters_per_resource;
    int64_t before = tenure_for(core, anp_time_to_replace(core, slot->key));
    anp_add_to_average(is_first ? &own->first_lease : &own->later_lease,
                       core->pool_time - lease->since);
    if (slot->uses <= core->config.waiters_per_resource + 1) {
        slot->extra->tenure.ends_at +=
            tenure_for(core, anp_time_to_replace(core, slot->key)) - before;
    }
}

/* A resource stays in demand for as long as it would take to replace. One lease shows no such
 * demand, but if others want its room it still gets a moment. Otherwise a key with one busy caller
 * would lose each new resource before its second lease. */
void anp_tenure_note_return(anp_core *core, anp_slot *slot, bool sought)
{
    const anp_key *key = slot->key;
    int64_t span = anp_time_to_replace(core, key);
    if (slot->uses <= 1) {
        bool contested = sought || core->demand.creates > key->demand.creates;
        span = contested ? anp_min(span / 10, LONGEST_DEMAND_AFTER_FIRST_LEASE) : 0;
    }
    slot->extra->tenure.in_demand_until = core->now + span;
    core->features.tenure.longest_demand = anp_max(core->features.tenure.longest_demand, span);
}
