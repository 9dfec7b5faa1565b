/* The end of a dispatch: tells the evictor and the host if they have something to do. */
#include "engine.h"

void anp_wakeups_review(anp_core *core)
{
    anp_wakeups *wakeups = &core->wakeups;
    if (!core->started || wakeups->signalled) {
        return;
    }
    /* Relaxed: whoever unmutes takes the lock afterwards, and so finds these wakers. */
    bool muted = atomic_load_explicit(&core->mutes, memory_order_relaxed) > 0;
    if ((wakeups->tickets.first && !muted) || core->keys.forgotten.first || core->finished ||
        anp_call_to_cancel(core) || core->workers[ANP_HOST_SPAWNS].spawning == ANP_SPAWN_WANTED) {
        anp_wakeups_signal(wakeups);
    }
}

void anp_membership_review(anp_core *core)
{
    anp_permits *all = core->permits;
    if (core->closed) {
        anp_dispatch_at(core, all->flush_until);
    }
    if (all->membership && all->due_at < all->sleeps_until) {
        all->sleeps_until = all->due_at;
        anp_descriptor_signal(all->descriptor);
    }
}
