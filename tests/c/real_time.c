#include "harness.h"
#include "timing.h"

pthread_t start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    CHECK_EQUAL(pthread_create(&thread, NULL, run, argument), 0);
    return thread;
}

void *join_thread(pthread_t thread)
{
    void *result;
    CHECK_EQUAL(pthread_join(thread, &result), 0);
    return result;
}

void cancel_thread(pthread_t thread)
{
    pthread_cancel(thread);
}

void wait_for_change(const atomic_int *counter, int value)
{
    while (*counter == value) {
        nap();
    }
}

void begin_clean_up(void)
{
}

void end_clean_up(void)
{
}
