/* Members that share items, under steady loads in virtual time. Every run also makes the checks
 * that simulation.h lists. The argument is the number of seeds. */
#include "harness.h"
#include "simulation.h"

static scenario one_member_at_a_time(void)
{
    scenario setting = usual_scenario(ANYPOOL_NEVER);
    setting.per_key = 1;
    return setting;
}

static group of_items(int members, int callers, int64_t use, int items)
{
    group kind = {members, callers, use, .keys = items, .has_items = true};
    kind.options = (anypool_options)ANYPOOL_ITEM_OPTIONS_INIT;
    return kind;
}

static group of_devices(int members, int callers, int64_t use, int devices)
{
    group kind = of_items(members, callers, use, devices);
    kind.lends_items = kind.has_no_destroy = true;
    return kind;
}

TEST(six_members_keep_three_devices_busy_and_go_in_turn)
{
    scenario setting = one_member_at_a_time();
    setting.groups[0] = of_devices(6, 1, MILLISECONDS(200), 3);
    setting.measure = SECONDS(60);
    figures all = simulate(&setting);
    CHECK_AT_LEAST(all.groups[0].uses, 0.96 * 3 * 5);
    CHECK_AT_LEAST(all.groups[0].fairness, 0.9);
    CHECK_AT_MOST(all.groups[0].longest_wait, MILLISECONDS(400));
    CHECK_AT_MOST(all.longest_needless_wait, MILLISECONDS(10));
}

TEST(a_member_with_many_callers_does_not_keep_a_device_from_an_earlier_one)
{
    scenario setting = one_member_at_a_time();
    setting.groups[0] = of_devices(1, 9, MILLISECONDS(20), 1);
    setting.groups[1] = of_devices(1, 1, MILLISECONDS(20), 1);
    figures all = simulate(&setting);
    CHECK_AT_LEAST(all.groups[1].uses, 0.9 * all.groups[0].uses / 9);
    CHECK_AT_MOST(all.groups[1].uses, 1.1 * all.groups[0].uses / 9);
}

TEST(requests_for_several_neither_deadlock_nor_starve)
{
    for (uint64_t seed = 1; seed <= (uint64_t)argument(1, 3); seed++) {
        scenario setting = one_member_at_a_time();
        setting.seed = seed;
        setting.keys_in_row = seed % 3;
        setting.groups[0] = of_devices(3, 2, MILLISECONDS(20), 3);
        setting.groups[0].several_percent = 100;
        setting.groups[1] = of_devices(3, 1, MILLISECONDS(20), 3);
        figures all = simulate(&setting);
        CHECK_AT_MOST(all.groups[0].longest_wait, MILLISECONDS(300));
        CHECK_AT_MOST(all.groups[1].longest_wait, MILLISECONDS(300));
    }
}

TEST(nor_if_their_items_have_resources_and_the_total_is_what_is_short)
{
    for (uint64_t seed = 1; seed <= (uint64_t)argument(1, 3); seed++) {
        scenario setting = usual_scenario(4);
        setting.seed = seed;
        setting.per_key = (int64_t)seed % 3;
        setting.groups[0] = of_items(3, 2, MILLISECONDS(20), 4);
        setting.groups[0].several_percent = 50;
        setting.groups[1] = of_items(2, 1, MILLISECONDS(20), 4);
        figures all = simulate(&setting);
        CHECK_AT_MOST(all.groups[0].longest_wait, SECONDS(4));
        CHECK_AT_MOST(all.groups[1].longest_wait, SECONDS(4));
    }
}

TEST(with_different_lists_and_wishes_nobody_waits_beside_a_free_item)
{
    for (uint64_t seed = 1; seed <= (uint64_t)argument(1, 4); seed++) {
        scenario setting = one_member_at_a_time();
        setting.seed = seed;
        setting.per_key = 1 + (int64_t)(seed % 2);
        for (int index = 0; index < 3; index++) {
            group *kind = &setting.groups[index];
            *kind = of_devices(2, 2, MILLISECONDS(100), 2 + (2 * index));
            kind->pause = MILLISECONDS(100);
            kind->among_percent = 50;
        }
        figures all = simulate(&setting);
        CHECK_AT_MOST(all.longest_needless_wait, MILLISECONDS(15));
        ANP_EACH (const group_figures, each, all.groups, 3) {
            CHECK_AT_MOST(each->longest_wait, SECONDS(1));
        }
    }
}

TEST(members_with_an_item_each_make_only_their_heartbeats)
{
    scenario setting = one_member_at_a_time();
    setting.groups[0] = of_devices(3, 1, MILLISECONDS(1), 3);
    figures all = simulate(&setting);
    CHECK_AT_LEAST(all.groups[0].uses, 0.95 * 3 * 1000);
    CHECK_AT_MOST(all.exchanges, (3 * 2) + 1);
}

TEST(without_limits_all_members_use_all_items)
{
    scenario setting = usual_scenario(ANYPOOL_NEVER);
    setting.groups[0] = of_devices(4, 3, MILLISECONDS(5), 3);
    figures all = simulate(&setting);
    CHECK_AT_LEAST(all.groups[0].uses, 0.95 * 4 * 3 * 200);
    CHECK_AT_MOST(all.exchanges, (4 * 2) + 1);
}

TEST(a_stopped_member_holds_up_only_its_own_item)
{
    scenario setting = one_member_at_a_time();
    setting.groups[0] = of_devices(1, 1, MILLISECONDS(20), 3);
    setting.groups[0].stops = true;
    setting.groups[1] = of_devices(4, 1, MILLISECONDS(20), 3);
    figures all = simulate(&setting);
    CHECK_AT_LEAST(all.groups[1].uses, 0.8 * 2 * 50);
}

TEST(equally_busy_members_settle_on_shares_of_the_replicas)
{
    for (int64_t limit = 8; limit <= 100; limit += 92) {
        scenario setting = usual_scenario(limit);
        setting.per_key = limit == 8 ? 0 : 2;
        setting.groups[0] = of_items(4, 6, MILLISECONDS(5), 4);
        figures all = simulate(&setting);
        CHECK_AT_LEAST(all.groups[0].uses, 0.95 * 8 * 200);
        CHECK_AT_LEAST(all.groups[0].fairness, 0.9);
        CHECK_AT_MOST(all.groups[0].creates, 1);
        CHECK_AT_MOST(all.exchanges, 200);
    }
}

TEST(callers_who_never_wait_get_items_too)
{
    scenario setting = one_member_at_a_time();
    setting.groups[0] = of_devices(3, 1, MILLISECONDS(20), 3);
    setting.groups[0].never_waits = true;
    figures all = simulate(&setting);
    CHECK_AT_LEAST(all.groups[0].uses, 0.9 * 3 * 50);
}
