/* The cap holds, nobody starves, and no place is lost. */
#include "fixture.h"

TEST(a_full_pool_times_out_just_when_asked)
{
    open_pool_of(1);
    acquire();
    int64_t start = now_ms();
    CHECK_EQUAL(refusal(30), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(now_ms() - start, 30);
    CHECK_EQUAL(fake.create.calls, 1);
}

TEST(the_default_timeout_is_acquire_timeout)
{
    options.acquire_timeout_ms = 20;
    open_pool_of(1);
    acquire();
    int64_t start = now_ms();
    CHECK_EQUAL(refusal(ANYPOOL_DEFAULT), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(now_ms() - start, 20);
}

TEST(a_timeout_of_zero_sets_a_creation_going)
{
    open_pool();
    CHECK_EQUAL(refusal(0), ANYPOOL_TIMEOUT);
    EVENTUALLY(stats().idle == 1);
    anypool_lease lease;
    CHECK_OK(anypool_acquire(pool, 0, &lease, NULL));
    CHECK_OK(anypool_release(pool, lease));
}

TEST(waiters_are_served_in_order_of_arrival)
{
    open_pool_of(1);
    resource *held = acquire();
    borrower line[6];
    for (size_t i = 0; i < LENGTH(line); i++) {
        start_waiting(&line[i], PATIENCE);
    }
    for (size_t i = 0; i < LENGTH(line); i++) {
        release(held);
        held = served(&line[i]);
        CHECK_EQUAL(stats().waiting, LENGTH(line) - i - 1);
    }
}

TEST(a_newcomer_cannot_overtake_a_waiter_of_some_standing)
{
    open_pool_of(1);
    resource *held = acquire();
    borrower waiter;
    start_waiting(&waiter, PATIENCE);
    CHECK_EQUAL(refusal(20), ANYPOOL_TIMEOUT);
    release(held);
    CHECK_EQUAL(refusal(0), ANYPOOL_TIMEOUT);
    CHECK(served(&waiter) == held);
}

enum { CROWD = 100, PLACES = 10, FAIR_SHARE = 4, ALL_TURNS = CROWD * FAIR_SHARE };
static atomic_int turns[CROWD];
static atomic_int turns_begun, turns_ended;

/* Holders let go one at a time, and only when all the others hold or wait, so that the pool
 * decides who is next, and not the scheduler. */
static bool may_end(int turn)
{
    return turns_begun >= ALL_TURNS || (turns_ended == turn && turns_begun == turn + PLACES &&
                                        stats().waiting == CROWD - PLACES);
}

static void *borrow_again_at_once(void *index)
{
    while (turns_begun < ALL_TURNS) {
        resource *held = acquire();
        int turn = turns_begun++;
        turns[*(int *)index]++;
        EVENTUALLY(may_end(turn));
        release(held);
        turns_ended++;
    }
    return NULL;
}

TEST(a_hundred_threads_that_reacquire_at_once_share_ten_resources_evenly)
{
    open_pool_of(PLACES);
    run_threads(CROWD, borrow_again_at_once);
    for (int i = 0; i < CROWD; i++) {
        CHECK(turns[i] >= FAIR_SHARE - 1);
    }
}

static void check_two_waiters_get_fresh_resources(void (*end_lease)(resource *))
{
    open_pool_of(1);
    resource *held = acquire();
    borrower first;
    borrower second;
    start_waiting(&first, PATIENCE);
    start_waiting(&second, PATIENCE);
    end_lease(held);
    end_lease(served(&first));
    CHECK_EQUAL(served(&second)->number, 2);
    CHECK_EQUAL(fake.peak_open, 1);
}

TEST(a_place_freed_by_a_failed_reset_goes_to_a_waiter)
{
    fake.reset.fail_next = ALWAYS;
    check_two_waiters_get_fresh_resources(release);
}

TEST(a_place_freed_by_max_uses_goes_to_a_waiter)
{
    options.max_uses = 1;
    check_two_waiters_get_fresh_resources(release);
}

TEST(a_place_freed_by_a_discard_goes_to_a_waiter)
{
    check_two_waiters_get_fresh_resources(discard);
}

TEST(a_resource_keeps_its_place_until_destroy_returns)
{
    open_pool_of(1);
    fake.destroy.hang_next = 1;
    discard(acquire());
    CHECK_EQUAL(refusal(20), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(fake.create.calls, 1);
}

static void *discard_in_a_loop(void *index)
{
    (void)index;
    for (int i = 0; i < 50; i++) {
        discard(acquire());
    }
    return NULL;
}

TEST(the_backend_never_sees_more_than_the_cap_when_destroy_is_slow)
{
    fake.destroy.hook = nap;
    open_pool_of(3);
    run_threads(4, discard_in_a_loop);
    CHECK(fake.peak_open <= 3);
}

TEST(one_waiter_past_max_waiters_is_refused)
{
    options.max_waiters = 1;
    open_pool_of(1);
    resource *held = acquire();
    borrower waiter;
    start_waiting(&waiter, PATIENCE);
    CHECK_EQUAL(refusal(PATIENCE), ANYPOOL_TOO_MANY_WAITERS);
    CHECK_CONTAINS(error.message, "1 of 1 in use, 1 waiting, and max_waiters is 1");
    CHECK_EQUAL(refusal(0), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(stats().rejected, 1);
    release(held);
    CHECK(served(&waiter) == held);
}

TEST(max_waiters_does_not_count_those_for_whom_there_is_a_place)
{
    options.max_waiters = 0;
    options.max_creating = 1;
    fake.create.hang_next = 1;
    open_pool_of(2);
    borrower first;
    borrower second;
    start_waiting(&first, PATIENCE);
    start_waiting(&second, PATIENCE);
    CHECK_EQUAL(refusal(PATIENCE), ANYPOOL_TOO_MANY_WAITERS);
    let_go(&fake.create);
    CHECK_OK(outcome(&first));
    CHECK_OK(outcome(&second));
}

TEST(max_waiters_does_not_count_one_whose_resource_is_being_checked)
{
    options.max_waiters = 0;
    options.validate_after_ms = 0;
    open_pool_of(1);
    make_idle(1);
    CHECK_EQUAL(acquire()->checks, 1);
}
