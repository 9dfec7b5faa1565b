/* Keeps count of what the resources weigh. */
#include "capacity.h"

static void add(anp_weights *all, anp_state state, anp_role role, int64_t weight)
{
    if (!anp_is_resource(state)) {
        return;
    }
    bool leaving = state == ANP_DESTROYING || state == ANP_WRITTEN_OFF ||
                   role == ANP_ROLE_DRAINING || role == ANP_ROLE_RETIRING;
    all->total += weight;
    all->staying += leaving ? 0 : weight;
    all->written_off += state == ANP_WRITTEN_OFF ? weight : 0;
    if (state == ANP_DESTROYING) {
        *(role == ANP_ROLE_NONE ? &all->slow : &all->freeing) += weight;
    }
}

bool anp_counts_room(const anp_core *core)
{
    return anp_options_of(core)->max_weight > 0;
}

void anp_count_room(anp_core *core, const anp_slot *slot, anp_state was, anp_role had)
{
    anp_weights *all = &core->features.weights;
    int64_t weight = slot->key->room.weight;
    if (!weight) {
        return;
    }
    add(all, was, had, -weight);
    add(all, (anp_state)slot->state, (anp_role)slot->role, weight);
    if (slot->state == ANP_DESTROYING && slot->role == ANP_ROLE_NONE) {
        all->slow_counts_until =
            anp_max(all->slow_counts_until, slot->started_at + ANP_LONGEST_WAIT_FOR_DESTROY);
    }
}

bool anp_counts_on_slow_destroys(const anp_core *core)
{
    return core->now < core->features.weights.slow_counts_until;
}

int64_t anp_free_weight(const anp_core *core)
{
    return anp_options_of(core)->max_weight - core->features.weights.total -
           core->demand.reserved.weight;
}

int64_t anp_coming_weight(const anp_core *core)
{
    const anp_weights *all = &core->features.weights;
    return anp_free_weight(core) + all->freeing +
           (anp_counts_on_slow_destroys(core) ? all->slow : 0);
}

int64_t anp_stuck_weight(const anp_core *core)
{
    const anp_weights *all = &core->features.weights;
    return all->written_off + (anp_counts_on_slow_destroys(core) ? 0 : all->slow);
}

/* A stuck create may be one that was filling a floor. Adding the stuck weight to the floors' would
 * then count it twice, so this takes the larger of the two. */
int64_t anp_weight_beside(const anp_core *core, const anp_key *key)
{
    bool fills_floor = anp_existing_or_creating(&key->counts) < key->floor;
    int64_t floors = core->floors.weight - (fills_floor ? key->room.weight : 0);
    return anp_options_of(core)->max_weight - anp_max(floors, core->features.weights.stuck) -
           key->room.weight;
}
