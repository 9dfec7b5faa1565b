/* The few Python types that have to be written in C.
 *
 * CFFI releases the GIL at every call, and beside a busy thread that costs far more than a lease
 * does. Also, a KeyboardInterrupt can come between any two steps of Python code, so a slot in the
 * pool needs an owner that cannot be interrupted. These types hold none of the pool's rules.
 *
 * anypool/_binding/__init__.pyi describes them as Python sees them. anypool/_binding/hosts.pyi
 * declares all that they use of a pool or a host, so add to it whatever they come to use. */
#ifndef ANP_BINDING_H
#define ANP_BINDING_H

#include "extension.h"

#include "base.h"
#include "fast_path.h"
#include "host.h"
#include "ticket.h"

/* The attributes and keys that the binding looks up. module.c has their spellings. */
typedef enum anp_py_name {
    ANP_PY_CALLER,
    ANP_PY_DESTROY_WITHOUT_LOOP,
    ANP_PY_ENDING_FOR,
    ANP_PY_ENTER_LOOP,
    ANP_PY_F_BACK,
    ANP_PY_F_GLOBALS,
    ANP_PY_F_LASTI,
    ANP_PY_ITEM,
    ANP_PY_KEY,
    ANP_PY_LIVE_TOKENS,
    ANP_PY_LOOP_HOLDER,
    ANP_PY_LOOP_MARK,
    ANP_PY_MODULE_NAME,
    ANP_PY_OWN_NAME,
    ANP_PY_RESET,
    ANP_PY_RESOURCE,
    ANP_PY_RUN_JOB,
    ANP_PY_RUNNING_LOOP,
    ANP_PY_THREAD_NAME,
    ANP_PY_TOKEN,
    ANP_PY_VALIDATE,
    ANP_PY_WAIT_FOR_LEASE,
    ANP_PY_NAMES
} anp_py_name;

/* The module's state. Each import has its own, since an object belongs to one interpreter. */
typedef struct anp_py_state {
    PyTypeObject *core_type, *ticket_type, *lease_type, *origin_type;
    PyObject *pool_error;
    PyObject *callers; /* dict: a weak reference to each thread or task, by the core's number */
    PyObject *names[ANP_PY_NAMES];
} anp_py_state;

/* What a core needs if its factory is written in C, and its resources are C handles. */
typedef struct anp_py_native {
    struct anp_c_host *c_host; /* NULL in any other core */
    PyObject *wrap;            /* makes a lease's resource from a handle's address */
    anp_py_revoke *revoke;     /* may be NULL */
    PyObject *keep_alive;      /* whatever must outlive the factory's last callback */
} anp_py_native;

/* Limits how many of a core's sleepers wait for the GIL at once: see sleep.c. */
typedef struct anp_py_gate {
    anp_mutex lock; /* whoever holds it never waits for the GIL */
    anp_cond has_room;
    int inside;
} anp_py_gate;

/* Owns a core. Unless the core is native, it holds each resource by a strong reference that the
 * collector cannot see. That keeps a forked child from finalising its parent's resources. */
typedef struct anp_py_core {
    PyObject ob_base;
    anp_core *core;
    const anp_py_state *py; /* kept alive through this object's type */
    PyObject *caller_kind;  /* "thread" or "task" */
    bool resets;            /* the factory has a reset */
    bool destroys_inline;
    bool has_items;
    PyObject *items; /* tuple: the tokens in the core's list of items, or NULL */
    /* Borrowed. If not NULL, the user's resource is this attribute of what the core holds. */
    PyObject *resource_attribute;
    atomic_bool tracing;       /* an acquire records its Origin */
    atomic_bool has_tasks;     /* callers are identified by host.caller, not by their thread */
    atomic_bool abandoned;     /* it will never have a worker again */
    atomic_bool outlived_loop; /* it was abandoned while its pool was open */
    atomic_int lease_waits;    /* tickets that have queued for a lease, and are not yet cancelled */
    void *_Atomic loop_mark;   /* see callers.c */
    PyObject *origins;         /* dict: the Origin of each traced lease, by id */
    PyObject *dropped;         /* list: the ids in origins whose leases were dropped */
    anp_py_native native;
    anp_py_gate gate;
} anp_py_core;

typedef struct anp_py_ticket {
    PyObject ob_base;
    anp_py_core *owner;
    PyObject *token;  /* the token of the key that it waits for, or NULL */
    PyObject *choice; /* in place of that, in a pool of items */
    long long head_start_ms;
    anp_job_kind job;     /* the one that it has taken and not finished */
    bool waits_for_lease; /* it counts in lease_waits */
    bool woken;           /* this and sleeping_on are under the gate's lock */
    anp_cond *sleeping_on;
    anp_ticket ticket;
} anp_py_ticket;

extern PyType_Spec anp_py_core_spec, anp_py_ticket_spec, anp_py_lease_spec, anp_py_pool_base_spec,
    anp_py_finalizable_spec, anp_py_acquisition_spec, anp_py_origin_spec;

/* Calls a method of the host, as hosts.pyi declares it. 'argument' may be NULL. */
static inline PyObject *anp_py_call_host(const anp_py_core *owner, PyObject *host,
                                         anp_py_name method, PyObject *argument)
{
    return PyObject_CallMethodObjArgs(host, owner->py->names[method], argument, NULL);
}

/* A new reference, or NULL. A missing key raises nothing. */
static inline PyObject *anp_py_look_up(PyObject *dict, PyObject *key)
{
    PyObject *value = PyObject_GetItem(dict, key);
    if (!value && PyErr_ExceptionMatches(PyExc_KeyError)) {
        PyErr_Clear();
    }
    return value;
}

/* The same for a dict of weak references. One that is dead counts as missing. */
static inline PyObject *anp_py_look_up_weakly(PyObject *dict, PyObject *key)
{
    PyObject *reference = anp_py_look_up(dict, key);
    PyObject *value = reference ? PyObject_CallNoArgs(reference) : NULL;
    Py_XDECREF(reference);
    if (value == Py_None) {
        Py_CLEAR(value);
    }
    return value;
}

/* An exception that is being raised, set aside while other Python code is called. */
typedef struct anp_py_raised {
    PyObject *type, *value, *traceback;
} anp_py_raised;

static inline anp_py_raised anp_py_set_aside(void)
{
    anp_py_raised raised;
    PyErr_Fetch(&raised.type, &raised.value, &raised.traceback);
    return raised;
}

static inline void anp_py_raise_again(anp_py_raised raised)
{
    PyErr_Restore(raised.type, raised.value, raised.traceback);
}

/* To the core, a key is the address of its token: see anypool/_binding/keys.py. */
static inline anp_key_name anp_py_key_name(PyObject *const *token)
{
    return (anp_key_name){.bytes = (const void *)token, .size = sizeof(PyObject *)};
}

static inline int64_t anp_py_number_of(PyObject *token, const char *attribute)
{
    PyObject *number = PyErr_Occurred() ? NULL : PyObject_GetAttrString(token, attribute);
    int64_t value = number ? PyLong_AsLongLong(number) : -1;
    Py_XDECREF(number);
    return value;
}

/* For a call that may add the key. The name has all that the token says of the key and, as its tag,
 * a new reference to the token, which the caller must drop afterwards unless the core has taken it.
 */
static inline bool anp_py_new_key_name(PyObject *const *token, anp_key_name *name)
{
    *name = anp_py_key_name(token);
    name->weight = anp_py_number_of(*token, "weight");
    name->hash = (uint64_t)anp_py_number_of(*token, "cap_hash");
    name->per_key = anp_py_number_of(*token, "per_key");
    name->tag = PyErr_Occurred() ? NULL : Py_NewRef(*token);
    return name->tag != NULL;
}

/* In a pool of items, a Choice stands where a key's token would: see anypool/_binding/keys.py.
 * NULL or None is for any one item. */
static inline const anp_choice *anp_py_choice_in(PyObject *choice)
{
    return choice && choice != Py_None ? PyLong_AsVoidPtr(PyTuple_GetItem(choice, 0)) : NULL;
}

/* module.c */
/* The state of the module that made this type, or the nearest of its bases. */
const anp_py_state *anp_py_state_of(PyTypeObject *type);
void anp_py_free(void *object);

/* locked.c */
PyObject *anp_py_call_locked(PyObject *module, PyObject *args);

/* callers.c. Adds the running thread to the state's callers. */
bool anp_py_note_new_thread(const anp_py_state *py, PyObject *host, uint64_t id);
/* NULL, with no exception, for a thread that Python does not know. */
PyObject *anp_py_thread_name(const anp_py_state *py, uint64_t id);

/* The caller that a thread noted last. A thread may serve several interpreters, and has a new id
 * after a fork. */
typedef struct anp_py_noted_caller {
    const anp_py_state *py;
    uint64_t number;
} anp_py_noted_caller;

extern _Thread_local anp_py_noted_caller anp_py_noted_thread;

/* The running thread or task. */
typedef struct anp_py_caller {
    const anp_thread_state *thread;
    PyObject *task; /* a new reference, or NULL */
    uint64_t number;
} anp_py_caller;

/* 1 if this thread is running the host's event loop, and -1 after an exception. 0 means only that
 * the host has to look for itself. */
int anp_py_is_on_loop(anp_py_core *owner, PyObject *host);
/* The host has found its loop running on this thread. False after an exception. */
bool anp_py_note_loop(anp_py_core *owner, PyObject *host);
/* Takes over the reference to 'task', which is None outside any task, or NULL after a failure. */
bool anp_py_task_as_caller(const anp_py_state *py, PyObject *task, anp_py_caller *found);

static inline bool anp_py_find_caller(anp_py_core *owner, PyObject *host, anp_py_caller *found)
{
    const anp_py_state *py = owner->py;
    if (atomic_load_explicit(&owner->has_tasks, memory_order_relaxed)) {
        return anp_py_task_as_caller(py, anp_py_call_host(owner, host, ANP_PY_CALLER, NULL), found);
    }
    const anp_thread_state *thread = anp_this_thread();
    *found = (anp_py_caller){.thread = thread, .number = thread->id};
    return (anp_py_noted_thread.py == py && anp_py_noted_thread.number == thread->id) ||
           anp_py_note_new_thread(py, host, thread->id);
}

/* origin.c. An Origin for the running code. */
PyObject *anp_py_origin_new(const anp_py_core *owner, PyObject *host,
                            const anp_py_caller *borrower);

/* pool_base.c */
/* What a caller passed to acquire. Each is NULL if it was not given. In a pool of items, 'key'
 * says which items will do: see Items.choose. */
typedef struct anp_py_arguments {
    PyObject *key, *timeout, *head_start;
} anp_py_arguments;

/* Checks the arguments, and gives new references to this process's host of a pool and its core. */
bool anp_py_find_own_host(PyObject *pool, const anp_py_arguments *given, PyObject **host,
                          anp_py_core **owner);
/* Whether a timeout that has been checked is more than 0. */
bool anp_py_may_wait(const anp_core *core, PyObject *timeout);
/* The token of a key: see anypool/_binding/keys.py. */
PyObject *anp_py_token_of(const anp_py_core *owner, PyObject *host, PyObject *key);
PyObject *anp_py_add_acquire(PyObject *module, PyObject *args);

/* core.c. Between these two calls the core does not signal the wake-up descriptor for sleepers. The
 * caller wakes them itself, which saves a trip through the notifier thread. Destructors must not
 * use these calls, since they run on any thread. */
void anp_py_mute(anp_py_core *owner);
void anp_py_unmute(anp_py_core *owner);
/* Follows any step that may retire a resource. If the core is abandoned, has the host destroy that
 * resource as best it can. Without a host, the resource is only dropped. */
void anp_py_drop_jobs(anp_py_core *owner, PyObject *host);
/* Reads a (code, message) tuple. */
bool anp_py_read_failure(PyObject *failure, anypool_error *error);

/* keys.c. These are methods of Core. */
PyObject *anp_py_set_key_limits(anp_py_core *owner, PyObject *args);
PyObject *anp_py_rest(anp_py_core *owner, PyObject *args);
PyObject *anp_py_set_items(anp_py_core *owner, PyObject *args);
PyObject *anp_py_items(anp_py_core *owner, PyObject *ignored);

/* native.c. The first two are methods of Core. */
PyObject *anp_py_native_attach(anp_py_core *owner, PyObject *args);
PyObject *anp_py_native_join(anp_py_core *owner, PyObject *ignored);
PyObject *anp_py_native_wrap(const anp_py_native *native, void *handle);
/* Runs a callback on this thread, without the GIL. */
anp_outcome anp_py_native_run(const anp_py_native *native, anp_job *job, anypool_error *error);
/* In place of anp_core_free. */
void anp_py_native_free(anp_py_core *owner);

/* ticket.c */
anp_py_ticket *anp_py_ticket_new(anp_py_core *owner, PyObject *token);
void anp_py_ticket_cancel(anp_py_ticket *self);
PyObject *anp_py_ticket_collect(anp_py_ticket *self, PyObject *host);

/* sleep.c. The last two are methods of Ticket. */
void anp_py_gate_init(anp_py_gate *gate);
void anp_py_gate_destroy(anp_py_gate *gate);
PyObject *anp_py_ticket_sleep(anp_py_ticket *self, PyObject *limit);
PyObject *anp_py_ticket_wake(anp_py_ticket *self, PyObject *ignored);

/* lease.c */
/* Makes a Lease of what the core has lent, or else gives that back. */
PyObject *anp_py_lease_new(anp_py_core *owner, PyObject *host, const anp_py_caller *borrower,
                           anypool_lease taken);
/* The same for the leases of a request for several items, which become the parts of one Lease. */
PyObject *anp_py_lease_of_parts(anp_py_core *owner, PyObject *host, const anp_py_caller *borrower,
                                const anp_choice *choice);
/* Validates an ANP_PY_UNCHECKED resource on this thread, and ends its lease unless it passes.
 * Returns whether it passed, or -1 with an exception. */
int anp_py_check(anp_py_core *owner, PyObject *host, anypool_lease taken);

typedef enum anp_py_taken {
    ANP_PY_NOTHING,
    ANP_PY_READY,
    ANP_PY_UNCHECKED /* the borrower has to run an inline validate on it */
} anp_py_taken;

/* Takes a lease that needs no waiting. The timeout has been checked, and may be NULL. */
static inline anp_py_taken anp_py_take(const anp_py_core *owner, const anp_py_caller *borrower,
                                       PyObject *token, PyObject *timeout, anypool_lease *taken)
{
    anp_core *core = owner->core;
    if (owner->has_items) {
        anp_request request = {.choice = anp_py_choice_in(token), .caller = borrower->number};
        bool is_for_one = !request.choice || !request.choice->count;
        return is_for_one && anp_lease_take(core, &request, taken) ? ANP_PY_READY : ANP_PY_NOTHING;
    }
    anp_key_name name = anp_py_key_name(&token);
    bool checks = anp_head_of(core)->checks_cached;
    if ((!checks || anp_py_may_wait(core, timeout)) &&
        (token ? anp_fast_acquire_keyed(core, &name, borrower->number, taken)
               : anp_fast_acquire(core, borrower->thread, borrower->number, taken))) {
        return checks ? ANP_PY_UNCHECKED : ANP_PY_READY;
    }
    anp_request request = {.key = token ? &name : NULL, .caller = borrower->number};
    return anp_lease_take(core, &request, taken) ? ANP_PY_READY : ANP_PY_NOTHING;
}

#endif
