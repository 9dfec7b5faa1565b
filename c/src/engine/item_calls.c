/* The calls for items, and for rests. */
#include "engine.h"

anypool_status anp_core_rest(anp_core *core, anp_key_name *name, int64_t span_ms,
                             anypool_error *error)
{
    if (span_ms < 0) {
        return anp_refuse(error, "a rest must last for zero or more");
    }
    anp_enter(core);
    anp_key *key = NULL;
    anypool_status status = anp_check_open(core, error);
    if (status == ANYPOOL_OK && core->any_key) {
        const anp_item *item = anp_item_named(core, name);
        key = item ? item->key : NULL;
    } else if (status == ANYPOOL_OK) {
        status = anp_admit_key(core, name, false, &key, error);
    }
    if (status == ANYPOOL_OK && key) {
        anp_rest(core, key, anp_from_ms(span_ms));
        anp_on_rest_asked(core, key, anp_from_ms(span_ms));
    }
    anp_leave(core);
    return status;
}

double anp_core_rest_left(anp_core *core, const anp_key_name *name)
{
    anp_lock(core);
    const anp_key *key = anp_key_find(core, name);
    double left = key ? anp_rest_left(core, key) : 0;
    anp_unlock(core);
    return left;
}

anypool_status anp_core_set_items(anp_core *core, anp_key_name *names, uint32_t count,
                                  anypool_error *error)
{
    anp_enter(core);
    anypool_status status = anp_check_open(core, error);
    for (uint32_t index = 0; index < count && status == ANYPOOL_OK; index++) {
        anp_key *key;
        status =
            anp_admit_key(core, &names[index], !anp_item_named(core, &names[index]), &key, error);
        if (status == ANYPOOL_OK) {
            anp_key_touch(core, key); /* so that a new key is forgotten again after a refusal */
        }
    }
    if (status == ANYPOOL_OK && !anp_set_items(core, names, count, error)) {
        status = ANYPOOL_INVALID_ARGUMENT;
    }
    for (anp_dispatch(core); core->needs_dispatch;) {
        anp_end_batch(core);
    }
    anp_unlock(core);
    return status;
}

uint32_t anp_core_items(anp_core *core, anp_item_info *items, uint32_t room)
{
    anp_lock(core);
    uint32_t count = anp_describe_items(core, items, room);
    anp_unlock(core);
    return count;
}

void anp_lease_judge(anp_core *core, uint64_t id, anp_judgement judgement)
{
    anp_slot *lease = anp_slot_for_lease(core, id);
    anp_lock(core);
    if (lease && (anp_word(lease) & ANP_WORD_LENT) && anp_lease_id(lease) == id) {
        lease->judgement = judgement;
    }
    anp_unlock(core);
}
