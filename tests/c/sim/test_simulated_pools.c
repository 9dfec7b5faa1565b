/* Every option with every other, in virtual time. simulation.h lists the checks. */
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

/* A tenure follows averages that change between a key's reviews, and an exchange is one more
 * review. So with a tenure, a pool may now and then choose another key's copy or spare first. */
TEST(a_cap_that_is_far_from_binding_leaves_the_order_of_callers_as_it_was)
{
    int64_t seeds = argument(1, SEEDS / 4);
    int64_t changed = 0;
    for (int64_t seed = argument(2, 1); seed < argument(2, 1) + seeds; seed++) {
        scenario setting = random_comparable_scenario((uint64_t)seed);
        uint64_t order = simulate(&setting).order;
        setting.limit = 1000;
        if (simulate(&setting).order != order &&
            (setting.groups[0].options.tenure_ms == 0 || ++changed > seeds / 100)) {
            FAIL("with seed %d, the cap changed the order", (int)seed);
        }
    }
}
