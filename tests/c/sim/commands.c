/* The operator: a thread that changes a running pool, waits on it, and breaks its backend. */
#include "world.h"

static void command(actor *running);

static void pause_between_commands(task *self, int status)
{
    record(self, "ends a command with status %d", status);
    then(self, command, random_below(2 * self->member->group->between_commands));
}

static void wait_for(task *self, anp_wait wait)
{
    anp_request request = {.wait = wait, .caller = self->number, .timeout_ms = ANYPOOL_NEVER};
    self->gives_up_at = virtual_now + random_about(SECONDS(4));
    self->cancels = happens(25);
    follow_ticket(self, anp_ticket_queue(self->member->core, &self->ticket, &request),
                  pause_between_commands);
}

static anypool_status resize(member *owner)
{
    const group *kind = owner->group;
    anp_sizes sizes = {kind->keys ? 0 : random_below(3), 1 + random_below(8), ANYPOOL_DEFAULT};
    if (kind->options.max_weight != ANYPOOL_NEVER) {
        sizes.max_weight = 2 + random_below(10);
        owner->highest_max_weight = anp_max(owner->highest_max_weight, sizes.max_weight);
    }
    owner->highest_max_size = anp_max(owner->highest_max_size, sizes.max_size);
    return anp_core_resize(owner->core, &sizes, NULL);
}

static anypool_status set_key_limits(const member *owner, anp_key_name *name)
{
    int64_t floor = happens(50) ? random_below(3) : 0;
    int64_t cap = happens(50) ? 1 + random_below(3) : ANYPOOL_DEFAULT;
    return name ? anp_core_set_key_limits(owner->core, name, floor, cap, NULL) : ANYPOOL_OK;
}

static void record_stats(const task *self, const anp_key_name *name)
{
    anypool_stats stats;
    anp_core_stats(self->member->core, name, &stats);
    record(self, "sees size %u, %u idle, %u in use, %u waiting, %d spares, weight %d, %d leases",
           stats.size, stats.idle, stats.in_use, stats.waiting, (int)stats.spares_target,
           (int)stats.weight, (int)stats.acquired);
}

/* So many leases within one tick that the evictor is left to clear the cache. */
static void burst(const task *self, anp_key_name *name)
{
    anp_core *core = self->member->core;
    anp_request request = {.wait = ANP_WAIT_LEASE, .key = name, .caller = self->number};
    anypool_lease lease;
    for (int cached = 0, locked = 0; cached < 1100 && locked < 4;) {
        if (name ? anp_fast_acquire_keyed(core, name, self->number, &lease)
                 : anp_fast_acquire(core, anp_this_thread(), self->number, &lease)) {
            cached++;
        } else if (anp_lease_take(core, &request, &lease)) {
            locked++;
        } else {
            return;
        }
        if (!anp_fast_release(core, lease.id, false)) {
            CHECK_EQUAL(anp_lease_end(core, lease.id, false, ANP_RETURNED, NULL), ANYPOOL_OK);
        }
    }
}

/* For a host with the rules of another pool. */
static void rare_command(const member *owner)
{
    if (happens(10)) {
        anp_core_stop_evicting(owner->core);
    } else if (happens(20) && !owner->group->keys) {
        anp_core_fail_permanently(owner->core);
    } else {
        anp_core_check_idle(owner->core);
    }
}

static anypool_status change_something(task *self, char key)
{
    member *owner = self->member;
    anp_key_name own_name = name_of(&key);
    anp_key_name *name = owner->group->keys && happens(70) ? &own_name : NULL;
    if (owner->group->rests && name && happens(25)) {
        return rest_key(owner, key);
    }
    if (owner->group->has_items && happens(10)) {
        return set_items(owner, happens(50));
    }
    switch (random_below(11)) {
    case 0:
        return resize(owner);
    case 1:
        return set_key_limits(owner, name);
    case 2:
        note_fresh_start(owner, name);
        return anp_core_invalidate(owner->core, name, NULL);
    case 3:
        note_fresh_start(owner, name);
        return anp_core_refresh(owner->core, name, NULL);
    case 4:
        owner->down_until[(int)key] = virtual_now + random_about(SECONDS(2));
        break;
    case 5: /* some new resources are dead too */
        owner->dead_up_to = (int)world.all_resources.count + (happens(30) ? 6 : 0);
        break;
    case 6:
        rare_command(owner);
        break;
    case 7:
        burst(self, owner->group->keys && !owner->group->has_items ? &own_name : NULL);
        break;
    case 8:
        owner->workers_rest_until = happens(25) ? virtual_now + random_about(SECONDS(1)) : 0;
        break;
    case 9:
        virtual_suspended += happens(25) && !world.setting->limit ? SECONDS(5) : 0;
        /* fall through */
    default:
        record_stats(self, name);
    }
    return ANYPOOL_OK;
}

static void command(actor *running)
{
    task *self = task_of(running);
    member *owner = self->member;
    if (world.resting) {
        return;
    }
    if (owner->clock && happens(50)) {
        anp_clock_move(owner->clock, random_below(3000));
        wait_for(self, ANP_WAIT_DUE_PASS);
    } else if (happens(20)) {
        wait_for(self, happens(50) ? ANP_WAIT_READY : ANP_WAIT_PASS);
    } else {
        char key = (char)random_below(owner->group->keys);
        pause_between_commands(self, (int)change_something(self, key));
    }
}

void add_operator(member *owner)
{
    pause_between_commands(add_task(owner, command), ANYPOOL_OK);
}
