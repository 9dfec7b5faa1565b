/* How a test starts threads and waits for them. A suite is linked with one of two implementations:
 * paused_time.c, or real_time.c if it is about the system itself. */
#ifndef TIMING_H
#define TIMING_H

#include <pthread.h>
#include <stdatomic.h>

pthread_t start_thread(void *(*run)(void *), void *argument);
void *join_thread(pthread_t thread);
void cancel_thread(pthread_t thread);

/* Returns once the counter has another value. */
void wait_for_change(const atomic_int *counter, int value);

/* The fixture calls these before and after it frees a test's pool. */
void begin_clean_up(void);
void end_clean_up(void);

#endif
