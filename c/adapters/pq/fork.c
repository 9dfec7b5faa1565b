/* Makes a fork wait until no other thread of this adapter is inside libpq.
 *
 * libpq, OpenSSL, Kerberos and the resolver take process-wide locks. A lock that is held during a
 * fork stays held in the child, whose connects then block for ever.
 *
 * A thread adds itself to 'threads' and then reads 'forks'; a fork does the reverse. All accesses
 * are sequentially consistent, so at least one of the two sees the other. There is no mutex,
 * because a signal handler may fork. */
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "pq.h"

/* Both count from the start of the fork. Exchanges are short, and need little time of their own. */
enum { WAIT_FOR_CONNECTS_MS = 900, WAIT_FOR_EXCHANGES_MS = 1000 };

/* Each activity has its own counts, so that queries go on while a fork waits for a slow connect. */
static struct {
    atomic_int threads; /* that are in this activity */
    atomic_int forks;   /* that keep more threads from starting it */
} counts[ANP_PQ_EXCHANGING + 1];

static _Thread_local anp_pq_activity own_activity;

static void sleep_briefly(void)
{
    /* The caller is in the middle of a fork or of a callback, and must not end there. */
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
    pthread_setcancelstate(cancel_state, NULL);
}

static void enter(anp_pq_activity activity)
{
    counts[activity].threads++;
    while (counts[activity].forks > 0) {
        counts[activity].threads--;
        while (counts[activity].forks > 0) {
            sleep_briefly();
        }
        counts[activity].threads++;
    }
}

anp_pq_activity anp_pq_set_activity(anp_pq_activity next)
{
    anp_pq_activity previous = own_activity;
    own_activity = ANP_PQ_OUTSIDE;
    if (previous != ANP_PQ_OUTSIDE) {
        counts[previous].threads--;
    }
    if (next != ANP_PQ_OUTSIDE) {
        enter(next);
    }
    own_activity = next;
    return previous;
}

bool anp_pq_wait(int descriptor, short events, int64_t deadline)
{
    anp_pq_activity activity = anp_pq_set_activity(ANP_PQ_OUTSIDE);
    bool ready = anp_now() < deadline && anp_poll_until(descriptor, events, deadline);
    anp_pq_set_activity(activity);
    return ready;
}

/* The forking thread may itself be inside libpq, where a plug-in can start a program. */
static int own_count(anp_pq_activity activity)
{
    return own_activity == activity;
}

static void wait_for_others(anp_pq_activity activity, int64_t deadline)
{
    counts[activity].forks++;
    while (counts[activity].threads > own_count(activity) && anp_now() < deadline) {
        sleep_briefly();
    }
}

static void before_fork(void)
{
    int64_t final_deadline = anp_pq_deadline(WAIT_FOR_EXCHANGES_MS);
    wait_for_others(ANP_PQ_CONNECTING, anp_pq_deadline(WAIT_FOR_CONNECTS_MS));
    wait_for_others(ANP_PQ_EXCHANGING, final_deadline);
}

static void after_fork_in_parent(void)
{
    counts[ANP_PQ_CONNECTING].forks--;
    counts[ANP_PQ_EXCHANGING].forks--;
}

static void after_fork_in_child(void)
{
    for (anp_pq_activity each = ANP_PQ_CONNECTING; each <= ANP_PQ_EXCHANGING; each++) {
        counts[each].forks = 0;
        counts[each].threads = own_count(each);
    }
}

static bool handlers_installed;

static void install_handlers(void)
{
    handlers_installed =
        pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) == 0;
}

bool anp_pq_watch_forks(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
    return handlers_installed;
}
