/* How much the pool allocates, and what it does when memory or threads run out. */
#include <stdio.h>

#include "fixture.h"
#include "paused_time.h"
#include "shortage.h"

/* More than the table starts with room for. */
static const char *const keys[] = {"a", "b", "c", "d", "e", "f", "g", "h", "i", "j"};

static void live_a_whole_life(void)
{
    bool keyed = factory.create_keyed != NULL;
    anypool_lease leases[2 * LENGTH(keys)];
    size_t count = LENGTH(keys) * (size_t)options.max_shares;
    options.max_size = LENGTH(keys);
    options.min_idle = keyed ? 0 : 2;
    options.eviction_interval_ms = MINUTE;
    /* Calls that overlap need a worker each. */
    fake.create.hook = nap;
    fake.destroy.hook = nap;
    WITH_ONE_RETRY(anypool_open(&factory, &options, &pool, NULL));
    WITH_ONE_RETRY(anypool_wait_ready(pool, PATIENCE, NULL));
    for (size_t i = 0; i < count; i++) {
        WITH_ONE_RETRY(
            try_acquire(keyed ? keys[i % LENGTH(keys)] : NULL, PATIENCE, &leases[i], NULL));
    }
    for (size_t i = 0; i < count; i++) {
        CHECK_OK(anypool_release(pool, leases[i]));
    }
    WITH_ONE_RETRY(try_acquire(keyed ? "one too many" : NULL, PATIENCE, leases, NULL));
    CHECK_OK(anypool_release(pool, leases[0]));
    WITH_ONE_RETRY(anypool_clock_advance(options.clock, HOUR));
    WITH_ONE_RETRY(anypool_evict(pool, PATIENCE));
    CHECK_EQUAL(stats().idle, options.min_idle);
}

static void refuse_each_in_turn(supply *kind)
{
    errors_seen = 0;
    int nth = 0;
    anypool_factory chosen = factory;
    int64_t max_shares = options.max_shares;
    do {
        factory = chosen;
        options.max_shares = max_shares;
        refuse_requests(kind, ++nth, 1);
        live_a_whole_life();
        tear_down();
        refuse_none(kind);
        CHECK_EQUAL(live_blocks, 0);
        set_up();
    } while (kind->refused);
    /* Not every refusal has a caller to tell: the pool retries its own work in the background. */
    CHECK(errors_seen > 0);
}

/* First, because a process needs each handler only once. */
TEST(each_fork_handler_may_be_refused)
{
    NEEDS(FORK);
    for (int nth = 1; nth <= 2; nth++) {
        refuse_requests(&fork_handlers, nth, 1);
        CHECK_EQUAL(anypool_open(&factory, &options, &pool, NULL), ANYPOOL_NO_MEMORY);
        CHECK_EQUAL(fake.disposed, nth);
    }
    open_pool();
    check_full_capacity();
}

TEST(each_allocation_may_fail)
{
    refuse_each_in_turn(&allocations);
}

TEST(each_allocation_may_fail_with_keys)
{
    use_keys();
    refuse_each_in_turn(&allocations);
}

TEST(each_allocation_may_fail_with_shares)
{
    options.max_shares = 2;
    refuse_each_in_turn(&allocations);
}

TEST(each_allocation_may_fail_with_keys_and_shares)
{
    use_keys();
    options.max_shares = 2;
    refuse_each_in_turn(&allocations);
}

TEST(each_thread_start_may_fail_with_keys_and_shares)
{
    use_keys();
    options.max_shares = 2;
    refuse_each_in_turn(&thread_starts);
}

TEST(each_thread_start_may_fail)
{
    refuse_each_in_turn(&thread_starts);
}

static void check_shortage_is_an_error_while_it_lasts(supply *kind, const char *words)
{
    open_pool();
    refuse_all(kind);
    for (int attempt = 0; attempt < 2; attempt++) {
        CHECK_EQUAL(refusal(PATIENCE), ANYPOOL_NO_MEMORY);
        CHECK_CONTAINS(error.message, words);
    }
    CHECK_OK(anypool_resize(pool, 2, 8, NULL));
    CHECK_EQUAL(anypool_wait_ready(pool, PATIENCE, NULL), ANYPOOL_NO_MEMORY);
    CHECK_EQUAL(anypool_evict(pool, PATIENCE), ANYPOOL_NO_MEMORY);
    pass_time(5 * SECOND); /* after which only its own retries can wake the pool */
    refuse_none(kind);
    EVENTUALLY(fake.created == 2);
    check_full_capacity();
}

TEST(with_no_memory_callers_are_told_and_the_pool_recovers_by_itself)
{
    check_shortage_is_an_error_while_it_lasts(&allocations, "out of memory");
}

TEST(with_no_threads_callers_are_told_and_the_pool_recovers_by_itself)
{
    check_shortage_is_an_error_while_it_lasts(&thread_starts, "cannot start a thread");
}

TEST(inline_callbacks_need_no_thread_and_no_memory_beyond_a_slot)
{
    options.inline_callbacks = ALL_INLINE;
    options.validate_after_ms = 0;
    options.on_event = NULL;
    open_pool_of(1);
    discard(acquire());
    refuse_all(&thread_starts);
    refuse_all(&allocations);
    for (int turn = 0; turn < 10; turn++) {
        release(acquire());
        discard(acquire());
    }
    CHECK_EQUAL(thread_starts.refused + allocations.refused, 0);
    refuse_none(&thread_starts);
    refuse_none(&allocations);
}

TEST(there_is_no_clock_without_memory)
{
    refuse_requests(&allocations, 1, 1);
    CHECK(!anypool_clock_new());
}

static void outlast_the_wait_in_free(void)
{
    sleep_us(1200 * 1000L);
}

TEST(a_pool_freed_during_a_thread_start_that_fails_is_still_disposed_of)
{
    options.on_event = NULL;
    open_pool();
    thread_starts.before_refusal = outlast_the_wait_in_free;
    refuse_requests(&thread_starts, 1, 1);
    CHECK_EQUAL(refusal(0), ANYPOOL_TIMEOUT);
    EVENTUALLY(thread_starts.refused);
    free_pool();
    thread_starts.before_refusal = NULL;
    EVENTUALLY(fake.disposed == 1);
}

TEST(borrowing_what_exists_allocates_nothing)
{
    open_pool();
    make_idle(2);
    evict();
    int requests = allocations.requests;
    for (int i = 0; i < 10000; i++) {
        release(acquire());
        resource *outer = acquire();
        release(acquire());
        release(outer);
    }
    CHECK_EQUAL(allocations.requests, requests);
}

TEST(keys_that_have_come_and_gone_leave_nothing_behind)
{
    options.on_event = NULL;
    open_keyed_pool_of(1);
    release(acquire_for("first"));
    long blocks = live_blocks;
    for (int i = 0; i < 200; i++) {
        char key[16];
        snprintf(key, sizeof key, "%d", i);
        release(acquire_for(key));
        CHECK_EQUAL(live_blocks, blocks);
    }
}

TEST(memory_follows_the_resources_and_not_the_cap)
{
    options.on_event = NULL;
    bytes_requested = 0;
    open_pool_of(1000000);
    CHECK(bytes_requested < 16 * 1024UL);
    bytes_requested = 0;
    for (uint32_t count = 1; count <= 300; count++) {
        acquire();
        CHECK(bytes_requested <= 256UL * count);
    }
}
