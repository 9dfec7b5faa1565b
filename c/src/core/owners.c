/* A worker stays for as long as any resource that it created exists, because some subprocesses die
 * with the thread that started them. */
#include "core.h"

void anp_worker_sleep(anp_core *core, anp_ticket *ticket)
{
    anp_worker *worker = &ticket->worker;
    ticket->since = core->now;
    anp_ticket_move(ticket, worker->owned ? &worker->group->owners : &worker->group->idle);
}

void anp_release_owner(anp_core *core, anp_slot *slot)
{
    anp_ticket *owner = slot->owner; /* NULL for a create that has failed */
    slot->owner = NULL;
    if (owner && --owner->worker.owned == 0 && owner->list) {
        anp_worker_sleep(core, owner);
    }
}
