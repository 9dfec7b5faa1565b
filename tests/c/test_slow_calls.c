/* The automatic callback_timeout: which calls it writes off, and which it only reports. */
#include "virtual_host.h"

static int stuck_reports(void)
{
    return backend.events[ANYPOOL_EVENT_CALLBACK_STUCK];
}

static void check_last_report(const char *words)
{
    CHECK_CONTAINS(backend.last_message[ANYPOOL_EVENT_CALLBACK_STUCK].message, words);
}

static acquirer *wait_behind_a_silent_check(void)
{
    options.max_size = 1;
    open_core(0);
    leave_idle(1, NULL);
    backend.silent_up_to = 1;
    return ask(1, NULL);
}

VIRTUAL_TEST(a_check_gets_ten_times_as_long_as_the_longest_create)
{
    backend.takes[ANP_JOB_CREATE] = 2 * SECOND;
    wait_behind_a_silent_check();
    pass_time(19900);
    CHECK_EQUAL(core_stats().validation_failures, 0);
    pass_time(200);
    CHECK_EQUAL(core_stats().validation_failures, 1);
}

VIRTUAL_TEST(a_check_gets_ten_times_as_long_as_the_longest_check_that_passed)
{
    options.max_size = 1;
    open_core(0);
    leave_idle(1, NULL);
    backend.takes[ANP_JOB_VALIDATE] = 4 * SECOND;
    use(1, NULL);
    pass_time(2 * SECOND);
    backend.takes[ANP_JOB_VALIDATE] = 39 * SECOND;
    CHECK_EQUAL(number_of(await(ask(1, NULL))), 1);
    CHECK_EQUAL(stuck_reports(), 0);
}

VIRTUAL_TEST(a_written_off_checks_resource_is_destroyed_only_when_the_call_returns)
{
    CHECK_EQUAL(number_of(await(wait_behind_a_silent_check())), 2);
    CHECK_EQUAL(backend.begun[ANP_JOB_DESTROY], 0);
    end_endless_calls();
    CHECK_EQUAL(backend.begun[ANP_JOB_DESTROY], 1);
}

VIRTUAL_TEST(with_callback_timeout_off_a_check_is_neither_written_off_nor_reported)
{
    options.callback_timeout_ms = ANYPOOL_NEVER;
    acquirer *waiter = wait_behind_a_silent_check();
    pass_time(HOUR);
    CHECK_EQUAL(waiter->status, ANP_PENDING);
    CHECK_EQUAL(stuck_reports(), 0);
}

VIRTUAL_TEST(a_long_create_is_reported_once_and_its_resource_is_used)
{
    backend.takes[ANP_JOB_CREATE] = 5 * MINUTE;
    open_core(0);
    acquirer *waiter = ask(1, NULL);
    pass_time(29900);
    CHECK_EQUAL(stuck_reports(), 0);
    pass_time(200);
    check_last_report("a create call has been running for 30");
    CHECK_EQUAL(number_of(await(waiter)), 1);
    CHECK_EQUAL(stuck_reports(), 1);
}

VIRTUAL_TEST(a_create_that_is_always_long_is_reported_only_the_first_time)
{
    backend.takes[ANP_JOB_CREATE] = MINUTE;
    open_core(0);
    leave_idle(3, NULL);
    CHECK_EQUAL(stuck_reports(), 1);
}

VIRTUAL_TEST(a_stuck_destroy_is_reported_once_and_keeps_its_place)
{
    backend.takes[ANP_JOB_DESTROY] = ANYPOOL_NEVER;
    open_core(0);
    use(1, NULL);
    CHECK_OK(anp_core_invalidate(core, NULL, NULL));
    pass_time(HOUR);
    CHECK_EQUAL(stuck_reports(), 1);
    check_last_report("a destroy call has been running for 30");
    CHECK_EQUAL(core_stats().destroying, 1);
}

VIRTUAL_TEST(a_stuck_reset_is_reported_once_and_a_timeout_names_it)
{
    options.max_size = 1;
    open_core(ANP_HAS_RESET);
    acquirer *holder = await(ask(1, NULL));
    pass_time(HOUR);
    CHECK_EQUAL(stuck_reports(), 0);

    CHECK_EQUAL(anp_lease_begin_reset(core, 1, &holder->lease, ANP_RETURNED), ANP_PENDING);
    pass_time(HOUR);
    CHECK_EQUAL(stuck_reports(), 1);
    check_last_report("a reset call has been running for 30");
    acquirer *waiter = ask(2, NULL);
    waiter->status = anp_ticket_expire(core, &waiter->ticket);
    CHECK_CONTAINS(anp_ticket_report(&waiter->ticket)->error.message, "a reset call has been");

    CHECK_OK(anp_lease_end(core, holder->lease.id, true, ANP_RETURNED, NULL));
    holder->lease.id = 0;
    CHECK_EQUAL(core_stats().idle, 1);
}

VIRTUAL_TEST(with_weights_max_creating_counts_the_creates_of_all_keys)
{
    options.max_creating = 1;
    options.max_weight = 10;
    open_core(WITH_WEIGHTS);
    acquirer *waiters[] = {ask(1, "a"), ask(2, "b"), ask(3, "c")};
    for (size_t i = 0; i < LENGTH(waiters); i++) {
        CHECK_EQUAL(number_of(await(waiters[i])), i + 1);
    }
    CHECK_EQUAL(backend.most_running[ANP_JOB_CREATE], 1);
}

VIRTUAL_TEST(without_weights_it_counts_each_keys_own)
{
    options.max_creating = 1;
    open_core(ANP_HAS_KEYS);
    ask(1, "a");
    await(ask(2, "b"));
    CHECK_EQUAL(backend.most_running[ANP_JOB_CREATE], 2);
}
