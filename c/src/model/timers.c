/* The one queue of timers. engine/evictor.c fires them. */
#include "model.h"

void anp_wake_evictor_by(anp_core *core, int64_t time)
{
    if (time < core->evictor.alarm) {
        core->evictor.alarm = time;
        anp_cond_signal(&core->evictor.cond);
    }
}

void anp_timer_set(anp_core *core, anp_timer *timer, int64_t time)
{
    anp_sorted_set(&core->timers, &timer->entry, time);
    anp_wake_evictor_by(core, time);
}
