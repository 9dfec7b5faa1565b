/* A refresh has every resource replaced, even in a pool that has no room for a successor. */
#include "core.h"

/* An owed create is retried for idle_timeout, but for at least this long. */
#define LEAST_TIME_TO_RETRY (60 * ANP_SECOND)

void anp_refresh_begin(anp_core *core)
{
    core->features.successors.in_use = core->watches_slots = true;
    /* Unless it is still under way, an earlier refresh has failed, perhaps for a key that has gone
     * for good. That must not hold this one up. */
    if (anp_jobs_left(core) + core->counts.roles[ANP_ROLE_RETIRING] == 0) {
        core->features.successors.awaits_create = false;
    }
}

/* A create that no worker has begun will be up to date. One that has begun is due when it ends. */
void anp_refresh_slot(anp_core *core, anp_slot *slot)
{
    slot->outdated = slot->state != ANP_CREATING || slot->list != &core->queued;
    if (anp_is_in_service(slot) && !anp_partner_of(slot)) {
        anp_mark_due(core, slot);
    }
}

/* Nothing is retired first while a create is under way or paused, since that may yet fail. */
bool anp_refresh_retires_first(anp_core *core, const anp_slot *slot)
{
    anp_successors *all = &core->features.successors;
    anp_key *key = slot->key;
    anp_fit fit = anp_fit_of(core, key, ANP_SOON);
    bool has_no_room =
        fit == ANP_DOES_NOT_FIT || (fit == ANP_LACKS_ONLY_A_PLACE && anp_surge_is_stalled(core));
    if (!slot->outdated || !has_no_room || all->awaits_create || all->pairs != all->standby.count ||
        key->counts.states[ANP_CREATING] > 0 || core->now < anp_backoff_ends(key)) {
        return false;
    }
    all->awaits_create = true;
    key->features.successors.owes_create_until =
        anp_after(core->pool_time, anp_max(core->config.idle_timeout, LEAST_TIME_TO_RETRY));
    return true;
}

bool anp_refresh_gives_up(anp_core *core)
{
    anp_key *key = core->closed ? NULL : anp_next_in_line(core);
    int64_t until = key ? key->features.successors.owes_create_until : 0;
    if (!until || core->pool_time < until) {
        return false;
    }
    key->features.successors.owes_create_until = 0;
    anp_key_touch(core, key);
    return true;
}
