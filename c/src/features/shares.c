#include "core.h"

static anp_list *list_of(anp_core *core, const anp_slot *slot)
{
    if (slot->shares.sharing == ANP_SHARING_GIVING_WAY) {
        return &core->features.shares.giving_way;
    }
    return slot->shares.sharing == ANP_SHARING_OPEN ? &slot->key->features.shares.open
                                                    : &slot->key->features.shares.suspects;
}

static void set_sharing(anp_core *core, anp_slot *slot, anp_sharing sharing)
{
    if (slot->shares.sharing == sharing) {
        return;
    }
    if (slot->shares.sharing != ANP_SHARING_CLOSED) {
        anp_list_remove(list_of(core, slot), &slot->key_link);
    }
    slot->key->giving_way -= slot->giving_way;
    slot->giving_way = sharing == ANP_SHARING_GIVING_WAY;
    slot->key->giving_way += slot->giving_way;
    slot->shares.sharing = sharing;
    anp_key_touch(core, slot->key);
    if (sharing != ANP_SHARING_CLOSED) {
        anp_list_append(list_of(core, slot), &slot->key_link);
    }
}

static uint32_t borrowers_at(anp_link *link)
{
    return anp_slot_of_key_link(link)->borrowers;
}

/* With spread, the open resources are in order of their borrowers. Those counts stay close
 * together, so a resource usually belongs near one end, and the list is searched from both. */
static void sort_among_open(anp_slot *slot)
{
    anp_list *open = &slot->key->features.shares.open;
    anp_list_remove(open, &slot->key_link);
    anp_link *after = open->last;
    for (anp_link *front = open->first; after && borrowers_at(after) > slot->borrowers;
         front = front->next) {
        after = borrowers_at(front) > slot->borrowers ? front->prev : after->prev;
    }
    anp_list_insert(open, after, &slot->key_link);
}

/* A resource cannot be checked while it has borrowers, so a suspect one must be left to empty. */
static void open_to_borrowers(anp_core *core, anp_slot *slot)
{
    bool avoid = slot->suspect && anp_has(core, ANP_HAS_VALIDATE);
    set_sharing(core, slot, avoid ? ANP_SHARING_SUSPECT : ANP_SHARING_OPEN);
    if (core->config.spread && !avoid) {
        sort_among_open(slot);
    }
}

static void count_borrowers(anp_core *core, anp_slot *slot, int change)
{
    slot->borrowers += (uint32_t)change;
    if (slot->borrowers == 0 || slot->borrowers == anp_options_of(core)->max_shares) {
        set_sharing(core, slot, ANP_SHARING_CLOSED);
    } else if (slot->shares.sharing != ANP_SHARING_GIVING_WAY) {
        open_to_borrowers(core, slot);
    }
}

anp_slot *anp_share_add(anp_core *core, anp_slot *slot)
{
    anp_slot *share = anp_slot_new(core);
    if (!share) {
        return NULL;
    }
    share->key = slot->key;
    share->shared = slot;
    share->head.resource = slot->head.resource;
    if (slot->borrowers == 0) {
        slot->shares.needs_reset = slot->shares.needs_reset && slot->uses > 0;
        anp_slot_move(core, slot, ANP_LENT, &core->features.shares.lent);
    }
    count_borrowers(core, slot, 1);
    anp_slot_move(core, share, ANP_SHARE, &core->lent);
    return share;
}

void anp_share_remove(anp_core *core, anp_slot *share)
{
    anp_slot *slot = share->shared;
    anp_slot_move(core, share, ANP_FREE, &core->free);
    count_borrowers(core, slot, -1);
    /* The last share has ended without running the reset, as a cancelled grant does. */
    if (slot->borrowers == 0 && slot->shares.needs_reset &&
        slot->retire_reason == ANYPOOL_REASON_NONE) {
        anp_slot_retire_when_free(core, slot, ANYPOOL_REASON_INVALID);
    }
}

bool anp_share_must_reset(anp_core *core, anp_slot *share)
{
    anp_slot *slot = share->shared;
    bool broken = slot->retire_reason == ANYPOOL_REASON_DISCARDED ||
                  slot->retire_reason == ANYPOOL_REASON_LEAKED;
    slot->shares.needs_reset = slot->borrowers > 1 || broken;
    if (!slot->shares.needs_reset) {
        set_sharing(core, slot, ANP_SHARING_CLOSED);
    }
    return !slot->shares.needs_reset;
}

/* A resource that always has a borrower would keep its place from other keys for ever. So while
 * other keys wait, some resources give way: they take no new borrower. This returns how many more
 * should give way, and is negative if too many already do.
 *
 * The borrowers of a resource that gives way may stay for hours, so one more resource gives way for
 * each second that the other key has waited. */
static int64_t more_to_give_way(const anp_core *core, const anp_key *key)
{
    int64_t wanted = anp_places_owed(core, key);
    const anp_ticket *waiter = wanted ? anp_first_waiter(anp_next_in_line(core)) : NULL;
    if (waiter) {
        wanted += (core->now - waiter->since) / ANP_SLOW_AFTER;
    }
    return wanted - core->counts.roles[ANP_ROLE_DRAINING] - core->features.shares.giving_way.count;
}

static void drain(anp_core *core, anp_slot *slot, anypool_reason reason)
{
    anp_slot_retire_when_free(core, slot, reason);
    set_sharing(core, slot, ANP_SHARING_CLOSED);
}

static anypool_reason reason_to_drain(const anp_core *core, const anp_slot *slot)
{
    anypool_reason reason = anp_reason_to_stop_lending(core, slot);
    if (reason != ANYPOOL_REASON_NONE) {
        return reason;
    }
    return anp_exceeds_limits(core, slot) ? ANYPOOL_REASON_SURPLUS
                                          : anp_feature_reason_to_retire(core, slot);
}

/* A resource that always has a borrower is never free, so whatever would retire it is looked for
 * here, as a new borrower comes. Without spread, the result is the resource that has had room for
 * longest, so that under a light load the rest go idle. */
static anp_slot *first_joinable(anp_core *core, const anp_list *list)
{
    anp_slot *slot;
    while ((slot = anp_slot_of_key_link(list->first)) != NULL) {
        anypool_reason reason = reason_to_drain(core, slot);
        if (reason != ANYPOOL_REASON_NONE) {
            drain(core, slot, reason);
        } else if (anp_is_withheld(core, slot) ||
                   (more_to_give_way(core, slot->key) > 0 && !anp_is_protected(core, slot))) {
            set_sharing(core, slot, ANP_SHARING_GIVING_WAY);
        } else {
            break;
        }
    }
    return slot;
}

static bool needs_last_resort(const anp_core *core, const anp_key *key)
{
    return key->features.shares.suspects.first && !anp_is_resting(key) &&
           anp_oldest_unserved(core, key) && !anp_key_can_grow(core, key);
}

anp_slot *anp_shares_find(anp_core *core, anp_key *key, bool last_resort)
{
    const anp_key_shares *own = &key->features.shares;
    if (!last_resort) {
        return anp_is_resting(key) ? NULL : first_joinable(core, &own->open);
    }
    return needs_last_resort(core, key) ? first_joinable(core, &own->suspects) : NULL;
}

void anp_shares_note_key(anp_core *core, anp_key *key)
{
    anp_key_shares *own = &key->features.shares;
    anp_sorted_set(&core->features.shares.passing_over, &own->entry,
                   own->suspects.first ? anp_turn_of(anp_oldest_unserved(core, key))
                                       : ANYPOOL_NEVER);
}

/* Another key can take the room that a key's waiters were counting on, and does not touch it. */
bool anp_shares_fall_back(anp_core *core)
{
    anp_entry *entry = core->features.shares.passing_over.first;
    for (int left = ANP_LOOKAHEAD; entry && left > 0; left--, entry = anp_sorted_next(entry)) {
        anp_key *key = ANP_CONTAINER(entry, anp_key, features.shares.entry);
        if (needs_last_resort(core, key)) {
            anp_key_touch(core, key);
            return true;
        }
    }
    return false;
}

/* A reservation says itself when it no longer withholds a resource. */
bool anp_shares_reopen(anp_core *core)
{
    anp_link *link = anp_has_reservation(core) ? NULL : core->features.shares.giving_way.last;
    for (; link; link = link->prev) {
        anp_slot *slot = anp_slot_of_key_link(link);
        if (more_to_give_way(core, slot->key) < 0 || anp_is_pinned(slot)) {
            open_to_borrowers(core, slot);
            return true;
        }
    }
    return false;
}

/* Those that must still give way will be found out when the next borrower comes. */
void anp_shares_reopen_all(anp_core *core)
{
    while (core->features.shares.giving_way.first) {
        open_to_borrowers(core, anp_slot_of_key_link(core->features.shares.giving_way.first));
    }
}

/* After the cap is lowered, an unshared resource is found to be surplus when it is returned. A
 * shared one might never be free, so the surplus is chosen now. */
bool anp_shares_shrink(anp_core *core)
{
    uint32_t staying = core->counts.states[ANP_LENT] - anp_leaving(&core->counts);
    anp_slot *newest = anp_slot_of(core->features.shares.lent.last);
    if (!newest || !anp_exceeds_max_size(core, staying)) {
        return false;
    }
    if (newest->retire_reason == ANYPOOL_REASON_NONE && !anp_is_pinned(newest)) {
        drain(core, newest, ANYPOOL_REASON_SURPLUS);
    }
    anp_list_to_front(&core->features.shares.lent,
                      &newest->link); /* so that the next step sees another */
    return true;
}
