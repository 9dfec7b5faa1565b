/* Keys share a budget. Each key's name ends in its weight. */
#include <string.h>

#include "fixture.h"
#include "paused_time.h"

static resource *use(const char *key)
{
    resource *held = acquire_for(key);
    release(held);
    return held;
}

TEST(the_longest_idle_give_way_and_no_more_than_are_needed)
{
    open_weighted_pool_of(10);
    resource *idle[] = {use("a1"), use("b4"), use("c2"), use("d3")};
    use("e4");
    CHECK(idle[1]->destroyed);
    CHECK_EQUAL(fake.destroyed, 1);
    use("f3");
    CHECK(idle[0]->destroyed && idle[2]->destroyed && !idle[3]->destroyed);
    CHECK_EQUAL(stats().weight, 10);
    CHECK_EQUAL(stats_for("e4").weight, 4);
}

TEST(a_resource_weighs_from_the_start_of_its_create_to_the_end_of_its_destroy)
{
    open_weighted_pool_of(10);
    use("a6");
    fake.destroy.hang_next = fake.create.hang_next = 1;
    borrower waiter;
    start_waiting_for(&waiter, "b5", PATIENCE);
    EVENTUALLY(fake.destroy.hanging);
    CHECK_EQUAL(stats().weight, 6);
    let_go(&fake.destroy);
    EVENTUALLY(fake.create.hanging);
    CHECK_EQUAL(stats().weight, 5);
    let_go(&fake.create);
    served(&waiter);
}

TEST(a_call_that_is_written_off_still_weighs)
{
    options.callback_timeout_ms = 1;
    options.fail_fast = false;
    open_weighted_pool_of(10);
    fake.create.hang_next = 1;
    CHECK_EQUAL(refusal_for("a6", 0), ANYPOOL_TIMEOUT);
    first_event(ANYPOOL_EVENT_CALLBACK_STUCK);
    CHECK_EQUAL(refusal_for("b5", 0), ANYPOOL_TIMEOUT);
    CHECK_CONTAINS(error.message, "it weighs 5, and 6 of max_weight 10 is taken");
    let_go(&fake.create);
    EVENTUALLY(stats().weight == 0);
}

TEST(nothing_is_destroyed_until_all_the_room_can_be_had)
{
    open_weighted_pool_of(10);
    resource *idle = use("a4");
    resource *held = acquire_for("b6");
    CHECK_EQUAL(refusal_for("c8", 1), ANYPOOL_TIMEOUT);
    CHECK(use("a4") == idle);
    borrower waiter;
    start_waiting_for(&waiter, "c8", PATIENCE);
    release(held);
    served(&waiter);
    CHECK_EQUAL(fake.destroyed, 2);
}

TEST(nor_for_a_place_when_the_weight_cannot_be_had)
{
    options.max_size = 2;
    open_weighted_pool_of(10);
    use("a1");
    acquire_for("b9");
    CHECK_EQUAL(refusal_for("c2", 1), ANYPOOL_TIMEOUT);
    evict();
    CHECK_EQUAL(fake.destroyed, 0);
    use("d1");
    CHECK_EQUAL(fake.destroyed, 1);
}

static void check_a_heavy_waiter_is_not_overtaken(void)
{
    options.max_per_key = 1;
    open_weighted_pool_of(10);
    resource *light[] = {acquire_for("a3"), acquire_for("b3"), acquire_for("c3")};
    borrower heavy;
    start_waiting_for(&heavy, "h7", PATIENCE);
    release(light[0]);
    CHECK_EQUAL(refusal_for("a3", 0), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(refusal_for("b3", 0), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(refusal_for("n1", 1), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(fake.created + fake.destroyed, 3);
    release(light[1]);
    served(&heavy);
    release(light[2]);
    CHECK(use("c3") == light[2]);
}

TEST(a_heavy_waiter_is_not_overtaken)
{
    check_a_heavy_waiter_is_not_overtaken();
}

TEST(a_heavy_waiter_is_not_overtaken_with_shares)
{
    options.max_shares = 4;
    check_a_heavy_waiter_is_not_overtaken();
}

TEST(with_spread_a_caller_shares_a_busy_resource_while_the_idle_one_is_held_back)
{
    options.max_shares = 2;
    options.spread = true;
    open_weighted_pool_of(12);
    resource *busy = acquire_for("a3");
    CHECK(acquire_for("a3") == busy);
    resource *idle = use("a3");
    release(busy);
    CHECK_OK(anypool_set_key_limits(pool, "a3", 2, 1, ANYPOOL_DEFAULT, NULL));
    acquire_for("b3");
    resource *in_the_way = acquire_for("c3");
    borrower heavy;
    start_waiting_for(&heavy, "h6", PATIENCE);
    CHECK(use("a3") == busy);
    release(in_the_way);
    served(&heavy);
    CHECK(idle->destroyed);
}

TEST(what_was_held_back_is_lent_again_when_the_heavy_waiter_gives_up)
{
    options.max_per_key = 1;
    open_weighted_pool_of(10);
    resource *idle = use("a2");
    acquire_for("b4");
    acquire_for("c4");
    borrower waiters[2];
    start_waiting_for(&waiters[0], "h6", 300);
    start_waiting_for(&waiters[1], "a2", PATIENCE);
    CHECK(served(&waiters[1]) == idle);
    CHECK_EQUAL(outcome(&waiters[0]), ANYPOOL_TIMEOUT);
}

TEST(light_keys_go_on_while_a_waiter_needs_a_long_lease_to_end)
{
    open_weighted_pool_of(10);
    resource *long_lease = acquire_for("x6");
    resource *light = use("a2");
    borrower heavy;
    start_waiting_for(&heavy, "h6", PATIENCE);
    CHECK(use("a2") == light);
    release(long_lease);
    served(&heavy);
    CHECK(!light->destroyed);
}

static void check_light_keys_go_on(resource *warm, const char *key)
{
    CHECK(use(key) == warm);
    use("n1");
    CHECK_EQUAL(fake.destroyed, 0);
}

TEST(and_while_it_needs_one_of_two_long_leases_to_end)
{
    open_weighted_pool_of(10);
    resource *warm = use("c1");
    resource *held[] = {acquire_for("a3"), acquire_for("b3")};
    borrower heavy;
    start_waiting_for(&heavy, "h5", PATIENCE);
    check_light_keys_go_on(warm, "c1");
    release(held[1]);
    served(&heavy);
}

TEST(and_while_it_needs_the_room_of_a_slow_create)
{
    open_weighted_pool_of(10);
    resource *warm = use("c2");
    fake.create.hang_next = 1;
    borrower waiters[2];
    start_waiting_for(&waiters[0], "a6", PATIENCE);
    EVENTUALLY(fake.create.hanging);
    start_waiting_for(&waiters[1], "b6", PATIENCE);
    check_light_keys_go_on(warm, "c2");
    let_go(&fake.create);
    release(served(&waiters[0]));
    served(&waiters[1]);
}

TEST(and_while_a_floor_waits_for_its_own_stuck_create)
{
    options.callback_timeout_ms = CALLBACK_TIMEOUT;
    options.max_backoff_ms = 1;
    open_weighted_pool_of(10);
    resource *warm = use("c2");
    fake.create.hang_next = 1;
    CHECK_OK(anypool_set_key_limits(pool, "p6", 2, 1, ANYPOOL_DEFAULT, NULL));
    first_event(ANYPOOL_EVENT_CALLBACK_STUCK);
    pass_time(5);
    check_light_keys_go_on(warm, "c2");
    let_go(&fake.create);
    EVENTUALLY(stats_for("p6").idle == 1);
}

static void check_light_keys_are_held_if_they_could_make_the_room(bool pinned)
{
    open_weighted_pool_of(10);
    acquire_for("l4");
    resource *held[] = {acquire_for("a2"), acquire_for("b2"), acquire_for("c2")};
    CHECK_OK(anypool_set_key_limits(pool, "p4", 2, pinned, ANYPOOL_DEFAULT, NULL));
    borrower waiter;
    start_waiting_for(&waiter, "p4", PATIENCE);
    release(held[0]);
    CHECK_EQUAL(refusal_for("a2", 0), ANYPOOL_TIMEOUT);
    release(held[1]);
    served(&waiter);
}

TEST(light_keys_are_held_if_they_could_make_the_room)
{
    check_light_keys_are_held_if_they_could_make_the_room(false);
}

TEST(light_keys_are_held_for_a_floor_too)
{
    check_light_keys_are_held_if_they_could_make_the_room(true);
}

TEST(a_destroy_that_takes_over_a_second_evicts_no_more)
{
    open_weighted_pool_of(10);
    use("a5");
    resource *other = use("b5");
    fake.destroy.hang_next = 1;
    borrower waiter;
    start_waiting_for(&waiter, "c5", PATIENCE);
    pass_time(1200);
    CHECK_EQUAL(stats().idle, 1);
    let_go(&fake.destroy);
    served(&waiter);
    CHECK(!other->destroyed);
}

TEST(many_light_resources_stay_if_a_heavy_one_must_go_anyway)
{
    options.max_size = 100;
    open_weighted_pool_of(150);
    for (int i = 0; i < 50; i++) {
        use((char[]){(char)('A' + i), '1', '\0'});
    }
    use("x100");
    use("y100");
    CHECK_EQUAL(fake.destroyed, 1);
}

TEST(a_refresh_retires_nothing_first_while_its_successor_fits)
{
    open_weighted_pool_of(10);
    resource *old = use("p1");
    use("a6");
    fake.destroy.hang_next = 1;
    borrower waiter;
    start_waiting_for(&waiter, "b6", PATIENCE);
    EVENTUALLY(fake.destroy.hanging);
    fake.failing_key = "p1";
    CHECK_OK(anypool_refresh_keyed(pool, "p1", 2));
    EVENTUALLY(stats().create_failures > 0);
    let_go(&fake.destroy);
    served(&waiter);
    CHECK(!old->destroyed);
}

static void take_50_ms(void)
{
    sleep_us(50000);
}

TEST(a_second_copy_takes_free_room_but_evicts_only_after_a_creates_time)
{
    fake.create.hook = take_50_ms;
    open_weighted_pool_of(9);
    resource *other = use("b3");
    acquire_for("a3");
    acquire_for("a3");
    CHECK_EQUAL(refusal_for("a3", 0), ANYPOOL_TIMEOUT);
    evict();
    CHECK(!other->destroyed);
    acquire_for("a3");
    CHECK(other->destroyed);
}

TEST(a_second_copy_that_can_never_fit_holds_up_nobody)
{
    open_weighted_pool_of(10);
    resource *held = acquire_for("a6");
    borrower waiter;
    start_waiting_for(&waiter, "a6", PATIENCE);
    pass_time(20);
    use("b4");
    use("c4");
    release(held);
    CHECK(served(&waiter) == held);
}

TEST(a_bad_weight_is_refused_and_nothing_gives_way)
{
    open_weighted_pool_of(10);
    use("a10");
    const char *keys[] = {"b0", "b11", "b18446744073709551615"};
    for (size_t i = 0; i < LENGTH(keys); i++) {
        CHECK_EQUAL(refusal_for(keys[i], PATIENCE), ANYPOOL_INVALID_ARGUMENT);
        CHECK_CONTAINS(error.message, "weight must be from 1 to max_weight (10)");
    }
    CHECK_EQUAL(refusal_for("b", PATIENCE), ANYPOOL_INVALID_ARGUMENT);
    CHECK(error.code == FAKE_CODE && strcmp(error.message, FAKE_MESSAGE) == 0);
    evict();
    CHECK_EQUAL(fake.destroyed, 0);
}

TEST(a_known_key_is_not_weighed_again)
{
    open_weighted_pool_of(10);
    acquire_for("a1");
    acquire_for("a1");
    CHECK_EQUAL(fake.weighed, 1);
}

TEST(a_lower_budget_retires_the_surplus_and_fails_waiters_that_no_longer_fit)
{
    open_weighted_pool_of(10);
    resource *idle = use("a2");
    resource *held[] = {acquire_for("b4"), acquire_for("c4")};
    borrower heavy;
    start_waiting_for(&heavy, "h9", PATIENCE);
    CHECK_OK(anypool_set_max_weight(pool, 5, NULL));
    CHECK_EQUAL(outcome(&heavy), ANYPOOL_NO_ROOM);
    EVENTUALLY(idle->destroyed);
    release(held[0]);
    release(held[1]);
    evict();
    CHECK(held[0]->destroyed && !held[1]->destroyed);
    CHECK_EQUAL(stats().max_weight, 5);
}

TEST(a_higher_budget_serves_a_waiter)
{
    open_weighted_pool_of(10);
    acquire_for("a6");
    borrower waiter;
    start_waiting_for(&waiter, "b6", PATIENCE);
    CHECK_OK(anypool_set_max_weight(pool, 12, NULL));
    served(&waiter);
}

TEST(spares_take_only_free_weight)
{
    options.spares = 3;
    open_weighted_pool_of(10);
    acquire_for("a4");
    CHECK_OK(anypool_wait_ready(pool, PATIENCE, NULL));
    CHECK_EQUAL(stats().weight, 8);
}

TEST(a_refresh_stays_within_the_budget_even_with_max_surge)
{
    options.max_surge = 2;
    open_weighted_pool_of(10);
    resource *idle[] = {use("a6"), use("b4")};
    CHECK_OK(anypool_refresh(pool));
    EVENTUALLY(idle[0]->destroyed && idle[1]->destroyed && stats().idle == 2);
    CHECK_EQUAL(fake.peak_open, 2);
}

TEST(max_waiters_counts_those_who_wait_for_weight)
{
    options.max_waiters = 0;
    open_weighted_pool_of(10);
    use("a6");
    acquire_for("b6");
    CHECK_EQUAL(refusal_for("c6", PATIENCE), ANYPOOL_TOO_MANY_WAITERS);
}

static void check_open_is_refused(const char *complaint)
{
    CHECK_EQUAL(anypool_open(&factory, &options, &pool, &error), ANYPOOL_INVALID_ARGUMENT);
    CHECK_CONTAINS(error.message, complaint);
    fake.disposed = 0;
}

TEST(the_options_are_refused_by_name)
{
    options.tenure_ms = 1;
    check_open_is_refused("tenure_ms is only for a keyed pool");
    options.max_weight = 10;
    check_open_is_refused("max_weight and factory.weigh must be set together");
    factory.weigh = fake_weigh;
    check_open_is_refused("max_weight is only for a keyed pool");
    use_keys();
    options.tenure_ms = -1;
    check_open_is_refused("tenure_ms must be zero or more");
    options.max_weight = 0;
    check_open_is_refused("max_weight must be from 1");
    options.tenure_ms = 0;
    open_weighted_pool_of(1);
    CHECK_EQUAL(anypool_set_max_weight(pool, ANYPOOL_NEVER, NULL), ANYPOOL_INVALID_ARGUMENT);
}

TEST(an_event_has_its_key_even_when_the_last_resource_has_gone)
{
    open_weighted_pool_of(10);
    discard(acquire_for("a1"));
    CHECK(strcmp(first_event(ANYPOOL_EVENT_DESTROYED)->key, "a1") == 0);
}

TEST(a_refresh_goes_on_when_the_stuck_destroy_that_held_it_up_has_ended)
{
    options.callback_timeout_ms = CALLBACK_TIMEOUT;
    open_weighted_pool_of(10);
    release(acquire_for("a6"));
    fake.destroy.hang_next = 1;
    CHECK_OK(anypool_refresh(pool));
    EVENTUALLY(fake.destroy.hanging && stats().destroyed == 1); /* written off */
    let_go(&fake.destroy);
    EVENTUALLY(fake.created == 2);
}
