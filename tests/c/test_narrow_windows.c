/* States that last for microseconds on a real clock, held open by stopping or hurrying time. */
#include "engine.h"
#include "fixture.h"
#include "handle.h"
#include "paused_time.h"

static void open_with_time_stopped(uint32_t max_size)
{
    stop_time();
    open_pool_of(max_size);
    make_idle((int)max_size);
    evict();
    settle(); /* or a thread on its way to sleep might clear the cache, or set its alarm late */
    release(acquire());
}

TEST(a_worker_takes_the_retry_that_falls_due_just_as_it_goes_to_sleep)
{
    stop_time();
    time_per_reading = NANOSECONDS_PER_MS;
    options.on_event = NULL;
    options.fail_fast = false;
    options.max_backoff_ms = 1;
    fake.create.fail_next = 50;
    open_pool();
    borrower waiter;
    start_waiting(&waiter, ANYPOOL_NEVER);
    EVENTUALLY(waiter.done);
    served(&waiter);
}

TEST(a_young_waiter_is_served_by_a_release_that_nobody_else_wants)
{
    open_with_time_stopped(1);
    resource *held = acquire();
    borrower waiter;
    start_waiting(&waiter, ANYPOOL_NEVER);
    release(held);
    CHECK(served(&waiter) == held);
}

TEST(a_young_waiter_behind_a_stuck_check_takes_what_is_returned)
{
    open_with_time_stopped(2);
    resource *held = acquire();
    advance(SECOND);
    fake.validate.hang_next = 1;
    borrower waiter;
    start_waiting(&waiter, ANYPOOL_NEVER);
    release(held);
    EVENTUALLY(waiter.done);
    CHECK(served(&waiter) == held);
}

TEST(the_fast_path_hides_no_resource_from_another_thread)
{
    open_with_time_stopped(1);
    borrower other;
    start_waiting(&other, 0);
    CHECK_EQUAL(served(&other)->number, 0);
}

TEST(the_fast_path_heeds_invalidate)
{
    open_with_time_stopped(1);
    resource *held = acquire();
    CHECK_OK(anypool_invalidate(pool));
    release(held);
    CHECK(acquire() != held);
}

TEST(the_fast_path_heeds_close)
{
    open_with_time_stopped(1);
    CHECK_OK(anypool_close(pool, PATIENCE));
    CHECK_EQUAL(refusal(0), ANYPOOL_CLOSED);
}

TEST(the_fast_path_heeds_another_resources_discard)
{
    open_with_time_stopped(2);
    resource *broken = acquire();
    release(acquire());
    discard(broken);
    CHECK_EQUAL(acquire()->checks, 1);
}

TEST(the_fast_path_expires_when_time_passes)
{
    options.clock = NULL;
    open_with_time_stopped(1);
    time_now += SECOND * NANOSECONDS_PER_MS;
    CHECK_EQUAL(acquire()->checks, 1);
}

TEST(a_lease_from_the_fast_path_has_its_age_and_its_holder)
{
    open_with_time_stopped(1);
    acquire();
    advance(2 * SECOND);
    CHECK_EQUAL(refusal(0), ANYPOOL_TIMEOUT);
    CHECK_CONTAINS(error.message, "longest 2.0 s");
    CHECK_CONTAINS(error.message, "this thread already holds one");
}

/* Returns resource 1, which is full, while resource 0 is giving way for 'other'. */
static resource *open_with_one_of_two_giving_way(borrower *other)
{
    stop_time();
    options.max_shares = 2;
    open_keyed_pool_of(2);
    half_fill_two("a");
    start_waiting_for(other, "b", ANYPOOL_NEVER);
    resource *kept = acquire_for("a");
    CHECK_EQUAL(kept->number, 1);
    return kept;
}

TEST(no_more_resources_give_way_than_other_keys_need)
{
    borrower other;
    resource *kept = open_with_one_of_two_giving_way(&other);
    borrower own;
    start_waiting_for(&own, "a", ANYPOOL_NEVER);
    release(kept);
    CHECK_EQUAL(stats().waiting, 1);
    CHECK(served(&own) == kept);
    release(&fake.resources[0]);
    served(&other);
}

TEST(a_resource_stops_giving_way_when_another_has_made_room)
{
    borrower other;
    resource *kept = open_with_one_of_two_giving_way(&other);
    release(kept);
    release(kept);
    served(&other);
    anypool_lease lease;
    CHECK_OK(try_acquire("a", 0, &lease, NULL));
    CHECK_OK(anypool_release(pool, lease));
}

TEST(a_resource_stops_giving_way_when_a_third_keys_takes_over)
{
    stop_time();
    options.on_event = NULL;
    options.max_shares = 2;
    open_keyed_pool_of(3);
    half_fill_two("c");
    resource *held = acquire_for("a");
    borrower other;
    borrower own;
    start_waiting_for(&other, "b", ANYPOOL_NEVER);
    start_waiting_for(&own, "a", ANYPOOL_NEVER);
    CHECK_EQUAL(acquire_for("c")->number, 1);
    EVENTUALLY(own.done);
    CHECK(served(&own) == held);
    release(&fake.resources[0]);
    served(&other);
}

TEST(after_a_second_another_resource_gives_way_too)
{
    borrower other;
    resource *kept = open_with_one_of_two_giving_way(&other);
    release(kept);
    time_now += NANOSECONDS_PER_SECOND;
    CHECK_EQUAL(refusal_for("a", 0), ANYPOOL_TIMEOUT);
    release(kept);
    served(&other);
}

static int64_t evictor_sleeps_for(void)
{
    anp_core *core = anp_host_of(pool)->core;
    anp_lock(core);
    int64_t span = core->evictor.alarm - core->now;
    anp_unlock(core);
    return span;
}

/* Returns a lease from the fast path of a pool so busy that its releases read no clock. */
static resource *hold_in_a_busy_pool(void)
{
    options.clock = NULL;
    open_with_time_stopped(1);
    for (int turn = 0; turn < 2000; turn++) {
        release(acquire());
    }
    time_now += NANOSECONDS_PER_MS;
    release(acquire());
    EVENTUALLY(evictor_sleeps_for() == 10 * NANOSECONDS_PER_MS);
    return acquire();
}

TEST(a_long_lease_in_a_busy_pool_is_idle_only_from_its_end)
{
    resource *held = hold_in_a_busy_pool();
    pass_time(10);
    CHECK(evictor_sleeps_for() > 10 * NANOSECONDS_PER_MS);
    time_now += NANOSECONDS_PER_SECOND;
    release(held);
    CHECK_EQUAL(acquire()->checks, 0);
}

TEST(a_busy_pool_lends_nothing_too_old_however_late_its_evictor_is)
{
    options.max_lifetime_ms = SECOND;
    resource *held = hold_in_a_busy_pool();
    time_now += NANOSECONDS_PER_SECOND;
    release(held);
    CHECK_EQUAL(acquire()->number, 1);
}

TEST(a_pool_that_is_not_busy_leaves_its_evictor_asleep)
{
    open_with_time_stopped(1);
    for (int turn = 0; turn < 2000; turn++) {
        time_now += turn % 100 ? 0 : NANOSECONDS_PER_MS;
        release(acquire());
    }
    CHECK(!anp_evictor_clears_cache(anp_host_of(pool)->core));
}

TEST(after_a_brief_destroy_the_next_go_one_at_a_time_for_a_millisecond)
{
    open_with_time_stopped(4);
    discard(acquire());
    evict();
    fake.destroy.hang_next = ALWAYS;
    CHECK_OK(anypool_invalidate(pool));
    EVENTUALLY(fake.destroy.hanging);
    EVENTUALLY(evictor_sleeps_for() == NANOSECONDS_PER_MS);
    CHECK_EQUAL(fake.destroy.hanging, 1);

    pass_time(1);
    CHECK_EQUAL(fake.destroy.hanging, 3);
}

static void suspend_for(int64_t ms)
{
    time_suspended += ms * NANOSECONDS_PER_MS;
    time_now += NANOSECONDS_PER_MS;
}

TEST(time_in_a_system_suspend_counts_towards_every_age)
{
    options.clock = NULL;
    options.hard_idle_timeout_ms = HOUR;
    options.max_lifetime_ms = 10 * HOUR;
    open_with_time_stopped(1);
    suspend_for(SECOND);
    CHECK_EQUAL(acquire()->checks, 1);
    release(&fake.resources[0]);
    suspend_for(8 * HOUR);
    resource *held = acquire();
    CHECK_EQUAL(stats().destroyed_by[ANYPOOL_REASON_HARD_IDLE], 1);
    suspend_for(10 * HOUR);
    release(held);
    EVENTUALLY(stats().destroyed_by[ANYPOOL_REASON_LIFETIME] == 1);
}

TEST(a_system_suspend_does_not_put_off_the_passes_that_follow_it)
{
    options.clock = NULL;
    options.eviction_interval_ms = MINUTE;
    open_with_time_stopped(1);
    suspend_for(8 * HOUR);
    pass_time((evictor_sleeps_for() / NANOSECONDS_PER_MS) + 1);
    CHECK_EQUAL(stats().destroyed, 1);
    CHECK(evictor_sleeps_for() <= MINUTE * NANOSECONDS_PER_MS);
}

TEST(the_fast_path_takes_no_spare_without_replacing_it)
{
    stop_time();
    options.spares = 1;
    options.on_event = NULL;
    open_pool();
    for (uint32_t size = 2; size <= 4; size++) {
        CHECK_OK(anypool_wait_ready(pool, PATIENCE, NULL));
        release(acquire());
        release(acquire());
        acquire();
        EVENTUALLY(fake.created == (int)size); /* not by the stats, which would dispatch */
    }
}

TEST(a_pool_that_has_its_spares_keeps_the_fast_path)
{
    stop_time();
    options.spares = 1;
    open_pool();
    release(acquire());
    evict();
    anp_core *core = anp_host_of(pool)->core;
    EVENTUALLY((release(acquire()), anp_cache_entry(core, anp_this_thread()->cache_set, 0)));
}

static void take_a_second(void)
{
    time_now += NANOSECONDS_PER_SECOND;
}

TEST(resources_that_expire_together_are_replaced_in_turn_and_all_in_time)
{
    stop_time();
    options.clock = NULL;
    options.max_lifetime_ms = 30 * SECOND;
    options.validate_after_ms = ANYPOOL_NEVER;
    options.max_surge = options.max_creating = 1;
    options.min_idle = 8;
    fake.create.hook = take_a_second;
    open_pool_of(8);
    CHECK_OK(anypool_wait_ready(pool, PATIENCE, NULL));
    while (fake.destroyed < 24) {
        time_now += 100 * NANOSECONDS_PER_MS;
        evict();
    }
    CHECK_EQUAL(stats().destroyed_by[ANYPOOL_REASON_LIFETIME], 0);
}
