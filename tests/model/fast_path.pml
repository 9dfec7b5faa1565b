/* A model of the lock-free path, and of the locked code that it races with, for the Spin model
 * checker. An inline that has the name of a C function stands for that function: see
 * protocol/fast_path.h, core/cache.c, core/returns.c, engine/lease_calls.c and host/borrow.c.
 *
 * Three threads borrow from a pool of two resources. One lease is released a second time, by any
 * thread, and the evictor runs one pass. Spin tries every interleaving, and checks that:
 *
 *   - a resource has one holder, and a lease ends only once;
 *   - no resource is lent more than max_uses times, and the core's count of uses is exact;
 *   - no waiter sleeps while a resource can be had, unless some waiter has been woken to look;
 *   - in the end every thread has been served, and no slot is lost.
 *
 * It assumes sequential consistency, so it says nothing about the C code's memory orders. Creates
 * and destroys take no time here, and there are no keys or timeouts. Where the C code goes by a
 * clock or by LIFO order, the model makes every possible choice. */

#define THREADS 3
#define SLOTS 2
#define SETS 2
#define ENTRIES_IN_SET 2
#define NONE 255

/* Threads 0 and 1 share a set, so they also stand for one thread that holds two leases. */
#define own_set (me / 2)
#define own_leases (me == 0 -> 2 : 1)
/* With four leases in all, 3 is a limit that can be passed, and 4 gives a cached slot a budget of two. */
#define max_uses(index) (3 + (index))

/* check.sh plants each of these faults in turn, to show that the check can fail. */
mtype:fault = {
    no_fault, no_swap_in_take_cached, no_swap_in_return_cached, no_swap_in_mark_resetting,
    no_swap_in_lease_clear, no_swap_in_cache_remove, no_generation, no_last_use_under_lock, no_wake_up
};
#ifndef FAULT
#define FAULT no_fault
#endif

/* --- Interleaving ---
 *
 * A thread's body is atomic, but a rendezvous breaks that. One comes before each access to a word
 * and to the lock. All else is the thread's own or guarded by the lock, so to switch threads
 * elsewhere would add states but no behaviour. */

chan switch_point = [0] of { bit };

active proctype scheduler() {
end:
    do
    :: switch_point ? _
    od
}

inline others_may_run() {
    switch_point ! 0
}

/* --- Shared without the lock: each slot's word, a generation above a budget and three flags --- */

#define LENT 1
#define CACHED 2
#define RESETTING 4
#define USE 8
#define GENERATION 32
#define FLAGS (USE - 1)
#define BUDGET (GENERATION - USE)

byte word[SLOTS];

#define generation_of(value) ((value) / GENERATION * GENERATION)
#define COMPARED (FAULT == no_generation -> GENERATION - 1 : 255)
#define same(one, other) ((((one) ^ (other)) & COMPARED) == 0)

inline load(index) {
    others_may_run();
    seen = word[index]
}

inline split_if(planted) {
    if
    :: FAULT == planted -> others_may_run()
    :: else
    fi
}

/* With the fault, it is a comparison and then a store. */
inline compare_and_swap(planted, index, expected, desired) {
    others_may_run();
    done = same(word[index], expected);
    if
    :: done -> split_if(planted); word[index] = desired
    :: else
    fi;
    seen = 0
}

/* --- Guarded by the lock --- */

mtype:slot_state = { is_free, is_idle, is_cached, is_lent };

bool locked;
mtype:slot_state state[SLOTS] = is_free;
byte uses[SLOTS];
byte cache[SETS * ENTRIES_IN_SET] = NONE;
chan waiters = [THREADS] of { byte };
bool woken[THREADS];

#define entry(set, number) cache[(set) * ENTRIES_IN_SET + (number)]
#define count(wanted) ((state[0] == wanted) + (state[1] == wanted))
#define budget_of(index) (max_uses(index) - uses[index] - (FAULT != no_last_use_under_lock))

/* --- Leases. An id is a generation above a slot's index, and is never 0. --- */

byte lease[THREADS];
byte id_to_repeat; /* the latest, until some thread has released it a second time */
bool repeated;

#define slot_of(id) ((id) % GENERATION)
#define word_for_lease(id) (generation_of(id) | LENT | resetting)

/* These two are the truth, whatever the pool believes. */
byte live_id[SLOTS];
byte times_lent[SLOTS];

inline lease_begins(borrower) {
    assert(live_id[slot] == 0);
    times_lent[slot]++;
    assert(times_lent[slot] <= max_uses(slot));
    live_id[slot] = generation_of(word[slot]) | slot;
    lease[borrower] = live_id[slot]
}

inline lease_ends_if_done() {
    if
    :: done -> assert(live_id[slot_of(id)] == id); live_id[slot_of(id)] = 0
    :: else
    fi
}

/* --- The lock-free path --- */

inline anp_take_cached() {
    compare_and_swap(no_swap_in_take_cached, slot, seen, seen + GENERATION - USE + LENT);
    if
    :: done -> lease_begins(me)
    :: else
    fi
}

/* It may look at any slot. That covers anp_find_last_slot and anp_find_in_set, however stale the
 * entry that they read. */
inline anp_fast_acquire() {
    others_may_run();
    select(slot : 0 .. SLOTS - 1);
    seen = word[slot];
    if
    :: (seen & FLAGS) == CACHED && (seen & BUDGET) != 0 -> anp_take_cached()
    :: true /* It also gives up if the cache has expired. */
    fi;
    seen = 0; slot = 0; done = false
}

inline anp_return_cached() {
    load(slot_of(id));
    if
    :: same(seen & ~BUDGET, word_for_lease(id) | CACHED) ->
       compare_and_swap(no_swap_in_return_cached, slot_of(id), seen, seen & ~(LENT | RESETTING));
       lease_ends_if_done()
    :: true -> seen = 0 /* as above */
    fi
}

inline mark_resetting() {
    do
    :: !done ->
       load(slot_of(id));
       if
       :: same(seen & ~(CACHED | BUDGET), word_for_lease(id)) ->
          compare_and_swap(no_swap_in_mark_resetting, slot_of(id), seen, seen | RESETTING)
       :: else -> seen = 0; break
       fi
    :: else -> resetting = RESETTING; done = false; break
    od
}

/* --- Under the lock --- */

inline anp_lock() {
    others_may_run();
    !locked;
    locked = true
}

#define will_look(waiter) (woken[waiter] && lease[waiter] == 0)

inline anp_unlock() {
    assert(len(waiters) == 0 || count(is_lent) == SLOTS ||
           will_look(0) || will_look(1) || will_look(2));
    locked = false;
    slot = 0
}

inline leave_set() {
    for (i : 0 .. SETS - 1) {
        if
        :: entry(i, 0) == slot -> entry(i, 0) = entry(i, 1); entry(i, 1) = NONE
        :: entry(i, 1) == slot -> entry(i, 1) = NONE
        :: else
        fi
    }
    i = 0
}

inline clear_cached_flag() {
    load(slot);
    split_if(no_swap_in_cache_remove); /* Otherwise these are one atomic_fetch_and. */
    word[slot] = seen & ~(CACHED | BUDGET)
}

inline finish_removal() {
    leave_set();
    uses[slot] = uses[slot] + budget_of(slot) - (seen & BUDGET) / USE;
    assert(uses[slot] == times_lent[slot]);
    state[slot] = (seen & LENT -> is_lent : is_idle);
    seen = 0
}

inline anp_cache_remove() {
    clear_cached_flag();
    finish_removal()
}

#define is_in(set, index) (entry(set, 0) == index || entry(set, 1) == index)

/* The C code clears every flag before it finishes with any slot. That is only for LIFO order: here
 * no other thread can see what finish_removal does, so the two come to the same. */
inline clear_sets(first, last) {
    do
    :: is_in(first, 0) || is_in(last, 0) -> slot = 0; anp_cache_remove()
    :: is_in(first, 1) || is_in(last, 1) -> slot = 1; anp_cache_remove()
    :: else -> slot = 0; break
    od
}

inline anp_cache_clear() {
    clear_sets(0, 1)
}

inline lock_and_expire_cache() {
    anp_lock();
    if
    :: count(is_cached) > 0 -> anp_cache_clear() /* a new tick */
    :: true
    fi
}

#define is_free_in(set, number) (entry(set, number) != NONE && !(word[entry(set, number)] & LENT))

/* Sets 'done' if it has made a resource idle. */
inline anp_cache_yield_free_slot() {
    was_idle = count(is_idle);
    do
    :: step < SETS && count(is_cached) > 0 && count(is_idle) == was_idle ->
       others_may_run();
       if
       :: is_free_in(own_set ^ step, 0) || is_free_in(own_set ^ step, 1) ->
          clear_sets(own_set ^ step, own_set ^ step)
       :: else
       fi;
       step++
    :: else -> break
    od;
    done = count(is_idle) > was_idle;
    was_idle = 0; step = 0
}

inline anp_cache_put() {
    state[slot] = is_cached;
    others_may_run();
    word[slot] = word[slot] | budget_of(slot) * USE | CACHED;
    if
    :: entry(own_set, 0) == NONE -> entry(own_set, 0) = slot
    :: else -> entry(own_set, 1) = slot
    fi
}

inline pick(wanted) {
    if
    :: state[0] == wanted -> slot = 0
    :: state[1] == wanted -> slot = 1
    fi
}

inline anp_lend(borrower) {
    state[slot] = is_lent;
    uses[slot]++;
    others_may_run();
    word[slot] = word[slot] + GENERATION + LENT;
    lease_begins(borrower)
}

inline anp_retire() {
    state[slot] = is_free;
    uses[slot] = 0;
    times_lent[slot] = 0
}

/* Serves the oldest waiter with an idle resource, or else with a new one. */
inline anp_dispatch() {
    do
    :: len(waiters) > 0 && count(is_idle) + count(is_free) > 0 ->
       pick((count(is_idle) > 0 -> is_idle : is_free));
       waiters ? i;
       anp_lend(i);
       woken[i] = true;
       i = 0
    :: else -> break
    od
}

inline anp_lease_take() {
    lock_and_expire_cache();
    anp_cache_yield_free_slot();
    if
    :: (done || len(waiters) == 0) && count(is_idle) > 0 -> pick(is_idle); anp_lend(me)
    :: else
    fi;
    done = false;
    anp_unlock()
}

inline anp_block() {
    anp_lock();
    waiters ! me;
    do
    :: lease[me] == 0 ->
       anp_cache_clear(); /* anp_enter_and_queue, and later anp_ticket_review */
       anp_dispatch();
       if
       :: lease[me] == 0 -> /* anp_ticket_sleep */
          woken[me] = false;
          anp_unlock();
          woken[me] && !locked;
          locked = true
       :: else
       fi
    :: else -> break
    od;
    woken[me] = false;
    anp_unlock()
}

inline anp_lease_clear() {
    slot = slot_of(id);
    others_may_run();
    if
    :: same(word[slot] & ~BUDGET, word_for_lease(id) | CACHED) -> anp_cache_remove()
    :: else
    fi;
    compare_and_swap(no_swap_in_lease_clear, slot, word_for_lease(id), generation_of(id));
    lease_ends_if_done()
}

inline anp_waiter_yields() {
    if
    :: len(waiters) > 0 && FAULT != no_wake_up -> waiters ? <i>; woken[i] = true; i = 0
    :: else
    fi
}

inline anp_lease_return() {
    if
    :: budget_of(slot) > 0 -> anp_waiter_yields(); anp_cache_put() /* try_to_cache */
    :: true ->
       anp_cache_clear();
       slot = slot_of(id);
       if /* anp_find_use */
       :: uses[slot] >= max_uses(slot) -> anp_retire()
       :: else -> state[slot] = is_idle
       fi;
       anp_dispatch()
    fi
}

inline anp_lease_end() {
    lock_and_expire_cache();
    anp_lease_clear();
    if
    :: done -> anp_lease_return()
    :: else
    fi;
    anp_unlock()
}

/* --- The public calls, and who makes them --- */

inline anypool_acquire() {
    anp_fast_acquire();
    if
    :: lease[me] == 0 -> anp_lease_take()
    :: else
    fi;
    if
    :: lease[me] == 0 -> anp_block()
    :: else
    fi;
    id = lease[me];
    lease[me] = 0
}

/* A discard runs no reset, so ends with one and without one can meet in the same pool. */
inline anypool_release(with_reset) {
    if
    :: with_reset -> mark_resetting()
    :: else
    fi;
    if
    :: with_reset && !resetting /* a stale lease */
    :: else ->
       anp_return_cached();
       if
       :: !done -> anp_lease_end()
       :: else
       fi
    fi;
    assert(done || !resetting); /* The thread that ran the reset was still the holder. */
    id = 0; resetting = 0; done = false
}

byte finished;

active [THREADS] proctype thread() {
    byte me = _pid - 1; /* The scheduler is process 0. */
    byte left = own_leases, id, resetting, seen, slot, was_idle, step, i;
    bool done, resets;
    atomic {
        do
        :: if
           :: left > 0 ->
              anypool_acquire();
              left--;
              id_to_repeat = (repeated -> 0 : id);
              resets = me == 2
           :: left == 0 ->
              others_may_run();
              if
              :: id_to_repeat != 0 ->
                 id = id_to_repeat; id_to_repeat = 0; repeated = true;
                 select(resets : 0 .. 1)
              :: true -> break
              fi
           fi;
           anypool_release(resets)
        od;
        resets = false;
        finished++
    }
}

/* The pass may evict an idle resource. It may also come first, so no waiter can rely on it. */
active proctype evictor() {
    byte seen, slot, i;
    atomic {
        anp_lock();
        anp_cache_clear();
        if
        :: count(is_idle) > 0 -> pick(is_idle); anp_retire()
        :: true
        fi;
        anp_dispatch();
        anp_unlock();

        finished == THREADS; /* Spin reports a thread that never gets there. */
        anp_cache_clear();
        assert(count(is_idle) + count(is_free) == SLOTS);
        assert(word[0] % GENERATION == 0 && word[1] % GENERATION == 0)
    }
}
