/* Event loops with each of the pool's options. */
#include "kit.h"

LOOP_TEST(max_waiters_counts_requests_and_threads_together)
{
    options.max_waiters = 2;
    open_loop_of(1);
    acquire();
    borrower thread;
    start_waiting(&thread, PATIENCE);
    query admitted = {0};
    query refused = {0};
    ask(&admitted, PATIENCE);
    ask(&refused, PATIENCE);
    CHECK_EQUAL(answer(&refused), ANYPOOL_TOO_MANY_WAITERS);
    CHECK_EQUAL(refusal(PATIENCE), ANYPOOL_TOO_MANY_WAITERS);
    release(fake.resources);
    release(served(&thread));
    granted(&admitted);
}

LOOP_TEST(a_key_is_copied_and_a_full_key_holds_back_no_other)
{
    use_keys();
    options.max_per_key = 1;
    open_loop_of(2);
    resource *held = acquire_for("a");
    char key[] = "a";
    query same = {.key = key};
    ask(&same, PATIENCE);
    same.key = "a";
    key[0] = 'b';
    query other = {.key = key};
    ask(&other, PATIENCE);
    granted(&other);
    release(held);
    CHECK(granted(&same) == held);
}

LOOP_TEST(a_keyed_pool_refuses_a_missing_or_overlong_key_but_not_an_empty_one)
{
    use_keys();
    open_loop_of(1);
    static const char key[ANYPOOL_MAX_KEY_SIZE + 1];
    anypool_request overlong = {.struct_size = sizeof overlong, .key = key, .key_size = sizeof key};
    CHECK_EQUAL(anypool_loop_acquire(loop, &overlong, record_answer, NULL, NULL),
                ANYPOOL_INVALID_ARGUMENT);
    CHECK_EQUAL(anypool_loop_acquire(loop, NULL, record_answer, NULL, NULL),
                ANYPOOL_INVALID_ARGUMENT);
    query empty = {.key = ""};
    ask(&empty, PATIENCE);
    granted(&empty);
}

LOOP_TEST(idle_resources_give_way_to_a_heavy_request)
{
    open_weighted_pool_of(100);
    loop = new_loop();
    resource *light = acquire_for("a40");
    query heavy = {.key = "b70"};
    ask(&heavy, PATIENCE);
    release_later(light);
    granted(&heavy);
    CHECK(light->destroyed);
    CHECK_EQUAL(stats().weight, 70);
}

LOOP_TEST(done_is_told_why_a_key_was_refused)
{
    open_weighted_pool_of(100);
    loop = new_loop();
    query mistyped = {.key = "a"};
    query cancelled = {.key = "b"};
    query heavy = {.key = "c101"};
    ask(&mistyped, PATIENCE);
    ask(&cancelled, PATIENCE);
    ask(&heavy, PATIENCE);
    CHECK(anypool_loop_cancel(loop, cancelled.id));
    CHECK_EQUAL(answer(&mistyped), ANYPOOL_INVALID_ARGUMENT);
    CHECK_EQUAL(mistyped.error.code, FAKE_CODE);
    CHECK_CONTAINS(mistyped.error.message, FAKE_MESSAGE);
    CHECK_EQUAL(answer(&heavy), ANYPOOL_INVALID_ARGUMENT);
    CHECK_CONTAINS(heavy.error.message, "max_weight");
    CHECK(!cancelled.calls);
}

LOOP_TEST(a_request_that_a_lowered_budget_cannot_hold_gets_no_room)
{
    open_weighted_pool_of(100);
    loop = new_loop();
    acquire_for("a40");
    query heavy = {.key = "b70"};
    ask(&heavy, PATIENCE);
    CHECK_OK(anypool_set_max_weight(pool, 50, NULL));
    CHECK_EQUAL(answer(&heavy), ANYPOOL_NO_ROOM);
}

LOOP_TEST(requests_share_a_resource_and_a_cancelled_share_goes_to_the_next)
{
    options.max_shares = 2;
    open_loop_of(1);
    resource *held = acquire();
    query cancelled = {0};
    query next = {0};
    ask(&cancelled, PATIENCE);
    ask(&next, PATIENCE);
    CHECK_EQUAL(stats().waiting, 1);
    CHECK(anypool_loop_cancel(loop, cancelled.id));
    CHECK(granted(&next) == held);
}

LOOP_TEST(a_request_is_served_once_a_stuck_create_is_written_off)
{
    options.callback_timeout_ms = CALLBACK_TIMEOUT;
    options.fail_fast = false;
    fake.create.hang_next = 1;
    open_loop_of(1);
    query first = {0};
    ask(&first, PATIENCE);
    granted(&first);
    CHECK(fake.create.hanging);
    first_event(ANYPOOL_EVENT_CALLBACK_STUCK);
}

LOOP_TEST(a_lease_that_a_loop_holds_too_long_is_reported)
{
    options.leak_timeout_ms = MINUTE;
    open_loop_of(1);
    query first = {0};
    ask(&first, PATIENCE);
    granted(&first);
    advance(2 * MINUTE);
    evict();
    CHECK_EQUAL(count_events(ANYPOOL_EVENT_LEAK), 1);
}

LOOP_TEST(inline_callbacks_run_on_workers_for_a_loop)
{
    options.inline_callbacks = ALL_INLINE;
    options.validate_after_ms = 0;
    options.max_uses = 2;
    factory.reset = NULL;
    fake.create.hook = fake.validate.hook = fake.destroy.hook = check_on_worker;
    open_loop_of(1);
    for (int i = 0; i < 4; i++) {
        query next = {0};
        ask(&next, PATIENCE);
        release_later(granted(&next));
    }
    EVENTUALLY(fake.destroyed == 2);
    CHECK_EQUAL(fake.validate.calls, 2);
}
