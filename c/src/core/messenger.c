/* The one worker that takes the events of a host with ANP_HAS_MESSENGER, and takes nothing else.
 * The host supplies it unasked, and it stays until the core has finished. */
#include "core.h"

void anp_messenger_join(anp_core *core, anp_ticket *messenger)
{
    core->events.messenger = messenger;
}

void anp_messenger_leave(anp_core *core, anp_ticket *messenger)
{
    core->events.messenger = NULL;
    if (messenger == core->events.courier) {
        anp_event_end(core);
    }
}

void anp_messenger_next(anp_core *core, anp_ticket *messenger, anp_job *job)
{
    messenger->woken = false;
    if (anp_event_is_ready(core)) {
        job->kind = ANP_JOB_EVENT;
        anp_event_begin(core, messenger, &job->event);
    }
}

void anp_messenger_review(anp_core *core)
{
    anp_ticket *messenger = core->events.messenger;
    if (messenger && core->finished) {
        anp_ticket_end(core, messenger, ANYPOOL_OK);
    } else if (messenger && anp_event_is_ready(core)) {
        anp_wake(core, messenger);
    }
}
