/* The two ends of an exchange, between which the lock is not held. */
#include "core.h"

/* An exchange that takes longer counts as failed, whatever the store's client is waiting for. */
#define ANSWER_WITHIN (3 * ANP_SECOND)
/* A permit that has been taken is published as held within this time, unless other news is. */
#define CONFIRM_WITHIN (5 * ANP_MILLISECOND)

static anp_key *key_of(anp_link *link)
{
    return link ? ANP_CONTAINER(link, anp_key_permits, link)->key : NULL;
}

static anp_key *first_key(const anp_core *core)
{
    return key_of(core->features.permits->keys.first);
}

static anp_key *next_key(const anp_key *key)
{
    return key_of(key->features.permits->link.next);
}

/* 'room' is how many more resources the pool has places for. */
static void describe_request(anp_core *core, anp_key *key, anp_usage *usage, int64_t room)
{
    anp_key_permits *own = key->features.permits;
    int64_t usable = anp_max(room, own->may_evict);
    if (usable == 0 && own->state != ANP_NEEDS_NO_PERMIT) {
        /* It has lost the place that it asked for, and goes back into the line for places. */
        anp_permits_set_state(core, key, ANP_NEEDS_NO_PERMIT, own->out_of_line);
    }
    usage->wanted = anp_min(anp_permits_wanted(core, key), usable);
    usage->optional =
        anp_min(own->wanted + own->optional, usable) - usage->wanted + own->out_of_line;
    usage->wanted_since = own->wanted_since;
    usage->overdue = usage->wanted > 0 && anp_has_waited_too_long(core, key);
    own->published.wanted = usage->wanted > 0;
}

static void describe_holdings(anp_core *core, anp_key *key, anp_usage *usage)
{
    anp_key_permits *own = key->features.permits;
    const uint32_t *roles = key->counts.roles;
    *usage = (anp_usage){
        .hash = own->hash,
        .limit = own->limit,
        .floor = key->floor,
        .held = key->members.count + own->unused,
        .leaving = (int64_t)roles[ANP_ROLE_QUEUED_DESTROY] + roles[ANP_ROLE_RUNNING_DESTROY] +
                   roles[ANP_ROLE_INLINE_DESTROY],
        .idle_since = own->published.idle_since ? own->published.idle_since : core->now,
        .serial = own->serial,
    };
    anp_offer_idle(core, key, usage);
    anp_offer_busy(core, key, usage);
    own->published.idle_since = usage->idle ? usage->idle_since : 0;
    own->published.long_idle = usage->long_idle > 0;
    own->published.outdated = false;
}

/* A key keeps an unused permit only while it waits for another key's resource to give up a place,
 * and not for long. Returns how many are kept. */
static int64_t drop_unused(anp_core *core)
{
    int64_t kept = 0;
    for (anp_key *key = first_key(core); key; key = next_key(key)) {
        anp_key_permits *own = key->features.permits;
        bool is_recent = core->now < own->granted_at + ANP_SLOW_AFTER;
        own->unused = is_recent ? anp_min(own->unused, key->demand.creates) : 0;
        kept += own->unused;
    }
    return kept;
}

static void warn(anp_core *core, const char *message)
{
    anp_emit(core, ANYPOOL_EVENT_WARNING, NULL, NULL, "%s: %s",
             anp_options_of(core)->global_cap->label, message);
}

static void set_status(anp_core *core, anp_store_status status, const anypool_error *reason)
{
    anp_permits *all = core->features.permits;
    anp_say(&all->view.trouble, "%s", "");
    if (status != ANP_STORE_OK) {
        anp_add_store_trouble(&all->view.trouble, anp_options_of(core)->global_cap, status, reason);
        all->flush_until = 0;
    }
    if (status != all->status && status != ANP_STORE_OK) {
        warn(core, all->view.trouble.message);
    }
    all->status = status;
    for (anp_key *key = first_key(core); key; key = next_key(key)) {
        key->features.permits->unused = status == ANP_STORE_OK ? key->features.permits->unused : 0;
        key->quiet = false;
        anp_key_touch(core, key);
    }
}

static void give_up(anp_core *core, anp_timer *timer)
{
    (void)timer;
    set_status(core, ANP_STORE_UNREACHABLE, &(anypool_error){.message = "it does not answer"});
}

bool anp_exchange_begin(anp_core *core, anp_member *member)
{
    anp_permits *all = core->features.permits;
    all->began_at = core->now;
    all->due_at = all->publish_by = ANYPOOL_NEVER;
    all->deadline.fire = give_up;
    anp_timer_set(core, &all->deadline, core->now + ANSWER_WITHIN);
    int64_t unused = drop_unused(core);
    int64_t room =
        anp_max(anp_free_places(core, ANP_SOON) + core->demand.reserved.places - unused, 0);
    anp_row *row = &member->own;
    row->room = row->count = 0;
    member->closing = core->closed;
    for (anp_key *key = first_key(core), *next; key; key = next) {
        anp_key_permits *own = key->features.permits;
        next = next_key(key);
        if (!key->members.first && !own->unused && own->state == ANP_NEEDS_NO_PERMIT) {
            anp_permits_drop_from_row(core, key);
            continue;
        }
        anp_usage *usage = anp_row_add_usage(row);
        if (!usage) {
            return false;
        }
        describe_holdings(core, key, usage);
        describe_request(core, key, usage, room);
        row->room = usage->wanted ? anp_max(room, 1) : row->room;
    }
    return true;
}

/* The resources that are draining count towards the new orders. Their borrowers may stay for hours,
 * though, so that is only for a second. */
static void count_on_draining(const anp_core *core, const anp_key *key)
{
    anp_key_permits *own = key->features.permits;
    int64_t draining = core->now < own->drained_at + ANP_SLOW_AFTER ? anp_leaving(&key->counts) : 0;
    own->orders.give_busy = anp_max(own->orders.give_busy - draining, 0);
    own->orders.shed = anp_max(own->orders.shed - draining, 0);
}

static void give_way(anp_core *core, anp_key *key)
{
    const anp_orders *orders = &key->features.permits->orders;
    anp_link *next = key->idle.first;
    for (int left = ANP_BATCH; next && left > 0 && orders->give_idle + orders->shed > 0; left--) {
        anp_slot *slot = anp_slot_of_key_link(next);
        next = next->next;
        anypool_reason reason = anp_reason_to_give_permit(core, slot);
        if (reason != ANYPOOL_REASON_NONE) {
            anp_retire(core, slot, reason);
        }
    }
    count_on_draining(core, key);
}

static void take_answer(anp_core *core, anp_key *key, const anp_usage *usage)
{
    anp_key_permits *own = key->features.permits;
    if (usage->claimed > 0) {
        own->unused += usage->claimed;
        own->granted_at = own->wanted_since = core->now;
        anp_permits_set_state(core, key, ANP_NEEDS_NO_PERMIT, false);
    } else if (usage->orders.grant > 0 || own->published.outdated) {
        own->orders.none_left = false; /* the next exchange may get one */
    } else if (usage->orders.none_left) {
        bool asks = own->state != ANP_NEEDS_NO_PERMIT;
        anp_permits_set_state(core, key, asks ? ANP_PERMIT_REFUSED : own->state, false);
    }
}

static void take_orders(anp_core *core, anp_key *key, const anp_usage *usage)
{
    anp_key_permits *own = key->features.permits;
    own->orders = usage->orders;
    /* The plan did not know of a resource that has been retired meanwhile, so another is made. */
    if (own->published.outdated && anp_gives_way(&own->orders)) {
        own->orders.give_idle = own->orders.give_busy = own->orders.shed = 0;
        anp_permits_publish_by(core, core->now);
    }
    take_answer(core, key, usage);
    give_way(core, key);
}

/* The keys and the usages are both in order of their serials. Since the row was written, a key may
 * have left the list, or joined it. */
static void pass_orders_to_keys(anp_core *core, const anp_row *row)
{
    anp_key *key = first_key(core);
    ANP_EACH (const anp_usage, usage, row->usages, row->count) {
        while (key && key->features.permits->serial < usage->serial) {
            key = next_key(key);
        }
        if (key && key->features.permits->serial == usage->serial) {
            take_orders(core, key, usage);
        }
        if (usage->claimed > 0) {
            anp_permits_publish_by(core, core->now + CONFIRM_WITHIN);
        }
    }
}

void anp_exchange_end(anp_core *core, const anp_member *member, const anp_cap_view *view)
{
    anp_permits *all = core->features.permits;
    all->view = *view;
    all->has_plan = member->has_plan;
    anp_timer_set(core, &all->deadline, ANYPOOL_NEVER);
    all->round_trip = core->now - all->began_at;
    all->orders_until = core->now + (2 * ANP_POLL);
    all->sought = member->has_plan && member->plan.sought;
    all->watched = all->sought || (member->has_plan && member->own.active_until);
    if (member->settled && all->publish_by == ANYPOOL_NEVER) {
        all->flush_until = 0;
    }
    all->due_at = member->next_at;
    set_status(core, member->status, &member->reason);
    anp_permits_publish_by(core, all->publish_by); /* the news that came meanwhile */
    for (int kind = 0; kind < ANP_WARNINGS; kind++) {
        if (member->warnings[kind].message[0]) {
            warn(core, member->warnings[kind].message);
        }
    }
    pass_orders_to_keys(core, &member->own);
}
