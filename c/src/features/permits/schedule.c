/* When the next exchange is made. */
#include "core.h"

/* Shorter than an idle worker stays, so that one is still there to free a closed pool. */
#define LONGEST_FLUSH (500 * ANP_MILLISECOND)
#define HANDOVER_TIME (20 * ANP_MILLISECOND)
#define HANDOVER_EXCHANGES 5

int64_t anp_handover_time(const anp_core *core)
{
    return HANDOVER_TIME + (HANDOVER_EXCHANGES * core->features.permits->round_trip);
}

/* While the store fails, the member's own retries set the pace. */
void anp_permits_publish_by(anp_core *core, int64_t time)
{
    anp_permits *all = core->features.permits;
    all->publish_by = anp_min(all->publish_by, time);
    if (all->status == ANP_STORE_OK) {
        all->due_at = anp_min(all->due_at, time);
    }
}

/* A key that has resources may begin and cease to want another with every lease. So until it gets
 * a permit, it calls for exchanges no more often than the member polls. */
void anp_permits_publish_request(anp_core *core, const anp_key *key)
{
    anp_key_permits *own = key->features.permits;
    int64_t began_at = core->features.permits->began_at;
    if (!key->members.first) {
        own->asked_at = core->now;
    } else if (own->asked_at <= began_at) {
        bool was_refused = anp_permit_admission(core, key) == ANP_REFUSED;
        own->asked_at = anp_max((was_refused ? began_at : own->asked_at) + ANP_POLL, core->now);
    }
    anp_permits_publish_by(core, own->asked_at);
}

void anp_permits_flush(anp_core *core)
{
    anp_permits_publish_by(core, core->now);
    if (core->started && core->features.permits->status == ANP_STORE_OK) {
        core->features.permits->flush_until = core->now + LONGEST_FLUSH;
    }
}

void anp_permits_signal_member(anp_core *core)
{
    anp_permits *all = core->features.permits;
    if (all->membership && all->due_at < all->sleeps_until) {
        all->sleeps_until = all->due_at;
        anp_descriptor_signal(all->descriptor);
    }
}
