/* Tells the other members of this pool's rests, and has its keys rest for theirs. If memory runs
 * out, a rest stays this pool's own. */
#include "core.h"

static void announce(anp_core *core, anp_cap_rest change)
{
    anp_permits *all = core->features.permits;
    if (change.hash && !core->closed && anp_rests_change(&all->rest_changes, change)) {
        (void)anp_rests_change(&all->rests, change);
        anp_permits_flush(core);
    }
}

void anp_announce_rest(anp_core *core, const anp_key *key, int64_t span)
{
    anp_cap_rest change = {.hash = key->features.permits->hash,
                           .until = core->now + anp_min(span, ANP_LONGEST_STORED_REST)};
    const anp_cap_rest *known = anp_rests_find(&core->features.permits->rests, change.hash);
    if (span > 0 && (!known || known->until < change.until)) {
        announce(core, change);
    }
}

void anp_announce_end_of_rests(anp_core *core, const anp_key_name *name)
{
    if (name) {
        announce(core, (anp_cap_rest){.hash = anp_hash_in_store(name), .replaces = true});
    }
    for (anp_entry *entry = name ? NULL : core->resting.first; entry;
         entry = anp_sorted_next(entry)) {
        uint64_t hash = anp_resting_key(entry)->features.permits->hash;
        announce(core, (anp_cap_rest){.hash = hash, .replaces = true});
    }
}

void anp_apply_known_rest(anp_core *core, anp_key *key)
{
    const anp_cap_rest *known =
        anp_rests_find(&core->features.permits->rests, key->features.permits->hash);
    if (known && known->until > core->now) {
        anp_rest(core, key, known->until - core->now);
    }
}

bool anp_pass_rests_to_store(anp_core *core, anp_exchange *exchange)
{
    anp_cap_rests *changes = &core->features.permits->rest_changes;
    ANP_EACH (const anp_cap_rest, change, changes->entries, changes->count) {
        if (!anp_rests_change(&exchange->rest_changes, *change)) {
            return false;
        }
    }
    changes->count = 0;
    return true;
}

static void take_change(anp_core *core, const anp_cap_rest *change)
{
    anp_permits *all = core->features.permits;
    (void)anp_rests_change(&all->rests, *change);
    for (anp_entry *entry = anp_sorted_find(&all->keys_by_hash, (int64_t)change->hash);
         entry && entry->order == (int64_t)change->hash; entry = anp_sorted_next(entry)) {
        anp_key *key = ANP_CONTAINER(entry, anp_key_permits, by_hash)->key;
        if (change->replaces) {
            anp_end_rest(core, key);
        }
        if (change->until > core->now && anp_may_rest(core, key)) {
            anp_rest(core, key, change->until - core->now);
        }
    }
}

/* A change that this pool has made during the exchange is newer than what the store has said. */
void anp_take_rest_news(anp_core *core, const anp_member *member)
{
    anp_permits *all = core->features.permits;
    const anp_cap_rests *news = &member->rest_news;
    ANP_EACH (const anp_cap_rest, change, news->entries, core->closed ? 0 : news->count) {
        const anp_cap_rest *own = anp_rests_find(&all->rest_changes, change->hash);
        if (!own || !(own->replaces || change->replaces)) {
            take_change(core, change);
        }
    }
    anp_rests_drop_ended(&all->rests, core->now);
}
