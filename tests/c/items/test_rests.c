/* A key that rests gets no new borrower, in a pool of items or any other with keys. */
#include "kit.h"
#include "paused_time.h"

ITEM_TEST(a_resting_item_gets_no_new_borrower_until_its_rest_is_over)
{
    options.max_shares = 2;
    open_items("ab");
    resource *held = take("a");
    rest("a", SECOND);
    CHECK_EQUAL(refusal_for("a", 0), ANYPOOL_TIMEOUT);
    release(held);
    pass_time(SECOND - 1);
    CHECK_TEXT(turns(3), "bbb");
    CHECK_EQUAL(stats().resting, 1);
    CHECK_EQUAL(stats_for("b").resting, 0);
    pass_time(1);
    CHECK_EQUAL(stats().resting, 0);
    CHECK_EQUAL(count_of('a', turns(4)), 2);
}

ITEM_TEST(a_waiter_is_served_as_the_first_rest_ends)
{
    open_items("ab");
    rest("a", 3 * SECOND);
    rest("b", 2 * SECOND);
    int64_t began = now_ms();
    CHECK_ITEM(take(NULL), "b");
    CHECK_EQUAL(now_ms() - began, 2 * SECOND);
    CHECK_ITEM(take(NULL), "a");
    CHECK_EQUAL(now_ms() - began, 3 * SECOND);
}

ITEM_TEST(a_rest_can_be_made_longer_but_not_shorter)
{
    open_items("a");
    rest("a", SECOND);
    rest("a", 5 * SECOND);
    rest("a", 2 * SECOND);
    rest("a", 0);
    CHECK_EQUAL(stats().resting, 1);
    int64_t began = now_ms();
    take(NULL);
    CHECK_EQUAL(now_ms() - began, 5 * SECOND);
}

ITEM_TEST(an_item_that_is_released_into_a_rest_is_not_handed_to_a_waiter)
{
    open_items("a");
    resource *held = take(NULL);
    caller waiter = {0};
    start(&waiter, PATIENCE);
    rest("a", SECOND);
    release(held);
    pass_time(SECOND - 1);
    CHECK(!waiter.done);
    CHECK_TEXT(got(&waiter), "a");
}

ITEM_TEST(nor_is_one_whose_rest_begins_while_it_is_being_created)
{
    use_create();
    open_items("ab");
    fake.create.hang_next = 1;
    caller waiter = {0};
    start(&waiter, PATIENCE);
    rest("a", HOUR);
    let_go(&fake.create);
    CHECK_TEXT(got(&waiter), "b");
}

ITEM_TEST(a_rest_follows_the_manual_clock)
{
    use_manual_clock();
    open_items("a");
    rest("a", SECOND);
    caller waiter = {0};
    start(&waiter, ANYPOOL_NEVER);
    pass_time(2 * SECOND);
    advance(SECOND - 1);
    settle();
    CHECK(!waiter.done);
    stop_time();
    advance(1);
    CHECK_TEXT(got(&waiter), "a");
}

ITEM_TEST(invalidate_and_refresh_end_rests_even_those_for_good)
{
    open_items("abc");
    stop_time();
    for (int round = 0; round < 2; round++) {
        rest("a", ANYPOOL_NEVER);
        rest("b", HOUR);
        rest("c", INT64_MAX - 1);
        caller waiter = {0};
        start(&waiter, ANYPOOL_NEVER);
        CHECK_OK((round ? anypool_refresh_keyed : anypool_invalidate_keyed)(pool, "b", 1));
        CHECK_TEXT(got(&waiter), "b");
        release_all(&waiter);
        CHECK_EQUAL(stats().resting, 2);
        CHECK_OK((round ? anypool_refresh : anypool_invalidate)(pool));
        CHECK_EQUAL(stats().resting, 0);
        release(take("a"));
    }
}

ITEM_TEST(a_timeout_comes_at_once_if_every_suitable_item_rests_past_it)
{
    open_items("abc");
    stop_time();
    rest("a", 90 * SECOND);
    rest("b", 45 * SECOND);
    caller hurried = {.among = "ab"};
    CHECK_EQUAL(call(&hurried, 30 * SECOND), ANYPOOL_TIMEOUT);
    CHECK_CONTAINS(hurried.error.message, "45");
    caller pair = {.count = 2};
    CHECK_EQUAL(call(&pair, 30 * SECOND), ANYPOOL_TIMEOUT);
    rest("c", ANYPOOL_NEVER);
    CHECK_EQUAL(refusal(ANYPOOL_DEFAULT), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(stats().timeouts, 3);
}

ITEM_TEST(it_also_comes_at_once_to_a_caller_that_is_waiting_already)
{
    open_items("a");
    take(NULL);
    caller hurried = {0};
    caller patient = {0};
    start(&hurried, SECOND);
    start(&patient, HOUR);
    stop_time();
    rest("a", MINUTE);
    CHECK_EQUAL(finish(&hurried), ANYPOOL_TIMEOUT);
    CHECK(!patient.done);
    CHECK_EQUAL(anypool_close(pool, 0), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(finish(&patient), ANYPOOL_CLOSED);
}

ITEM_TEST(a_caller_waits_if_one_suitable_item_is_only_busy)
{
    open_items("ab");
    rest("a", HOUR);
    resource *held = take(NULL);
    caller waiter = {0};
    start(&waiter, SECOND);
    release(held);
    CHECK_TEXT(got(&waiter), "b");
}

ITEM_TEST(a_bad_rest_is_refused_and_an_unknown_item_is_ignored)
{
    open_items("a");
    CHECK_EQUAL(anypool_rest(pool, "a", 1, -1, &error), ANYPOOL_INVALID_ARGUMENT);
    CHECK_CONTAINS(error.message, "span_ms");
    rest("x", HOUR);
    CHECK_EQUAL(stats().resting, 0);
    CHECK_TEXT(turns(2), "aa");
}

TEST(a_pool_without_keys_has_nothing_to_rest)
{
    open_pool();
    CHECK_EQUAL(anypool_rest(pool, "a", 1, SECOND, &error), ANYPOOL_INVALID_ARGUMENT);
    CHECK_CONTAINS(error.message, "no keys");
}

static void check_that_a_key_rests(const char *key, const char *other)
{
    release(acquire_for(key));
    release(acquire_for(key)); /* from the cache */
    rest(key, MINUTE);
    stop_time();
    CHECK_EQUAL(refusal_for(key, SECOND), ANYPOOL_TIMEOUT);
    CHECK_CONTAINS(error.message, "rest");
    borrower waiter;
    start_waiting_for(&waiter, key, HOUR);
    release(acquire_for(other));
    advance(MINUTE - 1);
    settle();
    CHECK(!waiter.done);
    CHECK_EQUAL(stats().resting, 1);
    advance(1);
    served(&waiter);
}

TEST(a_keyed_pools_key_rests_and_holds_up_no_other)
{
    open_keyed_pool_of(1);
    check_that_a_key_rests("a", "b");
}

TEST(also_with_weights)
{
    open_weighted_pool_of(5);
    check_that_a_key_rests("a3", "b4");
    rest("c2", SECOND);
    advance(SECOND);
    acquire_for("c2");
    CHECK_EQUAL(stats_for("c2").weight, 2);
}

TEST(a_resting_key_takes_no_further_share_and_its_release_is_not_cached)
{
    options.max_shares = 2;
    open_keyed_pool_of(2);
    resource *held = acquire_for("a");
    rest("a", MINUTE);
    CHECK_EQUAL(refusal_for("a", 0), ANYPOOL_TIMEOUT);
    release(held);
    CHECK_EQUAL(refusal_for("a", 0), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(fake.created, 1);
}

TEST(a_lease_from_the_cache_is_not_lent_again_after_a_rest)
{
    open_keyed_pool_of(2);
    release(acquire_for("a"));
    resource *held = acquire_for("a");
    rest("a", MINUTE);
    release(held);
    CHECK_EQUAL(refusal_for("a", 0), ANYPOOL_TIMEOUT);
}

TEST(a_key_with_no_resource_is_remembered_for_as_long_as_it_rests)
{
    open_keyed_pool_of(2);
    rest("a", 10 * HOUR);
    rest("b", ANYPOOL_NEVER);
    advance(9 * HOUR);
    evict();
    CHECK_EQUAL(refusal_for("a", SECOND), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(fake.create.calls, 0);
    advance(HOUR);
    acquire_for("a");
    CHECK_OK(anypool_invalidate_keyed(pool, "b", 1));
    acquire_for("b");
}
