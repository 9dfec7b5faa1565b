/* Measures how long callbacks take, which tells a stuck call from one that is always slow. */
#include "core.h"

void anp_review_slow_jobs_soon(anp_core *core)
{
    if (core->slow.first) {
        anp_timer_by(core, &core->watch.review, core->now + ANP_BETWEEN_REVIEWS);
    }
}

void anp_watch_calls(anp_core *core)
{
    anp_timer_by(core, &core->watch.ageing,
                 anp_min(anp_next_slow_at(core), anp_next_write_off_at(core)));
}

void anp_note_call_time(anp_core *core, const anp_slot *call)
{
    anp_call_watch *watch = &core->watch;
    int64_t duration = core->now - call->started_at;
    anp_add_to_average(&watch->usual[call->job], duration);
    if (call->job == ANP_JOB_CREATE) {
        anp_add_to_average(&call->key->create_time, duration);
        anp_review_slow_jobs_soon(core); /* since another create may now be overdue sooner */
    }
    if (call->job == ANP_JOB_CREATE || call->job == ANP_JOB_VALIDATE) {
        watch->longest_success = anp_max(watch->longest_success, duration);
    }
}

void anp_time_lease_call(anp_core *core, anp_slot *lease, anp_job_kind kind)
{
    lease->job = (uint8_t)kind;
    lease->started_at = core->now;
    lease->call_timed = true;
    lease->stuck_reported = false;
    anp_list_append(&core->lease_calls, &lease->key_link);
    anp_watch_calls(core);
}

/* The end of a check is not seen until later, so only a reset's time is known. */
void anp_stop_timing_lease(anp_core *core, anp_slot *lease)
{
    if (!lease->call_timed) {
        return;
    }
    lease->call_timed = false;
    anp_list_remove(&core->lease_calls, &lease->key_link);
    if (lease->job == ANP_JOB_RESET) {
        anp_note_call_time(core, lease);
    }
}
