/* A refresh replaces every resource, and never leaves the pool without those that work. */
#include <stdio.h>

#include "fixture.h"

static void refresh(void)
{
    CHECK_OK(anypool_refresh(pool));
}

static void open_with_idle(int count, uint32_t max_size)
{
    options.validate_after_ms = ANYPOOL_NEVER;
    open_pool_of(max_size);
    make_idle(count);
}

static void check_all_replaced(int count)
{
    evict();
    CHECK_EQUAL(stats().destroyed_by[ANYPOOL_REASON_REPLACED], count);
    CHECK_EQUAL(stats().idle, count);
    CHECK_EQUAL(fake.created, 2 * count);
    for (int i = 0; i < count; i++) {
        CHECK(fake.resources[i].destroyed);
    }
}

TEST(with_room_each_serves_until_its_successor_is_ready)
{
    open_with_idle(3, 8);
    fake.create.hang_next = 1;
    refresh();
    EVENTUALLY(fake.create.hanging);
    CHECK_EQUAL(stats().idle, 3);
    CHECK_EQUAL(stats().creating, 1);
    let_go(&fake.create);
    check_all_replaced(3);
}

TEST(max_surge_replaces_that_many_at_a_time_beyond_the_cap)
{
    options.max_surge = 2;
    open_with_idle(5, 5);
    fake.create.hang_next = 2;
    refresh();
    EVENTUALLY(fake.create.hanging == 2);
    CHECK_EQUAL(stats().idle, 5);
    CHECK_EQUAL(stats().creating, 2);
    let_go(&fake.create);
    check_all_replaced(5);
    CHECK_EQUAL(fake.peak_open, 7);
}

TEST(with_no_room_one_goes_first_and_the_cap_holds)
{
    open_with_idle(3, 3);
    refresh();
    check_all_replaced(3);
    CHECK_EQUAL(fake.peak_open, 3);
}

static void fail_three_times_then_recover(int lost)
{
    fake.create.fail_next = ALWAYS;
    refresh();
    EVENTUALLY(stats().create_failures >= 2);
    refresh();
    EVENTUALLY(stats().create_failures >= 3);
    CHECK_EQUAL(fake.destroyed, lost);
    CHECK_EQUAL(stats().idle, 3 - lost);
    fake.create.fail_next = 0;
    EVENTUALLY(stats().destroyed >= 3 && stats().idle == 3 && fake.resources[0].destroyed &&
               fake.resources[1].destroyed && fake.resources[2].destroyed);
}

TEST(a_failing_create_leaves_the_old_ones_in_service)
{
    open_with_idle(3, 4);
    fail_three_times_then_recover(0);
}

TEST(with_no_room_a_failing_create_costs_only_one)
{
    open_with_idle(3, 3);
    fail_three_times_then_recover(1);
}

TEST(the_one_that_goes_first_is_idle_if_any_is)
{
    open_with_idle(3, 3);
    resource *held[] = {acquire(), acquire()};
    refresh();
    evict();
    CHECK(fake.resources[0].destroyed);
    CHECK_EQUAL(fake.created, 4);
    release(held[1]);
    EVENTUALLY(held[1]->destroyed && stats().idle == 2);
}

TEST(it_makes_progress_in_a_pool_whose_resources_are_never_idle)
{
    open_with_idle(1, 1);
    resource *old = acquire();
    borrower waiter;
    start_waiting(&waiter, PATIENCE);
    refresh();
    release(old);
    CHECK_EQUAL(served(&waiter)->number, 1);
}

TEST(a_shared_resource_takes_newcomers_until_its_successor_is_ready)
{
    options.max_shares = 4;
    open_pool_of(2);
    resource *old = acquire();
    fake.create.hang_next = 1;
    refresh();
    CHECK(acquire() == old);
    let_go(&fake.create);
    evict();
    CHECK_EQUAL(acquire()->number, 1);
    CHECK(!old->destroyed);
}

TEST(with_no_room_a_shared_resource_is_left_to_empty)
{
    options.max_shares = 4;
    open_pool_of(1);
    resource *old = acquire();
    refresh();
    CHECK_EQUAL(refusal(0), ANYPOOL_TIMEOUT);
    release(old);
    check_all_replaced(1);
}

TEST(a_resource_that_was_being_created_is_replaced_too)
{
    fake.create.hang_next = 1;
    options.min_idle = 1;
    open_pool();
    EVENTUALLY(fake.create.hanging);
    refresh();
    let_go(&fake.create);
    EVENTUALLY(fake.resources[0].destroyed);
    check_all_replaced(1);
}

TEST(one_key_can_be_refreshed_alone_at_its_own_cap)
{
    options.max_per_key = 1;
    open_keyed_pool_of(8);
    release(acquire_for("a"));
    release(acquire_for("b"));
    CHECK_OK(anypool_refresh_keyed(pool, "b", 1));
    CHECK_OK(anypool_refresh_keyed(pool, "unknown", 7));
    evict();
    CHECK_EQUAL(stats().idle, 2);
    CHECK_EQUAL(acquire_for("a")->number, 0);
    CHECK_EQUAL(acquire_for("b")->number, 2);
}

TEST(no_second_key_loses_a_resource_until_a_create_has_succeeded)
{
    options.max_per_key = 1;
    open_keyed_pool_of(8);
    release(acquire_for("a"));
    release(acquire_for("b"));
    release(acquire_for("c"));
    fake.create.fail_next = ALWAYS;
    refresh();
    EVENTUALLY(stats().create_failures >= 3);
    CHECK_EQUAL(stats().idle, 2);
    fake.create.fail_next = 0;
    EVENTUALLY(fake.created == 6);
    check_all_replaced(3);
}

TEST(it_is_refused_on_a_closed_pool_and_with_a_key_on_a_pool_without_keys)
{
    open_pool();
    CHECK_EQUAL(anypool_refresh_keyed(pool, "a", 1), ANYPOOL_INVALID_ARGUMENT);
    CHECK_EQUAL(anypool_refresh(NULL), ANYPOOL_INVALID_ARGUMENT);
    CHECK_OK(anypool_close(pool, PATIENCE));
    CHECK_EQUAL(anypool_refresh(pool), ANYPOOL_CLOSED);
}

TEST(one_long_lease_does_not_hold_up_the_others_with_max_surge)
{
    options.max_surge = 1;
    options.max_lifetime_ms = HOUR;
    options.idle_timeout_ms = options.hard_idle_timeout_ms = ANYPOOL_NEVER;
    open_pool_of(3);
    acquire();
    advance(40 * MINUTE);
    resource *others[] = {acquire(), acquire()};
    release(others[0]);
    release(others[1]);
    advance(19 * MINUTE);
    EVENTUALLY(fake.created == 4); /* on standby, behind the long lease */
    refresh();
    EVENTUALLY(others[0]->destroyed && others[1]->destroyed);
}

static void refresh_an_idle_key_among_lent_keys(int keys)
{
    resource *idle = NULL;
    for (int i = 0; i < keys; i++) {
        char key[16];
        snprintf(key, sizeof key, "%d", i);
        resource *held = acquire_for(key);
        idle = i == keys / 2 ? held : idle;
    }
    release(idle);
    refresh();
    EVENTUALLY(idle->destroyed);
}

TEST(lent_keys_do_not_hold_up_an_idle_key)
{
    open_keyed_pool_of(201);
    refresh_an_idle_key_among_lent_keys(201);
}

TEST(lent_keys_do_not_hold_up_an_idle_key_with_max_surge)
{
    options.max_surge = 1;
    options.max_per_key = 1;
    open_keyed_pool_of(8);
    refresh_an_idle_key_among_lent_keys(3);
}

TEST(lent_keys_do_not_hold_up_an_idle_key_with_shares)
{
    options.max_shares = 4;
    open_keyed_pool_of(3);
    refresh_an_idle_key_among_lent_keys(3);
}

static void refresh_two_and_fail_once(const char *key)
{
    resource *held[] = {acquire_for(key), acquire_for(key)};
    release(held[0]);
    release(held[1]);
    fake.create.fail_next = 1;
    fake.create.hang_next = 1;
    refresh();
    EVENTUALLY(fake.create.hanging);
}

TEST(it_goes_on_after_a_failure_when_a_resize_has_taken_the_free_place)
{
    open_pool_of(3);
    refresh_two_and_fail_once(NULL);
    CHECK_OK(anypool_resize(pool, 0, 2, NULL));
    let_go(&fake.create);
    EVENTUALLY(fake.resources[0].destroyed && fake.resources[1].destroyed);
}

TEST(it_goes_on_after_a_failure_when_another_key_has_taken_the_free_place)
{
    open_keyed_pool_of(3);
    refresh_two_and_fail_once("a");
    let_go(&fake.create);
    EVENTUALLY(stats().create_failures == 1);
    acquire_for("b");
    EVENTUALLY(fake.resources[0].destroyed && fake.resources[1].destroyed);
}

TEST(a_resize_that_changes_nothing_lets_no_second_resource_go)
{
    options.max_per_key = 1;
    open_keyed_pool_of(8);
    release(acquire_for("a"));
    release(acquire_for("b"));
    fake.create.fail_next = ALWAYS;
    refresh();
    EVENTUALLY(stats().create_failures > 0);
    CHECK_OK(anypool_resize(pool, 0, 8, NULL));
    uint64_t failures = stats().create_failures;
    EVENTUALLY(stats().create_failures > failures + 1);
    CHECK_EQUAL(fake.destroyed, 1);
}

TEST(an_owed_create_expires_even_if_it_never_had_a_place)
{
    options.idle_timeout_ms = MINUTE;
    open_keyed_pool_of(1);
    release(acquire_for("a"));
    fake.destroy.hang_next = 1;
    refresh();
    EVENTUALLY(fake.destroy.hanging);
    borrower other;
    start_waiting_for(&other, "b", PATIENCE);
    let_go(&fake.destroy);
    resource *held = served(&other);
    advance(24 * HOUR);
    discard(held);
    evict();
    CHECK_EQUAL(fake.created, 2);
}
