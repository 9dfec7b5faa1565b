/* Whom a member wakes after it has made a plan.
 *
 * A member is woken only for what is news to it, or two could keep waking each other. Wake-ups that
 * do not fit into one exchange are left for the next. */
#include "cap.h"

static bool wake(anp_exchange *exchange, const anp_row *row)
{
    bool has_room = exchange->wake_count < ANP_MOST_WAKES;
    if (has_room) {
        exchange->wakes[exchange->wake_count++] = row->id;
    }
    return has_room;
}

anp_orders anp_all_orders_of(const anp_row *row)
{
    anp_orders all = {0};
    ANP_EACH (const anp_usage, usage, row->usages, row->count) {
        all.grant += usage->orders.grant;
        all.give_idle += usage->orders.give_idle;
        all.give_busy += usage->orders.give_busy;
        all.shed += usage->orders.shed;
    }
    return all;
}

static bool has_offer(const anp_row *row)
{
    ANP_EACH (const anp_usage, usage, row->usages, row->count) {
        if (usage->leaving == 0 && usage->idle + usage->past_tenure > 0) {
            return true;
        }
    }
    return false;
}

/* A donor is also woken when its order is withdrawn, if it still has a resource to give. Otherwise
 * it might destroy one for an order that is out of date. */
static void wake_donor(anp_exchange *exchange, anp_row *row, bool passes_on)
{
    anp_orders orders = anp_all_orders_of(row);
    bool gives = row->asked || (passes_on && orders.give_idle > 0) ||
                 (row->told_to_give && anp_gives_way(&orders));
    bool needs_telling = gives || has_offer(row);
    if (gives != row->told_to_give && (!needs_telling || wake(exchange, row))) {
        row->told_to_give = gives;
    }
}

void anp_wake_takers(anp_exchange *exchange)
{
    ANP_EACH (anp_row, row, exchange->table.rows, exchange->table.count) {
        bool takes = anp_all_orders_of(row).grant > 0;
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
