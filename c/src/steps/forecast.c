/* With max_surge: decides when each resource is due for a successor.
 *
 * The forecasts are ordered by the time at which each successor must start. Only so many can be
 * built at once, so the first is started early if one further back would otherwise be late. That is
 * what staggers resources that reach their limit together. */
#include "steps.h"

/* How many forecasts are examined. Any others are taken to be as urgent as the last of these. */
#define LOOKAHEAD 16

static void forecast(anp_core *core, anp_slot *slot)
{
    int64_t slack = anp_slack_for_uses(core, slot);
    int64_t for_uses = slack < 0 ? core->pool_time + slack : anp_after(core->pool_time, slack);
    anp_succession_forecast(core, slot, anp_min(anp_start_for_lifetime(core, slot), for_uses));
}

void anp_forecast_new(anp_core *core, anp_slot *slot)
{
    if (slot->outdated) {
        anp_succession_mark_due(core, slot);
    } else if (core->config.max_surge) {
        anp_succession_forecast(core, slot, anp_start_for_lifetime(core, slot));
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
    if (anp_is_in_service(slot) && !slot->due && !slot->partner) {
        int64_t was = slot->has_forecast ? own->node.order : ANYPOOL_NEVER;
        forecast(core, slot);
        core->needs_dispatch |= slot->has_forecast && own->node.order < was;
    }
    core->needs_dispatch |= core->config.max_uses != ANYPOOL_NEVER;
}

static anp_slot *first_forecast(const anp_core *core)
{
    return ANP_CONTAINER(core->succession.forecasts.first, anp_slot, extra);
}

/* The pool time at which the first successor must start, for all that follow it to be in time.
 * max_lifetime can give a time in the future. max_uses gives either now or never, because the uses
 * may stop, and each lease brings another review. */
static int64_t next_start(anp_core *core)
{
    anp_succession *succession = &core->succession;
    int64_t at_once = anp_min(core->config.max_surge, core->config.max_creating);
    int64_t start = ANYPOOL_NEVER;
    anp_entry *entry = succession->forecasts.first;
    for (int count = 0; count < LOOKAHEAD && entry; count++, entry = anp_sorted_next(entry)) {
        const anp_slot *slot = ANP_CONTAINER(entry, anp_slot, extra);
        int64_t ahead = count < LOOKAHEAD - 1 ? count : (int64_t)succession->forecast_count - 1;
        int64_t queueing = (succession->pairs + ahead) / at_once * anp_build_time(slot->key);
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

/* Whether a resource that is due already waits for its turn to have a successor built. */
static bool has_a_backlog(const anp_core *core)
{
    for (int list = 0; list < ANP_DUE_KEY_LISTS; list++) {
        if (core->succession.due_keys[list].first) {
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
    int64_t forecast_start = first->extra->forecast.node.order;
    if (start <= core->pool_time && anp_deserves_successor(core, first)) {
        anp_succession_mark_due(core, first);
    } else if (start <= core->pool_time) {
        anp_succession_withdraw(core, first); /* until it is lent */
    } else if (forecast_start <= core->pool_time) {
        /* Its uses have slowed or stopped. Its next lease will make a new forecast. */
        anp_succession_forecast(core, first, anp_start_for_lifetime(core, first));
    } else {
        anp_dispatch_at(core, anp_in_real_time(core, anp_min(start, forecast_start)));
        return false;
    }
    return true;
}
