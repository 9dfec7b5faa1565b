/* Threads that race for real, on the system's clock. Each check holds whichever thread wins. */
#include "fixture.h"

enum { RACES = 1000 };
static pthread_barrier_t race_line;
static anypool_lease contested;
static atomic_int winners;

static void *race_to_end_lease(void *index)
{
    bool leads = *(int *)index == 0;
    for (int race = 0; race < RACES; race++) {
        if (leads) {
            release(acquire());
            CHECK_OK(anypool_acquire(pool, PATIENCE, &contested, NULL));
        }
        pthread_barrier_wait(&race_line);
        bool discards = !leads && race % 8 == 0;
        winners += (discards ? anypool_discard : anypool_release)(pool, contested) == ANYPOOL_OK;
        pthread_barrier_wait(&race_line);
        if (leads) {
            CHECK_EQUAL(atomic_exchange(&winners, 0), 1);
        }
    }
    return NULL;
}

static void run_races(void)
{
    open_pool_of(1);
    pthread_barrier_init(&race_line, NULL, 2);
    run_threads(2, race_to_end_lease);
    pthread_barrier_destroy(&race_line);
}

TEST(one_of_two_racing_releases_wins)
{
    factory.reset = NULL;
    run_races();
    CHECK_EQUAL(stats().in_use, 0);
}

TEST(racing_releases_reset_once)
{
    run_races();
    evict();
    CHECK_EQUAL(fake.reset.calls + fake.destroyed, 2 * RACES);
}

static atomic_bool watching;

static void *watch_the_stats(void *unused)
{
    while (watching) {
        stats();
        sleep_us(10);
    }
    return unused;
}

TEST(the_order_holds_while_another_thread_reads_the_stats)
{
    open_pool_of(4);
    make_idle(4);
    watching = true;
    pthread_t watcher = start_thread(watch_the_stats, NULL);
    check_order_of_lending(100000);
    watching = false;
    join_thread(watcher);
}

static void *borrow_often(void *index)
{
    (void)index;
    for (int i = 0; i < 5000; i++) {
        release(acquire());
    }
    return NULL;
}

TEST(every_acquire_is_counted_however_it_was_served)
{
    open_pool_of(3);
    run_threads(4, borrow_often);
    CHECK_EQUAL(stats().acquired, 4 * 5000);
}

static void *acquire_as_the_key_goes_quiet(void *index)
{
    for (int turn = 0; turn < 200; turn++) {
        discard(acquire_for("a"));
        sleep_us((int64_t)(turn % 20) * (1 + *(int *)index) * 5);
    }
    return NULL;
}

TEST(a_key_that_goes_quiet_just_as_it_is_acquired_serves_the_acquire)
{
    options.on_event = NULL;
    open_keyed_pool_of(2);
    run_threads(2, acquire_as_the_key_goes_quiet);
    CHECK_EQUAL(stats().acquired, 400);
}

TEST(a_pool_may_be_freed_while_it_is_starting)
{
    options.min_idle = 4;
    for (int round = 1; round <= 100; round++) {
        open_pool();
        sleep_us(round);
        free_pool();
        EVENTUALLY(fake.disposed == round);
        CHECK_EQUAL(fake.destroyed, fake.created);
    }
}
