/* The list of items. */
#include <stdlib.h>

#include "core.h"

bool anp_items_open(anp_core *core)
{
    core->features.items = calloc(1, sizeof *core->features.items);
    core->any_key = calloc(1, sizeof *core->any_key + 1);
    if (core->any_key) {
        core->any_key->touched = true;
    }
    return core->features.items && core->any_key;
}

void anp_items_free(anp_core *core)
{
    free(core->features.items);
    free(core->any_key);
}

anp_item *anp_item_named(anp_core *core, const anp_key_name *name)
{
    const anp_key *key = anp_key_find(core, name);
    return key && key->features.item->is_listed ? key->features.item : NULL;
}

void anp_review_all_items(anp_core *core)
{
    core->features.items->must_recheck = true;
    for (anp_link *link = core->features.items->list.first; link; link = link->next) {
        anp_key_touch(core, anp_item_at(link)->key);
    }
}

bool anp_item_may_have_cap(anp_core *core, const anp_key_name *name, int64_t cap,
                           anypool_error *error)
{
    if (!anp_item_named(core, name)) {
        anp_say(error, "%sthe key is not one of its items", core->label);
    } else if (anp_has(core, ANP_HAS_NO_CREATE) && cap > 1) {
        anp_say(error, "max_size must be 1 for an item that is itself lent, not %lld",
                (long long)cap);
    } else {
        return true;
    }
    return false;
}

static void withdraw_resources(anp_core *core, anp_key *key)
{
    for (anp_link *link = key->members.first, *next; link; link = next) {
        next = link->next;
        anp_invalidate_slot(core, anp_member_of(link));
    }
}

static void remove_item(anp_core *core, anp_item *item)
{
    anp_forgive_items(core, item->key);
    anp_list_remove(&core->features.items->list, &item->link);
    item->is_listed = false;
    anp_item_changed(core, item);
    anp_item_review(core, item);
    anp_end_backoffs_of(core, item->key);
    anp_key_set_limits(core, item->key, 0, 0);
    if (!core->closed) { /* a close does that itself, in batches */
        withdraw_resources(core, item->key);
    }
}

static void place_item(anp_core *core, anp_item *item, void *resource)
{
    anp_items *all = core->features.items;
    if (item->is_listed) {
        anp_list_remove(&all->list, &item->link);
    } else {
        item->is_listed = true;
        item->lent = ++all->lent;
        anp_key_set_limits(core, item->key, anp_options_of(core)->item_floor, 0);
        anp_on_key_usable(core, item->key);
    }
    anp_list_append(&all->list, &item->link);
    if (anp_has(core, ANP_HAS_NO_CREATE) && resource != item->resource) {
        item->resource = resource;
        withdraw_resources(core, item->key);
    }
}

/* Marks the items that are named. */
static bool list_is_valid(anp_core *core, const anp_key_name *names, uint32_t count,
                          anypool_error *error)
{
    uint64_t search = ++core->features.items->searches;
    anp_room floors = {0};
    for (uint32_t index = 0; index < count; index++) {
        const anp_key *key = anp_key_find(core, &names[index]);
        anp_item *item = key->features.item;
        if (item->named == search) {
            anp_say(error, "item %u has the same key as an earlier one", index + 1);
            return false;
        }
        item->named = search;
        anp_room_add(&floors, key->room,
                     item->is_listed ? key->floor : anp_options_of(core)->item_floor);
        if (!anp_floors_fit(core, floors)) {
            anp_say(error,
                    "min_idle is for each item, and the pool has no room for that of %u items",
                    count);
            return false;
        }
    }
    return true;
}

bool anp_set_items(anp_core *core, const anp_key_name *names, uint32_t count, anypool_error *error)
{
    anp_items *all = core->features.items;
    if (!list_is_valid(core, names, count, error)) {
        return false;
    }
    uint64_t search = all->searches;
    for (anp_link *link = all->list.first, *next; link; link = next) {
        next = link->next;
        if (anp_item_at(link)->named != search) {
            remove_item(core, anp_item_at(link));
        }
    }
    for (uint32_t index = 0; index < count; index++) {
        anp_item *item = anp_key_find(core, &names[index])->features.item;
        place_item(core, item, names[index].item);
        item->position = index + 1;
        anp_item_review(core, item); /* a caller may come before dispatch has reached it */
    }
    anp_review_all_items(core);
    return true;
}
