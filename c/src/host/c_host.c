/* Makes a C host, and shuts it down. */
#include "c_host.h"

#include <stdlib.h>

#define SHUT_DOWN_WITHIN_MS 1000

anp_c_host *anp_c_host_new(anp_core *core, const anp_c_setup *setup)
{
    if (setup->clock && !anp_clocks_watch_forks()) {
        return NULL;
    }
    anp_c_host *host = malloc(sizeof *host);
    if (!host) {
        return NULL;
    }
    *host = (anp_c_host){.core = core, .setup = *setup, .users = 1};
    anp_mutex_init(&host->lock);
    anp_cond_init(&host->user_left);
    anp_core_set_spawner(core, setup->job_kinds, anp_spawn_thread, host);
    anp_clock_attach(host);
    return host;
}

void anp_c_host_wind_down(anp_c_host *host)
{
    anp_core *core = host->core;
    anp_core_close(core);
    /* Only a callback can end these leases now, and their holders may still be using them. */
    anp_core_abandon_leases(core);
    int64_t deadline = anp_now_on(anp_head_of(core)->time) + anp_from_ms(SHUT_DOWN_WITHIN_MS);
    anp_wait_for(host, (anp_request){.wait = ANP_WAIT_FINISHED, .timeout_ms = SHUT_DOWN_WITHIN_MS},
                 NULL, NULL);
    /* If a spawn that is under way failed later, the core might finish with no worker left to free
     * it. This waits only for the system, never for a callback. */
    anp_wait_for(host, (anp_request){.wait = ANP_WAIT_SPAWNED, .timeout_ms = ANYPOOL_NEVER}, NULL,
                 NULL);
    anp_c_host_join_workers(host, deadline);
}

void anp_c_host_shut_down(anp_c_host *host)
{
    anp_clock_detach(host);
    anp_c_host_wind_down(host);
    anp_c_host_release(host);
}
