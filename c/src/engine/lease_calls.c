/* The calls that begin and end a lease without waiting. Unlike the engine's other calls, they leave
 * the cache alone where they can. */
#include "engine.h"

static void lock_and_expire_cache(anp_core *core)
{
    anp_lock(core);
    if (!core->any_key) { /* or else nothing is ever cached */
        anp_cache_expire(core);
    }
}

/* Another key can have the same hash. Only once the slot is lent is its key safe to read. */
bool anp_fast_acquire_keyed(anp_core *core, const anp_key_name *name, uint64_t caller,
                            anypool_lease *lease)
{
    uint32_t hash = anp_cache_hash(name);
    anp_cache_hit seen = anp_find_in_set(core, anp_set_for(anp_this_thread(), hash), hash);
    if (!seen.slot || !(anp_needs_no_clock(core) || anp_cache_is_current(core)) ||
        !anp_take_cached(seen, caller, lease)) {
        return false;
    }
    anp_slot *slot = (anp_slot *)seen.slot;
    if (anp_key_has_name(slot->key, name)) {
        anp_note_last_slot(core, seen.slot);
        return true;
    }
    *lease = (anypool_lease){0};
    anp_lock(core);
    anp_uncount_lease(core, slot->key);
    anp_cache_clear(core);
    anp_grant_take_back(core, slot);
    anp_leave(core);
    return false;
}

static bool may_have_free_resource(const anp_key *key)
{
    return key && (key->idle.first || key->counts.states[ANP_CACHED] || anp_may_join_lent(key));
}

bool anp_lease_take(anp_core *core, const anp_request *request, anypool_lease *lease)
{
    uint64_t hash = anp_key_name_hash(core, request->key);
    anp_mutex_lock(&core->lock);
    anp_key *key;
    if (core->any_key) {
        anp_read_clocks(core);
        key = anp_on_choose_key(core, request->choice);
    } else {
        key = anp_key_find_hashed(core, request->key, hash);
        if (!may_have_free_resource(key)) {
            anp_unlock(core); /* with no clock read, which is most of the cost of failing */
            return false;
        }
        anp_read_clocks(core);
        anp_cache_expire(core);
    }
    /* What is cached may be taken although somebody waits: see anp_waiter_yields. */
    bool may_take = key && (anp_cache_yield_free_slot(core, key) || !key->waiters.first);
    anp_slot *slot = may_take ? anp_ready_slot(core, key) : NULL;
    anp_slot *lent = slot ? anp_lend(core, slot, request->caller) : NULL;
    if (lent) {
        *lease = anp_hand_out(core, lent);
    }
    anp_on_quick_lease(core, lent ? slot : NULL);
    /* Waiters need no dispatch: if anything was cached while somebody waits, that one is awake. */
    if (core->needs_dispatch) {
        anp_cache_clear(core);
        anp_dispatch(core);
    }
    anp_unlock(core);
    return lent != NULL;
}

/* 'destroyer' may be NULL. Otherwise it is given the destroy, if there is one, and else it ends. */
static anypool_status end_lease(anp_core *core, anp_slot *lease, anp_lease_ending how,
                                anp_ticket *destroyer)
{
    if (how.ending == ANP_CHECK_FAILED) {
        anp_uncount_lease(core, lease->key);
    }
    if (!anp_lease_clear(core, lease, how.id, how.resetting)) {
        return ANYPOOL_STALE_LEASE;
    }
    anp_slot *slot = anp_resource_of(lease);
    if (anp_lease_return(core, lease, how.ending, how.error)) {
        /* No place came free. If somebody waits, the oldest waiter was woken, and will dispatch. */
        anp_wakeups_review(core);
        return ANYPOOL_OK;
    }
    if (destroyer && slot->state == ANP_DESTROYING) {
        anp_give_job_to_caller(core, destroyer, slot);
    }
    anp_dispatch(core);
    return ANYPOOL_OK;
}

anypool_status anp_lease_end(anp_core *core, uint64_t id, bool resetting, anp_ending ending,
                             const anypool_error *error)
{
    anp_slot *lease = anp_slot_for_lease(core, id);
    if (!lease) {
        return ANYPOOL_STALE_LEASE;
    }
    lock_and_expire_cache(core);
    anypool_status status =
        end_lease(core, lease, (anp_lease_ending){id, resetting, ending, error}, NULL);
    anp_unlock(core);
    return status;
}

static int lock_and_end_inline(anp_core *core, anp_ticket *ticket, uint64_t caller,
                               const anp_lease_ending *how)
{
    lock_and_expire_cache(core);
    anp_ticket_init(core, ticket,
                    &(anp_request){.wait = ANP_WAIT_DESTROY,
                                   .caller = caller,
                                   .timeout_ms = ANYPOOL_NEVER,
                                   .runs_inline = true});
    anp_slot *lease = anp_slot_for_lease(core, how->id);
    anypool_status status = lease ? end_lease(core, lease, *how, ticket) : ANYPOOL_STALE_LEASE;
    ticket->status = ticket->job ? ANP_PENDING : (int)status;
    return anp_ticket_status(ticket);
}

int anp_lease_end_inline(anp_core *core, anp_ticket *ticket, uint64_t caller,
                         const anp_lease_ending *how)
{
    int status = lock_and_end_inline(core, ticket, caller, how);
    anp_unlock(core);
    return status;
}

anypool_status anp_lease_end_blocking(anp_core *core, uint64_t caller, const anp_lease_ending *how,
                                      const anp_runner *runner)
{
    anp_ticket ticket;
    if (lock_and_end_inline(core, &ticket, caller, how) == ANP_RUN_JOB &&
        !anp_run_inline_job(core, &ticket, runner)) {
        return ANYPOOL_STALE_LEASE;
    }
    anp_unlock(core);
    return ticket.status == ANYPOOL_STALE_LEASE ? ANYPOOL_STALE_LEASE : ANYPOOL_OK;
}

bool anp_lease_return_unless_surplus(anp_core *core, uint64_t id)
{
    anp_slot *lease = anp_slot_for_lease(core, id);
    lock_and_expire_cache(core);
    /* The first answer may be wrong, since a cached slot counts as idle even while it is lent. */
    if (lease->state == ANP_CACHED || anp_is_surplus(core, lease)) {
        anp_cache_clear(core);
    }
    if (lease->retire_reason == ANYPOOL_REASON_NONE && anp_is_surplus(core, lease)) {
        anp_slot_retire_when_free(core, lease, ANYPOOL_REASON_SURPLUS);
        anp_leave(core);
        return false;
    }
    end_lease(core, lease, (anp_lease_ending){.id = id, .ending = ANP_RETURNED}, NULL);
    anp_unlock(core);
    return true;
}

anp_key_name anp_lease_key(const anp_core *core, uint64_t id)
{
    const anp_key *key = anp_slot_for_lease(core, id)->key;
    return (anp_key_name){.bytes = key->bytes, .size = key->size, .tag = key->tag};
}

void anp_lease_blame(anp_core *core, uint64_t id, const char *error_class)
{
    anp_enter(core);
    anp_note_spoiled(core, anp_slot_for_lease(core, id), error_class);
    anp_leave(core);
}

/* Needs no lock. False if the lease is stale. */
static bool mark_resetting(anp_slot *slot, uint64_t caller, anypool_lease *lease)
{
    /* It is retried if the slot leaves the cache meanwhile. Acquire: the resource is read below. */
    uint64_t word = anp_word(slot);
    do {
        if ((word & ~(ANP_WORD_CACHED | ANP_WORD_BUDGET)) != anp_word_for_lease(lease->id, false)) {
            return false;
        }
    } while (!atomic_compare_exchange_weak_explicit(&slot->head.word, &word,
                                                    word | ANP_WORD_RESETTING, memory_order_acquire,
                                                    memory_order_relaxed));
    anp_set_holder(slot, caller);
    lease->resource = slot->head.resource;
    return true;
}

/* In one hold of the lock, or the last two borrowers could each leave the reset to the other. */
static int lock_and_begin_reset(anp_core *core, anp_slot *slot, uint64_t caller,
                                anypool_lease *lease, anp_ending ending)
{
    anp_lock(core);
    if (!slot || !mark_resetting(slot, caller, lease)) {
        return ANYPOOL_STALE_LEASE;
    }
    if (slot->state == ANP_SHARE && !anp_share_must_reset(core, slot)) {
        if (caller && slot->shared->borrowers == 1 &&
            (core->config.inline_callbacks & ANYPOOL_INLINE_DESTROY)) {
            return ANP_RUN_JOB;
        }
        return (int)end_lease(core, slot, (anp_lease_ending){lease->id, true, ending, NULL}, NULL);
    }
    if (slot->state == ANP_CACHED) {
        anp_cache_remove(core, slot);
    }
    return ANP_PENDING;
}

int anp_lease_begin_reset(anp_core *core, uint64_t caller, anypool_lease *lease, anp_ending ending)
{
    anp_slot *slot = anp_slot_for_lease(core, lease->id);
    if (core->config.callback_timeout == ANYPOOL_NEVER && anp_options_of(core)->max_shares == 1) {
        return slot && mark_resetting(slot, caller, lease) ? ANP_PENDING : ANYPOOL_STALE_LEASE;
    }
    int status = lock_and_begin_reset(core, slot, caller, lease, ending);
    if (status == ANP_PENDING) {
        anp_time_reset(core, slot);
    }
    anp_unlock(core);
    return status;
}

anypool_status anp_lease_reset_later(anp_core *core, uint64_t id)
{
    anp_slot *slot = anp_slot_for_lease(core, id);
    int status = lock_and_begin_reset(core, slot, 0, &(anypool_lease){.id = id}, ANP_RETURNED);
    if (status == ANP_PENDING) {
        anp_queue_reset(core, slot);
        anp_cache_clear(core);
        anp_dispatch(core);
    }
    anp_unlock(core);
    return status == ANP_PENDING ? ANYPOOL_OK : (anypool_status)status;
}
