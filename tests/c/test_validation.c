/* When a resource is checked before it is lent, and what follows if it fails. */
#include "fixture.h"

TEST(a_resource_is_checked_once_unused_for_validate_after)
{
    open_pool();
    make_idle(1);
    advance(499);
    resource *held = acquire();
    CHECK_EQUAL(held->checks, 0);
    release(held);
    advance(500);
    CHECK_EQUAL(acquire()->checks, 1);
}

TEST(a_validate_after_of_zero_checks_all_but_a_fresh_resource)
{
    options.validate_after_ms = 0;
    open_pool();
    for (int uses = 0; uses < 5; uses++) {
        resource *held = acquire();
        CHECK_EQUAL(held->checks, uses);
        release(held);
    }
}

TEST(a_timeout_of_zero_sets_a_check_going)
{
    open_pool();
    make_idle(1);
    advance(SECOND);
    CHECK_EQUAL(refusal(0), ANYPOOL_TIMEOUT);
    EVENTUALLY(stats().idle == 1);
    CHECK_EQUAL(fake.validate.calls, 1);
    CHECK_EQUAL(acquire()->checks, 1);
}

TEST(after_a_backend_restart_the_dead_go_and_a_fresh_one_is_lent)
{
    open_pool_of(6);
    make_idle(6);
    fake.validate.fail_next = 6;
    advance(SECOND);
    CHECK_EQUAL(acquire()->number, 6);
    evict();
    CHECK_EQUAL(stats().validation_failures, 6);
    CHECK_EQUAL(stats().destroyed_by[ANYPOOL_REASON_INVALID], 6);
}

TEST(a_discard_has_the_idle_checked_but_not_the_lent)
{
    options.validate_after_ms = ANYPOOL_NEVER;
    open_pool();
    make_idle(3);
    resource *broken = acquire();
    resource *busy = acquire();
    discard(broken);
    release(busy);
    CHECK_EQUAL(acquire()->checks, 0);
    CHECK_EQUAL(acquire()->checks, 1);
}

TEST(a_failed_check_has_the_other_idle_checked)
{
    options.keepalive_interval_ms = 100;
    open_pool();
    make_idle(2);
    advance(100);
    release(acquire());
    fake.resources[0].dead = true;
    evict();
    CHECK_EQUAL(fake.resources[1].checks, 0);
    CHECK_EQUAL(acquire()->checks, 1);
}

TEST(when_every_check_fails_each_borrower_gets_a_fresh_resource)
{
    options.validate_after_ms = 0;
    options.min_idle = 1;
    fake.validate.fail_next = ALWAYS;
    open_pool_of(1);
    CHECK_OK(anypool_wait_ready(pool, PATIENCE, NULL));
    for (int round = 1; round <= 10; round++) {
        resource *held = acquire();
        CHECK_EQUAL(held->number, round);
        CHECK_EQUAL(fake.validate.calls, round);
        release(held);
    }
}
