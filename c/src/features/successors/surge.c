/* How many successors there may be. */
#include "core.h"

/* A refresh needs successors even without max_surge, and then builds one at a time. */
bool anp_may_add_successor(const anp_core *core)
{
    const anp_successors *all = &core->features.successors;
    return (int64_t)all->pairs - all->standby.count < anp_max(anp_options_of(core)->max_surge, 1);
}

bool anp_may_surge(const anp_core *core)
{
    return anp_surge(&core->counts) < anp_options_of(core)->max_surge;
}

int64_t anp_stalls_at(const anp_slot *successor)
{
    return successor->started_at + anp_build_time(successor->key);
}

bool anp_surge_is_stalled(const anp_core *core)
{
    uint32_t stalled = 0;
    for (anp_link *link = core->features.successors.standby.first; link; link = link->next) {
        if (core->now < anp_stalls_at(anp_slot_of(link))) {
            return false;
        }
        stalled++;
    }
    return !anp_may_surge(core) && anp_surge(&core->counts) == stalled;
}
