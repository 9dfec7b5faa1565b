/* Callbacks that call back into their own pool. The waits have no limit, so one that waited for its
 * own callback would never end. */
#include "fixture.h"

static script *caller;
static atomic_int result;
static atomic_bool returned;

/* Has one callback make 'call', once, and waits until it has. */
static void call_from(script *callback, void (*call)(void))
{
    caller = callback;
    returned = false;
    options.validate_after_ms = 0;
    open_pool();
    callback->hook = call;
    anypool_lease lease;
    for (int use = 0; use < 2 && anypool_acquire(pool, PATIENCE, &lease, NULL) == ANYPOOL_OK;
         use++) {
        CHECK_OK((use == 0 ? anypool_release : anypool_discard)(pool, lease));
    }
    EVENTUALLY(returned);
}

static bool is_first_call(void)
{
    return atomic_exchange(&caller->hook, NULL) != NULL;
}

static void use_the_pool(void)
{
    if (is_first_call()) {
        CHECK_EQUAL(stats().max_size, 8);
        release(acquire());
        CHECK_OK(anypool_resize(pool, 0, 4, NULL));
        CHECK_OK(anypool_invalidate(pool));
        result = (int)anypool_evict(pool, ANYPOOL_NEVER);
        returned = true;
    }
}

static void close_the_pool(void)
{
    if (is_first_call()) {
        result = (int)anypool_close(pool, ANYPOOL_NEVER);
        returned = true;
    }
}

static void check_from_each_resource_callback(void (*call)(void), anypool_status expected)
{
    script *callbacks[] = {&fake.create, &fake.validate, &fake.reset, &fake.destroy};
    for (size_t i = 0; i < LENGTH(callbacks); i++) {
        tear_down();
        set_up();
        call_from(callbacks[i], call);
        CHECK_EQUAL(result, expected);
    }
}

TEST(each_callback_may_borrow_resize_invalidate_and_evict)
{
    check_from_each_resource_callback(use_the_pool, ANYPOOL_OK);
}

TEST(close_from_a_callback_reports_that_callbacks_resource_as_still_out)
{
    check_from_each_resource_callback(close_the_pool, ANYPOOL_TIMEOUT);
}

TEST(the_event_handler_may_borrow_resize_invalidate_and_evict)
{
    call_from(&fake.handler, use_the_pool);
    CHECK_OK(result);
}

TEST(close_from_the_event_handler_waits_for_the_resources)
{
    call_from(&fake.handler, close_the_pool);
    CHECK_OK(result);
    CHECK_EQUAL(fake.destroyed, fake.created);
}

static void evict_and_close(void)
{
    CHECK_OK(anypool_evict(pool, PATIENCE));
    CHECK_EQUAL(anypool_close(pool, ANYPOOL_NEVER), ANYPOOL_TIMEOUT);
}

static void borrow_once(void)
{
    fake.create.hook = NULL;
    resource *held = acquire();
    fake.reset.hook = evict_and_close;
    release(held);
}

TEST(a_reset_inside_another_callback_waits_for_neither)
{
    open_pool();
    make_idle(1);
    fake.create.hook = borrow_once;
    CHECK_OK(anypool_resize(pool, 2, 8, NULL));
    EVENTUALLY(fake.destroyed == 2);
}

static void close_every_time(void)
{
    (void)anypool_close(pool, ANYPOOL_NEVER);
}

TEST(callbacks_that_all_call_close_do_not_wait_for_each_other)
{
    open_pool();
    make_idle(4);
    evict();
    fake.destroy.hook = close_every_time;
    fake.handler.hook = close_every_time;
    CHECK_OK(anypool_close(pool, PATIENCE));
    CHECK_EQUAL(count_events(ANYPOOL_EVENT_DESTROYED), 4);
}
