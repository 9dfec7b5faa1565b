/* Tickets that wait for a state of the whole pool: ready, done with a pass, or closed. */
#include "core.h"

static anp_slot *job_run_by(const anp_list *jobs, uint64_t caller)
{
    anp_link *link = jobs->first;
    while (link && anp_holder(anp_slot_of(link)) != caller) {
        link = link->next;
    }
    return anp_slot_of(link);
}

/* A call made from inside a callback must not wait for that callback. A reset runs in its caller,
 * so it may be inside another callback in turn. */
static void note_reentry(anp_core *core, anp_ticket *watcher)
{
    anp_slot *job = job_run_by(&core->running, watcher->caller);
    watcher->slot = job ? job : job_run_by(&core->slow, watcher->caller);
    for (anp_link *link = core->lent.first; link; link = link->next) {
        const anp_slot *lease = anp_slot_of(link);
        uint64_t word = atomic_load_explicit(&lease->word, memory_order_relaxed);
        watcher->resets += (word & ANP_WORD_RESETTING) && anp_holder(lease) == watcher->caller;
    }
    watcher->in_handler = core->events.courier && core->events.courier->caller == watcher->caller;
}

static void await_every_job(anp_core *core)
{
    anp_list *lists[] = {&core->queued, &core->doomed, &core->running, &core->slow};
    for (size_t i = 0; i < sizeof lists / sizeof lists[0]; i++) {
        for (anp_link *link = lists[i]->first; link; link = link->next) {
            anp_slot_await(core, anp_slot_of(link));
        }
    }
}

void anp_watcher_join(anp_core *core, anp_ticket *watcher)
{
    anp_ticket_move(watcher, &core->watchers);
    if (watcher->wait == ANP_WAIT_DUE_PASS && !anp_pass_begin_if_due(core)) {
        anp_ticket_end(core, watcher, ANYPOOL_OK);
        return;
    }
    if (watcher->wait == ANP_WAIT_PASS) {
        anp_pass_begin(core);
    }
    if (watcher->wait == ANP_WAIT_PASS || watcher->wait == ANP_WAIT_DUE_PASS) {
        await_every_job(core);
        core->refills_to_await = core->config.min_idle;
        anp_backoff_cut_short(core);
    }
    if (watcher->wait != ANP_WAIT_READY) {
        note_reentry(core, watcher);
    }
    anp_dispatch(core);
}

/* What callbacks hold while they themselves wait here. One of them waits for none of it, or two
 * that both called close would wait for each other. */
typedef struct excused {
    uint32_t jobs, awaited, leases;
    bool handler;
} excused;

static excused count_excused(const anp_core *core)
{
    excused total = {0};
    for (anp_link *link = core->watchers.first; link; link = link->next) {
        const anp_ticket *watcher = anp_ticket_of(link);
        const anp_slot *slot = watcher->slot;
        total.handler |= watcher->in_handler;
        total.leases += watcher->resets;
        if (slot && slot->state != ANP_WRITTEN_OFF) {
            total.jobs++;
            total.awaited += slot->awaited;
        }
    }
    return total;
}

static bool work_is_done(const anp_core *core, anp_wait wait, excused except)
{
    switch (wait) {
    case ANP_WAIT_CLOSED:
        return anp_jobs_left(core) <= except.jobs && core->lent.count <= except.leases;
    case ANP_WAIT_DRAINED:
        return anp_jobs_left(core) <= except.jobs;
    default:
        return !core->pass_cursor && core->awaited <= except.awaited;
    }
}

static bool something_is_left(const anp_core *core, const anp_ticket *watcher)
{
    return watcher->wait == ANP_WAIT_CLOSED && !work_is_done(core, watcher->wait, (excused){0});
}

static void review_ready(anp_core *core, anp_ticket *watcher)
{
    if (anp_existing(&core->all) >= core->config.min_idle) {
        anp_ticket_end(core, watcher, ANYPOOL_OK);
    } else if (anp_fails_fast(core, watcher->key) && anp_held(&core->all) < core->config.min_idle) {
        anp_ticket_fail(core, watcher, ANYPOOL_CREATE_FAILED, &watcher->key->backoff.error);
    }
}

/* First the work, and then the events that were emitted by the time that it was done. */
static void review_work(anp_core *core, anp_ticket *watcher, excused except)
{
    bool done = work_is_done(core, watcher->wait, except);
    if (done && !watcher->flushing) {
        watcher->flushing = true;
        watcher->flush_to = core->events.emitted;
    } else if (!done && watcher->wait == ANP_WAIT_CLOSED) {
        /* A written-off call may have come back since, with a resource to destroy. */
        watcher->flushing = false;
    }
    bool flushed = except.handler || core->events.delivered >= watcher->flush_to;
    /* Until a new worker has reported the core cannot finish, nor its host join its threads. */
    bool hiring = watcher->wait == ANP_WAIT_CLOSED && core->crew.hiring == ANP_HIRE_UNDER_WAY;
    if (watcher->flushing && flushed && !hiring) {
        if (something_is_left(core, watcher)) {
            anp_watcher_expire(core, watcher);
        } else {
            anp_ticket_end(core, watcher, ANYPOOL_OK);
        }
    }
}

void anp_watchers_review(anp_core *core)
{
    excused in_callbacks = count_excused(core);
    anp_link *next;
    for (anp_link *link = core->watchers.first; link; link = next) {
        next = link->next;
        anp_ticket *watcher = anp_ticket_of(link);
        if (watcher->wait == ANP_WAIT_READY) {
            review_ready(core, watcher);
        } else {
            bool reentrant = watcher->slot || watcher->resets || watcher->in_handler;
            review_work(core, watcher, reentrant ? in_callbacks : (excused){0});
        }
    }
}

void anp_watcher_expire(anp_core *core, anp_ticket *watcher)
{
    /* A slow event handler delays close, but it is not a resource left over. */
    if (watcher->wait == ANP_WAIT_CLOSED && !something_is_left(core, watcher)) {
        anp_ticket_end(core, watcher, ANYPOOL_OK);
        return;
    }
    anp_ticket_end(core, watcher, ANYPOOL_TIMEOUT);
    anp_explain_timeout(core, watcher);
}

void anp_watchers_fail(anp_core *core, anp_wait wait, anypool_status status,
                       const anypool_error *cause)
{
    anp_link *next;
    for (anp_link *link = core->watchers.first; link; link = next) {
        next = link->next;
        if (anp_ticket_of(link)->wait == wait) {
            anp_ticket_fail(core, anp_ticket_of(link), status, cause);
        }
    }
}
