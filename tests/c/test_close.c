/* The end of a pool: close, free and dispose. */
#include "fixture.h"

TEST(close_destroys_the_idle_and_is_safe_to_repeat)
{
    open_pool();
    make_idle(3);
    CHECK_OK(anypool_close(pool, PATIENCE));
    CHECK_EQUAL(stats().destroyed_by[ANYPOOL_REASON_CLOSED], 3);
    CHECK_OK(anypool_close(pool, 0));
    CHECK_EQUAL(fake.disposed, 0);
}

TEST(a_closed_pool_refuses_all_use)
{
    open_pool();
    make_idle(1);
    CHECK_OK(anypool_close(pool, PATIENCE));
    CHECK_EQUAL(refusal(PATIENCE), ANYPOOL_CLOSED);
    CHECK_CONTAINS(error.message, "pool 'test': it is closed");
    CHECK_EQUAL(anypool_wait_ready(pool, PATIENCE, NULL), ANYPOOL_CLOSED);
    CHECK_EQUAL(anypool_resize(pool, 1, 2, NULL), ANYPOOL_CLOSED);
    CHECK_EQUAL(anypool_invalidate(pool), ANYPOOL_CLOSED);
    CHECK_EQUAL(anypool_evict(pool, PATIENCE), ANYPOOL_CLOSED);
    CHECK_EQUAL(anypool_release(pool, fake.resources[0].lease), ANYPOOL_STALE_LEASE);
}

TEST(close_fails_the_waiters_and_what_comes_back_later_is_destroyed)
{
    open_pool_of(1);
    resource *held = acquire();
    borrower waiter;
    start_waiting(&waiter, ANYPOOL_NEVER);
    CHECK_EQUAL(anypool_close(pool, 10), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(outcome(&waiter), ANYPOOL_CLOSED);
    release(held);
    EVENTUALLY(held->destroyed);
}

static void *close_and_find_all_destroyed(void *unused)
{
    CHECK_OK(anypool_close(pool, PATIENCE));
    CHECK_EQUAL(fake.destroyed, 1);
    return unused;
}

TEST(every_closer_waits_for_the_last_lease)
{
    open_pool();
    resource *held = acquire();
    pthread_t first = start_thread(close_and_find_all_destroyed, NULL);
    pthread_t second = start_thread(close_and_find_all_destroyed, NULL);
    EVENTUALLY(anypool_wait_ready(pool, 0, NULL) == ANYPOOL_CLOSED);
    release(held);
    join_thread(first);
    join_thread(second);
}

static void *wait_ready_until_closed(void *unused)
{
    CHECK_EQUAL(anypool_wait_ready(pool, PATIENCE, NULL), ANYPOOL_CLOSED);
    return unused;
}

TEST(close_ends_wait_ready_and_destroys_what_was_being_created)
{
    options.min_idle = 1;
    fake.create.hang_next = 1;
    open_pool();
    pthread_t watcher = start_thread(wait_ready_until_closed, NULL);
    EVENTUALLY(fake.create.hanging);
    CHECK_EQUAL(anypool_close(pool, 10), ANYPOOL_TIMEOUT);
    join_thread(watcher);
    let_go(&fake.create);
    close_and_find_all_destroyed(NULL);
}

TEST(free_closes_and_then_disposes)
{
    open_pool();
    make_idle(2);
    free_pool();
    EVENTUALLY(fake.disposed == 1);
    CHECK_EQUAL(fake.destroyed, 2);
    CHECK_EQUAL(count_events(ANYPOOL_EVENT_DESTROYED), 2);
}

TEST(free_leaves_a_lent_resource_to_its_holder)
{
    open_pool();
    acquire();
    free_pool();
    EVENTUALLY(fake.disposed == 1);
    CHECK_EQUAL(fake.destroy.calls, 0);
}

TEST(free_returns_past_a_stuck_destroy_and_dispose_follows_it)
{
    open_pool();
    make_idle(1);
    fake.destroy.hang_next = 1;
    CHECK_EQUAL(anypool_close(pool, 10), ANYPOOL_TIMEOUT);
    free_pool();
    CHECK_EQUAL(fake.disposed, 0);
    let_go(&fake.destroy);
    EVENTUALLY(fake.disposed == 1);
    CHECK_EQUAL(fake.destroyed, 1);
}

static void release_the_first_resource(void)
{
    fake.destroy.hook = NULL;
    release(&fake.resources[0]);
}

/* As when each resource is a tunnel through a jump host, which it borrows from the same pool. */
TEST(a_callback_that_outlasts_free_may_end_a_lease)
{
    open_keyed_pool_of(2);
    acquire_for("jump host");
    release(acquire_for("tunnel"));
    fake.destroy.hang_next = 1;
    fake.destroy.hook = release_the_first_resource;
    anypool_free(pool);
    let_go(&fake.destroy);
    EVENTUALLY(fake.disposed == 1);
    pool = NULL;
    CHECK_EQUAL(fake.destroyed, 2);
}
