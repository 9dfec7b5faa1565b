/* How long before a resource reaches max_lifetime or max_uses its successor should be started. */
#include "core.h"

/* Besides the time for a create, a twentieth of the resource's life is given up for safety. */
#define SAFETY 0.05
/* A successor should be ready with at most this much of its predecessor's life left. Given the
 * jitter of max_lifetime, a resource then serves at least half of its life, so the pool creates at
 * most twice as many as it would without successors. */
#define MOST_WASTED 0.45
/* That rests on estimates, which a burst of leases or one slow create can mislead. So whatever they
 * say, no successor is started with more than this much left. */
#define MOST_LEFT 0.75

/* Half as long again as creates have taken, and time for a worker to wake up. */
int64_t anp_build_time(const anp_key *key)
{
    return key->create_time + (key->create_time / 2) + (10 * ANP_MILLISECOND);
}

static int64_t earliest_for_lifetime(const anp_core *core, const anp_slot *slot)
{
    if (slot->expires_at == ANYPOOL_NEVER) {
        return ANYPOOL_NEVER;
    }
    double life = (double)core->config.max_lifetime;
    return anp_max(slot->expires_at - (int64_t)(MOST_WASTED * life) - slot->key->create_time,
                   slot->expires_at - (int64_t)(MOST_LEFT * life));
}

int64_t anp_start_for_lifetime(const anp_core *core, const anp_slot *slot)
{
    if (slot->expires_at == ANYPOOL_NEVER) {
        return ANYPOOL_NEVER;
    }
    int64_t lead =
        anp_build_time(slot->key) + (int64_t)(SAFETY * (double)core->config.max_lifetime);
    return anp_max(slot->expires_at - lead, earliest_for_lifetime(core, slot));
}

/* The time until only this fraction of max_uses is left, at the resource's present rate of use. */
static int64_t time_until_left(const anp_core *core, const anp_slot *slot, double fraction)
{
    int64_t max_uses = core->config.max_uses;
    if (slot->uses >= max_uses) {
        return 0;
    }
    double uses = (double)(max_uses - slot->uses) - (fraction * (double)max_uses);
    double time = uses * (double)slot->extra->forecast.use_interval;
    bool known = max_uses != ANYPOOL_NEVER && slot->extra->forecast.use_interval > 0;
    return known && time < (double)ANYPOOL_NEVER ? (int64_t)time : ANYPOOL_NEVER;
}

int64_t anp_slack_for_uses(const anp_core *core, const anp_slot *slot)
{
    int64_t time = time_until_left(core, slot, SAFETY);
    return time == ANYPOOL_NEVER ? time : time - anp_build_time(slot->key);
}

int64_t anp_earliest_start(const anp_core *core, const anp_slot *slot)
{
    bool used_enough = time_until_left(core, slot, MOST_WASTED) <= slot->key->create_time &&
                       time_until_left(core, slot, MOST_LEFT) <= 0;
    return used_enough ? core->pool_time : earliest_for_lifetime(core, slot);
}
