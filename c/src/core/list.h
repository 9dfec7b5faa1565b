/* An intrusive doubly linked list. All zeroes is an empty one. */
#ifndef ANP_LIST_H
#define ANP_LIST_H

#include <stddef.h>
#include <stdint.h>

typedef struct anp_link {
    struct anp_link *prev, *next;
} anp_link;

typedef struct anp_list {
    anp_link *first, *last;
    uint32_t count;
} anp_list;

static inline void *anp_link_owner(anp_link *link, size_t offset)
{
    return link ? (char *)link - offset : NULL;
}

/* The struct that holds 'link' as its 'member', or NULL for a NULL link. */
#define ANP_OWNER(link, type, member) ((type *)anp_link_owner(link, offsetof(type, member)))

/* A NULL 'after' means at the front. */
static inline void anp_list_insert(anp_list *list, anp_link *after, anp_link *link)
{
    link->prev = after;
    link->next = after ? after->next : list->first;
    *(link->prev ? &link->prev->next : &list->first) = link;
    *(link->next ? &link->next->prev : &list->last) = link;
    list->count++;
}

static inline void anp_list_append(anp_list *list, anp_link *link)
{
    anp_list_insert(list, list->last, link);
}

static inline void anp_list_remove(anp_list *list, anp_link *link)
{
    *(link->prev ? &link->prev->next : &list->first) = link->next;
    *(link->next ? &link->next->prev : &list->last) = link->prev;
    list->count--;
}

#endif
