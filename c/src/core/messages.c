/* The messages that explain a failure. No message shows a resource. */
#include <string.h>

#include "core.h"

/* How many leases at each end of the list a timeout looks through for the caller's own. */
#define LEASES_SEARCHED 32U

const char *anp_callback_name(const anp_slot *slot)
{
    static const char *const names[] = {
        [ANP_JOB_RESET] = "reset",
        [ANP_JOB_CREATE] = "create",
        [ANP_JOB_VALIDATE] = "validate",
        [ANP_JOB_DESTROY] = "destroy",
    };
    return names[slot->job];
}

void anp_explain_failure(const anp_core *core, anypool_status status, const anypool_error *cause,
                         anypool_error *error)
{
    if (!error) {
        return;
    }
    anp_say(error, "%s", core->label);
    if (status == ANYPOOL_CLOSED) {
        anp_add(error, "it is closed");
    } else {
        anp_add(error, "%s", status == ANYPOOL_CREATE_FAILED ? "create failed: " : "");
        anp_add_failure(error, cause);
    }
}

anypool_status anp_explain_shortage(const anp_core *core, const char *what, int number,
                                    anypool_error *error)
{
    anp_say(error, "%scannot %s: %s", core->label, what, anp_errno_text(number));
    return ANYPOOL_NO_MEMORY;
}

void anp_mention_holder(anp_report *report, const anp_slot *lease)
{
    report->holder = anp_holder(lease);
    report->lease = anp_lease_id(lease);
    if (report->holder) { /* 0 for the instant in which a lease begins or ends */
        anp_add(&report->error, ", by ");
        report->holder_start = strlen(report->error.message);
        anp_add(&report->error, "thread %llu", (unsigned long long)report->holder);
        report->holder_end = strlen(report->error.message);
    }
}

void anp_add_rest_left(const anp_core *core, const anp_key *key, anypool_error *text)
{
    if (key->rests_until == ANYPOOL_NEVER) {
        anp_add(text, "only after invalidate or refresh");
    } else {
        anp_add(text, "in ");
        anp_add_span(text, anp_max(key->rests_until - core->pool_time, 0));
    }
}

static void add_count(anypool_error *text, uint32_t count, const char *what)
{
    if (count > 0) {
        anp_add(text, ", %u %s", count, what);
    }
}

static void add_jobs(anypool_error *text, const anp_counts *counts)
{
    add_count(text, counts->states[ANP_CREATING], "creating");
    add_count(text, counts->states[ANP_VALIDATING], "validating");
    add_count(text, anp_destroying(counts), "destroying");
    add_count(text, counts->states[ANP_WRITTEN_OFF], "written off");
}

static void add_places(const anp_core *core, anp_report *report)
{
    anypool_error *text = &report->error;
    anp_add(text, "%u ", core->counts.states[ANP_LENT]);
    if (!core->any_key || core->config.max_size < ANP_MAX_SIZE) {
        anp_add(text, "of %u ", core->config.max_size);
    }
    anp_add(text, "in use");
    if (core->lent.count > core->counts.states[ANP_LENT]) {
        anp_add(text, " by %u borrowers", core->lent.count);
    }
    const anp_slot *longest = anp_slot_of(core->lent.first);
    if (longest) {
        anp_add(text, " (longest ");
        anp_add_span(text, core->pool_time - longest->since);
        anp_mention_holder(report, longest);
        anp_add(text, ")");
    }
    add_count(text, core->idle.count, "idle");
    add_jobs(text, &core->counts);
    add_count(text, core->waiters.count, "waiting");
}

static void add_key(const anp_core *core, anypool_error *text, const anp_key *key)
{
    if (!key || key == core->sole_key || key == core->any_key) {
        return;
    }
    anp_add(text, "; for this key, %u of %u in use", key->counts.states[ANP_LENT],
            anp_key_cap(core, key));
    add_jobs(text, &key->counts);
    add_count(text, anp_waiting_for(key), "waiting");
    anp_explain_room_of(core, key, text);
    if (anp_is_resting(key)) {
        anp_add(text, "; it is resting, and returns ");
        anp_add_rest_left(core, key, text);
    }
}

static void add_own_leases(const anp_core *core, anypool_error *text, uint64_t caller)
{
    uint32_t own = 0;
    uint32_t left = (uint32_t)anp_min(core->lent.count, 2 * (int64_t)LEASES_SEARCHED);
    const char *at_least = left < core->lent.count ? "at least " : "";
    for (anp_link *link = core->lent.first; left > LEASES_SEARCHED; link = link->next, left--) {
        own += anp_holder(anp_slot_of(link)) == caller;
    }
    for (anp_link *link = core->lent.last; left > 0; link = link->prev, left--) {
        own += anp_holder(anp_slot_of(link)) == caller;
    }
    const char *who = anp_has(core, ANP_HAS_TASKS) ? "task" : "thread";
    if (own == 1) {
        anp_add(text, "; this %s already holds %sone", who, at_least);
    } else if (own > 1) {
        anp_add(text, "; this %s already holds %s%u", who, at_least, own);
    }
}

static void add_oldest_call(const anp_core *core, anypool_error *text)
{
    const anp_slot *slot = anp_oldest_call(core);
    if (!slot || (slot->call_timed && anp_call_in(slot) != slot->job)) {
        return;
    }
    anp_add(text, "; a %s call has been running for ", anp_callback_name(slot));
    anp_add_span(text, core->now - slot->started_at);
    if (core->slow.first && core->config.callback_timeout == ANYPOOL_NEVER) {
        anp_add(text, " (if it is stuck, callback_timeout would free its place)");
    }
}

static const char *what_is_missing(const anp_core *core, const anp_ticket *ticket)
{
    switch (ticket->wait) {
    case ANP_WAIT_LEASE:
        return "no resource";
    case ANP_WAIT_READY:
        return core->demand.floor_missing ? "min_idle not reached" : "spares not ready";
    default:
        return ticket->state_waiter.flushing ? "the event handler has not caught up"
                                             : "work still pending";
    }
}

void anp_explain_timeout(const anp_core *core, anp_ticket *ticket)
{
    anypool_error *text = &ticket->report.error;
    anp_say(text, "%s%s after ", core->label, what_is_missing(core, ticket));
    anp_add_span(text, core->now - ticket->since);
    anp_add(text, ": ");
    add_places(core, &ticket->report);
    const anp_key *key = ticket->key;
    add_key(core, text, key);
    add_own_leases(core, text, ticket->caller);
    add_oldest_call(core, text);
    anp_explain_feature_wait(core, ticket, text);
    if (key ? key == core->any_key : core->demand.floor_missing > 0) {
        key = ANP_CONTAINER(core->failing.first, anp_key, failing_link);
    }
    if (key && key->refills.delay) {
        anp_add(text, "; new resources keep failing their first check");
    }
    /* Last, because it is the one part that can be too long. */
    if (key && key->backoff.delay) {
        anp_add(text, "; last creation error: ");
        anp_add_failure(text, anp_create_error(key));
    }
}

void anp_explain_rejection(const anp_core *core, anp_ticket *waiter)
{
    anypool_error *text = &waiter->report.error;
    anp_say(text, "%stoo many waiters: %u of %u in use, %u waiting, and max_waiters is %lld",
            core->label, core->counts.states[ANP_LENT], core->config.max_size, core->waiters.count,
            (long long)core->config.max_waiters);
    add_key(core, text, waiter->key);
    anp_explain_feature_wait(core, waiter, text);
}
