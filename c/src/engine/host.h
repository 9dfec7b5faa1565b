/* The host interface: all that the core offers to a host, besides protocol/fast_path.h. It is
 * private, and may change in any release.
 *
 * The core decides, and never calls the user's code. A host makes callers wait on tickets, and
 * supplies workers that take jobs, run the callbacks and report back. The C library is one host,
 * and the Python package has others.
 *
 * Every function here takes the lock itself if it needs it. Only those that say so block.
 *
 * The CFFI build reads this file with its preprocessor lines removed, so keep to plain C. */
#ifndef ANP_HOST_H
#define ANP_HOST_H

#include "protocol.h"
#include "store_calls.h"

/* --- The life of a core. It has no thread or descriptor until it is started. --- */

void anp_options_init(anypool_options *options);
anypool_status anp_core_new(const anypool_options *options, const anp_host_options *host,
                            anp_core **core, anypool_error *error);
/* Before the start: has the evictor start the workers for these kinds of job, by calling 'spawner'
 * with no lock held. That returns an errno value. The host starts any other workers itself. */
void anp_core_set_spawner(anp_core *core, unsigned job_kinds, int (*spawner)(void *context),
                          void *context);
anypool_status anp_core_start(anp_core *core, anypool_error *error);
/* In place of the evictor, for a core whose time source does not block. */
void anp_core_run_timers(anp_core *core);
/* Stops a finished core's evictor, waits for it, and closes the wake-up descriptor. */
void anp_core_stop(anp_core *core);
/* For a core that anp_core_renew has just made from a stopped core of this process. */
void anp_core_inherit_totals(anp_core *core, anp_core *stopped);
/* No ticket may be left on it. */
void anp_core_free(anp_core *core);

/* An inherited core's lock may be held for ever, so in a forked child only these calls are safe on
 * it. The first returns an empty core with the same options, or NULL if out of memory. Without
 * 'reopen', that is closed if the inherited one is. */
anp_core *anp_core_renew(const anp_core *inherited, bool reopen);
/* For a host whose keys have no tags. False if out of memory. */
bool anp_core_inherit_key_limits(anp_core *core, const anp_core *inherited);
const char *anp_core_name(const anp_core *core);
const char *anp_core_label(const anp_core *core); /* the start of every message */
bool anp_core_has_keys(const anp_core *core);
int64_t anp_core_acquire_timeout_ms(const anp_core *core);

/* --- Changing the whole pool. In a large pool, these pause now and then to let others in. --- */

anypool_status anp_core_resize(anp_core *core, const anp_sizes *wanted, anypool_error *error);
/* A 'max_size' of ANYPOOL_DEFAULT stands for max_per_key. */
anypool_status anp_core_set_key_limits(anp_core *core, anp_key_name *name, int64_t min_idle,
                                       int64_t max_size, anypool_error *error);
anypool_status anp_core_invalidate(anp_core *core, const anp_key_name *name, anypool_error *error);
anypool_status anp_core_refresh(anp_core *core, const anp_key_name *name, anypool_error *error);
/* For any pool with keys. It may add the key, except to a pool of items, which ignores a key that
 * is not one of them. ANYPOOL_NEVER is for good. */
anypool_status anp_core_rest(anp_core *core, anp_key_name *name, int64_t span_ms,
                             anypool_error *error);
/* Replaces the list of items, or else changes nothing. It does not start the core. The tags of new
 * keys are taken as by any call that adds a key, even if it then fails, and a key that leaves the
 * list is forgotten once it has no resource. If an 'item' changes, its next lease has the new one.
 * A renewed core has no items, so the host sets them again, before any limits of their keys. */
anypool_status anp_core_set_items(anp_core *core, anp_key_name *names, uint32_t count,
                                  anypool_error *error);
/* For a host that learns only from its event that a create's failure was permanent. Not for a pool
 * with keys. */
void anp_core_fail_permanently(anp_core *core);
/* Starts a keep-alive check of every idle resource. An ANP_WAIT_PASS waits for those checks. */
void anp_core_check_idle(anp_core *core);
/* Turns every age limit off, for resources that hold the only copy of their data. */
void anp_core_stop_evicting(anp_core *core);
void anp_core_warn(anp_core *core, const char *message);
void anp_core_close(anp_core *core);
/* Lets a closed core finish although leases are out. Their resources are left to their holders. */
void anp_core_abandon_leases(anp_core *core);

/* --- One resource, which ends without the pool's asking --- */

/* Retires it: now if it is idle, or else once it is free. If it has 'failed', its key's others are
 * suspect, and refills back off as after a failed first check. */
void anp_core_retire(anp_core *core, const void *resource, bool failed);
void anp_core_report_loss(anp_core *core, const void *resource, const anypool_error *cause);

/* --- Looking at the pool --- */

/* Returns the wait time in seconds, which is more exact than the struct's. */
double anp_core_stats(anp_core *core, const anp_key_name *name, anypool_stats *stats);
/* False if the core does not know the key. Otherwise it fills in the room that it takes. */
bool anp_core_knows_key(anp_core *core, anp_key_name *name);
double anp_core_rest_left(anp_core *core, const anp_key_name *name); /* seconds, or infinity */
/* The tags only tell keys apart: a key may be forgotten as soon as this returns. */
void anp_core_census(anp_core *core, anp_key_census *census);
/* Copies out as many items as there is room for, and returns how many there are in all. They are in
 * the order of the list, but if not all fit, those that are resting, failing or slow come first. */
uint32_t anp_core_items(anp_core *core, anp_item_info *items, uint32_t room);
/* Copies out as many leases as there is room for, and returns how many there are in all. The
 * longest held come first, to within a tick. */
uint32_t anp_core_leases(anp_core *core, anp_lease_info *leases, uint32_t room);
/* How many seconds the oldest waiter has waited, or 0. The stats count only waits that are over. */
double anp_core_longest_wait(anp_core *core);
/* As it was set. The stats of a pool of items give no more than its present items can use. */
uint32_t anp_core_max_size(anp_core *core);
bool anp_core_cap_view(anp_core *core, anp_cap_view *view); /* false without a global cap */
bool anp_core_is_closed(anp_core *core);
/* Whether it is closed, and will never have anything more to do. */
bool anp_core_is_finished(anp_core *core);

/* --- Leases --- */

/* As anp_fast_acquire, for a key. It takes the lock only if two keys' hashes collide. */
bool anp_fast_acquire_keyed(anp_core *core, const anp_key_name *name, uint64_t caller,
                            anypool_lease *lease);
/* Lends a resource if that needs no waiting, and no check. */
bool anp_lease_take(anp_core *core, const anp_request *request, anypool_lease *lease);
/* Returns ANP_PENDING if the caller is to run the reset. The id is then stale for everyone else,
 * and the caller ends the lease with 'resetting' set. Returns ANYPOOL_OK if another borrower will
 * run the reset: the lease has then ended. ANP_RUN_JOB is as ANP_PENDING, but the caller skips the
 * reset: a shared resource was discarded, and its last borrower has an inline destroy to run. */
int anp_lease_begin_reset(anp_core *core, uint64_t caller, anypool_lease *lease, anp_ending ending);
anypool_status anp_lease_end(anp_core *core, uint64_t id, bool resetting, anp_ending ending,
                             const anypool_error *error);
/* The key of a live lease, which is valid until the lease ends. It takes no lock. */
anp_key_name anp_lease_key(const anp_core *core, uint64_t id);
/* In a pool of items, for a live lease whose ending is not to speak for itself. */
void anp_lease_judge(anp_core *core, uint64_t id, anp_judgement judgement);
/* For a live lease that is about to be discarded because of a borrower's error. */
void anp_lease_blame(anp_core *core, uint64_t id, const char *error_class);
/* In place of anp_lease_begin_reset and anp_lease_end: a worker does both, and runs the reset. */
anypool_status anp_lease_reset_later(anp_core *core, uint64_t id);
/* These two are for a caller that can run an inline destroy. The first returns ANP_RUN_JOB if there
 * is one, and the ticket then holds it. The second runs it, and so blocks. */
int anp_lease_end_inline(anp_core *core, anp_ticket *ticket, uint64_t caller,
                         const anp_lease_ending *how);
anypool_status anp_lease_end_blocking(anp_core *core, uint64_t caller, const anp_lease_ending *how,
                                      const anp_runner *runner);
/* Returns the lease, unless the pool has no room to keep its resource. In that case it returns
 * false and the lease goes on, so that the holder can close the resource before it ends the lease.
 * The resource is then retired as surplus, which, unlike a discard, casts no doubt on the others.
 * Not for a pool with max_shares. */
bool anp_lease_return_unless_surplus(anp_core *core, uint64_t id);

/* --- Tickets. The host owns the memory, and cancels a ticket before it frees it. --- */

/* These three return the ticket's status. After ANP_RUN_JOB the caller uses anp_job_take and
 * anp_job_finish as a worker does, and then polls. The job may be gone by the time it is taken. */
int anp_ticket_queue(anp_core *core, anp_ticket *ticket, const anp_request *request);
/* Must follow every wake-up. */
int anp_ticket_poll(anp_core *core, anp_ticket *ticket);
/* The deadline has come. The ticket may still turn out to have succeeded. */
int anp_ticket_expire(anp_core *core, anp_ticket *ticket);
/* Takes the lease out of a granted ticket. */
anypool_lease anp_ticket_collect(anp_core *core, anp_ticket *ticket);
/* Safe in any state. A resource that was granted but not collected goes to the next waiter. An
 * inline job that was taken counts as interrupted, and one that was not goes to a worker. */
void anp_ticket_cancel(anp_core *core, anp_ticket *ticket);
const anp_report *anp_ticket_report(const anp_ticket *ticket);
/* Blocks: the whole of one wait, for a thread that may sleep in C. It can be cancelled, and then
 * loses nothing. 'lease' is for an ANP_WAIT_LEASE. 'runner' and 'report' may be NULL. */
anypool_status anp_block(anp_core *core, const anp_request *request, const anp_runner *runner,
                         anypool_lease *lease, anp_report *report);

/* --- Workers. Each holds an ANP_WAIT_WORK ticket, and leaves when that has ended. --- */

/* True once for each new worker that the core wants the host to start. The host then starts one,
 * or reports that it could not. */
bool anp_spawn_take(anp_core *core);
void anp_spawn_failed(anp_core *core, const anypool_error *error);
/* Returns the worker's status. While that is pending, a job of kind NONE means: sleep. */
int anp_job_take(anp_core *core, anp_ticket *worker, anp_job *job);
/* Blocks until there is a job. False if the worker is dismissed. */
bool anp_job_await(anp_core *core, anp_ticket *worker, anp_job *job);
void anp_job_finish(anp_core *core, anp_ticket *worker, const anp_outcome *outcome);
/* For a host with tasks: the caller of each call that has been written off, once. 0 if none is
 * left.
 */
uint64_t anp_next_call_to_cancel(anp_core *core);

/* --- Exchanges with a global cap's store. The core has a thread for them, unless the cap is
 * hosted: then one thread of the host's makes them. In a forked child, the parent's membership is
 * over. ---
 */

/* A new reference, which may outlive the core. NULL before the start and after anp_core_stop. */
anp_membership *anp_core_membership(anp_core *core);
void anp_membership_release(anp_membership *self);
/* Returns a session if an exchange is due, and anp_membership_end must then follow. Otherwise the
 * caller sleeps for 'wait' nanoseconds, or until the descriptor is readable. If 'wait' is negative,
 * the membership is over. */
anp_session *anp_membership_begin(anp_membership *self, int64_t *wait);
void anp_membership_end(anp_membership *self, anp_store_status status, const anypool_error *reason);
int anp_membership_descriptor(const anp_membership *self);
/* Any thread calls anp_membership_wake for each message on this channel of the server's. */
const char *anp_membership_channel(const anp_membership *self);
void anp_membership_wake(anp_membership *self);

/* --- Wake-ups, for a host whose threads must not block in C ---
 *
 * Before a caller sleeps, it arms its ticket with a waker: any pointer that lets the host wake that
 * caller. When the ticket needs a poll, the core queues the waker and makes the wake-up descriptor
 * readable. It also does that when it wants a worker, has a tag to give back or a call to cancel,
 * or finishes. */

/* False if the ticket needs a poll already. The caller then keeps the waker. */
bool anp_ticket_arm(anp_core *core, anp_ticket *ticket, void *waker);
/* Gives back the waker, unless anp_next_waker has. Must come before the ticket is used again. */
void *anp_ticket_disarm(anp_core *core, anp_ticket *ticket);
void *anp_next_waker(anp_core *core);
void *anp_next_tag(anp_core *core);
/* The descriptor to watch, or -1 before the start and after anp_core_stop. */
int anp_wakeups_descriptor(anp_core *core);
/* Makes the descriptor unreadable. Must come before each look at why it was signalled. */
void anp_wakeups_clear(anp_core *core);
/* While the descriptor is muted, it is not signalled for wakers. Whoever unmutes it must take the
 * wakers, or else call anp_wakeups_resignal. */
void anp_wakeups_mute(anp_core *core, bool muted);
void anp_wakeups_resignal(anp_core *core);

/* --- Inboxes, for an event loop that has no timer. An inbox starts zeroed, but for its descriptor.
 */

/* Queues a ticket for a lease, which the evictor times out. When it has ended, and only then, its
 * waker is put in the inbox, unless it is disarmed first. Returns its status. */
int anp_ticket_post(anp_core *core, anp_ticket *ticket, const anp_request *request,
                    anp_wakeups *inbox, void *waker);
/* The same for a request that the host has refused: the ticket ends with INVALID_ARGUMENT. */
void anp_ticket_post_refusal(anp_core *core, anp_ticket *ticket, const anypool_error *reason,
                             anp_wakeups *inbox, void *waker);
void *anp_inbox_take(anp_core *core, anp_wakeups *inbox); /* the oldest waker, or NULL */
/* Leaves the descriptor readable only if the inbox holds something. */
void anp_inbox_rearm(anp_core *core, anp_wakeups *inbox);

#endif
