/* The step that follows every change: serve the oldest waiter, or else start a job for it. It looks
 * only at the present state, so running it once more is always safe, and no change needs to know
 * which waiter it might help. */
#include "core.h"

/* A waiter whose check is under way takes no other idle resource, so that the pool keeps to its
 * order of lending. A create does not hold a waiter back. */
static bool all_await_checks(const anp_core *core, const anp_key *key)
{
    int64_t waiters_per_check = core->config.spread ? 1 : core->config.waiters_per_resource;
    return key->waiters.count <= key->counts.roles[ANP_ROLE_CHECK] * waiters_per_check;
}

/* During a recheck a waiter should not count on any one resource, nor wait for its key's turn among
 * the background checks. Returns whether it started a check. */
static bool check_for_waiter(anp_core *core, anp_slot *slot)
{
    anp_key *key = slot->key;
    if (!key->recheck_next) {
        anp_start_check(core, slot, ANP_CHECK_FOR_WAITER);
        anp_give_job_to_caller(core, anp_first_waiter(key), slot);
        return true;
    }
    bool too_few = key->counts.roles[ANP_ROLE_RECHECK] < key->waiters.count;
    if (too_few) {
        anp_start_check(core, slot, ANP_CHECK_AGAIN);
    }
    return too_few;
}

/* Returns whether it changed anything. */
static bool serve_from_idle(anp_core *core, anp_key *key)
{
    anp_slot *slot = anp_next_idle(core, key);
    if (!slot || all_await_checks(core, key)) {
        return false;
    }
    anp_verdict verdict = anp_verdict_on(core, slot);
    if (verdict == ANP_EXPIRED) {
        anp_retire(core, slot, anp_reason_to_expire(core, slot));
    } else if (verdict == ANP_CHECK_FIRST) {
        return check_for_waiter(core, slot);
    } else if (verdict == ANP_LEND) {
        anp_waiter_grant(core, slot);
    }
    return verdict != ANP_WITHHOLD;
}

/* For a waiter that its key cannot serve. */
static void turn_away(anp_core *core, anp_ticket *waiter, anypool_status status,
                      const anypool_error *cause)
{
    if (!anp_on_turned_away(core, waiter)) {
        anp_waiter_fail(core, waiter, status, cause);
    }
}

/* Enforces limits that have changed since the key got its resources or its waiters. */
static bool apply_limits(anp_core *core, anp_key *key)
{
    if (key->idle.first && anp_key_exceeds_cap(core, key) && !anp_is_pinned(anp_oldest_idle(key))) {
        anp_retire(core, anp_oldest_idle(key), ANYPOOL_REASON_SURPLUS);
        return true;
    }
    if (key->waiters.first && anp_most_resources(core, key) == 0) {
        anypool_error reason;
        anp_explain_no_room(core, key, &reason);
        turn_away(core, anp_first_waiter(key), ANYPOOL_NO_ROOM, &reason);
        return true;
    }
    return false;
}

/* A waiter that runs destroys itself takes one whose place it needs. */
static bool destroy_for_waiter(anp_core *core, anp_key *key)
{
    anp_slot *slot = anp_slot_of(core->queued_destroys.last);
    anp_ticket *waiter = slot && slot->key == key ? anp_oldest_unserved(core, key) : NULL;
    return waiter && !anp_has_place(core, key, ANP_NOW) &&
           anp_give_job_to_caller(core, waiter, slot);
}

/* Takes one step for the key. False if there is none to take. */
static bool serve(anp_core *core, anp_key *key)
{
    if (apply_limits(core, key)) {
        return true;
    }
    if (!key->waiters.first) {
        return false;
    }
    bool idle_first =
        anp_spreads_to_idle(core, key) || (core->config.spread && all_await_checks(core, key));
    anp_slot *slot = idle_first ? NULL : anp_on_find_lent(core, key, false);
    if (!slot && serve_from_idle(core, key)) {
        return true;
    }
    slot = slot ? slot : anp_on_find_lent(core, key, true);
    if (slot) {
        anp_waiter_grant(core, slot);
        return true;
    }
    if (core->config.inline_callbacks && destroy_for_waiter(core, key)) {
        return true;
    }
    anypool_error reason;
    anypool_status status = anp_reason_not_to_wait(core, key, &reason);
    if (status != ANYPOOL_OK) {
        anp_waiter_fail(core, anp_first_waiter(key), status, &reason);
        return true;
    }
    bool fails = anp_fails_fast(core, key) && !anp_key_is_full(core, key) &&
                 !anp_rechecks_may_serve(core, key);
    anp_ticket *waiter = fails ? anp_oldest_unserved(core, key) : NULL;
    if (waiter) {
        turn_away(core, waiter, ANYPOOL_CREATE_FAILED, anp_create_error(key));
    }
    return waiter != NULL;
}

/* Serving a key touches no other, so the key stays at the head of the list until it is reviewed. */
static bool review_a_touched_key(anp_core *core)
{
    anp_key *key = core->touched;
    if (key && !serve(core, key)) {
        bool in_full = anp_on_key_visit(core, key);
        core->touched = key->next_touched;
        key->touched = false;
        anp_key_review(core, key, in_full);
    }
    return key != NULL;
}

/* Fails one waiter, and lets dispatch go on. With no waiter, it fails the waits for a state. */
static void fail_for_lack_of_memory(anp_core *core, anp_key *key)
{
    anp_ticket *waiter = anp_oldest_unserved(core, key);
    if (waiter) {
        anp_waiter_fail(core, waiter, ANYPOOL_NO_MEMORY, &anp_out_of_memory);
        core->lacks_memory = false;
        return;
    }
    anp_state_waiters_fail(core, ANP_WAIT_READY, ANYPOOL_NO_MEMORY, &anp_out_of_memory);
    anp_state_waiters_fail(core, ANP_WAIT_PASS, ANYPOOL_NO_MEMORY, &anp_out_of_memory);
    anp_state_waiters_fail(core, ANP_WAIT_DUE_PASS, ANYPOOL_NO_MEMORY, &anp_out_of_memory);
}

static void evict(anp_core *core, anp_slot *idle)
{
    anp_retire(core, idle, ANYPOOL_REASON_SURPLUS);
}

/* Gives a place to the key that is next in line, or makes room. False if it can do neither. */
static bool meet_demand(anp_core *core)
{
    anp_key *key = anp_next_in_line(core);
    if (core->closed || core->lacks_memory) {
        return false;
    }
    if (!key) {
        return anp_make_room(core, evict); /* a limit may have been lowered */
    }
    if (!anp_has_room_for(core, key)) {
        if (anp_make_room(core, evict)) {
            return true;
        }
        anp_dispatch_at(core, core->retries_until);
        key = anp_key_that_may_pass(core);
    }
    if (!key || !anp_may_start_create(core)) {
        return false;
    }
    anp_slot *slot = anp_start_create(core, key, true);
    if (slot) {
        /* So keys that tie are served in rotation. */
        anp_sorted_move_behind_ties(&core->line, &key->line_entry);
    }
    if (slot && anp_has(core, ANP_HAS_NO_CREATE)) {
        anp_create_at_once(core, slot);
    } else if (core->lacks_memory) {
        fail_for_lack_of_memory(core, key);
    }
    /* Unless it has been touched, the key waits in line to be admitted. */
    return core->touched || anp_make_room(core, evict);
}

/* In order of urgency. False if there is nothing to do. */
static bool take_a_step(anp_core *core)
{
    return review_a_touched_key(core) || (core->resting.first && anp_end_a_due_rest(core)) ||
           anp_room_review(core) || anp_on_step_before_creates(core) || meet_demand(core) ||
           (core->rechecking.first && anp_recheck_a_resource(core)) ||
           anp_on_step_after_creates(core);
}

static bool has_nothing_left(const anp_core *core)
{
    return anp_jobs_left(core) == 0 && core->counts.states[ANP_WRITTEN_OFF] == 0 &&
           !core->lent.first && !core->idle.first && !core->waiters.first &&
           core->events.delivered == core->events.emitted && !core->queued_resets.first &&
           core->running_resets == 0 && !anp_is_spawning(core) && !anp_features_delay_close(core);
}

void anp_wakeups_review(anp_core *core)
{
    anp_wakeups *wakeups = &core->wakeups;
    if (!core->started || wakeups->signalled) {
        return;
    }
    /* Relaxed: whoever unmutes takes the lock afterwards, and so finds these wakers. */
    bool muted = atomic_load_explicit(&core->mutes, memory_order_relaxed) > 0;
    if ((wakeups->tickets.first && !muted) || core->keys.forgotten.first || core->finished ||
        anp_call_to_cancel(core) || core->workers[ANP_HOST_SPAWNS].spawning == ANP_SPAWN_WANTED) {
        anp_wakeups_signal(wakeups);
    }
}

void anp_dispatch(anp_core *core)
{
    core->lacks_memory = false;
    if (core->sole_key) {
        anp_key_touch(core, core->sole_key); /* its demand also depends on min_idle */
    }
    /* A batch can touch a key with each of its steps, and a key can take several steps here. */
    int left = 4 * ANP_BATCH;
    while (left > 0 && take_a_step(core)) {
        left--;
    }
    core->needs_dispatch = left == 0;
    if (core->needs_dispatch) {
        anp_dispatch_at(core, core->now + ANP_BETWEEN_BATCHES);
    }

    if (core->closed && has_nothing_left(core)) {
        core->finished = true;
        anp_wake_evictor_by(core, core->now);
    }
    if (core->state_waiters.first) {
        anp_state_waiters_review(core);
    }
    anp_workers_review(core);
    if (core->config.callback_timeout != ANYPOOL_NEVER) {
        anp_watch_calls(core); /* a call that could not be written off may be now */
    }
    anp_pass_schedule(core);
    anp_wakeups_review(core);
    anp_on_dispatched(core);
}
