/* anypool_release_later, whose reset runs on a worker. */
#include "kit.h"

static resource *hang_in_reset(void)
{
    resource *held = acquire();
    fake.reset.hang_next = 1;
    release_later(held);
    EVENTUALLY(fake.reset.hanging);
    return held;
}

TEST(the_resource_is_in_use_until_a_worker_has_reset_it)
{
    fake.reset.hook = check_on_worker;
    open_pool_of(1);
    resource *held = hang_in_reset();
    CHECK_EQUAL(stats().in_use, 1);
    evict();
    borrower next;
    start_waiting(&next, PATIENCE);
    let_go(&fake.reset);
    CHECK(served(&next) == held);
    CHECK_EQUAL(fake.reset.calls, 1);
}

TEST(the_lease_is_stale_from_the_moment_of_the_call)
{
    open_pool_of(1);
    anypool_lease lease = hang_in_reset()->lease;
    CHECK_EQUAL(anypool_release_later(pool, lease), ANYPOOL_STALE_LEASE);
    CHECK_EQUAL(anypool_release(pool, lease), ANYPOOL_STALE_LEASE);
    CHECK_EQUAL(anypool_discard(pool, lease), ANYPOOL_STALE_LEASE);
    let_go(&fake.reset);
    acquire();
    CHECK_EQUAL(anypool_release_later(pool, lease), ANYPOOL_STALE_LEASE);
    CHECK_EQUAL(anypool_release_later(pool, (anypool_lease){0}), ANYPOOL_STALE_LEASE);
    CHECK_EQUAL(anypool_release_later(NULL, lease), ANYPOOL_INVALID_ARGUMENT);
    CHECK_EQUAL(fake.reset.calls, 1);
}

TEST(without_a_reset_the_resource_is_idle_at_once)
{
    factory.reset = NULL;
    open_pool_of(1);
    for (int i = 0; i < 3; i++) {
        release_later(acquire());
    }
    CHECK_EQUAL(anypool_release_later(pool, fake.resources->lease), ANYPOOL_STALE_LEASE);
    CHECK_EQUAL(stats().idle, 1);
}

TEST(it_ends_a_lease_that_took_no_lock)
{
    open_pool_of(1);
    for (int i = 0; i < 50; i++) {
        release(acquire());
        release_later(acquire());
    }
    EVENTUALLY(stats().idle == 1);
    CHECK_EQUAL(fake.reset.calls, 100);
    CHECK_EQUAL(stats().acquired, 100);
}

TEST(a_reset_that_hangs_delays_no_other)
{
    open_pool_of(2);
    resource *other = acquire();
    hang_in_reset();
    release_later(other);
    CHECK(acquire() == other);
}

TEST(a_failed_reset_has_a_worker_destroy_the_resource_even_with_inline_destroy)
{
    options.inline_callbacks = ANYPOOL_INLINE_DESTROY;
    fake.destroy.hook = check_on_worker;
    fake.reset.fail_next = 1;
    open_pool_of(1);
    release_later(acquire());
    CHECK_EQUAL(first_event(ANYPOOL_EVENT_DESTROYED)->reason, ANYPOOL_REASON_INVALID);
    CHECK_CONTAINS(first_event(ANYPOOL_EVENT_WARNING)->text.message, FAKE_MESSAGE);
    check_full_capacity();
}

static void end_thread(void)
{
    fake.reset.hook = NULL;
    fake.resources->in_callback = false;
    pthread_exit(NULL);
}

TEST(a_reset_that_ends_its_worker_has_failed)
{
    NEEDS(CANCELLATION);
    open_pool_of(1);
    fake.reset.hook = end_thread;
    release_later(acquire());
    CHECK_EQUAL(acquire()->number, 1);
}

static void write_off_a_reset(void)
{
    options.callback_timeout_ms = CALLBACK_TIMEOUT;
    open_pool_of(1);
    resource *stuck = hang_in_reset();
    CHECK(acquire() != stuck);
    CHECK_CONTAINS(first_event(ANYPOOL_EVENT_CALLBACK_STUCK)->text.message, "reset ran past");
    CHECK(!stuck->destroyed);
    let_go(&fake.reset);
    EVENTUALLY(stuck->destroyed);
}

TEST(callback_timeout_frees_the_place_of_a_stuck_reset)
{
    write_off_a_reset();
}

TEST(callback_timeout_frees_the_place_of_a_shared_resource_too)
{
    options.max_shares = 2;
    write_off_a_reset();
}

TEST(only_the_last_borrower_of_a_shared_resource_causes_a_reset_and_nobody_joins_meanwhile)
{
    options.max_shares = 2;
    open_pool_of(1);
    resource *held = acquire();
    release_later(acquire());
    fake.reset.hang_next = 1;
    release_later(held);
    CHECK_EQUAL(refusal(0), ANYPOOL_TIMEOUT);
    EVENTUALLY(fake.reset.hanging);
    let_go(&fake.reset);
    CHECK(acquire() == held);
    CHECK_EQUAL(fake.reset.calls, 1);
}

TEST(a_resource_that_is_invalidated_during_its_reset_is_not_lent_again)
{
    open_pool_of(1);
    resource *held = hang_in_reset();
    CHECK_OK(anypool_invalidate(pool));
    let_go(&fake.reset);
    CHECK(acquire() != held);
}

TEST(close_waits_for_the_reset)
{
    open_pool_of(1);
    hang_in_reset();
    CHECK_EQUAL(anypool_close(pool, 5), ANYPOOL_TIMEOUT);
    let_go(&fake.reset);
    CHECK_OK(anypool_close(pool, PATIENCE));
    CHECK_EQUAL(fake.destroyed, 1);
}

static void close_from_reset(void)
{
    CHECK_EQUAL(anypool_close(pool, ANYPOOL_NEVER), ANYPOOL_TIMEOUT);
}

TEST(resets_that_close_the_pool_wait_neither_for_themselves_nor_for_each_other)
{
    open_pool_of(2);
    fake.reset.hook = close_from_reset;
    acquire();
    release_later(acquire());
    release_later(fake.resources);
    EVENTUALLY(fake.destroyed == 2);
}

static void free_with_resets_queued(void)
{
    open_pool_of(8);
    for (int i = 0; i < 8 * options.max_shares; i++) {
        acquire();
    }
    fake.reset.hook = nap;
    for (int i = 0; i < 8 * options.max_shares; i++) {
        release_later(&fake.resources[i % 8]);
    }
    free_pool();
    EVENTUALLY(fake.disposed);
    CHECK_EQUAL(fake.destroyed, 8);
}

TEST(free_leaves_no_resource_behind_whose_reset_was_queued)
{
    free_with_resets_queued();
}

TEST(free_leaves_no_shared_resource_behind_either)
{
    options.max_shares = 2;
    free_with_resets_queued();
}

TEST(a_reset_may_outlast_free)
{
    open_pool_of(1);
    hang_in_reset();
    free_pool();
    CHECK(!fake.disposed);
    let_go(&fake.reset);
    EVENTUALLY(fake.disposed);
    CHECK_EQUAL(fake.destroyed, 1);
}
