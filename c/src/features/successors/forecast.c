/* With max_surge: decides when each resource is due for a successor.
 *
 * The forecasts are ordered by the time at which each successor must start. Only so many can be
 * built at once, so the first is started early if one further back would otherwise be late. That is
 * what staggers resources that reach their limit together. */
#include "core.h"

_Static_assert(offsetof(anp_slot_extra, forecast.entry) == 0, "a slot is found from its forecast");

static anp_slot *first_forecast(const anp_core *core)
{
    return ANP_CONTAINER(core->features.successors.forecasts.first, anp_slot, extra);
}

void anp_forecast_new(anp_core *core, anp_slot *slot)
{
    if (anp_options_of(core)->max_surge) {
        slot->extra->forecast.use_interval = 0;
    }
    if (slot->outdated) {
        anp_mark_due(core, slot);
    } else if (anp_options_of(core)->max_surge) {
        anp_set_forecast(core, slot, anp_start_for_lifetime(core, slot));
    }
}

void anp_forecast_lease(anp_core *core, anp_slot *slot)
{
    anp_forecast *own = &slot->extra->forecast;
    if (slot->uses > 1) {
        /* Capped, so that after a pause the average soon catches up with a burst. */
        int64_t interval =
            anp_max(anp_min(core->now - own->lent_at, 2 * anp_build_time(slot->key)), 1);
        own->use_interval = own->use_interval ? ((3 * own->use_interval) + interval) / 4 : interval;
    }
    own->lent_at = core->now;
    if (!anp_is_in_service(slot) || slot->succession.stage > ANP_HAS_FORECAST) {
        return;
    }
    int64_t slack = anp_slack_for_uses(core, slot);
    int64_t for_uses = slack < 0 ? core->pool_time + slack : anp_after(core->pool_time, slack);
    int64_t start_at = anp_min(anp_start_for_lifetime(core, slot), for_uses);
    bool had_forecast = slot->succession.stage == ANP_HAS_FORECAST;
    bool is_earlier = start_at < (had_forecast ? own->entry.order : ANYPOOL_NEVER);
    const anp_slot *first = first_forecast(core);
    anp_set_forecast(core, slot, start_at);
    /* The first may have been too young to replace, and have held up one that is due. */
    if (is_earlier || first_forecast(core) != first) {
        core->needs_dispatch = true;
    }
}

/* The pool time at which the first successor must start, for all that follow it to be in time.
 * max_lifetime can give a time in the future. max_uses gives either now or never, because the uses
 * may stop, and each lease brings another review. */
static int64_t next_start(const anp_core *core)
{
    const anp_successors *all = &core->features.successors;
    int64_t at_once = anp_min(anp_options_of(core)->max_surge, core->config.max_creating);
    int64_t start = ANYPOOL_NEVER;
    anp_entry *entry = all->forecasts.first;
    for (int count = 0; count < ANP_LOOKAHEAD && entry; count++, entry = anp_sorted_next(entry)) {
        const anp_slot *slot = ANP_CONTAINER(entry, anp_slot, extra);
        /* Any further forecasts are taken to be as urgent as the last that is looked at. */
        int64_t ahead = count < ANP_LOOKAHEAD - 1 ? count : (int64_t)all->forecasts.count - 1;
        int64_t queueing = (all->pairs + ahead) / at_once * anp_build_time(slot->key);
        int64_t for_lifetime = anp_start_for_lifetime(core, slot);
        if (for_lifetime != ANYPOOL_NEVER) {
            start = anp_min(start, for_lifetime - queueing);
        }
        if (anp_slack_for_uses(core, slot) <= queueing) {
            start = anp_min(start, core->pool_time);
        }
    }
    return start;
}

/* Otherwise a pool that nobody uses would renew its resources for ever. */
static bool deserves_successor(const anp_core *core, const anp_slot *slot)
{
    const anp_key *key = slot->key;
    const uint32_t *states = key->counts.states;
    /* This counts the resource itself, but none that has already been denied a successor. */
    int64_t renewing = key->features.successors.renewing;
    int64_t unlent = renewing - states[ANP_LENT] - states[ANP_CACHED];
    return slot->uses > 0 || renewing <= anp_floor_of(core, key) ||
           (anp_idle_target(key) > 0 && unlent <= anp_idle_target(key));
}

/* Whether a resource that is due is already waiting to have a successor built. */
static bool has_a_backlog(const anp_core *core)
{
    for (int list = 0; list < ANP_DUE_KEY_LISTS; list++) {
        if (core->features.successors.due_keys[list].first) {
            return !anp_surge_is_stalled(core);
        }
    }
    return false;
}

bool anp_forecasts_review(anp_core *core)
{
    anp_slot *first = first_forecast(core);
    if (!first || has_a_backlog(core) || !anp_may_add_successor(core)) {
        return false;
    }
    int64_t start = anp_max(next_start(core), anp_earliest_start(core, first));
    int64_t forecast_start = first->extra->forecast.entry.order;
    if (start <= core->pool_time && deserves_successor(core, first)) {
        anp_mark_due(core, first);
    } else if (start <= core->pool_time) {
        anp_leave_stage(core, first); /* until it is lent */
    } else if (forecast_start <= core->pool_time) {
        /* Its uses have slowed or stopped. Its next lease will make a new forecast. */
        anp_set_forecast(core, first, anp_start_for_lifetime(core, first));
    } else {
        anp_dispatch_at(core, anp_in_real_time(core, anp_min(start, forecast_start)));
        return false;
    }
    return true;
}
