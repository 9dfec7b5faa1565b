/* What the state of the store means for the pool's callers. */
#include "core.h"

#define HOLDERS_NAMED 4

/* Even with fail_open, nothing is created beside rows that can be seen but not understood. */
anp_admission anp_permit_admission(const anp_core *core, const anp_key *key)
{
    anp_store_status status = core->features.permits->status;
    bool store_is_down = status == ANP_STORE_UNREACHABLE || status == ANP_STORE_UNUSABLE;
    if (key->features.permits->unused > 0 ||
        (store_is_down && anp_options_of(core)->global_cap->fail_open)) {
        return ANP_ADMITTED;
    }
    bool none_left = core->features.permits->is_full || key->features.permits->orders.key_is_full;
    return none_left ? ANP_REFUSED : ANP_MUST_ASK;
}

/* A key may also be behind one that waits in line for its permit. */
bool anp_lacks_permit(const anp_core *core, const anp_key *key)
{
    const anp_key *next = anp_next_in_line(core);
    return key->features.permits->state != ANP_NEEDS_NO_PERMIT ||
           (key->demand.creates > 0 && next->features.permits->state != ANP_NEEDS_NO_PERMIT &&
            anp_has_room_for(core, key));
}

bool anp_only_lacks_permits(const anp_core *core)
{
    const anp_permits *all = core->features.permits;
    return all->refused > 0 && all->asking == 0 && all->status == ANP_STORE_OK &&
           core->counts.states[ANP_CREATING] == 0 && core->demand.creates == 0 &&
           !core->failing.first;
}

/* A floor never gives way to another key of its own pool. */
static bool floors_take_all_permits(const anp_core *core, const anp_key *key)
{
    int64_t left = core->features.permits->view.limit;
    anp_link *link = core->floors.places - key->floor >= left ? core->limited.first : NULL;
    for (; link && left > 0; link = link->next) {
        const anp_key *other = ANP_CONTAINER(link, anp_key, limits_link);
        int64_t most = other->features.permits->limit;
        left -= other == key ? 0 : anp_min(other->floor, most ? most : other->floor);
    }
    return left <= 0;
}

anypool_status anp_reason_not_to_wait_for_permit(const anp_core *core, const anp_key *key,
                                                 anypool_error *reason)
{
    const anp_permits *all = core->features.permits;
    const anypool_global_cap *cap = anp_options_of(core)->global_cap;
    bool needs_store =
        key ? key->features.permits->state != ANP_NEEDS_NO_PERMIT && !key->members.first
            : all->asking + all->refused > 0;
    if (key && !key->members.first && floors_take_all_permits(core, key)) {
        anp_say(reason, "the key cannot fit: other keys' min_idle take all of %s (%lld)",
                cap->label, (long long)all->view.limit);
        return ANYPOOL_NO_ROOM;
    }
    if (all->status != ANP_STORE_UNUSABLE || cap->fail_open || !needs_store) {
        return ANYPOOL_OK;
    }
    anp_say(reason, "%s: %s", cap->label, all->view.trouble.message);
    return ANYPOOL_STORE_FAILED;
}

static void add_holders(const anp_cap_view *view, anypool_error *text)
{
    int64_t named = 0;
    for (uint32_t index = 0; index < anp_min(view->listed, HOLDERS_NAMED); index++) {
        const anp_holder_info *holder = &view->holders[index];
        if (holder->held > 0) {
            anp_add(text, "%s %lld by %s pid %lld", index ? "," : ":", (long long)holder->held,
                    holder->host, (long long)holder->pid);
        }
        named += holder->held;
    }
    if (named < view->held) {
        anp_add(text, ", %lld by others", (long long)(view->held - named));
    }
}

/* If the permit came after most of the wait, the create that is running is not what was slow. */
static void add_late_permit(const anp_core *core, const anp_ticket *ticket, anypool_error *text)
{
    int64_t waited = ticket->key ? ticket->key->features.permits->granted_at - ticket->since : 0;
    if (2 * waited > core->now - ticket->since) {
        anp_add(text, "; a permit of %s came only after ", anp_options_of(core)->global_cap->label);
        anp_add_span(text, waited);
    }
}

void anp_explain_permit_wait(const anp_core *core, const anp_ticket *ticket, anypool_error *text)
{
    const anp_key *key = ticket->key;
    const anp_permits *all = core->features.permits;
    if (key ? !anp_lacks_permit(core, key) : all->asking + all->refused == 0) {
        add_late_permit(core, ticket, text);
        return;
    }
    anp_add(text, "; waiting for a permit of %s", anp_options_of(core)->global_cap->label);
    if (all->status != ANP_STORE_OK) {
        anp_add(text, ", but %s", all->view.trouble.message);
        return;
    }
    if (key && key->features.permits->limit) {
        anp_add(text, " (per_key %lld)", (long long)key->features.permits->limit);
    }
    if (!all->has_plan) {
        anp_add(text, ", which grants none until its store has heard from the members");
        return;
    }
    anp_add(text, ", which has %lld of %lld held", (long long)all->view.held,
            (long long)all->view.limit);
    add_holders(&all->view, text);
}
