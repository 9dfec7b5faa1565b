/* What the callers and the operator do with items, and with rests. */
#include "world.h"

static const char numbers[MOST_KEYS] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

anypool_status set_items(member *owner, bool all)
{
    anp_key_name names[MOST_KEYS];
    uint32_t count = 0;
    for (int key = 0; key < owner->group->keys; key++) {
        owner->items[key].key = key;
        owner->items[key].is_item = true;
        owner->items[key].number = 1 + key;
        if (all || happens(75)) {
            names[count] = name_of(&numbers[key]);
            names[count++].item = &owner->items[key];
        } else {
            owner->rests_until[key] = 0;
        }
    }
    return anp_core_set_items(owner->core, names, count, NULL);
}

anypool_status rest_key(member *owner, int key)
{
    anp_key_name name = name_of(&numbers[key]);
    int64_t span_ms = happens(5) ? ANYPOOL_NEVER : random_below(1000);
    anypool_status status = anp_core_rest(owner->core, &name, span_ms, NULL);
    world.has_rests = true;
    anypool_stats stats;
    anp_core_stats(owner->core, &name, &stats);
    CHECK(stats.resting || span_ms == 0 || owner->group->has_items);
    if (stats.resting) {
        int64_t until = anp_after(owner->core->pool_time, anp_from_ms(span_ms));
        owner->rest_began[key] = virtual_now;
        owner->rests_until[key] = anp_max(owner->rests_until[key], until);
    }
    return status;
}

void note_fresh_start(member *owner, const anp_key_name *name)
{
    for (int key = 0; key < MOST_KEYS; key++) {
        if (!name || *(const char *)name->bytes == key) {
            owner->rests_until[key] = 0;
            owner->started_afresh_at[key] = virtual_now;
        }
    }
}

/* A lease may have been granted just before a rest began, and be collected just after. */
void check_not_resting(const task *self, int key)
{
    const member *owner = self->member;
    CHECK(owner->core->pool_time >= owner->rests_until[key] ||
          owner->rest_began[key] >= self->tried_at);
}

const anp_choice *make_choice(task *self)
{
    const group *kind = self->member->group;
    anp_choice *choice = &self->choice;
    *choice = (anp_choice){0};
    for (int index = 0; index < 4; index++) {
        self->names[index] = name_of(&numbers[random_below(kind->keys)]);
    }
    if (happens(kind->several_percent)) {
        choice->count = 1 + (uint32_t)random_below(anp_min(kind->keys, 3));
        choice->leases = self->leases;
    }
    if (happens(kind->variety_percent + kind->among_percent)) {
        choice->among = self->names;
        choice->among_count = 1 + (uint32_t)random_below(3);
    }
    choice->prefer = happens(kind->variety_percent) ? &self->names[2] : NULL;
    choice->avoid = &self->names[3];
    choice->avoid_count = happens(kind->variety_percent);
    return choice;
}

static bool is_named(const anp_key_name *names, uint32_t count, char key)
{
    ANP_EACH (const anp_key_name, name, names, count) {
        if (*(const char *)name->bytes == key) {
            return true;
        }
    }
    return false;
}

static void learn_key(task *self, unsigned *seen)
{
    const anp_choice *choice = &self->choice;
    self->key = *(const char *)anp_lease_key(self->member->core, self->lease.id).bytes;
    CHECK(!choice->among || is_named(choice->among, choice->among_count, self->key));
    CHECK(!is_named(choice->avoid, choice->avoid_count, self->key));
    CHECK(!(*seen & (1U << (unsigned)self->key)));
    *seen |= 1U << (unsigned)self->key;
}

void borrow_items(task *self)
{
    anypool_lease last = self->lease;
    unsigned seen = 0;
    for (uint32_t index = 0; index + 1 < self->choice.count; index++) {
        self->lease = self->leases[index];
        learn_key(self, &seen);
        borrow_resource(self);
    }
    self->lease = last;
    CHECK(!self->choice.count || self->leases[self->choice.count - 1].id == last.id);
    learn_key(self, &seen);
}

void return_items(task *self)
{
    anp_core *core = self->member->core;
    for (uint32_t index = 0; index + 1 < self->choice.count; index++) {
        ((sim_resource *)self->leases[index].resource)->borrowers--;
        CHECK_EQUAL(anp_lease_end(core, self->leases[index].id, false, ANP_RETURNED, NULL),
                    ANYPOOL_OK);
    }
    if (happens(self->member->group->variety_percent)) {
        anp_lease_judge(core, self->lease.id, happens(50) ? ANP_JUDGE_FAILED : ANP_JUDGE_NOTHING);
    }
}

static bool would_take(const task *caller, int key)
{
    const anp_choice *choice = &caller->choice;
    anp_key_name name = name_of(&numbers[key]);
    const anp_item *item = anp_item_named(caller->member->core, &name);
    return caller->is_waiting && caller->ticket.wait == ANP_WAIT_LEASE &&
           caller->ticket.status == ANP_PENDING && choice->count <= 1 && item &&
           item->tally.healthy && item->borrowers == 0 &&
           !is_named(choice->avoid, choice->avoid_count, (char)key) &&
           (!choice->among || is_named(choice->among, choice->among_count, (char)key));
}

static void note_needless_waits(int key)
{
    ANP_EACH (const member, each, world.members, world.member_count) {
        for (anp_link *link = each->tasks.first; link; link = link->next) {
            const task *caller = ANP_CONTAINER(link, task, link);
            int64_t waited = virtual_now - anp_max(caller->tried_at, world.free_since[key]);
            if (waited > world.longest_needless_wait && would_take(caller, key)) {
                world.longest_needless_wait = waited;
            }
        }
    }
}

void watch_items(void)
{
    const scenario *setting = world.setting;
    int64_t in_all = 0;
    for (int key = 0; key < MOST_KEYS; key++) {
        int64_t users = 0;
        int64_t takers = 0; /* with those that are gathering */
        ANP_EACH (const member, each, world.members, world.member_count) {
            anp_key_name name = name_of(&numbers[key]);
            const anp_item *item =
                each->items[key].is_item ? anp_item_named(each->core, &name) : NULL;
            users += each->items[key].borrowers > 0;
            takers += item && item->borrowers > 0;
        }
        in_all += users;
        CHECK(setting->fail_open || !setting->per_key || users <= setting->per_key);
        int64_t *since = &world.free_since[key];
        if (takers >= setting->per_key) {
            *since = 0;
        } else if (!*since) {
            *since = virtual_now;
        }
        if (*since && world.measuring) {
            note_needless_waits(key);
        }
    }
    CHECK(setting->fail_open || in_all <= setting->limit);
}
