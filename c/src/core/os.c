#include "os.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "text.h"

unsigned anp_fork_generation;

void anp_cond_init(pthread_cond_t *cond)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(cond, &attributes);
    pthread_condattr_destroy(&attributes);
}

/* A cancellation skips the end of this frame, where AddressSanitizer would clear its guards, and
 * the guards left behind would raise false alarms. */
__attribute__((no_sanitize_address)) void
anp_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline)
{
    if (deadline == INT64_MAX) {
        pthread_cond_wait(cond, mutex);
        return;
    }
    struct timespec until = {deadline / ANP_SECOND, deadline % ANP_SECOND};
    pthread_cond_timedwait(cond, mutex, &until);
}

int anp_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

void anp_thread_join_within(pthread_t thread, int64_t nanoseconds)
{
    /* The wall clock, because ThreadSanitizer does not know pthread_clockjoin_np. */
    int64_t end = anp_read_clock(CLOCK_REALTIME) + nanoseconds;
    struct timespec deadline = {end / ANP_SECOND, end % ANP_SECOND};
    if (pthread_timedjoin_np(thread, NULL, &deadline) != 0) {
        pthread_detach(thread);
    }
}

void anp_thread_set_name(const char *pool, const char *role)
{
    char name[16];
    int length = anp_fitting_length(pool, sizeof name - 2 - strlen(role));
    snprintf(name, sizeof name, "%.*s-%s", length, pool, role);
    pthread_setname_np(pthread_self(), name);
}

void anp_thread_get_name(uint64_t id, char name[static 16])
{
    /* pthread_getname_np would be undefined for a thread that has ended. */
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%" PRIu64 "/comm", id);
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    ssize_t length = 0;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        length = read(file, name, 16);
        close(file);
    }
    pthread_setcancelstate(cancel_state, NULL);
    name[length > 0 ? length - 1 : 0] = '\0';
}

uint64_t anp_thread_id(void)
{
    return (uint64_t)gettid();
}

static void count_fork(void)
{
    anp_fork_generation++;
}

int anp_watch_forks(void)
{
    /* Not pthread_once, which could not try again after a failure. Threads that race here add a
     * second handler, and that does no harm: generations are only compared. */
    static atomic_bool watching;
    if (atomic_load(&watching)) {
        return 0;
    }
    int failure = pthread_atfork(NULL, NULL, count_fork);
    if (!failure) {
        atomic_store(&watching, true);
    }
    return failure;
}

int anp_bell_open(void)
{
    return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

void anp_bell_ring(int bell)
{
    eventfd_write(bell, 1);
}

void anp_bell_silence(int bell)
{
    eventfd_t rings;
    eventfd_read(bell, &rings);
}

void anp_bell_close(int bell)
{
    close(bell);
}

uint64_t anp_random_seed(void)
{
    static _Atomic uint64_t calls;
    uint64_t call = atomic_fetch_add(&calls, 1);
    return (uint64_t)anp_now() ^ ((uint64_t)getpid() << 40U) ^ (call * 0xD1342543DE82EF95U);
}

bool anp_random_secret(void *bytes, size_t size)
{
    return getentropy(bytes, size) == 0;
}

const char *anp_errno_text(int number, char *buffer, size_t size)
{
    return strerror_r(number, buffer, size);
}
