#include "ledger.h"

#include <stdlib.h>

#define UNLIMITED (INT64_MAX / 4)

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

int anp_compare_accounts(const anp_account *a, int64_t of_a, const anp_account *b, int64_t of_b)
{
    int order = (of_a > of_b) - (of_a < of_b);
    order = order ? order : compare(a->usage->hash, b->usage->hash);
    order = order ? order : compare(a->row->id, b->row->id);
    /* Without per_key, the keys of one row may all have the same hash. */
    return order ? order : (a->usage > b->usage) - (a->usage < b->usage);
}

static int by_key(const void *a, const void *b)
{
    return anp_compare_accounts(a, 0, b, 0);
}

/* A limit of 0 stands for none. */
static int64_t lower_limit(int64_t a, int64_t b)
{
    return a && b ? anp_min(a, b) : anp_max(a, b);
}

static void note_per_key(anp_plan *plan, int64_t lowest, int64_t other)
{
    if (other != lowest) {
        plan->lowest_per_key = lowest;
        plan->highest_per_key = other;
    }
}

/* The planning member's own claims are left out: they are what the plan is to judge. */
static int64_t claims_of(const anp_ledger *ledger, const anp_account *account)
{
    return account->member == ledger->members ? 0 : account->usage->claimed;
}

static int64_t leaving_of(const anp_account *account)
{
    return account->member->active ? account->usage->leaving : 0;
}

static void add_account(anp_ledger *ledger, anp_party *member, anp_row *row, anp_usage *usage)
{
    usage->orders = (anp_orders){0};
    anp_account *account = &ledger->total.accounts[ledger->total.count++];
    *account = (anp_account){.usage = usage,
                             .need = usage,
                             .row = row,
                             .member = member,
                             .idle = usage->idle,
                             .long_idle = usage->long_idle,
                             .past_tenure = usage->past_tenure,
                             .soon_free = usage->soon_free};
    int64_t claims = claims_of(ledger, account);
    account->holding = usage->held + claims - leaving_of(account);
    account->wanted = member->active ? anp_max(usage->wanted - claims, 0) : 0;
    account->claims_for_choices = anp_max(claims - usage->wanted, 0);
    member->holding += account->holding;
    member->room -= claims;
}

static void add_row(anp_ledger *ledger, anp_party *member, anp_row *row)
{
    row->asked = row->to_probe = row->has_offer = false;
    row->orders = (anp_orders){0};
    row->holder.blocking = 0;
    if (!row->in_plan) {
        row->total.held = row->holder.held;
        add_account(ledger, member, row, &row->total);
        return;
    }
    ANP_EACH (anp_usage, usage, row->usages, row->count) {
        add_account(ledger, member, row, usage);
    }
}

static void add_choices(anp_ledger *ledger, anp_party *member)
{
    anp_row *row = member->row;
    ANP_EACH (anp_row_choice, choice, row->choices, member->active ? row->choice_count : 0) {
        choice->need.orders = (anp_orders){0};
        ledger->choices[ledger->choice_count++] = (anp_account){.usage = &choice->need,
                                                                .need = &choice->need,
                                                                .choice = choice,
                                                                .row = row,
                                                                .member = member,
                                                                .key = &ledger->any_key,
                                                                .wanted = choice->need.wanted};
    }
}

static void add_members(anp_ledger *ledger, int64_t now, anp_plan *plan)
{
    anp_party *member = NULL;
    ANP_EACH (anp_row *, each, ledger->rows, ledger->row_count) {
        anp_row *row = *each;
        if (!member || !anp_is_page_of(row->id, anp_member_id(member->row->id))) {
            bool active = !member || now < row->active_until;
            member = member ? member + 1 : ledger->members;
            *member = (anp_party){.row = row, .room = row->room, .active = active};
            plan->active += active;
            add_choices(ledger, member);
        }
        add_row(ledger, member, row);
    }
}

/* A directory's rows are read one at a time, so a permit that changes hands meanwhile can be seen
 * in two of them. That only delays a grant, but it must not be taken for a breach. */
static bool is_sure(const anp_ledger *ledger, const anp_account *account)
{
    return account->member == ledger->members ||
           account->row->holdings == account->row->earlier_holdings;
}

static void add_up(const anp_ledger *ledger, anp_scope *scope, int64_t limit)
{
    scope->limit = scope->free = limit ? limit : UNLIMITED;
    ANP_EACH (const anp_account, each, scope->accounts, scope->count) {
        scope->free -= each->usage->held + claims_of(ledger, each);
        scope->coming += leaving_of(each);
        scope->held += each->usage->held;
        scope->surely_held += is_sure(ledger, each) ? each->usage->held : 0;
        scope->wanted += each->wanted;
    }
    scope->contested = scope->wanted > scope->free;
}

/* Makes a scope of the run of accounts that have the same key as 'first'. Returns its length. */
static size_t add_key(anp_ledger *ledger, anp_account *first, int64_t per_key, anp_plan *plan)
{
    anp_scope *key = &ledger->keys[ledger->key_count++];
    *key = (anp_scope){.accounts = first};
    const anp_account *end = ledger->total.accounts + ledger->total.count;
    uint64_t hash = first->usage->hash;
    int64_t limit = per_key;
    for (anp_account *each = first; each < end && each->usage->hash == hash; each++) {
        each->key = key;
        limit = lower_limit(limit, each->usage->limit);
        key->count++;
    }
    for (size_t index = 0; hash && index < key->count; index++) {
        note_per_key(plan, limit, first[index].usage->limit);
    }
    plan->has_limits = plan->has_limits || limit;
    add_up(ledger, key, hash ? limit : 0);
    return key->count;
}

static void note_fullness(anp_plan *plan, const anp_scope *scope, bool is_key)
{
    plan->nearly_full = plan->nearly_full || scope->free <= scope->limit / 10;
    if (scope->surely_held > scope->limit) {
        plan->breach = scope->held;
        plan->breached_limit = scope->limit;
        plan->breach_is_of_key = is_key;
    } else if (scope->held > scope->limit) {
        plan->suspects_breach = true;
    }
}

static int by_hash(const void *hash, const void *usage)
{
    return compare(*(const uint64_t *)hash, ((const anp_usage *)usage)->hash);
}

/* A page's keys are in order of their hashes. */
static void find_pages_with(anp_row **pages, size_t count, const anp_usage *asking)
{
    bool is_wanted = asking->wanted > 0 || asking->named_since;
    ANP_EACH (anp_row *, each, pages, count) {
        anp_row *page = *each;
        bool has_news = !page->in_plan || (is_wanted && !page->is_wanted);
        if (has_news && page->count > 0 &&
            bsearch(&asking->hash, page->usages, page->count, sizeof *asking, by_hash)) {
            page->in_plan = true;
            page->is_wanted = page->is_wanted || is_wanted;
        }
    }
}

/* The plan needs every count of each key that some member asks a permit for. */
static void choose_pages(const anp_ledger *ledger, anp_row **pages, bool whole)
{
    size_t count = 0;
    ANP_EACH (anp_row *, each, ledger->rows, ledger->row_count) {
        (*each)->in_plan = whole || (*each)->is_fresh || !(*each)->is_quiet;
        (*each)->is_wanted = false;
        pages[count] = *each;
        count += anp_is_page((*each)->id);
    }
    ANP_EACH (anp_row *, each, ledger->rows, count ? ledger->row_count : 0) {
        const anp_row *row = *each;
        ANP_EACH (const anp_usage, usage, row->usages,
                  row->is_fresh || !row->is_quiet ? row->count : 0) {
            if (usage->hash &&
                (usage->wanted + usage->optional + usage->claimed > 0 || usage->named_since)) {
                find_pages_with(pages, count, usage);
            }
        }
    }
}

static void list_rows(anp_ledger *ledger, anp_row *rows, size_t count)
{
    ANP_EACH (anp_row, row, rows, count) {
        ledger->rows[ledger->row_count++] = row;
    }
}

static bool allocate(anp_ledger *ledger, anp_row *own, anp_exchange *exchange, bool whole)
{
    size_t rows = (size_t)1 + exchange->pages.count + exchange->table.count;
    *ledger = (anp_ledger){.rows = (anp_row **)malloc(2 * rows * sizeof(anp_row *)),
                           .members = malloc(rows * sizeof(anp_party))};
    if (!ledger->rows || !ledger->members) {
        return false;
    }
    list_rows(ledger, own, 1);
    list_rows(ledger, exchange->pages.rows, exchange->pages.count);
    list_rows(ledger, exchange->table.rows, exchange->table.count);
    choose_pages(ledger, ledger->rows + rows, whole);
    size_t accounts = 0;
    size_t choices = 0;
    ANP_EACH (anp_row *, each, ledger->rows, ledger->row_count) {
        accounts += (*each)->in_plan ? (*each)->count : 1;
        choices += (*each)->choice_count;
    }
    ledger->total.accounts = malloc((accounts + choices + 1) * sizeof(anp_account));
    ledger->choices = ledger->total.accounts ? ledger->total.accounts + accounts : NULL;
    ledger->keys = malloc((accounts + 1) * sizeof(anp_scope));
    return ledger->total.accounts && ledger->keys;
}

/* Returns the lowest per_key of those that are for every key. */
static int64_t find_lowest_limits(const anp_row *own, const anp_table *others, anp_plan *plan)
{
    int64_t per_key = own->per_key;
    int64_t highest = plan->limit = own->holder.limit;
    ANP_EACH (const anp_row, row, others->rows, others->count) {
        if (row->status != ANP_ROW_OK) {
            continue;
        }
        plan->limit = anp_min(plan->limit, row->holder.limit);
        highest = anp_max(highest, row->holder.limit);
        per_key = lower_limit(per_key, row->per_key);
        if (row->per_key && own->per_key) {
            note_per_key(plan, per_key, anp_max(row->per_key, own->per_key));
        }
    }
    plan->highest_limit = highest > plan->limit ? highest : 0;
    return per_key;
}

bool anp_ledger_open(anp_ledger *ledger, anp_row *own, anp_exchange *exchange, int64_t now,
                     bool whole, anp_plan *plan)
{
    if (!allocate(ledger, own, exchange, whole)) {
        return false;
    }
    const anp_table *others = &exchange->table;
    *plan = (anp_plan){.unreadable = anp_table_find_unreadable(others)};
    add_members(ledger, now, plan);
    int64_t per_key = find_lowest_limits(own, others, plan);
    plan->has_limits = plan->limit < ANP_NO_LIMIT || per_key;
    anp_scope *total = &ledger->total;
    qsort(total->accounts, total->count, sizeof *total->accounts, by_key);
    for (size_t done = 0; done < total->count;) {
        done += add_key(ledger, &total->accounts[done], per_key, plan);
        note_fullness(plan, &ledger->keys[ledger->key_count - 1], true);
    }
    add_up(ledger, total, plan->limit);
    note_fullness(plan, total, false);
    return true;
}

static int by_hash_of_key(const void *hash, const void *key)
{
    return by_hash(hash, ((const anp_scope *)key)->accounts->usage);
}

anp_account *anp_ledger_find(const anp_ledger *ledger, const anp_party *member, uint64_t hash)
{
    const anp_scope *key =
        bsearch(&hash, ledger->keys, ledger->key_count, sizeof *key, by_hash_of_key);
    for (size_t index = 0; key && index < key->count; index++) {
        if (key->accounts[index].member == member) {
            return &key->accounts[index];
        }
    }
    return NULL;
}

void anp_ledger_sum_orders(const anp_ledger *ledger)
{
    ANP_EACH (const anp_account, each, ledger->total.accounts, ledger->total.count) {
        const anp_usage *usage = each->usage;
        anp_row *row = each->member->row;
        row->holder.blocking += each->is_blocking ? usage->held : 0;
        row->orders.grant += usage->orders.grant;
        row->orders.give_idle += usage->orders.give_idle;
        row->orders.give_busy += usage->orders.give_busy;
        row->orders.shed += usage->orders.shed;
        row->has_offer =
            row->has_offer || (usage->leaving == 0 && usage->idle + usage->past_tenure > 0);
        each->row->is_wanted = each->row->is_wanted || usage->orders.shed > 0;
    }
}

void anp_ledger_free(anp_ledger *ledger)
{
    free((void *)ledger->rows);
    free(ledger->members);
    free(ledger->total.accounts);
    free(ledger->keys);
}
