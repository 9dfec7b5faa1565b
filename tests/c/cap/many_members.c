/* Simulates a cap with many members under a few loads, checks that nobody starves, and prints what
 * each load costs. The argument is the number of members. */
#include <inttypes.h>
#include <stdio.h>

#include "harness.h"
#include "simulation.h"

static int members(void)
{
    return (int)argument(1, 40);
}

static double in_ms(int64_t span)
{
    return (double)span / ANP_MILLISECOND;
}

/* The waits are those of the first group. */
static void report(scenario setting, int64_t longest_wait)
{
    setting.measure = SECONDS(3);
    setting.unaudited = true;
    figures all = simulate(&setting);
    const group_figures *first = &all.groups[0];
    printf("    %d members, limit %" PRId64 "; a second: %.0f uses, %.0f creates, %.0f exchanges, "
           "%.0f rows sent\n",
           members(), setting.limit, first->uses + all.groups[1].uses,
           first->creates + all.groups[1].creates, all.exchanges, all.rows_sent);
    printf("    waits: median %.0f ms, 99th percentile %.0f ms, longest %.0f ms; "
           "%.0f us of real CPU time for each exchange\n",
           in_ms(first->median_wait), in_ms(first->slow_wait), in_ms(first->longest_wait),
           all.cpu_per_exchange * 1e6);
    CHECK(first->uses > 0);
    CHECK(first->longest_wait < longest_wait);
    double polls_and_heartbeats = 300 + (3 * members());
    CHECK(all.exchanges < polls_and_heartbeats + (40 * (first->creates + all.groups[1].creates)));
}

TEST(with_enough_permits)
{
    scenario setting = usual_scenario(2 * (int64_t)members());
    setting.groups[0] = (group){members(), 1, MILLISECONDS(5), MILLISECONDS(200)};
    report(setting, MILLISECONDS(100));
}

TEST(with_one_member_in_20_hot)
{
    scenario setting = usual_scenario(members() * 5 / 4);
    int hot = members() / 20;
    setting.groups[0] = (group){members() - hot, 1, MILLISECONDS(5), MILLISECONDS(200)};
    setting.groups[1] = (group){hot, 8, MILLISECONDS(50)};
    report(setting, SECONDS(1));
}

TEST(with_a_use_every_10_seconds_and_too_few_permits)
{
    scenario setting = usual_scenario(members() / 4);
    setting.groups[0] = (group){members(), 1, MILLISECONDS(5), SECONDS(10)};
    setting.settle = SECONDS(8);
    report(setting, SECONDS(1));
}

TEST(with_a_use_every_second_and_too_few_permits)
{
    scenario setting = usual_scenario(members() / 4);
    setting.groups[0] = (group){members(), 1, MILLISECONDS(5), SECONDS(1)};
    report(setting, SECONDS(2));
}

TEST(with_all_busy_and_too_few_permits)
{
    scenario setting = usual_scenario(members() / 4);
    setting.groups[0] = (group){members(), 1, MILLISECONDS(50)};
    setting.settle = SECONDS(1);
    report(setting, SECONDS(3));
}
