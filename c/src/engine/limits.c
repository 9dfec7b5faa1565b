/* The calls that change the limits of the pool, or of one key. */
#include "engine.h"

anypool_status anp_admit_key(anp_core *core, anp_key_name *name, int64_t heaviest, anp_key **key,
                             anypool_error *error)
{
    *key = anp_key_find(core, name);
    if (!anp_weight_fits(core, *key ? (*key)->weight : name->weight, heaviest, error)) {
        return ANYPOOL_INVALID_ARGUMENT;
    }
    *key = *key ? *key : anp_key_add(core, name);
    if (!*key) {
        anp_explain_failure(core, ANYPOOL_NO_MEMORY, &anp_out_of_memory, error);
        return ANYPOOL_NO_MEMORY;
    }
    return ANYPOOL_OK;
}

/* Each key goes to the back in turn, so the walk needs no position to keep between batches. */
static void touch_every_key(anp_core *core)
{
    anp_list *known = &core->keys.known;
    for (uint32_t left = known->count; left > 0 && known->first; left--) {
        anp_link *link = known->first;
        anp_list_remove(known, link);
        anp_list_append(known, link);
        anp_key_touch(core, anp_key_of(link));
        if (left % ANP_BATCH == 0) {
            anp_end_batch(core);
        }
    }
}

static anp_sizes resolve(const anp_config *config, anp_sizes sizes)
{
    int64_t max_weight = config->max_weight ? config->max_weight : ANYPOOL_NEVER;
    return (anp_sizes){
        .min_idle = sizes.min_idle == ANYPOOL_DEFAULT ? config->min_idle : sizes.min_idle,
        .max_size = sizes.max_size == ANYPOOL_DEFAULT ? config->max_size : sizes.max_size,
        .max_weight = sizes.max_weight == ANYPOOL_DEFAULT ? max_weight : sizes.max_weight,
    };
}

static void resize(anp_core *core, anp_sizes sizes)
{
    anp_config *config = &core->config;
    bool lowered = sizes.max_size < config->max_size;
    bool lighter = sizes.max_weight < config->max_weight;
    config->min_idle = (uint32_t)sizes.min_idle;
    config->max_size = (uint32_t)sizes.max_size;
    config->max_weight = anp_is_weighted(core) ? sizes.max_weight : 0;
    if (lighter ||
        (lowered && anp_exceeds_cap(core, anp_existing_or_creating(&core->counts) + 1))) {
        core->succession.awaits_create = false; /* the room for that create may be gone */
    }
    {
        anp_reconsider_waiters(core);
        if (lowered || lighter) {
            touch_every_key(core);
        }
    }
    anp_repeat(core, anp_shrink);
    for (anp_dispatch(core); core->needs_dispatch;) {
        anp_end_batch(core);
    }
}

anypool_status anp_core_resize(anp_core *core, const anp_sizes *wanted, anypool_error *error)
{
    anp_enter(core);
    anp_sizes sizes = resolve(&core->config, *wanted);
    anypool_status status = anp_check_open(core, error);
    if (status == ANYPOOL_OK && !(anp_sizes_are_valid(sizes, core->config.host, error) &&
                                  anp_floors_fit_sizes(core, sizes, error))) {
        status = ANYPOOL_INVALID_ARGUMENT;
    }
    if (status == ANYPOOL_OK) {
        resize(core, sizes);
    }
    anp_leave(core);
    return status;
}

static anypool_status set_limits(anp_core *core, anp_key *key, int64_t floor, int64_t cap,
                                 anypool_error *error)
{
    anp_key_touch(core, key); /* so that a new key is forgotten again after a refusal */
    if (cap != ANYPOOL_DEFAULT && cap < 1) {
        anp_say(error, "max_size must be at least 1, not %lld", (long long)cap);
        return ANYPOOL_INVALID_ARGUMENT;
    }
    cap = cap == ANYPOOL_DEFAULT ? 0 : anp_min(cap, ANP_MAX_SIZE);
    if (!anp_key_limits_fit(core, key, floor, cap ? cap : core->config.max_per_key, error)) {
        return ANYPOOL_INVALID_ARGUMENT;
    }
    anp_key_set_limits(core, key, (uint32_t)floor, (uint32_t)cap);
    anp_reconsider_waiters(core);
    return ANYPOOL_OK;
}

anypool_status anp_core_set_key_limits(anp_core *core, anp_key_name *name, int64_t min_idle,
                                       int64_t max_size, anypool_error *error)
{
    anp_enter(core);
    anp_key *key;
    anypool_status status = anp_check_open(core, error);
    if (status == ANYPOOL_OK) {
        /* A cap needs no room, and may outlast a budget that once had room for its key. */
        int64_t heaviest = min_idle ? core->config.max_weight : ANP_MAX_WEIGHT;
        status = anp_admit_key(core, name, heaviest, &key, error);
    }
    if (status == ANYPOOL_OK) {
        status = set_limits(core, key, min_idle, max_size, error);
    }
    anp_leave(core);
    return status;
}

/* Limits that the fork caught in the middle of a change may not fit, and are then left out. */
bool anp_core_inherit_key_limits(anp_core *core, const anp_core *inherited)
{
    for (anp_link *link = inherited->limited.first; link; link = link->next) {
        const anp_key *key = ANP_CONTAINER(link, anp_key, limits_link);
        anp_key_name name = {.bytes = key->bytes, .size = key->size, .weight = key->weight};
        int64_t cap = key->cap ? (int64_t)key->cap : ANYPOOL_DEFAULT;
        if (anp_core_set_key_limits(core, &name, key->floor, cap, NULL) == ANYPOOL_NO_MEMORY) {
            return false;
        }
    }
    return true;
}
