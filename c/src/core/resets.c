/* Resets that the core has to know of: those that it times, and those that a worker is to run. Such
 * a lease is never cached, so that its end takes the lock. */
#include "core.h"

void anp_time_reset(anp_core *core, anp_slot *lease)
{
    if (core->config.callback_timeout != ANYPOOL_NEVER) {
        anp_time_lease_call(core, lease, ANP_JOB_RESET);
    }
}

void anp_queue_reset(anp_core *core, anp_slot *lease)
{
    anp_stop_timing_lease(core, lease); /* it may still be timed for its check */
    anp_set_holder(lease, 0);
    anp_list_append(&core->queued_resets, &lease->key_link);
}

void anp_begin_queued_reset(anp_core *core, anp_ticket *worker, anp_job *job)
{
    anp_slot *lease = anp_slot_of_key_link(core->queued_resets.first);
    anp_list_remove(&core->queued_resets, &lease->key_link);
    core->running_resets++;
    anp_set_holder(lease, worker->caller);
    anp_time_reset(core, lease);
    worker->worker.reset = lease;
    job->kind = ANP_JOB_RESET;
    job->resource = lease->head.resource;
}
