/* The queue of callers who wait for a lease. Each is also in its own key's queue. */
#include "core.h"

/* How long the oldest waiter may let other callers take what was returned. Handing a resource to a
 * sleeping thread costs two context switches, and without this slack a busy pool would pay that at
 * every lease. Waking a task costs no switch, so a task never yields. */
#define YIELD_FOR ANP_MILLISECOND

/* The waiters with no key count against max_waiters as those of a full key do. */
static void count_waiters_without_key(anp_core *core)
{
    anp_key *any = core->any_key;
    if (any) {
        core->demand.waiters_without_room += any->waiters.count - any->demand.waiters_without_room;
        any->demand.waiters_without_room = any->waiters.count;
    }
}

void anp_waiter_move(anp_core *core, anp_ticket *ticket, anp_key *key)
{
    anp_entry *turn = &ticket->waiter.turn;
    if (ticket->waiter.creation) {
        anp_slot_unassign(core, ticket->waiter.creation);
    }
    anp_sorted_remove(&ticket->key->waiters, turn);
    anp_key_touch(core, ticket->key);
    ticket->key = key;
    anp_sorted_insert(&key->waiters, turn, turn->order);
    anp_key_touch(core, key);
    count_waiters_without_key(core);
}

static void end_wait(anp_core *core, anp_ticket *ticket, anypool_status status)
{
    anp_waiter *waiter = &ticket->waiter;
    if (ticket->job && !ticket->job_taken) {
        anp_give_job_to_workers(core, ticket);
    }
    if (!ticket->job) {
        anp_sorted_remove(&ticket->key->waiters, &waiter->turn);
    }
    anp_timer_set(core, &waiter->deadline, ANYPOOL_NEVER);
    anp_key_touch(core, ticket->key);
    count_waiters_without_key(core);
    if (waiter->creation) {
        anp_slot_unassign(core, waiter->creation);
    }
    anp_on_wait_end(core, ticket, status);
    if (waiter->counted) {
        anp_count_wait(core, ticket->key, core->now - ticket->since);
    }
    anp_ticket_end(core, ticket, status);
}

void anp_waiter_fail(anp_core *core, anp_ticket *ticket, anypool_status status,
                     const anypool_error *cause)
{
    end_wait(core, ticket, status);
    anp_explain_failure(core, status, cause, &ticket->report.error);
}

/* Lends the slot to its key's first waiter. If memory is short, fails that waiter instead. */
bool anp_waiter_grant(anp_core *core, anp_slot *slot)
{
    anp_ticket *ticket = anp_first_waiter(slot->key);
    ticket->waiter.grant = anp_lend(core, slot, ticket->caller);
    if (!ticket->waiter.grant) {
        anp_waiter_fail(core, ticket, ANYPOOL_NO_MEMORY, &anp_out_of_memory);
        return false;
    }
    if (!anp_on_granted(core, ticket)) {
        end_wait(core, ticket, ANYPOOL_OK);
    }
    return true;
}

void anp_waiter_enter_queue(anp_core *core, anp_ticket *ticket, int64_t turn)
{
    anp_key *key = ticket->key;
    anp_slot *ready = key->waiters.first ? NULL : anp_ready_slot(core, key);
    anp_ticket_move(ticket, &core->waiters);
    anp_sorted_insert(&key->waiters, &ticket->waiter.turn, turn);
    anp_key_touch(core, key);
    count_waiters_without_key(core);
    if (ready) {
        anp_waiter_grant(core, ready);
    } else if (anp_rest_outlasts(core, key, ticket)) {
        anp_waiter_expire(core, ticket);
    } else {
        anp_on_wait_begin(core, ticket);
    }
}

void anp_waiter_join(anp_core *core, anp_ticket *ticket, const anp_request *request)
{
    int64_t timeout_ms =
        request->timeout_ms < 0 ? core->config.acquire_timeout_ms : request->timeout_ms;
    ticket->waiter.gives_up_at = anp_after(core->now, anp_from_ms(timeout_ms));
    ticket->waiter.item.choice = request->choice;
    int64_t head_start_ms = anp_max(anp_min(request->head_start_ms, ANP_LONGEST_HEAD_START_MS),
                                    -ANP_LONGEST_HEAD_START_MS);
    core->last_arrival = anp_max(core->last_arrival + 1, core->now);
    anp_waiter_enter_queue(core, ticket, core->last_arrival - (head_start_ms * ANP_MILLISECOND));
}

/* For a new waiter that a dispatch has not served. */
bool anp_waiter_admit(anp_core *core, anp_ticket *ticket)
{
    if (!ticket->job && anp_queue_overflows(core, ticket->key) &&
        !anp_rechecks_may_serve(core, ticket->key) &&
        !anp_waiters_are_being_admitted(core, ticket->key)) {
        ANP_COUNT(core, ticket->key, rejected);
        end_wait(core, ticket, ANYPOOL_TOO_MANY_WAITERS);
        anp_explain_rejection(core, ticket);
        return false;
    }
    ticket->waiter.counted = true;
    return true;
}

void anp_waiter_expire(anp_core *core, anp_ticket *ticket)
{
    if (ticket->job) {
        anp_give_job_to_workers(core, ticket);
    }
    /* The waiter may have been waiting for the check of the preferred resource. Now any will do. */
    anp_slot *ready;
    while (ticket->status == ANP_PENDING &&
           (ready = anp_any_ready_slot(core, ticket->key)) != NULL) {
        anp_waiter_grant(core, ready);
    }
    if (ticket->status != ANP_PENDING) {
        return;
    }
    anp_key *key = ticket->key;
    end_wait(core, ticket, ANYPOOL_TIMEOUT);
    anp_explain_timeout(core, ticket);
    ANP_COUNT(core, key, timeouts);
    anp_emit_report(core, ANYPOOL_EVENT_TIMEOUT, key,
                    key->backoff.delay ? anp_create_error(key) : NULL, &ticket->report);
}

static void time_out(anp_core *core, anp_timer *timer)
{
    anp_waiter_expire(core, ANP_CONTAINER(timer, anp_ticket, waiter.deadline));
}

void anp_waiter_set_deadline(anp_core *core, anp_ticket *ticket, int64_t deadline)
{
    ticket->waiter.deadline.fire = time_out;
    anp_timer_set(core, &ticket->waiter.deadline, deadline);
}

/* Whether a returned resource may be cached although somebody waits. If so, the oldest waiter is
 * woken. Its poll clears the cache and dispatches, so the cache never hides a resource from the
 * queue. A waiter whose check is under way would not take an idle resource, so it does not yield.
 * Nor does one that might be slow to poll: one with an inline job, or on an event loop. */
bool anp_waiter_yields(anp_core *core)
{
    anp_ticket *oldest = anp_ticket_of(core->waiters.first);
    if (anp_has(core, ANP_HAS_TASKS) || oldest->inbox || oldest->job || oldest->waiter.overtaken ||
        core->now - oldest->since >= YIELD_FOR || core->counts.roles[ANP_ROLE_CHECK] > 0) {
        return false;
    }
    anp_ticket_wake(core, oldest);
    return true;
}
