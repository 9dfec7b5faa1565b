/* The four eviction rules, their schedule, and retirement by age and by use. */
#include "fixture.h"

TEST(idle_timeout_evicts_on_the_millisecond)
{
    open_pool();
    make_idle(1);
    advance((30 * MINUTE) - 1);
    evict();
    CHECK_EQUAL(stats().idle, 1);
    advance(1);
    evict();
    CHECK_EQUAL(stats().destroyed_by[ANYPOOL_REASON_IDLE], 1);
}

TEST(idle_timeout_takes_the_coldest_and_leaves_min_idle_whatever_is_lent)
{
    open_pool();
    make_idle(5);
    acquire();
    CHECK_OK(anypool_resize(pool, 2, 8, NULL));
    advance(HOUR);
    evict();
    for (int i = 0; i < 5; i++) {
        CHECK_EQUAL(fake.resources[i].destroyed, i < 2);
    }
}

TEST(an_idle_timeout_of_zero_evicts_at_every_pass)
{
    options.idle_timeout_ms = 0;
    open_pool();
    make_idle(2);
    evict();
    CHECK_EQUAL(fake.destroyed, 2);
}

TEST(limits_that_are_off_evict_nothing)
{
    options.idle_timeout_ms = ANYPOOL_NEVER;
    options.hard_idle_timeout_ms = ANYPOOL_NEVER;
    open_pool();
    make_idle(2);
    advance(100000 * HOUR);
    evict();
    CHECK_EQUAL(stats().idle, 2);
    CHECK_EQUAL(count_events(ANYPOOL_EVENT_WARNING), 0);
}

TEST(hard_idle_timeout_ignores_min_idle_and_the_pool_refills)
{
    options.min_idle = 2;
    open_pool();
    evict();
    advance(7 * HOUR);
    evict();
    CHECK_EQUAL(fake.destroyed, 0);
    advance(1);
    evict();
    CHECK_EQUAL(stats().destroyed_by[ANYPOOL_REASON_HARD_IDLE], 2);
    CHECK_EQUAL(stats().idle, 2);
}

TEST(a_hard_idle_timeout_below_idle_timeout_holds_with_one_warning)
{
    options.hard_idle_timeout_ms = MINUTE;
    open_pool();
    make_idle(1);
    advance(MINUTE + 1);
    evict();
    CHECK_EQUAL(fake.destroyed, 1);
    CHECK_EQUAL(count_events(ANYPOOL_EVENT_WARNING), 1);
}

TEST(a_resource_past_the_hard_limit_is_not_lent_though_no_pass_has_run)
{
    open_pool();
    make_idle(1);
    advance((7 * HOUR) + 1);
    CHECK_EQUAL(stats().idle, 1);
    CHECK_EQUAL(acquire()->number, 1);
}

TEST(time_spent_lent_is_not_idle_time)
{
    open_pool();
    make_idle(1);
    resource *held = acquire();
    advance(8 * HOUR);
    evict();
    release(held);
    evict();
    CHECK(acquire() == held);
}

TEST(keepalive_checks_only_what_is_due_and_keeps_the_order)
{
    options.keepalive_interval_ms = MINUTE;
    options.validate_after_ms = ANYPOOL_NEVER;
    open_pool();
    make_idle(3);
    for (int pass = 0; pass < 2; pass++) {
        advance(MINUTE);
        release(acquire());
        evict();
        evict();
    }
    CHECK_EQUAL(stats().idle, 3);
    for (int number = 2; number >= 0; number--) {
        resource *held = acquire();
        CHECK_EQUAL(held->number, number);
        CHECK_EQUAL(held->checks, number == 2 ? 0 : 2);
    }
}

TEST(a_keepalive_check_is_not_a_use)
{
    options.keepalive_interval_ms = MINUTE;
    open_pool();
    make_idle(1);
    advance(29 * MINUTE);
    evict();
    CHECK_EQUAL(fake.validate.calls, 1);
    advance(MINUTE);
    evict();
    CHECK_EQUAL(stats().destroyed_by[ANYPOOL_REASON_IDLE], 1);
}

TEST(a_resource_that_fails_keepalive_is_replaced_before_evict_returns)
{
    options.keepalive_interval_ms = MINUTE;
    options.min_idle = 2;
    open_pool_of(2);
    evict();
    fake.resources[1].dead = true;
    advance(MINUTE);
    evict();
    CHECK(fake.resources[1].destroyed);
    CHECK_EQUAL(fake.created, 3);
    CHECK_EQUAL(stats().idle, 2);
}

TEST(a_pass_over_a_large_pool_reaches_every_resource_once)
{
    options.keepalive_interval_ms = MINUTE;
    options.on_event = NULL;
    options.min_idle = 1500;
    open_pool_of(1500);
    evict();
    CHECK_OK(anypool_resize(pool, 200, 1500, NULL));
    advance(HOUR);
    evict();
    CHECK_EQUAL(fake.destroyed, 1300);
    CHECK_EQUAL(fake.validate.calls, 200);
    CHECK_EQUAL(stats().idle, 200);
}

TEST(a_resource_lent_at_every_pass_retires_on_release)
{
    options.max_lifetime_ms = MINUTE;
    open_pool();
    resource *held = acquire();
    advance(MINUTE);
    evict();
    release(held);
    EVENTUALLY(stats().destroyed_by[ANYPOOL_REASON_LIFETIME] == 1);
}

TEST(a_resource_past_its_lifetime_is_not_lent_though_no_pass_has_run)
{
    options.max_lifetime_ms = MINUTE;
    open_pool();
    make_idle(1);
    advance(MINUTE);
    CHECK_EQUAL(acquire()->number, 1);
}

TEST(resources_made_together_expire_over_the_last_twentieth_of_their_lifetime)
{
    options.max_lifetime_ms = 100 * SECOND;
    open_pool_of(100);
    make_idle(100);
    advance(95 * SECOND);
    evict();
    CHECK_EQUAL(fake.destroyed, 0);
    advance(2500);
    evict();
    CHECK(fake.destroyed > 10 && fake.destroyed < 90);
    advance(2500);
    evict();
    CHECK_EQUAL(stats().destroyed_by[ANYPOOL_REASON_LIFETIME], 100);
}

TEST(a_resource_retires_after_max_uses)
{
    options.max_uses = 3;
    open_pool();
    for (int use = 0; use < 9; use++) {
        resource *held = acquire();
        CHECK_EQUAL(held->number, use / 3);
        release(held);
    }
    evict();
    CHECK_EQUAL(stats().destroyed_by[ANYPOOL_REASON_USES], 3);
}

static void open_with_one_idle(int64_t idle_timeout_ms, int64_t eviction_interval_ms)
{
    options.idle_timeout_ms = idle_timeout_ms;
    options.eviction_interval_ms = eviction_interval_ms;
    open_pool();
    make_idle(1);
}

/* The next pass will evict the resource, so its end shows when that pass ran. */
static void check_next_pass_in(int64_t ms)
{
    advance(ms - 1);
    CHECK_EQUAL(stats().idle, 1);
    advance(1);
    CHECK_EQUAL(fake.destroyed, 1);
}

TEST(a_pass_falls_due_at_eviction_interval)
{
    open_with_one_idle(0, 5 * MINUTE);
    check_next_pass_in(5 * MINUTE);
}

TEST(an_eviction_interval_of_zero_or_less_means_a_second)
{
    open_with_one_idle(0, -5);
    check_next_pass_in(SECOND);
}

TEST(the_automatic_interval_is_at_least_ten_milliseconds)
{
    open_with_one_idle(0, ANYPOOL_DEFAULT);
    check_next_pass_in(10);
}

TEST(the_automatic_interval_is_a_quarter_of_the_shortest_limit)
{
    open_with_one_idle(40 * SECOND, ANYPOOL_DEFAULT);
    advance((40 * SECOND) - 1);
    check_next_pass_in(10 * SECOND);
}

TEST(the_automatic_interval_is_at_most_a_minute)
{
    open_with_one_idle(HOUR, ANYPOOL_DEFAULT);
    advance(HOUR - 1);
    check_next_pass_in(MINUTE);
}

TEST(a_pool_left_unused_for_a_day_still_works)
{
    options.min_idle = 1;
    options.eviction_interval_ms = ANYPOOL_DEFAULT;
    open_pool();
    for (int hour = 0; hour < 24; hour++) {
        advance(HOUR);
    }
    check_full_capacity();
}

TEST(the_clock_moves_only_forward_and_only_so_far)
{
    advance(5);
    CHECK_EQUAL(anypool_clock_advance(options.clock, -1), ANYPOOL_INVALID_ARGUMENT);
    CHECK_EQUAL(anypool_clock_advance(options.clock, ANYPOOL_NEVER), ANYPOOL_INVALID_ARGUMENT);
    CHECK_EQUAL(anypool_clock_now_ms(options.clock), 5);
}

TEST(a_pool_keeps_its_clock_alive_and_heeds_no_other)
{
    options.clock = anypool_clock_new();
    options.eviction_interval_ms = SECOND;
    open_pool();
    anypool_clock_free(options.clock);
    make_idle(1);
    advance(24 * HOUR);
    CHECK_EQUAL(acquire()->number, 0);
}

static void invalidate_the_pool(void)
{
    anypool_invalidate(pool);
    nap();
}

TEST(evict_returns_although_a_refill_is_always_under_way)
{
    options.on_event = NULL;
    open_pool();
    fake.create.hook = invalidate_the_pool;
    CHECK_OK(anypool_resize(pool, 1, 8, NULL));
    evict();
    CHECK(fake.created > 0);
    fake.create.hook = NULL;
    CHECK_OK(anypool_wait_ready(pool, PATIENCE, NULL));
}
