/* A resource that is in demand keeps serving its own key for a while. */
#include "fixture.h"
#include "paused_time.h"

/* Leaves a caller of another key waiting ahead of one of this key, and then releases. */
static void contest(resource *held, borrower *other, borrower *own)
{
    start_waiting_for(other, "b1", PATIENCE);
    start_waiting_for(own, "a1", PATIENCE);
    release(held);
}

static void check_tenure_of_a_minute(void)
{
    resource *held = acquire_for("a1");
    borrower other;
    borrower own;
    advance(MINUTE - 1);
    contest(held, &other, &own);
    CHECK(served(&own) == held);
    start_waiting_for(&own, "a1", PATIENCE);
    advance(1);
    release(held);
    release(served(&other));
    CHECK(served(&own) != held);
}

TEST(it_serves_its_own_key_until_its_tenure_is_over)
{
    options.tenure_ms = MINUTE;
    open_keyed_pool_of(1);
    check_tenure_of_a_minute();
}

TEST(it_does_so_with_weights)
{
    options.tenure_ms = MINUTE;
    open_weighted_pool_of(1);
    check_tenure_of_a_minute();
}

TEST(it_does_so_when_every_lease_needs_a_check)
{
    options.tenure_ms = MINUTE;
    options.validate_after_ms = 0;
    open_weighted_pool_of(1);
    check_tenure_of_a_minute();
}

TEST(a_shared_resource_takes_borrowers_until_its_tenure_is_over)
{
    options.tenure_ms = MINUTE;
    options.max_shares = 4;
    open_keyed_pool_of(1);
    resource *held = acquire_for("a");
    borrower other;
    start_waiting_for(&other, "b", PATIENCE);
    CHECK(acquire_for("a") == held);
    advance(MINUTE);
    CHECK_EQUAL(refusal_for("a", 0), ANYPOOL_TIMEOUT);
    release(held);
    release(held);
    served(&other);
}

static void take_300_ms(void)
{
    sleep_us(300000);
}

static void open_with_a_slow_first_create(int64_t tenure_ms)
{
    options.tenure_ms = tenure_ms;
    fake.create.hook = take_300_ms;
    open_keyed_pool_of(1);
    release(acquire_for("a1"));
    fake.create.hook = NULL;
}

TEST(one_that_was_lent_only_once_gives_way_at_once)
{
    open_with_a_slow_first_create(HOUR);
    CHECK_EQUAL(refusal_for("b1", 0), ANYPOOL_TIMEOUT);
    EVENTUALLY(fake.destroyed == 1);
}

TEST(one_that_was_lent_again_stays_for_as_long_as_its_create_took)
{
    open_with_a_slow_first_create(HOUR);
    resource *held = acquire_for("a1");
    int64_t released_at = now_ms();
    release(held);
    borrower other;
    start_waiting_for(&other, "b1", PATIENCE);
    served(&other);
    CHECK_EQUAL(now_ms() - released_at, 300);
}

TEST(an_automatic_tenure_is_at_most_a_quarter_of_acquire_timeout)
{
    options.acquire_timeout_ms = 4;
    open_with_a_slow_first_create(ANYPOOL_AUTO);
    resource *held = acquire_for("a1");
    pass_time(1);
    borrower other;
    borrower own;
    contest(held, &other, &own);
    release(served(&other));
    CHECK(served(&own) != held);
}

TEST(an_automatic_tenure_lasts_for_several_creates)
{
    open_with_a_slow_first_create(ANYPOOL_AUTO);
    resource *held = acquire_for("a1");
    borrower other;
    borrower own;
    contest(held, &other, &own);
    CHECK(served(&own) == held);
    discard(held);
    served(&other);
}

TEST(with_a_tenure_a_keys_waiters_do_not_take_every_place)
{
    options.tenure_ms = MINUTE;
    open_keyed_pool_of(2);
    release(acquire_for("a"));
    release(acquire_for("b"));
    fake.create.hang_next = 1;
    borrower waiters[2];
    start_waiting_for(&waiters[0], "c", PATIENCE);
    start_waiting_for(&waiters[1], "c", PATIENCE);
    EVENTUALLY(fake.create.hanging);
    CHECK_EQUAL(stats().idle, 1);
    let_go(&fake.create);
    release(served(&waiters[0]));
    served(&waiters[1]);
}
