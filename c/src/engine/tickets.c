/* The life of a ticket, whatever it waits for. Every step is taken under the lock, so a grant and a
 * timeout or cancellation cannot both win. */
#include <string.h>

#include "engine.h"

void anp_ticket_time_out(anp_core *core, anp_ticket *ticket)
{
    if (ticket->status != ANP_PENDING) {
        return;
    }
    anp_cache_clear(core); /* a poll that finds a job has not */
    if (ticket->wait == ANP_WAIT_LEASE) {
        anp_waiter_expire(core, ticket);
    } else {
        anp_state_waiter_expire(core, ticket);
    }
    anp_dispatch(core);
}

/* Starts the core if the request implies that, and finds or adds the key. */
static anypool_status prepare(anp_core *core, anp_ticket *ticket, const anp_request *request)
{
    anp_wait wait = request->wait;
    if (wait == ANP_WAIT_LEASE || wait == ANP_WAIT_READY || wait == ANP_WAIT_PASS) {
        anypool_status status = anp_start(core, &ticket->report.error);
        if (status != ANYPOOL_OK) {
            return status;
        }
    }
    ticket->key = core->any_key && wait == ANP_WAIT_LEASE ? core->any_key : core->sole_key;
    return request->key && !core->any_key
               ? anp_admit_key(core, request->key, true, &ticket->key, &ticket->report.error)
               : ANYPOOL_OK;
}

/* How many of this pool's resets the caller is inside. That cannot change while it is in this call,
 * so the search needs no lock. */
static uint32_t count_enclosing_resets(anp_core *core, const anp_request *request)
{
    if (request->wait == ANP_WAIT_LEASE || request->wait == ANP_WAIT_WORK) {
        return 0;
    }
    uint32_t resets = 0;
    /* Acquire: pairs with anp_slot_new. */
    uint32_t left = atomic_load_explicit(&core->head.slots_made, memory_order_acquire);
    while (left > 0) {
        const anp_slot *slot = anp_slot_at(core, --left);
        uint64_t holder = atomic_load_explicit(&slot->head.holder, memory_order_relaxed);
        resets += ((anp_word(slot) & ANP_WORD_RESETTING) && holder == request->caller) ||
                  holder == (request->caller | ANP_CHECKING);
    }
    return resets;
}

void anp_ticket_init(anp_core *core, anp_ticket *ticket, const anp_request *request)
{
    memset(ticket, 0, offsetof(anp_ticket, report));
    ticket->report.holder = 0;
    ticket->wait = request->wait;
    ticket->caller = request->caller;
    ticket->since = core->now;
    ticket->status = ANP_PENDING;
    bool runs_inline = request->runs_inline && request->timeout_ms != 0;
    ticket->inline_callbacks = runs_inline ? core->config.inline_callbacks : 0;
}

void anp_enter_and_queue(anp_core *core, anp_ticket *ticket, const anp_request *request)
{
    uint32_t enclosing_resets = count_enclosing_resets(core, request);
    anp_enter(core);
    anp_ticket_init(core, ticket, request);
    anypool_status status = prepare(core, ticket, request);
    ticket->status = status == ANYPOOL_OK ? ANP_PENDING : (int)status;
    if (status == ANYPOOL_OK && ticket->wait == ANP_WAIT_LEASE) {
        anp_waiter_join(core, ticket, request);
    } else if (status == ANYPOOL_OK && ticket->wait == ANP_WAIT_WORK) {
        anp_worker_join(core, ticket, request->job_kinds);
    } else if (status == ANYPOOL_OK) {
        anp_state_waiter_join(core, ticket, enclosing_resets);
    }
    anp_dispatch(core);
    if (ticket->status != ANP_PENDING || ticket->wait == ANP_WAIT_WORK) {
        return;
    }
    if (request->timeout_ms == 0) {
        anp_ticket_time_out(core, ticket);
    } else if (ticket->wait == ANP_WAIT_LEASE && !anp_waiter_admit(core, ticket)) {
        anp_dispatch(core);
    }
}

void anp_ticket_review(anp_core *core, anp_ticket *ticket)
{
    /* An inbox has only ended tickets. */
    if (ticket->wait == ANP_WAIT_LEASE && !ticket->inbox &&
        anp_take_back_if_resting(core, ticket)) {
        anp_dispatch(core);
    }
    if (anp_ticket_status(ticket) == ANP_PENDING) {
        anp_cache_clear(core);
        anp_dispatch(core);
        if (ticket->wait == ANP_WAIT_LEASE) {
            ticket->waiter.overtaken |= ticket->woken;
        }
    }
    ticket->woken = anp_ticket_status(ticket) != ANP_PENDING;
}

static anp_slot *take_grant(anp_ticket *ticket)
{
    anp_slot *grant = ticket->waiter.grant;
    ticket->waiter.grant = NULL;
    return grant;
}

anypool_lease anp_ticket_hand_out(anp_core *core, anp_ticket *ticket)
{
    anp_slot *grant = take_grant(ticket);
    anp_on_grant_settled(core, ticket, grant, true);
    return anp_hand_out(core, grant);
}

/* The ticket has ended by now, so it is given no further job. */
static void interrupt_job(anp_core *core, anp_ticket *ticket)
{
    anypool_error failure;
    anp_say(&failure, "it was interrupted");
    anp_job_end(core, ticket, &(anp_outcome){.failure = &failure, .interrupted = true});
}

void anp_ticket_give_up(anp_core *core, anp_ticket *ticket)
{
    anp_slot *grant = ticket->wait == ANP_WAIT_LEASE ? take_grant(ticket) : NULL;
    if (ticket->status != ANP_PENDING && !grant && !ticket->job) {
        return;
    }
    anp_cache_clear(core);
    if (grant) {
        ticket->status = ANYPOOL_CLOSED;
        anp_on_grant_settled(core, ticket, grant, false);
        anp_grant_take_back(core, grant);
    } else if (ticket->wait == ANP_WAIT_WORK) {
        anp_worker_leave(core, ticket, ANYPOOL_CLOSED);
    } else if (ticket->wait == ANP_WAIT_DESTROY) {
        anp_ticket_end(core, ticket, ANYPOOL_OK);
    } else if (ticket->wait != ANP_WAIT_LEASE) {
        anp_state_waiter_fail(core, ticket, ANYPOOL_CLOSED, NULL);
    } else if (ticket->status == ANP_PENDING) {
        anp_waiter_fail(core, ticket, ANYPOOL_CLOSED, NULL);
    }
    if (ticket->job && ticket->job_taken) {
        interrupt_job(core, ticket);
    } else if (ticket->job) {
        anp_give_job_to_workers(core, ticket);
    }
    anp_dispatch(core);
}

static int unlock_with_status(anp_core *core, const anp_ticket *ticket)
{
    int status = anp_ticket_status(ticket);
    anp_unlock(core);
    return status;
}

int anp_ticket_queue(anp_core *core, anp_ticket *ticket, const anp_request *request)
{
    anp_enter_and_queue(core, ticket, request);
    return unlock_with_status(core, ticket);
}

int anp_ticket_post(anp_core *core, anp_ticket *ticket, const anp_request *request,
                    anp_wakeups *inbox, void *waker)
{
    anp_enter_and_queue(core, ticket, request);
    ticket->inbox = inbox;
    ticket->waker = waker;
    ticket->woken = false;
    if (ticket->status != ANP_PENDING) {
        anp_ticket_wake(core, ticket);
    } else if (request->timeout_ms != ANYPOOL_NEVER) {
        anp_waiter_set_deadline(core, ticket,
                                anp_after(core->now, anp_from_ms(request->timeout_ms)));
    }
    return unlock_with_status(core, ticket);
}

void anp_ticket_post_refusal(anp_core *core, anp_ticket *ticket, const anypool_error *reason,
                             anp_wakeups *inbox, void *waker)
{
    anp_lock(core);
    anp_ticket_init(core, ticket, &(anp_request){.wait = ANP_WAIT_LEASE});
    ticket->report.error = *reason;
    ticket->inbox = inbox;
    ticket->waker = waker;
    anp_ticket_end(core, ticket, ANYPOOL_INVALID_ARGUMENT);
    anp_unlock(core);
}

int anp_ticket_poll(anp_core *core, anp_ticket *ticket)
{
    anp_lock(core);
    anp_ticket_review(core, ticket);
    return unlock_with_status(core, ticket);
}

int anp_ticket_expire(anp_core *core, anp_ticket *ticket)
{
    anp_lock(core);
    anp_ticket_review(core, ticket);
    anp_ticket_time_out(core, ticket);
    return unlock_with_status(core, ticket);
}

anypool_lease anp_ticket_collect(anp_core *core, anp_ticket *ticket)
{
    anp_lock(core);
    anypool_lease lease = anp_ticket_hand_out(core, ticket);
    anp_unlock(core);
    return lease;
}

void anp_ticket_cancel(anp_core *core, anp_ticket *ticket)
{
    anp_lock(core);
    anp_ticket_give_up(core, ticket);
    anp_unlock(core);
}

const anp_report *anp_ticket_report(const anp_ticket *ticket)
{
    return &ticket->report;
}
