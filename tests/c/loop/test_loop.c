/* How an event loop borrows: delivery, order, timeouts, cancellation and the descriptor. */
#include <unistd.h>

#include "kit.h"
#include "paused_time.h"
#include "process.h"

LOOP_TEST(done_is_called_once_and_only_from_run_even_if_a_resource_is_idle)
{
    open_loop_of(1);
    make_idle(1);
    CHECK(!is_readable(loop, 0));
    query first = {0};
    ask(&first, 0);
    CHECK(is_readable(loop, 0));
    anypool_loop_run(loop);
    CHECK(first.held == fake.resources);
    CHECK(!is_readable(loop, 0));
    anypool_loop_run(loop);
    CHECK(!anypool_loop_cancel(loop, first.id));
    CHECK_EQUAL(stats().acquired, 2);
}

LOOP_TEST(no_call_waits_for_a_create_that_hangs)
{
    fake.create.hang_next = 1;
    open_loop_of(1);
    query first = {0};
    ask(&first, ANYPOOL_NEVER);
    EVENTUALLY(fake.create.hanging);
    anypool_loop_run(loop);
    CHECK(!first.calls && !is_readable(loop, 0));
    let_go(&fake.create);
    CHECK(granted(&first)->maker != gettid());
}

LOOP_TEST(a_null_request_has_the_pools_timeout_and_the_id_is_optional)
{
    options.acquire_timeout_ms = 20;
    open_loop_of(1);
    acquire();
    query plain = {.through = loop};
    int64_t start = now_ms();
    CHECK_OK(anypool_loop_acquire(loop, NULL, record_answer, &plain, NULL));
    CHECK_EQUAL(answer(&plain), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(now_ms() - start, 20);
    CHECK_CONTAINS(plain.error.message, "pool 'test': ");
    CHECK_EQUAL(stats().timeouts, 1);
    first_event(ANYPOOL_EVENT_TIMEOUT);
}

LOOP_TEST(each_request_times_out_at_its_own_deadline)
{
    open_loop_of(1);
    resource *held = acquire();
    query patient = {0};
    query hasty = {0};
    query instant = {0};
    ask(&patient, HOUR);
    ask(&hasty, 10);
    ask(&instant, 0);
    anypool_loop_run(loop);
    CHECK_EQUAL(instant.status, ANYPOOL_TIMEOUT);
    CHECK_EQUAL(answer(&hasty), ANYPOOL_TIMEOUT);
    CHECK(!patient.calls);
    release(held);
    granted(&patient);
}

LOOP_TEST(thousands_can_time_out_together)
{
    options.on_event = NULL;
    open_loop_of(1);
    acquire();
    static query crowd[3000];
    for (size_t i = 0; i < LENGTH(crowd); i++) {
        ask(&crowd[i], 20);
    }
    for (size_t i = 0; i < LENGTH(crowd); i++) {
        CHECK_EQUAL(answer(&crowd[i]), ANYPOOL_TIMEOUT);
    }
    CHECK_EQUAL(stats().waiting, 0);
}

LOOP_TEST(a_grant_stands_although_its_deadline_passes_before_the_run)
{
    open_loop_of(1);
    make_idle(1);
    query early = {0};
    query late = {0};
    ask(&early, 1);
    ask(&late, 5);
    EVENTUALLY(stats().timeouts == 1);
    granted(&early);
    CHECK_EQUAL(answer(&late), ANYPOOL_TIMEOUT);
}

static query follower;

static void ask_for_follower(query *self)
{
    (void)self;
    follower = (query){0};
    ask(&follower, 0);
}

LOOP_TEST(edge_triggered_epoll_misses_neither_a_timeout_nor_what_falls_due_during_a_run)
{
    NEEDS(EPOLL);
    open_loop_of(1);
    acquire();
    int epoll = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    CHECK_EQUAL(epoll_ctl(epoll, EPOLL_CTL_ADD, anypool_loop_fd(loop), &event), 0);
    for (int round = 0; round < 3; round++) {
        query leader = {.then = ask_for_follower};
        ask(&leader, 5);
        pass_time(5);
        CHECK_EQUAL(epoll_wait(epoll, &event, 1, 0), 1);
        anypool_loop_run(loop);
        CHECK(leader.status == ANYPOOL_TIMEOUT && !follower.calls);
        CHECK_EQUAL(epoll_wait(epoll, &event, 1, 0), 1);
        anypool_loop_run(loop);
        CHECK(follower.calls);
        CHECK_EQUAL(epoll_wait(epoll, &event, 1, 0), 0);
    }
    close(epoll);
}

LOOP_TEST(loops_and_blocking_threads_are_served_in_order_of_arrival)
{
    open_loop_of(1);
    anypool_loop *other = new_loop();
    resource *held = acquire();
    query queries[6] = {0};
    borrower threads[LENGTH(queries)];
    for (size_t i = 0; i < LENGTH(queries); i++) {
        queries[i].through = i % 2 ? other : loop;
        ask(&queries[i], PATIENCE);
        start_waiting(&threads[i], PATIENCE);
    }
    for (size_t i = 0; i < LENGTH(queries); i++) {
        release(held);
        CHECK(is_readable(queries[i].through, 0) && !is_readable(i % 2 ? loop : other, 0));
        release(granted(&queries[i]));
        held = served(&threads[i]);
    }
    anypool_loop_free(other);
}

LOOP_TEST(a_thread_that_borrows_in_a_tight_loop_cannot_overtake_a_request)
{
    open_loop_of(1);
    for (int i = 0; i < 2000; i++) {
        release(acquire());
    }
    resource *held = acquire();
    query waiting = {0};
    ask(&waiting, PATIENCE);
    release(held);
    CHECK_EQUAL(refusal(0), ANYPOOL_TIMEOUT);
    granted(&waiting);
}

LOOP_TEST(a_head_start_puts_a_request_before_a_thread_that_came_first)
{
    open_loop_of(1);
    resource *held = acquire();
    borrower thread;
    start_waiting(&thread, PATIENCE);
    query urgent = {.head_start_ms = HOUR};
    ask(&urgent, PATIENCE);
    release(held);
    release(granted(&urgent));
    served(&thread);
}

LOOP_TEST(a_cancelled_request_leaves_the_queue_and_never_times_out)
{
    fake.create.hang_next = 1;
    open_loop_of(1);
    query cancelled = {0};
    query later = {0};
    ask(&cancelled, 5);
    CHECK(anypool_loop_cancel(loop, cancelled.id));
    CHECK(!anypool_loop_cancel(loop, cancelled.id));
    CHECK_EQUAL(stats().waiting, 0);
    ask(&later, 20);
    CHECK_EQUAL(answer(&later), ANYPOOL_TIMEOUT);
    CHECK(!cancelled.calls);
}

LOOP_TEST(cancelling_passes_an_undelivered_lease_on_without_a_reset_or_a_use)
{
    options.max_uses = 2;
    open_loop_of(1);
    make_idle(1);
    query cancelled = {0};
    query next = {0};
    ask(&cancelled, PATIENCE);
    ask(&next, PATIENCE);
    CHECK(is_readable(loop, 0));
    CHECK(anypool_loop_cancel(loop, cancelled.id));
    CHECK(granted(&next) == fake.resources);
    CHECK(!cancelled.calls);
    CHECK_EQUAL(fake.reset.calls, 1);
    CHECK_EQUAL(stats().acquired, 2);
}

LOOP_TEST(an_undelivered_failure_can_be_cancelled_too)
{
    open_loop_of(1);
    acquire();
    query cancelled = {0};
    ask(&cancelled, 0);
    CHECK(anypool_loop_cancel(loop, cancelled.id));
    anypool_loop_run(loop);
    CHECK(!cancelled.calls && !is_readable(loop, 0));
}

LOOP_TEST(an_id_that_is_stale_made_up_or_another_loops_cancels_nothing)
{
    open_loop_of(1);
    acquire();
    query old = {0};
    query pending = {0};
    query foreign = {.through = new_loop()};
    ask(&old, 0);
    answer(&old);
    ask(&pending, PATIENCE);
    for (int i = 0; i < 2; i++) {
        ask(&foreign, 0);
        answer(&foreign);
    }
    uint64_t wrong[] = {old.id, foreign.id, 0, 1, UINT64_MAX, pending.id + 1};
    for (size_t i = 0; i < LENGTH(wrong); i++) {
        CHECK(!anypool_loop_cancel(loop, wrong[i]));
    }
    CHECK(anypool_loop_cancel(loop, pending.id));
    anypool_loop_free(foreign.through);
}

LOOP_TEST(free_cancels_what_is_pending_and_leaves_delivered_leases_valid)
{
    open_pool_of(2);
    make_idle(2);
    int descriptors = count_descriptors();
    loop = new_loop();
    CHECK(!is_inherited_by_programs(anypool_loop_fd(loop)));
    query delivered = {0};
    query pending[20] = {0};
    ask(&delivered, PATIENCE);
    granted(&delivered);
    for (size_t i = 0; i < LENGTH(pending); i++) {
        ask(&pending[i], PATIENCE);
    }
    borrower thread;
    start_waiting(&thread, PATIENCE);
    free_loop();
    served(&thread);
    CHECK(!pending[0].calls && !pending[1].calls);
    CHECK_EQUAL(stats().waiting, 0);
    CHECK_EQUAL(count_descriptors(), descriptors);
    release(delivered.held);
}

LOOP_TEST(close_fails_the_requests_that_wait_and_those_that_follow)
{
    open_loop_of(1);
    acquire();
    query before = {0};
    ask(&before, ANYPOOL_NEVER);
    CHECK_EQUAL(anypool_close(pool, 0), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(answer(&before), ANYPOOL_CLOSED);
    CHECK_CONTAINS(before.error.message, "it is closed");
    query after = {.through = new_loop()};
    ask(&after, ANYPOOL_NEVER);
    CHECK_EQUAL(answer(&after), ANYPOOL_CLOSED);
    anypool_loop_free(after.through);
}

LOOP_TEST(a_failed_create_arrives_with_the_factorys_error)
{
    fake.create.fail_next = ALWAYS;
    open_loop_of(1);
    query first = {0};
    ask(&first, PATIENCE);
    CHECK_EQUAL(answer(&first), ANYPOOL_CREATE_FAILED);
    CHECK_EQUAL(first.error.code, FAKE_CODE);
    CHECK_CONTAINS(first.error.message, FAKE_MESSAGE);
}

LOOP_TEST(bad_arguments_are_refused_at_once)
{
    open_loop_of(1);
    anypool_loop *made = loop;
    CHECK_EQUAL(anypool_loop_open(NULL, &made, &error), ANYPOOL_INVALID_ARGUMENT);
    CHECK_CONTAINS(error.message, "pool must not be NULL");
    CHECK(!made);
    CHECK_EQUAL(anypool_loop_open(pool, NULL, &error), ANYPOOL_INVALID_ARGUMENT);
    CHECK_CONTAINS(error.message, "loop must not be NULL");

    const anypool_request bad[] = {
        {0},
        {.struct_size = sizeof *bad, .timeout_ms = -1},
        {.struct_size = sizeof *bad, .head_start_ms = ANYPOOL_NEVER},
        {.struct_size = sizeof *bad, .key = "a", .key_size = 1},
    };
    for (size_t i = 0; i < LENGTH(bad); i++) {
        uint64_t id = 1;
        CHECK_EQUAL(anypool_loop_acquire(loop, &bad[i], record_answer, NULL, &id),
                    ANYPOOL_INVALID_ARGUMENT);
        CHECK_EQUAL(id, 0);
    }
    CHECK_EQUAL(anypool_loop_acquire(loop, NULL, NULL, NULL, NULL), ANYPOOL_INVALID_ARGUMENT);
    CHECK_EQUAL(anypool_loop_acquire(NULL, NULL, record_answer, NULL, NULL),
                ANYPOOL_INVALID_ARGUMENT);
    CHECK(!is_readable(loop, 0));
    CHECK_EQUAL(anypool_loop_fd(NULL), -1);
    CHECK(!anypool_loop_cancel(NULL, 1));
    anypool_loop_run(NULL);
    anypool_loop_free(NULL);
}

static void *release_and_run_while_cancelled(void *held)
{
    pthread_cancel(pthread_self());
    release(held);
    anypool_loop_run(loop);
    pthread_testcancel();
    return NULL;
}

/* The descriptor is written and read under the pool's lock. */
LOOP_TEST(a_thread_is_not_cancelled_while_it_signals_or_clears_the_descriptor)
{
    NEEDS(CANCELLATION);
    open_loop_of(1);
    resource *held = acquire();
    query waiting = {0};
    ask(&waiting, PATIENCE);
    CHECK(join_thread(start_thread(release_and_run_while_cancelled, held)) == PTHREAD_CANCELED);
    CHECK(waiting.held == held);
    CHECK(!is_readable(loop, 0));
}
