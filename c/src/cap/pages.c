/* A member's own row and pages. */
#include "cap.h"

anp_row *anp_own_row(anp_member *member, uint32_t number)
{
    const anp_table *pages = &member->exchange.pages;
    if (number == 0) {
        return &member->own;
    }
    return number <= pages->count ? &pages->rows[number - 1] : NULL;
}

/* A page stays until the member leaves, even if it is empty. */
anp_row *anp_refill_own_row(anp_member *member, uint32_t number)
{
    anp_row *own = &member->own;
    if (number > own->page_count && !anp_row_add_page(own, 0)) {
        return NULL;
    }
    anp_row *row =
        number ? anp_table_find_or_add(&member->exchange.pages, anp_page_id(own->id, number - 1))
               : own;
    if (row) {
        row->count = 0;
        row->is_fresh = true;
    }
    return row;
}

anp_usage *anp_next_fresh_usage(anp_member *member, anp_position *position)
{
    for (anp_row *row; (row = anp_own_row(member, position->row)) != NULL; position->row++) {
        if ((row->is_fresh || row == &member->own) && position->usage < row->count) {
            return &row->usages[position->usage++];
        }
        position->usage = 0;
    }
    return NULL;
}

void anp_member_add_up(anp_member *member)
{
    anp_row *own = &member->own;
    anp_row_add_up(own);
    ANP_EACH (anp_row, page, member->exchange.pages.rows, member->exchange.pages.count) {
        if (page->is_fresh) {
            anp_row_add_up(page);
        }
        own->holder.held += page->holder.held;
        own->holder.waiting += page->holder.waiting;
        own->holdings += page->holdings;
    }
}

/* Release 0.2 takes a page for a member, so a page with wants or offers says that it is active. */
static void write_page(const anp_row *own, anp_row *page)
{
    page->holder = own->holder;
    anp_row_add_up(page);
    page->per_key = own->per_key;
    page->is_quiet = anp_row_is_quiet(page);
    page->room = page->is_quiet ? 0 : own->room;
    page->active_until = page->is_quiet ? 0 : own->active_until;
    anp_buffer_clear(&page->text);
    uint64_t checksum = anp_row_write(page, &page->text);
    page->to_write = page->to_write || checksum != page->checksum;
    page->checksum = checksum;
}

/* In case the store's copy is damaged, each page in its turn is written again. */
static void rewrite_one(anp_member *member, int64_t now)
{
    anp_table *pages = &member->exchange.pages;
    if (pages->count > 0 && now >= member->rewrite_at) {
        pages->rows[member->rewrites++ % pages->count].to_write = true;
        member->rewrite_at = now + ANP_HEARTBEAT;
    }
}

bool anp_write_pages(anp_member *member, int64_t now)
{
    rewrite_one(member, now);
    bool had_memory = true;
    for (uint32_t index = 0; index < member->exchange.pages.count; index++) {
        anp_row *page = &member->exchange.pages.rows[index];
        if (page->is_fresh) {
            write_page(&member->own, page);
            member->own.page_checksums[index] = page->checksum;
            had_memory = had_memory && !page->text.failed;
        }
    }
    return had_memory;
}

void anp_member_withdraw(anp_member *member)
{
    member->closing = true;
    member->keys = member->own.choice_count = 0;
    for (uint32_t number = 0; anp_own_row(member, number); number++) {
        anp_refill_own_row(member, number);
    }
}
