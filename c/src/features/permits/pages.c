/* Keeps each key that has a part in the global cap in the member's row, or in one of its pages. */
#include <stdlib.h>

#include "core.h"

/* In a directory each page takes a descriptor, so after every so many pages their size doubles. */
#define PAGES_OF_ONE_SIZE 96

anp_page *anp_page_of(const anp_core *core, const anp_key *key)
{
    const anp_key_permits *own = key->features.permits;
    bool has_page = own->serial && own->page != ANP_NO_PAGE;
    return has_page ? &core->features.permits->pages[own->page] : NULL;
}

void anp_permits_note_news(anp_core *core, const anp_key *key)
{
    anp_page *page = anp_page_of(core, key);
    if (page) {
        page->has_news = true;
    }
}

void anp_permits_add_to_row(anp_core *core, anp_key *key)
{
    anp_key_permits *own = key->features.permits;
    if (!own->serial) {
        own->serial = ++core->features.permits->last_serial;
        own->page = ANP_NO_PAGE;
        anp_list_append(&core->features.permits->newcomers, &own->link);
    }
}

void anp_permits_drop_from_row(anp_core *core, anp_key *key)
{
    anp_key_permits *own = key->features.permits;
    anp_page *page = anp_page_of(core, key);
    if (own->serial) {
        anp_permits_note_news(core, key);
        anp_list_remove(page ? &page->keys : &core->features.permits->newcomers, &own->link);
        own->serial = 0;
        own->orders = (anp_orders){0};
        own->published.wanted = false;
    }
}

static void place(anp_permits *all, anp_key_permits *own, uint32_t number)
{
    anp_page *page = &all->pages[number];
    anp_link *after = page->keys.last;
    while (after && ANP_CONTAINER(after, anp_key_permits, link)->hash > own->hash) {
        after = after->prev;
    }
    anp_list_remove(&all->newcomers, &own->link);
    anp_list_insert(&page->keys, after, &own->link);
    own->page = number;
    page->has_news = true;
}

static bool add_page(anp_permits *all)
{
    anp_page *pages = realloc(all->pages, (all->page_count + 1) * sizeof *pages);
    if (pages) {
        all->pages = pages;
        pages[all->page_count++] = (anp_page){0};
    }
    return pages != NULL;
}

bool anp_place_newcomers(anp_core *core)
{
    anp_permits *all = core->features.permits;
    for (uint32_t number = 0; number == 0 || all->newcomers.first; number++) {
        if (number == all->page_count && !add_page(all)) {
            return false;
        }
        uint32_t size = all->keys_in_row << (number / PAGES_OF_ONE_SIZE);
        while (all->newcomers.first && all->pages[number].keys.count < size) {
            place(all, ANP_CONTAINER(all->newcomers.first, anp_key_permits, link), number);
        }
    }
    return true;
}
