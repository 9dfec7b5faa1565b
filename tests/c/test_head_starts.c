/* A head start moves a caller up its queue. */
#include "fixture.h"
#include "paused_time.h"

/* Each borrower in turn must be the one that is served. */
static void check_served_in_order(resource *held, borrower *waiters, const int *order, int count)
{
    for (int i = 0; i < count; i++) {
        release(held);
        EVENTUALLY(waiters[order[i]].done);
        held = served(&waiters[order[i]]);
    }
}

TEST(callers_queue_by_their_arrival_less_their_head_start)
{
    open_pool_of(1);
    resource *held = acquire();
    const int64_t head_starts[] = {0, -HOUR, HOUR, 0, HOUR, INT64_MAX - 1, INT64_MIN + 1, MINUTE};
    borrower waiters[LENGTH(head_starts)];
    for (size_t i = 0; i < LENGTH(waiters); i++) {
        start_waiting_ahead(&waiters[i], NULL, head_starts[i]);
    }
    check_served_in_order(held, waiters, (int[]){5, 2, 4, 7, 0, 3, 1, 6}, LENGTH(waiters));
}

TEST(a_caller_that_has_waited_longer_than_the_head_start_stays_ahead)
{
    open_pool_of(1);
    resource *held = acquire();
    borrower waiters[2];
    start_waiting(&waiters[0], PATIENCE);
    pass_time(3);
    start_waiting_ahead(&waiters[1], NULL, 2);
    check_served_in_order(held, waiters, (int[]){0, 1}, 2);
}

TEST(it_also_orders_the_callers_of_different_keys)
{
    open_keyed_pool_of(1);
    resource *held = acquire_for("a");
    borrower waiters[3];
    start_waiting_for(&waiters[0], "a", PATIENCE);
    start_waiting_for(&waiters[1], "b", PATIENCE);
    start_waiting_ahead(&waiters[2], "c", HOUR);
    check_served_in_order(held, waiters, (int[]){2, 0, 1}, 3);
}

TEST(a_request_is_checked)
{
    open_pool();
    anypool_lease lease;
    anypool_request request = ANYPOOL_REQUEST_INIT;
    CHECK_OK(anypool_acquire_with(pool, &request, &lease, NULL));
    CHECK_OK(anypool_release(pool, lease));
    const anypool_request wrong[] = {
        {.struct_size = 0},
        {sizeof request, .timeout_ms = -1},
        {sizeof request, .head_start_ms = ANYPOOL_NEVER},
        {sizeof request, .key = "a", .key_size = 1},
    };
    const char *complaints[] = {"ANYPOOL_REQUEST_INIT", "timeout_ms", "head_start_ms", "no keys"};
    for (size_t i = 0; i < LENGTH(wrong); i++) {
        CHECK_EQUAL(anypool_acquire_with(pool, &wrong[i], &lease, &error),
                    ANYPOOL_INVALID_ARGUMENT);
        CHECK_CONTAINS(error.message, complaints[i]);
        CHECK(!lease.resource);
    }
    CHECK_EQUAL(anypool_acquire_with(pool, NULL, &lease, NULL), ANYPOOL_INVALID_ARGUMENT);
}
