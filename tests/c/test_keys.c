/* Pools with keys: a cap on each key and on the total, and places that pass from key to key. */
#include <stdio.h>
#include <string.h>

#include "fixture.h"
#include "paused_time.h"

static uint64_t gave_way(void)
{
    return stats().destroyed_by[ANYPOOL_REASON_SURPLUS];
}

/* One resource for each letter, which is its key. They are numbered in that order. */
static void hold_one_each(const char *letters)
{
    for (; *letters; letters++) {
        acquire_for((char[]){*letters, '\0'});
    }
}

/* The first is the coldest. */
static void make_idle_one_each(const char *letters)
{
    hold_one_each(letters);
    for (size_t i = 0; letters[i]; i++) {
        release(&fake.resources[i]);
    }
}

static void check_open_is_refused(const char *words)
{
    CHECK_EQUAL(anypool_open(&factory, &options, &pool, &error), ANYPOOL_INVALID_ARGUMENT);
    CHECK_CONTAINS(error.message, words);
}

/* --- Keys and their limits --- */

TEST(each_key_gets_its_own_most_recently_returned_resource)
{
    open_keyed_pool_of(4);
    make_idle_one_each("abab");
    CHECK_EQUAL(acquire_for("a")->number, 2);
    CHECK_EQUAL(acquire_for("a")->number, 0);
    CHECK_EQUAL(acquire_for("b")->number, 3);
}

static resource *borrow_briefly(const void *key, size_t size)
{
    anypool_lease lease;
    CHECK_OK(anypool_acquire_keyed(pool, key, size, PATIENCE, &lease, NULL));
    CHECK_OK(anypool_release(pool, lease));
    return lease.resource;
}

TEST(a_key_is_any_bytes_or_none)
{
    open_keyed_pool_of(8);
    CHECK(borrow_briefly(NULL, 0) == borrow_briefly("", 0));
    CHECK_EQUAL(borrow_briefly("\0", 1)->number, 1);
    CHECK_EQUAL(borrow_briefly("\0\xFF", 2)->number, 2);
    resource *last = borrow_briefly("\0\xFE!", 2);
    CHECK_EQUAL(last->number, 3);
    CHECK_EQUAL(last->key_size, 2);
    CHECK(memcmp(last->key, "\0\xFE", 3) == 0);
}

TEST(the_longest_key_counts_to_its_last_byte_and_a_longer_one_is_refused)
{
    char key[ANYPOOL_MAX_KEY_SIZE + 1] = "";
    open_keyed_pool_of(8);
    CHECK_EQUAL(borrow_briefly(key, ANYPOOL_MAX_KEY_SIZE)->key_size, ANYPOOL_MAX_KEY_SIZE);
    key[ANYPOOL_MAX_KEY_SIZE - 1] = 1;
    CHECK_EQUAL(borrow_briefly(key, ANYPOOL_MAX_KEY_SIZE)->number, 1);

    anypool_lease lease;
    anypool_stats unread = ANYPOOL_STATS_INIT;
    CHECK_EQUAL(anypool_acquire_keyed(pool, key, sizeof key, 0, &lease, &error),
                ANYPOOL_INVALID_ARGUMENT);
    CHECK_CONTAINS(error.message, "key_size must be at most 4096");
    CHECK_EQUAL(anypool_invalidate_keyed(pool, key, sizeof key), ANYPOOL_INVALID_ARGUMENT);
    CHECK_EQUAL(anypool_get_stats_keyed(pool, key, sizeof key, &unread), ANYPOOL_INVALID_ARGUMENT);
}

TEST(a_keyed_pool_refuses_an_acquire_without_a_key)
{
    open_keyed_pool_of(1);
    CHECK_EQUAL(refusal(0), ANYPOOL_INVALID_ARGUMENT);
    CHECK_CONTAINS(error.message, "anypool_acquire_keyed");
    anypool_lease lease;
    CHECK_EQUAL(anypool_acquire_keyed(pool, NULL, 1, 0, &lease, NULL), ANYPOOL_INVALID_ARGUMENT);
}

TEST(a_plain_pool_refuses_keys)
{
    options.max_per_key = 1;
    check_open_is_refused("max_per_key");
    options.max_per_key = ANYPOOL_DEFAULT;
    open_pool();
    CHECK_EQUAL(refusal_for("a", 0), ANYPOOL_INVALID_ARGUMENT);
    CHECK_CONTAINS(error.message, "create_keyed");
    CHECK_EQUAL(anypool_invalidate_keyed(pool, "a", 1), ANYPOOL_INVALID_ARGUMENT);
}

TEST(options_that_make_no_sense_with_keys_are_refused_by_name)
{
    factory.create_keyed = fake_create_keyed;
    check_open_is_refused("not both");
    use_keys();
    options.max_per_key = 0;
    check_open_is_refused("max_per_key");
    options.max_per_key = 1;
    options.min_idle = 1;
    check_open_is_refused("min_idle");
    options.min_idle = 0;
    open_pool();
    CHECK_EQUAL(anypool_resize(pool, 1, 8, NULL), ANYPOOL_INVALID_ARGUMENT);
    CHECK_OK(anypool_wait_ready(pool, 0, NULL));
}

TEST(a_max_per_key_above_max_size_takes_effect_when_the_pool_grows)
{
    options.max_per_key = 2;
    open_keyed_pool_of(1);
    acquire_for("a");
    CHECK_EQUAL(stats_for("a").max_size, 1);
    borrower second;
    start_waiting_for(&second, "a", PATIENCE);
    CHECK_OK(anypool_resize(pool, 0, 8, NULL));
    served(&second);
    CHECK_EQUAL(refusal_for("a", 0), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(stats().size, 2);
}

TEST(a_resource_being_destroyed_counts_toward_its_keys_cap)
{
    options.max_per_key = 1;
    open_keyed_pool_of(8);
    fake.destroy.hang_next = 1;
    discard(acquire_for("a"));
    borrower next;
    start_waiting_for(&next, "a", PATIENCE);
    CHECK_EQUAL(stats().size, 1);
    let_go(&fake.destroy);
    served(&next);
    CHECK_EQUAL(fake.peak_open, 1);
}

/* --- One key's trouble is its own --- */

TEST(a_full_key_delays_no_other)
{
    options.max_per_key = 1;
    open_keyed_pool_of(2);
    resource *held = acquire_for("full");
    borrower older;
    start_waiting_for(&older, "full", PATIENCE);
    release(acquire_for("b"));
    acquire_for("c");
    release(held);
    CHECK(served(&older) == held);
}

TEST(a_failing_key_delays_no_other)
{
    options.fail_fast = false;
    fake.failing_key = "down";
    open_keyed_pool_of(2);
    borrower older;
    start_waiting_for(&older, "down", PATIENCE);
    EVENTUALLY(stats_for("down").create_failures >= 2);
    acquire_for("up");
    CHECK_EQUAL(stats_for("up").create_failures, 0);
    fake.failing_key = NULL;
    served(&older);
}

TEST(a_hanging_key_uses_up_only_its_own_max_creating)
{
    options.max_creating = 1;
    fake.create.hang_next = 1;
    open_keyed_pool_of(3);
    borrower stuck[2];
    start_waiting_for(&stuck[0], "hung", PATIENCE);
    start_waiting_for(&stuck[1], "hung", PATIENCE);
    EVENTUALLY(fake.create.hanging);
    acquire_for("b");
    CHECK_EQUAL(stats_for("hung").creating, 1);
    let_go(&fake.create);
    CHECK(served(&stuck[0]) != served(&stuck[1]));
}

TEST(fail_fast_lasts_until_the_keys_own_first_success)
{
    open_keyed_pool_of(8);
    acquire_for("proven");
    fake.create.fail_next = 1;
    CHECK_EQUAL(refusal_for("typo", PATIENCE), ANYPOOL_CREATE_FAILED);
    CHECK_EQUAL(error.code, FAKE_CODE);
    fake.create.fail_next = 1;
    acquire_for("proven");
    CHECK_EQUAL(stats_for("proven").create_failures, 1);
}

TEST(a_failing_key_is_paced_even_if_nobody_waits_between_its_attempts)
{
    fake.failing_key = "down";
    open_keyed_pool_of(8);
    for (int ms = 0; ms < 50 + 75; ms++) { /* the first pause, and the least of the second */
        CHECK_EQUAL(refusal_for("down", PATIENCE), ANYPOOL_CREATE_FAILED);
        CHECK_EQUAL(stats().create_failures, ms < 50 ? 1 : 2);
        pass_time(1);
    }
}

TEST(invalidating_a_key_ends_its_back_off)
{
    fake.create.fail_next = 1;
    open_keyed_pool_of(8);
    CHECK_EQUAL(refusal_for("a", PATIENCE), ANYPOOL_CREATE_FAILED);
    CHECK_OK(anypool_invalidate_keyed(pool, "a", 1));
    CHECK_EQUAL(acquire_for("a")->number, 0);
}

TEST(a_discard_casts_doubt_on_its_own_key_alone)
{
    open_keyed_pool_of(3);
    make_idle_one_each("aab");
    discard(acquire_for("a"));
    CHECK_EQUAL(acquire_for("b")->checks, 0);
    CHECK_EQUAL(acquire_for("a")->checks, 1);
}

TEST(invalidating_a_key_retires_its_idle_lent_and_unfinished_resources_alone)
{
    open_keyed_pool_of(8);
    hold_one_each("aabb");
    fake.create.hang_next = 1;
    release(&fake.resources[0]);
    release(&fake.resources[2]);
    acquire_for("a");
    CHECK_EQUAL(refusal_for("a", 0), ANYPOOL_TIMEOUT);
    EVENTUALLY(fake.create.hanging);
    release(&fake.resources[0]);
    CHECK_OK(anypool_invalidate_keyed(pool, "a", 1));
    CHECK_OK(anypool_invalidate_keyed(pool, "unknown", 7));
    release(&fake.resources[1]);
    release(&fake.resources[3]);
    let_go(&fake.create);
    evict();
    CHECK_EQUAL(stats().destroyed_by[ANYPOOL_REASON_INVALIDATED], 3);
    CHECK_EQUAL(stats_for("b").idle, 2);
}

TEST(invalidating_the_pool_retires_every_key)
{
    open_keyed_pool_of(8);
    make_idle_one_each("abc");
    CHECK_OK(anypool_invalidate(pool));
    EVENTUALLY(stats().destroyed_by[ANYPOOL_REASON_INVALIDATED] == 3);
}

/* --- Making room --- */

TEST(the_coldest_idle_resource_makes_room_and_no_other)
{
    open_keyed_pool_of(3);
    make_idle_one_each("abc");
    release(acquire_for("a"));
    acquire_for("d");
    CHECK(fake.resources[1].destroyed);
    CHECK_EQUAL(stats().idle, 2);
    CHECK_EQUAL(gave_way(), 1);
    CHECK_EQUAL(fake.peak_open, 3);
}

TEST(room_is_made_without_a_destroy_callback_too)
{
    factory.destroy = NULL;
    open_keyed_pool_of(2);
    make_idle_one_each("ab");
    acquire_for("c");
    CHECK_EQUAL(gave_way(), 1);
    CHECK_EQUAL(acquire_for("b")->number, 1);
}

TEST(the_next_returned_resource_makes_room_and_no_other)
{
    open_keyed_pool_of(2);
    hold_one_each("aa");
    borrower other;
    start_waiting_for(&other, "b", PATIENCE);
    fake.destroy.hang_next = 1;
    release(&fake.resources[0]);
    release(&fake.resources[1]);
    let_go(&fake.destroy);
    served(&other);
    CHECK(fake.resources[0].destroyed);
    CHECK_EQUAL(stats_for("a").idle, 1);
}

TEST(a_busy_key_keeps_its_other_resources_while_one_gives_way)
{
    open_keyed_pool_of(2);
    hold_one_each("aa");
    borrower other;
    borrower own;
    start_waiting_for(&other, "b", PATIENCE);
    start_waiting_for(&own, "a", PATIENCE);
    fake.destroy.hang_next = 1;
    release(&fake.resources[0]);
    release(&fake.resources[1]);
    let_go(&fake.destroy);
    CHECK_EQUAL(served(&own)->number, 1);
    served(&other);
    CHECK_EQUAL(gave_way(), 1);
}

TEST(a_stuck_destroy_is_not_waited_for_when_another_resource_can_make_room)
{
    open_keyed_pool_of(2);
    make_idle_one_each("ab");
    fake.destroy.hang_next = 1;
    acquire_for("c");
    CHECK(!fake.resources[0].destroyed && fake.resources[1].destroyed);
}

TEST(the_destroy_of_a_written_off_resource_is_not_mistaken_for_room)
{
    options.callback_timeout_ms = CALLBACK_TIMEOUT;
    options.max_waiters = 0;
    fake.create.hang_next = 1;
    open_keyed_pool_of(1);
    CHECK_EQUAL(refusal_for("late", 0), ANYPOOL_TIMEOUT);
    EVENTUALLY(fake.create.hanging && stats().size == 0);
    acquire_for("a");
    fake.destroy.hang_next = 1;
    let_go(&fake.create);
    EVENTUALLY(fake.destroy.hanging);
    CHECK_EQUAL(refusal_for("b", PATIENCE), ANYPOOL_TOO_MANY_WAITERS);
}

TEST(waiters_are_served_in_order_of_arrival_whatever_their_keys)
{
    static const char *const keys[] = {"a", "b", "a", "a", "c", "b"};
    open_keyed_pool_of(1);
    resource *held = acquire_for("a");
    borrower waiters[LENGTH(keys)];
    for (size_t i = 0; i < LENGTH(keys); i++) {
        start_waiting_for(&waiters[i], keys[i], PATIENCE);
    }
    for (size_t i = 0; i < LENGTH(keys); i++) {
        release(held);
        held = served(&waiters[i]);
    }
    CHECK_EQUAL(gave_way(), 4);
}

TEST(a_key_that_comes_under_its_cap_keeps_its_turn)
{
    options.max_per_key = 1;
    open_keyed_pool_of(1);
    resource *held = acquire_for("a");
    borrower older;
    borrower newer;
    start_waiting_for(&older, "a", PATIENCE);
    start_waiting_for(&newer, "b", PATIENCE);
    discard(held);
    release(served(&older));
    CHECK_EQUAL(served(&newer)->number, 2);
}

static void *borrow_in_a_loop(void *index)
{
    static atomic_bool rare_key_is_done;
    if (*(int *)index == 0) {
        for (int turn = 0; turn < 20; turn++) {
            release(acquire_for("rare"));
            EVENTUALLY(stats_for("rare").size == 0);
        }
        rare_key_is_done = true;
    }
    while (!rare_key_is_done) {
        resource *held = acquire_for("busy");
        nap();
        release(held);
    }
    return NULL;
}

TEST(a_busy_key_starves_no_other)
{
    open_keyed_pool_of(2);
    run_threads(6, borrow_in_a_loop);
    CHECK(gave_way() >= 20);
}

TEST(max_waiters_counts_the_waiters_of_all_keys)
{
    options.max_waiters = 1;
    open_keyed_pool_of(1);
    resource *held = acquire_for("a");
    borrower first;
    start_waiting_for(&first, "b", PATIENCE);
    CHECK_EQUAL(refusal_for("a", PATIENCE), ANYPOOL_TOO_MANY_WAITERS);
    CHECK_EQUAL(refusal_for("c", PATIENCE), ANYPOOL_TOO_MANY_WAITERS);
    release(held);
    served(&first);
}

TEST(max_waiters_refuses_a_full_key_but_not_one_for_which_room_can_be_made)
{
    options.max_waiters = 0;
    options.max_per_key = 1;
    open_keyed_pool_of(2);
    make_idle_one_each("ab");
    acquire_for("c");
    CHECK_EQUAL(refusal_for("c", PATIENCE), ANYPOOL_TOO_MANY_WAITERS);
    CHECK_EQUAL(stats_for("b").idle, 1);
}

TEST(a_failing_keys_waiters_get_no_other_refused_while_there_is_room)
{
    options.max_waiters = 0;
    options.fail_fast = false;
    options.max_creating = 1;
    fake.failing_key = "down";
    open_keyed_pool_of(4);
    borrower stranded;
    start_waiting_for(&stranded, "down", PATIENCE);
    EVENTUALLY(stats_for("down").create_failures > 0);
    fake.create.hang_next = 1;
    borrower healthy[2];
    start_waiting_for(&healthy[0], "up", PATIENCE);
    start_waiting_for(&healthy[1], "up", PATIENCE);
    let_go(&fake.create);
    CHECK(served(&healthy[0]) != served(&healthy[1]));
    fake.failing_key = NULL;
    served(&stranded);
}

/* --- Eviction, and forgetting --- */

TEST(keepalive_leaves_each_key_and_the_pool_in_the_same_order)
{
    options.keepalive_interval_ms = MINUTE;
    open_keyed_pool_of(7);
    make_idle_one_each("abaacba");
    advance(MINUTE);
    /* The first check to begin is the last to end. */
    fake.validate.hang_next = 1;
    CHECK_EQUAL(anypool_evict(pool, 0), ANYPOOL_TIMEOUT);
    EVENTUALLY(fake.validate.hanging && stats().idle == 6);
    let_go(&fake.validate);
    EVENTUALLY(stats().idle == 7);
    acquire_for("d");
    CHECK(fake.resources[0].destroyed);
    static const int warmest_first[] = {6, 3, 2, 5, 1, 4};
    for (size_t i = 0; i < LENGTH(warmest_first); i++) {
        resource *expected = &fake.resources[warmest_first[i]];
        CHECK(acquire_for(expected->key) == expected);
        CHECK_EQUAL(expected->checks, 1);
    }
}

TEST(one_pass_evicts_every_key_and_those_left_empty_are_forgotten)
{
    open_keyed_pool_of(1000);
    char keys[100][4];
    for (size_t i = 0; i < LENGTH(keys); i++) {
        snprintf(keys[i], sizeof keys[i], "%zu", i);
        release(acquire_for(keys[i]));
    }
    resource *kept = acquire_for("7");
    advance(HOUR);
    evict();
    for (size_t i = 0; i < LENGTH(keys); i++) {
        CHECK_EQUAL(stats_for(keys[i]).created, &fake.resources[i] == kept);
    }
    CHECK_EQUAL(stats().destroyed_by[ANYPOOL_REASON_IDLE], LENGTH(keys) - 1);
}

TEST(a_key_is_forgotten_when_its_only_waiter_leaves)
{
    open_keyed_pool_of(1);
    acquire_for("a");
    CHECK_EQUAL(refusal_for("b", 1), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(stats().timeouts, 1);
    CHECK_EQUAL(stats_for("b").timeouts, 0);
}

TEST(a_failing_key_is_forgotten_after_its_back_off)
{
    fake.failing_key = "down";
    open_keyed_pool_of(1);
    CHECK_EQUAL(refusal_for("down", PATIENCE), ANYPOOL_CREATE_FAILED);
    EVENTUALLY(stats_for("down").create_failures == 0);
    CHECK_EQUAL(stats().create_failures, 1);
}

TEST(close_fails_the_waiters_of_every_key)
{
    open_keyed_pool_of(1);
    acquire_for("a");
    borrower waiters[2];
    start_waiting_for(&waiters[0], "a", PATIENCE);
    start_waiting_for(&waiters[1], "b", PATIENCE);
    CHECK_EQUAL(anypool_close(pool, 0), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(outcome(&waiters[0]), ANYPOOL_CLOSED);
    CHECK_EQUAL(outcome(&waiters[1]), ANYPOOL_CLOSED);
    CHECK_EQUAL(refusal_for("c", PATIENCE), ANYPOOL_CLOSED);
    CHECK_EQUAL(anypool_invalidate_keyed(pool, "a", 1), ANYPOOL_CLOSED);
}

/* --- What the pool tells --- */

TEST(stats_are_kept_for_each_key_and_for_all)
{
    options.max_per_key = 2;
    open_keyed_pool_of(8);
    hold_one_each("aab");
    release(&fake.resources[2]);
    CHECK_EQUAL(refusal_for("a", 1), ANYPOOL_TIMEOUT);
    anypool_stats a = stats_for("a");
    anypool_stats b = stats_for("b");
    anypool_stats all = stats();
    CHECK(a.in_use == 2 && a.idle == 0 && a.peak_size == 2 && a.max_size == 2);
    CHECK(a.acquired == 2 && a.created == 2 && a.waited == 3 && a.timeouts == 1);
    CHECK(b.in_use == 0 && b.idle == 1 && b.acquired == 1 && b.timeouts == 0);
    CHECK(all.size == 3 && all.max_size == 8 && all.acquired == 3 && all.waited == 4);
}

TEST(a_timeout_tells_of_the_callers_key_and_of_the_pool)
{
    options.max_per_key = 1;
    open_keyed_pool_of(8);
    hold_one_each("ab");
    CHECK_EQUAL(refusal_for("a", 0), ANYPOOL_TIMEOUT);
    CHECK_CONTAINS(error.message, "2 of 8 in use");
    CHECK_CONTAINS(error.message, "for this key, 1 of 1 in use");
}

TEST(a_refusal_by_max_waiters_tells_of_the_callers_key_too)
{
    options.max_per_key = 1;
    options.max_waiters = 0;
    open_keyed_pool_of(8);
    hold_one_each("ab");
    CHECK_EQUAL(refusal_for("a", PATIENCE), ANYPOOL_TOO_MANY_WAITERS);
    CHECK_CONTAINS(error.message, "2 of 8 in use");
    CHECK_CONTAINS(error.message, "for this key, 1 of 1 in use");
}

TEST(no_message_shows_a_key)
{
    options.max_waiters = 0;
    options.leak_timeout_ms = MINUTE;
    fake.failing_key = "secret too";
    open_keyed_pool_of(1);
    CHECK_EQUAL(refusal_for("secret too", PATIENCE), ANYPOOL_CREATE_FAILED);
    CHECK(!strstr(error.message, "secret"));
    resource *held = acquire_for("secret");
    CHECK_EQUAL(refusal_for("secret", 0), ANYPOOL_TIMEOUT);
    CHECK(!strstr(error.message, "secret"));
    CHECK_EQUAL(refusal_for("secret", PATIENCE), ANYPOOL_TOO_MANY_WAITERS);
    CHECK(!strstr(error.message, "secret"));
    advance(MINUTE);
    evict();
    discard(held);
    CHECK_OK(anypool_close(pool, PATIENCE));
    CHECK_EQUAL(fake.logged, 5);
    for (int i = 0; i < fake.logged; i++) {
        CHECK(!strstr(fake.events[i].text.message, "secret"));
    }
}
