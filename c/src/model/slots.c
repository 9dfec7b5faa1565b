/* Allocates slots, and makes every change to their state, so that the counts cannot drift. */
#include <stdlib.h>
#include <string.h>

#include "model.h"

anp_slot *anp_slot_new(anp_core *core)
{
    if (core->free.last) {
        return anp_slot_of(core->free.last);
    }
    anp_core_head *head = &core->head;
    uint32_t index = atomic_load_explicit(&head->slots_made, memory_order_relaxed);
    if (index > ANP_INDEX_MASK) {
        return NULL;
    }
    unsigned chunk = anp_chunk_of(index);
    if (!head->chunks[chunk]) {
        /* Left untouched until each slot is needed, so the pages cost nothing before then. */
        head->chunks[chunk] =
            anp_aligned_alloc(alignof(anp_slot), (size_t)anp_slots_in(chunk) * head->slot_size);
        if (!head->chunks[chunk]) {
            return NULL;
        }
    }
    anp_slot *slot = anp_slot_at(core, index);
    memset(slot, 0, head->slot_size);
    slot->head.index = index;
    /* The generation starts at random, so that another pool's lease does not match it. */
    atomic_init(&slot->head.word, anp_random(core) & ~ANP_INDEX_MASK);
    core->counts.states[ANP_FREE]++;
    core->counts.roles[ANP_ROLE_NONE]++;
    /* Release: publishes the chunk and the slot to anp_slot_head_for_lease. */
    atomic_store_explicit(&head->slots_made, index + 1, memory_order_release);
    return slot;
}

void anp_slots_free(anp_core *core)
{
    for (unsigned chunk = 0; chunk < ANP_CHUNKS; chunk++) {
        anp_aligned_free(core->head.chunks[chunk]);
    }
}

static anp_role role_of_inline_job(const anp_core *core, const anp_slot *slot)
{
    if (slot->list == &core->slow || slot->state == ANP_WRITTEN_OFF) {
        return ANP_ROLE_NONE;
    }
    if (slot->state == ANP_DESTROYING) {
        return ANP_ROLE_INLINE_DESTROY;
    }
    return slot->retire_reason == ANYPOOL_REASON_NONE ? ANP_ROLE_INLINE : ANP_ROLE_NONE;
}

static const anp_role role_of_check[] = {[ANP_CHECK_FOR_WAITER] = ANP_ROLE_CHECK,
                                         [ANP_CHECK_KEEPALIVE] = ANP_ROLE_KEEPALIVE,
                                         [ANP_CHECK_AGAIN] = ANP_ROLE_RECHECK};

static inline anp_role role_of(const anp_core *core, const anp_slot *slot)
{
    if (slot->on_caller) {
        return role_of_inline_job(core, slot);
    }
    bool dependable = slot->retire_reason == ANYPOOL_REASON_NONE && slot->list != &core->slow;
    switch (slot->state) {
    case ANP_CREATING:
        if (slot->waiter) {
            return dependable ? ANP_ROLE_ASSIGNED_CREATE : ANP_ROLE_SLOW_CREATE;
        }
        return dependable && !slot->placeless ? ANP_ROLE_UNASSIGNED_CREATE : ANP_ROLE_NONE;
    case ANP_VALIDATING:
        if (!dependable) {
            return ANP_ROLE_NONE;
        }
        return role_of_check[slot->check_kind];
    case ANP_DESTROYING:
        if (slot->list == &core->slow) {
            return ANP_ROLE_NONE;
        }
        return slot->list == &core->running ? ANP_ROLE_RUNNING_DESTROY : ANP_ROLE_QUEUED_DESTROY;
    case ANP_LENT:
        if (dependable) {
            return ANP_ROLE_NONE;
        }
        return slot->retire_reason == ANYPOOL_REASON_SURPLUS ? ANP_ROLE_DRAINING
                                                             : ANP_ROLE_RETIRING;
    default:
        return ANP_ROLE_NONE;
    }
}

static inline anp_place place_of(const anp_slot *slot)
{
    if (slot->state != ANP_DESTROYING) {
        return slot->placeless ? ANP_SURGE_COMING : ANP_USUAL_PLACE;
    }
    if (slot->placeless || slot->outside_max_size) {
        return slot->placeless ? ANP_SURGE_GOING : ANP_OUTSIDE_MAX_SIZE;
    }
    return slot->role == ANP_ROLE_NONE ? ANP_USUAL_PLACE : ANP_FREEING;
}

/* A FREE slot has no key, so a key's count at index 0 means nothing. */
static inline void recount(uint32_t *of_pool, uint32_t *of_key, unsigned from, unsigned to)
{
    if (from != to) {
        of_pool[from]--;
        of_pool[to]++;
        of_key[from]--;
        of_key[to]++;
    }
}

/* Also works the role out again, so it is called with an unchanged state too. */
static void set_state(anp_core *core, anp_slot *slot, anp_state state)
{
    anp_state was = slot->state;
    anp_role had = slot->role;
    anp_place held = place_of(slot);
    if (state == ANP_FREE || state == ANP_WRITTEN_OFF) {
        slot->placeless = false;
        slot->outside_max_size = state == ANP_WRITTEN_OFF;
    }
    slot->state = (uint8_t)state;
    slot->role = (uint8_t)role_of(core, slot);
    anp_counts *own = &slot->key->counts;
    recount(core->counts.states, own->states, was, state);
    recount(core->counts.roles, own->roles, had, slot->role);
    recount(core->counts.places, own->places, held, place_of(slot));
    anp_key_touch(core, slot->key);
    if (core->watches_slots) {
        anp_on_slot_changed(core, slot, was, had);
    }
}

void anp_slot_set_placeless(anp_core *core, anp_slot *slot, bool placeless)
{
    anp_place held = place_of(slot);
    slot->placeless = placeless;
    recount(core->counts.places, slot->key->counts.places, held, place_of(slot));
    set_state(core, slot, (anp_state)slot->state);
}

void anp_slot_trust(anp_core *core, anp_slot *slot)
{
    slot->trusted_at = core->pool_time;
    slot->suspect_epoch = slot->key->suspect_epoch;
}

void anp_slot_retire_when_free(anp_core *core, anp_slot *slot, anypool_reason reason)
{
    slot->retire_reason = (int8_t)reason;
    set_state(core, slot, (anp_state)slot->state);
}

void anp_slot_unassign(anp_core *core, anp_slot *creation)
{
    if (creation->waiter) {
        creation->waiter->waiter.creation = NULL;
        creation->waiter = NULL;
    }
    set_state(core, creation, (anp_state)creation->state);
}

void anp_slot_await(anp_core *core, anp_slot *slot)
{
    if (!slot->awaited && slot->state != ANP_FREE) {
        slot->awaited = true;
        core->awaited++;
    }
}

void anp_slot_join_key(anp_slot *slot, anp_key *key)
{
    slot->key = key;
    atomic_store_explicit(&slot->head.cache_hash, key->cache_hash, memory_order_relaxed);
    anp_list_append(&key->members, &slot->member_link);
}

void anp_recheck_from(anp_core *core, anp_key *key, anp_link *idle)
{
    if (idle && !key->recheck_next) {
        anp_list_append(&core->rechecking, &key->recheck_link);
    } else if (!idle && key->recheck_next) {
        anp_list_remove(&core->rechecking, &key->recheck_link);
    }
    key->recheck_next = anp_slot_of_key_link(idle);
}

static void keep_in_list(anp_slot **cursor, const anp_slot *leaving)
{
    if (*cursor == leaving) {
        *cursor = anp_slot_of(leaving->link.next);
    }
}

void anp_slot_move(anp_core *core, anp_slot *slot, anp_state state, anp_list *list)
{
    keep_in_list(&core->leak_cursor, slot);
    keep_in_list(&core->pass_cursor, slot);
    keep_in_list(&core->offers.from, slot);
    if (slot->list) {
        anp_list_remove(slot->list, &slot->link);
    }
    if (list) {
        anp_list_append(list, &slot->link);
    }
    slot->list = list;

    if (slot->state == ANP_IDLE) {
        if (slot == slot->key->recheck_next) {
            anp_recheck_from(core, slot->key, slot->key_link.next);
        }
        anp_list_remove(&slot->key->idle, &slot->key_link);
    }
    if (state == ANP_FREE && anp_is_resource((anp_state)slot->state)) {
        anp_list_remove(&slot->key->members, &slot->member_link);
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

/* The link that the slot should follow in its key's idle list, given its position in the pool's. A
 * key with many slots has one close by in the pool's list, and a key with few has a short list of
 * its own, so the two lists are searched in step. */
static anp_link *position_in_key(const anp_slot *slot)
{
    anp_slot *nearby = anp_slot_of(slot->link.prev);
    anp_slot *own = anp_newest_idle(slot->key);
    while (own && own->rank > slot->rank) {
        if (!nearby || nearby->key == slot->key) {
            return nearby ? &nearby->key_link : NULL;
        }
        nearby = anp_slot_of(nearby->link.prev);
        own = anp_slot_of_key_link(own->key_link.prev);
    }
    return own ? &own->key_link : NULL;
}

/* A check is not a use, so the slot goes back to its old position. That is just behind the pass or
 * the recheck, or near the newest end, so the search is short. */
void anp_slot_restore_idle(anp_core *core, anp_slot *slot)
{
    anp_slot_move(core, slot, ANP_IDLE, NULL);
    anp_slot *cursor =
        slot->check_kind == ANP_CHECK_AGAIN ? slot->key->recheck_next : core->pass_cursor;
    anp_link *after = cursor && cursor->rank > slot->rank ? &cursor->link : core->idle.last;
    while (after && anp_slot_of(after)->rank > slot->rank) {
        after = after->prev;
    }
    anp_list_insert(&core->idle, after, &slot->link);
    slot->list = &core->idle;
    anp_list_insert(&slot->key->idle, position_in_key(slot), &slot->key_link);
}
