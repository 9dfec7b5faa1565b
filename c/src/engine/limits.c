/* The calls that change the limits of the pool, or of one key. */
#include "engine.h"

anypool_status anp_admit_key(anp_core *core, anp_key_name *name, bool needs_room, anp_key **key,
                             anypool_error *error)
{
    *key = anp_key_find(core, name);
    if (!anp_key_may_enter(core, *key, name, needs_room, error)) {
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

static void apply_sizes(anp_core *core, bool lowered)
{
    if (lowered && core->config.limits_copies) {
        touch_every_key(core); /* an excess ends the protection of their idle resources */
    }
    anp_repeat(core, anp_shrink);
    for (anp_dispatch(core); core->needs_dispatch;) {
        anp_end_batch(core);
    }
}

anypool_status anp_core_resize(anp_core *core, const anp_sizes *wanted, anypool_error *error)
{
    anp_enter(core);
    anypool_status status = anp_check_open(core, error);
    bool lowered;
    if (status == ANYPOOL_OK && anp_set_sizes(core, *wanted, &lowered, error)) {
        apply_sizes(core, lowered);
    } else if (status == ANYPOOL_OK) {
        status = ANYPOOL_INVALID_ARGUMENT;
    }
    anp_leave(core);
    return status;
}

anypool_status anp_core_set_key_limits(anp_core *core, anp_key_name *name, int64_t min_idle,
                                       int64_t max_size, anypool_error *error)
{
    anp_enter(core);
    anp_key *key;
    anypool_status status = anp_check_open(core, error);
    if (status == ANYPOOL_OK && core->any_key &&
        !anp_item_may_have_cap(core, name, max_size, error)) {
        status = ANYPOOL_INVALID_ARGUMENT;
    }
    if (status == ANYPOOL_OK) {
        /* A cap needs no room, and may outlast a budget that once had room for its key. */
        status = anp_admit_key(core, name, min_idle != 0, &key, error);
    }
    if (status == ANYPOOL_OK) {
        anp_key_touch(core, key); /* so that a new key is forgotten again after a refusal */
        bool set = anp_set_key_limits(core, key, min_idle, max_size, error);
        status = set ? ANYPOOL_OK : ANYPOOL_INVALID_ARGUMENT;
    }
    anp_leave(core);
    return status;
}

/* Limits that the fork caught in the middle of a change may not fit, and are then left out. */
bool anp_core_inherit_key_limits(anp_core *core, const anp_core *inherited)
{
    for (anp_link *link = inherited->limited.first; link; link = link->next) {
        const anp_key *key = ANP_CONTAINER(link, anp_key, limits_link);
        anp_key_name name = {.bytes = key->bytes, .size = key->size};
        anp_recall_room(key, &name);
        int64_t cap = key->cap ? (int64_t)key->cap : ANYPOOL_DEFAULT;
        if (anp_core_set_key_limits(core, &name, key->floor, cap, NULL) == ANYPOOL_NO_MEMORY) {
            return false;
        }
    }
    return true;
}
