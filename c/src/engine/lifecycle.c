/* Makes, starts, stops and frees a core. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine.h"

#define LONGEST_NAME_IN_MESSAGES 80

void anp_options_init(anypool_options *options)
{
    *options = (anypool_options)ANYPOOL_OPTIONS_INIT;
}

/* False if out of memory. */
static bool set_up(anp_core *core, const char *name)
{
    size_t name_size = strlen(name) + 1;
    core->name = malloc(name_size);
    if (!core->name || !anp_on_open(core) || !anp_threads_watch_forks()) {
        return false;
    }
    memcpy(core->name, name, name_size);
    snprintf(core->label, sizeof core->label,
             "pool '%.*s': ", anp_fitting_length(name, LONGEST_NAME_IN_MESSAGES), name);
    anp_cache_init(core);
    anp_calls_init(core);
    anp_pass_init(core);
    if (core->head.has_keys) {
        return anp_random_secret(core->secret, sizeof core->secret);
    }
    core->sole_key = anp_key_add(core, NULL);
    return core->sole_key != NULL;
}

static anp_core *allocate(const anp_config *config, const char *name)
{
    anp_core *core = anp_aligned_alloc(alignof(anp_core), sizeof *core);
    if (!core) {
        return NULL;
    }
    static _Atomic uint64_t cores;
    *core = (anp_core){
        .head = {.fork_generation = anp_fork_generation,
                 .serial = atomic_fetch_add(&cores, 1) + 1,
                 .time = config->host.time,
                 .has_keys = anp_host_has(config->host, ANP_HAS_KEYS)},
        .config = *config,
        .random = anp_random_seed_on(config->host.time),
        .workers[ANP_HOST_SPAWNS].job_kinds = ANP_ALL_JOBS,
        .wakeups.descriptor = ANP_NO_DESCRIPTOR,
    };
    anp_mutex_init(&core->lock);
    anp_cond_init(&core->evictor.cond);
    if (config->clock) {
        atomic_fetch_add(&config->clock->references, 1);
    }
    if (config->features.global_cap) {
        anp_global_cap_retain(config->features.global_cap);
    }
    if (!set_up(core, name)) {
        anp_core_free(core);
        return NULL;
    }
    return core;
}

anypool_status anp_core_new(const anypool_options *options, const anp_host_options *host,
                            anp_core **core, anypool_error *error)
{
    anp_config config;
    if (!anp_configure(&config, options, *host, error)) {
        return ANYPOOL_INVALID_ARGUMENT;
    }
    char numbered[32];
    if (!options->name) {
        static atomic_ullong unnamed;
        snprintf(numbered, sizeof numbered, "pool-%llu", atomic_fetch_add(&unnamed, 1) + 1);
    }
    *core = allocate(&config, options->name ? options->name : numbered);
    return *core ? ANYPOOL_OK : anp_lack_memory(error);
}

/* No thread of this process writes to the inherited core, so it can be read without its lock. */
anp_core *anp_core_renew(const anp_core *inherited, bool reopen)
{
    anp_core *core = allocate(&inherited->config, inherited->name);
    if (core) {
        /* The fork may have come in the middle of a resize. */
        core->config.min_idle = (uint32_t)anp_min(core->config.min_idle, core->config.max_size);
        core->closed = core->finished = inherited->closed && !reopen;
    }
    return core;
}

void anp_core_inherit_totals(anp_core *core, anp_core *stopped)
{
    anp_lock(stopped);
    core->counts.totals = stopped->counts.totals;
    core->spoiled = stopped->spoiled;
    anp_unlock(stopped);
}

void anp_core_set_spawner(anp_core *core, unsigned job_kinds, int (*spawner)(void *context),
                          void *context)
{
    core->workers[ANP_EVICTOR_SPAWNS].job_kinds = job_kinds;
    core->workers[ANP_HOST_SPAWNS].job_kinds = (unsigned)ANP_ALL_JOBS & ~job_kinds;
    core->evictor.spawner = spawner;
    core->evictor.spawner_context = context;
}

anypool_status anp_check_open(const anp_core *core, anypool_error *error)
{
    if (core->closed) {
        anp_explain_failure(core, ANYPOOL_CLOSED, NULL, error);
    }
    return core->closed ? ANYPOOL_CLOSED : ANYPOOL_OK;
}

anypool_status anp_start(anp_core *core, anypool_error *error)
{
    if (core->closed || core->started) {
        return anp_check_open(core, error);
    }
    bool needs_descriptor = core->workers[ANP_HOST_SPAWNS].job_kinds &&
                            core->wakeups.descriptor.reader < 0 &&
                            anp_may_block_on(core->head.time);
    int failure = needs_descriptor ? anp_descriptor_open(&core->wakeups.descriptor) : 0;
    if (failure) {
        return anp_explain_shortage(core, "open a descriptor", failure, error);
    }
    anypool_status status = anp_membership_start(core, error);
    if (status != ANYPOOL_OK) {
        return status;
    }
    failure = anp_evictor_start(core);
    if (failure) {
        return anp_explain_shortage(core, "start a thread", failure, error);
    }
    core->started = true;
    anp_touch_unfilled_floors(core);

    const anp_config *config = &core->config;
    core->next_pass = anp_after(core->pool_time, config->eviction_interval);
    if (config->idle_timeout != ANYPOOL_NEVER && config->hard_idle_timeout < config->idle_timeout) {
        anp_emit(core, ANYPOOL_EVENT_WARNING, NULL, NULL,
                 "hard_idle_timeout is shorter than idle_timeout, so it alone will evict");
    }
    return ANYPOOL_OK;
}

anypool_status anp_core_start(anp_core *core, anypool_error *error)
{
    anp_enter(core);
    anypool_status status = anp_start(core, error);
    anp_leave(core);
    return status;
}

/* It also ends a core that has not finished, for a host that has to give up on it. */
void anp_core_stop(anp_core *core)
{
    anp_lock(core);
    bool joinable = core->evictor.joinable;
    core->evictor.joinable = false;
    core->finished = true;
    anp_cond_signal(&core->evictor.cond);
    if (core->wakeups.descriptor.reader >= 0) {
        anp_descriptor_close(core->wakeups.descriptor);
        core->wakeups.descriptor = ANP_NO_DESCRIPTOR;
    }
    anp_unlock(core);
    if (joinable) {
        anp_thread_join(core->evictor.thread);
    }
    anp_membership_stop(core);
}

void anp_core_free(anp_core *core)
{
    anp_core_stop(core);
    anp_events_free(core);
    anp_slots_free(core);
    anp_keys_free(core);
    anypool_clock_free(core->config.clock);
    anp_on_free_core(core);
    anp_cond_destroy(&core->evictor.cond);
    anp_mutex_destroy(&core->lock);
    free(core->name);
    anp_aligned_free(core);
}
