/* A tenure keeps an idle resource for its key's next caller. It must not make a caller wait for
 * itself. */
#include "virtual_host.h"

enum { LOAD_MS = 2000 };

static void open_with_room_for_one(void)
{
    options.max_size = 1;
    options.max_weight = 1;
    backend.takes[ANP_JOB_CREATE] = LOAD_MS;
    open_core(WITH_WEIGHTS);
}

VIRTUAL_TEST(a_caller_does_not_wait_for_the_resource_that_only_it_has_used)
{
    open_with_room_for_one();
    use(1, "a");
    use(1, "a");
    CHECK(use(1, "b") < LOAD_MS + 100);
}

VIRTUAL_TEST(it_waits_for_one_that_another_caller_is_using)
{
    open_with_room_for_one();
    use(1, "a");
    use(2, "a");
    use(1, "a");
    CHECK(use(1, "b") > LOAD_MS + 1000);
}

VIRTUAL_TEST(one_client_whose_requests_each_have_a_new_task_waits_only_once)
{
    open_with_room_for_one();
    uint64_t task = 1;
    for (int round = 0; round < 6; round++) {
        const char *key = round % 2 ? "b" : "a";
        int64_t waited = use(task++, key);
        CHECK(round == 1 || waited < LOAD_MS + 100);
        use(task++, key);
    }
}
