/* The words in which the pool explains a failure. None of them shows a resource. */
#include <string.h>

#include "core.h"
#include "text.h"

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
        anp_add_cause(error, cause);
    }
}

static void add_holder(anp_report *report, const anp_slot *slot)
{
    report->holder = anp_holder(slot);
    report->lease = anp_lease_id(slot);
    if (report->holder) { /* 0 for the instant in which a lease is changing hands */
        anp_add(&report->error, ", by ");
        report->holder_start = strlen(report->error.message);
        anp_add(&report->error, "thread %llu", (unsigned long long)report->holder);
        report->holder_end = strlen(report->error.message);
    }
}

static void add_count(anypool_error *text, uint32_t count, const char *what)
{
    if (count > 0) {
        anp_add(text, ", %u %s", count, what);
    }
}

static void add_jobs(anypool_error *text, const anp_tally *tally)
{
    add_count(text, tally->count[ANP_CREATING], "creating");
    add_count(text, tally->count[ANP_VALIDATING], "validating");
    add_count(text, tally->count[ANP_DESTROYING] - tally->placeless, "destroying");
    add_count(text, tally->count[ANP_WRITTEN_OFF], "written off");
}

static void add_places(const anp_core *core, anp_report *report)
{
    anypool_error *text = &report->error;
    anp_add(text, "%u of %u in use", core->all.count[ANP_LENT], core->config.max_size);
    if (core->lent.count > core->all.count[ANP_LENT]) {
        anp_add(text, " by %u borrowers", core->lent.count);
    }
    const anp_slot *longest = anp_slot_of(core->lent.first);
    if (longest) {
        anp_add(text, " (longest ");
        anp_add_span(text, core->pool_time - longest->since);
        add_holder(report, longest);
        anp_add(text, ")");
    }
    add_count(text, core->idle.count, "idle");
    add_jobs(text, &core->all);
    add_count(text, core->waiters.count, "waiting");
}

static void add_key(const anp_core *core, anypool_error *text, const anp_key *key)
{
    if (!key || key == core->sole_key) {
        return;
    }
    const uint32_t *count = key->tally.count;
    anp_add(text, "; for this key, %u of %u in use", count[ANP_LENT], anp_key_cap(core));
    add_jobs(text, &key->tally);
    add_count(text, key->waiters.count, "waiting");
}

static void add_own_leases(const anp_core *core, anypool_error *text, uint64_t caller)
{
    uint32_t own = 0;
    for (anp_link *link = core->lent.first; link; link = link->next) {
        own += anp_holder(anp_slot_of(link)) == caller;
    }
    const char *who = anp_has(core, ANP_HAS_TASKS) ? "task" : "thread";
    if (own == 1) {
        anp_add(text, "; this %s already holds one", who);
    } else if (own > 1) {
        anp_add(text, "; this %s already holds %u", who, own);
    }
}

static void add_oldest_call(const anp_core *core, anypool_error *text)
{
    const anp_slot *slot = anp_oldest_job(core);
    if (!slot) {
        return;
    }
    anp_add(text, "; a %s call has been running for ", anp_callback_name(slot));
    anp_add_span(text, core->now - slot->started_at);
    if (core->slow.first && core->config.callback_timeout == ANYPOOL_NEVER) {
        anp_add(text, " (if it is stuck, callback_timeout would free its place)");
    }
}

static const char *what_is_missing(const anp_ticket *ticket)
{
    if (ticket->flushing) {
        return "the event handler has not caught up";
    }
    switch (ticket->wait) {
    case ANP_WAIT_LEASE:
        return "no resource";
    case ANP_WAIT_READY:
        return "min_idle not reached";
    default:
        return "work still pending";
    }
}

void anp_explain_timeout(const anp_core *core, anp_ticket *ticket)
{
    anypool_error *text = &ticket->report.error;
    anp_say(text, "%s%s after ", core->label, what_is_missing(ticket));
    anp_add_span(text, core->now - ticket->since);
    anp_add(text, ": ");
    add_places(core, &ticket->report);
    const anp_key *key = ticket->key;
    add_key(core, text, key);
    add_own_leases(core, text, ticket->caller);
    add_oldest_call(core, text);
    /* Last, because it is the one part that can be too long. */
    if (key && key->backoff.delay) {
        anp_add(text, "; last creation error: ");
        anp_add_cause(text, &key->backoff.error);
    }
}

void anp_explain_rejection(const anp_core *core, anp_ticket *waiter)
{
    anypool_error *text = &waiter->report.error;
    anp_say(text, "%stoo many waiters: %u of %u in use, %u waiting, and max_waiters is %lld",
            core->label, core->all.count[ANP_LENT], core->config.max_size, core->waiters.count,
            (long long)core->config.max_waiters);
    add_key(core, text, waiter->key);
}

void anp_report_leak(anp_core *core, anp_slot *slot, bool dropped)
{
    if (!slot->leak_known) {
        ANP_COUNT(core, slot->key, leaks);
    }
    slot->leak_known = true;
    anp_event *event = anp_emit(core, ANYPOOL_EVENT_LEAK, NULL, "a lease %s for ",
                                dropped ? "was dropped after being held" : "has been held");
    if (event) {
        anp_add_span(&event->report.error, core->pool_time - slot->since);
        add_holder(&event->report, slot);
    }
}

void anp_name_holder(const anp_report *report, anypool_error *named)
{
    char name[16] = "";
    if (report->holder) {
        anp_thread_get_name(report->holder, name);
    }
    const char *message = report->error.message;
    if (name[0]) {
        anp_say(named, "%.*s '%s'%s", (int)report->holder_end, message, name,
                message + report->holder_end);
    } else {
        anp_say(named, "%s", message);
    }
    named->code = report->error.code;
}
