/* A forked child may only free a loop that it inherits, and cannot disturb the parent's. */
#include <stdlib.h>
#include <unistd.h>

#include "kit.h"

static pid_t child;

static void fork_now(void)
{
    child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm(2 * PATIENCE / SECOND);
    }
}

/* The child ends here. */
static void check_that_child_succeeds(void)
{
    if (child == 0) {
        _exit(EXIT_SUCCESS);
    }
    int status;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK_EQUAL(status, 0);
}

/* A sanitizer's own locks do not survive a fork, so no thread may be starting at that instant. */
static void open_quiet_loop(void)
{
    options.on_event = NULL;
    open_loop_of(2);
    make_idle(2);
}

LOOP_TEST(the_child_is_refused_and_can_open_a_loop_of_its_own)
{
    NEEDS(FORK);
    open_quiet_loop();
    anypool_lease inherited = acquire()->lease;
    query due = {0};
    ask(&due, PATIENCE);
    fork_now();
    if (child == 0) {
        CHECK_EQUAL(anypool_loop_fd(loop), -1);
        CHECK_EQUAL(anypool_loop_acquire(loop, NULL, record_answer, NULL, NULL),
                    ANYPOOL_INVALID_ARGUMENT);
        CHECK(!anypool_loop_cancel(loop, due.id));
        anypool_loop_run(loop);
        CHECK(!due.calls);
        CHECK_EQUAL(anypool_release_later(pool, inherited), ANYPOOL_STALE_LEASE);
        query own = {.through = new_loop()};
        ask(&own, PATIENCE);
        CHECK_EQUAL(granted(&own)->process, getpid());
        CHECK_EQUAL(anypool_release_later(pool, inherited), ANYPOOL_STALE_LEASE);
        free_loop();
    }
    check_that_child_succeeds();
    CHECK(is_readable(loop, 0));
    granted(&due);
}

static void fork_in_done(query *self)
{
    (void)self;
    fork_now();
}

LOOP_TEST(after_a_fork_in_a_done_only_the_parent_delivers_the_rest)
{
    NEEDS(FORK);
    open_quiet_loop();
    query first = {.then = fork_in_done};
    query second = {0};
    ask(&first, PATIENCE);
    ask(&second, PATIENCE);
    anypool_loop_run(loop);
    CHECK_EQUAL(second.calls, child != 0);
    free_loop();
    check_that_child_succeeds();
}

static bool fork_in_weigh(void *context, const void *key, size_t key_size, uint64_t *weight,
                          anypool_error *reason)
{
    fork_now();
    return fake_weigh(context, key, key_size, weight, reason);
}

LOOP_TEST(after_a_fork_in_weigh_only_the_parent_makes_the_request)
{
    NEEDS(FORK);
    use_keys();
    factory.weigh = fork_in_weigh;
    options.max_weight = 10;
    open_loop_of(1);
    query first = {.through = loop};
    anypool_request request = {.struct_size = sizeof request,
                               .timeout_ms = PATIENCE,
                               .head_start_ms = 0,
                               .key = "a1",
                               .key_size = 2};
    anypool_status status = anypool_loop_acquire(loop, &request, record_answer, &first, NULL);
    CHECK_EQUAL(status, child ? ANYPOOL_OK : ANYPOOL_INVALID_ARGUMENT);
    check_that_child_succeeds();
    granted(&first);
}
