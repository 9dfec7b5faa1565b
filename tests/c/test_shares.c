/* Resources with several borrowers, alone and with keys. */
#include "fixture.h"

static void open_shared(uint32_t max_size, int64_t max_shares)
{
    options.max_shares = max_shares;
    open_pool_of(max_size);
}

static void start_all(borrower *waiters, size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++) {
        start_waiting_for(&waiters[i], key, PATIENCE);
    }
}

/* --- Lending --- */

TEST(max_shares_must_be_more_than_zero_and_may_be_unlimited)
{
    options.max_shares = 0;
    CHECK_EQUAL(anypool_open(&factory, &options, &pool, &error), ANYPOOL_INVALID_ARGUMENT);
    CHECK_CONTAINS(error.message, "max_shares");
    open_shared(2, ANYPOOL_NEVER);
    for (int i = 0; i < 8; i++) {
        CHECK_EQUAL(acquire()->number, 0);
    }
}

TEST(a_resource_is_filled_before_another_is_made)
{
    open_shared(2, 3);
    for (int i = 0; i < 6; i++) {
        CHECK_EQUAL(acquire()->number, i / 3);
    }
    CHECK_EQUAL(refusal(0), ANYPOOL_TIMEOUT);
    CHECK_CONTAINS(error.message, "2 of 2 in use by 6 borrowers");
    CHECK_EQUAL(stats().in_use, 2);
    CHECK_EQUAL(stats().acquired, 6);
}

TEST(a_lent_resource_is_filled_before_an_idle_one_is_used)
{
    open_shared(2, 2);
    half_fill_two(NULL);
    release(&fake.resources[0]);
    CHECK_EQUAL(acquire()->number, 1);
    CHECK_EQUAL(stats().idle, 1);
}

TEST(one_creation_serves_as_many_waiters_as_can_share_it)
{
    options.max_waiters = 0;
    fake.create.hang_next = 1;
    open_shared(1, 3);
    borrower waiters[3];
    start_all(waiters, LENGTH(waiters), NULL);
    CHECK_EQUAL(refusal(PATIENCE), ANYPOOL_TOO_MANY_WAITERS);
    let_go(&fake.create);
    for (size_t i = 0; i < LENGTH(waiters); i++) {
        served(&waiters[i]);
    }
    CHECK_EQUAL(fake.created, 1);
}

TEST(a_stuck_creation_does_not_hold_up_those_who_would_have_shared_it)
{
    fake.create.hang_next = 1;
    open_shared(2, 3);
    borrower first;
    start_waiting(&first, ANYPOOL_NEVER);
    resource *held = acquire();
    CHECK(served(&first) == held);
    CHECK_EQUAL(fake.create.hanging, 1);
}

TEST(a_share_that_comes_free_goes_to_the_oldest_waiter)
{
    open_shared(1, 2);
    resource *held = acquire();
    acquire();
    borrower waiters[2];
    start_all(waiters, LENGTH(waiters), NULL);
    for (size_t i = 0; i < LENGTH(waiters); i++) {
        CHECK_EQUAL(stats().waiting, LENGTH(waiters) - i);
        release(held);
        CHECK(served(&waiters[i]) == held);
    }
}

TEST(joining_skips_the_check_that_an_idle_resource_gets)
{
    options.validate_after_ms = 0;
    open_shared(1, 2);
    resource *held = acquire();
    advance(HOUR);
    CHECK_EQUAL(acquire()->checks, 0);
    release(held);
    release(held);
    CHECK_EQUAL(acquire()->checks, 1);
}

TEST(a_second_release_is_caught_and_ends_nobody_elses_lease)
{
    open_shared(1, 2);
    resource *held = acquire();
    anypool_lease ended;
    CHECK_OK(anypool_acquire(pool, 0, &ended, NULL));
    CHECK_OK(anypool_release(pool, ended));
    for (int attempt = 0; attempt < 2; attempt++) {
        CHECK_EQUAL(anypool_release(pool, ended), ANYPOOL_STALE_LEASE);
        CHECK_EQUAL(anypool_discard(pool, ended), ANYPOOL_STALE_LEASE);
        CHECK(held->lent == 2 || acquire() == held);
    }
    CHECK_EQUAL(refusal(0), ANYPOOL_TIMEOUT);
}

TEST(each_lease_has_an_age_of_its_own)
{
    options.leak_timeout_ms = MINUTE;
    open_shared(1, 2);
    acquire();
    advance(MINUTE);
    acquire();
    evict();
    CHECK_EQUAL(stats().leaks, 1);
}

/* --- The last borrower --- */

TEST(only_the_last_borrower_resets_and_leaves_it_idle)
{
    open_shared(1, 2);
    resource *held = acquire();
    acquire();
    release(held);
    advance(8 * HOUR);
    evict();
    CHECK(fake.reset.calls == 0 && stats().in_use == 1);
    release(held);
    evict();
    CHECK(fake.reset.calls == 1 && stats().idle == 1);
}

static void *release_on_thread(void *held)
{
    release(held);
    return NULL;
}

TEST(nobody_joins_during_the_reset)
{
    open_shared(1, 2);
    resource *held = acquire();
    fake.reset.hang_next = 1;
    pthread_t releaser = start_thread(release_on_thread, held);
    EVENTUALLY(fake.reset.hanging);
    CHECK_EQUAL(refusal(0), ANYPOOL_TIMEOUT);
    let_go(&fake.reset);
    join_thread(releaser);
    CHECK(acquire() == held);
}

TEST(of_two_last_borrowers_leaving_at_once_one_resets)
{
    open_shared(1, 2);
    for (int round = 1; round <= 200; round++) {
        resource *held = acquire();
        acquire();
        pthread_t other = start_thread(release_on_thread, held);
        release(held);
        join_thread(other);
        CHECK_EQUAL(fake.reset.calls, round);
    }
}

TEST(a_failed_reset_destroys_it)
{
    open_shared(1, 2);
    fake.reset.fail_next = 1;
    release(acquire());
    CHECK_EQUAL(acquire()->number, 1);
    CHECK_EQUAL(stats().destroyed_by[ANYPOOL_REASON_INVALID], 1);
}

TEST(close_waits_for_the_last_borrower)
{
    open_shared(1, 2);
    resource *held = acquire();
    acquire();
    CHECK_EQUAL(anypool_close(pool, 0), ANYPOOL_TIMEOUT);
    release(held);
    CHECK_EQUAL(anypool_close(pool, 0), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(stats().in_use, 1);
}

TEST(free_leaves_a_shared_resource_to_its_borrowers)
{
    open_shared(1, 2);
    acquire();
    acquire();
    free_pool();
    EVENTUALLY(fake.disposed == 1);
    CHECK_EQUAL(fake.destroyed, 0);
}

/* --- Retirement --- */

static resource *open_with_two_of_three_shares_taken(void)
{
    open_shared(2, 3);
    acquire();
    return acquire();
}

static void check_drains(resource *retired, anypool_reason reason)
{
    CHECK(acquire() != retired);
    while (retired->lent) {
        CHECK_EQUAL(stats().in_use, 2);
        release(retired);
    }
    EVENTUALLY(stats().destroyed_by[reason] == 1);
    CHECK(retired->destroyed);
}

TEST(an_invalidated_resource_drains)
{
    resource *held = open_with_two_of_three_shares_taken();
    CHECK_OK(anypool_invalidate(pool));
    check_drains(held, ANYPOOL_REASON_INVALIDATED);
}

TEST(a_resource_past_its_lifetime_drains)
{
    options.max_lifetime_ms = MINUTE;
    resource *held = open_with_two_of_three_shares_taken();
    advance(MINUTE);
    check_drains(held, ANYPOOL_REASON_LIFETIME);
}

TEST(a_resource_at_max_uses_drains)
{
    options.max_uses = 2;
    check_drains(open_with_two_of_three_shares_taken(), ANYPOOL_REASON_USES);
}

TEST(a_discarded_resource_drains_and_is_not_reset)
{
    resource *held = open_with_two_of_three_shares_taken();
    discard(held);
    check_drains(held, ANYPOOL_REASON_DISCARDED);
    CHECK_EQUAL(fake.reset.calls, 0);
}

TEST(a_resource_beyond_a_lowered_cap_drains)
{
    open_shared(2, 2);
    half_fill_two(NULL);
    CHECK_OK(anypool_resize(pool, 0, 1, NULL));
    CHECK_EQUAL(acquire()->number, 0);
    CHECK_EQUAL(refusal(0), ANYPOOL_TIMEOUT);
    release(&fake.resources[1]);
    EVENTUALLY(stats().destroyed_by[ANYPOOL_REASON_SURPLUS] == 1);
}

TEST(a_resource_within_a_lowered_cap_stays_even_if_it_comes_back_first)
{
    open_shared(2, 2);
    half_fill_two(NULL);
    CHECK_OK(anypool_resize(pool, 0, 1, NULL));
    release(&fake.resources[0]);
    release(&fake.resources[1]);
    evict();
    CHECK_EQUAL(stats().idle, 1);
}

/* --- With keys --- */

TEST(only_borrowers_of_one_key_share_and_max_per_key_counts_resources)
{
    use_keys();
    options.max_per_key = 1;
    open_shared(8, 2);
    resource *first = acquire_for("a");
    CHECK(acquire_for("b") != first);
    CHECK(acquire_for("a") == first);
    CHECK_EQUAL(refusal_for("a", 0), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(stats().size, 2);
}

TEST(invalidating_a_key_drains_its_resources_alone)
{
    use_keys();
    open_shared(8, 2);
    resource *retired = acquire_for("a");
    resource *kept = acquire_for("b");
    CHECK_OK(anypool_invalidate_keyed(pool, "a", 1));
    CHECK(acquire_for("b") == kept);
    CHECK(acquire_for("a") != retired);
}

/* Leaves the one resource giving way for 'other', with 'own' held up behind that. */
static resource *open_with_one_making_way(borrower *other, borrower *own)
{
    use_keys();
    open_shared(1, 2);
    resource *held = acquire_for("a");
    start_waiting_for(other, "b", PATIENCE);
    start_waiting_for(own, "a", PATIENCE);
    return held;
}

static void give_up(borrower *waiter)
{
    cancel_thread(waiter->thread);
    join_thread(waiter->thread);
}

TEST(a_resource_that_would_never_be_free_makes_way_for_another_keys_older_waiter)
{
    borrower other;
    borrower own;
    resource *held = open_with_one_making_way(&other, &own);
    CHECK_EQUAL(stats().waiting, 2);
    release(held);
    release(served(&other));
    CHECK_EQUAL(served(&own)->number, 2);
}

TEST(a_resource_stops_making_way_when_the_other_keys_waiter_leaves)
{
    NEEDS(CANCELLATION);
    borrower other;
    borrower own;
    resource *held = open_with_one_making_way(&other, &own);
    give_up(&other);
    CHECK_EQUAL(stats().waiting, 0);
    CHECK(served(&own) == held);
}

TEST(a_resource_invalidated_while_it_makes_way_stays_retired)
{
    NEEDS(CANCELLATION);
    borrower other;
    borrower own;
    resource *held = open_with_one_making_way(&other, &own);
    CHECK_OK(anypool_invalidate(pool));
    give_up(&other);
    CHECK_EQUAL(stats().waiting, 1);
    release(held);
    CHECK(served(&own) != held);
    CHECK_EQUAL(stats().destroyed_by[ANYPOOL_REASON_INVALIDATED], 1);
}

TEST(nobody_joins_during_the_reset_of_a_resource_that_was_making_way)
{
    NEEDS(CANCELLATION);
    borrower other;
    borrower own;
    resource *held = open_with_one_making_way(&other, &own);
    fake.reset.hang_next = 1;
    pthread_t releaser = start_thread(release_on_thread, held);
    EVENTUALLY(fake.reset.hanging);
    give_up(&other);
    CHECK_EQUAL(stats().waiting, 1);
    let_go(&fake.reset);
    join_thread(releaser);
    CHECK(served(&own) == held);
}

TEST(a_place_on_its_way_to_one_key_lets_no_waiter_of_another_past_max_waiters)
{
    use_keys();
    options.max_waiters = 0;
    open_shared(1, 4);
    release(acquire_for("a"));
    fake.destroy.hang_next = 1;
    borrower first;
    start_waiting_for(&first, "b", PATIENCE);
    CHECK_EQUAL(refusal_for("c", 100), ANYPOOL_TOO_MANY_WAITERS);
    let_go(&fake.destroy);
    served(&first);
}

TEST(a_lowered_max_size_retires_an_idle_resource_although_another_is_still_draining)
{
    options.max_shares = 2;
    open_pool_of(2);
    for (int count = 0; count < 3; count++) {
        acquire();
    }
    CHECK_OK(anypool_resize(pool, 0, 1, NULL));
    CHECK_OK(anypool_resize(pool, 3, 3, NULL));
    EVENTUALLY(stats().idle == 1);
    CHECK_OK(anypool_resize(pool, 0, 2, NULL));
    CHECK_EQUAL(stats().idle, 0);
}
