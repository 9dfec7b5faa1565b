#include "virtual_time.h"

#include "harness.h"

int64_t virtual_now, virtual_suspended, time_to_wake, tick_length;

static anp_sorted agenda;
static uint64_t random_state;

static int64_t now(void)
{
    return virtual_now;
}

static int64_t tick(void)
{
    return virtual_now / tick_length;
}

static int64_t suspended(void)
{
    return virtual_suspended;
}

static uint64_t random_bits(void)
{
    return anp_scramble(random_state += 0x9E3779B97F4A7C15U);
}

const anp_time_source virtual_time = {now, tick, suspended, random_bits, NULL};

void seed_chance(uint64_t seed)
{
    random_state = anp_scramble(seed);
}

void begin_virtual_time(uint64_t seed)
{
    CHECK(!agenda.first);
    virtual_now = SECONDS(1000);
    virtual_suspended = 0;
    time_to_wake = MICROSECONDS(30);
    tick_length = MILLISECONDS(4);
    seed_chance(seed);
}

void run_at(actor *self, int64_t time)
{
    if (self->is_due) {
        anp_sorted_remove(&agenda, &self->entry);
    }
    self->is_due = time != ANYPOOL_NEVER;
    if (self->is_due) {
        anp_sorted_insert(&agenda, &self->entry, anp_max(time, virtual_now + 1));
    }
}

void wake(actor *self)
{
    int64_t time = virtual_now + random_about(time_to_wake);
    run_at(self, self->is_due ? anp_min(self->entry.order, time) : time);
}

actor *next_actor(int64_t end)
{
    if (!agenda.first || agenda.first->order > end) {
        virtual_now = end;
        return NULL;
    }
    actor *next = ANP_CONTAINER(agenda.first, actor, entry);
    virtual_now = next->entry.order;
    run_at(next, ANYPOOL_NEVER);
    return next;
}

int64_t random_below(int64_t bound)
{
    return bound > 0 ? (int64_t)(random_bits() % (uint64_t)bound) : 0;
}

int64_t random_about(int64_t mean)
{
    return (mean / 2) + random_below(mean);
}

bool happens(int percent)
{
    return percent > 0 && random_below(100) < percent;
}
