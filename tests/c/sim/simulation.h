/* A seeded simulation of pools, alone or under one global cap. The cores, and the cap's rules, are
 * the real ones. The hosts, the callers, the backend and the store are simulated, and times are
 * virtual nanoseconds.
 *
 * The host does only what the core tells it to: it polls no ticket that was not woken, and runs no
 * timer that is not due. So a wake-up that the core forgets stays forgotten, and the audit finds
 * it.
 *
 * A run fails, and prints its seed, if:
 *   - the audit fails, which is made before and after every step;
 *   - the backend sees a limit passed, or a resource misused;
 *   - the pools are not quiet once their callers are;
 *   - anything is left after they close.
 *
 * With ANYPOOL_TRACE=1 in the environment, it prints every decision. */
#ifndef SIMULATION_H
#define SIMULATION_H

#include "virtual_time.h"

enum { MOST_GROUPS = 4, MOST_KEYS = 16 };

/* Pools that are alike, each in a process of its own. Each time is a mean. */
typedef struct group {
    int members;
    int callers;         /* in each member */
    int64_t use, pause;  /* how long a caller holds a lease, and rests between leases */
    int keys;            /* to choose from at random; 0 for a pool without keys */
    bool rests;          /* the operator has keys rest */
    bool has_items;      /* the keys are items, so the pool picks one */
    bool lends_items;    /* it has no create */
    int several_percent; /* of its acquires are for two or three items */
    int among_percent;   /* of them name the items that will do, besides any that vary */
    int floor;           /* of the first key */
    int endless_leases;  /* so many callers of each member never release their first lease */
    int discard_percent; /* of leases */
    int refresh_percent; /* of leases are followed by a refresh */
    bool never_waits;    /* the callers' timeout is 0 */
    bool stops;          /* its processes are stopped for as long as the measurement lasts */
    bool workers_rest;   /* for as long, as on an event loop that is not running */
    int64_t begins_after;
    anypool_options options; /* if it has a struct_size */

    /* ANP_HAS_KEYS and ANP_HAS_WEIGHTS are added as needed, and ANP_HAS_DESTROY unless refused. */
    anp_host_options host;
    bool has_no_destroy;
    bool evictor_spawns; /* as in the C host */
    bool has_manual_clock;
    /* Of acquires, so many have a timeout, a head start or an event loop, or are cancelled. */
    int variety_percent;
    int64_t between_commands; /* such as a resize or an outage; 0 for none */
} group;

typedef struct scenario {
    uint64_t seed;
    int64_t limit, per_key; /* of the global cap; a limit of 0 for none */
    int64_t latency;        /* of an exchange */
    int64_t create, destroy;
    int64_t warm_up;     /* is added to each resource's first lease */
    int failure_percent; /* of creates */
    /* Of other calls, exchanges and starts of workers, so many in a thousand fail. As many calls
     * and exchanges again take seconds. */
    int trouble;
    int64_t settle, measure;
    uint32_t keys_in_row; /* unless it is 0, so that even a few keys take several pages */
    bool fail_open;
    bool unaudited; /* for a benchmark */
    /* Threads wake at once, and each caller and each key has a stream of chance of its own. So two
     * runs that differ only in their exchanges meet the same events. */
    bool comparable;
    group groups[MOST_GROUPS];
} scenario;

/* Rates are for each second of the measurement. A wait that is under way at its end counts too. */
typedef struct group_figures {
    double uses, creates, refusals; /* a refusal is any error but a timeout */
    double fairness;                /* the least-served member's uses over the most-served one's */
    int64_t median_wait, slow_wait, longest_wait; /* 'slow' is the 99th percentile */
} group_figures;

typedef struct figures {
    uint64_t decisions; /* a digest of them all */
    uint64_t order;     /* a digest of who was served or refused, one after another */
    int64_t most_resources;
    /* With per_key: for how long a caller waited while an item that would do was free. */
    int64_t longest_needless_wait;
    double exchanges, rows_sent;
    double cpu_per_exchange; /* real seconds of the whole simulation's, so an upper bound */
    group_figures groups[MOST_GROUPS];
} figures;

/* With a 20 ms create, a 1 ms destroy and a 1 ms exchange. It settles for 3 s, and measures 10. */
scenario usual_scenario(int64_t limit);
/* A steady load on pools with random options, under a cap. */
scenario random_steady_scenario(uint64_t seed);
/* Any options, with or without a cap, and with commands and faults of every kind. */
scenario random_scenario(uint64_t seed);
/* One pool with random options and a varied load, in a comparable run with no cap. */
scenario random_comparable_scenario(uint64_t seed);

/* The same for a pool of items. */
scenario random_item_scenario(uint64_t seed);
/* And for several of those under a cap, whose lists may differ. */
scenario random_shared_item_scenario(uint64_t seed);

figures simulate(const scenario *given);

#define CHECK_AT_MOST(actual, most)                                                                \
    ((actual) <= (most) ? (void)0 : FAIL("%s is %g", #actual, (double)(actual)))
#define CHECK_AT_LEAST(actual, least)                                                              \
    ((actual) >= (least) ? (void)0 : FAIL("%s is %g", #actual, (double)(actual)))

#endif
