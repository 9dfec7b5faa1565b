/* A source of time and chance for cores that all run on one thread. A seed decides the whole run.
 */
#ifndef VIRTUAL_TIME_H
#define VIRTUAL_TIME_H

#include "engine.h"

#define MICROSECONDS(count) ((count) * INT64_C(1000))
#define MILLISECONDS(count) ((count) * ANP_MILLISECOND)
#define SECONDS(count) ((count) * ANP_SECOND)

/* What a thread would be. 'step' runs when its time comes, and says when it runs next. */
typedef struct actor {
    anp_entry entry;
    bool is_due;
    void (*step)(struct actor *self);
} actor;

extern const anp_time_source virtual_time;
extern int64_t virtual_now, virtual_suspended;
/* begin_virtual_time sets these two. The first is a thread's mean. */
extern int64_t time_to_wake, tick_length;

void begin_virtual_time(uint64_t seed);
/* Replaces the actor's time. ANYPOOL_NEVER leaves it asleep. */
void run_at(actor *self, int64_t time);
/* Runs it after about as long as a thread takes to wake, unless it is due sooner. */
void wake(actor *self);
/* The next actor that is due by 'end', with the clock moved on to its time, or else NULL. */
actor *next_actor(int64_t end);

void seed_chance(uint64_t seed);
int64_t random_below(int64_t bound);
int64_t random_about(int64_t mean); /* from a half to one and a half times that */
bool happens(int percent);

#endif
