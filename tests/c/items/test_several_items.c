/* One request for several different items. */
#include "kit.h"
#include "paused_time.h"

ITEM_TEST(the_items_are_different_and_each_lease_ends_by_itself)
{
    options.max_shares = 4;
    open_items("abcd");
    caller three = {.count = 3, .avoid = "b"};
    CHECK_OK(call(&three, 0));
    CHECK_TEXT(three.got, "acd");
    release(three.held[1]);
    CHECK_EQUAL(stats().in_use, 2);
    CHECK_EQUAL(stats().acquired, 3);
}

ITEM_TEST(the_calls_own_lease_may_be_null)
{
    open_items("a");
    caller one = {.count = 1};
    prepare(&one, 0);
    CHECK_OK(anypool_acquire_with(pool, &one.request, NULL, NULL));
    hold("a", one.leases[0]);
}

ITEM_TEST(their_resources_are_created_as_needed)
{
    use_create();
    open_items("abc");
    release(take("b"));
    caller three = {.count = 3};
    CHECK_OK(call(&three, PATIENCE));
    CHECK_TEXT(three.got, "abc");
    CHECK_EQUAL(fake.created, 3);
}

ITEM_TEST(a_timeout_gives_what_was_gathered_to_the_next_in_line)
{
    open_items("ab");
    take("a");
    caller pair = {.count = 2};
    caller single = {0};
    CHECK_EQUAL(call(&pair, 0), ANYPOOL_TIMEOUT);
    start(&pair, SECOND);
    start(&single, PATIENCE);
    CHECK(!single.done);
    CHECK_EQUAL(finish(&pair), ANYPOOL_TIMEOUT);
    stop_time();
    CHECK_TEXT(got(&single), "b");
    CHECK_EQUAL(stats().acquired, 2);
    CHECK_EQUAL(stats().failing, 0);
    CHECK_EQUAL(fake.reset.calls, 0);
}

ITEM_TEST(so_does_closing)
{
    open_items("ab");
    resource *held = take("a");
    caller pair = {.count = 2};
    start(&pair, PATIENCE);
    CHECK_EQUAL(anypool_close(pool, 0), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(finish(&pair), ANYPOOL_CLOSED);
    release(held);
    CHECK_OK(anypool_close(pool, 0));
}

ITEM_TEST(two_requests_never_hold_half_each)
{
    open_items("ab");
    resource *a = take("a");
    resource *b = take("b");
    caller first = {.count = 2, .among = "ab"};
    caller second = {.count = 2, .among = "ba"};
    start(&first, PATIENCE);
    start(&second, PATIENCE);
    stop_time();
    release(b);
    release(a);
    CHECK_TEXT(got(&first), "ab");
    release_all(&first);
    CHECK_TEXT(got(&second), "ab");
}

ITEM_TEST(nor_if_the_second_has_a_head_start)
{
    open_items("ab");
    resource *a = take("a");
    caller first = {.count = 2};
    caller urgent = {.count = 2, .head_start_ms = HOUR};
    start(&first, PATIENCE);
    start(&urgent, PATIENCE);
    stop_time();
    release(a);
    CHECK_TEXT(got(&urgent), "ab");
    release_all(&urgent);
    CHECK_TEXT(got(&first), "ab");
}

static void take_longer_the_second_time(void)
{
    static atomic_int calls;
    sleep_us(++calls == 2 ? 100000 : 1000);
}

ITEM_TEST(nor_if_the_first_takes_an_item_that_the_second_went_ahead_for)
{
    use_validate();
    options.validate_after_ms = 0;
    open_items("abc");
    turns(3);
    fake.validate.hook = take_longer_the_second_time;
    caller first = {.count = 3};
    caller second = {.count = 2};
    start(&first, PATIENCE);
    start(&second, PATIENCE);
    pass_time(200);
    stop_time();
    CHECK_TEXT(got(&first), "abc");
    fake.validate.hook = NULL;
    release_all(&first);
    CHECK_OK(finish(&second));
}

ITEM_TEST(a_request_holds_up_nobody_who_wants_other_items)
{
    open_items("abcde");
    resource *a = take("a");
    caller stuck = {.count = 2, .among = "ab"};
    start(&stuck, PATIENCE);
    stop_time();
    CHECK_OK(call(&(caller){.count = 2, .among = "cd"}, PATIENCE));
    CHECK_ITEM(take(NULL), "e");
    release(a);
    CHECK_TEXT(got(&stuck), "ab");
}

ITEM_TEST(a_gathered_item_that_begins_to_rest_or_goes_is_not_lent)
{
    open_items("abcd");
    resource *c = take("c");
    resource *d = take("d");
    caller three = {.count = 3};
    start(&three, PATIENCE);
    rest("a", HOUR);
    CHECK_OK(set_items("acde"));
    release(c);
    release(d);
    CHECK_TEXT(got(&three), "cde");
}

ITEM_TEST(a_list_that_becomes_too_short_ends_the_wait)
{
    open_items("abc");
    take("a");
    caller three = {.count = 3};
    start(&three, PATIENCE);
    stop_time();
    CHECK_OK(set_items("ab"));
    CHECK_EQUAL(finish(&three), ANYPOOL_INVALID_ARGUMENT);
    CHECK_ITEM(take(NULL), "b");
}

ITEM_TEST(a_failing_item_makes_up_the_number)
{
    open_items("ab");
    discard(take("a"));
    stop_time();
    CHECK_OK(call(&(caller){.count = 2}, PATIENCE));
}

ITEM_TEST(another_item_takes_the_place_of_one_whose_create_fails)
{
    use_create();
    fake.failing_key = "a";
    open_items("abc");
    caller pair = {.count = 2};
    CHECK_OK(call(&pair, PATIENCE));
    CHECK_TEXT(pair.got, "bc");
    release_all(&pair);
    CHECK_EQUAL(call(&(caller){.count = 3}, PATIENCE), ANYPOOL_CREATE_FAILED);
    CHECK_EQUAL(stats().in_use, 0);
}

ITEM_TEST(more_than_max_size_can_hold_is_refused)
{
    use_create();
    options.max_size = 2;
    open_items("abc");
    stop_time();
    CHECK_EQUAL(call(&(caller){.count = 3}, PATIENCE), ANYPOOL_INVALID_ARGUMENT);
    release(take("a"));
    CHECK_OK(call(&(caller){.count = 2, .among = "bc"}, PATIENCE));
}

ITEM_TEST(requests_for_different_items_do_not_split_max_size_between_them)
{
    use_create();
    options.max_size = 2;
    open_items("abcde");
    resource *held[] = {take("e"), take("e")};
    caller first = {.count = 2, .among = "ab"};
    caller second = {.count = 2, .among = "cd"};
    start(&first, PATIENCE);
    start(&second, PATIENCE);
    release(held[0]);
    settle();
    release(held[1]);
    CHECK_TEXT(got(&first), "ab");
    release_all(&first);
    CHECK_TEXT(got(&second), "cd");
}

static void *borrow_in_a_crowd(void *index)
{
    static const caller kinds[] = {{0},
                                   {0},
                                   {.among = "a"},
                                   {.count = 2},
                                   {.count = 4},
                                   {.count = 2, .among = "ab"},
                                   {.count = 3, .avoid = "a"},
                                   {.prefer = "d"}};
    for (int round = 0; round < 20; round++) {
        caller self = kinds[*(int *)index];
        /* Seven others, which each hold for 13 ms at most, can be ahead of it. */
        if (call(&self, 100) != ANYPOOL_OK) {
            FAIL("caller %d: %s", *(int *)index, self.error.message);
        }
        sleep_us(INT64_C(1000) * (7 + ((round + *(int *)index) % 7)));
        release_all(&self);
    }
    return NULL;
}

ITEM_TEST(in_a_crowd_no_request_starves_or_deadlocks)
{
    open_items("abcd");
    run_threads(8, borrow_in_a_crowd);
}

ITEM_TEST(nor_when_items_compete_for_places_and_need_checks)
{
    use_create();
    use_validate();
    options.validate_after_ms = 0;
    options.max_size = 4;
    options.max_uses = 3;
    open_items("abcd");
    run_threads(8, borrow_in_a_crowd);
}

ITEM_TEST(a_request_that_is_stuck_does_not_let_single_leases_starve_one_for_other_items)
{
    open_items("abcd");
    resource *held[] = {take("a"), take("c"), take("d")};
    caller stuck = {.count = 2, .among = "ab"};
    caller pair = {.count = 2, .among = "cd"};
    caller single = {.among = "cd"};
    start(&stuck, PATIENCE);
    start(&pair, PATIENCE);
    start(&single, PATIENCE);
    stop_time();
    release(held[1]);
    release(held[2]);
    CHECK_TEXT(got(&pair), "cd");
    release_all(&pair);
    CHECK_OK(finish(&single));
    release(held[0]);
    CHECK_TEXT(got(&stuck), "ab");
}

ITEM_TEST(one_that_overlaps_an_earlier_request_holds_nothing_meanwhile)
{
    open_items("abc");
    resource *held = take("b");
    caller first = {.count = 2, .among = "ab"};
    caller second = {.count = 2, .among = "ccb"};
    start(&first, PATIENCE);
    start(&second, PATIENCE);
    CHECK_EQUAL(stats_for("c").in_use, 0);
    stop_time();
    release(held);
    CHECK_TEXT(got(&first), "ab");
    CHECK_EQUAL(stats_for("c").in_use, 1);
    release_all(&first);
    CHECK_TEXT(got(&second), "bc");
}
