/* What all kinds of ticket have: their list, their status and their wake-up. */
#include "model.h"

void anp_ticket_move(anp_ticket *ticket, anp_list *list)
{
    if (ticket->list) {
        anp_list_remove(ticket->list, &ticket->link);
    }
    if (list) {
        anp_list_append(list, &ticket->link);
    }
    ticket->list = list;
}

void anp_ticket_end(anp_core *core, anp_ticket *ticket, anypool_status status)
{
    anp_ticket_move(ticket, NULL);
    ticket->status = (int)status;
    anp_ticket_wake(core, ticket);
}

void anp_ticket_wake(anp_core *core, anp_ticket *ticket)
{
    if (ticket->woken) {
        return;
    }
    ticket->woken = true;
    if (ticket->cond) {
        anp_cond_signal(ticket->cond);
    } else if (ticket->waker) {
        anp_list_append(&(ticket->inbox ? ticket->inbox : &core->wakeups)->tickets,
                        &ticket->waker_link);
    }
    if (ticket->inbox && ticket->waker) {
        anp_wakeups_signal(ticket->inbox);
    }
}

void *anp_ticket_take_waker(anp_core *core, anp_ticket *ticket)
{
    void *waker = ticket->waker;
    if (waker && ticket->woken) {
        anp_list_remove(&(ticket->inbox ? ticket->inbox : &core->wakeups)->tickets,
                        &ticket->waker_link);
    }
    ticket->waker = NULL;
    return waker;
}
