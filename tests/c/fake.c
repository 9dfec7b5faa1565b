#include "fake.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "harness.h"
#include "timing.h"

fake_backend fake;

static bool take_one(atomic_int *count)
{
    int left = *count;
    while (left > 0 && !atomic_compare_exchange_weak(count, &left, left - 1)) {
    }
    return left > 0;
}

static bool refuse(anypool_error *error)
{
    *error = (anypool_error){FAKE_CODE, FAKE_MESSAGE};
    return false;
}

/* Returns whether the call is to succeed. */
static bool perform(void *context, script *callback)
{
    CHECK(context == &fake);
    int wakings = callback->wakings;
    bool fails = take_one(&callback->fail_next);
    bool hangs = take_one(&callback->hang_next);
    void (*hook)(void) = callback->hook;
    callback->thread = gettid();
    callback->calls++;
    if (hangs) {
        callback->hanging++;
        wait_for_change(&callback->wakings, wakings);
        callback->hanging--;
    }
    if (hook) {
        hook();
    }
    return !fails;
}

void let_go(script *callback)
{
    callback->hang_next = 0;
    callback->wakings++;
}

/* The resource of this thread's innermost callback. */
static _Thread_local resource *subject_of_call;

void cancel_own_thread(void)
{
    if (subject_of_call) {
        subject_of_call->in_callback = false;
    }
    pthread_cancel(pthread_self());
    pthread_testcancel();
}

static bool perform_on(void *context, script *callback, resource *subject)
{
    CHECK(!subject->lent && !subject->destroyed);
    CHECK_EQUAL(subject->process, getpid());
    CHECK(!atomic_exchange(&subject->in_callback, true));
    resource *outer = subject_of_call;
    subject_of_call = subject;
    bool succeeded = perform(context, callback);
    subject_of_call = outer;
    subject->in_callback = false;
    return succeeded;
}

static bool create(void *context, void **made, anypool_error *error)
{
    int open = ++fake.open;
    int peak = fake.peak_open;
    while (open > peak && !atomic_compare_exchange_weak(&fake.peak_open, &peak, open)) {
    }
    if (!perform(context, &fake.create)) {
        fake.open--;
        return refuse(error);
    }
    int number = fake.created++;
    CHECK(number < (int)LENGTH(fake.resources));
    resource *fresh = &fake.resources[number];
    fresh->number = number;
    fresh->process = getpid();
    fresh->maker = gettid();
    *made = fresh;
    return true;
}

bool fake_create_keyed(void *context, const void *key, size_t key_size, void **made,
                       anypool_error *error)
{
    CHECK_EQUAL(((const char *)key)[key_size], '\0');
    const char *failing = fake.failing_key;
    if (failing && strcmp(key, failing) == 0) {
        return refuse(error);
    }
    if (!create(context, made, error)) {
        return false;
    }
    resource *fresh = *made;
    fresh->key_size = key_size;
    memcpy(fresh->key, key, key_size < sizeof fresh->key ? key_size : sizeof fresh->key - 1);
    return true;
}

bool fake_weigh(void *context, const void *key, size_t key_size, uint64_t *weight,
                anypool_error *error)
{
    (void)context;
    fake.weighed++;
    if (key_size < 2) {
        return refuse(error);
    }
    *weight = strtoull((const char *)key + 1, NULL, 10);
    return true;
}

static void destroy(void *context, void *doomed)
{
    resource *subject = doomed;
    perform_on(context, &fake.destroy, subject);
    subject->destroyed = true;
    fake.open--;
    fake.destroyed++;
}

static bool validate(void *context, void *doubted, anypool_error *error)
{
    resource *subject = doubted;
    subject->checks++;
    return (perform_on(context, &fake.validate, subject) && !subject->dead) || refuse(error);
}

static bool reset(void *context, void *returned, anypool_error *error)
{
    return perform_on(context, &fake.reset, returned) || refuse(error);
}

static void dispose(void *context)
{
    CHECK(context == &fake);
    fake.disposed++;
}

anypool_factory fake_factory(void)
{
    return (anypool_factory){sizeof(anypool_factory),
                             &fake,
                             create,
                             destroy,
                             validate,
                             reset,
                             dispose,
                             NULL,
                             NULL,
                             NULL};
}

void fake_on_event(void *context, const anypool_event *event)
{
    CHECK(!atomic_exchange(&fake.in_handler, true));
    perform(context, &fake.handler);
    CHECK(fake.logged < (int)LENGTH(fake.events));
    logged_event *entry = &fake.events[fake.logged];
    entry->kind = event->kind;
    entry->reason = event->reason;
    entry->text.code = event->error ? event->error->code : 0;
    snprintf(entry->pool, sizeof entry->pool, "%s", event->pool);
    snprintf(entry->key, sizeof entry->key, "%s", event->key ? (const char *)event->key : "none");
    snprintf(entry->text.message, sizeof entry->text.message, "%s", event->message);
    fake.logged++;
    fake.in_handler = false;
}

int count_events(anypool_event_kind kind)
{
    int count = 0;
    for (int i = 0; i < fake.logged; i++) {
        count += fake.events[i].kind == kind;
    }
    return count;
}

const logged_event *first_event(anypool_event_kind kind)
{
    EVENTUALLY(count_events(kind) > 0);
    const logged_event *event = fake.events;
    while (event->kind != kind) {
        event++;
    }
    return event;
}
