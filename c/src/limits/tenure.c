#include "capacity.h"

#define AUTO_TENURE_IN_CREATES 10
/* A caller in a loop comes back this soon. */
#define LONGEST_DEMAND_AFTER_FIRST_LEASE (20 * ANP_MILLISECOND)

/* An automatic tenure comes from the duration of a create, so like that it runs in real time. */
static int64_t tenure_time(const anp_core *core)
{
    return anp_options_of(core)->tenure == ANYPOOL_AUTO ? core->now : core->pool_time;
}

int64_t anp_tenure_for(const anp_core *core, int64_t create_duration)
{
    if (anp_options_of(core)->tenure != ANYPOOL_AUTO) {
        return anp_options_of(core)->tenure;
    }
    int64_t timeout = anp_from_ms(core->config.acquire_timeout_ms);
    return anp_min(AUTO_TENURE_IN_CREATES * create_duration, timeout ? timeout / 4 : ANYPOOL_NEVER);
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
    int64_t tenure = anp_tenure_for(core, core->now - slot->started_at);
    slot->extra->tenure = (anp_slot_tenure){anp_after(tenure_time(core), tenure), core->now};
}

/* A resource stays in demand for as long as it would take to create again. One lease shows no such
 * demand, but if others want its room it still gets a moment. Otherwise a key with one busy caller
 * would lose each new resource before its second lease. */
void anp_tenure_note_return(anp_core *core, anp_slot *slot, bool sought)
{
    const anp_key *key = slot->key;
    int64_t span = key->create_time;
    if (slot->uses <= 1) {
        bool contested = sought || core->demand.creates > key->demand.creates;
        span = contested ? anp_min(span / 10, LONGEST_DEMAND_AFTER_FIRST_LEASE) : 0;
    }
    slot->extra->tenure.in_demand_until = core->now + span;
}
