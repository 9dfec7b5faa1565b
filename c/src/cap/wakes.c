/* Whom a member wakes after it has made a plan.
 *
 * A member is woken only for what is news to it, or two could keep waking each other. Wake-ups that
 * do not fit into one exchange are left for the next. */
#include "cap.h"

static bool wake(anp_exchange *exchange, const anp_row *row)
{
    ANP_EACH (const uint64_t, id, exchange->wakes, exchange->wake_count) {
        if (*id == row->id) {
            return true;
        }
    }
    bool has_room = exchange->wake_count < ANP_MOST_WAKES;
    if (has_room) {
        exchange->wakes[exchange->wake_count++] = row->id;
    }
    return has_room;
}

/* A donor is also woken when its order is withdrawn, if it still has a resource to give. Otherwise
 * it might destroy one for an order that is out of date. */
static void wake_donor(anp_exchange *exchange, anp_row *row, bool passes_on)
{
    bool gives = row->asked || (passes_on && row->orders.give_idle > 0) ||
                 (row->told_to_give && anp_gives_way(&row->orders));
    bool needs_telling = gives || row->has_offer;
    if (gives != row->told_to_give && (!needs_telling || wake(exchange, row))) {
        row->told_to_give = gives;
    }
}

void anp_wake_for_rests(anp_exchange *exchange)
{
    ANP_EACH (anp_row, row, exchange->table.rows, exchange->table.count) {
        row->to_tell_of_rests = row->to_tell_of_rests && !wake(exchange, row);
    }
}

void anp_wake_takers(anp_exchange *exchange)
{
    ANP_EACH (anp_row, row, exchange->table.rows, exchange->table.count) {
        bool takes = row->orders.grant > 0;
        row->told_to_take = takes && (row->told_to_take || wake(exchange, row));
    }
}

void anp_wake_donors(anp_exchange *exchange, bool passes_on)
{
    anp_table *table = &exchange->table;
    ANP_EACH (anp_row, row, table->rows, table->count) {
        wake_donor(exchange, row, passes_on);
    }
    ANP_EACH (anp_row, row, table->rows, table->count) {
        row->probed = row->probed || (row->to_probe && wake(exchange, row));
    }
}
