/* What happens to a callback as it goes on running.
 *
 * After a second any job is *slow*. A create that takes far longer than usual is *overdue*, and its
 * waiter gets another. A number for callback_timeout writes off any call. The automatic setting
 * writes off only a check on a worker, since a create or a destroy may rightly take minutes, and
 * reports any other call as *stuck*.
 *
 * A reset, and the check of a cached lease, begin with no lock and read no clock. So while
 * leases are out the evictor searches for those calls, and times each from when it first sees it.
 */
#include "core.h"

#define BETWEEN_SEARCH_BATCHES (10 * ANP_MILLISECOND)

static void make_slow(anp_core *core, anp_slot *slot)
{
    anp_slot_move(core, slot, (anp_state)slot->state, &core->slow);
    anp_review_slow_jobs_soon(core);
    if (slot->state == ANP_VALIDATING) {
        anp_doubt_the_others(core, slot);
    }
}

/* This and the next two return when to look at the call again. */
static int64_t report_if_stuck(anp_core *core, anp_slot *call)
{
    if (call->stuck_reported || !core->config.auto_callback_timeout) {
        return ANYPOOL_NEVER;
    }
    if (core->now < anp_stuck_at(core, call)) {
        return anp_stuck_at(core, call);
    }
    call->stuck_reported = true;
    anp_event *event = anp_emit(core, ANYPOOL_EVENT_CALLBACK_STUCK, call->key, NULL,
                                "a %s call has been running for ", anp_callback_name(call));
    if (event) {
        anp_add_span(&event->report.error, core->now - call->started_at);
        anp_add(&event->report.error, ", and keeps its place: give it a timeout of its own, or set "
                                      "callback_timeout to a number");
    }
    return ANYPOOL_NEVER;
}

static int64_t release_waiter_if_overdue(anp_core *core, anp_slot *create)
{
    int64_t overdue_at = create->waiter ? anp_overdue_at(create) : ANYPOOL_NEVER;
    if (core->now < overdue_at || !anp_may_create_again(core, create->key)) {
        return overdue_at;
    }
    anp_slot_unassign(core, create);
    return ANYPOOL_NEVER;
}

static int64_t review_job(anp_core *core, anp_slot *slot)
{
    int64_t next = ANYPOOL_NEVER;
    if (slot->state == ANP_CREATING) {
        next = release_waiter_if_overdue(core, slot);
    } else if (slot->state == ANP_VALIDATING && !slot->on_caller &&
               core->config.auto_callback_timeout) {
        next = slot->started_at + anp_check_limit(core);
        if (core->now >= next && anp_may_write_off(core, slot)) {
            anp_write_off(core, slot, anp_check_limit(core));
            return ANYPOOL_NEVER;
        }
    }
    return anp_min(next, report_if_stuck(core, slot));
}

static void review_slow_jobs(anp_core *core, anp_timer *timer)
{
    int64_t review_at = ANYPOOL_NEVER;
    anp_link *next;
    for (anp_link *link = core->slow.first; link; link = next) {
        next = link->next;
        review_at = anp_min(review_at, review_job(core, anp_slot_of(link)));
    }
    anp_timer_set(core, timer, anp_max(review_at, core->now + ANP_BETWEEN_REVIEWS));
}

static void review_lease(anp_core *core, anp_slot *lease)
{
    anp_job_kind kind = anp_call_in(lease);
    if (lease->call_timed && lease->job == kind) {
        report_if_stuck(core, lease);
        return;
    }
    anp_stop_timing_lease(core, lease);
    if (kind != ANP_JOB_NONE) {
        anp_time_lease_call(core, lease, kind);
    }
}

/* The search goes by index, since leases end between its batches. */
static void search_leases(anp_core *core, anp_timer *timer)
{
    anp_call_watch *watch = &core->watch;
    uint32_t count = atomic_load_explicit(&core->head.slots_made, memory_order_relaxed);
    for (int left = ANP_BATCH; left > 0 && watch->search_from < count; left--) {
        anp_slot *slot = anp_slot_at(core, watch->search_from++);
        if (slot->list == &core->lent) {
            review_lease(core, slot);
        }
    }
    bool finished = watch->search_from == count;
    int64_t pause = finished ? ANP_SLOW_AFTER : BETWEEN_SEARCH_BATCHES;
    anp_timer_set(core, timer, core->lent.first ? core->now + pause : ANYPOOL_NEVER);
    watch->search_from = finished ? 0 : watch->search_from;
}

static void age_a_call(anp_core *core, anp_timer *timer)
{
    (void)timer;
    if (core->now >= anp_next_slow_at(core)) {
        make_slow(core, anp_slot_of(core->running.first));
    } else if (core->now >= anp_next_write_off_at(core)) {
        anp_write_off(core, anp_oldest_call(core), core->config.callback_timeout);
    }
    anp_watch_calls(core);
}

void anp_calls_init(anp_core *core)
{
    core->watch.ageing.fire = age_a_call;
    core->watch.review.fire = review_slow_jobs;
    core->watch.search.fire = search_leases;
}
