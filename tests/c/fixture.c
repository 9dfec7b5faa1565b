#include "fixture.h"

#include <stdlib.h>
#include <string.h>

anypool_factory factory;
anypool_options options;
anypool *pool;
anypool_error error;

static anypool_clock *manual_clock;

void set_up(void)
{
    memset(&fake, 0, sizeof fake);
    manual_clock = anypool_clock_new();
    CHECK(manual_clock);
    factory = fake_factory();
    options = (anypool_options)ANYPOOL_OPTIONS_INIT;
    options.name = "test";
    options.acquire_timeout_ms = PATIENCE;
    options.eviction_interval_ms = ANYPOOL_NEVER;
    options.on_event = fake_on_event;
    options.on_event_context = &fake;
    options.clock = manual_clock;
}

static void wind_down(void)
{
    script *scripts[] = {&fake.create, &fake.validate, &fake.destroy, &fake.reset, &fake.handler};
    for (size_t i = 0; i < LENGTH(scripts); i++) {
        scripts[i]->hook = NULL;
        let_go(scripts[i]);
    }
    for (int i = 0; i < fake.created; i++) {
        while (fake.resources[i].lent) {
            release(&fake.resources[i]);
        }
    }
    CHECK_OK(anypool_close(pool, PATIENCE));
    int disposed = fake.disposed;
    free_pool();
    EVENTUALLY(fake.disposed == disposed + 1);
    CHECK_EQUAL(fake.destroyed, factory.destroy ? fake.created : 0);
}

void tear_down(void)
{
    begin_clean_up();
    if (pool) {
        wind_down();
    }
    end_clean_up();
    anypool_clock_free(manual_clock);
}

void open_pool(void)
{
    CHECK_OK(anypool_open(&factory, &options, &pool, NULL));
}

void open_pool_of(uint32_t max_size)
{
    options.max_size = max_size;
    open_pool();
}

void use_keys(void)
{
    factory.create = NULL;
    factory.create_keyed = fake_create_keyed;
}

void open_keyed_pool_of(uint32_t max_size)
{
    use_keys();
    open_pool_of(max_size);
}

void free_pool(void)
{
    anypool_free(pool);
    pool = NULL;
}

anypool_lease *lease_of(resource *held, int borrower)
{
    CHECK(borrower <= (int)LENGTH(held->joined));
    return borrower == 0 ? &held->lease : &held->joined[borrower - 1];
}

resource *hold(const char *key, anypool_lease lease)
{
    resource *held = lease.resource;
    int others = held->lent++;
    CHECK(others < options.max_shares);
    CHECK(!held->in_callback && !held->destroyed);
    CHECK(!key || strcmp(held->key, key) == 0);
    *lease_of(held, others) = lease;
    return held;
}

anypool_status try_acquire(const char *key, int64_t timeout_ms, anypool_lease *lease,
                           anypool_error *reason)
{
    return key ? anypool_acquire_keyed(pool, key, strlen(key), timeout_ms, lease, reason)
               : anypool_acquire(pool, timeout_ms, lease, reason);
}

resource *acquire_for(const char *key)
{
    anypool_lease lease;
    anypool_error reason;
    if (try_acquire(key, PATIENCE, &lease, &reason) != ANYPOOL_OK) {
        FAIL("acquire failed: %s", reason.message);
    }
    return hold(key, lease);
}

resource *acquire(void)
{
    return acquire_for(NULL);
}

anypool_status refusal_for(const char *key, int64_t timeout_ms)
{
    anypool_lease lease;
    anypool_status status = try_acquire(key, timeout_ms, &lease, &error);
    CHECK(!lease.resource);
    return status;
}

anypool_status refusal(int64_t timeout_ms)
{
    return refusal_for(NULL, timeout_ms);
}

void release(resource *held)
{
    CHECK_OK(anypool_release(pool, *lease_of(held, --held->lent)));
}

void discard(resource *held)
{
    CHECK_OK(anypool_discard(pool, *lease_of(held, --held->lent)));
}

void advance(int64_t ms)
{
    CHECK_OK(anypool_clock_advance(manual_clock, ms));
}

void evict(void)
{
    CHECK_OK(anypool_evict(pool, PATIENCE));
}

anypool_stats stats_for(const char *key)
{
    anypool_stats now = ANYPOOL_STATS_INIT;
    CHECK_OK(key ? anypool_get_stats_keyed(pool, key, strlen(key), &now)
                 : anypool_get_stats(pool, &now));
    CHECK_EQUAL(now.size, now.idle + now.in_use + now.creating + now.validating + now.destroying);
    return now;
}

anypool_stats stats(void)
{
    return stats_for(NULL);
}

void make_idle(int count)
{
    for (int i = 0; i < count; i++) {
        acquire();
    }
    for (int i = 0; i < count; i++) {
        release(&fake.resources[i]);
    }
}

void half_fill_two(const char *key)
{
    for (int i = 0; i < 4; i++) {
        acquire_for(key);
    }
    release(&fake.resources[0]);
    release(&fake.resources[1]);
}

void check_full_capacity(void)
{
    resource *held[16];
    uint32_t count = stats().max_size;
    CHECK(count <= LENGTH(held));
    for (uint32_t i = 0; i < count; i++) {
        held[i] = acquire();
    }
    for (uint32_t i = 0; i < count; i++) {
        release(held[i]);
    }
}

void check_order_of_lending(int rounds)
{
    resource *stack[4]; /* the idle ones, oldest first */
    for (int i = 0; i < 4; i++) {
        stack[i] = &fake.resources[i];
    }
    for (int round = 0; round < rounds; round++) {
        resource *held[4];
        int count = 4 - (round / 4 % 3);
        for (int i = 0; i < count; i++) {
            held[i] = acquire();
            CHECK_EQUAL(held[i]->number, stack[3 - i]->number);
        }
        for (int i = 0; i < count; i++) {
            stack[4 - count + i] = held[(i + round) % count];
            release(stack[4 - count + i]);
        }
    }
}

static void *borrow(void *argument)
{
    borrower *self = argument;
    self->id = gettid();
    anypool_lease lease;
    anypool_request request = {.struct_size = sizeof request,
                               .timeout_ms = self->timeout_ms,
                               .head_start_ms = self->head_start_ms,
                               .key = self->key,
                               .key_size = self->key ? strlen(self->key) : 0};
    self->status = self->head_start_ms ? anypool_acquire_with(pool, &request, &lease, NULL)
                                       : try_acquire(self->key, self->timeout_ms, &lease, NULL);
    if (self->status == ANYPOOL_OK) {
        self->held = hold(self->key, lease);
    }
    self->done = true;
    return NULL;
}

static void start_borrower(borrower *self)
{
    uint32_t ahead = stats().waiting;
    self->thread = start_thread(borrow, self);
    EVENTUALLY(stats().waiting > ahead || self->done);
}

void start_waiting_for(borrower *self, const char *key, int64_t timeout_ms)
{
    *self = (borrower){.key = key, .timeout_ms = timeout_ms};
    start_borrower(self);
}

void start_waiting_ahead(borrower *self, const char *key, int64_t head_start_ms)
{
    *self = (borrower){.key = key, .timeout_ms = PATIENCE, .head_start_ms = head_start_ms};
    start_borrower(self);
}

void open_weighted_pool_of(int64_t max_weight)
{
    factory.weigh = fake_weigh;
    options.max_weight = max_weight;
    options.tenure_ms = options.tenure_ms == ANYPOOL_DEFAULT ? 0 : options.tenure_ms;
    open_keyed_pool_of(options.max_size);
}

void start_waiting(borrower *self, int64_t timeout_ms)
{
    start_waiting_for(self, NULL, timeout_ms);
}

anypool_status outcome(borrower *self)
{
    join_thread(self->thread);
    return self->status;
}

resource *served(borrower *self)
{
    CHECK_OK(outcome(self));
    return self->held;
}

void run_threads(int count, void *(*run)(void *))
{
    pthread_t threads[100];
    int indexes[LENGTH(threads)];
    CHECK(count <= (int)LENGTH(threads));
    for (int i = 0; i < count; i++) {
        indexes[i] = i;
        threads[i] = start_thread(run, &indexes[i]);
    }
    for (int i = 0; i < count; i++) {
        join_thread(threads[i]);
    }
}

void check_succeeds(pid_t child)
{
    int status;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK_EQUAL(status, 0);
}

void run_in_child(void (*run)(void))
{
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm(2 * PATIENCE / SECOND);
        run();
        _exit(EXIT_SUCCESS);
    }
    check_succeeds(child);
}
