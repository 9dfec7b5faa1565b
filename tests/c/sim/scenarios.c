/* Scenarios that a seed decides. */
#include "simulation.h"

scenario usual_scenario(int64_t limit)
{
    return (scenario){.seed = 1,
                      .limit = limit,
                      .latency = MILLISECONDS(1),
                      .create = MILLISECONDS(20),
                      .destroy = MILLISECONDS(1),
                      .settle = SECONDS(3),
                      .measure = SECONDS(10)};
}

static bool one_in(int64_t chances)
{
    return random_below(chances) == 0;
}

static int between(int least, int most)
{
    return least + (int)random_below(most - least + 1);
}

static anypool_options random_options(bool has_keys)
{
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    options.max_size = (uint32_t)between(2, 6);
    options.fail_fast = false;
    options.max_backoff_ms = 100;
    options.min_idle = !has_keys && one_in(4) ? 2 : 0;
    options.spares = one_in(5) ? 1 : options.spares;
    options.spares = one_in(10) ? ANYPOOL_AUTO : options.spares;
    options.max_surge = one_in(4);
    options.max_shares = one_in(4) ? 3 : 1;
    options.spread = !options.spares && one_in(5);
    options.max_uses = one_in(5) ? between(1, 50) : options.max_uses;
    options.max_lifetime_ms = one_in(5) ? 1500 : options.max_lifetime_ms;
    options.max_creating = one_in(4) ? 1 : options.max_creating;
    options.tenure_ms = one_in(4) ? between(0, 2) * INT64_C(100) : options.tenure_ms;
    options.max_per_key = has_keys && one_in(4) ? 2 : options.max_per_key;
    options.max_weight = has_keys && one_in(4) ? between(4, 9) : options.max_weight;
    return options;
}

static group random_group(bool has_keys)
{
    group kind = {.members = between(1, 3), .options = random_options(has_keys)};
    kind.callers = between(1, 4);
    kind.use = MILLISECONDS(between(2, 30));
    kind.pause = one_in(2) ? 0 : MILLISECONDS(between(1, 300));
    kind.keys = has_keys ? between(1, 5) : 0;
    kind.floor = has_keys && one_in(6);
    kind.discard_percent = one_in(4) ? 10 : 0;
    kind.refresh_percent = one_in(6) ? 2 : 0;
    kind.never_waits = one_in(8);
    return kind;
}

scenario random_steady_scenario(uint64_t seed)
{
    begin_virtual_time(seed);
    scenario setting = usual_scenario(between(2, 12));
    bool has_keys = one_in(2);
    setting.seed = seed;
    setting.settle = SECONDS(1);
    setting.measure = SECONDS(12);
    setting.per_key = has_keys && one_in(2) ? between(1, 3) : 0;
    setting.keys_in_row = one_in(2) ? (uint32_t)between(1, 2) : 0;
    setting.latency = MICROSECONDS(one_in(3) ? 5000 : 500);
    setting.destroy = MILLISECONDS(one_in(3) ? 20 : 1);
    setting.failure_percent = one_in(5) ? 10 : 0;
    for (int left = between(1, 3); left > 0; left--) {
        setting.groups[left - 1] = random_group(has_keys && (setting.per_key || !one_in(3)));
    }
    return setting;
}

/* Sets the option to a time of up to 'most_ms', one time in 'chances'. */
static void maybe_set(int64_t *option_ms, int chances, int most_ms)
{
    *option_ms = one_in(chances) ? between(1 + (most_ms / 10), most_ms) : *option_ms;
}

static void add_other_options(anypool_options *options, bool validates)
{
    options->max_size = one_in(8) ? 1 : options->max_size + (one_in(4) ? 4 : 0);
    options->min_idle = (uint32_t)anp_min(options->min_idle, options->max_size);
    options->fail_fast = one_in(2) ? ANYPOOL_DEFAULT : one_in(2);
    options->max_waiters = one_in(6) ? between(0, 2) : options->max_waiters;
    options->max_surge *= between(1, 2);
    options->spares *= options->spares > 0 ? between(1, 3) : 1;
    options->inline_callbacks = one_in(3) ? between(1, 7) : 0;
    options->validate_after_ms = one_in(3) ? 0 : options->validate_after_ms;
    maybe_set(&options->acquire_timeout_ms, 4, 2000);
    maybe_set(&options->max_backoff_ms, 2, 5000);
    maybe_set(&options->max_lifetime_ms, 4, 10000);
    maybe_set(&options->idle_timeout_ms, 2, 5000);
    maybe_set(&options->hard_idle_timeout_ms, 6, 10000);
    maybe_set(&options->eviction_interval_ms, 4, 3000);
    maybe_set(&options->leak_timeout_ms, 4, 3000);
    maybe_set(&options->callback_timeout_ms, 4, 4000);
    options->callback_timeout_ms = one_in(10) ? ANYPOOL_NEVER : options->callback_timeout_ms;
    if (validates) {
        maybe_set(&options->keepalive_interval_ms, 4, 3000);
    }
}

static void vary_host(group *kind)
{
    static const unsigned optional[] = {ANP_HAS_VALIDATE, ANP_HAS_RESET, ANP_HAS_EVENT_HANDLER};
    ANP_EACH (const unsigned, capability, optional, 3) {
        kind->host.capabilities |= one_in(3) ? 0U : *capability;
    }
    kind->host.capabilities |= one_in(4) ? ANP_HAS_TASKS : 0U;
    kind->evictor_spawns = !anp_host_has(kind->host, ANP_HAS_TASKS) && one_in(2);
    kind->has_no_destroy = one_in(10);
    kind->has_manual_clock = one_in(8);
    if (!kind->keys && kind->options.max_shares == 1 && one_in(6)) {
        kind->host.compatibility = (unsigned)between(0, 3);
        kind->host.max_idle = (uint32_t)between(0, 2);
    }
}

/* 'pace' stretches every time, so that some runs reach the rules that take seconds. */
static void vary_group(group *kind, int64_t pace, bool has_cap)
{
    anypool_options *options = &kind->options;
    kind->members = has_cap ? between(1, 2) : 1;
    kind->callers = between(1, has_cap ? 4 : 8);
    kind->use *= pace;
    kind->pause = one_in(3) ? kind->use / 4 : kind->pause * pace;
    kind->rests = kind->keys && one_in(3);
    kind->endless_leases = one_in(8);
    kind->variety_percent = one_in(4) ? 0 : 15;
    kind->between_commands = one_in(5) ? 0 : MILLISECONDS(between(30, 300)) * pace;
    if (kind->keys && one_in(3)) {
        options->max_weight = between(4, 9);
    }
    if (!kind->keys && !has_cap) {
        options->tenure_ms = ANYPOOL_DEFAULT;
    }
    options->max_surge = options->max_surge || one_in(5);
    vary_host(kind);
    add_other_options(options, anp_host_has(kind->host, ANP_HAS_VALIDATE));
}

scenario random_scenario(uint64_t seed)
{
    scenario setting = random_steady_scenario(seed);
    if (!one_in(3)) {
        setting.limit = setting.per_key = 0;
        setting.groups[0] = random_group(!one_in(3));
        setting.groups[1].members = setting.groups[2].members = 0;
    }
    int64_t pace = one_in(2) ? 1 : between(2, 15);
    setting.fail_open = one_in(8);
    setting.create = MILLISECONDS(between(1, 40)) * pace;
    setting.destroy = one_in(4) ? MICROSECONDS(10) : setting.destroy * pace;
    setting.warm_up = one_in(4) ? 5 * setting.create : 0;
    setting.trouble = one_in(3) ? 1 : between(5, 40);
    setting.settle = 0;
    setting.measure = SECONDS(3) * pace;
    ANP_EACH (group, kind, setting.groups, MOST_GROUPS) {
        if (kind->members) {
            vary_group(kind, pace, setting.limit > 0);
        }
    }
    return setting;
}

/* Leases, creates and pauses are long, so that no exchange is under way as another event comes. */
scenario random_comparable_scenario(uint64_t seed)
{
    begin_virtual_time(seed);
    scenario setting = {.seed = seed, .latency = 6, .measure = SECONDS(30), .comparable = true};
    setting.create = MILLISECONDS(between(20, 400));
    setting.destroy = MILLISECONDS(between(5, 100));
    setting.keys_in_row = one_in(2) ? (uint32_t)between(1, 2) : 0;
    bool has_keys = !one_in(6);
    group *kind = setting.groups;
    *kind = (group){1, between(2, 12), MILLISECONDS(between(100, 600)), .begins_after = SECONDS(1)};
    kind->pause = MILLISECONDS(between(50, 1000));
    kind->keys = has_keys ? between(2, 10) : 0;
    kind->floor = has_keys && one_in(4);
    kind->discard_percent = one_in(3) ? 10 : 0;
    kind->variety_percent = one_in(4) ? 0 : 15;
    kind->options = random_options(has_keys);
    anypool_options *options = &kind->options;
    options->tenure_ms = has_keys && one_in(2) ? between(1, 2000) : 0;
    options->max_waiters = one_in(4) ? between(0, 4) : options->max_waiters;
    options->inline_callbacks = one_in(4) ? between(1, 7) : 0;
    return setting;
}

static group random_item_group(int64_t pace, bool has_cap, bool lends_items)
{
    group made = random_group(true);
    group *kind = &made;
    vary_group(kind, pace, has_cap);
    anypool_options *options = &kind->options;
    kind->has_items = kind->rests = true;
    kind->lends_items = lends_items;
    kind->several_percent = one_in(2) ? 25 : 0;
    kind->floor = 0;
    options->spread = !one_in(3);
    options->max_size = one_in(2) ? 12 : options->max_size;
    options->min_idle =
        options->max_size == 12 && options->max_weight == ANYPOOL_NEVER && one_in(3);
    options->max_per_key = kind->lends_items ? 1 : between(1, 3);
    options->max_surge = kind->lends_items ? 0 : options->max_surge;
    kind->has_no_destroy = kind->has_no_destroy || kind->lends_items;
    return made;
}

scenario random_item_scenario(uint64_t seed)
{
    scenario setting = random_scenario(seed);
    setting.limit = setting.per_key = 0;
    setting.groups[1].members = setting.groups[2].members = 0;
    setting.groups[0] = random_item_group(setting.measure / SECONDS(3), false, one_in(2));
    return setting;
}

scenario random_shared_item_scenario(uint64_t seed)
{
    scenario setting = random_scenario(seed);
    int64_t pace = setting.measure / SECONDS(3);
    bool lends_items = one_in(2);
    setting.limit = one_in(3) ? between(3, 10) : ANYPOOL_NEVER;
    setting.per_key = one_in(4) ? 0 : between(1, 2);
    setting.groups[1].members = setting.groups[2].members = 0;
    for (int left = between(1, 3); left > 0; left--) {
        group *kind = &setting.groups[left - 1];
        *kind = random_item_group(pace, true, lends_items);
        kind->options.min_idle = setting.limit == ANYPOOL_NEVER ? kind->options.min_idle : 0;
        /* A request for several may have to wait out the tenure of one that another has gathered.
         */
        kind->has_manual_clock = kind->has_manual_clock && kind->options.tenure_ms <= 0;
    }
    if (!lends_items && one_in(4)) { /* a keyed pool, with the same keys */
        setting.groups[3] = random_group(true);
        vary_group(&setting.groups[3], pace, true);
    }
    return setting;
}
