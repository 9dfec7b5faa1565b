/* Lists of rests, and what a member learns from the store's. */
#include <stdlib.h>

#include "cap.h"

/* A store may round a rest's end up by this much. */
#define ROUNDING (2 * ANP_MILLISECOND)

bool anp_rests_append(anp_cap_rests *rests, anp_cap_rest rest)
{
    anp_cap_rest *entries =
        anp_room_for_one_more(rests->entries, rests->count, &rests->capacity, sizeof rest);
    if (entries) {
        rests->entries = entries;
        entries[rests->count++] = rest;
    }
    return entries != NULL;
}

static int by_hash(const void *left, const void *right)
{
    const anp_cap_rest *a = left;
    const anp_cap_rest *b = right;
    return (a->hash > b->hash) - (a->hash < b->hash);
}

static int by_hash_and_time(const void *left, const void *right)
{
    const anp_cap_rest *a = left;
    const anp_cap_rest *b = right;
    return a->hash != b->hash ? by_hash(a, b) : (a->until > b->until) - (a->until < b->until);
}

void anp_rests_sort(anp_cap_rests *rests)
{
    if (rests->count > 0) {
        qsort(rests->entries, rests->count, sizeof *rests->entries, by_hash_and_time);
    }
}

static anp_cap_rest *find(const anp_cap_rests *rests, uint64_t hash)
{
    anp_cap_rest wanted = {.hash = hash};
    return rests->count ? bsearch(&wanted, rests->entries, rests->count, sizeof wanted, by_hash)
                        : NULL;
}

const anp_cap_rest *anp_rests_find(const anp_cap_rests *rests, uint64_t hash)
{
    return find(rests, hash);
}

bool anp_rests_change(anp_cap_rests *rests, anp_cap_rest change)
{
    anp_cap_rest *known = find(rests, change.hash);
    if (known) {
        known->until = change.replaces ? change.until : anp_max(known->until, change.until);
        known->replaces = known->replaces || change.replaces;
        return true;
    }
    if (!anp_rests_append(rests, change)) {
        return false;
    }
    anp_cap_rest *place = &rests->entries[rests->count - 1];
    for (; place > rests->entries && place[-1].hash > change.hash; place--) {
        place[0] = place[-1];
    }
    *place = change;
    return true;
}

void anp_rests_drop_ended(anp_cap_rests *rests, int64_t now)
{
    uint32_t kept = 0;
    for (uint32_t index = 0; index < rests->count; index++) {
        rests->entries[kept] = rests->entries[index];
        kept += rests->entries[index].until > now;
    }
    rests->count = kept;
}

int64_t anp_rest_span(const anp_exchange *exchange, const anp_cap_rest *change)
{
    return anp_min(anp_max(change->until - exchange->began_at, 0), ANP_LONGEST_STORED_REST);
}

/* Leaves the longest rest of each key, unless that has ended. */
static void tidy_listing(anp_exchange *exchange)
{
    anp_cap_rests *listed = &exchange->rests;
    anp_rests_sort(listed);
    for (uint32_t index = 1; index < listed->count; index++) {
        if (listed->entries[index].hash == listed->entries[index - 1].hash) {
            listed->entries[index - 1].until = 0;
        }
    }
    anp_rests_drop_ended(listed, exchange->time);
}

static int64_t in_pool_time(const anp_member *member, int64_t until, int64_t now)
{
    return now + anp_min(until - member->exchange.time, ANP_LONGEST_STORED_REST);
}

static bool note_listed(anp_member *member, const anp_cap_rest *listed, int64_t now)
{
    const anp_exchange *exchange = &member->exchange;
    const anp_cap_rest *known = find(&member->known_rests, listed->hash);
    const anp_cap_rest *own = find(&exchange->rest_changes, listed->hash);
    bool is_news = own ? listed->until > exchange->time + anp_rest_span(exchange, own) + ROUNDING
                       : !known || known->until != listed->until;
    bool is_shorter = !own && known && listed->until < known->until;
    return !is_news ||
           anp_rests_append(
               &member->rest_news,
               (anp_cap_rest){listed->hash, in_pool_time(member, listed->until, now), is_shorter});
}

/* A rest that has gone before its time was ended by another member, unless the store has lost its
 * data. Then it is written again. */
static bool note_if_gone(anp_member *member, const anp_cap_rest *known, int64_t now,
                         anp_cap_rests *lost)
{
    const anp_exchange *exchange = &member->exchange;
    if (known->until <= exchange->time + ROUNDING || find(&exchange->rests, known->hash) ||
        find(&exchange->rest_changes, known->hash)) {
        return true;
    }
    anp_cap_rest change = {known->hash, in_pool_time(member, known->until, now), false};
    return exchange->lost_data
               ? anp_rests_append(lost, change)
               : anp_rests_append(&member->rest_news, (anp_cap_rest){known->hash, 0, true});
}

bool anp_find_rest_news(anp_member *member, int64_t now)
{
    anp_exchange *exchange = &member->exchange;
    anp_cap_rests lost = {0};
    bool had_memory = true;
    tidy_listing(exchange);
    ANP_EACH (const anp_cap_rest, listed, exchange->rests.entries, exchange->rests.count) {
        had_memory = had_memory && note_listed(member, listed, now);
    }
    ANP_EACH (const anp_cap_rest, known, member->known_rests.entries, member->known_rests.count) {
        had_memory = had_memory && note_if_gone(member, known, now, &lost);
    }
    if (!had_memory) {
        free(lost.entries);
        return false;
    }
    anp_cap_rests spare = member->known_rests;
    member->known_rests = exchange->rests;
    exchange->rests = spare;
    free(exchange->rest_changes.entries);
    exchange->rest_changes = lost;
    exchange->needs_another = exchange->needs_another || lost.count > 0;
    return true;
}
