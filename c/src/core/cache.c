/* The locked half of the fast path: fills the cache, and clears it. See protocol/fast_path.h. */
#include "core.h"

#define HOUR (3600 * ANP_SECOND)
/* With so many fast leases in one tick, the clock reads saved are worth the evictor's wake-ups. */
#define BUSY_TICK 1000
#define CLEAR_WITHIN (10 * ANP_MILLISECOND)
/* A key is hot if its last return was within so many of the pool's. Caching the others would only
 * cost time, since they would lose their entries before they were used again. */
#define HOT_WITHIN (ANP_CACHE_SETS * ANP_ENTRIES_IN_SET / 2)

/* NULL if the entry is empty. */
static anp_slot *entry_at(const anp_core *core, unsigned set, unsigned entry)
{
    return entry < ANP_ENTRIES_IN_SET ? (anp_slot *)anp_cache_entry(core, set, entry) : NULL;
}

static unsigned count_entries(const anp_core *core, unsigned set)
{
    unsigned count = 0;
    while (entry_at(core, set, count)) {
        count++;
    }
    return count;
}

static void store_entry(anp_core *core, unsigned set, unsigned entry, anp_slot *slot)
{
    /* Release: publishes the slot to the fast path. */
    atomic_store_explicit(&core->head.cache[set][entry], (anp_slot_head *)slot,
                          memory_order_release);
}

/* The last use is left to a lease under the lock, so that its release retires the resource. */
static uint64_t budget_of(const anp_core *core, const anp_slot *slot)
{
    return (uint64_t)anp_min(core->config.max_uses - slot->uses - 1,
                             ANP_WORD_BUDGET / ANP_WORD_USE);
}

static bool note_return_and_see_if_hot(anp_core *core, anp_key *key)
{
    bool hot = ++core->locked_returns < key->hot_until;
    key->hot_until = core->locked_returns + HOT_WITHIN;
    return hot;
}

/* A cached lease starts no job, and does not see whether another key is waiting for the room. */
bool anp_cache_admits(anp_core *core, const anp_slot *slot)
{
    if (!core->sole_key && (!note_return_and_see_if_hot(core, slot->key) || core->waiters.first ||
                            core->demand.creates > 0)) {
        return false;
    }
    if (core->config.spread || !anp_features_allow_caching(core, slot)) {
        return false;
    }
    anp_verdict verdict = anp_verdict_on(core, slot);
    return (verdict == ANP_LEND || (verdict == ANP_CHECK_FIRST && core->head.checks_cached)) &&
           anp_reason_to_retire(core, slot) == ANYPOOL_REASON_NONE;
}

/* Two busy threads with the same set would keep taking each other's slots, so this one moves. */
static unsigned choose_set(const anp_core *core, const anp_slot *slot)
{
    anp_thread_state *thread = anp_this_thread();
    unsigned set = anp_set_for(thread, slot->key->cache_hash);
    const anp_slot *first = entry_at(core, set, 0);
    uint64_t holder = first && core->sole_key ? anp_holder(first) : 0;
    if (holder && holder != thread->id && !anp_has(core, ANP_HAS_TASKS) &&
        !entry_at(core, (set + 1) % ANP_CACHE_SETS, 0)) {
        set = thread->cache_set = (set + 1) % ANP_CACHE_SETS;
    }
    return set;
}

bool anp_cache_put(anp_core *core, anp_slot *slot)
{
    unsigned set = choose_set(core, slot);
    unsigned entry = count_entries(core, set);
    if (entry == ANP_ENTRIES_IN_SET || budget_of(core, slot) == 0) {
        return false;
    }
    anp_slot_move(core, slot, ANP_CACHED, NULL);
    slot->cache_set = (uint8_t)set;
    anp_set_holder(slot, anp_next_return());
    anp_note_last_slot(core, &slot->head);
    /* Release: publishes the resource to the fast path. */
    atomic_fetch_or_explicit(&slot->head.word,
                             (budget_of(core, slot) * ANP_WORD_USE) | ANP_WORD_CACHED,
                             memory_order_release);
    store_entry(core, set, entry, slot);
    return true;
}

/* Every later swap of the fast path fails. Returns the word as the last one left it. */
static uint64_t clear_cached_flag(anp_slot *slot)
{
    /* Acquire: pairs with the last anp_fast_release. */
    return atomic_fetch_and_explicit(&slot->head.word, ~(ANP_WORD_CACHED | ANP_WORD_BUDGET),
                                     memory_order_acquire);
}

/* A thread that is searching the set may miss the slot that is moved up. */
static void leave_set(anp_core *core, const anp_slot *slot)
{
    unsigned set = slot->cache_set;
    unsigned last = count_entries(core, set) - 1;
    for (unsigned entry = 0; entry < last; entry++) {
        if (entry_at(core, set, entry) == slot) {
            store_entry(core, set, entry, entry_at(core, set, last));
        }
    }
    store_entry(core, set, last, NULL);
}

/* All the slot's fast leases began within a tick of its caching, so its times stay as they are. */
static void finish_removal(anp_core *core, anp_slot *slot, uint64_t word)
{
    leave_set(core, slot);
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

void anp_cache_remove(anp_core *core, anp_slot *slot)
{
    finish_removal(core, slot, clear_cached_flag(slot));
}

/* The slots join the idle list in the order of their returns. A slot may be lent and returned again
 * until its flag is cleared, so that order is read only afterwards. No slot moves until every flag
 * is clear, so a search that misses one cannot take an older one. */
static void clear_sets(anp_core *core, unsigned first, unsigned last)
{
    struct {
        anp_slot *slot;
        uint64_t word, returned;
    } sorted[ANP_CACHE_SETS * ANP_ENTRIES_IN_SET];
    uint32_t count = 0;
    for (unsigned set = first; set <= last && count < core->counts.states[ANP_CACHED]; set++) {
        anp_slot *slot;
        for (unsigned entry = 0; (slot = entry_at(core, set, entry)) != NULL; entry++) {
            uint64_t word = clear_cached_flag(slot);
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
        finish_removal(core, sorted[position].slot, sorted[position].word);
    }
}

void anp_cache_clear_now(anp_core *core)
{
    clear_sets(core, 0, ANP_CACHE_SETS - 1);
}

/* The cache must be empty. */
static void have_evictor_clear_at(anp_core *core, int64_t time)
{
    /* Release: pairs with anp_evictor_clears_cache. */
    atomic_store_explicit(&core->head.clear_at, time, memory_order_release);
    anp_timer_set(core, &core->cache_timer, time);
}

/* No tick has been busy for a while, so releases read the clock again. */
static void cease_to_be_busy(anp_core *core, anp_timer *timer)
{
    (void)timer;
    have_evictor_clear_at(core, ANYPOOL_NEVER);
}

void anp_cache_expire(anp_core *core)
{
    int64_t tick = anp_tick_on(core->head.time);
    /* Relaxed: it is written only under the lock. */
    if (atomic_load_explicit(&core->head.cache_tick, memory_order_relaxed) == tick) {
        return;
    }
    anp_cache_clear(core);
    if (core->fast_leases >= BUSY_TICK) {
        have_evictor_clear_at(core, core->now + CLEAR_WITHIN);
    }
    core->fast_leases = 0;
    /* Release: pairs with anp_cache_is_current. */
    atomic_store_explicit(&core->head.cache_tick, tick, memory_order_release);
}

/* The search begins at the thread's own set. The slot is then lent as any idle one is, so its
 * release caches it for the thread that now uses it. The rest of its set is cleared with it, or
 * other threads would find those older resources before this one. */
bool anp_cache_yield_free_slot(anp_core *core, const anp_key *key)
{
    uint32_t hash = key->cache_hash;
    uint32_t was_idle = key->idle.count;
    unsigned own = anp_set_for(anp_this_thread(), hash);
    for (unsigned step = 0;
         step < ANP_CACHE_SETS && key->counts.states[ANP_CACHED] > 0 && key->idle.count == was_idle;
         step++) {
        unsigned set = (own + step) % ANP_CACHE_SETS;
        if (anp_find_in_set(core, set, hash).slot) {
            clear_sets(core, set, set);
        }
    }
    return key->idle.count > was_idle;
}

/* A caller checks a cached resource itself only if it checks at every lease, and the core need not
 * see the check begin. It must with callback_timeout. With a timeout of 0 it leaves checks to a
 * worker, and a host cannot see that ANYPOOL_DEFAULT stands for 0. */
void anp_cache_init(anp_core *core)
{
    const anp_config *config = &core->config;
    anp_core_head *head = &core->head;
    bool validates = anp_has(core, ANP_HAS_VALIDATE);
    head->checks_cached = validates && (config->inline_callbacks & ANYPOOL_INLINE_VALIDATE) &&
                          config->validate_after == 0 &&
                          config->callback_timeout == ANYPOOL_NEVER &&
                          config->acquire_timeout_ms != 0;
    head->trusts_evictor = config->max_lifetime == ANYPOOL_NEVER &&
                           config->hard_idle_timeout >= HOUR &&
                           (!validates || head->checks_cached || config->validate_after >= HOUR);
    atomic_init(&head->clear_at, ANYPOOL_NEVER);
    core->cache_timer.fire = cease_to_be_busy;
}
