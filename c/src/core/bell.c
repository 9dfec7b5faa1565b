/* Tells sleepers that their tickets need a poll. */
#include "core.h"

/* A ticket is in the list of tokens exactly while it is woken and has one. */
void anp_wake(anp_core *core, anp_ticket *ticket)
{
    if (ticket->woken) {
        return;
    }
    ticket->woken = true;
    if (ticket->cond) {
        pthread_cond_signal(ticket->cond);
    } else if (ticket->token) {
        anp_list_append(&core->bell.tokens, &ticket->token_link);
    }
}

void anp_bell_review(anp_core *core)
{
    anp_bell *bell = &core->bell;
    if (bell->descriptor < 0 || bell->rung) {
        return;
    }
    /* Relaxed: whoever unmutes takes the lock afterwards, and so finds these tokens. */
    bool muted = atomic_load_explicit(&bell->mutes, memory_order_relaxed) > 0;
    bool to_hire = core->crew.hiring == ANP_HIRE_WANTED && !core->crew.start_worker;
    if ((bell->tokens.first && !muted) || core->keys.forgotten.first || to_hire || core->finished) {
        bell->rung = true;
        anp_bell_ring(bell->descriptor);
    }
}

void anp_bell_mute(anp_core *core, bool muted)
{
    atomic_fetch_add_explicit(&core->bell.mutes, muted ? 1 : -1, memory_order_relaxed);
}

static void *take_token(anp_core *core, anp_ticket *ticket)
{
    void *token = ticket->token;
    if (token && ticket->woken) {
        anp_list_remove(&core->bell.tokens, &ticket->token_link);
    }
    ticket->token = NULL;
    return token;
}

bool anp_ticket_arm(anp_core *core, anp_ticket *ticket, void *token)
{
    pthread_mutex_lock(&core->lock);
    bool armed = !ticket->woken;
    if (armed) {
        ticket->token = token;
    }
    anp_unlock(core);
    return armed;
}

void *anp_ticket_disarm(anp_core *core, anp_ticket *ticket)
{
    pthread_mutex_lock(&core->lock);
    void *token = take_token(core, ticket);
    anp_unlock(core);
    return token;
}

void *anp_next_token(anp_core *core)
{
    pthread_mutex_lock(&core->lock);
    anp_ticket *ticket = ANP_OWNER(core->bell.tokens.first, anp_ticket, token_link);
    void *token = ticket ? take_token(core, ticket) : NULL;
    anp_unlock(core);
    return token;
}

int anp_bell_descriptor(anp_core *core)
{
    anp_lock(core);
    int descriptor = core->bell.descriptor;
    anp_unlock(core);
    return descriptor;
}

void anp_bell_answer(anp_core *core)
{
    anp_lock(core);
    anp_bell_silence(core->bell.descriptor);
    core->bell.rung = false;
    anp_unlock(core);
}

void anp_bell_retire(anp_core *core)
{
    anp_evictor_join(core);
    anp_lock(core);
    if (core->bell.descriptor >= 0) {
        anp_bell_close(core->bell.descriptor);
        core->bell.descriptor = -1;
    }
    anp_unlock(core);
}
