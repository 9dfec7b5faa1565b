/* Stands in for the system's monotonic clocks, in a suite that wraps the calls for them. While they
 * stand still, the cache never expires, and every waiter is young enough to be overtaken. */
#ifndef SYSTEM_CLOCK_H
#define SYSTEM_CLOCK_H

#include "harness.h"

#define NANOSECONDS_PER_MS INT64_C(1000000)
#define NANOSECONDS_PER_SECOND (SECOND * NANOSECONDS_PER_MS)

extern _Atomic int64_t time_now, time_suspended; /* in nanoseconds */

/* Sets the clocks an hour ahead of the kernel's, so that no sleep ends by its deadline. With 0 they
 * stand still. */
void let_each_reading_take(int64_t ms);

#endif
