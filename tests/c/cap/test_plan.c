/* The plan, from rows that are written by hand. Member 0 makes it, unless a test says otherwise. */
#include <stdlib.h>
#include <string.h>

#include "cap.h"
#include "harness.h"

#define NOW (100 * ANP_SECOND)
#define AGO(ms) (NOW - ((ms) * ANP_MILLISECOND))

enum { MEMBERS = 6, KEYS = 3 };

static anp_row rows[MEMBERS];
static anp_usage usages[MEMBERS][KEYS];
static anp_plan plan;

static void begin(int64_t limit, int64_t per_key)
{
    memset(usages, 0, sizeof usages);
    for (int member = 0; member < MEMBERS; member++) {
        rows[member] = (anp_row){.id = (2 * (uint64_t)member) + 1,
                                 .holder.limit = limit,
                                 .per_key = per_key,
                                 .room = 100,
                                 .active_until = NOW + 1,
                                 .usages = usages[member]};
    }
}

static anp_usage *add_usage(int member, anp_usage usage)
{
    usage.wanted_since = usage.wanted_since ? usage.wanted_since : NOW;
    usage.limit = usage.limit ? usage.limit : rows[member].per_key;
    usages[member][rows[member].count] = usage;
    return &usages[member][rows[member].count++];
}

static const anp_orders *orders_of(const anp_usage *usage)
{
    return &usage->orders;
}

/* Returns where the orders for this usage will be. */
#define USE(member, ...) orders_of(add_usage(member, (anp_usage){__VA_ARGS__}))

static void plan_as(int member)
{
    anp_row others[MEMBERS];
    anp_table table = {.rows = others};
    for (int other = 0; other < MEMBERS; other++) {
        if (other != member) {
            others[table.count++] = rows[other];
        }
    }
    CHECK(anp_make_plan(&rows[member], &(anp_exchange){.table = table}, NOW, false, &plan));
    ANP_EACH (const anp_row, row, others, table.count) {
        rows[row->id / 2] = *row;
    }
}

TEST(free_permits_go_one_at_a_time_to_the_member_that_holds_fewest)
{
    begin(8, 0);
    const anp_orders *rich = USE(0, .held = 3, .wanted = 5, .wanted_since = AGO(9));
    const anp_orders *poor = USE(1, .held = 1, .wanted = 5);
    const anp_orders *modest = USE(2, .wanted = 1);
    plan_as(0);
    CHECK(rich->grant == 1 && poor->grant == 2 && modest->grant == 1);
    CHECK(plan.is_full && rich->unserved && !modest->unserved && plan.sought);
}

TEST(a_member_gets_no_more_than_it_has_room_for)
{
    begin(8, 0);
    rows[0].room = 2;
    const anp_orders *first = USE(0, .hash = 1, .wanted = 2);
    const anp_orders *second = USE(0, .hash = 3, .wanted = 2);
    plan_as(0);
    CHECK(first->grant + second->grant == 2 && !plan.sought);
}

TEST(of_two_members_that_claim_the_last_permit_neither_keeps_it)
{
    begin(1, 0);
    const anp_orders *first = USE(0, .wanted = 1, .claimed = 1);
    const anp_orders *second = USE(1, .wanted = 1, .claimed = 1);
    plan_as(0);
    CHECK_EQUAL(first->grant, 0);
    plan_as(1);
    CHECK_EQUAL(second->grant, 0);
}

TEST(a_permit_that_is_leaving_is_waited_for_but_not_granted)
{
    begin(2, 0);
    const anp_orders *taker = USE(0, .wanted = 1);
    const anp_orders *donor = USE(1, .held = 2, .leaving = 1, .idle = 1);
    plan_as(0);
    CHECK(taker->grant == 0 && !taker->unserved && !anp_gives_way(donor));
}

TEST(a_stopped_member_keeps_its_permits_and_loses_its_turn)
{
    begin(3, 0);
    rows[1].active_until = NOW;
    const anp_orders *taker = USE(0, .held = 1, .wanted = 2);
    const anp_orders *stopped = USE(1, .held = 1, .leaving = 1, .wanted = 5);
    plan_as(0);
    CHECK(taker->grant == 1 && taker->unserved && stopped->grant == 0);
    CHECK(rows[1].to_probe);
}

/* Whether the donor gives way to a taker that holds two. */
static bool gives(anp_usage donor, bool overdue)
{
    begin(donor.held + 2, 0);
    USE(0, .held = 2, .wanted = 1, .overdue = overdue);
    const anp_orders *orders = &add_usage(1, donor)->orders;
    plan_as(0);
    CHECK(rows[1].asked == anp_gives_way(orders) && orders->for_others == rows[1].asked);
    return anp_gives_way(orders);
}

TEST(an_idle_resource_is_kept_only_from_a_richer_member_and_not_for_long)
{
    CHECK(gives((anp_usage){.held = 2, .idle = 1}, false));
    CHECK(!gives((anp_usage){.held = 1, .idle = 1}, false));
    CHECK(gives((anp_usage){.held = 1, .idle = 1, .long_idle = 1}, false));
}

TEST(a_busy_resource_gives_way_after_its_tenure_to_a_poorer_or_overdue_member)
{
    CHECK(!gives((anp_usage){.held = 9}, true));
    CHECK(gives((anp_usage){.held = 4, .past_tenure = 1}, false));
    CHECK(!gives((anp_usage){.held = 3, .past_tenure = 3}, false));
    CHECK(gives((anp_usage){.held = 1, .past_tenure = 1}, true));
}

TEST(twice_as_many_donors_are_asked_each_time_that_a_want_has_lasted_longer)
{
    for (int64_t widenings = 0; widenings <= 3; widenings++) {
        begin(15, 0);
        USE(0, .wanted = 1, .wanted_since = AGO(40 * widenings));
        const anp_orders *donors[] = {
            USE(1, .held = 1, .idle = 1, .long_idle = 1, .idle_since = AGO(1)),
            USE(2, .held = 3, .past_tenure = 3, .soon_free = 1),
            USE(3, .held = 1, .idle = 1, .idle_since = AGO(2)),
            USE(4, .held = 6, .past_tenure = 6),
            USE(5, .held = 4, .past_tenure = 4),
        };
        plan_as(0);
        for (size_t index = 0; index < LENGTH(donors); index++) {
            CHECK_EQUAL(donors[index]->give_idle + donors[index]->give_busy,
                        index < (1U << (unsigned)widenings));
        }
    }
}

TEST(a_rich_member_that_is_about_to_release_goes_before_a_quiet_members_last_resource)
{
    for (int soon_free = 0; soon_free <= 1; soon_free++) {
        begin(4, 0);
        USE(0, .wanted = 1);
        const anp_orders *quiet = USE(1, .held = 1, .idle = 1);
        const anp_orders *rich = USE(2, .held = 3, .past_tenure = 3, .soon_free = soon_free);
        plan_as(0);
        CHECK(rich->give_busy == soon_free && quiet->give_idle == !soon_free);
    }
}

TEST(an_overdue_member_that_has_long_been_passed_over_gets_one_permit_first)
{
    for (int64_t waited = 1999; waited <= 2001; waited += 2) {
        begin(5, 0);
        const anp_orders *rich =
            USE(0, .held = 3, .wanted = 2, .overdue = 1, .wanted_since = AGO(waited));
        USE(1, .wanted = 2);
        plan_as(0);
        CHECK_EQUAL(rich->grant, waited > 2000);
    }
}

TEST(optional_permits_are_those_that_nobody_wants_and_nothing_gives_way_for_them)
{
    begin(4, 0);
    const anp_orders *floor = USE(0, .optional = 3);
    USE(1, .wanted = 2);
    const anp_orders *idle = USE(2, .held = 1, .idle = 1, .long_idle = 1);
    plan_as(0);
    CHECK(floor->grant == 1 && plan.is_full && !anp_gives_way(idle) && !plan.sought);
}

TEST(only_a_resource_of_the_same_key_helps_a_key_that_is_at_its_limit)
{
    begin(9, 2);
    const anp_orders *taker = USE(0, .hash = 1, .wanted = 1);
    USE(0, .hash = 5, .held = 2);
    const anp_orders *other_key = USE(1, .hash = 3, .held = 1, .idle = 1, .long_idle = 1);
    const anp_orders *same_key = USE(2, .hash = 1, .held = 2, .past_tenure = 2);
    plan_as(0);
    CHECK(taker->grant == 0 && !anp_gives_way(other_key) && same_key->give_busy == 1);
}

TEST(a_key_gives_way_to_another_of_its_own_pool_unless_it_is_at_its_floor)
{
    for (int floor = 0; floor <= 1; floor++) {
        begin(1, 0);
        USE(0, .hash = 1, .wanted = 1);
        const anp_orders *donor = USE(0, .hash = 3, .held = 1, .idle = 1, .floor = floor);
        plan_as(0);
        CHECK(donor->give_idle == !floor && !donor->for_others);
    }
}

TEST(the_lowest_limits_hold)
{
    begin(9, 0);
    rows[3].holder.limit = 3;
    const anp_orders *limited = USE(0, .hash = 1, .limit = 4, .wanted = 9);
    const anp_orders *other = USE(0, .hash = 3, .wanted = 9);
    USE(1, .hash = 1, .limit = 1);
    plan_as(0);
    CHECK(limited->grant == 1 && other->grant == 2);
    CHECK(plan.limit == 3 && plan.highest_limit == 9);
    CHECK(plan.lowest_per_key == 1 && plan.highest_per_key == 4);
}

TEST(an_excess_is_shed_from_the_idle_and_then_from_the_richest)
{
    begin(5, 0);
    const anp_orders *poor = USE(0, .held = 2);
    const anp_orders *rich = USE(1, .held = 5);
    const anp_orders *idle = USE(2, .held = 1, .idle = 1);
    plan_as(0);
    CHECK(poor->shed == 0 && rich->shed == 2 && idle->shed == 1);
    CHECK(plan.breach == 8 && plan.breached_limit == 5 && !plan.breach_is_of_key);
}

TEST(a_permit_that_is_seen_twice_as_it_changes_hands_is_no_breach)
{
    begin(1, 0);
    const anp_orders *former = USE(1, .held = 1, .idle = 1);
    const anp_orders *present = USE(2, .held = 1);
    anp_row_add_up(&rows[2]);
    plan_as(0);
    CHECK(plan.suspects_breach && !plan.breach && !former->shed && !present->shed);
    rows[2].earlier_holdings = rows[2].holdings;
    plan_as(0);
    CHECK(plan.breach == 2 && former->shed == 1);
}

TEST(nothing_is_ordered_beside_a_row_that_cannot_be_read)
{
    begin(5, 0);
    rows[4].status = ANP_ROW_UNKNOWN;
    const anp_orders *taker = USE(0, .wanted = 1, .optional = 1);
    plan_as(0);
    CHECK(plan.unreadable && taker->grant == 0);
}

static int64_t up_to(int64_t most, unsigned *seed)
{
    return rand_r(seed) % (most + 1);
}

static void make_random_rows(unsigned seed)
{
    begin(1 + up_to(30, &seed), up_to(10, &seed));
    for (int member = 0; member < MEMBERS; member++) {
        rows[member].room = up_to(5, &seed);
        for (int64_t key = up_to(KEYS, &seed); key < KEYS; key++) {
            anp_usage *usage = add_usage(member, (anp_usage){.hash = (2 * (uint64_t)key) + 1});
            usage->held = up_to(3, &seed);
            usage->leaving = up_to(usage->held, &seed) / 2;
            usage->idle = up_to(usage->held - usage->leaving, &seed);
            usage->long_idle = up_to(usage->idle, &seed);
            usage->past_tenure = up_to(usage->held - usage->leaving - usage->idle, &seed);
            usage->soon_free = up_to(usage->past_tenure, &seed);
            usage->wanted = up_to(2, &seed);
            usage->overdue = up_to(1, &seed);
            usage->wanted_since = AGO(up_to(200, &seed));
        }
    }
}

/* Of the key, or with a hash of 0 of all keys. */
static void check_grants_fit(uint64_t hash, int64_t limit)
{
    int64_t held = 0;
    int64_t granted = 0;
    ANP_EACH (const anp_row, row, rows, MEMBERS) {
        ANP_EACH (const anp_usage, usage, row->usages, row->count) {
            CHECK(usage->orders.grant <= usage->wanted && usage->orders.shed <= usage->held);
            held += !hash || usage->hash == hash ? usage->held : 0;
            granted += !hash || usage->hash == hash ? usage->orders.grant : 0;
        }
    }
    CHECK(!limit || granted == 0 || held + granted <= limit);
}

TEST(every_member_makes_the_same_plan_and_it_keeps_to_the_limits)
{
    for (unsigned seed = 1; seed <= 3000; seed++) {
        make_random_rows(seed);
        plan_as(0);
        check_grants_fit(0, rows[0].holder.limit);
        for (uint64_t key = 0; key < KEYS; key++) {
            check_grants_fit((2 * key) + 1, rows[0].per_key);
        }
        anp_orders first[MEMBERS];
        for (int member = 0; member < MEMBERS; member++) {
            first[member] = rows[member].orders;
        }
        plan_as(1 + (int)(seed % (MEMBERS - 1)));
        for (int member = 0; member < MEMBERS; member++) {
            anp_orders second = rows[member].orders;
            CHECK(second.grant == first[member].grant && second.shed == first[member].shed);
            CHECK(second.give_idle == first[member].give_idle);
            CHECK(second.give_busy == first[member].give_busy);
        }
    }
}
