/* Keeps the list of keys that have a part in the global cap, and the time of the next exchange. */
#include "core.h"

/* Shorter than an idle worker stays, so that one is still there to free a closed pool. */
#define LONGEST_FLUSH (500 * ANP_MILLISECOND)

void anp_permits_add_to_row(anp_core *core, anp_key *key)
{
    if (!key->features.permits->serial) {
        key->features.permits->serial = ++core->features.permits->last_serial;
        anp_list_append(&core->features.permits->keys, &key->features.permits->link);
    }
}

void anp_permits_drop_from_row(anp_core *core, anp_key *key)
{
    if (key->features.permits->serial) {
        anp_permits_set_state(core, key, ANP_NEEDS_NO_PERMIT, false);
        anp_list_remove(&core->features.permits->keys, &key->features.permits->link);
        key->features.permits->serial = 0;
        key->features.permits->orders = (anp_orders){0};
        key->features.permits->published.wanted = false;
    }
}

static void count(anp_permits *all, const anp_key_permits *own, int change)
{
    all->asking += own->state == ANP_PERMIT_ASKED || own->out_of_line ? (uint32_t)change : 0;
    all->refused += own->state == ANP_PERMIT_REFUSED ? (uint32_t)change : 0;
}

void anp_permits_set_state(anp_core *core, anp_key *key, anp_permit_state state, bool out_of_line)
{
    anp_key_permits *own = key->features.permits;
    count(core->features.permits, own, -1);
    own->state = state;
    own->out_of_line = out_of_line;
    count(core->features.permits, own, 1);
    if (state == ANP_NEEDS_NO_PERMIT) {
        own->wanted = own->optional = 0;
    }
}

/* While the store fails, the member's own retries set the pace. */
void anp_permits_publish_by(anp_core *core, int64_t time)
{
    anp_permits *all = core->features.permits;
    all->publish_by = anp_min(all->publish_by, time);
    if (all->status == ANP_STORE_OK) {
        all->due_at = anp_min(all->due_at, time);
    }
}

void anp_permits_flush(anp_core *core)
{
    anp_permits_publish_by(core, core->now);
    if (core->started && core->features.permits->status == ANP_STORE_OK) {
        core->features.permits->flush_until = core->now + LONGEST_FLUSH;
    }
}

void anp_permits_signal_member(anp_core *core)
{
    anp_permits *all = core->features.permits;
    if (all->membership && all->due_at < all->sleeps_until) {
        all->sleeps_until = all->due_at;
        anp_descriptor_signal(all->descriptor);
    }
}
