/* How long a worker stays. */
#include "fixture.h"
#include "paused_time.h"
#include "process.h"

static int count_workers(void)
{
    return live_threads() - 1; /* the evictor */
}

TEST(a_worker_stays_for_as_long_as_a_resource_that_it_made)
{
    options.min_idle = 3;
    options.on_event = NULL;
    fake.create.hang_next = 3;
    open_pool();
    EVENTUALLY(fake.create.hanging == 3);
    CHECK_EQUAL(count_workers(), 3);
    let_go(&fake.create);
    pass_time(2 * SECOND);
    CHECK_EQUAL(count_workers(), 3);
    resource *held = acquire();
    CHECK_OK(anypool_resize(pool, 0, 1, NULL));
    pass_time(2 * SECOND);
    CHECK_EQUAL(count_workers(), 1);
    CHECK(thread_is_alive(held->maker));
}

TEST(idle_workers_leave_after_a_second_and_come_back_for_the_next_job)
{
    open_pool();
    discard(acquire());
    pass_time(SECOND - 1);
    CHECK(count_workers() > 0);
    pass_time(1);
    CHECK_EQUAL(count_workers(), 0);
    check_full_capacity();
}
