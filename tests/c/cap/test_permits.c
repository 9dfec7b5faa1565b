/* Who holds a permit, who gives way, and what happens when the store fails. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "members.h"
#include "os.h"
#include "paused_time.h"

static uint64_t gave_way(anypool *member)
{
    return stats_of(member).destroyed_by[ANYPOOL_REASON_GAVE_WAY];
}

static void take_a_long_time(void)
{
    sleep_us(400000);
}

CAP_TEST(leases_make_no_exchange)
{
    use_cap(1);
    open_pool();
    release(acquire());
    EVENTUALLY(held_by("test") == 1);
    let_members_talk();
    int before = store.exchanges;
    for (int ms = 0; ms < 600; ms++) {
        release(acquire());
        release(acquire());
        pass_time(1);
    }
    CHECK_EQUAL(store.exchanges - before, 1); /* the heartbeat */
}

CAP_TEST(a_permit_is_held_from_before_the_create_until_after_the_destroy)
{
    use_cap(1);
    open_pool();
    fake.create.hang_next = fake.destroy.hang_next = 1;
    request *first = start_request(pool, NULL);
    EVENTUALLY(fake.create.hanging);
    CHECK_EQUAL(held_by("test"), 1);
    request *second = wait_for_permit(open_rival(), NULL);
    let_go(&fake.create);
    put_back(granted(first));
    EVENTUALLY(fake.destroy.hanging);
    let_members_talk();
    CHECK(!second->done);
    let_go(&fake.destroy);
    granted(second);
    CHECK_EQUAL(held_by("test"), 0);
}

CAP_TEST(max_size_still_applies)
{
    use_cap(5);
    open_pool_of(1);
    acquire();
    CHECK_EQUAL(refusal(50), ANYPOOL_TIMEOUT);
    CHECK(!strstr(error.message, "global cap"));
    CHECK_EQUAL(held_by("test"), 1);
}

CAP_TEST(a_resource_that_is_not_in_demand_gives_way_during_its_tenure)
{
    use_cap(1);
    open_pool();
    release(acquire());
    take(open_rival(), NULL);
    CHECK_EQUAL(first_event(ANYPOOL_EVENT_DESTROYED)->reason, ANYPOOL_REASON_GAVE_WAY);
    CHECK_EQUAL(gave_way(pool), 1);
}

CAP_TEST(a_pool_with_no_destroy_gives_way_too)
{
    factory.destroy = NULL;
    use_cap(1);
    most_allowed = 2; /* the fake hears of no end */
    open_pool();
    release(acquire());
    take(open_rival(), NULL);
    CHECK_EQUAL(gave_way(pool), 1);
}

CAP_TEST(the_longest_idle_gives_way_and_no_more_than_are_needed)
{
    use_cap(3);
    open_pool();
    make_idle(3);
    take(open_rival(), NULL);
    let_members_talk();
    CHECK(fake.resources[0].destroyed);
    CHECK_EQUAL(gave_way(pool), 1);
}

CAP_TEST(no_lease_is_revoked)
{
    use_cap(1);
    open_pool();
    resource *held = acquire();
    advance(MINUTE);
    request *waiting = wait_for_permit(open_rival(), NULL);
    let_members_talk();
    CHECK(!waiting->done && !held->destroyed);
    release(held);
    granted(waiting);
}

/* Releases the lease to a waiter of the same pool, so that the resource stays in demand. Returns
 * that waiter's request, which is not granted if the resource gave way. */
static request *pass_on(request *holding)
{
    anypool *member = holding->member;
    request *next = start_request(member, NULL);
    EVENTUALLY(stats_of(member).waiting == 1);
    let_members_talk();
    put_back(holding);
    return next;
}

static void check_gives_way_at_its_release(request *holding)
{
    anypool *member = holding->member;
    pass_on(holding);
    settle();
    CHECK_EQUAL(gave_way(member), 1);
}

CAP_TEST(a_resource_in_demand_gives_way_after_its_tenure_to_a_member_that_holds_none)
{
    use_cap(1);
    open_pool();
    request *holding = take(pool, NULL);
    request *waiting = wait_for_permit(open_rival(), NULL);
    advance(MINUTE - 1);
    holding = granted(pass_on(holding));
    CHECK(!waiting->done);
    advance(1);
    check_gives_way_at_its_release(holding);
    granted(waiting);
}

/* The pool holds so many, and the rival holds one and waits for another. */
static request *contest_with(int held, request **waiting)
{
    use_cap(held + 1);
    open_pool();
    anypool *rival = open_rival();
    take(rival, NULL);
    for (int left = held - 1; left > 0; left--) {
        acquire();
    }
    request *holding = take(pool, NULL);
    advance(MINUTE);
    *waiting = wait_for_permit(rival, NULL);
    return holding;
}

CAP_TEST(it_does_so_to_a_member_that_holds_two_fewer)
{
    request *waiting;
    check_gives_way_at_its_release(contest_with(3, &waiting));
    granted(waiting);
}

CAP_TEST(it_does_not_to_a_member_that_holds_one_fewer)
{
    request *waiting;
    granted(pass_on(contest_with(2, &waiting)));
    CHECK(!waiting->done);
    CHECK_EQUAL(gave_way(pool), 0);
}

CAP_TEST(it_does_to_a_member_whose_caller_has_waited_longer_than_its_tenure)
{
    rival_options.tenure_ms = 1;
    request *waiting;
    request *holding = contest_with(2, &waiting);
    let_members_talk(); /* so that the rival's caller is clearly the first to arrive */
    check_gives_way_at_its_release(holding);
    granted(waiting);
}

CAP_TEST(an_idle_resource_is_kept_for_a_second_from_a_member_that_holds_more)
{
    use_cap(3);
    open_pool();
    anypool *rival = open_rival();
    take(rival, NULL);
    take(rival, NULL);
    resource *held = acquire();
    int64_t released = now_ms();
    release(held);
    take(rival, NULL);
    CHECK(now_ms() - released >= SECOND);
}

CAP_TEST(a_resource_that_was_lent_twice_is_in_demand_for_as_long_as_its_create_took)
{
    use_cap(1);
    open_pool();
    fake.create.hook = take_a_long_time;
    release(acquire());
    fake.create.hook = NULL;
    resource *held = acquire();
    pass_time(20);
    int64_t released = now_ms();
    release(held);
    take(open_rival(), NULL);
    CHECK(now_ms() - released >= 400);
}

CAP_TEST(the_member_that_holds_fewest_goes_first)
{
    use_cap(2);
    open_pool();
    anypool *richer = open_rival();
    take(richer, NULL);
    resource *held = acquire();
    request *earlier = wait_for_permit(richer, NULL);
    request *later = wait_for_permit(open_rival(), NULL);
    discard(held);
    granted(later);
    CHECK(!earlier->done);
}

CAP_TEST(members_that_hold_as_many_go_in_order_of_arrival)
{
    use_cap(1);
    open_pool();
    request *holding = take(pool, NULL);
    request *line[3];
    for (size_t index = 0; index < LENGTH(line); index++) {
        line[index] = wait_for_permit(open_rival(), NULL);
        let_members_talk();
    }
    for (size_t index = 0; index < LENGTH(line); index++) {
        put_back(holding);
        holding = granted(line[index]);
    }
}

CAP_TEST(nothing_gives_way_to_a_caller_that_has_left)
{
    use_cap(1);
    open_pool();
    resource *held = acquire();
    anypool *rival = open_rival();
    wait_for_permit(rival, NULL);
    CHECK_OK(anypool_close(rival, PATIENCE));
    let_members_talk();
    release(held);
    let_members_talk();
    CHECK(!held->destroyed);
}

CAP_TEST(a_timeout_names_the_cap_and_its_holders_and_is_no_failed_create)
{
    use_cap(2);
    anypool *rival = open_rival();
    take(rival, NULL);
    take(rival, NULL);
    open_pool();
    wait_for_permit(pool, NULL);
    CHECK_EQUAL(refusal(1), ANYPOOL_TIMEOUT);
    char host[64] = "";
    char holder[128];
    anp_host_name(host, sizeof host);
    snprintf(holder, sizeof holder, "2 of 2 held: 2 by %s pid %d", host, getpid());
    CHECK_CONTAINS(error.message, "waiting for a permit of global cap 'orders'");
    CHECK_CONTAINS(error.message, holder);
    CHECK_EQUAL(stats().create_failures + stats().backing_off, 0);
}

static void *put_back_late(void *held)
{
    sleep_us(800000);
    put_back(held);
    return NULL;
}

CAP_TEST(a_timeout_names_the_cap_if_its_permit_came_late)
{
    use_cap(1);
    request *held = take(open_rival(), NULL);
    open_pool();
    fake.create.hang_next = 1;
    pthread_t thread = start_thread(put_back_late, held);
    CHECK_EQUAL(refusal(1000), ANYPOOL_TIMEOUT);
    CHECK_CONTAINS(error.message, "a permit of global cap 'orders' came only after 8");
    pthread_join(thread, NULL);
    let_go(&fake.create);
}

CAP_TEST(the_lowest_limit_holds_with_a_warning_until_its_member_leaves)
{
    use_cap(3);
    open_pool();
    use_cap(1);
    anypool *strict = open_rival();
    EVENTUALLY(count_members() == 2);
    acquire();
    request *second = wait_for_permit(pool, NULL);
    CHECK_CONTAINS(warning_about("disagree")->text.message, "the limit, from 1 to 3");
    let_members_talk();
    CHECK(!second->done);
    close_rival(strict);
    granted(second);
    CHECK_EQUAL(count_events(ANYPOOL_EVENT_WARNING), 1);
}

CAP_TEST(a_lower_limit_has_the_excess_give_way_idle_first)
{
    use_cap(3);
    open_pool();
    make_idle(3);
    resource *first = acquire();
    resource *second = acquire();
    use_cap(1);
    open_rival();
    warning_about("breached");
    EVENTUALLY(gave_way(pool) == 1);
    let_members_talk();
    CHECK(!first->destroyed && !second->destroyed);
    release(first);
    EVENTUALLY(gave_way(pool) == 2);
    release(second);
    let_members_talk();
    CHECK_EQUAL(stats().size, 1);
}

CAP_TEST(the_lowest_per_key_holds_with_a_warning)
{
    use_keys();
    cap_options.per_key = 3;
    use_cap(5);
    open_pool();
    cap_options.per_key = 1;
    use_cap(5);
    open_rival();
    EVENTUALLY(count_members() == 2);
    acquire_for("a");
    request *second = wait_for_permit(pool, "a");
    CHECK_CONTAINS(warning_about("disagree")->text.message, "per_key, from 1 to 3");
    acquire_for("b");
    CHECK(!second->done);
}

CAP_TEST(without_its_store_a_pool_keeps_what_it_has_and_creates_nothing)
{
    use_cap(2);
    open_pool();
    release(acquire());
    store.failure = ANP_STORE_UNREACHABLE;
    acquire();
    request *second = start_request(pool, NULL);
    warning_about("is unreachable: the test says so");
    CHECK_EQUAL(refusal(1), ANYPOOL_TIMEOUT);
    CHECK_CONTAINS(error.message, "is unreachable");
    CHECK_EQUAL(fake.create.calls, 1);
    store.failure = ANP_STORE_OK;
    granted(second);
    CHECK_EQUAL(count_events(ANYPOOL_EVENT_WARNING), 1);
}

CAP_TEST(a_store_that_fails_is_retried_slowly_however_many_callers_come)
{
    use_cap(1);
    store.failure = ANP_STORE_UNREACHABLE;
    open_pool();
    warning_about("is unreachable");
    int before = store.exchanges;
    int64_t began = now_ms();
    for (int left = 200; left > 0; left--) {
        CHECK_EQUAL(refusal(1), ANYPOOL_TIMEOUT);
    }
    CHECK(store.exchanges - before <= ((now_ms() - began) / 200) + 2);
}

CAP_TEST(with_fail_open_it_creates_up_to_max_size_and_repairs_the_breach_afterwards)
{
    cap_options.fail_open = true;
    use_cap(1);
    most_allowed = 3;
    store.failure = ANP_STORE_UNREACHABLE;
    open_pool_of(3);
    make_idle(3);
    let_members_talk(); /* or a row that was written before the third create might be stored */
    store.failure = ANP_STORE_OK;
    CHECK_CONTAINS(warning_about("breached")->text.message, "hold 3 permits, and the limit is 1");
    EVENTUALLY(gave_way(pool) == 2);
}

CAP_TEST(fail_open_does_not_cover_a_store_that_cannot_be_read)
{
    cap_options.fail_open = true;
    use_cap(1);
    store.failure = ANP_STORE_UNREADABLE;
    open_pool();
    warning_about("cannot be read");
    CHECK_EQUAL(refusal(50), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(fake.create.calls, 0);
}

CAP_TEST(a_store_that_cannot_be_used_fails_the_callers_that_have_no_resource)
{
    use_cap(1);
    store.failure = ANP_STORE_UNUSABLE;
    options.min_idle = 1;
    open_pool();
    CHECK_EQUAL(refusal(PATIENCE), ANYPOOL_STORE_FAILED);
    CHECK_CONTAINS(error.message, "cannot be used: the test says so");
    CHECK_EQUAL(anypool_wait_ready(pool, PATIENCE, NULL), ANYPOOL_STORE_FAILED);
    store.failure = ANP_STORE_OK;
    EVENTUALLY(stats().idle == 1);
}

CAP_TEST(a_store_that_hangs_holds_up_neither_leases_nor_the_end_of_the_pool)
{
    use_cap(2);
    open_pool();
    release(acquire());
    store.hangs = true;
    resource *held = acquire();
    CHECK_EQUAL(refusal(50), ANYPOOL_TIMEOUT);
    release(held);
    CHECK_OK(anypool_close(pool, PATIENCE));
    free_pool();
    EVENTUALLY(fake.disposed);
}

CAP_TEST(the_permits_are_free_by_the_time_that_close_returns)
{
    use_cap(2);
    open_pool();
    make_idle(2);
    CHECK_OK(anypool_close(pool, PATIENCE));
    CHECK_EQUAL(held_by("test"), 0);
}

CAP_TEST(a_closed_pool_keeps_the_permit_of_a_lease_until_that_ends)
{
    use_cap(1);
    open_pool();
    resource *held = acquire();
    CHECK_EQUAL(anypool_close(pool, 0), ANYPOOL_TIMEOUT);
    request *waiting = wait_for_permit(open_rival(), NULL);
    let_members_talk();
    CHECK(!waiting->done);
    release(held);
    granted(waiting);
}

CAP_TEST(close_fails_a_caller_that_waits_for_a_permit)
{
    use_cap(1);
    take(open_rival(), NULL);
    open_pool();
    request *waiting = wait_for_permit(pool, NULL);
    CHECK_OK(anypool_close(pool, PATIENCE));
    EVENTUALLY(waiting->done);
    CHECK_EQUAL(waiting->status, ANYPOOL_CLOSED);
}

static void check_refused(const char *name, int64_t limit, anypool_global_cap_options wrong,
                          const char *words)
{
    anypool_global_cap *cap = options.global_cap;
    CHECK_EQUAL(anypool_global_cap_open(name, limit, &wrong, &cap, &error),
                ANYPOOL_INVALID_ARGUMENT);
    CHECK_CONTAINS(error.message, words);
    CHECK(!cap);
}

#define CHECK_OPTION_REFUSED(field, value, words)                                                  \
    do {                                                                                           \
        anypool_global_cap_options wrong = cap_options;                                            \
        wrong.field = (value);                                                                     \
        check_refused("orders", 1, wrong, words);                                                  \
    } while (0)

CAP_TEST(bad_arguments_are_refused_by_name)
{
    use_cap(1);
    check_refused(NULL, 1, cap_options, "name");
    check_refused("orders", 0, cap_options, "limit must be from 1");
    check_refused("orders", ANP_MAX_PERMITS + 1, cap_options, "limit must be from 1");
    CHECK_OPTION_REFUSED(struct_size, 0, "struct_size");
    CHECK_OPTION_REFUSED(directory, "", "directory");
    CHECK_OPTION_REFUSED(directory, "redis://cache", "must not be a URL");
    CHECK_OPTION_REFUSED(per_key, 0, "per_key");
    CHECK_OPTION_REFUSED(per_key, -1, "per_key");
    CHECK_OPTION_REFUSED(ttl_ms, 99, "ttl");
    CHECK_OPTION_REFUSED(ttl_ms, ANYPOOL_NEVER, "ttl");
    CHECK_OPTION_REFUSED(fail_open, 2, "fail_open");
    CHECK_EQUAL(anypool_global_cap_open("orders", 1, &cap_options, NULL, NULL),
                ANYPOOL_INVALID_ARGUMENT);
    CHECK_EQUAL(anypool_global_cap_holders(options.global_cap, NULL, NULL, NULL),
                ANYPOOL_INVALID_ARGUMENT);
    anypool_global_cap_free(NULL);
}

CAP_TEST(per_key_is_refused_in_a_pool_without_keys)
{
    cap_options.per_key = 1;
    use_cap(1);
    CHECK_EQUAL(anypool_open(&factory, &options, &pool, &error), ANYPOOL_INVALID_ARGUMENT);
    CHECK_CONTAINS(error.message, "per_key is only for a keyed pool");
}

CAP_TEST(a_pool_keeps_its_cap_alive)
{
    most_allowed = 1;
    CHECK_OK(anypool_global_cap_open("orders", 1, &cap_options, &options.global_cap, NULL));
    open_pool();
    anypool_global_cap_free(options.global_cap);
    acquire();
    CHECK_EQUAL(held_by("test"), 1);
}
