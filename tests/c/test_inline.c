/* Callbacks that run on the caller who needs them. */
#include <unistd.h>

#include "fixture.h"
#include "paused_time.h"

static void open_inline_pool_of(uint32_t max_size)
{
    options.inline_callbacks = ALL_INLINE;
    open_pool_of(max_size);
}

/* Leaves resources that each need a check. */
static void make_stale(int count)
{
    make_idle(count);
    advance(SECOND);
}

static bool ran_here(const script *callback)
{
    EVENTUALLY(callback->calls > 0);
    return callback->thread == gettid();
}

/* Returns once the borrower's own call of the callback hangs. */
static void start_hanging_in(script *callback, borrower *self, const char *key)
{
    callback->hang_next = 1;
    start_waiting_for(self, key, PATIENCE);
    EVENTUALLY(callback->hanging);
}

static void *discard_on_thread(void *held)
{
    discard(held);
    return NULL;
}

TEST(each_flag_moves_its_own_callback_and_no_other)
{
    for (unsigned flags = 0; flags <= ALL_INLINE; flags++) {
        tear_down();
        set_up();
        options.inline_callbacks = flags;
        open_pool();
        make_stale(1);
        discard(acquire());
        CHECK_EQUAL(ran_here(&fake.create), !!(flags & ANYPOOL_INLINE_CREATE));
        CHECK_EQUAL(ran_here(&fake.validate), !!(flags & ANYPOOL_INLINE_VALIDATE));
        CHECK_EQUAL(ran_here(&fake.destroy), !!(flags & ANYPOOL_INLINE_DESTROY));
    }
}

TEST(an_unknown_flag_is_refused_by_name)
{
    const int64_t unknown[] = {ALL_INLINE + 1, -1, ANYPOOL_NEVER};
    for (size_t i = 0; i < LENGTH(unknown); i++) {
        options.inline_callbacks = unknown[i];
        CHECK_EQUAL(anypool_open(&factory, &options, &pool, &error), ANYPOOL_INVALID_ARGUMENT);
        CHECK_CONTAINS(error.message, "inline_callbacks");
    }
}

TEST(a_pool_whose_callers_do_all_the_work_starts_no_worker)
{
    options.on_event = NULL;
    options.validate_after_ms = 0;
    options.max_uses = 3;
    open_inline_pool_of(1);
    for (int lease = 0; lease < 30; lease++) {
        release(acquire());
    }
    CHECK_EQUAL(live_threads(), 1); /* the evictor */
    CHECK_EQUAL(fake.validate.calls, 20);
    CHECK_EQUAL(stats().acquired, 30);
    CHECK_EQUAL(stats().created, 10);
    CHECK_EQUAL(stats().destroyed_by[ANYPOOL_REASON_USES], 10);
}

TEST(flags_for_callbacks_that_the_factory_lacks_do_nothing)
{
    factory.validate = NULL;
    factory.destroy = NULL;
    options.validate_after_ms = 0;
    open_inline_pool_of(1);
    release(acquire());
    discard(acquire());
    CHECK_EQUAL(acquire()->number, 1);
}

TEST(a_release_destroys_what_fails_its_reset)
{
    open_inline_pool_of(1);
    resource *held = acquire();
    fake.reset.fail_next = 1;
    release(held);
    CHECK(held->destroyed && ran_here(&fake.destroy));
}

TEST(a_release_into_a_closed_pool_destroys)
{
    open_inline_pool_of(1);
    resource *held = acquire();
    CHECK_EQUAL(anypool_close(pool, 0), ANYPOOL_TIMEOUT);
    release(held);
    CHECK(held->destroyed && ran_here(&fake.destroy));
}

TEST(a_stale_lease_destroys_nothing)
{
    open_inline_pool_of(1);
    resource *held = acquire();
    release(held);
    CHECK_EQUAL(anypool_discard(pool, held->lease), ANYPOOL_STALE_LEASE);
    CHECK_EQUAL(anypool_discard(pool, (anypool_lease){NULL, UINT64_MAX}), ANYPOOL_STALE_LEASE);
    CHECK_EQUAL(stats().idle, 1);
}

TEST(one_acquire_checks_destroys_and_creates_until_it_is_served)
{
    open_inline_pool_of(1);
    make_stale(1);
    fake.validate.fail_next = ALWAYS;
    CHECK_EQUAL(acquire()->maker, gettid());
    CHECK(fake.destroyed == 1 && ran_here(&fake.validate) && ran_here(&fake.destroy));
}

TEST(after_a_failed_check_the_caller_creates_and_workers_check_the_rest)
{
    open_inline_pool_of(3);
    make_stale(3);
    fake.validate.fail_next = ALWAYS;
    CHECK_EQUAL(acquire()->maker, gettid());
    EVENTUALLY(fake.destroyed == 3);
    CHECK_EQUAL(stats().validation_failures, 3);
}

TEST(an_acquire_destroys_the_expired_resource_whose_place_it_needs)
{
    options.max_lifetime_ms = MINUTE;
    open_inline_pool_of(1);
    make_idle(1);
    advance(HOUR);
    CHECK_EQUAL(acquire()->number, 1);
    CHECK(ran_here(&fake.destroy));
    CHECK_EQUAL(fake.peak_open, 1);
}

TEST(a_waiter_creates_on_its_own_thread_when_a_place_comes_free)
{
    open_inline_pool_of(1);
    resource *held = acquire();
    borrower waiter;
    start_waiting(&waiter, PATIENCE);
    discard(held);
    resource *fresh = served(&waiter);
    CHECK(ran_here(&fake.destroy) && !ran_here(&fake.create));
    CHECK_EQUAL(fresh->maker, waiter.id);
    release(fresh);
    CHECK(acquire() == fresh);
}

TEST(refills_keepalives_and_evictions_use_workers)
{
    options.min_idle = 1;
    options.keepalive_interval_ms = MINUTE;
    options.hard_idle_timeout_ms = HOUR;
    open_inline_pool_of(1);
    CHECK_OK(anypool_wait_ready(pool, PATIENCE, NULL));
    CHECK(!ran_here(&fake.create));
    advance(MINUTE);
    evict();
    CHECK(!ran_here(&fake.validate));
    advance(HOUR);
    evict();
    CHECK(!ran_here(&fake.destroy) && !ran_here(&fake.create));
}

TEST(invalidate_and_close_use_workers)
{
    open_inline_pool_of(1);
    make_idle(1);
    CHECK_OK(anypool_invalidate(pool));
    EVENTUALLY(stats().size == 0);
    CHECK(!ran_here(&fake.destroy));
    release(acquire());
    CHECK_OK(anypool_close(pool, PATIENCE));
    CHECK(fake.destroyed == 2 && !ran_here(&fake.destroy));
}

TEST(a_timeout_of_zero_uses_workers)
{
    options.acquire_timeout_ms = 0;
    open_inline_pool_of(1);
    CHECK_EQUAL(refusal(0), ANYPOOL_TIMEOUT);
    CHECK(!ran_here(&fake.create));
    EVENTUALLY(stats().idle == 1);
    advance(SECOND);
    CHECK_EQUAL(refusal(ANYPOOL_DEFAULT), ANYPOOL_TIMEOUT);
    CHECK(!ran_here(&fake.validate));
}

TEST(release_later_uses_workers)
{
    options.max_uses = 1;
    open_inline_pool_of(1);
    resource *held = acquire();
    held->lent--;
    CHECK_OK(anypool_release_later(pool, held->lease));
    CHECK(!ran_here(&fake.reset) && !ran_here(&fake.destroy));
}

TEST(other_callers_go_on_while_a_callback_runs)
{
    open_inline_pool_of(2);
    borrower slow;
    start_hanging_in(&fake.create, &slow, NULL);
    CHECK_EQUAL(acquire()->maker, gettid());
    CHECK_EQUAL(stats().creating, 1);
    CHECK_EQUAL(refusal(0), ANYPOOL_TIMEOUT);
    let_go(&fake.create);
    CHECK_EQUAL(served(&slow)->number, 1);
}

TEST(a_returned_resource_does_not_wait_for_a_caller_that_is_in_its_create)
{
    open_inline_pool_of(2);
    resource *held = acquire();
    borrower creator;
    borrower next;
    start_hanging_in(&fake.create, &creator, NULL);
    start_waiting(&next, PATIENCE);
    release(held);
    CHECK(served(&next) == held);
    let_go(&fake.create);
    CHECK_EQUAL(served(&creator)->number, 1);
}

TEST(a_caller_whose_check_fails_keeps_its_turn)
{
    open_inline_pool_of(1);
    make_stale(1);
    fake.validate.fail_next = 1;
    borrower first;
    borrower second;
    start_hanging_in(&fake.validate, &first, NULL);
    start_waiting(&second, PATIENCE);
    let_go(&fake.validate);
    resource *fresh = served(&first);
    CHECK(!second.done);
    release(fresh);
    CHECK(served(&second) == fresh);
}

static void outlast_a_short_timeout(void)
{
    sleep_us(150000);
}

TEST(a_timeout_does_not_cut_a_create_short)
{
    fake.create.hook = outlast_a_short_timeout;
    open_inline_pool_of(1);
    borrower caller;
    start_waiting(&caller, 100);
    served(&caller);
    CHECK_EQUAL(stats().timeouts, 0);
}

TEST(a_caller_that_is_past_its_timeout_starts_no_further_callback)
{
    open_inline_pool_of(2);
    make_stale(2);
    fake.validate.hook = outlast_a_short_timeout;
    fake.validate.fail_next = 1;
    CHECK_EQUAL(refusal(100), ANYPOOL_TIMEOUT);
    CHECK(!ran_here(&fake.destroy));
    fake.validate.hook = NULL;
    check_full_capacity();
}

TEST(callback_timeout_frees_the_place_but_not_the_caller)
{
    options.callback_timeout_ms = CALLBACK_TIMEOUT;
    options.fail_fast = false;
    open_inline_pool_of(1);
    borrower stuck;
    start_hanging_in(&fake.create, &stuck, NULL);
    first_event(ANYPOOL_EVENT_CALLBACK_STUCK);
    resource *held = acquire();
    CHECK(!stuck.done);
    let_go(&fake.create);
    EVENTUALLY(fake.destroyed > 0); /* what the stuck call made */
    release(held);
    served(&stuck);
}

TEST(callback_timeout_frees_the_place_of_a_stuck_destroy)
{
    options.callback_timeout_ms = CALLBACK_TIMEOUT;
    options.fail_fast = false;
    open_inline_pool_of(1);
    resource *held = acquire();
    fake.destroy.hang_next = 1;
    pthread_t discarder = start_thread(discard_on_thread, held);
    CHECK(acquire() != held);
    CHECK(!held->destroyed);
    let_go(&fake.destroy);
    join_thread(discarder);
    CHECK(held->destroyed);
}

TEST(a_failed_create_reaches_a_caller_that_fails_fast)
{
    fake.create.fail_next = 1;
    open_inline_pool_of(1);
    CHECK_EQUAL(refusal(PATIENCE), ANYPOOL_CREATE_FAILED);
    CHECK_CONTAINS(error.message, FAKE_MESSAGE);
    CHECK_EQUAL(error.code, FAKE_CODE);
    CHECK(stats().backing_off);
    CHECK_EQUAL(stats().size, 0);
}

TEST(a_caller_retries_its_create_after_each_pause)
{
    options.fail_fast = false;
    fake.create.fail_next = 2;
    open_inline_pool_of(1);
    int64_t start = now_ms();
    CHECK_EQUAL(acquire()->maker, gettid());
    CHECK(now_ms() - start >= 50 + 75);
    CHECK_EQUAL(stats().create_failures, 2);
}

TEST(max_creating_holds)
{
    options.max_creating = 1;
    open_inline_pool_of(2);
    borrower first;
    borrower second;
    start_hanging_in(&fake.create, &first, NULL);
    start_waiting(&second, PATIENCE);
    CHECK_EQUAL(stats().creating, 1);
    let_go(&fake.create);
    CHECK(served(&first) != served(&second));
}

TEST(max_waiters_refuses_only_those_who_queue_for_a_full_pool)
{
    options.max_waiters = 0;
    open_inline_pool_of(1);
    borrower creator;
    start_hanging_in(&fake.create, &creator, NULL);
    CHECK_EQUAL(refusal(PATIENCE), ANYPOOL_TOO_MANY_WAITERS);
    let_go(&fake.create);
    served(&creator);
}

TEST(max_waiters_counts_the_place_that_a_caller_is_clearing_as_taken)
{
    options.max_waiters = 0;
    open_inline_pool_of(1);
    make_stale(1);
    fake.validate.fail_next = 1;
    borrower destroyer;
    start_hanging_in(&fake.destroy, &destroyer, NULL);
    CHECK_EQUAL(refusal(100), ANYPOOL_TOO_MANY_WAITERS);
    let_go(&fake.destroy);
    served(&destroyer);
}

TEST(a_caller_in_its_create_counts_as_waiting_for_its_key)
{
    use_keys();
    open_inline_pool_of(1);
    borrower creator;
    start_hanging_in(&fake.create, &creator, "a");
    CHECK_EQUAL(stats().waiting, 1);
    CHECK_EQUAL(stats_for("a").waiting, 1);
    let_go(&fake.create);
    served(&creator);
}

TEST(a_callers_create_is_not_taken_for_a_spare)
{
    options.spares = 1;
    use_keys();
    open_inline_pool_of(1);
    acquire_for("a");
    borrower creator;
    start_waiting_for(&creator, "a", PATIENCE);
    fake.create.hang_next = 1;
    CHECK_OK(anypool_resize(pool, 0, 2, NULL));
    EVENTUALLY(fake.create.hanging);
    CHECK_OK(anypool_resize(pool, 0, 3, NULL));
    CHECK_EQUAL(stats().size, 3);
    let_go(&fake.create);
    served(&creator);
}

TEST(those_who_will_share_a_resource_wait_for_one_create)
{
    options.max_shares = 2;
    open_inline_pool_of(2);
    borrower creator;
    borrower sharer;
    start_hanging_in(&fake.create, &creator, NULL);
    start_waiting(&sharer, PATIENCE);
    let_go(&fake.create);
    CHECK(served(&creator) == served(&sharer));
}

TEST(a_caller_for_whom_a_create_has_no_share_left_starts_its_own)
{
    options.max_shares = 2;
    open_inline_pool_of(2);
    borrower callers[3];
    start_hanging_in(&fake.create, &callers[0], NULL);
    fake.create.hang_next = 1;
    start_waiting(&callers[1], PATIENCE);
    start_waiting(&callers[2], PATIENCE);
    CHECK_EQUAL(stats().creating, 2);
    EVENTUALLY(fake.create.hanging == 2);
    let_go(&fake.create);
    for (size_t i = 0; i < LENGTH(callers); i++) {
        served(&callers[i]);
    }
}

TEST(the_last_borrower_destroys_a_shared_resource)
{
    options.max_shares = 2;
    open_inline_pool_of(1);
    resource *shared = acquire();
    acquire();
    discard(shared);
    CHECK_EQUAL(fake.destroy.calls, 0);
    release(shared);
    CHECK(shared->destroyed && ran_here(&fake.destroy));
}

TEST(another_keys_resource_gives_way_before_a_callers_create)
{
    options.inline_callbacks = ALL_INLINE;
    open_weighted_pool_of(10);
    release(acquire_for("a6"));
    CHECK_EQUAL(acquire_for("b6")->maker, gettid());
    CHECK_EQUAL(fake.peak_open, 1);
}

TEST(close_waits_for_a_callers_create_and_fails_the_caller)
{
    open_inline_pool_of(1);
    borrower creator;
    start_hanging_in(&fake.create, &creator, NULL);
    CHECK_EQUAL(anypool_close(pool, 0), ANYPOOL_TIMEOUT);
    let_go(&fake.create);
    CHECK_EQUAL(outcome(&creator), ANYPOOL_CLOSED);
    CHECK_OK(anypool_close(pool, PATIENCE));
    CHECK_EQUAL(fake.destroyed, 1);
}

TEST(close_waits_for_a_callers_destroy)
{
    open_inline_pool_of(1);
    fake.destroy.hang_next = 1;
    pthread_t discarder = start_thread(discard_on_thread, acquire());
    EVENTUALLY(fake.destroy.hanging);
    CHECK_EQUAL(anypool_close(pool, 0), ANYPOOL_TIMEOUT);
    let_go(&fake.destroy);
    CHECK_OK(anypool_close(pool, PATIENCE));
    join_thread(discarder);
}

TEST(invalidate_retires_what_a_caller_is_creating_or_checking)
{
    open_inline_pool_of(1);
    script *callbacks[] = {&fake.create, &fake.validate};
    for (int i = 0; i < (int)LENGTH(callbacks); i++) {
        borrower caller;
        start_hanging_in(callbacks[i], &caller, NULL);
        CHECK_OK(anypool_invalidate(pool));
        let_go(callbacks[i]);
        CHECK_EQUAL(served(&caller)->number, i + 1);
        release(caller.held);
        advance(SECOND);
    }
    CHECK_EQUAL(stats().destroyed_by[ANYPOOL_REASON_INVALIDATED], 2);
}

TEST(a_create_that_a_resize_made_surplus_is_not_lent)
{
    open_inline_pool_of(2);
    resource *held = acquire();
    borrower creator;
    start_hanging_in(&fake.create, &creator, NULL);
    CHECK_OK(anypool_resize(pool, 0, 1, NULL));
    let_go(&fake.create);
    EVENTUALLY(stats().destroyed_by[ANYPOOL_REASON_SURPLUS] == 1);
    release(held);
    CHECK(served(&creator) == held);
}

static void *acquire_on_thread(void *unused)
{
    (void)unused;
    return acquire();
}

static void cancel_in(script *callback, void *(*call)(void *), void *argument)
{
    callback->hook = cancel_own_thread;
    CHECK(join_thread(start_thread(call, argument)) == PTHREAD_CANCELED);
    callback->hook = NULL;
    CHECK_EQUAL(stats().waiting, 0);
}

TEST(a_cancelled_create_loses_no_place_and_causes_no_backoff)
{
    NEEDS(CANCELLATION);
    open_inline_pool_of(1);
    cancel_in(&fake.create, acquire_on_thread, NULL);
    CHECK(!stats().backing_off);
    CHECK_EQUAL(stats().create_failures + stats().size, 0);
    check_full_capacity();
}

TEST(a_cancelled_create_leaves_its_place_to_the_next_waiter)
{
    NEEDS(CANCELLATION);
    open_inline_pool_of(1);
    fake.create.hook = cancel_own_thread;
    borrower creator;
    borrower next;
    start_hanging_in(&fake.create, &creator, NULL);
    fake.create.hook = NULL;
    start_waiting(&next, PATIENCE);
    let_go(&fake.create);
    CHECK(join_thread(creator.thread) == PTHREAD_CANCELED);
    served(&next);
}

TEST(a_cancelled_check_has_its_resource_destroyed)
{
    NEEDS(CANCELLATION);
    open_inline_pool_of(1);
    make_stale(1);
    cancel_in(&fake.validate, acquire_on_thread, NULL);
    EVENTUALLY(fake.resources[0].destroyed);
    check_full_capacity();
}

TEST(a_cancelled_destroy_loses_no_place_and_is_not_repeated)
{
    NEEDS(CANCELLATION);
    open_inline_pool_of(1);
    cancel_in(&fake.destroy, discard_on_thread, acquire());
    CHECK_EQUAL(stats().destroyed, 1);
    check_full_capacity();
    CHECK_EQUAL(fake.destroy.calls, 1);
    fake.destroyed++; /* the call did not get as far as counting itself */
}

static script *reentered;

static void use_and_close_the_pool(void)
{
    reentered->hook = NULL;
    release(acquire());
    CHECK_OK(anypool_resize(pool, 0, 4, NULL));
    CHECK_OK(anypool_invalidate(pool));
    evict();
    CHECK_EQUAL(anypool_close(pool, ANYPOOL_NEVER), ANYPOOL_TIMEOUT);
}

TEST(each_callback_may_use_the_pool_and_waits_for_all_but_itself)
{
    script *callbacks[] = {&fake.create, &fake.validate, &fake.destroy};
    for (size_t i = 0; i < LENGTH(callbacks); i++) {
        tear_down();
        set_up();
        open_inline_pool_of(8);
        reentered = callbacks[i];
        if (reentered != &fake.create) {
            make_stale(1);
        }
        reentered->hook = use_and_close_the_pool;
        if (reentered == &fake.destroy) {
            discard(acquire());
        }
        CHECK_EQUAL(refusal(PATIENCE), ANYPOOL_CLOSED);
    }
}

static void discard_the_first_resource(void)
{
    fake.create.hook = NULL;
    discard(&fake.resources[0]);
}

TEST(a_callback_inside_another_waits_for_neither)
{
    open_inline_pool_of(8);
    acquire();
    fake.create.hook = discard_the_first_resource;
    reentered = &fake.destroy;
    reentered->hook = use_and_close_the_pool;
    CHECK_EQUAL(refusal(PATIENCE), ANYPOOL_CLOSED);
}
