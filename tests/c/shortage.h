/* Counts what the library asks of the system, and refuses it on cue. It works by the linker's
 * --wrap, so it sees only the static library and the test itself. */
#ifndef SHORTAGE_H
#define SHORTAGE_H

#include <stdatomic.h>

typedef struct supply {
    atomic_int requests;
    atomic_int refuse_from, refuse_to; /* the requests to refuse, counting from 1 */
    atomic_int refused;
    void (*_Atomic before_refusal)(void);
} supply;

extern supply allocations, thread_starts, fork_handlers;
extern atomic_long live_blocks;
extern atomic_size_t bytes_requested;

/* Refuses 'count' requests, from the nth after this call. */
void refuse_requests(supply *kind, int nth, int count);
void refuse_all(supply *kind);
void refuse_none(supply *kind);

extern int errors_seen;

/* One request is refused in each run, so a call that fails for it must work the second time. */
#define WITH_ONE_RETRY(call)                                                                       \
    do {                                                                                           \
        anypool_status status = call;                                                              \
        if (status == ANYPOOL_NO_MEMORY) {                                                         \
            errors_seen++;                                                                         \
            status = call;                                                                         \
        }                                                                                          \
        CHECK_OK(status);                                                                          \
    } while (0)

#endif
