/* Keeps each key's target for spares up to date.
 *
 * With spares="auto", the spares must last for as long as it takes to create more. So the pool
 * tracks the draw: how many new resources were needed in about the time of one create. A new
 * resource is needed when one is used up, or when more are busy than lately. The target is the
 * highest recent draw. That covers random arrivals and bursts alike, and rises at once with the
 * load. */
#include "core.h"

/* A peak is remembered for one to two windows. */
#define SHORTEST_WINDOW ANP_SECOND
#define LONGEST_WINDOW (60 * ANP_SECOND)
/* Needs fade from the draw over this many times the duration of a create. */
#define MARGIN 1.25

static double highest(anp_peak peak)
{
    return peak.current > peak.previous ? peak.current : peak.previous;
}

static void observe(anp_peak *peak, double value)
{
    peak->current = value > peak->current ? value : peak->current;
}

static void move_window(const anp_core *core, anp_key_spares *spares)
{
    if (core->pool_time < spares->window_ends) {
        return;
    }
    int64_t window = anp_max(anp_min(core->config.idle_timeout, LONGEST_WINDOW), SHORTEST_WINDOW);
    bool adjacent = core->pool_time < spares->window_ends + window;
    spares->peak_draw = (anp_peak){.previous = adjacent ? spares->peak_draw.current : 0};
    spares->peak_busy = (anp_peak){.previous = adjacent ? spares->peak_busy.current : 0};
    spares->window_ends = core->pool_time + window;
}

/* Close to exp(-x), which would need the maths library. */
static double fade(double x)
{
    return 1 / (1 + (x * (1 + (x * (0.5 + (x / 6))))));
}

static void track_draw(const anp_core *core, anp_key *key, int64_t busy)
{
    anp_key_spares *spares = &key->features.spares;
    move_window(core, spares);
    /* Not the sum: the lease that raises the peak may be the one that uses a resource up. */
    int64_t needed = anp_max(busy - (int64_t)highest(spares->peak_busy), spares->used_up);
    observe(&spares->peak_busy, (double)busy);
    if (needed == 0) {
        return;
    }
    if (key->create_time > 0) {
        spares->draw *=
            fade((double)(core->now - spares->draw_at) / (MARGIN * (double)key->create_time));
    }
    spares->draw += (double)needed;
    spares->draw_at = core->now;
    observe(&spares->peak_draw, spares->draw);
}

static int64_t target_of(const anp_core *core, const anp_key *key, int64_t busy)
{
    bool used =
        busy > 0 || core->pool_time - key->features.spares.used_at < core->config.idle_timeout;
    if (!core->sole_key && (!used || anp_existing(&key->counts) == 0)) {
        return 0;
    }
    if (anp_options_of(core)->spares != ANYPOOL_AUTO) {
        return anp_options_of(core)->spares;
    }
    /* Until a create has succeeded, there is no telling how many are needed. */
    int64_t draw = (int64_t)(highest(key->features.spares.peak_draw) + 0.5);
    return used && key->create_time > 0 ? anp_min(draw, anp_key_cap(core, key)) : 0;
}

void anp_spares_set_target(anp_core *core, anp_key *key)
{
    const uint32_t *states = key->counts.states;
    int64_t busy =
        states[ANP_LENT] + states[ANP_CACHED] + anp_resources_for(core, anp_waiting_for(key));
    if (busy > 0) {
        key->features.spares.used_at = core->pool_time;
    }
    if (anp_options_of(core)->spares == ANYPOOL_AUTO) {
        track_draw(core, key, anp_min(busy, anp_key_cap(core, key)));
    }
    key->features.spares.used_up = 0;
    int64_t target = core->closed ? 0 : target_of(core, key, busy);
    if (target != key->features.spares.target) {
        core->features.spares.target += target - key->features.spares.target;
        key->features.spares.target = target;
        anp_key_touch(core, key);
    }
}

void anp_spares_review(anp_core *core, anp_key *key, anp_review *review)
{
    anp_key_spares *own = &key->features.spares;
    const uint32_t *states = key->counts.states;
    int64_t missing = anp_min(own->target - states[ANP_IDLE] - states[ANP_VALIDATING],
                              anp_own_cap(core, key) - anp_existing(&key->counts));
    core->features.spares.missing += anp_max(missing, 0) - own->missing;
    own->missing = anp_max(missing, 0);
    if (own->target > 0) { /* an automatic one may fall then */
        anp_review_again_at(core, review, anp_in_real_time(core, own->window_ends));
    }
}

/* A cached resource is no spare, since it can be lent without the lock. */
int64_t anp_spares_to_create(const anp_core *core, const anp_key *key)
{
    const uint32_t *states = key->counts.states;
    int64_t unlent = anp_existing_or_creating(&key->counts) - states[ANP_LENT] - states[ANP_CACHED];
    int64_t waiting = anp_waiting_for(key) - key->counts.roles[ANP_ROLE_INLINE_DESTROY];
    return key->features.spares.target + anp_resources_for(core, waiting) - unlent;
}

/* Those that there is no room for do not count. */
bool anp_spares_are_ready(const anp_core *core)
{
    const anp_key *next = anp_next_in_line(core);
    bool out_of_room = next && !anp_has_room_for(core, next) &&
                       core->counts.states[ANP_CREATING] + anp_destroying(&core->counts) == 0;
    return core->features.spares.missing == 0 || out_of_room ||
           anp_exceeds_max_size(core, anp_existing(&core->counts) + 1);
}

void anp_spares_note_lease(const anp_core *core, const anp_slot *slot)
{
    slot->key->features.spares.used_up += slot->uses == core->config.max_uses;
}

void anp_spares_note_return(const anp_core *core, const anp_slot *slot, anp_ending ending)
{
    anp_key_spares *own = &slot->key->features.spares;
    bool lost = ending != ANP_RETURNED && ending != ANP_SUSPECT;
    own->used_at = core->pool_time;
    own->used_up += lost && slot->uses < core->config.max_uses;
}
