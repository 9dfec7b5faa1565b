/* Event loops when memory, threads or descriptors run out. */

#include "kit.h"
#include "shortage.h"

LOOP_TEST(open_says_so_if_there_is_no_memory)
{
    open_pool();
    long blocks = live_blocks;
    refuse_all(&allocations);
    CHECK_EQUAL(anypool_loop_open(pool, &loop, &error), ANYPOOL_NO_MEMORY);
    refuse_none(&allocations);
    CHECK(!loop);
    CHECK_EQUAL(live_blocks, blocks);
}

LOOP_TEST(open_says_so_if_there_is_no_descriptor)
{
    NEEDS(DESCRIPTOR_LIMIT);
    open_pool();
    long blocks = live_blocks;
    struct rlimit limit;
    CHECK_EQUAL(getrlimit(RLIMIT_NOFILE, &limit), 0);
    CHECK_EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}), 0);
    anypool_status status = anypool_loop_open(pool, &loop, &error);
    CHECK_EQUAL(setrlimit(RLIMIT_NOFILE, &limit), 0);
    CHECK_EQUAL(status, ANYPOOL_NO_MEMORY);
    CHECK_CONTAINS(error.message, "cannot open a descriptor");
    CHECK(!loop);
    CHECK_EQUAL(live_blocks, blocks);
}

static void release_answer(query *self)
{
    if (self->held) {
        release_later(self->held);
    }
}

/* Makes more than the loop's table starts with room for, and returns how many failed. */
static int make_many_requests(void)
{
    query queries[20] = {0};
    for (size_t i = 0; i < LENGTH(queries); i++) {
        anypool_request request = {.struct_size = sizeof request,
                                   .timeout_ms = PATIENCE,
                                   .head_start_ms = 0,
                                   .key = i % 2 ? "a" : "b",
                                   .key_size = 1};
        queries[i].through = loop;
        queries[i].status =
            anypool_loop_acquire(loop, &request, record_answer, &queries[i], &queries[i].id);
        queries[i].then = release_answer;
    }
    int failures = 0;
    for (query *next = queries; next < queries + LENGTH(queries); next++) {
        anypool_status status = next->id ? answer(next) : next->status;
        CHECK(status == ANYPOOL_OK || status == ANYPOOL_NO_MEMORY);
        failures += status == ANYPOOL_NO_MEMORY;
    }
    return failures;
}

TEST(each_allocation_can_fail_and_costs_at_most_one_request)
{
    int failures = 0;
    int nth = 0;
    do {
        use_keys();
        options.max_shares = 2;
        options.on_event = NULL;
        open_loop_of(2);
        refuse_requests(&allocations, ++nth, 1);
        int failed = make_many_requests();
        refuse_none(&allocations);
        CHECK(failed <= 1);
        failures += failed;
        free_loop();
        tear_down();
        CHECK_EQUAL(live_blocks, 0);
        set_up();
    } while (allocations.refused);
    CHECK(failures >= 20);
}

LOOP_TEST(a_loop_that_is_warm_allocates_nothing)
{
    options.on_event = NULL;
    open_loop_of(1);
    int requests = 0;
    for (int i = 0; i < 100; i++) {
        query next = {0};
        ask(&next, PATIENCE);
        release_later(granted(&next));
        requests = i == 0 ? allocations.requests : requests;
    }
    CHECK_EQUAL(allocations.requests, requests);
}

LOOP_TEST(a_request_fails_if_no_worker_can_be_started)
{
    open_loop_of(1);
    refuse_all(&thread_starts);
    query first = {0};
    ask(&first, PATIENCE);
    CHECK_EQUAL(answer(&first), ANYPOOL_NO_MEMORY);
    refuse_none(&thread_starts);
    CHECK_CONTAINS(first.error.message, "cannot start a thread");
}

/* After an inline create, the pool has no worker. */
static void queue_a_reset_that_no_worker_can_take(void)
{
    options.inline_callbacks = ANYPOOL_INLINE_CREATE;
    options.on_event = NULL;
    open_pool_of(1);
    refuse_all(&thread_starts);
    release_later(acquire());
    EVENTUALLY(thread_starts.refused);
    CHECK_EQUAL(fake.reset.calls, 0);
}

TEST(a_reset_waits_until_a_worker_can_be_started)
{
    queue_a_reset_that_no_worker_can_take();
    refuse_none(&thread_starts);
    CHECK(acquire() == fake.resources);
}

TEST(such_a_reset_is_run_even_after_free)
{
    queue_a_reset_that_no_worker_can_take();
    free_pool();
    refuse_none(&thread_starts);
    EVENTUALLY(fake.disposed);
    CHECK_EQUAL(fake.destroyed, 1);
}
