/* The locked half of the fast path: filling seats and emptying them. See protocol/fast_path.h. */
#include "steps.h"

/* With so many fast leases in one tick, the clock reads saved are worth the evictor's wake-ups. */
#define BUSY_TICK 1000
#define SWEEP_INTERVAL (10 * ANP_MILLISECOND)

/* A key is hot if its last return was within so many of the pool's. Seating the others would only
 * cost time, since they would lose their seats before they were used again. */
#define HOT_WITHIN (ANP_ROWS * ANP_SEATS_IN_ROW / 2)

/* NULL if the seat is empty. */
static anp_slot *occupant(const anp_core *core, unsigned row, unsigned seat)
{
    return seat < ANP_SEATS_IN_ROW ? (anp_slot *)anp_slot_in_seat(core, row, seat) : NULL;
}

static unsigned count_occupants(const anp_core *core, unsigned row)
{
    unsigned count = 0;
    while (occupant(core, row, count)) {
        count++;
    }
    return count;
}

static void set_occupant(anp_core *core, unsigned row, unsigned seat, anp_slot *slot)
{
    /* Release: publishes the slot to the fast path. */
    atomic_store_explicit(&core->head.rows[row][seat], (anp_slot_head *)slot, memory_order_release);
}

/* The last use is left to a lease under the lock, so that its release retires the resource. */
static uint64_t budget_of(const anp_core *core, const anp_slot *slot)
{
    return (uint64_t)anp_min(core->config.max_uses - slot->uses - 1,
                             ANP_WORD_BUDGET / ANP_WORD_USE);
}

bool anp_note_locked_return(anp_core *core, anp_key *key)
{
    bool hot = ++core->locked_returns < key->hot_until;
    key->hot_until = core->locked_returns + HOT_WITHIN;
    return hot;
}

/* Two busy threads with the same row would keep taking each other's slots, so this one moves. */
static unsigned choose_row(const anp_core *core, const anp_slot *slot)
{
    anp_thread_state *thread = anp_this_thread();
    unsigned row = anp_row_for(thread, slot->key->seat_hash);
    const anp_slot *first = occupant(core, row, 0);
    uint64_t holder = first && core->sole_key ? anp_holder(first) : 0;
    if (holder && holder != thread->id && !anp_has(core, ANP_HAS_TASKS) &&
        !occupant(core, (row + 1) % ANP_ROWS, 0)) {
        row = thread->row = (row + 1) % ANP_ROWS;
    }
    return row;
}

bool anp_seat(anp_core *core, anp_slot *slot)
{
    unsigned row = choose_row(core, slot);
    unsigned seat = count_occupants(core, row);
    if (seat == ANP_SEATS_IN_ROW || budget_of(core, slot) == 0) {
        return false;
    }
    anp_slot_move(core, slot, ANP_SEATED, NULL);
    slot->row = (uint8_t)row;
    anp_set_holder(slot, anp_next_return());
    anp_note_last_slot(core, &slot->head);
    /* Release: publishes the resource to the fast path. */
    atomic_fetch_or_explicit(&slot->head.word,
                             (budget_of(core, slot) * ANP_WORD_USE) | ANP_WORD_SEATED,
                             memory_order_release);
    set_occupant(core, row, seat, slot);
    return true;
}

/* Every later swap of the fast path fails. Returns the word as the last one left it. */
static uint64_t clear_seated_flag(anp_slot *slot)
{
    /* Acquire: pairs with the last anp_fast_release. */
    return atomic_fetch_and_explicit(&slot->head.word, ~(ANP_WORD_SEATED | ANP_WORD_BUDGET),
                                     memory_order_acquire);
}

/* A thread that is searching the row may miss the slot that is moved up. */
static void leave_row(anp_core *core, const anp_slot *slot)
{
    unsigned last = count_occupants(core, slot->row) - 1;
    for (unsigned seat = 0; seat < last; seat++) {
        if (occupant(core, slot->row, seat) == slot) {
            set_occupant(core, slot->row, seat, occupant(core, slot->row, last));
        }
    }
    set_occupant(core, slot->row, last, NULL);
}

/* All the slot's fast leases began within a tick of its seating, so its times stay as they are. */
static void finish_unseating(anp_core *core, anp_slot *slot, uint64_t word)
{
    leave_row(core, slot);
    /* The fast path keeps no count, but each of its leases has lowered the budget. */
    uint64_t leases = budget_of(core, slot) - ((word & ANP_WORD_BUDGET) / ANP_WORD_USE);
    slot->uses += (int64_t)leases;
    anp_count_leases(core, slot->key, leases);
    core->fast_leases += leases;
    if (word & ANP_WORD_LENT) {
        anp_slot_move(core, slot, ANP_LENT, &core->lent);
    } else {
        anp_slot_make_idle(core, slot);
    }
}

void anp_unseat(anp_core *core, anp_slot *slot)
{
    finish_unseating(core, slot, clear_seated_flag(slot));
}

/* In the order of their returns, which is the order of the idle list. A slot may be lent and
 * returned again until its flag is cleared, so its place in that order is read only afterwards. No
 * slot moves until every flag is clear, so a search that misses one cannot take an older one. */
static void unseat_rows(anp_core *core, unsigned first, unsigned last)
{
    struct {
        anp_slot *slot;
        uint64_t word, returned;
    } sorted[ANP_ROWS * ANP_SEATS_IN_ROW];
    uint32_t count = 0;
    for (unsigned row = first; row <= last && count < core->counts.states[ANP_SEATED]; row++) {
        anp_slot *slot;
        for (unsigned seat = 0; (slot = occupant(core, row, seat)) != NULL; seat++) {
            uint64_t word = clear_seated_flag(slot);
            uint64_t returned = atomic_load_explicit(&slot->head.holder, memory_order_relaxed);
            uint32_t position = count++;
            for (; position > 0 && sorted[position - 1].returned > returned; position--) {
                sorted[position] = sorted[position - 1];
            }
            sorted[position].slot = slot;
            sorted[position].word = word;
            sorted[position].returned = returned;
        }
    }
    for (uint32_t position = 0; position < count; position++) {
        finish_unseating(core, sorted[position].slot, sorted[position].word);
    }
}

void anp_unseat_all_now(anp_core *core)
{
    unseat_rows(core, 0, ANP_ROWS - 1);
}

/* Every seat must be empty. */
static void set_sweep(anp_core *core, int64_t time)
{
    /* Release: pairs with anp_seats_are_swept. */
    atomic_store_explicit(&core->head.sweep_at, time, memory_order_release);
}

static void sweep(anp_core *core, anp_timer *timer)
{
    (void)timer;
    set_sweep(core, ANYPOOL_NEVER);
}

void anp_unseat_lapsed(anp_core *core)
{
    int64_t tick = anp_tick_on(core->head.time);
    /* Relaxed: it is written only under the lock. */
    if (atomic_load_explicit(&core->head.seat_tick, memory_order_relaxed) == tick) {
        return;
    }
    anp_unseat_all(core);
    bool busy = core->fast_leases >= BUSY_TICK;
    if (busy) {
        set_sweep(core, core->now + SWEEP_INTERVAL);
        core->sweep_timer.fire = sweep;
        anp_timer_set(core, &core->sweep_timer, core->now + SWEEP_INTERVAL);
    }
    core->fast_leases = 0;
    /* Release: pairs with anp_seats_are_current. */
    atomic_store_explicit(&core->head.seat_tick, tick, memory_order_release);
}

/* The search begins at the thread's own row. A slot that is found is only unseated, and then lent
 * as any idle one is, so its release seats it with the thread that now uses it. The rest of its row
 * goes with it, or other threads would find those older resources before this one. */
bool anp_unseat_a_free_slot(anp_core *core, const anp_key *key)
{
    uint32_t hash = key->seat_hash;
    uint32_t was_idle = key->idle.count;
    unsigned own = anp_row_for(anp_this_thread(), hash);
    for (unsigned step = 0;
         step < ANP_ROWS && key->counts.states[ANP_SEATED] > 0 && key->idle.count == was_idle;
         step++) {
        unsigned row = (own + step) % ANP_ROWS;
        if (anp_find_in_row(core, row, hash).slot) {
            unseat_rows(core, row, row);
        }
    }
    return key->idle.count > was_idle;
}
