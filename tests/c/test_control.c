/* Changes to a running pool: resize and invalidate. */
#include "fixture.h"

TEST(raising_max_size_serves_a_waiter)
{
    open_pool_of(1);
    acquire();
    borrower waiter;
    start_waiting(&waiter, PATIENCE);
    CHECK_OK(anypool_resize(pool, 0, 2, NULL));
    CHECK_EQUAL(served(&waiter)->number, 1);
}

TEST(raising_min_idle_fills_the_pool)
{
    open_pool();
    CHECK_OK(anypool_resize(pool, 10, 12, NULL));
    EVENTUALLY(stats().idle == 10);
    CHECK_EQUAL(stats().min_idle, 10);
    CHECK_EQUAL(stats().max_size, 12);
}

TEST(lowering_max_size_takes_the_coldest_idle_at_once)
{
    open_pool();
    make_idle(4);
    CHECK_OK(anypool_resize(pool, 0, 1, NULL));
    EVENTUALLY(stats().destroyed_by[ANYPOOL_REASON_SURPLUS] == 3);
    CHECK_EQUAL(acquire()->number, 3);
}

TEST(surplus_lent_resources_go_as_they_come_back_even_if_somebody_waits)
{
    open_pool_of(2);
    resource *surplus = acquire();
    resource *kept = acquire();
    CHECK_OK(anypool_resize(pool, 0, 1, NULL));
    borrower waiter;
    start_waiting(&waiter, PATIENCE);
    release(surplus);
    evict();
    CHECK(surplus->destroyed);
    CHECK_EQUAL(stats().waiting, 1);
    release(kept);
    CHECK(served(&waiter) == kept);
}

TEST(a_refused_resize_changes_nothing)
{
    open_pool();
    CHECK_EQUAL(anypool_resize(pool, 3, 2, &error), ANYPOOL_INVALID_ARGUMENT);
    CHECK_CONTAINS(error.message, "min_idle");
    CHECK_EQUAL(anypool_resize(pool, 0, 0, &error), ANYPOOL_INVALID_ARGUMENT);
    CHECK_CONTAINS(error.message, "max_size");
    CHECK_EQUAL(stats().min_idle, 0);
    CHECK_EQUAL(stats().max_size, 8);
}

TEST(invalidate_retires_the_idle_now_and_the_lent_on_return)
{
    open_pool();
    make_idle(3);
    resource *held = acquire();
    CHECK_OK(anypool_invalidate(pool));
    EVENTUALLY(fake.destroyed == 2);
    release(held);
    CHECK_EQUAL(acquire()->number, 3);
    EVENTUALLY(stats().destroyed_by[ANYPOOL_REASON_INVALIDATED] == 3);
}

static void check_invalidate_during(script *callback)
{
    callback->hang_next = 1;
    borrower waiter;
    start_waiting(&waiter, PATIENCE);
    EVENTUALLY(callback->hanging);
    CHECK_OK(anypool_invalidate(pool));
    let_go(callback);
    CHECK_EQUAL(served(&waiter)->number, 1);
    CHECK_EQUAL(stats().destroyed_by[ANYPOOL_REASON_INVALIDATED], 1);
}

TEST(what_was_being_created_at_an_invalidate_is_never_lent)
{
    open_pool_of(1);
    check_invalidate_during(&fake.create);
}

TEST(what_was_being_checked_at_an_invalidate_is_never_lent)
{
    open_pool_of(1);
    make_idle(1);
    advance(SECOND);
    check_invalidate_during(&fake.validate);
}
