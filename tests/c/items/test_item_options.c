/* Items together with each other option. */
#include <unistd.h>

#include "kit.h"
#include "paused_time.h"

static void check_refused(const char *complaint)
{
    int disposed = fake.disposed;
    CHECK_EQUAL(try_open_items("ab"), ANYPOOL_INVALID_ARGUMENT);
    CHECK_CONTAINS(error.message, complaint);
    CHECK(!pool);
    CHECK_EQUAL(fake.disposed, disposed + 1);
}

ITEM_TEST(what_makes_no_sense_for_items_is_refused_by_name)
{
    options.max_per_key = ((anypool_options)ANYPOOL_OPTIONS_INIT).max_per_key;
    check_refused("ANYPOOL_ITEM_OPTIONS_INIT");
    options.max_per_key = 2;
    check_refused("max_per_key");
    options.max_per_key = ANYPOOL_DEFAULT;
    factory.destroy = fake_factory().destroy;
    check_refused("factory.destroy");
    factory.create = fake_factory().create;
    check_refused("not factory.create");
}

ITEM_TEST(a_key_that_is_given_twice_fails_the_open)
{
    CHECK_EQUAL(try_open_items("aba"), ANYPOOL_INVALID_ARGUMENT);
    CHECK(!pool);
    CHECK_EQUAL(fake.disposed, 1);
}

ITEM_TEST(each_item_has_eight_resources_unless_it_has_limits_of_its_own)
{
    use_create();
    open_items("abc");
    CHECK_OK(anypool_set_key_limits(pool, "c", 1, 0, 2, NULL));
    CHECK_EQUAL(anypool_set_key_limits(pool, "x", 1, 0, 2, NULL), ANYPOOL_INVALID_ARGUMENT);
    for (int i = 0; i < 18; i++) {
        take(NULL);
    }
    CHECK_EQUAL(refusal(SECOND), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(stats_for("a").in_use, 8);
    CHECK_EQUAL(stats_for("c").in_use, 2);
    caller waiter = {0};
    start(&waiter, PATIENCE);
    CHECK_OK(anypool_set_key_limits(pool, "c", 1, 0, 3, NULL));
    CHECK_TEXT(got(&waiter), "c");
}

ITEM_TEST(no_limit_of_its_own_lends_an_item_twice)
{
    open_items("a");
    CHECK_EQUAL(anypool_set_key_limits(pool, "a", 1, 0, 2, NULL), ANYPOOL_INVALID_ARGUMENT);
    take(NULL);
    CHECK_EQUAL(refusal(SECOND), ANYPOOL_TIMEOUT);
}

ITEM_TEST(nor_do_spares_or_successors)
{
    options.spares = 2;
    options.max_uses = 2;
    options.max_surge = 2;
    check_refused("max_surge");
    options.max_surge = 0;
    open_items("a");
    CHECK_TEXT(turns(5), "aaaaa");
    take(NULL);
    CHECK_OK(anypool_refresh(pool));
    CHECK_EQUAL(refusal(SECOND), ANYPOOL_TIMEOUT);
}

ITEM_TEST(an_item_is_lent_to_max_shares_borrowers_even_after_one_discards_it)
{
    options.max_shares = 3;
    open_items("a");
    resource *held = take(NULL);
    take(NULL);
    take(NULL);
    CHECK_EQUAL(refusal(SECOND), ANYPOOL_TIMEOUT);
    discard(held);
    CHECK_OK(call(&(caller){0}, 0));
    CHECK_EQUAL(refusal(SECOND), ANYPOOL_TIMEOUT);
}

ITEM_TEST(callers_share_the_resource_that_is_being_created)
{
    use_create();
    options.max_shares = 3;
    options.max_per_key = 1;
    open_items("a");
    fake.create.hang_next = 1;
    caller waiters[3] = {0};
    for (size_t i = 0; i < LENGTH(waiters); i++) {
        start(&waiters[i], PATIENCE);
    }
    let_go(&fake.create);
    for (size_t i = 0; i < LENGTH(waiters); i++) {
        CHECK_TEXT(got(&waiters[i]), "a");
    }
}

ITEM_TEST(min_idle_is_for_each_item_and_follows_the_list)
{
    use_create();
    use_manual_clock();
    options.min_idle = 2;
    open_items("ab");
    CHECK_OK(anypool_wait_ready(pool, PATIENCE, NULL));
    CHECK_EQUAL(stats().idle, 4);
    CHECK_OK(set_items("bcd"));
    CHECK_OK(anypool_wait_ready(pool, PATIENCE, NULL));
    advance(HOUR);
    evict();
    CHECK_EQUAL(stats().idle, 6);
    CHECK_EQUAL(stats_for("d").idle, 2);
    CHECK_EQUAL(anypool_resize(pool, 3, 100, &error), ANYPOOL_INVALID_ARGUMENT);
    CHECK_CONTAINS(error.message, "set_key_limits");
    CHECK_OK(anypool_resize(pool, 0, 100, NULL));
    CHECK_EQUAL(stats_for("d").min_idle, 2);
}

ITEM_TEST(floors_that_cannot_all_fit_are_refused)
{
    use_create();
    options.min_idle = 2;
    options.max_size = 3;
    check_refused("min_idle");
    options.max_size = 4;
    open_items("ab");
    CHECK_EQUAL(set_items("abc"), ANYPOOL_INVALID_ARGUMENT);
    CHECK_OK(set_items("cd"));
    CHECK_ITEM(take("d"), "d");
}

ITEM_TEST(max_size_limits_all_the_items_together)
{
    options.max_size = 2;
    open_items("abc");
    resource *held = take("a");
    take("b");
    caller waiter = {.among = "c"};
    start(&waiter, PATIENCE);
    CHECK(!waiter.done);
    release(held);
    CHECK_TEXT(got(&waiter), "c");
}

ITEM_TEST(in_a_full_pool_an_idle_resource_is_used_and_not_replaced)
{
    use_create();
    options.max_size = 2;
    open_items("abcd");
    turns(20);
    CHECK_EQUAL(fake.created, 2);
    CHECK_ITEM(take("d"), "d");
    CHECK_EQUAL(fake.peak_open, 2);
}

ITEM_TEST(in_a_full_pool_a_waiter_takes_whichever_resource_comes_back)
{
    use_create();
    options.max_size = 1;
    open_items("abc");
    resource *held = take("b");
    caller waiter = {0};
    start(&waiter, PATIENCE);
    release(held);
    CHECK_TEXT(got(&waiter), "b");
}

ITEM_TEST(items_keep_within_a_budget)
{
    use_create();
    factory.weigh = fake_weigh;
    options.max_weight = 10;
    options.tenure_ms = 0;
    const anypool_item items[] = {{"a6", 2, NULL}, {"b6", 2, NULL}, {"c3", 2, NULL}};
    CHECK_OK(anypool_open_items(items, 3, &factory, &options, &pool, NULL));
    resource *held = acquire();
    CHECK_ITEM(held, "a6");
    CHECK_ITEM(acquire(), "c3");
    CHECK_EQUAL(refusal(SECOND), ANYPOOL_TIMEOUT);
    release(held);
    acquire_for("b6");
    CHECK_EQUAL(stats().weight, 9);
    CHECK_EQUAL(set_items("x"), ANYPOOL_INVALID_ARGUMENT);
    CHECK_EQUAL(error.code, FAKE_CODE);
    CHECK_EQUAL(anypool_set_items(pool, &(anypool_item){"d11", 3, NULL}, 1, &error),
                ANYPOOL_INVALID_ARGUMENT);
    CHECK_CONTAINS(error.message, "max_weight");
}

ITEM_TEST(inline_callbacks_run_on_the_caller_which_moves_on_if_one_fails)
{
    use_create();
    use_validate();
    options.inline_callbacks = ALL_INLINE;
    options.validate_after_ms = 0;
    fake.failing_key = "a";
    open_items("abc");
    resource *held = take(NULL);
    CHECK_ITEM(held, "b");
    CHECK_EQUAL(held->maker, gettid());
    release(held);
    discard(take("b"));
    CHECK_EQUAL(fake.validate.thread, gettid());
    CHECK_EQUAL(fake.destroy.thread, gettid());
    caller pair = {.count = 2, .among = "bc"};
    CHECK_OK(call(&pair, PATIENCE));
}

ITEM_TEST(max_waiters_counts_the_waiters_for_all_items)
{
    options.max_waiters = 1;
    open_items("abc");
    resource *held = take("a");
    take("b");
    caller waiter = {.among = "a"};
    start(&waiter, PATIENCE);
    CHECK_EQUAL(refusal_for("b", PATIENCE), ANYPOOL_TOO_MANY_WAITERS);
    CHECK_EQUAL(call(&(caller){.count = 2}, PATIENCE), ANYPOOL_TOO_MANY_WAITERS);
    CHECK_ITEM(take(NULL), "c");
    release(held);
    CHECK_TEXT(got(&waiter), "a");
    CHECK_EQUAL(stats().rejected, 2);
}

ITEM_TEST(with_max_waiters_of_zero_a_caller_still_waits_for_a_create)
{
    use_create();
    options.max_waiters = 0;
    options.max_per_key = 1;
    open_items("abc");
    take(NULL);
    CHECK_OK(call(&(caller){.count = 2}, PATIENCE));
    CHECK_EQUAL(refusal(PATIENCE), ANYPOOL_TOO_MANY_WAITERS);
}

ITEM_TEST(a_timeout_of_zero_takes_what_is_ready_or_else_sets_a_create_going)
{
    use_create();
    open_items("abc");
    CHECK_EQUAL(refusal(0), ANYPOOL_TIMEOUT);
    settle();
    for (int i = 0; i < 3; i++) {
        caller hurried = {0};
        CHECK_OK(call(&hurried, 0));
        release_all(&hurried);
    }
}

ITEM_TEST(a_lease_that_is_held_too_long_is_reported_with_its_key)
{
    use_manual_clock();
    options.leak_timeout_ms = SECOND;
    open_items("ab");
    take("b");
    advance(2 * SECOND);
    evict();
    CHECK_TEXT(first_event(ANYPOOL_EVENT_LEAK)->key, "b");
}

ITEM_TEST(a_waiter_moves_on_if_a_lowered_budget_has_no_room_for_its_item)
{
    use_create();
    factory.weigh = fake_weigh;
    options.max_weight = 10;
    const anypool_item items[] = {{"a6", 2, NULL}, {"b3", 2, NULL}};
    CHECK_OK(anypool_open_items(items, 2, &factory, &options, &pool, NULL));
    fake.create.hang_next = 1;
    caller waiter = {0};
    start(&waiter, PATIENCE);
    CHECK_OK(anypool_set_max_weight(pool, 5, NULL));
    let_go(&fake.create);
    CHECK_TEXT(got(&waiter), "b");
    stop_time();
    CHECK_EQUAL(refusal_for("a6", PATIENCE), ANYPOOL_NO_ROOM);
    CHECK_OK(anypool_set_items(pool, items, 2, NULL));
}

ITEM_TEST(a_caller_is_told_at_once_if_other_items_floors_leave_it_no_room)
{
    use_create();
    options.max_size = 2;
    open_items("ab");
    CHECK_OK(anypool_set_key_limits(pool, "a", 1, 2, 2, NULL));
    stop_time();
    CHECK_EQUAL(refusal_for("b", PATIENCE), ANYPOOL_NO_ROOM);
    CHECK_EQUAL(call(&(caller){.count = 2}, PATIENCE), ANYPOOL_NO_ROOM);
    CHECK_ITEM(take_preferring("b"), "a");
}
