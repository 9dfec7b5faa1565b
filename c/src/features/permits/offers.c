/* What this pool offers to the other members, and when it acts on the plan. The plan itself is in
 * cap/plan.c. */
#include "core.h"

/* For this long after its release, a resource is kept from a member that holds more. Otherwise a
 * busy member would take the only resource of a quiet one between any two of its leases. */
#define LONG_IDLE_AFTER ANP_SECOND
/* How many of a key's resources are looked at. More than that can give way in later exchanges. */
#define RESOURCES_LOOKED_AT 64
/* If no worker has taken a job for this long, as while an event loop is not running, then the pool
 * may not get to it for much longer. */
#define STALLED_AFTER (250 * ANP_MILLISECOND)

bool anp_job_is_stalled(const anp_core *core, const anp_slot *queued)
{
    return queued && core->features.permits->began_at - queued->started_at >= STALLED_AFTER;
}

static bool cannot_destroy(const anp_core *core)
{
    return core->features.permits->cannot_destroy;
}

/* A destroy that is slow still counts, if destroys here always are. */
int64_t anp_permits_leaving(const anp_core *core, const anp_key *key)
{
    const uint32_t *roles = key->counts.roles;
    int64_t patience =
        anp_min(2 * core->watch.usual[ANP_JOB_DESTROY], ANP_LONGEST_WAIT_FOR_DESTROY);
    int64_t queued = roles[ANP_ROLE_QUEUED_DESTROY];
    int64_t running =
        core->now < key->features.permits->retired_at + patience
            ? key->counts.states[ANP_DESTROYING] - queued
            : (int64_t)roles[ANP_ROLE_RUNNING_DESTROY] + roles[ANP_ROLE_INLINE_DESTROY];
    return running + (cannot_destroy(core) ? 0 : queued);
}

static bool is_unused(const anp_core *core, const anp_slot *slot)
{
    return slot->state == ANP_CREATING
               ? slot->list == &core->queued && anp_job_is_stalled(core, slot)
               : anp_is_on_the_way((anp_state)slot->state) && !cannot_destroy(core);
}

anp_slot *anp_unused_resource_of(const anp_core *core, const anp_key *key)
{
    bool may_have_one =
        key->counts.states[ANP_CREATING] > 0 || anp_at_rest(&key->counts) > key->idle.count;
    anp_link *link = may_have_one ? key->members.last : NULL;
    for (int left = RESOURCES_LOOKED_AT; link && left > 0; left--, link = link->prev) {
        if (is_unused(core, anp_member_of(link))) {
            return anp_member_of(link);
        }
    }
    return NULL;
}

/* A new resource is also kept, during its tenure, for a caller that gave up and may try again. */
static int64_t idle_in_demand_until(const anp_core *core, const anp_slot *slot)
{
    if (slot->key->waiters.first && anp_is_withheld(core, slot)) { /* they cannot have it */
        return 0;
    }
    int64_t kept_until = slot->uses == 0 ? slot->key->features.permits->kept_until : 0;
    int64_t kept_for = anp_min(kept_until - core->now, anp_tenure_left(core, slot));
    return anp_max(anp_in_demand_until(slot), kept_for > 0 ? core->now + kept_for : 0);
}

static bool is_in_demand(const anp_core *core, const anp_slot *slot)
{
    return slot->state == ANP_IDLE ? core->now < idle_in_demand_until(core, slot)
                                   : !is_unused(core, slot);
}

anp_link *anp_first_idle_to_offer(const anp_core *core)
{
    anp_link *link = core->idle.first;
    for (int left = RESOURCES_LOOKED_AT; link && left > 0 && is_in_demand(core, anp_slot_of(link));
         left--) {
        link = link->next;
    }
    return link;
}

int64_t anp_offer_idle(const anp_core *core, const anp_key *key, anp_usage *usage)
{
    int64_t next = ANYPOOL_NEVER;
    usage->idle = usage->long_idle = anp_unused_resource_of(core, key) != NULL;
    anp_link *link = cannot_destroy(core) ? NULL : key->idle.first;
    for (int left = RESOURCES_LOOKED_AT; link && left > 0; left--, link = link->next) {
        int64_t idle_at = idle_in_demand_until(core, anp_slot_of_key_link(link));
        int64_t long_idle_at =
            anp_after(idle_at, anp_max(LONG_IDLE_AFTER - anp_time_to_replace(core, key), 0));
        usage->idle += core->now >= idle_at;
        usage->long_idle += core->now >= long_idle_at;
        if (core->now < long_idle_at) {
            next = anp_min(next, core->now < idle_at ? idle_at : long_idle_at);
        }
    }
    return next;
}

void anp_offer_busy(const anp_core *core, const anp_key *key, anp_usage *usage)
{
    anp_link *link = cannot_destroy(core) ? NULL : key->members.first; /* the oldest come first */
    for (int left = RESOURCES_LOOKED_AT; link && left > 0; left--, link = link->next) {
        const anp_slot *slot = anp_member_of(link);
        /* One that is to be retired does not go by itself while a request for several keeps it. */
        bool stays = anp_is_in_service(slot) || (usage->kept_since && slot->state == ANP_LENT);
        if (stays && is_in_demand(core, slot) && anp_tenure_left(core, slot) <= 0) {
            usage->past_tenure++;
            usage->soon_free +=
                slot->state == ANP_LENT && core->now < slot->extra->tenure.in_demand_until;
        }
    }
}

int64_t anp_permits_wanted(const anp_core *core, const anp_key *key)
{
    return core->now < key->features.permits->defers_until ? 0 : key->features.permits->wanted;
}

/* A queue that moves is no reason to take a permit from a member that holds no more. An automatic
 * tenure is unknown, and so 0, until the key's first create has ended. */
bool anp_has_waited_too_long(const anp_core *core, const anp_key *key)
{
    const anp_ticket *waiter = anp_first_waiter(key);
    bool in_first_create = key->create_time == 0 && key->counts.states[ANP_CREATING] > 0;
    return waiter && !in_first_create && core->now > anp_queue_stalls_at(core, key, waiter);
}

/* Whether this pool wants a permit for a waiter that comes before all of this key's. */
static bool is_outranked(const anp_core *core, const anp_key *key)
{
    const anp_permits *all = core->features.permits;
    int64_t first = anp_min(all->askers.first ? all->askers.first->order : ANYPOOL_NEVER,
                            all->choices.first_turn);
    return first < anp_turn_of(anp_first_waiter(key));
}

anypool_reason anp_reason_to_give_permit(const anp_core *core, const anp_slot *slot)
{
    const anp_orders *orders = &slot->key->features.permits->orders;
    if (!anp_gives_way(orders) || core->now >= core->features.permits->orders_until) {
        return ANYPOOL_REASON_NONE;
    }
    bool gives =
        orders->shed > 0 || (orders->give_idle > 0 && !is_in_demand(core, slot)) ||
        (orders->give_busy > 0 && slot->state == ANP_LENT && anp_tenure_left(core, slot) <= 0 &&
         (orders->for_others || is_outranked(core, slot->key)));
    if (!gives || (!orders->for_others && anp_is_pinned(slot))) {
        return ANYPOOL_REASON_NONE;
    }
    return orders->for_others ? ANYPOOL_REASON_GAVE_WAY : ANYPOOL_REASON_SURPLUS;
}
