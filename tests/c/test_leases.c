/* One holder at a time, a lease ends once, and the warmest resource is lent first. */
#include <unistd.h>

#include "fixture.h"

TEST(a_released_resource_is_lent_again)
{
    open_pool();
    resource *first = acquire();
    release(first);
    CHECK(acquire() == first);
    CHECK_EQUAL(fake.created, 1);
}

TEST(only_create_is_required)
{
    factory.destroy = NULL;
    factory.validate = NULL;
    factory.reset = NULL;
    options.validate_after_ms = 0;
    open_pool_of(1);
    release(acquire());
    discard(acquire());
    CHECK_EQUAL(acquire()->number, 1);
    CHECK_EQUAL(stats().destroyed, 1);
}

static bool create_null(void *context, void **made, anypool_error *reason)
{
    (void)context;
    (void)reason;
    *made = NULL;
    return true;
}

TEST(a_resource_may_be_null)
{
    factory.create = create_null;
    factory.destroy = NULL;
    factory.reset = NULL;
    open_pool();
    anypool_lease lease;
    CHECK_OK(anypool_acquire(pool, PATIENCE, &lease, NULL));
    CHECK_EQUAL(stats().in_use, 1);
    CHECK_OK(anypool_release(pool, lease));
}

static void check_stale(anypool_lease lease)
{
    int resets = fake.reset.calls;
    uint32_t in_use = stats().in_use;
    CHECK_EQUAL(anypool_release(pool, lease), ANYPOOL_STALE_LEASE);
    CHECK_EQUAL(anypool_discard(pool, lease), ANYPOOL_STALE_LEASE);
    CHECK_EQUAL(fake.reset.calls, resets);
    CHECK_EQUAL(stats().in_use, in_use);
}

TEST(releasing_twice_and_acquiring_twice_gives_two_resources)
{
    open_pool();
    resource *held = acquire();
    release(held);
    check_stale(held->lease);
    resource *first = acquire();
    CHECK(acquire() != first);
}

TEST(an_old_lease_cannot_end_the_next_holders)
{
    factory.reset = NULL;
    open_pool_of(1);
    for (int round = 0; round < 100; round++) {
        resource *held = acquire();
        anypool_lease old = held->lease;
        release(held);
        acquire();
        CHECK_EQUAL(anypool_release(pool, old), ANYPOOL_STALE_LEASE);
        release(held);
    }
}

TEST(a_discarded_lease_stays_stale_when_its_place_is_reused)
{
    open_pool_of(1);
    resource *held = acquire();
    discard(held);
    acquire();
    check_stale(held->lease);
}

TEST(a_lease_that_was_never_given_is_stale)
{
    open_pool();
    acquire();
    check_stale((anypool_lease){0});
    check_stale((anypool_lease){NULL, UINT64_MAX});
}

TEST(another_pools_lease_is_stale)
{
    open_pool();
    acquire();
    anypool *other;
    anypool_factory plain = ANYPOOL_FACTORY_INIT;
    plain.create = create_null;
    CHECK_OK(anypool_open(&plain, NULL, &other, NULL));
    anypool_lease foreign;
    CHECK_OK(anypool_acquire(other, PATIENCE, &foreign, NULL));
    check_stale(foreign);
    CHECK_OK(anypool_release(other, foreign));
    anypool_free(other);
}

static void *release_in_background(void *held)
{
    release(held);
    return NULL;
}

TEST(a_resource_in_its_reset_can_be_neither_lent_nor_discarded)
{
    open_pool_of(1);
    resource *held = acquire();
    fake.reset.hang_next = 1;
    pthread_t releaser = start_thread(release_in_background, held);
    EVENTUALLY(fake.reset.hanging);
    check_stale(held->lease);
    CHECK_EQUAL(refusal(0), ANYPOOL_TIMEOUT);
    let_go(&fake.reset);
    join_thread(releaser);
    CHECK(acquire() == held);
}

static void check_on_main_thread(void)
{
    CHECK(on_main_thread());
}

TEST(reset_runs_on_the_releasing_thread_and_not_for_a_discard)
{
    fake.reset.hook = check_on_main_thread;
    open_pool();
    release(acquire());
    discard(acquire());
    CHECK_EQUAL(fake.reset.calls, 1);
}

TEST(a_failed_reset_destroys_the_resource_and_warns)
{
    open_pool();
    fake.reset.fail_next = 1;
    release(acquire());
    evict();
    CHECK_EQUAL(stats().destroyed_by[ANYPOOL_REASON_INVALID], 1);
    CHECK_CONTAINS(first_event(ANYPOOL_EVENT_WARNING)->text.message, "reset failed: " FAKE_MESSAGE);
}

TEST(the_most_recently_returned_is_lent_first)
{
    open_pool();
    make_idle(4);
    check_order_of_lending(50);
}

static atomic_int turn;
static atomic_uint numbers_used;

static void *take_turns(void *index)
{
    for (int own = *(int *)index; own < 80; own += 8) {
        EVENTUALLY(turn == own);
        resource *held = acquire();
        numbers_used |= 1U << (unsigned)held->number;
        release(held);
        turn++;
    }
    return NULL;
}

TEST(threads_taking_turns_keep_one_or_two_resources_warm)
{
    open_pool();
    make_idle(8);
    run_threads(8, take_turns);
    CHECK(__builtin_popcount(numbers_used) <= 2);
}
