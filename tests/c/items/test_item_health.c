/* What the pool learns from how leases end: which items are failing, and which are slow. */
#include "kit.h"
#include "paused_time.h"

#define LONGEST_PAUSE (5 * SECOND) /* the default max_backoff_ms */

ITEM_TEST(a_discard_or_a_failed_reset_makes_an_item_failing_and_it_is_passed_over)
{
    open_items("abc");
    discard(take("a"));
    fake.reset.fail_next = 1;
    release(take("b"));
    CHECK_EQUAL(stats().failing, 2);
    CHECK_EQUAL(stats_for("c").failing, 0);
    CHECK_TEXT(turns(3), "ccc");
}

static void check_that_blame_overrules_the_ending(void)
{
    open_items("a");
    resource *held = take(NULL);
    blame(held, false);
    discard(held);
    CHECK_EQUAL(stats().failing, 0);
    held = take(NULL);
    blame(held, true);
    release(held);
    CHECK_EQUAL(stats().failing, 1);
    held = take(NULL);
    blame(held, false);
    release(held);
    CHECK_EQUAL(stats().failing, 1);
    release(take(NULL));
    CHECK_EQUAL(stats().failing, 0);
}

ITEM_TEST(blame_overrules_the_ending_for_that_lease_alone)
{
    check_that_blame_overrules_the_ending();
}

ITEM_TEST(also_with_shares_and_a_create)
{
    use_create();
    options.max_shares = 2;
    check_that_blame_overrules_the_ending();
    CHECK_EQUAL(fake.created, 2);
}

/* Borrows every 10 ms. Returns how many of the leases were of "a", which each fail. */
static int count_probes(int64_t span_ms)
{
    int probes = 0;
    for (int64_t end = now_ms() + span_ms; now_ms() < end; pass_time(10)) {
        resource *held = take(NULL);
        probes += held->key[0] == 'a';
        (held->key[0] == 'a' ? discard : release)(held);
    }
    return probes;
}

ITEM_TEST(probes_back_off_and_a_clean_lease_ends_the_failing)
{
    open_items("ab");
    int early = count_probes(4 * SECOND);
    CHECK(early >= 3 && early <= 15);
    count_probes(3 * SECOND);
    CHECK(count_probes(LONGEST_PAUSE) <= 2);
    pass_time(LONGEST_PAUSE);
    CHECK_EQUAL(count_of('a', turns(6)), 3);
    CHECK_EQUAL(stats().failing, 0);
}

ITEM_TEST(a_failing_item_gets_one_probe_at_a_time)
{
    options.max_shares = 4;
    open_items("ab");
    discard(take("a"));
    pass_time(LONGEST_PAUSE);
    for (int i = 0; i < 5; i++) {
        take(NULL);
    }
    CHECK_EQUAL(fake.resources[0].lent, 1);
    CHECK_EQUAL(refusal(LONGEST_PAUSE), ANYPOOL_TIMEOUT);
    caller waiter = {0};
    start(&waiter, PATIENCE);
    release(&fake.resources[0]);
    CHECK_TEXT(got(&waiter), "a");
}

ITEM_TEST(a_waiter_becomes_the_probe_when_the_pause_ends)
{
    open_items("ab");
    discard(take("a"));
    take("b");
    int64_t began = now_ms();
    CHECK_ITEM(take(NULL), "a");
    CHECK(now_ms() > began && now_ms() <= began + LONGEST_PAUSE);
}

ITEM_TEST(a_probe_that_says_nothing_is_followed_by_another)
{
    open_items("ab");
    discard(take("a"));
    take("b");
    resource *probe = take(NULL);
    blame(probe, false);
    release(probe);
    CHECK_ITEM(take(NULL), "a");
}

ITEM_TEST(without_spread_the_primary_is_probed_and_takes_over_again)
{
    options.spread = false;
    open_items("ab");
    discard(take(NULL));
    CHECK_TEXT(turns(2), "bb");
    pass_time(LONGEST_PAUSE);
    CHECK_TEXT(turns(2), "aa");
}

ITEM_TEST(when_every_suitable_item_is_failing_all_are_lent_as_usual)
{
    options.max_shares = 2;
    open_items("abc");
    stop_time();
    for (int i = 0; i < 20; i++) {
        discard(take("ab"));
    }
    rest("c", HOUR);
    for (int i = 0; i < 4; i++) {
        take(NULL);
    }
    CHECK_EQUAL(stats().failing, 2);
}

ITEM_TEST(so_a_bug_in_the_caller_slows_nothing)
{
    use_create();
    use_validate();
    open_items("abc");
    stop_time();
    for (int i = 0; i < 30; i++) {
        discard(take(NULL));
    }
}

ITEM_TEST(waiters_are_served_as_the_last_healthy_item_fails)
{
    open_items("ab");
    discard(take("a"));
    resource *held = take("b");
    caller waiters[2] = {0};
    start(&waiters[0], PATIENCE);
    start(&waiters[1], PATIENCE);
    stop_time();
    discard(held);
    CHECK_OK(finish(&waiters[0]));
    CHECK_OK(finish(&waiters[1]));
}

static void check_that_validate_is_the_probe(void)
{
    use_validate();
    options.validate_after_ms = ANYPOOL_NEVER;
    open_items("ab");
    release(take("b"));
    discard(take("a"));
    fake.validate.fail_next = ALWAYS;
    CHECK_EQUAL(count_probes(4 * SECOND), 0);
    CHECK(fake.validate.calls >= 2 && fake.validate.calls <= 15);
    fake.validate.fail_next = 0;
    for (int i = 0; i < 50; i++) {
        pass_time(LONGEST_PAUSE / 50);
        turns(1);
    }
    turns(4);
    CHECK_EQUAL(stats().failing, 0);
    CHECK_EQUAL(count_of('a', turns(6)), 3);
}

ITEM_TEST(with_validate_no_caller_is_the_probe)
{
    check_that_validate_is_the_probe();
}

ITEM_TEST(nor_with_validate_and_a_create)
{
    use_create();
    check_that_validate_is_the_probe();
}

ITEM_TEST(a_probe_that_hangs_makes_no_caller_wait)
{
    use_validate();
    options.validate_after_ms = ANYPOOL_NEVER;
    open_items("ab");
    discard(take("a"));
    fake.validate.hang_next = 1;
    pass_time(SECOND);
    stop_time();
    CHECK_TEXT(turns(3), "bbb");
    settle();
    CHECK_EQUAL(fake.validate.hanging, 1);
}

ITEM_TEST(a_probe_does_not_wait_for_the_end_of_another_items_lease)
{
    use_validate();
    options.validate_after_ms = ANYPOOL_NEVER;
    open_items("ab");
    release(take("b"));
    discard(take("a"));
    pass_time(3 * SECOND);
    take("b");
    settle();
    CHECK_EQUAL(stats().failing, 0);
}

ITEM_TEST(a_failed_check_moves_the_caller_on)
{
    use_validate();
    options.validate_after_ms = 0;
    open_items("ab");
    CHECK_TEXT(turns(2), "ab");
    fake.resources[0].dead = true;
    stop_time();
    CHECK_TEXT(turns(3), "bbb");
    CHECK_EQUAL(stats_for("a").failing, 1);
}

ITEM_TEST(a_check_that_always_fails_does_not_keep_the_only_item_from_its_callers)
{
    use_validate();
    open_items("a");
    discard(take(NULL));
    fake.validate.fail_next = 1000;
    stop_time();
    take(NULL);
    CHECK_EQUAL(fake.validate.calls, 1);
}

ITEM_TEST(an_item_is_checked_however_long_it_has_been_idle)
{
    use_validate();
    use_manual_clock();
    open_items("ab");
    CHECK_TEXT(turns(2), "ab");
    fake.resources[0].dead = true;
    advance(100 * HOUR);
    evict();
    CHECK_ITEM(take(NULL), "b");
}

ITEM_TEST(a_caller_does_not_fail_fast_for_one_item_while_another_will_do)
{
    use_create();
    use_manual_clock();
    options.fail_fast = true;
    options.max_lifetime_ms = MINUTE;
    open_items("ab");
    resource *held = take("a");
    fake.failing_key = "a";
    CHECK_EQUAL(refusal_for("a", PATIENCE), ANYPOOL_CREATE_FAILED);
    release(held);
    advance(MINUTE);
    stop_time();
    CHECK_ITEM(take_preferring("a"), "b");
}

ITEM_TEST(an_item_is_not_lent_while_a_check_that_was_written_off_still_has_it)
{
    use_validate();
    options.validate_after_ms = 0;
    options.callback_timeout_ms = CALLBACK_TIMEOUT;
    open_items("ab");
    CHECK_TEXT(turns(2), "ab");
    fake.validate.hang_next = 1;
    CHECK_ITEM(take(NULL), "b");
    CHECK_EQUAL(refusal(LONGEST_PAUSE), ANYPOOL_TIMEOUT);
    let_go(&fake.validate);
    pass_time(LONGEST_PAUSE);
    CHECK_ITEM(take(NULL), "a");
}

ITEM_TEST(a_failed_create_moves_the_caller_on_and_backs_off)
{
    use_create();
    fake.failing_key = "a";
    open_items("ab");
    int64_t began = now_ms();
    CHECK_TEXT(turns(4), "bbbb");
    CHECK_EQUAL(now_ms(), began);
    CHECK_EQUAL(stats_for("a").failing, 1);
    CHECK_TEXT(first_event(ANYPOOL_EVENT_CREATE_FAILED)->key, "a");
    count_probes(4 * SECOND);
    CHECK(stats().create_failures <= 15);
    fake.failing_key = NULL;
    pass_time(LONGEST_PAUSE);
    turns(2);
    settle();
    CHECK_EQUAL(count_of('a', turns(6)), 3);
}

ITEM_TEST(a_caller_fails_fast_only_if_the_creates_of_all_its_items_do)
{
    use_create();
    open_items("abc");
    fake.create.fail_next = ALWAYS;
    stop_time();
    CHECK_EQUAL(refusal(PATIENCE), ANYPOOL_CREATE_FAILED);
    CHECK_EQUAL(error.code, FAKE_CODE);
    CHECK_CONTAINS(error.message, FAKE_MESSAGE);
    CHECK_EQUAL(fake.create.calls, 3);
}

ITEM_TEST(without_fail_fast_it_waits_and_its_timeout_gives_the_error)
{
    use_create();
    options.fail_fast = false;
    open_items("ab");
    fake.create.fail_next = ALWAYS;
    CHECK_EQUAL(refusal(SECOND), ANYPOOL_TIMEOUT);
    CHECK_CONTAINS(error.message, FAKE_MESSAGE);
    fake.create.fail_next = 0;
    take(NULL);
}

ITEM_TEST(a_create_that_hangs_catches_no_caller_whom_another_item_can_serve)
{
    use_create();
    open_items("ab");
    release(take("b"));
    fake.create.hang_next = ALWAYS;
    CHECK_TEXT(turns(6), "bbbbbb");
}

ITEM_TEST(with_a_short_timeout_such_a_caller_moves_on_halfway_through_it)
{
    use_create();
    open_items("ab");
    release(take("b"));
    fake.create.hang_next = ALWAYS;
    caller impatient = {0};
    start(&impatient, 400);
    pass_time(190);
    CHECK(!impatient.done);
    pass_time(20);
    CHECK(impatient.done);
    CHECK_TEXT(got(&impatient), "b");
}

ITEM_TEST(invalidate_and_refresh_end_the_failing)
{
    open_items("abc");
    discard(take("a"));
    discard(take("b"));
    CHECK_OK(anypool_invalidate_keyed(pool, "a", 1));
    CHECK_EQUAL(stats().failing, 1);
    CHECK_OK(anypool_refresh(pool));
    CHECK_EQUAL(stats().failing, 0);
    CHECK_EQUAL(count_of('b', turns(6)), 2);
}

static int64_t lease_ms[3];

/* One caller, whose leases last as lease_ms says. Returns how many in 100 were of "a". */
static int percent_for_a(int64_t span_ms)
{
    int leases = 0;
    int of_a = 0;
    int64_t end = now_ms() + span_ms;
    do {
        resource *held = take(NULL);
        leases++;
        of_a += held->key[0] == 'a';
        pass_time(lease_ms[held->key[0] - 'a']);
        release(held);
    } while (now_ms() < end);
    return ((100 * of_a) + leases - 1) / leases;
}

static void open_with_a_slow(void)
{
    lease_ms[0] = 200;
    lease_ms[1] = lease_ms[2] = 20;
    open_items("abc");
    percent_for_a(5 * SECOND);
    CHECK_EQUAL(stats().slow, 1);
    CHECK_EQUAL(stats_for("a").slow, 1);
}

ITEM_TEST(a_slow_item_gets_only_probes_until_it_is_quick_again)
{
    open_with_a_slow();
    int percent = percent_for_a(5 * SECOND);
    CHECK(percent >= 1 && percent <= 5);
    lease_ms[0] = 20;
    percent_for_a(5 * SECOND);
    CHECK_EQUAL(stats().slow, 0);
    CHECK(percent_for_a(2 * SECOND) >= 30);
}

ITEM_TEST(an_item_ceases_to_be_slow_when_the_others_become_as_slow)
{
    open_with_a_slow();
    for (int i = 0; i < 60; i++) {
        resource *held = take("bc");
        pass_time(lease_ms[0]);
        release(held);
    }
    CHECK_EQUAL(stats().slow, 0);
}

ITEM_TEST(a_slow_item_never_makes_a_caller_wait)
{
    open_with_a_slow();
    stop_time();
    for (int i = 0; i < 3; i++) {
        take(NULL);
    }
    CHECK_EQUAL(refusal(0), ANYPOOL_TIMEOUT);
    CHECK_CONTAINS(error.message, "1 slow");
}

ITEM_TEST(a_slow_item_is_lent_when_the_others_are_far_busier)
{
    use_create();
    options.max_per_key = 100;
    open_with_a_slow();
    for (int i = 0; i < 100; i++) {
        take(NULL);
    }
    CHECK(stats_for("a").in_use >= 2 && stats_for("a").in_use <= 20);
}

ITEM_TEST(without_spread_a_slow_item_keeps_its_place_in_the_list)
{
    options.spread = false;
    lease_ms[0] = 200;
    open_items("ab");
    for (int i = 0; i < 20; i++) {
        resource *held = take("b");
        pass_time(10);
        release(held);
    }
    CHECK_EQUAL(percent_for_a(5 * SECOND), 100);
}

ITEM_TEST(an_item_that_hangs_catches_few_callers)
{
    options.max_shares = 8;
    lease_ms[0] = lease_ms[1] = lease_ms[2] = 10;
    open_items("abc");
    percent_for_a(SECOND);
    /* Twelve callers come every 10 ms or so, and those that get "a" never leave. */
    resource *held[12] = {0};
    for (int step = 0; step < 3000; step++) {
        resource **turn = &held[step % 12];
        if (*turn && (*turn)->key[0] != 'a') {
            release(*turn);
        }
        *turn = take(NULL);
        pass_time(1);
    }
    CHECK(fake.resources[0].lent <= 7);
    CHECK_EQUAL(stats_for("a").slow, 1);
}

ITEM_TEST(equal_items_share_the_load_though_their_leases_vary_widely)
{
    open_items("abc");
    int counts[3] = {0};
    uint32_t random = 1;
    for (int i = 0; i < 900; i++) {
        resource *held = take(NULL);
        counts[held->key[0] - 'a']++;
        random = (random * 1664525U) + 1013904223U;
        pass_time(INT64_C(1) << ((random >> 24U) % 7));
        release(held);
    }
    for (int i = 0; i < 3; i++) {
        CHECK(4 * counts[i] >= 3 * counts[(i + 1) % 3] && 4 * counts[i] >= 3 * counts[(i + 2) % 3]);
    }
}

ITEM_TEST(a_timeout_says_that_an_item_hangs_though_no_lease_has_ended_since)
{
    lease_ms[0] = lease_ms[1] = 10;
    open_items("ab");
    percent_for_a(SECOND);
    take("a");
    caller waiter = {.among = "a"};
    CHECK_EQUAL(call(&waiter, SECOND), ANYPOOL_TIMEOUT);
    CHECK_CONTAINS(waiter.error.message, "1 slow");
    CHECK_EQUAL(stats_for("a").slow, 1);
    CHECK_EQUAL(stats().slow, 1);
}

ITEM_TEST(a_lease_from_before_the_failure_does_not_let_in_a_second_probe)
{
    options.max_shares = 4;
    open_items("ab");
    resource *a = take("a");
    discard(take("a"));
    pass_time(LONGEST_PAUSE);
    for (int i = 0; i < 5; i++) {
        take(NULL);
    }
    CHECK_EQUAL(a->lent, 2);
    anypool_lease old = a->lease;
    a->lease = a->joined[0];
    a->lent--;
    CHECK_OK(anypool_discard(pool, old));
    CHECK_EQUAL(refusal(LONGEST_PAUSE), ANYPOOL_TIMEOUT);
}
