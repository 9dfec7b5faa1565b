/* The table of keys, which holds only those that are in use.
 *
 * It uses linear hashing: it grows and shrinks by one bucket at a time, so no step moves all keys.
 * Each bucket in the upper half of the array is split off from its twin in the lower half. */
#include <stdlib.h>
#include <string.h>

#include "model.h"
#include "siphash.h"

#define FEWEST_BUCKETS 8

static anp_key **bucket_of(const anp_key_table *keys, uint64_t hash)
{
    size_t index = hash & (keys->capacity - 1);
    return &keys->buckets[index < keys->bucket_count ? index : index - (keys->capacity / 2)];
}

static void insert(anp_key_table *keys, anp_key *key)
{
    key->next_in_bucket = *bucket_of(keys, key->hash);
    *bucket_of(keys, key->hash) = key;
}

static void redistribute(anp_key_table *keys, size_t bucket)
{
    anp_key *next = keys->buckets[bucket];
    keys->buckets[bucket] = NULL;
    while (next) {
        anp_key *key = next;
        next = key->next_in_bucket;
        insert(keys, key);
    }
}

/* If there is no memory for the new array, the old one goes on working. */
static void set_capacity(anp_key_table *keys, size_t capacity)
{
    anp_key **buckets = (anp_key **)calloc(capacity, sizeof *buckets);
    if (!buckets) {
        return;
    }
    if (keys->buckets) {
        memcpy((void *)buckets, (void *)keys->buckets, keys->bucket_count * sizeof *buckets);
    } else {
        keys->bucket_count = capacity;
    }
    free((void *)keys->buckets);
    keys->buckets = buckets;
    keys->capacity = capacity;
}

static void add_bucket(anp_key_table *keys)
{
    if (keys->bucket_count == keys->capacity) {
        set_capacity(keys, keys->buckets ? 2 * keys->capacity : FEWEST_BUCKETS);
    }
    if (keys->bucket_count < keys->capacity) {
        redistribute(keys, keys->bucket_count++ - (keys->capacity / 2));
    }
}

/* False if the table is as small as it can be. */
static bool remove_bucket(anp_key_table *keys)
{
    if (keys->bucket_count == keys->capacity / 2) {
        set_capacity(keys, keys->capacity / 2);
    }
    if (keys->bucket_count == FEWEST_BUCKETS || keys->bucket_count == keys->capacity / 2) {
        return false;
    }
    redistribute(keys, --keys->bucket_count);
    return true;
}

uint64_t anp_key_name_hash(const anp_core *core, const anp_key_name *name)
{
    return name ? anp_siphash(core->secret, name->bytes, name->size) : 0;
}

anp_key *anp_key_find_hashed(anp_core *core, const anp_key_name *name, uint64_t hash)
{
    const anp_key_table *keys = &core->keys;
    if (!name || !keys->buckets) {
        return name ? NULL : core->sole_key;
    }
    anp_key *key = *bucket_of(keys, hash);
    while (key && (key->hash != hash || !anp_key_has_name(key, name))) {
        key = key->next_in_bucket;
    }
    return key;
}

anp_key *anp_key_find(anp_core *core, const anp_key_name *name)
{
    return anp_key_find_hashed(core, name, anp_key_name_hash(core, name));
}

static void touch(anp_core *core, anp_timer *timer)
{
    anp_key_touch(core, ANP_CONTAINER(timer, anp_key, timer));
}

/* A NULL name is for the sole key, which is in no bucket. */
anp_key *anp_key_add(anp_core *core, anp_key_name *name)
{
    anp_key_table *keys = &core->keys;
    if (name && keys->known.count >= keys->bucket_count) {
        add_bucket(keys);
    }
    size_t alignment = alignof(anp_key);
    size_t size = (sizeof(anp_key) + (name ? name->size : 0) + alignment) / alignment * alignment;
    anp_key *key = !name || keys->buckets ? calloc(1, size + core->key_extra_size) : NULL;
    if (!key) {
        return NULL;
    }
    key->timer.fire = touch;
    anp_on_key_added(core, key, name, (char *)key + size);
    anp_list_append(&keys->known, &key->link);
    if (name) {
        memcpy(key->bytes, name->bytes, name->size);
        key->size = name->size;
        key->hash = anp_key_name_hash(core, name);
        key->cache_hash = anp_cache_hash(name);
        key->tag = name->tag;
        name->tag = NULL;
        insert(keys, key);
    }
    if (name && anp_may_rest(core, key)) {
        anp_on_key_usable(core, key);
    }
    return key;
}

/* A forked child reads the list of limited keys without the lock, so it is whole at every step. */
void anp_key_set_limits(anp_core *core, anp_key *key, uint32_t floor, uint32_t cap)
{
    anp_room_add(&core->floors, key->room, (int64_t)floor - key->floor);
    bool had_limits = anp_has_own_limits(key);
    key->floor = floor;
    key->cap = cap;
    if (anp_has_own_limits(key) && !had_limits) {
        key->limits_link.next = NULL;
        atomic_signal_fence(memory_order_release);
        anp_list_append(&core->limited, &key->limits_link);
    } else if (had_limits && !anp_has_own_limits(key)) {
        anp_list_remove(&core->limited, &key->limits_link);
    }
    anp_key_touch(core, key);
}

static void free_key(anp_key *key)
{
    free(key->backoff.error);
    free(key);
}

static void free_if_done(anp_core *core, anp_key *key)
{
    if (!key->forgotten || key->events) {
        return;
    }
    if (key->tag) {
        anp_list_append(&core->keys.forgotten, &key->link);
    } else {
        free_key(key);
    }
}

void anp_key_end_event(anp_core *core, anp_key *key)
{
    if (key) {
        key->events--;
        free_if_done(core, key);
    }
}

void anp_key_forget(anp_core *core, anp_key *key)
{
    anp_key_table *keys = &core->keys;
    anp_key **place = bucket_of(keys, key->hash);
    while (*place != key) {
        place = &(*place)->next_in_bucket;
    }
    *place = key->next_in_bucket;
    anp_list_remove(&keys->known, &key->link);
    if (key->backoff.delay) {
        anp_list_remove(&core->failing, &key->failing_link);
    }
    anp_refills_reset(core, key);
    anp_timer_set(core, &key->timer, ANYPOOL_NEVER);
    anp_on_key_forgotten(core, key);
    key->forgotten = true;
    free_if_done(core, key);
    while (keys->known.count < keys->bucket_count / 8 && remove_bucket(keys)) {
    }
}

void *anp_keys_take_tag(anp_core *core)
{
    anp_key *key = anp_key_of(core->keys.forgotten.first);
    if (!key) {
        return NULL;
    }
    anp_list_remove(&core->keys.forgotten, &key->link);
    void *tag = key->tag;
    free_key(key);
    return tag;
}

static void free_all(const anp_list *list)
{
    anp_link *next;
    for (anp_link *link = list->first; link; link = next) {
        next = link->next;
        free_key(anp_key_of(link));
    }
}

void anp_keys_free(anp_core *core)
{
    free_all(&core->keys.known);
    free_all(&core->keys.forgotten);
    free((void *)core->keys.buckets);
}
