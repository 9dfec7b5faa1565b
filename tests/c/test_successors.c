/* Successors, which max_surge builds before a resource reaches its limit. */
#include "fixture.h"

static uint64_t replaced(void)
{
    return stats().destroyed_by[ANYPOOL_REASON_REPLACED];
}

static void open_with_surge(int64_t max_surge, uint32_t max_size)
{
    options.max_surge = max_surge;
    options.max_lifetime_ms = HOUR;
    options.idle_timeout_ms = options.validate_after_ms = ANYPOOL_NEVER;
    open_pool_of(max_size);
}

/* Steps of ten seconds cannot miss the last twentieth of an hour, wherever the jitter puts it. */
static void advance_until_a_create_starts(void)
{
    anypool_stats before = stats();
    for (anypool_stats now = before; now.created + now.creating + now.create_failures ==
                                     before.created + before.creating + before.create_failures;
         now = stats()) {
        CHECK(anypool_clock_now_ms(options.clock) < 2 * HOUR);
        advance(10 * SECOND);
    }
}

TEST(a_successor_is_ready_before_max_lifetime_even_beyond_the_cap)
{
    open_with_surge(1, 1);
    release(acquire());
    fake.create.hang_next = 1;
    advance_until_a_create_starts();
    CHECK(anypool_clock_now_ms(options.clock) > 50 * MINUTE);
    CHECK_EQUAL(stats().size, 2);
    CHECK_EQUAL(acquire()->number, 0);
    release(&fake.resources[0]);
    let_go(&fake.create);
    EVENTUALLY(replaced() == 1);
    CHECK_EQUAL(acquire()->number, 1);
    CHECK_EQUAL(stats().waited, 1);
}

TEST(a_successor_beyond_the_cap_is_not_lent_until_its_predecessor_is_back)
{
    open_with_surge(1, 1);
    resource *old = acquire();
    advance_until_a_create_starts();
    EVENTUALLY(stats().idle == 1);
    borrower waiter;
    start_waiting(&waiter, PATIENCE);
    CHECK_EQUAL(stats().waiting, 1);
    fake.destroy.hang_next = 1;
    release(old);
    CHECK_EQUAL(served(&waiter)->number, 1);
}

TEST(a_successor_on_standby_takes_a_place_that_comes_free)
{
    open_with_surge(1, 1);
    acquire();
    advance_until_a_create_starts();
    EVENTUALLY(stats().idle == 1);
    CHECK_OK(anypool_resize(pool, 0, 2, NULL));
    CHECK_EQUAL(acquire()->number, 1);
}

TEST(max_lifetime_holds_when_the_successor_is_late)
{
    open_with_surge(1, 1);
    release(acquire());
    fake.create.hang_next = 1;
    advance_until_a_create_starts();
    advance(10 * MINUTE);
    borrower waiter;
    start_waiting(&waiter, PATIENCE);
    EVENTUALLY(fake.resources[0].destroyed && fake.create.hanging);
    CHECK_EQUAL(fake.create.calls, 2);
    let_go(&fake.create);
    CHECK_EQUAL(served(&waiter)->number, 1);
}

TEST(a_successor_that_nobody_borrows_gets_none_of_its_own)
{
    open_with_surge(1, 1);
    release(acquire());
    for (int minutes = 0; minutes < 180; minutes++) {
        advance(MINUTE);
        evict();
    }
    CHECK_EQUAL(fake.created, 2);
    CHECK_EQUAL(stats().size, 0);
}

static void check_that_two_always_exist(void)
{
    CHECK_OK(anypool_wait_ready(pool, PATIENCE, NULL));
    for (int minutes = 0; minutes < 180; minutes++) {
        advance(MINUTE);
        EVENTUALLY(stats().size == 2 && stats().idle == 2);
    }
    CHECK_EQUAL(replaced(), 6);
    CHECK_EQUAL(fake.destroyed, 6);
    CHECK_EQUAL(fake.peak_open, 3);
}

TEST(what_min_idle_needs_gets_successors_without_being_lent)
{
    options.min_idle = 2;
    open_with_surge(1, 2);
    check_that_two_always_exist();
}

TEST(so_do_spares)
{
    options.spares = 2;
    open_with_surge(1, 2);
    check_that_two_always_exist();
}

TEST(so_does_a_keys_own_min_idle)
{
    use_keys();
    open_with_surge(1, 2);
    CHECK_OK(anypool_set_key_limits(pool, "a", 1, 2, ANYPOOL_DEFAULT, NULL));
    check_that_two_always_exist();
}

TEST(a_failing_successor_leaves_the_old_one_in_service_and_is_retried_after_a_pause)
{
    open_with_surge(1, 1);
    release(acquire());
    fake.create.fail_next = 2;
    int64_t began = now_ms();
    advance_until_a_create_starts();
    EVENTUALLY(stats().create_failures >= 1);
    release(acquire());
    EVENTUALLY(replaced() == 1);
    CHECK(now_ms() - began >= 100);
    CHECK_EQUAL(fake.create.calls, 4);
    CHECK_EQUAL(stats().waited, 1);
}

TEST(a_successor_is_started_before_max_uses_and_both_limits_hold)
{
    options.max_uses = 20;
    open_with_surge(1, 1);
    release(acquire());
    fake.create.hang_next = 1;
    for (int uses = 1; uses < 19; uses++) {
        release(acquire());
    }
    CHECK_EQUAL(stats().creating, 1);
    release(acquire());
    CHECK_EQUAL(refusal(0), ANYPOOL_TIMEOUT);
    let_go(&fake.create);
    CHECK_EQUAL(acquire()->number, 1);
    EVENTUALLY(stats().destroyed_by[ANYPOOL_REASON_USES] == 1);
}

TEST(a_resource_whose_uses_have_stopped_gets_no_successor)
{
    options.max_uses = 1000000000;
    open_with_surge(1, 1);
    for (int uses = 0; uses < 10; uses++) {
        release(acquire());
    }
    advance(40 * MINUTE);
    evict();
    CHECK_EQUAL(fake.created, 1);
}

TEST(a_busy_key_with_successors_still_gives_way_to_another)
{
    options.max_uses = 1;
    use_keys();
    open_with_surge(1, 1);
    resource *held = acquire_for("busy");
    EVENTUALLY(stats().idle == 1);
    borrower other;
    borrower own;
    start_waiting_for(&other, "other", PATIENCE);
    start_waiting_for(&own, "busy", PATIENCE);
    release(held);
    held = served(&other);
    CHECK(!own.done);
    release(held);
    served(&own);
}

TEST(invalidate_and_close_reach_a_successor_on_standby)
{
    options.max_uses = 1;
    open_with_surge(1, 1);
    resource *held = acquire();
    EVENTUALLY(stats().idle == 1);
    CHECK_OK(anypool_invalidate(pool));
    EVENTUALLY(fake.resources[1].destroyed);
    release(held);
    evict();
    CHECK_EQUAL(acquire()->number, 2);
    EVENTUALLY(stats().idle == 1);
    CHECK_EQUAL(anypool_close(pool, 0), ANYPOOL_TIMEOUT);
    EVENTUALLY(fake.resources[3].destroyed);
}

static void take_100_ms(void)
{
    sleep_us(100000);
}

/* The rate of use is not measured on the manual clock, and nor are creates. */
TEST(a_burst_of_quick_leases_does_not_make_every_later_lease_cost_a_create)
{
    options.max_uses = 1000;
    fake.create.hook = take_100_ms;
    open_with_surge(1, 1);
    for (int i = 0; i < 30; i++) {
        release(acquire());
    }
    for (int i = 0; i < 5; i++) {
        evict();
        release(acquire());
    }
    evict();
    CHECK_EQUAL(fake.created, 1);
}

TEST(spares_get_successors_when_one_more_than_the_target_is_idle)
{
    options.spares = 2;
    options.hard_idle_timeout_ms = ANYPOOL_NEVER;
    open_with_surge(2, 8);
    resource *held = acquire();
    CHECK_OK(anypool_wait_ready(pool, PATIENCE, NULL));
    release(held);
    for (int i = 0; i < 150; i++) {
        advance(MINUTE);
        evict();
    }
    CHECK(replaced() >= 4);
    CHECK(stats().destroyed_by[ANYPOOL_REASON_LIFETIME] <= 1);
}
