/* All that is particular to Linux. Times are nanoseconds on the monotonic clock. */
#ifndef ANP_OS_H
#define ANP_OS_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define ANP_MILLISECOND INT64_C(1000000)
#define ANP_SECOND (1000 * ANP_MILLISECOND)
#define ANP_CACHE_LINE 64

static inline int64_t anp_read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (now.tv_sec * ANP_SECOND) + now.tv_nsec;
}

static inline int64_t anp_now(void)
{
    return anp_read_clock(CLOCK_MONOTONIC);
}

/* Changes every 1 to 10 ms, and is several times cheaper to read than the time. */
static inline int64_t anp_tick(void)
{
    return anp_read_clock(CLOCK_MONOTONIC_COARSE);
}

void anp_cond_init(pthread_cond_t *cond);

/* May return early. A deadline of INT64_MAX means none. A cancellation point. */
void anp_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline);

/* The new thread has every signal blocked. Returns an errno value. */
int anp_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);
/* Detaches the thread if it has not ended within that time. */
void anp_thread_join_within(pthread_t thread, int64_t nanoseconds);

void anp_thread_set_name(const char *pool, const char *role);

/* Empty if the thread has ended. */
void anp_thread_get_name(uint64_t id, char name[static 16]);

/* The kernel's number for this thread, which unlike a pthread_t is not reused at once. */
uint64_t anp_thread_id(void);

/* Grows by one in each forked child, from the first anp_watch_forks on. Written only while the
 * child has a single thread, so it needs no ordering. Hidden, so that the fast path reads it
 * directly. */
extern __attribute__((visibility("hidden"))) unsigned anp_fork_generation;

/* Returns an errno value. */
int anp_watch_forks(void);

/* A descriptor that is readable from a ring until it is silenced. Returns -1 and sets errno. */
int anp_bell_open(void);
void anp_bell_ring(int bell);
void anp_bell_silence(int bell);
void anp_bell_close(int bell);

/* Differs between calls and between processes. Not for secrets. */
uint64_t anp_random_seed(void);

/* Bytes that nobody can guess. False if the system has none to give. */
bool anp_random_secret(void *bytes, size_t size);

const char *anp_errno_text(int number, char *buffer, size_t size);

#endif
