/* Which item a caller gets, who waits for whom, and how the list changes. */
#include <string.h>

#include "kit.h"
#include "paused_time.h"

ITEM_TEST(items_need_no_factory_and_no_options)
{
    int numbers[20];
    anypool_item items[LENGTH(numbers)];
    for (size_t i = 0; i < LENGTH(items); i++) {
        numbers[i] = (int)i;
        items[i] = (anypool_item){&numbers[i], sizeof(int), &numbers[i]};
    }
    anypool *own;
    CHECK_OK(anypool_open_items(items, LENGTH(items), NULL, NULL, &own, NULL));
    anypool_lease leases[LENGTH(items)];
    for (size_t i = 0; i < LENGTH(items); i++) {
        CHECK_OK(anypool_acquire(own, 0, &leases[i], NULL));
        CHECK(leases[i].resource == &numbers[i]);
    }
    CHECK_EQUAL(anypool_acquire(own, 0, &(anypool_lease){0}, NULL), ANYPOOL_TIMEOUT);
    for (size_t i = 0; i < LENGTH(items); i++) {
        CHECK_OK(anypool_release(own, leases[i]));
    }
    CHECK_OK(anypool_close(own, 0));
    anypool_free(own);
}

ITEM_TEST(equal_items_take_turns)
{
    open_items("abc");
    CHECK_TEXT(turns(7), "abcabca");
}

ITEM_TEST(they_also_take_turns_if_their_resources_must_be_created)
{
    use_create();
    open_items("abc");
    CHECK_TEXT(turns(7), "abcabca");
    CHECK_EQUAL(fake.created, 3);
}

ITEM_TEST(the_item_with_fewest_borrowers_goes_first)
{
    options.max_shares = 4;
    open_items("abc");
    take("a");
    take("a");
    take("c");
    CHECK_TEXT(turns(3), "bbb");
    take("b");
    CHECK_EQUAL(count_of('b', turns(4)), 2);
    CHECK_EQUAL(count_of('c', turns(4)), 2);
}

ITEM_TEST(without_spread_the_first_in_the_list_that_has_room_goes_first)
{
    options.spread = false;
    options.max_shares = 2;
    open_items("cab");
    CHECK_TEXT(turns(3), "ccc");
    resource *primary = take(NULL);
    CHECK_ITEM(take(NULL), "c");
    CHECK_TEXT(turns(2), "aa");
    release(primary);
    CHECK_TEXT(turns(2), "cc");
    CHECK_OK(set_items("bca"));
    CHECK_TEXT(turns(2), "bb");
    CHECK_ITEM(take("ac"), "c");
}

ITEM_TEST(among_and_avoid_narrow_the_choice_and_ignore_unknown_keys)
{
    open_items("abcd");
    CHECK_ITEM(take("xcc"), "c");
    caller narrow = {.among = "bcd", .avoid = "by"};
    CHECK_OK(call(&narrow, 0));
    CHECK_TEXT(narrow.got, "d");
    CHECK_EQUAL(call(&narrow, 10), ANYPOOL_TIMEOUT);
    caller wide = {.avoid = "a"};
    CHECK_OK(call(&wide, 0));
    CHECK_TEXT(wide.got, "b");
}

ITEM_TEST(a_key_asks_for_that_one_item)
{
    open_items("abc");
    acquire_for("b");
    CHECK_EQUAL(refusal_for("b", 10), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(refusal_for("x", PATIENCE), ANYPOOL_INVALID_ARGUMENT);
}

ITEM_TEST(a_request_that_the_items_can_never_meet_is_refused_at_once)
{
    open_items("ab");
    stop_time();
    caller hopeless[] = {{.among = "xy"},
                         {.among = ""},
                         {.avoid = "ba"},
                         {.among = "a", .avoid = "a"},
                         {.count = 3},
                         {.count = 2, .among = "aax"},
                         {.count = 2, .avoid = "b"}};
    for (size_t i = 0; i < LENGTH(hopeless); i++) {
        CHECK_EQUAL(call(&hopeless[i], PATIENCE), ANYPOOL_INVALID_ARGUMENT);
        CHECK_CONTAINS(hopeless[i].error.message, "item");
    }
    CHECK_TEXT(turns(2), "ab");
}

ITEM_TEST(a_preferred_item_is_taken_only_if_it_is_healthy_and_has_room)
{
    options.max_shares = 2;
    open_items("abcd");
    stop_time();
    CHECK_ITEM(take_preferring("c"), "c");
    CHECK_ITEM(take_preferring("c"), "c");
    rest("d", HOUR);
    discard(take("b"));
    for (const char *key = "cdbx"; *key; key++) {
        resource *held = take_preferring((char[]){*key, '\0'});
        CHECK_ITEM(held, "a");
        release(held);
    }
}

ITEM_TEST(a_preference_does_not_widen_among_or_make_a_waiter_choosy)
{
    open_items("ab");
    caller first = {.among = "b", .prefer = "a"};
    CHECK_OK(call(&first, 0));
    CHECK_TEXT(first.got, "b");
    take("a");
    caller second = {.prefer = "a"};
    start(&second, PATIENCE);
    release_all(&first);
    CHECK_TEXT(got(&second), "b");
}

ITEM_TEST(a_waiter_holds_up_nobody_whom_another_item_could_serve)
{
    open_items("abc");
    resource *a = take("a");
    resource *b = take("b");
    stop_time();
    caller for_a = {.among = "a"};
    caller for_any = {0};
    start(&for_a, PATIENCE);
    CHECK_ITEM(take(NULL), "c");
    start(&for_any, PATIENCE);
    release(b);
    CHECK_TEXT(got(&for_any), "b");
    CHECK(!for_a.done);
    release(a);
    CHECK_TEXT(got(&for_a), "a");
}

ITEM_TEST(an_item_goes_to_the_first_in_line_that_it_suits)
{
    open_items("ab");
    resource *held = take("a");
    take("b");
    caller line[] = {{.among = "a"}, {0}, {.avoid = "b"}, {.head_start_ms = HOUR}, {.among = "ab"}};
    for (size_t i = 0; i < LENGTH(line); i++) {
        start(&line[i], PATIENCE);
        pass_time(5);
    }
    const int order[] = {3, 0, 1, 2, 4};
    for (size_t i = 0; i < LENGTH(order); i++) {
        release(held);
        CHECK_EQUAL(refusal(0), ANYPOOL_TIMEOUT);
        CHECK_TEXT(got(&line[order[i]]), "a");
    }
}

ITEM_TEST(nothing_loses_an_item_that_the_pool_did_not_make)
{
    use_validate();
    use_manual_clock();
    open_items("a");
    discard(take(NULL));
    fake.reset.fail_next = 1;
    release(take(NULL));
    fake.validate.fail_next = 2;
    advance(SECOND);
    release(take(NULL));
    CHECK_OK(anypool_invalidate(pool));
    release(take(NULL));
    CHECK_OK(anypool_refresh(pool));
    advance(100 * HOUR);
    evict();
    CHECK(take(NULL) == &fake.resources[0]);
    CHECK_EQUAL(refusal(SECOND), ANYPOOL_TIMEOUT);
}

ITEM_TEST(an_item_that_is_invalidated_while_lent_gets_no_second_borrower)
{
    open_items("a");
    resource *held = take(NULL);
    CHECK_OK(anypool_invalidate(pool));
    CHECK_OK(anypool_refresh(pool));
    CHECK_EQUAL(refusal(SECOND), ANYPOOL_TIMEOUT);
    release(held);
    CHECK(take(NULL) == held);
}

ITEM_TEST(keys_that_stay_in_the_list_keep_their_state)
{
    open_items("abcd");
    rest("a", HOUR);
    discard(take("b"));
    take("c");
    CHECK_OK(set_items("ecba"));
    CHECK_EQUAL(stats_for("a").resting, 1);
    CHECK_EQUAL(stats_for("b").failing, 1);
    CHECK_EQUAL(stats_for("c").in_use, 1);
    CHECK_TEXT(turns(3), "eee");
}

ITEM_TEST(a_key_that_goes_gets_no_new_borrower_and_leaves_the_counts)
{
    options.max_shares = 2;
    open_items("abcd");
    resource *held = take("a");
    rest("b", HOUR);
    discard(take("c"));
    CHECK_OK(set_items("d"));
    CHECK_TEXT(turns(3), "ddd");
    CHECK_EQUAL(stats().resting + stats().failing, 0);
    CHECK_EQUAL(stats_for("a").size, 1);
    discard(held);
    CHECK_EQUAL(stats_for("a").size, 0);
    CHECK_EQUAL(stats().failing, 0);
}

ITEM_TEST(the_resources_of_a_key_that_goes_are_destroyed)
{
    use_create();
    open_items("ab");
    resource *held = take("a");
    release(take("a"));
    CHECK_OK(set_items("b"));
    EVENTUALLY(fake.destroyed == 1);
    release(held);
    EVENTUALLY(fake.destroyed == 2);
}

ITEM_TEST(a_key_that_comes_back_while_it_is_lent_still_has_one_borrower)
{
    open_items("a");
    resource *held = take(NULL);
    CHECK_OK(set_items(""));
    CHECK_OK(set_items("a"));
    caller next = {0};
    start(&next, PATIENCE);
    CHECK(!next.done);
    release(held);
    CHECK_TEXT(got(&next), "a");
}

ITEM_TEST(callers_wait_while_the_list_is_empty)
{
    open_items("");
    CHECK_EQUAL(refusal(10), ANYPOOL_TIMEOUT);
    CHECK_CONTAINS(error.message, "no items");
    caller waiter = {0};
    start(&waiter, PATIENCE);
    stop_time();
    CHECK_OK(set_items("a"));
    CHECK_TEXT(got(&waiter), "a");
}

ITEM_TEST(a_waiter_whose_items_all_go_is_told_at_once)
{
    open_items("ab");
    take("a");
    caller waiter = {.among = "a"};
    start(&waiter, PATIENCE);
    stop_time();
    CHECK_OK(set_items("b"));
    CHECK_EQUAL(finish(&waiter), ANYPOOL_INVALID_ARGUMENT);
}

ITEM_TEST(a_waiter_takes_a_new_item_that_it_named)
{
    open_items("a");
    take("a");
    caller waiter = {.among = "ab"};
    start(&waiter, PATIENCE);
    CHECK_OK(set_items("acb"));
    CHECK_TEXT(got(&waiter), "b");
}

ITEM_TEST(a_caller_moves_on_if_the_item_that_is_being_created_for_it_goes)
{
    use_create();
    open_items("ab");
    fake.create.hang_next = 1;
    caller waiter = {0};
    start(&waiter, PATIENCE);
    stop_time();
    CHECK_OK(set_items("b"));
    CHECK_TEXT(got(&waiter), "b");
}

ITEM_TEST(a_key_whose_item_changes_lends_the_new_one_next)
{
    factory.reset = NULL;
    options.max_shares = 2;
    open_items("a");
    resource *old = take(NULL);
    int other;
    CHECK_OK(anypool_set_items(pool, &(anypool_item){"a", 1, &other}, 1, NULL));
    anypool_lease lease;
    if (anypool_acquire(pool, 0, &lease, NULL) == ANYPOOL_OK) {
        CHECK(lease.resource == &other);
        CHECK_OK(anypool_release(pool, lease));
    }
    release(old);
    CHECK_OK(anypool_acquire(pool, 0, &lease, NULL));
    CHECK(lease.resource == &other);
    CHECK_OK(anypool_release(pool, lease));
}

ITEM_TEST(a_list_that_is_refused_changes_nothing)
{
    open_items("ab");
    CHECK_EQUAL(set_items("cdc"), ANYPOOL_INVALID_ARGUMENT);
    CHECK_CONTAINS(error.message, "item 3 has the same key");
    CHECK_EQUAL(anypool_set_items(pool, NULL, 1, &error), ANYPOOL_INVALID_ARGUMENT);
    CHECK_CONTAINS(error.message, "items must not be NULL");
    const anypool_item long_key = {"a", ANYPOOL_MAX_KEY_SIZE + 1, NULL};
    CHECK_EQUAL(anypool_set_items(pool, &long_key, 1, &error), ANYPOOL_INVALID_ARGUMENT);
    CHECK_CONTAINS(error.message, "key_size");
    CHECK_EQUAL(anypool_set_items(pool, &long_key, SIZE_MAX, &error), ANYPOOL_INVALID_ARGUMENT);
    CHECK_CONTAINS(error.message, "at most 1000000");
    CHECK_TEXT(turns(4), "abab");
}

ITEM_TEST(closing_fails_the_waiters_and_later_changes)
{
    open_items("a");
    resource *held = take(NULL);
    caller waiter = {0};
    start(&waiter, PATIENCE);
    CHECK_EQUAL(anypool_close(pool, 0), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(finish(&waiter), ANYPOOL_CLOSED);
    CHECK_EQUAL(set_items("b"), ANYPOOL_CLOSED);
    CHECK_EQUAL(anypool_rest(pool, "a", 1, SECOND, NULL), ANYPOOL_CLOSED);
    release(held);
    CHECK_EQUAL(refusal(0), ANYPOOL_CLOSED);
}

ITEM_TEST(a_timeout_counts_the_troubled_items_and_names_none)
{
    static const char secret[] = "sk-123456";
    anypool_item items[3];
    list_items("abc", items);
    items[0].key = secret;
    items[0].key_size = strlen(secret);
    CHECK_OK(anypool_open_items(items, 3, &factory, &options, &pool, NULL));
    rest(secret, HOUR);
    discard(take("b"));
    take("b");
    take("c");
    CHECK_EQUAL(refusal(10), ANYPOOL_TIMEOUT);
    CHECK_CONTAINS(error.message, "1 resting");
    CHECK_CONTAINS(error.message, "1 failing");
    CHECK(!strstr(error.message, secret));
    CHECK_EQUAL(stats().timeouts, 1);
    CHECK(!strstr(first_event(ANYPOOL_EVENT_TIMEOUT)->text.message, secret));
}

ITEM_TEST(a_lease_that_has_ended_has_no_key_and_takes_no_blame)
{
    open_items("a");
    resource *held = take(NULL);
    anypool_lease old = held->lease;
    anypool_item item;
    CHECK_OK(anypool_get_item(pool, old, &item));
    CHECK(item.key_size == 1 && item.resource == held);
    CHECK_EQUAL(anypool_get_item(pool, old, NULL), ANYPOOL_INVALID_ARGUMENT);
    release(held);
    take(NULL);
    CHECK_EQUAL(anypool_get_item(pool, old, &item), ANYPOOL_STALE_LEASE);
    CHECK_EQUAL(anypool_blame(pool, old, true), ANYPOOL_STALE_LEASE);
    CHECK_EQUAL(anypool_blame(pool, (anypool_lease){0}, true), ANYPOOL_STALE_LEASE);
    release(held);
    CHECK_EQUAL(stats().failing, 0);
}

ITEM_TEST(a_malformed_request_is_refused_with_its_cause)
{
    open_items("ab");
    anypool_lease lease;
    const anypool_item item = {"a", 1, NULL};
    const size_t size = sizeof(anypool_request);
    const struct {
        anypool_request request;
        const char *complaint;
    } wrong[] = {
        {{size, .among_count = 1}, "among must not be NULL"},
        {{size, .avoid_count = 1}, "avoid must not be NULL"},
        {{size, .prefer = &(anypool_item){NULL, 1, NULL}}, "key must not be NULL"},
        {{size, .key = "a", .key_size = 1, .among = &item, .among_count = 1}, "cannot both"},
        {{size, .count = 2}, "request.leases"},
        {{size, .leases = &lease}, "request.count"},
        {{size, .timeout_ms = -1, .prefer = &item}, "timeout_ms"},
    };
    for (size_t i = 0; i < LENGTH(wrong); i++) {
        CHECK_EQUAL(anypool_acquire_with(pool, &wrong[i].request, &lease, &error),
                    ANYPOOL_INVALID_ARGUMENT);
        CHECK_CONTAINS(error.message, wrong[i].complaint);
    }
}

TEST(a_keyed_pool_gives_a_leases_key_and_refuses_the_calls_for_items)
{
    open_keyed_pool_of(2);
    release(acquire_for("host"));
    anypool_lease lease = acquire_for("host")->lease;
    anypool_item item;
    CHECK_OK(anypool_get_item(pool, lease, &item));
    CHECK_TEXT(item.key, "host");
    CHECK_EQUAL(anypool_blame(pool, lease, true), ANYPOOL_INVALID_ARGUMENT);
    CHECK_EQUAL(set_items("a"), ANYPOOL_INVALID_ARGUMENT);
    CHECK_CONTAINS(error.message, "anypool_open_items");
    caller choosy = {.prefer = "a"};
    CHECK_EQUAL(call(&choosy, 0), ANYPOOL_INVALID_ARGUMENT);
    CHECK_CONTAINS(choosy.error.message, "only for a pool of items");
}

ITEM_TEST(a_long_list_is_lent_in_turn)
{
    static int numbers[10000];
    static anypool_item items[LENGTH(numbers)];
    for (size_t i = 0; i < LENGTH(items); i++) {
        numbers[i] = (int)i;
        items[i] = (anypool_item){&numbers[i], sizeof(int), &numbers[i]};
    }
    anypool *own;
    CHECK_OK(anypool_open_items(items, 1, NULL, NULL, &own, NULL));
    CHECK_OK(anypool_set_items(own, items, LENGTH(items), NULL));
    for (size_t i = 0; i < 2 * LENGTH(items); i++) {
        anypool_lease lease;
        CHECK_OK(anypool_acquire(own, 0, &lease, NULL));
        CHECK_EQUAL(*(int *)lease.resource, i % LENGTH(items));
        CHECK_OK(anypool_release(own, lease));
    }
    CHECK_OK(anypool_close(own, PATIENCE));
    anypool_free(own);
}
