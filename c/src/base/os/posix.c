/* What Linux and the other POSIX systems do alike, apart from files. */
#include "os.h"

#ifndef _WIN32

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#ifdef __APPLE__
#include <sys/random.h>
#endif

#include "text.h"

unsigned anp_fork_generation;

void anp_cond_init(anp_cond *cond)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
#ifndef __APPLE__
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
#endif
    pthread_cond_init(cond, &attributes);
    pthread_condattr_destroy(&attributes);
}

/* A cancellation skips the end of this frame, where AddressSanitizer would clear its guards, and
 * the guards left behind would raise false alarms. */
__attribute__((no_sanitize_address)) void anp_cond_wait_until(anp_cond *cond, anp_mutex *mutex,
                                                              int64_t deadline)
{
    if (deadline == ANYPOOL_NEVER) {
        pthread_cond_wait(cond, mutex);
        return;
    }
    /* A time_t may have only 32 bits. */
    deadline = anp_min(deadline, INT32_MAX * ANP_SECOND);
#ifdef __APPLE__
    /* macOS takes only the wall clock, but at once turns the deadline into a span. Its own call for
     * a span, pthread_cond_timedwait_relative_np, is no cancellation point. */
    deadline += anp_wall_time() - anp_now();
#endif
    struct timespec until = anp_timespec(deadline);
    pthread_cond_timedwait(cond, mutex, &until);
}

int anp_thread_start(anp_thread *thread, void *(*run)(void *), void *argument)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

void anp_thread_sleep(int64_t span)
{
    int cancellation = anp_cancellation_disable();
    struct timespec pause = anp_timespec(span);
    nanosleep(&pause, NULL);
    anp_cancellation_restore(cancellation);
}

void anp_thread_set_name(const char *pool, const char *purpose)
{
    char name[16];
    int length = anp_fitting_length(pool, sizeof name - 2 - strlen(purpose));
    snprintf(name, sizeof name, "%.*s-%s", length, pool, purpose);
#ifdef __APPLE__
    pthread_setname_np(name);
#else
    pthread_setname_np(pthread_self(), name);
#endif
}

int anp_cancellation_disable(void)
{
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    return state;
}

void anp_cancellation_restore(int state)
{
    pthread_setcancelstate(state, NULL);
}

void anp_call_with_cleanup(void (*call)(void *), void (*clean_up)(void *), void *argument)
{
    pthread_cleanup_push(clean_up, argument);
    call(argument);
    pthread_cleanup_pop(0);
}

/* Not pthread_once, which could not try again after a failure. */
bool anp_on_fork(void (*handler)(void), atomic_bool *registered)
{
    if (!atomic_load(registered) && pthread_atfork(NULL, NULL, handler) == 0) {
        atomic_store(registered, true);
    }
    return atomic_load(registered);
}

static void count_fork(void)
{
    anp_fork_generation++;
}

bool anp_watch_forks(void)
{
    static atomic_bool registered;
    return anp_on_fork(count_fork, &registered);
}

/* Eight bytes, since that is what an eventfd takes. If a pipe is full, it is readable already. */
void anp_descriptor_signal(anp_descriptor descriptor)
{
    int cancellation = anp_cancellation_disable();
    (void)!write(descriptor.writer, &(uint64_t){1}, sizeof(uint64_t));
    anp_cancellation_restore(cancellation);
}

void anp_descriptor_clear(anp_descriptor descriptor)
{
    int cancellation = anp_cancellation_disable();
    char signals[64 * sizeof(uint64_t)];
    while (read(descriptor.reader, signals, sizeof signals) == sizeof signals) {
    }
    anp_cancellation_restore(cancellation);
}

void anp_descriptor_close(anp_descriptor descriptor)
{
    int cancellation = anp_cancellation_disable();
    if (descriptor.writer != descriptor.reader) {
        close(descriptor.writer);
    }
    close(descriptor.reader);
    anp_cancellation_restore(cancellation);
}

bool anp_descriptors_wait(int first, int second, int64_t deadline)
{
    struct pollfd watched[] = {{.fd = first, .events = POLLIN}, {.fd = second, .events = POLLIN}};
    poll(watched, 2, anp_milliseconds_until(deadline));
    return watched[1].revents != 0;
}

int64_t anp_process_id(void)
{
    return getpid();
}

void anp_host_name(char *name, size_t size)
{
    char whole[256] = "";
    gethostname(whole, sizeof whole - 1);
    snprintf(name, size, "%.*s", anp_fitting_length(whole, size - 1), whole);
}

bool anp_random_secret(void *bytes, size_t size)
{
    return getentropy(bytes, size) == 0;
}

#endif
