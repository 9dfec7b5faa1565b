/* A host for one core in virtual time, with a backend whose calls take as long as a test says. It
 * is for the rules that go by the system's clock and take seconds. It audits the core as it runs.
 */
#ifndef VIRTUAL_HOST_H
#define VIRTUAL_HOST_H

#include "fixture.h"
#include "virtual_time.h"

/* Afterwards it ends every call, closes the core, and checks that no resource is left. */
#define VIRTUAL_TEST(name)                                                                         \
    static void name##_body(void);                                                                 \
    TEST(name)                                                                                     \
    {                                                                                              \
        begin_virtual_test();                                                                      \
        name##_body();                                                                             \
        end_virtual_test();                                                                        \
    }                                                                                              \
    static void name##_body(void)

void begin_virtual_test(void);
void end_virtual_test(void);

/* Times are in milliseconds. A call takes the time that is set when it begins, which may be
 * ANYPOOL_NEVER. Resources are numbered from 1, in the order that their creates began. */
typedef struct virtual_backend {
    int64_t takes[ANP_JOB_KINDS];
    int dead_up_to;   /* the resources up to this one fail their checks, */
    int silent_up_to; /* and the checks of these never end */
    /* The rest is for a test to read. */
    int begun[ANP_JOB_KINDS], running[ANP_JOB_KINDS], most_running[ANP_JOB_KINDS];
    int events[ANYPOOL_EVENT_WARNING + 1];
    anypool_error last_message[ANYPOOL_EVENT_WARNING + 1];
} virtual_backend;

#define WITH_WEIGHTS (ANP_HAS_KEYS + ANP_HAS_WEIGHTS)

extern virtual_backend backend;
extern anp_core *core;

/* With the fixture's options. Every key weighs 1. */
void open_core(unsigned more_capabilities);
void pass_time(int64_t ms);
void end_endless_calls(void);
anypool_stats core_stats(void);

typedef struct acquirer {
    anp_ticket ticket;
    int status;
    anypool_lease lease;
    int64_t asked_at, waited; /* the second is in milliseconds, and is set when the wait ends */
} acquirer;

/* 'caller' stands for a thread or a task. A NULL key is for a pool without keys. */
acquirer *ask(uint64_t caller, const char *key);
acquirer *await(acquirer *self); /* fails the test after ten minutes */
int number_of(const acquirer *self);
void give_back(acquirer *self);
/* Borrows and returns at once, and gives the time that this took. */
int64_t use(uint64_t caller, const char *key);
/* Leaves that many resources idle for long enough to need a check. */
void leave_idle(int count, const char *key);

#endif
