/* Every option with every other, in virtual time. simulation.h lists the checks. */
#include <stdio.h>

#include "harness.h"
#include "simulation.h"

TEST(a_seed_decides_the_whole_run)
{
    for (uint64_t seed = 1; seed <= 10; seed++) {
        scenario setting = random_scenario(seed);
        uint64_t decisions = simulate(&setting).decisions;
        CHECK(simulate(&setting).decisions == decisions);
        setting.seed++;
        CHECK(simulate(&setting).decisions != decisions);
    }
}

/* The arguments are the number of seeds, and the first of them. So "test_simulated_pools 1 42"
 * replays seed 42. */
TEST(pools_stay_safe_and_live_whatever_the_options)
{
    for (int64_t seed = argument(2, 1); seed < argument(2, 1) + argument(1, SEEDS); seed++) {
        scenario setting = random_scenario((uint64_t)seed);
        simulate(&setting);
    }
}

TEST(so_do_pools_of_items)
{
    for (int64_t seed = argument(2, 1); seed < argument(2, 1) + argument(1, SEEDS); seed++) {
        scenario setting = random_item_scenario((uint64_t)seed);
        simulate(&setting);
    }
}

TEST(so_do_pools_that_share_items)
{
    for (int64_t seed = argument(2, 1); seed < argument(2, 1) + (argument(1, SEEDS) / 4); seed++) {
        scenario setting = random_shared_item_scenario((uint64_t)seed);
        simulate(&setting);
    }
}

/* Only long runs reach these. A change to scenarios.c gives the seeds other meanings. */
TEST(and_so_do_the_pools_of_some_rare_seeds)
{
    scenario settings[] = {
        random_scenario(7967),              /* a lease puts a forecast that is due first */
        random_shared_item_scenario(5316),  /* a request for several moves on from its create */
        random_shared_item_scenario(6948),  /* a stalled destroy ends as an exchange begins */
        random_shared_item_scenario(7301),  /* an earlier waiter wants an item that is gathered */
        random_shared_item_scenario(11668), /* and takes the one that a later one waits for */
        random_shared_item_scenario(7974),  /* a key loses a permit that it has not used */
    };
    ANP_EACH (const scenario, setting, settings, sizeof settings / sizeof *settings) {
        simulate(setting);
    }
}

/* With no fault and no command, and in a pool that has room for every item at once. */
TEST(no_request_for_items_starves)
{
    for (int64_t seed = argument(2, 1); seed < argument(2, 1) + (argument(1, SEEDS) / 10); seed++) {
        scenario setting = random_item_scenario((uint64_t)seed);
        group *kind = &setting.groups[0];
        setting.trouble = setting.failure_percent = 0;
        setting.warm_up = 0;
        setting.create = kind->use = MILLISECONDS(10);
        setting.destroy = MILLISECONDS(1);
        setting.measure = SECONDS(8);
        kind->callers = 8;
        kind->pause = kind->between_commands = 0;
        kind->endless_leases = kind->discard_percent = kind->variety_percent = 0;
        kind->never_waits = false;
        kind->several_percent = 25;
        kind->options.max_size = (uint32_t)anp_max(kind->options.max_size, kind->keys);
        kind->options.max_weight += kind->options.max_weight == ANYPOOL_NEVER ? 0 : 5;
        kind->options.max_waiters = ANYPOOL_NEVER;
        kind->options.max_lifetime_ms = ANYPOOL_NEVER;
        int64_t longest = simulate(&setting).groups[0].longest_wait;
        if (longest > SECONDS(2)) {
            FAIL("with seed %d, a caller waited %d ms", (int)seed,
                 (int)(longest / ANP_MILLISECOND));
        }
    }
}

/* Whether a key wants a spare, or with a tenure or weights a second copy, depends on when it was
 * last reviewed. An exchange is one more review, so now and then another key's create goes first.
 * And a successor that must ask for a permit can lose its place to a destroy meanwhile. */
TEST(a_cap_that_is_far_from_binding_leaves_the_order_of_callers_as_it_was)
{
    int64_t seeds = argument(1, SEEDS / 4);
    int64_t changed = 0;
    for (int64_t seed = argument(2, 1); seed < argument(2, 1) + seeds; seed++) {
        scenario setting = random_comparable_scenario((uint64_t)seed);
        uint64_t order = simulate(&setting).order;
        setting.limit = 1000;
        const anypool_options *options = &setting.groups[0].options;
        bool may_differ = options->spares || options->max_surge || options->tenure_ms ||
                          options->max_weight != ANYPOOL_NEVER;
        if (simulate(&setting).order != order && (!may_differ || ++changed > seeds / 100)) {
            FAIL("with seed %d, the cap changed the order", (int)seed);
        }
    }
    printf("    %d of %d runs differed\n", (int)changed, (int)seeds);
}
