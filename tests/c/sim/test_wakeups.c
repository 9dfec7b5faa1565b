/* The timers and reviews that a random run seldom needs. Nothing else happens in these tests, so
 * only the one in question can move the pool on. */
#include "virtual_host.h"

#define MANY 20000

static void end_lease(acquirer *holder, anp_ending ending)
{
    CHECK_OK(anp_lease_end(core, holder->lease.id, false, ending, NULL));
    holder->lease.id = 0;
}

VIRTUAL_TEST(after_a_brief_destroy_one_that_hangs_holds_the_next_up_only_for_a_moment)
{
    open_core(0);
    acquirer *holders[] = {await(ask(1, NULL)), await(ask(2, NULL)), await(ask(3, NULL))};
    backend.takes[ANP_JOB_DESTROY] = 0;
    end_lease(holders[0], ANP_DISCARDED);
    pass_time(0);
    backend.takes[ANP_JOB_DESTROY] = ANYPOOL_NEVER;
    end_lease(holders[1], ANP_DISCARDED);
    end_lease(holders[2], ANP_DISCARDED);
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

VIRTUAL_TEST(the_first_create_to_succeed_makes_one_that_began_with_it_overdue)
{
    open_core(0);
    backend.takes[ANP_JOB_CREATE] = 2 * SECOND;
    ask(1, NULL);
    pass_time(1);
    backend.takes[ANP_JOB_CREATE] = ANYPOOL_NEVER;
    acquirer *second = ask(2, NULL);
    pass_time(1);
    backend.takes[ANP_JOB_CREATE] = 10;
    CHECK_EQUAL(await(second)->waited / SECOND, 20);
}

VIRTUAL_TEST(a_reset_that_hangs_in_a_quiet_pool_is_written_off)
{
    options.callback_timeout_ms = SECOND;
    open_core(ANP_HAS_RESET);
    acquirer *holder = await(ask(1, NULL));
    pass_time(5 * SECOND);
    CHECK_EQUAL(anp_lease_begin_reset(core, 1, &holder->lease, ANP_RETURNED), ANP_PENDING);
    pass_time(SECOND + 1);
    CHECK_EQUAL(backend.events[ANYPOOL_EVENT_CALLBACK_STUCK], 1);
    CHECK_OK(anp_lease_end(core, holder->lease.id, true, ANP_RETURNED, NULL));
    holder->lease.id = 0;
}

VIRTUAL_TEST(a_floor_that_a_stuck_create_has_blocked_is_filled_when_the_budget_grows)
{
    options.max_weight = 1;
    options.callback_timeout_ms = SECOND;
    open_core(WITH_WEIGHTS);
    backend.takes[ANP_JOB_CREATE] = ANYPOOL_NEVER;
    anp_key_name name = {.bytes = "a", .size = 1, .weight = 1};
    CHECK_OK(anp_core_set_key_limits(core, &name, 1, ANYPOOL_DEFAULT, NULL));
    pass_time(10 * SECOND);
    backend.takes[ANP_JOB_CREATE] = 10;
    CHECK_OK(anp_core_resize(core, &(anp_sizes){ANYPOOL_DEFAULT, ANYPOOL_DEFAULT, 2}, NULL));
    pass_time(20);
    CHECK_EQUAL(core_stats().idle, 1);
}

VIRTUAL_TEST(a_floor_is_filled_when_another_keys_stuck_create_ends)
{
    options.max_weight = 1;
    options.callback_timeout_ms = SECOND;
    open_core(WITH_WEIGHTS);
    backend.takes[ANP_JOB_CREATE] = ANYPOOL_NEVER;
    ask(1, "a");
    pass_time(10 * SECOND);
    anp_key_name name = {.bytes = "b", .size = 1, .weight = 1};
    CHECK_OK(anp_core_set_key_limits(core, &name, 1, ANYPOOL_DEFAULT, NULL));
    backend.takes[ANP_JOB_CREATE] = 10;
    end_endless_calls();
    pass_time(20);
    CHECK_EQUAL(core_stats().idle, 1);
}

VIRTUAL_TEST(a_waiter_joins_a_suspect_resource_once_another_key_has_taken_the_last_place)
{
    options.max_size = 2;
    options.max_shares = 2;
    open_core(ANP_HAS_KEYS);
    await(ask(1, "a"));
    end_lease(await(ask(2, "a")), ANP_SUSPECT);
    backend.takes[ANP_JOB_DESTROY] = 100;
    end_lease(await(ask(3, "b")), ANP_DISCARDED);
    ask(4, "c");
    acquirer *waiter = ask(5, "a");
    pass_time(99);
    CHECK_EQUAL(waiter->status, ANP_PENDING);
    pass_time(2);
    CHECK_OK(waiter->status);
}

VIRTUAL_TEST(with_weights_a_long_queue_beside_a_suspect_resource_gets_new_ones)
{
    options.max_size = 8;
    options.max_weight = 8;
    options.max_shares = 2;
    options.max_creating = 1;
    open_core(WITH_WEIGHTS);
    acquirer *slow = await(ask(1, "a")); /* after long leases, the key may take room for a copy */
    pass_time(10 * SECOND);
    give_back(slow);
    await(ask(1, "a"));
    end_lease(await(ask(2, "a")), ANP_SUSPECT);
    acquirer *last = NULL;
    for (uint64_t caller = 3; caller <= 12; caller++) {
        last = ask(caller, "a");
    }
    CHECK_OK(await(last)->status);
}

VIRTUAL_TEST(an_automatic_target_for_spares_falls_between_passes)
{
    options.spares = ANYPOOL_AUTO;
    options.idle_timeout_ms = 2 * SECOND;
    options.eviction_interval_ms = HOUR;
    open_core(0);
    use(1, NULL);
    CHECK_EQUAL(core_stats().spares_target, 1);
    pass_time(5 * SECOND);
    CHECK_EQUAL(core_stats().spares_target, 0);
}

/* The core is on its own here, with no worker, since the pool is too large to audit. */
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
