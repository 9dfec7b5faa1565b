/* Jobs that run on the caller who needs them, which is then a worker for that one job.
 *
 * The job is queued as any other is, and then given to the caller. A waiter leaves its key's
 * queue for that time, since it could not use a resource that came free. When the job ends, the
 * waiter takes up its old turn, just before the job's resource is lent. */
#include "core.h"

static unsigned flag_of(const anp_slot *slot)
{
    static const unsigned flags[] = {[ANP_JOB_CREATE] = ANYPOOL_INLINE_CREATE,
                                     [ANP_JOB_VALIDATE] = ANYPOOL_INLINE_VALIDATE,
                                     [ANP_JOB_DESTROY] = ANYPOOL_INLINE_DESTROY};
    return flags[slot->job];
}

bool anp_give_job_to_caller(anp_core *core, anp_ticket *ticket, anp_slot *slot)
{
    bool queued = slot->list == &core->queued || slot->list == &core->queued_destroys;
    bool has_moved = ticket->wait == ANP_WAIT_LEASE && ticket->key != slot->key;
    if (!queued || has_moved || ticket->status != ANP_PENDING ||
        !(ticket->inline_callbacks & flag_of(slot))) {
        return false;
    }
    if (ticket->wait == ANP_WAIT_LEASE) {
        if (ticket->waiter.creation) {
            anp_slot_unassign(core, ticket->waiter.creation);
        }
        anp_sorted_remove(&ticket->key->waiters, &ticket->waiter.turn);
        ticket->key->in_jobs++;
        slot->on_caller = true;
    }
    anp_slot_move(core, slot, (anp_state)slot->state, &core->for_callers);
    ticket->job = slot;
    anp_ticket_wake(core, ticket);
    return true;
}

anp_slot *anp_return_from_job(anp_ticket *ticket)
{
    anp_slot *slot = ticket->job;
    slot->key->in_jobs -= slot->on_caller;
    slot->on_caller = false;
    ticket->job = NULL;
    ticket->job_taken = false;
    if (ticket->wait == ANP_WAIT_LEASE && ticket->status == ANP_PENDING) {
        anp_entry *turn = &ticket->waiter.turn;
        anp_sorted_insert(&ticket->key->waiters, turn, turn->order);
    }
    return slot;
}

void anp_give_job_to_workers(anp_core *core, anp_ticket *ticket)
{
    anp_slot *slot = anp_return_from_job(ticket);
    anp_slot_move(core, slot, (anp_state)slot->state,
                  slot->state == ANP_DESTROYING ? &core->queued_destroys : &core->queued);
}
