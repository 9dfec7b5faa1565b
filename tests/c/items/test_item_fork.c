/* A pool of items in a forked child, and when a thread is cancelled. */
#include <stdlib.h>
#include <unistd.h>

#include "kit.h"

static anypool_lease parents_lease;

static void check_child(void)
{
    CHECK_EQUAL(anypool_get_item(pool, parents_lease, &(anypool_item){0}), ANYPOOL_STALE_LEASE);
    CHECK_EQUAL(anypool_blame(pool, parents_lease, true), ANYPOOL_STALE_LEASE);
    CHECK_EQUAL(refusal_for("a", 0), ANYPOOL_INVALID_ARGUMENT);
    CHECK_EQUAL(stats_for("c").max_size, 1);
    caller both = {.count = 2};
    CHECK_OK(call(&both, PATIENCE));
    CHECK_TEXT(both.got, "bc");
}

ITEM_TEST(a_child_has_the_latest_list_and_its_limits_but_no_rests)
{
    NEEDS(FORK);
    use_create();
    options.on_event = NULL;
    open_items("ab");
    CHECK_OK(set_items("bc"));
    CHECK_EQUAL(set_items("aa"), ANYPOOL_INVALID_ARGUMENT);
    CHECK_OK(anypool_set_key_limits(pool, "c", 1, 0, 1, NULL));
    parents_lease = take("c")->lease;
    rest("b", ANYPOOL_NEVER);
    run_in_child(check_child);
}

static void borrow_the_item(void)
{
    anypool_lease lease;
    CHECK_OK(anypool_acquire(pool, 0, &lease, NULL));
    CHECK(lease.resource == &fake.resources[0]);
}

static void borrow_in_child_and_grandchild(void)
{
    borrow_the_item();
    run_in_child(borrow_the_item);
}

ITEM_TEST(a_child_lends_the_items_that_the_pool_did_not_make)
{
    NEEDS(FORK);
    options.on_event = NULL;
    open_items("a");
    run_in_child(borrow_in_child_and_grandchild);
}

ITEM_TEST(a_thread_that_is_cancelled_gives_back_what_it_had_gathered)
{
    NEEDS(CANCELLATION);
    open_items("ab");
    take("a");
    caller pair = {.count = 2};
    start(&pair, PATIENCE);
    pthread_cancel(pair.thread);
    finish(&pair);
    CHECK(!pair.done);
    CHECK_OK(call(&(caller){0}, 0));
}
