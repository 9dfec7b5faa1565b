/* Where slots live, and the one place that changes their state, so that counts cannot drift. */
#include <stdlib.h>

#include "seats.h"

anp_slot *anp_slot_new(anp_core *core)
{
    if (core->free.last) {
        return anp_slot_of(core->free.last);
    }
    uint32_t index = atomic_load_explicit(&core->slots_made, memory_order_relaxed);
    if (index > ANP_INDEX_MASK) {
        return NULL;
    }
    unsigned chunk = anp_chunk_of(index);
    if (!core->chunks[chunk]) {
        /* Left untouched until each slot is needed, so the pages cost nothing before then. */
        core->chunks[chunk] =
            aligned_alloc(alignof(anp_slot), anp_chunk_slots(chunk) * sizeof(anp_slot));
        if (!core->chunks[chunk]) {
            return NULL;
        }
    }
    anp_slot *slot = anp_slot_at(core, index);
    /* The random generation is what tells another pool's lease from ours. */
    *slot = (anp_slot){.word = anp_random(core) & ~ANP_INDEX_MASK, .index = index};
    core->all.count[ANP_FREE]++;
    core->all.duties[ANP_DUTY_NONE]++;
    /* Release: publishes the chunk and the slot to anp_slot_for_lease. */
    atomic_store_explicit(&core->slots_made, index + 1, memory_order_release);
    return slot;
}

void anp_slots_free(anp_core *core)
{
    for (unsigned chunk = 0; chunk < ANP_CHUNKS; chunk++) {
        free(core->chunks[chunk]);
    }
}

static anp_duty duty_of(const anp_core *core, const anp_slot *slot)
{
    bool promising = slot->doom == ANYPOOL_REASON_NONE && slot->list != &core->slow;
    switch (slot->state) {
    case ANP_CREATING:
        if (slot->waiter) {
            return promising ? ANP_DUTY_OWN_CREATION : ANP_DUTY_SLOW_CREATION;
        }
        return promising ? ANP_DUTY_SPARE_CREATION : ANP_DUTY_NONE;
    case ANP_VALIDATING:
        if (!promising) {
            return ANP_DUTY_NONE;
        }
        return slot->keepalive ? ANP_DUTY_KEEPALIVE : ANP_DUTY_CHECK;
    case ANP_DESTROYING:
        if (slot->list == &core->slow) {
            return ANP_DUTY_NONE;
        }
        return slot->list == &core->running ? ANP_DUTY_DESTROY : ANP_DUTY_DOOMED;
    case ANP_LENT:
        return slot->doom == ANYPOOL_REASON_SURPLUS ? ANP_DUTY_DRAINING : ANP_DUTY_NONE;
    default:
        return ANP_DUTY_NONE;
    }
}

static void add_to(anp_tally *tally, const anp_slot *slot, int change)
{
    tally->count[slot->state] += (uint32_t)change;
    tally->duties[slot->duty] += (uint32_t)change;
    if (slot->state == ANP_DESTROYING && slot->placeless) {
        tally->placeless += (uint32_t)change;
    } else if (slot->state == ANP_DESTROYING && slot->duty != ANP_DUTY_NONE) {
        tally->vacating += (uint32_t)change;
    }
}

/* A slot is counted out before a change, and in again after it. */
static void count(anp_core *core, const anp_slot *slot, int change)
{
    add_to(&core->all, slot, change);
    if (slot->state != ANP_FREE) {
        add_to(&slot->key->tally, slot, change);
        anp_key_touch(core, slot->key);
    }
}

static void set_state(anp_core *core, anp_slot *slot, anp_state state)
{
    count(core, slot, -1);
    slot->state = (uint8_t)state;
    slot->placeless = slot->placeless && state != ANP_FREE;
    slot->duty = (uint8_t)duty_of(core, slot);
    count(core, slot, 1);
}

void anp_slot_review_duty(anp_core *core, anp_slot *slot)
{
    set_state(core, slot, (anp_state)slot->state);
}

void anp_doom(anp_core *core, anp_slot *slot, anypool_reason reason)
{
    slot->doom = (int8_t)reason;
    anp_slot_review_duty(core, slot);
}

void anp_slot_await(anp_core *core, anp_slot *slot)
{
    if (!slot->awaited && slot->state != ANP_FREE) {
        slot->awaited = true;
        core->awaited++;
    }
}

void anp_slot_move(anp_core *core, anp_slot *slot, anp_state state, anp_list *list)
{
    if (slot == core->pass_cursor) {
        core->pass_cursor = anp_slot_of(slot->link.next);
    }
    if (slot->list) {
        anp_list_remove(slot->list, &slot->link);
    }
    if (list) {
        anp_list_append(list, &slot->link);
    }
    slot->list = list;

    if (slot->state == ANP_IDLE) {
        anp_list_remove(&slot->key->idle, &slot->key_link);
    }
    bool has_job = state == ANP_CREATING || state == ANP_VALIDATING || state == ANP_DESTROYING;
    if (slot->awaited && !has_job) {
        slot->awaited = false;
        core->awaited--;
    }
    set_state(core, slot, state);
}

void anp_slot_make_idle(anp_core *core, anp_slot *slot)
{
    slot->rank = ++core->last_rank;
    anp_slot_move(core, slot, ANP_IDLE, &core->idle);
    anp_list_append(&slot->key->idle, &slot->key_link);
}

/* The nearest idle slot of the same key that is older. A large key has one close by in the pool's
 * list, and a small key's own list is short, so the two are searched in step. */
static anp_link *elder_in_key(const anp_slot *slot)
{
    anp_slot *nearby = anp_slot_of(slot->link.prev);
    anp_slot *own = anp_newest_idle(slot->key);
    while (own && own->rank > slot->rank) {
        if (!nearby || nearby->key == slot->key) {
            return nearby ? &nearby->key_link : NULL;
        }
        nearby = anp_slot_of(nearby->link.prev);
        own = ANP_OWNER(own->key_link.prev, anp_slot, key_link);
    }
    return own ? &own->key_link : NULL;
}

/* A check is not a use, so the slot goes back to where it was. That is just behind the pass, or
 * near the newest end, so the search is short. */
void anp_slot_restore_idle(anp_core *core, anp_slot *slot)
{
    anp_slot_move(core, slot, ANP_IDLE, NULL);
    anp_slot *cursor = core->pass_cursor;
    anp_link *after = cursor && cursor->rank > slot->rank ? &cursor->link : core->idle.last;
    while (after && anp_slot_of(after)->rank > slot->rank) {
        after = after->prev;
    }
    anp_list_insert(&core->idle, after, &slot->link);
    slot->list = &core->idle;
    anp_list_insert(&slot->key->idle, elder_in_key(slot), &slot->key_link);
}
