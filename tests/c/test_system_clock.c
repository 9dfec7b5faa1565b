/* A pool's sleeps end on the system's clock too. A busy machine can only make them longer, so these
 * tests check only that they are long enough. */
#include "fixture.h"

TEST(a_full_pool_times_out_no_sooner_than_asked)
{
    open_pool_of(1);
    acquire();
    int64_t start = now_ms();
    CHECK_EQUAL(refusal(30), ANYPOOL_TIMEOUT);
    CHECK(now_ms() - start >= 30);
}

TEST(the_longest_timeouts_do_not_overflow)
{
    open_pool_of(1);
    resource *held = acquire();
    const int64_t timeouts[] = {ANYPOOL_NEVER, ANYPOOL_NEVER - 1, ANYPOOL_NEVER / 1000000};
    for (size_t i = 0; i < LENGTH(timeouts); i++) {
        borrower waiter;
        start_waiting(&waiter, timeouts[i]);
        release(held);
        CHECK(served(&waiter) == held);
    }
}

TEST(the_evictor_runs_by_itself_on_the_real_clock)
{
    options.clock = NULL;
    options.idle_timeout_ms = 20;
    options.eviction_interval_ms = ANYPOOL_DEFAULT;
    open_pool_of(1);
    make_idle(1);
    EVENTUALLY(fake.destroyed == 1);
}

TEST(a_failed_create_is_retried_after_its_pause)
{
    options.fail_fast = false;
    fake.create.fail_next = 1;
    open_pool();
    int64_t start = now_ms();
    acquire();
    CHECK(now_ms() - start >= 50);
}

TEST(free_gives_up_on_a_stuck_destroy_after_a_second)
{
    open_pool_of(1);
    make_idle(1);
    fake.destroy.hang_next = 1;
    int64_t start = now_ms();
    free_pool();
    CHECK(now_ms() - start >= SECOND);
    let_go(&fake.destroy);
    EVENTUALLY(fake.disposed == 1);
}
