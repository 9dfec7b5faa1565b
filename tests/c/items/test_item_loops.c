/* Items through an event loop. */
#include <string.h>

#include "kit.h"
#include "paused_time.h"

static anypool_loop *loop;

static void open_loop(const char *letters)
{
    open_items(letters);
    CHECK_OK(anypool_loop_open(pool, &loop, NULL));
}

static void done(void *self, anypool_status status, anypool_lease lease, const anypool_error *why)
{
    CHECK_EQUAL(why == NULL, status == ANYPOOL_OK);
    note_answer(self, status, lease);
}

/* The request is overwritten at once, since the loop must have copied it. */
static uint64_t ask(caller *self, int64_t timeout_ms)
{
    uint64_t id;
    prepare(self, timeout_ms);
    CHECK_OK(anypool_loop_acquire(loop, &self->request, done, self, &id));
    memset(self->named, 0, sizeof self->named);
    return id;
}

static anypool_status answer(caller *self)
{
    while (!self->done) {
        CHECK(becomes_readable(anypool_loop_fd(loop), PATIENCE));
        anypool_loop_run(loop);
    }
    return self->status;
}

ITEM_TEST(a_loop_asks_for_items_as_a_thread_does)
{
    open_loop("abcde");
    resource *held = take("b");
    char letters[] = "ba";
    caller callers[] = {{.among = letters, .avoid = "a"}, {.prefer = "e"}, {.count = 2}, {0}};
    for (size_t i = 0; i < LENGTH(callers); i++) {
        ask(&callers[i], PATIENCE);
    }
    letters[0] = 'x';
    release(held);
    const char *expected[] = {"b", "e", "ac", "d"};
    for (size_t i = 0; i < LENGTH(callers); i++) {
        CHECK_OK(answer(&callers[i]));
        CHECK_TEXT(callers[i].got, expected[i]);
    }
    anypool_loop_free(loop);
}

ITEM_TEST(a_key_asks_for_that_item_and_only_a_malformed_request_fails_the_call)
{
    open_loop("ab");
    caller self = {0};
    anypool_request request = ANYPOOL_REQUEST_INIT;
    request.key = "b";
    request.key_size = 1;
    CHECK_OK(anypool_loop_acquire(loop, &request, done, &self, NULL));
    CHECK_OK(answer(&self));
    CHECK_TEXT(self.got, "b");
    request.count = 2;
    CHECK_EQUAL(anypool_loop_acquire(loop, &request, done, &self, NULL), ANYPOOL_INVALID_ARGUMENT);
    caller hopeless = {.among = "x"};
    ask(&hopeless, PATIENCE);
    CHECK_EQUAL(answer(&hopeless), ANYPOOL_INVALID_ARGUMENT);
    anypool_loop_free(loop);
}

ITEM_TEST(timeouts_and_the_ends_of_rests_arrive_through_the_descriptor)
{
    open_loop("ab");
    rest("a", 2 * SECOND);
    int64_t began = now_ms();
    caller hurried = {.count = 2};
    ask(&hurried, SECOND);
    CHECK_EQUAL(answer(&hurried), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(now_ms(), began);
    caller patient = {.count = 2};
    ask(&patient, PATIENCE);
    CHECK_OK(answer(&patient));
    CHECK_EQUAL(now_ms() - began, 2 * SECOND);
    release(patient.held[0]);
    ask(&hurried, SECOND);
    CHECK_EQUAL(answer(&hurried), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(stats().in_use, 1);
    anypool_loop_free(loop);
}

ITEM_TEST(cancelling_gives_back_what_was_gathered_or_granted)
{
    open_loop("abc");
    resource *held = take("c");
    caller three = {.count = 3};
    CHECK(anypool_loop_cancel(loop, ask(&three, PATIENCE)));
    CHECK_EQUAL(stats().in_use, 1);
    release(held);
    CHECK(anypool_loop_cancel(loop, ask(&three, PATIENCE)));
    ask(&three, PATIENCE);
    anypool_loop_free(loop);
    CHECK_EQUAL(stats().in_use + stats().failing, 0);
    CHECK_EQUAL(stats().acquired, 1);
    CHECK_OK(call(&three, 0));
}

ITEM_TEST(a_grant_that_is_cancelled_does_not_use_up_the_probe)
{
    open_loop("ab");
    discard(take("a"));
    take("b");
    pass_time(SECOND);
    caller probe = {0};
    CHECK(anypool_loop_cancel(loop, ask(&probe, PATIENCE)));
    CHECK_EQUAL(stats().failing, 1);
    CHECK_ITEM(take(NULL), "a");
    anypool_loop_free(loop);
}

ITEM_TEST(blame_lasts_until_a_worker_has_run_the_reset)
{
    open_items("a");
    resource *held = take(NULL);
    blame(held, true);
    held->lent--;
    CHECK_OK(anypool_release_later(pool, held->lease));
    EVENTUALLY(stats().failing == 1);
}
