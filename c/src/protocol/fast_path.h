/* The fast path: a small lock-free cache in front of the locked pool. Nothing here takes the lock.
 *
 * A release puts its slot in the thread's set of the cache, under the lock. From then on the slot
 * is lent and returned with one compare-and-swap each, on the slot's word. Code that needs the true
 * state first clears the CACHED flags, so that a racing swap fails and its thread falls back on the
 * lock. An entry only says where to look: whether a slot may be taken is in its word alone.
 *
 * Every entry expires at each tick of the coarse clock. So nothing here needs to look at an age,
 * and a waiter is never overtaken for longer than a tick.
 *
 * Reading the coarse clock costs about as much as both swaps. So in a busy pool the evictor clears
 * the cache instead, if nobody else has for 10 ms. A release then reads no clock: if the evictor is
 * late, a resource seems older than it is, but never younger. An acquire still reads the clock,
 * unless the evictor would have to be an hour late for any age limit to be passed. */
#ifndef ANP_FAST_PATH_H
#define ANP_FAST_PATH_H

#include <stdalign.h>

#include "protocol.h"
#include "quick_hash.h"
#include "time_source.h"

#define ANP_CACHE_SETS 16U
#define ANP_ENTRIES_IN_SET 4U

/* A lease's id is a generation above a slot's index. A slot's word is the same generation above a
 * budget and three flags. Each lease adds one to the generation. The budget is how many more leases
 * a cached slot may give without the lock, and is otherwise 0. */
#define ANP_INDEX_BITS 22U
#define ANP_GENERATION (UINT64_C(1) << ANP_INDEX_BITS)
#define ANP_INDEX_MASK (ANP_GENERATION - 1)
#define ANP_WORD_LENT UINT64_C(1)
#define ANP_WORD_CACHED UINT64_C(2)
#define ANP_WORD_RESETTING UINT64_C(4)
#define ANP_WORD_USE UINT64_C(8)
#define ANP_WORD_FLAGS (ANP_WORD_USE - 1)
#define ANP_WORD_BUDGET (ANP_INDEX_MASK - ANP_WORD_FLAGS)

/* No caller's number is as high as these. The first is added to the holder's number while that
 * caller checks what it took from the cache. */
#define ANP_CHECKING (UINT64_C(1) << 62U)
#define ANP_FIRST_RETURN (UINT64_C(1) << 63U)

/* Slots are allocated in chunks that never move: eight chunks of one slot, eight of two, eight of
 * four, and so on. */
#define ANP_CHUNKS (8 * (ANP_INDEX_BITS - 2))

/* The start of a slot, on a cache line that it shares with no other slot's head. */
typedef struct anp_slot_head {
    alignas(32) _Atomic uint64_t word;
    /* The caller that has the lease, or runs the job. Relaxed: a thread acts only on finding its
     * own number here, and any other number is just for messages. A cached slot that is free has
     * the number of its return here instead, which keeps a thread's resources in LIFO order. */
    _Atomic uint64_t holder;
    /* These two are written before the word says that the slot may be taken. */
    void *resource;
    _Atomic uint32_t cache_hash; /* its key's; 0 in a pool without keys */
    uint32_t index;              /* fixed */
} anp_slot_head;

/* Filled from the front, without gaps. */
typedef anp_slot_head *_Atomic anp_cache_set[ANP_ENTRIES_IN_SET];

/* The start of a core. It changes a few times a tick at most. */
typedef struct anp_core_head {
    unsigned fork_generation; /* fixed */
    bool has_keys;            /* fixed */
    /* Fixed. The host must validate what it takes from the cache, and report a failure by ending
     * the lease with ANP_CHECK_FAILED. */
    bool checks_cached;
    bool trusts_evictor;         /* fixed: see above */
    uint64_t serial;             /* fixed; no other core has it, even at the same address */
    const anp_time_source *time; /* fixed */
    _Atomic int64_t cache_tick;  /* the tick for which the entries are valid */
    _Atomic int64_t clear_at;    /* real time; ANYPOOL_NEVER unless the evictor clears the cache */
    _Atomic uint32_t slots_made;
    uint32_t slot_size; /* fixed */
    anp_cache_set cache[ANP_CACHE_SETS];
    char *chunks[ANP_CHUNKS];
} anp_core_head;

typedef struct anp_thread_state {
    uint64_t id; /* 0 until the thread's first call in this process */
    unsigned cache_set;
    uint64_t returns;
    /* The slot that it last took from the cache or returned to it, and the serial of that slot's
     * core. Finding a slot any other way takes a chain of loads that costs half as much again as
     * the rest of a lease. If the serial matches, the thread is registered, and the core is not
     * inherited. */
    anp_slot_head *last_slot;
    uint64_t last_core;
} anp_thread_state;

/* In a shared library, each use of a thread-local is a call, unless it is placed in the static TLS
 * block. Only glibc keeps room there for a library that dlopen loads, and little of it, so the
 * Python extension and the static library do without. */
#if defined(ANYPOOL_EXPORT) && defined(__GLIBC__)
#define ANP_THREAD_LOCAL __attribute__((tls_model("initial-exec"))) _Thread_local
#else
#define ANP_THREAD_LOCAL _Thread_local
#endif

extern ANP_THREAD_LOCAL anp_thread_state anp_own_thread;

/* Has a forked child's thread start afresh. It must come before any other call here. False if out
 * of memory. */
bool anp_threads_watch_forks(void);
ANP_COLD void anp_thread_register(anp_thread_state *thread);

static inline anp_thread_state *anp_this_thread(void)
{
    anp_thread_state *thread = &anp_own_thread;
    if (!thread->id) {
        anp_thread_register(thread);
    }
    return thread;
}

static inline const anp_core_head *anp_head_of(const anp_core *core)
{
    return (const anp_core_head *)core;
}

/* Whether the core belongs to a parent process. */
static inline bool anp_is_inherited(const anp_core *core)
{
    return anp_head_of(core)->fork_generation != anp_fork_generation;
}

static inline uint32_t anp_slots_in(unsigned chunk)
{
    return 1U << (chunk / 8);
}

/* In index + 8, the leading bit picks a group of eight chunks, the next three bits pick one of the
 * eight, and the rest are the offset. */
static inline unsigned anp_chunk_of(uint32_t index)
{
    unsigned group = anp_highest_bit(index + 8) - 3;
    return (8 * group) + (((index + 8) >> group) & 7U);
}

static inline anp_slot_head *anp_slot_head_at(const anp_core *core, uint32_t index)
{
    unsigned chunk = anp_chunk_of(index);
    size_t offset =
        (size_t)((index + 8) & (anp_slots_in(chunk) - 1)) * anp_head_of(core)->slot_size;
    return (anp_slot_head *)(anp_head_of(core)->chunks[chunk] + offset);
}

/* The id may be anything at all. NULL if it names no slot. */
static inline anp_slot_head *anp_slot_head_for_lease(const anp_core *core, uint64_t id)
{
    uint32_t index = (uint32_t)(id & ANP_INDEX_MASK);
    /* Acquire: pairs with anp_slot_new. */
    uint32_t made = atomic_load_explicit(&anp_head_of(core)->slots_made, memory_order_acquire);
    return index < made ? anp_slot_head_at(core, index) : NULL;
}

/* The word of the slot that this lease holds, without the CACHED flag or a budget. */
static inline uint64_t anp_word_for_lease(uint64_t id, bool resetting)
{
    return (id & ~ANP_INDEX_MASK) | ANP_WORD_LENT | (resetting ? ANP_WORD_RESETTING : 0);
}

static inline bool anp_cache_is_current(const anp_core *core)
{
    int64_t tick = anp_tick_on(anp_head_of(core)->time);
    /* Acquire: whoever sees the new tick also sees that the old entries' words were cleared. */
    return atomic_load_explicit(&anp_head_of(core)->cache_tick, memory_order_acquire) == tick;
}

static inline bool anp_evictor_clears_cache(const anp_core *core)
{
    /* Acquire: as for the tick. */
    return atomic_load_explicit(&anp_head_of(core)->clear_at, memory_order_acquire) !=
           ANYPOOL_NEVER;
}

static inline bool anp_needs_no_clock(const anp_core *core)
{
    return anp_head_of(core)->trusts_evictor && anp_evictor_clears_cache(core);
}

/* Keys that collide here only make each other take the lock. The table of keys has its own hash. */
static inline uint32_t anp_cache_hash(const anp_key_name *name)
{
    return anp_quick_hash(name->bytes, name->size);
}

/* A thread uses one set in a pool without keys. With keys it uses them all. */
static inline unsigned anp_set_for(const anp_thread_state *thread, uint32_t cache_hash)
{
    return (thread->cache_set + cache_hash) % ANP_CACHE_SETS;
}

/* NULL if the entry is empty. The slot may leave the cache at any moment: only a swap on its word
 * proves that it has not. */
static inline anp_slot_head *anp_cache_entry(const anp_core *core, unsigned set, unsigned entry)
{
    /* Acquire: pairs with anp_cache_put, for a slot that this thread has never seen. */
    return atomic_load_explicit(&anp_head_of(core)->cache[set][entry], memory_order_acquire);
}

/* A slot that was seen to be cached and free, and its word at that time. */
typedef struct anp_cache_hit {
    anp_slot_head *slot;
    uint64_t word;
} anp_cache_hit;

/* The one that was returned last, among those with this hash. Its slot is NULL if there is none, or
 * if the set is being cleared, since the one returned last may be among those already gone. */
static inline anp_cache_hit anp_find_in_set(const anp_core *core, unsigned set, uint32_t cache_hash)
{
    anp_cache_hit found = {0};
    uint64_t latest = 0;
    for (unsigned entry = 0; entry < ANP_ENTRIES_IN_SET; entry++) {
        anp_slot_head *slot = anp_cache_entry(core, set, entry);
        if (!slot) {
            break;
        }
        /* Acquire: the hash is then no older than the word. If it is newer, the swap will fail. */
        uint64_t word = atomic_load_explicit(&slot->word, memory_order_acquire);
        if (!(word & ANP_WORD_CACHED)) {
            return (anp_cache_hit){0};
        }
        uint64_t returned = atomic_load_explicit(&slot->holder, memory_order_relaxed);
        if ((word & ANP_WORD_FLAGS) == ANP_WORD_CACHED && returned >= latest &&
            atomic_load_explicit(&slot->cache_hash, memory_order_relaxed) == cache_hash) {
            found = (anp_cache_hit){slot, word};
            latest = returned;
        }
    }
    return found;
}

static ANP_ALWAYS_INLINE bool anp_take_cached(anp_cache_hit seen, uint64_t caller,
                                              anypool_lease *lease)
{
    anp_slot_head *slot = seen.slot;
    uint64_t lent = seen.word + ANP_GENERATION - ANP_WORD_USE + ANP_WORD_LENT;
    /* Acquire: makes the last holder's writes, released with the word, visible to this thread. */
    uint64_t word = seen.word;
    if (!slot || !(word & ANP_WORD_BUDGET) ||
        !atomic_compare_exchange_strong_explicit(&slot->word, &word, lent, memory_order_acquire,
                                                 memory_order_relaxed)) {
        return false;
    }
    atomic_store_explicit(&slot->holder, caller, memory_order_relaxed);
    *lease = (anypool_lease){slot->resource, (lent & ~ANP_INDEX_MASK) | slot->index};
    return true;
}

static inline bool anp_was_last_used(const anp_core *core, const anp_thread_state *thread)
{
    return thread->last_core == anp_head_of(core)->serial;
}

static inline void anp_note_last_slot(const anp_core *core, anp_slot_head *slot)
{
    anp_thread_state *thread = anp_this_thread();
    thread->last_slot = slot;
    thread->last_core = anp_head_of(core)->serial;
}

/* If the thread's last slot is free, it is the one that the thread returned last. */
static inline anp_cache_hit anp_find_last_slot(const anp_core *core, const anp_thread_state *thread)
{
    anp_slot_head *slot = anp_was_last_used(core, thread) ? thread->last_slot : NULL;
    uint64_t word = slot ? atomic_load_explicit(&slot->word, memory_order_relaxed) : 0;
    return (word & ANP_WORD_FLAGS) == ANP_WORD_CACHED ? (anp_cache_hit){slot, word}
                                                      : (anp_cache_hit){0};
}

/* For a pool without keys. If this returns false, the host goes on to anp_lease_take. */
static ANP_ALWAYS_INLINE bool anp_fast_acquire(anp_core *core, const anp_thread_state *thread,
                                               uint64_t caller, anypool_lease *lease)
{
    if (!anp_needs_no_clock(core) && !anp_cache_is_current(core)) {
        return false;
    }
    anp_cache_hit seen = anp_find_last_slot(core, thread);
    if (!seen.slot) {
        seen = anp_find_in_set(core, thread->cache_set, 0);
        if (seen.slot) {
            anp_note_last_slot(core, seen.slot);
        }
    }
    return anp_take_cached(seen, caller, lease);
}

/* Brackets the check of a lease from the cache, so that a close from inside does not wait for it.
 */
static inline void anp_mark_checking(anp_slot_head *slot, bool checking)
{
    uint64_t holder = atomic_load_explicit(&slot->holder, memory_order_relaxed) & ~ANP_CHECKING;
    atomic_store_explicit(&slot->holder, holder | (checking ? ANP_CHECKING : 0),
                          memory_order_relaxed);
}

static inline uint64_t anp_next_return(void)
{
    return ANP_FIRST_RETURN + ++anp_own_thread.returns;
}

/* The slot stays in its entry, whichever thread returns it. */
static ANP_ALWAYS_INLINE bool anp_return_cached(anp_slot_head *slot, uint64_t id, bool resetting)
{
    /* Relaxed: the swap checks again. This only keeps a stale lease from changing the holder. */
    uint64_t word = atomic_load_explicit(&slot->word, memory_order_relaxed);
    if ((word & ~ANP_WORD_BUDGET) != (anp_word_for_lease(id, resetting) | ANP_WORD_CACHED)) {
        return false;
    }
    /* Before the swap, or this thread would seem to be the next holder until that one had written
     * its number. */
    atomic_store_explicit(&slot->holder, anp_next_return(), memory_order_relaxed);
    /* Release: publishes the holder's writes to whoever takes the slot, or uncaches it. */
    return atomic_compare_exchange_strong_explicit(&slot->word, &word,
                                                   word & ~(ANP_WORD_LENT | ANP_WORD_RESETTING),
                                                   memory_order_release, memory_order_relaxed);
}

static inline bool anp_is_last_slot(const anp_core *core, uint64_t id)
{
    return anp_was_last_used(core, &anp_own_thread) &&
           anp_own_thread.last_slot->index == (id & ANP_INDEX_MASK);
}

/* If this returns false, the host goes on to anp_lease_end, which also detects a stale lease. */
static ANP_ALWAYS_INLINE bool anp_fast_release(anp_core *core, uint64_t id, bool resetting)
{
    if (!anp_evictor_clears_cache(core) && !anp_cache_is_current(core)) {
        return false;
    }
    if (anp_is_last_slot(core, id)) {
        return anp_return_cached(anp_own_thread.last_slot, id, resetting);
    }
    anp_slot_head *slot = anp_slot_head_for_lease(core, id);
    bool returned = slot && anp_return_cached(slot, id, resetting);
    if (returned) {
        anp_note_last_slot(core, slot);
    }
    return returned;
}

#endif
