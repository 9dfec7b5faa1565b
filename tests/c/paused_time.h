/* Real threads in virtual time. Time stands still while any thread can run. When all are asleep, it
 * jumps to the earliest deadline. So a test takes the same time on every machine, as its pool sees
 * it, and a wait costs no real time.
 *
 * This is the time of every pool that anypool_open makes, and of now_ms, sleep_us, EVENTUALLY and
 * becomes_readable. A thread that spins, or blocks in any other way, holds it still. */
#ifndef PAUSED_TIME_H
#define PAUSED_TIME_H

#include "harness.h"
#include "timing.h"

#define NANOSECONDS_PER_MS INT64_C(1000000)
#define NANOSECONDS_PER_SECOND (SECOND * NANOSECONDS_PER_MS)

/* Returns once every other thread is asleep. No time passes. */
void settle(void);
/* Lets the time pass, and then settles. */
void pass_time(int64_t ms);
/* For the rest of the test no deadline ends a sleep, except during pass_time. So the test fails if
 * its pool has to wait for a timer. */
void stop_time(void);

/* In nanoseconds. A test may add to these. That wakes nobody, as if every timer were late. */
extern _Atomic int64_t time_now, time_suspended;
extern _Atomic int64_t
    time_per_reading; /* that a pool's reading of the clock takes, in this test */

/* The threads that the test and its pools have started, and that have not ended. */
int live_threads(void);
/* If it is set, a pool starts a thread only if this returns true. */
extern bool (*may_start_thread)(void);

/* 'is_over' is asked each time that all threads are asleep, and on any of them. */
void sleep_until(bool (*is_over)(void *), void *argument, int64_t deadline);

#endif
