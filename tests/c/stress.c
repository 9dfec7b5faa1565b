/* Threads use a pool at random while its callbacks fail and stall at random, and the promises are
 * checked from outside. Each round has a new pool with new options, and the rounds take
 * turns at having keys, shares, both and neither. One round in five is calm: it has no option that
 * keeps leases off the fast path, and few faults.
 *
 * Usage: stress [SECONDS [SEED]]. The seed fixes the options and each borrower's choices, but not
 * the scheduling. A run of a minute or more also checks that memory stays flat, which it does
 * not under a sanitizer. */
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "audit.h"
#include "fixture.h"
#include "process.h"

enum { BORROWERS = 6, LARGEST_CAP = 5, MOST_SHARES = 3, KEYS = LARGEST_CAP };
enum { HEAVIEST = 6 };
enum { SHORT_ROUND = 100, LONG_ROUND = 20 * SECOND };
/* The slack is for a full queue of events, and for what malloc keeps of it. */
enum { WARM_UP_ROUNDS = 50, MEMORY_SLACK_KB = 4096 };

/* All atomics here are relaxed, so that they order nothing that the pool has failed to. */
#define ADD(counter, amount) atomic_fetch_add_explicit(&(counter), amount, memory_order_relaxed)
#define WRITE(flag, value) atomic_store_explicit(&(flag), value, memory_order_relaxed)
#define READ(counter) atomic_load_explicit(&(counter), memory_order_relaxed)

/* What is known of one key. A pool without keys uses the first. */
typedef struct backend {
    _Atomic int64_t open, lent, invalidations_begun, invalidations_done;
    int64_t weight; /* 0 in a pool without weights */
} backend;

typedef struct connection {
    backend *backend;
    atomic_int users; /* a callback counts as max_shares */
    int64_t touches;  /* plain, for ThreadSanitizer to watch */
    _Atomic int64_t leases;
    int64_t invalidations_begun; /* as of its creation */
    atomic_bool condemned;       /* it failed a check or a reset, or was discarded */
    atomic_bool dirty;           /* it was borrowed since its last reset */
} connection;

static const char *const key_names[KEYS] = {"0", "1", "2", "3", "4"};

static struct round {
    uint64_t seed;
    int64_t ends_at;
    unsigned fault_odds; /* one call in this many fails */
    _Atomic int64_t streams, open, created, destroyed, acquired, timeouts, rejected;
    _Atomic int64_t lent, weight, budget, disposed;
    bool sets_key_limits, calm;
    unsigned keys;
    backend backends[KEYS];
    int64_t events; /* plain: they come one at a time */
} current;

static _Thread_local uint64_t random_state;

static unsigned below(unsigned limit)
{
    if (!random_state) {
        random_state = current.seed + ((uint64_t)ADD(current.streams, 1) << 48U);
    }
    random_state = (random_state * 6364136223846793005U) + 1442695040888963407U;
    return (unsigned)(random_state >> 33U) % limit;
}

static int64_t maybe(int64_t value, int64_t otherwise)
{
    return below(3) == 0 ? value : otherwise;
}

static void dawdle(unsigned odds)
{
    odds *= current.calm ? 64 : 1;
    if (below(odds) == 0) {
        sleep_us(below(16) == 0 ? 5000 : below(200));
    } else if (below(odds) == 0) {
        sched_yield();
    }
}

static const char *name_of(unsigned key)
{
    return factory.create_keyed ? key_names[key] : NULL;
}

/* Returns whether it went well. */
static bool use(connection *subject, int shares, unsigned dawdle_odds)
{
    CHECK(ADD(subject->users, shares) + shares <= options.max_shares);
    /* Those who share a connection only read it. */
    if (shares == options.max_shares) {
        subject->touches++;
    }
    CHECK(subject->touches > 0);
    dawdle(dawdle_odds);
    ADD(subject->users, -shares);
    return below(current.fault_odds) != 0;
}

static void count_open(backend *target, int change)
{
    int64_t in_all = ADD(current.open, change) + change;
    int64_t for_key = ADD(target->open, change) + change;
    int64_t written_off = options.callback_timeout_ms == ANYPOOL_NEVER ? 0 : options.max_size;
    int64_t extra = written_off + options.max_surge;
    CHECK(in_all - extra <= options.max_size && for_key - extra <= options.max_per_key);
    CHECK(ADD(current.weight, change * target->weight) + (change * target->weight) <=
          READ(current.budget));
}

/* Successors may pass the caps, but what is lent may not. */
static void count_lent(backend *target, int change)
{
    int64_t in_all = ADD(current.lent, change) + change;
    int64_t for_key = ADD(target->lent, change) + change;
    CHECK(in_all <= options.max_size * options.max_shares);
    CHECK((for_key - 1) / options.max_shares < options.max_per_key);
}

static bool create_keyed(void *context, const void *key, size_t key_size, void **made,
                         anypool_error *reason)
{
    (void)context;
    CHECK_EQUAL(key_size, 1);
    backend *target = &current.backends[*(const char *)key - '0'];
    count_open(target, 1);
    int64_t invalidations = READ(target->invalidations_begun);
    dawdle(4);
    if (below(3) == 0) {
        count_open(target, -1);
        reason->code = FAKE_CODE;
        return false;
    }
    connection *fresh = malloc(sizeof *fresh);
    CHECK(fresh);
    *fresh = (connection){.backend = target, .touches = 1, .invalidations_begun = invalidations};
    ADD(current.created, 1);
    *made = fresh;
    return true;
}

static bool create(void *context, void **made, anypool_error *reason)
{
    return create_keyed(context, key_names[0], 1, made, reason);
}

static void destroy(void *context, void *doomed)
{
    (void)context;
    connection *subject = doomed;
    backend *target = subject->backend;
    use(subject, (int)options.max_shares, 4);
    free(subject);
    ADD(current.destroyed, 1);
    count_open(target, -1);
}

static bool validate(void *context, void *doubted, anypool_error *reason)
{
    (void)context;
    (void)reason;
    connection *subject = doubted;
    CHECK(!READ(subject->condemned));
    CHECK(!READ(subject->dirty) || !factory.reset);
    bool sound = use(subject, (int)options.max_shares, 32);
    WRITE(subject->condemned, !sound);
    return sound;
}

static bool reset(void *context, void *returned, anypool_error *reason)
{
    connection *subject = returned;
    CHECK(READ(subject->dirty));
    WRITE(subject->dirty, false);
    return validate(context, returned, reason);
}

static bool weigh(void *context, const void *key, size_t key_size, uint64_t *weight,
                  anypool_error *reason)
{
    (void)context;
    (void)key_size;
    (void)reason;
    *weight = (uint64_t)current.backends[*(const char *)key - '0'].weight;
    return true;
}

static bool is_permanent(void *context, const anypool_error *failure)
{
    (void)context;
    CHECK_EQUAL(failure->code, FAKE_CODE);
    return below(4) == 0;
}

static void dispose(void *context)
{
    (void)context;
    CHECK_EQUAL(READ(current.open), 0);
    current.disposed++;
}

static void on_event(void *context, const anypool_event *event)
{
    (void)context;
    CHECK_CONTAINS(event->message, "pool 'stress': ");
    CHECK(!event->key || (event->key_size == 1 && strchr("01234", *(const char *)event->key)));
    current.events++;
    dawdle(64);
}

static void begin_use(anypool_lease lease, int64_t invalidations_done)
{
    connection *held = lease.resource;
    /* One who shares it may have discarded it since this lease began. */
    CHECK(!READ(held->condemned) || options.max_shares > 1);
    CHECK(ADD(held->leases, 1) < options.max_uses);
    CHECK(held->invalidations_begun >= invalidations_done);
    WRITE(held->dirty, true);
    count_lent(held->backend, 1);
}

static void use_and_end(anypool_lease lease)
{
    connection *held = lease.resource;
    bool broken = !use(held, 1, options.max_shares > 1 ? 8 : 64);
    count_lent(held->backend, -1);
    if (broken) {
        WRITE(held->condemned, true);
    }
    bool later = below(current.calm ? 512 : 8) == 0;
    anypool_status (*give_back)(anypool *, anypool_lease) =
        later ? anypool_release_later : anypool_release;
    CHECK_OK((broken ? anypool_discard : give_back)(pool, lease));
    if (below(16) == 0) {
        CHECK_EQUAL(give_back(pool, lease), ANYPOOL_STALE_LEASE);
    }
}

/* A thread keeps to one key for a while, which makes that key hot. */
static unsigned choose_key(void)
{
    static _Thread_local unsigned key;
    key = below(current.calm ? 64 : 2) == 0 ? below(current.keys) : key;
    return key;
}

static bool try_to_borrow(int64_t timeout_ms, anypool_lease *lease)
{
    unsigned key = choose_key();
    int64_t invalidations_done = current.backends[key].invalidations_done;
    anypool_error reason;
    anypool_request request = {.struct_size = sizeof request,
                               .timeout_ms = timeout_ms,
                               .head_start_ms = maybe((int64_t)below(21) - 10, 0),
                               .key = name_of(key),
                               .key_size = factory.create_keyed ? 1 : 0};
    anypool_status status = anypool_acquire_with(pool, &request, lease, &reason);
    if (status == ANYPOOL_OK) {
        ADD(current.acquired, 1);
        CHECK(((connection *)lease->resource)->backend == &current.backends[key]);
        begin_use(*lease, invalidations_done);
    } else if (status == ANYPOOL_TIMEOUT && timeout_ms != PATIENCE) {
        ADD(current.timeouts, 1);
    } else if (status == ANYPOOL_TOO_MANY_WAITERS && options.max_waiters != ANYPOOL_NEVER) {
        ADD(current.rejected, 1);
    } else if (status == ANYPOOL_NO_ROOM || status == ANYPOOL_INVALID_ARGUMENT) {
        CHECK(factory.weigh || (current.sets_key_limits && status == ANYPOOL_NO_ROOM));
        sleep_us(100);
    } else if (status != ANYPOOL_CREATE_FAILED || !(options.fail_fast || factory.is_permanent)) {
        FAIL("%s: %s", anypool_status_name(status), reason.message);
    }
    return status == ANYPOOL_OK;
}

/* Holds one lease or several at once, and ends them in any order. */
static void borrow(void)
{
    anypool_lease leases[LARGEST_CAP];
    /* A patient wait that times out has been starved, or its place has been lost. A thread that
     * holds a lease cannot be patient, since it may be waiting for itself. */
    unsigned count = try_to_borrow(maybe(below(3), PATIENCE), leases);
    while (count > 0 && count < LENGTH(leases) && below(4) == 0 &&
           try_to_borrow(below(8) == 0, &leases[count])) {
        count++;
    }
    while (count > 0) {
        unsigned chosen = below(count--);
        use_and_end(leases[chosen]);
        leases[chosen] = leases[count];
    }
}

static void invalidate(void)
{
    bool one_key = factory.create_keyed && below(2);
    unsigned first = one_key ? below(current.keys) : 0;
    unsigned end = one_key ? first + 1 : current.keys;
    for (unsigned key = first; key < end; key++) {
        current.backends[key].invalidations_begun++;
    }
    CHECK_OK(one_key ? anypool_invalidate_keyed(pool, name_of(first), 1)
                     : anypool_invalidate(pool));
    for (unsigned key = first; key < end; key++) {
        current.backends[key].invalidations_done++;
    }
}

/* The change may be refused, if it does not suit the floors. */
static void check_changed(anypool_status status)
{
    CHECK(status == ANYPOOL_OK || (status == ANYPOOL_INVALID_ARGUMENT && current.sets_key_limits));
}

static void change_room(void)
{
    if (factory.weigh && below(3) == 0) {
        int64_t lowered = 1 + below((unsigned)options.max_weight);
        check_changed(anypool_set_max_weight(pool, maybe(lowered, options.max_weight), NULL));
    } else if (current.sets_key_limits) {
        check_changed(anypool_set_key_limits(pool, name_of(below(current.keys)), 1,
                                             (uint32_t)maybe(1 + below(2), 0),
                                             maybe(1, ANYPOOL_DEFAULT), NULL));
    }
}

static void meddle(void)
{
    switch (below(10)) {
    case 5:
        change_room();
        break;
    case 0:
        invalidate();
        break;
    case 1: {
        uint32_t max_size = 1 + below(options.max_size);
        uint32_t min_idle = factory.create_keyed ? 0 : below(max_size + 1);
        check_changed(anypool_resize(pool, min_idle, max_size, NULL));
        break;
    }
    case 2:
        evict();
        break;
    case 3:
        advance(below(10));
        break;
    case 4:
        CHECK_OK(factory.create_keyed && below(2)
                     ? anypool_refresh_keyed(pool, name_of(below(current.keys)), 1)
                     : anypool_refresh(pool));
        break;
    default:
        CHECK(stats().size - options.max_surge <= options.max_size);
        CHECK(stats_for(name_of(below(current.keys))).size - options.max_surge <=
              options.max_per_key);
    }
    sleep_us(below(4000));
}

static void *act(void *index)
{
    int own = *(int *)index;
    random_state = ~current.seed - ((uint64_t)own << 48U);
    while (now_ms() < current.ends_at) {
        if (own == BORROWERS) {
            meddle();
            audit(pool);
        } else {
            borrow();
            if (below(current.calm ? 1024 : 64) == 0) {
                audit(pool);
            }
            dawdle(256);
        }
    }
    return NULL;
}

static void choose_options(void)
{
    factory = (anypool_factory){sizeof factory, .create = create, .destroy = destroy,
                                .validate = validate, .dispose = dispose};
    factory.is_permanent = below(3) == 0 ? is_permanent : NULL;
    factory.reset = below(2) ? reset : NULL;
    options.name = "stress";
    options.on_event = below(2) ? on_event : NULL;
    options.clock = below(2) ? options.clock : NULL;
    options.max_size = 1 + below(LARGEST_CAP);
    options.min_idle = below(options.max_size + 1);
    options.eviction_interval_ms = 1 + below(5);
    options.max_backoff_ms = 1;
    options.fail_fast = maybe(true, false);
    options.max_creating = maybe(1, ANYPOOL_DEFAULT);
    options.max_waiters = maybe(below(4), ANYPOOL_NEVER);
    options.max_uses = maybe(1 + below(50), ANYPOOL_NEVER);
    options.validate_after_ms = maybe(below(3), ANYPOOL_DEFAULT);
    int64_t *limits[] = {&options.idle_timeout_ms,       &options.hard_idle_timeout_ms,
                         &options.keepalive_interval_ms, &options.max_lifetime_ms,
                         &options.leak_timeout_ms,       &options.callback_timeout_ms};
    for (size_t i = 0; i < LENGTH(limits); i++) {
        *limits[i] = maybe(3 + below(10), ANYPOOL_NEVER);
    }
    options.inline_callbacks = below(2) ? maybe(ALL_INLINE, below(ALL_INLINE + 1)) : 0;
    current.fault_odds = 4U << (4 * below(4));
}

static void choose_keys_and_shares(void)
{
    current.keys = 1;
    if (current.seed & 1U) {
        factory.create = NULL;
        factory.create_keyed = create_keyed;
        current.keys = 2 + below(KEYS - 1);
        options.min_idle = 0;
        options.max_per_key = below(2) ? 1 + below(2) : ANYPOOL_NEVER;
    }
    if (current.seed & 2U) {
        options.max_shares = 2 + below(MOST_SHARES - 1);
    }
}

static void choose_readiness(void)
{
    options.spares = maybe(maybe(ANYPOOL_AUTO, 1 + below(2)), 0);
    options.max_surge = below(2) ? 1 + below(2) : 0;
    options.spread = options.spares && options.max_shares > 1 ? false : maybe(true, false);
}

static void choose_sharing(void)
{
    if (!factory.create_keyed) {
        return;
    }
    current.sets_key_limits = below(3) == 0;
    /* A fixed tenure never ends on a manual clock that nobody advances. */
    options.tenure_ms =
        maybe(options.clock ? ANYPOOL_AUTO : 1 + below(5), maybe(0, ANYPOOL_DEFAULT));
    if (below(2)) {
        factory.weigh = weigh;
        options.max_weight = HEAVIEST + below(2 * HEAVIEST);
        for (unsigned key = 0; key < KEYS; key++) {
            current.backends[key].weight = 1 + below(HEAVIEST);
        }
    }
}

static void calm_down(void)
{
    current.calm = true;
    current.fault_odds = 1024;
    options.max_size = LARGEST_CAP;
    options.max_shares = 1;
    options.spread = false;
    options.spares = options.max_surge = 0;
    options.callback_timeout_ms = ANYPOOL_NEVER;
    options.inline_callbacks = maybe(0, ALL_INLINE);
    options.validate_after_ms = options.inline_callbacks && below(2) ? 0 : ANYPOOL_DEFAULT;
}

static void check_totals(void)
{
    EVENTUALLY(stats().in_use == 0); /* workers may have resets left to run */
    anypool_stats totals = stats();
    CHECK_EQUAL(totals.acquired - leases_overcounted(pool), current.acquired);
    CHECK_EQUAL(totals.timeouts, current.timeouts);
    CHECK_EQUAL(totals.rejected, current.rejected);
    CHECK_EQUAL(totals.waiting, 0);
    CHECK(totals.peak_size <= options.max_size + options.max_surge);
}

static void check_no_place_is_lost(void)
{
    anypool_lease leases[LARGEST_CAP * MOST_SHARES];
    unsigned count = 0;
    CHECK_OK(anypool_resize(pool, 0, options.max_size, NULL));
    if (factory.weigh) {
        current.budget = (int64_t)HEAVIEST * 4 * LARGEST_CAP;
        CHECK_OK(anypool_set_max_weight(pool, current.budget, NULL));
    }
    for (unsigned key = 0; current.sets_key_limits && key < KEYS; key++) {
        CHECK_OK(anypool_set_key_limits(pool, name_of(key), 1, 0, ANYPOOL_DEFAULT, NULL));
    }
    for (; stats().in_use < options.max_size; count++) {
        EVENTUALLY(try_acquire(name_of(count), PATIENCE, &leases[count], NULL) == ANYPOOL_OK);
        WRITE(((connection *)leases[count].resource)->dirty, true);
    }
    while (count > 0) {
        CHECK_OK(anypool_release(pool, leases[--count]));
    }
}

static void check_clean_end(void)
{
    CHECK_OK(anypool_close(pool, PATIENCE));
    EVENTUALLY(count_threads("stress-") == 0);
    anypool_stats totals = stats();
    CHECK_EQUAL(totals.created, current.created);
    CHECK_EQUAL(totals.destroyed, current.created);
    CHECK_EQUAL(current.destroyed, current.created);
    free_pool();
    EVENTUALLY(current.disposed == 1);
}

/* Returns the memory in use at the end of the borrowing, while the pool is still open. */
static int64_t play_round(uint64_t seed, int64_t length)
{
    tear_down();
    set_up();
    current = (struct round){.seed = seed, .ends_at = now_ms() + length};
    random_state = seed * 0x9E3779B97F4A7C15U;
    choose_options();
    choose_keys_and_shares();
    choose_readiness();
    choose_sharing();
    if (seed % 5 == 0) {
        calm_down();
    }
    current.budget = options.max_weight;
    open_pool();
    run_threads(BORROWERS + 1, act);
    int64_t memory = resident_kb();
    /* Every place and every written-off call may have a worker in it, and keep its maker too. */
    CHECK(count_threads("stress-") <= 8 * LARGEST_CAP);
    check_totals();
    check_no_place_is_lost();
    check_clean_end();
    return memory;
}

TEST(the_promises_hold_under_random_faults)
{
    int64_t duration = argument(1, 6) * SECOND;
    int64_t seed = argument(2, 1);
    bool soaking = duration >= MINUTE;
    int descriptors = count_descriptors();
    int64_t settled_memory = 0;
    int64_t start = now_ms();
    for (int round = 0; now_ms() - start < duration; round++, seed++) {
        /* Many short rounds show what a pool leaves behind, and a long one what it piles up. */
        int64_t length = soaking && round % 100 == WARM_UP_ROUNDS ? LONG_ROUND : SHORT_ROUND;
        printf("seed %" PRId64 "\r", seed);
        int64_t memory = play_round((uint64_t)seed, length);
        CHECK_EQUAL(count_descriptors(), descriptors);
        if (round < WARM_UP_ROUNDS) {
            settled_memory = memory > settled_memory ? memory : settled_memory;
        } else if (soaking && memory > settled_memory + MEMORY_SLACK_KB) {
            FAIL("memory grew from %" PRId64 " to %" PRId64 " kB", settled_memory, memory);
        }
    }
    printf("\n%" PRId64 " kB resident, from %" PRId64 " after warming up\n", resident_kb(),
           settled_memory);
}
