/* A model of the lock-free path, and of the locked code that it races with, for the Spin model
 * checker. An inline that has the name of a C function stands for that function: see
 * protocol/fast_path.h, steps/seats.c, steps/returns.c, engine/lease_calls.c and host/borrow.c.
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
#define ROWS 2
#define SEATS_IN_ROW 2
#define NONE 255

/* Threads 0 and 1 share a row, so they also stand for one thread that holds two leases. */
#define own_row (me / 2)
#define own_leases (me == 0 -> 2 : 1)
/* With four leases in all, 3 is a limit that can be passed, and 4 gives a seat a budget of two. */
#define max_uses(index) (3 + (index))

/* check.sh plants each of these faults in turn, to show that the check can fail. */
mtype:fault = {
    no_fault, no_swap_in_take_seated, no_swap_in_return_seated, no_swap_in_mark_resetting,
    no_swap_in_lease_clear, no_swap_in_unseat, no_generation, no_last_use_under_lock, no_wake_up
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
#define SEATED 2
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

mtype:slot_state = { is_free, is_idle, is_seated, is_lent };

bool locked;
mtype:slot_state state[SLOTS] = is_free;
byte uses[SLOTS];
byte seats[ROWS * SEATS_IN_ROW] = NONE;
chan waiters = [THREADS] of { byte };
bool woken[THREADS];

#define seat(row, number) seats[(row) * SEATS_IN_ROW + (number)]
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

inline anp_take_seated() {
    compare_and_swap(no_swap_in_take_seated, slot, seen, seen + GENERATION - USE + LENT);
    if
    :: done -> lease_begins(me)
    :: else
    fi
}

/* It may look at any slot. That covers anp_find_last_slot and anp_find_in_row, however stale the
 * seat that they read. */
inline anp_fast_acquire() {
    others_may_run();
    select(slot : 0 .. SLOTS - 1);
    seen = word[slot];
    if
    :: (seen & FLAGS) == SEATED && (seen & BUDGET) != 0 -> anp_take_seated()
    :: true /* It also gives up if the seats have lapsed. */
    fi;
    seen = 0; slot = 0; done = false
}

inline anp_return_seated() {
    load(slot_of(id));
    if
    :: same(seen & ~BUDGET, word_for_lease(id) | SEATED) ->
       compare_and_swap(no_swap_in_return_seated, slot_of(id), seen, seen & ~(LENT | RESETTING));
       lease_ends_if_done()
    :: true -> seen = 0 /* as above */
    fi
}

inline mark_resetting() {
    do
    :: !done ->
       load(slot_of(id));
       if
       :: same(seen & ~(SEATED | BUDGET), word_for_lease(id)) ->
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

inline leave_row() {
    for (i : 0 .. ROWS - 1) {
        if
        :: seat(i, 0) == slot -> seat(i, 0) = seat(i, 1); seat(i, 1) = NONE
        :: seat(i, 1) == slot -> seat(i, 1) = NONE
        :: else
        fi
    }
    i = 0
}

inline clear_seated_flag() {
    load(slot);
    split_if(no_swap_in_unseat); /* Otherwise these are one atomic_fetch_and. */
    word[slot] = seen & ~(SEATED | BUDGET)
}

inline finish_unseating() {
    leave_row();
    uses[slot] = uses[slot] + budget_of(slot) - (seen & BUDGET) / USE;
    assert(uses[slot] == times_lent[slot]);
    state[slot] = (seen & LENT -> is_lent : is_idle);
    seen = 0
}

inline anp_unseat() {
    clear_seated_flag();
    finish_unseating()
}

#define is_in(row, index) (seat(row, 0) == index || seat(row, 1) == index)

/* The C code clears every flag before it finishes with any slot. That is only for LIFO order: here
 * no other thread can see what finish_unseating does, so the two come to the same. */
inline unseat_rows(first, last) {
    do
    :: is_in(first, 0) || is_in(last, 0) -> slot = 0; anp_unseat()
    :: is_in(first, 1) || is_in(last, 1) -> slot = 1; anp_unseat()
    :: else -> slot = 0; break
    od
}

inline anp_unseat_all() {
    unseat_rows(0, 1)
}

inline lock_and_lapse_seats() {
    anp_lock();
    if
    :: count(is_seated) > 0 -> anp_unseat_all() /* a new tick */
    :: true
    fi
}

#define is_free_in(row, number) (seat(row, number) != NONE && !(word[seat(row, number)] & LENT))

/* Sets 'done' if it has made a resource idle. */
inline anp_unseat_a_free_slot() {
    was_idle = count(is_idle);
    do
    :: step < ROWS && count(is_seated) > 0 && count(is_idle) == was_idle ->
       others_may_run();
       if
       :: is_free_in(own_row ^ step, 0) || is_free_in(own_row ^ step, 1) ->
          unseat_rows(own_row ^ step, own_row ^ step)
       :: else
       fi;
       step++
    :: else -> break
    od;
    done = count(is_idle) > was_idle;
    was_idle = 0; step = 0
}

inline anp_seat() {
    state[slot] = is_seated;
    others_may_run();
    word[slot] = word[slot] | budget_of(slot) * USE | SEATED;
    if
    :: seat(own_row, 0) == NONE -> seat(own_row, 0) = slot
    :: else -> seat(own_row, 1) = slot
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
    lock_and_lapse_seats();
    anp_unseat_a_free_slot();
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
       anp_unseat_all(); /* anp_enter_and_queue, and later anp_ticket_review */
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
    :: same(word[slot] & ~BUDGET, word_for_lease(id) | SEATED) -> anp_unseat()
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
    :: budget_of(slot) > 0 -> anp_waiter_yields(); anp_seat() /* try_to_seat */
    :: true ->
       anp_unseat_all();
       slot = slot_of(id);
       if /* anp_offer */
       :: uses[slot] >= max_uses(slot) -> anp_retire()
       :: else -> state[slot] = is_idle
       fi;
       anp_dispatch()
    fi
}

inline anp_lease_end() {
    lock_and_lapse_seats();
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
       anp_return_seated();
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
        anp_unseat_all();
        if
        :: count(is_idle) > 0 -> pick(is_idle); anp_retire()
        :: true
        fi;
        anp_dispatch();
        anp_unlock();

        finished == THREADS; /* Spin reports a thread that never gets there. */
        anp_unseat_all();
        assert(count(is_idle) + count(is_free) == SLOTS);
        assert(word[0] % GENERATION == 0 && word[1] % GENERATION == 0)
    }
}
