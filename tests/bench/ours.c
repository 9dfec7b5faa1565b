#include "ours.h"

#include "counter.h"

anypool *bench_open(const anypool_factory *factory, const anypool_options *options)
{
    anypool *pool;
    anypool_error error;
    if (anypool_open(factory, options, &pool, &error) != ANYPOOL_OK ||
        anypool_wait_ready(pool, ANYPOOL_DEFAULT, &error) != ANYPOOL_OK) {
        bench_fail(error.message);
    }
    return pool;
}

/* --- Pools of counters --- */

static bool create(void *context, void **resource, anypool_error *error)
{
    (void)context;
    (void)error;
    *resource = counter_new();
    return true;
}

static void destroy(void *context, void *resource)
{
    (void)context;
    counter_free(resource);
}

static bool validate(void *context, void *resource, anypool_error *error)
{
    (void)context;
    (void)error;
    return resource != NULL;
}

static anypool_factory counters(void)
{
    anypool_factory factory = ANYPOOL_FACTORY_INIT;
    factory.create = create;
    factory.destroy = destroy;
    return factory;
}

anypool *bench_open_counters(const anypool_options *options)
{
    anypool_factory factory = counters();
    return bench_open(&factory, options);
}

static void *open_full(unsigned size)
{
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    options.min_idle = options.max_size = size;
    return bench_open_counters(&options);
}

static void *open_counting_uses(unsigned size)
{
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    options.min_idle = options.max_size = size;
    options.max_uses = INT32_MAX;
    return bench_open_counters(&options);
}

/* It has no min_idle, since a refill is left to a worker. */
static void *open_creating_inline(unsigned size)
{
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    options.max_size = size;
    options.inline_callbacks = ANYPOOL_INLINE_CREATE | ANYPOOL_INLINE_DESTROY;
    return bench_open_counters(&options);
}

static void *open_validating_with(unsigned size, int64_t inline_callbacks)
{
    anypool_factory factory = counters();
    factory.validate = validate;
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    options.min_idle = options.max_size = size;
    options.validate_after_ms = 0;
    options.inline_callbacks = inline_callbacks;
    return bench_open(&factory, &options);
}

static void *open_validating(unsigned size)
{
    return open_validating_with(size, 0);
}

static void *open_validating_inline(unsigned size)
{
    return open_validating_with(size, ANYPOOL_INLINE_VALIDATE);
}

static void *open_resetting(unsigned size)
{
    anypool_factory factory = counters();
    factory.reset = validate;
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    options.min_idle = options.max_size = size;
    return bench_open(&factory, &options);
}

static void *open_spreading(unsigned size)
{
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    options.min_idle = options.max_size = size;
    options.spread = true;
    return bench_open_counters(&options);
}

/* For one thread only, since a counter must not have two holders. */
static void *open_sharing(unsigned size)
{
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    options.min_idle = options.max_size = size;
    options.max_shares = 4;
    return bench_open_counters(&options);
}

static const char hot_key[] = "db.example.com:5432";

static bool create_for_key(void *context, const void *key, size_t key_size, void **resource,
                           anypool_error *error)
{
    (void)key, (void)key_size;
    return create(context, resource, error);
}

static void *open_keyed(unsigned size)
{
    anypool_factory factory = counters();
    factory.create = NULL;
    factory.create_keyed = create_for_key;
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    options.max_size = size;
    return bench_open(&factory, &options);
}

static void *open_items(unsigned size)
{
    unsigned keys[100];
    anypool_item items[BENCH_COUNT(keys)];
    bench_require(size <= BENCH_COUNT(keys), "there are too many items");
    for (unsigned i = 0; i < size; i++) {
        keys[i] = i;
        items[i] = (anypool_item){&keys[i], sizeof keys[i], NULL};
    }
    anypool_factory factory = counters();
    factory.create = NULL;
    factory.create_keyed = create_for_key;
    anypool_options options = ANYPOOL_ITEM_OPTIONS_INIT;
    options.min_idle = 1;
    anypool *pool;
    anypool_error error;
    bench_require(anypool_open_items(items, size, &factory, &options, &pool, &error) ==
                          ANYPOOL_OK &&
                      anypool_wait_ready(pool, ANYPOOL_DEFAULT, &error) == ANYPOOL_OK,
                  error.message);
    return pool;
}

static void take_two_items(void *pool, bench_borrower *borrower)
{
    anypool_lease leases[2];
    anypool_request request = ANYPOOL_REQUEST_INIT;
    request.leases = leases;
    request.count = BENCH_COUNT(leases);
    while (bench_next_cycle(borrower)) {
        anypool_error error;
        bench_require(anypool_acquire_with(pool, &request, NULL, &error) == ANYPOOL_OK,
                      error.message);
        counter_use(leases[0].resource, borrower);
        bench_release(pool, leases[0]);
        bench_release(pool, leases[1]);
    }
}

static void keep_lease(void *context, anypool_status status, anypool_lease lease,
                       const anypool_error *error)
{
    bench_require(status == ANYPOOL_OK, error ? error->message : "");
    *(anypool_lease *)context = lease;
}

static void run_cycles_through_loop(void *pool, bench_borrower *borrower)
{
    anypool_loop *loop;
    anypool_error error;
    bench_require(anypool_loop_open(pool, &loop, &error) == ANYPOOL_OK, error.message);
    while (bench_next_cycle(borrower)) {
        anypool_lease lease = {0};
        bench_require(anypool_loop_acquire(loop, NULL, keep_lease, &lease, NULL) == ANYPOOL_OK,
                      "anypool_loop_acquire failed");
        while (!lease.resource) {
            anypool_loop_run(loop);
        }
        counter_use(lease.resource, borrower);
        bench_release(pool, lease);
    }
    anypool_loop_free(loop);
}

static void take_keyed_cycles(void *pool, bench_borrower *borrower)
{
    while (bench_next_cycle(borrower)) {
        anypool_lease lease;
        anypool_error error;
        bench_require(anypool_acquire_keyed(pool, hot_key, sizeof hot_key - 1, ANYPOOL_DEFAULT,
                                            &lease, &error) == ANYPOOL_OK,
                      error.message);
        counter_use(lease.resource, borrower);
        bench_release(pool, lease);
    }
}

static void run_cycles(void *pool, bench_borrower *borrower)
{
    while (bench_next_cycle(borrower)) {
        anypool_lease lease = bench_acquire(pool);
        counter_use(lease.resource, borrower);
        bench_release(pool, lease);
    }
}

static inline void hold_several(void *pool, bench_borrower *borrower, unsigned count)
{
    while (bench_next_cycle(borrower)) {
        anypool_lease held[4];
        for (unsigned i = 0; i < count; i++) {
            held[i] = bench_acquire(pool);
        }
        counter_use(held[count - 1].resource, borrower);
        for (unsigned i = count; i > 0; i--) {
            bench_release(pool, held[i - 1]);
        }
    }
}

static void hold_two(void *pool, bench_borrower *borrower)
{
    hold_several(pool, borrower, 2);
}

static void hold_four(void *pool, bench_borrower *borrower)
{
    hold_several(pool, borrower, 4);
}

static void run_discarding_cycles(void *pool, bench_borrower *borrower)
{
    while (bench_next_cycle(borrower)) {
        anypool_lease lease = bench_acquire(pool);
        counter_use(lease.resource, borrower);
        bench_require(anypool_discard(pool, lease) == ANYPOOL_OK, "anypool_discard failed");
    }
}

static void close_pool(void *pool, uint64_t cycles)
{
    bench_require(anypool_close(pool, ANYPOOL_DEFAULT) == ANYPOOL_OK, "anypool_close failed");
    anypool_free(pool);
    counter_check(cycles);
}

#define OURS(open, run_cycles) {"anypool", open, run_cycles, close_pool, NULL}

const bench_contender ours = OURS(open_full, run_cycles);
const bench_contender ours_nested = OURS(open_full, hold_two);
const bench_contender ours_four_deep = OURS(open_full, hold_four);
const bench_contender ours_counting_uses = OURS(open_counting_uses, run_cycles);
const bench_contender ours_keyed = OURS(open_keyed, take_keyed_cycles);
const bench_contender ours_discarding = OURS(open_full, run_discarding_cycles);
const bench_contender ours_discarding_inline = OURS(open_creating_inline, run_discarding_cycles);
const bench_contender ours_validating = OURS(open_validating, run_cycles);
const bench_contender ours_validating_inline = OURS(open_validating_inline, run_cycles);
const bench_contender ours_resetting = OURS(open_resetting, run_cycles);
const bench_contender ours_spreading = OURS(open_spreading, run_cycles);
const bench_contender ours_sharing = OURS(open_sharing, run_cycles);
const bench_contender ours_of_items = OURS(open_items, run_cycles);
const bench_contender ours_of_two_items = OURS(open_items, take_two_items);
const bench_contender ours_through_loop = OURS(open_full, run_cycles_through_loop);

/* --- Pools with keys --- */

static bool create_nothing(void *context, const void *key, size_t key_size, void **resource,
                           anypool_error *error)
{
    (void)context;
    (void)key;
    (void)key_size;
    (void)error;
    *resource = NULL;
    return true;
}

static bool create_nothing_without_key(void *context, void **resource, anypool_error *error)
{
    return create_nothing(context, NULL, 0, resource, error);
}

anypool_factory bench_factory_of_nothing(void)
{
    anypool_factory factory = ANYPOOL_FACTORY_INIT;
    factory.create = create_nothing_without_key;
    return factory;
}

anypool *bench_open_keyed(uint32_t max_size)
{
    anypool_factory factory = ANYPOOL_FACTORY_INIT;
    factory.create_keyed = create_nothing;
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    options.max_size = max_size;
    return bench_open(&factory, &options);
}

static bool weigh_one(void *context, const void *key, size_t key_size, uint64_t *weight,
                      anypool_error *error)
{
    (void)context, (void)key, (void)key_size, (void)error;
    *weight = 1;
    return true;
}

anypool *bench_open_weighted(uint32_t max_weight)
{
    anypool_factory factory = ANYPOOL_FACTORY_INIT;
    factory.create_keyed = create_nothing;
    factory.weigh = weigh_one;
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    options.max_size = 2 * max_weight;
    options.max_weight = max_weight;
    return bench_open(&factory, &options);
}

void bench_cycle_key(anypool *pool, uint32_t key)
{
    anypool_lease lease;
    anypool_error error;
    bench_require(anypool_acquire_keyed(pool, &key, sizeof key, ANYPOOL_DEFAULT, &lease, &error) ==
                      ANYPOOL_OK,
                  error.message);
    bench_release(pool, lease);
}
