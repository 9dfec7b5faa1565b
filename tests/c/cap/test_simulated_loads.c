/* How a cap behaves under steady loads, in virtual time. Every run also makes the checks that
 * simulation.h lists. */
#include <inttypes.h>

#include "harness.h"
#include "simulation.h"

#define USE MILLISECONDS(5)
#define USES_OF_ONE_RESOURCE 200 /* a second */

static anypool_options with_max_size(uint32_t max_size)
{
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    options.max_size = max_size;
    return options;
}

TEST(busy_members_take_turns_at_too_few_permits)
{
    for (int64_t latency = 1; latency <= 25; latency *= 5) {
        scenario setting = usual_scenario(4);
        setting.latency = MILLISECONDS(latency);
        setting.measure = SECONDS(30);
        setting.groups[0] = (group){8, 4, USE};
        figures all = simulate(&setting);
        CHECK_EQUAL(all.most_resources, 4);
        CHECK_AT_LEAST(all.groups[0].uses, 0.65 * 4 * USES_OF_ONE_RESOURCE);
        CHECK_AT_LEAST(all.groups[0].fairness, 0.8);
        CHECK_AT_MOST(all.groups[0].longest_wait, SECONDS(1));
        CHECK_AT_MOST(all.exchanges, 400);
    }
}

TEST(busy_members_settle_on_even_shares)
{
    for (int64_t limit = 16; limit <= 19; limit += 3) {
        scenario setting = usual_scenario(limit);
        setting.groups[0] = (group){8, 4, USE};
        figures all = simulate(&setting);
        CHECK_AT_MOST(all.groups[0].creates, 0);
        CHECK_AT_LEAST(all.groups[0].uses, 0.98 * (double)limit * USES_OF_ONE_RESOURCE);
        CHECK_AT_MOST(all.exchanges, 200);
    }
}

TEST(members_that_are_all_overdue_lose_little_to_hand_overs)
{
    scenario setting = usual_scenario(16);
    setting.groups[0] = (group){8, 200, USE};
    figures all = simulate(&setting);
    CHECK_AT_LEAST(all.groups[0].uses, 0.85 * 16 * USES_OF_ONE_RESOURCE);
    CHECK_AT_LEAST(all.groups[0].fairness, 0.8);
}

TEST(a_latecomer_gets_its_share_from_one_that_had_all)
{
    scenario setting = usual_scenario(8);
    setting.groups[0] = (group){1, 8, USE};
    setting.groups[1] = (group){1, 8, USE, .begins_after = SECONDS(2)};
    figures all = simulate(&setting);
    CHECK_AT_LEAST(all.groups[0].uses, 0.98 * 4 * USES_OF_ONE_RESOURCE);
    CHECK_AT_LEAST(all.groups[1].uses, 0.98 * 4 * USES_OF_ONE_RESOURCE);
    CHECK_AT_MOST(all.groups[0].creates + all.groups[1].creates, 0);
}

TEST(light_members_keep_one_each_beside_a_hot_one)
{
    scenario setting = usual_scenario(16);
    setting.groups[0] = (group){7, 1, USE, MILLISECONDS(200)};
    setting.groups[1] = (group){1, 16, USE, .options = with_max_size(16)};
    figures all = simulate(&setting);
    CHECK_AT_MOST(all.groups[0].creates, 0);
    CHECK_AT_LEAST(all.groups[1].uses, 0.98 * 9 * USES_OF_ONE_RESOURCE);
    CHECK_AT_MOST(all.exchanges, 250);
}

TEST(a_member_whose_lease_never_ends_still_gets_turns_beside_members_that_hold_none)
{
    scenario setting = usual_scenario(4);
    setting.settle = SECONDS(1);
    setting.measure = SECONDS(20);
    setting.groups[0] = (group){1, 2, USE, .endless_leases = 1};
    setting.groups[1] = (group){8, 1, USE};
    CHECK_AT_MOST(simulate(&setting).groups[0].longest_wait, SECONDS(4));
}

TEST(an_overdue_member_gets_the_permit_that_a_poorer_one_gives_up_for_it)
{
    for (int64_t latency = 1; latency <= 25; latency *= 5) {
        scenario setting = usual_scenario(3);
        setting.latency = MILLISECONDS(latency);
        setting.groups[0] = (group){1, 3, USE, .endless_leases = 2};
        setting.groups[1] = (group){1, 1, USE};
        figures all = simulate(&setting);
        CHECK_AT_MOST(all.groups[0].longest_wait, SECONDS(1));
        CHECK_AT_MOST(all.groups[1].longest_wait, SECONDS(1));
    }
}

TEST(stopped_members_hold_up_nobody)
{
    for (uint64_t seed = 1; seed <= 10; seed++) {
        scenario setting = usual_scenario(4);
        setting.seed = seed;
        setting.groups[0] = (group){4, 1, USE, MILLISECONDS(100)};
        setting.groups[1] = (group){3, 1, USE, MILLISECONDS(100), .stops = true};
        for (int index = 0; index < 2; index++) {
            setting.groups[index].options = with_max_size(1);
        }
        CHECK_AT_MOST(simulate(&setting).groups[0].longest_wait, SECONDS(2));
    }
}

TEST(waiting_for_leases_that_never_end_takes_only_polls)
{
    scenario setting = usual_scenario(2);
    setting.groups[0] = (group){2, 1, USE, .endless_leases = 1};
    setting.groups[1] = (group){6, 2, USE, .begins_after = SECONDS(1)};
    figures all = simulate(&setting);
    CHECK_AT_MOST(all.groups[1].uses, 0);
    CHECK_AT_MOST(all.exchanges, 8 * 21);
}

TEST(floors_and_spares_that_cannot_all_be_filled_cause_no_churn)
{
    scenario setting = usual_scenario(5);
    setting.groups[0] = (group){4, .options = with_max_size(4)};
    setting.groups[0].options.min_idle = 3;
    setting.groups[1] = (group){2, 1, USE, .options = with_max_size(4)};
    setting.groups[1].options.spares = 2;
    figures all = simulate(&setting);
    CHECK_EQUAL(all.most_resources, 5);
    CHECK_AT_MOST(all.groups[0].creates + all.groups[1].creates, 0);
    CHECK_AT_LEAST(all.groups[1].uses, 0.98 * 2 * USES_OF_ONE_RESOURCE);
    CHECK_AT_MOST(all.exchanges, 60);
}

TEST(a_backend_that_is_down_causes_no_stream_of_exchanges)
{
    scenario setting = usual_scenario(2);
    setting.failure_percent = 100;
    setting.groups[0] = (group){4, 4, USE};
    CHECK_AT_MOST(simulate(&setting).exchanges, 100);
}

TEST(members_whose_leases_are_shorter_than_an_exchange_do_not_keep_giving_way_to_each_other)
{
    for (uint64_t seed = 1; seed <= 5; seed++) {
        scenario setting = usual_scenario(5);
        setting.seed = seed;
        setting.latency = MILLISECONDS(5);
        setting.measure = SECONDS(3);
        setting.groups[0] = (group){2, 3, MILLISECONDS(1), .options = with_max_size(6)};
        setting.groups[0].options.max_lifetime_ms = 500;
        CHECK_AT_MOST(simulate(&setting).exchanges, 100);
    }
}

TEST(callers_that_never_wait_get_turns_too)
{
    scenario setting = usual_scenario(2);
    setting.groups[0] = (group){2, 1, USE, .never_waits = true};
    setting.groups[1] = (group){2, 1, USE};
    figures all = simulate(&setting);
    CHECK_AT_MOST(all.groups[0].longest_wait, SECONDS(1));
    CHECK_AT_MOST(all.exchanges, 300);
}

TEST(keys_share_a_cap_that_is_lower_than_max_size_in_one_pool)
{
    scenario setting = usual_scenario(2);
    setting.groups[0] = (group){1, 8, USE, .keys = 6};
    figures all = simulate(&setting);
    CHECK_AT_MOST(all.groups[0].longest_wait, SECONDS(1));
}

TEST(a_successor_that_waits_for_an_endless_lease_gives_way)
{
    scenario setting = usual_scenario(2);
    setting.groups[0] = (group){1, 1, USE, .endless_leases = 1, .options = with_max_size(1)};
    setting.groups[0].options.max_surge = 1;
    setting.groups[0].options.max_uses = 1;
    setting.groups[1] = (group){1, 1, USE, .begins_after = SECONDS(4)};
    figures all = simulate(&setting);
    CHECK_AT_MOST(all.groups[1].longest_wait, MILLISECONDS(200));
    CHECK_AT_MOST(all.groups[0].creates, 0);
}

TEST(a_resource_that_is_withheld_for_a_heavier_key_gives_way)
{
    for (uint64_t seed = 1; seed <= 20; seed++) {
        scenario setting = usual_scenario(2);
        setting.seed = seed;
        setting.groups[0] = (group){1, 8, USE, .keys = 3, .endless_leases = 1};
        setting.groups[0].options = with_max_size(4);
        setting.groups[0].options.max_weight = 3;
        setting.groups[0].options.tenure_ms = 0;
        setting.groups[1] = (group){1, 1, USE, .begins_after = SECONDS(4)};
        CHECK_AT_MOST(simulate(&setting).groups[1].longest_wait, SECONDS(2));
    }
}

TEST(a_member_whose_workers_rest_keeps_no_other_from_giving_way)
{
    for (uint64_t seed = 1; seed <= 10; seed++) {
        scenario setting = usual_scenario(3);
        setting.seed = seed;
        setting.groups[0] = (group){1, .workers_rest = true, .options = with_max_size(1)};
        setting.groups[0].options.min_idle = 1;
        setting.groups[1] = (group){1, 2, SECONDS(1), .options = with_max_size(2)};
        setting.groups[2] = (group){1, 1, USE, .begins_after = SECONDS(4)};
        CHECK_AT_MOST(simulate(&setting).groups[2].longest_wait, SECONDS(2));
    }
}

TEST(a_member_whose_workers_rest_keeps_no_permit_for_a_create_that_cannot_start)
{
    scenario setting = usual_scenario(1);
    setting.groups[0] = (group){1, 1, USE, .workers_rest = true, .begins_after = SECONDS(3)};
    setting.groups[1] = (group){1, 1, USE, .begins_after = SECONDS(4)};
    figures all = simulate(&setting);
    CHECK_AT_MOST(all.groups[1].longest_wait, SECONDS(1));
    CHECK_AT_LEAST(all.groups[1].uses, 0.6 * USES_OF_ONE_RESOURCE);
}

TEST(a_key_that_cannot_fit_beside_the_floors_is_refused_at_once)
{
    scenario setting = usual_scenario(2);
    setting.groups[0] = (group){1, 4, USE, .keys = 2, .floor = 2};
    CHECK_AT_LEAST(simulate(&setting).groups[0].refusals, 100);
}

TEST(an_idle_floor_does_not_hide_the_idle_resources_in_other_pages)
{
    scenario setting = usual_scenario(3);
    setting.keys_in_row = 2;
    setting.groups[0] = (group){1, 2, USE, MILLISECONDS(120), .keys = 4, .floor = 1};
    for (setting.seed = 1; setting.seed <= 20; setting.seed++) {
        CHECK_AT_MOST(simulate(&setting).groups[0].longest_wait, SECONDS(1));
    }
}

TEST(with_weights_and_no_queue_a_caller_is_not_refused_for_a_permit_that_can_be_had)
{
    for (int64_t limit = 2; limit <= 20; limit *= 10) {
        scenario setting = usual_scenario(limit);
        setting.groups[0] = (group){1, 1, USE, SECONDS(1), .keys = 12};
        setting.groups[0].options = with_max_size(12);
        setting.groups[0].options.max_weight = 100;
        setting.groups[0].options.max_waiters = 0;
        CHECK_AT_MOST(simulate(&setting).groups[0].refusals, 0);
    }
}

static double share_of_fixed_split(scenario setting, int members, int64_t use)
{
    setting.settle = SECONDS(5);
    setting.groups[0] = (group){members, 8, use};
    double shared = simulate(&setting).groups[0].uses;
    setting.groups[0].options = with_max_size((uint32_t)(setting.limit / members));
    setting.limit = 0;
    return shared / simulate(&setting).groups[0].uses;
}

TEST(equally_busy_members_do_as_well_as_with_a_fixed_split_whichever_step_is_slow)
{
    for (int slow = 0; slow < 4; slow++) {
        for (int members = 2; members <= 4; members += 2) {
            for (int64_t use = USE; use <= 100 * USE; use *= 8) {
                scenario setting = usual_scenario(4);
                setting.create = MILLISECONDS(slow == 1 ? 200 : 1);
                setting.warm_up = slow == 2 ? MILLISECONDS(200) : 0;
                setting.destroy = MILLISECONDS(slow == 3 ? 200 : 1);
                CHECK_AT_LEAST(share_of_fixed_split(setting, members, use), 0.9);
            }
        }
    }
}

TEST(members_that_take_turns_lose_little_to_a_slow_first_use_or_destroy)
{
    for (int slow = 0; slow < 2; slow++) {
        scenario setting = usual_scenario(2);
        setting.create = MILLISECONDS(1);
        *(slow ? &setting.warm_up : &setting.destroy) = MILLISECONDS(200);
        setting.measure = SECONDS(30);
        setting.groups[0] = (group){3, 4, USE};
        figures all = simulate(&setting);
        CHECK_AT_LEAST(all.groups[0].uses, 0.8 * 2 * USES_OF_ONE_RESOURCE);
        CHECK_AT_LEAST(all.groups[0].fairness, 0.5);
    }
}

TEST(leases_of_warm_keys_make_no_exchange_even_if_their_spares_are_refused)
{
    for (uint32_t keys_in_row = 0; keys_in_row <= 2; keys_in_row += 2) {
        scenario setting = usual_scenario(12);
        setting.keys_in_row = keys_in_row;
        setting.settle = SECONDS(10);
        setting.groups[0] = (group){1, 1, USE, USE, .keys = 12, .options = with_max_size(40)};
        setting.groups[0].options.spares = 1;
        figures all = simulate(&setting);
        CHECK_AT_MOST(all.groups[0].creates, 0);
        CHECK_AT_MOST(all.exchanges, 1.1 * ANP_SECOND / ANP_HEARTBEAT);
    }
}

/* A caller that never waits has no turn, even within its own pool. Only a tenure keeps a new
 * resource for its next try. */
static bool has_starved(const group *kind, const group_figures *own)
{
    if (kind->never_waits) {
        return kind->options.tenure_ms != 0 && own->fairness == 0 && own->longest_wait > 0;
    }
    return own->longest_wait > SECONDS(5);
}

/* The arguments are the number of seeds, and the first of them. */
TEST(nobody_starves_whatever_the_options)
{
    for (int64_t seed = argument(2, 1); seed < argument(2, 1) + argument(1, 25); seed++) {
        scenario setting = random_steady_scenario((uint64_t)seed);
        figures all = simulate(&setting);
        double allowed = 0;
        for (int index = 0; index < MOST_GROUPS; index++) {
            const group_figures *own = &all.groups[index];
            if (has_starved(&setting.groups[index], own)) {
                FAIL("with seed %" PRId64 ", a caller of group %d starved", seed, index);
            }
            allowed += (60 * setting.groups[index].members) + (20 * own->creates);
        }
        if (all.exchanges > allowed) {
            FAIL("with seed %" PRId64 ", there were %.0f exchanges a second", seed, all.exchanges);
        }
    }
}
