/* The end of a dispatch: tells the evictor and the host if they have something to do. */
#include "engine.h"

/* With a manual clock, a pass begins only when the clock is advanced. */
bool anp_evictor_schedules_passes(const anp_core *core)
{
    return !core->config.clock && !core->closed && !anp_pass_is_running(core);
}

/* A manual clock's advance runs a dispatch itself. */
static int64_t in_real_time(const anp_core *core, int64_t pool_time)
{
    return core->config.clock || pool_time == ANYPOOL_NEVER ? ANYPOOL_NEVER
                                                            : pool_time - core->suspended;
}

int64_t anp_next_alarm(const anp_core *core)
{
    if (core->finished) {
        return core->now;
    }
    int64_t alarm = anp_min(core->dispatch_at, anp_demand_alarm(core));
    alarm = anp_min(alarm, anp_seats_alarm(core));
    alarm = anp_min(alarm, anp_jobs_alarm(core));
    alarm = anp_min(alarm, anp_workers_alarm(core));
    alarm = anp_min(alarm, in_real_time(core, core->succession.review_at));
    if (core->succession.standby.first) {
        alarm = anp_min(alarm, anp_next_stall_at(core));
    }
    if (core->wanting.top && core->now < core->retries_until) {
        alarm = anp_min(alarm, core->retries_until); /* a spare may be leaving a place until then */
    }
    if (core->now < core->weights.slow_counts_until) {
        alarm = anp_min(alarm, core->weights.slow_counts_until);
    }
    if (core->deadlines.first) {
        alarm = anp_min(alarm, anp_max(anp_waiters_alarm(core), core->now + ANP_BETWEEN_BATCHES));
    }
    if (core->permits) {
        alarm = anp_min(alarm, anp_exchange_alarm(core));
    }
    if (anp_pass_can_continue(core)) {
        return anp_min(alarm, core->now + ANP_BETWEEN_BATCHES);
    }
    return anp_evictor_schedules_passes(core) ? anp_min(alarm, in_real_time(core, core->next_pass))
                                              : alarm;
}

void anp_alarm_review(anp_core *core)
{
    anp_alarm_by(core, anp_next_alarm(core));
}

void anp_alarm_by(anp_core *core, int64_t alarm)
{
    if (alarm < core->evictor.alarm) {
        core->evictor.alarm = alarm;
        anp_cond_signal(&core->evictor.cond);
    }
}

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
    if (all->membership && all->due_at < all->sleeps_until) {
        all->sleeps_until = all->due_at;
        anp_descriptor_signal(all->descriptor);
    }
}
