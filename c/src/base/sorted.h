/* An intrusive sorted sequence, kept as a treap. It never allocates, and a zeroed one is empty.
 *
 * On average an insertion takes logarithmic time, or constant time at the end. A removal, and a
 * step to a neighbour, take constant time. */
#ifndef ANP_SORTED_H
#define ANP_SORTED_H

#include <stdbool.h>
#include <stdint.h>

typedef struct anp_entry {
    struct anp_entry *parent, *child[2];
    int64_t order;
} anp_entry;

typedef struct anp_sorted {
    anp_entry *first, *last, *root;
    uint32_t count;
} anp_sorted;

/* After any entries of the same order. */
void anp_sorted_insert(anp_sorted *sorted, anp_entry *entry, int64_t order);
void anp_sorted_remove(anp_sorted *sorted, anp_entry *entry);
/* Inserts or moves the entry, unless it has that order already. An order of ANYPOOL_NEVER removes
 * it, if it is there. */
void anp_sorted_set(anp_sorted *sorted, anp_entry *entry, int64_t order);
void anp_sorted_move_behind_ties(anp_sorted *sorted, anp_entry *entry);
anp_entry *anp_sorted_find(const anp_sorted *sorted, int64_t order); /* the first such, or NULL */
anp_entry *anp_sorted_next(const anp_entry *entry);
anp_entry *anp_sorted_previous(const anp_entry *entry);

/* The entry must be zeroed at first, and be used in no other sequence. */
static inline bool anp_sorted_has(const anp_sorted *sorted, const anp_entry *entry)
{
    return entry->parent || entry == sorted->root;
}

#endif
