/* The engine layer: the lock, and the core's own threads. It implements host.h, and
 * is the only layer that takes the lock. This header is for the engine's own files.
 *
 * Most calls put their steps between anp_enter and anp_leave. */
#ifndef ANP_ENGINE_H
#define ANP_ENGINE_H

#include "core.h"
#include "host.h"

/* --- These need the lock held. --- */

anypool_status anp_start(anp_core *core, anypool_error *error);
anypool_status anp_check_open(const anp_core *core, anypool_error *error);
/* Finds the key, or adds it. See anp_key_may_enter. */
anypool_status anp_admit_key(anp_core *core, anp_key_name *name, bool needs_room, anp_key **key,
                             anypool_error *error);
/* Takes steps until there is none left, and releases the lock between batches. */
void anp_repeat(anp_core *core, bool (*step)(anp_core *));
int anp_evictor_start(anp_core *core); /* returns an errno value */
anypool_status anp_membership_start(anp_core *core, anypool_error *error); /* if it needs one */
void anp_ticket_init(anp_core *core, anp_ticket *ticket, const anp_request *request); /* pending */
void anp_ticket_review(anp_core *core, anp_ticket *ticket);                           /* a poll */
void anp_ticket_time_out(anp_core *core, anp_ticket *ticket);
void anp_ticket_give_up(anp_core *core, anp_ticket *ticket); /* a cancellation */
anypool_lease anp_ticket_hand_out(anp_core *core, anp_ticket *ticket);
void anp_take_inline_job(anp_core *core, anp_ticket *ticket, anp_job *job);
/* Releases the lock while the job runs. If that forks, the child gets false, and not the lock. */
bool anp_run_inline_job(anp_core *core, anp_ticket *ticket, const anp_runner *runner);
/* Releases the lock until the ticket is woken or the deadline comes. It may return early. */
void anp_ticket_sleep(anp_core *core, anp_ticket *ticket, int64_t deadline);

static inline int anp_ticket_status(const anp_ticket *ticket)
{
    return ticket->job && !ticket->job_taken ? ANP_RUN_JOB : ticket->status;
}

static inline void anp_read_clocks(anp_core *core)
{
    core->now = anp_now_on(core->head.time);
    /* Suspending and resuming take far longer than this on the clock of anp_now. */
    if (core->now - core->suspended_read_at >= ANP_MILLISECOND) {
        core->suspended = anp_max(core->suspended, anp_time_suspended_on(core->head.time));
        core->suspended_read_at = core->now;
    }
    const anypool_clock *clock = core->config.clock;
    core->pool_time = clock ? atomic_load(&clock->now) : core->now + core->suspended;
}

/* --- These take the lock, or release it. --- */

/* Takes the lock, and keeps it. */
void anp_enter_and_queue(anp_core *core, anp_ticket *ticket, const anp_request *request);
/* Cuts the member loose from its core, to leave the cap by itself. */
void anp_membership_stop(anp_core *core);

static inline void anp_lock(anp_core *core)
{
    anp_mutex_lock(&core->lock);
    anp_read_clocks(core);
}

static inline void anp_unlock(anp_core *core)
{
    anp_mutex_unlock(&core->lock);
}

/* Also clears the cache, so that the counts are exact. */
static inline void anp_enter(anp_core *core)
{
    anp_lock(core);
    anp_cache_clear(core);
}

static inline void anp_leave(anp_core *core)
{
    anp_dispatch(core);
    anp_unlock(core);
}

/* Leaves, lets other threads have the lock, and enters again. */
static inline void anp_end_batch(anp_core *core)
{
    anp_leave(core);
    anp_thread_sleep(ANP_BETWEEN_BATCHES);
    anp_enter(core);
}

#endif
