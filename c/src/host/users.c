/* Counts a C host's users, joins their threads, and frees the host after the last. */
#include <stdlib.h>

#include "c_host.h"

void anp_c_host_retain(anp_c_host *host)
{
    anp_mutex_lock(&host->lock);
    host->users++;
    anp_mutex_unlock(&host->lock);
}

/* A core that has no users and has not finished has jobs for which no thread could be started. The
 * evictor keeps trying, and the worker that it finally starts will release the host again. */
void anp_c_host_release(anp_c_host *host)
{
    anp_mutex_lock(&host->lock);
    bool last = --host->users == 0 && anp_core_is_finished(host->core);
    anp_cond_signal(&host->user_left);
    anp_mutex_unlock(&host->lock);
    if (!last) {
        return;
    }
    if (host->has_unjoined) {
        anp_thread_detach(host->unjoined);
    }
    anypool_factory factory = host->setup.factory;
    anp_core_free(host->core);
    anp_cond_destroy(&host->user_left);
    anp_mutex_destroy(&host->lock);
    free(host->handle);
    free(host);
    if (factory.dispose) {
        factory.dispose(factory.context);
    }
}

/* A worker's thread-local destructors run after it leaves, and must be over when anypool_free
 * returns: OpenSSL's, for example, race with its own clean-up at exit. So each worker joins the
 * worker that left before it, and anypool_free joins the last. */
static void unlock_and_join_last_worker(anp_c_host *host, bool caller_is_worker, int64_t span)
{
    bool has_unjoined = host->has_unjoined;
    anp_thread unjoined = host->unjoined;
    host->has_unjoined = caller_is_worker;
    host->unjoined = anp_thread_self();
    anp_mutex_unlock(&host->lock);
    if (has_unjoined) {
        anp_thread_join_within(unjoined, span);
    }
}

void anp_c_host_leave(anp_c_host *host)
{
    anp_mutex_lock(&host->lock);
    unlock_and_join_last_worker(host, true, ANP_SECOND);
    anp_c_host_release(host);
}

void anp_c_host_join_workers(anp_c_host *host, int64_t deadline)
{
    const anp_time_source *time = anp_head_of(host->core)->time;
    anp_mutex_lock(&host->lock);
    while (host->users > 1 && anp_now_on(time) < deadline) {
        anp_wait_on(time, &host->user_left, &host->lock, deadline);
    }
    unlock_and_join_last_worker(host, false, deadline - anp_now_on(time));
}
