/* A global cap together with each of the pool's other options. */
#include <string.h>
#include <unistd.h>

#include "members.h"

static uint64_t destroyed_as(anypool_reason reason)
{
    return stats().destroyed_by[reason];
}

static void wait_ready(void)
{
    CHECK_OK(anypool_wait_ready(pool, PATIENCE, NULL));
}

/* Opens the pool once a rival has one permit in a lease. */
static request *open_beside_a_lease(int64_t limit, const char *key)
{
    use_cap(limit);
    request *holding = take(open_rival(), key);
    open_pool();
    return holding;
}

CAP_TEST(keys_of_one_pool_share_a_cap_that_is_lower_than_max_size)
{
    use_cap(2);
    open_keyed_pool_of(8);
    release(acquire_for("a"));
    resource *kept = acquire_for("b");
    acquire_for("c");
    EVENTUALLY(destroyed_as(ANYPOOL_REASON_SURPLUS) == 1);
    request *waiting = wait_for_permit(pool, "d");
    release(kept);
    granted(waiting);
    CHECK_EQUAL(destroyed_as(ANYPOOL_REASON_SURPLUS), 2);
    CHECK_EQUAL(destroyed_as(ANYPOOL_REASON_GAVE_WAY), 0);
}

CAP_TEST(keys_take_turns_when_max_size_is_as_low_as_the_cap)
{
    use_cap(1);
    open_keyed_pool_of(1);
    for (int turn = 0; turn < 10; turn++) {
        release(acquire_for(turn % 2 ? "a" : "b"));
    }
    CHECK_EQUAL(destroyed_as(ANYPOOL_REASON_SURPLUS), 9);
}

CAP_TEST(any_key_gives_way_to_another_member)
{
    use_cap(1);
    open_keyed_pool_of(2);
    release(acquire_for("a"));
    take(open_rival(), "b");
    CHECK_EQUAL(destroyed_as(ANYPOOL_REASON_GAVE_WAY), 1);
}

CAP_TEST(per_key_limits_a_key_in_all_members_and_holds_up_no_other_key)
{
    use_keys();
    cap_options.per_key = 1;
    request *holding = open_beside_a_lease(5, "a");
    request *waiting = wait_for_permit(pool, "a");
    resource *other = acquire_for("b");
    release(other);
    CHECK_EQUAL(refusal_for("a", 1), ANYPOOL_TIMEOUT);
    CHECK_CONTAINS(error.message, "per_key 1");
    let_members_talk();
    CHECK(!waiting->done);
    put_back(holding);
    granted(waiting);
    CHECK(!other->destroyed);
}

CAP_TEST(a_key_that_waits_for_a_permit_leaves_its_place_to_another_and_gets_it_back)
{
    use_keys();
    cap_options.per_key = 1;
    options.max_size = 1;
    request *holding = open_beside_a_lease(5, "a");
    request *waiting = wait_for_permit(pool, "a");
    release(acquire_for("b"));
    put_back(holding);
    granted(waiting);
}

CAP_TEST(it_leaves_its_place_even_if_a_lease_elsewhere_is_to_give_way_to_it)
{
    use_keys();
    cap_options.per_key = 1;
    options.max_size = 1;
    open_beside_a_lease(2, "a");
    advance(MINUTE);
    wait_for_permit(pool, "a");
    let_members_talk();
    release(acquire_for("b"));
}

static void check_order_of_keys(uint32_t max_size, int64_t limit)
{
    static const char *const keys[] = {"urgent", "q", "b", "z", "a", "m", "c"};
    borrower callers[LENGTH(keys)];
    options.tenure_ms = 0;
    use_cap(limit);
    open_keyed_pool_of(max_size);
    resource *held = acquire_for("first");
    for (size_t index = 1; index < LENGTH(keys); index++) {
        start_waiting_for(&callers[index], keys[index], PATIENCE);
        sleep_us(20000);
    }
    start_waiting_ahead(&callers[0], keys[0], HOUR);
    let_members_talk();
    for (size_t index = 0; index < LENGTH(keys); index++) {
        release(held);
        held = served(&callers[index]);
    }
}

CAP_TEST(keys_keep_their_order_and_head_starts_under_a_cap_that_is_far_from_binding)
{
    check_order_of_keys(1, 100);
}

CAP_TEST(they_do_so_if_the_cap_is_as_low_as_max_size)
{
    check_order_of_keys(1, 1);
}

CAP_TEST(they_do_so_if_the_cap_is_lower_than_max_size)
{
    check_order_of_keys(8, 1);
}

CAP_TEST(a_permit_is_not_kept_for_long_by_a_key_that_has_no_place)
{
    use_keys();
    cap_options.per_key = 1;
    options.max_size = 1;
    request *holding = open_beside_a_lease(5, "a");
    anypool *rival = holding->member;
    request *waiting = wait_for_permit(pool, "a");
    resource *in_the_way = acquire_for("b");
    put_back(holding);
    EVENTUALLY(held_by("rival-1") == 0);
    put_back(take(rival, "a"));
    release(in_the_way);
    granted(waiting);
}

CAP_TEST(a_key_is_forgotten_after_it_has_given_way_or_given_up)
{
    use_keys();
    use_cap(1);
    open_pool();
    anypool *rival = open_rival();
    for (int turn = 0; turn < 3; turn++) {
        request *holding = take(pool, "a");
        advance(MINUTE);
        request *waiting = wait_for_permit(rival, "b");
        let_members_talk();
        put_back(holding);
        put_back(granted(waiting));
    }
    EVENTUALLY(stats_for("a").created == 0);
}

CAP_TEST(the_cap_counts_resources_and_not_weight)
{
    use_cap(2);
    open_weighted_pool_of(100);
    acquire_for("a60");
    resource *light = acquire_for("b1");
    request *waiting = wait_for_permit(pool, "c1");
    release(light);
    granted(waiting);
    CHECK_EQUAL(stats().weight, 61);
}

CAP_TEST(no_permit_is_asked_for_a_key_that_does_not_fit_the_budget)
{
    use_cap(2);
    open_weighted_pool_of(100);
    resource *heavy = acquire_for("a60");
    anypool *rival = open_rival();
    put_back(take(rival, "x"));
    request *waiting = start_request(pool, "b60");
    let_members_talk();
    CHECK_EQUAL(stats_of(rival).destroyed, 0);
    release(heavy);
    granted(waiting);
}

CAP_TEST(a_floor_takes_only_permits_that_nobody_holds)
{
    use_cap(3);
    anypool *rival = open_rival();
    put_back(take(rival, NULL));
    options.min_idle = 3;
    open_pool();
    wait_ready();
    CHECK_EQUAL(stats().idle, 2);
    CHECK_EQUAL(stats_of(rival).idle, 1);
    close_rival(rival);
    EVENTUALLY(stats().idle == 3);
}

CAP_TEST(a_floor_gives_way_and_does_not_take_its_permit_back)
{
    use_cap(2);
    options.min_idle = 2;
    open_pool();
    wait_ready();
    put_back(take(open_rival(), NULL));
    evict();
    let_members_talk();
    CHECK_EQUAL(stats().idle, 1);
    CHECK_EQUAL(fake.created, 3);
}

CAP_TEST(a_floor_leaves_a_free_permit_to_a_member_that_waits)
{
    options.min_idle = 1;
    request *holding = open_beside_a_lease(1, NULL);
    wait_ready();
    request *waiting = wait_for_permit(open_rival(), NULL);
    put_back(holding);
    granted(waiting);
    CHECK_EQUAL(stats().created, 0);
}

CAP_TEST(a_keys_floor_gives_way_to_another_member_but_not_to_another_key)
{
    use_cap(2);
    open_keyed_pool_of(4);
    take(open_rival(), "x");
    CHECK_OK(anypool_set_key_limits(pool, "a", 1, 1, ANYPOOL_DEFAULT, NULL));
    wait_ready();
    request *own = wait_for_permit(pool, "b");
    let_members_talk();
    CHECK(!own->done && !fake.resources[1].destroyed);
    request *other = start_request(open_rival(), "c");
    EVENTUALLY(own->done || other->done);
    CHECK_EQUAL(destroyed_as(ANYPOOL_REASON_GAVE_WAY), 1);
}

CAP_TEST(a_key_is_refused_at_once_if_the_floors_take_all_of_the_cap)
{
    use_cap(2);
    open_keyed_pool_of(4);
    CHECK_OK(anypool_set_key_limits(pool, "a", 1, 2, ANYPOOL_DEFAULT, NULL));
    CHECK_EQUAL(refusal_for("b", PATIENCE), ANYPOOL_NO_ROOM);
    CHECK_CONTAINS(error.message, "min_idle take all of global cap 'orders' (2)");
    CHECK_OK(anypool_set_key_limits(pool, "a", 1, 1, ANYPOOL_DEFAULT, NULL));
    acquire_for("b");
}

CAP_TEST(spares_take_only_free_permits_and_give_them_up)
{
    options.spares = 3;
    request *holding = open_beside_a_lease(3, NULL);
    wait_ready();
    CHECK_EQUAL(stats().idle, 2);
    take(holding->member, NULL);
    let_members_talk();
    CHECK_EQUAL(stats().idle, 1);
    CHECK_EQUAL(stats().created, 2);
}

CAP_TEST(evict_waits_for_a_refill_that_has_a_permit_and_not_for_one_that_has_none)
{
    options.min_idle = 2;
    options.hard_idle_timeout_ms = MINUTE;
    options.idle_timeout_ms = MINUTE;
    open_beside_a_lease(2, NULL);
    wait_ready();
    advance(MINUTE + 1);
    evict();
    CHECK(fake.resources[1].destroyed);
    CHECK_EQUAL(stats().idle, 1);
}

CAP_TEST(an_evicted_resource_releases_its_permit)
{
    use_cap(1);
    options.idle_timeout_ms = MINUTE;
    open_pool();
    release(acquire());
    advance(MINUTE);
    evict();
    EVENTUALLY(held_by("test") == 0);
}

CAP_TEST(a_successor_has_a_permit_of_its_own)
{
    use_cap(2);
    options.max_surge = 1;
    open_pool_of(1);
    release(acquire());
    fake.create.hang_next = 1;
    CHECK_OK(anypool_refresh(pool));
    EVENTUALLY(fake.create.hanging);
    CHECK_EQUAL(held_by("test"), 2);
    CHECK(!fake.resources[0].destroyed);
    let_go(&fake.create);
    EVENTUALLY(destroyed_as(ANYPOOL_REASON_REPLACED) == 1 && held_by("test") == 1);
}

CAP_TEST(nothing_gives_way_to_a_successor)
{
    use_cap(2);
    anypool *rival = open_rival();
    put_back(take(rival, NULL));
    options.max_surge = 1;
    options.max_uses = 10;
    open_pool_of(1);
    for (int left = 25; left > 0; left--) {
        release(acquire());
        sleep_us(2000);
    }
    CHECK_EQUAL(destroyed_as(ANYPOOL_REASON_USES), 2);
    CHECK_EQUAL(stats_of(rival).destroyed, 0);
}

CAP_TEST(a_refresh_with_no_free_permit_retires_one_first)
{
    use_cap(3);
    open_pool();
    make_idle(3);
    CHECK_OK(anypool_refresh(pool));
    EVENTUALLY(destroyed_as(ANYPOOL_REASON_REPLACED) == 3 && stats().idle == 3);
    CHECK_EQUAL(fake.created, 6);
}

CAP_TEST(such_a_refresh_retires_no_second_while_creates_fail)
{
    use_cap(3);
    options.max_backoff_ms = 10;
    open_pool();
    make_idle(3);
    fake.create.fail_next = ALWAYS;
    CHECK_OK(anypool_refresh(pool));
    EVENTUALLY(stats().create_failures >= 5);
    CHECK_EQUAL(stats().idle, 2);
    fake.create.fail_next = 0;
    EVENTUALLY(destroyed_as(ANYPOOL_REASON_REPLACED) == 3 && stats().idle == 3);
}

CAP_TEST(invalidate_releases_the_permits)
{
    use_cap(2);
    open_pool();
    make_idle(2);
    CHECK_OK(anypool_invalidate(pool));
    EVENTUALLY(held_by("test") == 0);
}

CAP_TEST(borrowers_that_share_a_resource_need_one_permit)
{
    use_cap(1);
    options.max_shares = 3;
    open_pool();
    resource *held = acquire();
    CHECK(acquire() == held && acquire() == held);
    CHECK_EQUAL(held_by("test"), 1);
}

static bool can_borrow_at_once(void)
{
    anypool_lease lease;
    return try_acquire(NULL, 0, &lease, NULL) == ANYPOOL_OK &&
           anypool_release(pool, lease) == ANYPOOL_OK;
}

CAP_TEST(a_shared_resource_that_must_give_way_takes_no_new_borrower)
{
    use_cap(1);
    options.max_shares = 3;
    open_pool();
    resource *held = acquire();
    request *waiting = wait_for_permit(open_rival(), NULL);
    let_members_talk();
    release(acquire());
    advance(MINUTE);
    EVENTUALLY(!can_borrow_at_once());
    release(held);
    granted(waiting);
    CHECK_EQUAL(destroyed_as(ANYPOOL_REASON_GAVE_WAY), 1);
}

CAP_TEST(a_second_shared_resource_gives_way_if_the_borrowers_of_the_first_stay)
{
    use_cap(2);
    options.max_shares = 2;
    open_pool();
    half_fill_two(NULL);
    advance(MINUTE);
    request *waiting = wait_for_permit(open_rival(), NULL);
    EVENTUALLY(!can_borrow_at_once());
    release(&fake.resources[1]);
    granted(waiting);
}

CAP_TEST(callers_that_wait_for_a_permit_count_against_max_waiters)
{
    options.max_waiters = 1;
    open_beside_a_lease(1, NULL);
    wait_for_permit(pool, NULL);
    EVENTUALLY(refusal(1) == ANYPOOL_TOO_MANY_WAITERS); /* once it knows that none can be had */
    CHECK_CONTAINS(error.message, "global cap 'orders'");
}

CAP_TEST(with_max_waiters_of_0_a_caller_waits_for_a_permit_that_can_be_had)
{
    use_cap(1);
    put_back(take(open_rival(), NULL));
    options.max_waiters = 0;
    open_pool();
    acquire();
}

CAP_TEST(a_caller_with_a_timeout_of_0_leaves_its_request_standing_for_a_while)
{
    request *holding = open_beside_a_lease(1, NULL);
    CHECK_EQUAL(refusal(0), ANYPOOL_TIMEOUT);
    put_back(holding);
    EVENTUALLY(stats().idle == 1);
    CHECK(can_borrow_at_once());
}

CAP_TEST(such_a_request_expires)
{
    use_keys();
    open_beside_a_lease(1, "a");
    CHECK_EQUAL(refusal_for("b", 0), ANYPOOL_TIMEOUT);
    EVENTUALLY(wanted_by("test") == 1);
    EVENTUALLY(wanted_by("test") == 0);
    EVENTUALLY(stats_for("b").timeouts == 0); /* the key is forgotten */
}

CAP_TEST(a_head_start_orders_the_callers_that_wait_for_a_permit)
{
    request *holding = open_beside_a_lease(1, NULL);
    request *earlier = wait_for_permit(pool, NULL);
    borrower urgent;
    start_waiting_ahead(&urgent, NULL, HOUR);
    put_back(holding);
    served(&urgent);
    CHECK(!earlier->done);
}

CAP_TEST(a_create_that_was_written_off_keeps_its_permit)
{
    use_cap(1);
    options.callback_timeout_ms = 10;
    open_pool();
    fake.create.hang_next = 1;
    CHECK_EQUAL(refusal(PATIENCE), ANYPOOL_CREATE_FAILED);
    request *waiting = wait_for_permit(open_rival(), NULL);
    let_members_talk();
    CHECK(!waiting->done);
    let_go(&fake.create);
    granted(waiting);
}

CAP_TEST(a_destroy_that_was_written_off_keeps_its_permit_and_another_resource_gives_way)
{
    use_cap(2);
    options.callback_timeout_ms = CALLBACK_TIMEOUT;
    open_pool();
    make_idle(2);
    fake.destroy.hang_next = 1;
    take(open_rival(), NULL);
    CHECK_EQUAL(fake.destroy.hanging, 1);
    EVENTUALLY(held_by("test") == 1);
}

CAP_TEST(a_create_that_fails_releases_its_permit)
{
    use_cap(1);
    open_pool();
    fake.create.fail_next = 1;
    CHECK_EQUAL(refusal(PATIENCE), ANYPOOL_CREATE_FAILED);
    take(open_rival(), NULL);
}

CAP_TEST(a_key_whose_creates_fail_holds_no_permit_during_its_pauses)
{
    use_keys();
    use_cap(1);
    options.fail_fast = false;
    open_pool();
    fake.failing_key = "bad";
    start_request(pool, "bad");
    EVENTUALLY(stats().create_failures >= 2);
    take(open_rival(), "good");
}

CAP_TEST(a_resource_that_fails_its_check_is_replaced_within_the_cap)
{
    use_cap(1);
    options.validate_after_ms = 0;
    open_pool();
    release(acquire());
    fake.resources[0].dead = true;
    CHECK_EQUAL(acquire()->number, 1);
}

CAP_TEST(a_lower_max_size_releases_permits_and_a_higher_one_asks_for_them)
{
    use_cap(3);
    open_pool();
    make_idle(3);
    CHECK_OK(anypool_resize(pool, 0, 1, NULL));
    EVENTUALLY(held_by("test") == 1);
    CHECK_OK(anypool_resize(pool, 5, 5, NULL));
    wait_ready();
    CHECK_EQUAL(stats().idle, 3);
}

CAP_TEST(a_pool_that_shrinks_stops_asking_for_a_permit_that_it_has_no_place_for)
{
    request *holding = open_beside_a_lease(2, NULL);
    anypool *rival = holding->member;
    resource *held = acquire();
    request *waiting = wait_for_permit(pool, NULL);
    CHECK_OK(anypool_resize(pool, 1, 1, NULL));
    EVENTUALLY(wanted_by("test") == 0);
    put_back(holding);
    close_rival(rival);
    let_members_talk();
    evict();
    CHECK_EQUAL(refusal(1), ANYPOOL_TIMEOUT);
    CHECK(!strstr(error.message, "global cap"));
    release(held);
    granted(waiting);
}

CAP_TEST(max_creating_limits_the_permits_that_are_asked_for)
{
    options.max_creating = 1;
    open_beside_a_lease(1, NULL);
    wait_for_permit(pool, NULL);
    start_request(pool, NULL);
    EVENTUALLY(stats().waiting == 2);
    let_members_talk();
    CHECK_EQUAL(wanted_by("test"), 1);
}

CAP_TEST(inline_callbacks_run_on_the_caller_once_it_has_a_permit)
{
    use_cap(1);
    options.inline_callbacks = ANYPOOL_INLINE_CREATE | ANYPOOL_INLINE_DESTROY;
    rival_options.inline_callbacks = options.inline_callbacks;
    open_pool();
    anypool *rival = open_rival();
    put_back(take(rival, NULL));
    resource *held = acquire();
    CHECK_EQUAL(held->maker, gettid());
    advance(MINUTE);
    request *waiting = wait_for_permit(rival, NULL);
    let_members_talk();
    release(held);
    granted(waiting);
}

static void note_lease(void *context, anypool_status status, anypool_lease lease,
                       const anypool_error *reason)
{
    (void)reason;
    CHECK_OK(status);
    *(anypool_lease *)context = lease;
}

CAP_TEST(a_caller_on_an_event_loop_waits_for_a_permit)
{
    request *holding = open_beside_a_lease(1, NULL);
    anypool_loop *loop;
    anypool_lease lease = {0};
    CHECK_OK(anypool_loop_open(pool, &loop, NULL));
    CHECK_OK(anypool_loop_acquire(loop, &(anypool_request)ANYPOOL_REQUEST_INIT, note_lease, &lease,
                                  &(uint64_t){0}));
    EVENTUALLY(wanted_by("test") == 1);
    put_back(holding);
    while (!lease.resource) {
        CHECK(becomes_readable(anypool_loop_fd(loop), PATIENCE));
        anypool_loop_run(loop);
    }
    CHECK_OK(anypool_release_later(pool, lease));
    anypool_loop_free(loop);
}

CAP_TEST(a_caller_waits_only_briefly_for_its_preferred_item_though_the_store_hangs)
{
    cap_options.per_key = 1;
    use_cap(5);
    const anypool_item items[] = {{"a", 1, "a"}, {"b", 1, "b"}};
    anypool_options of_items = ANYPOOL_ITEM_OPTIONS_INIT;
    of_items.global_cap = options.global_cap;
    anypool *devices;
    CHECK_OK(anypool_open_items(items, 2, NULL, &of_items, &devices, NULL));
    anypool_lease lease;
    CHECK_OK(anypool_acquire_keyed(devices, "a", 1, PATIENCE, &lease, NULL));
    CHECK_OK(anypool_release(devices, lease));
    let_members_talk();

    store.hangs = true;
    anypool_request preferring = ANYPOOL_REQUEST_INIT;
    preferring.prefer = &items[1];
    int64_t began = now_ms();
    CHECK_OK(anypool_acquire_with(devices, &preferring, &lease, NULL));
    int64_t waited = now_ms() - began;
    store.hangs = false;
    CHECK(lease.resource == items[0].resource);
    CHECK(waited >= 20 && waited < 100);
    CHECK_OK(anypool_release(devices, lease));
    anypool_free(devices);
}
