/* A forked child starts afresh, and an exit waits for nothing. Usage: test_fork [FORKS] */
#include <stdlib.h>
#include <unistd.h>

#include "fixture.h"

static const char *key_in_use(void)
{
    return factory.create_keyed ? "key" : NULL;
}

/* A sanitizer's own locks do not survive a fork, so no thread may be starting or allocating at that
 * instant. With no events, and resources made one at a time, none is. */
static void open_quiet_pool(uint32_t max_size)
{
    options.on_event = NULL;
    open_pool_of(max_size);
    for (int64_t leases = 0; leases < max_size * options.max_shares; leases++) {
        acquire_for(key_in_use());
    }
    for (resource *held = fake.resources; held < fake.resources + max_size; held++) {
        while (held->lent) {
            release(held);
        }
    }
}

static void use_own_resources(void)
{
    int inherited = fake.created;
    CHECK_EQUAL(stats().size, 0);
    CHECK_EQUAL(stats().acquired, 0);
    check_full_capacity();
    CHECK_EQUAL(acquire()->process, getpid());
    CHECK_EQUAL(fake.created, inherited + 2);
}

TEST(the_child_makes_its_own_resources_and_the_parents_still_work)
{
    NEEDS(FORK);
    open_quiet_pool(2);
    run_in_child(use_own_resources);
    check_full_capacity();
    CHECK_EQUAL(fake.created, 2);
}

static void end_inherited_lease(void)
{
    anypool_lease inherited = fake.resources[0].lease;
    for (int attempt = 0; attempt < 2; attempt++) {
        CHECK_EQUAL(anypool_release(pool, inherited), ANYPOOL_STALE_LEASE);
        CHECK_EQUAL(anypool_discard(pool, inherited), ANYPOOL_STALE_LEASE);
        release(acquire_for(key_in_use()));
    }
}

TEST(an_inherited_lease_is_stale_before_and_after_the_childs_first_use)
{
    NEEDS(FORK);
    open_quiet_pool(1);
    acquire();
    run_in_child(end_inherited_lease);
}

static void find_the_key_empty_and_capped(void)
{
    CHECK_EQUAL(stats_for("key").size, 0);
    end_inherited_lease();
    resource *own = acquire_for("key");
    CHECK_EQUAL(own->process, getpid());
    CHECK(acquire_for("key") == own);
    CHECK_EQUAL(refusal_for("key", 0), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(stats().size, 1);
}

TEST(the_child_keeps_the_limits_on_keys_and_shares_but_joins_nothing_of_the_parents)
{
    NEEDS(FORK);
    use_keys();
    options.max_per_key = 1;
    options.max_shares = 2;
    open_quiet_pool(1);
    CHECK_OK(anypool_resize(pool, 0, 2, NULL));
    resource *held = acquire_for("key");
    run_in_child(find_the_key_empty_and_capped);
    CHECK(acquire_for("key") == held);
}

static pid_t forked; /* by a callback */

static void fork_in_callback(void)
{
    fake.create.hook = fake.validate.hook = fake.reset.hook = fake.destroy.hook = NULL;
    forked = fork();
    CHECK(forked >= 0);
}

static void check_key_limits(void)
{
    CHECK_EQUAL(stats_for("a3").max_size, 2);
    CHECK_OK(anypool_wait_ready(pool, PATIENCE, NULL));
    CHECK_EQUAL(stats().weight, 3);
    CHECK_EQUAL(stats().max_weight, 7);
    CHECK_EQUAL(fake.weighed, 1);
}

TEST(the_child_keeps_a_keys_own_limits_and_the_present_budget)
{
    NEEDS(FORK);
    options.on_event = NULL;
    open_weighted_pool_of(10);
    CHECK_OK(anypool_set_key_limits(pool, "a3", 2, 1, 2, NULL));
    CHECK_OK(anypool_set_max_weight(pool, 7, NULL));
    CHECK_OK(anypool_wait_ready(pool, PATIENCE, NULL));
    run_in_child(check_key_limits);
}

TEST(a_release_whose_reset_forks_takes_effect_only_in_the_parent)
{
    NEEDS(FORK);
    open_quiet_pool(1);
    fake.reset.hook = fork_in_callback;
    anypool_lease lease;
    CHECK_OK(anypool_acquire(pool, PATIENCE, &lease, NULL));
    anypool_status status = anypool_release(pool, lease);
    if (forked == 0) {
        _exit(status == ANYPOOL_STALE_LEASE ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    CHECK_OK(status);
    check_succeeds(forked);
}

/* Ends the child, once it has shown that its own pool works. */
static void end_child_of_callback(void)
{
    if (forked == 0) {
        alarm(2 * PATIENCE / SECOND);
        CHECK_EQUAL(acquire()->process, getpid());
        _exit(EXIT_SUCCESS);
    }
    check_succeeds(forked);
}

static void open_pool_with_inline_callbacks(void)
{
    options.inline_callbacks = ALL_INLINE;
    options.validate_after_ms = 0;
    open_quiet_pool(1);
    CHECK_OK(anypool_resize(pool, 0, 2, NULL));
}

TEST(an_acquire_whose_inline_create_forks_takes_effect_only_in_the_parent)
{
    NEEDS(FORK);
    open_pool_with_inline_callbacks();
    acquire();
    fake.create.hook = fork_in_callback;
    anypool_lease lease;
    anypool_status status = anypool_acquire(pool, PATIENCE, &lease, &error);
    if (forked == 0) {
        CHECK(status == ANYPOOL_INVALID_ARGUMENT && !lease.resource);
        CHECK_CONTAINS(error.message, "forked");
    }
    end_child_of_callback();
    CHECK_OK(status);
    hold(NULL, lease);
}

/* Whether the resource comes from the cache or not. */
TEST(an_inline_check_that_forks_lends_the_child_nothing_of_the_parents)
{
    NEEDS(FORK);
    open_pool_with_inline_callbacks();
    for (int turn = 0; turn < 4; turn++) {
        release(acquire());
        if (turn % 2) {
            stats(); /* clears the cache */
        }
        fake.validate.hook = fork_in_callback;
        anypool_lease lease;
        anypool_status status = anypool_acquire(pool, PATIENCE, &lease, NULL);
        CHECK(status == ANYPOOL_OK ? hold(NULL, lease)->process == getpid() : forked == 0);
        end_child_of_callback();
        release(lease.resource);
    }
}

TEST(a_discard_whose_inline_destroy_forks_takes_effect_only_in_the_parent)
{
    NEEDS(FORK);
    open_pool_with_inline_callbacks();
    anypool_lease lease;
    CHECK_OK(anypool_acquire(pool, PATIENCE, &lease, NULL));
    fake.destroy.hook = fork_in_callback;
    anypool_status status = anypool_discard(pool, lease);
    CHECK_EQUAL(status, forked ? ANYPOOL_OK : ANYPOOL_STALE_LEASE);
    end_child_of_callback();
}

static void end_inherited_lease_and_use_own_resources(void)
{
    CHECK_EQUAL(anypool_release(pool, fake.resources[0].lease), ANYPOOL_STALE_LEASE);
    CHECK_EQUAL(acquire()->process, getpid());
}

/* So busy a pool lends a thread its last slot without a look at the clock or the cache. */
TEST(the_child_of_a_busy_thread_does_not_inherit_its_last_slot)
{
    NEEDS(FORK);
    factory.validate = NULL;
    factory.reset = NULL;
    open_quiet_pool(1);
    for (int turn = 0; turn < 6; turn++) {
        for (int64_t until = now_ms() + 30; now_ms() < until;) {
            release(acquire());
        }
        resource *held = turn % 2 ? acquire() : NULL;
        run_in_child(end_inherited_lease_and_use_own_resources);
        if (held) {
            release(held);
        }
    }
}

static void free_and_find_nothing_disposed(void)
{
    free_pool();
    CHECK_EQUAL(fake.disposed, 0);
}

static void use_close_and_free(void)
{
    release(acquire());
    CHECK_OK(anypool_close(pool, PATIENCE));
    CHECK_EQUAL(fake.destroyed, 1);
    free_and_find_nothing_disposed();
}

TEST(only_the_opening_process_disposes)
{
    NEEDS(FORK);
    open_quiet_pool(1);
    run_in_child(free_and_find_nothing_disposed);
    run_in_child(use_close_and_free);
}

static void stay_empty_until_used(void)
{
    CHECK_EQUAL(stats().min_idle, 2);
    advance(HOUR);
    CHECK_EQUAL(stats().size, 0);
    CHECK_OK(anypool_wait_ready(pool, PATIENCE, NULL));
    advance(8 * HOUR);
    CHECK_EQUAL(stats().destroyed_by[ANYPOOL_REASON_HARD_IDLE], 2);
}

TEST(the_child_keeps_the_limits_and_the_clock_but_is_not_started)
{
    NEEDS(FORK);
    options.eviction_interval_ms = MINUTE;
    open_quiet_pool(2);
    CHECK_OK(anypool_resize(pool, 2, 2, NULL));
    run_in_child(stay_empty_until_used);
}

static void find_it_closed(void)
{
    CHECK_EQUAL(refusal(PATIENCE), ANYPOOL_CLOSED);
    CHECK_OK(anypool_close(pool, 0));
}

TEST(a_closed_pool_stays_closed_in_the_child)
{
    NEEDS(FORK);
    open_quiet_pool(1);
    acquire();
    CHECK_EQUAL(anypool_close(pool, 0), ANYPOOL_TIMEOUT);
    run_in_child(find_it_closed);
}

static void *borrow_once(void *index)
{
    (void)index;
    anypool_lease lease;
    CHECK_OK(try_acquire(key_in_use(), PATIENCE, &lease, NULL));
    CHECK_EQUAL(((resource *)lease.resource)->process, getpid());
    CHECK_OK(anypool_release(pool, lease));
    return NULL;
}

static void race_for_first_use(void)
{
    run_threads(3, borrow_once);
    CHECK_EQUAL(stats().acquired, 3);
}

static atomic_int borrowers_running;
static atomic_bool forks_are_over;

static void *borrow_without_rest(void *unused)
{
    borrowers_running++;
    while (!forks_are_over) {
        borrow_once(NULL);
        stats();
    }
    return unused;
}

static void fork_among_borrowers(void)
{
    borrowers_running = 0;
    forks_are_over = false;
    pthread_t borrowers[3];
    open_quiet_pool(2);
    for (size_t i = 0; i < LENGTH(borrowers); i++) {
        borrowers[i] = start_thread(borrow_without_rest, NULL);
    }
    EVENTUALLY(borrowers_running == LENGTH(borrowers));
    for (int64_t forks = argument(1, 20); forks > 0; forks--) {
        run_in_child(race_for_first_use);
    }
    forks_are_over = true;
    for (size_t i = 0; i < LENGTH(borrowers); i++) {
        join_thread(borrowers[i]);
    }
}

TEST(a_child_forked_while_other_threads_are_in_mid_acquire_works)
{
    NEEDS(FORK);
    fork_among_borrowers();
}

TEST(a_child_forked_in_mid_acquire_works_with_keys)
{
    NEEDS(FORK);
    use_keys();
    fork_among_borrowers();
}

TEST(a_child_forked_in_mid_acquire_works_with_shares)
{
    NEEDS(FORK);
    options.max_shares = 2;
    fork_among_borrowers();
}

TEST(a_child_forked_in_mid_acquire_works_with_keys_and_shares)
{
    NEEDS(FORK);
    use_keys();
    options.max_shares = 2;
    fork_among_borrowers();
}

static void exit_with_a_stuck_destroy(void)
{
    options.on_event = NULL;
    open_pool_of(2);
    make_idle(2);
    fake.destroy.hang_next = 1;
    discard(acquire());
    EVENTUALLY(fake.destroy.hanging);
    /* NOLINTNEXTLINE(concurrency-mt-unsafe): an exit with threads running is what is tested */
    exit(EXIT_SUCCESS);
}

TEST(a_process_exits_with_its_pool_open_and_a_callback_stuck)
{
    NEEDS(FORK);
    run_in_child(exit_with_a_stuck_destroy);
}
