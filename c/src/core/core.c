/* Makes, locks, starts and frees a core. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core.h"
#include "text.h"

#define LONGEST_NAME_IN_MESSAGES 80

void anp_read_clocks(anp_core *core)
{
    core->now = anp_now();
    core->pool_time = core->config.clock ? atomic_load(&core->config.clock->now) : core->now;
}

void anp_lock(anp_core *core)
{
    pthread_mutex_lock(&core->lock);
    anp_read_clocks(core);
}

void anp_unlock(anp_core *core)
{
    pthread_mutex_unlock(&core->lock);
}

void anp_enter(anp_core *core)
{
    anp_lock(core);
    anp_unseat_all(core);
}

void anp_leave(anp_core *core)
{
    anp_dispatch(core);
    anp_unlock(core);
}

/* SplitMix64. */
uint64_t anp_random(anp_core *core)
{
    uint64_t bits = core->random += 0x9E3779B97F4A7C15U;
    bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31U);
}

static anp_core *allocate(const anp_config *config, const char *name)
{
    size_t name_size = strlen(name) + 1;
    char *own_name = malloc(name_size);
    anp_core *core = aligned_alloc(alignof(anp_core), sizeof *core);
    bool keyed = config->traits & (unsigned)ANP_HAS_KEYS;
    anp_key *sole_key = keyed ? NULL : calloc(1, sizeof *sole_key);
    uint64_t secret[2] = {0};
    bool keys_ready = keyed ? anp_random_secret(secret, sizeof secret) : sole_key != NULL;
    if (!own_name || !core || !keys_ready || anp_watch_forks() != 0) {
        free(sole_key);
        free(own_name);
        free(core);
        return NULL;
    }
    *core = (anp_core){
        .fork_generation = anp_fork_generation,
        .patrol_ends = ANYPOOL_NEVER,
        .config = *config,
        .random = anp_random_seed(),
        .sole_key = sole_key,
        .keys.secret = {secret[0], secret[1]},
        .bell.descriptor = -1,
        .name = memcpy(own_name, name, name_size),
    };
    if (sole_key) {
        anp_list_append(&core->keys.known, &sole_key->link);
    }
    snprintf(core->label, sizeof core->label,
             "pool '%.*s': ", anp_fitting_length(name, LONGEST_NAME_IN_MESSAGES), name);
    pthread_mutex_init(&core->lock, NULL);
    anp_cond_init(&core->evictor_cond);
    if (config->clock) {
        atomic_fetch_add(&config->clock->references, 1);
    }
    return core;
}

anypool_status anp_core_new(const anypool_options *options, unsigned traits, anp_core **core,
                            anypool_error *error)
{
    anp_config config;
    if (!anp_configure(&config, options, traits, error)) {
        return ANYPOOL_INVALID_ARGUMENT;
    }
    char numbered[32];
    if (!options->name) {
        static atomic_ullong unnamed;
        snprintf(numbered, sizeof numbered, "pool-%llu", atomic_fetch_add(&unnamed, 1) + 1);
    }
    *core = allocate(&config, options->name ? options->name : numbered);
    if (!*core) {
        return anp_lack_memory(error);
    }
    return ANYPOOL_OK;
}

/* No thread of this process writes to the inherited core, so it can be read without its lock. */
anp_core *anp_core_renew(const anp_core *inherited)
{
    anp_core *core = allocate(&inherited->config, inherited->name);
    if (core) {
        /* The fork may have come in the middle of a resize. */
        core->config.min_idle = (uint32_t)anp_min(core->config.min_idle, core->config.max_size);
        core->closed = core->finished = inherited->closed;
    }
    return core;
}

const char *anp_core_name(const anp_core *core)
{
    return core->name;
}

int64_t anp_core_acquire_timeout_ms(const anp_core *core)
{
    return core->config.acquire_timeout_ms;
}

void anp_core_set_habits(anp_core *core, unsigned habits)
{
    anp_enter(core);
    core->config.habits = habits;
    anp_leave(core);
}

static anypool_status cannot(const anp_core *core, const char *what, int number,
                             anypool_error *error)
{
    char text[128];
    anp_say(error, "%scannot %s: %s", core->label, what, anp_errno_text(number, text, sizeof text));
    return ANYPOOL_NO_MEMORY;
}

anypool_status anp_start(anp_core *core, anypool_error *error)
{
    if (core->closed) {
        anp_explain_failure(core, ANYPOOL_CLOSED, NULL, error);
        return ANYPOOL_CLOSED;
    }
    if (core->started) {
        return ANYPOOL_OK;
    }
    bool needs_bell = !core->crew.start_worker || anp_has(core, ANP_HAS_MESSENGER);
    if (needs_bell && core->bell.descriptor < 0) {
        core->bell.descriptor = anp_bell_open();
        if (core->bell.descriptor < 0) {
            return cannot(core, "open a descriptor", errno, error);
        }
    }
    int failure = anp_evictor_start(core);
    if (failure) {
        return cannot(core, "start a thread", failure, error);
    }
    core->started = true;

    const anp_config *config = &core->config;
    core->next_pass = anp_after(core->pool_time, config->eviction_interval);
    if (config->idle_timeout != ANYPOOL_NEVER && config->hard_idle_timeout < config->idle_timeout) {
        anp_emit(core, ANYPOOL_EVENT_WARNING, NULL,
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

void anp_core_free(anp_core *core)
{
    anp_bell_retire(core);
    anp_events_free(core);
    anp_slots_free(core);
    anp_keys_free(core);
    anypool_clock_free(core->config.clock);
    pthread_cond_destroy(&core->evictor_cond);
    pthread_mutex_destroy(&core->lock);
    free(core->name);
    free(core);
}
