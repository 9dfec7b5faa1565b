/* What the state of the store means for the pool's callers. */
#include "core.h"

#define HOLDERS_NAMED 4
#define HOLDERS_NAMED_FOR_CHOICE 8

/* Even with fail_open, nothing is created beside rows that can be seen but not understood. */
anp_admission anp_permit_admission(const anp_core *core, const anp_key *key)
{
    anp_store_status status = core->features.permits->status;
    bool store_is_down = status == ANP_STORE_UNREACHABLE || status == ANP_STORE_UNUSABLE;
    if (key->features.permits->unused > 0 || core->features.permits->needs_none ||
        (store_is_down && anp_options_of(core)->global_cap->fail_open)) {
        return ANP_ADMITTED;
    }
    bool none_left = core->features.permits->is_full || key->features.permits->orders.key_is_full;
    return none_left ? ANP_REFUSED : ANP_MUST_ASK;
}

/* A key may also be behind one that waits in line for its permit. */
bool anp_lacks_permit(const anp_core *core, const anp_key *key)
{
    if (key == core->any_key) {
        return core->features.permits->choices.are_open && !core->features.permits->needs_none;
    }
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
    bool needs_store = key ? anp_permit_admission(core, key) != ANP_ADMITTED && !key->members.first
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

/* With 'blocking', it counts only the permits that the pool's choices wait for. */
static void add_holders(const anp_cap_view *view, bool blocking, anypool_error *text)
{
    int64_t unnamed = blocking ? 0 : view->held;
    int left = blocking ? HOLDERS_NAMED_FOR_CHOICE : HOLDERS_NAMED;
    const char *separator = ":";
    ANP_EACH (const anp_holder_info, holder, view->holders, view->listed) {
        int64_t count = blocking ? holder->blocking : holder->held;
        unnamed += blocking ? count : 0;
        if (count > 0 && left-- > 0) {
            anp_add(text, "%s %lld by %s pid %lld", separator, (long long)count, holder->host,
                    (long long)holder->pid);
            separator = ",";
            unnamed -= count;
        }
    }
    if (unnamed > 0) {
        anp_add(text, ", %lld by others", (long long)unnamed);
    }
}

static bool any_is_blocking(const anp_cap_view *view)
{
    ANP_EACH (const anp_holder_info, holder, view->holders, view->listed) {
        if (holder->blocking > 0) {
            return true;
        }
    }
    return false;
}

/* If the permit came after most of the wait, the create that is running is not what was slow. */
static void add_late_permit(const anp_core *core, const anp_ticket *ticket, anypool_error *text)
{
    const anp_key_permits *own = ticket->key ? ticket->key->features.permits : NULL;
    int64_t waited = own ? own->granted_at - ticket->since : 0;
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
    if (key && key != core->any_key && key->features.permits->limit) {
        anp_add(text, " (per_key %lld)", (long long)key->features.permits->limit);
    }
    if (!all->has_plan) {
        anp_add(text, ", which grants none until its store has heard from the members");
        return;
    }
    bool blocking = key && key == core->any_key && any_is_blocking(&all->view);
    if (blocking) {
        anp_add(text, ", and those that would do are held");
    } else if (all->view.limit == ANP_NO_LIMIT) {
        anp_add(text, ", which has %lld held", (long long)all->view.held);
    } else {
        anp_add(text, ", which has %lld of %lld held", (long long)all->view.held,
                (long long)all->view.limit);
    }
    add_holders(&all->view, blocking, text);
}
