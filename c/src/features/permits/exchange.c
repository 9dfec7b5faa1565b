/* The two ends of an exchange, between which the lock is not held. */
#include <string.h>

#include "core.h"

/* An exchange that takes longer counts as failed, whatever the store's client is waiting for. */
#define ANSWER_WITHIN (3 * ANP_SECOND)
/* A permit that has been taken is published as held within this time, unless other news is. */
#define CONFIRM_WITHIN (5 * ANP_MILLISECOND)

static anp_key *next_key(const anp_key *key)
{
    return anp_key_in_page(key->features.permits->link.next);
}

static void describe(anp_core *core, anp_key *key, bool with_offers, anp_usage *usage)
{
    anp_permits *all = core->features.permits;
    anp_key_permits *own = key->features.permits;
    *usage = (anp_usage){
        .hash = own->hash,
        .limit = own->limit,
        .floor = key->floor,
        .held = key->members.count + own->unused,
        .leaving = anp_permits_leaving(core, key),
        .wanted = own->request.wanted,
        .overdue = own->request.overdue,
        .wanted_since = own->request.since,
        .idle_since = own->published.idle_since ? own->published.idle_since : core->now,
        .named_since = own->request.named_since,
        .kept_since = own->request.kept_since,
        .serial = own->serial,
        .optional = own->request.optional,
    };
    if (with_offers) {
        anp_offer_idle(core, key, usage);
        anp_offer_busy(core, key, usage);
    }
    if (usage->idle && (!all->offers_since || usage->idle_since < all->offers_since)) {
        all->offers_since = usage->idle_since;
    }
    memset(&own->request, 0, sizeof own->request);
    own->published.wanted = own->published.wanted && own->wanted > 0;
    own->published.idle_since = usage->idle ? usage->idle_since : 0;
    own->published.long_idle = usage->long_idle > 0;
    own->published.outdated = false;
    if (key == all->first_donor.key) {
        usage->idle_since = all->first_donor.since;
    }
}

/* A key keeps an unused permit only while it waits for another key's resource to give up a place,
 * and not for long. Returns how many are kept. */
static int64_t drop_unused(anp_core *core)
{
    const anp_permits *all = core->features.permits;
    int64_t kept = 0;
    ANP_EACH (const anp_page, page, all->pages, all->page_count) {
        anp_key *key = page->has_news ? anp_key_in_page(page->keys.first) : NULL;
        for (; key; key = next_key(key)) {
            anp_key_permits *own = key->features.permits;
            bool is_recent = core->now < own->granted_at + ANP_SLOW_AFTER;
            int64_t needed = is_recent ? key->demand.creates : 0;
            if (own->unused > needed) {
                own->unused = needed;
                anp_key_touch(core, key);
            }
            kept += own->unused;
        }
    }
    return kept;
}

static void warn(anp_core *core, const char *message)
{
    anp_emit(core, ANYPOOL_EVENT_WARNING, NULL, NULL, "%s: %s",
             anp_options_of(core)->global_cap->label, message);
}

static void review_again(anp_core *core, anp_key *key)
{
    if (core->features.permits->status != ANP_STORE_OK) {
        key->features.permits->unused = 0;
    }
    key->quiet = false;
    anp_key_touch(core, key);
}

static void review_keys(anp_core *core, const anp_list *keys)
{
    for (anp_key *key = anp_key_in_page(keys->first); key; key = next_key(key)) {
        review_again(core, key);
    }
}

static void review_every_key(anp_core *core)
{
    const anp_permits *all = core->features.permits;
    ANP_EACH (const anp_page, page, all->pages, all->page_count) {
        review_keys(core, &page->keys);
    }
    review_keys(core, &all->newcomers);
    anp_limits_changed(core, false); /* for the keys that have only waiters */
}

/* Returns whether it has changed. */
static bool set_status(anp_core *core, anp_store_status status, const anypool_error *reason)
{
    anp_permits *all = core->features.permits;
    anp_say(&all->view.trouble, "%s", "");
    if (status != ANP_STORE_OK) {
        anp_add_store_trouble(&all->view.trouble, anp_options_of(core)->global_cap, status, reason);
        all->flush_until = 0;
    }
    bool has_changed = status != all->status;
    if (has_changed && status != ANP_STORE_OK) {
        warn(core, all->view.trouble.message);
    }
    all->status = status;
    return has_changed;
}

/* Before a plan has been made, it goes by the pool's own cap. Returns whether it has changed. */
static bool note_if_unlimited(anp_core *core, const anp_plan *plan)
{
    anp_permits *all = core->features.permits;
    const anypool_global_cap *cap = anp_options_of(core)->global_cap;
    bool before = all->needs_none;
    all->needs_none = cap->limit == ANP_NO_LIMIT && !cap->per_key &&
                      (plan ? !plan->has_limits : before || !all->view.members);
    return all->needs_none != before;
}

void anp_exchange_give_up(anp_core *core, anp_timer *deadline)
{
    (void)deadline;
    set_status(core, ANP_STORE_UNREACHABLE, &(anypool_error){.message = "it does not answer"});
    note_if_unlimited(core, NULL);
    review_every_key(core);
}

static void offer_page_of(anp_core *core, anp_link *slot)
{
    anp_page *page = slot ? anp_page_of(core, anp_slot_of(slot)->key) : NULL;
    if (page) {
        page->to_offer = true;
    }
}

/* While somebody waits, the offers of a few pages are enough: those with a key that is wanted, and
 * those with the resources that are most likely to be free soon. */
static void choose_offers(anp_core *core, anp_member *member)
{
    anp_permits *all = core->features.permits;
    all->pages[0].to_offer = true;
    all->first_donor.key = NULL;
    bool has_waiters = (all->askers.first && all->askers.first->order <= ANP_LAST_TURN) ||
                       member->own.choice_count > 0;
    if (!member->woken && !all->watched && !has_waiters) {
        return;
    }
    anp_link *idle = anp_first_idle_to_offer(core);
    all->first_donor.key = idle ? anp_slot_of(idle)->key : NULL;
    all->first_donor.since =
        (all->offers_since ? all->offers_since : core->now) - ANP_ROW_TIME_STEP;
    for (uint32_t number = 1; number < all->page_count; number++) {
        const anp_row *row = anp_own_row(member, number);
        if (row && row->is_wanted) {
            all->pages[number].to_offer = true;
        }
    }
    offer_page_of(core, idle);
    anp_slot *for_own_keys = anp_first_offered(core); /* a floor gives way only to other members */
    offer_page_of(core, for_own_keys ? &for_own_keys->link : NULL);
    offer_page_of(core, core->lent.first);
    offer_page_of(core, core->lent.last);
    offer_page_of(core, core->queued.first);
    offer_page_of(core, anp_first_out_of_service(core));
}

/* False if out of memory. */
static bool fill_in(anp_core *core, anp_member *member, uint32_t number, int64_t room)
{
    anp_page *page = &core->features.permits->pages[number];
    anp_row *row = anp_refill_own_row(member, number);
    bool has_unused = false;
    for (anp_key *key = anp_key_in_page(page->keys.first), *next; key && row; key = next) {
        anp_key_permits *own = key->features.permits;
        next = next_key(key);
        if (!key->members.first && !own->unused && own->state == ANP_NEEDS_NO_PERMIT &&
            !own->request.named_since && (core->closed || anp_is_content(core, key))) {
            anp_permits_remove_key(core, key);
            continue;
        }
        anp_usage *usage = anp_row_add_usage(row);
        if (!usage) {
            return false;
        }
        describe(core, key, page->to_offer, usage);
        member->own.room = usage->wanted ? anp_max(room, 1) : member->own.room;
        has_unused = has_unused || own->unused > 0;
    }
    page->shows_offers = page->to_offer;
    page->to_offer = false;
    page->has_news = has_unused;
    return row != NULL;
}

static bool fill_in_pages(anp_core *core, anp_member *member, int64_t room)
{
    anp_permits *all = core->features.permits;
    all->offers_since = 0;
    member->own.room = member->keys = 0;
    bool had_memory = true;
    for (uint32_t number = 0; number < all->page_count; number++) {
        const anp_page *page = &all->pages[number];
        anp_row *row = anp_own_row(member, number);
        if (!row || page->has_news || page->to_offer || page->shows_offers || !row->is_quiet ||
            (row->is_fresh && !member->has_plan)) {
            had_memory = had_memory && fill_in(core, member, number, room);
        } else {
            row->is_fresh = false;
        }
        member->keys += page->keys.count;
    }
    anp_row *own = &member->own;
    ANP_EACH (const anp_row_choice, choice, own->choices, own->choice_count) {
        own->room = anp_min(own->room + choice->need.wanted, ANP_NO_LIMIT);
    }
    return had_memory;
}

bool anp_exchange_begin(anp_core *core, anp_member *member)
{
    anp_permits *all = core->features.permits;
    all->began_at = core->now;
    all->due_at = all->publish_by = ANYPOOL_NEVER;
    anp_timer_set(core, &all->deadline, core->now + ANSWER_WITHIN);
    all->cannot_destroy = anp_job_is_stalled(core, anp_slot_of(core->queued_destroys.first));
    /* Keys that were listed only for what they wished for now leave their pages. */
    ANP_EACH (anp_page, page, all->pages, core->closed && !member->closing ? all->page_count : 0) {
        page->has_news = true;
    }
    member->closing = core->closed;
    anp_ask_along_the_line(core);
    if (!anp_pass_rests_to_store(core, &member->exchange) ||
        !anp_list_choices(core, &member->own) || !anp_place_newcomers(core)) {
        return false;
    }
    int64_t unused = drop_unused(core);
    int64_t room =
        anp_max(anp_free_places(core, ANP_SOON) + core->demand.reserved.places - unused, 0);
    anp_choose_requests(core, room);
    choose_offers(core, member);
    /* The plan need not choose between keys while permits are free: the line for room does. */
    return fill_in_pages(core, member, anp_max(room, all->view.limit - all->view.held));
}

/* The resources that are draining count towards the new orders. Their borrowers may stay for hours,
 * though, so that is only for a second. */
static void count_on_draining(const anp_core *core, const anp_key *key)
{
    anp_key_permits *own = key->features.permits;
    int64_t draining = core->now < own->drained_at + ANP_SLOW_AFTER ? anp_leaving(&key->counts) : 0;
    own->orders.give_busy = anp_max(own->orders.give_busy - draining, 0);
    own->orders.shed = anp_max(own->orders.shed - draining, 0);
}

static void give_way(anp_core *core, anp_key *key)
{
    const anp_orders *orders = &key->features.permits->orders;
    anp_link *next = key->idle.first;
    for (int left = ANP_BATCH; next && left > 0 && orders->give_idle + orders->shed > 0; left--) {
        anp_slot *slot = anp_slot_of_key_link(next);
        next = next->next;
        anypool_reason reason = anp_reason_to_give_permit(core, slot);
        if (reason != ANYPOOL_REASON_NONE) {
            anp_retire(core, slot, reason);
        }
    }
    anp_slot *unused =
        orders->give_idle + orders->shed > 0 ? anp_unused_resource_of(core, key) : NULL;
    anypool_reason reason = unused ? anp_reason_to_give_permit(core, unused) : ANYPOOL_REASON_NONE;
    if (reason != ANYPOOL_REASON_NONE && unused->state == ANP_CREATING) {
        anp_cancel_create(core, unused);
        key->features.permits->defers_until = core->now + ANP_SLOW_AFTER;
    } else if (reason != ANYPOOL_REASON_NONE) {
        anp_retire(core, unused, reason);
    }
    count_on_draining(core, key);
}

static void take_answer(anp_core *core, anp_key *key, const anp_usage *usage)
{
    anp_key_permits *own = key->features.permits;
    anp_permits *all = core->features.permits;
    if (usage->claimed > 0) {
        own->unused += usage->claimed;
        own->granted_at = own->wanted_since = core->now;
        anp_permits_set_state(core, key, ANP_NEEDS_NO_PERMIT, false);
        anp_permits_note_news(core, key);
    } else if (usage->orders.grant > 0 || own->published.outdated) {
        own->orders.key_is_full = false; /* the next exchange may get one */
    } else if (all->has_plan && usage->wanted + usage->optional > 0) {
        bool refused = anp_permit_admission(core, key) == ANP_REFUSED;
        anp_permit_state state = refused ? ANP_PERMIT_REFUSED : ANP_PERMIT_ASKED;
        anp_permits_set_state(core, key, own->state == ANP_NEEDS_NO_PERMIT ? own->state : state,
                              own->out_of_line && !refused);
    }
}

static void take_orders(anp_core *core, anp_key *key, const anp_usage *usage)
{
    anp_key_permits *own = key->features.permits;
    own->orders = usage->orders;
    /* The plan did not know of a resource that has been retired meanwhile, so another is made. */
    if (own->published.outdated && anp_gives_way(&own->orders)) {
        own->orders.give_idle = own->orders.give_busy = own->orders.shed = 0;
        anp_permits_publish_by(core, core->now);
    }
    take_answer(core, key, usage);
    give_way(core, key);
}

static bool comes_before(const anp_key_permits *own, const anp_usage *usage)
{
    return own->hash != usage->hash ? own->hash < usage->hash : own->serial < usage->serial;
}

/* The keys and the usages are in the same order. Since the row was written, a key may have left. */
static void pass_orders_to_keys(anp_core *core, const anp_page *page, const anp_row *row)
{
    anp_key *key = anp_key_in_page(page->keys.first);
    ANP_EACH (const anp_usage, usage, row->usages, row->count) {
        while (key && comes_before(key->features.permits, usage)) {
            key = next_key(key);
        }
        if (key && key->features.permits->serial == usage->serial) {
            take_orders(core, key, usage);
        }
        if (usage->claimed > 0) {
            anp_permits_publish_by(core, core->now + CONFIRM_WITHIN);
        }
    }
}

static void pass_orders_to_pages(anp_core *core, anp_member *member)
{
    anp_permits *all = core->features.permits;
    for (uint32_t number = 0; number < all->page_count && anp_own_row(member, number); number++) {
        const anp_row *row = anp_own_row(member, number);
        anp_page *page = &all->pages[number];
        if (row->is_fresh) {
            pass_orders_to_keys(core, page, row);
            review_keys(core, &page->keys);
        }
        bool must_offer = row->is_wanted || (number > 0 && !all->offers_since && !all->was_sought);
        if (all->sought && must_offer && !page->shows_offers) {
            anp_permits_publish_by(core, core->now);
        }
    }
    if (all->watched) { /* without a limit, even a newcomer may have something to offer */
        review_keys(core, &all->newcomers);
    }
}

void anp_exchange_end(anp_core *core, anp_member *member, const anp_cap_view *view)
{
    anp_permits *all = core->features.permits;
    bool is_paused = member->status == ANP_STORE_OK && member->exchange.pause > 0;
    bool affects_every_key = is_paused != all->is_paused || view->limit != all->view.limit;
    affects_every_key |= note_if_unlimited(core, &member->plan);
    all->view = *view;
    all->has_plan_since = member->has_plan && !all->has_plan ? core->now : all->has_plan_since;
    all->has_plan = member->has_plan;
    all->is_paused = is_paused;
    all->is_full = member->has_plan && member->plan.is_full && all->released_at < all->began_at;
    anp_timer_set(core, &all->deadline, ANYPOOL_NEVER);
    all->round_trip = core->now - all->began_at;
    all->orders_until = core->now + (2 * ANP_POLL);
    all->was_sought = all->sought;
    all->sought = member->has_plan && member->plan.sought;
    all->watched = all->sought || (member->has_plan && member->own.active_until);
    if (member->settled && all->publish_by == ANYPOOL_NEVER) {
        all->flush_until = 0;
    }
    all->due_at = member->next_at;
    if (set_status(core, member->status, &member->reason) || affects_every_key) {
        review_every_key(core);
    }
    anp_permits_publish_by(core, all->publish_by); /* the news that came meanwhile */
    for (int kind = 0; kind < ANP_WARNINGS; kind++) {
        if (member->warnings[kind].message[0]) {
            warn(core, member->warnings[kind].message);
        }
    }
    anp_take_rest_news(core, member);
    anp_note_answer_to_choices(core, member);
    pass_orders_to_pages(core, member);
}
