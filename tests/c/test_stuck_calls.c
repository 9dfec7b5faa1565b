/* Callbacks that do not return, with and without callback_timeout. */
#include <string.h>

#include "fixture.h"

static void time_out_behind(script *callback)
{
    callback->hang_next = 1;
    CHECK_EQUAL(refusal(10), ANYPOOL_TIMEOUT);
    EVENTUALLY(callback->hanging);
}

TEST(the_waiter_after_a_stuck_create_gets_a_new_one)
{
    open_pool();
    time_out_behind(&fake.create);
    acquire();
    CHECK_EQUAL(stats().creating, 1);
}

TEST(a_waiter_behind_a_stuck_create_takes_what_is_returned)
{
    open_pool();
    resource *held = acquire();
    fake.create.hang_next = 1;
    borrower waiter;
    start_waiting(&waiter, PATIENCE);
    release(held);
    CHECK(served(&waiter) == held);
}

TEST(a_waiter_behind_a_stuck_check_gets_another_resource)
{
    open_pool();
    make_idle(2);
    advance(SECOND);
    fake.validate.hang_next = 1;
    fake.create.hang_next = 1; /* or else a new one might be ready first */
    CHECK_EQUAL(acquire()->number, 0);
    CHECK_EQUAL(stats().validating, 1);
}

TEST(a_stuck_check_keeps_its_place_and_the_timeout_names_it)
{
    open_pool_of(1);
    make_idle(1);
    advance(SECOND);
    time_out_behind(&fake.validate);
    CHECK_EQUAL(refusal(1100), ANYPOOL_TIMEOUT);
    CHECK_CONTAINS(error.message, "1 validating; a validate call has been running for ");
    EVENTUALLY(refusal(10) == ANYPOOL_TIMEOUT && strstr(error.message, "callback_timeout"));
    CHECK_EQUAL(fake.create.calls, 1);
}

TEST(a_stuck_destroy_holds_up_evict_but_no_other_place)
{
    open_pool_of(2);
    fake.destroy.hang_next = 1;
    discard(acquire());
    EVENTUALLY(fake.destroy.hanging);
    discard(acquire());
    CHECK_EQUAL(acquire()->number, 2);
    CHECK_EQUAL(anypool_evict(pool, 10), ANYPOOL_TIMEOUT);
}

static void open_with_callback_timeout(uint32_t max_size)
{
    options.callback_timeout_ms = CALLBACK_TIMEOUT;
    options.fail_fast = false;
    open_pool_of(max_size);
}

TEST(a_written_off_create_frees_its_place_and_its_late_resource_is_destroyed)
{
    open_with_callback_timeout(1);
    time_out_behind(&fake.create);
    resource *held = acquire();
    CHECK_EQUAL(stats().size, 1);
    CHECK_EQUAL(stats().create_failures, 1);
    CHECK_CONTAINS(first_event(ANYPOOL_EVENT_CALLBACK_STUCK)->text.message,
                   "create ran past callback_timeout (500 ms)");
    let_go(&fake.create);
    EVENTUALLY(stats().destroyed_by[ANYPOOL_REASON_INVALID] == 1);
    CHECK(!held->destroyed);
}

TEST(a_written_off_create_counts_as_failed_only_once)
{
    options.callback_timeout_ms = 20;
    fake.create.hang_next = 1;
    fake.create.fail_next = 1;
    open_pool();
    CHECK_EQUAL(refusal(PATIENCE), ANYPOOL_CREATE_FAILED);
    CHECK_CONTAINS(error.message, "written off");
    EVENTUALLY(fake.create.hanging);
    let_go(&fake.create);
    CHECK_EQUAL(first_event(ANYPOOL_EVENT_WARNING)->text.code, FAKE_CODE);
    CHECK_EQUAL(stats().create_failures, 1);
}

TEST(a_written_off_check_has_its_resource_destroyed_only_when_it_returns)
{
    open_with_callback_timeout(1);
    resource *doubted = acquire();
    release(doubted);
    advance(SECOND);
    fake.validate.hang_next = 1;
    CHECK(acquire() != doubted);
    CHECK_EQUAL(stats().validation_failures, 1);
    EVENTUALLY(fake.validate.hanging);
    let_go(&fake.validate);
    EVENTUALLY(doubted->destroyed);
}

TEST(a_written_off_destroy_frees_its_place_and_close_waits_for_it)
{
    open_with_callback_timeout(1);
    resource *doomed = acquire();
    fake.destroy.hang_next = 1;
    discard(doomed);
    release(acquire());
    CHECK_EQUAL(anypool_close(pool, 50), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(stats().destroyed_by[ANYPOOL_REASON_DISCARDED], 1);
    CHECK(!doomed->destroyed);
    let_go(&fake.destroy);
    CHECK_OK(anypool_close(pool, PATIENCE));
    CHECK(doomed->destroyed);
}

TEST(close_waits_for_a_written_off_create_and_for_the_destroy_of_its_resource)
{
    open_with_callback_timeout(1);
    time_out_behind(&fake.create);
    EVENTUALLY(stats().create_failures == 1);
    CHECK_EQUAL(anypool_close(pool, 50), ANYPOOL_TIMEOUT);
    let_go(&fake.create);
    CHECK_OK(anypool_close(pool, PATIENCE));
    CHECK(fake.created > 0 && fake.destroyed == fake.created);
}

static void *close_with_patience(void *unused)
{
    CHECK_OK(anypool_close(pool, PATIENCE));
    return unused;
}

TEST(a_late_resource_that_arrives_while_close_flushes_events_does_not_fail_it)
{
    fake.handler.hang_next = 1;
    fake.destroy.hang_next = 1;
    open_with_callback_timeout(1);
    time_out_behind(&fake.create);
    pthread_t closer = start_thread(close_with_patience, NULL);
    EVENTUALLY(stats().create_failures == 1 && fake.handler.hanging);
    let_go(&fake.create);
    EVENTUALLY(fake.destroy.hanging);
    let_go(&fake.handler);
    first_event(ANYPOOL_EVENT_CREATED);
    let_go(&fake.destroy);
    join_thread(closer);
}

TEST(at_most_max_size_calls_stand_written_off)
{
    options.min_idle = 2;
    options.max_backoff_ms = 1;
    fake.create.hang_next = ALWAYS;
    open_with_callback_timeout(2);
    EVENTUALLY(fake.create.hanging == 4);
    CHECK_EQUAL(refusal(options.callback_timeout_ms + 100), ANYPOOL_TIMEOUT);
    CHECK_CONTAINS(error.message, "2 creating, 2 written off");
    CHECK_EQUAL(fake.create.calls, 4);
}

TEST(the_destroys_that_follow_written_off_calls_count_towards_that_limit)
{
    options.max_backoff_ms = 1;
    open_with_callback_timeout(1);
    fake.destroy.hang_next = ALWAYS;
    time_out_behind(&fake.create);
    EVENTUALLY(stats().create_failures == 1);
    let_go(&fake.create);
    EVENTUALLY(fake.destroy.hanging == 1);
    fake.create.hang_next = ALWAYS;
    CHECK_EQUAL(refusal(1200), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(stats().creating, 1);
    CHECK_EQUAL(fake.peak_open, 2);
}

static void *release_first(void *unused)
{
    release(&fake.resources[0]);
    return unused;
}

static void check_that_a_stuck_reset_frees_its_place(void)
{
    open_with_callback_timeout(1);
    release(acquire());
    resource *stuck = acquire();
    fake.reset.hang_next = 1;
    pthread_t releaser = start_thread(release_first, NULL);
    EVENTUALLY(fake.reset.hanging);
    release(acquire());
    CHECK_EQUAL(fake.created, 2);
    CHECK_CONTAINS(first_event(ANYPOOL_EVENT_CALLBACK_STUCK)->text.message, "reset ran past");
    CHECK(!stuck->destroyed);
    CHECK_EQUAL(anypool_close(pool, 50), ANYPOOL_TIMEOUT);

    let_go(&fake.reset);
    join_thread(releaser);
    EVENTUALLY(stats().destroyed_by[ANYPOOL_REASON_INVALID] == 1);
    CHECK(stuck->destroyed);
}

TEST(a_written_off_reset_frees_its_place_and_its_resource_is_destroyed_when_it_returns)
{
    check_that_a_stuck_reset_frees_its_place();
}

TEST(so_does_the_reset_of_a_shared_resource)
{
    options.max_shares = 2;
    check_that_a_stuck_reset_frees_its_place();
}
