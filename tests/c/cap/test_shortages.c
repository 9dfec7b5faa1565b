/* A member refuses or recovers cleanly, whichever allocation or thread it is denied. */
#include <stdlib.h>

#include "members.h"
#include "shortage.h"

void *__real_realloc(void *block, size_t size);

/* NOLINTNEXTLINE(misc-use-internal-linkage): the linker calls for it */
void *__wrap_realloc(void *block, size_t size)
{
    void *volatile request = malloc(1); /* which shortage.c counts, and may refuse */
    bool is_granted = request != NULL;
    free(request);
    live_blocks += is_granted && !block;
    return is_granted ? __real_realloc(block, size) : NULL;
}

static bool is_shortage(anypool_status status)
{
    CHECK(status == ANYPOOL_OK || status == ANYPOOL_NO_MEMORY);
    return status == ANYPOOL_NO_MEMORY;
}

static void lease_from(anypool *member, const char *key)
{
    anypool_lease lease;
    EVENTUALLY(!is_shortage(anypool_acquire_keyed(member, key, 1, PATIENCE, &lease, NULL)));
    CHECK_OK(anypool_release(member, lease));
}

/* Two members open, hand a permit to each other, and close. */
static void hand_over(void)
{
    anypool *members[2];
    for (size_t index = 0; index < LENGTH(members); index++) {
        anypool_global_cap **cap = &rival_options.global_cap;
        EVENTUALLY(!is_shortage(anypool_global_cap_open("orders", 1, &cap_options, cap, NULL)));
        EVENTUALLY(!is_shortage(anypool_open(&factory, &rival_options, &members[index], NULL)));
        anypool_global_cap_free(*cap);
    }
    lease_from(members[0], "a");
    lease_from(members[1], "b");
    for (size_t index = 0; index < LENGTH(members); index++) {
        CHECK_OK(anypool_close(members[index], PATIENCE));
        anypool_free(members[index]);
    }
}

static void refuse_each_in_turn(supply *kind)
{
    use_keys();
    most_allowed = 1;
    long blocks = live_blocks;
    int nth = 0;
    do {
        refuse_requests(kind, ++nth, 1);
        hand_over();
        refuse_none(kind);
        EVENTUALLY(live_blocks == blocks);
        CHECK_EQUAL(count_members(), 0);
        end_clean_up(); /* the rounds' pauses together are as long as PATIENCE */
    } while (kind->refused > 0);
    CHECK(nth > 4);
}

CAP_TEST(each_allocation_may_fail)
{
    refuse_each_in_turn(&allocations);
}

CAP_TEST(each_thread_may_fail_to_start)
{
    refuse_each_in_turn(&thread_starts);
}

CAP_TEST(a_member_that_has_no_memory_keeps_its_permits_and_recovers)
{
    use_cap(2);
    open_pool();
    resource *held = acquire();
    refuse_all(&allocations);
    EVENTUALLY(allocations.refused > 0);
    CHECK(refusal(50) != ANYPOOL_OK);
    refuse_none(&allocations);
    CHECK(held_by("test") >= 1); /* it may already have the permit that it asked for */
    CHECK(acquire() != held);
}
