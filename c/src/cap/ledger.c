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
    order = order ? order : compare(a->member->row->id, b->member->row->id);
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

static void add_member(anp_ledger *ledger, anp_party *member, anp_row *row, bool active)
{
    *member = (anp_party){.row = row, .room = row->room, .active = active};
    row->asked = row->to_probe = false;
    ANP_EACH (anp_usage, usage, row->usages, row->count) {
        usage->orders = (anp_orders){0};
        anp_account *account = &ledger->total.accounts[ledger->total.count++];
        *account = (anp_account){.usage = usage,
                                 .member = member,
                                 .idle = usage->idle,
                                 .long_idle = usage->long_idle,
                                 .past_tenure = usage->past_tenure,
                                 .soon_free = usage->soon_free};
        int64_t claims = claims_of(ledger, account);
        account->holding = usage->held + claims - leaving_of(account);
        account->wanted = active ? anp_max(usage->wanted - claims, 0) : 0;
        member->holding += account->holding;
        member->room -= claims;
    }
}

/* A directory's rows are read one at a time, so a permit that changes hands meanwhile can be seen
 * in two of them. That only delays a grant, but it must not be taken for a breach. */
static bool is_sure(const anp_ledger *ledger, const anp_party *member)
{
    return member == ledger->members || member->row->holdings == member->row->earlier_holdings;
}

static void add_up(const anp_ledger *ledger, anp_scope *scope, int64_t limit)
{
    scope->limit = scope->free = limit ? limit : UNLIMITED;
    ANP_EACH (const anp_account, each, scope->accounts, scope->count) {
        scope->free -= each->usage->held + claims_of(ledger, each);
        scope->coming += leaving_of(each);
        scope->held += each->usage->held;
        scope->surely_held += is_sure(ledger, each->member) ? each->usage->held : 0;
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

static bool allocate(anp_ledger *ledger, const anp_row *own, const anp_table *others)
{
    size_t accounts = own->count + 1;
    ANP_EACH (const anp_row, row, others->rows, others->count) {
        accounts += row->count;
    }
    *ledger = (anp_ledger){
        .members = malloc((others->count + 1) * sizeof(anp_party)),
        .total.accounts = malloc(accounts * sizeof(anp_account)),
        .keys = malloc(accounts * sizeof(anp_scope)),
    };
    return ledger->members && ledger->total.accounts && ledger->keys;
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

bool anp_ledger_open(anp_ledger *ledger, anp_row *own, anp_table *others, int64_t now,
                     anp_plan *plan)
{
    if (!allocate(ledger, own, others)) {
        return false;
    }
    *plan = (anp_plan){.unreadable = anp_table_find_unreadable(others)};
    for (uint32_t index = 0; index <= others->count; index++) {
        anp_row *row = index == 0 ? own : &others->rows[index - 1];
        add_member(ledger, &ledger->members[index], row, row == own || now < row->active_until);
        plan->active += ledger->members[index].active;
    }
    int64_t per_key = find_lowest_limits(own, others, plan);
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

void anp_ledger_free(anp_ledger *ledger)
{
    free(ledger->members);
    free(ledger->total.accounts);
    free(ledger->keys);
}
