/* The counts in anypool_stats. The fixture also checks their sum at every reading. */
#include "fixture.h"

TEST(each_place_is_counted_under_what_it_is_doing)
{
    open_pool();
    make_idle(4);
    resource *spare = acquire();
    acquire();
    fake.destroy.hang_next = 1;
    discard(acquire());
    fake.validate.hang_next = 1;
    CHECK_EQUAL(refusal(0), ANYPOOL_TIMEOUT);
    release(spare);
    fake.create.hang_next = 1;
    CHECK_OK(anypool_resize(pool, 4, 8, NULL));

    anypool_stats now = stats();
    CHECK_EQUAL(now.idle, 1);
    CHECK_EQUAL(now.in_use, 1);
    CHECK_EQUAL(now.creating, 1);
    CHECK_EQUAL(now.validating, 1);
    CHECK_EQUAL(now.destroying, 1);
    CHECK_EQUAL(now.peak_size, 5);
}

TEST(only_acquires_that_queued_count_as_waits)
{
    open_pool_of(1);
    make_idle(1);
    acquire();
    CHECK_EQUAL(refusal(0), ANYPOOL_TIMEOUT);
    anypool_stats before = stats();
    CHECK_EQUAL(before.waited, 1);

    CHECK_EQUAL(refusal(30), ANYPOOL_TIMEOUT);
    anypool_stats after = stats();
    CHECK_EQUAL(after.waited, 2);
    CHECK_EQUAL(after.timeouts, 2);
    CHECK_EQUAL(after.wait_time_ms, before.wait_time_ms + 30);
    uint64_t long_waits = 0;
    for (size_t i = 0; i < LENGTH(after.wait_histogram); i++) {
        if (anypool_wait_bucket_ms(i) >= 30) {
            long_waits += after.wait_histogram[i] - before.wait_histogram[i];
        }
    }
    CHECK_EQUAL(long_waits, 1);
}

TEST(the_wait_buckets_rise_to_one_without_a_limit)
{
    size_t bucket = 1;
    for (; anypool_wait_bucket_ms(bucket) != ANYPOOL_NEVER; bucket++) {
        CHECK(anypool_wait_bucket_ms(bucket) > anypool_wait_bucket_ms(bucket - 1));
    }
    anypool_stats blank = ANYPOOL_STATS_INIT;
    CHECK(bucket < LENGTH(blank.wait_histogram));
    CHECK_EQUAL(anypool_wait_bucket_ms(SIZE_MAX), ANYPOOL_NEVER);
}
