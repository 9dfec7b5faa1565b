#include "paused_time.h"

#include <errno.h>

#include "handle.h"

typedef struct sleeper {
    int64_t deadline;
    const anp_cond *cond;    /* whose signal ends the sleep, */
    bool (*is_over)(void *); /* or what else does */
    void *argument;
    bool settles;
    bool is_awake;
    pthread_t thread;
    pthread_cond_t woken;
    anp_link link;
} sleeper;

_Atomic int64_t time_now = 1000 * NANOSECONDS_PER_SECOND;
_Atomic int64_t time_suspended, time_per_reading;
bool (*may_start_thread)(void);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the next two */
static anp_list sleepers;
static int64_t time_jumped;    /* in this test */
static atomic_int threads = 1; /* with the main thread */
static atomic_bool is_stopped;

/* --- Who sleeps, and who wakes next. These need the lock. --- */

static sleeper *sleeper_of(anp_link *link)
{
    return ANP_CONTAINER(link, sleeper, link);
}

/* The waker takes a sleeper off the list, so that it counts as running before it really runs. */
static bool wake_each(bool (*is_chosen)(const sleeper *, const void *), const void *argument)
{
    /* All are chosen before any is taken off, since has_ended looks at the whole list. */
    for (anp_link *link = sleepers.first; link; link = link->next) {
        sleeper_of(link)->is_awake = is_chosen(sleeper_of(link), argument);
    }
    uint32_t before = sleepers.count;
    for (anp_link *link = sleepers.first; link;) {
        sleeper *each = sleeper_of(link);
        link = link->next;
        if (each->is_awake) {
            anp_list_remove(&sleepers, &each->link);
            pthread_cond_broadcast(&each->woken); /* since pthread_cond_signal is wrapped */
        }
    }
    return sleepers.count < before;
}

static bool is_due(const sleeper *each, const void *unused)
{
    (void)unused;
    return (each->is_over && each->is_over(each->argument)) ||
           (!is_stopped && each->deadline <= time_now);
}

static bool is_settling(const sleeper *each, const void *unused)
{
    (void)unused;
    return each->settles;
}

static bool waits_on(const sleeper *each, const void *cond)
{
    return each->cond == cond;
}

static bool waits_in_pool(const sleeper *each, const void *thread)
{
    return each->cond && pthread_equal(each->thread, *(const pthread_t *)thread);
}

static void jump_to_next_deadline(void)
{
    int64_t next = ANYPOOL_NEVER;
    for (anp_link *link = sleepers.first; link; link = link->next) {
        next = anp_min(next, sleeper_of(link)->deadline);
    }
    if (is_stopped || next == ANYPOOL_NEVER) {
        FAIL("every thread is asleep, and %s", is_stopped ? "time is stopped" : "has no deadline");
    }
    time_jumped += next - time_now;
    time_now = next;
    if (time_jumped > HOUR * NANOSECONDS_PER_MS) {
        FAIL("the test has waited for an hour");
    }
}

static void go_on_if_all_are_asleep(void)
{
    while ((int)sleepers.count == threads && !wake_each(is_due, NULL) &&
           !wake_each(is_settling, NULL)) {
        jump_to_next_deadline();
    }
}

/* --- Sleeping --- */

/* Releases 'held', if there is one, for as long as the sleep lasts. */
static void fall_asleep(sleeper self, anp_mutex *held)
{
    int cancellation = anp_cancellation_disable();
    self.thread = pthread_self();
    pthread_cond_init(&self.woken, NULL);
    pthread_mutex_lock(&lock);
    if (held) {
        anp_mutex_unlock(held);
    }
    anp_list_append(&sleepers, &self.link);
    go_on_if_all_are_asleep();
    while (!self.is_awake) {
        pthread_cond_wait(&self.woken, &lock);
    }
    pthread_mutex_unlock(&lock);
    pthread_cond_destroy(&self.woken);
    if (held) {
        anp_mutex_lock(held);
    }
    anp_cancellation_restore(cancellation);
}

void sleep_until(bool (*is_over)(void *), void *argument, int64_t deadline)
{
    fall_asleep((sleeper){.deadline = deadline, .is_over = is_over, .argument = argument}, NULL);
}

void settle(void)
{
    fall_asleep((sleeper){.deadline = ANYPOOL_NEVER, .settles = true}, NULL);
}

void pass_time(int64_t ms)
{
    bool was_stopped = atomic_exchange(&is_stopped, false);
    sleep_until(NULL, NULL, time_now + (ms * NANOSECONDS_PER_MS));
    settle();
    is_stopped = was_stopped;
}

void stop_time(void)
{
    is_stopped = true;
}

typedef struct watch {
    const atomic_int *counter;
    int value;
} watch;

static bool has_changed(void *argument)
{
    const watch *self = argument;
    return *self->counter != self->value;
}

void wait_for_change(const atomic_int *counter, int value)
{
    sleep_until(has_changed, &(watch){counter, value}, ANYPOOL_NEVER);
}

/* --- Threads --- */

/* What a new thread is to run. These are not allocated, because some tests count allocations. */
typedef struct launch {
    atomic_bool is_taken;
    void *(*run)(void *);
    void *argument;
} launch;

static launch launches[256];

static launch *count_new_thread(void *(*run)(void *), void *argument)
{
    launch *self = launches;
    while (atomic_exchange(&self->is_taken, true)) {
        CHECK(++self < launches + LENGTH(launches));
    }
    self->run = run;
    self->argument = argument;
    threads++;
    return self;
}

static void count_ended_thread(void *unused)
{
    (void)unused;
    anp_cancellation_disable();
    pthread_mutex_lock(&lock);
    threads--;
    go_on_if_all_are_asleep();
    pthread_mutex_unlock(&lock);
}

static _Thread_local void *own_result;

static void run_launch(void *taken)
{
    launch *self = taken;
    void *(*run)(void *) = self->run;
    void *argument = self->argument;
    self->is_taken = false;
    own_result = run(argument);
}

static void *run_counted(void *taken)
{
    anp_call_with_cleanup(run_launch, count_ended_thread, taken);
    count_ended_thread(NULL);
    return own_result;
}

pthread_t start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    CHECK_EQUAL(pthread_create(&thread, NULL, run_counted, count_new_thread(run, argument)), 0);
    return thread;
}

/* When all threads are asleep, one that is not among the sleepers has ended. */
static bool has_ended(void *thread)
{
    for (anp_link *link = sleepers.first; link; link = link->next) {
        if (pthread_equal(sleeper_of(link)->thread, *(pthread_t *)thread)) {
            return false;
        }
    }
    return true;
}

void *join_thread(pthread_t thread)
{
    sleep_until(has_ended, &thread, ANYPOOL_NEVER);
    void *result;
    CHECK_EQUAL(pthread_join(thread, &result), 0);
    return result;
}

void cancel_thread(pthread_t thread)
{
    settle();
    pthread_cancel(thread);
    pthread_mutex_lock(&lock);
    wake_each(waits_in_pool, &thread);
    pthread_mutex_unlock(&lock);
}

int live_threads(void)
{
    return threads - 1;
}

void begin_clean_up(void)
{
    is_stopped = false;
    time_per_reading = 0;
}

/* A waiter that misses its wake-up may still be served at its deadline, and since that takes no
 * real time, nothing else would show it. */
void end_clean_up(void)
{
    EVENTUALLY(live_threads() == 0);
    if (time_jumped >= PATIENCE * NANOSECONDS_PER_MS) {
        FAIL("the test has waited for all of PATIENCE");
    }
    time_jumped = 0;
}

/* --- The pools' source of time --- */

static int64_t now(void)
{
    return time_now += time_per_reading;
}

static int64_t suspended(void)
{
    return time_suspended;
}

static uint64_t seed(void)
{
    static _Atomic uint64_t seeds;
    return anp_scramble(++seeds);
}

/* See anp_cond_wait_until for the attribute. */
__attribute__((no_sanitize_address)) static void wait_until(anp_cond *cond, anp_mutex *mutex,
                                                            int64_t deadline)
{
    if (deadline > time_now) {
        fall_asleep((sleeper){.deadline = deadline, .cond = cond}, mutex);
    }
    pthread_testcancel();
}

static const anp_time_source source = {
    .now = now, .tick = now, .suspended = suspended, .seed = seed, .wait_until = wait_until};

/* --- The calls that suites.cmake has the linker redirect --- */

static void note_signal(const anp_cond *cond)
{
    pthread_mutex_lock(&lock);
    wake_each(waits_on, cond);
    pthread_mutex_unlock(&lock);
}

bool __real_becomes_readable(int descriptor, int64_t within_ms);
int __real_anp_thread_start(anp_thread *thread, void *(*run)(void *), void *argument);

static bool is_readable(void *descriptor)
{
    return __real_becomes_readable(*(int *)descriptor, 0);
}

/* NOLINTBEGIN(misc-use-internal-linkage): the linker calls for these */
int64_t __wrap_now_ms(void)
{
    return time_now / NANOSECONDS_PER_MS;
}

void __wrap_sleep_us(int64_t microseconds)
{
    if (microseconds > 0) {
        sleep_until(NULL, NULL, time_now + (microseconds * 1000));
    } else {
        settle();
    }
}

bool __wrap_becomes_readable(int descriptor, int64_t within_ms)
{
    if (within_ms > 0) {
        sleep_until(is_readable, &descriptor, time_now + (within_ms * NANOSECONDS_PER_MS));
    }
    return is_readable(&descriptor);
}

anypool_status __wrap_anypool_open(const anypool_factory *factory, const anypool_options *options,
                                   anypool **pool, anypool_error *error)
{
    return anp_open(NULL, factory, options, &source, pool, error);
}

anypool_status __wrap_anypool_open_items(const anypool_item *items, size_t count,
                                         const anypool_factory *factory,
                                         const anypool_options *options, anypool **pool,
                                         anypool_error *error)
{
    return anp_open(&(anp_given_items){items, count}, factory, options, &source, pool, error);
}

int __wrap_anp_thread_start(anp_thread *thread, void *(*run)(void *), void *argument)
{
    if (may_start_thread && !may_start_thread()) {
        return EAGAIN;
    }
    CHECK_EQUAL(__real_anp_thread_start(thread, run_counted, count_new_thread(run, argument)), 0);
    return 0;
}

#ifdef _WIN32
void __real_anp_cond_signal(anp_cond *cond);

void __wrap_anp_cond_signal(anp_cond *cond)
{
    note_signal(cond);
    __real_anp_cond_signal(cond);
}
#else
int __real_pthread_cond_signal(pthread_cond_t *cond);

int __wrap_pthread_cond_signal(pthread_cond_t *cond)
{
    note_signal(cond);
    return __real_pthread_cond_signal(cond);
}
#endif
/* NOLINTEND(misc-use-internal-linkage) */
