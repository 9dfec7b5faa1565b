/* The calls that look at the pool. */
#include "engine.h"

const char *anp_core_name(const anp_core *core)
{
    return core->name;
}

const char *anp_core_label(const anp_core *core)
{
    return core->label;
}

bool anp_core_has_keys(const anp_core *core)
{
    return !core->sole_key;
}

int64_t anp_core_acquire_timeout_ms(const anp_core *core)
{
    return core->config.acquire_timeout_ms;
}

double anp_core_stats(anp_core *core, const anp_key_name *name, anypool_stats *stats)
{
    anp_enter(core);
    static const anp_key unknown;
    const anp_key *key = name ? anp_key_find(core, name) : NULL;
    key = name && !key ? &unknown : key;
    double wait_time = anp_counts_read(key ? &key->counts : &core->counts, stats);
    stats->waiting = key ? anp_waiting_for(key) : core->waiters.count;
    stats->backing_off = key ? key->backoff.delay || key->refills.delay
                             : core->failing.first || core->failing_refills.first;
    stats->resting = key ? anp_is_resting(key) : core->resting.count;
    anp_add_room_stats(core, key, stats);
    anp_add_feature_stats(core, key, stats);
    anp_unlock(core);
    return wait_time;
}

bool anp_core_knows_key(anp_core *core, anp_key_name *name)
{
    anp_lock(core);
    const anp_key *key = anp_key_find(core, name);
    anp_recall_room(key, name);
    anp_unlock(core);
    return key != NULL;
}

void anp_core_census(anp_core *core, anp_key_census *census)
{
    anp_enter(core);
    *census = (anp_key_census){.known = core->keys.known.count, .failing = core->failing.count};
    anp_link *failing = core->failing.first;
    anp_link *waiter = core->waiters.first;
    anp_link *lease = core->lent.first;
    anp_link *idle = core->idle.last;
    enum { ROUNDS = sizeof census->tags / sizeof census->tags[0] / 4 };
    for (int round = 0; round < ROUNDS; round++) {
        if (failing) {
            census->tags[census->sampled++] = ANP_CONTAINER(failing, anp_key, failing_link)->tag;
            failing = failing->next;
        }
        if (waiter) {
            census->tags[census->sampled] = anp_ticket_of(waiter)->key->tag;
            census->sampled += anp_ticket_of(waiter)->key != core->any_key;
            waiter = waiter->next;
        }
        if (lease) {
            census->tags[census->sampled++] = anp_slot_of(lease)->key->tag;
            lease = lease->next;
        }
        if (idle) {
            census->tags[census->sampled++] = anp_slot_of(idle)->key->tag;
            idle = idle->prev;
        }
    }
    anp_unlock(core);
}

/* Where to go on after other threads have had the lock: behind the last lease that was copied and
 * is still out. */
static anp_link *resume_after(anp_core *core, const anp_lease_info *copied, uint32_t count)
{
    while (count-- > 0) {
        const anp_slot *lease = anp_slot_for_lease(core, copied[count].id);
        if (lease->list == &core->lent && anp_lease_id(lease) == copied[count].id) {
            return lease->link.next;
        }
    }
    return core->lent.first;
}

uint32_t anp_core_leases(anp_core *core, anp_lease_info *leases, uint32_t room)
{
    anp_enter(core);
    uint32_t count = 0;
    anp_link *link = core->lent.first;
    while (link && count < room) {
        const anp_slot *lease = anp_slot_of(link);
        int64_t age = core->pool_time - lease->since;
        leases[count++] = (anp_lease_info){
            .id = anp_lease_id(lease),
            .holder = anp_holder(lease),
            .held = (double)age / 1e9,
            .overdue = age >= core->config.leak_timeout,
        };
        link = link->next;
        if (count % ANP_BATCH == 0) {
            anp_end_batch(core);
            link = resume_after(core, leases, count);
        }
    }
    count = link ? (uint32_t)anp_max(core->lent.count, count + 1) : count;
    anp_unlock(core);
    return count;
}

uint32_t anp_core_max_size(anp_core *core)
{
    anp_lock(core);
    uint32_t max_size = core->config.max_size;
    anp_unlock(core);
    return max_size;
}

double anp_core_longest_wait(anp_core *core)
{
    anp_lock(core);
    const anp_ticket *oldest = anp_ticket_of(core->waiters.first);
    int64_t waited = oldest ? core->now - oldest->since : 0;
    anp_unlock(core);
    return (double)waited / 1e9;
}

bool anp_core_is_closed(anp_core *core)
{
    anp_lock(core);
    bool closed = core->closed;
    anp_unlock(core);
    return closed;
}

bool anp_core_is_finished(anp_core *core)
{
    anp_lock(core);
    bool finished = core->finished;
    anp_unlock(core);
    return finished;
}
