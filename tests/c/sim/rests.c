/* The rests in a global cap's store, and what each member must therefore not lend. */
#include "world.h"

static uint64_t hash_of(int key)
{
    return anp_key_hash(&(char){(char)key}, 1);
}

void write_rests(const member *owner, const anp_exchange *exchange)
{
    for (int key = 0; key < MOST_KEYS && exchange->rest_changes.count > 0; key++) {
        const anp_cap_rest *change = anp_rests_find(&exchange->rest_changes, hash_of(key));
        if (!change) {
            continue;
        }
        int64_t *stored = &world.stored_rests[key];
        int64_t until = virtual_now + anp_rest_span(exchange, change);
        *stored = change->replaces ? until : anp_max(*stored, until);
        ANP_EACH (member, other, world.members, world.member_count) {
            if (change->replaces && other != owner) {
                other->rest_was_ended[key] = true;
            }
        }
    }
}

void read_rests(member *owner, anp_exchange *exchange)
{
    for (int key = 0; key < MOST_KEYS; key++) {
        int64_t until = owner->rests_read[key] = world.stored_rests[key];
        owner->read_end_of_rest[key] = owner->rest_was_ended[key];
        owner->rest_was_ended[key] = false;
        CHECK(until <= virtual_now ||
              anp_rests_append(&exchange->rests,
                               (anp_cap_rest){hash_of(key), until + STORE_IS_AHEAD_BY, false}));
    }
}

/* A manual clock may have ended a rest that the store still has. */
void expect_rests_as_read(member *owner, int64_t exchange_began)
{
    for (int key = 0; key < owner->group->keys; key++) {
        int64_t *expected = &owner->rests_until[key];
        *expected = owner->read_end_of_rest[key] ? 0 : *expected;
        int64_t until = owner->rests_read[key] - world.setting->latency - MILLISECONDS(2);
        if (!owner->clock && until > anp_max(*expected, virtual_now) &&
            owner->started_afresh_at[key] < exchange_began) {
            owner->rest_began[key] = virtual_now;
            *expected = until;
        }
    }
}
