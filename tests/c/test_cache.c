/* Leases that take no lock. Time stands still, so the cache expires only when a test says so, and
 * the locks that each thread takes are counted. */
#include <unistd.h>

#include "audit.h"
#include "engine.h"
#include "fixture.h"
#include "handle.h"
#include "paused_time.h"

static _Thread_local int locks;

/* NOLINTBEGIN(misc-use-internal-linkage): the linker calls for it */
#ifdef _WIN32
void __real_anp_mutex_lock(anp_mutex *mutex);

void __wrap_anp_mutex_lock(anp_mutex *mutex)
{
    locks++;
    __real_anp_mutex_lock(mutex);
}
#else
int __real_pthread_mutex_lock(pthread_mutex_t *mutex);

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
    locks++;
    return __real_pthread_mutex_lock(mutex);
}
#endif
/* NOLINTEND(misc-use-internal-linkage) */

static anp_core *own_core(void)
{
    return anp_host_of(pool)->core;
}

/* Workers and the evictor clear the cache at times of their own. So the caller runs every callback,
 * and the evictor is left to finish its first round. */
static void open_quiet_pool_of(uint32_t max_size)
{
    stop_time();
    options.on_event = NULL;
    options.inline_callbacks = ALL_INLINE;
    open_pool_of(max_size);
    settle();
}

static void let_the_cache_expire(void)
{
    time_now += NANOSECONDS_PER_MS;
}

static void borrow(const char *key, int times)
{
    for (int i = 0; i < times; i++) {
        release(acquire_for(key));
    }
}

/* A key's resource is cached from its second return. */
static void make_hot(const char *key)
{
    borrow(key, 2);
}

/* So many leases in one tick that the evictor is left to clear the cache. It never wakes here. */
static void make_busy(void)
{
    borrow(NULL, 2000);
    let_the_cache_expire();
    borrow(NULL, 1);
    CHECK(anp_evictor_clears_cache(own_core()));
}

static void check_takes_no_lock(const char *key)
{
    locks = 0;
    borrow(key, 10);
    CHECK_EQUAL(locks, 0);
}

TEST(a_lease_takes_the_lock_once_in_a_tick)
{
    open_quiet_pool_of(1);
    make_idle(1);
    check_takes_no_lock(NULL);
    let_the_cache_expire();
    borrow(NULL, 1);
    CHECK(locks > 0);
    check_takes_no_lock(NULL);
    CHECK_EQUAL(stats().acquired, 22);
    CHECK_EQUAL(fake.reset.calls, 22);
}

TEST(a_thread_holds_a_set_of_leases_at_once_without_the_lock)
{
    open_quiet_pool_of(ANP_ENTRIES_IN_SET);
    make_idle(ANP_ENTRIES_IN_SET);
    locks = 0;
    for (int round = 0; round < 10; round++) {
        make_idle(ANP_ENTRIES_IN_SET);
    }
    acquire();
    CHECK_EQUAL(locks, 0);
    CHECK_EQUAL(stats().in_use, 1);
    CHECK_EQUAL(stats().acquired, (11 * ANP_ENTRIES_IN_SET) + 1);
}

static unsigned next_below(unsigned limit)
{
    static uint64_t state;
    return (unsigned)(anp_scramble(++state) % limit);
}

/* Borrows and returns at random, and compares the order of lending with a stack's. */
static void check_lifo_order(const char *key, unsigned count)
{
    resource *all[2 * ANP_ENTRIES_IN_SET]; /* the idle ones, oldest first, and then those held */
    unsigned idle = 0;
    for (unsigned i = 0; i < count; i++) {
        all[i] = acquire_for(key);
    }
    for (int turn = 0; turn < 5000; turn++) {
        unsigned choice = next_below(100);
        if (choice == 0) {
            audit(pool);
        } else if (choice == 1) {
            time_now++; /* a new tick */
        } else if (choice % 2 && idle > 0) {
            CHECK(acquire_for(key) == all[--idle]);
        } else if (idle < count) {
            unsigned position = idle + next_below(count - idle);
            resource *returned = all[position];
            all[position] = all[idle];
            all[idle++] = returned;
            release(returned);
        }
    }
}

TEST(the_order_is_lifo_with_fewer_resources_than_cache_entries_and_with_more)
{
    for (unsigned count = 2; count <= 2 * ANP_ENTRIES_IN_SET; count++) {
        tear_down();
        set_up();
        const char *key = count % 2 ? "key" : NULL;
        if (key) {
            use_keys();
        }
        open_quiet_pool_of(count);
        check_lifo_order(key, count);
    }
}

/* Its leases take the shortest path of all, by the thread's last slot and with no clock. */
static void open_busy_plain_pool_of(uint32_t max_size)
{
    factory.validate = NULL;
    factory.reset = NULL;
    open_quiet_pool_of(max_size);
    make_busy();
}

TEST(the_order_is_lifo_in_a_busy_pool)
{
    open_busy_plain_pool_of(ANP_ENTRIES_IN_SET + 1);
    check_lifo_order(NULL, ANP_ENTRIES_IN_SET + 1);
}

TEST(a_busy_pool_with_no_short_age_limit_keeps_its_cache_past_a_tick)
{
    open_busy_plain_pool_of(1);
    let_the_cache_expire();
    check_takes_no_lock(NULL);
    CHECK_OK(anypool_invalidate(pool));
    CHECK_EQUAL(acquire()->number, 1);
}

TEST(a_busy_pool_heeds_each_short_age_limit_however_late_its_evictor_is)
{
    int64_t *limits[] = {&options.validate_after_ms, &options.hard_idle_timeout_ms,
                         &options.max_lifetime_ms};
    for (size_t i = 0; i < LENGTH(limits); i++) {
        tear_down();
        set_up();
        options.clock = NULL;
        options.validate_after_ms = ANYPOOL_NEVER;
        *limits[i] = 2;
        open_quiet_pool_of(1);
        make_busy();
        fake.resources[0].dead = true;
        time_now += 3 * NANOSECONDS_PER_MS;
        CHECK_EQUAL(acquire()->number, 1);
    }
}

TEST(a_threads_last_slot_is_not_taken_for_another_pools)
{
    open_busy_plain_pool_of(1);
    anypool *first = pool;
    anypool_lease foreign = acquire()->lease;
    open_busy_plain_pool_of(1);
    anypool *second = pool;
    CHECK_EQUAL(anypool_release(second, foreign), ANYPOOL_STALE_LEASE);
    pool = first;
    release(&fake.resources[0]);
    for (int turn = 0; turn < 10; turn++) {
        pool = turn % 2 ? second : first;
        resource *held = acquire();
        CHECK_EQUAL(held->number, turn % 2);
        release(held);
    }
    anypool_free(first);
    EVENTUALLY(fake.disposed == 1);
}

/* The thread's state is put back as it would be if only other threads had used the second pool. */
TEST(a_threads_last_slot_does_not_outlive_its_pool)
{
    open_busy_plain_pool_of(1);
    anp_thread_state stale = anp_own_thread;
    tear_down();
    set_up();
    open_busy_plain_pool_of(1);
    anp_own_thread = stale;
    CHECK(!anp_was_last_used(own_core(), &anp_own_thread));
    check_takes_no_lock(NULL);
}

TEST(a_second_release_changes_nothing)
{
    factory.reset = NULL;
    open_quiet_pool_of(3);
    make_idle(3);
    anypool_lease ended = fake.resources[2].lease;
    CHECK_EQUAL(anypool_release(pool, ended), ANYPOOL_STALE_LEASE);
    CHECK_EQUAL(acquire()->number, 2);
    CHECK_EQUAL(anypool_release(pool, ended), ANYPOOL_STALE_LEASE);
    CHECK_EQUAL(anypool_discard(pool, ended), ANYPOOL_STALE_LEASE);
    CHECK_EQUAL(stats().in_use, 1);
}

static void *release_without_the_lock(void *held)
{
    release(held);
    CHECK_EQUAL(locks, 0);
    return NULL;
}

TEST(any_thread_may_return_a_lease_to_the_cache)
{
    open_quiet_pool_of(1);
    make_idle(1);
    join_thread(start_thread(release_without_the_lock, acquire()));
    check_takes_no_lock(NULL);
}

TEST(a_full_set_hides_no_resource_from_other_threads)
{
    open_quiet_pool_of(ANP_ENTRIES_IN_SET);
    make_idle(ANP_ENTRIES_IN_SET);
    for (int number = ANP_ENTRIES_IN_SET - 1; number >= 0; number--) {
        borrower other;
        start_waiting(&other, 0);
        CHECK_EQUAL(served(&other)->number, number);
    }
}

TEST(max_uses_is_exact_wherever_the_cache_expires)
{
    options.max_uses = 7;
    open_quiet_pool_of(1);
    for (int lease = 0; lease < 7 * 50; lease++) {
        resource *held = acquire();
        CHECK_EQUAL(held->number, lease / 7);
        time_now += next_below(8) == 0;
        release(held);
        CHECK_EQUAL(held->destroyed, lease % 7 == 6);
        time_now += next_below(8) == 0;
    }
    CHECK_EQUAL(stats().acquired, 7 * 50);
    CHECK_EQUAL(stats().destroyed_by[ANYPOOL_REASON_USES], 50);
}

TEST(only_the_first_and_the_last_of_max_uses_take_the_lock)
{
    options.max_uses = 12;
    open_quiet_pool_of(1);
    borrow(NULL, 1);
    check_takes_no_lock(NULL);
    borrow(NULL, 1);
    CHECK_EQUAL(fake.destroyed, 1);
}

TEST(max_uses_may_be_more_than_a_slots_word_can_count)
{
    options.max_uses = (ANP_WORD_BUDGET / ANP_WORD_USE) + 10;
    factory.reset = NULL;
    open_quiet_pool_of(1);
    for (int64_t left = options.max_uses; left > 0; left--) {
        CHECK_EQUAL(fake.destroyed, 0);
        anypool_lease lease;
        CHECK_OK(anypool_acquire(pool, PATIENCE, &lease, NULL));
        CHECK_OK(anypool_release(pool, lease));
    }
    CHECK_EQUAL(fake.destroyed, 1);
    CHECK_EQUAL(stats().acquired, options.max_uses);
}

TEST(hot_keys_take_no_lock_and_keep_their_own_stats)
{
    use_keys();
    open_quiet_pool_of(3);
    const char *keys[] = {"a", "b", "c"};
    for (size_t i = 0; i < 2 * LENGTH(keys); i++) {
        borrow(keys[i % LENGTH(keys)], 1);
    }
    for (size_t i = 0; i < LENGTH(keys); i++) {
        check_takes_no_lock(keys[i]);
    }
    borrow("b", 1);
    CHECK_EQUAL(stats_for("a").acquired, 12);
    CHECK_EQUAL(stats_for("b").acquired, 13);
    CHECK_EQUAL(stats().acquired, 37);
}

TEST(a_hot_key_heeds_its_invalidate)
{
    use_keys();
    open_quiet_pool_of(2);
    make_hot("a");
    CHECK_OK(anypool_invalidate_keyed(pool, "a", 1));
    CHECK_EQUAL(acquire_for("a")->number, 1);
}

TEST(a_hot_keys_resource_gives_way_at_its_release)
{
    use_keys();
    open_quiet_pool_of(1);
    make_hot("a");
    resource *held = acquire_for("a");
    borrower other;
    start_waiting_for(&other, "b", ANYPOOL_NEVER);
    release(held);
    CHECK(held->destroyed);
    served(&other);
}

TEST(a_hot_keys_weight_counts_and_its_floor_holds)
{
    use_keys();
    factory.weigh = fake_weigh;
    options.max_weight = 10;
    options.tenure_ms = 0;
    open_quiet_pool_of(3);
    make_hot("a4");
    CHECK_OK(anypool_set_key_limits(pool, "a4", 2, 1, ANYPOOL_DEFAULT, NULL));
    make_hot("b4");
    make_hot("a4");
    check_takes_no_lock("a4");
    check_takes_no_lock("b4");
    acquire_for("c4");
    CHECK(!fake.resources[0].destroyed && fake.resources[1].destroyed);
    CHECK_EQUAL(fake.peak_open, 2);
}

static void take_a_tenth_of_a_second(void)
{
    time_now += 100 * NANOSECONDS_PER_MS;
}

TEST(a_hot_keys_resource_stays_for_its_tenure)
{
    use_keys();
    options.tenure_ms = MINUTE;
    fake.create.hook = take_a_tenth_of_a_second;
    open_quiet_pool_of(1);
    make_hot("a");
    fake.create.hook = NULL;
    check_takes_no_lock("a");
    borrower other;
    start_waiting_for(&other, "b", ANYPOOL_NEVER);
    borrow("a", 10);
    resource *held = acquire_for("a");
    CHECK_EQUAL(held->number, 0);
    advance(MINUTE);
    release(held);
    CHECK(held->destroyed);
    served(&other);
}

/* A search found that these two keys have the same hash in the cache. */
static void find_two_keys_with_one_hash(const char *keys[2])
{
    keys[0] = "245034";
    keys[1] = "295000";
    uint32_t hashes[2];
    for (int i = 0; i < 2; i++) {
        anp_key_name name = {.bytes = keys[i], .size = strlen(keys[i])};
        hashes[i] = anp_cache_hash(&name);
    }
    CHECK_EQUAL(hashes[0], hashes[1]);
}

TEST(keys_with_one_hash_get_their_own_resources_uses_and_stats)
{
    use_keys();
    options.max_uses = 20;
    open_quiet_pool_of(2);
    const char *keys[2];
    find_two_keys_with_one_hash(keys);
    for (int round = 0; round < 10; round++) {
        CHECK_EQUAL(fake.destroyed, 0);
        make_hot(keys[0]);
        make_hot(keys[1]);
    }
    CHECK_EQUAL(fake.destroyed, 2);
    CHECK_EQUAL(stats().acquired, 40);
}

TEST(a_key_that_only_shares_a_hash_is_not_served)
{
    use_keys();
    open_quiet_pool_of(2);
    const char *keys[2];
    find_two_keys_with_one_hash(keys);
    make_hot(keys[0]);
    CHECK_EQUAL(refusal_for(keys[1], 0), ANYPOOL_TIMEOUT);
    CHECK_EQUAL(stats().acquired, 2);
    CHECK_EQUAL(stats_for(keys[0]).idle, 1);
}

static void open_with_a_cached_resource_to_check(void)
{
    options.validate_after_ms = 0;
    open_quiet_pool_of(2);
    make_idle(1);
}

TEST(a_cached_resource_is_checked_at_every_lease_without_the_lock)
{
    open_with_a_cached_resource_to_check();
    check_takes_no_lock(NULL);
    CHECK_EQUAL(fake.validate.calls, 10);
    CHECK_EQUAL(fake.validate.thread, gettid());
}

TEST(a_hot_keys_resource_is_checked_too)
{
    use_keys();
    options.validate_after_ms = 0;
    open_quiet_pool_of(1);
    make_hot("a");
    check_takes_no_lock("a");
    CHECK_EQUAL(fake.validate.calls, 11);
}

TEST(a_cached_resource_that_fails_its_check_is_no_lease)
{
    open_with_a_cached_resource_to_check();
    fake.resources[0].dead = true;
    CHECK_EQUAL(acquire()->number, 1);
    CHECK_EQUAL(fake.destroy.thread, gettid());
    CHECK_EQUAL(fake.reset.calls, 1);
    anypool_stats now = stats();
    CHECK_EQUAL(now.acquired, 2);
    CHECK_EQUAL(now.validation_failures, 1);
    CHECK_EQUAL(now.destroyed_by[ANYPOOL_REASON_INVALID], 1);
}

TEST(a_timeout_of_zero_leaves_the_check_of_a_cached_resource_to_a_worker)
{
    const int64_t zeroes[] = {0, ANYPOOL_DEFAULT};
    for (size_t i = 0; i < LENGTH(zeroes); i++) {
        tear_down();
        set_up();
        options.acquire_timeout_ms = zeroes[i] == ANYPOOL_DEFAULT ? 0 : PATIENCE;
        open_with_a_cached_resource_to_check();
        CHECK_EQUAL(refusal(zeroes[i]), ANYPOOL_TIMEOUT);
        EVENTUALLY(fake.validate.calls == 1);
        CHECK(fake.validate.thread != gettid());
    }
}

static void *acquire_from_own_cache_entry(void *unused)
{
    make_idle(1);
    acquire();
    return unused;
}

TEST(a_cancelled_check_of_a_cached_resource_has_it_destroyed)
{
    NEEDS(CANCELLATION);
    options.validate_after_ms = 0;
    open_quiet_pool_of(1);
    fake.validate.hook = cancel_own_thread;
    CHECK(join_thread(start_thread(acquire_from_own_cache_entry, NULL)) == PTHREAD_CANCELED);
    EVENTUALLY(fake.resources[0].destroyed);
    CHECK_EQUAL(stats().acquired, 1);
    check_full_capacity();
}

static void close_the_pool(void)
{
    CHECK_EQUAL(anypool_close(pool, ANYPOOL_NEVER), ANYPOOL_TIMEOUT);
}

TEST(close_from_the_check_of_a_cached_resource_does_not_wait_for_that_check)
{
    open_with_a_cached_resource_to_check();
    fake.validate.hook = close_the_pool;
    fake.validate.fail_next = 1;
    CHECK_EQUAL(refusal(PATIENCE), ANYPOOL_CLOSED);
}
