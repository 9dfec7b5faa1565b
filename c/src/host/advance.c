/* Advances a manual clock for the C pools that use it. */
#include <stdlib.h>

#include "c_host.h"

/* Every host in this process that has a manual clock. The lock is taken before any host's. */
static anp_mutex list_lock = ANP_MUTEX_INIT;
static anp_list hosts;

static void forget_in_child(void)
{
    anp_mutex_init(&list_lock);
    hosts = (anp_list){0};
}

bool anp_clocks_watch_forks(void)
{
    static atomic_bool registered;
    return anp_on_fork(forget_in_child, &registered);
}

void anp_clock_attach(anp_c_host *host)
{
    if (host->setup.clock) {
        anp_mutex_lock(&list_lock);
        anp_list_insert(&hosts, NULL, &host->clock_link);
        anp_mutex_unlock(&list_lock);
    }
}

void anp_clock_detach(anp_c_host *host)
{
    if (host->setup.clock) {
        anp_mutex_lock(&list_lock);
        anp_list_remove(&hosts, &host->clock_link);
        anp_mutex_unlock(&list_lock);
    }
}

/* Returns an array of the clock's hosts, each retained, with a NULL at its end. They are copied out
 * because the passes run callbacks, which may open and free pools. */
static anp_c_host **retain_hosts(const anypool_clock *clock)
{
    anp_mutex_lock(&list_lock);
    anp_c_host **retained = (anp_c_host **)calloc(hosts.count + 1, sizeof *retained);
    size_t count = 0;
    for (anp_link *link = hosts.first; link && retained; link = link->next) {
        anp_c_host *host = ANP_CONTAINER(link, anp_c_host, clock_link);
        if (host->setup.clock == clock) {
            anp_c_host_retain(host);
            retained[count++] = host;
        }
    }
    anp_mutex_unlock(&list_lock);
    return retained;
}

anypool_status anypool_clock_advance(anypool_clock *clock, int64_t ms)
{
    if (!clock) {
        return ANYPOOL_INVALID_ARGUMENT;
    }
    anp_c_host **retained = retain_hosts(clock);
    if (!retained) {
        return ANYPOOL_NO_MEMORY;
    }
    int cancellation = anp_cancellation_disable();
    bool moved = anp_clock_move(clock, ms);
    anypool_status result = moved ? ANYPOOL_OK : ANYPOOL_INVALID_ARGUMENT;
    for (anp_c_host **host = retained; *host; host++) {
        if (moved) {
            anp_request pass = {.wait = ANP_WAIT_DUE_PASS, .timeout_ms = ANYPOOL_DEFAULT};
            anypool_status status = anp_wait_for(*host, pass, NULL, NULL);
            result = result == ANYPOOL_OK ? status : result;
        }
        anp_c_host_release(*host);
    }
    free((void *)retained);
    anp_cancellation_restore(cancellation);
    return result;
}
