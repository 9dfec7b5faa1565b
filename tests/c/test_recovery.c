/* How soon a caller is served when idle resources have died or gone silent, with no options set. */
#include "virtual_host.h"

static void leave_silent(int idle, uint32_t max_size)
{
    options.max_size = max_size;
    open_core(0);
    leave_idle(idle, NULL);
    backend.silent_up_to = idle;
}

static void check_served_in_a_second_with_room(int idle)
{
    leave_silent(idle, idle + 1);
    CHECK(use(1, NULL) <= 1100);
    pass_time(MINUTE);
    CHECK_EQUAL(core_stats().validation_failures, idle);
    CHECK_EQUAL(core_stats().size, 1);
}

VIRTUAL_TEST(with_room_a_caller_waits_a_second_behind_8_silent_resources)
{
    check_served_in_a_second_with_room(8);
}

VIRTUAL_TEST(with_room_a_caller_waits_a_second_behind_100)
{
    check_served_in_a_second_with_room(100);
}

static void check_served_in_five_seconds_without_room(int idle)
{
    leave_silent(idle, idle);
    int64_t waited = use(1, NULL);
    CHECK(waited >= 5000 && waited <= 5100);
    CHECK_CONTAINS(backend.last_message[ANYPOOL_EVENT_CALLBACK_STUCK].message,
                   "validate ran past callback_timeout");
}

VIRTUAL_TEST(without_room_a_caller_waits_for_one_check_to_be_written_off)
{
    check_served_in_five_seconds_without_room(8);
}

VIRTUAL_TEST(it_waits_no_longer_in_a_pool_of_100)
{
    check_served_in_five_seconds_without_room(100);
}

VIRTUAL_TEST(a_full_load_is_served_soon_after_every_resource_goes_silent)
{
    leave_silent(100, 100);
    acquirer *callers[100];
    for (size_t i = 0; i < LENGTH(callers); i++) {
        callers[i] = ask(i + 1, NULL);
    }
    for (size_t i = 0; i < LENGTH(callers); i++) {
        CHECK(await(callers[i])->waited <= 8000);
    }
}

VIRTUAL_TEST(checks_that_fail_slowly_are_not_paid_for_one_after_another)
{
    options.max_size = 100;
    open_core(0);
    leave_idle(100, NULL);
    backend.dead_up_to = 100;
    backend.takes[ANP_JOB_VALIDATE] = 800;
    CHECK(use(1, NULL) <= 900);
    pass_time(MINUTE);
    CHECK_EQUAL(core_stats().size, 1);
}

VIRTUAL_TEST(a_healthy_resource_among_dead_ones_serves_before_a_slow_create)
{
    backend.takes[ANP_JOB_CREATE] = MINUTE;
    open_core(0);
    acquirer *dead = await(ask(1, NULL));
    acquirer *healthy = await(ask(1, NULL));
    give_back(healthy);
    give_back(dead);
    pass_time(2 * SECOND);
    backend.dead_up_to = 1;
    acquirer *caller = await(ask(1, NULL));
    CHECK_EQUAL(number_of(caller), 2);
    CHECK(caller->waited <= 10);
}

VIRTUAL_TEST(a_failed_check_has_no_other_keys_resources_checked)
{
    open_core(ANP_HAS_KEYS);
    leave_idle(3, "a");
    leave_idle(3, "b");
    backend.dead_up_to = 3;
    use(1, "a");
    pass_time(SECOND);
    CHECK_EQUAL(backend.begun[ANP_JOB_VALIDATE], 3);
    CHECK_EQUAL(core_stats().idle, 4);
}

VIRTUAL_TEST(a_create_that_takes_far_longer_than_usual_does_not_hold_up_its_waiter)
{
    backend.takes[ANP_JOB_CREATE] = 200;
    open_core(0);
    await(ask(1, NULL));
    backend.takes[ANP_JOB_CREATE] = ANYPOOL_NEVER;
    acquirer *waiter = ask(2, NULL);
    pass_time(1900);
    CHECK_EQUAL(backend.begun[ANP_JOB_CREATE], 2);
    backend.takes[ANP_JOB_CREATE] = 200;
    CHECK(await(waiter)->waited <= 2300);
    CHECK_EQUAL(number_of(waiter), 3);
    end_endless_calls();
    CHECK_EQUAL(core_stats().idle, 1);
}

VIRTUAL_TEST(nor_does_one_that_began_before_any_had_succeeded)
{
    backend.takes[ANP_JOB_CREATE] = 1200;
    open_core(0);
    ask(1, NULL);
    pass_time(1);
    backend.takes[ANP_JOB_CREATE] = ANYPOOL_NEVER;
    acquirer *waiter = ask(2, NULL);
    pass_time(1);
    backend.takes[ANP_JOB_CREATE] = 1200;
    CHECK(await(waiter)->waited <= 13300);
}

VIRTUAL_TEST(a_first_create_that_takes_minutes_is_not_started_twice)
{
    backend.takes[ANP_JOB_CREATE] = 5 * MINUTE;
    open_core(0);
    use(1, NULL);
    CHECK_EQUAL(backend.begun[ANP_JOB_CREATE], 1);
    CHECK_EQUAL(core_stats().create_failures, 0);
}

/* Leaves a pool that refills to two resources, each of which dies at once. */
static void open_with_resources_that_die_at_once(void)
{
    options.min_idle = 2;
    options.eviction_interval_ms = 10;
    options.keepalive_interval_ms = 20;
    options.validate_after_ms = 10;
    backend.dead_up_to = 4000;
    open_core(0);
    pass_time(MINUTE);
}

VIRTUAL_TEST(refills_back_off_while_new_resources_fail_their_first_check)
{
    open_with_resources_that_die_at_once();
    CHECK(backend.begun[ANP_JOB_CREATE] < 60);
    CHECK(core_stats().backing_off);
    CHECK_EQUAL(backend.events[ANYPOOL_EVENT_WARNING], 1);
    CHECK_CONTAINS(backend.last_message[ANYPOOL_EVENT_WARNING].message,
                   "new resources keep failing their first check");
}

VIRTUAL_TEST(a_waiters_own_create_is_not_delayed_meanwhile)
{
    open_with_resources_that_die_at_once();
    CHECK(use(1, NULL) <= 20);
}

VIRTUAL_TEST(one_passed_check_ends_that_back_off)
{
    open_with_resources_that_die_at_once();
    backend.dead_up_to = 0;
    pass_time(MINUTE);
    CHECK(!core_stats().backing_off);
    CHECK_EQUAL(core_stats().size, 2);
}

VIRTUAL_TEST(one_outage_that_ends_every_unused_resource_starts_no_back_off)
{
    options.min_idle = 8;
    open_core(0);
    pass_time(2 * SECOND);
    backend.dead_up_to = 8;
    use(1, NULL);
    pass_time(100);
    CHECK(!core_stats().backing_off);
    CHECK_EQUAL(core_stats().idle, 8);
}
