/* Which keys ask for permits, for how many, and in what order. */
#include "core.h"

/* A full cap frees few permits at a time. So an exchange asks for only so many of the keys that
 * have been refused: the first of those with waiters, and the others in rotation. */
#define KEYS_WITH_WAITERS 256
#define KEYS_WITHOUT_WAITERS 8
/* The order of the keys without waiters. */
#define NOT_YET_REFUSED (ANP_LAST_TURN + 1)
#define REFUSED (ANP_LAST_TURN + 2)

static void count(anp_permits *all, const anp_key_permits *own, int change)
{
    all->asking += own->state == ANP_PERMIT_ASKED || own->out_of_line ? (uint32_t)change : 0;
    all->refused += own->state == ANP_PERMIT_REFUSED ? (uint32_t)change : 0;
}

static void take_place_among_askers(anp_core *core, anp_key *key)
{
    anp_key_permits *own = key->features.permits;
    int64_t order = own->state == ANP_PERMIT_REFUSED ? REFUSED : ANYPOOL_NEVER;
    if (own->wanted > 0) {
        order = anp_min(anp_turn_of(anp_oldest_unserved(core, key)), ANP_LAST_TURN);
    } else if (own->state == ANP_PERMIT_ASKED || own->out_of_line) {
        order = NOT_YET_REFUSED;
    }
    anp_sorted_set(&core->features.permits->askers, &own->entry, order);
}

void anp_permits_set_state(anp_core *core, anp_key *key, anp_permit_state state, bool out_of_line)
{
    anp_key_permits *own = key->features.permits;
    count(core->features.permits, own, -1);
    own->state = state;
    own->out_of_line = out_of_line;
    count(core->features.permits, own, 1);
    if (state == ANP_NEEDS_NO_PERMIT) {
        own->wanted = own->optional = 0;
    }
    take_place_among_askers(core, key);
}

void anp_permits_remove_key(anp_core *core, anp_key *key)
{
    anp_permits_set_state(core, key, ANP_NEEDS_NO_PERMIT, false);
    anp_permits_drop_from_row(core, key);
}

bool anp_store_grants(const anp_core *core)
{
    return core->features.permits->status == ANP_STORE_OK && !core->features.permits->is_paused;
}

bool anp_permit_is_likely(const anp_core *core, const anp_key *key)
{
    return key->features.permits->state == ANP_PERMIT_ASKED && anp_store_grants(core);
}

void anp_permits_set_request(anp_core *core, anp_key *key, const anp_demand *demand)
{
    anp_key_permits *own = key->features.permits;
    int64_t creates = demand->creates + demand->optional_creates;
    int64_t waiters = demand->waiters_with_room + demand->waiters_without_room;
    int64_t wanted = anp_max(anp_resources_for(core, waiters), core->now < own->wanted_until);
    /* A busy key may cease to want a permit with every lease. It keeps its old time all the same.
     * Otherwise each of two such members would find that the other's row was the older. */
    own->wanted_since = own->wanted || own->published.wanted ? own->wanted_since : core->now;
    own->wanted = anp_min(wanted, creates);
    own->optional = creates - own->wanted;
    own->may_evict = demand->creates > 0 && !core->sole_key && !anp_permit_is_likely(core, key);
    take_place_among_askers(core, key);
}

/* The key whose create starts as soon as it has a permit, or NULL. */
static anp_key *next_to_create(const anp_core *core)
{
    anp_key *next = anp_next_in_line(core);
    return !next || anp_has_room_for(core, next) ? next : anp_key_that_may_pass(core);
}

/* For a walk along the line for room. */
typedef struct walk {
    anp_entry *next;
    int keys_left;
    anp_room lacking; /* for the creates of the keys that it has passed */
} walk;

static walk begin_walk(const anp_core *core)
{
    anp_key *first = anp_store_grants(core) ? next_to_create(core) : NULL;
    walk self = {first ? &first->line_entry : NULL, KEYS_WITH_WAITERS, {0}};
    anp_room_add(&self.lacking, anp_free_room(core), -1);
    return self;
}

static int64_t creates_of(const anp_key *key)
{
    return key->demand.creates + key->demand.optional_creates;
}

static bool has_room(anp_room lacking, const anp_key *key, int64_t creates)
{
    anp_room_add(&lacking, key->room, creates);
    return !anp_room_is_any(lacking);
}

/* The next key, if there is room for one of its creates after all those before it. */
static anp_key *next_with_room(walk *self)
{
    anp_key *key = ANP_CONTAINER(self->next, anp_key, line_entry);
    if (!key || self->keys_left-- == 0 || !has_room(self->lacking, key, 1)) {
        return NULL;
    }
    anp_room_add(&self->lacking, key->room, creates_of(key));
    self->next = anp_sorted_next(self->next);
    return key;
}

bool anp_line_awaits_permit(const anp_core *core)
{
    const anp_key *next = next_to_create(core);
    return next && anp_permit_is_likely(core, next);
}

bool anp_waiters_lack_only_permits(const anp_core *core, const anp_key *key)
{
    int64_t needed =
        anp_resources_for(core, key->demand.waiters_with_room + key->demand.waiters_without_room);
    walk line = begin_walk(core);
    for (const anp_key *each; (each = next_with_room(&line)) != NULL;) {
        if (each == key) {
            return needed <= creates_of(key) && anp_may_start_create(core) &&
                   has_room(line.lacking, key, needed - creates_of(key));
        }
    }
    return false;
}

/* The keys behind one that waits for its permit would each need an exchange of their own. */
void anp_ask_along_the_line(anp_core *core)
{
    walk line = begin_walk(core);
    for (anp_key *key; (key = next_with_room(&line)) != NULL;) {
        if (key->features.permits->state == ANP_NEEDS_NO_PERMIT &&
            anp_permit_admission(core, key) == ANP_MUST_ASK) {
            anp_permits_add_to_row(core, key);
            anp_permits_set_state(core, key, ANP_PERMIT_ASKED, key->features.permits->out_of_line);
            key->features.permits->asked_at = core->now;
            anp_permits_set_request(core, key, &key->demand);
        }
    }
}

static anp_key *asker_at(anp_entry *entry)
{
    return entry ? ANP_CONTAINER(entry, anp_key_permits, entry)->key : NULL;
}

static void choose_request(anp_core *core, anp_key *key, int64_t room)
{
    anp_key_permits *own = key->features.permits;
    /* The unused permits of the keys behind it do not take the place of the next in line. */
    int64_t usable = room > 0 ? room : own->may_evict || key == next_to_create(core);
    own->request.wanted = anp_min(anp_permits_wanted(core, key), usable);
    own->request.optional =
        anp_min(own->wanted + own->optional, usable) - own->request.wanted + own->out_of_line;
    own->request.overdue = own->request.wanted > 0 && anp_has_waited_too_long(core, key);
    anp_permits_note_news(core, key);
    if (usable == 0) {
        /* It has lost the place that it asked for, and goes back into the line for places. */
        anp_permits_set_state(core, key, ANP_NEEDS_NO_PERMIT, own->out_of_line);
    }
}

/* A plan serves a member's keys by how long each has wanted a permit, and an overdue one may go
 * first. So a key takes the earliest time of those behind it, and is overdue if any of them is. */
static void keep_order(const anp_permits *all)
{
    int64_t since = ANYPOOL_NEVER;
    bool overdue = false;
    anp_entry *last = NULL;
    for (anp_entry *entry = all->askers.first; entry && entry->order <= ANP_LAST_TURN;
         entry = anp_sorted_next(entry)) {
        last = entry;
    }
    for (anp_entry *entry = last; entry; entry = anp_sorted_previous(entry)) {
        anp_key_permits *own = asker_at(entry)->features.permits;
        if (own->request.wanted > 0) {
            since = own->request.since = anp_min(own->wanted_since, since - ANP_ROW_TIME_STEP);
            overdue = own->request.overdue = own->request.overdue || overdue;
        }
    }
}

void anp_choose_requests(anp_core *core, int64_t room)
{
    anp_permits *all = core->features.permits;
    int64_t with_waiters = KEYS_WITH_WAITERS;
    int64_t without = anp_min(all->refused, KEYS_WITHOUT_WAITERS);
    for (anp_entry *entry = all->askers.first, *next;
         entry && (entry->order < REFUSED || without > 0); entry = next) {
        next = anp_sorted_next(entry);
        anp_key *key = asker_at(entry);
        anp_key_permits *own = key->features.permits;
        if (entry->order == REFUSED) {
            without--;
            anp_sorted_move_behind_ties(&all->askers, entry);
            choose_request(core, key, room);
        } else if (own->state != ANP_PERMIT_REFUSED || own->orders.key_is_full ||
                   entry->order == NOT_YET_REFUSED || with_waiters-- > 0) {
            choose_request(core, key, room);
        }
        own->published.wanted = anp_permits_wanted(core, key) > 0;
    }
    keep_order(all);
}
