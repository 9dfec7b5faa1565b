/* Several event loops and blocking threads on one pool, which is closed under them. Cancellations
 * race with grants, timeouts and the close; each 'done' calls back in; and loops are freed with
 * requests pending. Usage: loop_stress [SECONDS] */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "audit.h"
#include "kit.h"

enum { LOOPS = 3, THREADS = 2, MAX_SIZE = 4, GRANTS_PER_ROUND = 100 };

static const char *const keys[] = {"a1", "b2", "c3"};

/* So that the test can tell that each race has gone each way. */
static atomic_int grants, timeouts, closures, cancellations, pending_at_free;
static atomic_int existing;
static atomic_bool stopping;

static _Thread_local unsigned seed;

static int roll(int sides)
{
    return rand_r(&seed) % sides;
}

/* Unlike the fake's, these resources are freed, so the sanitizers see any later use. */
typedef struct item {
    atomic_int borrowers;
    int resets; /* not atomic: only the pool orders the writes */
} item;

static bool create(void *context, void **made, anypool_error *reason)
{
    (void)context;
    (void)reason;
    CHECK(++existing <= MAX_SIZE);
    *made = calloc(1, sizeof(item));
    return true;
}

static bool create_keyed(void *context, const void *key, size_t key_size, void **made,
                         anypool_error *reason)
{
    CHECK_EQUAL(strlen(key), key_size);
    return create(context, made, reason);
}

static bool check_or_reset(void *context, void *subject, anypool_error *reason)
{
    (void)context;
    (void)reason;
    item *self = subject;
    CHECK_EQUAL(self->borrowers, 0);
    return ++self->resets % 50 != 0;
}

static void destroy(void *context, void *subject)
{
    check_or_reset(context, subject, NULL);
    free(subject);
    existing--;
}

static anypool_request any_request(void)
{
    static const int64_t timeouts_ms[] = {0, 1, 1, 2, ANYPOOL_NEVER};
    const char *key = factory.create_keyed ? keys[roll(LENGTH(keys))] : NULL;
    return (anypool_request){.struct_size = sizeof(anypool_request),
                             .timeout_ms = timeouts_ms[roll(LENGTH(timeouts_ms))],
                             .head_start_ms = roll(3) - 1,
                             .key = key,
                             .key_size = key ? strlen(key) : 0};
}

static void begin_use(anypool_lease lease)
{
    CHECK(++((item *)lease.resource)->borrowers <= options.max_shares);
}

static void end_use(anypool_lease lease)
{
    ((item *)lease.resource)->borrowers--;
    int choice = roll(20);
    if (choice == 0) {
        CHECK_OK(anypool_discard(pool, lease));
    } else {
        CHECK_OK(choice % 2 ? anypool_release(pool, lease) : anypool_release_later(pool, lease));
    }
}

/* A client is idle, has a request pending, or holds a lease. */
typedef struct client {
    uint64_t pending;
    anypool_lease lease;
} client;

static _Thread_local anypool_loop *own_loop;
static _Thread_local client clients[12];

static void act(client *self);

static void done(void *context, anypool_status status, anypool_lease lease,
                 const anypool_error *reason)
{
    client *self = context;
    CHECK(self->pending && !anypool_loop_cancel(own_loop, self->pending));
    *self = (client){.lease = lease};
    if (status == ANYPOOL_OK) {
        begin_use(lease);
        grants++;
    } else if (status == ANYPOOL_TIMEOUT) {
        timeouts++;
    } else {
        CHECK_CONTAINS(reason->message, "it is closed");
        closures++;
    }
    act(roll(2) ? self : &clients[roll(LENGTH(clients))]);
}

static void free_own_loop(void)
{
    anypool_loop_free(own_loop);
    for (client *next = clients; next < clients + LENGTH(clients); next++) {
        pending_at_free += next->pending != 0;
        next->pending = 0;
    }
}

static void act(client *self)
{
    if (roll(300) == 0) {
        free_own_loop();
        own_loop = new_loop();
    } else if (self->lease.resource) {
        end_use(self->lease);
        self->lease.resource = NULL;
    } else if (!self->pending) {
        anypool_request request = any_request();
        CHECK_OK(anypool_loop_acquire(own_loop, &request, done, self, &self->pending));
    } else if (roll(4) == 0) {
        CHECK(anypool_loop_cancel(own_loop, self->pending));
        self->pending = 0;
        cancellations++;
    }
}

static bool any_is_pending(void)
{
    bool pending = false;
    for (size_t i = 0; i < LENGTH(clients); i++) {
        pending = pending || clients[i].pending;
    }
    return pending;
}

static void run_loop(void)
{
    own_loop = new_loop();
    while (!stopping) {
        act(&clients[roll(LENGTH(clients))]);
        if (is_readable(own_loop, roll(20) == 0) && roll(2)) {
            anypool_loop_run(own_loop);
        }
    }
    /* The pool is closed by now, so every request has ended, and no wake-up may have been lost. */
    CHECK(!any_is_pending() || is_readable(own_loop, 0));
    free_own_loop();
    for (client *next = clients; next < clients + LENGTH(clients); next++) {
        if (next->lease.resource) {
            end_use(next->lease);
        }
    }
}

static void borrow_and_block(void)
{
    anypool_status status = ANYPOOL_OK;
    while (status == ANYPOOL_OK || status == ANYPOOL_TIMEOUT) {
        anypool_request request = any_request();
        anypool_lease lease;
        status = anypool_acquire_with(pool, &request, &lease, NULL);
        if (status == ANYPOOL_OK) {
            begin_use(lease);
            end_use(lease);
        }
    }
    CHECK_EQUAL(status, ANYPOOL_CLOSED);
}

static void disturb_and_close(void)
{
    int64_t give_up_at = now_ms() + PATIENCE;
    for (int enough = grants + GRANTS_PER_ROUND; grants < enough; nap()) {
        CHECK(now_ms() < give_up_at);
        audit(pool);
        if (roll(20) == 0) {
            CHECK_OK(roll(2) ? anypool_invalidate(pool) : anypool_refresh(pool));
        }
    }
    anypool_close(pool, 0);
    nap();
    stopping = true;
}

static void *take_part(void *argument)
{
    int index = *(int *)argument;
    seed = (unsigned)now_ms() * (unsigned)(index + 1);
    if (index < LOOPS) {
        run_loop();
    } else if (index < LOOPS + THREADS) {
        borrow_and_block();
    } else {
        disturb_and_close();
    }
    return NULL;
}

/* Each bit of 'mix' turns one option on. */
static void run_round(unsigned mix)
{
    factory = (anypool_factory){.struct_size = sizeof factory,
                                .destroy = destroy,
                                .validate = check_or_reset,
                                .reset = mix & 1U ? NULL : check_or_reset};
    options = (anypool_options)ANYPOOL_OPTIONS_INIT;
    options.max_shares = mix & 2U ? 3 : 1;
    if (mix & 4U) {
        factory.create_keyed = create_keyed;
        factory.weigh = mix & 8U ? fake_weigh : NULL;
        options.max_weight = mix & 8U ? 6 : ANYPOOL_NEVER;
    } else {
        factory.create = create;
        options.callback_timeout_ms = mix & 8U ? HOUR : ANYPOOL_NEVER;
    }
    if (mix & 16U) {
        options.validate_after_ms = 0;
        options.inline_callbacks = ALL_INLINE;
    }
    stopping = false;
    open_pool_of(MAX_SIZE);
    run_threads(LOOPS + THREADS + 1, take_part);
    CHECK_OK(anypool_close(pool, PATIENCE));
    CHECK_EQUAL(stats().waiting, 0);
    CHECK_EQUAL(existing, 0);
    free_pool();
}

TEST(no_request_is_answered_twice_and_no_resource_is_lost)
{
    int64_t end = now_ms() + (argument(1, 1) * SECOND);
    for (unsigned mix = 0; mix < 32 || now_ms() < end; mix++) {
        run_round(mix);
    }
    printf("%d grants, %d timeouts, %d closed, %d cancelled, %d pending at a free\n", grants,
           timeouts, closures, cancellations, pending_at_free);
    CHECK(timeouts && closures && cancellations && pending_at_free);
}
