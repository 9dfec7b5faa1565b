/* The timers that a random run seldom needs. Nothing else happens in these tests, so only the timer
 * can move the pool on. */
#include "virtual_host.h"

#define MANY 20000

static void discard_lease(acquirer *holder)
{
    CHECK_OK(anp_lease_end(core, holder->lease.id, false, ANP_DISCARDED, NULL));
    holder->lease.id = 0;
}

VIRTUAL_TEST(after_a_brief_destroy_one_that_hangs_holds_the_next_up_only_for_a_moment)
{
    open_core(0);
    acquirer *holders[] = {await(ask(1, NULL)), await(ask(2, NULL)), await(ask(3, NULL))};
    backend.takes[ANP_JOB_DESTROY] = 0;
    discard_lease(holders[0]);
    pass_time(0);
    backend.takes[ANP_JOB_DESTROY] = ANYPOOL_NEVER;
    discard_lease(holders[1]);
    discard_lease(holders[2]);
    pass_time(0);
    CHECK_EQUAL(backend.running[ANP_JOB_DESTROY], 1);
    pass_time(2);
    CHECK_EQUAL(backend.running[ANP_JOB_DESTROY], 2);
}

VIRTUAL_TEST(a_successor_that_stalls_replaces_a_resource_that_is_idle_by_then)
{
    options.max_size = 2;
    options.max_surge = 1;
    open_core(0);
    await(ask(1, NULL));
    acquirer *second = await(ask(2, NULL));
    CHECK_OK(anp_core_refresh(core, NULL, NULL));
    pass_time(backend.takes[ANP_JOB_CREATE] + 1);
    give_back(second);
    pass_time(1);
    CHECK_EQUAL(backend.begun[ANP_JOB_DESTROY], 0);
    pass_time(50);
    CHECK_EQUAL(core_stats().destroyed_by[ANYPOOL_REASON_REPLACED], 1);
}

/* The core is on its own here, with no worker, since these pools are too large to audit. */
static anp_core *open_bare_core(void)
{
    anp_core *bare;
    begin_virtual_time(1);
    CHECK_OK(anp_core_new(&options, &(anp_host_options){.time = &virtual_time}, &bare, NULL));
    CHECK_OK(anp_core_start(bare, NULL));
    return bare;
}

static void run_timers_for(anp_core *bare, int64_t span)
{
    for (int64_t end = virtual_now + span; bare->evictor.alarm <= end;) {
        virtual_now = anp_max(virtual_now, bare->evictor.alarm);
        anp_core_run_timers(bare);
    }
}

TEST(a_dispatch_that_runs_out_of_steps_is_continued)
{
    options = (anypool_options)ANYPOOL_OPTIONS_INIT;
    options.min_idle = options.max_size = MANY;
    options.max_creating = MANY;
    anp_core *bare = open_bare_core();
    CHECK(bare->queued.count < MANY);
    anp_core_run_timers(bare);
    run_timers_for(bare, MILLISECONDS(10));
    CHECK_EQUAL(bare->queued.count, MANY);
    anp_core_free(bare);
}
