/* Tickets that wait for a state of the whole pool, such as ready, done with a pass, or closed. */
#include "core.h"

/* The callbacks that are themselves waiting here. A waiter that is inside any callback waits for
 * none of these. Otherwise two callbacks that both called close would wait for each other. */
typedef struct blocked_callbacks {
    uint32_t jobs, awaited_jobs, written_off, resets;
    bool event_handler;
} blocked_callbacks;

/* There may be several, since an inline job can run inside another callback. */
static void add_jobs_run_by(const anp_core *core, uint64_t caller, blocked_callbacks *total)
{
    const anp_list *lists[] = {&core->running, &core->slow, &core->written_off};
    for (size_t i = 0; i < sizeof lists / sizeof lists[0]; i++) {
        for (anp_link *link = lists[i]->first; link; link = link->next) {
            const anp_slot *job = anp_slot_of(link);
            if (anp_holder(job) == caller) {
                total->jobs += job->state != ANP_WRITTEN_OFF;
                total->written_off += job->state == ANP_WRITTEN_OFF;
                total->awaited_jobs += job->awaited;
            }
        }
    }
}

/* A reset runs on the thread that releases, so a caller can be inside resets and jobs at once. */
static void find_enclosing_callbacks(anp_core *core, anp_ticket *ticket, uint32_t resets)
{
    anp_state_waiter *waiter = &ticket->state_waiter;
    blocked_callbacks own = {0};
    add_jobs_run_by(core, ticket->caller, &own);
    waiter->in_job = own.jobs + own.written_off > 0;
    waiter->enclosing_resets = resets;
    const anp_ticket *delivering = core->events.delivering;
    waiter->in_event_handler = delivering && delivering->caller == ticket->caller;
}

static void await_pending_work(anp_core *core)
{
    core->queued_to_await = core->queued.count;
    core->destroys_to_await = core->queued_destroys.count;
    anp_list *lists[] = {&core->running, &core->slow};
    for (size_t i = 0; i < sizeof lists / sizeof lists[0]; i++) {
        for (anp_link *link = lists[i]->first; link; link = link->next) {
            anp_slot_await(core, anp_slot_of(link));
        }
    }
    /* An evict call promises to try the refill, and should not have to sit out a pause for that. */
    core->refills_to_await =
        core->config.min_idle + core->floors.places + anp_feature_creates(core);
    if (core->sole_key && anp_needs_refill(core, core->sole_key)) {
        anp_backoff_skip_pause(core->sole_key);
    }
}

void anp_state_waiter_join(anp_core *core, anp_ticket *ticket, uint32_t enclosing_resets)
{
    anp_ticket_move(ticket, &core->state_waiters);
    if (ticket->wait == ANP_WAIT_DUE_PASS && !anp_pass_begin_if_due(core)) {
        anp_ticket_end(core, ticket, ANYPOOL_OK);
        return;
    }
    if (ticket->wait == ANP_WAIT_PASS) {
        anp_pass_begin(core);
    }
    if (ticket->wait == ANP_WAIT_PASS || ticket->wait == ANP_WAIT_DUE_PASS) {
        await_pending_work(core);
    }
    if (ticket->wait != ANP_WAIT_READY) {
        find_enclosing_callbacks(core, ticket, enclosing_resets);
    }
}

void anp_state_waiter_fail(anp_core *core, anp_ticket *ticket, anypool_status status,
                           const anypool_error *cause)
{
    anp_ticket_end(core, ticket, status);
    anp_explain_failure(core, status, cause, &ticket->report.error);
}

void anp_state_waiters_fail(anp_core *core, anp_wait wait, anypool_status status,
                            const anypool_error *cause)
{
    anp_link *next;
    for (anp_link *link = core->state_waiters.first; link; link = next) {
        next = link->next;
        if (anp_ticket_of(link)->wait == wait) {
            anp_state_waiter_fail(core, anp_ticket_of(link), status, cause);
        }
    }
}

static blocked_callbacks count_blocked_callbacks(const anp_core *core)
{
    blocked_callbacks total = {0};
    for (anp_link *link = core->state_waiters.first; link; link = link->next) {
        const anp_state_waiter *waiter = &anp_ticket_of(link)->state_waiter;
        total.event_handler |= waiter->in_event_handler;
        total.resets += waiter->enclosing_resets;
        if (waiter->in_job) {
            add_jobs_run_by(core, anp_ticket_of(link)->caller, &total);
        }
    }
    return total;
}

static bool work_is_done(const anp_core *core, anp_wait wait, blocked_callbacks except)
{
    if (wait == ANP_WAIT_CLOSED || wait == ANP_WAIT_DRAINED) {
        return !core->idle.first && anp_jobs_left(core) <= except.jobs &&
               (wait == ANP_WAIT_DRAINED || (core->lent.count <= except.resets &&
                                             core->written_off.count <= except.written_off));
    }
    bool queued = (core->queued_to_await && core->queued.first) ||
                  (core->destroys_to_await && core->queued_destroys.first);
    return !anp_pass_is_running(core) && !queued && core->awaited <= except.awaited_jobs &&
           !(anp_awaits_admission(core) && core->refills_to_await > 0);
}

static bool resources_remain(const anp_core *core)
{
    return !work_is_done(core, ANP_WAIT_CLOSED, (blocked_callbacks){0});
}

void anp_state_waiter_expire(anp_core *core, anp_ticket *ticket)
{
    /* A slow event handler delays close, but does not make it fail. */
    if (ticket->wait == ANP_WAIT_CLOSED && !resources_remain(core)) {
        anp_ticket_end(core, ticket, ANYPOOL_OK);
        return;
    }
    anp_ticket_end(core, ticket, ANYPOOL_TIMEOUT);
    anp_explain_timeout(core, ticket);
}

/* A key that cannot be filled, and whose callers fail fast. */
static const anp_key *hopeless_key(const anp_core *core)
{
    anp_link *link = core->sole_key || core->demand.floor_missing ? core->failing.first : NULL;
    for (int left = ANP_BATCH; link && left > 0; left--, link = link->next) {
        const anp_key *key = ANP_CONTAINER(link, anp_key, failing_link);
        if ((core->sole_key || key->demand.floor_missing) && anp_fails_fast(core, key) &&
            anp_needs_refill(core, key)) {
            return key;
        }
    }
    return NULL;
}

static void review_ready(anp_core *core, anp_ticket *ticket)
{
    const anp_key *key = hopeless_key(core);
    anypool_error reason;
    anypool_status status = anp_reason_not_to_wait(core, NULL, &reason);
    if (anp_is_ready(core, core->demand.floor_missing == 0)) {
        anp_ticket_end(core, ticket, ANYPOOL_OK);
    } else if (key) {
        anp_state_waiter_fail(core, ticket, ANYPOOL_CREATE_FAILED, anp_create_error(key));
    } else if (status != ANYPOOL_OK) {
        anp_state_waiter_fail(core, ticket, status, &reason);
    }
}

/* Waits first for the work, and then for the events that had been emitted by then. */
static void review_work(anp_core *core, anp_ticket *ticket, blocked_callbacks blocked)
{
    anp_state_waiter *waiter = &ticket->state_waiter;
    bool reentrant = waiter->in_job || waiter->enclosing_resets || waiter->in_event_handler;
    blocked_callbacks except = reentrant ? blocked : (blocked_callbacks){0};
    bool closing = ticket->wait == ANP_WAIT_CLOSED;
    bool done = work_is_done(core, ticket->wait, except);
    if (done && !waiter->flushing) {
        waiter->flushing = true;
        waiter->flush_to = core->events.emitted;
    } else if (!done && closing) {
        /* A callback that was itself waiting may have returned, with a resource to destroy. */
        waiter->flushing = false;
    }
    bool flushed = (except.event_handler || core->events.delivered >= waiter->flush_to) &&
                   !(core->closed && anp_features_delay_close(core));
    /* Until a new worker has joined, the core cannot finish, nor can its host join its threads. */
    if (!waiter->flushing || !flushed || (closing && anp_is_spawning(core))) {
        return;
    }
    if (closing && resources_remain(core)) {
        anp_state_waiter_expire(core, ticket);
    } else {
        anp_ticket_end(core, ticket, ANYPOOL_OK);
    }
}

static void review(anp_core *core, anp_ticket *ticket, blocked_callbacks blocked)
{
    if (ticket->wait == ANP_WAIT_READY) {
        review_ready(core, ticket);
    } else if (ticket->wait != ANP_WAIT_SPAWNED && ticket->wait != ANP_WAIT_FINISHED) {
        review_work(core, ticket, blocked);
    } else if (ticket->wait == ANP_WAIT_SPAWNED ? !anp_is_spawning(core) : core->finished) {
        anp_ticket_end(core, ticket, ANYPOOL_OK);
    }
}

void anp_state_waiters_review(anp_core *core)
{
    blocked_callbacks blocked = count_blocked_callbacks(core);
    anp_link *next;
    for (anp_link *link = core->state_waiters.first; link; link = next) {
        next = link->next;
        review(core, anp_ticket_of(link), blocked);
    }
}
