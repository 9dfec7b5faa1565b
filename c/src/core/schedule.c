/* Which jobs may start, and when a running job becomes slow, overdue or stuck, or is written off.
 */
#include "core.h"

/* A call that has run for this many times as long as others have is probably not going to end. */
#define TIMES_USUAL 10
#define SHORTEST_CHECK_LIMIT (5 * ANP_SECOND)
#define SHORTEST_STUCK_CALL (30 * ANP_SECOND)

static bool destroys_are_serial(const anp_core *core)
{
    return core->now < core->serial_destroys_until;
}

static uint32_t destroys_ready(const anp_core *core)
{
    int64_t room = ANP_MAX_BACKGROUND_JOBS - core->counts.roles[ANP_ROLE_RUNNING_DESTROY];
    if (destroys_are_serial(core)) {
        room = anp_min(room, core->serial_destroy_running ? 0 : 1);
    }
    return (uint32_t)anp_min(core->queued_destroys.count, room);
}

uint32_t anp_jobs_ready(const anp_core *core, unsigned job_kinds)
{
    uint32_t events = (job_kinds & (unsigned)ANP_EVENT_JOBS) && anp_event_is_ready(core);
    bool runs_factory = job_kinds & (unsigned)ANP_FACTORY_JOBS;
    uint32_t urgent = core->queued.count + core->queued_resets.count;
    return events + (runs_factory ? urgent + destroys_ready(core) : 0);
}

uint32_t anp_jobs_left(const anp_core *core)
{
    return core->queued.count + core->queued_destroys.count + core->for_callers.count +
           core->running.count + core->slow.count;
}

anp_slot *anp_oldest_call(const anp_core *core)
{
    anp_slot *job = anp_slot_of(core->slow.first ? core->slow.first : core->running.first);
    anp_slot *lease = anp_slot_of_key_link(core->lease_calls.first);
    return lease && (!job || lease->started_at < job->started_at) ? lease : job;
}

/* A written-off resource stays outside the cap until its destroy has ended, and at most max_size
 * may be. Past that, a stuck call keeps its place. Otherwise a backend that answers nothing could
 * use up every thread, or be left with any number of sessions. */
bool anp_may_write_off(const anp_core *core, const anp_slot *slot)
{
    uint32_t outside =
        core->counts.states[ANP_WRITTEN_OFF] + core->counts.places[ANP_OUTSIDE_MAX_SIZE];
    return slot->outside_max_size || !anp_exceeds_max_size(core, outside + 1);
}

int64_t anp_next_slow_at(const anp_core *core)
{
    const anp_slot *slot = anp_slot_of(core->running.first);
    return slot ? slot->started_at + ANP_SLOW_AFTER : ANYPOOL_NEVER;
}

int64_t anp_next_write_off_at(const anp_core *core)
{
    const anp_slot *slot = anp_oldest_call(core);
    return slot && anp_may_write_off(core, slot)
               ? anp_after(slot->started_at, core->config.callback_timeout)
               : ANYPOOL_NEVER;
}

int64_t anp_check_limit(const anp_core *core)
{
    return anp_max(SHORTEST_CHECK_LIMIT, TIMES_USUAL * core->watch.longest_success);
}

int64_t anp_stuck_at(const anp_core *core, const anp_slot *call)
{
    bool key_knows = call->job == ANP_JOB_CREATE && call->key->create_time;
    int64_t usual = key_knows ? call->key->create_time : core->watch.usual[call->job];
    return call->started_at + anp_max(SHORTEST_STUCK_CALL, TIMES_USUAL * usual);
}

/* Until a create has succeeded there is no telling a stuck one from a model that is loading, and a
 * second copy of that could exhaust the memory. */
int64_t anp_overdue_at(const anp_slot *create)
{
    int64_t usual = create->key->create_time;
    return usual ? create->started_at + (TIMES_USUAL * usual) : ANYPOOL_NEVER;
}

bool anp_is_spawning(const anp_core *core)
{
    return core->workers[ANP_HOST_SPAWNS].spawning == ANP_SPAWN_UNDER_WAY ||
           core->workers[ANP_EVICTOR_SPAWNS].spawning == ANP_SPAWN_UNDER_WAY;
}
