/* anypool: a thread-safe pool for resources that are costly or scarce.
 *
 * Every call may be made from any thread, and from inside any of the pool's own callbacks, but not
 * from a signal handler. Everything that a holder wrote to a resource is visible to the next holder
 * or callback. The library never aborts, prints or installs a signal handler.
 *
 * In a forked child a pool is empty and not started. It never lends or destroys what the parent
 * made, and a lease from the parent is stale. The first call there that needs the empty pool makes
 * it, and so may return ANYPOOL_NO_MEMORY.
 *
 * Times are milliseconds. An 'anypool_error *' argument may be NULL; otherwise it is filled in
 * whenever the call returns anything but ANYPOOL_OK. Any other NULL, a negative timeout, or a
 * struct_size that is not set, is ANYPOOL_INVALID_ARGUMENT, besides the statuses that each call
 * lists.
 *
 * A later release may add functions, enum values, and fields at the end of anypool_event,
 * anypool_holder or a struct that has a struct_size. Take a status that you do not know for a
 * failure. */
#ifndef ANYPOOL_H
#define ANYPOOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#if defined(ANYPOOL_EXPORT) && !defined(_WIN32) /* only while the shared library is built */
#pragma GCC visibility push(default)
#endif

#define ANYPOOL_VERSION "0.3.0"

/* As an int64_t option: off. As a timeout: no limit. */
#define ANYPOOL_NEVER INT64_MAX
/* As an int64_t option: its default, or "auto". As a timeout: the pool's acquire_timeout_ms. */
#define ANYPOOL_DEFAULT INT64_MIN

/* As options.spares, tenure_ms or callback_timeout_ms: the pool picks the number. */
#define ANYPOOL_AUTO (INT64_MIN + 1)

/* For options.inline_callbacks. When a caller's own acquire, release or discard needs one of these
 * callbacks, it runs on that thread, and no timeout can cut it short. Refills, keep-alive checks,
 * evictions, a timeout of 0 and an anypool_loop still use workers. */
#define ANYPOOL_INLINE_CREATE 1U
#define ANYPOOL_INLINE_VALIDATE 2U
#define ANYPOOL_INLINE_DESTROY 4U

/* In bytes. */
#define ANYPOOL_MAX_KEY_SIZE 4096

typedef struct anypool anypool;
typedef struct anypool_clock anypool_clock;
typedef struct anypool_global_cap anypool_global_cap;
typedef struct anypool_store anypool_store;
typedef struct anypool_loop anypool_loop;

/* A descriptor for an event loop to watch. On Windows it is a SOCKET. */
#ifdef _WIN32
typedef uintptr_t anypool_fd;
#else
typedef int anypool_fd;
#endif

typedef enum anypool_status {
    ANYPOOL_OK = 0,
    ANYPOOL_TIMEOUT,
    ANYPOOL_CLOSED,
    ANYPOOL_TOO_MANY_WAITERS,
    ANYPOOL_CREATE_FAILED,
    ANYPOOL_STALE_LEASE, /* ended already, inherited, or another pool's; nothing changes */
    ANYPOOL_INVALID_ARGUMENT,
    ANYPOOL_NO_MEMORY,   /* or no thread could be started; the pool works again once there is */
    ANYPOOL_NO_ROOM,     /* the key cannot fit beside other keys' floors, or in a lowered budget */
    ANYPOOL_STORE_FAILED /* a global cap's store cannot be used */
} anypool_status;

typedef struct anypool_error {
    int code; /* the factory's own; 0 where no callback is to blame */
    char message[508];
} anypool_error;

/* The right to use one resource. A plain value: copy it freely, and end it once. */
typedef struct anypool_lease {
    void *resource;
    uint64_t id;
} anypool_lease;

/* How to make and look after resources. Start from ANYPOOL_FACTORY_INIT, and set one of 'create'
 * and 'create_keyed'; the rest are optional. A callback that fails returns false and may say why in
 * 'error', which is never NULL. Callbacks run with no lock held, several at a time, but never two
 * on one resource. options.inline_callbacks moves the first three from a worker to the caller. */
typedef struct anypool_factory {
    size_t struct_size;
    void *context;
    /* On a worker, which then lives as long as the resource does. */
    bool (*create)(void *context, void **resource, anypool_error *error);
    /* On a worker, once for each resource. */
    void (*destroy)(void *context, void *resource);
    /* On a worker. A resource that fails is destroyed. */
    bool (*validate)(void *context, void *resource, anypool_error *error);
    /* In anypool_release, on its caller: with max_shares, only the last borrower's. A resource that
     * fails is destroyed. */
    bool (*reset)(void *context, void *resource, anypool_error *error);
    /* Once, in the opening process: after the last other callback, or when anypool_open fails. */
    void (*dispose)(void *context);
    /* In place of 'create', for a pool with keys. 'key' is followed by a NUL, and is valid until
     * the call returns. */
    bool (*create_keyed)(void *context, const void *key, size_t key_size, void **resource,
                         anypool_error *error);
    /* After a create has failed, on its thread. True if a retry will not help, as with a wrong
     * password. The pool then pauses for the whole of max_backoff_ms, and meanwhile fails at once
     * the callers whose key has no resource. anypool_invalidate and anypool_refresh end the pause.
     */
    bool (*is_permanent)(void *context, const anypool_error *error);
    /* With options.max_weight: sets what each of the key's resources weighs, which is at least 1.
     * It runs on the caller, before anything gives way, and only if the pool does not know the key.
     * It must not block. If it fails, the caller gets INVALID_ARGUMENT with its error. 'key' is as
     * in 'create_keyed'. */
    bool (*weigh)(void *context, const void *key, size_t key_size, uint64_t *weight,
                  anypool_error *error);
} anypool_factory;

#define ANYPOOL_FACTORY_INIT                                                                       \
    {sizeof(anypool_factory), NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL}

/* Why a resource was destroyed. */
typedef enum anypool_reason {
    ANYPOOL_REASON_NONE = -1,
    ANYPOOL_REASON_IDLE,        /* idle_timeout_ms */
    ANYPOOL_REASON_HARD_IDLE,   /* hard_idle_timeout_ms */
    ANYPOOL_REASON_LIFETIME,    /* max_lifetime_ms */
    ANYPOOL_REASON_USES,        /* max_uses */
    ANYPOOL_REASON_INVALID,     /* validate or reset failed, or its call was written off */
    ANYPOOL_REASON_DISCARDED,   /* anypool_discard */
    ANYPOOL_REASON_SURPLUS,     /* a limit was lowered, or another key needed its room */
    ANYPOOL_REASON_INVALIDATED, /* anypool_invalidate or anypool_invalidate_keyed */
    ANYPOOL_REASON_LEAKED,      /* Python only: its lease was dropped without ending */
    ANYPOOL_REASON_CLOSED,      /* anypool_close */
    ANYPOOL_REASON_REPLACED,    /* its successor was ready, or anypool_refresh needed its place */
    ANYPOOL_REASON_GAVE_WAY     /* another member of the global cap needed its permit */
} anypool_reason;

/* Ignore a kind that you do not know. */
typedef enum anypool_event_kind {
    ANYPOOL_EVENT_CREATED,
    ANYPOOL_EVENT_CREATE_FAILED,
    ANYPOOL_EVENT_DESTROYED,
    ANYPOOL_EVENT_VALIDATION_FAILED,
    ANYPOOL_EVENT_TIMEOUT,
    ANYPOOL_EVENT_LEAK,
    ANYPOOL_EVENT_CALLBACK_STUCK,
    ANYPOOL_EVENT_WARNING
} anypool_event_kind;

/* Valid until the handler returns. */
typedef struct anypool_event {
    anypool_event_kind kind;
    anypool_reason reason;      /* ANYPOOL_REASON_NONE unless a resource was destroyed */
    const char *pool;           /* its name */
    const char *message;        /* one line, with '***' for what looks like a password */
    const anypool_error *error; /* the callback's, or NULL */
    const void *key;            /* followed by a NUL; NULL if the event has no key */
    size_t key_size;
} anypool_event;

/* Start from ANYPOOL_OPTIONS_INIT. docs/reference/options.md has each option in full. */
typedef struct anypool_options {
    size_t struct_size;
    const char *name;              /* copied; NULL gives "pool-N" */
    uint32_t max_size;             /* the cap, at most 1,000,000 */
    uint32_t min_idle;             /* never evicted below, and refilled up to */
    int64_t acquire_timeout_ms;    /* the timeout that ANYPOOL_DEFAULT stands for */
    int64_t max_waiters;           /* one more is refused; 0: never queue for a full pool */
    int64_t idle_timeout_ms;       /* evict after this, down to min_idle */
    int64_t hard_idle_timeout_ms;  /* evict after this, whatever min_idle says */
    int64_t eviction_interval_ms;  /* between passes; 0 or less means 1 s */
    int64_t keepalive_interval_ms; /* a pass validates what was not used or checked for this long */
    int64_t validate_after_ms;     /* so does acquire; 0 checks every time */
    int64_t max_lifetime_ms;       /* retire at this age, less up to 5% */
    int64_t max_uses;              /* retire after this many leases */
    int64_t max_creating;          /* creations at once: for each key, or with weights in all */
    int64_t fail_fast;             /* true, false, or ANYPOOL_DEFAULT: true until a first success */
    int64_t max_backoff_ms;        /* the longest pause between failing creations */
    int64_t callback_timeout_ms;   /* write off a factory's call after this; or ANYPOOL_AUTO */
    int64_t leak_timeout_ms;       /* report a lease held this long */
    /* On a worker, one event at a time, in order. */
    void (*on_event)(void *context, const anypool_event *event);
    void *on_event_context;
    anypool_clock *clock; /* for tests: in place of the monotonic one, for ages and passes */
    int64_t max_shares;   /* borrowers of one resource at once */
    int64_t max_per_key;  /* with create_keyed: the cap on each key */
    int64_t spares;       /* keep this many idle or being created, or ANYPOOL_AUTO */
    int64_t max_surge;    /* successors that may be built at once, even beyond the caps */
    int64_t spread;       /* true: lend the resource that has been idle longest */
    int64_t max_weight;   /* with factory.weigh: the most that all resources may weigh */
    int64_t tenure_ms;    /* a resource in demand gives way only at this age; or ANYPOOL_AUTO */
    anypool_global_cap *global_cap; /* a limit that the pool shares with others */
    int64_t inline_callbacks;       /* a sum of ANYPOOL_INLINE_ flags */
} anypool_options;

/* clang-format off */
#define ANYPOOL_OPTIONS_INIT ANYPOOL_OPTIONS_INIT_(8, ANYPOOL_NEVER, false)
/* For anypool_open_items: no limit on the total, 8 resources for each item, and spread. */
#define ANYPOOL_ITEM_OPTIONS_INIT ANYPOOL_OPTIONS_INIT_(1000000, ANYPOOL_DEFAULT, true)
#define ANYPOOL_OPTIONS_INIT_(max_size, max_per_key, spread) { \
    sizeof(anypool_options),                       \
    NULL,            /* name */                    \
    max_size,                                      \
    0,               /* min_idle */                \
    30000,           /* acquire_timeout_ms */      \
    ANYPOOL_NEVER,   /* max_waiters */             \
    1800000,         /* idle_timeout_ms */         \
    25200000,        /* hard_idle_timeout_ms */    \
    ANYPOOL_DEFAULT, /* eviction_interval_ms */    \
    ANYPOOL_NEVER,   /* keepalive_interval_ms */   \
    500,             /* validate_after_ms */       \
    ANYPOOL_NEVER,   /* max_lifetime_ms */         \
    ANYPOOL_NEVER,   /* max_uses */                \
    8,               /* max_creating */            \
    ANYPOOL_DEFAULT, /* fail_fast */               \
    5000,            /* max_backoff_ms */          \
    ANYPOOL_DEFAULT, /* callback_timeout_ms */     \
    ANYPOOL_NEVER,   /* leak_timeout_ms */         \
    NULL,            /* on_event */                \
    NULL,            /* on_event_context */        \
    NULL,            /* clock */                   \
    1,               /* max_shares */              \
    max_per_key,                                   \
    0,               /* spares */                  \
    0,               /* max_surge */               \
    spread,                                        \
    ANYPOOL_NEVER,   /* max_weight */              \
    ANYPOOL_DEFAULT, /* tenure_ms */               \
    NULL,            /* global_cap */              \
    0                /* inline_callbacks */        \
}
/* clang-format on */

/* One of the things in a pool of items. A request names an item by its key alone. */
typedef struct anypool_item {
    const void *key;
    size_t key_size;
    void *resource; /* what is lent, unless the factory has 'create_keyed' */
} anypool_item;

/* For anypool_acquire_with. Start from ANYPOOL_REQUEST_INIT. */
typedef struct anypool_request {
    size_t struct_size;
    int64_t timeout_ms;
    int64_t head_start_ms; /* queue as if the call had come this much earlier; negative: later */
    const void *key;       /* NULL for a pool without keys */
    size_t key_size;

    /* The rest is for a pool of items, where 'key' is short for an 'among' of one. The keys are
     * copied, and those that are not items are ignored. */
    const anypool_item *among; /* those that will do; NULL for all */
    size_t among_count;
    const anypool_item *avoid; /* those that will not */
    size_t avoid_count;
    const anypool_item *prefer; /* one to take if it is healthy and has room now; or NULL */
    /* To borrow 'count' different items, all or none. Their leases go here, and each is ended by
     * itself. The call's own lease stays zeroed, and anypool_acquire_with takes NULL for it. For an
     * event loop, the array must last until 'done' is called or the request is cancelled. */
    anypool_lease *leases;
    size_t count;
} anypool_request;

#define ANYPOOL_REQUEST_INIT                                                                       \
    {sizeof(anypool_request), ANYPOOL_DEFAULT, 0, NULL, 0, NULL, 0, NULL, 0, NULL, NULL, 0}

/* One consistent snapshot. Start from ANYPOOL_STATS_INIT. */
typedef struct anypool_stats {
    size_t struct_size;

    /* Now. 'size' is the sum of the five that follow it. They count resources, not leases. */
    uint32_t size;
    uint32_t idle;
    uint32_t in_use;
    uint32_t creating;
    uint32_t validating;
    uint32_t destroying;
    uint32_t waiting;
    uint32_t min_idle;
    uint32_t max_size;
    uint32_t peak_size;

    /* Totals, which never fall. */
    uint64_t acquired;
    uint64_t waited;       /* acquires that queued, however they ended */
    uint64_t wait_time_ms; /* their time in the queue */
    uint64_t timeouts;     /* of anypool_acquire */
    uint64_t rejected;     /* by max_waiters */
    uint64_t created;
    uint64_t create_failures;
    uint64_t validation_failures;
    uint64_t leaks;
    uint64_t destroyed;
    uint64_t destroyed_by[16];   /* by anypool_reason */
    uint64_t wait_histogram[24]; /* 'waited' by length; see anypool_wait_bucket_ms */

    uint64_t spares_target; /* now: how many spares the pool wants, for all its keys or for one */
    uint64_t weight;        /* now: what all the resources, or one key's, weigh */
    uint64_t max_weight;    /* 0 in a pool without weights */
    uint64_t backing_off;   /* now: 1 if creates or first checks fail, for any key or this one */
    /* Now: the keys that are resting, and the items that are failing or slow. For a key, 0 or 1. */
    uint64_t resting, failing, slow;
} anypool_stats;

/* clang-format off */
#define ANYPOOL_STATS_INIT \
    {sizeof(anypool_stats), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, {0}, {0}, \
     0, 0, 0, 0, 0, 0, 0}
/* clang-format on */

/* Start from ANYPOOL_GLOBAL_CAP_OPTIONS_INIT. docs/reference/global-cap.md has each option in full.
 * With neither a directory nor a store, the cap is for this user's processes on this machine. */
typedef struct anypool_global_cap_options {
    size_t struct_size;
    const char *directory; /* copied; the cap is for whoever shares it */
    anypool_store *store;  /* from anypool_valkey_store; the cap is for whoever shares the server */
    int64_t per_key;       /* the limit for each key, in all keyed pools together */
    int64_t ttl_ms;        /* how long a silent member keeps its permits on a server */
    int64_t fail_open;     /* true: go on creating while the store cannot be reached */
} anypool_global_cap_options;

#define ANYPOOL_GLOBAL_CAP_OPTIONS_INIT                                                            \
    {sizeof(anypool_global_cap_options), NULL, NULL, ANYPOOL_NEVER, 20000, false}

/* One member of a global cap. Valid until the visitor returns. */
typedef struct anypool_holder {
    const char *host;
    const char *pool; /* its name, cut to 80 bytes */
    int64_t pid;
    int64_t held;    /* permits */
    int64_t waiting; /* permits that its callers wait for */
    int64_t limit;   /* the cap's, as this member has it; ANYPOOL_NEVER for none */
} anypool_holder;

/* Makes a pool and starts filling it to min_idle and spares in the background. Does not block. Both
 * structs are copied; 'options' may be NULL for the defaults. Workers take this thread's signal
 * mask. Returns OK, INVALID_ARGUMENT (the error names the option) or NO_MEMORY. After a failure
 * '*pool' is NULL. */
anypool_status anypool_open(const anypool_factory *factory, const anypool_options *options,
                            anypool **pool, anypool_error *error);

/* Blocks until min_idle resources exist, the keys' floors too, and as many of the spares as the
 * caps allow. It does not wait for permits that others hold. Returns OK, TIMEOUT, CLOSED,
 * CREATE_FAILED, STORE_FAILED or NO_MEMORY. */
anypool_status anypool_wait_ready(anypool *pool, int64_t timeout_ms, anypool_error *error);

/* Borrows a resource. Blocks for at most 'timeout_ms', whatever the callbacks do: it runs none but
 * the inline ones. A timeout of 0 takes only a resource that needs no check or creation, but sets
 * that work going. A thread cancelled while it waits loses nothing. After a failure the lease is
 * zeroed, and stale.
 * Returns OK, TIMEOUT, CLOSED, TOO_MANY_WAITERS, CREATE_FAILED, STORE_FAILED or NO_MEMORY. */
anypool_status anypool_acquire(anypool *pool, int64_t timeout_ms, anypool_lease *lease,
                               anypool_error *error);

/* As anypool_acquire or, with a key, as anypool_acquire_keyed. */
anypool_status anypool_acquire_with(anypool *pool, const anypool_request *request,
                                    anypool_lease *lease, anypool_error *error);

/* Ends a lease and gives the resource back. Blocks only to run 'reset', or an inline 'destroy'.
 * Returns OK, also if reset fails or the pool is closed, or STALE_LEASE. */
anypool_status anypool_release(anypool *pool, anypool_lease lease);

/* As anypool_release, but it never blocks: 'reset' and any 'destroy' run on a worker. The resource
 * is in use until its reset ends, so anypool_close waits for that, and anypool_evict does not. */
anypool_status anypool_release_later(anypool *pool, anypool_lease lease);

/* Ends a lease and has the resource destroyed; those idle now are validated before their next use.
 * A shared one takes no new borrower, and goes when the last has left. Blocks only to run an inline
 * 'destroy'. Returns OK or STALE_LEASE. */
anypool_status anypool_discard(anypool *pool, anypool_lease lease);

/* Sets both limits. Surplus idle resources go at once, and surplus lent ones as they come back.
 * Does not block. Returns OK, CLOSED or INVALID_ARGUMENT. */
anypool_status anypool_resize(anypool *pool, uint32_t min_idle, uint32_t max_size,
                              anypool_error *error);

/* Retires all that exists or is being created: idle resources now, lent ones as they come back.
 * Ends any back-off. Does not block. Returns OK or CLOSED. */
anypool_status anypool_invalidate(anypool *pool);

/* Replaces all that exists or is being created, one at a time or max_surge at a time. Each resource
 * serves until its successor is ready. If the caps leave no room, one is retired first, and no
 * second until a create has succeeded. Ends any back-off. Does not block. Returns OK or CLOSED. */
anypool_status anypool_refresh(anypool *pool);

/* Runs one eviction pass now. Blocks until all pending work, the refill included, has been tried
 * once and its events are delivered. Returns OK, TIMEOUT, CLOSED or NO_MEMORY. */
anypool_status anypool_evict(anypool *pool, int64_t timeout_ms);

/* Fills in 'stats'. Does not block, and works on a closed pool. Returns OK. */
anypool_status anypool_get_stats(anypool *pool, anypool_stats *stats);

/* Fails the waiters, has the idle resources destroyed, and blocks until the rest are gone too. What
 * comes back later is destroyed then. Safe to repeat. Returns OK, or TIMEOUT if something is still
 * out, or a call that was written off is still running. */
anypool_status anypool_close(anypool *pool, int64_t timeout_ms);

/* Closes the pool if need be, and frees it. No other call on it may overlap or follow. Blocks for
 * at most a second; callbacks that take longer finish in the background, with 'dispose' after them.
 * Until they have, they alone may go on calling the pool. A resource still lent is left to its
 * holder, and is not destroyed unless one of them ends the lease. NULL is ignored. */
void anypool_free(anypool *pool);

/* As the calls without '_keyed', for one key of a pool whose factory has 'create_keyed'. A key is
 * any bytes, up to ANYPOOL_MAX_KEY_SIZE of them; it is copied, and may come from outside. Each also
 * returns INVALID_ARGUMENT for a longer key or a pool without keys, as anypool_acquire does for a
 * pool with them. An acquire may also return NO_ROOM, or INVALID_ARGUMENT for a key that 'weigh'
 * refuses or finds heavier than max_weight. A key with no resource, waiter, back-off, rest or
 * limits of its own is forgotten, and its totals too. */
anypool_status anypool_acquire_keyed(anypool *pool, const void *key, size_t key_size,
                                     int64_t timeout_ms, anypool_lease *lease,
                                     anypool_error *error);
anypool_status anypool_invalidate_keyed(anypool *pool, const void *key, size_t key_size);
anypool_status anypool_refresh_keyed(anypool *pool, const void *key, size_t key_size);
anypool_status anypool_get_stats_keyed(anypool *pool, const void *key, size_t key_size,
                                       anypool_stats *stats);

/* Replaces one key's floor and cap. The floor is filled, and its resources never give way to
 * another key. A 'max_size' of ANYPOOL_DEFAULT means max_per_key, and ANYPOOL_NEVER means none. The
 * limits survive a fork. Does not block. Returns OK, CLOSED, NO_MEMORY or INVALID_ARGUMENT, which
 * includes floors that cannot all fit. */
anypool_status anypool_set_key_limits(anypool *pool, const void *key, size_t key_size,
                                      uint32_t min_idle, int64_t max_size, anypool_error *error);

/* Gives the key no new borrower for this long, or with ANYPOOL_NEVER for good. It never shortens a
 * rest; an invalidate or a refresh ends one. An acquire that only resting keys could serve times
 * out at once if the rests outlast its timeout. A pool of items ignores a key that is not one of
 * them. Does not block. Returns OK, CLOSED, NO_MEMORY or INVALID_ARGUMENT. */
anypool_status anypool_rest(anypool *pool, const void *key, size_t key_size, int64_t span_ms,
                            anypool_error *error);

/* Gives a lease's key and resource, in any pool with keys. The key is followed by a NUL, and is
 * valid until the lease ends. Returns OK, STALE_LEASE or INVALID_ARGUMENT. */
anypool_status anypool_get_item(anypool *pool, anypool_lease lease, anypool_item *item);

/* As anypool_open, for a pool of items: one whose keys are given, and which picks the key for each
 * lease. Start 'options' from ANYPOOL_ITEM_OPTIONS_INIT; min_idle is for each item. With
 * factory.create_keyed, each item has resources of its own. Without it, the item's 'resource' is
 * lent and never destroyed, even by a discard, and 'factory' may be NULL. An acquire also returns
 * INVALID_ARGUMENT if the present items could never meet its request. anypool_resize takes a
 * min_idle of 0, and leaves the items' own. A forked child keeps the list, but no rests. */
anypool_status anypool_open_items(const anypool_item *items, size_t count,
                                  const anypool_factory *factory, const anypool_options *options,
                                  anypool **pool, anypool_error *error);

/* Replaces the list, which is copied, and may be empty. Keys that stay keep their state. Those that
 * go get no new borrower, and their 'resource' is free once their stats show a size of 0. Does not
 * block. Returns OK, or else changes nothing and returns CLOSED, NO_MEMORY or INVALID_ARGUMENT,
 * which includes a key that is given twice. */
anypool_status anypool_set_items(anypool *pool, const anypool_item *items, size_t count,
                                 anypool_error *error);

/* A discard marks its item as failing, and a release marks it as healthy. Call this first to say
 * otherwise: true marks it as failing, and false leaves it as it is, however the lease then ends.
 * Returns OK, STALE_LEASE, or INVALID_ARGUMENT for a pool without items. */
anypool_status anypool_blame(anypool *pool, anypool_lease lease, bool at_fault);

/* Changes the budget of a pool that has one. The surplus goes as in anypool_resize. Does not block.
 * Returns OK, CLOSED or INVALID_ARGUMENT. */
anypool_status anypool_set_max_weight(anypool *pool, int64_t max_weight, anypool_error *error);

/* Makes a handle through which one event loop borrows without blocking. Its callers share one queue
 * with those that block. The handle is for one thread at a time, and a forked child may only free
 * it. Free it before the pool. Returns OK or NO_MEMORY. After a failure '*loop' is NULL. */
anypool_status anypool_loop_open(anypool *pool, anypool_loop **loop, anypool_error *error);

/* When this is readable, call anypool_loop_run. Never read it or close it. Timeouts arrive through
 * it too, so the loop needs no timer. -1 for NULL, and in a forked child. */
anypool_fd anypool_loop_fd(const anypool_loop *loop);

/* Calls each 'done' that is due. Never blocks. A 'done' may make any call on the pool or the loop,
 * even anypool_loop_free. What falls due meanwhile is left for the next run. */
void anypool_loop_run(anypool_loop *loop);

/* Asks for a lease, as anypool_acquire_with does. 'request' may be NULL for the defaults, and 'id'
 * if it is not needed. Returns OK, INVALID_ARGUMENT or NO_MEMORY. After OK, 'done' is called
 * exactly once unless it is cancelled, and only from anypool_loop_run, with any status of an
 * acquire. Its error is NULL with OK, and is otherwise valid until it returns. 'weigh' runs in this
 * call, but a key that it refuses is reported to 'done'. */
anypool_status anypool_loop_acquire(anypool_loop *loop, const anypool_request *request,
                                    void (*done)(void *context, anypool_status status,
                                                 anypool_lease lease, const anypool_error *error),
                                    void *context, uint64_t *id);

/* True if the request was pending, and so its 'done' will not be called. A lease that was granted
 * and not yet delivered is given back. No id is 0. */
bool anypool_loop_cancel(anypool_loop *loop, uint64_t id);

/* Cancels what is pending, and closes the descriptor. Leases that were delivered stay valid. NULL
 * is ignored. */
void anypool_loop_free(anypool_loop *loop);

/* Describes a limit on the resources of all pools that give this name and store, in any process.
 * Those pools also share their keys' rests. 'limit' may be ANYPOOL_NEVER. It touches the store only
 * when a pool uses it. 'name' is any text, and is copied. 'options' may be NULL. The cap owns
 * options.store, even if this call fails. Returns OK, INVALID_ARGUMENT or NO_MEMORY. After a
 * failure '*cap' is NULL. */
anypool_status anypool_global_cap_open(const char *name, int64_t limit,
                                       const anypool_global_cap_options *options,
                                       anypool_global_cap **cap, anypool_error *error);

/* Reads the store, and calls 'visit' for each member pool. Blocks for that. Returns OK,
 * STORE_FAILED or NO_MEMORY. */
anypool_status anypool_global_cap_holders(anypool_global_cap *cap,
                                          void (*visit)(void *context,
                                                        const anypool_holder *holder),
                                          void *context, anypool_error *error);

/* Gives up the cap. Pools that use it keep it alive, so this may come before anypool_free. NULL is
 * ignored. */
void anypool_global_cap_free(anypool_global_cap *cap);

/* Static strings, such as "ANYPOOL_TIMEOUT", "hard_idle" and "create_failed"; "unknown" for a value
 * that has no name. */
const char *anypool_status_name(anypool_status status);
const char *anypool_reason_name(anypool_reason reason);
const char *anypool_event_name(anypool_event_kind kind);

/* The longest wait that wait_histogram[bucket] counts. It is ANYPOOL_NEVER for the last bucket in
 * use, and for any beyond it. */
int64_t anypool_wait_bucket_ms(size_t bucket);

/* A clock for tests, which starts at 0 and moves only when told to. NULL if out of memory. */
anypool_clock *anypool_clock_new(void);

/* How far the clock has been moved. 0 for NULL. */
int64_t anypool_clock_now_ms(const anypool_clock *clock);

/* Moves the clock forward, and runs one pass in each of its pools where one has fallen due. Blocks
 * as anypool_evict does with ANYPOOL_DEFAULT. Returns OK, TIMEOUT, NO_MEMORY, or INVALID_ARGUMENT
 * for a step backwards or past 100 years. */
anypool_status anypool_clock_advance(anypool_clock *clock, int64_t ms);

/* Gives up the clock. Pools that use it keep it alive, so this may come before anypool_free. NULL
 * is ignored. */
void anypool_clock_free(anypool_clock *clock);

#if defined(ANYPOOL_EXPORT) && !defined(_WIN32)
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif

#endif
