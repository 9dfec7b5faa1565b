/* The life of a ticket, whatever it waits for. Every step is taken under the lock, so a grant and a
 * timeout or cancellation cannot both win. */
#include <string.h>

#include "seats.h"
#include "text.h"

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
    if (ticket->wait == ANP_WAIT_LEASE) {
        anp_waiter_leave(core, ticket);
    } else if (ticket->wait == ANP_WAIT_WORK) {
        anp_worker_leave(core, ticket);
    } else if (ticket->wait == ANP_WAIT_EVENTS) {
        anp_messenger_leave(core, ticket);
    }
    ticket->slot = NULL;
    ticket->status = (int)status;
    anp_wake(core, ticket);
}

void anp_ticket_fail(anp_core *core, anp_ticket *ticket, anypool_status status,
                     const anypool_error *cause)
{
    anp_ticket_end(core, ticket, status);
    anp_explain_failure(core, status, cause, &ticket->report.error);
}

const anp_report *anp_ticket_report(const anp_ticket *ticket)
{
    return &ticket->report;
}

static void expire(anp_core *core, anp_ticket *ticket)
{
    if (ticket->status != ANP_PENDING) {
        return;
    }
    if (ticket->wait == ANP_WAIT_LEASE) {
        anp_waiter_expire(core, ticket);
    } else {
        anp_watcher_expire(core, ticket);
    }
    anp_dispatch(core);
}

static void queue(anp_core *core, anp_ticket *ticket, anp_wait wait, anp_key_name *name,
                  uint64_t caller, bool impatient)
{
    memset(ticket, 0, offsetof(anp_ticket, report));
    ticket->report.holder = 0;
    ticket->wait = wait;
    ticket->status = ANP_PENDING;
    ticket->caller = caller;
    ticket->since = core->now;

    if (wait == ANP_WAIT_LEASE || wait == ANP_WAIT_READY || wait == ANP_WAIT_PASS) {
        anypool_status status = anp_start(core, &ticket->report.error);
        if (status != ANYPOOL_OK) {
            ticket->status = (int)status;
            return;
        }
    }
    ticket->key = anp_key_find(core, name);
    if (name && !ticket->key) {
        ticket->key = anp_key_add(core, name);
    }
    if (name && !ticket->key) {
        ticket->status = ANYPOOL_NO_MEMORY;
        anp_explain_failure(core, ANYPOOL_NO_MEMORY, &anp_out_of_memory, &ticket->report.error);
    } else if (wait == ANP_WAIT_LEASE) {
        anp_waiter_join(core, ticket, impatient);
    } else if (wait == ANP_WAIT_WORK) {
        anp_worker_join(core, ticket);
    } else if (wait == ANP_WAIT_EVENTS) {
        anp_messenger_join(core, ticket);
    } else {
        anp_watcher_join(core, ticket);
    }
    if (impatient) {
        expire(core, ticket);
    }
}

static void poll_ticket(anp_core *core, anp_ticket *ticket)
{
    if (ticket->status == ANP_PENDING) {
        anp_unseat_all(core);
        anp_dispatch(core);
        ticket->overtaken |= ticket->woken;
    }
    ticket->woken = ticket->status != ANP_PENDING;
}

static anypool_lease collect(anp_core *core, anp_ticket *ticket)
{
    anp_slot *slot = ticket->slot;
    ticket->slot = NULL;
    return anp_hand_out(core, slot);
}

static void cancel(anp_core *core, anp_ticket *ticket)
{
    if (ticket->status != ANP_PENDING && !ticket->slot) {
        return;
    }
    anp_unseat_all(core);
    if (ticket->status == ANP_PENDING) {
        anp_ticket_fail(core, ticket, ANYPOOL_CLOSED, NULL);
    } else {
        anp_slot *granted = ticket->slot;
        ticket->slot = NULL;
        ticket->status = ANYPOOL_CLOSED;
        anp_take_back(core, granted);
    }
    anp_dispatch(core);
}

int anp_ticket_queue(anp_core *core, anp_ticket *ticket, anp_wait wait, anp_key_name *name,
                     uint64_t caller, bool impatient)
{
    anp_enter(core);
    queue(core, ticket, wait, name, caller, impatient);
    int status = ticket->status;
    anp_leave(core);
    return status;
}

int anp_ticket_poll(anp_core *core, anp_ticket *ticket)
{
    anp_lock(core);
    poll_ticket(core, ticket);
    int status = ticket->status;
    anp_unlock(core);
    return status;
}

int anp_ticket_expire(anp_core *core, anp_ticket *ticket)
{
    anp_lock(core);
    poll_ticket(core, ticket);
    expire(core, ticket);
    int status = ticket->status;
    anp_unlock(core);
    return status;
}

anypool_lease anp_ticket_collect(anp_core *core, anp_ticket *ticket)
{
    anp_lock(core);
    anypool_lease lease = collect(core, ticket);
    anp_unlock(core);
    return lease;
}

void anp_ticket_cancel(anp_core *core, anp_ticket *ticket)
{
    anp_lock(core);
    cancel(core, ticket);
    anp_unlock(core);
}

typedef struct sleeper {
    anp_core *core;
    anp_ticket *ticket;
    pthread_cond_t cond;
} sleeper;

static void stop_sleeping(sleeper *self)
{
    pthread_cond_destroy(&self->cond);
    anp_read_clocks(self->core);
}

/* The thread was cancelled in its sleep, and has the lock again. */
static void abandon(void *argument)
{
    sleeper *self = argument;
    self->ticket->cond = NULL;
    stop_sleeping(self);
    cancel(self->core, self->ticket);
    anp_unlock(self->core);
}

/* Gives up the lock until the ticket is woken or the deadline comes, or for less. */
void anp_ticket_sleep(anp_core *core, anp_ticket *ticket, int64_t deadline)
{
    /* The ticket's own last dispatch may have woken it, and no second signal would come. */
    if (ticket->woken) {
        return;
    }
    sleeper self = {.core = core, .ticket = ticket};
    anp_cond_init(&self.cond);
    ticket->cond = &self.cond;
    pthread_cleanup_push(abandon, &self);
    anp_cond_wait_until(&self.cond, &core->lock, deadline);
    pthread_cleanup_pop(0);
    ticket->cond = NULL;
    stop_sleeping(&self);
}

anypool_status anp_block(anp_core *core, anp_wait wait, anp_key_name *name, int64_t timeout_ms,
                         anypool_lease *lease, anypool_error *error)
{
    if (timeout_ms == ANYPOOL_DEFAULT) {
        timeout_ms = core->config.acquire_timeout_ms;
    }
    anp_ticket ticket;
    anp_enter(core);
    int64_t deadline = anp_after(core->now, anp_from_ms(timeout_ms));
    queue(core, &ticket, wait, name, anp_this_thread()->id, timeout_ms == 0);
    while (ticket.status == ANP_PENDING) {
        anp_ticket_sleep(core, &ticket, deadline);
        poll_ticket(core, &ticket);
        if (core->now >= deadline) {
            expire(core, &ticket);
        }
    }
    if (ticket.slot) {
        *lease = collect(core, &ticket);
    }
    anp_unlock(core);
    if (ticket.status != ANYPOOL_OK && error) {
        anp_name_holder(&ticket.report, error);
    }
    return (anypool_status)ticket.status;
}
