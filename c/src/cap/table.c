/* The rows that a member has read. */
#include <stdlib.h>
#include <string.h>

#include "cap.h"

/* Where the row is, or where it belongs. */
static uint32_t position_of(const anp_table *table, uint64_t id)
{
    uint32_t low = 0;
    for (uint32_t high = table->count; low < high;) {
        uint32_t middle = low + ((high - low) / 2);
        if (table->rows[middle].id < id) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

anp_row *anp_table_find(const anp_table *table, uint64_t id)
{
    uint32_t position = position_of(table, id);
    return position < table->count && table->rows[position].id == id ? &table->rows[position]
                                                                     : NULL;
}

anp_row *anp_table_find_or_add(anp_table *table, uint64_t id)
{
    anp_row *known = anp_table_find(table, id);
    if (known) {
        return known;
    }
    uint32_t position = position_of(table, id);
    anp_row *rows =
        anp_room_for_one_more(table->rows, table->count, &table->capacity, sizeof *rows);
    if (!rows) {
        return NULL;
    }
    table->rows = rows;
    anp_row *row = &table->rows[position];
    memmove(row + 1, row, (table->count++ - position) * sizeof *row);
    *row = (anp_row){.id = id};
    return row;
}

anp_row *anp_table_put(anp_table *table, uint64_t id, const char *text, size_t size)
{
    anp_row *row = anp_table_find_or_add(table, id);
    uint64_t checksum = row ? row->checksum : 0;
    if (!row || !anp_row_read(row, text, size)) {
        return NULL;
    }
    row->seen = true;
    row->to_restore = false;
    if (row->checksum != checksum) {
        row->told_to_take = row->probed = false;
    }
    return row;
}

void anp_table_remove(anp_table *table, uint64_t id)
{
    anp_row *row = anp_table_find(table, id);
    if (row) {
        anp_row_free(row);
        memmove(row, row + 1, (size_t)(table->rows + --table->count - row) * sizeof *row);
    }
}

void anp_table_begin_listing(anp_table *table)
{
    ANP_EACH (anp_row, row, table->rows, table->count) {
        row->seen = false;
    }
}

void anp_table_end_listing(anp_table *table)
{
    for (uint32_t left = table->count; left > 0; left--) {
        if (!table->rows[left - 1].seen) {
            anp_table_remove(table, table->rows[left - 1].id);
        }
    }
}

bool anp_table_next_holder(const anp_table *table, uint32_t *index, anp_holder_info *holder)
{
    while (*index < table->count && table->rows[*index].status != ANP_ROW_OK) {
        ++*index;
    }
    if (*index == table->count) {
        return false;
    }
    const anp_row *first = &table->rows[(*index)++];
    *holder = first->holder;
    for (;
         *index < table->count && anp_is_page_of(table->rows[*index].id, anp_member_id(first->id));
         ++*index) {
        holder->held += table->rows[*index].holder.held;
        holder->waiting += table->rows[*index].holder.waiting;
    }
    return true;
}

const anp_row *anp_table_find_unreadable(const anp_table *table)
{
    ANP_EACH (const anp_row, row, table->rows, table->count) {
        if (row->status != ANP_ROW_OK) {
            return row;
        }
    }
    return NULL;
}

void anp_table_free(anp_table *table)
{
    anp_table_begin_listing(table);
    anp_table_end_listing(table);
    free(table->rows);
    *table = (anp_table){0};
}
