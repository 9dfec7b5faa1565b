/* Filling the pool, and what happens while create fails. */
#include "fixture.h"
#include "paused_time.h"

#define FIRST_PAUSE 50

TEST(nothing_is_made_without_demand)
{
    open_pool();
    CHECK_OK(anypool_wait_ready(pool, 0, NULL));
    evict();
    CHECK_EQUAL(fake.create.calls, 0);
}

TEST(open_fills_to_min_idle_in_the_background)
{
    options.min_idle = 3;
    fake.create.hang_next = 3;
    open_pool();
    EVENTUALLY(fake.create.hanging == 3);
    CHECK_EQUAL(anypool_wait_ready(pool, 10, &error), ANYPOOL_TIMEOUT);
    CHECK_CONTAINS(error.message, "min_idle not reached");
    let_go(&fake.create);
    CHECK_OK(anypool_wait_ready(pool, PATIENCE, NULL));
    CHECK_EQUAL(stats().idle, 3);
}

TEST(the_refill_counts_what_is_lent_and_needs_no_pass)
{
    options.min_idle = 2;
    open_pool();
    evict();
    resource *held = acquire();
    CHECK_EQUAL(stats().size, 2);
    discard(held);
    EVENTUALLY(stats().idle == 2);
}

TEST(no_more_than_max_creating_run_at_once)
{
    options.min_idle = 6;
    options.max_creating = 2;
    fake.create.hang_next = ALWAYS;
    open_pool();
    EVENTUALLY(fake.create.hanging == 2);
    CHECK_EQUAL(stats().creating, 2);
    let_go(&fake.create);
    CHECK_OK(anypool_wait_ready(pool, PATIENCE, NULL));
}

TEST(a_first_failure_reaches_the_caller_with_its_code_and_message)
{
    fake.create.fail_next = 1;
    open_pool();
    CHECK_EQUAL(refusal(PATIENCE), ANYPOOL_CREATE_FAILED);
    CHECK_EQUAL(error.code, FAKE_CODE);
    CHECK_CONTAINS(error.message, "pool 'test': create failed: " FAKE_MESSAGE);
    CHECK_EQUAL(stats().size, 0);
}

TEST(wait_ready_fails_as_acquire_would)
{
    options.min_idle = 2;
    fake.create.fail_next = ALWAYS;
    open_pool();
    CHECK_EQUAL(anypool_wait_ready(pool, PATIENCE, &error), ANYPOOL_CREATE_FAILED);
    CHECK_EQUAL(error.code, FAKE_CODE);
}

TEST(after_a_first_success_an_outage_is_ridden_out)
{
    open_pool();
    acquire();
    fake.create.fail_next = 2;
    acquire();
    CHECK_EQUAL(stats().create_failures, 2);
}

TEST(with_fail_fast_on_a_failure_always_reaches_the_caller)
{
    options.fail_fast = true;
    open_pool();
    acquire();
    fake.create.fail_next = 1;
    CHECK_EQUAL(refusal(PATIENCE), ANYPOOL_CREATE_FAILED);
}

TEST(with_fail_fast_off_a_timeout_carries_the_last_error)
{
    options.fail_fast = false;
    fake.create.fail_next = ALWAYS;
    open_pool();
    EVENTUALLY(refusal(10) == ANYPOOL_TIMEOUT && error.code == FAKE_CODE);
    CHECK_CONTAINS(error.message, "last creation error: " FAKE_MESSAGE);
}

TEST(a_failure_spares_the_waiter_that_another_creation_serves)
{
    fake.create.hang_next = 1;
    open_pool();
    borrower first;
    start_waiting(&first, PATIENCE);
    EVENTUALLY(fake.create.hanging);
    fake.create.fail_next = 1;
    CHECK_EQUAL(refusal(PATIENCE), ANYPOOL_CREATE_FAILED);
    let_go(&fake.create);
    CHECK_OK(outcome(&first));
}

TEST(callers_who_retry_at_once_do_not_hammer_a_failing_backend)
{
    fake.create.fail_next = ALWAYS;
    open_pool();
    for (int ms = 0; ms <= FIRST_PAUSE; ms++) {
        CHECK_EQUAL(refusal(PATIENCE), ANYPOOL_CREATE_FAILED);
        CHECK_EQUAL(fake.create.calls, ms < FIRST_PAUSE ? 1 : 2);
        pass_time(1);
    }
}

TEST(the_pause_doubles_less_up_to_a_quarter)
{
    options.fail_fast = false;
    fake.create.fail_next = 3;
    open_pool();
    int64_t start = now_ms();
    acquire();
    CHECK(now_ms() - start >= FIRST_PAUSE + 75 + 150);
    CHECK(now_ms() - start <= FIRST_PAUSE + 100 + 200);
}

TEST(the_pause_stops_growing_at_max_backoff)
{
    options.fail_fast = false;
    options.max_backoff_ms = 1;
    fake.create.fail_next = 40;
    open_pool();
    int64_t start = now_ms();
    acquire();
    CHECK_EQUAL(now_ms() - start, 40);
    CHECK_EQUAL(stats().create_failures, 40);
}

TEST(one_creation_probes_for_all_and_its_success_ends_the_backoff)
{
    options.min_idle = 4;
    options.fail_fast = false;
    fake.create.fail_next = ALWAYS;
    open_pool();
    EVENTUALLY(stats().create_failures >= 4 && stats().creating == 0);
    fake.create.hang_next = 1;
    EVENTUALLY(fake.create.hanging);
    CHECK_EQUAL(stats().creating, 1);
    fake.create.fail_next = 0;
    let_go(&fake.create);
    CHECK_OK(anypool_wait_ready(pool, PATIENCE, NULL));
    CHECK_OK(anypool_resize(pool, 0, 1, NULL));
    acquire();
    CHECK_EQUAL(refusal(0), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(error.code, 0);
}

TEST(invalidate_ends_the_backoff)
{
    fake.create.fail_next = 1;
    open_pool();
    CHECK_EQUAL(refusal(PATIENCE), ANYPOOL_CREATE_FAILED);
    CHECK_OK(anypool_invalidate(pool));
    CHECK_EQUAL(acquire()->number, 0);
}

TEST(evict_tries_the_refill_without_sitting_out_the_pause)
{
    options.min_idle = 1;
    options.max_backoff_ms = HOUR;
    fake.create.fail_next = ALWAYS;
    open_pool();
    for (int round = 0; round < 20; round++) {
        uint64_t failures = stats().create_failures;
        evict();
        CHECK(stats().create_failures > failures);
    }
}

static bool is_the_fakes_error(void *context, const anypool_error *failure)
{
    (void)context;
    return failure->code == FAKE_CODE;
}

static void open_where_failures_are_permanent(void)
{
    factory.is_permanent = is_the_fakes_error;
    options.fail_fast = false;
    options.max_backoff_ms = HOUR;
    open_pool();
}

TEST(after_a_permanent_failure_callers_fail_at_once_and_nothing_is_retried)
{
    fake.create.fail_next = 1;
    options.min_idle = options.max_creating = 1;
    open_where_failures_are_permanent();
    CHECK_EQUAL(anypool_wait_ready(pool, PATIENCE, NULL), ANYPOOL_CREATE_FAILED);
    pass_time(10 * SECOND);
    evict();
    CHECK_EQUAL(refusal(PATIENCE), ANYPOOL_CREATE_FAILED);
    CHECK_EQUAL(error.code, FAKE_CODE);
    CHECK_EQUAL(fake.create.calls, 1);
}

TEST(after_a_permanent_failure_callers_still_wait_for_a_resource_that_exists)
{
    open_where_failures_are_permanent();
    resource *held = acquire();
    fake.create.fail_next = 1;
    borrower waiter;
    start_waiting(&waiter, PATIENCE);
    EVENTUALLY(stats().create_failures == 1);
    release(held);
    CHECK(served(&waiter) == held);
}

TEST(invalidate_and_refresh_end_the_pause_after_a_permanent_failure)
{
    open_where_failures_are_permanent();
    anypool_status (*const cures[])(anypool *) = {anypool_invalidate, anypool_refresh};
    for (size_t i = 0; i < LENGTH(cures); i++) {
        fake.create.fail_next = 1;
        CHECK_EQUAL(refusal(PATIENCE), ANYPOOL_CREATE_FAILED);
        CHECK_OK(cures[i](pool));
        discard(acquire());
    }
}
