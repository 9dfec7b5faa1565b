#include "sorted.h"

#include <stddef.h>

#include "numbers.h"

enum { LEFT, RIGHT };

/* No entry is higher than its parent. The heights are as good as random, which balances the tree.
 */
static uint64_t height(const anp_entry *entry)
{
    return anp_scramble((uintptr_t)entry + (uint64_t)entry->order);
}

static anp_entry **pointer_to(anp_sorted *sorted, const anp_entry *entry)
{
    anp_entry *parent = entry->parent;
    return parent ? &parent->child[parent->child[RIGHT] == entry] : &sorted->root;
}

static void rotate_up(anp_sorted *sorted, anp_entry *entry)
{
    anp_entry *parent = entry->parent;
    bool side = parent->child[RIGHT] == entry;
    *pointer_to(sorted, parent) = entry;
    entry->parent = parent->parent;
    parent->child[side] = entry->child[!side];
    if (parent->child[side]) {
        parent->child[side]->parent = parent;
    }
    entry->child[!side] = parent;
    parent->parent = entry;
}

static anp_entry *neighbour(const anp_entry *entry, bool side)
{
    anp_entry *below = entry->child[side];
    if (below) {
        while (below->child[!side]) {
            below = below->child[!side];
        }
        return below;
    }
    while (entry->parent && entry->parent->child[side] == entry) {
        entry = entry->parent;
    }
    return entry->parent;
}

anp_entry *anp_sorted_find(const anp_sorted *sorted, int64_t order)
{
    anp_entry *found = NULL;
    for (anp_entry *entry = sorted->root; entry; entry = entry->child[order > entry->order]) {
        found = entry->order == order ? entry : found;
    }
    return found;
}

anp_entry *anp_sorted_next(const anp_entry *entry)
{
    return neighbour(entry, RIGHT);
}

anp_entry *anp_sorted_previous(const anp_entry *entry)
{
    return neighbour(entry, LEFT);
}

void anp_sorted_insert(anp_sorted *sorted, anp_entry *entry, int64_t order)
{
    *entry = (anp_entry){.order = order};
    bool at_end = !sorted->last || order >= sorted->last->order;
    entry->parent = at_end ? sorted->last : NULL;
    anp_entry **place = entry->parent ? &entry->parent->child[RIGHT] : &sorted->root;
    while (*place) {
        entry->parent = *place;
        place = &entry->parent->child[order >= entry->parent->order];
    }
    *place = entry;
    while (entry->parent && height(entry) > height(entry->parent)) {
        rotate_up(sorted, entry);
    }
    sorted->first = sorted->first && sorted->first->order <= order ? sorted->first : entry;
    sorted->last = at_end ? entry : sorted->last;
    sorted->count++;
}

void anp_sorted_remove(anp_sorted *sorted, anp_entry *entry)
{
    sorted->first = entry == sorted->first ? neighbour(entry, RIGHT) : sorted->first;
    sorted->last = entry == sorted->last ? neighbour(entry, LEFT) : sorted->last;
    sorted->count--;
    anp_entry **child = entry->child;
    while (child[LEFT] && child[RIGHT]) {
        rotate_up(sorted, child[height(child[RIGHT]) > height(child[LEFT])]);
    }
    anp_entry *only = child[LEFT] ? child[LEFT] : child[RIGHT];
    *pointer_to(sorted, entry) = only;
    if (only) {
        only->parent = entry->parent;
    }
    entry->parent = NULL;
}

void anp_sorted_move_behind_ties(anp_sorted *sorted, anp_entry *entry)
{
    anp_sorted_remove(sorted, entry);
    anp_sorted_insert(sorted, entry, entry->order);
}

void anp_sorted_set(anp_sorted *sorted, anp_entry *entry, int64_t order)
{
    if (anp_sorted_has(sorted, entry)) {
        if (entry->order == order) {
            return;
        }
        anp_sorted_remove(sorted, entry);
    }
    if (order != ANYPOOL_NEVER) {
        anp_sorted_insert(sorted, entry, order);
    }
}
