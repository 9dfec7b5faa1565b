/* One member's side of the exchanges: what it publishes and claims, and when it goes on. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cap.h"

/* While somebody waits, each active member adds this much to the time between polls. So together
 * they make about 200 polls a second, however many they are. Wake-ups do the rest. */
#define POLL_PER_MEMBER (5 * ANP_MILLISECOND)
/* Where an exchange reads every row, the heartbeat is slowed in the same way. Such a store needs no
 * heartbeat to notice that it has lost its data. */
#define HEARTBEAT_PER_MEMBER (20 * ANP_MILLISECOND)
/* How late a member may be for an exchange, beyond missing one, before it counts as stopped. */
#define LATENESS (200 * ANP_MILLISECOND)
#define RETRY_AFTER (200 * ANP_MILLISECOND)
/* A smaller change of the clocks' offset is only the jitter of a reply. Following it would change
 * the row's times, and so have the store send the row to everyone. */
#define CLOCK_JITTER (10 * ANP_MILLISECOND)

/* A plan that looks at every key is made only to find a key that is over its limit. It takes about
 * a hundredth of this time for each page. */
#define WHOLE_PLAN_PER_ROW (5 * ANP_MILLISECOND)

#define EACH_FRESH(usage, member)                                                                  \
    for (anp_position position = {0}; ((usage) = anp_next_fresh_usage(member, &position)) != NULL;)

static bool is_asking(anp_member *member)
{
    const anp_usage *usage;
    EACH_FRESH (usage, member) {
        if (usage->wanted + usage->optional > 0) {
            return true;
        }
    }
    return member->own.choice_count > 0;
}

/* anp_row.active_until says what this means. */
static bool is_active(anp_member *member)
{
    bool involved = member->woken || member->own.choice_count > 0 ||
                    (member->plan.sought && member->own.holder.held > 0);
    const anp_usage *usage;
    EACH_FRESH (usage, member) {
        involved = involved || usage->wanted + usage->leaving > 0;
    }
    return involved && member->keys > 0 && member->answered_at;
}

static int64_t other_members(const anp_table *table)
{
    int64_t count = 0;
    ANP_EACH (const anp_row, row, table->rows, table->count) {
        count += !anp_is_page(row->id);
    }
    return count;
}

static int64_t interval_of(anp_member *member)
{
    int64_t interval = member->ttl / 4;
    bool only_waits = member->own.holder.held == 0 && member->own.holder.waiting > 0;
    if (member->keys > 0 && !only_waits) {
        int64_t rows_read = member->reads_every_row ? other_members(&member->exchange.table) : 0;
        interval = anp_min(interval, anp_max(rows_read * HEARTBEAT_PER_MEMBER, ANP_HEARTBEAT));
    }
    if (is_active(member) || member->own.active_until) {
        int64_t poll = member->was_asked ? ANP_POLL : member->plan.active * POLL_PER_MEMBER;
        interval = anp_min(interval, anp_max(poll, ANP_POLL));
    }
    return member->status == ANP_STORE_OK ? interval : anp_min(interval, RETRY_AFTER);
}

/* 0 stays 0. A head start can put a turn before any time that a row can hold. */
static int64_t time_of_turn(const anp_member *member, int64_t turn)
{
    return turn && member->answered_at
               ? anp_row_time(anp_max(turn + member->clock_offset, ANP_ROW_TIME_STEP))
               : 0;
}

/* Puts the row's times on the store's clock. That clock is unknown until the first reply, so the
 * first row wants nothing.
 *
 * The times are rounded as the others will read them. Otherwise two members that began to wait in
 * the same microsecond would each take the other to be first, and neither would claim. */
static void convert_times(anp_member *member)
{
    int64_t offset = member->clock_offset;
    anp_row *own = &member->own;
    own->choice_count = member->answered_at ? own->choice_count : 0;
    ANP_EACH (anp_row_choice, choice, own->choices, own->choice_count) {
        choice->need.wanted_since = time_of_turn(member, choice->need.wanted_since);
    }
    anp_usage *usage;
    EACH_FRESH (usage, member) {
        usage->wanted = member->answered_at ? usage->wanted : 0;
        usage->wanted_since = usage->wanted ? anp_row_time(usage->wanted_since + offset) : 0;
        usage->idle_since = usage->idle ? anp_row_time(usage->idle_since + offset) : 0;
        usage->named_since = time_of_turn(member, usage->named_since);
        usage->kept_since = time_of_turn(member, usage->kept_since);
    }
}

static bool make_plan(anp_member *member, int64_t now)
{
    anp_exchange *exchange = &member->exchange;
    anp_plan *plan = &member->plan;
    bool whole = now >= member->whole_plan_at || plan->breach || plan->suspects_breach ||
                 plan->lowest_per_key;
    if (whole) {
        int64_t rows = (int64_t)exchange->table.count + exchange->pages.count;
        member->whole_plan_at = now + anp_max(rows * WHOLE_PLAN_PER_ROW, ANP_HEARTBEAT);
    }
    return anp_make_plan(&member->own, exchange, now + member->clock_offset, whole, plan);
}

/* What a member could give up changes all the time. Leaving that out while nobody is likely to ask
 * keeps its row the same, and then a server has nothing to send to the other members. */
static void withhold_offers(anp_member *member)
{
    anp_usage *usage;
    EACH_FRESH (usage, member) {
        usage->idle = usage->long_idle = usage->past_tenure = usage->soon_free = 0;
    }
}

/* Whether the row is as it was, and the exchange carries the last of some wake-ups. */
static bool only_wakes(anp_member *member)
{
    anp_row before = member->own;
    anp_member_add_up(member);
    uint32_t wakes = member->exchange.wake_count;
    return wakes > 0 && wakes < ANP_MOST_WAKES && !member->woken &&
           member->own.holdings == before.holdings &&
           member->own.holder.waiting == before.holder.waiting;
}

/* In a large cap some permit is always changing hands. If an exchange that only sends wake-ups
 * looked for more takers to wake, it would always find one, and no member would ever rest. */
static void choose_wakes(anp_member *member)
{
    if (!member->only_wakes) {
        anp_wake_takers(&member->exchange);
    }
    anp_wake_donors(&member->exchange, member->was_asked || member->woken);
}

/* Chooses the claims from the rows of the last exchange, since the next rows are read only after
 * the write. Those next rows decide which claims are kept. If the last rows are recent, they also
 * tell whom to wake, which saves an exchange. */
static bool plan_ahead(anp_member *member, int64_t now)
{
    bool is_recent = now < member->answered_at + ANP_POLL;
    if (!member->has_plan || !(is_asking(member) || (is_recent && member->own.active_until))) {
        return true;
    }
    if (!make_plan(member, now)) {
        return false;
    }
    anp_usage *usage;
    EACH_FRESH (usage, member) {
        usage->claimed = usage->orders.grant;
    }
    if (is_recent) {
        choose_wakes(member);
    }
    return true;
}

/* A holder that was woken for one choice must be woken again for the next. */
static void note_new_choices(anp_member *member)
{
    const anp_row *own = &member->own;
    uint64_t digest = 0;
    ANP_EACH (const anp_row_choice, choice, own->choices, own->choice_count) {
        digest += anp_scramble((uint64_t)choice->need.wanted_since + choice->length);
    }
    const anp_table *others = &member->exchange.table;
    ANP_EACH (anp_row, row, others->rows,
              digest && digest != member->choices_digest ? others->count : 0) {
        row->told_to_give = false;
    }
    member->choices_digest = digest;
}

/* Before the exchange that writes the changes, and again after it for any member that it finds. */
static void tell_of_rests(anp_exchange *exchange, bool has_changes, bool again)
{
    ANP_EACH (anp_row, row, exchange->table.rows, has_changes ? exchange->table.count : 0) {
        if (!anp_is_page(row->id) && !(again && row->was_listed)) {
            row->to_tell_of_rests = true;
        }
        row->was_listed = true;
    }
    anp_wake_for_rests(exchange);
}

bool anp_member_prepare(anp_member *member, int64_t now)
{
    anp_row *own = &member->own;
    anp_exchange *exchange = &member->exchange;
    if (!is_active(member) && !member->plan.nearly_full) {
        withhold_offers(member);
    }
    convert_times(member);
    note_new_choices(member);
    exchange->began_at = now;
    exchange->rests.count = 0;
    tell_of_rests(exchange, exchange->rest_changes.count > 0, false);
    member->only_wakes = only_wakes(member);
    if (!plan_ahead(member, now)) {
        return false;
    }
    anp_member_add_up(member);
    int64_t next_by = now + (2 * interval_of(member)) + LATENESS;
    own->active_until = is_active(member) ? next_by + member->clock_offset : 0;
    anp_buffer_clear(&exchange->row);
    if (!member->closing || member->keys > 0) {
        if (!anp_write_pages(member, now)) {
            return false;
        }
        anp_row_write(own, &exchange->row);
    }
    exchange->holds = own->holder.held > 0;
    exchange->pause = 0;
    exchange->needs_another = false;
    return !exchange->row.failed;
}

/* Returns the warning to write if the trouble is new, and otherwise NULL. */
static anypool_error *news(anp_member *member, int kind, bool present)
{
    bool is_new = present && !member->warned[kind];
    member->warned[kind] = present;
    return is_new ? &member->warnings[kind] : NULL;
}

static void explain_disagreement(const anp_plan *plan, anypool_error *text)
{
    anp_say(text, "its members disagree on ");
    if (plan->highest_limit == ANP_NO_LIMIT) {
        anp_add(text, "the limit, from %" PRId64 " to none", plan->limit);
    } else if (plan->highest_limit) {
        anp_add(text, "the limit, from %" PRId64 " to %" PRId64, plan->limit, plan->highest_limit);
    } else if (plan->highest_per_key) {
        anp_add(text, "per_key, from %" PRId64 " to %" PRId64, plan->lowest_per_key,
                plan->highest_per_key);
    } else {
        anp_add(text, "per_key, from %" PRId64 " to none", plan->lowest_per_key);
    }
    anp_add(text, ", and the lowest holds");
}

static void write_warnings(anp_member *member)
{
    const anp_plan *plan = &member->plan;
    anp_say(news(member, ANP_WARN_LOST_DATA, member->exchange.lost_data),
            "its store has lost what it held, so no permit is taken until the members are back");
    member->exchange.lost_data = false;

    anypool_error *text =
        news(member, ANP_WARN_DISAGREEMENT, plan->highest_limit || plan->lowest_per_key);
    if (text) {
        explain_disagreement(plan, text);
    }

    bool breached = plan->breach > 0 || (plan->suspects_breach && member->warned[ANP_WARN_BREACH]);
    anp_say(news(member, ANP_WARN_BREACH, breached),
            "it is breached: its members hold %" PRId64 " permits%s, and the limit is %" PRId64
            "; the excess will give way",
            plan->breach, plan->breach_is_of_key ? " for one key" : "", plan->breached_limit);
}

/* Keeps the claims that the plan confirms. Returns whether the row must be written again. */
static bool settle_claims(anp_member *member)
{
    bool differs = false;
    anp_usage *usage;
    EACH_FRESH (usage, member) {
        differs = differs || usage->orders.grant != usage->claimed;
        usage->claimed = anp_min(usage->claimed, usage->orders.grant);
    }
    return differs;
}

static void clear_orders(anp_member *member)
{
    anp_usage *usage;
    EACH_FRESH (usage, member) {
        usage->orders = (anp_orders){0};
    }
}

/* One failure may be only a connection that had gone stale, so the first is retried at once. */
static void conclude_failure(anp_member *member, int64_t now, anp_store_status status,
                             const anypool_error *reason)
{
    clear_orders(member);
    settle_claims(member);
    member->has_plan = false;
    member->exchange.wake_count = 0;
    member->settled = ++member->failures > 1 || status != ANP_STORE_UNREACHABLE;
    member->next_at = member->settled ? now + anp_min(RETRY_AFTER, member->ttl / 4) : now;
    if (member->settled) {
        member->status = status;
        member->reason = status == ANP_STORE_NO_MEMORY ? anp_out_of_memory : *reason;
    }
}

static void follow_clock(anp_member *member, int64_t now)
{
    int64_t offset = member->exchange.time - now;
    if (!member->answered_at || llabs(offset - member->clock_offset) > CLOCK_JITTER) {
        member->clock_offset = offset;
    }
    member->answered_at = now;
}

/* The interval may have grown since the row was written. The member must still be back before the
 * row's active_until, or it would no longer count as waiting. */
static int64_t next_routine_exchange(anp_member *member, int64_t now)
{
    int64_t next = now + interval_of(member);
    if (member->own.active_until) {
        int64_t promised = member->own.active_until - member->clock_offset - LATENESS;
        next = anp_min(next, anp_max(promised, now + ANP_POLL));
    }
    return member->exchange.pause ? anp_min(next, now + member->exchange.pause) : next;
}

void anp_member_conclude(anp_member *member, int64_t now, anp_store_status status,
                         const anypool_error *reason)
{
    anp_exchange *exchange = &member->exchange;
    for (int kind = 0; kind < ANP_WARNINGS; kind++) {
        member->warnings[kind].message[0] = '\0';
    }
    member->rest_news.count = 0;
    bool was_first = !member->answered_at;
    bool changed_rests = exchange->rest_changes.count > 0;
    if (status == ANP_STORE_OK) {
        follow_clock(member, now);
        status = make_plan(member, now) && anp_find_rest_news(member, now) ? status
                                                                           : ANP_STORE_NO_MEMORY;
    }
    if (status != ANP_STORE_OK) {
        conclude_failure(member, now, status, reason);
        return;
    }
    member->failures = 0;
    exchange->wake_count = 0;
    member->status = member->plan.unreadable ? ANP_STORE_UNREADABLE : ANP_STORE_OK;
    if (member->plan.unreadable) {
        anp_explain_unreadable(member->plan.unreadable, &member->reason);
    }
    write_warnings(member);
    tell_of_rests(exchange, changed_rests, true);
    member->has_plan = member->status == ANP_STORE_OK && exchange->pause == 0;
    if (member->has_plan) {
        choose_wakes(member);
        member->was_asked = anp_gives_way(&member->own.orders);
    } else {
        clear_orders(member);
    }
    bool again = settle_claims(member) || was_first || exchange->needs_another ||
                 member->plan.suspects_breach;
    ANP_EACH (anp_row, row, exchange->table.rows, exchange->table.count) {
        row->earlier_holdings = row->holdings;
    }
    anp_member_add_up(member);
    member->woken = false;
    member->settled = !again && exchange->wake_count == 0;
    member->next_at = member->settled ? next_routine_exchange(member, now) : now;
}

bool anp_member_has_left(const anp_member *member)
{
    return member->closing && member->keys == 0 && member->settled;
}

static void list_holder(anp_cap_view *view, const anp_holder_info *holder)
{
    enum { ROOM = sizeof view->holders / sizeof view->holders[0] };
    view->members++;
    view->held += holder->held;
    view->waiting += holder->waiting;
    uint32_t position = view->listed;
    while (position > 0 && view->holders[position - 1].held < holder->held) {
        position--;
    }
    if (position < ROOM) {
        view->listed += view->listed < ROOM;
        memmove(&view->holders[position + 1], &view->holders[position],
                (view->listed - 1 - position) * sizeof *holder);
        view->holders[position] = *holder;
    }
}

void anp_member_view(const anp_member *member, anp_cap_view *view)
{
    view->limit = member->plan.limit ? member->plan.limit : member->own.holder.limit;
    view->members = view->held = view->waiting = view->listed = 0;
    view->own_held = member->own.holder.held;
    view->own_waiting = member->own.holder.waiting;
    list_holder(view, &member->own.holder);
    anp_holder_info holder;
    for (uint32_t index = 0; anp_table_next_holder(&member->exchange.table, &index, &holder);) {
        list_holder(view, &holder);
    }
}

void anp_member_free(anp_member *member)
{
    anp_row_free(&member->own);
    anp_table_free(&member->exchange.pages);
    anp_buffer_free(&member->exchange.row);
    anp_table_free(&member->exchange.table);
    free(member->exchange.rest_changes.entries);
    free(member->exchange.rests.entries);
    free(member->known_rests.entries);
    free(member->rest_news.entries);
}
