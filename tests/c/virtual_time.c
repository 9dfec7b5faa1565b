#include "virtual_time.h"

#include <setjmp.h>
#include <string.h>

#include "harness.h"

int64_t virtual_now;

static anp_heap agenda;
static uint64_t random_state;

static struct {
    void (*handler)(void *context);
    void *context;
} descriptors[4096];
static int descriptor_count;

static void *(*evictor_loop)(void *core);
static jmp_buf evictor_sleeps;

void begin_virtual_time(uint64_t seed)
{
    CHECK(!agenda.top);
    virtual_now = SECONDS(1000);
    random_state = anp_scramble(seed);
    descriptor_count = 0;
}

void run_at(actor *self, int64_t time)
{
    if (self->is_due) {
        anp_heap_remove(&agenda, &self->node);
    }
    self->is_due = time != ANYPOOL_NEVER;
    if (self->is_due) {
        anp_heap_insert(&agenda, &self->node, anp_max(time, virtual_now + 1));
    }
}

void wake(actor *self)
{
    int64_t time = virtual_now + random_about(MICROSECONDS(30));
    run_at(self, self->is_due ? anp_min(self->node.priority, time) : time);
}

actor *next_actor(int64_t end)
{
    if (!agenda.top || agenda.top->priority > end) {
        virtual_now = end;
        return NULL;
    }
    actor *next = ANP_CONTAINER(agenda.top, actor, node);
    virtual_now = next->node.priority;
    run_at(next, ANYPOOL_NEVER);
    return next;
}

static uint64_t random_bits(void)
{
    return anp_scramble(random_state += 0x9E3779B97F4A7C15U);
}

int64_t random_below(int64_t bound)
{
    return bound > 0 ? (int64_t)(random_bits() % (uint64_t)bound) : 0;
}

int64_t random_about(int64_t mean)
{
    return (mean / 2) + random_below(mean);
}

void on_signal(int descriptor, void (*handler)(void *context), void *context)
{
    descriptors[descriptor].handler = handler;
    descriptors[descriptor].context = context;
}

/* The evictor's loop keeps all its state in the core, so it can begin afresh after each sleep. */
void run_evictor(anp_core *core)
{
    if (setjmp(evictor_sleeps) == 0) {
        evictor_loop(core);
    }
}

/* NOLINTBEGIN(misc-use-internal-linkage, misc-unused-parameters): the linker calls for these */
#pragma GCC diagnostic ignored "-Wunused-parameter"

#ifdef _WIN32

int64_t __wrap_anp_now(void)
{
    return virtual_now;
}

int64_t __wrap_anp_wall_time(void)
{
    return virtual_now;
}

int64_t __wrap_anp_tick(void)
{
    return virtual_now / MILLISECONDS(16);
}

void __wrap_anp_thread_join(anp_thread thread)
{
}

#else

int __real_clock_gettime(clockid_t clock, struct timespec *now);

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    if (clock == CLOCK_THREAD_CPUTIME_ID) {
        return __real_clock_gettime(clock, now);
    }
    int64_t time = virtual_now;
    time -= clock == CLOCK_MONOTONIC_COARSE ? time % MILLISECONDS(4) : 0;
    *now = (struct timespec){time / ANP_SECOND, time % ANP_SECOND};
    return 0;
}

int __wrap_pthread_join(pthread_t thread, void **result)
{
    return 0;
}

#endif

uint64_t __wrap_anp_random_seed(void)
{
    return random_bits();
}

bool __wrap_anp_random_secret(void *bytes, size_t size)
{
    for (unsigned char *byte = bytes; size > 0; size--) {
        *byte++ = (unsigned char)random_bits();
    }
    return true;
}

int __wrap_anp_descriptor_open(anp_descriptor *descriptor)
{
    CHECK(descriptor_count < (int)LENGTH(descriptors));
    descriptor->reader = descriptor->writer = descriptor_count++;
    on_signal(descriptor->reader, NULL, NULL);
    return 0;
}

void __wrap_anp_descriptor_signal(anp_descriptor descriptor)
{
    if (descriptors[descriptor.reader].handler) {
        descriptors[descriptor.reader].handler(descriptors[descriptor.reader].context);
    }
}

void __wrap_anp_descriptor_clear(anp_descriptor descriptor)
{
}

void __wrap_anp_descriptor_close(anp_descriptor descriptor)
{
}

/* A core whose cap is hosted starts no other thread. */
int __wrap_anp_thread_start(anp_thread *thread, void *(*run)(void *), void *argument)
{
    evictor_loop = run;
    return 0;
}

void __wrap_anp_thread_set_name(const char *pool, const char *purpose)
{
}

void __wrap_anp_cond_wait_until(anp_cond *cond, anp_mutex *mutex, int64_t deadline)
{
    anp_mutex_unlock(mutex);
    longjmp(evictor_sleeps, 1);
}
/* NOLINTEND(misc-use-internal-linkage, misc-unused-parameters) */
