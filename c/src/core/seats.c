/* The locked half of the fast path: filling seats and emptying them. */
#include "seats.h"

/* So many fast leases in one tick repay the evictor's waking to patrol the seats. */
#define BUSY_TICK 1000
#define PATROL_SPAN (10 * ANP_MILLISECOND)

ANP_THREAD_LOCAL anp_thread anp_own_thread;

void anp_thread_enrol(anp_thread *thread)
{
    static atomic_uint enrolled;
    thread->id = anp_thread_id();
    thread->fork_generation = anp_fork_generation;
    thread->seat = atomic_fetch_add(&enrolled, 1) % ANP_SEATS;
}

/* Relaxed: seats are written only under the lock. */
static anp_slot *occupant(anp_core *core, unsigned seat)
{
    return atomic_load_explicit(&core->seats[seat], memory_order_relaxed);
}

/* The thread's seat is empty: see anp_unseat_own. */
void anp_seat(anp_core *core, anp_slot *slot)
{
    unsigned seat = anp_this_thread()->seat;
    anp_slot_move(core, slot, ANP_SEATED, NULL);
    slot->seat = (uint8_t)seat;
    /* Release, both: they publish the slot and its resource to the fast path. */
    core->seated_words[seat] =
        atomic_fetch_or_explicit(&slot->word, ANP_WORD_SEATED, memory_order_release);
    atomic_store_explicit(&core->seats[seat], slot, memory_order_release);
}

/* All its leases began within a tick of its seating, so its times can stay as they are. */
void anp_unseat(anp_core *core, anp_slot *slot)
{
    /* Acquire: pairs with the last anp_fast_release. */
    uint64_t word = atomic_fetch_and_explicit(&slot->word, ~ANP_WORD_SEATED, memory_order_acquire);
    /* Relaxed: a thread that still finds the slot here fails its swap. */
    atomic_store_explicit(&core->seats[slot->seat], NULL, memory_order_relaxed);
    /* The fast path keeps no count: the generation is one. */
    uint64_t leases = (word - core->seated_words[slot->seat]) >> ANP_INDEX_BITS;
    core->all.totals.acquired += leases;
    core->fast_leases += leases;
    if (word & ANP_WORD_LENT) {
        anp_slot_move(core, slot, ANP_LENT, &core->lent);
    } else {
        anp_slot_make_idle(core, slot);
    }
}

void anp_unseat_own(anp_core *core)
{
    anp_thread *thread = anp_this_thread();
    anp_slot *slot = occupant(core, thread->seat);
    if (!slot) {
        return;
    }
    /* Two busy threads in one seat would turn each other out for ever, so this one moves on. */
    uint64_t holder = anp_holder(slot);
    unsigned next = (thread->seat + 1) % ANP_SEATS;
    if (holder && holder != thread->id && !occupant(core, next)) {
        thread->seat = next;
    }
    anp_unseat(core, slot);
}

void anp_unseat_all(anp_core *core)
{
    for (unsigned seat = 0; core->all.count[ANP_SEATED] > 0; seat++) {
        anp_slot *slot = occupant(core, seat);
        if (slot) {
            anp_unseat(core, slot);
        }
    }
}

/* Every seat is empty. */
static void patrol_until(anp_core *core, int64_t time)
{
    /* Release: pairs with anp_seats_are_patrolled. */
    atomic_store_explicit(&core->patrol_ends, time, memory_order_release);
    anp_evictor_review(core);
}

int64_t anp_seats_alarm(const anp_core *core)
{
    /* Relaxed: it is written only under the lock. */
    return atomic_load_explicit(&core->patrol_ends, memory_order_relaxed);
}

void anp_seats_age(anp_core *core)
{
    anp_unseat_all(core);
    if (core->now >= anp_seats_alarm(core)) {
        patrol_until(core, ANYPOOL_NEVER);
    }
}

void anp_unseat_lapsed(anp_core *core)
{
    int64_t tick = anp_tick();
    /* Relaxed: it is written only under the lock. */
    if (atomic_load_explicit(&core->seat_tick, memory_order_relaxed) != tick) {
        anp_unseat_all(core);
        if (core->fast_leases >= BUSY_TICK) {
            patrol_until(core, core->now + PATROL_SPAN);
        }
        core->fast_leases = 0;
        /* Release: pairs with anp_seats_are_current. */
        atomic_store_explicit(&core->seat_tick, tick, memory_order_release);
    }
}

bool anp_seats_search(anp_core *core, uint64_t caller, anypool_lease *lease)
{
    for (unsigned seat = 0; seat < ANP_SEATS && core->all.count[ANP_SEATED] > 0; seat++) {
        anp_slot *slot = occupant(core, seat);
        if (slot && anp_take_seated(slot, caller, lease)) {
            /* So that its release seats it with the thread that now uses it. */
            anp_unseat(core, slot);
            return true;
        }
    }
    return false;
}
