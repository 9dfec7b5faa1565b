/* What a pool of items allocates, and what it does when memory runs out. */
#include "kit.h"
#include "paused_time.h"
#include "shortage.h"

static void live_a_whole_life(void)
{
    WITH_ONE_RETRY(try_open_items("abc"));
    WITH_ONE_RETRY(set_items("bcdefghijklm"));
    WITH_ONE_RETRY(anypool_rest(pool, "b", 1, SECOND, NULL));
    caller callers[] = {{.among = "bc"}, {.count = 4}, {.among = "b"}, {0}, {.count = 2}};
    for (size_t i = 0; i < LENGTH(callers); i++) {
        WITH_ONE_RETRY(call(&callers[i], PATIENCE));
    }
    discard(callers[0].held[0]);
    WITH_ONE_RETRY(set_items("cz"));
    caller last = {.count = 2};
    WITH_ONE_RETRY(call(&last, PATIENCE));
}

static void refuse_each_allocation_in_turn(bool with_create, int64_t max_shares)
{
    errors_seen = 0;
    int nth = 0;
    do {
        use_items();
        options.max_shares = max_shares;
        if (with_create) {
            use_create();
        }
        refuse_requests(&allocations, ++nth, 1);
        live_a_whole_life();
        tear_down();
        refuse_none(&allocations);
        CHECK_EQUAL(live_blocks, 0);
        set_up();
    } while (allocations.refused);
    CHECK(errors_seen > 0);
}

TEST(any_allocation_may_fail_and_nothing_is_lost)
{
    refuse_each_allocation_in_turn(false, 1);
}

TEST(also_with_shares)
{
    refuse_each_allocation_in_turn(false, 2);
}

TEST(also_with_a_create)
{
    refuse_each_allocation_in_turn(true, 1);
}

ITEM_TEST(a_list_that_there_is_no_memory_for_changes_nothing)
{
    open_items("ab");
    int nth = 1;
    for (; refuse_requests(&allocations, nth, ALWAYS / 2), set_items("bcde") != ANYPOOL_OK; nth++) {
        refuse_none(&allocations);
        CHECK_TEXT(turns(2), "ab");
    }
    refuse_none(&allocations);
    CHECK(nth > 2);
}

ITEM_TEST(a_plain_lease_allocates_nothing)
{
    open_items("abc");
    turns(3);
    int before = allocations.requests;
    turns(30);
    CHECK_EQUAL(allocations.requests, before);
}

ITEM_TEST(keys_that_come_and_go_leave_nothing_behind)
{
    options.on_event = NULL;
    open_items("ab");
    long blocks = 0;
    for (int round = 0; round < 4; round++) {
        CHECK_OK(set_items((char[]){(char)('c' + (2 * round)), (char)('d' + (2 * round)), '\0'}));
        resource *held = take(NULL);
        rest(held->key, ANYPOOL_NEVER);
        discard(held);
        turns(1);
        CHECK(round < 2 || live_blocks == blocks);
        blocks = live_blocks;
    }
}
