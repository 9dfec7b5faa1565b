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
