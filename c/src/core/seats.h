/* The fast path: a small lock-free cache in front of the locked pool.
 *
 * A release puts its slot in the thread's seat, under the lock. From then on the slot is lent and
 * returned by one compare-and-swap each, on its own word. Whatever needs the true state clears the
 * SEATED flags first, so that a racing swap fails and its thread falls back on the lock.
 *
 * Every seat lapses at each tick of the coarse clock. So nothing here needs to look at an age, and
 * a waiter is never overtaken for longer than a tick.
 *
 * An acquire always reads that clock. A release reads it only so that the end of a long lease is
 * dated, and in a busy pool that read would be a quarter of the lease's cost. There the evictor
 * patrols the seats instead, and empties them if nobody else has for 10 ms. Should it wake late, a
 * resource seems older by that much, and never younger. */
#ifndef ANP_SEATS_H
#define ANP_SEATS_H

#include "core.h"

typedef struct anp_thread {
    uint64_t id; /* 0 until its first call */
    unsigned fork_generation;
    unsigned seat;
} anp_thread;

/* In a shared library, each use of a thread-local is a call, unless it is placed in the static TLS
 * block. Only glibc keeps room there for a library that dlopen loads, and little of it, so the
 * Python extension and the static library do without. */
#if defined(ANYPOOL_EXPORT) && defined(__GLIBC__)
#define ANP_THREAD_LOCAL __attribute__((tls_model("initial-exec"))) _Thread_local
#else
#define ANP_THREAD_LOCAL _Thread_local
#endif

extern ANP_THREAD_LOCAL anp_thread anp_own_thread;

__attribute__((cold)) void anp_thread_enrol(anp_thread *thread);

static inline anp_thread *anp_this_thread(void)
{
    anp_thread *thread = &anp_own_thread;
    if (!thread->id || thread->fork_generation != anp_fork_generation) {
        anp_thread_enrol(thread);
    }
    return thread;
}

static inline bool anp_is_inherited(const anp_core *core)
{
    return core->fork_generation != anp_fork_generation;
}

static inline uint32_t anp_chunk_slots(unsigned chunk)
{
    return 1U << (chunk / 2);
}

/* In index + 2, the leading bit picks a pair of chunks, the next one of the two, and the rest are
 * the offset. */
static inline unsigned anp_chunk_of(uint32_t index)
{
    unsigned pair = 30U - (unsigned)__builtin_clz(index + 2);
    return (2 * pair) + (((index + 2) >> pair) & 1U);
}

static inline anp_slot *anp_slot_at(const anp_core *core, uint32_t index)
{
    unsigned chunk = anp_chunk_of(index);
    return &core->chunks[chunk][(index + 2) & (anp_chunk_slots(chunk) - 1)];
}

/* The id may be anything at all. NULL if it names no slot. */
static inline anp_slot *anp_slot_for_lease(anp_core *core, uint64_t id)
{
    uint32_t index = (uint32_t)(id & ANP_INDEX_MASK);
    /* Acquire: pairs with anp_slot_new. */
    uint32_t made = atomic_load_explicit(&core->slots_made, memory_order_acquire);
    return index < made ? anp_slot_at(core, index) : NULL;
}

/* The word of a slot that this lease holds, leaving SEATED aside. */
static inline uint64_t anp_word_for_lease(uint64_t id, bool resetting)
{
    return (id & ~ANP_INDEX_MASK) | ANP_WORD_LENT | (resetting ? ANP_WORD_RESETTING : 0);
}

static inline bool anp_seats_are_current(anp_core *core)
{
    int64_t tick = anp_tick();
    /* Acquire: whoever sees the new tick also sees that the old seats' words were cleared. */
    return atomic_load_explicit(&core->seat_tick, memory_order_acquire) == tick;
}

static inline bool anp_seats_are_patrolled(anp_core *core)
{
    /* Acquire: as for the tick. */
    return atomic_load_explicit(&core->patrol_ends, memory_order_acquire) != ANYPOOL_NEVER;
}

/* NULL if the seat is empty. The slot may be unseated at any moment: only a swap on its word proves
 * that it was not. */
static inline anp_slot *anp_slot_in_seat(anp_core *core, const anp_thread *thread)
{
    /* Acquire: pairs with anp_seat, for a slot that this thread has never seen. */
    return atomic_load_explicit(&core->seats[thread->seat], memory_order_acquire);
}

static inline bool anp_take_seated(anp_slot *slot, uint64_t caller, anypool_lease *lease)
{
    /* Relaxed: only a guess, which the swap checks. */
    uint64_t word = atomic_load_explicit(&slot->word, memory_order_relaxed);
    uint64_t lent = word + ANP_GENERATION + ANP_WORD_LENT;
    /* Acquire: the last holder's writes, released with the word, become ours. */
    if ((word & ANP_INDEX_MASK) != ANP_WORD_SEATED ||
        !atomic_compare_exchange_strong_explicit(&slot->word, &word, lent, memory_order_acquire,
                                                 memory_order_relaxed)) {
        return false;
    }
    atomic_store_explicit(&slot->holder, caller, memory_order_relaxed);
    *lease = (anypool_lease){slot->resource, (lent & ~ANP_INDEX_MASK) | slot->index};
    return true;
}

static inline bool anp_fast_acquire(anp_core *core, const anp_thread *thread, uint64_t caller,
                                    anypool_lease *lease)
{
    anp_slot *slot = anp_slot_in_seat(core, thread);
    return slot && anp_seats_are_current(core) && anp_take_seated(slot, caller, lease);
}

/* The seat is a shorter way to the slot than the id is. A lease that ends on another thread
 * therefore takes the lock, and its slot moves to that thread's seat. */
static inline bool anp_return_seated(anp_core *core, uint64_t id, bool resetting)
{
    /* The thread need not be enrolled: any seat is safe to look in. */
    anp_slot *slot = anp_slot_in_seat(core, &anp_own_thread);
    uint64_t word = anp_word_for_lease(id, resetting) | ANP_WORD_SEATED;
    /* Relaxed: the swap checks again. This only keeps a stale lease from clearing the holder. */
    if (!slot || slot->index != (id & ANP_INDEX_MASK) ||
        atomic_load_explicit(&slot->word, memory_order_relaxed) != word) {
        return false;
    }
    /* Or else this thread would seem to hold it until the next holder has written its number. */
    atomic_store_explicit(&slot->holder, 0, memory_order_relaxed);
    /* Release: publishes the holder's writes to whoever takes or unseats the slot. */
    return atomic_compare_exchange_strong_explicit(&slot->word, &word,
                                                   (id & ~ANP_INDEX_MASK) | ANP_WORD_SEATED,
                                                   memory_order_release, memory_order_relaxed);
}

/* False means nothing: the caller goes on to anp_lease_end, which also tells a stale lease. */
static inline bool anp_fast_release(anp_core *core, uint64_t id, bool resetting)
{
    return (anp_seats_are_patrolled(core) || anp_seats_are_current(core)) &&
           anp_return_seated(core, id, resetting);
}

#endif
