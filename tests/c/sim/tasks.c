/* The threads of a simulated process, and the record of what they are told. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "world.h"

sim_world world;

task *add_task(member *owner, void (*step)(actor *))
{
    task *fresh = calloc(1, sizeof *fresh);
    CHECK(fresh);
    fresh->actor.step = step;
    fresh->member = owner;
    fresh->number = ++world.task_count;
    fresh->thread =
        (anp_thread_state){.id = fresh->number, .cache_set = fresh->number % ANP_CACHE_SETS};
    anp_list_append(&owner->tasks, &fresh->link);
    return fresh;
}

void then(task *self, void (*step)(actor *), int64_t after)
{
    self->actor.step = step;
    run_at(&self->actor, anp_after(virtual_now, after));
}

void record(const task *self, const char *format, ...)
{
    if (world.setting->unaudited) {
        return;
    }
    char text[sizeof(anypool_error) + 64];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    world.decisions = anp_scramble(world.decisions + (uint64_t)virtual_now + self->number) +
                      anp_quick_hash(text, strlen(text));
    if (world.tracing) {
        printf("seed %" PRIu64 " at %" PRId64 ", pool %d, thread %" PRIu64 ": %s\n",
               world.setting->seed, virtual_now, (int)(self->member - world.members), self->number,
               text);
    }
}

void draw_from(stream *chance)
{
    if (world.setting->comparable) {
        seed_chance(anp_scramble(anp_scramble(world.setting->seed) + chance->number) +
                    ++chance->draws);
    }
}

void sleep_on_ticket(task *self)
{
    if (!anp_ticket_arm(self->member->core, &self->ticket, &self->actor)) {
        wake(&self->actor);
    }
}
