/* Resources with several borrowers. Each lease then has a slot of its own, called a share, which
 * holds its generation, its holder and its age, and takes no place. */
#include "steps.h"

static anp_list *list_of(anp_core *core, const anp_slot *slot)
{
    if (slot->sharing == ANP_SHARING_GIVING_WAY) {
        return &core->giving_way;
    }
    return slot->sharing == ANP_SHARING_OPEN ? &slot->key->open : &slot->key->suspects;
}

static void set_sharing(anp_core *core, anp_slot *slot, anp_sharing sharing)
{
    if (slot->sharing == sharing) {
        return;
    }
    if (slot->sharing != ANP_SHARING_CLOSED) {
        anp_list_remove(list_of(core, slot), &slot->key_link);
    }
    slot->key->giving_way -= slot->sharing == ANP_SHARING_GIVING_WAY;
    slot->key->giving_way += sharing == ANP_SHARING_GIVING_WAY;
    slot->sharing = (uint8_t)sharing;
    anp_key_touch(core, slot->key);
    if (sharing != ANP_SHARING_CLOSED) {
        anp_list_append(list_of(core, slot), &slot->key_link);
    }
}

static uint32_t borrowers_at(anp_link *link)
{
    return ANP_CONTAINER(link, anp_slot, key_link)->borrowers;
}

/* With spread, the open resources are in order of their borrowers. Those counts stay close
 * together, so a resource usually belongs near one end, and the list is searched from both. */
static void sort_among_open(anp_slot *slot)
{
    anp_list *open = &slot->key->open;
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

void anp_share_suspect(anp_core *core, anp_slot *slot)
{
    slot->suspect = true;
    if (slot->sharing == ANP_SHARING_OPEN) {
        open_to_borrowers(core, slot);
    }
}

static void count_borrowers(anp_core *core, anp_slot *slot, int change)
{
    slot->borrowers += (uint32_t)change;
    if (slot->borrowers == 0 || slot->borrowers == core->config.max_shares) {
        set_sharing(core, slot, ANP_SHARING_CLOSED);
    } else if (slot->sharing != ANP_SHARING_GIVING_WAY) {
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
        anp_slot_move(core, slot, ANP_LENT, &core->shared);
    }
    count_borrowers(core, slot, 1);
    anp_slot_move(core, share, ANP_SHARE, &core->lent);
    return share;
}

anp_slot *anp_share_remove(anp_core *core, anp_slot *share)
{
    anp_slot *slot = share->shared;
    anp_slot_move(core, share, ANP_FREE, &core->free);
    count_borrowers(core, slot, -1);
    /* The last share has ended without running the reset, as a cancelled grant does. */
    if (slot->borrowers == 0 && slot->needs_reset && slot->retire_reason == ANYPOOL_REASON_NONE) {
        anp_slot_retire_when_free(core, slot, ANYPOOL_REASON_INVALID);
    }
    return slot;
}

bool anp_share_must_reset(anp_core *core, anp_slot *share)
{
    anp_slot *slot = share->shared;
    bool broken = slot->retire_reason == ANYPOOL_REASON_DISCARDED ||
                  slot->retire_reason == ANYPOOL_REASON_LEAKED;
    slot->needs_reset = slot->borrowers > 1 || broken;
    if (!slot->needs_reset) {
        set_sharing(core, slot, ANP_SHARING_CLOSED);
    }
    return !slot->needs_reset;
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
    return wanted - core->counts.roles[ANP_ROLE_DRAINING] - core->giving_way.count;
}

static void drain(anp_core *core, anp_slot *slot, anypool_reason reason)
{
    anp_slot_retire_when_free(core, slot, reason);
    set_sharing(core, slot, ANP_SHARING_CLOSED);
}

static bool must_give_way(const anp_core *core, const anp_slot *slot)
{
    if (anp_is_weighted(core)) {
        return anp_is_held(core, slot);
    }
    return more_to_give_way(core, slot->key) > 0 && !anp_is_protected(core, slot);
}

/* Without spread, that is the resource that has had room for longest, so that under a light load
 * the rest go idle. */
static anp_slot *first_joinable(anp_core *core, const anp_list *list)
{
    anp_slot *slot;
    while ((slot = ANP_CONTAINER(list->first, anp_slot, key_link)) != NULL) {
        anypool_reason reason = anp_reason_not_to_share(core, slot);
        if (reason != ANYPOOL_REASON_NONE) {
            drain(core, slot, reason);
        } else if (anp_exceeds_limits(core, slot)) {
            drain(core, slot, ANYPOOL_REASON_SURPLUS);
        } else if (core->permits &&
                   (reason = anp_permit_drains(core, slot)) != ANYPOOL_REASON_NONE) {
            drain(core, slot, reason);
        } else if (must_give_way(core, slot)) {
            set_sharing(core, slot, ANP_SHARING_GIVING_WAY);
        } else {
            break;
        }
    }
    return slot;
}

anp_slot *anp_joinable(anp_core *core, anp_key *key)
{
    return first_joinable(core, &key->open);
}

anp_slot *anp_joinable_suspect(anp_core *core, anp_key *key)
{
    bool last_resort =
        key->suspects.first && anp_oldest_unserved(core, key) && !anp_key_can_grow(core, key);
    return last_resort ? first_joinable(core, &key->suspects) : NULL;
}

static void reopen(anp_core *core, anp_slot *slot)
{
    open_to_borrowers(core, slot);
    anp_key_touch(core, slot->key);
}

bool anp_shares_reopen(anp_core *core)
{
    for (anp_link *link = core->giving_way.last; link; link = link->prev) {
        anp_slot *slot = ANP_CONTAINER(link, anp_slot, key_link);
        if (more_to_give_way(core, slot->key) < 0 || anp_is_pinned(slot)) {
            reopen(core, slot);
            return true;
        }
    }
    return false;
}

/* Those that must still give way will be found out when the next borrower comes. */
void anp_shares_reopen_all(anp_core *core)
{
    while (core->giving_way.first) {
        reopen(core, ANP_CONTAINER(core->giving_way.first, anp_slot, key_link));
    }
}

/* After the cap is lowered, an unshared resource is found to be surplus when it is returned. A
 * shared one might never be free, so the surplus is chosen now. */
bool anp_shares_shrink(anp_core *core)
{
    uint32_t staying = core->counts.states[ANP_LENT] - anp_leaving(&core->counts);
    anp_slot *newest = anp_slot_of(core->shared.last);
    if (!newest || !anp_exceeds_cap(core, staying)) {
        return false;
    }
    if (newest->retire_reason == ANYPOOL_REASON_NONE && !anp_is_pinned(newest)) {
        drain(core, newest, ANYPOOL_REASON_SURPLUS);
    }
    anp_list_to_front(&core->shared, &newest->link); /* so that the next step sees another */
    return true;
}
